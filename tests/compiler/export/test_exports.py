"""`skillc export`."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from skills_ref import validate

from skillc.compiler import export
from skillc.compiler.codegen.rendering import Renderer
from skillc.compiler.spec.load import load_spec
from skillc.core.jsonvalue import descendants
from support.agents import TRAP, probe_spec
from support.fuzzing import document, operation
from support.projects import REPOSITORY, Workspace, missing
from support.provider_rules import check_anthropic, check_openai

pytestmark = pytest.mark.slow


REAL = REPOSITORY.parent / "shared" / "conformance" / "real"
AGENTSKILLS = Path(sys.executable).with_name("agentskills")
SECRET = "key-that-must-not-be-exported"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("exports"))
    shutil.copytree(REPOSITORY / "specs", workspace.root / "specs")
    workspace.spec("probe", probe_spec())
    workspace.env |= {"SKILLC_TOKEN": SECRET, "SKILL_CREATE_INVOICE__BILLING__SECRET": SECRET}
    return workspace


def exported(project, *arguments):
    report = json.loads(project.run("export", *arguments, "--format", "json").stdout)
    files = {name: project.read(name) for name in report["files"]}
    assert not any(SECRET in text for text in files.values())
    return files


@pytest.mark.parametrize(
    ("arguments", "path", "check"),
    [
        (["anthropic"], "exports/anthropic/tools.json", check_anthropic),
        (["openai", "--strict", "--chat", "--out", "x"], "x/tools.strict.json", check_openai),
    ],
)
def test_tool_definitions(project, arguments, path, check):
    tools = json.loads(exported(project, *arguments)[path])
    check(tools)
    functions = [tool.get("function", tool) for tool in tools]
    names = {function["name"] for function in functions}
    assert {"create_invoice__createInvoice", "probe__echo"} <= names
    assert "probe__hidden" not in names
    assert all(function.get("strict", False) == ("--strict" in arguments) for function in functions)


def test_an_operation_that_cannot_be_strict_is_named(workspace):
    spec = probe_spec()
    many = [{"name": f"p{n}", "in": "query", "schema": {"type": "string"}} for n in range(25)]
    spec["paths"]["/version"]["get"]["parameters"] = many
    workspace.spec("probe", spec)
    output = workspace.run("export", "anthropic", "--strict").stdout
    assert "specs/probe/openapi.yaml:" in output
    assert "version cannot be a strict tool: it has 25 optional parameters" in output
    tools = json.loads(workspace.read("exports/anthropic/tools.strict.json"))
    assert [tool["name"] for tool in tools if not tool.get("strict")] == ["probe__version"]


def test_wrong_usage_writes_nothing(project):
    assert "--strict is only for" in project.run("export", "n8n", "--strict", expect=2).stderr
    url = f"https://me:{SECRET}@skills.example.com"
    refusal = project.run("export", "n8n", "probe", "--url", url, "--out", "no", expect=2).stderr
    assert "no credentials" in refusal and SECRET not in refusal
    assert not (project.root / "no").exists()


def test_agent_skills_folders_are_valid(project):
    files = exported(project, "skill-md")
    for folder in (project.root / "exports/skill-md").iterdir():
        subprocess.run([AGENTSKILLS, "validate", folder], check=True)
    page = files["exports/skill-md/probe/SKILL.md"]
    assert "{{ $env.SECRET }} ---" in yaml.safe_load(page.split("---")[1])["description"]
    assert "probe__echo" in page and "validation_failed" in page
    assert not any("hidden" in text for name, text in files.items() if "/probe/" in name)


def test_text_from_a_spec_is_no_n8n_expression(project):
    if not shutil.which("node"):
        missing("install Node.js")
    files = exported(project, "n8n", "--url", "https://skills.example.com/")
    script = "console.log(JSON.stringify(new (require(process.argv[1]).Probe)().description))"
    module = project.root / "exports/n8n/nodes/probe/Probe.node.js"
    node = json.loads(subprocess.check_output(["node", "-e", script, module]))
    workflow = json.loads(files["exports/n8n/workflows/probe.json"])
    assert all(node["type"].startswith("n8n-nodes-base.") for node in workflow["nodes"])
    quoting = [e for e in descendants([node, workflow]) if isinstance(e, str) and "SECRET" in e]
    assert len(quoting) > 5
    assert not any(text.startswith("=") or "{{" in text for text in quoting)

    operation, *fields = node["properties"]
    assert operation["options"][0]["routing"]["request"] == {
        "method": "POST",
        "url": "/skills/probe/things/{path_id}",
    }
    fields = {field["name"]: field for field in [*fields[:2], *fields[2]["options"]]}
    kinds = {"id": "number", "urgent": "boolean", "extra": "json", "path_id": "string"}
    assert {name: fields[name]["type"] for name in kinds} == kinds
    assert json.loads(fields["mode"]["options"][0]["value"]) == TRAP


@pytest.mark.parametrize(("method", "is_deactivated"), [("get", False), ("post", True)])
def test_a_workflows_made_up_example_does_not_write(workspace, method, is_deactivated):
    workspace.spec("notes", document({"/notes": {method: operation("notes")}}))
    specs, renderer = [load_spec(workspace.project, "notes")], Renderer(workspace.project)
    files = export.n8n_package(specs, renderer, "https://skills.example.com").files
    nodes = {node["name"]: node for node in json.loads(files["workflows/notes.json"])["nodes"]}
    assert nodes["Request"].get("disabled", False) is is_deactivated


def real_specs():
    if not REAL.is_dir():
        return [pytest.param("", marks=pytest.mark.skip("the public specs are not here"))]
    rows = csv.DictReader((REAL / "index.tsv").read_text().splitlines(), delimiter="\t")
    return [row["name"] for row in rows if row["valid"] == "yes"]


@pytest.mark.parametrize("name", real_specs())
def test_public_specs(workspace, name):
    [source] = REAL.glob(f"{name}.*")
    workspace.write(f"specs/real/openapi{source.suffix}", source.read_bytes())
    specs = [load_spec(workspace.project, "real", validate=False)]
    for provider, check in (("anthropic", check_anthropic), ("openai", check_openai)):
        for strict in (False, True):
            result = export.tool_definitions(specs, provider, strict)
            [tools] = map(json.loads, result.files.values())
            check(tools)
            assert len(tools) == len(specs[0].contract.operations)
            named = {d.hint.split()[0] for d in result.diagnostics if d.rule == "tool-not-strict"}
            assert named == {tool["name"] for tool in tools if strict and not tool.get("strict")}
    if name == "discord":  # Slow, and others are already too long for one SKILL.md.
        return
    renderer = Renderer(workspace.project)
    export.skill_folders(specs, renderer).write(workspace.root)
    assert validate(workspace.root / "real") == []
    assert workspace.read("real/SKILL.md").count("\n") < 500
    files = export.n8n_package(specs, renderer, "https://skills.example.com").files
    calls = [n for n in json.loads(files["workflows/real.json"])["nodes"] if "credentials" in n]
    assert len(calls) == len(tools)
