"""The one form in which every command reports a finding."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Literal
from urllib.parse import quote

from skillc.errors import RefusedError
from skillc.jsonvalue import Json, dumps

Severity = Literal["error", "warning", "note"]

_MAX_LISTED = 3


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


class DiagnosticError(RefusedError):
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
        if each.severity != "warning" or counts[group] <= _MAX_LISTED:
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


@dataclass(frozen=True)
class Rule:
    id: str
    """Stable, in lower case with hyphens: settings and waivers name it."""
    reason: str
    hint: str
    severity: Severity = "error"


_EXCERPT_WIDTH = 100


def printable(text: str) -> str:
    """Keeps text from a spec or a log from steering the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def as_text(diagnostics: Sequence[Diagnostic]) -> str:
    return "\n".join(line for found in diagnostics for line in _text_lines(found))


def as_records(diagnostics: Sequence[Diagnostic]) -> list[Json]:
    return [
        {
            "rule": found.rule,
            "severity": found.severity,
            "message": found.message,
            "skill": found.skill or None,
            "file": found.location and found.location.path,
            "line": found.location and found.location.line,
            "column": found.location and found.location.column,
            "hint": found.hint or None,
            "waiver": found.waiver or None,
        }
        for found in diagnostics
    ]


def as_json(diagnostics: Sequence[Diagnostic]) -> str:
    return dumps({"diagnostics": as_records(diagnostics)}, indent=2)


def as_github(diagnostics: Sequence[Diagnostic]) -> str:
    return "\n".join(map(_annotation, diagnostics))


def as_sarif(diagnostics: Sequence[Diagnostic]) -> str:
    rules = [{"id": rule} for rule in sorted({found.rule for found in diagnostics})]
    run = {
        "tool": {"driver": {"name": "skillc", "rules": rules}},
        "results": [_sarif_result(found) for found in diagnostics],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2)


PRINTERS: dict[str, Callable[[Sequence[Diagnostic]], str]] = {
    "text": as_text,
    "json": as_json,
    "github": as_github,
    "sarif": as_sarif,
}


def _text_lines(found: Diagnostic) -> list[str]:
    place = found.location or found.skill
    level = "waived" if found.waiver else found.severity
    lines = [f"{f'{place}: ' if place else ''}{level}: {found.message} [{found.rule}]"]
    if found.excerpt and found.location:
        column = found.location.column - 1
        start = max(0, column - _EXCERPT_WIDTH // 2) if len(found.excerpt) > _EXCERPT_WIDTH else 0
        shown = found.excerpt[start : start + _EXCERPT_WIDTH]
        number = str(found.location.line)
        indent = len(printable(shown[: column - start]))
        lines += [f"  {number} | {shown}", f"  {' ' * len(number)} | {' ' * indent}^"]
    if found.waiver:
        lines.append(f"  reason: {found.waiver}")
    elif found.hint:
        lines.append(f"  hint: {found.hint}")
    return [printable(line) for line in lines]


def _with_hint(found: Diagnostic) -> str:
    advice = f"Waived: {found.waiver}" if found.waiver else found.hint
    return f"{found.message}\n{advice}" if advice else found.message


def _annotation(found: Diagnostic) -> str:
    def escaped(text: object, special: str) -> str:
        return "".join(quote(c) if c in special else c for c in str(text))

    properties: dict[str, object] = {"title": found.rule}
    if place := found.location:
        properties = {"file": place.path, "line": place.line, "col": place.column} | properties
    listed = ",".join(key + "=" + escaped(value, "%\r\n:,") for key, value in properties.items())
    level = "notice" if found.waiver or found.severity == "note" else found.severity
    return f"::{level} {listed}::" + escaped(_with_hint(found), "%\r\n")


def _sarif_result(found: Diagnostic) -> Json:
    result: Json = {
        "ruleId": found.rule,
        "level": found.severity,
        "message": {"text": _with_hint(found)},
    }
    if place := found.location:
        region = {"startLine": place.line, "startColumn": place.column}
        physical = {"artifactLocation": {"uri": quote(place.path)}, "region": region}
        result["locations"] = [{"physicalLocation": physical}]
    if found.waiver:
        result["suppressions"] = [{"kind": "inSource", "justification": found.waiver}]
    return result


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
