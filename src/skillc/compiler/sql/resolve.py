"""Resolves a statement against a catalog: its tables, its parameters and the rows that it gives."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from sqlglot import exp

from skillc.compiler.sql.calls import Calls
from skillc.compiler.sql.catalog import Catalog, Table, View
from skillc.compiler.sql.changes import Changes
from skillc.compiler.sql.expressions import Expressions, Joined, UnknownName
from skillc.compiler.sql.outputs import output_name, outputs, renamed
from skillc.compiler.sql.parameters import Parameter, Parameters
from skillc.compiler.sql.scope import OPEN, Field, Output, Rows, Scope, Source, called
from skillc.compiler.sql.signatures import AGGREGATES, SET_FUNCTIONS
from skillc.compiler.sql.sources import Sources, Tables
from skillc.compiler.sql.syntax import UnreadableSql, parse_as_written
from skillc.compiler.sql.type_names import folded
from skillc.compiler.sql.values import UNKNOWN, Value

_READINGS = 3
_GROUPING_SETS = (exp.Rollup, exp.Cube, exp.GroupingSets)


@dataclass(frozen=True)
class Resolved:
    tree: exp.Expr
    rows: Rows
    parameters: Mapping[str, Parameter]
    unknown_names: Sequence[UnknownName]
    _sources: Mapping[int, Source]
    _fields: Mapping[int, Field]
    _joins: Mapping[int, Joined]
    _stars: Mapping[int, Sequence[Field]]

    @property
    def sources(self) -> list[Source]:
        return list(self._sources.values())

    def source_of(self, node: exp.Expr) -> Source | None:
        return self._sources.get(id(node))

    def column_of(self, node: exp.Expr) -> tuple[Source, Field] | None:
        found = self._fields.get(id(node))
        return (found.source, found) if found else None

    def join_of(self, node: exp.Expr) -> Joined | None:
        return self._joins.get(id(node))

    def star_of(self, node: exp.Expr) -> Sequence[Field] | None:
        return self._stars.get(id(node))


def resolve(
    sql: str,
    catalog: Catalog,
    declared: Mapping[str, Value] | None = None,
    *,
    is_portable: bool = False,
) -> Resolved:
    """`declared` has the parameters whose types the spec gives. Raises UnreadableSql."""
    return _Resolver(catalog, is_portable).resolve(sql, Parameters(declared or {}), None)


def resolve_view(view: View, catalog: Catalog) -> Resolved:
    """The view's own query. Raises UnreadableSql."""
    return _Resolver(catalog, False).resolve(view.sql, Parameters({}), view.tables)


class _Resolver:
    def __init__(self, catalog: Catalog, is_portable: bool) -> None:
        self.catalog, self.is_portable = catalog, is_portable
        self._views: dict[Table, Rows] = {}

    def resolve(self, sql: str, parameters: Parameters, tables: Tables | None) -> Resolved:
        tree = parse_as_written(sql)
        for reading in range(_READINGS if tree.find(exp.Placeholder) else 1):
            if reading:
                parameters.next_reading()
            reader = _Reader(self, parameters, tables)
            try:
                rows = reader.query(tree, Scope())
            except RecursionError:
                raise UnreadableSql("it is nested too deeply") from None
            except (AttributeError, LookupError):
                # sqlglot accepts some invalid SQL, and then leaves a part of the tree out.
                raise UnreadableSql("syntax error") from None
        columns = [one._replace(value=one.value.settled()) for one in rows.columns]
        return Resolved(
            tree,
            replace(rows, columns=columns),
            parameters.found,
            list(dict.fromkeys(reader.expressions.unknown_names)),
            reader.sources.found,
            reader.expressions.fields,
            reader.expressions.joins,
            reader.expressions.stars,
        )

    def view_rows(self, table: Table) -> Rows:
        if (view := table.view) and table not in self._views:
            self._views[table] = OPEN
            with suppress(UnreadableSql):
                self._views[table] = self.resolve(view.sql, Parameters({}), view.tables).rows
        return self._views[table]


class _Reader:
    """Reads the clauses in PostgreSQL's order, since a parameter's first use gives its type."""

    def __init__(self, resolver: _Resolver, parameters: Parameters, tables: Tables | None) -> None:
        self._parameters = parameters
        calls = Calls(parameters, resolver.is_portable)
        self.expressions = Expressions(resolver.catalog, parameters, calls, self.query)
        self.sources = Sources(resolver.catalog, tables, self.expressions, resolver.view_rows)
        self._changes = Changes(self.sources, self.expressions, parameters)

    def query(self, node: exp.Expr, outer: Scope) -> Rows:
        scope = self._with(node.args.get("with_"), outer.inner())
        match node:
            case exp.Select():
                return self._select(node, scope)
            case exp.Insert():
                return self._changes.insert(node, scope)
            case exp.Update() | exp.Delete():
                return self._changes.update_or_delete(node, scope)
            case exp.Merge():
                return self._changes.merge(node, scope)
            case exp.Subquery() | exp.Paren():
                rows = self.query(node.this, scope)
            case exp.SetOperation():
                rows = self._combined(
                    node, self.query(node.this, scope), self.query(node.expression, scope)
                )
            case exp.Values():
                listed = [
                    [self.expressions.value(one, scope) for one in row.expressions]
                    for row in node.expressions
                ]
                values = map(self._parameters.merge, zip(*listed, strict=False))
                rows = Rows(
                    [Output(f"column{n}", value) for n, value in enumerate(values, 1)],
                    is_never_empty=True,
                )
            case _:
                return OPEN
        return self._limited(node, rows, scope)

    def _with(self, clause: exp.With | None, scope: Scope) -> Scope:
        ctes = {folded(cte.args["alias"].this): cte for cte in clause.expressions} if clause else {}
        is_recursive = bool(clause and clause.args.get("recursive"))
        if is_recursive:
            scope = replace(scope, ctes={**scope.ctes, **dict.fromkeys(ctes, OPEN)})
        for name, cte in ctes.items():
            alias = cte.args["alias"]
            rows, before = renamed(self.query(cte.this, scope), alias), None
            if is_recursive and isinstance(cte.this, exp.Union):
                rows = renamed(self.query(cte.this.this, scope), alias)
                # Each round can only widen the columns, so this ends.
                while rows != before:
                    again = replace(scope, ctes={**scope.ctes, name: rows})
                    before, rows = (
                        rows,
                        self._combined(cte.this, rows, renamed(self.query(cte.this, again), alias)),
                    )
            has_more = bool(clause and clause.args.get("search"))  # SEARCH and CYCLE add columns.
            scope = replace(
                scope, ctes={**scope.ctes, name: replace(rows, is_open=rows.is_open or has_more)}
            )
        return scope

    def _combined(self, node: exp.SetOperation, left: Rows, right: Rows) -> Rows:
        if left.is_open or right.is_open or len(left.columns) != len(right.columns):
            return Rows([one._replace(value=UNKNOWN) for one in left.columns], left.is_open)
        columns = []
        for one, other in zip(left.columns, right.columns, strict=True):
            value = self._parameters.merge([one.value, other.value])
            # sqlglot does not bind INTERSECT tighter, so only its plain use is narrowed.
            if isinstance(node, exp.Except):
                value = replace(value, nullable=one.value.nullable)
            elif isinstance(node, exp.Intersect) and not isinstance(node.this, exp.SetOperation):
                value = replace(value, nullable=one.value.nullable and other.value.nullable)
            columns.append(one._replace(value=value.settled()))
        return Rows(columns, table=left.table if left.table is right.table else None)

    def _limited(self, node: exp.Expr, rows: Rows, scope: Scope) -> Rows:
        for clause in filter(None, map(node.args.get, ("offset", "limit"))):
            count = clause.args.get("count") or clause.expression
            if not (isinstance(count, exp.Column) and count.name.lower() == "all"):
                self.expressions.expect(count, scope, "int8", "count")
            rows = replace(rows, is_never_empty=False)
        return rows

    def _select(self, node: exp.Select, scope: Scope) -> Rows:
        if clause := node.args.get("from_"):
            scope = self.sources.read([clause.this, *(node.args.get("joins") or ())], scope)
        group, having, where = map(node.args.get, ("group", "having", "where"))
        keys = list(group.iter_expressions()) if group else []
        sets = [key for key in keys if isinstance(key, _GROUPING_SETS) or key == exp.Tuple()]
        # In a total, the columns that it is not grouped by are null.
        totalled = [
            scope.find(one) if isinstance(one, exp.Column) else None for one in _grouped_by(sets)
        ]
        result = replace(
            scope.where(where),
            is_grouped=len(keys) > len(sets),
            rolled_up=scope.rolled_up.union(*filter(None, totalled)),
        )
        rows = outputs(self.expressions, node.expressions, result)
        calls = [called(one) for item in node.expressions for one in item.walk(prune=_is_apart)]
        set_calls = sum(name in SET_FUNCTIONS for name in calls)
        # Of several sets, the shorter ones are padded with nulls.
        if set_calls > 1 or not all(totalled):
            counts = [
                output_name(one) for one in node.expressions if called(one.unalias()) == "count"
            ]
            columns = [
                one._replace(value=one.value.or_null(one.name not in counts))
                for one in rows.columns
            ]
            rows = Rows(columns, rows.is_open)
        for condition in filter(None, (where, having)):
            self.expressions.expect(condition.this, scope, "bool")
        self._read_keys(node, keys, rows, scope)
        is_one_total = not group and not AGGREGATES.isdisjoint(calls)
        has_input = len(scope.sources) < 2 and all(one.is_never_empty for one in scope.sources)
        may_lose_rows = having or set_calls or node.args.get("locks")
        is_never_empty = (is_one_total or (has_input and not where)) and not may_lose_rows
        return self._limited(node, replace(rows, is_never_empty=is_never_empty), scope)

    def _read_keys(
        self, node: exp.Select, grouped: list[exp.Expr], rows: Rows, scope: Scope
    ) -> None:
        """ORDER BY, GROUP BY and DISTINCT ON can also name the columns of the result."""
        for window in node.args.get("windows") or ():
            self.expressions.window(window, scope)
        taken = {one.name for one in scope.fields}
        own = Source("", node, is_open=rows.is_open)
        own.fields = [
            Field(name, one.value, own)
            for name, one in {one.name: one for one in rows.columns}.items()
        ]
        with_outputs = replace(
            scope, fields=[*scope.fields, *(f for f in own.fields if f.name not in taken)]
        )
        order, distinct = node.args.get("order"), node.args.get("distinct")
        on = distinct and distinct.args.get("on")
        for key in [
            *(one.this for one in (order.expressions if order else ())),
            *grouped,
            *(on.expressions if on else ()),
        ]:
            is_output = (
                isinstance(key, exp.Column)
                and not key.table
                and any(f.name == folded(key.this) for f in own.fields)
            )
            if not is_output:
                self.expressions.value(key, with_outputs)


def _is_apart(node: exp.Expr) -> bool:
    """Whether the calls below this node do not decide how many rows the query gives."""
    return isinstance(node, exp.Query | exp.Window)


def _grouped_by(sets: Iterable[exp.Expr]) -> Iterator[exp.Expr]:
    for one in sets:
        is_list = isinstance(one, (*_GROUPING_SETS, exp.Tuple, exp.Paren))
        yield from _grouped_by(one.iter_expressions()) if is_list else [one]
