"""Changes to operations: which there are, who may call them, and what they take and answer."""

from collections.abc import Iterable, Iterator, Sequence

from skillc.compiler.diff import rules
from skillc.compiler.diff.bodies import event_changes, form_changes
from skillc.compiler.diff.change import Change, Impact, breaking_if, transition
from skillc.compiler.diff.schemas import SchemaComparer
from skillc.core.contract.model import Api, Media, Operation, Parameter, Response
from skillc.core.jsonvalue import lookup, pointer, split_pointer
from skillc.core.schema.validator import validator_for
from skillc.core.wire.codecs import codec_for
from skillc.core.wire.decoding import ParametersDecoder
from skillc.core.wire.media import find_media
from skillc.core.wire.messages import StyleError
from skillc.core.wire.paths import PLACEHOLDER, PathTable
from skillc.core.wire.problems import Problem

OperationPair = tuple[Operation | None, Operation | None]

_ANY = "\0"
"""In a path, any value that a parameter allows."""
_LOCATION_NAMES = {
    "path": "path parameter",
    "query": "query parameter",
    "headers": "header",
    "cookies": "cookie",
}
_STATUSES = range(100, 600)
_READING = "callers that read it"


def paired(old: Api | None, new: Api | None) -> list[OperationPair]:
    """Pairs old and new operations by method and path, ignoring the names of path parameters."""
    old_entries, new_entries = _by_route(old), _by_route(new)
    return [(old_entries.get(key), new_entries.get(key)) for key in old_entries | new_entries]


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
    for operation in api.operations.values() if api else ():
        found.setdefault((operation.method, _shape(operation)), operation)
    return found


def _shape(operation: Operation) -> str:
    return PLACEHOLDER.sub("{}", operation.path)


def _is_deprecated(api: Api, operation: Operation) -> bool:
    return bool(lookup(api.document, split_pointer(operation.pointer)).get("deprecated"))


def _access(old: Operation, new: Operation) -> Iterator[Change]:
    def locked_out(holders: Operation, by: Operation) -> list[frozenset[str]]:
        return [held for held in holders.scopes if not any(needed <= held for needed in by.scopes)]

    def words(scopes: Iterable[frozenset[str]]) -> str:
        return ", or ".join(" and ".join(sorted(alternative)) for alternative in scopes)

    at = new.pointer + "/security"
    if refused := locked_out(old, new):
        what, affected = (
            f"now needs {words(new.scopes)}",
            f"callers that hold only {words(refused)}",
        )
        yield Change(rules.SECURITY.id, Impact.BREAKING, title(new), what, at, affected)
    if admitted := locked_out(new, old):
        what = f"is now open to callers that hold only {words(admitted)}"
        yield Change(rules.SECURITY.id, Impact.REVIEW, title(new), what, at)


def _extensions(old: Operation, new: Operation) -> Iterator[Change]:
    def review(rule: str, what: str, key: str) -> Change:
        return Change(rule, Impact.REVIEW, title(new), what, new.pointer + pointer(key))

    if old.operation_id != new.operation_id:
        what = transition("operationId", old.operation_id, new.operation_id)
        at, affected = new.pointer + "/operationId", "agents and workflows that name the tool"
        if old.agent:
            what += ", which renames its tool"
            yield Change(rules.TOOL_RENAMED.id, Impact.BREAKING, title(new), what, at, affected)
        else:
            yield review(rules.TOOL.id, what, "operationId")
    if old.agent != new.agent:
        what = f"is {'now' if new.agent else 'no longer'} offered to models (x-agent)"
        yield review(rules.TOOL.id, what, "x-agent")
    if old.timeout != new.timeout:
        what = f"x-timeout went from {old.timeout:g} to {new.timeout:g} seconds"
        yield review(rules.TIMEOUT.id, what, "x-timeout")


def _shadows(old: Api, new: Api) -> Iterator[Change]:
    """Finds new paths that take calls from old ones, since the more literal path wins."""
    known = {_shape(operation) for operation in old.operations.values()}
    added = {
        _shape(operation): operation
        for operation in new.operations.values()
        if _shape(operation) not in known
    }
    old_paths, new_paths = PathTable(old.operations.values()), PathTable(new.operations.values())
    kept = [before for before, after in paired(old, new) if before and after]
    for shape, newcomer in added.items():
        for before in kept:
            path = _common_path(_shape(before), shape)
            if path is None or (found := new_paths.match(path)) is None:
                continue
            is_taken = any(
                _shape(operation) == shape for operation, _ in found[0].operations.values()
            )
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
            parameter
            for parameter in found.parameters_in("path")
            if _ANY not in texts.get(parameter.name, _ANY)
        ]
        values = ParametersDecoder(api, fixed, "request").from_path(texts)
    except Problem:
        return False
    return found is operation and all(
        not isinstance(values[parameter.name], StyleError)
        and validator_for(parameter.schema, "request").accepts(values[parameter.name])
        for parameter in fixed
    )


_OMITTING, _SENDING = "callers that leave it out", "callers that send it"


class MessageComparer:
    def __init__(self, old: Api, new: Api) -> None:
        self._old, self._new = old, new
        self._requests = SchemaComparer(old, new, "request")
        self._responses = SchemaComparer(old, new, "response")

    def changes(self, old: Operation, new: Operation, name: str) -> Iterator[Change]:
        yield from self.request(old, new, name, f"{name} request body")
        yield from self.responses(old, new, name)

    def request(self, old: Operation, new: Operation, name: str, body: str) -> Iterator[Change]:
        """`name` and `body` say in words whose parameters and which body these are."""
        yield from self._parameters(old, new, name)
        yield from self._body(old, new, body)

    def _parameters(self, old: Operation, new: Operation, name: str) -> Iterator[Change]:
        old_entries, new_entries = (
            _keyed(old.parameters, old.path),
            _keyed(new.parameters, new.path),
        )
        for key, parameter in (old_entries | new_entries).items():
            place = f"{name} {_LOCATION_NAMES[parameter.location]} {parameter.name}"
            if key not in new_entries:
                rule = rules.PARAMETER_REMOVED.id
                yield Change(rule, Impact.BREAKING, place, "was removed", new.pointer, _SENDING)
            elif key not in old_entries:
                impact, what = breaking_if(parameter.required), _added(parameter.required)
                yield Change(
                    rules.PARAMETER_ADDED.id, impact, place, what, parameter.pointer, _OMITTING
                )
            else:
                if parameter.location == "path" and parameter.name != old_entries[key].name:
                    name_was = old_entries[key].name
                    what = f"was called {name_was}: URLs stay the same, tool arguments change"
                    yield Change(
                        rules.TOOL.id, Impact.REVIEW, place, what, parameter.pointer + "/name"
                    )
                yield from self._parameter(old_entries[key], parameter, place, self._requests)

    def _parameter(
        self, old: Parameter, new: Parameter, place: str, schemas: SchemaComparer
    ) -> Iterator[Change]:
        is_request = schemas is self._requests
        if old.required != new.required:
            yield _requiredness(new.required, is_request, place, new.pointer)
        sender = old if is_request else new
        has_parts = not sender.schema.types.isdisjoint(("array", "object"))
        before, after = _serialization(old, has_parts), _serialization(new, has_parts)
        if before != after:
            what, affected = f"its serialization went from {before} to {after}", _SENDING
            at = new.pointer + ("/style" if old.style != new.style else "/explode")
            yield Change(
                rules.STYLE.id,
                Impact.BREAKING,
                place,
                what,
                at,
                affected if is_request else _READING,
            )
        omissible = not old.required, not new.required
        yield from schemas.changes(old.schema, new.schema, place, omissible)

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
        affected = _SENDING if is_request else "callers that cannot read it"
        names = [media.media_type for media in (*old, *new)]
        pairs = {(find_media(old, name), find_media(new, name)): name for name in names}
        for (before, after), name in pairs.items():
            if before is None or after is None:
                impact = breaking_if((after is None) == is_request)
                what = f"the media type {name} was {'added' if after else 'removed'}"
                where = after.pointer if after else at + "/content"
                yield Change(rules.MEDIA_TYPE.id, impact, place, what, where, affected)
                continue
            named = place if len(pairs) == 1 else f"{place} ({name})"
            was_structured, is_structured = (
                codec_for(media).is_structured for media in (before, after)
            )
            if was_structured != is_structured and is_structured == is_request:
                what = f"{name} is {'now' if is_request else 'no longer'} validated as JSON"
                yield Change(
                    rules.MEDIA_TYPE.id,
                    Impact.BREAKING,
                    place,
                    what,
                    after.schema.pointer,
                    affected,
                )
            yield from form_changes(before, after, named, is_request)
            yield from schemas.changes(before.schema, after.schema, named, omissible)
            yield from event_changes(before, after, named, schemas)

    def responses(self, old: Operation, new: Operation, name: str) -> Iterator[Change]:
        """Pairs responses by the statuses they cover, so ranges and `default` count."""
        pairs = dict.fromkeys(
            (old.response_for(status), new.response_for(status)) for status in _STATUSES
        )
        for before, after in pairs:
            if before and after:
                same = before.status == after.status
                status = after.status if same else f"{after.status} (was {before.status})"
                yield from self.response(before, after, f"{name} response {status}")
            elif after:
                what, affected = f"may now answer {after.status}", "callers that do not expect it"
                yield Change(
                    rules.STATUS_ADDED.id, Impact.BREAKING, name, what, after.pointer, affected
                )
            elif before:
                what, at = f"no longer answers {before.status}", new.pointer + "/responses"
                yield Change(rules.STATUS_REMOVED.id, Impact.SAFE, name, what, at)

    def response(self, old: Response, new: Response, place: str) -> Iterator[Change]:
        if old.content and new.content:
            yield from self._content(old.content, new.content, place, new.pointer, self._responses)
        elif old.content:
            what = "no longer has a body"
            yield Change(rules.BODY_REMOVED.id, Impact.BREAKING, place, what, new.pointer, _READING)
        elif new.content:
            at = new.pointer + "/content"
            yield Change(rules.BODY_ADDED.id, Impact.SAFE, place, "now has a body", at)
        old_entries, new_entries = _keyed(old.headers), _keyed(new.headers)
        for key, header in (old_entries | new_entries).items():
            named = f"{place} {_LOCATION_NAMES[header.location]} {header.name}"
            if key not in new_entries:
                rule, impact = rules.HEADER_REMOVED.id, breaking_if(header.required)
                yield Change(rule, impact, named, "was removed", new.pointer, _READING)
            elif key not in old_entries:
                yield Change(rules.HEADER_ADDED.id, Impact.SAFE, named, "was added", header.pointer)
            else:
                yield from self._parameter(old_entries[key], header, named, self._responses)


def parameter_key(parameter: Parameter, path: str) -> tuple[str, str | int]:
    """Identifies a parameter on the wire. A path parameter goes by position, not by name."""
    placeholders = PLACEHOLDER.findall(path)
    if parameter.location == "path" and parameter.name in placeholders:
        return "path", placeholders.index(parameter.name)
    return (
        parameter.location,
        parameter.name.lower() if parameter.location == "headers" else parameter.name,
    )


def _keyed(parameters: Sequence[Parameter], path: str = "") -> dict[object, Parameter]:
    return {parameter_key(parameter, path): parameter for parameter in parameters}


def _added(required: bool) -> str:
    return f"was added, and is {'required' if required else 'optional'}"


def _requiredness(required: bool, is_request: bool, place: str, at: str) -> Change:
    what = f"is {'now' if required else 'no longer'} required"
    impact, affected = breaking_if(required == is_request), _OMITTING if is_request else _READING
    return Change(rules.REQUIRED.id, impact, place, what, at + "/required", affected)


def _serialization(parameter: Parameter, has_parts: bool) -> str:
    if parameter.media_type:
        return parameter.media_type
    style = f"style {parameter.style}"
    if parameter.style == "matrix":
        style += f" (;{parameter.name}=)"
    if has_parts and parameter.style != "deepObject":
        return f"{style} {'with' if parameter.explode else 'without'} explode"
    return style if has_parts or parameter.location == "path" else "plain text"
