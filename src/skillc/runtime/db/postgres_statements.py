"""Turns a query into PostgreSQL's SQL, and asks the server for the type of each parameter."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import psycopg
from psycopg.errors import (
    AmbiguousFunction,
    CannotCoerce,
    DatatypeMismatch,
    UndefinedFunction,
    error_from_result,
)
from psycopg.generators import execute
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGresult

from skillc.core.contract.values import ValueType
from skillc.core.jsonvalue import Json
from skillc.core.sql import Placeholder, Statement
from skillc.runtime.db.connection import Row, SqlError, TypedQuery
from skillc.runtime.db.postgres_types import SqlType, SqlTypes, bound

# The SQLSTATEs of errors in the statement itself.
_INVALID_STATEMENT = ("0A", "22", "3F", "42")
_TYPE_ERRORS = (UndefinedFunction, AmbiguousFunction, DatatypeMismatch, CannotCoerce)


@dataclass(frozen=True)
class _Parameter:
    name: str
    declared: ValueType
    target: SqlType
    is_list: bool

    def text(self, value: Json) -> str | None:
        is_lone_item = self.is_list and value is not None and not isinstance(value, list)
        return bound([value] if is_lone_item else value, self.declared, self.target)


@dataclass(frozen=True)
class TypedSql:
    sql: bytes
    """The SQL with $1, $2 and so on for its parameters."""
    parameters: tuple[_Parameter, ...]

    def bind(self, values: Mapping[str, Json]) -> list[str | None]:
        return [parameter.text(values[parameter.name]) for parameter in self.parameters]


def describe(raw: psycopg.Connection[Row], sql: bytes) -> PGresult:
    """The types of a statement's parameters and columns. Nothing is run."""
    # The unnamed statement leaves nothing behind on a pooled connection.
    raw.pgconn.send_prepare(b"", sql)
    _reply(raw)
    raw.pgconn.send_describe_prepared(b"")
    return _reply(raw)


def _reply(raw: psycopg.Connection[Row]) -> PGresult:
    """Polls for the server's reply, since libpq's blocking calls would stop every thread."""
    result: PGresult = raw.wait(execute(raw.pgconn))[0]
    if result.status != ExecStatus.COMMAND_OK:
        raise (psycopg.OperationalError() if raw.broken else error_from_result(result))
    return result


class _Refused(Exception):
    """The server does not accept the statement with these casts."""


class StatementTyper:
    """Finds the casts with which the server accepts one query. A transaction must be open.

    Text has no cast, so that it fits dates, UUIDs and enums too. Numbers and booleans have one,
    since the server would infer too little: in `price * :rate`, an integer for `rate`.
    """

    def __init__(
        self, raw: psycopg.Connection[Row], types: SqlTypes, query: TypedQuery, is_portable: bool
    ) -> None:
        self._raw, self._types, self._query = raw, types, query
        self._number = "float8" if is_portable else "numeric"
        parts = query.statement.parts
        self._slots = list(dict.fromkeys(part for part in parts if isinstance(part, Placeholder)))
        self._statement = self._with_any(query.statement)
        self._problems: list[str] = []

    def typed(self) -> TypedSql:
        """Gives each parameter its widest cast that the server accepts."""
        choices = {slot: self._casts(slot) for slot in self._slots}
        with suppress(_Refused):
            return self._attempt({slot: casts[0] for slot, casts in choices.items()})
        # SMALLINT fits wherever any integer does, and a boolean may go to an INTEGER column.
        narrow = {
            slot: casts[-2] if self._is_number(slot) else casts[-1]
            for slot, casts in choices.items()
        }
        for casts in (narrow, {slot: casts[-1] for slot, casts in choices.items()}):
            with suppress(_Refused):
                return self._widened(casts, choices)
        raise SqlError("invalid", self._problems[0])

    def _widened(
        self, casts: dict[Placeholder, str], choices: Mapping[Placeholder, tuple[str, ...]]
    ) -> TypedSql:
        typed = self._attempt(casts)
        for slot, options in choices.items():
            for cast in options[: options.index(casts[slot])]:
                with suppress(_Refused):
                    typed = self._attempt(casts | {slot: cast})
                    casts[slot] = cast
                    break
        is_call = self._statement.words[0] == "call"  # A procedure states what it takes.
        for slot, parameter in zip(self._slots, typed.parameters, strict=True):
            target = parameter.target.item or parameter.target
            # Without a cast a number would pass for text, a date or a UUID.
            if self._is_number(slot) and not (casts[slot] or target.is_json or is_call):
                raise _Refused
        return typed

    def _casts(self, slot: Placeholder) -> tuple[str, ...]:
        """The casts to try, widest first. An empty one leaves the type to the server."""
        if slot.place == "null_test":
            return ("text",)
        by_kind = {
            "integer": ("bigint", "integer", "smallint"),
            "number": (self._number,),
            "boolean": ("boolean",),
        }
        suffix = "[]" if self._is_list(slot) else ""
        return (*(name + suffix for name in by_kind.get(self._kind(slot), ())), "")

    def _kind(self, slot: Placeholder) -> str:
        declared = self._query.types[slot.name]
        return (declared.item if self._is_list(slot) else declared).kind

    def _is_number(self, slot: Placeholder) -> bool:
        return slot.place != "null_test" and self._kind(slot) in ("integer", "number")

    def _is_list(self, slot: Placeholder) -> bool:
        return slot.place == "in" and self._query.types[slot.name].items is not None

    def _with_any(self, statement: Statement) -> Statement:
        """Rewrites `IN (:list)` to `= ANY(:list)`, and `NOT IN (:list)` to `<> ALL(:list)`."""
        parts = list(statement.parts)
        solid = [index for index, part in enumerate(parts) if part != " "]
        for before, keyword, index in zip(solid, solid[1:], solid[3:], strict=False):
            if isinstance(slot := parts[index], Placeholder) and self._is_list(slot):
                is_negated = str(parts[before]).lower() == "not"
                parts[keyword] = " <> ALL" if is_negated else " = ANY"
                parts[before] = "" if is_negated else parts[before]
        return Statement(tuple(parts))

    def _attempt(self, casts: Mapping[Placeholder, str]) -> TypedSql:
        def render(slot: Placeholder) -> str:
            number = self._slots.index(slot) + 1
            return f"(${number}::{casts[slot]})" if casts[slot] else f"${number}"

        sql = self._statement.text(render).encode()
        self._raw.execute("SAVEPOINT skillc_plan")
        try:
            described = describe(self._raw, sql)
        except psycopg.Error as error:
            if not (error.sqlstate or "").startswith(_INVALID_STATEMENT):
                raise
            self._raw.execute("ROLLBACK TO skillc_plan; RELEASE skillc_plan")
            # No value was bound, so the message cannot quote one.
            self._problems.append(error.diag.message_primary or "")
            if len(self._problems) == 1 and not isinstance(error, _TYPE_ERRORS):
                raise SqlError("invalid", self._problems[0]) from None
            raise _Refused from None
        self._raw.execute("RELEASE skillc_plan")
        targets = (self._types[described.param_type(n)] for n in range(len(self._slots)))
        return TypedSql(sql, tuple(map(self._parameter, self._slots, targets)))

    def _parameter(self, slot: Placeholder, target: SqlType) -> _Parameter:
        declared = self._query.types[slot.name]
        if slot.place == "cast" and declared.kind == "text" and target.is_json:
            target = replace(target, name="text")  # `:text::jsonb` asks for the text to be parsed.
        return _Parameter(slot.name, declared, target, self._is_list(slot))
