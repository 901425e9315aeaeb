"""PostgreSQL judges the inferred types, and seeded rows judge where a column can be null."""

from pathlib import Path
from random import Random

import psycopg
import pytest

from skillc.compiler.sql.reader import read_catalog
from skillc.compiler.sql.resolve import resolve
from skillc.core.sql import statements

SCHEMA = Path(__file__).with_name("library.sql").read_text()
QUERIES = [one.text() for one in statements(Path(__file__).with_name("queries.sql").read_text())]
CATALOG = read_catalog(SCHEMA)
SAMPLES = {
    **dict.fromkeys(("int2", "int4", "int8", "numeric", "float4", "float8"), ("1", "2", "3")),
    **dict.fromkeys(("date", "timestamp", "timestamptz"), ("2026-01-01", "2026-01-02")),
    **dict.fromkeys(("text", "varchar"), ("a", "UTC")),
    "uuid": ("6f1c1f0e-0000-4000-8000-000000000001",),
    "bool": ("true", "false"),
    "mood": ("calm", "cross"),
    "jsonb": ("{}", '{"a": null}'),
    "bytea": ("a",),
    "interval": ("1 day",),
}
DATA_SETS = 30


def sample(random, sql_type, nullable, choices=None):
    if nullable and random.random() < 0.4:
        return None
    listed = choices or SAMPLES[sql_type.name]
    if sql_type.dimensions:
        return "{" + ",".join(random.choices(listed, k=random.choice((0, 1, 1, 2)))) + "}"
    return random.choice(listed)


@pytest.fixture(scope="module")
def database(postgres):
    """One schema for each set of rows. The first is empty."""
    random = Random(1)
    url = postgres.create_database()
    with psycopg.connect(url, autocommit=True, cursor_factory=psycopg.RawCursor) as connection:
        connection.execute(SCHEMA)
        for table in (table for table in CATALOG.tables.values() if not table.view):
            connection.execute(f"CREATE TABLE all_{table.name} (LIKE {table.name}, data_set int)")
            slots = ", ".join(f"${n + 1}" for n in range(len(table.columns) + 1))
            for number in range(1, DATA_SETS):
                for key in random.sample("123", random.choice((0, 1, 2, 2, 3))):
                    columns = list(table.columns.values())[1:]
                    row = [sample(random, c.type, not c.not_null, c.values) for c in columns]
                    connection.execute(
                        f"INSERT INTO all_{table.name} VALUES ({slots})", [key, *row, number]
                    )
        yield connection


def fill(database, number):
    for table in (table for table in CATALOG.tables.values() if not table.view):
        names = ", ".join(f'"{name}"' for name in table.columns)
        rows = f"SELECT {names} FROM all_{table.name} WHERE data_set = {number}"
        database.execute(f"DELETE FROM {table.name}; INSERT INTO {table.name} {rows}")


def numbered(sql):
    """The SQL with $1 and so on, and the parameters' names. It has only the casts of its own."""
    (statement,) = statements(sql.replace(":bio IS NULL OR", ":bio::text IS NULL OR"))
    text = statement.text(lambda slot: f"${statement.parameters.index(slot.name) + 1}")
    for number in range(1, len(statement.parameters) + 1):
        text = text.replace(f"NOT IN (${number})", f"<> ALL(${number})")
        text = text.replace(f"IN (${number})", f"= ANY(${number})")
    return text, statement.parameters


def described(database, text):
    """The names of the parameters' types, and each column's name with that of its type."""
    prepared = database.pgconn.prepare(b"", text.encode())
    if prepared.error_message:
        raise psycopg.errors.error_from_result(prepared)
    found = database.pgconn.describe_prepared(b"")

    def name(oid):
        [(own,)] = database.execute(
            "SELECT typname FROM pg_type WHERE oid = $1", [oid], prepare=True
        )
        return own.replace("varchar", "text")

    parameters = [name(found.param_type(n)) for n in range(found.nparams)]
    return parameters, [
        (found.fname(n).decode(), name(found.ftype(n))) for n in range(found.nfields)
    ]


def type_name(sql_type):
    return sql_type and "_" * bool(sql_type.dimensions) + sql_type.name.replace("varchar", "text")


def nulls_seen(database, queries):
    """For each query, the columns that were null, and those that had a null item."""
    seen = {sql: (set(), set()) for sql in queries}
    resolved, random = {sql: resolve(sql, CATALOG) for sql in queries}, Random(2)
    for number in range(DATA_SETS):
        fill(database, number)
        for sql, found in resolved.items():
            text, names = numbered(sql)
            for _ in range(3 if names else 1):
                own = [found.parameters[name] for name in names]
                values = [
                    sample(random, p.type, p.nullable, p.uses[-1].target.choices) for p in own
                ]
                try:
                    with database.transaction(force_rollback=True):
                        cursor = database.execute(text, values)
                        rows = cursor.fetchall() if cursor.description else []
                except (psycopg.DataError, psycopg.IntegrityError):
                    continue
                for row in rows:
                    for column, value in zip(found.rows.columns, row, strict=True):
                        seen[sql][0].update([column.name] * (value is None))
                        is_array = isinstance(value, list) and type_name(column.value.type) not in (
                            None,
                            "json",
                            "jsonb",
                        )
                        seen[sql][1].update([column.name] * bool(is_array and None in value))
    return seen


def nulls_inferred(sql):
    columns = resolve(sql, CATALOG).rows.columns
    return (
        {name for name, value, *_ in columns if value.nullable},
        {name for name, value, *_ in columns if value.has_null_items},
    )


@pytest.fixture(scope="module")
def seen(database):
    return nulls_seen(database, QUERIES)


@pytest.mark.parametrize("sql", QUERIES, ids=range(len(QUERIES)))
def test_types_are_those_of_postgres(database, sql):
    text, names = numbered(sql)
    found = resolve(sql, CATALOG)
    assert not found.unknown_names
    parameters = [type_name(found.parameters[name].type) for name in names]
    columns = [(name, type_name(value.type)) for name, value, *_ in found.rows.columns]
    assert (parameters, columns) == described(database, text)


@pytest.mark.parametrize("sql", QUERIES, ids=range(len(QUERIES)))
def test_a_column_is_nullable_exactly_where_rows_have_nulls(seen, sql):
    assert nulls_inferred(sql) == seen[sql]


FORMS = (
    *(f"({{}} {operator} {{}})" for operator in ("+", "-", "*", "/", "%", "||", "=", "<", "AND")),
    *(
        f"{name}({{}}, {{}})"
        for name in ("coalesce", "nullif", "greatest", "concat", "power", "round", "age", "mod")
    ),
    *(
        f"{name}({{}})"
        for name in ("abs", "round", "floor", "length", "lower", "to_jsonb", "date", "sign")
    ),
    *(
        f"{name}({{}}) OVER (ORDER BY a.id)"
        for name in ("sum", "avg", "max", "lag", "array_agg", "stddev")
    ),
    *(
        "CASE WHEN b.signed THEN {} ELSE {} END",
        "CASE WHEN r.score > 1 THEN {} END",
        "ARRAY[{}, {}]",
    ),
    *("{}::text", "(SELECT {})", "date_trunc('day', {})", "({} IN ({}, {}))", "(-{})"),
)
LEAVES = (
    *(
        f'{name.name[0]}."{column}"'
        for name, table in CATALOG.tables.items()
        for column in table.columns
    ),
    *("1", "2.5", "'1'", "NULL", "now()", "interval '1 day'"),
)
CONDITIONS = (
    "true",
    "b.pages > 1",
    "r.id IS NULL",
    "a.bio = r.body",
    "(a.bio = 'a' OR b.signed)",
    "NOT r.score > 1",
)


def random_expression(random, depth):
    if not depth:
        return random.choice(LEAVES)
    return random.choice(FORMS).format(
        *(random_expression(random, random.randrange(depth)) for _ in range(3))
    )


def test_random_queries_get_no_wrong_type_and_no_unexpected_null(database):
    random, queries, typed = Random(3), [], []
    while len(queries) < 60:
        first, second = random.choices(("JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"), k=2)
        tables = (
            f"FROM authors a {first} books b ON b.author_id = a.id {second} reviews r "
            f"ON r.{random.choice(('book_id = b.id', 'author_id = a.mentor_id'))} "
            f"WHERE {random.choice(CONDITIONS)}"
        )
        items = []
        while len(items) < 6:
            item = f"{random_expression(random, random.randint(0, 2))} AS c{len(items)}"
            try:
                _, [(_, wanted)] = described(database, f"SELECT {item} {tables}")
            except psycopg.Error:
                continue
            found = type_name(resolve(f"SELECT {item} {tables}", CATALOG).rows.first.type)
            assert found in (wanted, None), item
            items.append(item)
            typed.append(found is not None)
        queries.append(f"SELECT {', '.join(items)} {tables}")
    assert sum(typed) > 0.95 * len(typed)
    for sql, (nulls, null_items) in nulls_seen(database, queries).items():
        nullable, with_null_items = nulls_inferred(sql)
        assert nulls <= nullable and null_items <= with_null_items, sql
