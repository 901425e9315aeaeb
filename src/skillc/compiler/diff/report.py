"""Compares each skill with its contract at a git base, and checks its version number."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from skillc.compiler.diff import Change, Impact, compare, rules
from skillc.compiler.diff.base import Base, BaseSpecs, base_specs
from skillc.compiler.spec.load import load_spec
from skillc.compiler.spec.model import Spec
from skillc.core.diagnostics import (
    Diagnostic,
    DiagnosticError,
    Location,
    Severity,
    any_fails,
    as_records,
)
from skillc.core.jsonvalue import Json
from skillc.core.project import Project

_VERSION = "/x-skill/version"


@dataclass
class SkillDiff:
    skill_id: str
    old_version: int | None = None
    new_version: int | None = None
    findings: list[tuple[Diagnostic, Change | None]] = field(default_factory=list)
    """The change is None for an error in the spec or in its version."""

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return [diagnostic for diagnostic, _ in self.findings]

    @property
    def summary(self) -> str:
        versions = dict.fromkeys(
            number for number in (self.old_version, self.new_version) if number
        )
        version = f" (version {' to '.join(map(str, versions))})" if versions else ""
        return f"{self.skill_id}{version}: {_counts(self.findings)}"


@dataclass(frozen=True)
class DiffResult:
    base: Base
    skills: list[SkillDiff]

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return [diagnostic for skill in self.skills for diagnostic in skill.diagnostics]

    @property
    def summary(self) -> str:
        findings = [finding for skill in self.skills for finding in skill.findings]
        return f"against {self.base.ref}: {_counts(findings)}"

    def as_json(self) -> Json:
        return {
            "base": {"ref": self.base.ref, "commit": self.base.commit},
            "skills": [
                {
                    "skill": skill.skill_id,
                    "old_version": skill.old_version,
                    "new_version": skill.new_version,
                    "passed": not any_fails(skill.diagnostics),
                }
                for skill in self.skills
            ],
            "diagnostics": [
                finding_record(*finding) for skill in self.skills for finding in skill.findings
            ],
        }


def diff(
    project: Project,
    base: Base,
    ids: Iterable[str] | None = None,
    *,
    load: Callable[[str], Spec] | None = None,
) -> DiffResult:
    """`ids` may name a skill that only the base has. `load` gives a spec from the working tree."""
    load = load or partial(load_spec, project)
    with base_specs(project, base) as earlier:
        old_entries, new_entries = earlier.project.skill_ids(), project.skill_ids()
        wanted = list(dict.fromkeys(ids or sorted({*old_entries, *new_entries})))
        project.select(name for name in wanted if name not in old_entries)
        skills = []
        for skill_id in wanted:
            if skill_id not in new_entries:
                skills.append(_removed(project, earlier, skill_id))
                continue
            try:
                spec = load(skill_id)
            except DiagnosticError as issues:
                skills.append(
                    SkillDiff(skill_id, findings=[(found, None) for found in issues.diagnostics])
                )
            else:
                skills.append(
                    _with_version_check(
                        spec, *_changes(earlier if skill_id in old_entries else None, spec)
                    )
                )
    return DiffResult(base, skills)


def _changes(earlier: BaseSpecs | None, spec: Spec) -> tuple[int | None, list[Change]]:
    """The version at the base, and what has changed since."""
    new = spec.contract
    if earlier is None:
        added = Change(rules.SKILL_ADDED.id, Impact.SAFE, "", f"{new.skill_id} is a new skill", "")
        return None, [added, *compare(None, new)]
    if earlier.has_same_files(spec):
        return new.version, []
    try:
        old = earlier.load(new.skill_id).contract
    except DiagnosticError as issues:
        first = issues.diagnostics[0]
        what = f"the spec at the base does not load ({first.location}: {first.message})"
        unknown = Change(rules.BASE_UNREADABLE.id, Impact.POSSIBLY_BREAKING, "", what, "")
        return earlier.stated_version(new.skill_id), [unknown, *compare(None, new)]
    return old.version, compare(old, new)


def _with_version_check(spec: Spec, old_version: int | None, changes: list[Change]) -> SkillDiff:
    version = spec.contract.version
    result = SkillDiff(spec.contract.skill_id, old_version, version)
    of_breaking: Severity = "warning" if old_version is None or version > old_version else "error"
    for change in changes:
        severity = of_breaking if change.breaks else "note"
        found = spec.diagnostic(change.rule, change.message, change.pointer, severity, change.hint)
        result.findings.append((found, change))
    result.findings.sort(key=lambda finding: finding[0].location or Location(""))
    if old_version is not None:
        result.findings += ((found, None) for found in _version_errors(spec, old_version, changes))
    return result


def _version_errors(spec: Spec, old_version: int, changes: list[Change]) -> Iterator[Diagnostic]:
    version = spec.contract.version
    if version < old_version:
        rule, message = (
            rules.VERSION_LOWERED,
            f"the version went down from {old_version} to {version}",
        )
        yield spec.diagnostic(rule.id, message, _VERSION, hint=rule.hint)
    elif version == old_version and any(change.breaks for change in changes):
        message = f"callers may break, but x-skill.version is still {version}"
        hint = f"undo the change, or set x-skill.version to {version + 1}"
        yield spec.diagnostic(rules.VERSION_NOT_RAISED.id, message, _VERSION, hint=hint)


def _removed(project: Project, earlier: BaseSpecs, skill_id: str) -> SkillDiff:
    rule = rules.SKILL_REMOVED
    what = f"the skill {skill_id} was removed"
    change = Change(rule.id, Impact.BREAKING, "", what, "", "all its callers")
    found = replace(
        change.diagnostic(),
        location=Location(earlier.project.relative(earlier.main_file(skill_id))),
        severity="error" if project.rules.get(rule.id, "error") == "error" else "warning",
        skill=skill_id,
    )
    return SkillDiff(skill_id, earlier.stated_version(skill_id), None, [(found, change)])


def _counts(findings: list[tuple[Diagnostic, Change | None]]) -> str:
    counts = Counter(change.impact for _, change in findings if change)
    words = {Impact.REVIEW: "to review"}
    parts = [
        f"{counts[impact]:,} {words.get(impact, impact)}" for impact in Impact if counts[impact]
    ]
    others = {found.rule for found, change in findings if change is None and found.fails}
    if rules.VERSION_NOT_RAISED.id in others or rules.VERSION_LOWERED.id in others:
        parts.append("needs a higher version")
    if others - {rules.VERSION_NOT_RAISED.id, rules.VERSION_LOWERED.id}:
        parts.append("the spec does not load")
    return ", ".join(parts) or "no changes"


def finding_record(diagnostic: Diagnostic, change: Change | None) -> Json:
    record = as_records([diagnostic])[0] | {"impact": change and change.impact.value}
    return record | {"witness": change.witness.value} if change and change.witness else record
