import os
import subprocess
import sys

import pytest

from support.fuzzing import NOTES_HANDLERS, write_notes

pytestmark = pytest.mark.slow


USERS_TESTS = """
    import pytest
    from generated.notes import models
    from skills.notes import handlers

    from skillc.testing import Reply, UpstreamTimeout, fuzz

    def test_calls_are_kept(skill_client, monkeypatch, tmp_path):
        monkeypatch.chdir(tmp_path)
        notes = skill_client("notes", settings={"greeting": "servus"})
        assert notes.post("/notes", json={"text": "hi"}).json() == {"greeting": "servus"}
        [call] = notes.upstreams["mail"].calls
        assert (call.operation, call.arguments.body) == ("send", {"text": "hi"})
        assert notes.sql("SELECT * FROM notes") == [{"owner": "dev", "text": "hi"}]
        assert [action.name for action in notes.records[0].actions] == ["mail.send", "add"]

    def test_failures_are_scripted_on_a_new_database(skill_client):
        notes = skill_client("notes")
        notes.upstreams["mail"].answer("send", UpstreamTimeout("slow"), Reply(429), Reply(204))
        sent = [notes.post("/notes", json={"text": "hi"}).status_code for _ in range(3)]
        assert sent == [502, 502, 201]
        assert notes.get("/notes").json() == 1

    def test_users_differ(skill_client):
        notes = skill_client("notes")
        notes.sql("INSERT INTO notes VALUES (:owner, 'x')", owner="second")
        assert notes.get("/notes").status_code == 404
        notes.act_as("second")
        assert notes.get("/notes").json() == 1
        notes.act_as("second", scopes=[])
        assert notes.get("/notes").status_code == 403

    def test_fuzz_reports_the_planted_bug():
        with pytest.raises(AssertionError, match="(?s)IndexError.*skillc fuzz notes --seed 0"):
            fuzz("notes", examples=2)
"""


def run_pytest(folder):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "skillc.testing.plugin"]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONSAFEPATH": "1"}
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_projects_own_tests(workspace):
    write_notes(workspace)
    first_letter = "request.body.text[0] and ctx.settings.greeting"
    workspace.handlers("notes", NOTES_HANDLERS.replace("ctx.settings.greeting", first_letter))
    workspace.write("tests/conftest.py", "import generated.notes.operations\n")
    workspace.write("tests/test_notes.py", USERS_TESTS)
    workspace.run("generate")
    assert "4 passed" in run_pytest(workspace.root)


def test_elsewhere_the_plug_in_loads_next_to_nothing(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\n"
        "def test_modules():\n"
        "    assert 'skillc.testing.plugin' in sys.modules\n"
        "    assert not {'generated', 'skills', 'httpx', 'jsonschema_rs'} & set(sys.modules)\n"
    )
    assert "1 passed" in run_pytest(tmp_path)


def test_pytest_finds_the_plug_in_by_itself(pytestconfig):
    assert pytestconfig.pluginmanager.has_plugin("skillc")
