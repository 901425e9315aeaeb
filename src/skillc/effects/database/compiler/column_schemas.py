"""The JSON Schema of an SQL value: from its type, and from what `database.columns` says."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

from skillc.compiler.sql.catalog import Column, SqlType
from skillc.compiler.sql.parameters import Parameter, Use
from skillc.compiler.sql.values import NUMBERS, TEXTS, Value, are_alike
from skillc.core.jsonvalue import Json
from skillc.core.schema.model import Schema
from skillc.core.schema.sets import conjuncts

JsonSchema = dict[str, Any]

_READ_AS_TEXT = (
    *TEXTS,
    *("time", "timetz", "interval", "inet", "cidr", "macaddr", "money", "xml", "bit", "varbit"),
    *("tsvector", "tsquery", "regconfig", "regclass", "jsonpath", "ltree", "void"),
    *("daterange", "tsrange", "tstzrange", "int4range", "int8range", "numrange"),
)
_SCHEMAS: dict[str, JsonSchema] = {
    **{name: {"type": "string"} for name in _READ_AS_TEXT},
    **{name: {"type": "integer"} for name in ("int2", "int4", "int8", "oid")},
    **{name: {"type": "number"} for name in ("float4", "float8")},
    **{name: {"type": "string", "format": "date-time"} for name in ("timestamp", "timestamptz")},
    **{name: {} for name in ("json", "jsonb")},
    "numeric": {"type": "number", "format": "numeric"},
    "bool": {"type": "boolean"},
    "uuid": {"type": "string", "format": "uuid"},
    "date": {"type": "string", "format": "date"},
    "bytea": {"type": "string", "format": "binary"},
}
_RANGES: dict[str, JsonSchema] = {
    "int2": {"minimum": -(2**15), "maximum": 2**15 - 1},
    "int4": {"format": "int32"},
    "int8": {"format": "int64"},
}
_COMBINING = frozenset({"$ref", "allOf", "anyOf", "oneOf", "const", "not", "if"})
_MARKS = ("x-pii", "x-subject", "x-from")


def has_type(schema: Json) -> bool:
    """A schema without one, such as `{x-pii: false}`, only adds to what is inferred."""
    return not (isinstance(schema, dict) and schema) or bool(
        schema.keys() & {"type", "enum", *_COMBINING}
    )


def marks_of(schema: Schema) -> JsonSchema:
    parts = reversed(conjuncts(schema).parts)
    return {key: part.keywords[key] for part in parts for key in _MARKS if key in part.keywords}


def or_null(schema: JsonSchema) -> JsonSchema:
    if schema.keys() & _COMBINING:
        return {"anyOf": [schema, {"type": "null"}]}
    types = schema.get("type", "null")
    types = types if isinstance(types, list) else [types]
    added: JsonSchema = {} if "null" in types else {"type": [*types, "null"]}
    if None not in schema.get("enum", [None]):
        added["enum"] = [*schema["enum"], None]
    return schema | added


def scalar_schema(
    sql_type: SqlType, choices: Sequence[Json] | None, *, with_limits: bool
) -> JsonSchema | None:
    """None for a type that has no one JSON form. For an array, the schema of its items."""
    if sql_type.enum:
        return {"type": "string", "enum": list(choices or sql_type.enum.values)}
    if sql_type.name not in _SCHEMAS:
        return None
    schema = dict(_SCHEMAS[sql_type.name])
    if choices and schema.get("type") == ("string" if isinstance(choices[0], str) else "integer"):
        return schema | {"enum": list(choices)}
    if with_limits and sql_type.length and sql_type.name == "numeric":
        limit = 10 ** max(sql_type.length - (sql_type.scale or 0), 0)
        return schema | {"exclusiveMinimum": -limit, "exclusiveMaximum": limit}
    if with_limits and sql_type.length and sql_type.name in TEXTS:
        return schema | {"maxLength": sql_type.length}
    return schema | (_RANGES.get(sql_type.name, {}) if with_limits else {})


class ColumnSchemas:
    def __init__(self, entries: Mapping[Column, Schema]) -> None:
        self.entries = entries
        """What `database.columns` gives for each column."""

    def of_column(self, value: Value) -> JsonSchema | None:
        """Of a column of a result. A computed one may well exceed its inputs' limits."""
        schema = self._schema(value, with_limits=value.origin is not None)
        return None if schema is None else schema | self.column_marks(value)

    def of_parameter(self, parameter: Parameter) -> JsonSchema | None:
        if parameter.other_type:
            return None
        marks, value = self.parameter_marks(parameter), _expected(parameter)
        if "x-from" in marks:  # skillc always has a value for it, and only one.
            is_after_in = any(use.is_after_in for use in parameter.uses)
            value = replace(value.item() if is_after_in else value, nullable=False)
        if (schema := self._schema(value, with_limits=True)) is None:
            return None
        if any(use.kind == "count" and not use.slot.is_cast for use in parameter.uses):
            schema.setdefault("minimum", 0)
        if parameter.is_optional and value.nullable:
            schema["default"] = None
        return schema | marks

    def column_marks(self, value: Value) -> JsonSchema:
        marks = self._marks([value], value.inputs)
        return {key: mark for key, mark in marks.items() if key != "x-from"}

    def parameter_marks(self, parameter: Parameter) -> JsonSchema:
        uses = parameter.uses
        tied = [use.target for use in uses if use.kind != "merged" and use.origin]
        return self._marks(tied, (one for use in uses for one in use.target.inputs))

    def _marks(self, values: Sequence[Value], inputs: Iterable[Column]) -> JsonSchema:
        """A value is public only if all its columns are, and private if any of its inputs is."""
        own = [self._marks_of(column) for column in map(self._column, values) if column]
        marks = {key: mark for found in reversed(own) for key, mark in found.items()}
        if any("x-pii" not in found for found in own):
            marks.pop("x-pii", None)
        if any(one.get("x-pii") or one.get("x-subject") for one in map(self._marks_of, inputs)):
            return marks if marks.get("x-subject") else marks | {"x-pii": True}
        return marks

    def _column(self, value: Value) -> Column | None:
        """The column that the value comes from. Of joined ones, the first that has an entry."""
        columns = [one.column for one in (value.origin, *value.joined) if one and value.origin]
        return min(columns, key=lambda one: one not in self.entries, default=None)

    def _marks_of(self, column: Column) -> JsonSchema:
        return marks_of(self.entries[column]) if column in self.entries else {}

    def _schema(self, value: Value, *, with_limits: bool) -> JsonSchema | None:
        column = self._column(value)
        dimensions = value.type.dimensions if value.type else 0
        # An entry describes the whole column, and so no single item of an array.
        depth = dimensions - (column.type.dimensions if column and column.type else 0)
        source = (
            self.entries[column].source if column and column in self.entries and depth >= 0 else {}
        )
        entry = deepcopy(source) if isinstance(source, dict) else {}
        entry = {key: one for key, one in entry.items() if key not in (*_MARKS, "default")}
        if entry and has_type(entry):
            return _nested(entry, depth, value)
        if value.type is None:
            return None
        schema = scalar_schema(value.type, value.choices, with_limits=with_limits)
        if schema is None:
            return None
        if not entry:
            return _nested(schema, dimensions, value)
        own = _nested(schema, dimensions - depth, replace(value, nullable=False))
        return _nested(own | entry, depth, value)


def _nested(schema: JsonSchema, dimensions: int, value: Value) -> JsonSchema:
    if dimensions and value.has_null_items:
        schema = or_null(schema)
    for _ in range(dimensions):
        schema = {"type": "array", "items": schema}
    return or_null(schema) if value.nullable else schema


def _expected(parameter: Parameter) -> Value:
    """What a parameter may be. Only a column that stores it limits its length."""
    own = parameter.type
    plain = Value(own and replace(own, length=None, scale=None), parameter.nullable)
    uses = _deciding_uses(parameter)
    if not uses:
        return plain
    target, kinds = uses[0].target, {use.kind for use in uses}
    if own and target.type and own.name != target.type.name:
        is_converted = any(use.slot.is_cast for use in parameter.uses)
        if is_converted or not are_alike(own, target.type):
            return plain
    if "stored" in kinds:
        return Value(target.type, plain.nullable, choices=target.choices, origin=target.origin)
    if "matched" in kinds or any(use.origin != target.origin for use in uses):
        return plain
    same = replace(plain, origin=target.origin, joined=target.joined)
    if kinds == {"compared"}:
        return replace(same, choices=target.choices)
    # A bound such as the 0 in `id > :after` need not be one of the column's values.
    return plain if own and own.name in NUMBERS else same


def _deciding_uses(parameter: Parameter) -> list[Use]:
    for kinds in (("stored",), ("compared", "ordered", "matched"), ("merged",)):
        if found := [use for use in parameter.uses if use.kind in kinds]:
            return found
    return []
