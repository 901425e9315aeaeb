"""`skillc check` on a real git repository."""

import json
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from support.gate import AWS_KEY, SPEC, configure, tool
from support.projects import Workspace

pytestmark = pytest.mark.slow


STAGES = ["lint", "generated", "diff", "types", "scan", "tests", "fuzz"]
SPEC_FILE = "specs/greeter/openapi.yaml"
HANDLERS_FILE = "src/skills/greeter/handlers.py"
HANDLERS = """\
from generated.greeter.models import Greeting
from generated.greeter.operations import Context, GreetReply, GreetRequest


async def greet(request: GreetRequest, ctx: Context) -> GreetReply:
    return Greeting(text=f"Hello, {request.body.name}")
"""


def git(workspace, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.test"]
    command = ["git", *identity, "-c", "commit.gpgsign=false", *map(str, arguments)]
    subprocess.run(command, cwd=workspace.root, check=True, capture_output=True)


def edit(workspace, name, old, new):
    assert old in workspace.read(name)
    workspace.write(name, workspace.read(name).replace(old, new))


def check(workspace, *arguments, only=STAGES, expect):
    skips = [f"--skip={stage}" for stage in STAGES if stage not in only]
    done = workspace.run("check", "--format", "json", *skips, *arguments, expect=expect)
    return {stage["name"]: stage for stage in json.loads(done.stdout)["stages"]}


def having(stages, status):
    return [name for name, stage in stages.items() if stage["status"] == status]


def places(stage):
    return [(f["rule"], f["file"], f["line"]) for f in stage["diagnostics"]]


@pytest.fixture(scope="module")
def committed(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("check"))
    configure(workspace, "git", semgrep=tool("semgrep"))
    workspace.spec("greeter", SPEC)
    workspace.handlers("greeter", HANDLERS)
    workspace.write(".gitignore", ".skillc/\n__pycache__/\nbin/\nmigration.sql\n")
    workspace.run("generate")
    git(workspace, "init", "--initial-branch=main")
    git(workspace, "add", ".")
    git(workspace, "commit", "--message=Greet")
    git(workspace, "switch", "--create", "change")
    return workspace


@pytest.fixture
def repository(committed):
    """One folder for all tests, which keeps mypy's cache warm."""
    yield committed
    git(committed, "reset", "--hard", "main")
    git(committed, "clean", "--force", "-d")


@pytest.fixture(scope="module")
def all_faults(committed, tmp_path_factory):
    """Two skills with a fault for each stage between them, checked once, with every report."""
    edit(committed, SPEC_FILE, "maxLength: 20", "maxLength: 19")
    committed.run("generate")
    edit(committed, HANDLERS_FILE, "Hello, ", "A very good morning and a warm welcome, dear ")
    markup = "<img src=x> | [a](b) @team \x1b[31m"
    more = (
        f"\nimport socket\nsize: int = ''\nimport dbm  # scan-ignore: direct-database -- {markup}\n"
    )
    committed.write(HANDLERS_FILE, committed.read(HANDLERS_FILE) + more)
    edit(committed, "generated/greeter/models.py", "class Greeting", "# edited\nclass Greeting")
    committed.write("tests/test_sum.py", "def test_sum():\n    assert 1 + 1 == 3\n")
    committed.spec("loose", SPEC.replace(", maxLength: 20", ""))
    git(committed, "add", ".")
    git(committed, "commit", "--message=Break everything")
    folder = tmp_path_factory.mktemp("reports") / "new"
    files = [f"--{kind}={folder / kind}" for kind in ("junit", "sarif", "markdown")]
    text = committed.run("check", "--base", "main", *files, expect=1).stdout
    git(committed, "reset", "--hard", "main")
    return {"text": text} | {path.name: path.read_text() for path in folder.iterdir()}


def test_check_goes_on_after_a_failure_and_ends_with_one_table(all_faults):
    *_, heading, rows, verdict = all_faults["text"].replace("Detail\n", "Detail\n\n").split("\n\n")
    assert heading.split() == ["Stage", "Result", "Time", "Detail"]
    assert [row.split()[:2] for row in rows.split("\n")] == [[name, "failed"] for name in STAGES]
    assert verdict == "check failed (failed: lint, generated, diff, types, scan, tests, fuzz)\n"
    assert "\x1b" not in all_faults["text"]


def test_junit_has_a_case_for_each_stage(all_faults):
    root = ElementTree.fromstring(all_faults["junit"])
    assert (root.get("tests"), root.get("failures")) == ("7", "7")
    failures = {case.get("name"): case.find("failure").text for case in root.iter("testcase")}
    assert f"{HANDLERS_FILE}:8:1: error: the network is reached" in failures["scan"]


def test_sarif_places_every_result(all_faults):
    (run,) = json.loads(all_faults["sarif"])["runs"]
    files = {
        result["ruleId"]: result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
        for result in run["results"]
    }
    assert files["direct-network"] == files["mypy-assignment"] == HANDLERS_FILE
    assert files["drift"].startswith("generated/greeter/")


def test_markdown_keeps_people_s_text_as_text(all_faults):
    markdown = all_faults["markdown"]
    assert all(f"| {name} | **failed** |" in markdown for name in STAGES)
    assert r"&lt;img src=x&gt; \| \[a\](b) @&#8203;team" in markdown
    assert "<img" not in markdown


# The fault, and a mend that is more than taking it back where there is one.
PLANTED = {
    "lint": (
        SPEC_FILE,
        ", maxLength: 20",
        "",
        ("name: {type: string", "name: {maxLength: 30, type: string"),
    ),
    "diff": (SPEC_FILE, "maxLength: 20", "maxLength: 19", ("version: 1}", "version: 2}")),
    "types": (HANDLERS_FILE, "    return", "    _: int = ''\n    return", ("''", "0")),
    "scan": (HANDLERS_FILE, "    return", "    eval('1')\n    return", ("eval(", "int(")),
}


@pytest.mark.parametrize("stage", PLANTED)
def test_a_stage_fails_on_its_fault_and_passes_once_mended(repository, stage):
    name, old, new, mend = PLANTED[stage]
    edit(repository, name, old, new)
    stages = check(repository, "--base", "main", only=[stage], expect=1)
    assert having(stages, "failed") == [stage]
    assert {found["file"] for found in stages[stage]["diagnostics"]} == {name}
    edit(repository, name, *mend)
    assert having(check(repository, "--base", "main", only=[stage], expect=0), "passed") == [stage]


def test_generated_fails_alone_until_the_code_is_generated_again(repository):
    edit(repository, "generated/greeter/models.py", "class Greeting", "# edited\nclass Greeting")
    stages = check(repository, "--base", "main", expect=1)
    assert (having(stages, "failed"), having(stages, "skipped")) == (
        ["generated"],
        ["tests", "fuzz"],
    )
    assert stages["fuzz"]["summary"] == "no skill has changed since main"
    repository.run("generate")
    assert having(check(repository, only=["generated"], expect=0), "passed") == ["generated"]


def test_fuzz_fails_alone_then_all_passes_and_only_the_changed_skill_is_fuzzed(repository):
    repository.spec("unchanged", SPEC)
    edit(repository, HANDLERS_FILE, "Hello, ", "A very good morning, dear ")
    repository.run("generate")
    git(repository, "add", ".", ":!src/skills/greeter", ":!generated/greeter")
    git(repository, "commit", "--message=Add a stub, which fuzzing would refuse")
    stages = check(repository, "--base", "HEAD", expect=1)
    assert having(stages, "failed") == ["fuzz"]
    assert {place[1:] for place in places(stages["fuzz"])} == {(HANDLERS_FILE, 5)}
    assert "request:   curl " in stages["fuzz"]["diagnostics"][0]["details"]

    edit(repository, HANDLERS_FILE, "A very good morning, dear ", "Good morning, ")
    repository.write("tests/test_sum.py", "def test_sum():\n    assert 1 + 1 == 2\n")
    stages = check(repository, "--base", "HEAD", "--require", "all", expect=0)
    assert having(stages, "passed") == STAGES
    assert stages["fuzz"]["summary"].endswith(" calls to greeter")


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("def greet", "def great", ("missing-handler", HANDLERS_FILE, 1)),
        ("async def", "def", ("handler-type", HANDLERS_FILE, 7)),
        ("request: GreetRequest", "request", ("mypy-no-untyped-def", HANDLERS_FILE, 7)),
        ("body.name", "body.nmae", ("mypy-attr-defined", HANDLERS_FILE, 8)),
        ("(text=", "(text= =", ("mypy-syntax", HANDLERS_FILE, 8)),
    ],
)
def test_handler_types_are_strict_whatever_the_project_says(repository, old, new, expected):
    repository.write("mypy.ini", "[mypy]\nignore_errors = True")
    repository.handlers(
        "greeter", "# mypy: ignore-errors\n# type: ignore\n" + HANDLERS.replace(old, new)
    )
    assert set(places(check(repository, only=["types"], expect=1)["types"])) == {expected}


def test_handlers_that_raise_at_import_fail_fuzz_at_their_line(repository):
    repository.handlers("greeter", HANDLERS + "raise RuntimeError\n")
    stages = check(repository, only=["fuzz"], expect=1)
    assert places(stages["fuzz"]) == [("import", HANDLERS_FILE, 7)]


OWN_TESTS = """\
import os
import pytest

def test_has_no_configuration():
    assert "SKILL_GREETER__DATABASE_URL" not in os.environ

def test_sum():
    assert 1 + 1 == 3

@pytest.mark.skip
def test_later(): ...
"""


def test_the_projects_tests_run_without_its_configuration(repository, monkeypatch):
    monkeypatch.setitem(repository.env, "SKILL_GREETER__DATABASE_URL", "sqlite:///production.db")
    repository.write("tests/test_own.py", OWN_TESTS)
    stage = check(repository, only=["tests"], expect=1)["tests"]
    assert places(stage) == [("test-failed", "tests/test_own.py", 7)]
    assert stage["summary"] == "3 tests, 1 failed, 1 skipped"
    assert "assert 1 + 1 == 3" in stage["diagnostics"][0]["details"]


@pytest.mark.parametrize(("name", "expect"), [("test_broken.py", 1), ("conftest.py", 2)])
def test_tests_that_cannot_be_imported_are_no_pass(repository, name, expect):
    repository.write(f"tests/{name}", "import not_installed\n")
    assert "not_installed" in json.dumps(check(repository, only=["tests"], expect=expect)["tests"])


def test_a_stage_that_could_not_run_is_no_pass(repository):
    shutil.rmtree(repository.root / "generated/greeter")
    stages = check(repository, only=["lint", "types", "fuzz"], expect=2)
    assert having(stages, "not run") == ["types", "fuzz"]
    assert "run `skillc generate` first" in stages["types"]["summary"]


def test_a_broken_spec_is_reported_once_and_without_its_secret(repository):
    edit(repository, SPEC_FILE, "maxLength: 20", f"maxLength: {AWS_KEY}")
    stages = check(repository, expect=1)
    assert having(stages, "failed") == ["lint", "scan"]
    assert having(stages, "not run") == ["generated", "diff", "types", "fuzz"]
    assert AWS_KEY not in json.dumps(stages)
    assert AWS_KEY not in repository.run("check", expect=1).output


def test_a_missing_scanner_leaves_scan_incomplete_or_not_run(repository):
    configure(repository)
    assert having(check(repository, only=["scan"], expect=0), "incomplete") == ["scan"]
    stages = check(repository, "--require", "semgrep", only=["scan"], expect=2)
    assert having(stages, "not run") == ["scan"]


def test_without_its_base_check_says_what_to_do(repository, tmp_path):
    def advice(workspace, *arguments, status, expect):
        stages = check(workspace, *arguments, only=["lint", "diff"], expect=expect)
        assert (stages["lint"]["status"], stages["diff"]["status"]) == ("passed", status)
        return stages["diff"]["summary"]

    assert "git fetch" in advice(repository, "--base", "mian", status="not run", expect=2)
    git(repository, "commit", "--allow-empty", "--message=Later")
    git(repository, "clone", "--depth=1", repository.root.as_uri(), tmp_path / "clone")
    clone = Workspace(tmp_path / "clone", settings=None)
    assert "--unshallow" in advice(clone, "--base", "HEAD~1", status="not run", expect=2)
    shutil.rmtree(clone.root / ".git")
    assert "git init" in advice(clone, "--base", "main", status="not run", expect=2)
    assert "git init" in advice(clone, status="skipped", expect=0)
