"""`x-effects`: what is refused, and what lint, tool hints and `diff` say."""

import pytest

from skillc.compiler.diff import compare
from skillc.compiler.lint import effects, lint
from skillc.compiler.spec.load import load_spec
from skillc.core.tools.tool import all_tools
from skillc.core.wire.messages import Arguments
from skillc.effects.database.compiler import lint as queries
from skillc.runtime.effects.port import EffectRefused
from skillc.runtime.effects.resources import Resources
from support.effects import Journal, write_skill
from support.projects import Workspace

TEXT = {"type": "string"}
DONE = {"responses": {"204": {"description": "Done."}}}
QUERIES = {
    "add": {"sql": "INSERT INTO notes VALUES ('update or delete')"},
    "count": {
        "sql": "SELECT count(*) AS n FROM notes",
        "rows": "one",
        "columns": {"n": {"type": "integer"}},
    },
    "purge": {"sql": "DELETE FROM notes WHERE text IS NULL"},
}
FILES = {
    "schema.sql": "CREATE TABLE notes (text TEXT UNIQUE);",
    "billing.yaml": {
        "openapi": "3.1.0",
        "info": {"title": "Billing", "version": "1"},
        "paths": {"/invoices": {"get": DONE, "post": DONE | {"operationId": "sendInvoice"}}},
    },
}


def load(folder, listed=None, method="post", more=None, database=None, files=None, **queries):
    operation = DONE | {"operationId": "act"} | ({} if listed is None else {"x-effects": listed})
    skill = {
        "database": {"schema": "schema.sql", "queries": QUERIES | queries} | (database or {}),
        "upstreams": {
            "billing": {"spec": "billing.yaml", "operations": ["sendInvoice", "GET /invoices"]}
        },
    }
    workspace, paths = Workspace(folder), {"/act": {method: operation | (more or {})}}
    write_skill(workspace, skill, FILES | (files or {}), paths)
    return load_spec(workspace.project, "notes", validate=False)


CALLER_RULES = (queries.from_source, queries.from_ignored, queries.row_security)


def findings(spec, rules=effects.RULES + CALLER_RULES):
    return [(rule.id, finding.message) for rule in rules for finding in rule.check(spec)]


async def test_only_listed_effects_run_and_each_refusal_is_recorded(tmp_path):
    contract = load(tmp_path, ["count", "billing.GET /invoices"]).contract
    resources, journal = Resources.scratch(contract), Journal()
    session = resources.session(journal, False, contract.operations["act"])
    for kind, name, arguments in [
        ("query", "add", {}),
        ("upstream", "billing.send_invoice", Arguments()),
        ("query", "ada@example.com", {}),
    ]:
        with pytest.raises(EffectRefused, match="x-effects does not list"):
            await session.invoke(kind, name, arguments)
    await session.invoke("transaction", "begin")
    assert await session.invoke("query", "count", {}) == {"n": 0}
    await session.invoke("transaction", "commit")
    await session.invoke("upstream", "billing.get_invoices", Arguments())
    await resources.aclose()
    refused = [name for name, outcome in journal.steps if outcome == "refused"]
    assert refused == ["add", "billing.send_invoice", "<undeclared>"]
    assert len(resources.mocks["billing"].calls) == 1


async def test_an_operation_without_queries_cannot_take_the_write_lock(tmp_path):
    contract = load(tmp_path, []).contract
    session = Resources.scratch(contract).session(Journal(), False, contract.operations["act"])
    with pytest.raises(EffectRefused):
        await session.invoke("transaction", "begin")


@pytest.mark.parametrize(
    ("listed", "method", "more", "expected"),
    [
        (None, "get", {}, "destructive openWorld"),
        ([], "delete", {}, "readOnly idempotent"),
        (["count", "billing.GET /invoices"], "post", {}, "readOnly idempotent openWorld"),
        (["count", "add"], "patch", {}, ""),
        (["add"], "post", {"x-destructive": True}, "destructive"),
        (["purge"], "post", {}, "destructive"),
        (["purge"], "post", {"x-destructive": False}, ""),
        (["billing.sendInvoice"], "post", {}, "destructive openWorld"),
        (["count"], "get", {"x-writes": True}, "destructive"),
    ],
)
def test_tool_hints_follow_the_effects(tmp_path, listed, method, more, expected):
    (tool,) = all_tools(load(tmp_path, listed, method, more).contract)
    hints = [name.removesuffix("Hint") for name, value in tool.annotations.items() if value]
    assert hints == expected.split()


@pytest.mark.parametrize(
    ("sql", "is_destructive"),
    [
        ("insert into notes values (replace('a', 'a', 'b')) on conflict do nothing", False),
        ("WITH a AS (SELECT 'x') INSERT INTO notes SELECT * FROM a -- then delete", False),
        ("INSERT INTO notes VALUES ('a') ON CONFLICT (text) DO UPDATE SET text = 'b'", True),
        ("INSERT OR REPLACE INTO notes VALUES ('a')", True),
        ("WITH a AS (DELETE FROM notes RETURNING *) INSERT INTO notes SELECT * FROM a", True),
        ("CALL archive()", True),
    ],
)
def test_only_a_plain_insert_is_not_destructive(tmp_path, sql, is_destructive):
    (tool,) = all_tools(load(tmp_path, ["q"], q={"sql": sql}).contract)
    assert not tool.annotations["readOnlyHint"]
    assert tool.annotations["destructiveHint"] is is_destructive


@pytest.mark.parametrize(
    ("listed", "method", "more", "expected"),
    [
        (None, "get", {}, ["effects-listed"]),
        (["cuont", "billing.refund"], "post", {}, ["effect-unknown"] * 2),
        (["add", "billing.sendInvoice"], "get", {}, ["effect-writes"] * 2),
        (["add"], "head", {}, ["effect-writes"]),
        (["add"], "post", {"x-writes": False}, ["effect-writes"]),
        (["add", "billing.send_invoice"], "get", {"x-writes": True}, []),
        (["count", "billing.GET /invoices"], "get", {}, []),
        ([], "get", {"x-from": "user_id"}, ["from-ignored"]),
    ],
)
def test_lint(tmp_path, listed, method, more, expected):
    assert [rule for rule, _ in findings(load(tmp_path, listed, method, more))] == expected


def filled_from(source):
    return {"sql": "SELECT :who", "params": {"who": TEXT | ({"x-from": source} if source else {})}}


@pytest.mark.parametrize("source", ["user", "claims", "claims.", 5, "claims.user_metadata.tenant"])
def test_a_source_that_is_unknown_or_that_users_can_edit(tmp_path, source):
    assert [rule for rule, _ in findings(load(tmp_path, [], q=filled_from(source)))] == [
        "from-source"
    ]


@pytest.mark.parametrize(
    ("database", "sql", "message"),
    [
        ({"dialect": "portable"}, "SELECT 1", "needs PostgreSQL"),
        ({"row_security": {"role": "service_role"}}, "SELECT 1", "do not apply"),
        ({}, "SELECT set_config('ROLE', 'postgres', true)", "changes role"),
        ({}, "SELECT set_config('request.jwt.claims', '{}', true)", "changes request.jwt.claims"),
        ({}, "SELECT set_config('ro' || 'le', 'postgres', true)", "not a literal"),
    ],
)
def test_what_would_defeat_row_security(tmp_path, database, sql, message):
    database = {"row_security": {"role": "authenticated"}} | database
    ((rule, found),) = findings(load(tmp_path, [], database=database, q={"sql": sql}))
    assert rule == "row-security"
    assert message in found


def function(body):
    return f"CREATE OR REPLACE FUNCTION f() RETURNS void AS $f$ {body} $f$ LANGUAGE plpgsql;"


@pytest.mark.parametrize(
    ("sql", "schema", "named"),
    [
        ("SELECT pg_catalog.SET_CONFIG('a.b', concat('x', true), false)", "", "set_config"),
        ("SELECT set_config('a.b', 'x', true AND false)", "", "set_config"),
        ("SELECT 1 WHERE pg_try_advisory_lock_shared(1)", "", "pg_try_advisory_lock_shared"),
        ("SELECT pg_advisory_lock(1)", "", "pg_advisory_lock"),
        ("SELECT f()", function("BEGIN PERFORM set_config('a.b', 'x', false); END"), "set_config"),
        ("SELECT f()", function("BEGIN SET search_path = a; END"), "SET"),
        ("SELECT f()", function("BEGIN SET LOCAL a.b = 1; UPDATE t SET a = 1; END"), None),
        ("SELECT set_config('a.b', (ARRAY['a', 'b'])[1], TRUE)", "", None),
        ("SELECT pg_advisory_xact_lock(1), 'pg_advisory_lock(1)'", "", None),
        ("SELECT 1", "SELECT pg_catalog.set_config('search_path', '', false);", None),
    ],
)
def test_state_that_outlives_a_transaction(tmp_path, sql, schema, named):
    database, files = {"dialect": "postgres"}, {"schema.sql": FILES["schema.sql"] + ";" + schema}
    found = findings(
        load(tmp_path, [], database=database, files=files, q={"sql": sql}), queries.RULES
    )
    assert [rule for rule, _ in found] == ["query-session-state"] * bool(named)
    assert all(f"uses {named}" in message for _, message in found)


def test_state_that_would_reach_the_next_caller_is_an_error(tmp_path):
    query = {"sql": "SELECT set_config('app.tenant', 'a', false)"}
    spec = load(tmp_path, [], database={"dialect": "postgres"}, q=query)
    found = {one.rule: one.severity for one in lint(Workspace(tmp_path).project, spec, quick=True)}
    assert found["query-session-state"] == "error"


def messages(old, new):
    return [change.message for change in compare(old and old.contract, new.contract)]


def test_diff_shows_what_each_operation_gains(tmp_path):
    old = load(tmp_path, ["count", "add"])
    assert messages(old, load(tmp_path, ["add", "count"])) == []
    assert messages(old, load(tmp_path, ["purge", "count"], more={"x-destructive": False})) == [
        "review: act: x-destructive false was added",
        "review: act: may now use purge (writes, and is destructive)",
        "safe: act: may no longer use add",
    ]
    assert messages(old, load(tmp_path))[:2] == [
        "review: act: has no x-effects, so it may use every effect of the skill",
        "review: act: may now use purge (writes, and is destructive)",
    ]
    edited = load(tmp_path, ["count", "add"], add=QUERIES["purge"])
    assert "review: act: may now use add (writes, and is destructive)" in messages(old, edited)
    assert "review: act: may now use add (adds rows)" in messages(None, old)


def test_diff_shows_rows_that_no_longer_belong_to_the_caller(tmp_path):
    secured = {"row_security": {"role": "authenticated"}}
    old = load(tmp_path, database=secured, q=filled_from("user_id"))
    found = messages(old, load(tmp_path, database={"dialect": "postgres"}, q=filled_from(None)))
    assert "review: query q: who comes from the handler, and no longer from user_id" in found
    assert any("row_security role authenticated was removed" in message for message in found)
