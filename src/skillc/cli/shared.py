"""Arguments and output that several commands have in common."""

import getpass
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skillc.core.diagnostics import (
    PRINTERS,
    Diagnostic,
    DiagnosticError,
    as_records,
    as_text,
    in_order,
    printable,
)
from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import Json, dumps

if TYPE_CHECKING:
    from skillc.core.project import Project
    from skillc.registry.connection import Registry

# These are the groups in `skillc --help`.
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
ClaimsOption = Annotated[
    list[str] | None,
    typer.Option("--claim", metavar="NAME=VALUE", help="A claim in ctx.claims. May be repeated."),
]


def find_project(start: Path | None = None) -> "Project":
    from skillc.core.project import Project

    return Project.find(start)


def print_json(value: Json) -> None:
    print(dumps(value, indent=2))


def print_findings(diagnostics: Sequence[Diagnostic], output: str = "text") -> None:
    if printed := PRINTERS[output](in_order(diagnostics)):
        print(printed)


def report_failure(error: SkillcError) -> None:
    """Prints why a command stopped to standard error, and also as JSON with `--format json`."""
    diagnostics = error.diagnostics if isinstance(error, DiagnosticError) else []
    print(as_text(diagnostics) or f"skillc: {error}", file=sys.stderr)
    if _chosen_format.get() == "json":
        print_json({"error": str(error), "diagnostics": as_records(diagnostics)})


SkillId = Annotated[str, typer.Argument(metavar="ID", show_default=False)]
Version = Annotated[int, typer.Argument(metavar="VERSION", show_default=False)]
ByOption = Annotated[
    str | None,
    typer.Option("--by", metavar="NAME", help="For the history. Default: your login name."),
]
NoteOption = Annotated[
    str | None, typer.Option("--note", metavar="TEXT", help="A reason, for the history.")
]


def registry_url() -> str:
    from skillc.registry.location import database_url

    return database_url(os.environ)


def registry(*, create: bool = False) -> "AbstractContextManager[Registry]":
    from skillc.registry.location import opened

    return opened(registry_url(), create=create)


@contextmanager
def empty_without_registry() -> Iterator[None]:
    """Lets a command that only lists print a note, instead of failing, if there is no registry."""
    from skillc.registry.location import NoRegistry

    try:
        yield
    except NoRegistry as error:
        note(str(error))


def actor(by: str | None) -> str:
    from skillc.registry.keys import check_name

    if by is not None:
        check_name("--by", by)
        return by.strip()
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "unknown"


def note(text: str) -> None:
    print(f"skillc: {printable(text)}", file=sys.stderr)


def parse_claims(pairs: Iterable[str] | None) -> dict[str, str]:
    claims: dict[str, str] = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not (equals and name and name == name.strip() and pair.isprintable()):
            raise SkillcError(f"--claim takes NAME=VALUE, such as tenant=acme, not {pair!r}")
        if name in claims:
            raise SkillcError(f"--claim {name} is given twice")
        claims[name] = value
    return claims


class Table:
    """Prints plain columns, which widen as later rows need."""

    def __init__(self, *titles: str, indent: str = "") -> None:
        self._titles: list[Sequence[object]] = [titles]
        self._widths = [0] * len(titles)
        self._indent = indent

    def print(self, rows: Iterable[Sequence[object]]) -> None:
        if not (listed := list(rows)):
            return
        lines = [
            ["-" if cell in (None, "") else printable(str(cell)) for cell in row]
            for row in (*self._titles, *listed)
        ]
        self._titles = []
        for line in lines:
            self._widths = list(map(max, self._widths, map(len, line)))
        for line in lines:
            print(self._indent + "  ".join(map(str.ljust, line, self._widths)).rstrip())
