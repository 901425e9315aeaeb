"""The tables and columns that an expression can name, and which of them cannot be null there."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sqlglot import exp

from skillc.compiler.sql.catalog import Table
from skillc.compiler.sql.type_names import folded
from skillc.compiler.sql.values import UNKNOWN, Value

_STRICT_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Like, exp.ILike)


class Output(NamedTuple):
    name: str
    """Empty for an expression that needs AS."""
    value: Value
    is_from_star: bool = False
    is_named_by_default: bool = False
    """Whether PostgreSQL makes up the name, as `count` for `count(*)`."""


@dataclass(frozen=True)
class Rows:
    """What a query gives."""

    columns: Sequence[Output] = ()
    is_open: bool = False
    """Whether it has further columns, which cannot be known."""
    is_never_empty: bool = False
    table: Table | None = None
    """Set if the columns are one whole row of this table or view."""

    @property
    def first(self) -> Value:
        return self.columns[0].value if self.columns and not self.is_open else UNKNOWN


OPEN = Rows(is_open=True)


@dataclass(eq=False)
class Source:
    """One mention of a table, a view, a CTE, a subquery or a function that gives rows."""

    alias: str
    node: exp.Expr
    table: Table | None = None
    fields: list["Field"] = field(default_factory=list)
    is_open: bool = False
    is_never_empty: bool = False
    is_outer: bool = False
    """Whether an outer join may put nulls in its place."""
    row_of: Table | None = None
    """The table or view whose whole rows it has, also if it is a subquery or a CTE."""


@dataclass(eq=False)
class Field:
    name: str
    value: Value
    source: Source


@dataclass(frozen=True)
class Scope:
    parent: "Scope | None" = None
    ctes: Mapping[str, Rows] = field(default_factory=dict)
    sources: Sequence[Source] = ()
    fields: Sequence[Field] = ()
    """What `*` selects, and what needs no table's name."""
    not_null: frozenset[Field] = frozenset()
    """The fields that a condition has shown not to be null."""
    rolled_up: frozenset[Field] = frozenset()
    """The fields that are null in the totals of ROLLUP, CUBE or GROUPING SETS."""
    is_grouped: bool = False
    """Whether every aggregate gets at least one row."""

    def inner(self) -> "Scope":
        return Scope(self, self.ctes, not_null=self.not_null, rolled_up=self.rolled_up)

    def beside(self, other: "Scope") -> "Scope":
        return replace(
            self, sources=[*self.sources, *other.sources], fields=[*self.fields, *other.fields]
        )

    def emptied(self) -> "Scope":
        return replace(self, sources=(), fields=())

    def levels(self) -> Iterator["Scope"]:
        yield self
        if self.parent:
            yield from self.parent.levels()

    def source(self, alias: str) -> Source | None:
        return next((s for level in self.levels() for s in level.sources if s.alias == alias), None)

    def find(self, column: exp.Column) -> list[Field] | None:
        """The fields that the name may mean. None if a source with unknown columns may have it."""
        name = folded(column.this)
        if column.table:
            source = self.source(folded(column.args["table"]))
            found = [one for one in source.fields if one.name == name] if source else []
            return None if source and source.is_open and not found else found
        for level in self.levels():
            if found := [one for one in level.fields if one.name == name]:
                return found
            if any(source.is_open for source in level.sources):
                return None
        return []

    def value_of(self, one: Field) -> Value:
        if one in self.rolled_up:
            return one.value.or_null()
        if one in self.not_null:
            return replace(one.value, nullable=False)
        return one.value.or_null(
            one.source.is_outer and self.not_null.isdisjoint(one.source.fields)
        )

    def where(self, condition: exp.Expr | None) -> "Scope":
        """The scope of the rows for which the condition is true."""
        return replace(self, not_null=self.not_null | self.not_null_if(condition))

    def unless(self, condition: exp.Expr) -> "Scope":
        """The scope of the rows for which the condition is false or null."""
        match condition:
            case exp.Paren():
                return self.unless(condition.this)
            case exp.Or():
                return self.unless(condition.this).unless(condition.expression)
            case exp.Is(expression=exp.Null()) if not condition.args.get("negate"):
                return replace(self, not_null=self.not_null | self._operands(condition.this))
        return self

    def not_null_if(self, condition: exp.Expr | None) -> frozenset[Field]:
        """The fields that cannot be null where the condition is true."""
        match condition:
            case exp.Paren() | exp.Where():
                return self.not_null_if(condition.this)
            case exp.And():
                return frozenset().union(*map(self.not_null_if, condition.flatten()))
            case exp.Or():
                return frozenset.intersection(*map(self.not_null_if, condition.flatten()))
            case exp.Is(expression=exp.Null()) if condition.args.get("negate"):
                return self._operands(condition.this)
            case exp.Not(this=exp.Is(expression=exp.Null()) as test) if not test.args.get("negate"):
                return self._operands(test.this)
            case exp.In() | exp.Between():
                return self._operands(condition.this)
            case exp.Column():
                return self._operands(condition)
            case exp.Binary() if isinstance(condition, _STRICT_COMPARISONS):
                # ALL of nothing is true. And PostgreSQL reads `a = b IS NULL` as `(a = b) IS NULL`.
                right = condition.expression
                if not isinstance(right, exp.All | exp.Is | exp.Not) and called(right) != "all":
                    return self._operands(condition.this) | self._operands(right)
        return frozenset()

    def _operands(self, node: exp.Expr) -> frozenset[Field]:
        """The field that makes the expression null when it is null itself, if there is one."""
        if isinstance(node, exp.Paren | exp.Cast):
            return self._operands(node.this)
        if called(node) in ("lower", "upper") and node.expressions:
            return self._operands(node.expressions[0])
        found = self.find(node) if isinstance(node, exp.Column) else None
        return frozenset(found or ())


def called(node: exp.Expr) -> str:
    """The name of the function, if the node is a call."""
    return node.name.lower() if isinstance(node, exp.Anonymous) else ""
