"""Finds a declared schema that can hold none of a column's values."""

from dataclasses import replace

from skillc.compiler.sql.catalog import SqlType
from skillc.compiler.sql.values import INTEGERS, TEXTS, Value
from skillc.core.schema.model import Schema
from skillc.core.schema.sets import conjuncts
from skillc.core.schema.views import view
from skillc.effects.database.compiler.column_schemas import scalar_schema

# The other JSON types that a column's values are read and written as. Text may hold JSON.
_CONVERSIONS = {
    **dict.fromkeys(TEXTS, frozenset({"array", "object"})),
    **dict.fromkeys(INTEGERS, frozenset({"boolean"})),
    "numeric": frozenset({"string"}),
    "bool": frozenset({"integer"}),
}
_EXCLUSIVE_FORMATS = frozenset({"date", "date-time", "uuid"})
_LIMITS = (Schema.minimum, Schema.maximum, Schema.min_length)
_SQL_NAMES = {
    "int2": "smallint",
    "int4": "integer",
    "int8": "bigint",
    "bool": "boolean",
    "float4": "real",
    "float8": "double precision",
    "bpchar": "char",
}


def shares_a_value(declared: Schema, value: Value, *, is_parameter: bool = False) -> bool:
    """Null does not count. Where the type is unknown, anything fits."""
    types, parts = declared.types - {"null"}, conjuncts(declared)
    if value.type is None or not types:
        return True
    if value.type.dimensions:
        inner = replace(value, type=replace(value.type, dimensions=value.type.dimensions - 1))
        if "array" not in types:
            return is_parameter and "string" in types  # Such as '{1,2}'.
        # PostgreSQL does not hold an array to its declared number of dimensions.
        items = (one for one in parts.all(Schema.items) if "array" not in one.types)
        return all(shares_a_value(one, inner, is_parameter=is_parameter) for one in items)
    own = scalar_schema(value.type, value.choices, with_limits=value.origin is not None)
    if not own or types & _CONVERSIONS.get(value.type.name, frozenset()):
        return True
    formats = _EXCLUSIVE_FORMATS & {own.get("format"), *parts.all(Schema.format)}
    if len(formats) > 1 and own.get("format") in formats:
        return is_parameter and "uuid" not in formats  # PostgreSQL converts a day and a time.
    stored = declared.schemas.compile(own)
    if types.isdisjoint(stored.types):
        return False
    if not ("enum" in own or parts.values is not None or parts.has(*_LIMITS)):
        return True
    from skillc.core.solver.facts import IMPOSSIBLE
    from skillc.core.solver.search import find_value

    return find_value([view(one, "response") for one in (declared, stored)]) is not IMPOSSIBLE


def described(value: Value) -> str:
    """Such as `varchar(80)` or `text ('draft', 'out')`."""
    if value.type is None:
        return "unknown"
    choices = value.choices or (value.type.enum.values if value.type.enum else ())
    return sql_name(value.type) + (f" ({', '.join(map(repr, choices))})" if choices else "")


def sql_name(sql_type: SqlType) -> str:
    length = f"({sql_type.length})" if sql_type.length and sql_type.name in TEXTS else ""
    return _SQL_NAMES.get(sql_type.name, sql_type.name) + length + "[]" * sql_type.dimensions
