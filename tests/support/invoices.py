"""create_invoice in a project of its own, with the example billing service on loopback."""

import copy
import json
import runpy
import shutil
import socket
import threading
from contextlib import contextmanager

import httpx
import psycopg
import uvicorn
from starlette.responses import Response

from support.projects import REPOSITORY, Workspace

INVOICES = "/skills/create_invoice/invoices"
TOKEN = "billing-token-for-tests"

_DOCUMENT = json.loads((REPOSITORY / "generated/create_invoice/openapi.json").read_bytes())
_EXAMPLE = _DOCUMENT["paths"]["/invoices"]["post"]["requestBody"]["content"]["application/json"]


def new_invoice(**changes):
    return copy.deepcopy(_EXAMPLE["example"]) | changes


class Billing:
    """`mode` is "up", "down", or "mute": it charges, and its answer is lost."""

    def __init__(self, url):
        self._app = runpy.run_path(REPOSITORY / "examples/billing/service.py")["create_app"](TOKEN)
        self.url, self.mode, self.received_keys = url, "up", []

    async def __call__(self, scope, receive, send):
        async def lose(_):
            pass

        if scope["method"] == "POST":
            self.received_keys.append(dict(scope["headers"])[b"idempotency-key"].decode())
        if scope["method"] == "GET" or self.mode == "up":
            return await self._app(scope, receive, send)
        if self.mode == "mute":
            await self._app(scope, receive, lose)
        return await Response(status_code=503)(scope, receive, send)

    def charges(self, invoice):
        headers = {"Authorization": f"Bearer {TOKEN}"}
        charges = httpx.get(f"{self.url}/charges", headers=headers, trust_env=False).json()
        return [
            c["amount_cents"] for c in charges if c["invoice_number"] == invoice["invoice_number"]
        ]


@contextmanager
def billing_service():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        billing = Billing(f"http://127.0.0.1:{listener.getsockname()[1]}")
        config = uvicorn.Config(billing, log_config=None, lifespan="off", loop="asyncio")
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield billing
        finally:
            server.should_exit = True
            thread.join()


def invoice_project(root, billing, postgres=None):
    """With `postgres`, both the skill's data and the log are on it."""
    workspace = Workspace(root, "strict = true")
    for folder in ("specs", "generated", "src/skills"):
        shutil.copytree(
            REPOSITORY / folder / "create_invoice", workspace.root / folder / "create_invoice"
        )
    workspace.env["SKILL_CREATE_INVOICE__BILLING__URL"] = billing.url
    workspace.env["SKILL_CREATE_INVOICE__BILLING__SECRET"] = TOKEN
    if postgres:
        url = workspace.env["SKILL_CREATE_INVOICE__DATABASE_URL"] = postgres.create_database()
        workspace.env["SKILLC_DATABASE_URL"] = postgres.create_database()
        workspace.env["SKILLC_SUBJECT_KEY"] = "made up for these tests"
        with psycopg.connect(url) as database:
            database.execute(workspace.read("specs/create_invoice/schema.sql"))
    return workspace


def records(workspace, *filters):
    printed = workspace.run("logs", "--format", "json", *filters).stdout
    return [json.loads(line) for line in printed.splitlines()]
