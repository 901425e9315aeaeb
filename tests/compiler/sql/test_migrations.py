"""`database.schema` as a list or a folder of migrations."""

import sqlite3
import subprocess
from contextlib import closing

import pytest

from skillc.checks.release.bundling import build_bundle
from skillc.compiler.codegen.generate import generate
from skillc.compiler.spec.load import load_spec
from skillc.core.diagnostics import DiagnosticError
from skillc.core.errors import SkillcError
from skillc.core.formats.registry import registry_sql
from skillc.effects.database.compiler.tables import tables_of
from skillc.effects.database.runtime.embedded_schema import apply_schema
from skillc.runtime import db
from skillc.testing import SkillClient
from support.fuzzing import carrying, document, operation

CREATE = "CREATE TABLE people (id BIGINT PRIMARY KEY, name TEXT);"
RENAME = "ALTER TABLE people RENAME COLUMN name TO nick;"
AGAIN = "ALTER TABLE people RENAME COLUMN nick TO title;"
DROP = "DROP TABLE people;"
HANDLERS = """
async def run(request, ctx):
    return [row.model_dump() for row in await ctx.db.q()]
"""


def load(workspace, files, sql="SELECT * FROM people", **database):
    for name, text in files.items():
        workspace.write(f"db/{name}", text)
    run = operation("run", {"200": carrying({})}, {"type": "object"}, **{"x-effects": ["q"]})
    queries = {"q": {"sql": sql, "rows": "many"}}
    database = {"dialect": "postgres", "schema": "../../db", "queries": queries} | database
    workspace.spec("demo", document({"/run": {"post": run}}, database=database))
    return load_spec(workspace.project, "demo", validate=False)


def columns(spec):
    return list(spec.contract.database.queries["q"].columns)


LAYOUTS = {
    "Supabase": {
        "20260101090000_a.sql": CREATE,
        "20260102_b.sql": RENAME,
        "20260103090000_c.sql": AGAIN,
        "20260104090000_skillc_v1.sql": registry_sql(),
        "20260105090000_demo_v1.sql": f"-- Generated\n-- code_hash: {'0' * 64}\n{DROP}",
        "seed.sql": DROP,
        ".20260106090000_draft.sql": DROP,
        "README.md": "Not SQL.",
    },
    "Flyway": {
        "V1__a.sql": CREATE,
        "2026/V1.9__b.sql": RENAME,
        "V1_10__c.sql": "ALTER TABLE people RENAME nick TO alias;",
        "V2__registry.sql": registry_sql(),
        "U1__a.sql": DROP,
        "R__last.sql": "ALTER TABLE people RENAME alias TO title;",
        "afterMigrate.sql": DROP,
    },
    "Flyway baseline": {"V1__a.sql": CREATE, "B2__b.sql": CREATE + RENAME, "V10__c.sql": AGAIN},
    "Prisma": {
        "0_init/migration.sql": CREATE,
        "20260102090000_b/migration.sql": RENAME + AGAIN,
        "20260102090000_b/down.sql": DROP,
        "migration_lock.toml": "",
    },
    "dbmate": {
        "1_a.sql": f"-- migrate:up transaction:false\n{CREATE}\n-- migrate:down\n{DROP}",
        "2_b.sql": f"-- migrate:up\n{RENAME}{AGAIN[:-1]}\n-- migrate:down\n{DROP}",
    },
    "goose": {
        "9_a.sql": f"-- +goose Up\n-- +goose StatementBegin\n{CREATE}\n-- +goose Down\n{DROP}",
        "10_b.sql": f"-- +goose down\n{DROP}\n-- +goose up\n{RENAME}{AGAIN}",
    },
    "golang-migrate": {
        "2_a.up.sql": CREATE,
        "2_a.down.sql": DROP,
        "10_b.up.sql": RENAME + AGAIN,
        "10_b.down.sql": DROP,
    },
    "saved on Windows": {
        "1_a.sql": f"-- migrate:up\r\n{CREATE}\r\n-- migrate:down\r\n{DROP}".encode("utf-8-sig"),
        "2_b.sql": f"\\restrict abc\r\n{RENAME}\r\n{AGAIN}\r\n\\unrestrict abc".encode("utf-16"),
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_folder_is_read_in_its_tool_s_order_without_down_steps(workspace, layout):
    assert columns(load(workspace, LAYOUTS[layout])) == ["id", "title"]


def test_a_list_is_read_in_its_own_order(workspace):
    files = {"z.sql": CREATE, "more/1_a.sql": RENAME, "a.sql": AGAIN}
    listed = ["../../db/z.sql", "../../db/more", "../../db/a.sql"]
    assert columns(load(workspace, files, schema=listed)) == ["id", "title"]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("ALTER TABLE people DROP nmae;", "people has no column nmae"),
        ("ALTER TABLE peeple ADD x int;", "there is no table peeple"),
        ("ALTER TABLE people ADD name text;", "already has a column name"),
        ("CREATE TABEL t (x int);", "CREATE TABEL is not SQL"),
        ("CREATE TABLE t (x int y int);", "expected a comma"),
        ("CREATE TABLE t (x int,);", "after the comma"),
        ("CREATE TABLE t (x int;\nSELECT 1;", "bracket is not closed"),
        ("COMMENT ON TABLE people IS 'open;", "quote is not closed"),
        (CREATE, "exists already"),
    ],
)
def test_an_error_has_the_migration_s_file_and_line(workspace, sql, message):
    files = {"1_a.sql": CREATE, "2_b.sql": f"-- migrate:down\n{DROP}\n-- migrate:up\n{sql}"}
    with pytest.raises(DiagnosticError) as caught:
        load(workspace, files)
    [found] = caught.value.diagnostics
    assert str(found.location).startswith("db/2_b.sql:4:")
    assert message in found.message


@pytest.mark.parametrize(
    ("schema", "message"),
    [("../../db", "has no migrations"), ("../../..", "out of the project"), ([5], "must be text")],
)
def test_a_schema_that_cannot_be_read_is_refused(workspace, schema, message):
    with pytest.raises(DiagnosticError) as caught:
        load(workspace, {"README.md": ""}, schema=schema)
    assert message in caught.value.diagnostics[0].message


def test_lint_names_the_migration_that_is_not_portable(workspace):
    files = {
        "1_a.sql": f"{CREATE} CREATE TABLE stock (id SERIAL);",
        "2_b.sql": "\nALTER TABLE people ALTER name SET NOT NULL;",
    }
    load(workspace, files, dialect="portable")
    [found] = [one for one in generate(workspace.project).diagnostics if one.severity == "error"]
    assert found.rule == "query-portable"
    assert found.message.endswith("(db/2_b.sql, line 2)")


def test_lint_ignores_the_body_of_a_function_that_was_replaced(workspace):
    function = "CREATE OR REPLACE FUNCTION f() RETURNS void LANGUAGE sql AS $$ SELECT {}(1) $$;"
    files = {"1_a.sql": CREATE + function.format("pg_advisory_lock")}
    load(workspace, files, "SELECT id FROM people WHERE f() IS NULL")
    assert generate(workspace.project).failed == ["demo"]
    workspace.write("db/2_b.sql", function.format("pg_advisory_xact_lock"))
    assert generate(workspace.project).failed == []


def test_the_report_knows_a_renamed_column():
    assert tables_of("SELECT nick FROM people", CREATE + RENAME)["people"].reads == {"nick"}


USED = """
CREATE TYPE mood AS ENUM ('calm');
CREATE TABLE teams (id bigint PRIMARY KEY);
CREATE TABLE members (person bigint);
CREATE TABLE audit (at date);
CREATE TABLE stock (sku text);
CREATE TABLE folk (id bigint, status text, mood mood, team bigint REFERENCES teams);
ALTER TABLE folk RENAME TO people;
CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO audit VALUES (now()); RETURN NEW; END $$;
CREATE TRIGGER logged AFTER INSERT ON people FOR EACH ROW EXECUTE FUNCTION log();
CREATE POLICY own ON people USING (id IN (SELECT person FROM chiefs(), members));
"""


@pytest.mark.parametrize(
    ("migration", "is_used"),
    [
        ("CREATE TABLE pets (owner bigint REFERENCES people); CREATE INDEX ON pets (owner)", False),
        ("CREATE TYPE status AS ENUM ('a'); CREATE TABLE team (s status)", False),
        ("ALTER TABLE teams ADD name text; ALTER TABLE stock ADD people int", False),
        ("CREATE EXTENSION citext; CREATE SCHEMA x; CREATE TABLE x.people (id int)", False),
        ("CREATE VIEW everyone AS SELECT * FROM people; COMMENT ON TABLE people IS 'a'", False),
        ("CREATE TRIGGER logged AFTER INSERT ON stock EXECUTE FUNCTION log()", False),
        ("SET lock_timeout = 1; CREATE POLICY own ON stock USING (true)", False),
        ("ALTER TABLE public.people ADD CHECK (id > 0)", True),
        ("CREATE OR REPLACE FUNCTION chiefs() RETURNS SETOF int AS 'SELECT 1' LANGUAGE sql", True),
        ("ALTER TYPE mood ADD VALUE 'cross'", True),
        ("DROP POLICY own ON people", True),
        ('ALTER TABLE "people" ENABLE ROW LEVEL SECURITY', True),
        ("DROP TRIGGER logged ON people", True),
        ("CREATE OR REPLACE FUNCTION log() RETURNS trigger AS 'BEGIN END' LANGUAGE plpgsql", True),
        ("ALTER TABLE members ADD until date", True),
        ("ALTER TABLE audit ADD who text", True),
        ("GRANT SELECT (id) ON TABLE people TO PUBLIC", True),
        ("DO $$ BEGIN CREATE POLICY every ON people USING (true); END $$", True),
        ("DO $$ BEGIN EXECUTE format('DROP POLICY own ON %I', 'people'); END $$", True),
        ("DO $$ BEGIN EXECUTE format('DROP POLICY own ON %I', t.name); END $$", True),
    ],
)
def test_only_what_the_skill_uses_changes_its_hash(workspace, migration, is_used):
    before = load(workspace, {"1_a.sql": USED})
    after = load(workspace, {"2_b.sql": migration})
    assert (before.parsed != after.parsed) == is_used
    assert (before.contract.document != after.contract.document) == is_used


def test_the_cache_notices_a_new_migration_and_the_bundle_only_a_used_one(workspace):
    first = load(workspace, {"1_a.sql": CREATE})
    assert generate(workspace.project).failed == []
    bundle = build_bundle(workspace.project, first)
    unrelated = load(workspace, {"2_b.sql": "CREATE TABLE stock (sku TEXT);"})
    assert build_bundle(workspace.project, unrelated).digest == bundle.digest
    generate(workspace.project)
    workspace.write("db/3_c.sql", RENAME)
    generate(workspace.project)
    assert '"nick"' in workspace.read("generated/demo/openapi.json")


def test_diff_sees_a_migration_that_was_removed(workspace):
    load(workspace, {"1_a.sql": CREATE, "2_b.sql": RENAME})
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for arguments in (("init",), ("add", "."), (*author, "commit", "-m", "Start")):
        subprocess.run(["git", *arguments], cwd=workspace.root, capture_output=True, check=True)
    (workspace.root / "db/2_b.sql").unlink()
    assert "the schema changed" in workspace.run("diff", expect=None).stdout


def served(workspace, files, **database):
    load(workspace, files, **database)
    workspace.handlers("demo", HANDLERS)
    assert generate(workspace.project).failed == []
    with SkillClient("demo", root=workspace.root) as client:
        return client.post("/run", json={}).json()


@pytest.mark.parametrize("dialect", ["portable", "postgres"])
def test_a_scratch_database_gets_the_whole_schema(workspace, request, dialect):
    if dialect == "postgres":
        request.getfixturevalue("postgres")
    files = {
        "1_a.sql": f"BEGIN; {CREATE} GRANT SELECT ON people TO clerk; COMMIT;",
        "2_b.sql": "CREATE INDEX CONCURRENTLY n ON people (name); CREATE TABLE stock (sku TEXT)",
        "3_c.sql": "CREATE EXTENSION absent; SELECT f(); CREATE POLICY p ON people USING (true)",
    }
    seed = "INSERT INTO stock VALUES ('a'); INSERT INTO people SELECT 1, sku FROM stock;"
    workspace.write("specs/demo/seed.sql", seed)
    assert served(workspace, files, dialect=dialect, seed="seed.sql") == [{"id": 1, "name": "a"}]


def test_supabase_s_auth_tables_are_known(workspace, postgres):
    migration = """
        CREATE TABLE people (id uuid DEFAULT uuid_generate_v4() REFERENCES "auth"."users");
        INSERT INTO storage.buckets (id) VALUES ('avatars');
        ALTER TABLE storage.objects ENABLE ROW LEVEL SECURITY;
        ALTER PUBLICATION supabase_realtime ADD TABLE people;
        WITH new AS (INSERT INTO auth.users (id, email) VALUES (uuid_nil(), 'a@b.c') RETURNING id)
        INSERT INTO people SELECT id FROM new;
    """
    sql = "SELECT email FROM people JOIN auth.users USING (id) WHERE id = uuid_nil()"
    assert served(workspace, {"1_a.sql": migration}, sql=sql) == [{"email": "a@b.c"}]


def test_a_used_statement_that_fails_is_reported_with_its_file_and_line(workspace, postgres):
    files = {"1_a.sql": CREATE, "2_b.sql": "\nCREATE INDEX ON people (absent);"}
    with pytest.raises(SkillcError, match=r"absent.*db/2_b.sql, line 2"):
        served(workspace, files)


def test_an_embedded_database_takes_a_newly_used_table_with_its_history(workspace, tmp_path):
    files = {"1_a.sql": CREATE + RENAME, "2_b.sql": "CREATE TABLE stock (sku TEXT);"}
    path = tmp_path / "embedded.sqlite3"
    for sql in ("SELECT * FROM stock", "SELECT * FROM stock, people"):
        ddl = load(workspace, files, sql).contract.database.ddl
        with closing(db.connect(f"sqlite:///{path}", create=True)) as connection:
            assert apply_schema(connection, ddl) == []
    with closing(db.connect(f"sqlite:///{path}")) as connection:
        assert apply_schema(connection, ddl + AGAIN) == ["ALTER TABLE people"]
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("SELECT nick, sku FROM people, stock").fetchall() == []
