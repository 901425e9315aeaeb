"""The SQLite connection."""

import math
import os
import re
import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar
from weakref import WeakKeyDictionary

from skillc.core.jsonvalue import Json
from skillc.core.sql import preparation_error
from skillc.runtime.db.connection import (
    Column,
    ColumnKind,
    Connection,
    Inspection,
    QueryResult,
    Row,
    Settings,
    SqlError,
    TypedQuery,
)
from skillc.runtime.db.sqlite_types import TypedSql

T = TypeVar("T")

_GROUP_SECONDS = 0.05
_CONSTRAINTS = {
    "UNIQUE": "unique",
    "PRIMARYKEY": "unique",
    "ROWID": "unique",
    "FOREIGNKEY": "foreign_key",
    "NOTNULL": "not_null",
    "CHECK": "check",
}
_OUTAGES = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_CANTOPEN", "SQLITE_IOERR", "SQLITE_FULL")
# These messages name only parts of the schema. Others can quote values.
_SCHEMA_MESSAGES = ("no such table", "no such column", "no such function", "table ")
# SQLite gives a column the affinity of the first of these that its type's name contains.
_AFFINITIES: dict[str, ColumnKind] = {
    "INT": "integer",
    **dict.fromkeys(("CHAR", "CLOB", "TEXT"), "text"),
    **dict.fromkeys(("REAL", "FLOA", "DOUB"), "float"),
}
_DATA_ACTIONS = frozenset(
    {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
    | {sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE}
    | {sqlite3.SQLITE_TRANSACTION, sqlite3.SQLITE_SAVEPOINT}
)
# A view renames the second column called id to id:1.
_REPEAT_SUFFIX = re.compile(r":[0-9]+$")

_prepared: WeakKeyDictionary[TypedQuery, TypedSql] = WeakKeyDictionary()


class SqliteConnection(Connection):
    dialect = "sqlite"
    _driver_errors = (sqlite3.Error, OverflowError)

    def __init__(
        self,
        url: str,
        path: Path,
        timeout: float,
        create: bool,
        text_factory: Callable[[bytes], str] = str,
    ) -> None:
        super().__init__(url, timeout)
        self._path = path
        self._deadline = self._group_deadline = math.inf
        self._began: float | None = None
        try:
            if create:
                path.parent.mkdir(parents=True, exist_ok=True)
            with ExitStack() as on_failure:
                self._raw = sqlite3.connect(
                    self._uri(create),
                    timeout,
                    isolation_level=None,
                    check_same_thread=False,
                    uri=True,
                )
                on_failure.callback(self._raw.close)
                self._raw.text_factory = text_factory
                self._configure(create)
                on_failure.pop_all()
        except (OSError, sqlite3.Error) as error:
            message = f"cannot open the database ({_code(error)})"
            raise SqlError("connect", message, str(error)) from None

    @property
    def in_transaction(self) -> bool:
        return self._raw.in_transaction

    def execute(self, sql: str, *values: object) -> list[Row]:
        with self._statement():
            return list(map(dict, self._raw.execute(sql, values)))

    def script(self, sql: str) -> None:
        # `executescript` would commit the open transaction first.
        statement = ""
        for line in sql.splitlines(keepends=True):
            statement += line
            if sqlite3.complete_statement(statement):
                self.execute(statement)
                statement = ""

    def execute_raw(self, sql: str, params: Mapping[str, object]) -> list[Row]:
        return list(map(dict, self._raw.execute(sql, params)))

    def restrict(self, *, writes: bool, portable: bool) -> None:
        self.execute(f"PRAGMA query_only = {int(not writes)}")
        self.set_authorizer(_allow_only_data)
        self._raw.set_progress_handler(self._must_stop, 10_000)

    def set_authorizer(self, authorizer: Callable[..., int]) -> None:
        self._raw.set_authorizer(authorizer)

    def begin(self, writes: bool, seconds: float | None = None, settings: Settings = None) -> None:
        self._began = time.time()
        self.execute("BEGIN IMMEDIATE" if writes else "BEGIN")

    def commit(self, savepoint: str | None = None) -> None:
        if savepoint or not self.in_transaction:
            return super().commit(savepoint)
        # This releases the GIL once, where `execute` would release it 4 times.
        with self._statement():
            return self._raw.commit()

    def commit_together(
        self, works: Sequence[Callable[[Connection], T]], may_commit: Callable[[], bool]
    ) -> list[T]:
        """Runs as many works as fit in a short transaction, and returns their results.

        If one fails or is slow, it commits none. It raises only if the outcome is in doubt.
        """
        results = []
        try:
            self.begin(writes=True)
            self._group_deadline = time.monotonic() + _GROUP_SECONDS
            for work in works:
                self._began = time.time()
                results.append(work(self))
                if time.monotonic() > self._group_deadline - _GROUP_SECONDS / 2:
                    break
        except Exception:  # noqa: BLE001 - it is raised again when that work runs by itself
            results.clear()
        self._group_deadline = math.inf
        try:
            if results and may_commit():
                self.commit()
                return results
        except SqlError as error:
            if error.category != "constraint":  # A deferred foreign key is checked only now.
                raise
        if self.in_transaction:
            self.rollback()
        return []

    def prepare(self, query: TypedQuery) -> None:
        if problem := preparation_error(self._raw, query.statement.text()):
            raise SqlError("invalid", problem)

    def inspect(self, query: TypedQuery) -> Inspection:
        if query.writes and not os.access(self._path, os.W_OK):
            return Inspection(obstacles=[f"{self._path} cannot be written"])
        # Only a view tells its columns' types, and this connection may not create one.
        view = f"CREATE TEMP VIEW skillc_plan AS {query.statement.text(lambda _: 'NULL')}"
        with (
            suppress(sqlite3.Error),  # A statement with RETURNING cannot be a view.
            closing(sqlite3.connect(f"{self._path.as_uri()}?mode=ro", uri=True)) as other,
        ):
            other.execute(view)
            rows = other.execute("SELECT name, type FROM pragma_table_info('skillc_plan')")
            return Inspection(
                [(_REPEAT_SUFFIX.sub("", name), _column(kind)) for name, kind in rows]
            )
        return Inspection()

    def run(self, query: TypedQuery, values: Mapping[str, Json]) -> QueryResult:
        with self._statement():
            if query not in _prepared:
                _prepared[query] = TypedSql(self._raw, query)
            typed = _prepared[query]
            text, bound = typed.bind(values)
            if len(bound) > self._raw.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER):
                raise SqlError("unfit", "a list has more items than SQLite takes")
            self._began = self._began if self.in_transaction else time.time()
            self._deadline = time.monotonic() + query.seconds
            try:
                with closing(self._raw.execute(text, bound)) as cursor:
                    return _result(cursor, query, typed)
            finally:
                self._deadline = math.inf

    def abort(self) -> None:
        self.is_aborted = True
        with suppress(sqlite3.Error):
            self._raw.interrupt()

    def close(self) -> None:
        self._raw.close()

    def _uri(self, create: bool) -> str:
        return f"{self._path.as_uri()}?mode={'rwc' if create else 'rw'}"

    def _configure(self, owns_file: bool) -> None:
        self._raw.row_factory = sqlite3.Row
        if owns_file:
            self._use_write_ahead_log()
            self._raw.execute("PRAGMA synchronous = FULL")
        # These two make SQLite behave like PostgreSQL.
        self._raw.execute("PRAGMA foreign_keys = ON")
        self._raw.execute("PRAGMA case_sensitive_like = ON")
        # The built-in has a space instead of the T, so it sorts before every bound time of its day.
        self._raw.create_function("current_timestamp", 0, lambda: _instant(self._began))

    def _use_write_ahead_log(self) -> None:
        """Retries, because this PRAGMA does not wait when another process is running it too."""
        deadline = time.monotonic() + self.timeout
        while True:
            try:
                self._raw.execute("PRAGMA journal_mode = WAL").fetchall()
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _must_stop(self) -> bool:
        return self.is_aborted or time.monotonic() > min(self._deadline, self._group_deadline)

    def _translate(self, error: Exception) -> SqlError:
        code, detail = _code(error), str(error)
        if code.startswith("SQLITE_CONSTRAINT"):
            kind = _CONSTRAINTS.get(code.rpartition("_")[2], "other")
            return SqlError("constraint", code if kind == "other" else detail, detail, kind)
        if code in ("OverflowError", "SQLITE_TOOBIG"):
            return SqlError("unfit", code, detail)
        if code == "SQLITE_INTERRUPT":
            return SqlError("timeout", code, detail)
        if code.startswith(_OUTAGES):
            return SqlError("unavailable", code, detail)
        return SqlError("failed", detail if detail.startswith(_SCHEMA_MESSAGES) else code, detail)


def _column(sql_type: str) -> Column:
    kinds = (kind for part, kind in _AFFINITIES.items() if part in sql_type.upper())
    return Column(sql_type, next(kinds, "any"), is_stored=bool(sql_type))


def _code(error: Exception) -> str:
    return getattr(error, "sqlite_errorname", None) or type(error).__name__


def _instant(seconds: float | None) -> str:
    return datetime.fromtimestamp(seconds or time.time(), UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _allow_only_data(action: int, subject: str | None, *_: str | None) -> int:
    reads_types = (action, subject) == (sqlite3.SQLITE_PRAGMA, "table_info")
    return sqlite3.SQLITE_OK if action in _DATA_ACTIONS or reads_types else sqlite3.SQLITE_DENY


def _result(cursor: sqlite3.Cursor, query: TypedQuery, typed: TypedSql) -> QueryResult:
    if cursor.description is None:
        if query.returns:
            raise SqlError("invalid", "it declares rows but gives none")
        if cursor.rowcount >= 0:  # It is -1 for a statement that starts with WITH.
            return QueryResult(cursor.rowcount)
        return QueryResult(cursor.execute("SELECT changes()").fetchone()[0])
    if query.returns is None:
        return QueryResult(sum(1 for _ in cursor))
    names = [column[0] for column in cursor.description]
    rows = list(map(list, cursor.fetchmany(query.max_rows + 1)))
    typed.parse_json(names, rows)
    return QueryResult(len(rows), names, rows)
