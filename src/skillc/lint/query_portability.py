"""What differs between SQLite and PostgreSQL.

SQLite itself says what only PostgreSQL understands. The lists here say what only SQLite does, and
what both accept with different results.
"""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import lru_cache

from sqlglot import exp

from skillc.contract.model import Database, Query
from skillc.effects.embedded import script_statements, stay_in_one_file
from skillc.effects.sqlite import preparation_error
from skillc.lint.query_constructs import CAST_TYPES, CENTS, unportable
from skillc.lint.query_shape import in_sql, parsed, works_on_rows
from skillc.spec.files import Finding
from skillc.spec.sql import UnreadableSql, parse
from skillc.sql import statements

_SCHEMA = "/x-skill/database/schema"
_OWN_IDS = "let the handler make ids, such as UUIDs in a TEXT column"
_MAX_SCHEMA_STEPS = 50_000_000

_Type = exp.DataType.Type
_COLUMN_TYPES = CAST_TYPES | {
    *(_Type.SMALLINT, _Type.BOOLEAN, _Type.FLOAT, _Type.DECIMAL, _Type.CHAR, _Type.UUID),
    *(_Type.DATE, _Type.TIMESTAMP, _Type.TIMESTAMPTZ, _Type.JSON, _Type.JSONB),
}
_SERIALS = {_Type.SERIAL, _Type.BIGSERIAL, _Type.SMALLSERIAL}
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|(?<!:):\w+""")
# sqlglot reads these, and forgets how they were spelled.
_SPELLINGS = re.compile(
    r"==|::|`|\b(?:(?:ifnull|iif|if|now)(?= ?\()|insert or \w+|update or \w+|autoincrement|ilike"
    r"|nocase|without rowid|rowid|distinct on|for update|for share|limit \w+ ?,|limit -1"
    r"|(?:integer )?generated \w+ (?:default )?as identity)(?!(?<=\w)\w)",
    re.IGNORECASE,
)


def unknown_names(database: Database) -> Iterator[Finding]:
    for query, problem in _ask_sqlite(database):
        if query and database.ddl and _is_about_names(problem):
            yield in_sql(query, f"does not fit the schema: {problem}")


def differences(database: Database) -> Iterator[Finding]:
    if database.dialect != "portable":
        return
    found = [*_in_schema(database), *_in_queries(database)]
    yield from found
    explained = {finding.pointer for finding in found}
    for query, problem in _ask_sqlite(database):
        if query is None and _SCHEMA not in explained:
            yield Finding(_SCHEMA, f"SQLite refuses the schema: {problem}")
        elif query and not _is_about_names(problem) and f"{query.pointer}/sql" not in explained:
            yield in_sql(query, f"is refused by SQLite: {problem}")


def possible_differences(database: Database) -> Iterator[Finding]:
    if database.dialect != "portable":
        return
    for column in _columns(database):
        kind, subject = column.args["kind"], f"the column {column.name}"
        if kind.this == _Type.DECIMAL:
            yield Finding(_SCHEMA, f"{subject} is NUMERIC, which SQLite keeps as a float", CENTS)
        elif kind.this == _Type.FLOAT:
            message = f"{subject} is REAL, which has only 6 digits on PostgreSQL"
            yield Finding(_SCHEMA, message, "use DOUBLE PRECISION")
        elif kind.this == _Type.CHAR or (kind.this == _Type.VARCHAR and kind.expressions):
            message = f"{subject} has a length, which SQLite ignores"
            yield Finding(_SCHEMA, message, "use TEXT, with a CHECK on length()")
        elif kind.this in (_Type.TEXT, _Type.VARCHAR) and column.find(exp.CurrentTimestamp):
            message = f"{subject} keeps a time as text, which each database spells in its own way"
            yield Finding(_SCHEMA, message, "use TIMESTAMPTZ")
        elif kind.this == _Type.INT and column.find(exp.PrimaryKeyColumnConstraint):
            for query in _inserts_without(database, column):
                yield in_sql(query, f"leaves out {subject}, which only SQLite fills in", _OWN_IDS)


def _in_schema(database: Database) -> Iterator[Finding]:
    for sql in script_statements(database.ddl):
        for what in _spellings(sql):
            yield Finding(_SCHEMA, f"the schema uses {what}, which is not portable")
        if re.match(r"CREATE (\w+ )?(TRIGGER|VIRTUAL)|PRAGMA", sql, re.IGNORECASE):
            yield Finding(_SCHEMA, f"the schema has {' '.join(sql.split()[:3])}: not portable")
    made: set[str] = set()
    for tree in _definitions(database):
        for what, hint in unportable(tree, _columns(database)):
            yield Finding(_SCHEMA, f"the schema uses {what}, which is not portable", hint)
        if isinstance(tree, exp.Create) and tree.kind == "TABLE":
            made.add((tree.find(exp.Table) or tree).name.lower())
            for target in (each.this.find(exp.Table) for each in tree.find_all(exp.Reference)):
                if target and target.name.lower() not in made:
                    message = f"the schema refers to {target.name} before creating it: not portable"
                    yield Finding(_SCHEMA, message, "create that table first")
            for bare in (e for e in tree.this.expressions if isinstance(e, exp.Identifier)):
                yield Finding(_SCHEMA, f"the column {bare.name} has no type: not portable")
    for column in _columns(database):
        kind = column.args["kind"]
        if kind.this not in _COLUMN_TYPES:
            message = f"the column {column.name} is {kind.sql()}, which is not portable"
            yield Finding(_SCHEMA, message, _OWN_IDS if kind.this in _SERIALS else "")
        default = column.find(exp.DefaultColumnConstraint)
        if kind.this == _Type.BOOLEAN and default and default.this.is_number:
            message = f"the column {column.name} has a number as its default: not portable"
            yield Finding(_SCHEMA, message, "use TRUE or FALSE")


def _in_queries(database: Database) -> Iterator[Finding]:
    for query, tree in parsed(database):
        spelled = [(what, "") for what in _spellings(query.sql)]
        for what, hint in dict.fromkeys(spelled or unportable(tree, _columns(database))):
            yield in_sql(query, f"uses {what}, which is not portable", hint)


def _spellings(sql: str) -> list[str]:
    bare = _QUOTED.sub("x", " ".join(each.text() for each in statements(sql)))
    return [found.upper() for found in _SPELLINGS.findall(bare)]


def _inserts_without(database: Database, column: exp.ColumnDef) -> Iterator[Query]:
    create = column.find_ancestor(exp.Create)
    table = create.find(exp.Table) if create else None
    for query, tree in parsed(database):
        target = tree.this if isinstance(tree, exp.Insert) else None
        if table and isinstance(target, exp.Schema) and target.this.name == table.name:
            listed = (each.name.lower() for each in target.expressions)
            if column.name.lower() not in listed and not column.find(exp.DefaultColumnConstraint):
                yield query


def _definitions(database: Database) -> Iterator[exp.Expr]:
    for sql in script_statements(database.ddl):
        with suppress(UnreadableSql):
            yield from parse(sql)


@lru_cache(maxsize=8)
def _columns(database: Database) -> tuple[exp.ColumnDef, ...]:
    found = (each for tree in _definitions(database) for each in tree.find_all(exp.ColumnDef))
    return tuple(each for each in found if each.args.get("kind"))


def _is_about_names(problem: str) -> bool:
    return problem.startswith(("no such table", "no such column", "table ", "ambiguous"))


@lru_cache(maxsize=8)
def _ask_sqlite(database: Database) -> tuple[tuple[Query | None, str], ...]:
    """Builds the schema in memory and compiles each query. None stands for the schema."""
    if database.dialect != "portable":
        return ()
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as scratch:
        scratch.set_authorizer(stay_in_one_file)
        scratch.set_progress_handler(lambda: 1, _MAX_SCHEMA_STEPS)
        try:
            for sql in script_statements(database.ddl):
                scratch.execute(sql).close()
        except sqlite3.Error as error:
            return ((None, str(error)),)
        return tuple(
            (query, problem)
            for query, tree in parsed(database)
            if works_on_rows(tree) and len(found := statements(query.sql)) == 1
            if (problem := preparation_error(scratch, found[0].text()))
        )
