"""Real n8n, headless, against a gateway and Mailpit. Not in the default run: `make n8n`."""

import json
import os
import subprocess
from itertools import pairwise

import pytest

from support.agents import TRAP, deployment, logged
from support.projects import REPOSITORY, eventually, free_port

TOOLS = REPOSITORY / ".tools"
SWITCHED_OFF = (
    *("DIAGNOSTICS", "VERSION_NOTIFICATIONS", "VERSION_NOTIFICATIONS_WHATS_NEW", "TEMPLATES"),
    *("LICENSE_AUTO_RENEW", "COMMUNITY_PACKAGES", "VERIFIED_PACKAGES", "DYNAMIC_BANNERS"),
)


class N8n:
    def __init__(self, site, folder):
        self.site, self.folder = site, folder
        self.env = {f"N8N_{name}_ENABLED": "false" for name in SWITCHED_OFF} | {
            "PATH": f"{TOOLS}/node/bin:{os.environ['PATH']}",
            "HOME": str(folder),
            "N8N_USER_FOLDER": str(folder),
            "N8N_CUSTOM_EXTENSIONS": str(site.workspace.root / "exports/n8n"),
            "N8N_LISTEN_ADDRESS": "127.0.0.1",
            "N8N_DISABLED_MODULES": "mcp-registry",
            "N8N_RUNNERS_BROKER_PORT": str(free_port()),
        }

    def command(self, *arguments):
        command = [TOOLS / "n8n/node_modules/.bin/n8n", *arguments]
        done = subprocess.run(command, env=self.env, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout[-6000:] + done.stderr
        return done.stdout

    def load(self, kind, value):
        (self.folder / "import.json").write_text(json.dumps(value))
        self.command(f"import:{kind}", f"--input={self.folder}/import.json")

    def execute(self, workflow):
        """The items that each node put out, by its name."""
        self.load("workflow", workflow)
        printed = "\n" + self.command("execute", f"--id={workflow['id']}", "--rawOutput")
        run, _ = json.JSONDecoder().raw_decode(printed, printed.index("\n{") + 1)
        return {
            name: [item["json"] for run in runs for item in run["data"]["main"][0]]
            for name, runs in run["data"]["resultData"]["runData"].items()
        }

    def exported(self, skill):
        return json.loads(self.site.workspace.read(f"exports/n8n/workflows/{skill}.json"))


@pytest.fixture(scope="module")
def n8n(tmp_path_factory):
    with deployment(tmp_path_factory.mktemp("project")) as site:
        site.workspace.run("export", "n8n", "--url", site.address)
        key = site.key(*site.skills, user="n8n")
        smtp = {"host": "127.0.0.1", "port": site.mailpit.smtp_port, "secure": False}
        credentials = [
            ("skillcGateway", "skillcApi", {"url": site.address, "apiKey": key}),
            (
                "skillcGatewayKey",
                "httpHeaderAuth",
                {"name": "Authorization", "value": f"Bearer {key}"},
            ),
            ("skillcExampleSmtp", "smtp", smtp | {"disableStartTls": True}),
        ]
        n8n = N8n(site, tmp_path_factory.mktemp("n8n"))
        n8n.load(
            "credentials", [{"id": i, "name": i, "type": t, "data": d} for i, t, d in credentials]
        )
        yield n8n


@pytest.mark.parametrize("example", ["invoice-with-node", "invoice-built-in"])
def test_the_example_mails_the_customer_and_branches_on_a_refusal(n8n, example):
    text = (REPOSITORY / f"examples/n8n/{example}.json").read_text()
    mailpit = n8n.site.mailpit.api
    mailpit.delete("/messages")
    before = len(logged(n8n.site, "n8n"))
    items = n8n.execute(json.loads(text.replace("http://127.0.0.1:8080", n8n.site.address)))

    invoice = items["Create invoice"][0]["body"]
    assert n8n.site.billing.charges(invoice) == [43019]
    calls = sorted(logged(n8n.site, "n8n")[before:])
    assert calls == [("create_invoice", 201), ("create_invoice", 422)]
    listed = eventually(lambda: mailpit.get("/messages").json()["messages"])
    mail = {
        message["To"][0]["Address"]: mailpit.get(f"/message/{message['ID']}").json()
        for message in listed
    }
    assert len(listed) == 2
    assert mail["buchhaltung@muster.example"]["Subject"] == f"Invoice {invoice['invoice_number']}"
    assert "430.19 EUR for order B-4711" in mail["buchhaltung@muster.example"]["Text"]
    assert "B-4712" in mail["backoffice@seller.example"]["Subject"]
    assert "/body/lines/0/vat_rate" in mail["backoffice@seller.example"]["Text"]


@pytest.mark.parametrize(
    ("skill", "made"), [("create_invoice", "invoice_id"), ("email_test", "run_id")]
)
def test_an_exported_workflow_runs_once_its_example_is_activated(n8n, skill, made):
    workflow = n8n.exported(skill)
    assert workflow["nodes"][1].pop("disabled")
    [accepted] = n8n.execute(workflow)["Accepted"]
    assert accepted["statusCode"] == 201 and accepted["body"][made]


def test_an_exported_workflow_sends_each_items_operation(n8n):
    workflow = n8n.exported("probe")
    request = workflow["nodes"][1]
    request.pop("disabled", None)
    body = json.loads(request["parameters"]["jsonOutput"])["body"]
    assert body["note"] == TRAP
    echo = {
        "path": {"id": "a/b"},
        "query": {"tags": ["x", "y"]},
        "headers": {"X-Trace": "t"},
        "body": body,
    }
    calls = [echo | {"operation": "echo"}, {"operation": "version"}, {"operation": "admin"}]
    source = request | {
        "name": "Calls",
        "parameters": {"mode": "raw", "jsonOutput": json.dumps({"calls": calls})},
    }
    request |= {
        "type": "n8n-nodes-base.splitOut",
        "typeVersion": 1,
        "parameters": {"fieldToSplitOut": "calls"},
    }
    workflow["nodes"].append(source)
    workflow["connections"] |= chain(["Start", "Calls", "Request"])

    items = n8n.execute(workflow)
    assert [item["body"] for item in items["Accepted"]] == [echo | {"cookies": {}}, 1]
    assert [item["body"]["code"] for item in items["Refused"]] == ["forbidden"]


def test_every_kind_of_field_reaches_its_place(n8n):
    optional = {
        "query_id": "a&b=c ü",
        "tags": '["x,1", "y"]',
        "pipes": '={{ ["p", "q"] }}',
        "filter": '{"a": "b"}',
        "X_Trace": "t",
        "session": "s",
        "amount": 19.99,
        "mode": json.dumps(TRAP).replace("{", r"\u007b").replace("}", r"\u007d"),
        "urgent": False,
        "extra": "{}",
    }
    calls = {
        "all": {"operation": "echo", "path_id": "a/b", "id": 1, "additionalFields": optional},
        "least": {"operation": "echo", "path_id": "a", "id": 2},
        "bytes": {"operation": "upload", "body": "AP8="},
        "number": {"operation": "version"},
        "hidden": {"operation": "hidden"},
    }
    node = {"type": "CUSTOM.probe", "typeVersion": 1, "position": [0, 0]}
    node["credentials"] = {"skillcApi": {"id": "skillcGateway", "name": "skillcGateway"}}
    nodes = [node | {"name": name, "parameters": call} for name, call in calls.items()]
    nodes.append(n8n.exported("probe")["nodes"][0])
    items = n8n.execute(
        {"id": "fields", "name": "Fields", "nodes": nodes, "connections": chain(["Start", *calls])}
    )

    assert items["all"] == [
        {
            "body": {"id": 1, "amount": 19.99, "mode": TRAP, "urgent": False, "extra": {}},
            "path": {"id": "a/b"},
            "query": {
                "id": "a&b=c ü",
                "tags": ["x,1", "y"],
                "pipes": ["p", "q"],
                "filter": {"a": "b"},
            },
            "headers": {"X-Trace": "t"},
            "cookies": {"session": "s"},
        }
    ]
    assert (items["least"][0]["body"], items["least"][0]["query"]) == ({"id": 2}, {})
    assert items["bytes"] == [{"bytes": [0, 255]}]
    assert (items["number"], items["hidden"]) == ([{"result": 1}], [{"reached": True}])


def chain(names):
    return {
        source: {"main": [[{"node": target, "type": "main", "index": 0}]]}
        for source, target in pairwise(names)
    }
