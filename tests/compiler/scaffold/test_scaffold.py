"""`skillc init` and `skillc new`."""

import subprocess
import sys
import tomllib

import pytest

from skillc.compiler.lint import lint
from skillc.compiler.scaffold.files import creating, init_project, new_skill
from skillc.compiler.spec.load import load_spec
from skillc.core.errors import RefusedError
from support.projects import Workspace
from support.specs import accepts, document, ref

pytestmark = pytest.mark.slow


HEAD = "# Ours\nopenapi: 3.1.0  # since May\ninfo: {title: A, version: '1'}\n"
MINIFIED = '{"openapi":"3.1.0","info":{"title":"A","version":"1"},"paths":{}}'


@pytest.fixture
def elsewhere(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("elsewhere"), None)


def tree(workspace):
    return {path: path.is_file() and path.read_bytes() for path in workspace.root.rglob("*")}


def test_init_makes_a_project_that_passes_its_own_checks(elsewhere):
    assert "cd 'my skills'" in elsewhere.run("init", "my skills").stdout
    workspace = Workspace(elsewhere.root / "my skills", None)
    assert workspace.run("lint").stdout == "1 skill: 0 errors, 0 warnings\n"
    workspace.run("generate", "--check")
    before = tree(workspace)
    workspace.run("init")
    assert tree(workspace) == before
    for tool in (["pytest", "-q"], ["mypy"], ["ruff", "check"], ["ruff", "format", "--check"]):
        command = [sys.executable, "-m", *tool]
        done = subprocess.run(
            command, cwd=workspace.root, env=workspace.env, capture_output=True, check=False
        )
        assert done.returncode == 0, done.stdout.decode()


def test_specs_name_a_schema_in_the_project_for_editors(elsewhere):
    elsewhere.write("pyproject.toml", '[tool.skillc]\nspecs = "api/specs"\n')
    project = init_project(elsewhere.root).project
    new_skill(project, "notes")
    new_skill(project, "invoices", example="create_invoice")
    for skill in ("greet", "notes", "invoices"):
        line = elsewhere.read(f"api/specs/{skill}/openapi.yaml").partition("\n")[0]
        schema = project.specs / skill / line.removeprefix("# yaml-language-server: $schema=")
        assert '"x-skill"' in schema.read_text()
    assert "`api/specs/<id>/openapi.yaml`" in elsewhere.read("AGENTS.md")


def test_init_warns_of_a_workflow_below_the_repositorys_root(elsewhere):
    (elsewhere.root / ".git").mkdir()
    warning = elsewhere.run("init", "apps/skills").stderr
    assert "GitHub ignores .github/workflows/skillc.yml" in warning
    assert str(elsewhere.root / ".github/workflows/skillc.yml") in warning
    assert "working-directory to apps/skills" in warning
    assert init_project(elsewhere.root / "apps/skills").warnings == []  # It wrote none this time.
    assert init_project(elsewhere.root).warnings == []
    elsewhere.write("submodule/.git", "gitdir: ../.git/modules/submodule")
    assert init_project(elsewhere.root / "submodule").warnings == []


def test_init_adds_to_what_is_there(elsewhere):
    own = {
        "pyproject.toml": b"# Ours\r\n[project]\r\nname = 'shop'\r\n[tool.mypy]\r\nstrict = false",
        ".gitignore": b"dist/\n.env\n",
        "tests/test_greet.py": b"# Ours\n",
    }
    for name, content in own.items():
        elsewhere.write(name, content)
    setup = init_project(elsewhere.root)
    assert all((elsewhere.root / name).read_bytes().startswith(own[name]) for name in own)
    assert elsewhere.read("tests/test_greet.py") == "# Ours\n"
    tools = tomllib.loads(elsewhere.read("pyproject.toml"))["tool"]
    assert (tools["skillc"], tools["mypy"]) == ({"strict": True}, {"strict": False})
    ignored = elsewhere.read(".gitignore").split()
    assert (ignored.count(".env"), ignored.count(".skillc/")) == (1, 1)
    assert setup.advice == ["mypy is set up already: put src and . on its path."]


@pytest.mark.parametrize("settings", ["[tool", "tool = {a = 1}"])
def test_init_writes_nothing_beside_settings_that_it_cannot_extend(elsewhere, settings):
    elsewhere.write("pyproject.toml", settings)
    before = tree(elsewhere)
    assert "cannot add to" in elsewhere.run("init", expect=2).stderr
    assert tree(elsewhere) == before


@pytest.mark.parametrize("skill", ["send_mail", "null"])
def test_a_new_spec_is_strict_and_rich(workspace, skill):
    spec, _ = new_skill(workspace.project, skill)
    assert (spec.contract.strict, spec.contract.types) == (True, "rich")
    assert lint(workspace.project, spec) == []


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (["../up"], 2, "cannot be a skill's id"),
        (["taken"], 1, "exists already"),
        (["a", "--from", "missing.yaml"], 2, "no file missing.yaml"),
        (
            ["a", "--from", "specs/taken/openapi.yaml"],
            1,
            "openapi.yaml:1:1: error: Swagger has only",
        ),
        (["a", "--example", "create_invoce"], 2, "did you mean 'create_invoice'?"),
        (["a", "--example", "b", "--from", "c"], 2, "not both"),
    ],
)
def test_a_refused_new_writes_nothing(workspace, arguments, code, said):
    workspace.spec("taken", "swagger: '1.2'")
    before = tree(workspace)
    assert said in workspace.run("new", *arguments, expect=code).stderr
    assert tree(workspace) == before


def test_a_failure_takes_back_the_files_written_so_far(workspace):
    before = tree(workspace)
    with (
        pytest.raises(RefusedError),
        creating({workspace.root / "a/b/c": b"", workspace.root / "a/d": b""}),
    ):
        raise RefusedError
    assert tree(workspace) == before


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            HEAD + "paths: {}\n",
            HEAD.replace("info", "x-skill:\n  strict: false\ninfo") + "paths: {}\n",
        ),
        (
            HEAD + "paths: {}\nx-skill:  # {ours}\n    version: 2\n",
            HEAD + "paths: {}\nx-skill:  # {ours}\n    strict: false\n    version: 2\n",
        ),
        (HEAD + "paths: {}\nx-skill: {}\n", HEAD + 'paths: {}\nx-skill: {"strict": false}\n'),
        (
            HEAD + "paths: {}\nx-skill: {strict: true} # true\n",
            HEAD + "paths: {}\nx-skill: {strict: false} # true\n",
        ),
        (
            MINIFIED,
            '{"x-skill": {"strict": false}, ' + MINIFIED[1:],
        ),
    ],
)
def test_adopting_changes_nothing_but_the_mark(workspace, elsewhere, before, after):
    source = elsewhere.write("api.yaml", before.replace("\n", "\r\n").encode("utf-16"))
    new_skill(workspace.project, "demo", document=source)
    assert workspace.read("specs/demo/openapi.yaml") == after


def test_adopting_brings_along_every_file_and_says_how_to_get_to_strict(tmp_path, elsewhere):
    workspace = Workspace(tmp_path, "strict = true")
    skill = {"database": {"schema": "../shared files/t.sql"}}
    main = document({"$ref": "parts/list.yaml"}, schemas={"T": {"type": "string"}}, x_skill=skill)
    source = elsewhere.write("api/shop.json", main)
    elsewhere.write("api/parts/list.yaml", "items: {$ref: '../../shared%20files/item.yaml'}")
    elsewhere.write("shared files/item.yaml", {"$ref": "../api/shop.json" + ref("T")["$ref"]})
    elsewhere.write("shared files/t.sql", "CREATE TABLE t (a TEXT)")
    elsewhere.write("api/unrelated.yaml", "a: 1")
    said = workspace.run("new", "demo", "--from", source).stdout
    assert "1  typed-schema" in said
    assert "skillc lint --strict demo" in said
    spec = load_spec(workspace.project, "demo")
    assert (accepts(spec, ["a"]), accepts(spec, [1])) == (True, False)
    assert not spec.contract.strict
    copied = {path for path in workspace.project.specs.rglob("*") if path.is_file()}
    assert copied == set(spec.files)
    assert len(copied) == 4


def test_an_adopted_document_cannot_reach_far_outside(workspace, elsewhere):
    elsewhere.write("private.yaml", "type: string")
    source = elsewhere.write("a/b/api.yaml", document({"$ref": "../../private.yaml"}))
    assert "leads out of" in workspace.run("new", "demo", "--from", source, expect=1).stderr


def test_an_example_works_under_another_id(workspace):
    workspace.run("new", "billing", "--example", "create_invoice")
    assert "generated.billing" in workspace.read("src/skills/billing/handlers.py")
    workspace.run("generate")
    with workspace.serving() as client:
        skill = client.get("/specs/billing.json").json()["x-skill"]
    assert (skill["id"], skill["version"]) == ("billing", 1)
