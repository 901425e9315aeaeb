"""Where each operation's personal data can go, and what a new version adds to that."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from skillc.compiler.diff import rules
from skillc.compiler.diff.change import Change, Impact, shown
from skillc.compiler.diff.effects import KindReview, reviews_for
from skillc.compiler.diff.operations import paired, route, title
from skillc.compiler.diff.personal_fields import (
    PersonalFields,
    Recipient,
    TableAccess,
    message_fields,
)
from skillc.core.contract.effects import Effect, declared_effects, effects_of
from skillc.core.contract.kinds import KINDS
from skillc.core.contract.model import Contract, Operation
from skillc.core.jsonvalue import descendants, pointer
from skillc.core.schema.model import Schema

_MAX_NAMED = 5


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
    reviews = reviews_for(contract)
    recipients = {one: reviews[one.kind].recipient(one) for one in declared_effects(contract)}
    return [
        _map(contract, one, reviews.values(), recipients) for one in contract.operations.values()
    ]


def _map(
    contract: Contract,
    operation: Operation,
    reviews: Iterable[KindReview],
    recipients: dict[Effect, Recipient | None],
) -> OperationMap:
    effects = effects_of(contract, operation)
    return OperationMap(
        operation=operation.name,
        route=route(operation),
        purpose=_purpose(contract),
        summary=operation.summary,
        takes=message_fields(operation, "request"),
        returns=message_fields(operation, "response"),
        tables=[table for review in reviews for table in review.tables(contract, effects)],
        recipients=list(filter(None, map(recipients.get, effects))),
        lists_effects=operation.effects is not None,
    )


def _purpose(contract: Contract) -> str | None:
    purpose: str | None = contract.document.get("x-skill", {}).get("purpose")
    return purpose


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
                key = place, pointer("x-skill", KINDS[recipient.kind].key, recipient.name)
                found.setdefault(key, set()).update(fields.personal)
    return found


def _has_marks(contract: Contract) -> bool:
    return any(
        isinstance(node, dict)
        and True in (node.get(Schema.pii.name), node.get(Schema.subject.name))
        for node in descendants(contract.document)
    )


def _subjects(operation: Operation) -> set[str]:
    takes, returns = message_fields(operation, "request"), message_fields(operation, "response")
    return {*takes.subjects, *(f"response {path}" for path in returns.subjects)}


def _named(fields: set[str]) -> str:
    more = len(fields) - _MAX_NAMED
    return ", ".join(islice(sorted(fields), _MAX_NAMED)) + (f" and {more} more" if more > 0 else "")


def _review(place: str, what: str, at: str) -> Change:
    return Change(rules.PERSONAL_DATA.id, Impact.REVIEW, place, what, at)
