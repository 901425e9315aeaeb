"""Where `x-pii` lets the log show more than before. It goes by the place in the value."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from skillc.contract.model import Api, Contract, Media, Operation, Parameter
from skillc.diff import rules
from skillc.diff.change import Change, Impact
from skillc.diff.messages import parameter_key
from skillc.diff.operations import paired, title
from skillc.diff.permissions import queries_of, upstream_pointer
from skillc.diff.sides import Root
from skillc.jsonvalue import descendants, pointer
from skillc.schema.model import IN_PLACE, Schema, referenced_name, subschemas

_MARK = "x-pii"
_NAMED = ("properties", "prefixItems")

Slots = dict[object, tuple[str, list[Root]]]
"""Everything that is logged: by what identifies it, its name in words and its schemas."""


def exposure_changes(old: Contract | None, new: Contract) -> Iterator[Change]:
    documents = [each.document for each in (old, new) if each]
    if not any(isinstance(each, dict) and _MARK in each for each in descendants(documents)):
        return
    yield from _api(old, new, "", "")
    yield from _slots(old, new, _query_slots(old), _query_slots(new), "", "")
    for name, upstream in new.upstreams.items():
        before = old.upstreams.get(name) if old else None
        yield from _api(before, upstream, f"upstream {name}, ", upstream_pointer(name))


def _api(old: Api | None, new: Api, prefix: str, at: str) -> Iterator[Change]:
    for before, after in paired(old, new):
        if after:
            were = _operation_slots(before) if before else {}
            yield from _slots(
                old, new, were, _operation_slots(after), f"{prefix}{title(after)} ", at
            )


def _operation_slots(operation: Operation) -> Slots:
    def of_parameter(each: Parameter) -> list[Root]:
        return [
            Root.of(each),
            *([] if each.pii is None else [Root({_MARK: each.pii}, each.pointer)]),
        ]

    def of_content(content: tuple[Media, ...]) -> list[Root]:
        return list(map(Root.of, content))

    slots: Slots = {
        parameter_key(each, operation.path): (f"parameter {each.name}", of_parameter(each))
        for each in operation.parameters
    }
    slots["body"] = "request body", of_content(operation.body.content if operation.body else ())
    for response in operation.responses:
        name = f"response {response.status}"
        slots[name] = name, of_content(response.content)
        for header in response.headers:
            slots[name, header.name.lower()] = f"{name} header {header.name}", of_parameter(header)
    return slots


def _query_slots(contract: Contract | None) -> Slots:
    return {
        (query.name, key, name): (
            f"query {query.name}, {name} in its {key}",
            [Root(schema, query.pointer + pointer(key, name))],
        )
        for query in queries_of(contract).values()
        for key, schemas in (("params", query.params), ("columns", query.columns))
        for name, schema in schemas.items()
    }


@dataclass(frozen=True)
class _Described:
    """All the schemas that may describe one part of a value."""

    parts: dict[str, Schema]
    """By pointer."""
    everywhere_public: bool

    @classmethod
    def of(cls, api: Api | None, roots: list[Root]) -> "_Described":
        each_root = [_describers(api, root) for root in roots] if api else []
        public = all(_marked(parts, False) for parts in each_root)
        return cls({at: part for parts in each_root for at, part in parts.items()}, public)

    def below(self) -> dict[str, list[Root]]:
        found: dict[str, list[Root]] = {}
        for at, part in self.parts.items():
            for steps, inner in subschemas(part):
                if steps[0] not in (*IN_PLACE, "$defs", "definitions"):
                    step = pointer(steps[1] if steps[0] in _NAMED else "*")
                    found.setdefault(step, []).append(Root(inner, at + pointer(*steps)))
        return found


def _describers(api: Api, root: Root) -> dict[str, Schema]:
    found: dict[str, Schema] = {}
    pending = [root]
    for schema, at in pending:
        if at not in found:
            found[at] = schema
            if (name := referenced_name(schema)) is not None:
                pending.append(
                    Root(api.schemas.named[name], pointer("components", "schemas", name))
                )
            inside = (each for each in subschemas(schema) if each[0][0] in IN_PLACE - {"not", "if"})
            pending += (Root(inner, at + pointer(*steps)) for steps, inner in inside)
    return found


def _marked(parts: dict[str, Schema], mark: bool) -> list[str]:
    return [at for at, part in parts.items() if isinstance(part, dict) and part.get(_MARK) is mark]


def _slots(
    old: Api | None, new: Api, were: Slots, are: Slots, prefix: str, at: str
) -> Iterator[Change]:
    for key, (name, roots) in are.items():
        for path, what, where in _exposed(old, new, were.get(key, ("", []))[1], roots):
            place = f"{prefix}{name}{' at ' * bool(path)}{path}"
            yield Change(rules.PII.id, Impact.REVIEW, place, what, at + where)


def _exposed(
    old: Api | None, new: Api, were: list[Root], are: list[Root]
) -> Iterator[tuple[str, str, str]]:
    """Each path into the value, what happened there, and its pointer."""
    pending, seen = deque([("", were, are, False)]), set()
    while pending:
        path, were, are, was_public = pending.popleft()
        before, after = _Described.of(old, were), _Described.of(new, are)
        key = (tuple(before.parts), tuple(after.parts), was_public)
        if key in seen or not are or _marked(after.parts, True):
            continue
        seen.add(key)
        if _marked(before.parts, True):
            yield path, "x-pii: true was removed, so the log may show more", are[0].pointer
            before, was_public = _Described({}, False), False
        was_public_here = bool(_marked(before.parts, False))
        spread = after.everywhere_public and not before.everywhere_public and len(were) > 1
        if (marks := _marked(after.parts, False)) and (spread or not was_public_here):
            yield path, "x-pii: false lets the log show its values", marks[0] + pointer(_MARK)
        elif was_public and not were and not marks:
            yield path, "is new below an x-pii: false, so the log shows its values", are[0].pointer
            continue
        stays_public = was_public or (was_public_here and bool(marks))
        earlier = before.below()
        for step, roots in after.below().items():
            pending.append((path + step, earlier.get(step, []), roots, stays_public))
