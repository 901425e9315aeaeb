"""Changes to what one operation takes and answers: parameters, bodies, statuses and headers."""

from collections.abc import Iterator, Sequence

from skillc.contract.model import Api, Media, Operation, Parameter, Response
from skillc.diff import rules
from skillc.diff.change import Change, Impact, breaking_if
from skillc.diff.schemas import SchemaComparer, is_same
from skillc.diff.sides import Root
from skillc.jsonvalue import Json, lookup, split_pointer
from skillc.wire.media import find_media
from skillc.wire.paths import PLACEHOLDER

_PLACE_WORDS = {
    "path": "path parameter",
    "query": "query parameter",
    "headers": "header",
    "cookies": "cookie",
}
_STATUSES = range(100, 600)
_OMITTING, _SENDING = "callers that leave it out", "callers that send it"
_READING = "callers that read it"


class MessageComparer:
    def __init__(self, old: Api, new: Api) -> None:
        self._old, self._new = old, new
        self._requests = SchemaComparer(old, new, "request")
        self._responses = SchemaComparer(old, new, "response")

    def changes(self, old: Operation, new: Operation, name: str) -> Iterator[Change]:
        yield from self._parameters(old, new, name)
        yield from self._body(old, new, f"{name} request body")
        yield from self._statuses(old, new, name)

    def _parameters(self, old: Operation, new: Operation, name: str) -> Iterator[Change]:
        were, are = _keyed(old.parameters, old.path), _keyed(new.parameters, new.path)
        for key, each in (were | are).items():
            place = f"{name} {_PLACE_WORDS[each.place]} {each.name}"
            if key not in are:
                rule = rules.PARAMETER_REMOVED.id
                yield Change(rule, Impact.BREAKING, place, "was removed", new.pointer, _SENDING)
            elif key not in were:
                impact, what = breaking_if(each.required), _added(each.required)
                yield Change(rules.PARAMETER_ADDED.id, impact, place, what, each.pointer, _OMITTING)
            else:
                if each.place == "path" and each.name != were[key].name:
                    what = f"was called {were[key].name}: URLs stay the same, tool arguments change"
                    yield Change(rules.TOOL.id, Impact.REVIEW, place, what, each.pointer + "/name")
                yield from self._parameter(were[key], each, place, self._requests)

    def _parameter(
        self, old: Parameter, new: Parameter, place: str, schemas: SchemaComparer
    ) -> Iterator[Change]:
        is_request = schemas is self._requests
        if old.required != new.required:
            yield _requiredness(new.required, is_request, place, new.pointer)
        sender, api = (old, self._old) if is_request else (new, self._new)
        has_parts = not api.schemas.types(sender.schema).isdisjoint(("array", "object"))
        before, after = _spelling(old, has_parts), _spelling(new, has_parts)
        if before != after:
            what, whom = f"its spelling went from {before} to {after}", _SENDING
            at = new.pointer + ("/style" if old.style != new.style else "/explode")
            yield Change(
                rules.STYLE.id, Impact.BREAKING, place, what, at, whom if is_request else _READING
            )
        omissible = not old.required, not new.required
        yield from schemas.changes(Root.of(old), Root.of(new), place, omissible)

    def _body(self, old: Operation, new: Operation, place: str) -> Iterator[Change]:
        before, after = old.body, new.body
        if before and after:
            if before.required != after.required:
                yield _requiredness(after.required, True, place, after.pointer)
            omissible = not before.required, not after.required
            contents = before.content, after.content
            yield from self._content(*contents, place, after.pointer, self._requests, omissible)
        elif after:
            impact, what = breaking_if(after.required), _added(after.required)
            yield Change(rules.BODY_ADDED.id, impact, place, what, after.pointer, _OMITTING)
        elif before:
            rule = rules.BODY_REMOVED.id
            yield Change(rule, Impact.BREAKING, place, "was removed", new.pointer, _SENDING)

    def _content(
        self,
        old: Sequence[Media],
        new: Sequence[Media],
        place: str,
        at: str,
        schemas: SchemaComparer,
        omissible: tuple[bool, bool] = (False, False),
    ) -> Iterator[Change]:
        is_request = schemas is self._requests
        whom = _SENDING if is_request else "callers that cannot read it"
        names = [media.media_type for media in (*old, *new)]
        pairs = {(find_media(old, name), find_media(new, name)): name for name in names}
        for (before, after), name in pairs.items():
            if before is None or after is None:
                impact = breaking_if((after is None) == is_request)
                what = f"the media type {name} was {'added' if after else 'removed'}"
                where = after.pointer.removesuffix("/schema") if after else at + "/content"
                yield Change(rules.MEDIA_TYPE.id, impact, place, what, where, whom)
                continue
            named = place if len(pairs) == 1 else f"{place} ({name})"
            if before.is_json != after.is_json and after.is_json == is_request:
                what = f"{name} is {'now' if is_request else 'no longer'} held to be JSON"
                yield Change(rules.MEDIA_TYPE.id, Impact.BREAKING, place, what, after.pointer, whom)
            if not is_same(_encoding(self._old, before), _encoding(self._new, after)):
                where = after.pointer.removesuffix("schema") + "encoding"
                impact = Impact.POSSIBLY_BREAKING
                yield Change(rules.STYLE.id, impact, named, "its encoding changed", where, whom)
            yield from schemas.changes(Root.of(before), Root.of(after), named, omissible)

    def _statuses(self, old: Operation, new: Operation, name: str) -> Iterator[Change]:
        """Pairs responses by the statuses they cover, so ranges and `default` count."""
        pairs = dict.fromkeys(
            (old.response_for(each), new.response_for(each)) for each in _STATUSES
        )
        for before, after in pairs:
            if before and after:
                same = before.status == after.status
                status = after.status if same else f"{after.status} (was {before.status})"
                yield from self._response(before, after, f"{name} response {status}")
            elif after:
                what, whom = f"may now answer {after.status}", "callers that do not expect it"
                yield Change(
                    rules.STATUS_ADDED.id, Impact.BREAKING, name, what, after.pointer, whom
                )
            elif before:
                what, at = f"no longer answers {before.status}", new.pointer + "/responses"
                yield Change(rules.STATUS_REMOVED.id, Impact.SAFE, name, what, at)

    def _response(self, old: Response, new: Response, place: str) -> Iterator[Change]:
        if old.content and new.content:
            yield from self._content(old.content, new.content, place, new.pointer, self._responses)
        elif old.content:
            what = "no longer has a body"
            yield Change(rules.BODY_REMOVED.id, Impact.BREAKING, place, what, new.pointer, _READING)
        elif new.content:
            at = new.pointer + "/content"
            yield Change(rules.BODY_ADDED.id, Impact.SAFE, place, "now has a body", at)
        were, are = _keyed(old.headers), _keyed(new.headers)
        for key, each in (were | are).items():
            named = f"{place} header {each.name}"
            if key not in are:
                rule, impact = rules.HEADER_REMOVED.id, breaking_if(each.required)
                yield Change(rule, impact, named, "was removed", new.pointer, _READING)
            elif key not in were:
                yield Change(rules.HEADER_ADDED.id, Impact.SAFE, named, "was added", each.pointer)
            else:
                yield from self._parameter(were[key], each, named, self._responses)


def parameter_key(parameter: Parameter, path: str) -> tuple[str, str | int]:
    """What identifies it on the wire: a path parameter's name does not."""
    placeholders = PLACEHOLDER.findall(path)
    if parameter.place == "path" and parameter.name in placeholders:
        return "path", placeholders.index(parameter.name)
    return (
        parameter.place,
        parameter.name.lower() if parameter.place == "headers" else parameter.name,
    )


def _keyed(parameters: Sequence[Parameter], path: str = "") -> dict[object, Parameter]:
    return {parameter_key(each, path): each for each in parameters}


def _added(required: bool) -> str:
    return f"was added, and is {'required' if required else 'optional'}"


def _requiredness(required: bool, is_request: bool, place: str, at: str) -> Change:
    what = f"is {'now' if required else 'no longer'} required"
    impact, whom = breaking_if(required == is_request), _OMITTING if is_request else _READING
    return Change(rules.REQUIRED.id, impact, place, what, at + "/required", whom)


def _spelling(parameter: Parameter, has_parts: bool) -> str:
    if parameter.media_type:
        return parameter.media_type
    style = f"style {parameter.style}"
    if parameter.style == "matrix":
        style += f" (;{parameter.name}=)"
    if has_parts and parameter.style != "deepObject":
        return f"{style} {'with' if parameter.explode else 'without'} explode"
    return style if has_parts or parameter.place == "path" else "plain text"


def _encoding(api: Api, media: Media) -> Json:
    return lookup(api.document, split_pointer(media.pointer)[:-1]).get("encoding", {})
