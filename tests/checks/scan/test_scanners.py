"""Scanners that are missing, broken or required, and the gitleaks adapter."""

import json
import shutil

import pytest

from support.gate import GITHUB_TOKEN, SPEC, configure, scanned, stand_in

pytestmark = pytest.mark.slow


# Reports in the form that gitleaks 8 documents, on the files that it is given.
GITLEAKS = """
    import json, pathlib, re, sys

    arguments = sys.argv[1:]
    def option(name):
        return arguments[arguments.index(name) + 1]
    assert arguments[0] == "dir" and {"--redact", "--ignore-gitleaks-allow"} <= set(arguments)
    assert (option("--report-format"), option("--report-path")) == ("json", "-")
    assert "useDefault = true" in pathlib.Path(option("--config")).read_text()
    folder = pathlib.Path(arguments[1])
    assert not list(folder.rglob(".gitleaks*"))
    leaks = [
        {
            "RuleID": "github-pat", "Description": "A personal access token.",
            "StartLine": number, "EndLine": number,
            "StartColumn": found.start() + 1, "EndColumn": found.end(),
            "Match": "REDACTED", "Secret": "REDACTED", "File": str(path), "SymlinkFile": "",
            "Commit": "", "Entropy": 4.9, "Tags": [], "Fingerprint": f"{path}:github-pat:{number}",
        }
        for path in folder.rglob("*")
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if (found := re.search(r"ghp_\\w{36}", line))
    ]
    print(json.dumps(leaks))
    sys.exit(int(option("--exit-code")) if leaks else 0)
"""


@pytest.fixture
def greeter(workspace):
    workspace.spec("greeter", SPEC)
    configure(workspace)
    return workspace


def statuses(report):
    return {scanner["name"]: scanner["status"] for scanner in report["scanners"]}


def test_a_missing_scanner_is_not_run_and_fails_only_when_required(greeter):
    text = greeter.run("scan").stdout
    assert "warning: semgrep was not run: it is not on PATH" in text
    assert text.endswith("scanned by bandit, detect-secrets; not run: semgrep\n")
    report = scanned(greeter, "--require", "semgrep", "--require", "gitleaks", expect=2)
    assert statuses(report) == {"bandit": "ran", "semgrep": "not run", "gitleaks": "not run"}


EMPTY = {"results": [], "errors": [], "paths": {"scanned": ["0.py", "1.py"]}}


@pytest.mark.parametrize(
    ("name", "code", "reason"),
    [
        ("semgrep", f"raise SystemExit('{GITHUB_TOKEN}')", "exit code 1 and no report"),
        ("semgrep", "print('{}')", "unknown form"),
        ("semgrep", f"print('{json.dumps(EMPTY)}')", "missed the known finding"),
        ("gitleaks", "print('[]'); raise SystemExit(1)", "crashed with exit code 1"),
        ("gitleaks", "print('[]'); raise SystemExit(42)", "does not list what it found"),
    ],
)
def test_a_broken_scanner_is_never_clean(greeter, name, code, reason):
    greeter.handlers("greeter", "x = 1")
    stand_in(greeter, name, code)
    configure(greeter, require=[name])
    report = scanned(greeter, expect=2)
    assert statuses(report)[name] == "not run"
    (failure,) = [found for found in report["diagnostics"] if found["severity"] == "error"]
    assert reason in failure["message"]
    assert GITHUB_TOKEN not in report["output"]


def test_a_scanner_that_hangs_is_stopped(greeter):
    stand_in(greeter, "gitleaks", "import time; time.sleep(600)")
    configure(greeter, timeout=1, require=["secrets"])
    assert (
        "gitleaks is required but was not run: it took longer"
        in greeter.run("scan", expect=2).stdout
    )


@pytest.mark.parametrize("real", [False, True], ids=["documented format", "real program"])
def test_gitleaks_is_used_when_it_is_installed(greeter, real):
    if not real:
        stand_in(greeter, "gitleaks", GITLEAKS)
    elif program := shutil.which("gitleaks"):
        configure(greeter, gitleaks=program)
    else:
        pytest.skip("gitleaks is not installed")
    assert statuses(scanned(greeter, expect=0))["gitleaks"] == "ran"
    greeter.write("specs/greeter/.gitleaks.toml", "[allowlist]\npaths = ['.*']")
    greeter.write("specs/greeter/notes.md", f"\nUse {GITHUB_TOKEN} gitleaks:allow")
    report = scanned(greeter, expect=1)
    assert "detect-secrets" not in statuses(report)
    (leak,) = [found for found in report["diagnostics"] if found["rule"] == "secret"]
    assert (leak["file"], leak["line"], leak["skill"]) == ("specs/greeter/notes.md", 2, "greeter")
    assert leak["message"] == "this looks like a secret: github-pat (gitleaks)"
    assert GITHUB_TOKEN not in report["output"]


def test_only_the_named_skill_is_scanned_and_a_huge_file_is_no_pass(greeter):
    configure(greeter, max_file_bytes=2000)
    greeter.spec("other", SPEC)
    greeter.write("src/skills/other/data.csv", "x" * 2001)
    greeter.run("scan", "greeter")
    assert "larger than 2000 bytes" in greeter.run("scan", "other", expect=1).stdout


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"requires": []}, "unknown key 'requires'; did you mean 'require'?"),
        ({"require": ["semgrp"]}, "unknown scanner 'semgrp'; did you mean 'semgrep'?"),
        ({"timeout": 0}, "timeout must be between 1 and"),
        ({"timeout": 1.5}, "whole seconds"),
        ({"require": "all"}, "require must be a list"),
    ],
)
def test_bad_settings_are_named(greeter, settings, message):
    configure(greeter, **settings)
    assert message in greeter.run("scan", expect=2).stderr
