"""One skill calls another: generated, in tests, in an application and on a gateway."""

import importlib
import sys
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from skillc.checks.check.handler_types import check_types
from skillc.compiler.codegen.generate import generate
from skillc.compiler.diff import compare
from skillc.compiler.spec.code_hash import code_hash
from skillc.compiler.spec.load import load_spec
from skillc.core.contract.effects import writes_and_destroys
from skillc.core.diagnostics import DiagnosticError
from skillc.core.jsonvalue import dumps
from skillc.devserver.working_tree import WorkingTree, load_skill
from skillc.runtime import Problem
from skillc.runtime.routing import link_skills
from skillc.testing import SkillClient
from support.fuzzing import carrying, closed, document, operation
from support.gateways import Site, bearer
from support.projects import Workspace, eventually
from support.skills import generated

pytestmark = pytest.mark.slow


TEXT, NUMBER = {"type": "string"}, {"type": "number"}
ORDER = {"$ref": "#/components/schemas/Order"}
ID = [{"name": "id", "in": "path", "required": True, "schema": TEXT | {"maxLength": 8}}]
ORDERS = document(
    {
        "/orders/{id}": {
            "parameters": ID,
            "get": operation(
                "getOrder",
                {"200": carrying(ORDER), "404": {"description": "None."}},
                **{"x-effects": ["find"]},
            ),
            "delete": operation(
                "cancelOrder", security=[{"key": ["cancel"]}], **{"x-effects": ["remove"]}
            ),
        },
        "/wait": {"post": operation("wait", body=NUMBER, **{"x-effects": [], "x-timeout": 60})},
        "/other": {"post": operation("other", body={"$ref": "#/components/schemas/Other"})},
    },
    database={
        "schema": "schema.sql",
        "seed": "seed.sql",
        "queries": {
            "find": {
                "sql": "SELECT cents FROM orders WHERE id = :id",
                "params": {"id": TEXT},
                "rows": "one",
                "columns": {"cents": {"type": "integer"}},
            },
            "remove": {"sql": "DELETE FROM orders WHERE id = :id", "params": {"id": TEXT}},
        },
    },
) | {
    "components": {
        "schemas": {"Order": closed(cents={"type": "integer"}, seen_by=TEXT), "Other": closed()},
        "securitySchemes": {
            "key": {
                "type": "oauth2",
                "flows": {"implicit": {"authorizationUrl": "/a", "scopes": {"cancel": ""}}},
            }
        },
    }
}
ORDERS_HANDLERS = """
import asyncio
from generated.orders import operations

async def get_order(request, ctx):
    row = await ctx.db.find(id=request.path.id)
    return {"cents": row.cents, "seen_by": ctx.user_id} if row else operations.GetOrder404()

async def cancel_order(request, ctx):
    await ctx.db.remove(id=request.path.id)

async def wait(request, ctx):
    await asyncio.sleep(request.body)
"""
REFUNDS = document(
    {
        "/refunds/{id}": {
            "parameters": [ID[0] | {"schema": TEXT}],
            "get": operation("quote", {"200": carrying({})}, **{"x-effects": ["orders.getOrder"]}),
            "post": operation("refund", **{"x-effects": ["orders.cancelOrder"]}),
            "put": operation("unlisted", **{"x-effects": ["orders.getOrder"]}),
        },
        "/hurry": {"post": operation("hurry", **{"x-effects": ["orders.wait"], "x-timeout": 1})},
        "/many": {"post": operation("many", **{"x-effects": ["orders.wait"], "x-timeout": 60})},
    },
    skills={"orders": ["getOrder", "cancelOrder", "wait"]},
)
REFUNDS_HANDLERS = """
import asyncio
from generated.refunds import models
from generated.refunds.operations import Context, HurryRequest, ManyRequest
from generated.refunds.operations import QuoteRequest, RefundRequest, UnlistedRequest
from skillc.runtime import UpstreamRefused

async def quote(request: QuoteRequest, ctx: Context) -> object:
    try:
        order: models.OrdersOrder = await ctx.skills.orders.get_order(path={"id": request.path.id})
    except UpstreamRefused as refusal:
        if refusal.status != 404:
            raise
        return "unknown"
    return order

async def refund(request: RefundRequest, ctx: Context) -> None:
    await ctx.skills.orders.cancel_order(path={"id": request.path.id})

async def unlisted(request: UnlistedRequest, ctx: Context) -> None:
    await ctx.skills.orders.cancel_order(path={"id": request.path.id})

async def hurry(request: HurryRequest, ctx: Context) -> None:
    await ctx.skills.orders.wait(body=30)

async def many(request: ManyRequest, ctx: Context) -> None:
    await asyncio.gather(*(ctx.skills.orders.wait(body=0.02) for _ in range(5)))
"""


def write_shop(workspace):
    workspace.spec("orders", ORDERS)
    table = "CREATE TABLE orders (id TEXT PRIMARY KEY, cents INTEGER NOT NULL);"
    workspace.write("specs/orders/schema.sql", table + "INSERT INTO orders VALUES ('a', 5);")
    workspace.write("specs/orders/seed.sql", "INSERT INTO orders VALUES ('seeded', 7)")
    workspace.handlers("orders", ORDERS_HANDLERS)
    workspace.spec("refunds", REFUNDS)
    workspace.handlers("refunds", REFUNDS_HANDLERS)
    return workspace


def next_orders(version):
    """With a new property in the answer."""
    spec = deepcopy(ORDERS)
    spec["x-skill"]["version"] = version
    spec["components"]["schemas"]["Order"]["properties"]["note"] = TEXT
    return spec


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    workspace = write_shop(Workspace(tmp_path_factory.mktemp("shop")))
    assert generate(workspace.project).failed == []
    return workspace


@pytest.fixture
def refunds(shop):
    with SkillClient("refunds", root=shop.root) as client:
        yield client


def test_the_call_has_the_same_caller_and_its_own_record(refunds):
    refunds.act_as("ann")
    assert refunds.get("/refunds/seeded").json() == {"cents": 7, "seen_by": "ann"}
    inner, outer = refunds.records
    assert (inner.skill_id, inner.user_id) == ("orders", "ann")
    assert (inner.parent_call_id, outer.parent_call_id) == (outer.call_id, None)
    [action] = outer.actions
    assert (action.kind, action.name, action.writes) == ("skill", "orders.get_order", False)
    assert action.output == {"status": 200, "call_id": inner.call_id}
    assert refunds.get("/refunds/absent").json() == "unknown"


def test_the_caller_needs_the_other_skills_scopes(refunds):
    for scopes, status in ((["orders"], 403), (["orders", "orders:cancel"], 204)):
        assert refunds.skills["orders"].sql("SELECT 1 FROM orders WHERE id = 'a'")
        refunds.act_as("ann", ["refunds", *scopes])
        assert refunds.post("/refunds/a").status_code == status
    assert not refunds.skills["orders"].sql("SELECT 1 FROM orders WHERE id = 'a'")


def test_an_unlisted_or_invalid_call_is_not_made(refunds):
    assert refunds.put("/refunds/a").status_code == 500
    assert refunds.get("/refunds/much-too-long").status_code == 500
    assert [[a.outcome for a in record.actions] for record in refunds.records] == [["refused"]] * 2


def test_the_call_has_only_the_time_that_is_left(refunds):
    assert refunds.post("/hurry").json()["code"] == "timeout"
    inner, _ = refunds.records
    assert inner.status in (499, 504) and inner.duration_ms < 20_000


def test_the_client_is_typed_and_holds_only_what_is_listed(shop):
    contract = load_spec(shop.project, "refunds").contract
    assert check_types(shop.project, {"refunds": contract}) == []
    assert "Other" not in shop.read("generated/refunds/models.py")
    hints = {name: writes_and_destroys(contract, one) for name, one in contract.operations.items()}
    assert (hints["quote"], hints["refund"]) == ((False, False), (True, True))
    assert any("may now call cancelOrder" in change.message for change in compare(None, contract))


async def test_a_script_calls_a_skill_that_calls_another(shop, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    refunds = generated(shop, "refunds")
    handlers = importlib.import_module("skills.refunds.handlers")
    async with refunds.operations.Context(user_id="job") as ctx:
        reply = await refunds.wrappers.quote(handlers, ctx, path={"id": "a"})
        assert reply.body == {"cents": 5, "seen_by": "job"}
        assert (await ctx.skills.orders.get_order(path={"id": "a"})).cents == 5
    async with refunds.operations.Context(user_id="job", scopes=["refunds", "orders"]) as ctx:
        with pytest.raises(Problem, match="forbidden"):
            await refunds.wrappers.refund(handlers, ctx, path={"id": "a"})


def test_routers_are_linked_in_an_application_and_in_serve(shop, monkeypatch):
    router, app = load_skill(shop.project, "refunds"), FastAPI()
    app.include_router(router)
    with TestClient(app) as client:
        assert client.get("/refunds/a").status_code == 502
        with pytest.raises(ValueError, match="refunds calls orders"):
            link_skills(router)
        link_skills(router, load_skill(shop.project, "orders"))
        assert client.get("/refunds/a").json()["cents"] == 5
        assert client.get("/refunds/seeded").json() == "unknown"  # This is no scratch database.
    monkeypatch.delenv("SKILLC_DATABASE_URL", raising=False)
    tree = WorkingTree(shop.project, ["refunds"])
    assert list(tree.services) == ["refunds"]
    assert tree.services["refunds"].find_skill("orders").contract.skill_id == "orders"


def test_one_generate_follows_a_change_that_leaves_the_callers_version(workspace):
    project = write_shop(workspace).project
    generate(project)
    before = load_spec(project, "refunds")
    workspace.spec("orders", next_orders(2))
    generate(project)
    assert "note" in workspace.read("generated/refunds/models.py")
    assert generate(project, check=True).drift == []
    after = load_spec(project, "refunds")
    assert code_hash(project, after) == code_hash(project, before)
    assert compare(before.contract, after.contract) == []
    site = Site(workspace)
    with site.database() as db:  # The row that the earlier migration makes.
        row = ("refunds", 1, dumps(before.contract.document), code_hash(project, before), False)
        columns = "skill_id, version, schema, code_hash, active_flag"
        db.rows(f"INSERT INTO skills ({columns}) VALUES (?, ?, ?, ?, ?)", *row)
    assert site.release("refunds").version == 1


@pytest.mark.parametrize(
    ("skill", "calls", "message"),
    [
        ("orders", {"refunds": ["quote"]}, "in a cycle: refunds -> orders -> refunds"),
        ("refunds", {"refunds": ["quote"]}, "in a cycle: refunds -> refunds"),
        ("refunds", {"order": ["getOrder"]}, "no skill 'order'"),
        ("refunds", {"orders": ["getOrders"]}, "orders has no operation 'getOrders'"),
        ("refunds", {"orders": "getOrder"}, "must be"),
        ("orders", [], "the spec of orders does not load"),
    ],
)
def test_a_call_that_cannot_be_made_is_an_error_with_its_place(workspace, skill, calls, message):
    spec = {"orders": ORDERS, "refunds": REFUNDS}[skill]
    write_shop(workspace).spec(skill, spec | {"x-skill": spec["x-skill"] | {"skills": calls}})
    with pytest.raises(DiagnosticError) as raised:
        load_spec(workspace.project, "refunds")
    [found] = raised.value.diagnostics
    assert message in found.message and found.location.path == "specs/refunds/openapi.yaml"


@pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux")
def test_on_a_gateway(workspace):
    site = Site(write_shop(workspace))
    site.deploy("orders")
    site.deploy("refunds")
    key = site.key("refunds", "orders", "orders:cancel", "skillc:review")

    def deploy_orders(client, spec):
        workspace.spec("orders", spec)
        bundle = site.deploy("orders")
        eventually(
            lambda: client.get("/specs/orders.json").json()["x-skill"]["version"] == bundle.version
        )

    with site.gateway(key, "--max-calls", "2", "--max-workers", "1") as client:
        # The callers hold every slot, and their ten calls share one worker.
        with ThreadPoolExecutor(2) as pool:
            answers = pool.map(lambda _: client.post("/skills/refunds/many"), range(2))
            assert [answer.status_code for answer in answers] == [204, 204]
        only_refunds = bearer(site.key("refunds"))
        assert client.get("/skills/refunds/refunds/a", headers=only_refunds).status_code == 403
        assert client.post("/staging/refunds/1/refunds/a").status_code == 204

        workspace.handlers("orders", ORDERS_HANDLERS.replace('{"cents"', '{"note": "new", "cents"'))
        deploy_orders(client, next_orders(2))
        answer = client.get("/skills/refunds/refunds/a")
        assert answer.json() == {"cents": 5, "seen_by": "tester"}  # Staging removed nothing.
        with site.database() as db:
            query = "SELECT skill_id, version FROM skillc_calls WHERE parent_call_id = ?"
            inner = db.rows(query, answer.headers["x-call-id"])
        assert inner == [{"skill_id": "orders", "version": 2}]

        writing = next_orders(3)
        writing["paths"]["/orders/{id}"]["get"] |= {"x-writes": True, "x-effects": ["remove"]}
        deploy_orders(client, writing)
        [action] = site.record(client.get("/skills/refunds/refunds/a"))["actions"]
        assert action["outcome"] == "refused" and "now writes" in action["output"]["error"]

        # Without x-effects it may still read. Its write is refused, and is not reported as done.
        unlisted = next_orders(4)
        del unlisted["paths"]["/orders/{id}"]["get"]["x-effects"]
        removing = "if row and row.cents == 5: await ctx.db.remove(id='a')\n    return {"
        workspace.handlers("orders", ORDERS_HANDLERS.replace("return {", removing))
        deploy_orders(client, unlisted)
        assert client.get("/skills/refunds/refunds/absent").json() == "unknown"
        for _ in range(2):  # The second call still finds the row.
            assert client.get("/skills/refunds/refunds/a").status_code == 502

        # A later commit turns the calls around, while version 1 of refunds is still active.
        workspace.spec("refunds", document({"/a": {"get": operation("a")}}))
        backwards = next_orders(5)
        backwards["x-skill"]["skills"] = {"refunds": ["a"]}
        deploy_orders(client, backwards)
        [action] = site.record(client.get("/skills/refunds/refunds/a"))["actions"]
        assert action["outcome"] == "refused" and "cycle" in action["output"]["error"]
