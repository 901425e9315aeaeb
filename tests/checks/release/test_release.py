import asyncio
import json
import re
import shutil
import time

import pytest

from skillc.checks.release.bundling import outside_imports
from skillc.core.builtin import TEMPLATES
from skillc.registry.location import opened
from skillc.registry.log import open_log
from skillc.registry.releases import versions
from skillc.runtime.audit.records import Action, CallRecord
from support.projects import Workspace
from support.registries import (
    active,
    greeter_handlers,
    greeter_spec,
    new_supabase,
    small_bundle,
    sql,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("greeter"), "strict = true")
    workspace.spec("greeter", greeter_spec())
    workspace.handlers("greeter", greeter_handlers("Hello"))
    workspace.run("generate")
    return workspace.root


@pytest.fixture
def project(generated, tmp_path):
    shutil.copytree(generated, tmp_path, dirs_exist_ok=True)
    return Workspace(tmp_path, settings=None)


def migrations(project):
    return sorted(project.root.glob("migrations/*"))


def test_the_life_of_a_version(project, skillc, configured):
    first = json.loads(skillc("release", "greeter", "--format", "json").stdout)
    assert (first["version"], first["already_released"], active(configured)) == (1, False, [])
    assert "not approved" in skillc("activate", "greeter", 1, expect=1).stderr
    assert "new: greet, POST /greetings" in skillc("approve", "greeter", 1, "--by", "ana").stdout
    skillc("activate", "greeter", 1)

    queries = {"forget": {"sql": "DELETE FROM guests WHERE gone = 1"}}
    spec = greeter_spec(2, strict=False, database={"queries": queries})
    operation = spec["paths"]["/greetings"]["post"]
    del operation["description"]
    operation["x-lint-ignore"] = {"operation-description": "the summary says it"}
    schema = operation["requestBody"]["content"]["application/json"]["schema"]
    schema["properties"]["name"] = {"type": "string", "maxLength": 5}
    waivers = {operation["operationId"]: {"race": "a greeting may repeat"}}
    spec["x-skill"]["fuzz"] = {"waivers": waivers}
    project.spec("greeter", spec)
    waived = 'eval("1")  # scan-ignore: dynamic-code -- a constant \x1b[2J\n'
    project.handlers("greeter", greeter_handlers("Howdy") + waived)
    project.write("pyproject.toml", '[tool.skillc.scan]\nsemgrep = "absent"\n')
    skillc("generate")
    skillc("release", "greeter")
    attempt = Action("query", "forget", writes=True, outcome="ok", simulated=True)
    facts = {"skill_id": "greeter", "version": 2, "status": 200, "actions": [attempt]}
    log = open_log(configured)
    asyncio.run(log.write(CallRecord("staged", time.time(), read_only=True, **facts)))
    asyncio.run(log.write(CallRecord("live", time.time(), **facts)))
    for number in range(10):
        refused = facts | {"status": 422, "actions": []}
        asyncio.run(log.write(CallRecord(str(number), time.time(), read_only=True, **refused)))
    asyncio.run(log.aclose())

    for folder in ("specs", "src", "generated"):
        shutil.rmtree(project.root / folder)
    (project.root / "pyproject.toml").unlink()
    shown = skillc("approve", "greeter", 2, "--by", "ben", "--dry-run").stdout
    sections = {part.split("\n")[0]: part for part in shown.split("\n\n")}
    assert "breaking" in sections["Contract"]
    assert not re.search("breaking: breaking|review: review|at //|FAILED", shown)
    assert "forget" in sections["Effects"]
    assert re.search(r"-.*Hello.*\n.*\+.*Howdy", sections["Code"])
    for waiver in ("scan dynamic-code", "lint operation-description", "scan.semgrep", "fuzz race"):
        assert re.search(f"added: .*{waiver}", sections["Waivers"])
    assert "NOT strict; the active version is strict" in sections["Strictness"]
    assert "1 times query forget: ok, writes, simulated" in sections["Staging calls"]
    assert "\x1b" not in shown
    skillc("approve", "greeter", 2, "--by", "ben", "--digest", first["digest"], expect=1)
    skillc("activate", "greeter", 2, expect=1)

    review = json.loads(skillc("approve", "greeter", 2, "--by", "ben", "--format", "json").stdout)
    assert (review["approved_by"], review["compared_with"]) == (["ben"], 1)
    assert [call["call_id"] for call in review["staging"]["latest"]] == ["staged", *"123456789"]
    skillc("activate", "greeter", 2)
    skillc("rollback", "greeter")
    assert active(configured) == [1]
    with opened(configured) as db:
        assert b"Hello" in versions.require(db, "greeter", 1).handlers["handlers.py"]


def test_migrations_make_the_row_and_release_attaches_its_bundle(
    project, skillc, postgres, monkeypatch
):
    project.write("migrations/29991231235959_by_hand.sql", "SELECT 1;")
    first = json.loads(skillc("release", "greeter", "--format", "json").stdout)
    frozen = {path: path.read_bytes() for path in migrations(project)}
    assert [path.name for path in frozen][1:] == [
        "30000101000000_skillc_v3.sql",
        "30000101000001_greeter_v1.sql",
    ]
    assert "already released" in skillc("release", "greeter").stdout

    second = new_supabase(postgres)
    for text in frozen.values():
        sql(second, text)
    monkeypatch.setenv("SKILLC_DATABASE_URL", second)
    assert "no bundle" in skillc("status").stdout
    assert "no bundle" in skillc("approve", "greeter", 1, "--by", "ana", expect=1).stderr
    for name in ("src/skills/greeter/handlers.py", "specs/greeter/openapi.yaml"):
        project.write(name, project.read(name).replace("\n", "\r\n").encode())
    skillc("release", "greeter")
    assert sql(second, "SELECT digest FROM skillc_bundles") == [(first["digest"],)]

    project.handlers("greeter", greeter_handlers("Howdy"))
    skillc("generate")
    monkeypatch.setenv("SKILLC_DATABASE_URL", f"sqlite:///{project.root}/third.db")
    assert "30000101000001_greeter_v1.sql" in skillc("release", "greeter", expect=1).stderr
    assert {path: path.read_bytes() for path in migrations(project)} == frozen

    shutil.rmtree(project.root / "migrations")
    monkeypatch.setenv("SKILLC_DATABASE_URL", second)
    assert "other content" in skillc("release", "greeter", expect=1).stderr
    assert migrations(project) == []


HANDLERS = "src/skills/greeter/handlers.py"
UNBOUNDED = json.dumps(greeter_spec()).replace(', "maxLength": 100', "")
FAULTS = {
    "drift": ("generated/greeter/models.py", "# edited\n", False),
    "bounded-string": ("specs/greeter/openapi.yaml", UNBOUNDED, False),
    "dynamic-code": ("src/skills/greeter/more.py", "eval(input())\n", True),
    "import-outside-bundle": ("src/skills/greeter/more.py", "from ..other import x\n", True),
    "replaced-template": (
        "templates/routes.py.jinja",
        (TEMPLATES / "routes.py.jinja").read_text() + "# ours\n",
        True,
    ),
}


@pytest.mark.parametrize("rule", FAULTS)
def test_a_refused_release_leaves_nothing(project, skillc, rule):
    name, text, regenerate = FAULTS[rule]
    project.write(name, text)
    if regenerate:
        skillc("generate")
    assert re.search(rf"error: .*\[.*{rule}", skillc("release", "greeter", expect=1).stderr)
    assert migrations(project) == []
    assert not (project.root / ".skillc/registry.db").exists()


INSIDE = [
    "import json, httpx, skillc.runtime, not_installed_here",
    "from . import helpers",
    "from ..notes.helpers import x",
    "from skills import notes",
    "from generated.notes.models import Note",
    "import yaml",
    "if TYPE_CHECKING:\n    import common",
]
OUTSIDE = [
    "import common",
    "from shared.money import cents",
    "import tools.script",
    "import helpers",
    "from skills.other import handlers",
    "from skills import notes, other",
    "from generated import other",
    "from .. import other",
    "from ... import anything",
    "def later():\n    try:\n        import common\n    except ImportError:\n        pass",
    "importlib.import_module('skills.other')",
    "def broken(:",
]


@pytest.mark.parametrize("code", [*INSIDE, *OUTSIDE])
def test_imports_from_outside_the_bundle(workspace, code):
    for name in (
        *("common.py", "src/shared/__init__.py", "tools/script.py", "yaml/notes.yaml"),
        "src/skills/notes/helpers.py",
    ):
        workspace.write(name, "")
    found = outside_imports(workspace.project, small_bundle(code=code))
    expected = ["src/skills/notes/handlers.py"] if code in OUTSIDE else []
    assert [diagnostic.location.path for diagnostic in found] == expected
