"""Fuzzes each skill in a process of its own.

Hypothesis draws on the constants of every imported module and on the order of sets. Only in a new
process with fixed hashing does a seed send the same requests, whatever else is being fuzzed.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from skillc.diagnostics import DiagnosticError
from skillc.errors import SkillcError
from skillc.fuzz.results import TOKEN_VARIABLE, Options, Progress, SkillReport
from skillc.project import Project

_CLEANUP_SECONDS = 20


def fuzz(project: Project, ids: Iterable[str] | None, options: Options) -> list[SkillReport]:
    """Prints nothing. Raises SkillcError if a skill cannot be fuzzed."""
    reports = []
    for report in fuzz_each(project, project.select(ids), options, lambda _: None):
        if report.error:
            raise DiagnosticError(report.findings) if report.findings else SkillcError(report.error)
        reports.append(report)
    return reports


def fuzz_each(
    project: Project | None, ids: Iterable[str], options: Options, show: Callable[[Progress], None]
) -> Iterator[SkillReport]:
    """A skill that cannot be fuzzed gets a report with an `error`, and does not stop the others."""
    with tempfile.TemporaryDirectory(prefix="skillc-fuzz-") as scratch:
        cache = str(project.state / "hypothesis") if project else scratch
        environment = {"HYPOTHESIS_STORAGE_DIRECTORY": cache} | _environment(options)
        for skill in ids:
            yield _in_worker(project, skill, options, environment, show)


def _environment(options: Options) -> dict[str, str]:
    """Without what is configured for production, so that nothing in the worker can use it."""
    hidden = ("SKILL_", "SKILLC_", "SCHEMATHESIS_", "HYPOTHESIS_PROFILE")
    kept = {name: text for name, text in os.environ.items() if not name.startswith(hidden)}
    if options.url:
        kept[TOKEN_VARIABLE] = os.environ.get(TOKEN_VARIABLE, "")
    for name in ("no_proxy", "NO_PROXY"):
        kept[name] = ",".join(filter(None, (kept.get(name), "127.0.0.1", "localhost")))
    return kept | {"PYTHONHASHSEED": "0"}


def _in_worker(
    project: Project | None,
    skill: str,
    options: Options,
    environment: dict[str, str],
    show: Callable[[Progress], None],
) -> SkillReport:
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "skillc.fuzz.worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=project.root if project else None,
        env=environment,
    ) as worker:
        assert worker.stdin is not None and worker.stdout is not None
        try:
            worker.stdin.write(pickle.dumps((project, skill, options)))
            worker.stdin.close()
            while not isinstance(message := pickle.load(worker.stdout), SkillReport):
                show(message)
            return message
        except (EOFError, BrokenPipeError):
            error = f"the process that fuzzed {skill} ended early with status {worker.wait()}"
            return SkillReport(skill, options.command(skill), error=error)
        except BaseException:
            worker.send_signal(signal.SIGTERM)
            raise
        finally:
            with suppress(subprocess.TimeoutExpired):
                worker.wait(_CLEANUP_SECONDS)
            worker.kill()
