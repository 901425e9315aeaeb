"""What the commands that work on the registry have in common."""

import getpass
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from skillc.diagnostics import printable
from skillc.errors import SkillcError

if TYPE_CHECKING:
    from skillc.registry.connection import Registry

SkillId = Annotated[str, typer.Argument(metavar="ID", show_default=False)]
Version = Annotated[int, typer.Argument(metavar="VERSION", show_default=False)]
ByOption = Annotated[
    str | None,
    typer.Option("--by", metavar="NAME", help="For the history. Default: your login name."),
]
NoteOption = Annotated[
    str | None, typer.Option("--note", metavar="TEXT", help="A reason, for the history.")
]

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def registry_url() -> str:
    from skillc.registry.location import database_url

    return database_url(os.environ)


def registry(*, create: bool = False) -> "AbstractContextManager[Registry]":
    from skillc.registry.location import opened

    return opened(registry_url(), create=create)


@contextmanager
def empty_without_registry() -> Iterator[None]:
    """For commands that only list: they create no tables, and finding none is no failure."""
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


def moment(option: str, text: str, *, ahead: bool = False) -> datetime:
    """An ISO 8601 time (UTC unless it says otherwise), or a span such as 90d from now."""
    try:
        if span := re.fullmatch(r"([0-9]+)([smhdw])", text):
            length = timedelta(**{_UNITS[span[2]]: int(span[1])})
            return datetime.now(UTC) + (length if ahead else -length)
        given = datetime.fromisoformat(text)
        return given.replace(tzinfo=given.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise SkillcError(
            f"{option} takes a time such as 2026-01-31 or 2026-01-31T09:30:00Z, "
            f"or a span such as 30s, 15m, 12h, 90d or 2w, not {text!r}"
        ) from None


class Table:
    """Plain columns, which widen as later rows need."""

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
