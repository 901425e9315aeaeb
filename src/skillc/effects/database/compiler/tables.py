"""The tables and columns that a query names. It cannot see into views, triggers or functions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from sqlglot import exp

from skillc.compiler.spec.sql import CHANGES, parse
from skillc.compiler.sql.reader import read_catalog
from skillc.compiler.sql.syntax import UnreadableSql

ALL_COLUMNS = "*"
UNKNOWN_TABLE = "(a procedure, or SQL that cannot be parsed)"

_SCOPES = (exp.Select, *CHANGES)


@dataclass
class TableUse:
    reads: set[str] = field(default_factory=set)
    writes: set[str] = field(default_factory=set)


def tables_of(sql: str, ddl: str) -> dict[str, TableUse]:
    """If `ddl` does not show which table has a column, it counts for each that could have it."""
    try:
        trees = parse(sql)
    except UnreadableSql:
        trees = ()
    if not trees or any(isinstance(tree, exp.Command) for tree in trees):
        return {UNKNOWN_TABLE: TableUse({ALL_COLUMNS}, {ALL_COLUMNS})}
    uses: dict[str, TableUse] = {}
    for tree in trees:
        ctes = {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
        tables = [t for t in tree.find_all(exp.Table) if t.name and _name(t) not in ctes]
        uses |= {_name(table): TableUse() for table in tables if _name(table) not in uses}
        assigned = set()
        for table, column in _written(tree):
            uses.setdefault(_name(table), TableUse()).writes.add(_column(column))
            assigned.add(id(column))
        for node in tree.find_all(exp.Column, exp.Star):
            is_counted = isinstance(node, exp.Star) and isinstance(
                node.parent, exp.Count | exp.Column
            )
            if id(node) not in assigned and not is_counted:
                for table in _owners(node, tables, _declared_columns(ddl)):
                    uses[_name(table)].reads.add(_column(node))
    return uses


def _written(tree: exp.Expr) -> Iterator[tuple[exp.Table, exp.Expr | None]]:
    """Each written column with its table. None stands for whole rows."""
    for change in tree.find_all(*CHANGES):
        merge = change.find_ancestor(exp.Merge) if isinstance(change.parent, exp.When) else None
        if (table := (merge or change).this.find(exp.Table)) is None:
            continue
        assignments = list(change.expressions) if isinstance(change, exp.Update) else []
        if isinstance(change, exp.Insert):
            conflict, alias = change.args.get("conflict"), table.args.get("alias")
            assignments = conflict.expressions if conflict else []
            listed = change.this.expressions if change.this else []
            yield from ((table, name) for name in listed or (alias and alias.columns) or [None])
        elif isinstance(change, exp.Delete) or any(
            when.args["then"].name.upper() == "DELETE" for when in change.find_all(exp.When)
        ):
            yield table, None
        for assignment in assignments:
            yield from ((table, name) for name in assignment.this.find_all(exp.Column))


def _owners(
    node: exp.Expr, tables: list[exp.Table], declared: Mapping[str, frozenset[str]]
) -> list[exp.Table]:
    qualifier, column = node.text("table").lower(), _column(node)
    scope = node.find_ancestor(*_SCOPES)
    while scope:
        near = [table for table in tables if table.find_ancestor(*_SCOPES) is scope]
        if qualifier:
            near = [table for table in near if table.alias_or_name.lower() == qualifier]
        elif column == ALL_COLUMNS:
            return near
        elif known := [table for table in near if column in declared.get(_name(table), ())]:
            return known
        elif node.find_ancestor(exp.Order, exp.Group, *_SCOPES) is not scope and any(
            isinstance(one, exp.Alias) and one.alias.lower() == column for one in scope.expressions
        ):
            return []
        else:
            near = [table for table in near if _name(table) not in declared]
        if near:
            return near
        scope = scope.find_ancestor(*_SCOPES)
    return []


@lru_cache(maxsize=64)
def _declared_columns(ddl: str) -> dict[str, frozenset[str]]:
    return {
        str(name).lower(): frozenset(map(str.lower, table.columns))
        for name, table in read_catalog(ddl).tables.items()
        if table.is_followed and not table.view
    }


def _name(table: exp.Table) -> str:
    return ".".join(part.name for part in table.parts).lower().removeprefix("public.")


def _column(node: exp.Expr | None) -> str:
    return ALL_COLUMNS if node is None else node.name.lower()
