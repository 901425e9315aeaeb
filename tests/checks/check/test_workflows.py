import json
import re
import shlex
import subprocess
from types import SimpleNamespace

import pytest
import typer
import yaml

from skillc.cli.main import create_app
from skillc.compiler.scaffold.files import init_project
from support.gate import tool
from support.projects import REPOSITORY, Workspace

OURS = REPOSITORY / ".github/workflows/ci.yml"
SCAFFOLD = REPOSITORY / "templates/scaffold/workflow.yml"
HOOKS = REPOSITORY / ".pre-commit-hooks.yaml"


def scripts(workflow):
    jobs = yaml.safe_load(workflow.read_text())["jobs"].values()
    return [step["run"] for job in jobs for step in job["steps"] if "run" in step]


def test_actionlint_accepts_our_workflow_and_the_one_that_init_writes(tmp_path):
    workspace = Workspace(tmp_path, settings=None)
    workspace.run("init")
    written = tmp_path / ".github/workflows/skillc.yml"
    assert written.read_text() == SCAFFOLD.read_text()
    done = subprocess.run(
        [tool("actionlint"), OURS, written], capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("url", "source"),
    [("https://git.example/s.git", "git+https://git.example/s.git@a1b2"), ("file:///src", "")],
)
def test_checking_a_fork_needs_no_setting_of_the_repository(tmp_path, monkeypatch, url, source):
    origin = json.dumps({"url": url, "vcs_info": {"vcs": "git", "commit_id": "a1b2"}})
    installed = SimpleNamespace(read_text={"direct_url.json": origin}.get)
    monkeypatch.setattr("skillc.compiler.scaffold.files.distribution", lambda _: installed)
    init_project(tmp_path)
    workflow = yaml.safe_load((tmp_path / ".github/workflows/skillc.yml").read_text())
    assert workflow["env"] == {"SKILLC_SOURCE": source}
    assert not re.search(r"\b(vars|secrets)\.", json.dumps(workflow["jobs"]["check"]))


def test_every_command_and_option_that_they_use_exists():
    hooks = [hook["entry"] for hook in yaml.safe_load(HOOKS.read_text())]
    text = "\n".join([*scripts(OURS), *scripts(SCAFFOLD), *hooks]).replace("\\\n", " ")
    commands = typer.main.get_command(create_app()).commands
    calls = re.findall(r"(?m)^ *skillc (\w+)([^|\n]*)", text)
    assert {name for name, _ in calls} >= {"check", "release", "fuzz", "approve", "activate"}
    for name, arguments in calls:
        known = {option for parameter in commands[name].params for option in parameter.opts}
        assert {word for word in shlex.split(arguments) if re.match(r"--\w", word)} <= known


@pytest.mark.parametrize("workflow", [OURS, SCAFFOLD], ids=["ours", "scaffold"])
def test_skillc_is_never_installed_by_name_and_no_expression_reaches_a_shell(workflow):
    for script in scripts(workflow):
        assert not re.search(r"install\W+skillc(?!\[all\] @ \$\{SKILLC_SOURCE:\?)", script)
        assert "${{" not in script
