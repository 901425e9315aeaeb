"""The MCP Inspector against a gateway. Not in the default run: `make inspector`."""

import json
import os
import subprocess

import pytest

from support.agents import deployment
from support.invoices import new_invoice
from support.projects import REPOSITORY, SKILLC

TOOLS = REPOSITORY / ".tools"
NOTICE = "[mcp-inspector] "


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with deployment(tmp_path_factory.mktemp("inspector")) as site:
        yield site


@pytest.fixture(params=["http", "stdio"])
def inspect(request, site, tmp_path):
    key = site.key(*site.skills)
    servers = {
        "http": {
            "type": "http",
            "url": f"{site.address}/mcp",
            "headers": {"Authorization": f"Bearer {key}"},
        },
        "stdio": {
            "command": SKILLC[0],
            "args": [*SKILLC[1:], "mcp", "--url", site.address],
            "env": {"SKILLC_TOKEN": key},
        },
    }
    config = tmp_path / "servers.json"
    config.write_text(json.dumps({"mcpServers": servers}))

    def run(*arguments):
        command = [TOOLS / "inspector/node_modules/.bin/mcp-inspector", "--cli", "--config", config]
        env = {"PATH": f"{TOOLS}/node/bin:{os.environ['PATH']}", "HOME": str(tmp_path)}
        env["MCP_INSPECTOR_SECRET_STORE"] = "memory"  # Not the user's keychain.
        command += ["--server", request.param, *arguments]
        return subprocess.run(
            command, env=env, capture_output=True, text=True, timeout=300, check=False
        )

    return run


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_the_strict_listing_has_no_finding(site, inspect, era):
    done = inspect("--method", "tools/list", "--strict", "--protocol-era", era)
    findings = [line for line in done.stderr.splitlines() if not line.startswith(NOTICE)]
    assert (done.returncode, findings) == (0, [])
    listed = {tool["name"].partition("__")[0] for tool in json.loads(done.stdout)["tools"]}
    assert listed == set(site.skills)


def test_a_result_and_an_error_are_accepted(inspect):
    def call(arguments):
        tool = ("--tool-name", "create_invoice__createInvoice")
        done = inspect("--method", "tools/call", *tool, "--tool-args-json", json.dumps(arguments))
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    assert call(new_invoice())["structuredContent"]["api_status"] == "accepted"
    assert "/lines" in call(new_invoice(lines=[]))["content"][0]["text"]
