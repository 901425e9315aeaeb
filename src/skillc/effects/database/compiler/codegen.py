"""Generates `ctx.db`: a method for each query, and a model for its rows."""

from collections.abc import Mapping
from dataclasses import dataclass

from skillc.compiler.codegen.clients import (
    ClientGenerator,
    ClientView,
    MethodView,
    keyword_parameters,
    method_names,
)
from skillc.compiler.codegen.hints import Hints
from skillc.compiler.codegen.literals import docstring, literal
from skillc.compiler.codegen.projection import Projection
from skillc.compiler.codegen.shapes import (
    NULL,
    ListOf,
    Member,
    Shape,
    Simple,
    class_name,
    union,
)
from skillc.compiler.codegen.signatures import (
    project_members,
)
from skillc.core.contract.model import (
    Query,
)
from skillc.core.contract.values import value_type
from skillc.core.schema.model import Schema
from skillc.core.schema.sets import applicable
from skillc.effects.database.declaration import is_inferred, queries_of


@dataclass(frozen=True)
class QuerySignature:
    query: Query
    params: list[Member]
    row: Shape | None


class DatabaseGenerator(ClientGenerator):
    def project_own(self, own: Projection) -> None:
        self._rows: dict[str, Shape] = {}
        self._queries = {
            name: QuerySignature(
                query,
                _query_members(own, query.handler_params, class_name(name)),
                self._row(own, query),
            )
            for name, query in queries_of(self.contract).items()
        }

    def _row(self, projection: Projection, query: Query) -> Shape | None:
        if not query.rows:
            return None
        name = class_name(query.table or query.name) + "Row"
        if query.row:
            projection.name_root(query.row.pointer, name)
            return projection.shape(query.row)
        key = f"table {query.table}" if query.table else query.pointer + "/columns"
        if key not in self._rows:
            columns = _query_members(projection, query.columns, name, always=True)
            self._rows[key] = projection.group(
                key, name, columns, f"A row of {query.table or query.name}."
            )
        return self._rows[key]

    def view(self, hints: Hints) -> ClientView:
        names = method_names(self._queries, "transaction")
        methods = [_method(query, names[name], hints) for name, query in self._queries.items()]
        note = docstring("The queries that the spec allows.")
        return ClientView("db", "Database", "BaseDatabase", note, methods)


GENERATOR = DatabaseGenerator


def _query_members(
    projection: Projection, schemas: Mapping[str, Schema], name: str, always: bool = False
) -> list[Member]:
    """To and from a database, `format: binary` is bytes. JSON elsewhere has it as a string."""
    members = project_members(projection, schemas, name, always)
    for member, schema in zip(members, schemas.values(), strict=True):
        if is_inferred(schema):  # The limits of an SQL type are of no use to the reader of a row.
            member.notes = member.notes[:1]
        if value_type(schema).innermost == "binary":
            member.shape = _bytes_shape(schema)
    return members


def _bytes_shape(schema: Schema) -> Shape:
    shape: Shape = Simple.BYTES
    if value_type(schema).items:
        items = applicable(schema).all(Schema.items)
        shape = ListOf(union(map(_bytes_shape, items)))
    return union([shape, *[NULL] * ("null" in schema.types)])


def _method(signature: QuerySignature, name: str, hints: Hints) -> MethodView:
    query = signature.query
    names, parameters = keyword_parameters(signature.params, hints)
    binary = {key for key in names if value_type(query.params[key]).innermost == "binary"}
    sent = {key: f"self._base64({own})" if key in binary else own for key, own in names.items()}
    values = "{" + ", ".join(f"{literal(key)}: {value}" for key, value in sent.items()) + "}"
    if signature.row is None:
        result, call = "int", f"await self._count({literal(query.name)}, {values})"
    else:
        row = hints.of(signature.row, module="models")
        result = f"list[{row}]" if query.rows == "many" else f"{row} | None"
        call = f"await self._{query.rows}({literal(query.name)}, {row}, {values})"
    note = docstring(query.description, " ".join(query.sql.split()), indent=8)
    return MethodView(name, parameters, result, note, call)
