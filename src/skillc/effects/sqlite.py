"""The SQLite driver. Each connection works on a thread of its own."""

import asyncio
import math
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import TypeVar

from skillc.effects.port import (
    ConstraintViolation,
    DatabaseError,
    DatabaseUnavailable,
    QueryTimeout,
)
from skillc.effects.queries import DeclaredQuery, Kind, Result, Row
from skillc.jsonvalue import Json, dumps
from skillc.sql import preparation_error

T = TypeVar("T")

BUSY_SECONDS = 5
_CONSTRAINTS = {
    "UNIQUE": "unique",
    "PRIMARYKEY": "unique",
    "ROWID": "unique",
    "FOREIGNKEY": "foreign_key",
    "NOTNULL": "not_null",
    "CHECK": "check",
}
_OUTAGES = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_CANTOPEN", "SQLITE_IOERR", "SQLITE_FULL")
# Other messages can quote values.
_ABOUT_THE_SCHEMA = ("no such table", "no such column", "no such function", "table ")
_DATA_ACTIONS = frozenset(
    {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
    | {sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE}
    | {sqlite3.SQLITE_TRANSACTION, sqlite3.SQLITE_SAVEPOINT}
)


class SqliteConnection:
    def __init__(self, path: Path, writes: bool) -> None:
        self._path, self._writes = path, writes
        self._thread = ThreadPoolExecutor(1, "skillc-sqlite")
        self._opened: sqlite3.Connection | None = None
        self._deadline = math.inf
        self._is_closing = False
        self._began = _now()

    async def begin(self, writes: bool) -> None:
        self._began = _now()
        await self.control("BEGIN IMMEDIATE" if writes else "BEGIN")

    async def control(self, sql: str) -> None:
        await self._call("the transaction", lambda database: database.execute(sql).close())

    async def check(self, query: DeclaredQuery) -> None:
        def explain(database: sqlite3.Connection) -> None:
            if problem := preparation_error(database, query.statement.text()):
                raise DatabaseError(f"query {query.name}: {problem}")

        await self._call(f"query {query.name}", explain)

    async def execute(self, query: DeclaredQuery, values: dict[str, Json]) -> Result:
        bound = {name: _bound(value, query.kinds[name]) for name, value in values.items()}

        def run(database: sqlite3.Connection) -> Result:
            self._deadline = time.monotonic() + query.seconds
            try:
                with closing(database.execute(query.statement.text(), bound)) as cursor:
                    return _result(cursor, query)
            finally:
                self._deadline = math.inf

        return await self._call(f"query {query.name}", run)

    async def aclose(self) -> None:
        self._is_closing = True
        await asyncio.wrap_future(self._thread.submit(self._close))
        self._thread.shutdown(wait=False)

    async def _call(self, subject: str, work: Callable[[sqlite3.Connection], T]) -> T:
        try:
            return await asyncio.wrap_future(self._thread.submit(lambda: work(self._open())))
        except (sqlite3.Error, OverflowError) as error:
            raise _translated(subject, error) from None

    def _open(self) -> sqlite3.Connection:
        if self._opened is None:
            self._opened = database = connect(self._path, lambda: self._began)
            database.execute(f"PRAGMA query_only = {int(not self._writes)}")
            database.set_authorizer(_authorise)
            database.set_progress_handler(self._must_stop, 10_000)
        return self._opened

    def _must_stop(self) -> bool:
        return self._is_closing or time.monotonic() > self._deadline

    def _close(self) -> None:
        if self._opened is not None:
            self._opened.close()


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def connect(path: Path, now: Callable[[], str] = _now) -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?mode=rw"
    database = sqlite3.connect(uri, BUSY_SECONDS, isolation_level=None, uri=True)
    # As on PostgreSQL.
    database.execute("PRAGMA foreign_keys = ON")
    database.execute("PRAGMA case_sensitive_like = ON")
    # SQLite's own has a space in place of the T, and so sorts before every bound time of its day.
    database.create_function("current_timestamp", 0, now)
    return database


def run_undeclared(path: Path, sql: str, params: dict[str, object]) -> list[dict[str, object]]:
    with closing(connect(path)) as database:
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute(sql, params)]


def _authorise(action: int, *_: str | None) -> int:
    return sqlite3.SQLITE_OK if action in _DATA_ACTIONS else sqlite3.SQLITE_DENY


def _bound(value: Json, kind: Kind) -> object:
    if isinstance(value, dict | list):
        return dumps(value)
    is_real = isinstance(value, Decimal) or (kind == "number" and value is not None)
    return float(Decimal(value)) if is_real else value


def _result(cursor: sqlite3.Cursor, query: DeclaredQuery) -> Result:
    if cursor.description is None:
        if query.returns:
            raise DatabaseError(f"query {query.name} declares rows but gives none")
        # Python's rowcount misses statements that start with WITH.
        return Result([], cursor.execute("SELECT changes()").fetchone()[0])
    if query.returns is None:
        return Result([], sum(1 for _ in cursor))
    names = [column[0] for column in cursor.description]
    fetched = cursor.fetchmany(query.max_rows + 1)
    rows: list[Row] = [dict(zip(names, row, strict=True)) for row in fetched]
    return Result(rows, len(rows))


def _translated(subject: str, error: Exception) -> DatabaseError:
    code: str = getattr(error, "sqlite_errorname", None) or type(error).__name__
    if code.startswith("SQLITE_CONSTRAINT"):
        kind = _CONSTRAINTS.get(code.rpartition("_")[2], "other")
        return ConstraintViolation(f"{subject}: {code if kind == 'other' else error}", kind)
    if code == "SQLITE_INTERRUPT":
        return QueryTimeout(f"{subject} took too long")
    if code.startswith(_OUTAGES):
        return DatabaseUnavailable(f"{subject}: the database is unavailable ({code})")
    is_harmless = str(error).startswith(_ABOUT_THE_SCHEMA)
    return DatabaseError(f"{subject} failed: {error if is_harmless else code}")
