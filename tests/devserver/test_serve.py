"""`skillc serve` and `generate --watch`, as commands."""

import asyncio
import socket
import subprocess
import sys
from contextlib import suppress

import httpx
import pytest
from fastapi import FastAPI

from skillc.compiler.codegen.generate import generate
from skillc.devserver.server import server_config
from support.projects import SKILLC, eventually
from support.skills import answering, document

pytestmark = pytest.mark.slow


COUNT = {
    "type": "object",
    "required": ["n"],
    "properties": {"n": {"type": "integer", "minimum": 7}},
}
PATHS = {"/count": {"get": {"operationId": "count", "responses": answering(COUNT)}}}
HANDLER = "async def count(request, ctx):\n    return {}\n"


@pytest.fixture
def counter(workspace):
    workspace.spec("counter", document(PATHS))
    generate(workspace.project)
    return workspace


def test_serve_takes_the_selector_loop_on_windows(monkeypatch):
    app = FastAPI()
    with monkeypatch.context() as windows:
        windows.setattr(sys, "platform", "win32")
        windows.setattr("logging.config.dictConfig", lambda config: None)
        factory = server_config(app).get_loop_factory()
    assert factory is asyncio.SelectorEventLoop


def test_serve_runs_the_working_tree_for_local_callers_only(counter):
    counter.handlers("counter", HANDLER.format("{'n': 7, 'user': ctx.user_id}"))
    with counter.serving("serve", "--user", "ada") as client:
        assert client.get("/skills/counter/count").json() == {"n": 7, "user": "ada"}
        assert "/count" in client.get("/specs/counter.json").json()["paths"]
        docs = client.get("/docs").text
        assert "specs/counter.json" in docs
        assert "https://" not in docs
        assert "SwaggerUIBundle" in client.get("/docs/swagger-ui-bundle.js").text
        for path in ("/", "/skills/counter/count/", "/skills/other/count", "/specs/other.json"):
            assert client.get(path).json()["code"] == "not_found"
        assert client.head("/healthz").status_code == 200
        assert client.post("/healthz").json()["code"] == "method_not_allowed"
        for foreign in ({"Host": "other.example"}, {"Origin": "https://other.example"}):
            assert client.get("/skills/counter/count", headers=foreign).status_code == 403
    assert "200 counter.count" in client.console.read_text()


def test_mock_answers_without_handlers(counter):
    counter.handlers("counter", "raise RuntimeError")
    with counter.serving("serve", "--mock") as client:
        assert client.get("/skills/counter/count").json()["n"] >= 7


def test_reload_follows_handlers_and_specs_and_outlives_a_mistake(counter):
    with counter.serving("serve", "--reload") as client:

        def status(path):
            # A request that the old process accepts just as it stops is cut off.
            with suppress(httpx.ReadError, httpx.RemoteProtocolError):
                answer = client.get(f"/skills/counter{path}", headers={"Connection": "close"})
                return answer.status_code

        assert status("/count") == 501
        counter.handlers("counter", "import missing_module\n" + HANDLER.format(1))
        eventually(lambda: "handlers.py:1:1" in client.console.read_text())
        counter.handlers("counter", HANDLER.format({"n": 8}))
        eventually(lambda: status("/count") == 200)
        counter.spec("counter", document(PATHS | {"/new": {"get": {"responses": answering()}}}))
        eventually(lambda: status("/new") == 501)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", client.base_url.port))


def test_what_cannot_start_says_why(counter):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert (
            "cannot listen"
            in counter.run("serve", "--port", taken.getsockname()[1], expect=2).output
        )
    counter.spec("fresh", document(PATHS))
    assert "skillc generate" in counter.run("serve", "--port", 0, expect=1).output


def test_watch_generates_on_save(counter):
    console = counter.root / "watch.log"
    with console.open("w") as sink:
        watcher = subprocess.Popen([*SKILLC, "generate", "--watch"], cwd=counter.root, stdout=sink)
    try:
        eventually(lambda: "up to date" in console.read_text())
        counter.spec("counter", "openapi: [")
        eventually(lambda: "Not generated" in console.read_text())
        counter.spec("counter", document({"/new": {"get": {"responses": answering()}}}))
        eventually(lambda: "def get_new" in counter.read("src/skills/counter/handlers.py"))
    finally:
        watcher.terminate()
        watcher.wait()
