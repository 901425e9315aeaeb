"""Handler edits, renamed operations and merges in a git repository."""

import json
import re
import subprocess

import pytest

from skillc.compiler.codegen.generate import generate
from skillc.compiler.spec.code_hash import code_hash
from skillc.compiler.spec.load import load_spec
from skillc.devserver.working_tree import load_skill
from support.projects import Workspace
from support.skills import answering, document, echo, ref

pytestmark = pytest.mark.slow


HANDLERS = "src/skills/notes/handlers.py"
ROW = "generated/notes/migration.sql"


def git(workspace, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.test"]
    command = ["git", *identity, "-c", "commit.gpgsign=false", *arguments]
    return subprocess.run(command, cwd=workspace.root, capture_output=True, text=True, check=False)


def commit(workspace):
    assert not generate(workspace.project).failed
    git(workspace, "add", ".")
    assert git(workspace, "commit", "--message=Change").returncode == 0


def spec(name="listNotes", path="/notes"):
    return document({path: {"get": {"operationId": name, "responses": answering()}}})


def errors(report):
    return [found for found in report.diagnostics + report.drift if found.fails]


@pytest.fixture
def notes(workspace):
    workspace.spec("notes", spec())
    workspace.write(".gitignore", ".skillc/\nmigration.sql\n")
    git(workspace, "init", "--initial-branch=main")
    commit(workspace)
    return workspace


def test_a_handler_edit_changes_no_other_committed_file(notes):
    row = notes.read(ROW)
    notes.write(HANDLERS, notes.read(HANDLERS) + "LIMIT = 1\n")
    assert not errors(generate(notes.project, check=True))
    generate(notes.project)
    assert notes.read(ROW) != row
    assert git(notes, "status", "--porcelain").stdout == f" M {HANDLERS}\n"
    (notes.root / ROW).unlink()
    assert not errors(generate(notes.project, check=True))


def test_a_tracked_row_is_compared(notes):
    git(notes, "add", "--force", ROW)
    assert not errors(generate(notes.project, check=True))
    notes.write(HANDLERS, notes.read(HANDLERS) + "LIMIT = 1\n")
    (found,) = errors(generate(notes.project, check=True))
    assert f"git rm --cached {ROW}" in found.hint


@pytest.mark.parametrize("marker", ["lib/rates/__init__.py", "lib/rates/other.py"])
def test_a_router_computes_the_hash_that_a_release_would_have(tmp_path, marker):
    workspace = Workspace(tmp_path, 'strict = false\nshared = ["lib/rates", "lib/unused"]')
    for name in (marker, "lib/rates/vat.py", "lib/unused/a.py", "templates/unused.jinja"):
        workspace.write(name, "")
    numbers = '"maximum": 1.10, "minimum": 1e-30, "description": "Größe"'
    text = json.dumps(document({"/a": echo("a", {"maximum": 1})}))
    workspace.spec("notes", text.replace('"maximum": 1', numbers))
    project = workspace.project
    assert not generate(project).failed
    (workspace.root / ROW).unlink()
    hashes = set()
    for name, line in ((HANDLERS, "import rates.vat\n"), ("lib/rates/vat.py", "RATE = 19\n")):
        workspace.write(name, workspace.read(name) + line)
        hashes.add(digest := load_skill(project, "notes").service.code_hash)
        assert digest == code_hash(project, load_spec(project, "notes"))
    assert len(hashes) == 2


def test_a_renamed_operation_gets_advice_and_no_stub_until_its_handler_is_renamed(notes):
    before = notes.read(HANDLERS)
    for name, handler in (("findNotes", "find_notes"), ("searchNotes", "search_notes")):
        notes.spec("notes", spec(name))
        for report in (generate(notes.project), generate(notes.project, check=True)):
            (found,) = (one for one in report.diagnostics if one.rule.startswith("handler"))
            assert found.message == f"rename the handler list_notes to {handler}"
        assert errors(report) == [found]
    assert notes.read(HANDLERS) == before
    notes.write(HANDLERS, before.replace("list_notes", "search_notes"))
    assert not errors(generate(notes.project, check=True))


def test_an_operation_with_another_name_and_path_is_a_new_one(notes):
    notes.spec("notes", spec("findNotes", "/search"))
    generate(notes.project)
    assert "async def find_notes" in notes.read(HANDLERS)


@pytest.mark.parametrize("style", ["merge", "diff3"])
def test_generate_settles_a_merge_and_keeps_the_class_names_of_both_sides(notes, style):
    def use(*schemas):
        components = {name: {"type": "object", "properties": {name: {}}} for name in schemas}
        body = {"type": "object", "properties": {name: ref(name) for name in schemas}}
        notes.spec("notes", document({"/notes": echo("listNotes", body)}, components))

    def classes():
        return json.loads(notes.read("generated/notes/names.json"))["classes"]

    recorded = {}
    for branch, first, second in (("ours", "line_item", "LineItem"), ("theirs", "x_y", "XY")):
        git(notes, "switch", "--create", branch, "main")
        use(first)  # It takes the name that the second would get in a fresh start.
        commit(notes)
        use(first, second)
        commit(notes)
        recorded |= classes()
    git(notes, "-c", f"merge.conflictStyle={style}", "merge", "ours")
    assert "<<<<<<<" in notes.read("generated/notes/names.json")
    use("line_item", "LineItem", "x_y", "XY")
    shared = "generated/.ruff.toml"
    notes.write(shared, f"<<<<<<< HEAD\n{notes.read(shared)}=======\n>>>>>>> ours\n")
    assert not generate(notes.project).failed
    assert classes() == recorded
    files = (path for path in (notes.root / "generated").rglob("*") if path.is_file())
    assert not [path for path in files if re.search(b"(?m)^<{7}", path.read_bytes())]
