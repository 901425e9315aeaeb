"""Runs the project's own pytest tests, and turns each failure into a diagnostic."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from skillc.checks.check.results import StageOutcome, StageStatus
from skillc.checks.fuzz import without_configuration
from skillc.core.diagnostics import Diagnostic, Location, counted
from skillc.core.errors import SkillcError
from skillc.core.project import Project

_RUNNING_IN = "SKILLC_TESTING_PROJECT"
_NO_TESTS = 5
_SHOWN_LINES = 40


def run_tests(project: Project) -> StageOutcome:
    if os.environ.get(_RUNNING_IN) == str(project.root):
        return StageOutcome(StageStatus.SKIPPED, "one of the project's tests started this check")
    with tempfile.TemporaryDirectory(prefix="skillc-tests-") as folder:
        report = Path(folder, "report.xml")
        options = [f"--junit-xml={report}", "--tb=short", "--color=no"]
        # Only xunit1 has the file and line of a test.
        options += ["-o", "junit_family=xunit1", "-o", "junit_logging=system-err"]
        done = subprocess.run(
            [sys.executable, "-P", "-m", "pytest", *options],
            cwd=project.root,
            env=without_configuration(os.environ) | {_RUNNING_IN: str(project.root)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
        if done.returncode == _NO_TESTS:
            return StageOutcome(StageStatus.SKIPPED, "the project has no tests")
        if not report.exists():
            reason = " ".join(done.stdout.strip().split("\n")[-3:])
            raise SkillcError(f"pytest stopped with exit code {done.returncode}: {reason}")
        cases = list(ElementTree.parse(report).iter("testcase"))
    found = [failure for case in cases for failure in _failures(case)]
    if done.returncode and not found:  # A plug-in can fail a run, as a coverage threshold does.
        message = f"pytest ended with exit code {done.returncode}"
        found.append(Diagnostic("test-failed", message, details=_tail(done.stdout)))
    skipped = sum(case.find("skipped") is not None for case in cases)
    counts = {"failed": len(found), "skipped": skipped}
    parts = [counted(len(cases), "test"), *(f"{n} {word}" for word, n in counts.items() if n)]
    return StageOutcome.of(found, ", ".join(parts))


def _failures(case: ElementTree.Element) -> Iterator[Diagnostic]:
    file = case.get("file", "").replace("\\", "/")
    place = Location(file, int(case.get("line", "0")) + 1) if file else None
    printed = case.findtext("system-err", "").partition("\n")[2]  # The first line is a heading.
    for failure in (*case.findall("failure"), *case.findall("error")):
        reason = failure.get("message", "").partition("\n")[0]
        details = "\n".join(filter(None, (_tail(failure.text or ""), _tail(printed))))
        message = f"{case.get('name')} failed: {reason}"
        yield Diagnostic("test-failed", message, place, details=details)


def _tail(text: str) -> str:
    return "\n".join(text.strip().split("\n")[-_SHOWN_LINES:])
