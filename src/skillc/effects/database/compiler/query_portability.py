"""What differs between SQLite and PostgreSQL.

SQLite itself says what only PostgreSQL understands. The lists here say what only SQLite does, and
what both accept with different results.
"""

import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from sqlglot import exp

from skillc.compiler.spec.files import Finding
from skillc.compiler.spec.sql import parse
from skillc.compiler.sql.syntax import UnreadableSql
from skillc.core.contract.model import Database, Query
from skillc.core.sql import preparation_error, script_statements, statements, stay_in_one_file
from skillc.effects.database.compiler.query_shape import in_sql, parsed, works_on_rows

_SCHEMA = "/x-skill/database/schema"
_OWN_IDS = "let the handler make ids, such as UUIDs in a TEXT column"
_MAX_SCHEMA_STEPS = 50_000_000

_Type = exp.DataType.Type
_CENTS = "keep money as integer cents, and do other decimal arithmetic in the handler"
_CAST_TYPES = {_Type.INT, _Type.BIGINT, _Type.TEXT, _Type.VARCHAR, _Type.DOUBLE}
_FUNCTIONS = (
    *(exp.Connector, exp.Case, exp.If, exp.Exists, exp.Cast, exp.Coalesce, exp.Nullif),
    *(exp.Count, exp.Sum, exp.Avg, exp.Min, exp.Max, exp.Abs),
    *(exp.CurrentDate, exp.CurrentTimestamp),
    *(exp.Length, exp.Lower, exp.Upper, exp.Trim, exp.Replace, exp.Substring),
    *(exp.RowNumber, exp.Rank, exp.DenseRank, exp.Ntile, exp.Lag, exp.Lead),
    *(exp.FirstValue, exp.LastValue),
)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Sum)
_COLUMN_TYPES = _CAST_TYPES | {
    *(_Type.SMALLINT, _Type.BOOLEAN, _Type.FLOAT, _Type.DECIMAL, _Type.CHAR, _Type.UUID),
    *(_Type.DATE, _Type.TIMESTAMP, _Type.TIMESTAMPTZ, _Type.JSON, _Type.JSONB),
    *(_Type.VARBINARY, _Type.BLOB),
}
_SERIALS = {_Type.SERIAL, _Type.BIGSERIAL, _Type.SMALLSERIAL}
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|(?<!:):\w+""")
# sqlglot reads these, and does not keep how they were written.
_DIALECT_SYNTAX = re.compile(
    r"==|::|`|\b(?:(?:ifnull|iif|if|now)(?= ?\()|insert or \w+|update or \w+|autoincrement|ilike"
    r"|nocase|without rowid|rowid|distinct on|for update|for share|limit \w+ ?,|limit -1"
    r"|(?:integer )?generated \w+ (?:default )?as identity)(?!(?<=\w)\w)",
    re.IGNORECASE,
)


Places = Mapping[str, str]
"""The file and the line of each of the schema's statements, by its SQL."""


class _Columns(NamedTuple):
    """They go by name alone, and two tables may give one name different types."""

    names: frozenset[str]
    decimals: frozenset[str]
    booleans: frozenset[str]
    doubles: frozenset[str]


class _Refusal(NamedTuple):
    subject: Query | str
    """A query, or a statement of the schema."""
    problem: str


def unknown_names(database: Database) -> Iterator[Finding]:
    for query, problem in _ask_sqlite(database):
        if isinstance(query, Query) and database.ddl and _is_about_names(problem):
            yield in_sql(query, f"does not fit the schema: {problem}")


def differences(database: Database, places: Places) -> Iterator[Finding]:
    if database.dialect != "portable":
        return
    in_schema = [_at(places, *found) for found in _in_schema(database)]
    found = [*in_schema, *_in_queries(database)]
    yield from found
    explained = {finding.pointer for finding in found}
    for subject, problem in _ask_sqlite(database):
        if isinstance(subject, str):
            if not in_schema:
                yield _at(places, subject, f"SQLite refuses the schema: {problem}", "")
        elif not _is_about_names(problem) and f"{subject.pointer}/sql" not in explained:
            yield in_sql(subject, f"is refused by SQLite: {problem}")


def possible_differences(database: Database, places: Places) -> Iterator[Finding]:
    if database.dialect != "portable":
        return
    for sql in script_statements(database.ddl):
        words = (word for statement in statements(sql) for word in statement.words)
        if any(word == "blob" and before not in "(,." for before, word in pairwise(words)):
            message = "the schema has a BLOB, which PostgreSQL calls BYTEA"
            yield _at(places, sql, message, "use BYTEA")
    for sql, column in _definitions_of_columns(database):
        kind, subject = column.args["kind"], f"the column {column.name}"
        if kind.this == _Type.DECIMAL:
            yield _at(places, sql, f"{subject} is NUMERIC, which SQLite keeps as a float", _CENTS)
        elif kind.this == _Type.FLOAT:
            message = f"{subject} is REAL, which has only 6 digits on PostgreSQL"
            yield _at(places, sql, message, "use DOUBLE PRECISION")
        elif kind.this == _Type.CHAR or (kind.this == _Type.VARCHAR and kind.expressions):
            message = f"{subject} has a length, which SQLite ignores"
            yield _at(places, sql, message, "use TEXT, with a CHECK on length()")
        elif kind.this in (_Type.TEXT, _Type.VARCHAR) and column.find(exp.CurrentTimestamp):
            message = f"{subject} keeps a time as text, which each database writes in its own way"
            yield _at(places, sql, message, "use TIMESTAMPTZ")
        elif kind.this == _Type.INT and column.find(exp.PrimaryKeyColumnConstraint):
            for query in _inserts_without(database, column):
                yield in_sql(query, f"leaves out {subject}, which only SQLite fills in", _OWN_IDS)


def _at(places: Places, sql: str, message: str, hint: str) -> Finding:
    return Finding(_SCHEMA, f"{message} ({places[sql]})" if sql in places else message, hint)


def _in_schema(database: Database) -> Iterator[tuple[str, str, str]]:
    """A statement, what is wrong with it, and a hint."""
    for sql in script_statements(database.ddl):
        for what in _dialect_syntax(sql):
            yield sql, f"the schema uses {what}, which is not portable", ""
        if re.match(r"CREATE (\w+ )?(TRIGGER|VIRTUAL)|PRAGMA", sql, re.IGNORECASE):
            yield sql, f"the schema has {' '.join(sql.split()[:3])}: not portable", ""
    made: set[str] = set()
    for sql, tree in _definitions(database):
        for what, hint in _unportable(tree, _columns(database)):
            yield sql, f"the schema uses {what}, which is not portable", hint
        made.update(rename.this.name.lower() for rename in tree.find_all(exp.AlterRename))
        if isinstance(tree, exp.Create) and tree.kind == "TABLE":
            made.add((tree.find(exp.Table) or tree).name.lower())
            for target in (
                reference.this.find(exp.Table) for reference in tree.find_all(exp.Reference)
            ):
                if target and target.name.lower() not in made:
                    message = f"the schema refers to {target.name} before creating it: not portable"
                    yield sql, message, "create that table first"
            for bare in (
                column for column in tree.this.expressions if isinstance(column, exp.Identifier)
            ):
                yield sql, f"the column {bare.name} has no type: not portable", ""
    for sql, column in _definitions_of_columns(database):
        kind = column.args["kind"]
        if kind.this not in _COLUMN_TYPES:
            message = f"the column {column.name} is {kind.sql()}, which is not portable"
            yield sql, message, _OWN_IDS if kind.this in _SERIALS else ""
        default = column.find(exp.DefaultColumnConstraint)
        if kind.this == _Type.BOOLEAN and default and default.this.is_number:
            message = f"the column {column.name} has a number as its default: not portable"
            yield sql, message, "use TRUE or FALSE"


def _in_queries(database: Database) -> Iterator[Finding]:
    for query, tree in parsed(database):
        written = [(what, "") for what in _dialect_syntax(query.sql)]
        for what, hint in dict.fromkeys(written or _unportable(tree, _columns(database))):
            yield in_sql(query, f"uses {what}, which is not portable", hint)


def _dialect_syntax(sql: str) -> list[str]:
    bare = _QUOTED.sub("x", " ".join(statement.text() for statement in statements(sql)))
    return [found.upper() for found in _DIALECT_SYNTAX.findall(bare)]


def _inserts_without(database: Database, column: exp.ColumnDef) -> Iterator[Query]:
    create = column.find_ancestor(exp.Create)
    table = create.find(exp.Table) if create else None
    for query, tree in parsed(database):
        target = tree.this if isinstance(tree, exp.Insert) else None
        if table and isinstance(target, exp.Schema) and target.this.name == table.name:
            listed = (expression.name.lower() for expression in target.expressions)
            if column.name.lower() not in listed and not column.find(exp.DefaultColumnConstraint):
                yield query


@lru_cache(maxsize=8)
def _definitions(database: Database) -> list[tuple[str, exp.Expr]]:
    found: list[tuple[str, exp.Expr]] = []
    for sql in script_statements(database.ddl):
        with suppress(UnreadableSql):
            found += ((sql, tree) for tree in parse(sql))
    return found


def _definitions_of_columns(database: Database) -> Iterator[tuple[str, exp.ColumnDef]]:
    for sql, tree in _definitions(database):
        yield from ((sql, one) for one in tree.find_all(exp.ColumnDef) if one.args.get("kind"))


@lru_cache(maxsize=8)
def _columns(database: Database) -> _Columns:
    columns = [column for _, column in _definitions_of_columns(database)]
    decimals, integers = _named(columns, _Type.DECIMAL), _named(columns, _Type.INT, _Type.BIGINT)
    return _Columns(
        frozenset(column.name.lower() for column in columns),
        decimals,
        _named(columns, _Type.BOOLEAN) - integers,
        _named(columns, _Type.DOUBLE) - decimals - integers,
    )


def _is_about_names(problem: str) -> bool:
    return problem.startswith(("no such table", "no such column", "table ", "ambiguous"))


@lru_cache(maxsize=8)
def _ask_sqlite(database: Database) -> tuple[_Refusal, ...]:
    """Builds the schema in memory and compiles each query."""
    if database.dialect != "portable":
        return ()
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as scratch:
        scratch.set_authorizer(stay_in_one_file)
        scratch.set_progress_handler(lambda: 1, _MAX_SCHEMA_STEPS)
        for sql in script_statements(database.ddl):
            try:
                scratch.execute(sql).close()
            except sqlite3.Error as error:
                return (_Refusal(sql, str(error)),)
        return tuple(
            _Refusal(query, problem)
            for query, tree in parsed(database)
            if works_on_rows(tree) and len(found := statements(query.sql)) == 1
            if (problem := preparation_error(scratch, found[0].text()))
        )


def _unportable(tree: exp.Expr, columns: _Columns) -> Iterator[tuple[str, str]]:
    """Yields a message and a hint for each difference."""
    names, decimals, booleans, doubles = columns
    yield from _lenient_names(tree, names)
    for node in tree.walk():
        if isinstance(node, exp.Avg) and not _is_double(node.this, doubles):
            yield "NUMERIC arithmetic", "write AVG(CAST(... AS DOUBLE PRECISION))"
        elif isinstance(node, exp.Round) or (
            isinstance(node, _ARITHMETIC)
            and not _is_double(node, doubles)
            and any(_is_decimal(n, decimals) for n in node.walk())
        ):
            yield "NUMERIC arithmetic", _CENTS
        elif isinstance(node, exp.Cast) and node.to.this not in _CAST_TYPES:
            yield f"a CAST to {node.to.sql('postgres')}", ""
        elif isinstance(node, exp.Func) and not isinstance(node, _FUNCTIONS):
            yield node.sql("postgres").partition("(")[0].replace("$1", "?"), ""
        elif isinstance(node, exp.Min | exp.Max) and node.expressions:
            yield f"{node.sql_name()} of several values", "use CASE"
        elif isinstance(node, exp.Is) and not isinstance(node.expression, exp.Null | exp.Boolean):
            yield "IS between values", "use IS NOT DISTINCT FROM"
        elif not booleans.isdisjoint(_given_numbers(node)):
            yield "a number for a boolean", "use TRUE or FALSE"
        elif isinstance(node, exp.Update | exp.Delete) and node.args.get("limit"):
            yield f"LIMIT in {node.key.upper()}", "choose the rows in a subquery"
        elif isinstance(node, exp.From | exp.Join) and isinstance(node.this.this, exp.Query):
            if not node.this.alias:
                yield "a subquery without a name", "add AS and a name"
        elif isinstance(node, exp.StrictProperty | exp.Glob | exp.Interval):
            yield node.key.removesuffix("property").upper(), ""


def _is_double(node: exp.Expr, doubles: frozenset[str]) -> bool:
    """Looks for a double, since both databases then compute the whole expression in doubles."""
    match node:
        case exp.Cast():
            return node.is_type(_Type.DOUBLE)
        case exp.Column():
            return node.name.lower() in doubles
        case exp.Add() | exp.Sub() | exp.Mul() | exp.Div() | exp.Coalesce():
            return any(_is_double(operand, doubles) for operand in node.iter_expressions())
        case exp.Paren() | exp.Neg() | exp.Abs() | exp.Sum() | exp.Avg() | exp.Min() | exp.Max():
            return _is_double(node.this, doubles)
    return False


def _is_decimal(node: exp.Expr, decimals: frozenset[str]) -> bool:
    if isinstance(node, exp.Column):
        return node.name.lower() in decimals
    return isinstance(node, exp.Literal) and node.is_number and not node.is_int


def _lenient_names(tree: exp.Expr, stored: frozenset[str]) -> Iterator[tuple[str, str]]:
    """Names that SQLite resolves and PostgreSQL does not."""
    named = {
        name.lower() for alias in tree.find_all(exp.TableAlias) for name in map(str, alias.columns)
    }
    aliases = list(tree.find_all(exp.Alias))
    for column in (column for column in tree.find_all(exp.Column) if not column.table):
        name = column.name.lower()
        clause = column.find_ancestor(exp.Select, exp.OnConflict, exp.Where, exp.Having)
        makers = [alias.parent for alias in aliases if alias.alias.lower() == name]
        is_alias = stored and name not in stored and name not in named and len(makers) == 1
        if _is_read_in_upsert(column):
            yield f"{column.name} without its table in DO UPDATE", "write table.column"
        elif is_alias and isinstance(clause, exp.Where | exp.Having) and makers[0] is clause.parent:
            yield f"the alias {column.name} in {clause.key.upper()}", "repeat its expression"


def _is_read_in_upsert(column: exp.Column) -> bool:
    upsert = column.find_ancestor(exp.Select, exp.OnConflict)
    if not isinstance(upsert, exp.OnConflict):
        return False
    read = [*(expression.expression for expression in upsert.expressions), upsert.args.get("where")]
    return any(node is column for part in read if part for node in part.walk())


def _given_numbers(node: exp.Expr) -> list[str]:
    """The columns that are compared with a literal number, or set to one."""
    pairs = []
    if isinstance(node, exp.EQ | exp.NEQ) and isinstance(node.this, exp.Column):
        pairs = [(node.this, node.expression)]
    elif isinstance(node, exp.Insert) and isinstance(node.expression, exp.Values):
        for row in node.expression.expressions:
            pairs += zip(node.this.expressions, row.expressions, strict=False)
    return [column.name.lower() for column, value in pairs if value.is_number]


def _named(columns: Sequence[exp.ColumnDef], *kinds: object) -> frozenset[str]:
    return frozenset(column.name.lower() for column in columns if column.args["kind"].this in kinds)
