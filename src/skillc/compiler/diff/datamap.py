"""Where each operation's personal data can go, and what a new version adds to that."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from skillc.compiler.diff import rules
from skillc.compiler.diff.change import Change, Impact, shown
from skillc.compiler.diff.exposure import members_of
from skillc.compiler.diff.operations import paired, route, title
from skillc.core.contract.effects import effects_of
from skillc.core.contract.model import Api, Contract, Operation, Parameter
from skillc.core.jsonvalue import descendants, pointer
from skillc.core.schema.model import Schema
from skillc.core.schema.sets import applicable
from skillc.core.schema.views import Direction
from skillc.effects.database.compiler.tables import tables_of

# A vendor's schemas can refer to each other in more ways than could be listed.
_MAX_PLACES = 2000
_MAX_NAMED = 5


@dataclass
class PersonalFields:
    """Places in a message, such as `body/customer/email` or `query/name`."""

    personal: list[str] = field(default_factory=list)
    """Marked `x-pii: true` or `x-subject`."""
    subjects: list[str] = field(default_factory=list)
    """Those of `personal` that identify a person."""
    unclassified: list[str] = field(default_factory=list)
    """Without a mark. The log masks them."""
    is_complete: bool = True


@dataclass
class TableAccess:
    name: str
    reads: list[str]
    writes: list[str]
    queries: list[str]
    personal: list[str]
    """The marked parameters and columns of those queries."""


@dataclass
class Recipient:
    name: str
    kind: str
    """upstream or skill."""
    operation: str
    servers: list[str]
    fields: PersonalFields


@dataclass
class OperationMap:
    operation: str
    route: str
    purpose: str | None
    summary: str
    takes: PersonalFields
    returns: PersonalFields
    tables: list[TableAccess]
    recipients: list[Recipient]
    lists_effects: bool
    """Without `x-effects`, it may use all of the skill's tables and recipients."""


def data_map(contract: Contract) -> list[OperationMap]:
    recipients: dict[str, Recipient] = {}
    return [_map(contract, operation, recipients) for operation in contract.operations.values()]


def _map(contract: Contract, operation: Operation, known: dict[str, Recipient]) -> OperationMap:
    effects, recipients = effects_of(contract, operation), []
    for effect in effects:
        if effect.kind != "query":
            owner, _, name = effect.name.partition(".")
            api = (contract.upstreams if effect.kind == "upstream" else contract.skills)[owner]
            if (key := f"{effect.kind} {effect.name}") not in known:
                known[key] = _recipient(owner, effect.kind, api, api.operations[name])
            recipients.append(known[key])
    return OperationMap(
        operation=operation.name,
        route=route(operation),
        purpose=_purpose(contract),
        summary=operation.summary,
        takes=_message_fields(operation, "request"),
        returns=_message_fields(operation, "response"),
        tables=_tables(contract, [effect.name for effect in effects if effect.kind == "query"]),
        recipients=recipients,
        lists_effects=operation.effects is not None,
    )


def _purpose(contract: Contract) -> str | None:
    purpose: str | None = contract.document.get("x-skill", {}).get("purpose")
    return purpose


def _recipient(name: str, kind: str, api: Api, call: Operation) -> Recipient:
    servers = [str(server.get("url")) for server in api.document.get("servers", ())]
    servers = servers if kind == "upstream" else []
    return Recipient(name, kind, title(call), servers, _message_fields(call, "request"))


def _tables(contract: Contract, names: list[str]) -> list[TableAccess]:
    if (database := contract.database) is None:
        return []
    tables: dict[str, TableAccess] = {}
    for name in names:
        query = database.queries[name]
        values = [*query.params.items(), *query.columns.items()]
        personal = _fields(((key, schema, None) for key, schema in values), None).personal
        for table_name, use in tables_of(query.sql, database.ddl).items():
            table = tables.setdefault(table_name, TableAccess(table_name, [], [], [], []))
            table.reads = sorted({*table.reads, *use.reads})
            table.writes = sorted({*table.writes, *use.writes})
            table.personal = sorted({*table.personal, *personal})
            table.queries.append(name)
    return [tables[name] for name in sorted(tables)]


def _message_fields(operation: Operation, direction: Direction) -> PersonalFields:
    roots = (
        (f"{owner.location}/{owner.name}", owner.schema, owner)
        if isinstance(owner, Parameter)
        else ("body", owner.schema, None)
        for owner in operation.schema_owners(direction)
    )
    return _fields(roots, direction)


def _fields(
    roots: Iterable[tuple[str, Schema, Parameter | None]], direction: Direction | None
) -> PersonalFields:
    """A mark holds for all that is below it, as in the log."""
    found = PersonalFields()
    pending = deque(
        (
            path,
            [schema],
            parameter and parameter.pii,
            bool(parameter and parameter.subject),
            frozenset[Schema](),
        )
        for path, schema, parameter in roots
    )
    hidden = Schema.read_only if direction == "request" else Schema.write_only
    for _ in range(_MAX_PLACES):
        if not pending:
            break
        path, schemas, pii, is_subject, above = pending.popleft()
        parts = applicable(*schemas)
        if all(schema.is_false for schema in schemas) or (direction and True in parts.all(hidden)):
            continue
        marks = parts.all(Schema.pii)
        is_subject = is_subject or True in parts.all(Schema.subject)
        pii = True if pii or is_subject or True in marks else False if False in marks else pii
        members = {} if is_subject or above.issuperset(schemas) else members_of(parts)
        members = {k: v for k, v in members.items() if not all(one.is_false for one in v)}
        for segment, inner in members.items():
            pending.append((path + segment, inner, pii, False, above.union(schemas)))
        if members:
            continue
        if pii:
            found.personal.append(path)
            found.subjects += [path] * is_subject
        elif pii is None:
            found.unclassified.append(path)
    for paths in (found.personal, found.subjects, found.unclassified):
        paths[:] = sorted(set(paths))
    found.is_complete = not pending
    return found


def personal_data_changes(old: Contract | None, new: Contract) -> Iterator[Change]:
    if old and _purpose(old) != _purpose(new):
        what = f"the purpose went from {shown(_purpose(old), 200)} to {shown(_purpose(new), 200)}"
        yield _review("", what, "/x-skill/purpose")
    if not any(map(_has_marks, filter(None, (old, new)))):
        return
    before, after = data_map(old) if old else [], data_map(new)
    earlier = _destinations(before)
    for (place, at), fields in _destinations(after).items():
        if (place, at) not in earlier:
            role = "table" if place.startswith("table ") else "recipient"
            what = f"is a new {role} for personal data" + (f": {_named(fields)}" if fields else "")
            yield _review(place, what, at)
        elif gained := fields - earlier[place, at]:
            yield _review(place, f"can get more personal data: {_named(gained)}", at)
    for was, now in paired(old, new):
        if was and now and (lost := _subjects(was) - _subjects(now)):
            what = f"no longer links its calls to the person in {_named(lost)} (x-subject)"
            yield _review(title(now), what, now.pointer)


def _destinations(operations: list[OperationMap]) -> dict[tuple[str, str], set[str]]:
    """The tables and recipients that can get personal data, with their marked fields.

    skillc does not follow values through a handler. So if an operation has personal data, any table
    that it writes and any unclassified field that it sends can get it.
    """
    found: dict[tuple[str, str], set[str]] = {}
    for operation in operations:
        has_personal = any(
            (
                operation.takes.personal,
                operation.returns.personal,
                *(t.personal for t in operation.tables),
            )
        )
        for table in operation.tables:
            if table.personal or (has_personal and table.writes):
                key = f"table {table.name}", "/x-skill/database/queries"
                found.setdefault(key, set()).update(table.personal)
        for recipient in operation.recipients:
            fields = recipient.fields
            if fields.personal or (has_personal and fields.unclassified):
                place = f"{recipient.kind} {recipient.name}, {recipient.operation}"
                key = place, pointer("x-skill", f"{recipient.kind}s", recipient.name)
                found.setdefault(key, set()).update(fields.personal)
    return found


def _has_marks(contract: Contract) -> bool:
    return any(
        isinstance(node, dict)
        and True in (node.get(Schema.pii.name), node.get(Schema.subject.name))
        for node in descendants(contract.document)
    )


def _subjects(operation: Operation) -> set[str]:
    takes, returns = _message_fields(operation, "request"), _message_fields(operation, "response")
    return {*takes.subjects, *(f"response {path}" for path in returns.subjects)}


def _named(fields: set[str]) -> str:
    more = len(fields) - _MAX_NAMED
    return ", ".join(islice(sorted(fields), _MAX_NAMED)) + (f" and {more} more" if more > 0 else "")


def _review(place: str, what: str, at: str) -> Change:
    return Change(rules.PERSONAL_DATA.id, Impact.REVIEW, place, what, at)
