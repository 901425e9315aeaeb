"""Writes the schemas that a spec's queries leave out into its document, and notes what is wrong."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from sqlglot import exp

from skillc.compiler.spec.files import Finding
from skillc.compiler.spec.model import Spec
from skillc.compiler.sql.catalog import DEFAULT_SCHEMA, Catalog, Column, SqlType, Table
from skillc.compiler.sql.parameters import Parameter
from skillc.compiler.sql.resolve import Resolved, resolve
from skillc.compiler.sql.scope import OPEN, Rows
from skillc.compiler.sql.syntax import UnreadableSql
from skillc.compiler.sql.values import TEXT, UNKNOWN, Value
from skillc.core.contract.model import ADDED_MARK
from skillc.core.contract.reader import read_api
from skillc.core.contract.values import value_type
from skillc.core.diagnostics import suggestion
from skillc.core.jsonvalue import Json, pointer
from skillc.core.schema.model import Schema, Schemas
from skillc.core.schema.sets import conjuncts
from skillc.core.sql import column_positions, statements
from skillc.effects.database.compiler.column_schemas import (
    ColumnSchemas,
    JsonSchema,
    has_type,
    marks_of,
    or_null,
)
from skillc.effects.database.compiler.declared_types import described, shares_a_value, sql_name
from skillc.effects.database.declaration import is_inferred

_DATABASE = "/x-skill/database"


@dataclass
class Inference:
    catalog: Catalog | None
    """None if the skill has no schema."""
    column_schemas: dict[Column, Schema] = field(default_factory=dict)
    """The entries of `database.columns`."""
    queries: dict[str, Resolved] = field(default_factory=dict)
    """Those that can be parsed."""
    findings: defaultdict[str, list[Finding]] = field(default_factory=lambda: defaultdict(list))
    """By the id of the lint rule that reports them."""

    def report(self, rule: str, at: str, message: str, hint: str = "") -> None:
        self.findings[rule].append(Finding(at, message, hint))


def inference_of(spec: Spec) -> Inference:
    found = spec.analyses.get("database")
    return found if isinstance(found, Inference) else Inference(None)


def infer(document: dict[str, Any], catalog: Catalog | None) -> Inference:
    """The document must be valid."""
    database, schemas = document["x-skill"]["database"], read_api(document).schemas
    inference = Inference(catalog)
    for key, source in database.get("columns", {}).items():
        _add_column(inference, key, schemas.compile(source, _DATABASE + pointer("columns", key)))
    for name, raw in database.get("queries", {}).items():
        _Query(inference, schemas, name, raw, database["dialect"] == "portable").complete()
    return inference


def _add_column(inference: Inference, key: str, schema: Schema) -> None:
    if inference.catalog is None:
        message = "database.columns needs a schema to find its columns in"
        return inference.report("database-columns", schema.pointer, message, "add database.schema")
    title, _, name = key.rpartition(".")
    tables = {str(one): table for one, table in inference.catalog.tables.items()}
    table = tables.get(title.removeprefix(f"{DEFAULT_SCHEMA}."))
    if table is None:
        problem, hint = f"there is no table {title}", suggestion(title, tables)
    elif table.view:
        problem, hint = f"{title} is a view", "name the column of the table that it selects"
    elif not table.is_followed:
        problem, hint = f"the columns of {title} cannot be known", "declare them in each query"
    elif name not in table.columns:
        problem, hint = f"{title} has no column {name}", suggestion(name, table.columns)
    else:
        inference.column_schemas[table.columns[name]] = schema
        if not shares_a_value(schema, value := Value.stored(table, table.columns[name])):
            inference.report("query-types", schema.pointer, _misfit(key, value))
        return None
    return inference.report("database-columns", schema.pointer, problem, hint)


def _misfit(subject: str, value: Value) -> str:
    return f"{subject} is {described(value)}, and its schema allows none of those values"


class _Query:
    def __init__(
        self, inference: Inference, schemas: Schemas, name: str, raw: Json, is_portable: bool
    ) -> None:
        self._inference, self._schemas, self._is_portable = inference, schemas, is_portable
        self._name, self._raw = name, raw
        self._pointer = _DATABASE + pointer("queries", name)
        self._columns = ColumnSchemas(inference.column_schemas)
        self._has_unknown_names = False

    def complete(self) -> None:
        declared = {
            name: self._declared_value(self._schemas.compile(source))
            for name, source in self._raw.get("params", {}).items()
            if has_type(source)
        }
        rows, parameters = OPEN, dict[str, Parameter]()
        with suppress(UnreadableSql):
            found = self._inference.queries[self._name] = self._resolve(self._raw["sql"], declared)
            rows, parameters = found.rows, dict(found.parameters)
            for message, hint in found.unknown_names if self._inference.catalog else ():
                self._report("query-schema", f"does not fit the schema: {message}", hint)
                self._has_unknown_names = True
        for statement in statements(self._raw["sql"]):
            for name in statement.parameters:
                self._complete_parameter(name, parameters.get(name, Parameter()))
        if "row" in self._raw and not self._raw.get("rows"):
            self._report("query-row", "has row but no rows", "add rows: one, or rows: many", "row")
        elif self._raw.get("rows") and (rows.columns or rows.is_open):
            if "row" in self._raw:
                self._complete_from_model(rows, self._schemas.compile(self._raw["row"]))
            else:
                self._complete_columns(rows)

    def _resolve(self, sql: str, declared: Mapping[str, Value]) -> Resolved:
        catalog = self._inference.catalog or Catalog()
        return resolve(sql, catalog, declared, is_portable=self._is_portable)

    def _declared_value(self, schema: Schema) -> Value:
        """A parameter of this schema, as it is bound."""
        names = {"integer": "int8", "boolean": "bool"}
        names["number"] = "float8" if self._is_portable else "numeric"
        kind = value_type(schema).kind
        own = SqlType(names[kind]) if kind in names else None
        return Value(own, "null" in schema.types, is_untyped=kind in ("text", "instant"))

    def _complete_parameter(self, name: str, parameter: Parameter) -> None:
        marks = self._columns.parameter_marks(parameter)
        if not self._fill("params", name, self._columns.of_parameter(parameter), marks):
            why = ""
            if parameter.type and parameter.other_type:
                one, other = sql_name(parameter.type), sql_name(parameter.other_type)
                why = f": it is used as {one} and as {other}"
            return self._ask_for("params", name, f"has :{name}, whose type cannot be inferred{why}")
        source = self._raw["params"][name]
        declared = self._schemas.compile(source)
        # What skillc takes from the caller is text, whichever type the column has.
        if is_inferred(declared) or "x-from" in marks_of(declared):
            return None
        for use in parameter.uses:
            if use.origin and use.kind in ("stored", "compared") and not use.slot.is_cast:
                is_one = use.is_after_in and "array" not in declared.types
                value = use.target.item() if is_one else use.target
                if not shares_a_value(declared, value, is_parameter=True):
                    subject = f"has :{name} for {use.origin.column.name}, which"
                    self._report("query-types", _misfit(subject, value), "", "params", name)
        return None

    def _complete_columns(self, rows: Rows) -> None:
        declared = dict(self._raw.get("columns", {}))
        if rows.table and not declared:
            # A condition may rule out nulls, but the table's one class has to suit every query.
            self._raw["table"] = str(rows.table.name)
            rows = self._whole_row(rows.table)
        names = self._names(rows)
        for name in declared:
            self._complete_declared_column(name, rows)
        taken = {at for name in declared for at in column_positions(names, name)}
        for at, column in enumerate(rows.columns):
            if at not in taken and not (declared and column.is_from_star):
                self._infer_column(at, column.value, names, may_drop=bool(declared))
        if rows.is_open and not declared:
            self._ask_for("columns", "<name>", "gives columns that cannot be inferred")

    def _complete_declared_column(self, name: str, rows: Rows) -> None:
        found = column_positions(names := self._names(rows), name)
        # A join on equal names repeats a value, which is harmless behind a `*`.
        if (count := sum(not rows.columns[at].is_from_star for at in found)) > 1:
            hint = "leave one out, or rename it with AS"
            self._report(
                "query-columns", f"gives {count} columns named {name}", hint, "columns", name
            )
        elif not found and not rows.is_open:
            hint = suggestion(name, names) if all(names) else "name computed columns with AS"
            self._report("query-columns", f"gives no column named {name}", hint, "columns", name)
        value = rows.columns[found[0]].value if len(found) == 1 else UNKNOWN
        self._fill(
            "columns", name, self._columns.of_column(value), self._columns.column_marks(value)
        )
        declared = self._schemas.compile(self._raw["columns"][name])
        if not is_inferred(declared):
            self._check_fit(name, declared, value, "columns", name)

    def _infer_column(self, at: int, value: Value, names: list[str], may_drop: bool) -> None:
        name, schema = names[at], self._columns.of_column(value)
        if not name or names.count(name) > 1:
            if not may_drop:
                what = f"several columns named {name}" if name else f"its column {at + 1} no name"
                self._report("query-columns", f"gives {what}", "name each with AS")
        elif schema is not None:
            self._fill("columns", name, schema, {})
        elif not may_drop:
            self._ask_for("columns", name, f"gives {name}, whose type cannot be inferred")
        elif self._inference.catalog:
            message = f"gives {name}, which is dropped because its type cannot be inferred"
            self._ask_for("columns", name, message, "query-dropped-column")

    def _names(self, rows: Rows) -> list[str]:
        """SQLite names a call by its whole text, so a portable query must name it."""
        return [
            "" if self._is_portable and one.is_named_by_default else one.name
            for one in rows.columns
        ]

    def _complete_from_model(self, rows: Rows, model: Schema) -> None:
        parts = conjuncts(model)
        if (
            not parts.properties
            or any(parts.unions())
            or ("null" in model.types and parts.has(Schema.type))
        ):
            return self._report(
                "query-row", "has a row that is not an object with properties", "", "row"
            )
        names = self._names(rows)
        declared, taken = dict(self._raw.get("columns", {})), set[int]()
        for name, schemas in parts.properties.items():
            taken.update(found := column_positions(names, name))
            is_required = name in parts.required
            if name in declared and has_type(declared[name]):
                self._complete_declared_column(name, rows)
                own = self._schemas.compile(self._raw["columns"][name]).types
                allowed = conjuncts(*schemas).types | (set() if is_required else {"null"})
                if other := " or ".join(sorted(own - allowed)):
                    message = f"declares that {name} can be {other}, which its row does not allow"
                    self._report("query-row", message, "", "columns", name)
            elif len(found) > 1:
                self._report("query-row", f"gives {len(found)} columns named {name}", "", "row")
            elif found or rows.is_open:
                value = rows.columns[found[0]].value if found else UNKNOWN
                self._add_property(name, schemas, value, is_required, marks_of(model))
            elif is_required:
                hint = f'select it, or name a column with AS "{name}"'
                self._report(
                    "query-row", f"gives no column {name}, which its row needs", hint, "row"
                )
        for at, column in enumerate(rows.columns):
            if at not in taken and not column.is_from_star:
                message = f"gives {column.name or f'column {at + 1}'}, which its row does not have"
                self._report("query-row", message, suggestion(column.name, parts.properties), "row")
        for name in sorted(declared.keys() - parts.properties.keys()):
            self._report(
                "query-row", f"declares {name}, which its row does not have", "", "columns", name
            )
        return None

    def _add_property(
        self, name: str, schemas: list[Schema], value: Value, is_required: bool, marks: JsonSchema
    ) -> None:
        sources = [deepcopy(one.source) for one in schemas]
        schema: JsonSchema = (
            sources[0] if len(sources) == 1 and isinstance(sources[0], dict) else {"allOf": sources}
        )
        schema.pop("writeOnly", None)  # The handler may read what callers may not.
        own = self._schemas.compile(deepcopy(schema))
        self._check_fit(name, own, value, "row")
        if value.nullable and "null" not in own.types:
            if not is_required:
                schema = or_null(schema)  # In the model, None then means absent.
            elif value.type:
                hint = "allow null in the model, or use coalesce or IS NOT NULL"
                self._report(
                    "query-row",
                    f"can give null for {name}, which its row does not allow",
                    hint,
                    "row",
                )
        found = [self._columns.column_marks(value), marks, marks_of(own)]
        private = {"x-pii": True} if any(one.get("x-pii") for one in found) else {}
        self._fill("columns", name, schema | found[0] | marks | found[2] | private, {})

    def _check_fit(self, name: str, declared: Schema, value: Value, *steps: str) -> None:
        is_constant = value.type == TEXT and not value.inputs  # Such as `NULL AS total`.
        if not is_constant and not shares_a_value(declared, value):
            rule = "query-row" if steps == ("row",) else "query-types"
            self._report(rule, _misfit(f"gives {name}, which", value), "", *steps)

    def _whole_row(self, table: Table) -> Rows:
        quoted = exp.table_(table.name.name, table.name.schema, quoted=True).sql("postgres")
        return self._resolve(f"SELECT * FROM {quoted}", {}).rows

    def _fill(self, key: str, name: str, inferred: JsonSchema | None, marks: JsonSchema) -> bool:
        """Completes one entry of `params` or `columns`. Returns whether it has a schema."""
        declared = self._raw.get(key, {}).get(name)
        if inferred is not None and (declared is None or not has_type(declared)):
            schema = inferred | (declared or {}) | {ADDED_MARK: True}
        elif declared is None:
            return False
        else:
            own = marks_of(self._schemas.compile(declared))
            missing = {mark: value for mark, value in marks.items() if mark not in own}
            schema = (
                (declared if isinstance(declared, dict) else {}) | missing if missing else declared
            )
        self._raw[key] = self._raw.get(key, {}) | {name: schema}
        return True

    def _ask_for(self, key: str, name: str, message: str, rule: str = "") -> None:
        if self._has_unknown_names:
            message += "; correct the unknown name first"
        rule = rule or ("query-parameters" if key == "params" else "query-columns")
        line = f"{key}: {{{name}: {{type: string}}}}"
        hint = f"add `{line}` to the query, with the type that it has"
        if self._inference.catalog is None:
            hint += ", or give database.schema"
        self._report(rule, message, hint)

    def _report(self, rule: str, message: str, hint: str, *steps: str) -> None:
        at = self._pointer + pointer(*steps or ["sql"])
        self._inference.report(rule, at, f"query {self._name} {message}", hint)
