"""What the API of a new skill takes and gives for one column."""

import re
from dataclasses import dataclass
from decimal import Decimal

from skillc.compiler.sql.catalog import Column, SqlType, Table
from skillc.compiler.sql.values import TEXTS, Value
from skillc.effects.database.compiler.column_schemas import JsonSchema, or_null, scalar_schema

_MAX_TEXT, _MAX_ITEMS, _MAX_NUMBER = 10_000, 100, 10**15
_MAX_KEY = 200  # PostgreSQL cannot index much more than 2,000 bytes.
_ANY_JSON = {"$ref": "#/components/schemas/AnyJson"}
_JSON = ("json", "jsonb")
_TINY = Decimal("1.0e-37")  # PostgreSQL refuses a `real` that is much nearer to zero.
_UNDERFLOW = {"type": "number", "minimum": -_TINY, "maximum": _TINY, "not": {"const": 0}}
_TEXT_FORMS: dict[str, JsonSchema] = {
    "time": {"pattern": "^([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]$"},
    "bytea": {"format": "byte", "maxLength": 100_000},
}
_CLOCK = re.compile(r"\b(now|current_timestamp|localtimestamp|\w+_timestamp)\b", re.IGNORECASE)
_STAMP = re.compile(
    r"((last|date)_?)?(created|inserted|updated|modified)(_?(at|on|date|time))?", re.IGNORECASE
)
_UPDATED = re.compile(r"updat|modif", re.IGNORECASE)


@dataclass(frozen=True)
class Field:
    column: Column
    is_nullable: bool
    given: JsonSchema | None
    """In an answer, which must allow whatever the table holds. None if it has no JSON form."""
    taken: JsonSchema | None
    """In a request. None if a schema cannot say which values the column accepts."""

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def has_default(self) -> bool:
        return bool(self.column.default or self.column.identity or self.column.is_generated)

    @property
    def is_required(self) -> bool:
        return not (self.is_nullable or self.has_default or self.stamp)

    @property
    def is_automatic(self) -> bool:
        """Whether its value is not the caller's to choose, as with a serial or `created_at`."""
        is_serial = (self.column.default or "").lower().startswith("nextval(")
        return bool(self.stamp or is_serial or self.column.identity or self.column.is_generated)

    @property
    def stamp(self) -> str | None:
        """For a column such as `created_at`, the SQL for the present time."""
        default = self.column.default
        if not _STAMP.fullmatch(self.name) or self.column.is_generated:
            return None
        if default:
            return default if _CLOCK.search(default) else None
        # Rails and Prisma leave these to the application.
        return "current_timestamp" if self.has_type("timestamp", "timestamptz") else None

    @property
    def is_update_time(self) -> bool:
        return bool(self.stamp and _UPDATED.search(self.name))

    def has_type(self, *names: str) -> bool:
        own = self.column.type
        return own is not None and not own.dimensions and own.name in names


def field_of(table: Table, column: Column) -> Field:
    value, own = Value.stored(table, column), column.type
    plain = scalar_schema(own, value.choices, with_limits=True) if own else None
    left_out = ("tsvector", *_JSON, "bytea") if own and own.dimensions else ("tsvector",)
    if own is None or plain is None or own.name in left_out:
        return Field(column, value.nullable, None, None)
    is_indexed = any(column.name in key for key in (table.primary_key, *table.unique))
    given, taken = plain, _bounded(own, plain, _MAX_KEY if is_indexed else _MAX_TEXT)
    if own.name == "bytea":
        given = {"type": "string", "format": "byte"}
    if own.name in _JSON and not own.dimensions:
        never_null = {} if value.nullable else {"not": {"type": "null"}}
        return Field(column, value.nullable, _ANY_JSON, _ANY_JSON | never_null)
    for _ in range(own.dimensions):
        given = {"type": "array", "items": given}
        taken = taken and {"type": "array", "items": taken, "maxItems": _MAX_ITEMS}
    if own.dimensions > 1:
        taken = None
    if value.nullable:
        given, taken = or_null(given), taken and or_null(taken)
    return Field(column, value.nullable, given, taken)


def _bounded(own: SqlType, schema: JsonSchema, max_text: int) -> JsonSchema | None:
    """Allows only what the column stores unchanged."""
    if "enum" in schema:
        return schema
    if own.name in _TEXT_FORMS:
        return schema | _TEXT_FORMS[own.name]
    if own.name in TEXTS:
        padded = {"minLength": own.length} if own.name == "bpchar" and own.length else {}
        return schema | padded | {"maxLength": own.length or max_text}
    if own.name == "numeric" and own.length and own.scale:
        limit = min(schema["exclusiveMaximum"], _MAX_NUMBER)
        bounds = {"exclusiveMinimum": -limit, "exclusiveMaximum": limit}
        return schema | bounds | {"multipleOf": Decimal(1).scaleb(-own.scale)}
    if own.name == "numeric" and own.length:
        return schema | {"multipleOf": 1}
    if schema.get("type") == "number":
        tiny = {"not": _UNDERFLOW} if own.name == "float4" else {}
        return schema | {"minimum": -_MAX_NUMBER, "maximum": _MAX_NUMBER} | tiny
    # What is left as bare text has a syntax of its own, as an interval or a range does.
    return None if schema == {"type": "string"} else schema
