"""Works out which columns of a block hold the caller's own values.

A condition ties a column if it is true only where the column equals such a value. The result is
then the same as if the column's source had no other rows. That holds for WHERE and every source,
but for ON only on the sides whose unmatched rows the join drops.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from sqlglot import exp

from skillc.compiler.sql.catalog import Column, Table
from skillc.compiler.sql.ownership.blocks import Block, Term, cte_of, is_block, is_wrapper
from skillc.compiler.sql.scope import Field, Source

Tag = str | Column
"""An `x-from` for the caller's value, or a primary key for the key of one of the caller's rows."""
Tags = frozenset[Tag]
Facts = frozenset[tuple[Field, Tag]]
"""Each of these fields has such a value, or is null."""

NO_FACTS: Facts = frozenset()
_LOSSLESS = (exp.DType.TEXT, exp.DType.VARCHAR)
_IDENTIFIERS = (*_LOSSLESS, exp.DType.UUID, exp.DType.INT, exp.DType.BIGINT)


class Solution(NamedTuple):
    tied: Facts
    """Rows of the block's sources that do not fit these have no effect on its result."""
    known: Facts
    """Those, and what holds anyway: in outer blocks, and in the results of inner ones."""


class Ties:
    def __init__(self, owners: Mapping[Column, str], filled: Mapping[str, str]) -> None:
        """`owners` and `filled` give the `x-from` of columns and of parameters."""
        self._owners, self._filled = owners, filled
        self._results: dict[tuple[int, int, Facts], list[Tags]] = {}

    def owner_fields(self, source: Source) -> dict[Field, str]:
        """The owner columns of a table, with the `x-from` of each. A view has none of its own."""
        stored = _stored(source).items()
        return {one: self._owners[column] for column, one in stored if column in self._owners}

    def solve(
        self, block: Block, outer: Facts, tied: Facts = NO_FACTS, also: exp.Expr | None = None
    ) -> Solution:
        """`tied` is what the outer block's conditions tie. `also` is one more filter."""
        sources, filters = block.sources, [block.node.args.get("where"), also]
        joins = [(one, block.resolved.join_of(one)) for one in block.parts()]
        known, before = outer | tied, None
        while (tied, known) != before:
            before = tied, known
            for source in sources:
                known |= self._selected(block, source, known)
                tied |= self._by_key(source, tied)
            for condition in filters:
                tied |= of_sources(self.implied(block, condition, known), sources)
            for node, join in joins:
                if join:
                    found = self.implied(block, node.args.get("on"), known)
                    found |= self._equal(block, join.pairs, known)
                    tied |= of_sources(found, join.filtered)
            known |= tied
        return Solution(tied, known)

    def implied(
        self, block: Block, condition: exp.Expr | None, known: Facts, *, is_true: bool = True
    ) -> Facts:
        """The fields that have one of the caller's values where the condition is true, or false."""
        match condition:
            case exp.Paren() | exp.Where():
                return self.implied(block, condition.this, known, is_true=is_true)
            case exp.Not():
                return self.implied(block, condition.this, known, is_true=not is_true)
            case exp.And() | exp.Or():
                parts = [
                    self.implied(block, one, known, is_true=is_true) for one in condition.flatten()
                ]
                all_hold = isinstance(condition, exp.And) == is_true
                return NO_FACTS.union(*parts) if all_hold else frozenset.intersection(*parts)
            case exp.In() if is_true:
                listed = condition.args.get("query")
                options = [listed] if listed else condition.expressions
                found = [self._compared(block, condition.this, one, known) for one in options]
                return frozenset.intersection(*found) if found else NO_FACTS
            case exp.EQ(expression=exp.Any(this=many)) if is_true:
                return self._compared(block, condition.this, many, known)
            case exp.EQ() | exp.NEQ() if isinstance(condition, exp.EQ) == is_true:
                left, right = condition.this, condition.expression
                one_way = self._compared(block, left, right, known)
                return one_way | self._compared(block, right, left, known)
            case exp.NullSafeEQ(expression=exp.Placeholder()) if is_true:
                return self._compared(block, condition.this, condition.expression, known)
        return NO_FACTS

    def tags(self, block: Block, term: Term, known: Facts) -> Tags:
        if isinstance(term, Field):
            return frozenset(tag for one, tag in known if one is term)
        if isinstance(term, exp.Placeholder) and term.name in self._filled:
            return frozenset({self._filled[term.name]})
        if isinstance(term, exp.Cast) and _is_cast_to(term, _IDENTIFIERS):
            inner = self.tags(block, block.term(term.this), known)
            return frozenset(tag for tag in inner if isinstance(tag, str))
        if isinstance(term, exp.Subquery):
            return next(iter(self.result(Block(term, block.resolved), known)), frozenset())
        return frozenset()

    def row(self, block: Block, node: exp.Expr, known: Facts) -> list[Tags]:
        """The tags of each value of a row, of a subquery's columns, or of a single value."""
        if isinstance(node, exp.Subquery):
            return self.result(Block(node, block.resolved), known)
        return [self.tags(block, block.term(one), known) for one in items(node)]

    def result(self, block: Block, outer: Facts) -> list[Tags]:
        """The tags of the block's columns, as far as they are known."""
        key = id(block.node), id(block.resolved), seen_by(block, outer)
        if key not in self._results:
            self._results[key] = []  # A recursive CTE learns nothing from itself.
            self._results[key] = self._result(block, key[2])
        return self._results[key]

    def _result(self, block: Block, outer: Facts) -> list[Tags]:
        node, resolved = block.node, block.resolved
        if is_wrapper(node):
            return self.result(Block(node.this, resolved), outer)
        if isinstance(node, exp.SetOperation):
            sides = (node.this, node.expression)
            return _in_all([self.result(Block(side, resolved), outer) for side in sides])
        if isinstance(node, exp.Values):
            return _in_all([self.row(block, one, outer) for one in node.expressions])
        if not is_block(node):
            return []
        known = self.solve(block, outer).known
        if target := block.target:
            # RETURNING gives the new values. A write that stores another owner is refused anyway.
            known -= of_sources(known, [target])
            known |= frozenset(self.owner_fields(target).items())
        return [self.tags(block, term, known) for term in block.outputs]

    def _selected(self, block: Block, source: Source, known: Facts) -> Facts:
        """What a subquery or a CTE says about its own columns."""
        cte = None if source.table else cte_of(source.node)
        result = self.result(Block(cte.this if cte else source.node, block.resolved), known)
        return _facts(zip(source.fields, result, strict=False))

    def _by_key(self, source: Source, tied: Facts) -> Facts:
        """One of the caller's rows has the key of one, and a row with such a key is one."""
        owners = frozenset(self.owner_fields(source).items())
        key, stored = source.table and _primary_key(source.table), _stored(source)
        if not (owners and isinstance(key, Column) and key in stored):
            return NO_FACTS
        fact = stored[key], key
        return owners | {fact} if fact in tied or owners <= tied else NO_FACTS

    def _compared(self, block: Block, left: exp.Expr, right: exp.Expr, known: Facts) -> Facts:
        """What the columns on the left get from being equal to the values on the right."""
        if isinstance(left, exp.Tuple):
            return _facts(
                zip(map(block.term, left.expressions), self.row(block, right, known), strict=False)
            )
        term = block.term(left)
        if isinstance(term, exp.Cast) and _is_cast_to(term, _LOSSLESS):
            term = block.term(term.this)
        return _facts([(term, self.tags(block, block.term(right), known))])

    def _equal(self, block: Block, pairs: Sequence[tuple[Field, Field]], known: Facts) -> Facts:
        both_ways = [*pairs, *((other, one) for one, other in pairs)]
        return _facts((one, self.tags(block, other, known)) for one, other in both_ways)


def items(node: exp.Expr) -> Sequence[exp.Expr]:
    return node.expressions if isinstance(node, exp.Tuple) else [node]


def of_sources(facts: Facts, sources: Sequence[Source]) -> Facts:
    return frozenset(fact for fact in facts if fact[0].source in sources)


def seen_by(block: Block, facts: Facts) -> Facts:
    """Those about the columns that the block names, so that few blocks are read twice."""
    found = map(block.resolved.column_of, block.node.find_all(exp.Column) if facts else ())
    named = {one[1] for one in found if one}
    return frozenset(fact for fact in facts if fact[0] in named)


def _facts(pairs: Iterable[tuple[Term, Tags]]) -> Facts:
    return frozenset((one, tag) for one, tags in pairs if isinstance(one, Field) for tag in tags)


def _in_all(rows: Sequence[Sequence[Tags]]) -> list[Tags]:
    return [frozenset.intersection(*column) for column in zip(*rows, strict=False)]


def _is_cast_to(cast: exp.Cast, types: Sequence[exp.DType]) -> bool:
    """A cast with a length could make two users' values equal."""
    return cast.to.this in types and not cast.to.expressions


def _stored(source: Source) -> dict[Column, Field]:
    """A table's fields. An alias may rename them, and an older view lacks the newer ones."""
    fields = source.fields if source.table and not source.table.view else ()
    return {one.value.origin.column: one for one in fields if one.value.origin}


def _primary_key(table: Table) -> Column | None:
    return table.columns[table.primary_key[0]] if len(table.primary_key) == 1 else None
