"""The public helper and the Claude example, against a gateway."""

import json
import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from skillc.agents import GatewayError, Toolbox
from support.agents import TRAP, deployment, logged
from support.invoices import new_invoice
from support.projects import REPOSITORY
from support.provider_rules import as_a_strict_model_writes, check_anthropic, check_openai

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with deployment(tmp_path_factory.mktemp("toolbox"), ("create_invoice", "probe")) as site:
        yield site


def test_a_strict_openai_call_is_undone(site):
    key = site.key("probe")
    with Toolbox(site.address, "openai", token=key, strict=True) as toolbox:
        tools = toolbox.definitions()
    check_openai(tools)
    assert [tool["name"] for tool in tools] == ["probe__echo", "probe__version", "probe__upload"]
    body = {"id": 1, "note": None, "extra": {"a": [None]}}
    written = as_a_strict_model_writes(body | {"path_id": "p"}, tools[0]["parameters"])
    assert (written["urgent"], written["extra"]) == (None, '{"a":[null]}')
    function = {"name": "probe__echo", "arguments": json.dumps(written)}

    # These have not listed the tools, as when the definitions come from an export.
    with Toolbox(site.address, "openai", token=key, strict=True) as toolbox:
        result = toolbox.run({"type": "function_call", "call_id": "c1", **function})
    assert (result["type"], result["call_id"]) == ("function_call_output", "c1")
    assert json.loads(result["output"])["body"] == body
    with Toolbox(site.address, "openai-chat", token=key, strict=True) as toolbox:
        message = toolbox.run({"id": "c2", "function": function})
    assert message == {"role": "tool", "tool_call_id": "c2", "content": result["output"]}


@pytest.mark.parametrize(
    ("name", "arguments", "code"),
    [
        ("probe__echo", '{"id": ', "malformed_request"),
        ("probe__echo", "[]", "malformed_request"),
        ("probe__echo", '{"path_id": "p", "id": 1, "extra": "{a"}', "validation_failed"),
        ("probe__echo", '{"path_id": "p", "id": 0}', "validation_failed"),
        ("probe__hidden", "{}", "not_found"),
    ],
)
def test_a_models_mistake_is_a_result(site, name, arguments, code):
    with Toolbox(site.address, "openai", token=site.key("probe"), strict=True) as toolbox:
        result = toolbox.run({"call_id": "c", "name": name, "arguments": arguments})
    assert json.loads(result["output"])["code"] == code


def test_a_refused_token_raises(site):
    with (
        Toolbox(site.address, "anthropic", token="wrong") as toolbox,
        pytest.raises(GatewayError, match="needs a valid token"),
    ):
        toolbox.run({"id": "c", "name": "probe__version", "input": {}})


def test_the_command_in_skill_md_works(site):
    site.workspace.run("export", "skill-md", "probe")
    [echo, *_] = re.findall(
        r"(?s)```sh\n(.*?)```", site.workspace.read("exports/skill-md/probe/SKILL.md")
    )
    env = os.environ | {
        "SKILLC_URL": site.address,
        "SKILLC_TOKEN": site.key("probe"),
        "no_proxy": "*",
    }
    assert json.loads(subprocess.check_output(["sh", "-c", echo], env=env))["body"]["note"] == TRAP


@contextmanager
def messages_server(turns):
    """Answers the Messages API with one scripted content block for each request."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            block = turns[len(requests) - 1]
            message = {
                "id": f"msg_{len(requests)}",
                "type": "message",
                "role": "assistant",
                "model": requests[-1]["model"],
                "content": [block],
                "stop_reason": "tool_use" if block["type"] == "tool_use" else "end_turn",
                "usage": {"input_tokens": 1, "output_tokens": 1},
            }
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(message).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


def test_claude_mends_its_call_after_a_422(site):
    def call(number, quantity):
        line = {"description": "Wartung", "quantity": quantity, "unit_price": 120.5, "vat_rate": 19}
        arguments = new_invoice(lines=[line])
        name = "create_invoice__createInvoice"
        return {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": arguments}

    turns = [call(1, 0), call(2, 3), {"type": "text", "text": "The invoice is issued."}]
    with messages_server(turns) as (address, requests):
        env = {k: v for k, v in os.environ.items() if not k.startswith("ANTHROPIC_")}
        env |= {"ANTHROPIC_BASE_URL": address, "ANTHROPIC_API_KEY": "unused", "no_proxy": "*"}
        env["SKILLC_TOKEN"] = site.key("create_invoice", user="claude")
        example = REPOSITORY / "examples/claude/invoice.py"
        command = [sys.executable, example, "Bill Muster for three hours", "--url", site.address]
        assert subprocess.check_output(command, env=env, text=True) == "The invoice is issued.\n"

    check_anthropic(requests[0]["tools"])
    assert all(tool["strict"] for tool in requests[0]["tools"])
    refused, accepted = (request["messages"][-1]["content"][0] for request in requests[1:])
    assert (refused["tool_use_id"], refused["is_error"]) == ("toolu_1", True)
    assert json.loads(refused["content"])["errors"] == [
        {"location": "/lines/0/quantity", "rule": "minimum", "message": "must be at least 1"}
    ]
    assert not accepted["is_error"]
    assert site.billing.charges(json.loads(accepted["content"])) == [43019]
    assert logged(site, "claude") == [("create_invoice", 422), ("create_invoice", 201)]
