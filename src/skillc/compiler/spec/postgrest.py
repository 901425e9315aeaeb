"""Corrects the Swagger document that PostgREST, and so Supabase, derives from a database.

The document describes columns, and PostgREST takes and sends more than it says. These functions
work on the converted document.
"""

from copy import deepcopy
from typing import Any

from skillc.compiler.spec.files import Origins
from skillc.core.contract.grammar import walk
from skillc.core.contract.reader import operations_in
from skillc.core.contract.upstreams import SHARED_SECRET_MARK
from skillc.core.jsonvalue import Json, pointer, split_pointer

_JSON = "application/json"
_MEDIA_TYPE_PREFIX = "application/vnd.pgrst."
_PRIMARY_KEY_MARK = "<pk/>"


def is_postgrest(swagger: Json) -> bool:
    return any(name.startswith(_MEDIA_TYPE_PREFIX) for name in swagger.get("produces", ()))


def untype_filters(document: dict[str, Any], origins: Origins) -> None:
    """A filter may have the format of its column, which no value such as `eq.1` has."""
    for name, parameter in document["components"].get("parameters", {}).items():
        written = origins.of(pointer("components", "parameters", name)).steps[-1:]
        if "".join(written).startswith("rowFilter.") and "schema" in parameter:
            parameter["schema"].pop("format", None)


def correct_upstream(document: dict[str, Any], origins: Origins) -> None:
    """Describes what the real server does with keys, preferences, nulls, rows and results."""
    _add_security(document)
    for site in walk(document):
        if site.kind == "parameter" and site.node.get("name") == "Prefer":
            # The document lists a few single preferences. The server takes more, and lists of them.
            site.node.get("schema", {}).pop("enum", None)
    schemas = document["components"].get("schemas", {})
    for table in schemas.values():
        for name, column in table.get("properties", {}).items():
            if name not in table.get("required", ()) and isinstance(column, dict):
                _allow_null(column)
    for path, item in document["paths"].items():
        for (method,), operation in operations_in(item) if path.startswith("/") else ():
            responses, body = operation["responses"], operation.get("requestBody", {})
            for owner in (body, responses.get("200", {})):
                # The other media types are listed with the same schema, which they do not have.
                if _JSON in owner.get("content", ()):
                    owner["content"] = {_JSON: owner["content"][_JSON]}
            if path.startswith("/rpc/") and "200" in responses:
                responses["200"].setdefault("content", {_JSON: {}})
            if "206" in responses and "content" in responses.get("200", ()):
                responses["206"].setdefault("content", deepcopy(responses["200"]["content"]))
            media = body.get("content", {}).get(_JSON, {"schema": {}})
            if list(media["schema"]) == ["$ref"]:
                steps = split_pointer(media["schema"]["$ref"])
                media["schema"] = _written_row(schemas[steps[-1]], is_new=method == "post")
                at = pointer("paths", path, method, "requestBody", "content", _JSON, "schema")
                origins[at] = origins.of(pointer(*steps))


def _add_security(document: dict[str, Any]) -> None:
    """PostgREST takes a bearer token. Supabase also needs `apikey`, which no document mentions."""
    schemes = document["components"].setdefault("securitySchemes", {})
    if schemes.keys() - {"JWT"}:
        return  # PostgREST writes only JWT, so a person has already declared what the server needs.
    schemes["apikey"] = {"type": "apiKey", "in": "header", "name": "apikey"}
    schemes["JWT"] = {"type": "http", "scheme": "bearer"}
    for scheme in schemes.values():
        scheme[SHARED_SECRET_MARK] = True
    document["security"] = [{"apikey": [], "JWT": []}, {"apikey": []}, {"JWT": []}, {}]


def _may_have_default(column: dict[str, Any]) -> bool:
    """The document never shows the default of an identity, JSON or array column."""
    return (
        "default" in column
        or _PRIMARY_KEY_MARK in column.get("description", "")
        or column.get("format") in ("json", "jsonb")
        or column.get("format", "").endswith("[]")
        or column.get("type") == "array"
    )


def _allow_null(column: dict[str, Any]) -> None:
    if isinstance(column.get("type"), str):
        column["type"] = list(dict.fromkeys([column["type"], "null"]))
    if None not in column.get("enum", [None]):
        column["enum"] = [*column["enum"], None]


def _written_row(table: dict[str, Any], is_new: bool) -> Json:
    """The schema of a written row. Only an insert requires columns: those without a default."""
    row = deepcopy(table)
    filled = set()
    for name, column in row.get("properties", {}).items():
        if isinstance(column, dict) and _may_have_default(column):
            filled.add(name)
            column.pop("default", None)  # It may be SQL, such as now(), and must not be sent.
    if required := [name for name in row.pop("required", ()) if is_new and name not in filled]:
        row["required"] = required
    return row
