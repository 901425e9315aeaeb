"""Runs the scanners side by side and weighs what they find against the waivers."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from skillc.diagnostics import Diagnostic, DiagnosticError, counted, in_order, suggestion
from skillc.project import SPEC_NAMES, Project
from skillc.scan import bandit, detect_secrets, gitleaks, semgrep
from skillc.scan.credentials import masked, without_tokens
from skillc.scan.findings import HINTS, SECRET, UNSCANNABLE, Finding, NotRun
from skillc.scan.settings import Settings
from skillc.scan.sources import Source, collect
from skillc.scan.waivers import FORM, Waiver, read_waivers
from skillc.spec.load import load_spec
from skillc.spec.model import Spec

NOT_RUN = "scanner-not-run"

_SCANNERS = {
    "bandit": bandit.run,
    "semgrep": semgrep.run,
    "gitleaks": gitleaks.run,
    "detect-secrets": detect_secrets.run,
}
_FOR_SECRETS = ("gitleaks", "detect-secrets")


@dataclass(frozen=True)
class Scanner:
    name: str
    required: bool
    fault: str = ""
    """Why it did not run."""


@dataclass(frozen=True)
class Report:
    diagnostics: list[Diagnostic]
    scanners: list[Scanner]
    files: int
    secrets: dict[str, set[str]] = field(default_factory=dict, repr=False)
    """The values found, by file."""

    @property
    def exit_code(self) -> int:
        failing = {found.rule for found in self.diagnostics if found.fails}
        return 1 if failing - {NOT_RUN} else 2 if failing else 0

    @property
    def summary(self) -> str:
        ran = [scanner.name for scanner in self.scanners if not scanner.fault]
        not_run = [scanner.name for scanner in self.scanners if scanner.fault]
        kinds = Counter(
            "waived" if found.waiver else found.severity
            for found in self.diagnostics
            if found.rule != NOT_RUN
        )
        counts = ", ".join(f"{kind}: {count}" for kind, count in sorted(kinds.items()))
        parts = [
            f"{counted(self.files, 'file')} scanned by {', '.join(ran) or 'nothing'}",
            f"not run: {', '.join(not_run)}" if not_run else "",
            counts or ("" if not_run else "no findings"),
        ]
        return "; ".join(filter(None, parts))

    def conceal(self, text: str) -> str:
        return masked(text, (secret for secrets in self.secrets.values() for secret in secrets))

    def concealed(self, found: Diagnostic) -> Diagnostic:
        """Any stage's diagnostic, without the secrets that this scan found."""
        beside_secret = found.location and found.location.path in self.secrets
        # Another tool may have cut a value short, so that it no longer matches.
        clean = (lambda text: without_tokens(self.conceal(text))) if beside_secret else self.conceal
        return replace(
            found,
            message=clean(found.message),
            hint=clean(found.hint),
            waiver=clean(found.waiver),
            excerpt="" if beside_secret else self.conceal(found.excerpt),
        )


def scan(
    project: Project,
    ids: Iterable[str] | None = None,
    *,
    load: Callable[[str], Spec] | None = None,
    require: Iterable[str] = (),
) -> Report:
    settings = Settings.of(project, require)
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
        Finding(
            source, UNSCANNABLE, f"this file was not scanned: {source.fault}", source.fault_line
        )
        for source in sources
        if source.fault
    ]
    scanners = []
    with tempfile.TemporaryDirectory(prefix="skillc-scan-") as folder, ThreadPoolExecutor() as pool:
        attempt = partial(_attempt, sources=sources, folder=Path(folder), settings=settings)
        for scanner, found in pool.map(attempt, _chosen(settings)):
            scanners.append(scanner)
            findings += found
    secrets: dict[str, set[str]] = {}
    for finding in findings:
        if finding.rule == SECRET:
            secrets.setdefault(finding.source.path, set()).add(finding.secret)
    complete = not any(scanner.fault for scanner in scanners)
    diagnostics = [*notes, *_not_run(scanners), *_weigh(findings, sources, complete)]
    report = Report([], scanners, len(sources), secrets)
    return replace(report, diagnostics=in_order(map(report.concealed, diagnostics)))


def _chosen(settings: Settings) -> list[str]:
    secrets = [name for name in _FOR_SECRETS if name in settings.required]
    if "gitleaks" not in secrets and (settings.gitleaks or shutil.which("gitleaks")):
        secrets.append("gitleaks")
    return ["bandit", "semgrep", *(secrets or ["detect-secrets"])]


def _attempt(
    name: str, sources: Sequence[Source], folder: Path, settings: Settings
) -> tuple[Scanner, list[Finding]]:
    required = name in settings.required or (
        name in _FOR_SECRETS and "secrets" in settings.required
    )
    try:
        return Scanner(name, required), list(_SCANNERS[name](sources, folder / name, settings))
    except NotRun as error:
        return Scanner(name, required, str(error)), []
    except Exception as error:  # noqa: BLE001 - its message may quote what was scanned
        fault = f"it failed, or its report has an unknown form ({type(error).__name__})"
        return Scanner(name, required, fault), []


def _not_run(scanners: Sequence[Scanner]) -> Iterator[Diagnostic]:
    none_ran = all(scanner.fault for scanner in scanners)
    for scanner in scanners:
        if scanner.fault:
            name = f"{scanner.name} is required but" if scanner.required else scanner.name
            fails = scanner.required or none_ran
            message = f"{name} was not run: {scanner.fault}"
            yield Diagnostic(NOT_RUN, message, severity="error" if fails else "warning")


def _weigh(
    findings: Sequence[Finding], sources: Sequence[Source], complete: bool
) -> Iterator[Diagnostic]:
    waivers = {
        waiver: source.skill
        for source in sources
        for waiver in read_waivers(source.path, source.text)
    }
    usable = [waiver for waiver, skill in waivers.items() if not _fault(waiver, skill)]
    used = set()
    for found in _one_a_line(findings):
        # A skill's waivers travel in its bundle, so another skill's must not count.
        covering = [each for each in usable if each.covers(found) and waivers[each] == found.skill]
        used.update(covering)
        yield replace(found, waiver=covering[0].reason) if covering else found
    for waiver, skill in waivers.items():
        if fault := _fault(waiver, skill):
            yield Diagnostic(
                "bad-waiver", fault, waiver.location, hint=f"write {FORM}", skill=skill
            )
        elif waiver not in used and complete:
            message, hint = "this waiver covers no finding", "remove it"
            yield Diagnostic("unused-waiver", message, waiver.location, "warning", hint, skill)


def _one_a_line(findings: Sequence[Finding]) -> Iterator[Diagnostic]:
    """Where several scanners see one fault, it is reported once with all their names."""
    groups: dict[tuple[str, str, int], list[Finding]] = {}
    for finding in findings:
        groups.setdefault((finding.rule, finding.source.path, finding.line), []).append(finding)
    for group in groups.values():
        best = min(group, key=lambda each: (each.severity != "error", "bandit" in each.seen_by))
        names = sorted({each.seen_by for each in group} - {""})
        yield replace(best, seen_by=", ".join(names)).diagnostic()


def _fault(waiver: Waiver, skill: str) -> str:
    if not waiver.reason:
        return "a waiver needs a reason"
    # Not every file goes into a bundle, and a reviewer must see each waiver.
    homes = tuple(f"/{skill}/{name}" for name in ("handlers.py", *SPEC_NAMES))
    if waiver.file and skill and not waiver.location.path.endswith(homes):
        return "a waiver for a whole file belongs in handlers.py or in the spec"
    for rule in waiver.rules:
        if rule not in HINTS and not bandit.RULE.fullmatch(rule):
            known = [*HINTS, *filter(bandit.RULE.fullmatch, [f"bandit-{rule}"])]
            return f"this waiver names an unknown rule; {suggestion(rule, known)}"
    return "" if waiver.rules else "a waiver must name a rule"
