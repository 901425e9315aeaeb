"""The simulation on the planted skills, through the command and the tests that it saves."""

import json
import subprocess
import sys

import pytest

from skillc.checks.fuzz.simulation.coverage import CHECKS
from support.planted import SKILLS, bugs_of, write_skill
from support.projects import Workspace

pytestmark = pytest.mark.slow

BUGS = {
    "boards": [
        "vote-on-any-board",
        "card-removed-without-a-transaction",
        "card-added-before-the-limit-is-checked",
        "offset-taken-as-a-page-number",
    ],
    "rentals": ["cancelled-twice", "deposit-without-a-key", "cancelled-rental-listed"],
    "teams": ["status-checked-before-the-decision", "list-without-asking-for-membership"],
}
FUZZ = ("fuzz", "--seed", 1, "--examples", 12, "--format", "json")


def project(root, bugs):
    workspace = Workspace(root)
    for skill, planted in bugs.items():
        write_skill(workspace.root, skill, *planted)
    workspace.run("generate")
    return workspace


def operations(done):
    skills = json.loads(done.stdout)["skills"]
    return {(skill["skill"], one["name"]): one for skill in skills for one in skill["operations"]}


@pytest.fixture(scope="module")
def correct(tmp_path_factory, postgres):
    return project(tmp_path_factory.mktemp("correct"), dict.fromkeys(SKILLS, ()))


@pytest.fixture(scope="module")
def buggy(tmp_path_factory, postgres):
    workspace = project(tmp_path_factory.mktemp("buggy"), BUGS)
    workspace.found = operations(workspace.run(*FUZZ, "--save-tests", "tests", expect=1))
    return workspace


def test_correct_skills_pass_and_say_what_was_tried(correct):
    found = operations(correct.run(*FUZZ))
    assert all(operation["tried"]["succeeded"] for operation in found.values())
    applied = {check for one in found.values() for check in one["tried"]["checks_applied"]}
    assert applied == set(CHECKS)
    assert "paging" in found["rentals", "list_tools"]["tried"]["checks_not_applied"]


@pytest.mark.parametrize(("skill", "bug"), [(s, bug) for s, bugs in BUGS.items() for bug in bugs])
def test_each_bug_is_found_by_its_check(buggy, skill, bug):
    listed = (one for (owner, _), one in buggy.found.items() if owner == skill)
    checks = {failure["check"] for one in listed for failure in one["failures"]}
    assert bugs_of(skill)[bug]["check"] in checks


def test_a_story_is_short_and_names_the_step(buggy):
    failures = buggy.found["boards", "remove_card"]["failures"]
    (story,) = (one["detail"] for one in failures if one["check"] == "partial_write")
    source = buggy.read("src/skills/boards/handlers.py").splitlines()
    line = next(number for number, text in enumerate(source, 1) if "change=-removed" in text)
    assert f"count_card at src/skills/boards/handlers.py:{line} fails" in story
    calls = [text.split()[2:4] for text in story.splitlines() if text[0].isdigit()]
    assert calls == [
        ["calls", "POST"],
        ["calls", "POST"],
        ["calls", "DELETE"],
        ["retries", "DELETE"],
    ]
    assert "boards.card_total is 1, not 0" in story


def test_saved_tests_fail_until_the_bugs_are_fixed(buggy, correct):
    def summary(workspace):
        command = [sys.executable, "-m", "pytest", "-q", "--tb=line", "tests"]
        done = subprocess.run(
            command, cwd=workspace.root, capture_output=True, text=True, check=False
        )
        return done.stdout

    # One test for each check, since each starts a PostgreSQL.
    paths = sorted((buggy.root / "tests").glob("test_*.py"))
    chosen = {next(path for path in paths if path.stem.endswith(check)) for check in CHECKS}
    for path in paths:
        if path in chosen:
            correct.write(f"tests/{path.name}", path.read_text())
        else:
            path.unlink()
    failed = summary(buggy)
    assert f"{len(CHECKS)} failed in" in failed
    assert "Error" not in failed.replace("AssertionError", "")
    assert f"{len(CHECKS)} passed in" in summary(correct)


def test_a_waiver_holds_for_one_operation_and_a_seed_repeats_its_story(tmp_path):
    workspace = Workspace(tmp_path)
    write_skill(workspace.root, "teams", "list-without-asking-for-membership")
    spec = workspace.read("specs/teams/openapi.yaml")

    def fuzz(waived, expect):
        waiver = f"x-skill:\n  fuzz: {{waivers: {{{waived}: {{other_user: It is public.}}}}}}\n"
        workspace.spec("teams", spec.replace("x-skill:\n", waiver))
        workspace.run("generate")
        only = "--operation", "claim", "--operation", "listExpenses"
        return workspace.run("fuzz", "--seed", 3, "--examples", 3, *only, expect=expect).stdout

    assert "waives other_user (It is public): list_expenses" in fuzz("listExpenses", 0)
    first, second = (fuzz("claim", 1).partition("reproduce:")[0] for _ in range(2))
    assert "reveals another user's rows in expenses [other_user]" in first
    assert first == second


def test_without_postgres_it_runs_on_sqlite_and_says_so(tmp_path):
    workspace = project(tmp_path, {"boards": ["removal-counted-even-if-nothing-was-removed"]})
    workspace.write("hidden/sitecustomize.py", "import sys\nsys.modules['psycopg'] = None\n")
    workspace.env["PYTHONPATH"] = str(workspace.root / "hidden")
    said = workspace.run("fuzz", "--seed", 1, "--examples", 3, expect=1).stdout
    assert "races with DELETE /boards/{boardId}/cards/{cardId} [race]" in said
    assert "Races inside transactions were not tried on SQLite" in said


def test_a_run_in_which_nothing_succeeds_does_not_say_passed(tmp_path):
    workspace = project(tmp_path, {"boards": []})
    said = workspace.run("fuzz", "--examples", 1, "--operation", "getCard").stdout
    assert "boards: inconclusive" in said
    assert "NEVER SUCCEEDED; never answered 200" in said
    assert "passed" not in said
