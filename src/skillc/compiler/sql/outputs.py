"""The columns that a select list or RETURNING gives, and their names."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from skillc.compiler.sql.expressions import Expressions
from skillc.compiler.sql.scope import Field, Output, Rows, Scope, called
from skillc.compiler.sql.type_names import folded
from skillc.compiler.sql.values import UNKNOWN


def outputs(expressions: Expressions, items: Sequence[exp.Expr], scope: Scope) -> Rows:
    columns: list[Output] = []
    fields: list[Field | None] = []
    is_open = False
    for item in items:
        if isinstance(item, exp.Star) or (isinstance(item, exp.Column) and item.is_star):
            source = scope.source(folded(item.args["table"])) if item.args.get("table") else None
            if isinstance(item, exp.Column) and expressions.value(item, scope).is_unknown:
                is_open = True
                continue
            selected = source.fields if source else scope.fields
            is_open |= any(one.is_open for one in ([source] if source else scope.sources))
            if not is_open:
                expressions.stars[id(item)] = selected
            columns += (Output(one.name, scope.value_of(one), True) for one in selected)
            fields += selected
        else:
            is_open |= item.is_star and not isinstance(item, exp.Query)
            is_named = isinstance(item, exp.Column) or bool(
                item.args.get("alias") and not isinstance(item, exp.Window)
            )
            columns.append(
                Output(output_name(item), expressions.value(item, scope), False, not is_named)
            )
            fields.append(expressions.fields.get(id(item)))
    whole = next(
        (s for s in scope.sources if len(s.fields) == len(fields) and set(s.fields) == set(fields)),
        None,
    )
    is_whole = whole and not (is_open or whole.is_outer or scope.rolled_up)
    return Rows(columns, is_open, table=whole.row_of if whole and is_whole else None)


def output_name(node: exp.Expr) -> str:
    """The name that PostgreSQL gives, where that is worth having."""
    match node:
        case exp.Alias() | exp.Subquery() if node.args.get("alias"):
            alias = node.args["alias"]
            return folded(alias.this if isinstance(alias, exp.TableAlias) else alias)
        case exp.Subquery(this=exp.Select(expressions=[only])) if not only.is_star:
            return output_name(only)
        case exp.Column():
            return folded(node.this)
        case (
            exp.Paren()
            | exp.Cast()
            | exp.Window()
            | exp.Filter()
            | exp.WithinGroup()
            | exp.Bracket()
            | exp.Collate()
        ):
            return output_name(node.this)
        case exp.Exists():
            return "exists"
    return called(node)


def renamed(rows: Rows, alias: exp.TableAlias | None) -> Rows:
    names = [
        folded(one.this if isinstance(one, exp.ColumnDef) else one)
        for one in (alias.columns if alias else ())
    ]
    return with_names(rows, names)


def with_names(rows: Rows, names: Sequence[str]) -> Rows:
    """The rows as a table, whose first columns get these names."""
    if names and rows.is_open:
        return Rows([Output(name, UNKNOWN) for name in names], is_open=True)
    every = [*names, *(one.name for one in rows.columns[len(names) :])]
    columns = [
        Output(name, one.value.settled()) for name, one in zip(every, rows.columns, strict=False)
    ]
    return replace(rows, columns=columns, table=None if names else rows.table)
