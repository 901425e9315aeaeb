"""What `skillc lint` and `skillc generate` find in a spec that loads."""

from collections.abc import Iterator
from dataclasses import replace

from skillc.compiler.diff.rules import SKILL_REMOVED
from skillc.compiler.lint import effects, examples, operations, pitfalls, strictness
from skillc.compiler.lint.waivers import UNKNOWN, UNUSED, Waivers
from skillc.compiler.lint_rule import IgnoredExtension, LintRule
from skillc.compiler.spec.files import Finding
from skillc.compiler.spec.model import Spec
from skillc.core.contract.kinds import KINDS
from skillc.core.diagnostics import Diagnostic, Rule, Severity, in_order, suggestion
from skillc.core.errors import SkillcError
from skillc.core.project import Project

RULES: tuple[Rule, ...] = (
    *operations.RULES,
    *strictness.RULES,
    *examples.RULES,
    *pitfalls.RULES,
    *(
        rule
        for kind in KINDS.values()
        if kind.has("compiler.lint")
        for rule in kind.load("compiler.lint", "RULES")
    ),
    *effects.RULES,
    UNKNOWN,
    UNUSED,
)


def lint(
    project: Project, spec: Spec, *, strict: bool = False, quick: bool = False
) -> list[Diagnostic]:
    """Every finding, waived ones included. `strict` treats the skill as if it were.

    `quick` leaves out the slow rules.
    """
    known = [rule.id for rule in RULES]
    for rule_id in project.rules:
        if rule_id not in (settable := [*known, SKILL_REMOVED.id]):
            error = f"there is no rule {rule_id!r}; {suggestion(rule_id, settable)}"
            raise SkillcError(f"pyproject.toml, [tool.skillc.rules]: {error}")
    strict = strict or spec.contract.strict
    running = [
        rule
        for rule in RULES
        if isinstance(rule, LintRule)
        and _level(project, rule, strict)
        and not (quick and rule.slow)
    ]
    waivers = Waivers(spec)

    def findings() -> Iterator[tuple[Rule, Finding]]:
        yield from (
            (rule, finding) for rule in running for finding in dict.fromkeys(rule.check(spec))
        )
        yield from waivers.findings(known, [rule.id for rule in running])

    return in_order(
        replace(
            spec.diagnostic(rule.id, found.message, found.pointer, level, found.hint or rule.hint),
            waiver=waivers.reason(rule.id, found.pointer),
        )
        for rule, found in findings()
        if (level := _level(project, rule, strict, found))
    )


def _level(
    project: Project, rule: Rule, strict: bool, found: Finding | None = None
) -> Severity | None:
    default = rule.severity
    if isinstance(found, IgnoredExtension) or (isinstance(rule, LintRule) and rule.strictness):
        default = "error" if strict else "warning"
    levels: dict[str, Severity | None] = {"error": "error", "warning": "warning", "off": None}
    return levels.get(project.rules.get(rule.id, ""), default)
