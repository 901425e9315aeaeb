"""The official MCP client against `gateway`, `serve` and `skillc mcp`."""

import asyncio
import json
import subprocess
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from skillc.compiler.codegen.generate import generate
from support.agents import deployment, logged, text_of, write_probe
from support.gateways import bearer
from support.invoices import new_invoice
from support.projects import SKILLC

pytestmark = pytest.mark.slow


NEW_RUN = {"event": "signup", "expected_subject": "Confirm", "link_host": "shop.example"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with deployment(tmp_path_factory.mktemp("mcp")) as site:
        write_probe(site.workspace, version=2)
        site.release("probe", approve=True)
        assert not generate(site.workspace.project, ["email_test", "probe"]).failed
        # The gateway imports the MCP SDK at its first request. On a busy machine that can outlast
        # the 10 seconds that a client waits for discovery before it falls back to an old revision.
        ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
        headers = bearer(site.key("probe")) | {"Accept": "application/json, text/event-stream"}
        assert site.client.post("/mcp", json=ping, headers=headers).json()["result"] == {}
        yield site


@asynccontextmanager
async def over_http(address, key=None, **options):
    async with (
        httpx2.AsyncClient(headers=bearer(key) if key else {}, trust_env=False, timeout=60) as http,
        Client(streamable_http_client(f"{address}/mcp", http_client=http), **options) as client,
    ):
        yield client


def over_stdio(site, *arguments, key="", **options):
    command, *first = SKILLC
    env = site.workspace.env | {"SKILLC_TOKEN": key}
    parameters = StdioServerParameters(command=command, args=[*first, "mcp", *arguments], env=env)
    return Client(parameters, **options)


async def names(client):
    return {tool.name for tool in (await client.list_tools()).tools}


async def version(client):
    return (await client.call_tool("probe__version")).structured_content["result"]


async def use_both_skills(client, site, user):
    lines = [{"description": "Kabel", "quantity": 1, "unit_price": 19.99, "vat_rate": 19}]
    invoice = await client.call_tool("create_invoice__createInvoice", new_invoice(lines=lines))
    assert invoice.structured_content == text_of(invoice)
    assert invoice.structured_content["gross_total"] == 23.79
    run = (await client.call_tool("email_test__createRun", NEW_RUN)).structured_content
    seen = await client.call_tool("email_test__observeRun", {"run_id": run["run_id"]})
    assert seen.structured_content["status"] == "pending"
    calls = [("create_invoice", 201), ("create_run", 201), ("observe_run", 200)]
    assert logged(site, user) == calls
    listed = await names(client)
    assert {"create_invoice__getInvoice", "email_test__getRun"} <= listed
    assert "email_test__revealLink" not in listed


async def follows_a_rollback(client, site, changed):
    site.activate("probe", 2)
    await asyncio.wait_for(changed(), 60)
    assert "probe__added" in await names(client) and await version(client) == 2
    await asyncio.to_thread(site.workspace.run, "rollback", "probe")
    await asyncio.wait_for(changed(), 60)
    assert "probe__added" not in await names(client) and await version(client) == 1


async def test_a_gateway_over_http(site):
    async with over_http(site.address, site.key(*site.skills, user="http")) as client:
        assert client.protocol_version == "2026-07-28"
        await use_both_skills(client, site, "http")
        async with client.listen(tools_list_changed=True) as events:
            await follows_a_rollback(client, site, lambda: anext(events))


async def test_a_gateway_over_stdio_with_an_older_client(site):
    messages = asyncio.Queue()
    key = site.key(*site.skills, user="relayed")
    options = {"mode": "legacy", "message_handler": messages.put}
    async with over_stdio(site, "--url", site.address, key=key, **options) as client:
        await use_both_skills(client, site, "relayed")
        await follows_a_rollback(client, site, messages.get)
        with pytest.raises(MCPError, match="Unknown tool: probe__hidden"):
            await client.call_tool("probe__hidden")


async def test_the_working_tree_over_stdio_while_a_handler_prints(site):
    strays = asyncio.Queue()
    arguments = ("--user", "desk", "--project", str(site.workspace.root))
    # With the revision named, the client sends no probe that a slow start could outlast.
    options = {"mode": "2026-07-28", "message_handler": strays.put}
    async with over_stdio(site, *arguments, **options) as client:
        await use_both_skills(client, site, "desk")
        assert not (await client.call_tool("probe__echo", {"path_id": "a", "id": 1})).is_error
    assert strays.empty()


def test_requests_are_answered_after_the_input_has_ended(site):
    hello = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "pipe", "version": "1"},
    }
    requests = [("initialize", hello), ("tools/call", {"name": "probe__version"})]
    lines = [
        json.dumps({"jsonrpc": "2.0", "id": n, "method": m, "params": p})
        for n, (m, p) in enumerate(requests)
    ]
    printed = subprocess.check_output(
        [*SKILLC, "mcp", "probe"],
        input="\nnot json\n".join(lines),
        text=True,
        cwd=site.workspace.root,
        env=site.workspace.env,
    )
    answers = [json.loads(line) for line in printed.splitlines()]
    assert answers[-1]["result"]["structuredContent"] == {"result": 2}


async def test_the_working_tree_over_http_with_an_older_client(site):
    with site.workspace.serving("serve", "--user", "developer") as server:
        async with over_http(str(server.base_url), mode="legacy") as client:
            await use_both_skills(client, site, "developer")
            assert "probe__admin" in await names(client)


async def test_a_caller_sees_and_calls_only_what_it_may(site):
    async with over_http(site.address, site.key("probe", user="narrow")) as client:
        assert await names(client) == {"probe__echo", "probe__version", "probe__upload"}
        for name in ("probe__hidden", "probe__admin", "create_invoice__getInvoice", "nothing"):
            with pytest.raises(MCPError, match=f"^Unknown tool: {name}$") as refusal:
                await client.call_tool(name)
            assert refusal.value.code == -32602
    attempts = [("hidden", 403), ("admin", 403), ("get_invoice", 403), (None, 404)]
    assert logged(site, "narrow") == attempts
    async with over_http(site.address, site.key("probe", "probe:admin")) as client:
        result = await client.call_tool("probe__admin")
        assert (result.is_error, result.structured_content) == (False, {})


async def test_arguments_reach_their_places_and_errors_say_what_to_fix(site):
    async with over_http(site.address, site.key("probe")) as client:
        given = {"path_id": "a/b", "query_id": "q", "id": 1, "note": None, "X-Trace": "t"}
        assert (await client.call_tool("probe__echo", given)).structured_content == {
            "body": {"id": 1, "note": None},
            "path": {"id": "a/b"},
            "query": {"id": "q"},
            "headers": {"X-Trace": "t"},
            "cookies": {},
        }
        uploaded = await client.call_tool("probe__upload", {"body": "AP8="})
        assert uploaded.structured_content == {"bytes": [0, 255]}

        wrong = await client.call_tool("probe__echo", {"query_id": 5, "id": 0, "urgnt": True})
        assert wrong.is_error and wrong.structured_content is None
        assert {error["location"]: error["message"] for error in text_of(wrong)["errors"]} == {
            "/path_id": "is required",
            "/query_id": "must be of type string, not integer",
            "/id": "must be at least 1",
            "/urgnt": "is not an allowed property; did you mean 'urgent'?",
        }
        unknown = await client.call_tool("probe__upload", {"bodi": ""})
        assert "did you mean 'body'?" in unknown.content[0].text
        taken = await client.call_tool("probe__echo", {"path_id": "a", "id": 409})
        assert taken.is_error and text_of(taken)["body"] == {"why": "taken"}


def post(site, key, members, **headers):
    """Members of the body as text, which no client would write."""
    params = f'{{"name": "probe__echo", "arguments": {{"path_id": "a", "id": 1, {members}}}}}'
    message = f'{{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {params}}}'
    headers |= {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    return site.client.post("/mcp", content=message, headers=headers | bearer(key))


@pytest.mark.parametrize(
    ("members", "status"),
    [
        ('"amount": 12345678901234567890.12', 200),
        ('"amount": 0.010000000000000000001', 422),
        ('"amount": NaN', 400),
        ('"id": 2', 400),
        ('"extra": {"a": [[1]]}', 200),
        ('"extra": {"a": [[[[1]]]]}', 400),
        (f'"note": "{"ä" * 900}"', 200),
        (f'"note": "{"ä" * 1000}"', 413),
    ],
    ids=range(8),
)
def test_a_body_is_validated_as_it_is_over_http(site, request, members, status):
    key = site.key("probe", user=request.node.name)
    headers = bearer(key) | {"Content-Type": "application/json"}
    site.client.post("/skills/probe/things/a", content=f'{{"id": 1, {members}}}', headers=headers)
    result = post(site, key, members).json()["result"]
    assert logged(site, request.node.name) == [("echo", status)] * 2
    assert result["isError"] == (status != 200)
    assert status != 200 or members.replace(" ", "") in result["content"][0]["text"]


def test_refusals_before_any_tool(site):
    key = site.key("probe", user="refused")
    assert post(site, "wrong", '"urgent": true').json()["code"] == "unauthenticated"
    assert post(site, key, '"urgent": true', Origin="https://other.example").status_code == 403
    assert post(site, key, f'"note": "{"x" * 3_400_000}"').status_code == 413
    assert post(site, key, "{").json()["error"]["code"] == -32700
    assert logged(site, "refused") == [(None, 403), (None, 413), (None, 400)]
    assert (
        "needs a valid token" in site.workspace.run("mcp", "--url", site.address, expect=2).stderr
    )
