"""Shadow runs on a real gateway."""

import re
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from types import SimpleNamespace

import pytest

from skillc.core.jsonvalue import dumps
from skillc.registry import shadows
from support.fuzzing import carrying, closed, document, operation
from support.gateways import Site, supabase_site
from support.invoices import INVOICES, TOKEN, billing_service, new_invoice
from support.projects import Workspace, eventually
from support.registries import sql

pytestmark = pytest.mark.slow


def start(site, client, skill, version, **options):
    def starts():
        return client.console.read_text().count(f"{skill}: repeating live calls on v{version}")

    before = starts()
    with site.database() as db:
        shadows.start(db, skill, version, "ana", **options)
    eventually(lambda: starts() > before)


def results(site, skill, calls):
    def reported():
        with site.database() as db:
            found = shadows.runs(db, skill)[0].results
        return found.compared + found.skipped >= calls and found

    return eventually(reported)


def test_a_planted_rounding_change_is_found_and_an_unchanged_version_is_clean(workspace, postgres):
    site = supabase_site(workspace, postgres)
    site.copy_example("create_invoice")
    live = site.deploy("create_invoice").version
    spec, money = "specs/create_invoice/openapi.yaml", "src/skills/create_invoice/money.py"

    def release(version):
        text = re.sub(r"(?m)^  version: \d+$", f"  version: {version}", workspace.read(spec))
        workspace.write(spec, text)
        return site.release("create_invoice").version

    unchanged = release(live + 1)
    workspace.write(money, workspace.read(money).replace("rate + 50)", "rate + 49)"))
    rounds_down = release(live + 2)
    data = postgres.create_database()
    sql(data, workspace.read("specs/create_invoice/schema.sql"))

    def traffic(client, label):
        # Only the first has half a cent of VAT.
        for number, price in enumerate((0.5, 1, 19.99)):
            line = {"description": "Tea", "quantity": 1, "unit_price": price, "vat_rate": 19}
            sent = {
                "json": new_invoice(lines=[line]),
                "headers": {"Idempotency-Key": label % number},
            }
            invoice = client.post(INVOICES, **sent).json()
            assert invoice["api_status"] == "accepted"
        assert client.post(INVOICES, **sent).json() == invoice
        assert client.get(f"{INVOICES}/{invoice['invoice_id']}").json() == invoice
        assert client.post(INVOICES, json={}).status_code == 422
        return results(site, "create_invoice", 6)

    with billing_service() as billing:
        site.env |= {
            "SKILL_CREATE_INVOICE__DATABASE_URL": data,
            "SKILL_CREATE_INVOICE__BILLING__URL": billing.url,
            "SKILL_CREATE_INVOICE__BILLING__SECRET": TOKEN,
        }
        with site.gateway(site.key("create_invoice")) as client:
            start(site, client, "create_invoice", unchanged)
            assert traffic(client, "unchanged-%d").summary == "6 calls; none differ"
            start(site, client, "create_invoice", rounds_down)
            found = traffic(client, "rounding-%d")
        assert len(billing.received_keys) == 6

    assert sql(data, "SELECT last_number FROM invoice_numbers") == [(6,)]
    assert sql(data, "SELECT gross_cents FROM invoices ORDER BY 1")[:3] == [(60,), (60,), (119,)]
    assert sql(site.url, "SELECT version, count(*) FROM skillc_calls GROUP BY 1") == [(live, 12)]
    assert (found.compared, found.differing) == (6, 1)
    review = workspace.run("approve", "create_invoice", rounds_down, "--by", "bo", "--dry-run")
    for phrase in ("`/body/vat_total`", "`/body/vat/*/vat`", "in `add_invoice`'s `gross_cents`"):
        assert phrase in found.summary
    assert found.summary in review.stdout
    assert "add_line" not in found.summary


TEXT, INTEGER = {"type": "string", "maxLength": 99}, {"type": "integer"}
PUBLIC = INTEGER | {"x-pii": False}
DATABASE = {
    "schema": "schema.sql",
    "queries": {
        "add": {"sql": "INSERT INTO notes VALUES (:text)", "params": {"text": TEXT}},
        "clear": {"sql": "DELETE FROM notes"},
        "tidy": {"sql": "DELETE FROM notes WHERE text = 'old'"},
        "total": {
            "sql": "SELECT count(*) AS n FROM notes",
            "rows": "one",
            "columns": {"n": INTEGER},
        },
        "rate": {"sql": "SELECT 19 AS n", "rows": "one", "columns": {"n": INTEGER}},
    },
}
ANSWER = {"type": "object", "properties": {"n": PUBLIC, "secret": INTEGER, "by_name": {}}}
LIMITED = {"x-rate-limit": "2/hour", "x-idempotent": True}
NOTES = document(
    {
        "/run": {"post": operation("run", {"200": carrying(ANSWER)}, body=closed(case=TEXT))},
        "/limited": {"post": operation("limited", **LIMITED)},
        "/gone": {"post": operation("gone")},
    },
    database=DATABASE,
    skills={"counter": ["bump"]},
)
HANDLERS = """
import asyncio

async def gone(request, ctx):
    pass

async def limited(request, ctx):
    await ctx.db.add(text="limited")

async def run(request, ctx):
    case = request.body.case
    if case == "same":
        before = await ctx.db.total()
        await ctx.db.add(text=f"{ctx.now} {ctx.new_uuid()}")
        await ctx.skills.counter.bump()
        seen = [ctx.call_id, ctx.read_only, str(ctx.new_uuid()), ctx.now.isoformat()]
        return {"n": (await ctx.db.total()).n - before.n, "by_name": seen}
    if case == "values":
        return {"n": int(NEW), "secret": 424242 + NEW, "by_name": {"ada@example.com": NEW}}
    if case == "other_sql":
        await ctx.db.tidy()
        return {"n": (await ctx.db.rate()).n}
    if case == "other_writes":
        await (ctx.db.clear() if NEW else ctx.db.add(text="ada@example.com"))
        for _ in range(1 + NEW):
            await ctx.skills.counter.bump()
    if case == "rollback":
        try:
            async with ctx.db.transaction():
                await ctx.db.add(text="kept")
                1 / (1 - NEW)
        except ZeroDivisionError:
            pass
    if case == "crash" and NEW:
        raise KeyError("ada@example.com")
    if case == "large":
        return {"by_name": list(range(30_000))}
    if case == "slow" and not NEW:
        await asyncio.sleep(1)
    if case == "stuck" and NEW:
        await asyncio.sleep(600)
    return {}
"""
COUNTER = document(
    {"/bump": {"post": operation("bump", **{"x-effects": ["add"]})}}, database=DATABASE
)


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    """Version 1 is live. Version 2 differs in most cases, and version 3 cannot be imported."""
    site = Site(workspace := Workspace(tmp_path_factory.mktemp("project")))
    for skill in ("notes", "counter"):
        workspace.write(f"specs/{skill}/schema.sql", "CREATE TABLE notes (text TEXT);")
    workspace.spec("counter", COUNTER)
    workspace.handlers("counter", "async def bump(request, ctx):\n    await ctx.db.add(text='')")
    workspace.spec("notes", NOTES)
    workspace.handlers("notes", f"NEW = False\n{HANDLERS}")
    site.deploy("counter")
    site.deploy("notes")
    changed = deepcopy(NOTES)
    del changed["paths"]["/gone"]
    queries = changed["x-skill"]["database"]["queries"]
    queries["rate"]["sql"] = "SELECT 7 AS n"
    queries["tidy"]["sql"] = "DELETE FROM notes"
    queries["total"]["columns"] = {"n": INTEGER | {"description": "Only a description."}}
    answer = changed["paths"]["/run"]["post"]["responses"]["200"]["content"]["application/json"]
    answer["schema"]["properties"]["secret"] = PUBLIC
    for version, handlers in [(2, f"NEW = True\n{HANDLERS}"), (3, "1 / 0")]:
        changed["x-skill"]["version"] = version
        workspace.spec("notes", changed)
        workspace.handlers("notes", handlers)
        site.release("notes")

    def rows(skill):
        folder = workspace.root.with_name(f"{workspace.root.name}-run")
        return len(sql(f"sqlite:///{folder}/.skillc/data/{skill}.sqlite3", "SELECT 1 FROM notes"))

    with site.gateway(site.key("notes", "counter"), "--max-calls", "8") as client:

        def run(case):
            answer = client.post("/skills/notes/run", json={"case": case})
            assert answer.status_code == 200
            return answer

        yield SimpleNamespace(site=site, client=client, run=run, rows=rows)


@pytest.fixture
def shadowed(notes):
    start(notes.site, notes.client, "notes", 2)
    return notes


def test_equal_effects_times_and_ids_come_from_the_live_call(shadowed):
    before = shadowed.rows("notes"), shadowed.rows("counter")
    first, second = (shadowed.run("same").json() for _ in range(2))
    assert results(shadowed.site, "notes", 2).summary == "2 calls; none differ"
    assert (shadowed.rows("notes"), shadowed.rows("counter")) == (before[0] + 2, before[1] + 2)
    assert first["n"] == 1
    assert first["by_name"][2] != second["by_name"][2]


def test_every_kind_of_difference_is_found_masked_and_without_effect(shadowed):
    site, before = shadowed.site, (shadowed.rows("notes"), shadowed.rows("counter"))
    [(logged,)] = sql(site.url, "SELECT count(*) FROM skillc_calls")
    for case in ("values", "other_sql", "other_writes", "rollback", "crash", "large"):
        shadowed.run(case)
    assert shadowed.client.post("/skills/notes/gone").status_code == 204
    found = results(site, "notes", 7)
    assert (found.compared, found.differing, found.skipped) == (6, 6, 1)
    assert {str(one): calls for one, calls in found.differences.items()} == {
        "at `/body/n`": 2,
        "at `/body/secret`": 1,
        "at `/body/by_name/<key:15>`": 1,
        "in `tidy`'s definition": 1,
        "by adding `clear`": 1,
        "by adding `counter.bump`": 1,
        "by dropping `add`": 2,
        "in status (200 to 500 handler_failed)": 1,
        "in status (204 to 404 not_found)": 1,
    }
    shown = [(one["live"], one["candidate"]) for one in found.examples[0]["differences"]]
    assert shown[:2] == [(0, 1), ("<integer>", "<integer>")]
    stored = dumps(found.as_json())
    assert "KeyError" in stored
    assert "example.com" not in stored + shadowed.client.console.read_text()
    assert (shadowed.rows("notes"), shadowed.rows("counter")) == (before[0] + 2, before[1] + 1)
    assert sql(site.url, "SELECT count(*) FROM skillc_calls") == [(logged + 8,)]


def test_limits_and_idempotency_keys_count_only_live_calls(shadowed):
    def post(**headers):
        return shadowed.client.post("/skills/notes/limited", headers=headers).status_code

    key = {"Idempotency-Key": "k"}
    assert post(**key) == 204
    assert results(shadowed.site, "notes", 1).summary == "1 call; none differ"
    assert [post(**key), post(), post()] == [204, 204, 429]
    shadowed.run("nothing")
    assert results(shadowed.site, "notes", 3).summary == "3 calls; none differ"
    assert sql(shadowed.site.url, "SELECT count(*) FROM skillc_rate_limits") == [(2,)]


def test_a_stuck_candidate_holds_up_no_live_call_and_can_be_stopped(shadowed):
    for _ in range(110):
        shadowed.run("stuck")
    assert results(shadowed.site, "notes", 1).skipped
    shadowed.site.workspace.run("shadow", "notes", "--stop")
    found = results(shadowed.site, "notes", 110)
    assert (found.compared, found.skipped) == (0, 110)


def test_calls_are_skipped_while_most_slots_are_taken(shadowed):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(shadowed.run, ["slow"] * 6))
    found = results(shadowed.site, "notes", 6)
    assert found.skipped
    assert found.compared


def test_only_the_chosen_share_is_repeated(notes):
    start(notes.site, notes.client, "notes", 2, percent=50)
    for _ in range(60):
        notes.run("nothing")
    with notes.site.database() as db:
        first = shadows.current(db, "notes").run_id
    start(notes.site, notes.client, "notes", 2)
    with notes.site.database() as db:
        [found] = [run.results for run in shadows.runs(db, "notes") if run.run_id == first]
    assert 8 < found.compared + found.skipped < 52


def test_a_candidate_that_does_not_start_is_reported(notes):
    def shown():
        with notes.site.database() as db:
            return shadows.current(db, "notes").results.errors

    notes.site.workspace.run("shadow", "notes", 3)
    assert "ZeroDivisionError" in eventually(shown)[0]
    notes.run("nothing")
