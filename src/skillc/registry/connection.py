"""What the registry asks of a database, the same for SQLite and PostgreSQL.

Statements use `?`. In rows, JSON is text and a time is the text that `timestamp` gives.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from skillc.errors import SkillcError
from skillc.formats.registry import storable

Row = dict[str, Any]

MAX_VERSION = 2**31 - 1

_MAX_PARAMETERS = 500


class RegistryUnavailable(SkillcError):
    """The database cannot be reached or used. The message holds no password."""


class ConnectionLost(RegistryUnavailable):
    """A new connection may well work."""


class Connection(ABC):
    """Commits each statement unless it is inside `transaction`. For one thread at a time."""

    dialect: str
    place: str
    """Names the database in messages."""

    @abstractmethod
    def rows(self, sql: str, *values: object) -> list[Row]:
        """Raises Refusal for what the registry's own rules forbid, or RegistryUnavailable."""

    @abstractmethod
    def script(self, sql: str) -> None: ...

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    @abstractmethod
    def now(self) -> datetime:
        """By the clock that fills the tables' times."""

    @abstractmethod
    def abort(self) -> None:
        """Makes the running statement fail. For another thread to call."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _begin(self) -> None:
        """Starts a transaction that no other change to the versions runs beside."""

    @abstractmethod
    def _sign(self, actor: str | None, note: str | None) -> None:
        """Sets what the history says of this transaction's changes."""

    def value(self, sql: str, *values: object) -> Any:
        """The first column of the first row, or None."""
        return next((next(iter(row.values())) for row in self.rows(sql, *values)), None)

    def rows_among(self, select: str, column: str, values: Sequence[object]) -> Iterator[Row]:
        """The rows whose `column` is one of any number of values."""
        for start in range(0, len(values), _MAX_PARAMETERS):
            some = values[start : start + _MAX_PARAMETERS]
            yield from self.rows(
                f"{select} WHERE {column} IN ({', '.join('?' * len(some))})", *some
            )

    @contextmanager
    def transaction(self, actor: str | None = None, note: str | None = None) -> Iterator[None]:
        try:
            self._begin()
            if actor:
                self._sign(storable(actor), note and storable(note))
            yield
            if actor:
                self._sign(None, None)
            self.rows("COMMIT")
        except BaseException:
            with suppress(SkillcError):
                self.rows("ROLLBACK")
            raise


def timestamp(moment: datetime) -> str:
    """In UTC and of fixed width, so that SQLite can compare it as text."""
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
