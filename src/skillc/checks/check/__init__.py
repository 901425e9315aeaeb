"""`skillc check`: runs every stage, side by side, on specs that are loaded once."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

from skillc.checks.check.handler_types import check_types, handler_place
from skillc.checks.check.project_tests import run_tests
from skillc.checks.check.results import STAGES, CheckResult, Stage, StageOutcome, StageStatus
from skillc.checks.fuzz import fuzz_each
from skillc.checks.fuzz.results import FuzzOptions, SkillReport
from skillc.checks.release.releasing import refusals
from skillc.checks.scan import ScanReport, scan
from skillc.compiler.codegen.generate import generate
from skillc.compiler.diff.base import Base, NoHistory
from skillc.compiler.diff.report import diff
from skillc.compiler.lint import lint
from skillc.compiler.spec.code_hash import shared_folders
from skillc.compiler.spec.load import load_spec
from skillc.compiler.spec.model import Spec
from skillc.core.diagnostics import Diagnostic, DiagnosticError, counted, summarise
from skillc.core.errors import RefusedError, SkillcError
from skillc.core.project import Project
from skillc.effects.database.declaration import has_inferred_types
from skillc.effects.database.runtime.scratch_postgres import find_programs

_BROKEN = "its spec does not load"
_NOT_GENERATED = "run `skillc generate` first"
_IN_THIS_PROCESS = ("lint", "generated", "diff")
"""These stages share the specs' caches, so they take turns. The others wait for other programs."""


@dataclass(frozen=True)
class CheckOptions:
    ids: Sequence[str] = ()
    base: str | None = None
    skip: Sequence[str] = ()
    require: Sequence[str] = ()
    seed: int = 0


class Stages:
    """Each public method is a stage. One that cannot run raises SkillcError."""

    def __init__(self, project: Project, options: CheckOptions) -> None:
        self._project = project
        self._options = options
        self.ids = project.select(options.ids)
        self.scanned: ScanReport | None = None
        self._loaded = {skill: _loaded(project, skill) for skill in self.ids}

    def lint(self) -> StageOutcome:
        waived = [found for found in self._linted if found.waiver]
        found = [*summarise(self._linted), *waived]
        return StageOutcome.of(found, counted(len(self.ids), "spec"))

    def generated(self) -> StageOutcome:
        report = generate(self._project, self._options.ids, check=True)
        found = [*self._new(report.diagnostics), *report.drift]
        if self._project.gateway:
            specs = (spec for skill, spec in self._specs.items() if skill not in report.failed)
            found += dict.fromkeys(one for spec in specs for one in refusals(self._project, spec))
        stale = f"{counted(len(report.drift), 'file')} out of date" if report.drift else ""
        others = sum(one.fails for one in found) - len(report.drift)
        errors = counted(others, "other error" if stale else "error") if others else ""
        summary = ", ".join(filter(None, (stale, errors))) or (
            f"{counted(len(self.ids) - len(report.failed), 'skill')} up to date"
        )
        return StageOutcome.of(found, summary, _left_out(report.failed, "it cannot be generated"))

    def diff(self) -> StageOutcome:
        try:
            base = Base.find(self._project, self._options.base)
        except NoHistory as error:
            if self._options.base is not None:
                raise
            return StageOutcome(StageStatus.SKIPPED, str(error))
        report = diff(self._project, base, self._options.ids or None, load=self._load)
        return StageOutcome.of(self._new(report.diagnostics), report.summary, self._broken)

    def types(self) -> StageOutcome:
        ready, gaps = self._generated(self._specs)
        contracts = {skill: self._specs[skill].contract for skill in ready}
        handlers = sum(len(contract.operations) for contract in contracts.values())
        found = check_types(self._project, contracts)
        summary = f"{counted(handlers, 'handler')} under strict mypy"
        if inferred := [spec for spec in self._specs.values() if has_inferred_types(spec.contract)]:
            if find_programs() and find_spec("psycopg"):
                from skillc.checks.check.query_types import described_differently

                found = [
                    *found,
                    *(
                        one
                        for spec in inferred
                        for one in described_differently(spec, self._project.root)
                    ),
                ]
                summary += ", and queries described by PostgreSQL"
            else:
                summary += "; describing the queries needs PostgreSQL and the postgres extra"
        return StageOutcome.of(found, summary, [*self._broken, *gaps])

    def scan(self) -> StageOutcome:
        report = scan(self._project, self.ids, load=self._load, require=self._options.require)
        self.scanned = report
        status = (StageStatus.PASSED, StageStatus.FAILED, StageStatus.NOT_RUN)[report.exit_code]
        if status is StageStatus.PASSED and (self._broken or any(s.error for s in report.scanners)):
            status = StageStatus.INCOMPLETE
        return StageOutcome(status, report.summary, report.diagnostics)

    def tests(self) -> StageOutcome:
        return run_tests(self._project)

    def fuzz(self) -> StageOutcome:
        chosen = self._skills_to_fuzz()
        if not chosen and not self._broken:
            unchanged = f"no skill has changed since {self._options.base}"
            return StageOutcome(
                StageStatus.SKIPPED, unchanged if self.ids else "there are no skills"
            )
        ready, gaps = self._generated(chosen)
        options = FuzzOptions(self._options.seed, sandbox=self._project.gateway)
        runs = list(fuzz_each(self._project, ready, options, lambda _: None))
        for run in runs:
            if run.error:
                gaps += _left_out([run.skill], "it does not start" if run.findings else run.error)
        calls = counted(sum(run.calls for run in runs), "call")
        fuzzed = ", ".join(run.skill for run in runs if not run.error) or "no skill"
        found = [
            diagnostic for run in runs for diagnostic in (*run.findings, *self._at_handlers(run))
        ]
        found += (warning for run in runs for warning in self._untested(run))
        summary = f"{calls} to {fuzzed}"
        if reasons := {run.no_sandbox_because for run in runs} - {""}:
            summary += ", not in the sandbox"
            message = f"the handlers did not run in the gateway's sandbox: {min(reasons)}"
            hint = "a gateway may refuse what passed here, so run `check` where the sandbox works"
            found.append(Diagnostic("fuzz-no-sandbox", message, severity="warning", hint=hint))
        return StageOutcome.of(found, summary, [*self._broken, *gaps])

    @cached_property
    def _specs(self) -> dict[str, Spec]:
        return {skill: spec for skill, spec in self._loaded.items() if isinstance(spec, Spec)}

    @cached_property
    def _linted(self) -> list[Diagnostic]:
        found: list[Diagnostic] = []
        for spec in self._loaded.values():
            found += (
                spec.diagnostics if isinstance(spec, DiagnosticError) else lint(self._project, spec)
            )
        return found

    def _new(self, diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
        """Drops the diagnostics that the lint stage already reports."""
        known = set(self._linted)
        return [found for found in diagnostics if found not in known]

    @property
    def _broken(self) -> list[str]:
        return _left_out(self._loaded.keys() - self._specs.keys(), _BROKEN)

    def _load(self, skill: str) -> Spec:
        spec = self._loaded[skill]
        if isinstance(spec, DiagnosticError):
            raise spec
        return spec

    def _generated(self, skills: Collection[str]) -> tuple[list[str], list[str]]:
        """Returns the skills that have generated code, and a note on the others."""
        folder = self._project.generated
        absent = [skill for skill in skills if not (folder / skill / "operations.py").is_file()]
        return [skill for skill in skills if skill not in absent], _left_out(absent, _NOT_GENERATED)

    def _at_handlers(self, run: SkillReport) -> Iterator[Diagnostic]:
        """Locates each failure at its handler, so that a pull request shows it by the code."""
        for (operation, failure), found in zip(run.failures, run.diagnostics, strict=True):
            skill, name = failure.called_handler or (run.skill, operation.name)
            yield replace(found, location=handler_place(self._project, skill, name))

    def _untested(self, run: SkillReport) -> Iterator[Diagnostic]:
        for operation in run.operations:
            if operation.reached and not operation.tried.succeeded and not operation.failures:
                yield Diagnostic(
                    "fuzz-never-succeeded",
                    f"{operation.label} never succeeded in {counted(operation.calls, 'call')}, "
                    "so its main path is untested",
                    handler_place(self._project, run.skill, operation.name),
                    severity="warning",
                    hint="add its rows to database.seed, or give it `examples` or `links`",
                    skill=run.skill,
                )

    def _skills_to_fuzz(self) -> list[str]:
        if self._options.base is None:
            return list(self._specs)
        try:
            changed = Base.find(self._project, self._options.base).changed_files()
        except SkillcError:  # The diff stage reports it. Any skill may have changed.
            return list(self._specs)
        return [
            skill
            for skill, spec in self._specs.items()
            if is_affected(self._project, skill, (*spec.files, *spec.unhashed_files), changed)
            or any(is_affected(self._project, other, (), changed) for other in spec.contract.skills)
        ]


def _loaded(project: Project, skill: str) -> Spec | DiagnosticError:
    try:
        return load_spec(project, skill)
    except DiagnosticError as findings:
        return findings


def _left_out(skills: Iterable[str], why: str) -> list[str]:
    names = ", ".join(sorted(skills))
    return [f"not checked: {names} ({why})"] if names else []


def check(project: Project, options: CheckOptions, on_start: Callable[[str], None]) -> CheckResult:
    for name in sorted(set(options.skip).difference(STAGES)):
        raise SkillcError(f"--skip: unknown stage {name!r}; choose from {', '.join(STAGES)}")
    if set(options.skip) == set(STAGES):
        raise SkillcError("--skip leaves no stage to run")
    if options.require and "scan" in options.skip:
        raise SkillcError("--require needs the stage that --skip scan leaves out")
    stages = Stages(project, options)

    def run(name: str) -> Stage:
        started = time.monotonic()
        if name in options.skip:
            outcome = StageOutcome(StageStatus.SKIPPED, "left out by --skip")
        else:
            on_start(name)
            outcome = _attempt(getattr(stages, name))
        return Stage(name, outcome, time.monotonic() - started)

    with ThreadPoolExecutor(1) as in_turn, ThreadPoolExecutor(len(STAGES)) as side_by_side:
        others = [
            (in_turn if name in _IN_THIS_PROCESS else side_by_side).submit(run, name)
            for name in STAGES[:-1]
        ]
        # Fuzzing stays in the main thread, so that an interrupt stops its workers.
        fuzzed = run(STAGES[-1])
    done = [*(stage.result() for stage in others), fuzzed]
    if stages.scanned:
        done = [_mask_secrets(stage, stages.scanned) for stage in done]
    return CheckResult(done, stages.ids)


def _attempt(stage: Callable[[], StageOutcome]) -> StageOutcome:
    try:
        return stage()
    except DiagnosticError as findings:
        return StageOutcome(StageStatus.FAILED, "stopped at an error", findings.diagnostics)
    except RefusedError as refusal:
        return StageOutcome(StageStatus.FAILED, str(refusal))
    except SkillcError as error:
        return StageOutcome(StageStatus.NOT_RUN, str(error))
    except Exception as error:  # noqa: BLE001 - the other stages must still run and report
        return StageOutcome(StageStatus.NOT_RUN, f"it crashed: {type(error).__name__}: {error}")


def _mask_secrets(stage: Stage, scanned: ScanReport) -> Stage:
    """Other stages quote the sources, so they could show the secrets that the scan found."""
    outcome = stage.outcome
    diagnostics = [scanned.mask_diagnostic(found) for found in outcome.diagnostics]
    return replace(
        stage, outcome=StageOutcome(outcome.status, scanned.mask(outcome.summary), diagnostics)
    )


def is_affected(
    project: Project, skill: str, spec_files: Iterable[Path], changed: Collection[Path]
) -> bool:
    """Whether a change to these files can alter what the skill does."""
    package = project.handlers / skill
    linked = {path.resolve() for path in package.rglob("*") if path.is_symlink() and path.exists()}
    own = {project.specs / skill, package, project.templates, *spec_files, *linked}
    own.update(shared_folders(project, skill))
    # A package belongs to another skill if it has or had a spec. Any skill may import the rest.
    with_spec = {*project.specs.glob("*"), *(path.parent for path in changed)}
    others = {project.handlers / path.name for path in with_spec if path.parent == project.specs}
    for places in ({path, *path.parents} for path in changed):
        if places & own or (project.handlers in places and not places & others):
            return True
    return False
