"""A declared query: the values that may go in, and the rows that may come out."""

import base64
from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Decimal
from random import Random

from skillc.core.contract.model import Contract, Query
from skillc.core.contract.values import ValueType, value_type
from skillc.core.jsonvalue import (
    Json,
    MalformedJsonError,
    as_decimal,
    descendants,
    dumps,
    ensure_plain,
    exact_number,
    loads,
)
from skillc.core.schema.issues import ValidationIssue
from skillc.core.schema.model import Schema
from skillc.core.schema.sets import conjuncts
from skillc.core.schema.validator import validator_for
from skillc.core.sql import column_positions, statements
from skillc.effects.database.declaration import from_caller, is_inferred
from skillc.runtime.audit.masking import mask, mask_issues
from skillc.runtime.caller import Caller
from skillc.runtime.db.connection import QueryResult
from skillc.runtime.db.values import in_utc
from skillc.runtime.effects.callers import caller_values
from skillc.runtime.effects.port import DatabaseError, EffectRefused, UnfitValue
from skillc.runtime.effects.session import seconds_for

_MAX_INTEGER = 2**63 - 1
_LIMITS = (
    "maxLength",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "enum",
    "format",
)


class DeclaredQuery:
    def __init__(self, contract: Contract, query: Query) -> None:
        self.contract, self._from_caller = contract, from_caller(query)
        self.name, self.writes, self.returns = query.name, query.writes, query.rows
        self.role = contract.database.role if contract.database else None
        self.seconds = seconds_for(contract, query.pointer)
        self.max_rows = 1 if query.rows == "one" else contract.limits.rows
        found = statements(query.sql)
        if len(found) != 1 or not set(found[0].parameters) <= query.params.keys():
            raise EffectRefused(f"query {self.name} is not one statement with declared parameters")
        self.statement = found[0]
        self.types = {name: value_type(schema) for name, schema in query.params.items()}
        self.column_types = {name: value_type(schema) for name, schema in query.columns.items()}
        self._defaults = {
            name: conjuncts(schema).first(Schema.default)
            for name, schema in query.handler_params.items()
            if conjuncts(schema).has(Schema.default)
        }
        self._params = _closed_object(contract, query.params)
        self._handler_params = _closed_object(contract, query.handler_params)
        self.row = _closed_object(contract, query.columns)
        self._answer = contract.schemas.compile({"type": "array", "items": self.row})

    def caller_values(self, caller: Caller | None) -> dict[str, Json]:
        return caller_values(self._from_caller, caller) if self._from_caller else {}

    def checked(self, params: Json, filled: dict[str, Json]) -> dict[str, Json]:
        """The values to bind: the handler's `params`, and those `filled` from the caller."""
        limits = self.contract.limits
        try:
            ensure_plain(params, depth=limits.depth, digits=limits.number_digits)
        except MalformedJsonError as error:
            raise EffectRefused(f"query {self.name}: {error}") from None
        values = self._defaults | params if isinstance(params, dict) else params
        measured = _with_raw_bytes(values, self.types)
        if issues := validator_for(self._handler_params, "request").issues(measured, 5):
            refusal = UnfitValue if all(map(self._is_unfit, issues)) else EffectRefused
            raise refusal(f"query {self.name}: parameter {self._described(issues)}")
        return {name: self._bound(name, value) for name, value in (values | filled).items()}

    def answer(self, result: QueryResult) -> Json:
        if self.returns is None:
            return result.count
        if len(result.rows) > self.max_rows:
            raise DatabaseError(
                f"query {self.name} gave more rows than its limit of {self.max_rows}"
            )
        columns = [self._column(name, result) for name in self.column_types]
        rows = [
            {name: column[index] for name, column in zip(self.column_types, columns, strict=True)}
            for index in range(len(result.rows))
        ]
        measured = [_with_raw_bytes(row, self.column_types) for row in rows]
        if issues := validator_for(self._answer, "response").issues(measured, 5):
            raise DatabaseError(f"query {self.name}: row {self._described(issues)}")
        return rows if self.returns == "many" else next(iter(rows), None)

    def simulated_answer(self, params: dict[str, Json]) -> Json:
        """Pretends to write one row. A column that is named like a parameter has its value."""
        if self.returns is None:
            return 1
        from skillc.core.samples import sample

        row = sample(self.row, "response", Random(self.name))
        for name, declared in self.column_types.items():
            if declared.innermost == "binary":
                row[name] = _each_text(row[name], lambda text: _to_base64(text.encode()))
        echo = row | {name: params[name] for name in row.keys() & params.keys()}
        if validator_for(self.row, "response").accepts(_with_raw_bytes(echo, self.column_types)):
            row = echo
        return row if self.returns == "one" else [row]

    def masked_params(self, params: Json) -> Json:
        return mask(self._params, params)

    def masked_answer(self, answer: Json) -> Json:
        if self.returns is None:
            return {"count": answer}
        rows = answer if self.returns == "many" else [] if answer is None else [answer]
        return {"count": len(rows), "rows": mask(self._answer, rows)}

    def _is_unfit(self, issue: ValidationIssue) -> bool:
        """Whether an inferred limit refuses the value, as PostgreSQL itself would."""
        name, *inside = issue.path or ("",)
        schema = self._handler_params.properties.get(str(name))
        is_item = all(isinstance(step, int) for step in inside)
        return bool(schema and is_inferred(schema) and is_item and issue.rule in _LIMITS)

    def _bound(self, name: str, value: Json) -> Json:
        declared, subject = self.types[name], f"query {self.name}: parameter {name}"
        if isinstance(value, list) and name in self.statement.placed("among_in"):
            raise EffectRefused(f"{subject} is a list, so it must stand alone after IN")
        if _has_nul(value):
            raise UnfitValue(f"{subject} has a NUL character")
        is_integer = value is not None and declared.kind == "integer"
        if is_integer and not -_MAX_INTEGER - 1 <= value <= _MAX_INTEGER:
            raise UnfitValue(f"{subject} exceeds 64 bits")
        return value

    def _column(self, name: str, result: QueryResult) -> list[Json]:
        positions = column_positions(result.names, name)
        if result.rows and not positions:
            raise DatabaseError(f"query {self.name} gave no column {name}")
        # A join on equal names repeats a value, and then it does not matter which one is meant.
        if any(row[other] != row[positions[0]] for other in positions[1:] for row in result.rows):
            raise DatabaseError(f"query {self.name} gave different columns named {name}")
        try:
            return [_plain(row[positions[0]], self.column_types[name]) for row in result.rows]
        except ValueError:
            raise DatabaseError(f"query {self.name}: column {name} is not JSON") from None

    def _described(self, issues: list[ValidationIssue]) -> str:
        masked = mask_issues(self.contract, issues)
        return "; ".join(f"{issue['location']}: {issue['message']}" for issue in masked)


def row_security_settings(role: str | None, caller: Caller | None) -> dict[str, str]:
    """PostgreSQL's settings for one statement, named as PostgREST and Supabase name them."""
    if role is None:
        return {}
    claims: dict[str, Json] = {"role": role}
    if caller and caller.user_id:
        claims |= {"sub": caller.user_id, **caller.claims}
    return {"role": role, "request.jwt.claims": dumps(claims)}


def _closed_object(contract: Contract, members: Mapping[str, Schema]) -> Schema:
    closed = {"type": "object", "required": list(members), "additionalProperties": False}
    return contract.schemas.compile(closed | {"properties": dict(members)})


def _has_nul(value: Json) -> bool:
    texts = (
        text
        for inner in descendants(value)
        for text in (inner if isinstance(inner, dict) else [inner])
    )
    return any(isinstance(text, str) and "\0" in text for text in texts)


def _with_raw_bytes(values: Json, types: Mapping[str, ValueType]) -> Json:
    """For validation: the length of `format: binary` counts bytes, and not their Base64."""

    def raw(text: str) -> str:
        with suppress(ValueError):
            return base64.b64decode(text, validate=True).decode("latin-1")
        return text

    if not isinstance(values, dict):
        return values
    binary = (name for name in values if name in types and types[name].innermost == "binary")
    return values | {name: _each_text(values[name], raw) for name in binary}


def _each_text(value: Json, convert: Callable[[str], str]) -> Json:
    if isinstance(value, list):
        return [_each_text(item, convert) for item in value]
    return convert(value) if isinstance(value, str) else value


def _to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _plain(value: object, declared: ValueType) -> Json:
    """Converts what a database driver returned into a JSON value of the declared type."""
    kind = declared.kind
    match value:
        case bool():
            return int(value) if kind in ("integer", "number") else value
        case int():
            return bool(value) if kind == "boolean" and value in (0, 1) else value
        case float() | Decimal():
            exact = as_decimal(value)
            if kind == "text" and (isinstance(value, Decimal) or not exact.is_finite()):
                return format(exact, "f")
            if not exact.is_finite():
                raise ValueError("not finite")
            return int(exact) if exact == int(exact) else exact_number(str(exact))
        case str() if kind == "json":
            return loads(value)
        case str() if kind == "instant":
            return in_utc(value)
        case bytes():
            return _to_base64(value)
        case list() | tuple():
            # Times in an SQL array are in UTC already, and those in JSON keep their offset.
            items = ValueType() if declared.innermost == "instant" else declared.item
            return [_plain(item, items) for item in value]
    return value
