"""The PostgreSQL connection. It keeps no session state, so it works behind a transaction pooler."""

import math
import os
import re
import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from functools import cached_property
from itertools import count, islice
from typing import Any, cast
from weakref import WeakKeyDictionary

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg.rows import dict_row, tuple_row
from psycopg.sql import quote
from psycopg.types.json import set_json_loads

from skillc.core.jsonvalue import Json, MalformedJsonError
from skillc.core.sql import statements
from skillc.runtime.db.connection import (
    Connection,
    Inspection,
    QueryResult,
    Row,
    Settings,
    SqlError,
    TypedQuery,
)
from skillc.runtime.db.postgres_catalog import inspect_statement
from skillc.runtime.db.postgres_statements import StatementTyper, TypedSql
from skillc.runtime.db.postgres_types import VALUE_SETTINGS, SqlTypes

_DEFAULTS = {
    "application_name": "skillc",
    "connect_timeout": 4,
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
_CONSTRAINTS = {"23505": "unique", "23503": "foreign_key", "23502": "not_null", "23514": "check"}
# The SQLSTATEs of a lost connection, a deadlock, a lack of resources and a shutdown.
_OUTAGES = ("08", "40", "53", "57P", "25P03")
# A data exception other than a division by zero, or a value too large for an index.
_UNFIT_VALUE = re.compile(r"22(?!012)...|54000")
# libpq's messages can quote parts of the URL, so only these phrases are passed on.
_CONNECT_REASONS = (
    "password authentication failed",
    "no password supplied",
    "does not exist",
    "Connection refused",
    "timeout expired",
    "resolve host",
    "too many clients",
    "SSL",
)
_CHUNK_ROWS = 500 if psycopg.capabilities.has_stream_chunked() else 1
_CANCEL_SECONDS = 1
_CLAIMS_SETTING = "request.jwt.claims"
# A pooler takes a server connection back only when it sees it outside a transaction.
_KEEP_SERVER = "; BEGIN; SET LOCAL idle_in_transaction_session_timeout = '60s'"


# All connections share this, so a query is prepared once rather than once for each of them.
_prepared: WeakKeyDictionary[TypedQuery, TypedSql] = WeakKeyDictionary()


class PostgresConnection(Connection):
    dialect = "postgres"
    _driver_errors = (psycopg.Error, MalformedJsonError)

    def __init__(self, url: str, timeout: float, json_loads: Callable[[str | bytes], Json]) -> None:
        super().__init__(url, timeout)
        self._is_portable = self._has_server = False
        self._statement_seconds: float | None = None
        self._deferred = ""
        """RELEASE statements, which wait to share the next round trip."""
        self._closing = threading.Lock()
        try:
            options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url)
            options["client_encoding"] = "UTF8"
            self._raw: psycopg.Connection[Row] = psycopg.connect(
                **options,
                autocommit=True,
                prepare_threshold=None,
                cursor_factory=psycopg.RawCursor,
                row_factory=dict_row,
            )
        except psycopg.OperationalError as error:
            reason = next((f" ({text})" for text in _CONNECT_REASONS if text in str(error)), "")
            message = f"cannot connect to the database{reason}"
            raise SqlError("connect", message, _detail(error)) from None
        except (psycopg.Error, ValueError) as error:
            raise SqlError("connect", "the database's URL cannot be read", _detail(error)) from None
        set_json_loads(json_loads, self._raw)

    @property
    def in_transaction(self) -> bool:
        is_idle = self._raw.pgconn.transaction_status == TransactionStatus.IDLE
        return not (is_idle or self._has_server)

    @property
    def is_lost(self) -> bool:
        return self._raw.broken

    @cached_property
    def is_pooled(self) -> bool:
        # A pooler makes up the process id that it gives to a client.
        [row] = self.execute("SELECT pg_backend_pid() AS pid")
        return bool(row["pid"] != self._raw.info.backend_pid)

    def commit_kept(self) -> None:
        if self._has_server or (self.keeps_server and self.is_pooled):
            self.execute_with_timeout("SELECT 1")

    def execute(self, sql: str, *values: object) -> list[Row]:
        if values:
            numbers = count(1)
            sql = re.sub(r"\?", lambda _: f"${next(numbers)}", sql)
        with self._statement():
            return _rows(self._raw.execute(sql.encode(), values or None))

    def execute_with_timeout(self, sql: str, *values: object) -> None:
        # Binding on the client lets both statements go in one message, and so one transaction.
        both = f"{_set_timeout_sql(self.timeout)}; {sql.replace('?', '%s')}"
        keeps_server = self.keeps_server and self.is_pooled
        if keeps_server or self._has_server:
            start = "" if self._has_server else "BEGIN; "
            both = f"{start}{both}; COMMIT{_KEEP_SERVER if keeps_server else ''}"
        with self._statement():
            psycopg.ClientCursor(self._raw).execute(both.encode(), values)
        self._has_server = keeps_server

    def script(self, sql: str) -> None:
        with self._statement():
            self._raw.execute(sql.encode())

    def execute_raw(self, sql: str, params: Mapping[str, object]) -> list[Row]:
        (statement,) = statements(sql.replace("%", "%%"))
        text = statement.text(lambda slot: f"%({slot.name})s")
        return _rows(psycopg.Cursor(self._raw).execute(text.encode(), params))

    def restrict(self, *, writes: bool, portable: bool) -> None:
        # Read-only is set by `begin` for each transaction, since it would be session state here.
        self._is_portable = portable
        self._types = SqlTypes(self._raw)

    def begin(self, writes: bool, seconds: float | None = None, settings: Settings = None) -> None:
        self._statement_seconds, self._deferred = None, ""
        start = "BEGIN" if writes else "BEGIN READ ONLY"
        self._control(f"{start}; {VALUE_SETTINGS}", seconds, settings)

    def savepoint(self, name: str, seconds: float | None = None, settings: Settings = None) -> None:
        self._control(f"SAVEPOINT {name}", seconds, settings)

    def commit(self, savepoint: str | None = None) -> None:
        if savepoint:
            self._deferred += f"RELEASE {savepoint}; "
        else:
            self._control("COMMIT")

    def rollback(self, savepoint: str | None = None) -> None:
        self._statement_seconds = None  # A rollback also undoes SET LOCAL.
        self._control(f"ROLLBACK TO {savepoint}; RELEASE {savepoint}" if savepoint else "ROLLBACK")

    def prepare(self, query: TypedQuery) -> None:
        with self._statement():
            _prepared[query] = StatementTyper(
                self._raw, self._types, query, self._is_portable
            ).typed()

    def inspect(self, query: TypedQuery) -> Inspection:
        prepared = _prepared[query]
        with self._statement():
            return inspect_statement(self._raw, prepared.sql, len(prepared.parameters))

    def run(self, query: TypedQuery, values: Mapping[str, Json]) -> QueryResult:
        if query not in _prepared:
            self.prepare(query)
        prepared = _prepared[query]
        bound = prepared.bind(values)
        with self._statement():
            try:
                return self._result(query, prepared.sql, bound)
            except psycopg.Error as error:
                if bound and _UNFIT_VALUE.fullmatch(error.sqlstate or ""):
                    message = f"{type(error).__name__} {error.sqlstate}"
                    raise SqlError("unfit", message, _detail(error)) from None
                raise

    def abort(self) -> None:
        if not self.is_aborted:
            self.is_aborted = True
            threading.Thread(target=self._interrupt, name="skillc-db-cancel", daemon=True).start()

    def close(self) -> None:
        with self._closing:
            self._raw.close()

    def _interrupt(self) -> None:
        """Asks the server to cancel and free its locks, and shuts the socket in case it hangs."""
        with self._closing:
            with suppress(psycopg.Error):
                self._raw.cancel_safe(timeout=_CANCEL_SECONDS)
            with (
                suppress(OSError, psycopg.Error),
                socket.socket(fileno=os.dup(self._raw.fileno())) as duplicate,
            ):
                duplicate.shutdown(socket.SHUT_RDWR)

    def _control(self, sql: str, seconds: float | None = None, settings: Settings = None) -> None:
        """Sends the deferred statements, `sql`, a new time limit and settings in one round trip."""
        sql, self._deferred = self._deferred + sql, ""
        if seconds is not None and seconds != self._statement_seconds:
            sql += f"; {_set_timeout_sql(seconds)}"
            self._statement_seconds = seconds
        settings = dict(settings or {})
        claims = settings.pop(_CLAIMS_SETTING, None)
        for name, value in settings.items():
            sql += f"; SET LOCAL {name} = {quote(value, self._raw)}"
        self.script(sql)
        if claims:  # SQL text goes into the server's log and statistics, and SET cannot bind.
            self.execute(f"SELECT set_config('{_CLAIMS_SETTING}', ?, true)", claims)

    def _result(self, query: TypedQuery, sql: bytes, bound: list[str | None]) -> QueryResult:
        with self._raw.cursor(row_factory=tuple_row) as cursor:
            if query.returns is None:
                return QueryResult(max(cursor.execute(sql, bound).rowcount, 0))
            stream = cursor.stream(sql, bound, size=_CHUNK_ROWS)
            with closing(cast(Any, stream)):
                rows = list(map(list, islice(stream, query.max_rows + 1)))
            result = cursor.pgresult
        if result is None or not 0 < len(rows) <= query.max_rows:
            return QueryResult(len(rows), (), rows)
        columns = range(result.nfields)
        self._types.parse_custom_arrays([result.ftype(n) for n in columns], rows)
        return QueryResult(len(rows), [(result.fname(n) or b"").decode() for n in columns], rows)

    def _translate(self, error: Exception) -> SqlError:
        """Converts a driver's error. It keeps only codes and names, as messages quote values."""
        if not isinstance(error, psycopg.Error):
            return SqlError("invalid", str(error))
        state, name, detail = error.sqlstate or "", type(error).__name__, _detail(error)
        if state.startswith("23"):
            subject = error.diag.constraint_name or error.diag.column_name or "a constraint"
            kind = _CONSTRAINTS.get(state, "other")
            return SqlError("constraint", f"{name} of {subject}", detail, kind)
        if state == "25006":
            hint = (
                "it may only read; declare `writes: true` on a query that calls a writing function"
            )
            return SqlError("failed", f"{name} {state}: {hint}", detail)
        if state == "57014":
            return SqlError("timeout", name, detail)
        is_disconnected = not state and isinstance(error, psycopg.OperationalError)
        if is_disconnected or state.startswith(_OUTAGES):
            return SqlError("unavailable", name, detail)
        message = "text cannot hold NUL" if "NUL (0x00)" in str(error) else f"{name} {state}"
        return SqlError("failed", message.rstrip(), detail)


def address(url: str) -> str | None:
    """The URL without its credentials, or None if it is not valid.

    libpq reads part of a badly escaped password as the host, the port or the database's name.
    """
    try:
        settings = conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        return None
    server = ":".join(str(settings[key]) for key in ("host", "port") if key in settings)
    text = f"postgresql://{server}/{settings.get('dbname', '')}"
    has_valid_ports = re.fullmatch("[0-9,]*", str(settings.get("port", "")))
    return text if has_valid_ports and "@" not in text else None


def _set_timeout_sql(seconds: float) -> str:
    return f"SET LOCAL statement_timeout = {min(math.ceil(seconds * 1000), 2**31 - 1)}"


def _detail(error: Exception) -> str:
    primary = error.diag.message_primary if isinstance(error, psycopg.Error) else None
    return primary or str(error).partition("\n")[0]


def _rows(cursor: psycopg.Cursor[Row]) -> list[Row]:
    return cursor.fetchall() if cursor.description else []
