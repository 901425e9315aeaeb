"""Follows the tutorial, and runs the snippets of the reference pages."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from support.manual import blocks
from support.projects import REPOSITORY, Workspace, eventually


def test_the_tutorial(tmp_path):
    workspace = Workspace(tmp_path, settings=None)
    workspace.env |= {"USER": "reader", "NO_PROXY": "*"}
    workspace.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    ports = {}

    def shell(command):
        for documented, real in ports.items():
            command = command.replace(f":{documented}/", f":{real}/")
        done = subprocess.run(
            command,
            shell=True,
            cwd=tmp_path,
            env=workspace.env,
            input="",
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout

    def shows(command, expected):
        output = shell(command)
        patterns = (".*".join(map(re.escape, line.split("..."))) for line in expected)
        return all(re.search(f"^{pattern}$", output, re.MULTILINE) for pattern in patterns)

    with ExitStack() as servers:
        for block in blocks(REPOSITORY / "docs/tutorial.md"):
            if block.title:
                workspace.write(block.title, block.text)
                continue
            for step in re.split(r"^\$ ", block.text, flags=re.MULTILINE)[1:]:
                command, *expected = step.splitlines()
                if started := re.fullmatch(r"skillc (serve|gateway) --port (\d+)", command):
                    client = servers.enter_context(workspace.serving(started[1]))
                    ports[started[2]] = client.base_url.port
                    if started[1] == "gateway":
                        eventually(lambda client=client: client.get("/readyz").is_success)
                elif exported := re.fullmatch(r"export (\w+)=\$\((.+)\)", command):
                    workspace.env[exported[1]] = shell(exported[2]).strip()
                elif shlex.split(command)[0] == "curl":
                    # A gateway takes a moment to switch versions.
                    eventually(lambda c=command, e=expected: shows(c, e), 20)
                else:
                    assert shows(command, expected), command
    assert len(ports) == 2


def test_the_handlers_and_apps_in_the_reference(tmp_path):
    workspace = Workspace(tmp_path, settings=None)
    workspace.run("init")
    workspace.run("new", "create_invoice", "--example", "create_invoice")
    workspace.run("generate")

    def python(page):
        return [block.text for block in blocks(REPOSITORY / page) if block.language == "python"]

    (greet,), (get_invoice,), (app, job) = map(
        python, ("README.md", "docs/handlers.md", "docs/http.md")
    )
    workspace.handlers("greet", greet)
    workspace.handlers("create_invoice", get_invoice)
    check = """
import asyncio, uuid
from fastapi.testclient import TestClient
assert asyncio.run(welcome()) == "Hello, Ada!"
with TestClient(app) as client:
    path = f"/invoicing/invoices/{uuid.uuid4()}"
    assert client.get(path).status_code == 401
    answer = client.get(path, headers={"Authorization": "Bearer example-token"})
    assert answer.json()["code"] == "invoice_not_found"
"""
    environment = workspace.env | {"PYTHONPATH": os.pathsep.join(["src", "."])}
    subprocess.run(
        [sys.executable, "-c", app + job + check], cwd=tmp_path, env=environment, check=True
    )
