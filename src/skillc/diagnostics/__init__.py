"""The one form in which every command reports a finding."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Literal

from skillc.errors import Refusal

Severity = Literal["error", "warning", "note"]

_MOST_LISTED = 3


@dataclass(frozen=True, order=True)
class Location:
    path: str
    """Relative to the project, with forward slashes."""
    line: int = 1
    column: int = 1

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.column}"


@dataclass(frozen=True)
class Diagnostic:
    rule: str
    message: str
    location: Location | None = None
    severity: Severity = "error"
    hint: str = ""
    skill: str = ""
    excerpt: str = ""
    """The source line at `location`. Left empty where the line may hold a secret."""
    waiver: str = ""
    """The reason given for accepting this finding. A waived finding fails nothing."""

    @property
    def fails(self) -> bool:
        return self.severity == "error" and not self.waiver


class Findings(Refusal):
    """Stops work on something that has at least one failing diagnostic."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = in_order(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "; ".join(f"{found.location}: {found.message}" for found in self.diagnostics)


def in_order(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Without repeats, by place."""
    return sorted(dict.fromkeys(diagnostics), key=lambda found: found.location or Location(""))


def summarise(diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    """For a terminal: nothing that is waived, and of a rule's many warnings only the first."""
    shown = [each for each in in_order(diagnostics) if not each.waiver]
    counts = Counter((each.skill, each.rule) for each in shown if each.severity == "warning")
    summary, told = [], set()
    for each in shown:
        group = each.skill, each.rule
        if each.severity != "warning" or counts[group] <= _MOST_LISTED:
            summary.append(each)
        elif group not in told:
            told.add(group)
            more = f"and {counts[group] - 1:,} more, which `skillc lint --all` lists"
            summary.append(replace(each, message=f"{each.message} ({more})"))
    return summary


def any_fails(diagnostics: Iterable[Diagnostic]) -> bool:
    return any(found.fails for found in diagnostics)


def suggestion(unknown: str, known: Iterable[str]) -> str:
    """A question that names the closest known word, or else the list of them."""
    choices = sorted(known)
    if close := get_close_matches(unknown, choices, n=1):
        return f"did you mean {close[0]!r}?"
    return f"choose from {', '.join(choices)}" if choices else "there are none to choose from"
