"""What `skillc lint` and `skillc generate` find in a spec that loads."""

from collections.abc import Iterator
from dataclasses import replace

from skillc.diagnostics import Diagnostic, Severity, in_order, suggestion
from skillc.errors import SkillcError
from skillc.project import Project
from skillc.rules.changes.catalogue import SKILL_REMOVED
from skillc.rules.lint import bounds, combinations, examples, operations, queries, surprises
from skillc.rules.lint.waivers import UNKNOWN, UNUSED, Waivers
from skillc.rules.record import Finding, LintRule, Rule
from skillc.spec.model import Spec

RULES: tuple[Rule, ...] = (
    *operations.RULES,
    *bounds.RULES,
    *examples.RULES,
    *surprises.RULES,
    *combinations.RULES,
    *queries.RULES,
    UNKNOWN,
    UNUSED,
)


def lint(project: Project, spec: Spec, *, strict: bool = False) -> list[Diagnostic]:
    """Every finding, waived ones included. `strict` treats the skill as if it were."""
    known = [rule.id for rule in RULES]
    for rule_id in project.rules:
        if rule_id not in (settable := [*known, SKILL_REMOVED.id]):
            fault = f"there is no rule {rule_id!r}; {suggestion(rule_id, settable)}"
            raise SkillcError(f"pyproject.toml, [tool.skillc.rules]: {fault}")
    levels = {rule.id: _level(project, rule, strict or spec.contract.strict) for rule in RULES}
    running = [rule for rule in RULES if isinstance(rule, LintRule) and levels[rule.id]]
    waivers = Waivers(spec)

    def findings() -> Iterator[tuple[Rule, Finding]]:
        yield from ((rule, each) for rule in running for each in dict.fromkeys(rule.check(spec)))
        yield from waivers.findings(known, [rule.id for rule in running])

    return in_order(
        replace(
            spec.diagnostic(rule.id, message, at, level, hint or rule.hint),
            waiver=waivers.reason(rule.id, at),
        )
        for rule, (at, message, hint) in findings()
        if (level := levels[rule.id])
    )


def _level(project: Project, rule: Rule, strict: bool) -> Severity | None:
    is_relaxed = isinstance(rule, LintRule) and rule.strictness and not strict
    levels: dict[str, Severity | None] = {"error": "error", "warning": "warning", "off": None}
    return levels.get(project.rules.get(rule.id, ""), "warning" if is_relaxed else rule.severity)
