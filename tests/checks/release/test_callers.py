"""A switch and the active skills that call the switched one."""

import pytest

from support.changes import STRING, answer, closed, content, document
from support.gateways import Site

HANDLERS = "async def find(request, ctx): ...\n"


def release_orders(site, version, path="/orders", **changes):
    operation = {
        "operationId": "find",
        "x-writes": False,
        "x-effects": [],
        "requestBody": content(closed(id=STRING)),
        "responses": {"200": answer(closed(total=STRING) | {"required": ["total"]})},
    }
    database = {"queries": {"clear": {"sql": "DELETE FROM orders WHERE id = 1"}}}
    spec = document(top={"x-skill": {"version": version, "database": database}})
    unused = {"operationId": f"unused{version}", "responses": {"204": {"description": "Done."}}}
    spec["paths"] = {path: {"post": operation | changes}, f"/v{version}": {"get": unused}}
    site.workspace.spec("orders", spec)
    site.workspace.handlers("orders", HANDLERS)
    site.release("orders", approve=True)


@pytest.fixture
def site(workspace, skillc, monkeypatch):
    """`desk` is active, and was generated from version 1 of `orders`."""
    site = Site(workspace)
    monkeypatch.setenv("SKILLC_DATABASE_URL", site.url)
    release_orders(site, 1)
    site.activate("orders", 1)
    calls = {"skills": {"orders": ["find"]}}
    workspace.spec("desk", document(top={"x-skill": calls}))
    workspace.handlers("desk", HANDLERS)
    site.deploy("desk")
    return site


def test_changes_that_a_call_tolerates_need_no_force(site, skillc):
    more = closed(total=STRING, tax=STRING, net=STRING) | {"required": ["total", "tax"]}
    release_orders(site, 2, "/moved", responses={"200": answer(more)})
    release_orders(site, 3, operationId="search", requestBody=content(closed(id=STRING, a=STRING)))
    for version in (2, 3):
        assert "break" not in skillc("activate", "orders", version).output


def test_a_version_that_breaks_a_caller_needs_force_and_a_rollback_does_not(site, skillc):
    reasons = {
        "is gone": {"path": "/moved", "operationId": "search"},
        "request body": {"requestBody": content(closed(id={"type": "integer"}))},
        "response 200": {"responses": {"200": answer(closed(sum=STRING, tax=STRING))}},
        "only read": {"x-writes": True, "x-effects": ["clear"]},
    }
    for version, (reason, changes) in enumerate(reasons.items(), 2):
        release_orders(site, version, **changes)
        refusal = skillc("activate", "orders", version, expect=1).stderr
        assert "would break desk version 1" in refusal
        assert reason in refusal
    assert "this breaks desk" in skillc("activate", "orders", 2, "--force").stdout
    skillc("activate", "orders", 1)
    assert "this breaks desk" in skillc("rollback", "orders").stdout
    assert "this breaks desk" in skillc("disable", "orders").stdout
    skillc("disable", "desk")
    assert "break" not in skillc("activate", "orders", 3).output
