"""Implements `skillc generate`. A skill gets all its files or none, whatever the others do."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from skillc.compiler.codegen.cache import Cache
from skillc.compiler.codegen.stubs import RENAMED
from skillc.compiler.codegen.writer import (
    ROW,
    ConflictError,
    FileUpdate,
    apply,
    changes_for,
    own_files,
    remove_temporary_files,
)
from skillc.compiler.git import is_tracked
from skillc.core.diagnostics import Diagnostic, DiagnosticError, Location, any_fails
from skillc.core.project import Project

_ATTEMPTS = 3


@dataclass
class GenerateResult:
    diagnostics: list[Diagnostic] = field(default_factory=list)
    """The findings from loading, linting and building."""
    changes: list[FileUpdate] = field(default_factory=list)
    """What was written, or with `check` what would be."""
    drift: list[Diagnostic] = field(default_factory=list)
    """With `check`, one error for each change."""
    failed: list[str] = field(default_factory=list)
    has_conflict: bool = False
    """Whether it failed because another process wrote the same files."""

    def add(self, other: "GenerateResult") -> None:
        self.diagnostics += other.diagnostics
        self.changes += other.changes
        self.drift += other.drift
        self.failed += other.failed


def generate(
    project: Project, ids: Sequence[str] | None = None, *, check: bool = False
) -> GenerateResult:
    """With `check`, nothing is written and no cache is trusted."""
    report = GenerateResult()
    cache = None if check else Cache(project)
    selected, stale = project.select(ids), []
    for skill_id in selected:
        remembered = cache.recall(skill_id) if cache else None
        if remembered is None:
            stale.append(skill_id)
        else:
            report.diagnostics += remembered
    for outcome in _generate_all(project, stale, cache):
        report.add(outcome)
    if cache:
        remove_temporary_files([project.generated])
    if cache is None or not cache.has_shared_files():
        from skillc.compiler.codegen.build import shared_files

        try:
            report.add(_write(project, "", shared_files(project), check))
        except DiagnosticError as error:
            report.diagnostics += error.diagnostics
        if cache and not any_fails(report.diagnostics):
            cache.remember_shared_files()
    if not ids:
        orphans = (folder for folder in project.generated.glob("*/") if folder.name not in selected)
        for folder in sorted(orphans):
            report.add(_write(project, folder.name, dict.fromkeys(own_files(folder)), check))
    return report


def _generate_all(
    project: Project, ids: list[str], cache: Cache | None
) -> Iterator[GenerateResult]:
    work = partial(_with_retries, project, cache)
    workers = min(len(ids), os.cpu_count() or 1)
    # Workers save time only if they are forked, and forking is safe only without other threads.
    if workers < 2 or sys.platform != "linux" or threading.active_count() > 1:
        yield from map(work, ids)
        return
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
        yield from pool.map(work, ids)


def _with_retries(project: Project, cache: Cache | None, skill_id: str) -> GenerateResult:
    for _ in range(_ATTEMPTS):
        report = _generate_skill(project, cache, skill_id)
        if not report.has_conflict:
            break
    return report


def _generate_skill(project: Project, cache: Cache | None, skill_id: str) -> GenerateResult:
    from skillc.compiler.codegen.build import build
    from skillc.compiler.lint import lint
    from skillc.compiler.spec.load import load_spec

    seen = cache.snapshot(skill_id) if cache else {}
    findings: list[Diagnostic] = []
    try:
        spec = load_spec(project, skill_id)
        findings += lint(project, spec, quick=True)
        if any_fails(findings):
            return GenerateResult(findings, failed=[skill_id])
        built = build(project, spec)
    except DiagnosticError as error:
        return GenerateResult(findings + error.diagnostics, failed=[skill_id])
    except OSError as error:
        place = Location(project.relative(Path(error.filename or project.specs / skill_id)))
        unread = Diagnostic("read", f"cannot be read: {error.strerror}", place, skill=skill_id)
        return GenerateResult([*findings, unread], failed=[skill_id])
    except RecursionError:
        place = Location(project.relative(project.specs / skill_id))
        message = "its schemas are nested too deep to become Python types"
        hint = "put an object with properties between the arrays, maps or unions that nest"
        deep = Diagnostic("limit", message, place, hint=hint, skill=skill_id)
        return GenerateResult([*findings, deep], failed=[skill_id])
    folder = project.generated / skill_id
    wanted: dict[Path, bytes | None] = dict.fromkeys(own_files(folder))
    wanted |= {folder / name: text.encode() for name, text in built.generated.items()}
    report = _write(project, skill_id, wanted, cache is None, built.handlers)
    report.diagnostics += findings
    for found in built.diagnostics:
        # Until its handler is renamed the operation has none, so `--check` and `release` fail.
        is_fatal = cache is None and found.rule == RENAMED
        report.diagnostics.append(replace(found, severity="error") if is_fatal else found)
    if cache and not report.failed:
        wanted |= {change.path: change.new for change in built.handlers}
        cache.remember(
            skill_id, seen, (*spec.files, *spec.unhashed_files), wanted, report.diagnostics
        )
    return report


def _write(
    project: Project,
    skill_id: str,
    wanted: dict[Path, bytes | None],
    check: bool,
    handlers: Sequence[FileUpdate] = (),
) -> GenerateResult:
    row = project.generated / skill_id / ROW
    if check and row in wanted and not is_tracked(project.root, row):
        wanted = {path: content for path, content in wanted.items() if path != row}
    try:
        changes = [*changes_for(wanted), *handlers]
        if not check:
            remove_temporary_files([project.generated / skill_id, project.handlers / skill_id])
            apply(changes)
    except OSError as error:
        place = Location(project.relative(Path(error.filename or project.generated)))
        message = f"cannot be written, so nothing was: {error.strerror}"
        failure = Diagnostic("write", message, place, skill=skill_id)
        return GenerateResult(
            [failure], failed=[skill_id], has_conflict=isinstance(error, ConflictError)
        )
    drift = [_drift(project, skill_id, change) for change in changes] if check else []
    # The result may be pickled for the parent process, and `addition` holds the whole contract.
    return GenerateResult(changes=[replace(c, addition=None) for c in changes], drift=drift)


def _drift(project: Project, skill_id: str, change: FileUpdate) -> Diagnostic:
    name = project.relative(change.path)
    hint = "run `skillc generate` and commit the result"
    if not change.path.is_relative_to(project.generated):
        message = "lacks a stub for an operation" if change.old else "is missing"
    elif change.old is None or change.new is None:
        message = "is missing" if change.old is None else "is stale"
    elif change.path.name == ROW:
        message = "is out of date, as it is after every handler edit"
        hint = (
            "stop tracking it: run `skillc init`, which adds it to .gitignore, "
            f"and `git rm --cached {name}`"
        )
    else:
        message = "differs from what its spec generates"
    return Diagnostic("drift", f"{name} {message}", Location(name), hint=hint, skill=skill_id)
