"""Whose an idempotency key is, and when a retry may run: tokens, versions and rollbacks."""

import time
from secrets import token_hex
from types import SimpleNamespace

import jwt
import pytest

from support.gateways import Site, bearer
from support.projects import Workspace, eventually, free_port
from support.registries import new_supabase, plain_connection, sql

pytestmark = pytest.mark.slow


ISSUER, SECRET = "https://auth.example", "a shared secret of at least thirty-two characters"
SCHEMA = """
CREATE TABLE paid (
    n int CHECK (n > 0),
    once int UNIQUE DEFERRABLE INITIALLY DEFERRED
);
CREATE FUNCTION pay() RETURNS int LANGUAGE sql AS 'INSERT INTO paid VALUES (1) RETURNING n';
CREATE FUNCTION ring() RETURNS int LANGUAGE sql AS $$ SELECT pg_notify('till', ''); SELECT 1 $$;
"""
ONE = {"rows": "one", "columns": {"n": {"type": "integer"}}}
QUERIES = {
    "pay": {"sql": "INSERT INTO paid VALUES (1)"},
    "refused": {"sql": "INSERT INTO paid VALUES (0)"},
    "twins": {"sql": "INSERT INTO paid VALUES (1, 1), (1, 1)"},
    "unmarked": {"sql": "SELECT pay() AS n", **ONE},
    "ring": {"sql": "SELECT ring() AS n", **ONE},
    "total": {"sql": "SELECT count(*) AS n FROM paid", **ONE},
    "mine": {
        "sql": "SELECT length(:shop || :email) AS n",
        "params": {
            name: {"type": "string", "x-from": f"claims.{name}"} for name in ("shop", "email")
        },
        **ONE,
    },
}
HANDLERS = """
from contextlib import suppress

async def steps(ctx, todo):
    for step in todo:
        match step:
            case list():
                async with ctx.db.transaction():
                    await steps(ctx, step)
            case {"try": inner}:
                with suppress(Exception):
                    await steps(ctx, [inner])
            case "fail":
                raise ValueError
            case "claims" | "scopes":
                getattr(ctx, step)
            case "bank":
                await ctx.upstreams.bank.transfer()
            case _:
                await ctx.db._query(step, {})

async def plain(request, ctx):
    await steps(ctx, request.body)
    return ctx.call_id

tenant = renamed = plain
"""
# Made by a release whose rows say nothing of claims: ada's key, for the body ["pay"].
STORED = {
    "plain": """
        8299672108e28b54f6b60183dfa97e551498e24a279edd57ede13353cf2fba84
        732dbc9ee0daaefbb0d469b835d53b2a7d4f80aff330b767d086d175b0ed7fcb
        89bf6f13ee6636b8c9e7e9cc81737112e511f25c3a01af31148d2088a221386e
        aada11d286b46a3f3b54426412096e9a75ad9ff55de0ab4fc3d223""",
    "tenant": """
        26395ec70e4d3a10b85a4d683a276cd7eb4579f3664c42fd87274855c3a44126
        cf2443dfeb0342cd4d865d9d88a5c1df60b4c4d7c81e3800b00088bcc00991d3
        f6d43002c33a6f0801fcb986ed4eb55abd0967c008b6e8ed6f9f97d691e4ee24
        d4c8330e1fdca01eb7cae80935fce61515b8c988c55d75a98e651a""",
}


def write(workspace, skill, version=1, name="plain", parameter="id", **database):
    anything = {"content": {"application/json": {"schema": {}}}}

    def post(name, effects, **more):
        answers = {"200": {"description": "Done.", **anything}}
        declared = {"x-idempotent": True, "x-timeout": 60, "x-effects": effects, **more}
        return {
            "post": {"operationId": name, "requestBody": anything, "responses": answers} | declared
        }

    effects = [*QUERIES.keys() - {"mine"}, "bank.transfer"]
    in_path = [{"name": parameter, "in": "path", "required": True, "schema": {"type": "string"}}]
    paths = {"/plain": post(name, effects), "/tenant": post("tenant", ["pay", "mine"])}
    if skill == "moved":
        paths = {f"/{{{parameter}}}": post(name, effects, parameters=in_path)}
    declared = {
        "version": version,
        "database": {"dialect": "postgres", "schema": "schema.sql", "queries": QUERIES, **database},
        "upstreams": {"bank": {"spec": "bank.json", "operations": ["transfer"]}},
    }
    head = {"openapi": "3.1.0", "info": {"title": "Till", "version": "1"}}
    transfer = {"operationId": "transfer", "responses": {"204": {"description": "Done."}}}
    workspace.write(f"specs/{skill}/bank.json", head | {"paths": {"/": {"post": transfer}}})
    workspace.write(f"specs/{skill}/schema.sql", SCHEMA)
    workspace.spec(skill, head | {"x-skill": declared, "paths": paths})
    workspace.handlers(skill, HANDLERS)


@pytest.fixture(scope="module")
def served(tmp_path_factory, postgres):
    site, url = Site(Workspace(tmp_path_factory.mktemp("project"))), new_supabase(postgres)
    sql(url, SCHEMA)
    site.env = {
        "SKILLC_JWT_ISSUER": ISSUER,
        "SKILLC_JWT_SECRET": SECRET,
        "SKILLC_JWT_AUDIENCE": "till",
        "SKILLC_JWT_SCOPES_CLAIM": "scope",
    }
    guarded = {"row_security": {"role": "authenticated"}}
    for skill, database in (("till", {}), ("moved", {}), ("guarded", guarded)):
        write(site.workspace, skill, **database)
        site.deploy(skill)
        site.env[f"SKILL_{skill.upper()}__DATABASE_URL"] = url
        site.env[f"SKILL_{skill.upper()}__BANK__URL"] = f"http://127.0.0.1:{free_port()}"
    with site.gateway() as client:
        yield SimpleNamespace(site=site, client=client, url=url)


@pytest.fixture
def till(served):
    """Each call has a newly issued token, and the same idempotency key."""
    sql(served.url, "TRUNCATE paid")
    once = token_hex(8)

    def post(path, *steps, key=once, **claims):
        issued = {"iss": ISSUER, "aud": "till", "sub": "ada", "scope": "till moved guarded"}
        issued |= {"exp": time.time() + 600, "jti": token_hex(8), "session_id": token_hex(8)}
        issued |= {"shop": "acme", "email": "ada@example.com"}
        headers = bearer(jwt.encode(issued | claims, SECRET)) | {"Idempotency-Key": key}
        answer = served.client.post(f"/skills/{path}", json=steps, headers=headers)
        return answer.json() if answer.status_code == 200 else answer.json()["code"]

    def rows():
        return len(sql(served.url, "TABLE paid"))

    return SimpleNamespace(post=post, rows=rows, **vars(served))


def test_each_tenant_that_x_from_names_has_its_own_key(till):
    def round_of_calls():
        return [till.post("till/tenant", "pay", shop=name) for name in ("a", "b", "c")]

    first = round_of_calls()
    assert len(set(first)) == 3
    assert round_of_calls() == first
    assert till.post("till/tenant", "pay", shop=None) == "forbidden"
    sql(till.site.url, f"DELETE FROM skillc_idempotency WHERE call_id = '{first[0]}'")
    assert [till.post("till/tenant", "pay", shop="c") for _ in range(2)] == [first[2]] * 2
    assert till.rows() == 3


@pytest.mark.parametrize("name", ["org_id", "custom:tenantId", "app_metadata"])
def test_a_claim_with_a_usual_name_for_a_tenant_needs_no_x_from(till, name):
    def post(value):
        claim = {"tenant_id": value} if name == "app_metadata" else value
        return till.post("guarded/plain", "pay", **{name: claim})

    first, second = post("a"), post("b")
    assert [post("a"), post("b"), post(None)] == [first, second, "outcome_unknown"]
    assert till.rows() == 2


@pytest.mark.parametrize(
    ("path", "steps", "changed", "is_given"),
    [
        ("till/plain", [], {"shop": "b", "unheard_of": 1}, True),
        ("till/tenant", ["mine"], {"unheard_of": 1}, True),
        ("till/tenant", ["mine"], {"email": "new@example.com"}, False),
        ("till/plain", ["claims"], {"scope": "guarded moved till", "uti": "x"}, True),
        ("till/plain", ["claims"], {"shop": "b"}, False),
        ("till/plain", ["scopes"], {"scope": "till"}, False),
        ("guarded/plain", [], {"user_metadata": {"theme": "dark"}}, True),
        ("guarded/plain", [], {"shop": "b"}, False),
    ],
)
def test_other_claims_withhold_an_answer_that_used_them(till, path, steps, changed, is_given):
    first = till.post(path, "pay", *steps)
    assert till.post(path, "pay", *steps, **changed) == (first if is_given else "outcome_unknown")
    assert till.post(path, "pay", *steps) == first
    assert till.rows() == 1


@pytest.mark.parametrize(("name", "expected"), [("plain", 1), ("tenant", "outcome_unknown")])
def test_a_key_stored_without_claims_never_runs_again(till, name, expected):
    key_hash, request_hash, *answer = STORED[name].split()
    sql(
        till.site.url,
        "INSERT INTO skillc_idempotency (key_hash, request_hash, call_id, running_until, "
        f"expires_at, answer) VALUES ('{key_hash}', '{request_hash}', 'c', '2000', '9999', "
        f"x'{''.join(answer)}')",
    )
    assert till.post(f"till/{name}", "pay", key=f"stored-{name}") == expected
    assert till.post(f"till/{name}", key=f"stored-{name}") == "idempotency_key_reused"
    assert till.rows() == 0


def test_a_retry_survives_new_names_for_the_operation_and_its_path_parameter(till):
    first = till.post("moved/7", "pay")
    write(till.site.workspace, "moved", 2, "renamed", "number")
    till.site.deploy("moved")
    eventually(lambda: "moved: serving v2" in till.client.console.read_text())
    assert till.post("moved/7", "pay") == first
    assert till.post("moved/8", "pay") == "idempotency_key_reused"
    assert till.rows() == 1


@pytest.mark.parametrize(
    ("steps", "kept"),
    [
        ([["pay", "fail"]], 0),
        ([[["pay"], "fail"]], 0),
        ([[{"try": ["pay", "fail"]}], "fail"], 0),
        (["refused"], 0),
        (["twins"], 0),
        ([["twins"]], 0),
        ([{"try": "bank"}, "fail"], 0),
        ([["unmarked"], "fail"], 0),
        (["pay", "refused"], 1),
        ([["pay"], ["pay", "fail"]], 1),
        ([[["pay"], {"try": ["pay", "fail"]}], "fail"], 1),
        ([["total", "pay", {"try": "unmarked"}, "total", "pay"], "fail"], 2),
    ],
    ids=str,
)
def test_a_failed_call_runs_again_only_if_it_left_no_change(till, steps, kept):
    outcomes = [till.post("till/plain", *steps) for _ in range(2)]
    assert outcomes == ["handler_failed", "outcome_unknown" if kept else "handler_failed"]
    assert till.rows() == kept


def test_a_read_sends_no_notification(till):
    with plain_connection(till.url) as listener:
        listener.execute("LISTEN till")
        till.post("till/plain", "ring", ["ring"])
        sql(till.url, "NOTIFY till, 'last'")
        assert next(listener.notifies(timeout=30)).payload == "last"
