"""The PostgreSQL driver. Nothing outlives a transaction, so it works behind a pooler."""

import math
from collections.abc import Iterator, Mapping
from contextlib import aclosing, contextmanager
from dataclasses import dataclass
from itertools import product
from typing import Any, Self, cast

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import DatatypeMismatch, UndefinedFunction
from psycopg.rows import dict_row
from psycopg.types.json import set_json_loads

from skillc.effects.port import (
    ConstraintViolation,
    DatabaseError,
    DatabaseUnavailable,
    QueryTimeout,
)
from skillc.effects.queries import DeclaredQuery, Kind, Result, Row
from skillc.jsonvalue import Json, MalformedJsonError, dumps, loads
from skillc.sql import Placeholder, statements

_DEFAULTS = {
    "application_name": "skillc",
    "connect_timeout": 5,
    "keepalives_idle": 30,
    "tcp_user_timeout": 30_000,
}
_CONSTRAINTS = {"23505": "unique", "23503": "foreign_key", "23502": "not_null", "23514": "check"}
# A lost connection, a deadlock, a lack of resources, a shutdown.
_OUTAGES = ("08", "40", "53", "57P", "25P03")
# libpq's own words may quote parts of the URL, so only these are passed on.
_REASONS = (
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


@dataclass(frozen=True)
class Plan:
    sql: str
    slots: tuple[Placeholder, ...]
    arrays: frozenset[Placeholder]
    """Slots that take an SQL array rather than JSON."""


class PostgresConnection:
    def __init__(
        self, raw: psycopg.AsyncConnection[Row], plans: dict[str, Plan], is_portable: bool
    ) -> None:
        self._raw, self._plans, self._is_portable = raw, plans, is_portable
        self._seconds: float | None = None

    @classmethod
    async def open(cls, url: str, plans: dict[str, Plan], is_portable: bool) -> Self:
        """`plans` is shared by the connections to one database."""
        try:
            options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url)
            options["client_encoding"] = "UTF8"
            raw: psycopg.AsyncConnection[Row] = await psycopg.AsyncConnection.connect(
                **options,
                autocommit=True,
                prepare_threshold=None,
                cursor_factory=psycopg.AsyncRawCursor,
                row_factory=dict_row,
            )
        except psycopg.OperationalError as error:
            reason = next((f" ({each})" for each in _REASONS if each in str(error)), "")
            raise DatabaseUnavailable(f"cannot connect to the database{reason}") from None
        except (psycopg.Error, ValueError):
            raise DatabaseUnavailable("the database's URL cannot be read") from None
        set_json_loads(loads, raw)
        return cls(raw, plans, is_portable)

    async def begin(self, writes: bool) -> None:
        zone = "; SET LOCAL TIME ZONE 'UTC'" if self._is_portable else ""
        await self.control(("BEGIN" if writes else "BEGIN READ ONLY") + zone)

    async def control(self, sql: str) -> None:
        if not sql.startswith(("SAVEPOINT", "RELEASE")):
            self._seconds = None
        with _translating("the transaction"):
            await self._raw.execute(sql.encode())

    async def check(self, query: DeclaredQuery) -> None:
        with _translating(f"query {query.name}"):
            await self._limit_time(query.seconds)
            self._plans[query.name] = await self._plan(query)

    async def execute(self, query: DeclaredQuery, values: dict[str, Json]) -> Result:
        if query.name not in self._plans:
            await self.check(query)
        plan = self._plans[query.name]
        # PostgreSQL reads 1 and 0 as booleans and as integers.
        flags = {
            k: int(v) for k, v in values.items() if query.kinds[k] == "boolean" and v is not None
        }
        values = values | flags
        bound = [_bound(values[slot.name], slot in plan.arrays) for slot in plan.slots]
        with _translating(f"query {query.name}"):
            await self._limit_time(query.seconds)
            async with self._raw.cursor() as cursor:
                if query.returns is None:
                    await cursor.execute(plan.sql.encode(), bound)
                    return Result([], max(cursor.rowcount, 0))
                rows: list[Row] = []
                stream = cursor.stream(plan.sql.encode(), bound, size=_CHUNK_ROWS)
                async with aclosing(cast(Any, stream)):
                    async for row in stream:
                        rows.append(row)
                        if len(rows) > query.max_rows:
                            break
                return Result(rows, len(rows))

    async def aclose(self) -> None:
        await self._raw.close()

    async def _limit_time(self, seconds: float) -> None:
        if seconds != self._seconds:
            milliseconds = min(math.ceil(seconds * 1000), 2**31 - 1)
            await self._raw.execute(f"SET LOCAL statement_timeout = {milliseconds}".encode())
            self._seconds = seconds

    async def _plan(self, query: DeclaredQuery) -> Plan:
        """Integers are 64 bits wide, as in SQLite, unless a function only takes narrow ones.

        Where booleans do not fit as such, each takes the type of its place, such as INTEGER.
        """
        number = "float8" if self._is_portable else "numeric"
        problems = []
        for boolean, integer in product(("boolean", ""), ("bigint", "integer")):
            sql, slots = _numbered(
                query, {"boolean": boolean, "integer": integer, "number": number}
            )
            if sql.upper().startswith("CALL "):  # PREPARE does not take it.
                return Plan(*_numbered(query, {}), frozenset())
            try:
                types = await self._parameter_types(sql)
            except psycopg.Error as error:
                if not (error.sqlstate or "").startswith(("0A", "22", "3F", "42")):
                    raise
                # No value was bound, so the message can quote none.
                problems.append(error.diag.message_primary)
                await self._raw.execute("ROLLBACK TO skillc_plan; RELEASE skillc_plan")
                if not isinstance(error, UndefinedFunction | DatatypeMismatch):
                    break
            else:
                arrays = (slot for slot, name in zip(slots, types, strict=False) if "[]" in name)
                return Plan(sql, slots, frozenset(arrays))
        raise DatabaseError(f"query {query.name}: {problems[0]}")

    async def _parameter_types(self, sql: str) -> list[str]:
        await self._raw.execute("SAVEPOINT skillc_plan")
        # One message, so that no interruption leaves the statement on a pooled connection.
        cursor = await self._raw.execute(
            f"PREPARE skillc_plan AS {sql}; "
            "SELECT parameter_types::text[] AS types FROM pg_prepared_statements "
            "WHERE name = 'skillc_plan'; DEALLOCATE skillc_plan; RELEASE skillc_plan".encode()
        )
        cursor.nextset()
        return cast(list[str], (await cursor.fetchall())[0]["types"])


def apply_schema(url: str, ddl: str) -> None:
    """For scratch databases only."""
    try:
        with psycopg.connect(url, autocommit=True) as database:
            database.execute(ddl.encode())
    except psycopg.Error as error:
        raise DatabaseError(f"the schema failed: {error.diag.message_primary}") from None


def run_undeclared(url: str, sql: str, params: dict[str, object]) -> list[dict[str, object]]:
    (statement,) = statements(sql.replace("%", "%%"))
    text = statement.text(lambda slot: f"%({slot.name})s")
    with psycopg.connect(url, row_factory=dict_row) as database:
        cursor = database.execute(text.encode(), params)
        return cursor.fetchall() if cursor.description else []


def _numbered(
    query: DeclaredQuery, casts: Mapping[Kind, str]
) -> tuple[str, tuple[Placeholder, ...]]:
    """The SQL with $1, $2 and so on. Text stays untyped, so it fits dates, UUIDs and enums too."""
    slots: dict[Placeholder, int] = {}

    def spell(slot: Placeholder) -> str:
        number = slots.setdefault(slot, len(slots) + 1)
        wanted = "text" if slot.is_null_test else casts.get(query.kinds[slot.name])
        return f"(${number}::{wanted})" if wanted else f"${number}"

    return query.statement.text(spell), tuple(slots)


def _bound(value: Json, as_array: bool) -> object:
    if as_array and isinstance(value, list):
        return [_bound(item, as_array) for item in value]
    return value if value is None or isinstance(value, str) else dumps(value)


@contextmanager
def _translating(subject: str) -> Iterator[None]:
    """PostgreSQL's messages quote values, so only its codes and its names are kept."""
    try:
        yield
    except MalformedJsonError as error:
        raise DatabaseError(f"{subject}: {error}") from None
    except psycopg.Error as error:
        state, what = error.sqlstate or "", type(error).__name__
        if state.startswith("23"):
            name = error.diag.constraint_name or error.diag.column_name or "a constraint"
            kind = _CONSTRAINTS.get(state, "other")
            raise ConstraintViolation(f"{subject}: {what} of {name}", kind) from None
        if state == "57014":
            raise QueryTimeout(f"{subject} took too long") from None
        if state.startswith(_OUTAGES) or (
            not state and isinstance(error, psycopg.OperationalError)
        ):
            raise DatabaseUnavailable(f"{subject}: the database is unavailable ({what})") from None
        reason = "text cannot hold NUL" if "NUL (0x00)" in str(error) else f"{what} {state}"
        raise DatabaseError(f"{subject} failed: {reason}".rstrip()) from None
