"""Requests made of the values in `database.seed`, so that handlers find the rows they look for."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from datetime import date, time
from decimal import Decimal
from functools import cache, partial
from itertools import chain, islice, zip_longest
from uuid import UUID

from skillc.core.contract.model import LOCATIONS, Contract, Operation
from skillc.core.jsonvalue import Json, lookup
from skillc.core.names import snake_case
from skillc.core.schema.model import JsonPath
from skillc.core.wire.messages import Arguments
from skillc.core.wire.problems import Problem
from skillc.core.wire.validation import check_arguments

ROWS_PER_TABLE = 50

_MAX_SLOTS = 30
_VALUES_PER_SLOT = 20
_MAX_TEXT_LENGTH = 500
_KEY = re.compile(r"(^|_)(id|uuid|key|code|number|ref|reference|slug|token|email)s?$")
plain_name = cache(partial(snake_case, fallback="value"))
"""Names from the spec and the tables are compared in this spelling."""
_OWNER = re.compile(r"(user|owner|author|created_by|sub|uid|caller)(_id)?")


@dataclass(frozen=True)
class SeedRow:
    table: str
    values: Mapping[str, Json]

    @classmethod
    def of(cls, table: str, row: Mapping[str, object]) -> "SeedRow":
        values = {plain_name(column): _as_json(value) for column, value in row.items()}
        return cls(plain_name(table), {k: v for k, v in values.items() if v is not None})

    @property
    def owner(self) -> str | None:
        return next((str(v) for column, v in self.values.items() if _OWNER.fullmatch(column)), None)

    @property
    def claims(self) -> dict[str, Json]:
        """The claims that fit this row. A claim `tenant` comes from `tenant` or `tenant_id`."""
        values = {k: v for k, v in self.values.items() if isinstance(v, str | int)}
        return {column.removesuffix("_id"): value for column, value in values.items()} | values

    def named(self, name: str) -> Iterator[Json]:
        """The values whose column this name seems to mean, the likeliest first."""
        stem, _, last = name.rpartition("_")
        is_of_table = bool(stem) and self.table.startswith(stem.removesuffix("y"))
        for column in (name, last if is_of_table else "", f"{name}_id", name.removesuffix("s")):
            if column in self.values:
                yield self.values[column]


@dataclass(frozen=True)
class SeedData:
    rows: Sequence[SeedRow]
    restore: Callable[[], None]
    """Puts the databases back to their seeds."""
    caller_of: Callable[[SeedRow], dict[str, str]]
    """The headers that make a request come from the row's owner."""


def in_turns(tables: Sequence[Sequence[SeedRow]]) -> list[SeedRow]:
    """Takes one row from each table in turn, so that a limit on requests leaves out no table."""
    return list(filter(None, chain.from_iterable(zip_longest(*tables))))


def seeded_arguments(
    contract: Contract, operation: Operation, samples: Sequence[Arguments], rows: Sequence[SeedRow]
) -> Iterator[tuple[Arguments, SeedRow]]:
    """Valid variants of the samples: first one row at a time, matched by name, then one value."""
    for sample in samples:
        filler = Filler(contract, operation, sample)
        # Keys that a row lacks come from other rows, as in an order for a customer and a product.
        base = sample
        for slot in filter(is_key, filler.slots):
            named = (value for row in rows for value in row.named(slot_name(slot)))
            base = filler.put(base, slot, named) or base
        for row in rows:
            filled = base
            for only_keys in (True, False):
                for slot in filler.slots:
                    if is_key(slot) is only_keys:
                        filled = filler.put(filled, slot, row.named(slot_name(slot))) or filled
                yield filled, row
        for slot in filler.slots:
            yield from islice(_each_value(filler, base, slot, rows), _VALUES_PER_SLOT)


def _each_value(
    filler: "Filler", base: Arguments, slot: JsonPath, rows: Sequence[SeedRow]
) -> Iterator[tuple[Arguments, SeedRow]]:
    """Tries every value in a slot, whatever its name. First columns, often keys, come first."""
    columns = zip_longest(*([(value, row) for value in row.values.values()] for row in rows))
    for value, row in filter(None, chain.from_iterable(columns)):
        if filled := filler.put(base, slot, iter([value])):
            yield filled, row


class Filler:
    def __init__(self, contract: Contract, operation: Operation, sample: Arguments) -> None:
        self._contract, self._operation = contract, operation
        found = (
            slot for part in (*LOCATIONS, "body") for slot in _slots(getattr(sample, part), (part,))
        )
        self.slots = sorted(found, key=lambda slot: not is_key(slot))[:_MAX_SLOTS]

    def put(self, arguments: Arguments, slot: JsonPath, values: Iterator[Json]) -> Arguments | None:
        """Returns the arguments with the first of the values that is valid in this slot."""
        part = str(slot[0])
        for value in islice(values, _VALUES_PER_SLOT):
            for spelling in _spellings(value):
                changed = {part: deepcopy(getattr(arguments, part))}
                lookup(changed, slot[:-1])[slot[-1]] = spelling
                try:
                    check_arguments(self._contract, self._operation, replace(arguments, **changed))
                except Problem:
                    continue
                return replace(arguments, **changed)
        return None


def _slots(value: Json, path: JsonPath) -> Iterator[JsonPath]:
    if isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value[:1]):
            yield from _slots(inner, (*path, step))
    elif value is None or isinstance(value, str | int | float | Decimal):
        yield path


def slot_name(slot: JsonPath) -> str:
    return plain_name(next(step for step in reversed(slot) if isinstance(step, str)))


def is_key(slot: JsonPath) -> bool:
    """Whether a handler may look up a row by this value."""
    return slot[0] in ("path", "query") or bool(_KEY.search(slot_name(slot)))


def _spellings(value: Json) -> list[Json]:
    """The forms to try. SQLite has no booleans, and an API may write a numeric id as text."""
    if type(value) is int:
        return [value, str(value), *([bool(value)] if value in (0, 1) else [])]
    return [value, str(value)] if isinstance(value, Decimal) else [value]


def _as_json(value: object) -> Json:
    """Returns the column's value as JSON, or None if it cannot be used as an input."""
    match value:
        case date() | time():
            return value.isoformat()
        case UUID():
            return str(value)
        case str():
            return value if len(value) <= _MAX_TEXT_LENGTH else None
        case float() | Decimal():
            return value if Decimal(value).is_finite() else None
    return value if isinstance(value, int) else None
