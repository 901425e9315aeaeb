"""Finds where a statement can read, change or give away rows that are not the caller's."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from sqlglot import exp

from skillc.compiler.sql.catalog import Catalog, Column, Table
from skillc.compiler.sql.ownership.blocks import (
    Block,
    cte_of,
    is_block,
    is_limited,
    unwrapped,
)
from skillc.compiler.sql.ownership.names import OwnedNames
from skillc.compiler.sql.ownership.ties import NO_FACTS, Facts, Tag, Tags, Ties, items, seen_by
from skillc.compiler.sql.resolve import Resolved, resolve_view
from skillc.compiler.sql.scope import Field, Source, called
from skillc.compiler.sql.syntax import UnreadableSql
from skillc.compiler.sql.type_names import folded

Kind = Literal["read", "change", "insert", "reassign", "overwrite", "hidden"]
Wanted = frozenset[tuple[int, Tag]]
"""The positions of those columns of a result that the block around it ties."""
_ANY_ROW: Wanted = frozenset()


class Breach(NamedTuple):
    kind: Kind
    table: Table
    column: Column
    through: str = ""
    """The view or the function that the statement names, if it does not name the table."""


def breaches(
    sql: str,
    resolved: Resolved | None,
    catalog: Catalog,
    owners: Mapping[Column, str],
    filled: Mapping[str, str],
    *,
    has_row_security: bool,
) -> list[Breach]:
    """`owners` and `filled` give the `x-from` of columns and of parameters."""
    search = _Search(catalog, owners, filled, has_row_security)
    if resolved:
        with suppress(RecursionError):
            return list(dict.fromkeys(search.statement(resolved)))
    return list(dict.fromkeys(search.hidden_in(sql)))


class _Search:
    def __init__(
        self,
        catalog: Catalog,
        owners: Mapping[Column, str],
        filled: Mapping[str, str],
        has_row_security: bool,
    ) -> None:
        self._catalog, self._all_owners = catalog, owners
        covered = {
            column
            for table in (catalog.tables.values() if has_row_security else ())
            if table.has_row_security
            for column in table.columns.values()
        }
        self._owners = {one: source for one, source in owners.items() if one not in covered}
        self._ties = Ties(self._owners, filled)
        self._names = OwnedNames(catalog, self._owners)
        self._seen: set[tuple[int, int, Facts, Wanted]] = set()
        """Equal texts share a tree, so the ids are those of a node and of its `Resolved`."""
        self._views: dict[Table, Resolved] = {}

    def statement(self, resolved: Resolved, wanted: Wanted = _ANY_ROW) -> Iterator[Breach]:
        if isinstance(resolved.tree, exp.Command):
            yield from self.hidden_in(f"{resolved.tree.name} {resolved.tree.text('expression')}")
        yield from self._query(resolved.tree, resolved, NO_FACTS, wanted)
        # A CTE that writes runs even if nothing selects from it.
        for cte in resolved.tree.find_all(exp.CTE):
            if all(key[:2] != (id(cte.this), id(resolved)) for key in self._seen):
                yield from self._query(cte.this, resolved, NO_FACTS, _ANY_ROW)

    def hidden_in(self, sql: str) -> Iterator[Breach]:
        """For SQL that cannot be followed, it is enough that it names an owned table."""
        return (Breach("hidden", *one) for one in self._names.reached_by(sql))

    def hidden_in_call(self, function: str) -> Iterator[Breach]:
        return (Breach("hidden", *one, f"{function}()") for one in self._names.called_by(function))

    def _query(
        self, node: exp.Expr, resolved: Resolved, outer: Facts, wanted: Wanted
    ) -> Iterator[Breach]:
        block = Block(node, resolved)
        outer = seen_by(block, outer)
        if (key := (id(node), id(resolved), outer, wanted)) in self._seen:
            return
        self._seen.add(key)
        wanted = _ANY_ROW if is_limited(node) else wanted
        inner = {id(unwrapped(one)): wanted for one in _operands(node)}
        tied, known = self._ties.solve(
            block, outer, self._passed_on(block, wanted), _merge_on(node)
        )
        if target := block.target:
            yield from self._write(block, target, tied, known)
            known |= frozenset(self._ties.owner_fields(target).items())
        for source in block.sources:
            own = _wanted_of(source, tied)
            inner[id(unwrapped(source.node))] = own
            if source is not target:
                yield from self._source(block, source, tied, known, "read")
        for part in block.parts():
            if is_block(part):
                yield from self._query(part, resolved, known, inner.get(id(part), _ANY_ROW))
            elif name := called(part):
                yield from self.hidden_in_call(name)
            elif name := _unresolved_table(part, resolved):
                yield from self.hidden_in(name)

    def _passed_on(self, block: Block, wanted: Wanted) -> Facts:
        outputs = block.outputs if wanted and isinstance(block.node, exp.Select) else []
        return frozenset(
            (one, tag)
            for at, tag in wanted
            if at < len(outputs) and isinstance(one := outputs[at], Field)
            if one.source in block.sources and block.filter_passes(one)
        )

    def _source(
        self, block: Block, source: Source, tied: Facts, known: Facts, kind: Kind
    ) -> Iterator[Breach]:
        table, wanted = source.table, _wanted_of(source, tied)
        if table is None:
            if cte := cte_of(source.node):
                # Other users' rows may lead a recursive CTE to the caller's.
                is_recursive = cte.parent and cte.parent.args.get("recursive")
                wanted = _ANY_ROW if is_recursive else wanted
                yield from self._query(cte.this, block.resolved, known, wanted)
        elif table.view:
            yield from (one._replace(through=str(table.name)) for one in self._view(table, wanted))
        else:
            owners = self._ties.owner_fields(source)
            yield from _breaches(kind, (one for one in owners if (one, owners[one]) not in tied))
            visible = {one.value.origin for one in owners}
            others = (one for one in self._names.owners(table) if one not in visible)
            yield from (Breach("hidden", *one) for one in others)

    def _view(self, table: Table, wanted: Wanted) -> Iterator[Breach]:
        assert table.view
        search = self
        if not table.view.is_security_invoker and self._owners != self._all_owners:
            # It reads with its creator's rights, so the policies do not apply.
            search = _Search(self._catalog, self._all_owners, {}, False)
        try:
            if table not in self._views:
                self._views[table] = resolve_view(table.view, self._catalog)
        except UnreadableSql:
            return search.hidden_in(table.view.sql)
        return search.statement(self._views[table], wanted if table.is_followed else _ANY_ROW)

    def _write(self, block: Block, target: Source, tied: Facts, known: Facts) -> Iterator[Breach]:
        node = block.node
        if target.table and target.table.view:
            reached = self._source(block, target, NO_FACTS, known, "change")
            yield from (one._replace(kind="hidden") for one in reached)
        elif isinstance(node, exp.Insert) and self._ties.owner_fields(target):
            given = self._ties.result(Block(node.expression or exp.Null(), block.resolved), known)
            yield from self._inserted(target, _listed_columns(node), given)
            yield from self._upsert(block, target, known)
        elif isinstance(node, exp.Merge) and self._ties.owner_fields(target):
            yield from self._merge(block, target, known)
        else:
            yield from self._source(block, target, tied, known, "change")
            yield from self._assigned(block, target, node.expressions, known)

    def _inserted(
        self, target: Source, names: Sequence[exp.Expr], given: Sequence[Tags]
    ) -> Iterator[Breach]:
        listed = [folded(one) for one in names] or [one.name for one in target.fields]
        stored, owners = dict(zip(listed, given, strict=False)), self._ties.owner_fields(target)
        return _breaches("insert", (f for f in owners if owners[f] not in stored.get(f.name, ())))

    def _upsert(self, block: Block, target: Source, known: Facts) -> Iterator[Breach]:
        owners, conflict = self._ties.owner_fields(target), block.node.args.get("conflict")
        if block.node.text("alternative").lower() == "replace":
            yield from _breaches("overwrite", owners)
        excluded = conflict and block.resolved.source_of(conflict)
        if not (conflict and excluded and target.table and conflict.expressions):
            return
        new = dict(zip(target.fields, excluded.fields, strict=True))
        known |= {(new[one], source) for one, source in owners.items()}
        # The row in the way has the new row's values in the key that they share.
        keys = [block.term(one) for one in conflict.args.get("conflict_keys") or ()]
        if constraint := conflict.args.get("constraint"):
            names = target.table.named_keys.get(folded(constraint), ())
            keys += (one for one in target.fields if one.name in names)
        shared = frozenset(fact for fact in owners.items() if fact[0] in keys)
        tied, known = self._ties.solve(block, known, shared, conflict.args.get("where"))
        yield from self._source(block, target, tied, known, "overwrite")
        yield from self._assigned(block, target, conflict.expressions, known | {*owners.items()})

    def _merge(self, block: Block, target: Source, known: Facts) -> Iterator[Breach]:
        owners = frozenset(self._ties.owner_fields(target).items())
        conditions = [block.node.args.get("on")]
        for when in block.node.args["whens"].expressions:
            if when.args.get("source"):  # NOT MATCHED BY SOURCE takes the rows that ON leaves.
                conditions.append(when.args.get("condition"))
            if isinstance(action := when.args["then"], exp.Update):
                yield from self._assigned(block, target, action.expressions, known | owners)
            elif isinstance(action, exp.Insert):
                names = [one.this for one in items(action.this)] if action.this else []
                given = self._ties.row(block, action.expression or exp.Null(), known)
                yield from self._inserted(target, names, given)
        for condition in conditions:
            tied = self._ties.implied(block, condition, known - owners)
            yield from self._source(block, target, tied, known, "change")

    def _assigned(
        self, block: Block, target: Source, assignments: Sequence[exp.Expr], known: Facts
    ) -> Iterator[Breach]:
        owners = self._ties.owner_fields(target)
        known |= frozenset(owners.items())  # Otherwise the change is a breach already.
        for assignment in assignments:
            first = next(assignment.find_all(exp.EQ, bfs=False), assignment)
            # sqlglot reads `SET a = b OR c` as `(a = b) OR c`.
            given = self._ties.row(block, first.expression, known) if first is assignment else []
            for at, left in enumerate(items(first.this)):
                names = {folded(one).lower() for one in left.find_all(exp.Identifier)}
                tags = given[at] if at < len(given) else frozenset()
                changed = (f for f in owners if f.name.lower() in names and owners[f] not in tags)
                yield from _breaches("reassign", changed)


def _breaches(kind: Kind, fields: Iterable[Field]) -> Iterator[Breach]:
    for one in fields:
        assert one.value.origin
        yield Breach(kind, *one.value.origin)


def _wanted_of(source: Source, tied: Facts) -> Wanted:
    return frozenset((source.fields.index(one), tag) for one, tag in tied if one.source is source)


def _operands(node: exp.Expr) -> Sequence[exp.Expr]:
    """The queries whose columns are this node's columns."""
    return (node.this, node.expression) if isinstance(node, exp.SetOperation) else (node,)


def _merge_on(node: exp.Expr) -> exp.Expr | None:
    """The ON of a MERGE filters both sides if no action is for rows without a match."""
    whens = node.args["whens"].expressions if isinstance(node, exp.Merge) else ()
    return node.args["on"] if whens and all(one.args.get("matched") for one in whens) else None


def _listed_columns(insert: exp.Insert) -> list[exp.Expr]:
    is_listed = isinstance(insert.this, exp.Schema)
    # After an alias, sqlglot takes the list for a part of it.
    alias = (insert.this.this if is_listed else insert.this).args.get("alias")
    return (insert.this.expressions if is_listed else []) or (alias.columns if alias else [])


def _unresolved_table(node: exp.Expr, resolved: Resolved) -> str:
    """The name of a table that the catalog does not have under that name."""
    if isinstance(node, exp.In):  # SQLite's `x IN table`
        return str(node.args["field"].name) if node.args.get("field") else ""
    if isinstance(node, exp.Table) and not isinstance(node.parent, exp.Lock):
        source = resolved.source_of(node)
        return "" if (source and source.table) or cte_of(node) else node.name
    return ""
