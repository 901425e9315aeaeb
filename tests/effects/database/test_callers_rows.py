"""Rows belong to the caller: `x-from`, and row security through a gateway and PgBouncer."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import jwt
import pytest

from skillc.core.errors import SkillcError
from skillc.effects.database.runtime.queries import row_security_settings
from skillc.registry import keys
from skillc.runtime import db
from skillc.runtime.caller import Caller
from skillc.runtime.effects.resources import Resources
from skillc.testing import SkillClient
from support.effects import spec_of
from support.gateways import Site, bearer
from support.pgbouncer import pgbouncer
from support.projects import Workspace
from support.registries import new_supabase, sql

pytestmark = pytest.mark.slow


ANA, BO = "aaaaaaaa-0000-4000-8000-000000000000", "bbbbbbbb-0000-4000-8000-000000000000"
ISSUER, SECRET = "https://auth.example/auth/v1", "a shared secret of at least thirty-two characters"
SCHEMA = """
CREATE TABLE notes (owner uuid NOT NULL DEFAULT auth.uid(), text text NOT NULL);
ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON notes TO authenticated USING (owner = (SELECT auth.uid()));
"""
# As Supabase's documentation describes it, so that the test does not rely on skillc's own.
AUTH = """
CREATE SCHEMA auth;
GRANT USAGE ON SCHEMA auth TO authenticated;
CREATE FUNCTION auth.uid() RETURNS uuid LANGUAGE sql STABLE
    RETURN (current_setting('request.jwt.claims')::json ->> 'sub')::uuid;
"""
TEXT = {"type": "string"}


def value_query(select, schema=TEXT, **params):
    return {"sql": select, "params": params, "rows": "many", "columns": {"value": schema}}


QUERIES = {
    "add": {"sql": "INSERT INTO notes (text) VALUES (:text)", "params": {"text": TEXT}},
    "plant": {"sql": "INSERT INTO notes VALUES (:owner, 'planted')", "params": {"owner": TEXT}},
    "purge": {"sql": "DELETE FROM notes WHERE true"},
    "texts": value_query("SELECT text AS value FROM notes ORDER BY text"),
    "claim": value_query(
        "SELECT current_setting('request.jwt.claims')::json ->> :name AS value", name=TEXT
    ),
    "double": value_query("SELECT 9007199254740991::float8 AS value", {"type": "number"}),
    "me": value_query("SELECT :who AS value", who=TEXT | {"x-from": "user_id"}),
    "tenant": value_query(
        "SELECT :id AS value",
        {"type": "integer"},
        id={"type": "integer", "x-from": "claims.app_metadata.tenant"},
    ),
}
HANDLERS = """
from skillc.runtime import EffectError

async def run(request, ctx):
    results = []
    for name, params in request.body:
        try:
            found = await ctx.db._query(name, params)
            results.append([row["value"] for row in found] if isinstance(found, list) else found)
        except EffectError as error:
            results.append(type(error).__name__)
    return results

async def together(request, ctx):
    async with ctx.db.transaction():
        return await run(request, ctx)

listed = reading = together
"""


def write_notes(workspace, schema=SCHEMA):
    anything = {"content": {"application/json": {"schema": {}}}}
    answers = {"requestBody": anything, "responses": {"200": {"description": "A.", **anything}}}
    operations = {
        "run": {},
        "together": {},
        "listed": {"x-effects": ["add", "tenant"]},
        "reading": {"x-effects": ["texts", "tidy"]},
    }
    database = {
        "schema": "schema.sql",
        "row_security": {"role": "authenticated"},
        "queries": QUERIES | {"tidy": value_query("SELECT tidy() AS value")},
    }
    workspace.spec(
        "own_notes",
        {
            "openapi": "3.1.0",
            "info": {"title": "Notes", "version": "1"},
            "x-skill": {"database": database},
            "paths": {
                f"/{name}": {"post": {"operationId": name, "x-timeout": 60} | answers | more}
                for name, more in operations.items()
            },
        },
    )
    tidy = "CREATE FUNCTION tidy() RETURNS text LANGUAGE sql AS 'DELETE FROM notes RETURNING text';"
    workspace.write("specs/own_notes/schema.sql", schema + tidy)
    workspace.handlers("own_notes", HANDLERS)


def token(user, **metadata):
    claims = {"iss": ISSUER, "aud": "authenticated", "sub": user, "exp": time.time() + 600}
    claims |= {"role": "service_role", "name": "O'Neil \\'; RESET ROLE; -- ü"}
    return jwt.encode(claims | {"app_metadata": {"scopes": ["own_notes"]} | metadata}, SECRET)


@pytest.fixture(scope="module")
def served(tmp_path_factory, postgres):
    site = Site(Workspace(tmp_path_factory.mktemp("project")))
    write_notes(site.workspace)
    site.deploy("own_notes")
    url = new_supabase(postgres)
    sql(url, AUTH + site.workspace.read("specs/own_notes/schema.sql"))
    sql(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET extra_float_digits = 0")
    with pgbouncer(url) as pooled:
        site.env = {
            "SKILL_OWN_NOTES__DATABASE_URL": pooled,
            "SKILLC_JWT_ISSUER": ISSUER,
            "SKILLC_JWT_SECRET": SECRET,
        }
        with site.gateway() as client:

            def post(credential, *steps, path="run"):
                url = f"/skills/own_notes/{path}"
                return client.post(url, json=steps, headers=bearer(credential))

            yield SimpleNamespace(site=site, post=post, url=url, pooled=pooled)


@pytest.fixture
def notes(served):
    sql(served.url, "TRUNCATE notes")
    return served


def add(text):
    return "add", {"text": text}


TEXTS = "texts", {}


@pytest.mark.parametrize("path", ["run", "together"])
def test_a_policy_isolates_two_users_on_one_server_connection(notes, path):
    def ask(user, *steps):
        return notes.post(token(user), *steps, path=path).json()

    def write_and_read(number):
        user = (ANA, BO)[number % 2]
        return user, ask(user, add(user), TEXTS)[1]

    with ThreadPoolExecutor(4) as pool:
        for user, seen in pool.map(write_and_read, range(12)):
            assert set(seen) == {user}
    planted = ask(BO, ("plant", {"owner": ANA}), TEXTS, ("purge", {}), TEXTS)
    assert planted == ["DatabaseError", [BO] * 6, 6, []]
    assert ask(ANA, TEXTS) == [[ANA] * 6]
    left = "SELECT current_user::text, current_setting('request.jwt.claims')"
    assert sql(notes.pooled, left) == [("postgres", "")]


def test_a_key_and_a_token_of_one_user_share_rows(notes):
    notes.post(token(ANA), add("mine"))
    with notes.site.database() as registry:
        key = keys.create(registry, ANA, ["own_notes"], claims={"app_metadata.tenant": "7"})
    found = notes.post(key, TEXTS, ("claim", {"name": "role"}), ("tenant", {})).json()
    assert found == [["mine"], ["authenticated"], [7]]


def test_claims_stay_text_and_doubles_stay_exact(notes):
    found = notes.post(token(ANA), ("claim", {"name": "name"}), ("double", {})).json()
    assert found == [["O'Neil \\'; RESET ROLE; -- ü"], [9007199254740991]]


def test_claims_are_not_in_the_text_of_any_statement(notes):
    """A server writes that text to its log, and shows it to other sessions."""
    with closing(db.connect(notes.url)) as connection:
        connection.begin(False, 5, row_security_settings("authenticated", Caller(ANA, None)))
        waiting = "state = 'idle in transaction' AND datname = current_database()"
        [(text,)] = sql(notes.url, f"SELECT query FROM pg_stat_activity WHERE {waiting}")
        assert ANA not in text
        assert connection.execute("SELECT auth.uid()::text AS id") == [{"id": ANA}]


def test_a_scratch_database_runs_the_usual_sign_up_trigger(workspace, postgres):
    trigger = """
        CREATE TABLE profiles (name text, phone text, joined timestamptz, is_guest boolean);
        CREATE FUNCTION add_profile() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO profiles VALUES (
                coalesce(new.raw_user_meta_data ->> 'name', new.raw_app_meta_data ->> 'provider'),
                new.phone, coalesce(new.email_confirmed_at, new.created_at), new.is_anonymous);
            RETURN new;
        END $$;
        CREATE TRIGGER signed_up AFTER INSERT ON auth.users
            FOR EACH ROW EXECUTE FUNCTION add_profile();
    """
    write_notes(workspace, SCHEMA + trigger)
    workspace.run("generate")
    with SkillClient("own_notes", root=workspace.root) as client:
        add_user = "INSERT INTO auth.users (id, raw_user_meta_data) VALUES (:id, :data)"
        client.sql(add_user, id=ANA, data='{"name": "Ana"}')
        found = client.sql("SELECT name, is_guest FROM profiles")
    assert found == [{"name": "Ana", "is_guest": False}]


def test_a_handler_cannot_give_a_filled_parameter(notes):
    answer = notes.post(token(ANA, tenant=7), ("me", {"who": BO}), ("me", {}), ("tenant", {}))
    assert answer.json() == ["EffectRefused", [ANA], [7]]
    assert ANA not in str(notes.site.record(answer)["actions"])


@pytest.mark.parametrize("metadata", [{}, {"tenant": None}, {"tenant": "acme"}])
@pytest.mark.parametrize("path", ["together", "listed"])
def test_a_missing_or_unfit_claim_refuses_the_call(notes, metadata, path):
    answer = notes.post(token(ANA, **metadata), add("a"), ("tenant", {}), add("b"), path=path)
    assert (answer.status_code, answer.json()["code"]) == (403, "forbidden")
    assert "claims.app_metadata.tenant" in answer.json()["detail"]
    assert bool(notes.site.record(answer)["actions"]) is (path == "together")
    assert sql(notes.url, "TABLE notes") == []


@pytest.mark.parametrize(
    ("verified", "status"), [(True, 200), ("true", 200), (False, 403), ("false", 403)]
)
def test_a_claim_that_the_token_calls_unverified_refuses_the_call(notes, verified, status):
    answer = notes.post(token(ANA, tenant=7, tenant_verified=verified), ("tenant", {}))
    assert answer.status_code == status


def test_an_operation_that_lists_only_reads_cannot_write_in_a_transaction(notes):
    notes.post(token(ANA), add("kept"))
    found = notes.post(token(ANA), ("purge", {}), ("tidy", {}), TEXTS, path="reading").json()
    assert found == ["EffectRefused", "DatabaseError", ["kept"]]


def test_a_scratch_database_applies_the_policies(workspace, postgres):
    write_notes(workspace)
    workspace.run("generate")
    assert "async def me(self) ->" in workspace.read("generated/own_notes/operations.py")
    with SkillClient("own_notes", root=workspace.root) as client:
        assert client.post("/run", json=[add("first"), TEXTS]).json() == [1, ["first"]]
        assert client.post("/listed", json=[]).status_code == 403
        client.act_as(BO)
        assert client.post("/run", json=[add("second"), TEXTS]).json() == [1, ["second"]]
        assert len(client.sql("SELECT * FROM notes")) == 2
        # The fuzzer names no caller, and gets one with every claim that a query needs.
        del client.headers["X-Skillc-Test-Caller"]
        assert client.post("/listed", json=[]).status_code == 200


async def test_start_names_what_no_policy_guards(tmp_path, postgres):
    url = new_supabase(postgres)
    views = (
        "CREATE TABLE plain (text text); CREATE VIEW owners AS TABLE notes;"
        "CREATE VIEW callers WITH (security_invoker) AS TABLE notes;"
    )
    sql(url, AUTH + SCHEMA + views)
    names = ("notes", "plain", "owners", "callers")
    queries = {name: value_query(f"SELECT text AS value FROM {name}") for name in names}
    database = {"row_security": {"role": "authenticated"}, "queries": queries}
    contract = spec_of(tmp_path, {"database": database}).contract
    resources = Resources.configured(contract, {"SKILL_NOTES__DATABASE_URL": url}, tmp_path)
    await resources.prepare()
    await resources.aclose()
    assert resources.notices == [
        f"query {name}: row-level security does not limit authenticated in {name}"
        for name in ("plain", "owners")
    ]


@pytest.mark.parametrize("change", ["DISABLE ROW LEVEL SECURITY", "OWNER TO authenticated"])
async def test_a_skill_does_not_start_if_policies_would_not_apply(tmp_path, postgres, change):
    url = new_supabase(postgres)
    sql(url, f"{AUTH}{SCHEMA} ALTER TABLE notes {change}")
    database = {"row_security": {"role": "authenticated"}, "queries": {"texts": QUERIES["texts"]}}
    contract = spec_of(tmp_path, {"database": database}).contract
    resources = Resources.configured(contract, {"SKILL_NOTES__DATABASE_URL": url}, tmp_path)
    with pytest.raises(SkillcError, match="does not limit authenticated in notes; turn it on"):
        await resources.prepare()
    await resources.aclose()


async def test_start_names_a_role_that_cannot_be_taken(tmp_path, postgres_url):
    database = {"row_security": {"role": "no one's"}, "queries": {"me": QUERIES["me"]}}
    contract = spec_of(tmp_path, {"database": database}).contract
    resources = Resources.configured(
        contract, {"SKILL_NOTES__DATABASE_URL": postgres_url}, tmp_path
    )
    with pytest.raises(SkillcError, match=r'row_security: role "no one.s" does not exist'):
        await resources.prepare()
    await resources.aclose()
