"""Fuzzes skills over HTTP with Schemathesis and boundary probes, each in its own process.

Hypothesis uses the constants of every imported module and the order of sets. A seed therefore
repeats its requests only in a new process with a fixed hash seed.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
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
# Hypothesis runs full collections. Freezing the imported modules keeps them out of those.
_WORKER = """
import gc
from skillc.core.garbage import collect_rarely
collect_rarely()
from skillc.checks.fuzz.worker import main
gc.freeze()
main()
"""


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
    """Fuzzes skills side by side, and gives their progress and their reports in order.

    A skill that cannot be fuzzed gets a report with an `error`, and does not stop the others.
    """
    # A running server's rate limits are for all its skills together.
    at_once = 1 if options.url else os.cpu_count() or 1
    with (
        tempfile.TemporaryDirectory(prefix="skillc-fuzz-") as scratch,
        ThreadPoolExecutor(at_once) as pool,
    ):
        cache = str(project.state / "hypothesis") if project else scratch
        environment = {"HYPOTHESIS_STORAGE_DIRECTORY": cache} | _environment(options)
        workers = [_Worker(project, skill, options, environment) for skill in ids]
        try:
            runs = [pool.submit(worker.run) for worker in workers]
            for worker, run in zip(workers, runs, strict=True):
                for progress in iter(worker.progress.get, None):
                    show(progress)
                yield run.result()
        finally:
            for worker in reversed(workers):
                worker.stop()
            for worker in workers:
                worker.wait()


def without_configuration(environment: Mapping[str, str]) -> dict[str, str]:
    """Removes the variables that may name a production database, upstream or registry."""
    prefixes = ("SKILL_", "SKILLC_")
    return {name: text for name, text in environment.items() if not name.startswith(prefixes)}


def _environment(options: FuzzOptions) -> dict[str, str]:
    kept = {
        name: text
        for name, text in without_configuration(os.environ).items()
        if not name.startswith(("SCHEMATHESIS_", "HYPOTHESIS_PROFILE"))
    }
    if options.url:
        kept[TOKEN_VARIABLE] = os.environ.get(TOKEN_VARIABLE, "")
    for name in ("no_proxy", "NO_PROXY"):
        kept[name] = ",".join(filter(None, (kept.get(name), "127.0.0.1", "localhost")))
    return kept | {"PYTHONHASHSEED": "0"}


class _Worker:
    """The process that fuzzes one skill. One thread runs it, and another may stop it."""

    def __init__(
        self, project: Project | None, skill: str, options: FuzzOptions, environment: dict[str, str]
    ) -> None:
        self.progress: SimpleQueue[Progress | None] = SimpleQueue()
        """None marks the end."""
        self._project, self._skill, self._options = project, skill, options
        self._environment = environment
        self._process: subprocess.Popen[bytes] | None = None
        self._is_stopped = False
        self._starting = threading.Lock()

    def run(self) -> SkillReport:
        try:
            with self._starting:
                if self._is_stopped:
                    raise CancelledError
                process = self._process = subprocess.Popen(
                    [sys.executable, "-P", "-c", _WORKER],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    cwd=self._project.root if self._project else None,
                    env=self._environment,
                )
            with process:
                return self._report(process)
        finally:
            self.progress.put(None)

    def stop(self) -> None:
        with self._starting:
            self._is_stopped = True
        if self._process:
            self._process.terminate()

    def wait(self) -> None:
        if self._process:
            _wait_or_kill(self._process)

    def _report(self, process: subprocess.Popen[bytes]) -> SkillReport:
        assert process.stdin is not None and process.stdout is not None
        skill = self._skill
        try:
            process.stdin.write(pickle.dumps((self._project, skill, self._options)))
            process.stdin.close()
            while not isinstance(message := pickle.load(process.stdout), SkillReport):
                self.progress.put(message)
            return message
        except (EOFError, BrokenPipeError):
            error = f"the process that fuzzed {skill} ended early with status {process.wait()}"
            return SkillReport(skill, self._options.command(skill), error=error)
        finally:
            _wait_or_kill(process)


def _wait_or_kill(process: subprocess.Popen[bytes]) -> None:
    """Gives the process time to remove its scratch databases."""
    with suppress(subprocess.TimeoutExpired):
        process.wait(_CLEANUP_SECONDS)
    process.kill()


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
