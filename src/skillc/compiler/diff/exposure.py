"""Finds the values that a change to `x-pii` lets the log show."""

from collections import deque
from collections.abc import Iterator

from skillc.compiler.diff import rules
from skillc.compiler.diff.change import Change, Impact
from skillc.compiler.diff.operations import paired, parameter_key, title
from skillc.core.contract.model import Api, Contract, Operation, Parameter
from skillc.core.jsonvalue import descendants, pointer
from skillc.core.schema.model import IN_PLACE, Schema
from skillc.core.schema.sets import SchemaSet, applicable

_NAMED = ("properties", "prefixItems")

Slots = dict[object, tuple[str, list[Schema]]]
"""The logged values. Each has a key that is the same in both versions, a name and schemas."""


def has_privacy_marks(*contracts: Contract) -> bool:
    return any(
        isinstance(node, dict) and (Schema.pii.name in node or Schema.subject.name in node)
        for node in descendants([contract.document for contract in contracts])
    )


def api_exposures(old: Api | None, new: Api, prefix: str, at: str) -> Iterator[Change]:
    for before, after in paired(old, new):
        if after:
            old_entries = _operation_slots(before) if before else {}
            yield from exposures(
                old_entries, _operation_slots(after), f"{prefix}{title(after)} ", at
            )


def _operation_slots(operation: Operation) -> Slots:
    def of_parameter(parameter: Parameter) -> list[Schema]:
        if parameter.pii is None:
            return [parameter.schema]
        mark = {Schema.pii.name: parameter.pii}
        return [parameter.schema, Schema(mark, mark, parameter.pointer, parameter.schema.schemas)]

    slots: Slots = {
        parameter_key(parameter, operation.path): (
            f"parameter {parameter.name}",
            of_parameter(parameter),
        )
        for parameter in operation.parameters
    }
    slots["body"] = "request body", [media.schema for media in operation.body_content]
    for response in operation.responses:
        name = f"response {response.status}"
        slots[name] = name, [media.schema for media in response.content]
        for header in response.headers:
            slots[name, header.name.lower()] = f"{name} header {header.name}", of_parameter(header)
    return slots


def exposures(old_entries: Slots, new_entries: Slots, prefix: str, at: str) -> Iterator[Change]:
    for key, (name, schemas) in new_entries.items():
        for path, what, where in _exposed(old_entries.get(key, ("", []))[1], schemas):
            place = f"{prefix}{name}{' at ' * bool(path)}{path}"
            yield Change(rules.PII.id, Impact.REVIEW, place, what, at + where)


def _exposed(
    old_entries: list[Schema], new_entries: list[Schema]
) -> Iterator[tuple[str, str, str]]:
    """Yields the path, the description and the pointer of each part that became visible."""
    pending, seen = deque([("", old_entries, new_entries, False)]), set()
    while pending:
        path, old_entries, new_entries, was_public = pending.popleft()
        before, after = applicable(*old_entries), applicable(*new_entries)
        key = (*(tuple(part.pointer for part in parts) for parts in (before, after)), was_public)
        if key in seen or not new_entries or True in after.all(Schema.pii, Schema.subject):
            continue
        seen.add(key)
        if True in before.all(Schema.pii, Schema.subject):
            mark = Schema.pii if True in before.all(Schema.pii) else Schema.subject
            what = f"{mark.name}: true was removed, so the log may show more"
            yield path, what, new_entries[0].pointer
            before, was_public = applicable(), False
        was_public_here = False in before.all(Schema.pii)
        has_spread = (
            len(old_entries) > 1 and _all_public(new_entries) and not _all_public(old_entries)
        )
        marks = [part.at(Schema.pii) for part in after if part.pii is False]
        if marks and (has_spread or not was_public_here):
            yield path, "x-pii: false lets the log show its values", marks[0]
        elif was_public and not old_entries and not marks:
            yield (
                path,
                "is new below an x-pii: false, so the log shows its values",
                new_entries[0].pointer,
            )
            continue
        stays_public = was_public or (was_public_here and bool(marks))
        earlier = members_of(before)
        for segment, schemas in members_of(after).items():
            pending.append((path + segment, earlier.get(segment, []), schemas, stays_public))


def _all_public(schemas: list[Schema]) -> bool:
    return all(False in applicable(schema).all(Schema.pii) for schema in schemas)


def members_of(parts: SchemaSet) -> dict[str, list[Schema]]:
    """The child schemas by their path segment, with `*` for any item or other key."""
    found: dict[str, list[Schema]] = {}
    for path, child in (item for part in parts for item in part.children()):
        if path[0] not in IN_PLACE:
            found.setdefault(pointer(path[1] if path[0] in _NAMED else "*"), []).append(child)
    return found
