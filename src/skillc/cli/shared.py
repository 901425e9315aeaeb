"""Arguments and output that several commands have in common."""

import sys
from collections.abc import Sequence
from contextvars import ContextVar
from enum import StrEnum
from typing import Annotated

import typer

from skillc.diagnostics import PRINTERS, Diagnostic, DiagnosticError, as_records, as_text, in_order
from skillc.errors import SkillcError
from skillc.jsonvalue import Json, dumps

# The groups in `skillc --help`.
ARCHITECTS = "Architects"
DEVELOPERS = "Developers"
CI = "CI"
OPERATORS = "Operators"
AGENTS = "Agents"


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


class FindingsFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    GITHUB = "github"
    SARIF = "sarif"


_chosen_format: ContextVar[str] = ContextVar("format", default="text")


def _remember_format(chosen: str) -> str:
    _chosen_format.set(chosen)
    return chosen


_FORMAT = typer.Option("--format", help="How to print the result.", callback=_remember_format)

SkillIds = Annotated[
    list[str] | None,
    typer.Argument(metavar="[ID]...", help="Default: every skill.", show_default=False),
]
FormatOption = Annotated[Format, _FORMAT]
FindingsFormatOption = Annotated[FindingsFormat, _FORMAT]


def print_json(value: Json) -> None:
    print(dumps(value, indent=2))


def print_findings(diagnostics: Sequence[Diagnostic], output: str = "text") -> None:
    if printed := PRINTERS[output](in_order(diagnostics)):
        print(printed)


def report_failure(error: SkillcError) -> None:
    """Says why a command stopped: on standard error, and as JSON where that was asked for."""
    diagnostics = error.diagnostics if isinstance(error, DiagnosticError) else []
    print(as_text(diagnostics) or f"skillc: {error}", file=sys.stderr)
    if _chosen_format.get() == "json":
        print_json({"error": str(error), "diagnostics": as_records(diagnostics)})
