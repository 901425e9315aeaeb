"""A database connection with the registry's conventions, the same on SQLite and PostgreSQL."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any, TypeVar

from skillc.core.errors import RefusedError, SkillcError
from skillc.core.formats.registry import storable
from skillc.runtime.db import describe
from skillc.runtime.db.connection import Connection, Row, SqlError

T = TypeVar("T")

MAX_VERSION = 2**31 - 1

_MAX_PARAMETERS = 500
_TRIGGER_PREFIX = "skillc: "


class RegistryUnavailable(SkillcError):
    """The database cannot be reached or used. The message holds no password."""


class Registry:
    """Commits each statement unless it is inside `transaction`.

    Statements use `?`. In rows, JSON is text and a time is the text that `timestamp` gives. Methods
    raise RefusedError for what the registry's triggers forbid, and otherwise RegistryUnavailable.
    """

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._is_postgres = connection.dialect == "postgres"

    @property
    def address(self) -> str:
        """Names the database in messages."""
        return str(describe(self.connection.url))

    def rows(self, sql: str, *values: object) -> list[Row]:
        bound = [storable(value) if isinstance(value, str) else value for value in values]
        rows = self.raw_rows(sql, *bound)
        return list(map(_with_text_times, rows)) if self._is_postgres else rows

    def raw_rows(self, sql: str, *values: object) -> list[Row]:
        """Faster than `rows`, for storable values and a result that has no times."""
        return self._run(self.connection.execute, sql, *values)

    def value(self, sql: str, *values: object) -> Any:
        """The first column of the first row, or None."""
        return next((next(iter(row.values())) for row in self.rows(sql, *values)), None)

    def rows_among(self, select: str, column: str, values: Sequence[object]) -> Iterator[Row]:
        """The rows whose `column` is in `values`, however many those are."""
        for start in range(0, len(values), _MAX_PARAMETERS):
            chunk = values[start : start + _MAX_PARAMETERS]
            marks = ", ".join("?" * len(chunk))
            yield from self.rows(f"{select} WHERE {column} IN ({marks})", *chunk)

    def execute_with_timeout(self, sql: str, *values: object) -> None:
        self._run(self.connection.execute_with_timeout, sql, *values)

    def commit_kept(self) -> None:
        self._run(self.connection.commit_kept)

    def script(self, sql: str) -> None:
        self._run(self.connection.script, sql)

    def has_table(self, name: str) -> bool:
        # The cache of `to_regclass` can miss a table that was made while we waited for the lock.
        sql = (
            "SELECT 1 FROM pg_tables "
            "WHERE tablename = ? AND schemaname = ANY (current_schemas(false))"
            if self._is_postgres
            else "SELECT 1 FROM sqlite_master WHERE name = ?"
        )
        return bool(self.rows(sql, name))

    def now(self) -> datetime:
        """The current time, by the clock that sets the times in the tables."""
        if self._is_postgres:
            return datetime.fromisoformat(self.value("SELECT statement_timestamp()"))
        return datetime.now(UTC)

    @contextmanager
    def transaction(self, actor: str | None = None, note: str | None = None) -> Iterator[None]:
        """Locks out other changes to the versions. The history records `actor` and `note`."""
        try:
            self._begin()
            if actor:
                self._set_author(actor, note)
            yield
            if actor:
                self._set_author(None, None)
            self._run(self.connection.commit)
        except BaseException:
            with suppress(SkillcError):
                self.rows("ROLLBACK")
            raise

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Reads one state of the registry, whatever is written meanwhile."""
        mode = " ISOLATION LEVEL REPEATABLE READ READ ONLY" if self._is_postgres else ""
        self.rows(f"BEGIN{mode}")
        try:
            yield
        finally:
            with suppress(SkillcError):
                self.rows("ROLLBACK")

    def close(self) -> None:
        self.connection.close()

    def _begin(self) -> None:
        if self._is_postgres:
            self.script(
                "BEGIN ISOLATION LEVEL READ COMMITTED; "
                f"SET LOCAL statement_timeout = {int(self.connection.timeout * 1000)}; "
                "SELECT pg_advisory_xact_lock(hashtext('skillc'))"
            )
        else:
            self.raw_rows("BEGIN IMMEDIATE")

    def _set_author(self, actor: str | None, note: str | None) -> None:
        """Tells the history's triggers who makes the changes in this transaction."""
        if self._is_postgres:
            self.rows(
                "SELECT set_config('skillc.actor', ?, true), set_config('skillc.note', ?, true)",
                actor or "",
                note or "",
            )
        else:
            self.rows("DELETE FROM skillc_author")
            if actor:
                self.rows("INSERT INTO skillc_author VALUES (?, ?)", actor, note)

    def _run(self, method: Callable[..., T], *arguments: object) -> T:
        """Calls a method of the connection, and turns its SqlError into the registry's errors."""
        try:
            return method(*arguments)
        except SqlError as error:
            if error.detail.startswith(_TRIGGER_PREFIX):
                raise RefusedError(error.detail.removeprefix(_TRIGGER_PREFIX)) from None
            raise RegistryUnavailable(f"the registry in {self.address}: {error.detail}") from None


def timestamp(moment: datetime) -> str:
    """The time in UTC and of fixed width, so that SQLite can compare it as text."""
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _with_text_times(row: Row) -> Row:
    return {
        name: timestamp(value) if isinstance(value, datetime) else value
        for name, value in row.items()
    }
