"""Reads a published contract.

The document is OpenAPI 3.1 in one file. Every schema reference is `#/components/schemas/<name>`,
and every other one `#/components/<kind>/<name>`. Beyond what the spec said, `x-skill` holds `id`,
`version`, `types` and `strict`; `database.ddl`; `writes` on each query; and each upstream's
`document`, in the same form and cut down to the allowed operations.
"""

from collections.abc import Iterator
from pathlib import Path

from skillc.contract.model import (
    ADDED_MARK,
    AUTHORED_MARK,
    METHODS,
    Api,
    Body,
    Contract,
    Database,
    Limits,
    Media,
    Operation,
    Parameter,
    ParameterLocation,
    Query,
    Response,
    essence,
)
from skillc.jsonvalue import Json, loads, lookup, pointer, split_pointer
from skillc.names import deduplicate, snake_case
from skillc.schema.model import Schemas

DEFAULT_TIMEOUT = 10

_PLACES: dict[str, ParameterLocation] = {
    "path": "path",
    "query": "query",
    "header": "headers",
    "cookie": "cookies",
}
# OpenAPI says that definitions of these headers are ignored.
_IGNORED_REQUEST_HEADERS = ("accept", "content-type", "authorization")
# Handlers and wrappers are top-level functions, beside these names.
_RESERVED_NAMES = frozenset(
    {"annotations", "models", "operations", "str", "int", "float", "bool", "bytes", "list", "dict"}
    | {"object", "self", "tuple", "type"}
)
_DOCUMENT_DEPTH = 500


def load_contract(source: Path | bytes) -> Contract:
    data = source if isinstance(source, bytes) else source.read_bytes()
    return read_contract(loads(data, depth=_DOCUMENT_DEPTH))


def read_contract(document: Json) -> Contract:
    skill = document["x-skill"]
    api = read_api(document, Limits(**{k: int(v) for k, v in skill.get("limits", {}).items()}))
    return Contract(
        document=document,
        schemas=api.schemas,
        operations=api.operations,
        limits=api.limits,
        skill_id=skill["id"],
        version=int(skill.get("version", 1)),
        types=skill.get("types", "wire"),
        strict=skill.get("strict", True),
        database=_database(skill["database"]) if "database" in skill else None,
        upstreams={
            name: read_api(upstream["document"], api.limits)
            for name, upstream in skill.get("upstreams", {}).items()
        },
        settings=skill.get("settings", {}),
    )


def read_api(document: Json, limits: Limits | None = None) -> Api:
    found = {
        raw.get("operationId") or f"{method} {path}": (path, method, item, at)
        for path, item, at in _path_items(document)
        for method, raw in item.items()
        if method in METHODS
    }
    names = deduplicate({key: snake_case(key, "operation") for key in found}, _RESERVED_NAMES)
    return Api(
        document=document,
        schemas=_schemas(document),
        operations={names[key]: _operation(document, names[key], *found[key]) for key in found},
        limits=limits or Limits(),
    )


def follow(document: Json, node: Json, at: str) -> tuple[Json, str]:
    """The object that a reference object stands for, and its pointer. Not for schemas."""
    overrides: dict[str, str] = {}
    while "$ref" in node:
        if "description" in node:
            overrides.setdefault("description", node["description"])
        steps = split_pointer(node["$ref"])
        node, at = lookup(document, steps), pointer(*steps)
    return node | overrides, at


def _path_items(document: Json) -> Iterator[tuple[str, Json, str]]:
    for path, item in document.get("paths", {}).items():
        if path.startswith("/"):
            yield path, *follow(document, item, pointer("paths", path))


def _operation(
    document: Json, name: str, path: str, method: str, item: Json, item_at: str
) -> Operation:
    raw, at = item[method], item_at + pointer(method)
    security = raw.get("security", document.get("security", []))
    return Operation(
        name=name,
        operation_id=raw.get("operationId"),
        method=method.upper(),
        path=path,
        pointer=at,
        summary=raw.get("summary", item.get("summary", "")),
        description=raw.get("description", item.get("description", "")),
        parameters=_parameters(document, (item, item_at), (raw, at)),
        body=_body(document, raw, at),
        responses=tuple(_responses(document, raw, at)),
        security=tuple({k: tuple(scopes) for k, scopes in each.items()} for each in security),
        timeout=float(raw.get("x-timeout", DEFAULT_TIMEOUT)),
        agent=raw.get("x-agent", True),
        writes=raw.get("x-writes", method not in ("get", "head")),
    )


def _parameters(document: Json, *owners: tuple[Json, str]) -> tuple[Parameter, ...]:
    found: dict[tuple[ParameterLocation, str], Parameter] = {}
    for owner, owner_at in owners:
        for index, listed in enumerate(owner.get("parameters", ())):
            raw, at = follow(document, listed, owner_at + pointer("parameters", index))
            place = _PLACES[raw["in"]]
            key = raw["name"].lower() if place == "headers" else raw["name"]
            if place != "headers" or key not in _IGNORED_REQUEST_HEADERS:
                found[place, key] = _parameter(raw["name"], place, raw, at)
    return tuple(found.values())


def _parameter(name: str, place: ParameterLocation, raw: Json, at: str) -> Parameter:
    media = next(iter(_content(raw, at)), None)
    style = raw.get("style", "form" if place in ("query", "cookies") else "simple")
    return Parameter(
        name=name,
        place=place,
        required=place == "path" or raw.get("required", False),
        schema=media.schema if media else raw.get("schema", True),
        pointer=at,
        schema_pointer=media.pointer if media else at + "/schema",
        style=style,
        explode=raw.get("explode", style == "form"),
        media_type=media.media_type if media else None,
        description=raw.get("description", ""),
        pii=raw.get("x-pii"),
        allows_empty=place == "query" and raw.get("allowEmptyValue", False),
    )


def _content(owner: Json, at: str) -> tuple[Media, ...]:
    return tuple(
        Media(name, media.get("schema", True), at + pointer("content", name, "schema"))
        for name, media in owner.get("content", {}).items()
    )


def _body_content(document: Json, owner: Json, at: str) -> tuple[Media, ...]:
    """JSON that arrives under a range such as `*/*` is still held to the range's schema."""
    content = _content(owner, at)
    by_type = {essence(media.media_type): media for media in content}
    ranged = by_type.get("application/*") or by_type.get("*/*")
    if not ranged or "application/json" in by_type:
        return content
    schemas = _schemas(document)
    parts = schemas.describers(ranged.schema)
    is_structured = any("properties" in part or "items" in part for part in parts)
    if "string" in schemas.types(ranged.schema) and not is_structured:
        return content
    return (Media("application/json", ranged.schema, ranged.pointer), *content)


def _schemas(document: Json) -> Schemas:
    return Schemas(document.get("components", {}).get("schemas", {}))


def _body(document: Json, operation: Json, operation_at: str) -> Body | None:
    if "requestBody" not in operation:
        return None
    raw, at = follow(document, operation["requestBody"], operation_at + "/requestBody")
    content = _body_content(document, raw, at)
    return (
        Body(raw.get("required", False), content, raw.get("description", ""), at)
        if content
        else None
    )


def _responses(document: Json, operation: Json, operation_at: str) -> Iterator[Response]:
    for status, listed in operation.get("responses", {}).items():
        if status.startswith("x-"):
            continue
        raw, at = follow(document, listed, operation_at + pointer("responses", status))
        if raw.get(ADDED_MARK):
            continue
        if AUTHORED_MARK in raw:
            raw, at = follow(document, raw[AUTHORED_MARK], at + pointer(AUTHORED_MARK))
        headers = tuple(
            _parameter(name, "headers", *follow(document, header, at + pointer("headers", name)))
            for name, header in raw.get("headers", {}).items()
            if name.lower() != "content-type"
        )
        content = _body_content(document, raw, at)
        yield Response(status, content, headers, raw.get("description", ""), at)


def _database(raw: Json) -> Database:
    queries = {
        name: Query(
            name=name,
            sql=query["sql"],
            params=query.get("params", {}),
            rows=query.get("rows"),
            columns=query.get("columns", {}),
            writes=query.get("writes", True),
            description=query.get("description", ""),
            pointer=pointer("x-skill", "database", "queries", name),
        )
        for name, query in raw.get("queries", {}).items()
    }
    return Database(raw.get("dialect", "portable"), raw.get("ddl", ""), queries)
