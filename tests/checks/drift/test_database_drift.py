"""`skillc drift` for databases, and the same check when a skill starts."""

import sqlite3
from contextlib import closing
from itertools import count

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from skillc.checks.drift import drift
from skillc.compiler.spec.load import load_spec
from skillc.core.errors import SkillcError
from skillc.registry.releases.status import status
from skillc.runtime.effects.resources import Resources
from support.effects import Journal, write_skill
from support.gateways import Site
from support.projects import Workspace, eventually, free_port

pytestmark = pytest.mark.slow


VARIABLE = "SKILL_NOTES__DATABASE_URL"
TEXT, INTEGER = {"type": "string"}, {"type": "integer"}
DDL = """
CREATE TABLE notes (id INTEGER, text TEXT, cents BIGINT, made TIMESTAMPTZ);
CREATE VIEW texts AS SELECT text FROM notes;
"""
QUERIES = {
    "add": {"sql": "INSERT INTO notes (text) VALUES (:text)", "params": {"text": TEXT}},
    "remove": {"sql": "DELETE FROM notes WHERE id = :id", "params": {"id": INTEGER}},
    "find": {
        "sql": "SELECT * FROM notes WHERE id = :id",
        "params": {"id": INTEGER},
        "rows": "one",
        "columns": {"cents": INTEGER, "made": TEXT | {"format": "date-time"}},
    },
    "total": {
        "sql": "SELECT count(*) AS howMany, sum(id) * 1.0 AS ids, NULL AS blank FROM notes",
        "rows": "one",
        "columns": {"howMany": INTEGER, "ids": INTEGER, "blank": {"type": ["integer", "null"]}},
    },
    "listed": {"sql": "SELECT text FROM texts", "rows": "many", "columns": {"text": TEXT}},
}
SKILL = {"database": {"schema": "schema.sql", "queries": QUERIES}}
GUARDED = "ALTER TABLE notes ENABLE ROW LEVEL SECURITY;"
NO_POLICY = "row-level security is on for table notes, and no policy allows this role to"

_numbers = count()


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("drift"))
    write_skill(workspace, SKILL, {"schema.sql": DDL})
    return workspace.project


@pytest.fixture(scope="module")
def after(postgres):
    """Sets the tables up in a schema of their own, changes them, and gives a role's URL."""
    owner = postgres.create_database()

    def after(change):
        name = f"drift_{next(_numbers)}"
        with psycopg.connect(owner, autocommit=True) as database:
            database.execute(
                f"CREATE ROLE {name} LOGIN PASSWORD 'pw'; CREATE SCHEMA {name};"
                f"GRANT USAGE ON SCHEMA {name} TO {name}; SET search_path = {name}; {DDL}"
                f"GRANT ALL ON notes, texts TO {name}; {change.replace('ROLE', name)}"
            )
        given = conninfo_to_dict(owner) | {"user": name, "password": "pw"}
        return "postgresql://?" + "&".join(f"{key}={value}" for key, value in given.items())

    after.owner = owner
    return after


def found(project, url):
    result = drift(project, None, {VARIABLE: url})
    messages = [diagnostic.message.removeprefix("query ") for diagnostic in result.diagnostics]
    assert result.exit_code == bool(messages), result.checks
    return messages


@pytest.mark.parametrize(
    ("change", "messages"),
    [
        ("", []),
        ("ALTER TABLE notes ALTER cents TYPE NUMERIC(12, 0), ADD more TEXT", []),
        ("ALTER TABLE notes ADD n INTEGER GENERATED ALWAYS AS IDENTITY", []),
        (f"{GUARDED} CREATE POLICY own ON notes USING (text = current_user)", []),
        (f"{GUARDED} ALTER USER ROLE BYPASSRLS", []),
        ("DROP VIEW texts", ['listed: relation "texts" does not exist']),
        ("ALTER TABLE notes DROP cents", ["find gives no column cents"]),
        (
            "ALTER TABLE notes ALTER cents TYPE TEXT, ALTER made TYPE DATE",
            [
                "find: column cents is text, but is declared as integer",
                "find: column made is date, but is declared as date-time",
            ],
        ),
        (
            "ALTER TABLE notes ALTER cents TYPE NUMERIC(12, 2)",
            ["find: column cents is numeric(12,2), but is declared as integer"],
        ),
        ("REVOKE DELETE ON notes FROM ROLE", ["remove: permission denied for table notes"]),
        (
            "REVOKE SELECT ON notes FROM ROLE; GRANT SELECT (id) ON notes TO ROLE",
            ["find: permission denied for table notes"],
        ),
        ("ALTER TABLE notes ADD n SERIAL", ["add: permission denied for sequence notes_n_seq"]),
        (
            f"""{GUARDED} CREATE POLICY other ON notes TO pg_monitor USING (true);
            CREATE POLICY narrow ON notes AS RESTRICTIVE USING (true)""",
            [
                f"add: {NO_POLICY} INSERT",
                f"remove: {NO_POLICY} SELECT or DELETE",
                f"find: {NO_POLICY} SELECT",
                f"total: {NO_POLICY} SELECT",
            ],
        ),
        (
            f"{GUARDED} CREATE POLICY reading ON notes FOR SELECT USING (true)",
            [f"add: {NO_POLICY} INSERT", f"remove: {NO_POLICY} DELETE"],
        ),
    ],
)
def test_postgres_is_asked_about_each_query(project, after, change, messages):
    assert found(project, after(change)) == messages


def test_a_view_with_the_callers_rights_needs_a_policy_too(project, after):
    url = after(f"{GUARDED} ALTER VIEW texts SET (security_invoker = on)")
    assert f"listed: {NO_POLICY} SELECT" in found(project, url)


def test_sqlite_is_compared_by_its_columns_affinity(project, tmp_path):
    def messages(name, ddl):
        with closing(sqlite3.connect(tmp_path / name)) as database:
            database.executescript(ddl)
        return found(project, f"sqlite:///{tmp_path / name}")

    assert messages("same", DDL) == []
    assert messages("other", DDL.replace("BIGINT, made TIMESTAMPTZ", "VARCHAR(9)")) == [
        "find: column cents is VARCHAR(9), but is declared as integer",
        "find gives no column made",
    ]


def test_a_database_that_is_not_set_or_not_there_is_not_called_fitting(project):
    assert [check.status for check in drift(project, None, {}).checks] == ["skipped"]
    assert not (project.state / "data").exists()
    absent = drift(project, None, {VARIABLE: f"postgresql://127.0.0.1:{free_port()}/a"})
    assert (absent.exit_code, absent.checks[0].status) == (2, "failed")


async def test_a_skill_starts_unless_its_role_can_run_no_query(project, after, tmp_path):
    async def notices(change):
        (tmp_path / "url").write_text(after(change))
        environ = {f"{VARIABLE}_FILE": str(tmp_path / "url")}
        resources = Resources.configured(contract, environ, tmp_path)
        try:
            await resources.prepare()
            assert await resources.session(Journal()).invoke("query", "listed", {}) == []
        finally:
            await resources.aclose()
        return resources.notices

    contract = load_spec(project, "notes", validate=False).contract
    assert await notices("") == []
    (notice,) = await notices("ALTER TABLE notes ALTER cents TYPE REAL")
    assert "column cents is real" in notice
    for change, said in (
        ("REVOKE ALL ON notes FROM ROLE", "add: permission denied"),
        (GUARDED, NO_POLICY),
        ("ALTER TABLE notes ALTER cents TYPE TEXT", "column cents is text"),
    ):
        assert said in "; ".join(await notices(change))
    with pytest.raises(SkillcError, match=r"cannot start: .*add: permission denied"):
        await notices("REVOKE ALL ON notes, texts FROM ROLE")


def test_status_shows_what_a_gateway_finds_and_a_grant_needs_no_restart(after, workspace):
    def reported():
        with site.database() as registry:
            return next(iter(status(registry, ["notes"])[0].gateways.values()), None)

    url = after("REVOKE ALL ON notes, texts FROM ROLE; ALTER TABLE notes ALTER cents TYPE REAL")
    write_skill(workspace, SKILL, {"schema.sql": DDL})
    workspace.handlers("notes", "async def ping(request, ctx): ...")
    site = Site(workspace)
    site.env[VARIABLE] = url
    site.deploy("notes")
    with site.gateway():
        assert "add: permission denied for table notes" in eventually(reported).error
        role = conninfo_to_dict(url)["user"]
        with psycopg.connect(after.owner, autocommit=True) as database:
            database.execute(f"GRANT ALL ON {role}.notes TO {role}")
        eventually(lambda: reported().serving)
        assert "warning: query find: column cents is real" in workspace.run("status").stdout
