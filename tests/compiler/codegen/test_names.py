"""Whatever a spec calls things, the output runs, and passes ruff and strict mypy."""

import importlib
import subprocess
import sys

import pytest

from skillc.compiler.codegen.generate import generate
from support.projects import Workspace
from support.skills import Always, answering, client_for, document, echo, generated, ref

pytestmark = pytest.mark.slow


NAMES = ["class", "None", "model_config", "schema", "copy", "parse", "register", "self", "_id"]
NAMES += [
    "__init__",
    "str",
    "list",
    "dict",
    "int",
    "date",
    "datetime",
    "userId",
    "user_id",
    "UserID",
]
NAMES += ["", " ", "+1", "-1", "1", "🙂", "名前", "m²", "m2", "ﬁ", "fi", "İ", "a.b", "a/b", "$ref"]
NAMES += [
    '"""',
    "\\",
    "\n",
    "\0",
    "\u202e",
    "\u200b",
    "{{ x }}",
    "T0",
    "Field",
    "models",
    "read_as",
]
SCHEMA_NAMES = ["Model", "Field", "Any", "None", "list", "Decimal", "T1", "1st", "a.b", "a_b", "AB"]
NASTY = 'Ends """ \\ \\N{x} \0 \r \u202e {{ 1 }} $skillc$ $contract$ \'); DROP TABLE skills; -- "'
DAYS = {"type": "array", "items": {"type": "string", "format": "date"}, "default": ["2026-01-31"]}


def run(workspace, *command):
    return subprocess.run(
        [sys.executable, "-m", *command],
        cwd=workspace.root,
        env=workspace.env | {"MYPYPATH": "src"},
        capture_output=True,
        text=True,
        check=False,
    )


def mypy(workspace):
    return run(workspace, "mypy", "--strict", "--explicit-package-bases", "src", "generated")


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("names"))


@pytest.fixture(scope="module")
def skill(workspace):
    schemas = {
        name: {"type": "object", "properties": {"n": {"const": name}}} for name in SCHEMA_NAMES
    }
    properties = {name: DAYS | {"description": NASTY} for name in NAMES}
    properties |= {f"to {name}": ref(name) for name in SCHEMA_NAMES}
    properties["choice"] = {"enum": NAMES, "default": "\n"}
    schemas["All"] = {"type": "object", "description": NASTY, "properties": properties}
    paths = {f"/o{index}": echo(name, ref("All")) for index, name in enumerate(NAMES) if name}
    paths["/o0"]["post"]["summary"] = NASTY
    return generated(workspace, "names", document(paths, schemas, types="rich"))


def test_every_name_survives(skill):
    value = {name: [f"2026-02-{index % 28 + 1:02}"] for index, name in enumerate(NAMES)}
    value |= {f"to {name}": {"n": name} for name in SCHEMA_NAMES}
    handlers = Always(lambda request: skill.models.All(**vars(request.body)))
    with client_for(skill, handlers) as client:
        for index, name in enumerate(NAMES):
            if name:
                sent = value | {"choice": name}
                assert client.post(f"/o{index}", json=sent).json() == sent
    body = handlers.request.body
    assert not body.model_extra
    assert body.user_id[0].isoformat() == value["user_id"][0]
    assert body.class_ and body.date and body.list and body.名前


def test_text_stays_text_in_docstrings(skill):
    assert NASTY.split() == skill.models.All.__doc__.split()


def test_output_passes_ruff_and_mypy_which_then_points_at_a_misfit(skill, workspace):
    for command in (["check"], ["check", "--isolated"], ["format", "--check"]):
        done = run(workspace, "ruff", *command, "generated", "src")
        assert done.returncode == 0, done.stdout
    assert (done := mypy(workspace)).returncode == 0, done.stdout
    workspace.write(
        "src/skills/names/misfit.py",
        """\
        from generated.names import operations as ops, routes
        async def copy(request: ops.CopyRequest, ctx: ops.Context) -> ops.CopyReply:
            print(request.body.gone)
            return "text"
        routes.create_router(object(), identify=lambda _: None)
        """,
    )
    reported = mypy(workspace).stdout
    assert all(f"misfit.py:{line}: error" in reported for line in (3, 4, 5)), reported


def test_adding_a_schema_renames_no_class(tmp_path):
    def of(field):
        return {"type": "object", "properties": {field: {"type": "string"}}}

    workspace = Workspace(tmp_path)
    schemas = {"line_item": of("a"), "Order": {"type": "object", "properties": {"owner": of("b")}}}
    paths = {"/": {"get": {"responses": answering()}}}
    workspace.spec("grow", document(paths, schemas))
    generate(workspace.project)
    schemas = {"LineItem": of("c"), "OrderOwner": of("d"), "line-item": of("e")} | schemas
    (workspace.root / "specs/grow/openapi.yaml").unlink()
    models = generated(workspace, "grow", document(paths, schemas)).models
    assert not generate(workspace.project, check=True).changes
    models = importlib.reload(models)
    assert list(models.LineItem.model_fields) == ["a"]
    assert list(models.OrderOwner.model_fields) == ["b"]


def test_a_schema_from_another_file_keeps_its_class_when_its_name_is_taken(tmp_path):
    def of(field):
        inner = {"type": "object", "properties": {field: {"type": "string"}}}
        return {"type": "object", "properties": {field: {"type": "string"}, "part": inner}}

    own = Workspace(tmp_path)
    own.write("specs/grow/a.json", {"Item": of("a")})
    own.write("specs/grow/b.json", {"Item": of("b")})
    paths = {"/a": echo("a", {"$ref": "a.json#/Item"})}
    own.write("specs/grow/openapi.json", document(paths))
    generate(own.project)
    paths = {"/b": echo("b", {"$ref": "b.json#/Item"})} | paths
    models = generated(own, "grow", document(paths, {"Item": of("c")})).models
    assert "a" in models.Item.model_fields
    assert "a" in models.ItemPart.model_fields
    assert not generate(own.project, check=True).changes
