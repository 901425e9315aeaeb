"""The rule `query-owner`. PostgreSQL judges it, with the rows of two users."""

from collections import Counter
from pathlib import Path
from random import Random

import psycopg
import pytest

from skillc.checks.release.bundling import build_bundle
from skillc.checks.release.review import waivers_in
from skillc.compiler.lint import lint
from skillc.compiler.spec.load import load_spec
from skillc.core.sql import statements
from support.fuzzing import carrying, document, operation

SCHEMA = """
CREATE TABLE notes (id int PRIMARY KEY, owner text NOT NULL DEFAULT 'bob', text text);
CREATE TABLE tags (
    id int PRIMARY KEY, owner text NOT NULL, note_id int, label text, UNIQUE (owner, label)
);
CREATE TABLE plans (id int PRIMARY KEY, name text);
CREATE VIEW all_notes AS SELECT * FROM notes;
CREATE VIEW first_notes AS SELECT * FROM all_notes ORDER BY id LIMIT 2;
CREATE VIEW tag_counts AS
    SELECT n.id, n.owner, count(t.id) AS n
    FROM notes n LEFT JOIN tags t ON t.note_id = n.id AND t.owner = n.owner GROUP BY n.id;
CREATE FUNCTION count_notes() RETURNS bigint LANGUAGE sql AS $$ SELECT count(*) FROM all_notes $$;
"""
OWNERS = {"notes.owner": {"x-from": "user_id"}, "tags.owner": {"x-from": "user_id"}}
POLICY = """
ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON notes USING (owner = auth.uid()::text);
CREATE VIEW own_notes WITH (security_invoker = true) AS SELECT * FROM notes;
"""
LINES = Path(__file__).with_name("owned_queries.txt").read_text().splitlines()
EXPECTED = {line[3:]: line.startswith("ok") for line in LINES if line[:2] in ("ok", "no")}
VALUES = {"me": "'ada'", "id": "2", "text": "'x'"}


def findings(workspace, queries, ddl=SCHEMA, **database):
    """What the rule says about each query."""
    queries = {f"q{n}": {"sql": q} if isinstance(q, str) else q for n, q in enumerate(queries)}
    database = {"dialect": "postgres", "schema": "schema.sql", "columns": OWNERS} | database
    run = operation("run", {"200": carrying({})}, {"type": "object"})
    spec = document({"/run": {"post": run}}, database=database | {"queries": queries})
    workspace.spec("notes", spec)
    workspace.write("specs/notes/schema.sql", ddl)
    spec = load_spec(workspace.project, "notes", validate=False)
    found = [one for one in lint(workspace.project, spec, quick=True) if one.rule == "query-owner"]
    return [[one for one in found if one.message.split()[1] == name] for name in queries]


def passes(workspace, queries, **more):
    return [not found for found in findings(workspace, queries, **more)]


@pytest.fixture(scope="module")
def database(postgres):
    with psycopg.connect(postgres.create_database(), autocommit=True) as connection:
        connection.execute(SCHEMA)
        yield connection


def rows_of_two_users(seed):
    random = Random(seed)

    def word():
        return random.choice(("'x'", "'y'", "NULL"))

    def owner():
        return random.choice(("'ada'", "'bob'", "'ada'", "'alf'"))

    notes = ", ".join(f"({n}, {owner()}, {word()})" for n in range(1, 6))
    tags = ", ".join(f"({n}, {owner()}, {random.randint(1, 5)}, {word()})" for n in range(1, 6))
    return f"""
        INSERT INTO notes VALUES {notes}; INSERT INTO tags VALUES {tags} ON CONFLICT DO NOTHING;
        INSERT INTO plans VALUES (1, 'x'), (2, 'y'), (7, 'x');
    """


def outcome(database, setup, sql):
    """Ada's answer and all that she can see afterwards, and whether others' rows changed."""
    owned = "SELECT n::text FROM notes n WHERE {0} UNION ALL SELECT t::text FROM tags t WHERE {0}"
    others, own = owned.format("owner <> 'ada'"), owned.format("owner = 'ada'")
    with database.transaction(force_rollback=True):
        database.execute(setup)
        before = Counter(database.execute(others))
        cursor = database.execute(sql)
        answer = Counter(cursor) if cursor.description else None
        visible = Counter(database.execute(f"{own} UNION ALL SELECT p::text FROM plans p"))
        return (answer, visible), Counter(database.execute(others)) != before


def leaks(database, query, seeds):
    """Whether it changes others' rows, or does something else when those rows are missing."""
    sql = statements(query)[0].text(lambda slot: VALUES[slot.name])
    remove = "DELETE FROM notes WHERE owner <> 'ada'; DELETE FROM tags WHERE owner <> 'ada'"
    for rows in map(rows_of_two_users, seeds):
        shared, has_changed = outcome(database, rows, sql)
        # A key that another user has taken keeps any INSERT from adding its row.
        is_comparable = "ON CONFLICT" not in sql
        if has_changed or (is_comparable and shared != outcome(database, rows + remove, sql)[0]):
            return True
    return False


def test_ordinary_queries_pass_and_untied_ones_do_not(workspace):
    assert dict(zip(EXPECTED, passes(workspace, EXPECTED), strict=True)) == EXPECTED


@pytest.mark.slow
def test_the_listed_queries_leak_exactly_where_the_list_says(database):
    assert {sql: not leaks(database, sql, range(8)) for sql in EXPECTED} == EXPECTED


class RandomQueries:
    """Every source has the columns id and owner."""

    def __init__(self, seed):
        self.random, self.count = Random(seed), 0

    def condition(self, names, depth):
        one, other = self.random.choice(names), self.random.choice(names)

        def part():
            return self.condition(names, depth - 1)

        plain = [
            *[lambda: f"{one}.owner = :me"] * 4,
            *[lambda: f"{one}.owner = {other}.owner"] * 2,
            lambda: f"{one}.id = {other}.id",
            lambda: f"{one}.owner <> :me",
            lambda: f"{one}.id IS NULL",
        ]
        nested = [
            *[lambda: f"({part()} AND {part()})"] * 8,
            lambda: f"({part()} OR {part()})",
            lambda: f"NOT ({part()})",
            lambda: f"EXISTS ({self.select(depth - 1, names)})",
            lambda: f"{one}.id IN (SELECT id FROM ({self.select(depth - 1, names)}) s)",
            lambda: f"{one}.owner IN (SELECT owner FROM ({self.select(depth - 1, names)}) s)",
        ]
        return self.random.choice(plain + nested * (depth > 0))()

    def source(self, depth):
        self.count += 1
        name = f"t{self.count}"
        if depth > 0 and self.random.random() < 0.4:
            parts = [f"({self.select(depth - 1)})" for _ in range(self.random.choice((1, 1, 2)))]
            operator = self.random.choice((" UNION ALL ", " EXCEPT ", " INTERSECT "))
            return name, f"({operator.join(parts)}) {name}"
        shared = "(SELECT id, name AS owner FROM plans)"
        table = self.random.choice(("notes", "notes", "tags", "all_notes", "first_notes", shared))
        return name, f"{table} {name}"

    def select(self, depth, outer=()):
        name, tables = self.source(depth)
        names = [name]
        for _ in range(self.random.choice((0, 0, 1, 1, 2))):
            name, table = self.source(depth)
            names.append(name)
            side = self.random.choice(("INNER", "LEFT", "LEFT", "RIGHT", "FULL"))
            # PostgreSQL needs an equality for a FULL JOIN.
            equal = f"{names[0]}.id = {name}.id AND " * (side == "FULL")
            tables += f" {side} JOIN {table} ON {equal}{self.condition(names, 1)}"
        key, owner = (f"{self.random.choice(names)}.{column}" for column in ("id", "owner"))
        first, end = self.random.choice(
            [
                *[(key, "")] * 4,
                (key, "ORDER BY 1, 2 LIMIT 2"),
                ("count(*)", f"GROUP BY {owner}"),
                ("count(*) OVER ()", ""),
                (f"count(*) OVER (PARTITION BY {owner})", ""),
            ]
        )
        where = self.condition([*names, *outer], depth)
        return f"SELECT {first} AS id, {owner} FROM {tables} WHERE {where} {end}"


@pytest.mark.slow
def test_no_random_query_that_passes_leaks(workspace, database):
    queries = [RandomQueries(seed).select(1 + seed % 2) for seed in range(200)]
    declared = [{"sql": sql, "params": {"me": {"x-from": "user_id"}}} for sql in queries]
    passed = [sql for sql, ok in zip(queries, passes(workspace, declared), strict=True) if ok]
    assert len(passed) > 20
    assert [sql for sql in passed if leaks(database, sql, range(6))] == []


def test_only_a_parameter_from_the_columns_own_source_ties_it(workspace):
    sql = "SELECT id FROM notes WHERE owner = :me"
    declared = [{"type": "string"}, {"type": "string", "x-from": "claims.team"}]
    assert passes(workspace, [{"sql": sql, "params": {"me": one}} for one in declared]) == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id FROM notes WHERE id = :id AND owner::text = :me",
        "SELECT * FROM (SELECT owner FROM notes UNION SELECT owner FROM tags) u WHERE owner = :me",
    ],
)
def test_the_hint_names_a_parameter_that_only_lacks_x_from(workspace, sql):
    params = {"me": {"x-from": "user_id"}}
    found, none = findings(workspace, [sql, {"sql": sql, "params": params}])
    assert ("params: {me: {x-from: user_id}}" in found[0].hint, none) == (True, [])


def test_each_of_a_tables_owner_columns_must_be_tied(workspace):
    columns = OWNERS | {"notes.text": {"x-from": "claims.tenant"}}
    sql = "SELECT id FROM notes WHERE owner = :me"
    (one,), none = findings(workspace, [sql, f"{sql} AND text = :tenant"], columns=columns)
    assert ("notes.text is not tied" in one.message, one.level, none) == (True, "error", [])


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id FROM notes WHERE owner = :me AND AND",
        "SELECT id FROM plans WHERE id IN notes",
        'SELECT id FROM main."NOTES"',
        "SELECT id FROM old_notes",
        "CALL clear()",
        "INSERT OR REPLACE INTO notes VALUES (1, :me, 'x')",
        "REPLACE INTO notes VALUES (1, :me, 'x')",
        "UPDATE OR REPLACE notes SET id = 2 WHERE owner = :me",
        "WITH a AS (SELECT * FROM plans), plans AS (SELECT * FROM notes) SELECT * FROM a",
        "SELECT id FROM (SELECT owner, sum(id) AS id FROM notes) n WHERE owner = :me",
        "MERGE INTO notes USING plans ON owner = :me WHEN NOT MATCHED BY SOURCE THEN DELETE",
    ],
)
def test_sql_that_postgres_15_cannot_judge_is_refused(workspace, sql):
    ddl = f"""{SCHEMA}
        CREATE TABLE old_notes () INHERITS (notes);
        CREATE PROCEDURE clear() LANGUAGE sql AS $$ DELETE FROM notes $$;
    """
    assert passes(workspace, [sql], ddl=ddl) == [False]


def test_views_are_followed_through_later_migrations(workspace):
    ddl = """
        CREATE TABLE notes (id int PRIMARY KEY, text text);
        CREATE VIEW archived AS SELECT id, text FROM notes;
        ALTER TABLE notes RENAME TO archive;
        CREATE TABLE notes (gone int, id int PRIMARY KEY, text text);
        CREATE VIEW older AS SELECT id, text FROM notes;
        CREATE TABLE tags (gone int, id int PRIMARY KEY, owner text);
        CREATE VIEW own_tags AS SELECT id, owner FROM tags;
        ALTER TABLE notes ADD owner text;
        ALTER TABLE tags DROP gone;
    """
    sources = ("archived", "archived, older", "own_tags WHERE owner = :me")
    assert passes(workspace, [f"SELECT 1 FROM {s}" for s in sources], ddl=ddl) == [
        True,
        False,
        True,
    ]


def test_row_security_covers_only_what_its_policies_apply_to(workspace):
    queries = [f"SELECT id FROM {name}" for name in ("notes", "own_notes", "all_notes", "tags")]
    secured = {"ddl": SCHEMA + POLICY, "row_security": {"role": "authenticated"}}
    assert passes(workspace, queries, **secured) == [True, True, False, False]
    assert passes(workspace, queries, ddl=SCHEMA + POLICY) == [False] * 4


def test_a_waiver_is_for_its_own_query_and_reaches_the_review(workspace):
    query = {"sql": "SELECT count(*) AS n FROM notes", "rows": "one"}
    waived = query | {"x-lint-ignore": {"query-owner": "The total is public."}}
    (first,), (second,) = findings(workspace, [waived, query])
    assert (first.level, first.waiver, second.level) == ("waived", "The total is public.", "error")
    findings(workspace, [waived])
    workspace.run("generate")
    (shown,) = waivers_in(build_bundle(workspace.project, load_spec(workspace.project, "notes")))
    assert shown == "lint query-owner at /x-skill/database/queries/q0: The total is public."
