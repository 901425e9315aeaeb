"""Compares what a database says about a query with what the spec declares for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from skillc.core.contract.model import Query
from skillc.core.jsonvalue import pointer
from skillc.core.schema.model import Schema, type_names
from skillc.core.schema.sets import conjuncts
from skillc.core.sql import column_positions
from skillc.runtime.db.connection import Column, ColumnKind, Inspection

# The declared types that a column's values can be read as. Text may hold JSON.
_READABLE_AS: dict[ColumnKind, set[str]] = {
    "text": {"string", "array", "object"},
    "instant": {"string"},
    "date": {"string"},
    "integer": {"integer", "boolean"},
    "decimal": {"integer", "string"},
    "float": {"integer"},
    "boolean": {"boolean", "integer"},
    "array": {"array"},
}


@dataclass(frozen=True)
class DatabaseFinding:
    rule: Literal[
        "database-unavailable",
        "query-invalid",
        "query-denied",
        "column-changed",
        "rows-unguarded",
        "policies-bypassed",
    ]
    message: str
    pointer: str
    """A JSON Pointer into the skill's contract."""


def query_findings(
    query: Query, inspection: Inspection, role: str | None
) -> Iterator[DatabaseFinding]:
    for obstacle in inspection.obstacles:
        yield DatabaseFinding("query-denied", f"query {query.name}: {obstacle}", query.pointer)
    for name in inspection.unguarded if role else ():
        message = f"query {query.name}: row-level security does not limit {role} in {name}"
        if name in inspection.bypassed:
            hint = "turn it on for the table, and use a role that neither owns it nor has BYPASSRLS"
            yield DatabaseFinding("policies-bypassed", f"{message}; {hint}", query.pointer)
        else:
            yield DatabaseFinding("rows-unguarded", message, query.pointer)
    if inspection.columns is None or not query.rows:
        return
    names = [name for name, _ in inspection.columns]
    for name, schema in query.columns.items():
        at = query.pointer + pointer("columns", name)
        positions = column_positions(names, name)
        if len(positions) != 1:
            what = f"{len(positions)} columns named {name}" if positions else f"no column {name}"
            yield DatabaseFinding("column-changed", f"query {query.name} gives {what}", at)
            continue
        _, column = inspection.columns[positions[0]]
        declared, allows_null = _unmet_declaration(schema, column), "null" in schema.types
        # An expression such as `NULL AS name` has a type that says nothing.
        if declared and (column.is_stored or not allows_null):
            what = f"column {name} is {column.sql_type}, but is declared as {declared}"
            yield DatabaseFinding("column-changed", f"query {query.name}: {what}", at)


def _unmet_declaration(schema: Schema, column: Column) -> str:
    """Describes what the schema asks for, if the column's values do not meet it."""
    types = schema.types - {"null"}
    if column.kind == "any" or not types:
        return ""
    if types.isdisjoint(_READABLE_AS[column.kind]) or _may_have_fraction(schema, column):
        return " or ".join(type_names(types))
    declared_format = conjuncts(schema).first(Schema.format)
    is_other_time = (column.kind, declared_format) in (("date", "date-time"), ("instant", "date"))
    return declared_format if is_other_time else ""


def _may_have_fraction(schema: Schema, column: Column) -> bool:
    """Checks only plain columns, since a SUM of integers is NUMERIC and yet always whole."""
    is_fractional = column.kind == "float" or (column.kind == "decimal" and column.scale != 0)
    return is_fractional and column.is_stored and schema.types - {"null"} == {"integer"}
