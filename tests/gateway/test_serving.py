"""The same answers as `serve`, and what a server owes its callers under load and at its end."""

import asyncio
import signal
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from support.gateways import Site, write_skill
from support.projects import Workspace, eventually

pytestmark = pytest.mark.slow


SPEC = """
    openapi: 3.1.0
    info: {title: Mirror, version: '1'}
    x-skill:
      types: rich
      settings: {greeting: {type: string, default: hello}}
      database:
        schema: schema.sql
        queries:
          add: {sql: 'INSERT INTO notes VALUES (:text)', params: {text: {type: string}}}
          notes:
            sql: SELECT text FROM notes ORDER BY text
            rows: many
            columns: {text: {type: string}}
    paths:
      /values/{name}:
        post:
          operationId: values
          parameters:
            - {name: name, in: path, required: true, schema: {type: string}}
            - {name: X-Price, in: header, schema: {type: number, multipleOf: 0.01}}
            - {name: at, in: query, schema: {type: string, format: date-time}}
          requestBody: {content: {application/json: {schema: {}}}}
          responses:
            '200':
              description: What arrived.
              headers: {X-Seen: {schema: {type: string}}}
              content: {application/json: {schema: {type: object}}}
      /bytes:
        put:
          operationId: reverse
          requestBody: {content: {application/octet-stream: {}}}
          responses: {'200': {description: Reversed., content: {application/octet-stream: {}}}}
      /notes:
        post:
          operationId: take_notes
          responses: {'200': {description: Notes., content: {application/json: {schema: {}}}}}
      /unwritten:
        get:
          operationId: unwritten
          responses: {'204': {description: Nothing.}}
"""
HANDLERS = r"""
    import asyncio

    from generated.mirror.operations import Values200
    from skillc.runtime import ConstraintViolation

    ODD = {"nan": float("nan"), "set": {1}, "surrogate": "\udc00", "large": "x" * 17_000_000}

    async def values(request, ctx):
        name = request.path.name
        if name == "wrong":
            return []
        if name == "exit":
            raise SystemExit(1)
        if name == "cancelled":
            raise asyncio.CancelledError
        seen = repr([request.body, request.headers.x_price, request.query.at, ctx.settings])
        body = {"body": request.body, "seen": seen, "odd": ODD.get(name), "user": ctx.user_id}
        return Values200(body, headers={"X-Seen": str(len(name))})

    async def reverse(request, ctx):
        return request.body[::-1]

    async def take_notes(request, ctx):
        async def add(text):
            try:
                async with ctx.db.transaction():
                    await ctx.db.add(text=f"{text}!")
                    return await ctx.db.add(text=text)
            except ConstraintViolation as error:
                return error.kind

        outcomes = await asyncio.gather(*map(add, "aab"))
        reads = await asyncio.gather(*(ctx.db.notes() for _ in range(300)))
        return [outcomes, [row.text for row in reads[-1]]]

    async def unwritten(request, ctx):
        raise NotImplementedError
"""
WAITING = """
    import asyncio, os

    async def run(request, ctx):
        await asyncio.sleep(request.body)
        return os.getpid()
"""
NUMBERS = b"[1.10, 1e20, 2.0, 0.1000000000000000055511151231257827, 123456789012345678901234567890]"
JSON = {"Content-Type": "application/json"}
BYTES = {"Content-Type": "application/octet-stream"}
REQUESTS = {
    "numbers": (200, "POST", "/values/a%2Fb", NUMBERS, JSON | {"X-Price": "19.90"}),
    "text": (200, "POST", "/values/x?at=2026-01-31T09:30:00Z", '"\\u0000ü😀"'.encode(), JSON),
    "null": (200, "POST", "/values/x", b"null", JSON),
    "no body": (200, "POST", "/values/x", b"", {}),
    "bytes": (200, "PUT", "/bytes", bytes(range(256)) * 4000, BYTES),
    "effects": (200, "POST", "/notes", b"", {}),
    "malformed": (400, "POST", "/values/x", b"{", JSON),
    "no path": (404, "GET", "/nothing", b"", {}),
    "method": (405, "DELETE", "/bytes", b"", {}),
    "too large": (413, "PUT", "/bytes", bytes(2**20 + 1), BYTES),
    "media type": (415, "PUT", "/bytes", b"1", JSON),
    "invalid": (422, "POST", "/values/x?at=noon", b"", {"X-Price": "0.001"}),
    "leap second": (422, "POST", "/values/x?at=2016-12-31T23:59:60Z", b"", {}),
    **{
        name: (500, "POST", f"/values/{name}", b"", {})
        for name in ("wrong", "nan", "set", "surrogate", "large", "exit", "cancelled")
    },
    "stub": (501, "GET", "/unwritten", b"", {}),
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(Workspace(tmp_path_factory.mktemp("project")))
    site.workspace.spec("mirror", SPEC)
    site.workspace.write("specs/mirror/schema.sql", "CREATE TABLE notes (text TEXT PRIMARY KEY);")
    site.workspace.handlers("mirror", HANDLERS)
    write_skill(site.workspace, "waiting", WAITING)
    for skill in ("mirror", "waiting"):
        site.deploy(skill)
    site.token = site.key("mirror", "waiting", user="dev")
    return site


@pytest.fixture(scope="module")
def both(site):
    site.workspace.run("generate")
    with site.workspace.serving() as serve, site.gateway(site.token) as gateway:
        yield SimpleNamespace(serve=serve, gateway=gateway)


@pytest.mark.parametrize("case", REQUESTS)
def test_the_gateway_answers_as_serve_does(both, case):
    status, method, path, content, headers = REQUESTS[case]

    def ask(client):
        answer = client.request(method, f"/skills/mirror{path}", content=content, headers=headers)
        lines = {
            k: v for k, v in answer.headers.items() if k not in ("date", "server", "x-call-id")
        }
        body = answer.content.replace(answer.headers["x-call-id"].encode(), b"")
        return answer.status_code, lines, body

    expected = ask(both.serve)
    assert expected[0] == status
    assert ask(both.gateway) == expected


def test_mcp_goes_through_the_sandbox_and_the_log(site, both):
    call = {"name": "waiting__run", "arguments": {"body": 0}}
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    accept = {"Accept": "application/json, text/event-stream"}
    tools = both.gateway.post("/mcp", json=listing, headers=accept).json()["result"]["tools"]
    [call["name"]] = [tool["name"] for tool in tools if "waiting" in tool["name"]]
    message = listing | {"method": "tools/call", "params": call}
    result = both.gateway.post("/mcp", json=message, headers=accept).json()["result"]
    assert not result.get("isError")
    assert str(both.gateway.process.pid) not in result["content"][0]["text"]
    assert 'skill="waiting",status="200"' in both.gateway.get("/metrics").text


def at_once(client, count, seconds):
    async def send():
        async with httpx.AsyncClient(base_url=client.base_url, headers=client.headers) as many:
            calls = (
                many.post("/skills/waiting/run", json=seconds, timeout=60) for _ in range(count)
            )
            return await asyncio.gather(*calls)

    return asyncio.run(send())


def test_the_pool_grows_to_a_worker_for_each_waiting_call(both):
    assert len({answer.json() for answer in at_once(both.gateway, 32, 4)}) == 32


def test_overload_is_shed_and_a_stop_lets_running_calls_finish(site):
    flags = ("--max-workers", "2", "--max-calls", "5", "--lame-duck-seconds", "3")
    with site.gateway(site.token, *flags) as client, ThreadPoolExecutor() as pool:
        answers = at_once(client, 12, 1)
        counted = Counter(answer.status_code for answer in answers)
        assert counted.keys() == {200, 503}
        assert counted[200] >= 4
        assert len({answer.json() for answer in answers if answer.is_success}) <= 2
        shed = [answer for answer in answers if answer.is_error]
        assert {answer.headers["retry-after"] for answer in shed} == {"1"}
        assert {site.record(answer)["status"] for answer in shed} == {503}

        slow = pool.submit(client.post, "/skills/waiting/run", json=4)
        eventually(lambda: 'running{skill="waiting"} 1' in client.get("/metrics").text)
        client.process.send_signal(signal.SIGTERM)
        eventually(lambda: client.get("/readyz").status_code == 503)
        assert site.record(slow.result())["status"] == 200
        assert client.process.wait(60) == 0
        assert "Traceback" not in client.console.read_text()


def test_a_call_that_outlasts_the_drain_is_answered_and_logged(site):
    with site.gateway(site.token, "--drain-seconds", "1") as client, ThreadPoolExecutor() as pool:
        slow = pool.submit(client.post, "/skills/waiting/run", json=600)
        eventually(lambda: 'running{skill="waiting"} 1' in client.get("/metrics").text)
        client.process.terminate()
        assert slow.result().status_code == 504
        assert "gateway stopped" in site.record(slow.result())["error"]["detail"]
        assert client.process.wait(60) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_nothing_outlives_a_killed_gateway(site):
    with site.gateway(site.token) as client:
        worker = Path("/proc", str(client.post("/skills/waiting/run", json=0).json()))
        bundle = (worker / "cwd").resolve()
        assert (bundle / "skills/waiting/handlers.py").exists()
        client.process.kill()
        eventually(lambda: not bundle.exists() and not (worker / "cwd").exists())
