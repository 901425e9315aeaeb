"""Which operations there are, who may call them, and how agents see them."""

from collections.abc import Iterable, Iterator

from skillc.contract.model import Api, Operation
from skillc.diff import rules
from skillc.diff.change import Change, Impact, transition
from skillc.diff.messages import MessageComparer
from skillc.jsonvalue import lookup, pointer, split_pointer
from skillc.wire.decoding import ParametersDecoder
from skillc.wire.messages import StyleError
from skillc.wire.paths import PLACEHOLDER, PathTable
from skillc.wire.problems import Problem

Pair = tuple[Operation | None, Operation | None]

_ANY = "\0"
"""Stands in a path for whatever a parameter allows."""


def paired(old: Api | None, new: Api | None) -> list[Pair]:
    """By method and path, whatever the path's parameters are called."""
    were, are = _by_route(old), _by_route(new)
    return [(were.get(key), are.get(key)) for key in were | are]


def title(operation: Operation) -> str:
    return operation.operation_id or route(operation)


def route(operation: Operation) -> str:
    return f"{operation.method} {operation.path}"


def operation_changes(old: Api, new: Api) -> Iterator[Change]:
    messages = MessageComparer(old, new)
    for before, after in paired(old, new):
        if before and after:
            yield from _access(before, after)
            yield from _extensions(before, after)
            if _is_deprecated(new, after) and not _is_deprecated(old, before):
                rule, at = rules.OPERATION_DEPRECATED.id, after.pointer + "/deprecated"
                yield Change(rule, Impact.SAFE, title(after), "is now deprecated", at)
            yield from messages.changes(before, after, title(after))
        elif after:
            what = f"the operation {route(after)} was added"
            yield Change(rules.OPERATION_ADDED.id, Impact.SAFE, _id(after), what, after.pointer)
        elif before:
            rule, what = rules.OPERATION_REMOVED.id, f"the operation {route(before)} was removed"
            at = pointer("paths", before.path)
            yield Change(rule, Impact.BREAKING, _id(before), what, at, "all its callers")
    yield from _shadows(old, new)


def _id(operation: Operation) -> str:
    return operation.operation_id or ""


def _by_route(api: Api | None) -> dict[tuple[str, str], Operation]:
    found: dict[tuple[str, str], Operation] = {}
    for each in api.operations.values() if api else ():
        found.setdefault((each.method, _shape(each)), each)
    return found


def _shape(operation: Operation) -> str:
    return PLACEHOLDER.sub("{}", operation.path)


def _is_deprecated(api: Api, operation: Operation) -> bool:
    return bool(lookup(api.document, split_pointer(operation.pointer)).get("deprecated"))


def _access(old: Operation, new: Operation) -> Iterator[Change]:
    def shut_out(holders: Operation, by: Operation) -> list[frozenset[str]]:
        return [held for held in holders.scopes if not any(each <= held for each in by.scopes)]

    def words(scopes: Iterable[frozenset[str]]) -> str:
        return ", or ".join(" and ".join(sorted(each)) for each in scopes)

    at = new.pointer + "/security"
    if refused := shut_out(old, new):
        what, whom = f"now needs {words(new.scopes)}", f"callers that hold only {words(refused)}"
        yield Change(rules.SECURITY.id, Impact.BREAKING, title(new), what, at, whom)
    if admitted := shut_out(new, old):
        what = f"is now open to callers that hold only {words(admitted)}"
        yield Change(rules.SECURITY.id, Impact.REVIEW, title(new), what, at)


def _extensions(old: Operation, new: Operation) -> Iterator[Change]:
    def review(rule: str, what: str, key: str) -> Change:
        return Change(rule, Impact.REVIEW, title(new), what, new.pointer + pointer(key))

    if old.operation_id != new.operation_id:
        what = transition("operationId", old.operation_id, new.operation_id)
        renamed = ", which renames its handler and its tool" if old.name != new.name else ""
        yield review(rules.TOOL.id, what + renamed, "operationId")
    if old.agent != new.agent:
        what = f"is {'now' if new.agent else 'no longer'} offered to models (x-agent)"
        yield review(rules.TOOL.id, what, "x-agent")
    if old.timeout != new.timeout:
        what = f"x-timeout went from {old.timeout:g} to {new.timeout:g} seconds"
        yield review(rules.TIMEOUT.id, what, "x-timeout")


def _shadows(old: Api, new: Api) -> Iterator[Change]:
    """A path with more fixed text wins, for every method."""
    known = {_shape(each) for each in old.operations.values()}
    added = {_shape(each): each for each in new.operations.values() if _shape(each) not in known}
    old_paths, new_paths = PathTable(old.operations.values()), PathTable(new.operations.values())
    kept = [before for before, after in paired(old, new) if before and after]
    for shape, newcomer in added.items():
        for before in kept:
            path = _common_path(_shape(before), shape)
            if path is None or (found := new_paths.match(path)) is None:
                continue
            is_taken = any(_shape(each) == shape for each, _ in found[0].operations.values())
            if is_taken and _was_answered(old, old_paths, before, path):
                what = f"the new path {newcomer.path} takes calls from {route(before)}"
                yield Change(
                    rules.OPERATION_SHADOWED.id,
                    Impact.BREAKING,
                    _id(before),
                    what,
                    newcomer.pointer,
                    f"callers of {path.replace(_ANY, '...')}",
                )


def _common_path(first: str, second: str) -> str | None:
    ours, theirs = first.split("/"), second.split("/")
    if len(ours) != len(theirs):
        return None
    chosen = (b if "{}" in a and b != "{}" else a for a, b in zip(ours, theirs, strict=True))
    return "/".join(chosen).replace("{}", _ANY)


def _was_answered(api: Api, paths: PathTable, operation: Operation, path: str) -> bool:
    try:
        found, texts = paths.find(operation.method, path)
        fixed = [
            each for each in found.parameters_in("path") if _ANY not in texts.get(each.name, _ANY)
        ]
        values = ParametersDecoder(api, fixed, "request").from_path(texts)
    except Problem:
        return False
    return found is operation and all(
        not isinstance(values[each.name], StyleError)
        and api.judge.validator(each.schema, "request").accepts(values[each.name])
        for each in fixed
    )
