"""The stages of `skillc check`, over specs that are loaded once."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from skillc.check.affected import is_affected
from skillc.check.handler_types import check_types, handler_place
from skillc.check.results import Outcome, Status
from skillc.codegen.generate import generate
from skillc.diagnostics import Diagnostic, DiagnosticError, counted, summarise
from skillc.diff.base import Base, NoHistory
from skillc.diff.report import diff
from skillc.errors import SkillcError
from skillc.fuzz import Options, SkillReport, fuzz_each
from skillc.lint import lint
from skillc.project import Project
from skillc.scan import Report, scan
from skillc.spec.load import load_spec
from skillc.spec.model import Spec

_BROKEN = "its spec does not load"
_NOT_GENERATED = "run `skillc generate` first"


@dataclass(frozen=True)
class Request:
    ids: Sequence[str] = ()
    base: str | None = None
    skip: Sequence[str] = ()
    require: Sequence[str] = ()
    seed: int = 0


class Stages:
    """Each public method is a stage. One that cannot run raises SkillcError."""

    def __init__(self, project: Project, request: Request) -> None:
        self._project = project
        self._request = request
        self.ids = project.select(request.ids)
        self.scanned: Report | None = None

    def lint(self) -> Outcome:
        waived = [found for found in self._linted if found.waiver]
        found = [*summarise(self._linted), *waived]
        return Outcome.of(found, counted(len(self.ids), "spec"))

    def drift(self) -> Outcome:
        report = generate(self._project, self._request.ids, check=True)
        found = [*self._new(report.diagnostics), *report.drift]
        summary = f"{counted(len(report.drift), 'file')} out of date"
        return Outcome.of(found, summary, _left_out(report.failed, "it cannot be generated"))

    def diff(self) -> Outcome:
        try:
            base = Base.find(self._project, self._request.base)
        except NoHistory as error:
            if self._request.base is not None:
                raise
            return Outcome(Status.SKIPPED, str(error))
        report = diff(self._project, base, self._request.ids or None, load=self._load)
        return Outcome.of(self._new(report.diagnostics), report.summary, self._broken)

    def types(self) -> Outcome:
        ready, gaps = self._generated(self._specs)
        contracts = {skill: self._specs[skill].contract for skill in ready}
        handlers = sum(len(contract.operations) for contract in contracts.values())
        found = check_types(self._project, contracts)
        summary = f"{counted(handlers, 'handler')} under strict mypy"
        return Outcome.of(found, summary, [*self._broken, *gaps])

    def scan(self) -> Outcome:
        report = scan(self._project, self.ids, load=self._load, require=self._request.require)
        self.scanned = report
        status = (Status.PASSED, Status.FAILED, Status.NOT_RUN)[report.exit_code]
        if status is Status.PASSED and (self._broken or any(s.fault for s in report.scanners)):
            status = Status.INCOMPLETE
        return Outcome(status, report.summary, report.diagnostics)

    def fuzz(self) -> Outcome:
        chosen = self._worth_fuzzing()
        if not chosen and not self._broken:
            unchanged = f"no skill has changed since {self._request.base}"
            return Outcome(Status.SKIPPED, unchanged if self.ids else "there are no skills")
        ready, gaps = self._generated(chosen)
        runs = list(fuzz_each(self._project, ready, Options(self._request.seed), lambda _: None))
        for run in runs:
            if run.error:
                gaps += _left_out([run.skill], "it does not start" if run.findings else run.error)
        calls = counted(sum(run.calls for run in runs), "call")
        fuzzed = ", ".join(run.skill for run in runs if not run.error) or "no skill"
        found = [each for run in runs for each in (*run.findings, *self._at_handlers(run))]
        return Outcome.of(found, f"{calls} to {fuzzed}", [*self._broken, *gaps])

    @cached_property
    def _loaded(self) -> dict[str, Spec | DiagnosticError]:
        loaded: dict[str, Spec | DiagnosticError] = {}
        for skill in self.ids:
            try:
                loaded[skill] = load_spec(self._project, skill)
            except DiagnosticError as findings:
                loaded[skill] = findings
        return loaded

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
        """Without what the lint stage reports."""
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
        """The skills that have generated code, and what to say of the others."""
        folder = self._project.generated
        absent = [skill for skill in skills if not (folder / skill / "operations.py").is_file()]
        return [skill for skill in skills if skill not in absent], _left_out(absent, _NOT_GENERATED)

    def _at_handlers(self, run: SkillReport) -> Iterator[Diagnostic]:
        """With a place, a failure is shown beside the code in a pull request."""
        for (operation, _), found in zip(run.failures, run.diagnostics, strict=True):
            place = found.location or handler_place(self._project, run.skill, operation.name)
            yield replace(found, location=place)

    def _worth_fuzzing(self) -> list[str]:
        if self._request.base is None:
            return list(self._specs)
        try:
            changed = Base.find(self._project, self._request.base).changed_files()
        except SkillcError:  # diff reports it, and without a base any skill may have changed
            return list(self._specs)
        return [
            skill
            for skill, spec in self._specs.items()
            if is_affected(self._project, skill, spec.files, changed)
        ]


def _left_out(skills: Iterable[str], why: str) -> list[str]:
    names = ", ".join(sorted(skills))
    return [f"not checked: {names} ({why})"] if names else []
