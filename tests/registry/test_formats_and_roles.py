import time
from concurrent.futures import ThreadPoolExecutor
from secrets import token_hex

import psycopg
import pytest

from skillc.core.errors import RefusedError, SkillcError
from skillc.core.formats import registry as formats
from skillc.core.formats.registry import registry_sql
from skillc.effects.database.runtime.scratch_postgres import ScratchPostgres
from skillc.registry import gateways, keys
from skillc.registry.client import RegistryClient
from skillc.registry.gateways import SkillState
from skillc.registry.location import NoRegistry, connect, opened
from skillc.registry.log import open_log
from skillc.registry.releases import approvals, versions
from skillc.registry.releases.rollback import rollback
from skillc.registry.releases.status import status_of
from skillc.registry.verify import verify
from skillc.runtime.audit.records import CallRecord
from skillc.runtime.db import is_postgres
from support.registries import active, plain_connection, sql, stock

pytestmark = pytest.mark.slow


FIVE_COLUMNS = "skill_id TEXT, version INT, schema JSONB, code_hash TEXT, active_flag BOOLEAN"


@pytest.fixture
def supabase(empty_supabase):
    sql(empty_supabase, registry_sql())
    stock(empty_supabase)
    return empty_supabase


def login(url, role):
    sql(url, f"CREATE ROLE {role} LOGIN PASSWORD 'test'")
    return f"postgresql://{role}:test@{url.partition('@')[2]}"


def test_skills_has_exactly_the_five_columns(supabase):
    columns = sql(
        supabase,
        "SELECT column_name || ' ' || data_type FROM information_schema.columns "
        "WHERE table_name = 'skills' ORDER BY ordinal_position",
    )
    assert ", ".join(c for (c,) in columns) == FIVE_COLUMNS.lower().replace("int,", "integer,")


def test_applying_registry_sql_again_changes_nothing(supabase):
    sql(supabase, "UPDATE skills SET active_flag = (version = 2)")
    history = sql(supabase, "SELECT * FROM skillc_history")
    sql(supabase, registry_sql())
    assert (active(supabase), sql(supabase, "SELECT * FROM skillc_history")) == ([2], history)


def test_it_applies_without_supabase_s_roles_in_a_schema_of_an_ordinary_owner(postgres):
    with ScratchPostgres() as bare:
        owner = login(bare.url(), "owner")
        sql(bare.url(), "CREATE SCHEMA owner AUTHORIZATION owner")
        sql(owner, registry_sql())
        stock(owner)
        sql(bare.url(), "UPDATE owner.skills SET active_flag = (version = 2)")
        assert active(owner) == [2]


def test_an_existing_table_is_adopted_with_its_rows(url):
    sql(url, f"CREATE TABLE skills ({FIVE_COLUMNS})")
    sql(url, "INSERT INTO skills VALUES ('notes', 7, '{}', 'a', true), ('b', 1, '{}', 'b', NULL)")
    stock(url)
    assert active(url) == [7]
    with opened(url) as db:
        assert versions.activate(db, "notes", 1, "operator").before == 7
        with pytest.raises(RefusedError, match="version 7 has no bundle"):
            rollback(db, "notes", "operator")


def test_a_table_with_two_active_versions_is_not_adopted(url):
    sql(url, f"CREATE TABLE skills ({FIVE_COLUMNS})")
    sql(url, "INSERT INTO skills VALUES ('a', 1, '{}', 'a', true), ('a', 2, '{}', 'b', true)")
    with pytest.raises(SkillcError, match=r"two active versions|UNIQUE.*skill_id"):
        connect(url)
    assert active(url) == [1, 2]


def test_another_table_named_skills_is_left_alone(url):
    sql(url, "CREATE TABLE skills (name TEXT)")
    with pytest.raises(SkillcError, match="active_flag"):
        connect(url)
    sql(url, "INSERT INTO skills VALUES ('juggling')")
    with pytest.raises(NoRegistry):
        connect(url, create=False)


def test_many_first_connections_create_it_once(url):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: connect(url).close(), range(6)))
    assert sql(url, "SELECT format FROM skillc_format ORDER BY format") == [(1,), (2,), (3,)]


def test_an_older_format_is_upgraded_and_a_newer_one_refused(url, monkeypatch, tmp_path):
    stock(url)
    dialect = "postgres" if is_postgres(url) else "sqlite"
    (tmp_path / f"4.{dialect}.sql").write_text("INSERT INTO skillc_format (format) VALUES (4);\n")
    with monkeypatch.context() as later:
        later.setattr(formats, "FORMAT", 4)
        later.setattr(formats, "_FOLDER", tmp_path)
        connect(url).close()
    with pytest.raises(SkillcError, match=r"has format 4.*upgrade skillc"):
        connect(url)


def test_the_upgrade_keeps_the_owner_and_the_gateways_of_format_1(empty_supabase):
    url, suffix = empty_supabase, token_hex(4)
    owner, gateway, former = (login(url, f"{name}_{suffix}") for name in ("o", "g", "f"))
    sql(url, f"ALTER SCHEMA public OWNER TO o_{suffix}")
    sql(owner, formats.migration_sql(1, "postgres"))
    sql(owner, f"SELECT skillc_grant_gateway('g_{suffix}'), skillc_grant_gateway('f_{suffix}')")
    sql(owner, f"REVOKE ALL ON ALL TABLES IN SCHEMA public FROM f_{suffix}")
    with pytest.raises(SkillcError, match=r"format 3.*only their owner"):
        connect(gateway)

    sql(url, registry_sql())
    sql(gateway, "INSERT INTO skillc_rate_limits VALUES ('bucket', 1, now())")
    assert sql(owner, "SELECT bucket FROM skillc_rate_limits") == [("bucket",)]
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        sql(former, "SELECT * FROM skillc_idempotency")


def test_the_roles_of_format_2_can_do_what_format_3_adds(empty_supabase):
    url, suffix = empty_supabase, token_hex(4)
    gateway, console = (login(url, f"{name}_{suffix}") for name in "gc")
    for number in (1, 2):
        sql(url, formats.migration_sql(number, "postgres"))
    sql(url, f"SELECT skillc_grant_gateway('g_{suffix}'), skillc_grant_console('c_{suffix}')")
    sql(url, "INSERT INTO skills VALUES ('notes', 1, '{}', 'hash', false)")
    sql(url, registry_sql())
    with opened(gateway) as db:
        gateways.report(db, "one", [SkillState("notes", 1, None, "no module")])
    with opened(console) as db:
        assert verify(db).unsealed_versions == 1
        approvals.reject(db, "notes", 1, "ana", "wrong")
        [version] = status_of(db, "notes").versions
        assert (version.rejected.by, version.start_error) == ("ana", "no module")
        assert (verify(db).unsealed_versions, verify(db).problems) == (0, 0)


def test_the_upgrade_keeps_views_grants_and_policies_on_the_log(empty_supabase):
    url, role = empty_supabase, f"analyst_{token_hex(4)}"
    analyst = login(url, role)
    sql(url, formats.migration_sql(1, "postgres"))
    sql(
        url,
        f"""
        INSERT INTO skillc_calls (call_id, time, skill_id, read_only, input)
        VALUES ('a', now(), 'notes', false, '{{"n": 1}}'), ('b', now(), 'mail', false, NULL);
        GRANT SELECT ON skillc_calls TO {role};
        CREATE POLICY only_notes ON skillc_calls TO {role} USING (skill_id = 'notes');
        CREATE VIEW inputs AS SELECT call_id, input -> 'n' AS n, duration_ms FROM skillc_calls
        """,
    )
    connect(url).close()
    assert sql(analyst, "SELECT call_id FROM skillc_calls") == [("a",)]
    assert sql(url, "SELECT call_id, n FROM inputs ORDER BY 1") == [("a", 1), ("b", None)]


def test_supabase_s_public_roles_can_touch_nothing(supabase):
    reachable = """
        SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace AND CASE relkind
            WHEN 'i' THEN false
            WHEN 'S' THEN has_sequence_privilege('{0}', oid, 'USAGE, SELECT, UPDATE')
            ELSE has_table_privilege('{0}', oid,
                'SELECT, INSERT, UPDATE, DELETE, TRUNCATE, REFERENCES, TRIGGER') END
        UNION ALL SELECT proname FROM pg_proc
        WHERE pronamespace = 'public'::regnamespace
            AND has_function_privilege('{0}', oid, 'EXECUTE')
    """
    assert sql(supabase, reachable.format("anon")) == []
    assert sql(supabase, reachable.format("authenticated")) == []
    assert ("skills",) in sql(supabase, reachable.format("service_role"))
    open_tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND NOT rowsecurity"
    assert sql(supabase, open_tables) == []


def test_a_switch_by_the_service_role_is_recorded_as_its_own(supabase):
    sql(supabase, "SET ROLE service_role; UPDATE skills SET active_flag = (version = 2)")
    latest = "SELECT event, database_role FROM skillc_history ORDER BY id DESC LIMIT 1"
    assert sql(supabase, latest) == [("activated", "service_role")]


def test_a_temporary_table_cannot_stand_in_for_the_approvals(supabase):
    stock(supabase, approved=[], unapproved=[4])
    with plain_connection(supabase) as plain:
        plain.execute("CREATE TEMP TABLE skillc_approvals AS SELECT * FROM skillc_bundles")
        with pytest.raises(psycopg.Error, match="not approved"):
            plain.execute("UPDATE skills SET active_flag = (version = 4)")


async def test_the_gateway_s_role_can_do_its_work_and_no_more(supabase):
    role = f"gateway_{token_hex(4)}"
    limited = login(supabase, role)
    with opened(supabase) as db:
        versions.activate(db, "notes", 1, "operator")
        key = keys.create(db, "agent", ["notes"])
    sql(supabase, f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}")
    with pytest.raises(SkillcError, match="skillc_grant_gateway"):
        connect(limited)
    sql(supabase, f"REVOKE ALL ON ALL TABLES IN SCHEMA public FROM {role}")
    for _ in range(2):
        sql(supabase, f"SELECT skillc_grant_gateway('{role}')")

    client, log = RegistryClient(limited), open_log(limited)
    assert (await client.active())["notes"].approved
    assert (await client.bundle("notes", 1, approved=True)).version == 1
    assert (await client.key(key)).user_id == "agent"
    for status in (None, 200):
        await client.report("one", [SkillState("notes", 1, status and 1, None if status else "no")])
        await log.write(CallRecord("call", time.time(), status=status))
    await client.forget("one")
    await client.aclose()
    await log.aclose()

    for statement in (
        "UPDATE skills SET active_flag = false",
        "INSERT INTO skillc_approvals SELECT * FROM skillc_approvals",
        "INSERT INTO skillc_bundles SELECT * FROM skillc_bundles",
        "UPDATE skillc_keys SET revoked_at = NULL",
        "SELECT * FROM skillc_history",
        "DELETE FROM skillc_calls",
        "UPDATE skillc_calls SET status = 404",
        "SELECT * FROM skillc_calls",
        *(f"DELETE FROM skillc_{table}" for table in ("log", "commits", "signatures")),
        *(f"UPDATE skillc_{table} SET number = 0" for table in ("log", "commits")),
        "INSERT INTO skillc_commits VALUES ('history', 99, '', '', '', '', '')",
        f"SELECT skillc_grant_gateway('{role}')",
    ):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            sql(limited, statement)
    assert sql(limited, "SELECT DISTINCT writer FROM skillc_commits") == [("history",)]
    assert sql(supabase, "SELECT call_id, status FROM skillc_calls") == [("call", 200)]
