"""The diagnostic that every command reports, and its text, JSON, GitHub and SARIF formats."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Literal
from urllib.parse import quote

from skillc.core.errors import RefusedError
from skillc.core.jsonvalue import Json, dumps

Severity = Literal["error", "warning", "note"]

_MAX_LISTED = 3
_EXCERPT_WIDTH = 100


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
    """The part of the source line around `location`. Empty where the line may hold a secret."""
    waiver: str = ""
    """The reason given for accepting this finding. A waived finding fails nothing."""
    excerpt_start: int = 0
    """How many characters of the line come before the excerpt."""
    details: str = ""
    """More lines to print below the message, such as a traceback."""

    def with_line(self, line: str) -> "Diagnostic":
        """Keeps only what is printed, since a minified file is one line."""
        column = self.location.column - 1 if self.location else 0
        start = max(0, column - _EXCERPT_WIDTH // 2) if len(line) > _EXCERPT_WIDTH else 0
        return replace(self, excerpt=line[start : start + _EXCERPT_WIDTH], excerpt_start=start)

    @property
    def has_whole_line(self) -> bool:
        return not self.excerpt_start and len(self.excerpt) < _EXCERPT_WIDTH

    @property
    def level(self) -> str:
        """The severity, or `waived`."""
        return "waived" if self.waiver else self.severity

    @property
    def fails(self) -> bool:
        return self.severity == "error" and not self.waiver


class DiagnosticError(RefusedError):
    """Raised with the diagnostics when at least one of them is an error."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = in_order(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "; ".join(
            f"{diagnostic.location}: {diagnostic.message}" for diagnostic in self.diagnostics
        )


def in_order(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Removes duplicates and sorts by location."""
    return sorted(
        dict.fromkeys(diagnostics), key=lambda diagnostic: diagnostic.location or Location("")
    )


def summarise(diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    """Drops waived diagnostics, and folds many warnings of one rule into the first."""
    shown = [diagnostic for diagnostic in in_order(diagnostics) if not diagnostic.waiver]
    counts = Counter(
        (diagnostic.skill, diagnostic.rule)
        for diagnostic in shown
        if diagnostic.severity == "warning"
    )
    summary, folded = [], set()
    for diagnostic in shown:
        group = diagnostic.skill, diagnostic.rule
        if diagnostic.severity != "warning" or counts[group] <= _MAX_LISTED:
            summary.append(diagnostic)
        elif group not in folded:
            folded.add(group)
            more = f"and {counts[group] - 1:,} more, which `skillc lint --all` lists"
            summary.append(replace(diagnostic, message=f"{diagnostic.message} ({more})"))
    return summary


def any_fails(diagnostics: Iterable[Diagnostic]) -> bool:
    return any(diagnostic.fails for diagnostic in diagnostics)


def suggestion(unknown: str, known: Iterable[str]) -> str:
    """Returns a hint that names the closest known word, or else lists them all."""
    choices = sorted(known)
    if close := get_close_matches(unknown, choices, n=1):
        return f"did you mean {close[0]!r}?"
    return f"choose from {', '.join(choices)}" if choices else "there are none to choose from"


@dataclass(frozen=True)
class Rule:
    id: str
    """In lower case with hyphens. It never changes, since settings and waivers use it."""
    reason: str
    hint: str
    severity: Severity = "error"


def printable(text: str) -> str:
    """Escapes control characters, so that text from a spec or a log cannot control a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def printable_lines(text: str) -> str:
    """Like `printable`, but keeps line breaks."""
    return "\n".join(map(printable, text.split("\n")))


def as_text(diagnostics: Sequence[Diagnostic]) -> str:
    return "\n".join(line for diagnostic in diagnostics for line in _text_lines(diagnostic))


def as_records(diagnostics: Sequence[Diagnostic]) -> list[Json]:
    return [
        {
            "rule": diagnostic.rule,
            "severity": diagnostic.severity,
            "message": diagnostic.message,
            "skill": diagnostic.skill or None,
            "file": diagnostic.location and diagnostic.location.path,
            "line": diagnostic.location and diagnostic.location.line,
            "column": diagnostic.location and diagnostic.location.column,
            "hint": diagnostic.hint or None,
            "waiver": diagnostic.waiver or None,
        }
        | ({"details": diagnostic.details} if diagnostic.details else {})
        for diagnostic in diagnostics
    ]


def as_json(diagnostics: Sequence[Diagnostic]) -> str:
    return dumps({"diagnostics": as_records(diagnostics)}, indent=2)


def as_github(diagnostics: Sequence[Diagnostic]) -> str:
    return "\n".join(map(_annotation, diagnostics))


def as_sarif(diagnostics: Sequence[Diagnostic]) -> str:
    rules = [{"id": rule} for rule in sorted({diagnostic.rule for diagnostic in diagnostics})]
    run = {
        "tool": {"driver": {"name": "skillc", "rules": rules}},
        "results": [_sarif_result(diagnostic) for diagnostic in diagnostics],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2)


PRINTERS: dict[str, Callable[[Sequence[Diagnostic]], str]] = {
    "text": as_text,
    "json": as_json,
    "github": as_github,
    "sarif": as_sarif,
}


def _text_lines(diagnostic: Diagnostic) -> list[str]:
    place = diagnostic.location or diagnostic.skill
    prefix = f"{place}: " if place else ""
    lines = [f"{prefix}{diagnostic.level}: {diagnostic.message} [{diagnostic.rule}]"]
    if diagnostic.excerpt and diagnostic.location:
        shown, number = diagnostic.excerpt, str(diagnostic.location.line)
        indent = len(printable(shown[: diagnostic.location.column - 1 - diagnostic.excerpt_start]))
        lines += [f"  {number} | {shown}", f"  {' ' * len(number)} | {' ' * indent}^"]
    lines += (f"  {line}" for line in diagnostic.details.split("\n") if line)
    if diagnostic.waiver:
        lines.append(f"  reason: {diagnostic.waiver}")
    elif diagnostic.hint:
        lines.append(f"  hint: {diagnostic.hint}")
    return [printable(line) for line in lines]


def _with_hint(diagnostic: Diagnostic) -> str:
    advice = f"Waived: {diagnostic.waiver}" if diagnostic.waiver else diagnostic.hint
    return "\n".join(filter(None, (diagnostic.message, diagnostic.details, advice)))


def _annotation(diagnostic: Diagnostic) -> str:
    def escaped(text: object, special: str) -> str:
        return "".join(quote(c) if c in special else c for c in str(text))

    properties: dict[str, object] = {"title": diagnostic.rule}
    if place := diagnostic.location:
        properties = {"file": place.path, "line": place.line, "col": place.column} | properties
    listed = ",".join(key + "=" + escaped(value, "%\r\n:,") for key, value in properties.items())
    level = "notice" if diagnostic.waiver or diagnostic.severity == "note" else diagnostic.severity
    return f"::{level} {listed}::" + escaped(_with_hint(diagnostic), "%\r\n")


def _sarif_result(diagnostic: Diagnostic) -> Json:
    result: Json = {
        "ruleId": diagnostic.rule,
        "level": diagnostic.severity,
        "message": {"text": _with_hint(diagnostic)},
    }
    if place := diagnostic.location:
        region = {"startLine": place.line, "startColumn": place.column}
        physical = {"artifactLocation": {"uri": quote(place.path)}, "region": region}
        result["locations"] = [{"physicalLocation": physical}]
    if diagnostic.waiver:
        result["suppressions"] = [{"kind": "inSource", "justification": diagnostic.waiver}]
    return result


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
