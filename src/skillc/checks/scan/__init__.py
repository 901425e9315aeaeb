"""Looks for unsafe code and secrets: runs the scanners in parallel and applies the waivers."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from skillc.checks.scan.credentials import masked, without_tokens
from skillc.checks.scan.detect_secrets import run_detect_secrets
from skillc.checks.scan.scanners import (
    BANDIT_RULE,
    ScanJob,
    ScanSettings,
    run_bandit,
    run_gitleaks,
    run_semgrep,
)
from skillc.checks.scan.sources import (
    HINTS,
    SECRET,
    UNSCANNABLE,
    ScanFinding,
    ScannedFile,
    ScannerError,
    collect,
)
from skillc.checks.scan.waivers import WAIVER_SYNTAX, Waiver, read_waivers
from skillc.compiler.spec.load import load_spec
from skillc.compiler.spec.model import Spec
from skillc.core.diagnostics import Diagnostic, DiagnosticError, counted, in_order, suggestion
from skillc.core.errors import SkillcError
from skillc.core.project import SPEC_NAMES, Project, read_settings

NOT_RUN = "scanner-not-run"

_SCANNERS = {
    "bandit": run_bandit,
    "semgrep": run_semgrep,
    "gitleaks": run_gitleaks,
    "detect-secrets": run_detect_secrets,
}
_FOR_SECRETS = ("gitleaks", "detect-secrets")
_ALL = ("bandit", "semgrep", "secrets")
_REQUIRABLE = (*_ALL, *_FOR_SECRETS, "all")


@dataclass(frozen=True)
class Scanner:
    name: str
    required: bool
    error: str = ""
    """Why the scanner did not run. Empty if it ran."""


@dataclass(frozen=True)
class ScanReport:
    diagnostics: list[Diagnostic]
    scanners: list[Scanner]
    files: int
    secrets: dict[str, set[str]] = field(default_factory=dict, repr=False)
    """The secret values that were found, by file."""

    @property
    def exit_code(self) -> int:
        failing = {found.rule for found in self.diagnostics if found.fails}
        return 1 if failing - {NOT_RUN} else 2 if failing else 0

    @property
    def summary(self) -> str:
        ran = [scanner.name for scanner in self.scanners if not scanner.error]
        not_run = [scanner.name for scanner in self.scanners if scanner.error]
        kinds = Counter(found.level for found in self.diagnostics if found.rule != NOT_RUN)
        counts = ", ".join(f"{kind}: {count}" for kind, count in sorted(kinds.items()))
        parts = [
            f"{counted(self.files, 'file')} scanned by {', '.join(ran) or 'nothing'}",
            f"not run: {', '.join(not_run)}" if not_run else "",
            counts or ("" if not_run else "no findings"),
        ]
        return "; ".join(filter(None, parts))

    def mask(self, text: str) -> str:
        return masked(text, (secret for secrets in self.secrets.values() for secret in secrets))

    def mask_diagnostic(self, found: Diagnostic) -> Diagnostic:
        """Returns a diagnostic of any stage with the secrets that this scan found masked."""
        beside_secret = found.location and found.location.path in self.secrets
        # Another tool may have cut a value short, so that it no longer matches.
        clean = (lambda text: without_tokens(self.mask(text))) if beside_secret else self.mask
        may_cut_secret = self.secrets and not found.has_whole_line
        return replace(
            found,
            message=clean(found.message),
            hint=clean(found.hint),
            details=clean(found.details),
            waiver=clean(found.waiver),
            excerpt="" if beside_secret or may_cut_secret else self.mask(found.excerpt),
        )


def scan(
    project: Project,
    ids: Iterable[str] | None = None,
    *,
    load: Callable[[str], Spec] | None = None,
    require: Iterable[str] = (),
) -> ScanReport:
    settings = read_settings("tool.skillc.scan", project.scan, ScanSettings)
    required = _required(settings.require, "pyproject.toml, [tool.skillc.scan]: require")
    required |= _required(require, "--require")
    load = load or partial(load_spec, project, validate=False)
    notes: list[Diagnostic] = []

    def spec_files(skill: str) -> Iterable[Path]:
        try:
            return load(skill).files
        except DiagnosticError:
            message = "the spec does not load, so files that it names elsewhere were not scanned"
            notes.append(
                Diagnostic(UNSCANNABLE, message, None, "warning", "run skillc lint", skill)
            )
            return ()

    sources = collect(project, project.select(ids), spec_files, settings.max_file_bytes)
    findings = [
        ScanFinding(
            source, UNSCANNABLE, f"this file was not scanned: {source.error}", source.error_line
        )
        for source in sources
        if source.error
    ]
    scanners = []
    with tempfile.TemporaryDirectory(prefix="skillc-scan-") as folder, ThreadPoolExecutor() as pool:
        chosen = _chosen(settings, required)
        jobs = [ScanJob(sources, Path(folder, s.name), project.root, settings) for s in chosen]
        for scanner, found in pool.map(_attempt, chosen, jobs):
            scanners.append(scanner)
            findings += found
    secrets: dict[str, set[str]] = {}
    for finding in findings:
        if finding.rule == SECRET:
            secrets.setdefault(finding.source.path, set()).add(finding.secret)
    complete = not any(scanner.error for scanner in scanners)
    diagnostics = [*notes, *_not_run(scanners), *_apply_waivers(findings, sources, complete)]
    report = ScanReport([], scanners, len(sources), secrets)
    return replace(report, diagnostics=in_order(map(report.mask_diagnostic, diagnostics)))


def _required(names: Iterable[str], place: str) -> set[str]:
    required = set(names)
    for name in sorted(required.difference(_REQUIRABLE)):
        raise SkillcError(f"{place}: unknown scanner {name!r}; {suggestion(name, _REQUIRABLE)}")
    return required.union(_ALL) if "all" in required else required


def _chosen(settings: ScanSettings, required: set[str]) -> list[Scanner]:
    for_secrets = [name for name in _FOR_SECRETS if name in required]
    if "gitleaks" not in for_secrets and (settings.gitleaks or shutil.which("gitleaks")):
        for_secrets.append("gitleaks")
    if "secrets" in required:
        required = required.union(_FOR_SECRETS)
    names = ["bandit", "semgrep", *(for_secrets or ["detect-secrets"])]
    return [Scanner(name, name in required) for name in names]


def _attempt(scanner: Scanner, job: ScanJob) -> tuple[Scanner, list[ScanFinding]]:
    try:
        return scanner, list(_SCANNERS[scanner.name](job))
    except ScannerError as error:
        return replace(scanner, error=str(error)), []
    except Exception as error:  # noqa: BLE001 - its message may quote what was scanned
        reason = f"it failed, or its report has an unknown form ({type(error).__name__})"
        return replace(scanner, error=reason), []


def _not_run(scanners: Sequence[Scanner]) -> Iterator[Diagnostic]:
    none_ran = all(scanner.error for scanner in scanners)
    for scanner in scanners:
        if scanner.error:
            name = f"{scanner.name} is required but" if scanner.required else scanner.name
            fails = scanner.required or none_ran
            message = f"{name} was not run: {scanner.error}"
            yield Diagnostic(NOT_RUN, message, severity="error" if fails else "warning")


def _apply_waivers(
    findings: Sequence[ScanFinding], sources: Sequence[ScannedFile], complete: bool
) -> Iterator[Diagnostic]:
    waivers = {
        waiver: source.skill
        for source in sources
        for waiver in read_waivers(source.path, source.text)
    }
    usable = [waiver for waiver, skill in waivers.items() if not _waiver_error(waiver, skill)]
    used = set()
    for found in _merge_by_line(findings):
        # A bundle holds only its own skill's waivers, so those of other skills must not count.
        covering = [
            waiver for waiver in usable if waiver.covers(found) and waivers[waiver] == found.skill
        ]
        used.update(covering)
        yield replace(found, waiver=covering[0].reason) if covering else found
    for waiver, skill in waivers.items():
        if error := _waiver_error(waiver, skill):
            yield Diagnostic(
                "bad-waiver", error, waiver.location, hint=f"write {WAIVER_SYNTAX}", skill=skill
            )
        elif waiver not in used and complete:
            message, hint = "this waiver covers no finding", "remove it"
            yield Diagnostic("unused-waiver", message, waiver.location, "warning", hint, skill)


def _merge_by_line(findings: Sequence[ScanFinding]) -> Iterator[Diagnostic]:
    """Merges the findings of one rule on one line, and names every scanner that saw it."""
    groups: dict[tuple[str, str, int], list[ScanFinding]] = {}
    for finding in findings:
        groups.setdefault((finding.rule, finding.source.path, finding.line), []).append(finding)
    for group in groups.values():
        best = min(
            group, key=lambda finding: (finding.severity != "error", "bandit" in finding.seen_by)
        )
        names = sorted({finding.seen_by for finding in group} - {""})
        yield replace(best, seen_by=", ".join(names)).diagnostic()


def _waiver_error(waiver: Waiver, skill: str) -> str:
    if not waiver.reason:
        return "a waiver needs a reason"
    # Not every file goes into a bundle, and a reviewer must see each waiver.
    allowed_files = tuple(f"/{skill}/{name}" for name in ("handlers.py", *SPEC_NAMES))
    if waiver.file and skill and not waiver.location.path.endswith(allowed_files):
        return "a waiver for a whole file belongs in handlers.py or in the spec"
    for rule in waiver.rules:
        if rule not in HINTS and not BANDIT_RULE.fullmatch(rule):
            known = [*HINTS, *filter(BANDIT_RULE.fullmatch, [f"bandit-{rule}"])]
            return f"this waiver names an unknown rule; {suggestion(rule, known)}"
    return "" if waiver.rules else "a waiver must name a rule"
