"""The export of a running FastAPI app becomes a skill, which the sandboxed gateway serves."""

import base64
import hashlib
import json
import subprocess
import sys
from collections.abc import AsyncIterable
from http.server import BaseHTTPRequestHandler, HTTPServer
from random import Random
from threading import Thread
from types import SimpleNamespace
from typing import Annotated

import httpx2
import pytest
from fastapi import FastAPI, Form, Response, UploadFile
from fastapi.sse import EventSourceResponse
from fastapi.testclient import TestClient
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from pydantic import BaseModel

from skillc.agents import Toolbox
from skillc.compiler.codegen.generate import generate
from support.gateways import Site, bearer
from support.projects import REPOSITORY, Workspace

pytestmark = pytest.mark.slow


PDF, PNG = b"%PDF-1.7\n\xff\0", b"\x89PNG\r\n"
app = FastAPI()


class Step(BaseModel):
    percent: int


@app.post("/bookings", operation_id="book")
def book(guest: Annotated[str, Form()], seats: Annotated[int, Form(ge=1, le=8)] = 1) -> str:
    return f"{seats} for {guest}"


@app.post("/letters", operation_id="post_letter")
def post_letter(subject: Annotated[str, Form()], scan: UploadFile | None = None) -> list[str]:
    if scan is None:
        return [subject]
    return [subject, scan.filename, scan.content_type, hashlib.sha256(scan.file.read()).hexdigest()]


@app.get(
    "/letters/latest",
    operation_id="download",
    response_class=Response,
    responses={
        200: {
            "content": {"application/pdf": {}, "image/png": {}},
            "headers": {"Content-Disposition": {"schema": {"type": "string"}}},
        }
    },
)
def download():
    return Response(
        PDF, headers={"Content-Disposition": "attachment"}, media_type="application/pdf"
    )


@app.get("/progress", operation_id="progress", response_class=EventSourceResponse)
async def progress() -> AsyncIterable[Step]:
    yield Step(percent=50)
    yield Step(percent=100)


HANDLERS = f"""
    import hashlib

    from generated.office import models, operations
    from skillc.runtime import File

    async def book(
        request: operations.BookRequest, ctx: operations.Context
    ) -> operations.BookReply:
        return f"{{request.form.seats}} for {{request.form.guest}}"

    async def post_letter(
        request: operations.PostLetterRequest, ctx: operations.Context
    ) -> operations.PostLetterReply:
        subject, scan = request.form.subject, request.form.scan
        if scan is None:
            return [subject]
        if subject == "forward":
            copy = File(scan.content, "copy.pdf", "application/pdf")
            form = models.ArchivePostLetterForm(subject="copy", scan=copy)
            await ctx.upstreams.archive.post_letter(body=form)
        digest = hashlib.sha256(scan.content).hexdigest()
        return [subject, scan.filename or "", scan.media_type, digest]

    async def download(
        request: operations.DownloadRequest, ctx: operations.Context
    ) -> operations.DownloadReply:
        content = {PNG!r} if request.accept == "image/png" else {PDF!r}
        headers = {{"Content-Disposition": "attachment"}}
        return operations.Download200(content, headers=headers, media_type=request.accept)

    async def progress(
        request: operations.ProgressRequest, ctx: operations.Context
    ) -> operations.ProgressReply:
        return [models.Progress200Event(data=models.Step(percent=n)) for n in (50, 100)]
"""


@pytest.fixture(scope="module")
def original():
    return TestClient(app)


@pytest.fixture(scope="module")
def site(tmp_path_factory, original):
    """The skill's upstream is the original app, on loopback."""
    workspace = Workspace(tmp_path_factory.mktemp("office"))
    export = original.get("/openapi.json").json()
    archive = {"spec": "archive.json", "operations": ["post_letter"]}
    extension = {"limits": {"body_bytes": 21_000_000}, "upstreams": {"archive": archive}}
    workspace.write("specs/office/archive.json", export)
    workspace.write("specs/office/openapi.json", export | {"x-skill": extension})
    workspace.handlers("office", HANDLERS)
    assert not generate(workspace.project, ["office"]).failed
    site = Site(workspace)
    site.deploy("office")
    site.archived, site.token = [], site.key("office")

    class Archive(BaseHTTPRequestHandler):
        def do_POST(self):
            content = self.rfile.read(int(self.headers["Content-Length"]))
            answer = original.post(self.path, content=content, headers=dict(self.headers))
            site.archived.append(answer.json())
            self.send_response(answer.status_code)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(answer.content)

    with HTTPServer(("127.0.0.1", 0), Archive) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        site.env["SKILL_OFFICE__ARCHIVE__URL"] = f"http://127.0.0.1:{server.server_port}"
        with site.gateway(site.token) as site.client:
            yield site
        server.shutdown()


@pytest.mark.parametrize(
    ("path", "options", "status"),
    [
        ("/bookings", {"data": {"guest": "Jörg & Ada", "seats": 8}}, 200),
        ("/bookings", {"data": {"guest": "7"}}, 200),
        ("/bookings", {"data": {"guest": "Ada", "seats": 9}}, 422),
        ("/letters", {"files": {"subject": (None, "Hello")}}, 200),
        ("/letters", {"files": {"subject": (None, "Hi"), "scan": ("Größe.pdf", PDF)}}, 200),
        ("/letters", {"files": {"scan": ("a.pdf", PDF)}}, 422),
    ],
)
def test_forms_are_answered_as_the_app_answers_them(site, original, path, options, status):
    ours, theirs = (
        site.client.post(f"/skills/office{path}", **options),
        original.post(path, **options),
    )
    assert ours.status_code == theirs.status_code == status
    assert status == 422 or ours.json() == theirs.json()


def test_the_download_and_the_events_are_the_apps(site, original):
    ours = site.client.get("/skills/office/letters/latest")
    assert (ours.content, ours.headers["Content-Type"]) == (PDF, "application/pdf")
    assert site.client.get(ours.url, headers={"Accept": "image/*"}).content == PNG
    ours, theirs = site.client.get("/skills/office/progress"), original.get("/progress")
    assert (ours.text, ours.headers["Content-Type"]) == (theirs.text, "text/event-stream")


def test_20_mb_arrive_and_the_log_keeps_only_their_size(site):
    content = Random(0).randbytes(20_000_000)
    files = {"subject": (None, "Private"), "scan": ("Ada's passport.pdf", content)}
    answer = site.client.post("/skills/office/letters", files=files)
    assert answer.json()[-1] == hashlib.sha256(content).hexdigest()
    assert site.record(answer)["input"] == {
        "body": {"subject": "<string:7>", "scan": "<file:20000000>"}
    }


def test_a_sandboxed_handler_uploads_to_an_upstream(site):
    files = {"subject": (None, "forward"), "scan": ("a.pdf", PDF)}
    answer = site.client.post("/skills/office/letters", files=files)
    assert site.archived == [["copy", "copy.pdf", "application/pdf", answer.json()[-1]]]
    assert site.record(answer)["actions"][0]["input"]["body"]["scan"] == f"<file:{len(PDF)}>"


async def test_over_mcp_files_go_both_ways(site):
    address, encoded = str(site.client.base_url), base64.b64encode(PDF).decode()
    site.client.post("/mcp", json={})  # The gateway imports the SDK at its first request.
    async with (
        httpx2.AsyncClient(headers=bearer(site.token), trust_env=False, timeout=60) as http,
        Client(streamable_http_client(f"{address}/mcp", http_client=http)) as client,
    ):
        sent = await client.call_tool(
            "office__post_letter", {"body": {"subject": "Hi", "scan": encoded}}
        )
        download = await client.call_tool("office__download")
    assert sent.structured_content["result"][-1] == hashlib.sha256(PDF).hexdigest()
    logged = site.record(SimpleNamespace(headers={"x-call-id": sent.meta["skillc/call_id"]}))
    assert logged["input"]["body"]["scan"] == f"<file:{len(PDF)}>"
    headers = {"Content-Disposition": "attachment"}
    assert download.structured_content == {"result": encoded, "headers": headers}
    file = download.content[0].resource
    assert (file.blob, file.mime_type) == (encoded, "application/pdf")
    with Toolbox(address, "anthropic", token=site.token) as toolbox:
        result = toolbox.run({"id": "1", "name": "office__download", "input": {}})
    assert json.loads(result["content"].splitlines()[0]) == {"result": encoded}


def test_the_handlers_pass_strict_mypy(site):
    root = site.workspace.root
    command = [sys.executable, "-m", "mypy", "--strict", "--cache-dir", REPOSITORY / ".mypy_cache"]
    done = subprocess.run(
        [*command, "src/skills/office/handlers.py"],
        cwd=root,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout
