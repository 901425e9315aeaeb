"""Prints docs/reference/lint-rules.md from the rules."""

from collections.abc import Iterable

from skillc.compiler.lint import RULES
from skillc.compiler.lint_rule import LintRule
from skillc.core.diagnostics import Rule

_PAGE = """\
# Lint rules

<!-- Printed by: python -m skillc.compiler.lint.reference -->

`skillc lint`, `skillc check` and `skillc generate` apply these rules to every spec that loads.
[Specs](specs.md#lint) says how to change a rule's level and how to waive a finding.

## Strictness

Errors in a strict skill, and warnings where `strict` is false.

{strictness}

## Errors

{error}

## Warnings

{warning}
"""


def reference_page() -> str:
    groups = ("strictness", "error", "warning")
    return _PAGE.format_map(
        {name: _table(r for r in RULES if _group(r) == name) for name in groups}
    )


def _group(rule: Rule) -> str:
    return "strictness" if isinstance(rule, LintRule) and rule.strictness else rule.severity


def _table(rules: Iterable[Rule]) -> str:
    rows = [("Rule", "Why", "What to do"), ("---",) * 3]
    rows += [(f"`{rule.id}`", rule.reason, rule.hint) for rule in rules]
    return "\n".join(
        f"| {' | '.join(cell.replace('|', '&#124;') for cell in row)} |" for row in rows
    )


if __name__ == "__main__":
    print(reference_page(), end="")
