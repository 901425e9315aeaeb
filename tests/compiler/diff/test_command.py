"""`skillc diff` on real git repositories."""

import json
import shutil
import subprocess

import pytest

from skillc.compiler.diff import RULES
from skillc.compiler.diff.base import Base, NoHistory
from skillc.compiler.diff.report import diff
from skillc.core.errors import SkillcError
from support.projects import REPOSITORY, Workspace

pytestmark = pytest.mark.slow


SPEC = """\
openapi: 3.1.0
info: {title: Notes, version: "1"}
x-skill: {version: VERSION}
paths:
  /notes:
    post:
      operationId: addNote
      requestBody:
        content:
          application/json:
            schema: SCHEMA
      responses: {"204": {description: Done}}
components:
  schemas:
    Note:
      type: string
      maxLength: LENGTH
"""


def spec(length=5, version=1, reference="#/components/schemas/Note"):
    filled = SPEC.replace("LENGTH", str(length)).replace("VERSION", str(version))
    return filled.replace("SCHEMA", json.dumps({"$ref": reference}))


def git(folder, *arguments):
    options = [
        "-c",
        "user.name=Test",
        "-c",
        "user.email=test@example.com",
        "-c",
        "commit.gpgsign=0",
    ]
    subprocess.run(["git", *options, *arguments], cwd=folder, check=True, capture_output=True)


def commit(folder):
    git(folder, "add", "--all")
    git(folder, "commit", "--allow-empty", "--message", "Change the notes")


@pytest.fixture(autouse=True)
def no_repository_above(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))


@pytest.fixture
def repository(tmp_path):
    """The project is in a sub-folder, and its first commit is tagged `start`."""
    workspace = Workspace(tmp_path / "repo" / "our skills")
    workspace.spec("notes", spec())
    git(workspace.root.parent, "init", "--initial-branch", "main")
    commit(workspace.root)
    git(workspace.root, "tag", "start")
    return workspace


def findings(workspace, ref=None, ids=None):
    report = diff(workspace.project, Base.find(workspace.project, ref), ids)
    return [(each.rule, each.severity) for each in report.diagnostics]


def test_a_break_fails_until_the_version_is_raised(repository):
    assert "notes (version 1): no changes" in repository.run("diff").stdout
    repository.spec("notes", spec(length=3))
    output = repository.run("diff", expect=1).stdout
    assert (
        "specs/notes/openapi.yaml:17:7: error: breaking: addNote request body: "
        "maxLength went from 5 to 3; breaks callers that send such a value [bound-changed]"
    ) in output
    assert 'witness, accepted before and refused now: "aaaa"' in output
    assert "set x-skill.version to 2" in output

    repository.spec("notes", spec(length=3, version=2))
    commit(repository.root)
    report = json.loads(repository.run("diff", "--base", "start", "--format", "json").stdout)
    assert report["skills"] == [
        {"skill": "notes", "old_version": 1, "new_version": 2, "passed": True}
    ]
    (found,) = report["diagnostics"]
    assert (found["impact"], found["severity"], found["witness"]) == ("breaking", "warning", "aaaa")


def test_a_newly_required_property_breaks_callers_that_leave_it_out(repository):
    note = spec().replace("type: string", "type: object").replace("maxLength: 5", "required: []")
    repository.spec("notes", note)
    commit(repository.root)
    repository.spec("notes", note.replace("required: []", "required: [text]"))
    (found, *_) = diff(repository.project, Base.find(repository.project)).diagnostics
    assert found.message.endswith('"text" is now required; breaks callers that leave it out')


def test_a_safe_change_needs_no_version_and_a_lower_one_fails(repository):
    repository.spec("notes", spec(length=9))
    assert findings(repository) == [("bound-changed", "note")]
    repository.spec("notes", spec(version=3))
    commit(repository.root)
    repository.spec("notes", spec(version=2))
    assert findings(repository) == [("version-lowered", "error")]


def test_a_removed_skill_fails_unless_the_project_allows_it(repository):
    shutil.move(repository.root / "specs/notes", repository.root / "specs/memos")
    assert findings(repository) == [("skill-added", "note"), ("skill-removed", "error")]
    assert findings(repository, ids=["notes"]) == [("skill-removed", "error")]
    with pytest.raises(SkillcError, match="did you mean 'memos'"):
        findings(repository, ids=["memo"])
    repository.write("pyproject.toml", '[tool.skillc.rules]\nskill-removed = "warning"\n')
    assert findings(repository, ids=["notes"]) == [("skill-removed", "warning")]
    assert "there is no rule" not in repository.run("lint", expect=None).output


def test_a_base_from_before_the_project(repository):
    later = Workspace(repository.root.parent / "later")
    later.spec("notes", spec())
    assert findings(later) == [("skill-added", "note")]


def test_a_file_outside_the_specs_folder_is_read_at_the_base(repository):
    repository.spec("notes", spec(reference="../../shared/note.yaml"))
    repository.write("shared/note.yaml", "type: number")
    repository.write(".gitattributes", "shared export-ignore")
    commit(repository.root)
    repository.write("shared/note.yaml", "type: integer")
    assert findings(repository) == [("type-changed", "error"), ("version-not-raised", "error")]


def test_the_specs_folder_may_move_or_be_a_link(repository):
    shutil.move(repository.root / "specs", repository.root / "apis")
    repository.write("pyproject.toml", '[tool.skillc]\nstrict = false\nspecs = "apis"\n')
    assert findings(repository) == []
    repository.write("pyproject.toml", "[tool.skillc]\nstrict = false\n")
    (repository.root / "specs").symlink_to("apis")
    commit(repository.root)
    repository.spec("notes", spec(length=1))
    assert ("bound-changed", "error") in findings(repository)


@pytest.mark.parametrize("broken", [spec(version=4, reference="#/gone"), spec(version=4) + "]: ["])
def test_a_base_that_does_not_load_proves_nothing(repository, broken):
    repository.spec("notes", broken)
    commit(repository.root)
    assert {severity for _, severity in findings(repository)} == {"error"}
    repository.spec("notes", spec(version=4))
    assert findings(repository) == [("base-unreadable", "error"), ("version-not-raised", "error")]
    repository.spec("notes", spec(version=5))
    assert findings(repository) == [("base-unreadable", "warning")]


def test_changed_files(repository):
    root = repository.root
    repository.write(".gitignore", "ignored\n")
    git(root, "mv", "specs/notes", "specs/memos")
    commit(root)
    for name in ("ignored", "../beside", "new ü.txt"):
        repository.write(name, "text")
    assert Base.find(repository.project).changed_files() == [root / "new ü.txt"]
    changed = Base.find(repository.project, "start").changed_files()
    assert list(map(repository.project.relative, changed)) == [
        ".gitignore",
        "new ü.txt",
        "specs/memos/openapi.yaml",
        "specs/notes/openapi.yaml",
    ]


def test_advice_outside_git_and_before_the_first_commit(workspace, monkeypatch):
    assert "git init" in workspace.run("diff", expect=2).stderr
    git(workspace.root, "init")
    with pytest.raises(NoHistory, match="no commits yet"):
        Base.find(workspace.project)
    monkeypatch.setenv("PATH", str(workspace.root))
    with pytest.raises(NoHistory, match="needs the program git"):
        Base.find(workspace.project)


@pytest.mark.parametrize("ref", ["nowhere", "", "--all", "^HEAD", "HEAD..main", "HEAD^{tree}"])
def test_advice_for_what_is_no_commit(repository, ref):
    with pytest.raises(SkillcError, match=r"is not a commit that git knows.*git fetch"):
        Base.find(repository.project, ref)


def test_advice_in_a_clone(repository, tmp_path):
    git(repository.root, "branch", "release")
    commit(repository.root)
    source = repository.root.parent.as_uri()
    git(tmp_path, "clone", "--depth", "1", source, "shallow")
    git(tmp_path, "clone", source, "whole")
    shallow, whole = (Workspace(tmp_path / n / "our skills", None) for n in ("shallow", "whole"))
    assert findings(shallow) == []
    with pytest.raises(SkillcError, match="fetch-depth: 0"):
        findings(shallow, "HEAD~1")
    with pytest.raises(SkillcError, match="did you mean 'origin/release'"):
        findings(whole, "release")


def test_the_manual_lists_every_rule():
    rows = (
        f"| `{rule.id}` | {'yes' if rule.severity == 'error' else 'no'} | {rule.reason} |"
        for rule in RULES.values()
    )
    table = "\n".join(rows)
    manual = (REPOSITORY / "docs/reference/breaking-changes.md").read_text(encoding="utf-8")
    assert f"|---|---|---|\n{table}\n\n" in manual, f"the table should be:\n{table}"
