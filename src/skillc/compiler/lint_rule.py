"""The form that every lint rule has.

It is outside `lint`, because that package imports the rules of each kind of effect.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from skillc.compiler.spec.files import Finding
from skillc.core.diagnostics import Rule, Severity

if TYPE_CHECKING:
    from skillc.compiler.spec.model import Spec


Check = Callable[["Spec"], Iterable[Finding]]


class IgnoredExtension(Finding):
    """One of skillc's extensions has no effect. In a strict skill any rule makes that an error."""


@dataclass(frozen=True, kw_only=True)
class LintRule(Rule):
    check: Check
    strictness: bool = False
    """An error in a strict skill and a warning in any other."""
    slow: bool = False
    """Only `skillc lint` and `skillc check` apply it."""


def lint_rule(
    rule_id: str,
    reason: str,
    hint: str,
    *,
    severity: Severity = "error",
    strictness: bool = False,
    slow: bool = False,
) -> Callable[[Check], LintRule]:
    """Turns the decorated check into its rule."""
    return lambda check: LintRule(
        rule_id, reason, hint, severity, check=check, strictness=strictness, slow=slow
    )
