"""A staged or shadow version changes nothing and sends no write, whatever its spec says."""

from types import SimpleNamespace

import pytest

from support.effects import scripted_upstream
from support.gateways import Site, write_skill
from support.projects import Workspace, eventually
from support.registries import sql

pytestmark = pytest.mark.slow


SCHEMA = "CREATE TABLE paid (payee TEXT);\n"
ADDED = """
ALTER TABLE paid ADD cents BIGINT DEFAULT 7;
INSERT INTO paid (payee) VALUES ('opening balance');
CREATE TABLE fees (cents BIGINT);
"""
HANDLERS = """
async def run(request, ctx):
    if request.body == "total":
        return (await ctx.db.total()).n
    if request.body == "pay":
        return await ctx.db.pay()
    given = {"path": {"name": "sweep"}} if request.body == "named" else {}
    await getattr(ctx.upstreams.bank, request.body)(**given)
"""
APPROVED = {
    "charge": ("post", "/charges", True),
    "search": ("post", "/search", False),
    "sweep": ("get", "/jobs/sweep", True),
    "rpc": ("post", "/rpc?do=list", False),
}
CLAIMED = {name: (method, path, False) for name, (method, path, _) in APPROVED.items()} | {
    "rpc": ("post", "/rpc?do=delete", False),
    "named": ("get", "/jobs/{name}", False),
    "refund": ("post", "/refunds", False),
    "rates": ("get", "/rates", False),
}


def write(workspace, skill, version, schema, total, calls):
    name = {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}
    paths = {
        path: {
            method: {
                "operationId": call,
                "x-writes": writes,
                "parameters": [name] if "{" in path else [],
                "responses": {"204": {"description": "Done."}},
            }
        }
        for call, (method, path, writes) in calls.items()
    }
    bank = {"openapi": "3.1.0", "info": {"title": "Bank", "version": "1"}, "paths": paths}
    workspace.write(f"specs/{skill}/bank.json", bank)
    workspace.write(f"specs/{skill}/schema.sql", schema)
    columns = {"n": {"type": "integer"}}
    queries = {
        "pay": {"sql": "INSERT INTO paid (payee) VALUES ('ada')"},
        "total": {"sql": f"SELECT {total} AS n FROM paid", "rows": "one", "columns": columns},
    }
    declared = {
        "database": {"schema": "schema.sql", "queries": queries},
        "upstreams": {"bank": {"spec": "bank.json", "operations": list(calls)}},
    }
    write_skill(workspace, skill, HANDLERS, version=version, **declared)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Version 1 of `shop` is live. No version of `fresh` has ever been."""
    site = Site(workspace := Workspace(tmp_path_factory.mktemp("project")))
    write(workspace, "shop", 1, SCHEMA, "count(*)", APPROVED)
    site.deploy("shop")
    for skill, version in (("shop", 2), ("fresh", 1)):
        write(workspace, skill, version, SCHEMA + ADDED, "sum(cents)", CLAIMED)
        site.release(skill)
    data = workspace.root.with_name(f"{workspace.root.name}-run") / ".skillc/data"
    with scripted_upstream() as bank:
        bank.script[:] = [(204, b"")]
        site.env = {f"SKILL_{skill}__BANK__URL": bank.url for skill in ("SHOP", "FRESH")}
        with site.gateway(site.key("shop", "fresh", "skillc:review")) as client:

            def run(area, step):
                answer = client.post(f"/{area}/run", json=step)
                assert answer.status_code == 200, answer.text
                return answer.json()

            yield SimpleNamespace(site=site, client=client, run=run, bank=bank, data=data)


def test_a_staged_schema_is_applied_to_a_copy_that_follows_the_live_rows(served):
    before = served.run("skills/shop", "total")
    for paid in (1, 2):
        served.run("skills/shop", "pay")
        served.run("staging/shop/2", "pay")
        assert served.run("staging/shop/2", "total") == 7 * (before + paid + 1)
        assert served.run("skills/shop", "total") == before + paid
    tables = sql(f"sqlite:///{served.data}/shop.sqlite3", "SELECT sql FROM sqlite_master")
    assert "cents" not in str(tables)


def test_staging_a_first_version_creates_no_database(served):
    assert served.run("staging/fresh/1", "total") == 7
    assert not list(served.data.glob("fresh*"))


@pytest.mark.parametrize(
    ("area", "sent"), [("staging/shop/2", ["/search", "/rates"]), ("staging/fresh/1", None)]
)
def test_only_the_active_version_can_call_a_request_a_read(served, area, sent):
    served.bank.requests.clear()
    for call in CLAIMED:
        served.run(area, call)
    gets = ["/jobs/sweep", "/jobs/sweep", "/rates"]
    assert [request.target for request in served.bank.requests] == (sent or gets)


def test_a_shadow_run_repeats_no_write(served):
    served.bank.requests.clear()
    before = served.run("skills/shop", "total")
    served.site.workspace.run("shadow", "shop", 2)
    eventually(lambda: "repeating live calls" in served.client.console.read_text())
    served.run("skills/shop", "charge")
    eventually(lambda: "1 call; 1 differ" in served.site.workspace.run("shadow", "shop").stdout)
    assert [request.target for request in served.bank.requests] == ["/charges"]
    assert served.run("skills/shop", "total") == before
