"""Fuzzes skills over HTTP with Schemathesis and boundary probes, each in its own process.

Hypothesis uses the constants of every imported module and the order of sets. A seed therefore
repeats its requests only in a new process with a fixed hash seed.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from urllib.parse import urlsplit

from skillc.checks.fuzz.results import (
    STAGING_URL,
    TOKEN_VARIABLE,
    FuzzOptions,
    Progress,
    SkillReport,
)
from skillc.core.diagnostics import DiagnosticError
from skillc.core.errors import SkillcError
from skillc.core.project import Project, id_error

_CLEANUP_SECONDS = 20


def fuzz(project: Project, ids: Iterable[str] | None, options: FuzzOptions) -> list[SkillReport]:
    """Returns a report for each skill. Raises SkillcError if one cannot be fuzzed."""
    reports = []
    for report in fuzz_each(project, project.select(ids), options, lambda _: None):
        if report.error:
            raise DiagnosticError(report.findings) if report.findings else SkillcError(report.error)
        reports.append(report)
    return reports


def fuzz_each(
    project: Project | None,
    ids: Iterable[str],
    options: FuzzOptions,
    show: Callable[[Progress], None],
) -> Iterator[SkillReport]:
    """A skill that cannot be fuzzed gets a report with an `error`, and does not stop the others."""
    with tempfile.TemporaryDirectory(prefix="skillc-fuzz-") as scratch:
        cache = str(project.state / "hypothesis") if project else scratch
        environment = {"HYPOTHESIS_STORAGE_DIRECTORY": cache} | _environment(options)
        for skill in ids:
            yield _in_worker(project, skill, options, environment, show)


def _environment(options: FuzzOptions) -> dict[str, str]:
    """Removes the production configuration, so that nothing in the worker can use it."""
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
    options: FuzzOptions,
    environment: dict[str, str],
    show: Callable[[Progress], None],
) -> SkillReport:
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "skillc.checks.fuzz.worker"],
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


def select_skills(
    ids: list[str] | None, url: str | None
) -> tuple[Project | None, list[str], str | None]:
    """Resolves a command line's skills and URL. A server's skills need no project."""
    if url is not None:
        url = _checked_url(url)
        if staged := STAGING_URL.search(url):
            if set(ids or ()) - {staged[1]}:
                raise SkillcError(f"--url names the skill {staged[1]}, so no other can be fuzzed")
            ids = [staged[1]]
        elif ids:
            for skill in ids:
                if error := id_error(skill):
                    raise SkillcError(f"{skill!r} is not a skill's id: {error}")
            return None, list(dict.fromkeys(ids)), url
    project = Project.find()
    if skills := project.select(ids):
        return project, skills, url
    raise SkillcError("there is no skill to fuzz; make one with `skillc new ID`")


def _checked_url(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url)
        is_http = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        if is_http and url.isprintable() and set(url).isdisjoint("@?# "):
            return url.rstrip("/")
    # The message does not repeat the URL, since it may hold a password.
    raise SkillcError(
        "--url must be a server's root, such as http://127.0.0.1:8000, or end in "
        f"/staging/ID/VERSION; it takes no query, and credentials go in {TOKEN_VARIABLE}"
    )
