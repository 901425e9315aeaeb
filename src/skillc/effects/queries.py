"""A declared query: the values that may go in, and the rows that may come out."""

import base64
import math
import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

from skillc.audit.masking import mask, mask_issues
from skillc.contract.model import Contract, Query
from skillc.db.connection import Kind, QueryResult, Row
from skillc.effects.callers import Principal, caller_values
from skillc.effects.port import DatabaseError, EffectRefused
from skillc.effects.session import seconds_for
from skillc.jsonvalue import Json, MalformedJsonError, ensure_plain, exact_number, loads
from skillc.schema.issues import ValidationIssue
from skillc.schema.model import Schema
from skillc.schema.sets import applicable, conjuncts
from skillc.schema.validator import validator_for
from skillc.sql import statements

_KINDS: tuple[tuple[set[str], Kind], ...] = (
    ({"string"}, "text"),
    ({"integer"}, "integer"),
    ({"integer", "number"}, "number"),
    ({"boolean"}, "boolean"),
    ({"array", "object"}, "json"),
)
_INSTANT = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d")
_MAX_INTEGER = 2**63 - 1


class DeclaredQuery:
    def __init__(self, contract: Contract, query: Query) -> None:
        self.contract, self._query = contract, query
        self.name, self.writes, self.returns = query.name, query.writes, query.rows
        self.role = contract.database.role if contract.database else None
        self.seconds = seconds_for(contract, query.pointer)
        self.max_rows = 1 if query.rows == "one" else contract.limits.rows
        found = statements(query.sql)
        if len(found) != 1 or not set(found[0].parameters) <= query.params.keys():
            raise EffectRefused(f"query {self.name} is not one statement with declared parameters")
        self.statement = found[0]
        self.kinds = {name: self._kind(schema) for name, schema in query.params.items()}
        self._column_kinds = {name: self._kind(schema) for name, schema in query.columns.items()}
        self._defaults = {
            name: conjuncts(schema).first(Schema.default)
            for name, schema in query.handler_params.items()
            if conjuncts(schema).has(Schema.default)
        }
        self._params = _closed_object(contract, query.params)
        self._handler_params = _closed_object(contract, query.handler_params)
        self.row = _closed_object(contract, query.columns)
        self._answer = contract.schemas.compile({"type": "array", "items": self.row})

    def caller_values(self, caller: Principal | None) -> dict[str, Json]:
        return caller_values(self._query, caller) if self._query.sources else {}

    def checked(self, params: Json, filled: dict[str, Json]) -> dict[str, Json]:
        """The values to bind: the handler's `params`, and those `filled` from the caller."""
        limits = self.contract.limits
        try:
            ensure_plain(params, depth=limits.depth, digits=limits.number_digits)
        except MalformedJsonError as error:
            raise EffectRefused(f"query {self.name}: {error}") from None
        values = self._defaults | params if isinstance(params, dict) else params
        if issues := validator_for(self._handler_params, "request").issues(values, 5):
            raise EffectRefused(f"query {self.name}: parameter {self._described(issues)}")
        return {name: self._bound(name, value) for name, value in (values | filled).items()}

    def answer(self, result: QueryResult) -> Json:
        if self.returns is None:
            return result.count
        if len(result.rows) > self.max_rows:
            raise DatabaseError(
                f"query {self.name} gave more rows than its limit of {self.max_rows}"
            )
        rows = [self._plain_row(row) for row in result.rows]
        if issues := validator_for(self._answer, "response").issues(rows, 5):
            raise DatabaseError(f"query {self.name}: row {self._described(issues)}")
        return rows if self.returns == "many" else next(iter(rows), None)

    def masked_params(self, params: Json) -> Json:
        return mask(self._params, params)

    def masked_answer(self, answer: Json) -> Json:
        if self.returns is None:
            return {"count": answer}
        rows = answer if self.returns == "many" else [] if answer is None else [answer]
        return {"count": len(rows), "rows": mask(self._answer, rows)}

    def _kind(self, schema: Schema) -> Kind:
        types = schema.types - {"null"}
        kind: Kind = next((kind for allowed, kind in _KINDS if types <= allowed), "mixed")
        is_instant = "date-time" in applicable(schema).all(Schema.format)
        return "instant" if kind == "text" and is_instant else kind

    def _bound(self, name: str, value: Json) -> Json:
        kind = self.kinds[name]
        if value is not None and kind == "integer":
            if not -_MAX_INTEGER - 1 <= value <= _MAX_INTEGER:
                raise DatabaseError(f"query {self.name}: parameter {name} exceeds 64 bits")
            return int(value)
        if value is not None and kind == "instant":
            # One width and one zone, so that text sorts like time.
            return _in_utc(value, "microseconds")
        return value

    def _plain_row(self, row: Row) -> dict[str, Json]:
        # PostgreSQL folds unquoted names to lower case.
        found = {**{name.lower(): value for name, value in row.items()}, **row}
        plain = {}
        for name, kind in self._column_kinds.items():
            if name not in found and name.lower() not in found:
                raise DatabaseError(f"query {self.name} gave no column {name}")
            try:
                plain[name] = _plain(found[name if name in found else name.lower()], kind)
            except ValueError:
                raise DatabaseError(f"query {self.name}: column {name} is not JSON") from None
        return plain

    def _described(self, issues: list[ValidationIssue]) -> str:
        masked = mask_issues(self.contract, issues)
        return "; ".join(f"{issue['location']}: {issue['message']}" for issue in masked)


def _closed_object(contract: Contract, members: Mapping[str, Schema]) -> Schema:
    closed = {"type": "object", "required": list(members), "additionalProperties": False}
    return contract.schemas.compile(closed | {"properties": dict(members)})


def _plain(value: object, kind: Kind) -> Json:
    """The one JSON value for whichever form a driver gave."""
    match value:
        case None | dict():
            return value
        case bool():
            return int(value) if kind in ("integer", "number") else value
        case int():
            return bool(value) if kind == "boolean" and value in (0, 1) else value
        case Decimal() if kind == "text":
            return format(value, "f")
        case float() | Decimal():
            if not math.isfinite(value):
                raise ValueError("not finite")
            return int(value) if value == int(value) else exact_number(str(value))
        case str() if kind == "json":
            return loads(value)
        case str():
            return _in_utc(value, "auto") if kind == "instant" else value
        case datetime():
            return _in_utc(value.isoformat(), "auto")
        case date() | time():
            return value.isoformat()
        case timedelta():
            return f"PT{value.total_seconds():f}".rstrip("0").rstrip(".") + "S"
        case bytes():
            return base64.b64encode(value).decode()
        case list() | tuple():
            return [_plain(item, "mixed") for item in value]
    return str(value)


def _in_utc(text: str, timespec: str) -> str:
    """A time without a zone is UTC already. What Python cannot hold stays as it is."""
    if not _INSTANT.match(text):
        return text
    try:
        moment = datetime.fromisoformat(text.upper())
        if moment.tzinfo:
            moment = moment.astimezone(UTC).replace(tzinfo=None)
    except (ValueError, OverflowError):
        return text
    return moment.isoformat(timespec=timespec) + "Z"
