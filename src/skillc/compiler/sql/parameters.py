"""Collects how a query uses its parameters, and so which type each of them has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from sqlglot import exp

from skillc.compiler.sql.catalog import SqlType
from skillc.compiler.sql.values import TEXT, TEXTS, Origin, Slot, Value, are_alike, boolean, merged

UseKind = Literal["compared", "ordered", "matched", "stored", "merged", "argument", "count"]
"""With =, IN and the like; with < or BETWEEN; with LIKE; by INSERT or SET; beside another value in
CASE, coalesce or UNION; in a call or a cast; in LIMIT or OFFSET."""


@dataclass(frozen=True)
class Use:
    kind: UseKind
    target: Value
    """What stands on the other side."""
    slot: Slot

    @property
    def origin(self) -> Origin | None:
        return self.target.origin

    @property
    def node(self) -> exp.Placeholder:
        return self.slot.node

    @property
    def is_after_in(self) -> bool:
        """As in `IN (:ids)`, where a declared schema may also make it a single value."""
        parent = self.node.parent
        return isinstance(parent, exp.In) and [self.node] == parent.expressions


@dataclass
class Parameter:
    type: SqlType | None = None
    other_type: SqlType | None = None
    """Set if the query also needs it to be of a type that does not go with the first."""
    uses: list[Use] = field(default_factory=list)
    nullable: bool = False
    is_optional: bool = False
    is_tested_for_null: bool = False


class Parameters:
    """The first use gives a parameter its type, as in PostgreSQL.

    A query is read several times, since a parameter may be met before the use that types it.
    """

    def __init__(self, declared: Mapping[str, Value]) -> None:
        self._declared = declared
        self.found: dict[str, Parameter] = {}
        self._trusts_literals = False

    def next_reading(self) -> None:
        """In `:amount > 0 AND price >= :amount`, the column knows better than the literal."""
        self._trusts_literals = True
        for one in self.found.values():
            is_only_stored = all(
                use.kind in ("stored", "merged", "argument")
                and (use.target.nullable or use.slot.is_cast)
                for use in one.uses
                if use.kind != "merged"
            )
            stored = [
                use.target.nullable
                for use in one.uses
                if use.kind == "stored" and not use.slot.depth
            ]
            one.nullable = one.is_tested_for_null or (
                is_only_stored and bool(stored) and all(stored)
            )
            one.uses, one.other_type = [], None

    def value(self, node: exp.Placeholder) -> Value:
        one = self.found.setdefault(node.name, Parameter())
        own = Value(one.type, one.nullable, is_untyped=one.type is None)
        if declared := self._declared.get(node.name):
            # The server gives a string its type, and takes it as text where nothing says more.
            fallback = TEXT if declared.is_untyped and self._trusts_literals else None
            known = declared.type or one.type or fallback
            own = replace(declared, type=known, is_untyped=known is None)
        return replace(own, slots=(Slot(node),))

    def allow_null(self, value: Value, *, optional: bool = False) -> None:
        for slot in value.slots:
            if not slot.depth:
                one = self.found[slot.node.name]
                one.is_tested_for_null = True
                one.is_optional |= optional

    def use(self, value: Value, kind: UseKind, target: Value) -> None:
        """Notes that the parameters in `value` meet `target`."""
        if target.is_untyped and target.is_literal and target.choices:
            target = Value(TEXT, nullable=False, is_literal=True)
        for slot in value.slots:
            one, met = self.found[slot.node.name], target.item() if slot.depth else target
            one.uses.append(Use(kind, met, slot))
            if met.type is None or slot.is_cast or (met.is_literal and not self._trusts_literals):
                continue
            if one.type is None:
                one.type = met.type
            is_converted = kind == "argument" or (kind == "stored" and met.type.name in TEXTS)
            if not (is_converted or are_alike(one.type, met.type)):
                one.other_type = met.type

    def merge(self, values: Sequence[Value]) -> Value:
        """As `merged`, and gives the parameters among the values the type of the others."""
        others = [
            value for value in values if not value.slots or any(s.is_cast for s in value.slots)
        ]
        target = merged(others or values)
        for value in values:
            self.use(value, "merged", target)
        return merged(values)

    def compare(self, left: Value, right: Value, kind: UseKind) -> Value:
        for one, other in ((left, right), (right, left)):
            if kind == "matched" and not (other.type and other.type.name == "bytea"):
                other = replace(other, type=TEXT, is_untyped=False, is_literal=False, choices=None)
            self.use(one, kind, other)
        return boolean([left, right])

    def choose(self, values: Sequence[Value]) -> Value:
        """As `merge`, but literals alone make text."""
        found = self.merge(values)
        return found if found.slots else found.settled()
