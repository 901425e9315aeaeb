"""The parts of the data map: personal fields, and the tables and recipients that get them."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from skillc.compiler.diff.exposure import members_of
from skillc.core.contract.model import Operation, Parameter
from skillc.core.schema.model import Schema
from skillc.core.schema.sets import applicable
from skillc.core.schema.views import Direction

# A vendor's schemas can refer to each other in more ways than could be listed.
_MAX_PLACES = 2000


@dataclass
class PersonalFields:
    """Places in a message, such as `body/customer/email` or `query/name`."""

    personal: list[str] = field(default_factory=list)
    """Marked `x-pii: true` or `x-subject`."""
    subjects: list[str] = field(default_factory=list)
    """Those of `personal` that identify a person."""
    unclassified: list[str] = field(default_factory=list)
    """The fields that have no mark. The log masks them."""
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
    """The kind of the effect that reaches it."""
    operation: str
    servers: list[str]
    fields: PersonalFields


def message_fields(operation: Operation, direction: Direction) -> PersonalFields:
    roots = (
        (f"{owner.location}/{owner.name}", owner.schema, owner)
        if isinstance(owner, Parameter)
        else ("body", owner.schema, None)
        for owner in operation.schema_owners(direction)
    )
    return classified_fields(roots, direction)


def classified_fields(
    roots: Iterable[tuple[str, Schema, Parameter | None]], direction: Direction | None
) -> PersonalFields:
    """Sorts the fields by their marks. As in the log, a mark also applies to what is below it."""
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
