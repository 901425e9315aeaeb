"""Follows the README and the tutorial, and runs the snippets of the reference pages."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.manual import blocks
from support.projects import REPOSITORY, Workspace, eventually

pytestmark = pytest.mark.slow


def patched(text, diff):
    before, after = (
        "".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] != other)
        for other in "+-"
    )
    assert text.count(before) == 1, before
    return text.replace(before, after)


def follow(workspace, page):
    """Writes the page's files and runs its commands, and returns the commands."""
    workspace.env |= {"USER": "reader", "NO_PROXY": "*"}
    workspace.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    ports, commands = {}, []

    def shell(command):
        for documented, real in ports.items():
            command = command.replace(f":{documented}/", f":{real}/")
        done = subprocess.run(
            command,
            shell=True,
            cwd=workspace.root,
            env=workspace.env,
            input="",
            capture_output=True,
            text=True,
            check=False,
        )
        print(f"$ {command}\n{done.stdout}{done.stderr}")
        return done

    def shows(command, expected):
        done = shell(command)
        should_fail = any(": error: " in line for line in expected)
        # The fuzzer's choice of a seat depends on the version of Hypothesis.
        parts = (re.split(r"\.\.\.|(?<=/seats/)\d+", line) for line in expected)
        patterns = (".*".join(map(re.escape, line)) for line in parts)
        return done.returncode == int(should_fail) and all(
            re.search(f"^{pattern}$", done.stdout, re.MULTILINE) for pattern in patterns
        )

    with ExitStack() as second_terminal:
        for block in blocks(REPOSITORY / page):
            if block.language == "diff":
                workspace.write(block.title, patched(workspace.read(block.title), block.text))
            elif block.title:
                workspace.write(block.title, block.text)
            for step in re.split(r"^\$ ", block.text, flags=re.MULTILINE)[1:]:
                command, *expected = step.splitlines()
                commands.append(command)
                if started := re.fullmatch(r"skillc (serve|gateway) --port (\d+)(.*)", command):
                    second_terminal.close()
                    server = workspace.serving(started[1], *started[3].split())
                    client = second_terminal.enter_context(server)
                    ports[started[2]] = client.base_url.port
                    if started[1] == "gateway":
                        eventually(lambda client=client: client.get("/readyz").is_success)
                elif exported := re.fullmatch(r"export (\w+)=\$\((.+)\)", command):
                    workspace.env[exported[1]] = shell(exported[2]).stdout.strip()
                elif command.startswith("curl") and "--json" not in command:
                    # `serve` takes a moment to reload.
                    eventually(lambda c=command, e=expected: shows(c, e))
                else:
                    assert shows(command, expected), command
    return commands


def test_the_readme_finds_the_bug_in_the_demos_skill(tmp_path):
    workspace = Workspace(tmp_path, settings="")
    assert follow(workspace, "README.md") == ["skillc generate && skillc check"]
    shown = {Path(block.title).name: block.text for block in blocks(REPOSITORY / "README.md")}
    for name in ("openapi.yaml", "schema.sql", "handlers.py"):
        assert shown[name] == (REPOSITORY / "examples/seats" / name).read_text()


def test_the_tutorial(tmp_path):
    commands = follow(Workspace(tmp_path, settings=None), "docs/tutorial.md")
    assert "skillc rollback notes" in commands


def test_the_handlers_and_apps_in_the_reference(tmp_path):
    workspace = Workspace(tmp_path, settings=None)
    workspace.run("init")
    workspace.run("new", "create_invoice", "--example", "create_invoice")
    workspace.run("generate")

    def python(page):
        return [block.text for block in blocks(REPOSITORY / page) if block.language == "python"]

    (get_invoice,), (app, job) = map(python, ("docs/handlers.md", "docs/http.md"))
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
