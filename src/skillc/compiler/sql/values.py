"""What is known about the value of an SQL expression, and how several values combine."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from sqlglot import exp

from skillc.compiler.sql.catalog import Column, SqlType, Table

# Within a family, PostgreSQL converts each type to those after it without a cast.
INTEGERS = ("int2", "int4", "int8")
NUMBERS = (*INTEGERS, "numeric", "float4", "float8")
TEXTS = ("name", "bpchar", "varchar", "citext", "text")
FAMILIES = (NUMBERS, TEXTS, ("date", "timestamp", "timestamptz"), ("cidr", "inet"))
TEXT, BOOLEAN = SqlType("text"), SqlType("bool")


class Origin(NamedTuple):
    table: Table
    column: Column


class Slot(NamedTuple):
    """A parameter whose value an expression passes on."""

    node: exp.Placeholder
    is_cast: bool = False
    depth: int = 0
    """How many ARRAY[...] are around it."""


@dataclass(frozen=True)
class Value:
    type: SqlType | None = None
    """None if it cannot be known, or if the value is untyped."""
    nullable: bool = True
    has_null_items: bool = False
    choices: tuple[str | int, ...] | None = None
    """All that it, or each of its items, can be."""
    origin: Origin | None = None
    """The column whose values it holds unchanged, perhaps as the items of an array."""
    joined: tuple[Origin, ...] = ()
    """The other columns that it stands for, after an inner join with USING."""
    inputs: frozenset[Column] = frozenset()
    """The columns that it is computed from."""
    is_untyped: bool = False
    """As a quoted literal, NULL or a parameter is, until its context gives it a type."""
    is_literal: bool = False
    slots: tuple[Slot, ...] = field(default=(), compare=False)

    @classmethod
    def stored(cls, table: Table, column: Column) -> Self:
        domain = column.type.domain if column.type and not column.type.dimensions else None
        return cls(
            column.type,
            nullable=not (column.not_null or (domain and domain.not_null)),
            choices=_choices(column),
            origin=Origin(table, column),
            inputs=frozenset({column}),
        )

    @property
    def is_unknown(self) -> bool:
        return self.type is None and not self.is_untyped

    def or_null(self, can_be_null: bool = True) -> "Value":
        return replace(self, nullable=True) if can_be_null else self

    def array(self) -> "Value":
        """An array of such values."""
        if self.is_untyped and self.slots:
            slots = tuple(slot._replace(depth=slot.depth + 1) for slot in self.slots)
            return Value(nullable=False, is_untyped=True, slots=slots)
        item = self.settled()
        return replace(
            item,
            type=item.type and replace(item.type, dimensions=item.type.dimensions + 1),
            nullable=False,
            has_null_items=item.nullable or item.has_null_items,
            slots=tuple(slot._replace(depth=slot.depth + 1) for slot in item.slots),
        )

    def item(self) -> "Value":
        """One element of this array, however many dimensions it has."""
        if self.type is None or not self.type.dimensions:
            return UNKNOWN
        return replace(
            self,
            type=replace(self.type, dimensions=0),
            nullable=self.has_null_items,
            has_null_items=False,
            slots=(),
        )

    def settled(self) -> "Value":
        """As a column of a result, where a literal becomes text and a parameter stays unknown."""
        if not self.is_untyped:
            return replace(self, is_literal=False)
        return UNKNOWN if self.slots else Value(TEXT, self.nullable)


UNKNOWN = Value()
NULL = Value(choices=(), is_untyped=True, is_literal=True)


def family(sql_type: SqlType) -> tuple[str, ...]:
    return next((names for names in FAMILIES if sql_type.name in names), (sql_type.name,))


def are_alike(one: SqlType, other: SqlType) -> bool:
    """Whether one of them converts to the other without a cast."""
    return family(one) == family(other) and bool(one.dimensions) == bool(other.dimensions)


def boolean(operands: Sequence[Value]) -> Value:
    return Value(BOOLEAN, any(operand.nullable for operand in operands))


def merged(values: Sequence[Value]) -> Value:
    """The value that may be any of these, as in CASE, UNION or VALUES."""
    types = [value.type for value in values if value.type]
    nullable = any(value.nullable for value in values)
    slots = tuple(slot for value in values for slot in value.slots)
    if any(value.is_unknown for value in values) or not all(are_alike(types[0], t) for t in types):
        return Value(nullable=nullable, slots=slots)
    others = [value for value in values if value != NULL]
    choices = [value.choices for value in values if value.choices is not None]
    origins = {value.origin for value in others}
    return Value(
        _widest(types) if types else None,
        nullable,
        # An untyped array, such as '{NULL}', has its text as its only choice.
        any(
            v.has_null_items or (v.is_untyped and "null" in str(v.choices).lower()) for v in others
        ),
        choices=_all_choices(choices, types) if len(choices) == len(values) else None,
        origin=origins.pop() if len(origins) == 1 else None,
        inputs=frozenset().union(*(value.inputs for value in values)),
        is_untyped=not types,
        is_literal=all(value.is_literal for value in values),
        slots=slots,
    )


def _widest(types: Sequence[SqlType]) -> SqlType:
    widest = max(types, key=lambda one: family(one).index(one.name))
    if len(set(types)) == 1:
        return widest
    return replace(widest, length=None, scale=None, domain=None)


def _all_choices(
    lists: Sequence[tuple[str | int, ...]], types: Sequence[SqlType]
) -> tuple[str | int, ...] | None:
    found = tuple(dict.fromkeys(choice for choices in lists for choice in choices))
    is_mixed = len(set(map(type, found))) > 1
    return None if is_mixed or any(t.dimensions or t.name == "bpchar" for t in types) else found


def _choices(column: Column) -> tuple[str | int, ...] | None:
    """Those values of a CHECK that the database gives back exactly as they are written."""
    if (own := column.type) is None:
        return None
    listed = column.values or (own.domain.values if own.domain else None)
    if not listed or own.dimensions or own.name == "citext":
        return None
    if own.name == "bpchar" and any(len(str(value)) != own.length for value in listed):
        return None
    kind = int if own.name in INTEGERS else str if own.name in TEXTS or own.enum else None
    return listed if all(type(value) is kind for value in listed) else None
