"""What every query must be, in either dialect."""

from collections.abc import Iterator
from contextlib import suppress

from sqlglot import exp

from skillc.compiler.spec.files import Finding
from skillc.compiler.spec.sql import CHANGES, READS, parse
from skillc.compiler.sql.syntax import UnreadableSql
from skillc.core.contract.model import Database, Query
from skillc.core.contract.values import value_type
from skillc.core.diagnostics import suggestion
from skillc.core.jsonvalue import pointer
from skillc.core.sql import Placeholder, has_unclosed_comment, statements


def parsed(database: Database) -> Iterator[tuple[Query, exp.Expr]]:
    """Each statement that can be read, with its query."""
    for query in database.queries.values():
        with suppress(UnreadableSql):
            yield from ((query, tree) for tree in parse(query.sql))


def in_sql(query: Query, message: str, hint: str = "") -> Finding:
    return Finding(f"{query.pointer}/sql", f"query {query.name} {message}", hint)


def works_on_rows(tree: exp.Expr) -> bool:
    if isinstance(tree, exp.Command):
        return tree.name.upper() == "CALL"
    return isinstance(tree, READS + CHANGES) and tree.find(exp.Into, exp.Create, exp.Drop) is None


def unreadable(database: Database) -> Iterator[Finding]:
    for query in database.queries.values():
        try:
            parse(query.sql)
        except UnreadableSql as error:
            yield in_sql(query, f"cannot be parsed: {error}")
            continue
        if database.dialect == "postgres" and has_unclosed_comment(query.sql):
            hint = "block comments nest in PostgreSQL, so give each /* its own */"
            yield in_sql(query, "has a comment that is not closed", hint)


def several_statements(database: Database) -> Iterator[Finding]:
    for query in database.queries.values():
        if (count := len(statements(query.sql))) != 1:
            yield in_sql(query, f"has {count} statements instead of one")


def not_about_rows(database: Database) -> Iterator[Finding]:
    for query, tree in parsed(database):
        if not works_on_rows(tree):
            yield in_sql(query, "is DDL or another command, not a statement on rows")


def mismatched_parameters(database: Database) -> Iterator[Finding]:
    for query in database.queries.values():
        parts = (part for statement in statements(query.sql) for part in statement.parts)
        used = [part.name for part in parts if isinstance(part, Placeholder)]
        for name in query.params:
            if name not in used:
                at = query.pointer + pointer("params", name)
                hint = suggestion(name, set(used)) if used else ""
                yield Finding(at, f"query {query.name} does not use its parameter {name}", hint)
        for name in (name for one in statements(query.sql) for name in one.placed("among_in")):
            declared = value_type(query.params[name]) if name in query.params else None
            if declared and declared.kind == "json" and declared.items:
                hint = f"write IN (:{name}) by itself, and add the other values with AND or OR"
                yield in_sql(query, f"has the list :{name} as one of the values after IN", hint)
        with suppress(UnreadableSql):
            kinds = (exp.Parameter, exp.Placeholder)
            if sum(1 for tree in parse(query.sql) for _ in tree.find_all(*kinds)) > len(used):
                yield in_sql(query, "has a placeholder that is not written as :name")


def without_where(database: Database) -> Iterator[Finding]:
    for query, tree in parsed(database):
        for change in tree.find_all(exp.Update, exp.Delete):
            # In a MERGE, the ON condition chooses the rows.
            if not change.args.get("where") and not isinstance(change.parent, exp.When):
                yield in_sql(query, f"has no WHERE on its {change.key.upper()}")


def mismatched_columns(database: Database) -> Iterator[Finding]:
    for query, tree in parsed(database):
        if query.columns and not query.rows:
            message = f"query {query.name} has columns but no rows"
            yield Finding(f"{query.pointer}/columns", message, "add rows: one, or rows: many")
        elif query.rows and isinstance(tree, CHANGES) and not tree.args.get("returning"):
            yield in_sql(query, "declares rows but has no RETURNING", "add RETURNING, or drop rows")
