"""`skillc new --from FILE --proxy`, and `--operation`."""

import subprocess
import sys
from decimal import Decimal

import pytest

from skillc.checks.release.bundling import build_bundle
from skillc.compiler.codegen.build import build_skill
from skillc.compiler.scaffold.files import init_project, new_skill
from skillc.compiler.spec.load import load_spec
from skillc.core.errors import SkillcError
from skillc.registry import keys, location
from skillc.registry.releases import versions
from support.effects import scripted_upstream
from support.projects import Workspace
from support.specs import ref
from support.vendors import TEXT, answering, vendor_spec

pytestmark = pytest.mark.slow


INTEGER = {"type": "integer"}
FORM = "application/x-www-form-urlencoded"
TICKET = {
    "type": "object",
    "required": ["title"],
    "properties": {
        "title": TEXT,
        "parent": {"nullable": True, "allOf": [{"$ref": "ticket.json"}]},
        "tags": {"type": "array", "items": {"type": "object", "properties": {"name": TEXT}}},
    },
}
FILE = {"properties": {"file": TEXT | {"format": "binary"}, "meta": {"properties": {"a": TEXT}}}}
DESK = vendor_spec(
    {
        "GET search": {
            "parameters": [
                {"name": "page-size", "in": "query", "schema": INTEGER},
                {"name": "key", "in": "query", "required": True, "schema": TEXT},
            ],
            "responses": {
                "200": {
                    "description": "A page.",
                    "headers": {"Total": {"required": True, "schema": INTEGER}},
                    "content": {
                        "application/json": {"schema": {"type": "array", "items": ref("Ticket")}},
                        "text/csv": {},
                    },
                }
            },
        },
        "PUT save": {
            "requestBody": answering(ref("Ticket")),
            "responses": {
                "default": answering({"properties": {"error": TEXT}}),
                "200": answering(ref("Ticket")),
                "201": answering(INTEGER),
                "4XX": answering(TEXT),
                "409": {"description": "Taken."},
            },
        },
        "POST list": {
            "requestBody": {
                "required": True,
                "content": {
                    FORM: {"schema": {"properties": {"n": INTEGER}}},
                    "multipart/form-data": {"schema": FILE},
                },
            },
            "responses": {"204": {"description": "Done."}},
        },
        "DELETE drop": {"responses": {"200": answering(ref("Unused"))}},
    },
    "3.0.3",
    security=[{"key": []}],
    components={
        "schemas": {"Ticket": {"$ref": "parts/ticket.json"}, "Unused": TEXT},
        "securitySchemes": {"key": {"type": "apiKey", "in": "query", "name": "key"}},
    },
)


def write_desk(workspace):
    workspace.write("api/parts/ticket.json", TICKET)
    return workspace.write("api/desk.json", DESK)


@pytest.fixture(scope="module")
def wrapped(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("wrapped"), None)
    init_project(workspace.root)
    chosen = [f"--operation={name}" for name in ("search", "save", "list")]
    said = workspace.run("new", "desk", "--from", write_desk(workspace), "--proxy", *chosen).stdout
    assert "SKILL_DESK__ORIGIN__URL" in said
    workspace.run("generate")
    return workspace


@pytest.fixture(scope="module")
def served(wrapped):
    """Through the gateway, so that answers and errors cross the sandbox."""
    project = wrapped.project
    with location.opened(f"sqlite:///{wrapped.root}/registry.db", create=True) as registry:
        bundle = build_bundle(project, load_spec(project, "desk", validate=False))
        versions.store(registry, bundle, "ada")
        versions.approve(registry, bundle, "ada")
        versions.activate(registry, "desk", 1, "ada")
        key = keys.create(registry, "ada", ["desk"])
    with scripted_upstream() as origin:
        wrapped.env |= {
            "SKILLC_DATABASE_URL": f"sqlite:///{wrapped.root}/registry.db",
            "SKILL_DESK__ORIGIN__URL": origin.url,
            "SKILL_DESK__ORIGIN__SECRET": "k",
        }
        with wrapped.serving("gateway") as client:
            client.base_url = client.base_url.join("/skills/desk/")
            client.headers["Authorization"] = f"Bearer {key}"
            yield client, origin


def test_parameters_headers_and_media_types_pass_through(served):
    client, origin = served
    tickets = [{"title": "Lamp", "parent": None, "tags": [{"name": "a"}], "new": 1}]
    origin.script = [(200, tickets, {"Total": "9", "X-Internal": "1"})]
    answer = client.get("search?page-size=5")
    assert (answer.json(), answer.headers["Total"]) == (tickets, "9")
    assert "X-Internal" not in answer.headers
    assert origin.requests[-1].target == "/search?page-size=5&key=k"
    assert "Authorization" not in origin.requests[-1].headers
    origin.script = [(200, b"Lamp", {"Total": "1", "Content-Type": "text/csv"})]
    assert client.get("search", headers={"Accept": "text/csv"}).text == "Lamp"
    assert origin.requests[-1].headers["Accept"] == "text/csv"


@pytest.mark.parametrize(
    ("status", "body", "passed_on"),
    [
        (200, {"title": "Lamp"}, True),
        (201, 7, True),
        (409, b"", True),
        (404, "gone", True),
        (503, {"error": "busy"}, True),
        (503, b"<html>", False),
        (401, "bad key", False),
        (200, {"title": 1}, False),
    ],
)
def test_what_the_origin_declares_is_passed_on(served, status, body, passed_on):
    client, origin = served
    origin.script = [(status, body)]
    answer = client.put("save", json={"title": "Lamp"})
    assert answer.status_code == (status if passed_on else 502)
    assert not passed_on or (answer.content and answer.json()) == body
    assert origin.requests[-1].body == b'{"title":"Lamp"}'


def test_forms_pass_through_and_invalid_calls_do_not(served):
    client, origin = served
    origin.script = [(204, b"")]
    assert client.post("list", data={"n": "1"}).status_code == 204
    assert client.post("list", files={"file": ("a.bin", b"\0\1")}).status_code == 204
    form, upload = origin.requests[-2:]
    assert (form.body, b'filename="a.bin"' in upload.body) == (b"n=1", True)
    refused = (
        client.post("list", data={"n": "x"}),
        client.put("save", json={}),
        client.delete("drop"),
    )
    assert [answer.status_code for answer in refused] == [422, 422, 404]
    assert origin.requests[-1] is upload


def test_the_handlers_pass_strict_mypy_with_one_set_of_models(wrapped):
    classes = [
        line
        for line in wrapped.read("generated/desk/models.py").splitlines()
        if line.startswith("class Origin")
    ]
    assert classes == ["class OriginSearchQuery(Fields):"]  # It also has the API key.
    for tool in (["mypy", "--strict", "src/skills/desk"], ["ruff", "check", "src/skills/desk"]):
        command = [sys.executable, "-m", *tool]
        done = subprocess.run(
            command, cwd=wrapped.root, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("edit", "is_shared"),
    [
        ("{description: Better., maxLength: 80, x-pii: false, type: string}", True),
        ("{type: integer}", False),
    ],
)
def test_models_are_shared_as_long_as_their_types_are_the_same(workspace, edit, is_shared):
    new_skill(
        workspace.project,
        "desk",
        document=write_desk(workspace),
        operations=["save"],
        is_proxy=True,
    )
    text = workspace.read("specs/desk/openapi.yaml")
    edited = text.replace("title:\n          type: string", f"title: {edit}")
    workspace.spec("desk", edited.encode())
    models = build_skill(workspace.project, load_spec(workspace.project, "desk", validate=False))
    assert (edited != text, "class Origin" not in models["models.py"]) == (True, is_shared)


def test_operation_alone_keeps_those_operations_and_their_values(workspace):
    texts = ["1e3", "0o7", "no", "null", "2026-01-31", "a\n b \n", "\u2028\x85", "<<", ".5", "é"]
    values = [*texts, 1e20, 0.1, 10**30]
    document = vendor_spec(
        {"GET keep": {"responses": {"200": answering({"enum": values})}}, "GET drop": {}}
    )
    source = workspace.write("api.json", document)
    source.write_text(source.read_text().replace("0.1", "0.10000000000000000000001"))
    spec, written = new_skill(workspace.project, "demo", document=source, operations=["keep"])
    (operation,) = spec.contract.operations.values()
    values[-2] = Decimal("0.10000000000000000000001")
    assert operation.success.content[0].schema.enum == values
    assert (spec.contract.upstreams, len(written)) == ({}, 1)


def test_an_unknown_operation_writes_nothing(workspace):
    with pytest.raises(SkillcError, match="no operation 'serch'; did you mean 'search'"):
        new_skill(
            workspace.project,
            "desk",
            document=write_desk(workspace),
            operations=["serch"],
            is_proxy=True,
        )
    assert not workspace.project.specs.exists()
    assert "need --from" in workspace.run("new", "desk", "--proxy", expect=2).stderr


def test_passing_on_a_mocks_503_is_no_fuzzing_failure(workspace):
    responses = {"200": answering(INTEGER), "default": {"description": "A failure."}}
    parameters = [{"name": "n", "in": "query", "schema": INTEGER}]
    document = vendor_spec({"GET count": {"parameters": parameters, "responses": responses}})
    new_skill(
        workspace.project, "desk", document=workspace.write("a.json", document), is_proxy=True
    )
    workspace.run("generate")
    workspace.run("fuzz", "--seed", "1", "--examples", "30")
