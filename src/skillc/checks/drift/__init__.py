"""`skillc drift`: whether each skill's upstreams and database still fit its spec."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from skillc.checks.drift.invariants import count_violations
from skillc.checks.drift.upstreams import changes_for_caller, current_api
from skillc.compiler.diff import Change
from skillc.compiler.diff.report import finding_record
from skillc.compiler.spec.load import load_spec
from skillc.compiler.spec.model import Spec
from skillc.core.diagnostics import Diagnostic, DiagnosticError, Severity, any_fails, counted
from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import Json
from skillc.core.project import Project
from skillc.effects.database.runtime.provider import database_of
from skillc.effects.upstream.declaration import document_pointer
from skillc.runtime.effects.environment import Environment
from skillc.runtime.effects.port import EffectError
from skillc.runtime.effects.resources import Resources

Status = Literal["fits", "drifted", "skipped", "failed"]


@dataclass(frozen=True)
class DriftCheck:
    """The result of checking one upstream or database."""

    skill_id: str
    subject: str
    status: Status
    reason: str = ""
    """Why it was skipped, or could not be made."""
    findings: list[tuple[Diagnostic, Change | None]] = field(default_factory=list)

    @property
    def summary(self) -> str:
        words = {"drifted": "no longer fits", "failed": "could not be checked"}
        outcome = ": ".join(filter(None, (words.get(self.status, self.status), self.reason)))
        return f"{self.skill_id}, {self.subject}: {outcome}"


@dataclass(frozen=True)
class DriftResult:
    checks: list[DriftCheck]

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return [diagnostic for check in self.checks for diagnostic, _ in check.findings]

    @property
    def exit_code(self) -> int:
        statuses = {check.status for check in self.checks}
        return 1 if "drifted" in statuses else SkillcError.exit_code if "failed" in statuses else 0

    def as_json(self) -> Json:
        return {
            "passed": not self.exit_code,
            "checks": [
                {
                    "skill": check.skill_id,
                    "subject": check.subject,
                    "status": check.status,
                    "reason": check.reason or None,
                }
                for check in self.checks
            ],
            "diagnostics": [
                finding_record(*finding) for check in self.checks for finding in check.findings
            ],
        }


def drift(
    project: Project,
    ids: Iterable[str] | None,
    environ: Mapping[str, str],
    *,
    invariants: bool = False,
) -> DriftResult:
    checks = []
    for skill_id in project.select(ids):
        try:
            spec = load_spec(project, skill_id, validate=False)
        except DiagnosticError as error:
            findings: list[tuple[Diagnostic, Change | None]]
            findings = [(diagnostic, None) for diagnostic in error.diagnostics]
            checks.append(DriftCheck(skill_id, "spec", "failed", "it does not load", findings))
            continue
        checks += (
            _check_upstream(project, spec, name, environ) for name in spec.contract.upstreams
        )
        if spec.contract.database:
            checks.append(asyncio.run(_check_database(project, spec, environ)))
            if invariants and checks[-1].status in ("fits", "drifted"):
                checks += asyncio.run(_check_invariants(project, spec, environ))
    return DriftResult(checks)


def _check_upstream(
    project: Project, spec: Spec, name: str, environ: Mapping[str, str]
) -> DriftCheck:
    contract, subject = spec.contract, f"upstream {name}"
    environment = Environment(contract.skill_id, environ)
    variable, stored = environment.name(name, "spec_url"), contract.upstreams[name]
    if (source := environment.filled(name, "spec_url")) is None:
        return DriftCheck(contract.skill_id, subject, "skipped", f"{variable} is not set")
    try:
        current = current_api(project, stored, source, environment.filled(name, "ca_file"))
    except SkillcError as error:
        return DriftCheck(contract.skill_id, subject, "failed", f"{variable}: {error}")
    findings: list[tuple[Diagnostic, Change | None]] = []
    for change in changes_for_caller(stored, current, rich=contract.types == "rich"):
        severity: Severity = "error" if change.breaks else "warning"
        at, hint = document_pointer(name) + change.pointer, str(change.witness or "")
        message = f"{subject}: {change.message}"
        findings.append((spec.diagnostic(change.rule, message, at, severity, hint), change))
    return _finished(spec, subject, findings)


async def _check_database(project: Project, spec: Spec, environ: Mapping[str, str]) -> DriftCheck:
    skill_id = spec.contract.skill_id
    resources = Resources.configured(spec.contract, environ, project.state)
    if not database_of(resources).is_configured:
        variable = Environment(skill_id, environ).name("database_url")
        return DriftCheck(skill_id, "database", "skipped", f"{variable} is not set")
    try:
        found = await database_of(resources).findings()
    finally:
        await resources.aclose()
    if found and found[0].rule == "database-unavailable":
        return DriftCheck(skill_id, "database", "failed", found[0].message)
    diagnostics = (
        # A table that all users share is left without policies on purpose.
        spec.diagnostic(
            one.rule,
            one.message,
            one.pointer,
            "warning" if one.rule == "rows-unguarded" else "error",
        )
        for one in found
    )
    return _finished(spec, "database", [(diagnostic, None) for diagnostic in diagnostics])


async def _check_invariants(
    project: Project, spec: Spec, environ: Mapping[str, str]
) -> list[DriftCheck]:
    contract, checks = spec.contract, []
    assert contract.database is not None
    resources = Resources.configured(contract, environ, project.state)
    async with aclosing(resources):
        for name, invariant in contract.database.invariants.items():
            check = partial(DriftCheck, contract.skill_id, f"invariant {name}")
            try:
                count = await count_violations(contract, database_of(resources), invariant)
            except EffectError as error:
                checks.append(check("failed", str(error)))
                continue
            rows = counted(count, "row")
            message = f"the invariant {name} selects {rows}"
            found = spec.diagnostic("invariant-broken", message, invariant.pointer)
            checks.append(check("drifted", rows, [(found, None)]) if count else check("fits", rows))
    return checks


def _finished(
    spec: Spec, subject: str, findings: list[tuple[Diagnostic, Change | None]]
) -> DriftCheck:
    status: Status = "drifted" if any_fails(found for found, _ in findings) else "fits"
    return DriftCheck(spec.contract.skill_id, subject, status, findings=findings)
