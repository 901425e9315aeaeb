"""Changes to callbacks and webhooks.

The skill's side sends these, so a request is compared like a response, and a response like a
request.
"""

from collections.abc import Iterator
from dataclasses import replace

from skillc.compiler.diff import rules
from skillc.compiler.diff.change import Change, Impact, breaking_if
from skillc.compiler.diff.operations import MessageComparer, paired, title
from skillc.core.contract.model import Api, Body, Operation, Response
from skillc.core.contract.reader import follow, read_path_item
from skillc.core.jsonvalue import lookup, pointer, split_pointer

Callbacks = dict[tuple[str, ...], Operation]
"""The operations by name, method and, for a callback, URL."""

_RECEIVERS = "those who receive it"


def callback_changes(old: Api, new: Api) -> Iterator[Change]:
    yield from _changes((old, new), _webhooks(old), _webhooks(new), "webhook", "/webhooks")
    for before, after in paired(old, new):
        if before and after:
            callbacks = _callbacks(old, before), _callbacks(new, after)
            yield from _changes((old, new), *callbacks, f"{title(after)} callback", after.pointer)


def _webhooks(api: Api) -> Callbacks:
    found: Callbacks = {}
    for name in api.document.get("webhooks", {}):
        found |= _read(api, pointer("webhooks", name), name)
    return found


def _callbacks(api: Api, operation: Operation) -> Callbacks:
    found: Callbacks = {}
    listed = lookup(api.document, split_pointer(operation.pointer)).get("callbacks", {})
    for name, callback in listed.items():
        items, at = follow(api.document, callback, operation.pointer + pointer("callbacks", name))
        for url, item in items.items():
            if isinstance(item, dict) and not url.startswith("x-"):
                found |= _read(api, at + pointer(url), name, url)
    return found


def _read(api: Api, at: str, name: str, *url: str) -> Callbacks:
    return {(name, sent.method, *url): sent for sent in read_path_item(api, at)}


def _changes(
    apis: tuple[Api, Api], old: Callbacks, new: Callbacks, kind: str, at: str
) -> Iterator[Change]:
    for key in old | new:
        place, route = f"{kind} {key[0]}", " ".join(key[1:])
        if key not in new:
            rule, what = rules.CALLBACK_REMOVED.id, f"{route} was removed"
            yield Change(rule, Impact.BREAKING, place, what, at, _RECEIVERS)
        elif key not in old:
            rule, what = rules.CALLBACK_ADDED.id, f"{route} was added"
            yield Change(rule, Impact.REVIEW, place, what, new[key].pointer)
        else:
            yield from _messages(_reversed(apis[0], old[key]), _reversed(apis[1], new[key]), place)
            was, now = (bool(o.body and o.body.required) for o in (old[key], new[key]))
            if was != now and old[key].body and (body := new[key].body):
                what = f"is {'now' if now else 'no longer'} required"
                where = body.pointer + "/required"
                yield Change(
                    rules.REQUIRED.id,
                    breaking_if(was),
                    f"{place} request body",
                    what,
                    where,
                    _RECEIVERS,
                )


def _reversed(api: Api, sent: Operation) -> Api:
    """One operation for each response, which takes that response and answers with the request."""
    at = sent.body.pointer if sent.body else sent.pointer
    request = Response("default", sent.body_content, sent.parameters, "", at)
    operations = {"": replace(sent, parameters=(), body=None, responses=(request,))}
    for response in sent.responses:
        body = Body(False, response.content, "", response.pointer) if response.content else None
        operations[response.status] = replace(
            sent, parameters=response.headers, body=body, responses=(), pointer=response.pointer
        )
    return replace(api, operations=operations)


def _messages(old: Api, new: Api, place: str) -> Iterator[Change]:
    comparer = MessageComparer(old, new)
    before, after = (api.operations[""] for api in (old, new))
    yield from comparer.response(before.responses[0], after.responses[0], f"{place} request")
    for status in filter(None, {**old.operations, **new.operations}):
        named = f"{place} response {status}"
        covering = (key for key in (status, f"{status[0]}XX", "default") if key in new.operations)
        taken = new.operations.get(next(covering, "none"))
        if status not in old.operations:
            at = new.operations[status].pointer
            yield Change(rules.STATUS_ADDED.id, Impact.SAFE, named, "was added", at)
        elif taken is None:
            at, affected = after.pointer + "/responses", "receivers that answer with it"
            yield Change(
                rules.STATUS_REMOVED.id, Impact.BREAKING, named, "was removed", at, affected
            )
        else:
            yield from comparer.request(old.operations[status], taken, named, f"{named} body")
