"""Reports the queries that are not tied to the caller, where `database.columns` names an owner."""

from collections.abc import Iterator, Mapping

from skillc.compiler.spec.files import Finding
from skillc.compiler.spec.model import Spec
from skillc.compiler.sql.ownership.breaches import Breach, Kind, breaches
from skillc.core.contract.model import Database, Query
from skillc.effects.database.compiler.column_schemas import marks_of
from skillc.effects.database.compiler.inference import inference_of

_FILTER = "add `AND {column} = :{column}` to the WHERE or ON of each place that names {table}"
_WORDING: dict[Kind, tuple[str, str]] = {
    "read": ("can read other users' rows of {table}", _FILTER),
    "change": ("can change other users' rows of {table}", _FILTER),
    "insert": (
        "can add a row to {table} whose {column} is not the caller's",
        "list {column} among its columns, with the value :{column}",
    ),
    "reassign": ("can give a row of {table} another {column}", "take {column} out of SET"),
    "overwrite": (
        "can overwrite another user's row of {table}",
        "put {column} in the key, or end DO UPDATE with `WHERE {table}.{column} = :{column}`",
    ),
    "hidden": (
        "may reach other users' rows of {table} in a way that skillc cannot follow",
        "name {table} itself, in plain SELECT, INSERT, UPDATE or DELETE",
    ),
}
_THROUGH_VIEW = "have {through} select {column}, and add `AND {column} = :{column}` to the query"


def untied_queries(spec: Spec, database: Database) -> Iterator[Finding]:
    inference = inference_of(spec)
    marks = {column: marks_of(schema) for column, schema in inference.column_schemas.items()}
    owners = {column: str(own["x-from"]) for column, own in marks.items() if "x-from" in own}
    if not (owners and inference.catalog):
        return
    catalog, has_row_security = inference.catalog, database.role is not None

    def found(query: Query, also_filled: Mapping[str, str]) -> list[Breach]:
        filled = {param: str(source) for param, source in query.sources.items()} | {**also_filled}
        resolved = inference.queries.get(query.name)
        return breaches(
            query.sql, resolved, catalog, owners, filled, has_row_security=has_row_security
        )

    for query in database.queries.values():
        for breach in found(query, {}):
            # skillc does not fill a parameter behind a cast or a union of different tables.
            source = owners[breach.column]
            unfilled = (p for p in query.handler_params if breach not in found(query, {p: source}))
            message, hint = _described(query.name, breach)
            if param := next(unfilled, None):
                hint = f"add `params: {{{param}: {{x-from: {source}}}}}` to the query"
            yield Finding(f"{query.pointer}/sql", message, hint)


def _described(query: str, breach: Breach) -> tuple[str, str]:
    problem, hint = _WORDING[breach.kind]
    if breach.through:
        problem += ", through {through}"
        hint = _THROUGH_VIEW if breach.kind == "read" else hint
    names = {"table": breach.table.name, "column": breach.column.name, "through": breach.through}
    problem += ": {table}.{column} is not tied to the caller"
    hint += "; if that is meant, give the query `x-lint-ignore: {{query-owner: <reason>}}`"
    return f"query {query} {problem.format_map(names)}", hint.format_map(names)
