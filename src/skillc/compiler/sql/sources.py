"""Resolves what a statement reads from: tables, views, CTEs, subqueries and functions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from sqlglot import exp

from skillc.compiler.sql.catalog import Catalog, Column, Name, SqlType, Table
from skillc.compiler.sql.expressions import Expressions
from skillc.compiler.sql.joins import joined
from skillc.compiler.sql.outputs import outputs, renamed, with_names
from skillc.compiler.sql.scope import OPEN, Field, Output, Rows, Scope, Source, called
from skillc.compiler.sql.type_names import folded, sql_type, table_name
from skillc.compiler.sql.values import TEXT, Value

Tables = Mapping[Name, tuple[Table, Mapping[str, Column]]]
_SYSTEM_SCHEMAS = ("information_schema", "pg_catalog")


class Sources:
    def __init__(
        self,
        catalog: Catalog,
        tables: Tables | None,
        expressions: Expressions,
        view_rows: Callable[[Table], Rows],
    ) -> None:
        """`tables` are those that a view was created with, if the statement is a view's."""
        self._catalog, self._tables = catalog, tables
        self._expressions, self._view_rows = expressions, view_rows
        self.found: dict[int, Source] = {}
        """By the id of each one's node."""

    def read(self, items: Sequence[exp.Expr], scope: Scope) -> Scope:
        """Adds the items of a FROM or USING to the scope. A comma binds less tightly than JOIN."""
        before, current = scope, scope.emptied()
        for item in _flat(items):
            node = item.this if isinstance(item, exp.Join) else item
            lateral = before.beside(current)
            if node is not item and node.args.get("joins"):  # a JOIN b JOIN c ON ... ON ...
                right = scope.emptied().beside(self.read([node], lateral.inner()))
            else:
                right = self._item(node, lateral)
            if isinstance(item, exp.Join) and any(
                map(item.args.get, ("kind", "side", "method", "on", "using"))
            ):
                current = joined(current, right, item, self._expressions)
            else:
                before, current = before.beside(current), right
        return before.beside(current)

    def target(self, node: exp.Table, scope: Scope) -> tuple[Source, Scope]:
        """The table that a statement changes, which no CTE can hide."""
        alias = node.args.get("alias")
        source = self.add(
            folded(alias.this if alias else node.this), node, *self._table(node, scope)
        )
        return source, replace(scope, sources=[source], fields=source.fields)

    def add(self, alias: str, node: exp.Expr, table: Table | None, rows: Rows) -> Source:
        source = self.found[id(node)] = Source(
            alias, node, table, [], rows.is_open, rows.is_never_empty, row_of=rows.table
        )
        source.fields = [Field(one.name, one.value, source) for one in rows.columns]
        return source

    def _item(self, node: exp.Expr, lateral: Scope) -> Scope:
        """A scope with only this item's sources. `lateral` has the items before it."""
        inner = node.this if isinstance(node, exp.Lateral) else node
        alias = node.args.get("alias") or inner.args.get("alias")
        table, name = None, ""
        if _is_join_in_brackets(inner):
            nested = self.read([inner.this], lateral.inner())
            if not alias:
                return lateral.emptied().beside(nested)
            rows = outputs(self._expressions, [exp.Star()], nested)
        elif isinstance(inner, exp.Subquery | exp.Values):
            rows = self._expressions.query(
                inner, lateral if isinstance(node, exp.Lateral) else lateral.emptied()
            )
        elif isinstance(inner, exp.Table) and isinstance(inner.this, exp.Identifier):
            name = folded(inner.this)
            is_cte = not inner.db and name in lateral.ctes
            table, rows = (None, lateral.ctes[name]) if is_cte else self._table(inner, lateral)
        else:
            function = inner.this if isinstance(inner, exp.Table) else inner
            name = "unnest" if isinstance(function, exp.Unnest) else called(function)
            rows = (
                self._function_rows(function, alias, lateral)
                if function and not inner.args.get("db")
                else OPEN
            )
            counter = node.args.get("ordinality") or inner.args.get("offset")
            if counter and not rows.is_open:
                title = folded(counter) if isinstance(counter, exp.Identifier) else "ordinality"
                rows = Rows([*rows.columns, Output(title, Value(SqlType("int8"), False))])
        name = folded(alias.this) if alias and alias.this else name
        source = self.add(name, node, table, renamed(rows, alias))
        return replace(lateral, sources=[source], fields=source.fields)

    def _table(self, node: exp.Table, scope: Scope) -> tuple[Table | None, Rows]:
        name = table_name(node)
        tables = self._catalog.snapshot([name]) if self._tables is None else self._tables
        if name not in tables:
            is_system = name.name.startswith(("pg_", "sqlite_")) or name.schema in _SYSTEM_SCHEMAS
            if self._catalog.is_complete and not is_system:
                known = [*map(str, self._catalog.tables), *scope.ctes]
                self._expressions.report_unknown("table", str(name), known)
            return None, OPEN
        table, columns = tables[name]
        if not table.is_followed:
            return table, OPEN
        if table.view:
            rows = with_names(self._view_rows(table), table.view.column_names)
        else:
            rows = Rows([Output(key, Value.stored(table, one)) for key, one in columns.items()])
        return table, Rows(rows.columns, rows.is_open, table=table)

    def _function_rows(self, node: exp.Expr, alias: exp.TableAlias | None, scope: Scope) -> Rows:
        own_name = folded(alias.this) if alias and alias.this else ""
        if isinstance(node, exp.Unnest):
            arrays = [self._expressions.value(one, scope) for one in node.expressions]
            is_padded = len(arrays) > 1  # The shorter arrays are padded with nulls.
            name = "unnest" if is_padded else own_name or "unnest"
            return Rows([Output(name, array.item().or_null(is_padded)) for array in arrays])
        value, name = self._expressions.value(node, scope), self._expressions.function_name(node)
        defined = [
            one
            for one in (alias.columns if alias else ())
            if isinstance(one, exp.ColumnDef) and one.kind
        ]
        if defined:
            return Rows(
                [Output("", Value(sql_type(one.args["kind"], self._catalog))) for one in defined]
            )
        if name.startswith(("json_each", "jsonb_each")):
            item = (
                Value(TEXT)
                if name.endswith("_text")
                else Value(SqlType(name.partition("_")[0]), False)
            )
            return Rows([Output("key", Value(TEXT, False)), Output("value", item)])
        if value.is_unknown:
            return OPEN
        return Rows([Output("value" if "_array_elements" in name else own_name or name, value)])


def _flat(items: Sequence[exp.Expr]) -> Iterator[exp.Expr]:
    """Outside a SELECT, sqlglot hangs the joins on the first table."""
    for item in items:
        yield item
        yield from item.args.get("joins") or ()


def _is_join_in_brackets(node: exp.Expr) -> bool:
    if not isinstance(node, exp.Subquery):
        return False
    inner = node.this
    has_joins = isinstance(inner, exp.Subquery) and bool(inner.args.get("joins"))
    return isinstance(inner, exp.Table) or has_joins or _is_join_in_brackets(inner)
