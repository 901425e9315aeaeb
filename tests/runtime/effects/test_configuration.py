import subprocess
import sys
from pathlib import Path

import psycopg
import pytest

from skillc.core.errors import SkillcError
from skillc.effects.database.runtime.provider import database_of
from skillc.runtime.effects.resources import Resources
from support.effects import Journal, spec_of
from support.projects import eventually

pytestmark = pytest.mark.slow


SETTINGS = {
    "wait": {"type": "integer", "maximum": 60, "default": 30},
    "code": {"type": "string"},
    "loud": {"type": "boolean", "default": False},
    "hosts": {"type": "array", "items": {"type": "string"}, "default": []},
    "note": {"type": ["string", "null"]},
}
SHOP = {
    "openapi": "3.1.0",
    "info": {"title": "Shop", "version": "1"},
    "servers": [{"url": "https://shop.invalid"}],
    "security": [{"token": []}],
    "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    "paths": {"/": {"get": {"operationId": "read", "responses": {"204": {"description": "Ok."}}}}},
}
DDL = "CREATE TABLE notes (text TEXT); INSERT INTO notes VALUES ('seed');"


def contract_of(folder, ddl=DDL, column="text", dialect="portable"):
    queries = {"count": {"sql": f"SELECT {column} FROM notes"}}
    skill = {
        "settings": SETTINGS,
        "upstreams": {"shop": {"spec": "shop.yaml", "operations": ["read"]}},
        "database": {"dialect": dialect, "schema": "schema.sql", "queries": queries},
    }
    return spec_of(folder, skill, {"shop.yaml": SHOP, "schema.sql": ddl}).contract


def variables(**given):
    complete = {"code": "007", "shop__url": "http://127.0.0.1", "shop__secret": "s"} | given
    return {f"SKILL_NOTES__{name.upper()}": text for name, text in complete.items()}


async def prepared(contract, environ, folder, **options):
    resources = Resources.configured(contract, environ, folder, **options)
    try:
        await resources.prepare()
        resources.count = await resources.session(Journal()).invoke("query", "count", {})
    finally:
        await resources.aclose()
    return resources


@pytest.fixture(scope="module")
def contract(tmp_path_factory):
    return contract_of(tmp_path_factory.mktemp("notes"))


async def test_settings_are_read_by_their_type(contract, tmp_path):
    environ = variables(wait="5", loud="True", hosts='["a"]', wiat="1")
    resources = await prepared(contract, environ | {"SKILL_NOTES_B__NOTE": "theirs"}, tmp_path)
    assert resources.settings == {
        "wait": 5,
        "code": "007",
        "loud": True,
        "hosts": ["a"],
        "note": None,
    }
    assert resources.notices == ["SKILL_NOTES__WIAT is set, but notes has no use for it"]


async def test_all_that_is_missing_shows_at_once(contract, tmp_path):
    environ = {"SKILLC_DATABASE_URL": "postgresql://127.0.0.1/registry", "SKILL_NOTES__WAIT": "61"}
    with pytest.raises(SkillcError) as caught:
        await prepared(contract, environ, tmp_path)
    assert "SKILL_NOTES__WAIT: must be at most 60" in str(caught.value)
    for name in ("CODE", "SHOP__URL", "SHOP__SECRET", "DATABASE_URL"):
        assert f"SKILL_NOTES__{name} is not set" in str(caught.value)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("wait", "hunter2"),
        ("shop__url", "http://user:hunter2@127.0.0.1"),
        ("shop__url", "http://127.0.0.1:hunter2"),
        ("shop__url", "hunter2"),
        ("shop__secret", "hunter2\nmore"),
        ("database_url", "mysql://user:hunter2@127.0.0.1/a"),
        ("database_url", "postgresql://user:hunter2%zz@127.0.0.1/a"),
        ("database_url", "sqlite:///missing.db"),
    ],
)
async def test_a_bad_variable_is_named_and_not_quoted(contract, tmp_path, name, text):
    with pytest.raises(SkillcError, match=f"SKILL_NOTES__{name.upper()}") as caught:
        await prepared(contract, variables(**{name: text}), tmp_path)
    assert "hunter2" not in str(caught.value)


async def test_a_configured_database_gets_no_schema(contract, postgres_url, tmp_path):
    with pytest.raises(SkillcError, match='query count: relation "notes" does not exist'):
        await prepared(contract, variables(database_url=postgres_url), tmp_path)


async def test_the_embedded_database_follows_an_appended_schema(contract, tmp_path):
    changed = contract_of(tmp_path, DDL.replace("TEXT", "TEXT, tag TEXT", 1), "tag")
    appended = contract_of(tmp_path, f"{DDL} ALTER TABLE notes ADD COLUMN tag TEXT;", "tag")
    await prepared(contract, variables(), tmp_path)
    with pytest.raises(SkillcError, match=r"no such column: tag.*append an ALTER TABLE"):
        await prepared(changed, variables(), tmp_path)
    for version in (appended, contract, appended):
        assert (await prepared(version, variables(), tmp_path)).count == 1


async def test_an_edited_definition_or_seed_row_is_named_as_not_applied(tmp_path):
    ddl = "CREATE TABLE IF NOT EXISTS notes (text TEXT UNIQUE); INSERT INTO notes VALUES ('seed');"
    await prepared(contract_of(tmp_path, ddl), variables(), tmp_path)
    edited = ddl.replace("UNIQUE", "UNIQUE, tag TEXT").replace("VALUES", "(text) VALUES")
    with pytest.raises(SkillcError, match=r"tag.*CREATE TABLE notes.*not applied.*INSERT INTO"):
        await prepared(contract_of(tmp_path, edited, "tag"), variables(), tmp_path)


async def test_a_later_schema_cannot_take_rows_from_the_embedded_database(contract, tmp_path):
    await prepared(contract, variables(), tmp_path)
    resources = await prepared(
        contract_of(tmp_path, f"{DDL} DELETE FROM notes"), variables(), tmp_path
    )
    assert resources.count == 1
    assert "was not applied" in resources.notices[0]


def test_a_scratch_cluster_goes_with_a_killed_process(postgres):
    code = (
        "from skillc.effects.database.runtime.scratch_postgres import ScratchPostgres\n"
        "with ScratchPostgres() as cluster: print(cluster.url(), flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as owner:
        with psycopg.connect(owner.stdout.readline().strip()) as database:
            (folder,) = database.execute("SHOW data_directory").fetchone()
        owner.kill()
        owner.wait()
    eventually(lambda: not Path(folder).parent.exists())


async def test_mocks_are_used_only_on_request(postgres, tmp_path):
    contract, environ = contract_of(tmp_path, dialect="postgres"), {"SKILL_NOTES__CODE": "a"}
    with pytest.raises(SkillcError, match=r"required with dialect: postgres.*SHOP__URL is not set"):
        await prepared(contract, environ, tmp_path)
    resources = await prepared(contract, environ, tmp_path, use_mocks=True)
    assert resources.count == 1
    assert "a mock answers for shop" in resources.notices[0]
    assert "scratch PostgreSQL" in resources.notices[1]


async def test_scratch_resources_read_no_variable(contract, monkeypatch, tmp_path):
    monkeypatch.setenv("SKILL_NOTES__DATABASE_URL", f"sqlite:///{tmp_path}/real.db")
    monkeypatch.setenv("SKILL_NOTES__WAIT", "1")
    resources = Resources.scratch(contract, settings={"loud": True})
    await resources.prepare()
    assert (resources.settings["wait"], resources.settings["loud"], list(resources.mocks)) == (
        30,
        True,
        ["shop"],
    )
    await database_of(resources).sql("INSERT INTO notes VALUES (:text)", text="a")
    assert await resources.session(Journal()).invoke("query", "count", {}) == 2
    await resources.aclose()
    with pytest.raises(SkillcError, match="only a scratch database"):
        await database_of(Resources.configured(contract, {}, tmp_path)).sql("SELECT 1")


def test_resources_import_no_driver_until_they_need_one():
    heavy = {"httpx", "psycopg", "sqlglot", "sqlite3"}
    code = f"import sys, skillc.runtime.effects.resources; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
