"""What `skillc generate` writes, keeps and removes."""

import json
import shutil
import subprocess

import pytest

from skillc.compiler.codegen import build
from skillc.compiler.codegen.generate import generate
from support.projects import SKILLC, Workspace
from support.skills import answering, document, echo, ref

pytestmark = pytest.mark.slow


HANDLERS = "src/skills/notes/handlers.py"


def spec(*names):
    return document({f"/{n}": {"get": {"operationId": n, "responses": answering()}} for n in names})


def tree(workspace):
    files = (path for path in workspace.root.rglob("*") if path.is_file())
    named = {path.relative_to(workspace.root).as_posix(): path.read_bytes() for path in files}
    return {name: content for name, content in named.items() if not name.startswith(".skillc")}


def rules(report):
    return [
        each.rule
        for each in report.diagnostics + report.drift
        if each.location and not each.location.path.startswith("specs")
    ]


@pytest.fixture
def notes(workspace):
    workspace.spec("notes", spec("listNotes"))
    assert not generate(workspace.project).failed
    return workspace


def test_output_is_the_same_in_another_place_and_process(notes, tmp_path_factory):
    other = Workspace(tmp_path_factory.mktemp("other"))
    other.spec("notes", spec("listNotes"))
    other.env |= {"PYTHONHASHSEED": "7", "LC_ALL": "C", "TZ": "Asia/Tokyo"}
    other.run("generate")
    assert tree(other) == tree(notes)


@pytest.mark.parametrize(
    "source",
    [
        "from generated.notes import operations\nasync def list_notes(request, ctx):return 1 #mine",
        '\ufeff"""Größe."""\r\nimport os\r\n\r\noperations = 1\r\nlist_notes = os.getcwd\r\n',
        "from generated.notes.operations import Context\nfrom .other import list_notes\n",
        "# only a comment\ntry:\n    from .fast import list_notes\nfinally:\n    pass\n",
    ],
)
def test_a_new_operation_only_adds_lines(notes, source):
    notes.write(HANDLERS, source.encode())
    notes.spec("notes", spec("listNotes", "countNotes"))
    assert not generate(notes.project).failed
    after = (notes.root / HANDLERS).read_bytes()
    remaining = iter(after.decode("utf-8-sig").splitlines())
    assert all(line in remaining for line in source.removeprefix("\ufeff").splitlines())
    assert after.count(b"def count_notes") == 1
    assert after.count(b"def list_notes") == source.count("def list_notes")
    assert (b"\n" in after.replace(b"\r\n", b"")) == ("\r\n" not in source)
    compile(after, HANDLERS, "exec")
    assert not generate(notes.project, check=True).changes


@pytest.mark.parametrize("source", ["import time\n", "from datetime import time\n"])
def test_an_import_that_takes_a_handlers_name_is_reported(notes, source):
    notes.write(HANDLERS, source)
    notes.spec("notes", spec("time"))
    assert rules(generate(notes.project)) == ["handler-name-taken"]


def test_a_stub_that_the_files_encoding_cannot_hold_changes_nothing(notes):
    notes.write(HANDLERS, "# coding: latin-1\n")
    notes.spec("notes", spec("名前"))
    assert generate(notes.project).failed == ["notes"]
    assert notes.read(HANDLERS) == "# coding: latin-1\n"


def test_lists_nested_beyond_reason_fail_their_skill_alone(notes):
    lists = {f"L{n}": {"type": "array", "items": ref(f"L{n + 1}")} for n in range(400)}
    notes.spec("deep", document({}, lists | {"L400": True}))
    assert generate(notes.project).failed == ["deep"]


def test_unions_that_multiply_without_bound_are_refused(notes):
    forks = {f"F{n}": {"anyOf": [ref(f"F{n + 1}")] * 2} for n in range(40)}
    notes.spec("forks", document({}, forks | {"F40": True}))
    assert "100,000 schemas" in generate(notes.project, ["forks"]).diagnostics[0].message


def test_a_handler_without_its_types_is_reported_too_but_no_helper(notes):
    source = """\
    async def helper(request, ctx): ...
    async def gone(req: object, ctx: object): await helper(req, ctx)
    """
    notes.write(HANDLERS, source)
    found = [each for each in generate(notes.project).diagnostics if "handler" in each.rule]
    assert ["gone" in each.message for each in found] == [True]


@pytest.mark.parametrize(
    ("name", "rule"), [("handlers.py/file", "read"), ("handlers/__init__.py", "handler-package")]
)
def test_a_folder_in_place_of_the_handlers_fails_its_skill_alone(notes, name, rule):
    notes.spec("other", spec("other"))
    notes.write(f"src/skills/other/{name}", "")
    report = generate(notes.project)
    assert (report.failed, rules(report)) == (["other"], [rule])


def test_a_removed_operation_is_reported_and_its_handler_kept(notes):
    before = notes.read(HANDLERS)
    notes.spec("notes", spec("other"))
    assert rules(generate(notes.project)) == ["handler-without-operation"]
    assert notes.read(HANDLERS).startswith(before)


def test_handlers_that_do_not_parse_stop_their_skill_untouched(notes):
    notes.write(HANDLERS, "x = 1\ndef (:\n")
    notes.spec("notes", spec("other"))
    before = tree(notes)
    assert f"{HANDLERS}:2:5" in notes.run("generate", expect=1).output
    assert tree(notes) == before


def test_several_skills_gain_stubs_in_one_run(notes):
    for names in (["listNotes"], ["listNotes", "addNote"]):
        for skill in ("notes", "drafts"):
            notes.spec(skill, spec(*names))
        notes.run("generate")  # Only a process without threads forks its workers.
    assert "async def add_note" in notes.read("src/skills/drafts/handlers.py")


def test_one_broken_spec_does_not_stop_the_others(notes):
    before = tree(notes)
    notes.spec("notes", "openapi: [")
    notes.spec("second", spec("a"))
    result = json.loads(notes.run("generate", "--format", "json", expect=1).stdout)
    assert result["failed"] == ["notes"]
    assert "generated/second/models.py" in result["changed"]
    assert all(tree(notes)[name] == old for name, old in before.items() if "specs/" not in name)


def test_a_skill_is_written_whole_or_not_at_all(notes):
    (notes.root / "generated/notes/routes.py").unlink()
    (notes.root / "generated/notes/routes.py").mkdir()
    notes.spec("notes", spec("listNotes", "other"))
    before = tree(notes)
    assert generate(notes.project).failed == ["notes"]
    assert tree(notes) == before


def test_stale_files_go_and_foreign_files_stay(notes):
    notes.write("generated/notes/old.py", notes.read("generated/notes/routes.py"))
    foreign = [
        notes.write(f"generated/{name}", "mine") for name in ("notes/a.py", "x/openapi.json")
    ]
    generate(notes.project)
    assert not (notes.root / "generated/notes/old.py").exists()
    shutil.rmtree(notes.root / "specs/notes")
    generate(notes.project)
    assert set((notes.root / "generated").glob("*/*")) == set(foreign)
    assert (notes.root / HANDLERS).exists()


def test_check_shows_drift_and_writes_nothing(notes):
    notes.run("generate", "--check")
    notes.write("generated/notes/models.py", notes.read("generated/notes/models.py") + "hack = 1\n")
    notes.write(HANDLERS, notes.read(HANDLERS) + "# edited\n")
    before = tree(notes)
    output = notes.run("generate", "--check", expect=1).output
    assert "-hack = 1" in output
    assert "migration.sql" not in output
    assert tree(notes) == before


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("generated/notes/wrappers.py", lambda text: text + "# edited\n"),
        ("generated/registry.sql", lambda text: ""),
        ("specs/notes/openapi.yaml", lambda text: text.replace("The answer.", "An answer..")),
        ("src/skills/notes/helper.py", lambda text: "x = 1\n"),
        ("templates/wrappers.py.jinja", lambda text: "# mine\n"),
        ("pyproject.toml", lambda text: text + 'generated = "app/generated"\n'),
    ],
)
def test_the_cache_hides_no_edit(notes, name, edit):
    assert not generate(notes.project).changes
    notes.write(name, edit(notes.read(name) if (notes.root / name).exists() else ""))
    assert generate(notes.project).changes
    assert not generate(notes.project, check=True).changes


def test_a_project_replaces_a_template(notes):
    notes.write("templates/routes.py.jinja", "NAME = '{{ skill_id }}'\n")
    generate(notes.project)
    assert notes.read("generated/notes/routes.py").endswith('NAME = "notes"\n')


def test_a_copied_template_gets_a_fields_parts(workspace):
    size = {"type": "integer", "minimum": 1, "default": 2, "description": 'A "size".'}
    day = {"type": "string", "format": "date"}
    box = {"type": "object", "properties": {"boxSize": size, "day": day, "kind": {"const": "a"}}}
    workspace.spec("boxes", document({"/": echo("keep", ref("Box"))}, {"Box": box}, types="rich"))
    assert "wrote templates/models.py.jinja" in workspace.run("template", "models").stdout
    workspace.run("generate")
    models = workspace.root / "generated/boxes/models.py"
    assert "ge=1" in models.read_text()
    assert "Must" not in models.read_text()

    copy = workspace.root / "templates/models.py.jinja"
    added = """
{% for field in models.classes[0].fields[:1] %}
PARTS = {{field.alias}}, {{field.default}}, {{field.constraints.minimum}}, {{field.description}}
{% endfor %}
"""
    copy.write_text(copy.read_text() + added)
    assert "exists" in workspace.run("template", "models.py.jinja", expect=1).output
    workspace.run("generate")
    assert """PARTS = "boxSize", 2, 1, 'A "size".'""" in models.read_text()
    assert ' box_size: Annotated[int, Field(alias="boxSize", ge=1)] = 2' in models.read_text()
    assert "routes, wrappers" in workspace.run("template", "../x", expect=2).output


@pytest.mark.parametrize("template", ["\n{{ unknown }}", "\n{% for %}", "def {{ skill_id }}"])
def test_a_broken_template_is_reported_at_its_file(notes, template):
    notes.write("templates/routes.py.jinja", template)
    (issue,) = [each for each in generate(notes.project).diagnostics if each.fails]
    assert str(issue.location) == f"templates/routes.py.jinja:{template.count(chr(10)) + 1}:1"


def saving_during_the_run(monkeypatch, save):
    """Calls `save` once, after the handlers were read and before anything is written."""
    pending, tidied = [save], build.tidied

    def save_and_tidy(modules):
        while pending:
            pending.pop()()
        return tidied(modules)

    monkeypatch.setattr(build, "tidied", save_and_tidy)


@pytest.mark.parametrize("by_renaming", [False, True])
@pytest.mark.parametrize(
    ("before", "line"),
    [
        (None, "x = 1\n"),
        ("", "x = 1\n"),
        ("import os\n", "# my work\n"),
        ("from generated.notes import operations\n", "# my work"),
        ("from generated.notes import operations\n", "async def other(request, ctx): ...\n"),
        ("import os\n", "operations = 1\n"),
    ],
)
def test_a_save_during_the_run_is_kept(notes, monkeypatch, before, line, by_renaming):
    path, saved = notes.write(HANDLERS, before or ""), (before or "") + line
    if before is None:
        path.unlink()
    notes.spec("notes", spec("listNotes", "other"))
    name = "saved" if by_renaming else HANDLERS
    saving_during_the_run(monkeypatch, lambda: notes.write(name, saved).replace(path))
    assert not generate(notes.project).failed
    after = notes.read(HANDLERS)
    assert after.startswith(saved)
    assert (after.count("def list_notes"), after.count("def other")) == (1, 1)
    generate(notes.project)
    assert notes.read(HANDLERS) == after
    assert not generate(notes.project, check=True).changes


def test_a_save_of_unfinished_code_during_the_run_changes_nothing(notes, monkeypatch):
    notes.spec("notes", spec("listNotes", "other"))
    before = tree(notes)
    saving_during_the_run(monkeypatch, lambda: notes.write(HANDLERS, "def (:\n"))
    assert rules(generate(notes.project)) == ["handler-syntax"]
    assert tree(notes) == before | {HANDLERS: b"def (:\n"}


def test_the_temporary_files_of_a_killed_run_go(notes):
    notes.write("generated/notes/.mine.tmp", "")
    before = tree(notes)
    for name in ("generated/notes/.models.py", "generated/.registry.sql", "generated/x/.routes.py"):
        notes.write(f"{name}.4242.tmp", "")
    notes.write("src/skills/notes/.handlers.py.4242.tmp", "")
    generate(notes.project)
    assert tree(notes) == before


@pytest.mark.parametrize(("padding", "failing"), [(0, "generated/notes/"), (99_900, HANDLERS)])
def test_a_failed_write_is_reported_as_one(notes, padding, failing):
    resource = pytest.importorskip("resource")
    notes.write(HANDLERS, "#" * padding)
    notes.spec("notes", spec("listNotes", "other"))
    before, limit = tree(notes), 100_000 if padding else 500
    done = subprocess.run(
        [*SKILLC, "generate"],
        cwd=notes.root,
        env=notes.env | {"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        capture_output=True,
        text=True,
        check=False,
    )
    (error,) = [line for line in done.stdout.splitlines() if ": error: " in line]
    assert error.startswith(failing)
    assert "cannot be written" in error
    assert tree(notes) == before
