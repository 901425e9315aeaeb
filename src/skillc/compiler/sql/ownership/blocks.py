"""Splits a statement into blocks: each SELECT, set operation, VALUES list and write is one."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

from skillc.compiler.sql.resolve import Resolved
from skillc.compiler.sql.scope import Field, Source, called
from skillc.compiler.sql.signatures import AGGREGATES
from skillc.compiler.sql.type_names import folded

WRITES = (exp.Insert, exp.Update, exp.Delete, exp.Merge)
Term = Field | exp.Expr
"""A column of one of the block's sources, or any other expression."""


@dataclass(frozen=True)
class Block:
    node: exp.Expr
    resolved: Resolved

    def parts(self) -> Iterator[exp.Expr]:
        """The nodes of its own clauses, down to the root of each inner block. CTEs are left out."""
        for child in self.node.iter_expressions():
            yield from child.walk(prune=lambda one: is_block(one) or isinstance(one, exp.With))

    @property
    def sources(self) -> list[Source]:
        return list(filter(None, map(self.resolved.source_of, self.parts())))

    @property
    def target(self) -> Source | None:
        """What it writes to."""
        if not isinstance(self.node, WRITES):
            return None
        table = self.node.this
        return self.resolved.source_of(table.this if isinstance(table, exp.Schema) else table)

    def term(self, node: exp.Expr) -> Term:
        while isinstance(node, exp.Paren | exp.Alias | exp.Ordered):
            node = node.this
        found = self.resolved.column_of(node)
        return found[1] if found else node

    @property
    def outputs(self) -> list[Term]:
        """Its select list or RETURNING. Empty if the positions of the columns cannot be known."""
        clause = self.node.args.get("returning") if isinstance(self.node, WRITES) else self.node
        found: list[Term] = []
        for item in clause.expressions if clause else ():
            if isinstance(item, exp.Query) or not item.is_star:
                found.append(self.term(item))
            elif (selected := self.resolved.star_of(item)) is not None:
                found += selected
            else:
                return []
        return found

    def filter_passes(self, column: Field) -> bool:
        """Whether a filter on this column of a SELECT's result may as well apply to its input."""
        node = self.node
        group, distinct = node.args.get("group"), node.args.get("distinct")
        key_lists = [
            one.args.get("partition_by") or [] for one in self.parts() if _defines_window(one)
        ]
        if distinct and (on := distinct.args.get("on")):
            key_lists.append(on.expressions)
        # Beside an aggregate, SQLite lets a query select any column.
        if group or any(map(_may_aggregate, self.parts())):
            key_lists.append(group.expressions if group else [])
        return not is_limited(node) and all(self._decide(keys, column) for keys in key_lists)

    def _decide(self, keys: list[exp.Expr], column: Field) -> bool:
        """Whether rows that agree in these keys agree in the column."""
        terms, table = [self._key(one) for one in keys], column.source.table
        stored = {
            one.value.origin.column.name
            for one in column.source.fields
            if one in terms and one.value.origin
        }
        has_key = table and table.primary_key and stored.issuperset(table.primary_key)
        return column in terms or bool(has_key)

    def _key(self, node: exp.Expr) -> Term:
        """GROUP BY and DISTINCT ON may give the position or the name of a column of the result."""
        term, outputs = self.term(node), self.outputs
        if isinstance(node.parent, exp.Window):
            return term
        if isinstance(term, exp.Literal) and term.is_int and 0 < int(term.name) <= len(outputs):
            return outputs[int(term.name) - 1]
        if isinstance(term, exp.Column) and not term.table:
            if any(item.alias.lower() == term.name.lower() for item in self.node.expressions):
                return term
            named = (o for o in outputs if isinstance(o, Field) and o.name == folded(term.this))
            return next(named, term)
        return term


def is_block(node: exp.Expr) -> bool:
    is_action_of_merge = isinstance(node.parent, exp.When)
    kinds = (exp.Select, exp.SetOperation, exp.Values, *WRITES)
    return isinstance(node, kinds) and not is_action_of_merge


def is_limited(node: exp.Expr) -> bool:
    """Whether other users' rows count towards a limit here, or get locked."""
    return any(map(node.args.get, ("limit", "offset", "locks")))


def unwrapped(node: exp.Expr) -> exp.Expr:
    """The query inside brackets. Brackets that have a limit of their own stay."""
    while is_wrapper(node) and not is_limited(node):
        node = node.this
    return node


def is_wrapper(node: exp.Expr) -> bool:
    """Whether it has the columns of the one query in it. A join in brackets has others."""
    if not isinstance(node, exp.Subquery | exp.Paren | exp.Lateral):
        return False
    return is_block(node.this) or not node.this.args.get("joins")


def cte_of(table: exp.Expr) -> exp.CTE | None:
    """The CTE that a name in FROM stands for."""
    if not (isinstance(table, exp.Table) and isinstance(table.this, exp.Identifier)) or table.db:
        return None
    inner: exp.Expr = table
    while outer := inner.parent:
        visible: list[exp.CTE]
        if isinstance(outer, exp.With):
            visible = outer.expressions[: None if outer.recursive else inner.index]
        else:
            clause = outer.args.get("with_")
            visible = clause.expressions if clause and clause is not inner else []
        for cte in visible:
            if folded(cte.args["alias"].this) == folded(table.this):
                return cte
        inner = outer
    return None


def _defines_window(node: exp.Expr) -> bool:
    """`OVER w` has the partition of `WINDOW w AS (...)`, which is a node of its own."""
    return isinstance(node, exp.Window) and not node.args.get("alias")


def _may_aggregate(node: exp.Expr) -> bool:
    call = node.parent if isinstance(node.parent, exp.Filter) else node
    return called(node) in AGGREGATES and not isinstance(call.parent, exp.Window)
