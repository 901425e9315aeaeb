import subprocess
import sys

import pytest

from skillc.compiler.lint import RULES
from skillc.compiler.spec.sql import writes
from support.effects import spec_of

DDL = "CREATE TABLE t (id TEXT PRIMARY KEY, cents BIGINT, done BOOLEAN DEFAULT FALSE);"
TEXT = {"type": "string"}


def broken_rules(folder, query, ddl=DDL, dialect="portable"):
    queries = {"q": {"sql": query} if isinstance(query, str) else query}
    database = {"dialect": dialect, "schema": "schema.sql", "queries": queries}
    spec = spec_of(folder, {"database": database}, {"schema.sql": ddl})
    return {rule.id for rule in RULES if rule.id.startswith("query-") and list(rule.check(spec))}


@pytest.mark.parametrize(
    "query",
    [
        "SELECT 'now(); :a ::', count(*), coalesce(sum(cents), 0) * 2 FROM t; -- :b",
        "SELECT CASE WHEN done THEN lower(id) END, CAST(cents AS TEXT) FROM t WHERE id IS NOT NULL",
        "SELECT row_number() OVER (ORDER BY id) FROM t WHERE EXISTS (SELECT 1) AND id LIKE 'a%'",
        "SELECT rowids AS n FROM (SELECT cents AS rowids FROM t) AS u WHERE rowids > 1 ORDER BY n",
        "SELECT avg(CAST(cents AS DOUBLE PRECISION)) * 1.5 FROM t",
        "INSERT INTO t (id) VALUES ('a') ON CONFLICT (id) DO UPDATE SET cents = t.cents + 1",
        {"sql": "UPDATE t SET done = TRUE WHERE id = :now", "params": {"now": TEXT}},
        {"sql": "DELETE FROM t WHERE done RETURNING id", "rows": "many", "columns": {"id": TEXT}},
        {"sql": "SELECT * FROM t LIMIT 1 OFFSET 2", "rows": "one", "columns": {"id": TEXT}},
    ],
)
def test_sound_queries_pass(tmp_path, query):
    assert broken_rules(tmp_path, query) == set()


@pytest.mark.parametrize(
    ("rule", "query"),
    [
        ("query-syntax", "SELEC 1"),
        ("query-syntax", "SELECT 'open"),
        ("query-one-statement", "SELECT 1; SELECT 2"),
        ("query-one-statement", "-- nothing"),
        *(
            ("query-no-ddl", sql)
            for sql in (
                "DROP TABLE t",
                "TRUNCATE t",
                "SELECT * INTO u FROM t",
                "COMMIT",
                "SET a = 1",
            )
        ),
        ("query-parameters", "SELECT :a"),
        ("query-parameters", "SELECT $1"),
        ("query-parameters", "SELECT * FROM t WHERE id = ?"),
        ("query-parameters", {"sql": "SELECT ':a'", "params": {"a": TEXT}}),
        ("query-where", "UPDATE t SET cents = (SELECT 1 WHERE TRUE)"),
        ("query-where", "WITH gone AS (DELETE FROM t RETURNING id) SELECT id FROM gone WHERE TRUE"),
        ("query-columns", {"sql": "SELECT id FROM t", "rows": "one", "columns": {"key": TEXT}}),
        (
            "query-columns",
            {"sql": "DELETE FROM t WHERE done", "rows": "one", "columns": {"id": TEXT}},
        ),
    ],
)
def test_faults_in_any_dialect(tmp_path, rule, query):
    assert broken_rules(tmp_path, query, dialect="postgres") == {rule}


@pytest.mark.parametrize(
    "sql",
    [
        *(
            f"SELECT {selected} FROM t"
            for selected in (
                *("cents * 1.19", "avg(cents)", "CAST(cents AS NUMERIC)", "cents::text", "now()"),
                *(
                    "ifnull(id, 'a')",
                    "strftime('%Y', id)",
                    "id ILIKE 'a'",
                    "max(cents, 1)",
                    "rowid",
                ),
                *("done = 1", "id IS 'a'", "gen_random_uuid()", "ARRAY[1]", "INTERVAL '1 day'"),
            )
        ),
        "INSERT OR REPLACE INTO t (id) VALUES ('a')",
        "SELECT id FROM t LIMIT 1, 2",
        "INSERT INTO t (id) VALUES ('a') ON CONFLICT (id) DO UPDATE SET cents = cents + 1",
        "INSERT INTO t (id, done) VALUES ('a', 1)",
        "SELECT sum(cents) AS total FROM t GROUP BY id HAVING total > 1",
        "SELECT id FROM (SELECT id FROM t)",
        "DELETE FROM t WHERE done LIMIT 1",
        "SELECT id FROM t FOR UPDATE",
    ],
)
def test_queries_that_differ(tmp_path, sql):
    assert "query-portable" in broken_rules(tmp_path, sql)
    has_unknown_name = "rowid" in sql or "HAVING total" in sql
    expected = {"query-schema"} if has_unknown_name else set()
    assert broken_rules(tmp_path, sql, dialect="postgres") == expected


@pytest.mark.parametrize(
    ("rule", "column"),
    [
        ("query-portable", "n SERIAL"),
        ("query-portable", "n INTEGER PRIMARY KEY AUTOINCREMENT"),
        ("query-portable", "n INTEGER GENERATED ALWAYS AS IDENTITY"),
        ("query-portable", "n DATETIME"),
        ("query-portable", "n TEXT[]"),
        ("query-portable", "n BOOLEAN DEFAULT 0"),
        ("query-portable", "n"),
        ("query-portable", "n TEXT REFERENCES later (id)); CREATE TABLE later (id TEXT UNIQUE"),
        ("query-may-differ", "n NUMERIC(8, 2)"),
        ("query-may-differ", "n VARCHAR(8)"),
        ("query-may-differ", "n TEXT DEFAULT CURRENT_TIMESTAMP"),
        ("query-may-differ", "n INTEGER PRIMARY KEY"),
    ],
)
def test_columns_that_differ(tmp_path, rule, column):
    ddl = f"CREATE TABLE t (id TEXT, {column})"
    found = broken_rules(tmp_path, "INSERT INTO t (id) VALUES ('a')", ddl)
    assert found - {"query-may-differ"} == {rule} or found == {rule}


@pytest.mark.parametrize(
    ("condition", "rules"),
    [
        ("id NOT IN (:keep)", set()),
        ("id NOT IN (:keep, 'a')", {"query-parameters"}),
        ("id NOT IN ((:keep))", {"query-parameters"}),
    ],
)
def test_a_list_after_in_stands_alone(tmp_path, condition, rules):
    params = {"keep": {"type": "array", "items": TEXT}}
    query = {"sql": f"DELETE FROM t WHERE {condition}", "params": params}
    assert broken_rules(tmp_path, query) == rules


def test_a_declared_column_is_selected_once(tmp_path):
    query = {"sql": "SELECT a.id, b.id, a.* FROM t a, t b", "rows": "many", "columns": {"id": TEXT}}
    assert broken_rules(tmp_path, query) == {"query-columns"}


def test_a_nested_comment_needs_its_own_end_on_postgres(tmp_path):
    closed, unclosed = "SELECT 1 /* a /* b */ ; */", "SELECT 1 /* a /* b */ WHERE FALSE"
    assert broken_rules(tmp_path, closed, dialect="postgres") == set()
    assert broken_rules(tmp_path, unclosed, dialect="postgres") == {"query-syntax"}


def test_bytea_is_portable_and_blob_is_only_sqlites_name(tmp_path):
    assert broken_rules(tmp_path, "SELECT 1", "CREATE TABLE t (blob BYTEA)") == set()
    assert broken_rules(tmp_path, "SELECT 1", "CREATE TABLE t (a BLOB)") == {"query-may-differ"}


def test_arithmetic_on_a_numeric_column(tmp_path):
    ddl = "CREATE TABLE t (price NUMERIC)"
    assert "query-portable" in broken_rules(tmp_path, "SELECT sum(price) FROM t", ddl)


def test_arithmetic_on_a_double_column(tmp_path):
    ddl = "CREATE TABLE t (weight DOUBLE PRECISION)"
    assert broken_rules(tmp_path, "SELECT avg(weight), sum(weight * 2.2) FROM t", ddl) == set()


def test_names_must_be_in_the_schema(tmp_path):
    assert broken_rules(tmp_path, "SELECT name FROM t") == {"query-schema"}


def test_linting_a_schema_touches_no_file(tmp_path):
    assert broken_rules(tmp_path, "SELECT 1", f"ATTACH '{tmp_path}/made.db' AS made")
    assert not (tmp_path / "made.db").exists()


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT 'DELETE FROM t' UNION SELECT :a", False),
        ("WITH a AS (SELECT 1) SELECT * FROM a", False),
        ("WITH a AS (UPDATE t SET n = 1 WHERE n = 0 RETURNING n) SELECT * FROM a", True),
        ("WITH a AS (SELECT 1) INSERT INTO t SELECT * FROM a", True),
        ("SELECT a <#> :b, a <% '<#>' FROM t", False),
        ("SELECT nextval('s')", True),
        ("SELECT 1 FROM t FOR UPDATE", True),
        ("SELECT 1; DELETE FROM t", True),
        ("what is this", True),
    ],
)
def test_reads_and_writes(sql, expected):
    assert writes(sql) is expected


def test_the_rules_can_be_imported_before_the_lint_package():
    subprocess.run(
        [sys.executable, "-c", "import skillc.effects.database.compiler.lint"], check=True
    )
