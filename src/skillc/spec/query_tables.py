"""The tables and columns that a declared query reads and writes.

The schema file tells which table an unqualified column belongs to. What views, functions and
triggers touch is not followed.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

from sqlglot import exp

from skillc.spec.sql import CHANGES, UnreadableSql, parse
from skillc.sql import statements

ALL_COLUMNS = "*"
"""Stands for every column of a table that the schema file does not define."""

_Columns = Mapping[str, list[str]]


@dataclass
class TableUse:
    reads: set[str] = field(default_factory=set)
    writes: set[str] = field(default_factory=set)
    changes: set[str] = field(default_factory=set)
    """Any of insert, update and delete."""


def tables_used(sql: str, ddl: str) -> dict[str, TableUse]:
    """By table name. Raises UnreadableSql. A column that could be of several tables is in each."""
    known = _defined_columns(ddl)
    uses: dict[str, TableUse] = defaultdict(TableUse)
    for tree in parse(sql):
        assigned: set[int] = set()
        for change, table, targets in _changes(tree):
            use, every = uses[_name(table)], known.get(_name(table), [ALL_COLUMNS])
            use.changes.add(change)
            use.writes.update([_name(target) for target in targets] or every)
            assigned.update(map(id, targets))
        for table in tree.find_all(exp.Table):
            if _is_stored(table):
                uses.setdefault(_name(table), TableUse())
        for node in tree.find_all(exp.Column, exp.Star):
            if id(node) not in assigned:
                for name, column in _read_columns(node, known):
                    uses[name].reads.add(column)
    return dict(uses)


def _name(node: exp.Expr) -> str:
    """As PostgreSQL resolves it, with any schema but the default."""
    parts = node.parts if isinstance(node, exp.Table) else [node.find(exp.Identifier) or node]
    names = (part.name if part.args.get("quoted") else part.name.lower() for part in parts)
    return ".".join(names).removeprefix("public.")


@lru_cache(maxsize=8)
def _defined_columns(ddl: str) -> _Columns:
    columns: dict[str, list[str]] = {}
    for statement in statements(ddl):
        with suppress(UnreadableSql):
            for tree in parse(statement.text()):
                table = tree.find(exp.Table) if tree.args.get("kind") == "TABLE" else None
                if table and (defined := [_name(c) for c in tree.find_all(exp.ColumnDef)]):
                    columns.setdefault(_name(table), []).extend(defined)
    return columns


def _changes(tree: exp.Expr) -> Iterator[tuple[str, exp.Table, list[exp.Expr]]]:
    """Each kind of change, its table, and the columns that it names. None named means all."""
    for node in tree.find_all(exp.Insert, exp.Update, exp.Delete, exp.OnConflict, exp.When):
        statement = node.find_ancestor(exp.Merge) if isinstance(node.parent, exp.When) else node
        if isinstance(node, exp.OnConflict | exp.When):
            statement = node.find_ancestor(*CHANGES)
        if statement is None or (table := statement.this.find(exp.Table)) is None:
            continue
        if isinstance(node, exp.Insert):
            listed = node.this.expressions if node.this else []
            yield "insert", table, listed or table.args.get("alias", exp.TableAlias()).columns
        elif isinstance(node, exp.Update | exp.OnConflict) and node.expressions:
            sides = (assignment.this for assignment in node.expressions)
            yield "update", table, [c for side in sides for c in side.find_all(exp.Column)]
        elif isinstance(node, exp.Delete) or str(node.args.get("then")).upper() == "DELETE":
            yield "delete", table, []


def _is_stored(table: exp.Table) -> bool:
    """False for a function, and for the name of a common table expression."""
    if not isinstance(table.this, exp.Identifier):
        return False
    if table.db or (isinstance(table.parent, (*CHANGES, exp.Schema)) and table.arg_key == "this"):
        return True
    own = table.find_ancestor(exp.CTE)
    return not any(
        cte.alias.lower() == table.name.lower()
        for cte in table.root().find_all(exp.CTE)
        if cte is not own or (cte.parent and cte.parent.args.get("recursive"))
    )


def _read_columns(node: exp.Expr, known: _Columns) -> list[tuple[str, str]]:
    """The tables and columns that a reference means, in the nearest statement that has them."""
    if isinstance(node, exp.Star) and isinstance(node.parent, exp.Column | exp.Count):
        return []
    qualifier, scope = node.text("table").lower(), _statement_of(node)
    while scope:
        found = []
        for table in scope.find_all(exp.Table):
            is_meant = qualifier in ("", table.alias_or_name.lower())
            if is_meant and _statement_of(table) is scope and _is_stored(table):
                name = _name(table)
                if node.is_star:
                    found += [(name, column) for column in known.get(name, [ALL_COLUMNS])]
                elif name not in known or _name(node) in known[name]:
                    found.append((name, _name(node)))
        if found or (node.is_star and not qualifier):
            return found
        # The SELECT of an INSERT does not see the table that is written.
        scope = None if isinstance(scope.parent, exp.Insert | exp.CTE) else _statement_of(scope)
    return []


def _statement_of(node: exp.Expr) -> exp.Expr | None:
    found = node.find_ancestor(exp.Select, *CHANGES)
    return found.find_ancestor(exp.Merge) if found and isinstance(found.parent, exp.When) else found
