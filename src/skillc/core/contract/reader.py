"""Reads a published contract.

The document is OpenAPI 3.1 or 3.2 in one file. Every reference has the form
`#/components/<kind>/<name>`. Beyond what the spec said, `x-skill` holds `id`,
`version`, `types` and `strict`; `database.ddl`; `writes` on each query; and each upstream's
`document`, in the same form and cut down to the allowed operations. `database.seed_sql` holds the
seed, and `called` has such a `document` for each skill in `skills`.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from skillc.core.contract.model import (
    ADDED_MARK,
    AUTHORED_MARK,
    IDEMPOTENCY_HEADER,
    METHODS,
    READING_METHODS,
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
    RateLimit,
    Response,
    essence,
    framing_of,
)
from skillc.core.jsonvalue import Json, loads, lookup, pointer, split_pointer
from skillc.core.names import deduplicate, snake_case
from skillc.core.schema.model import Schema, Schemas
from skillc.core.schema.sets import applicable, conjuncts

DEFAULT_TIMEOUT = 10

_LOCATIONS: dict[str, ParameterLocation] = {
    "path": "path",
    "query": "query",
    "header": "headers",
    "cookie": "cookies",
}
# OpenAPI says that definitions of these headers are ignored.
IGNORED_REQUEST_HEADERS = ("accept", "content-type", "authorization")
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
    contract = Contract(
        document=document,
        schemas=api.schemas,
        operations=api.operations,
        limits=api.limits,
        skill_id=skill["id"],
        version=int(skill.get("version", 1)),
        types=skill.get("types", "wire"),
        strict=skill.get("strict", True),
        database=_database(api.schemas, skill["database"]) if "database" in skill else None,
        upstreams={
            name: read_api(upstream["document"], api.limits)
            for name, upstream in skill.get("upstreams", {}).items()
        },
        skills={
            name: read_api(called["document"], api.limits)
            for name, called in skill.get("called", {}).items()
        },
        settings=_schema_map(api.schemas, skill, "/x-skill", "settings"),
    )
    for included in (*contract.upstreams.values(), *contract.skills.values()):
        included.schemas.document = document
    return contract


def read_api(document: Json, limits: Limits | None = None) -> Api:
    limits = limits or Limits()
    reader = _Reader(document, limits)
    found = {
        operation.get("operationId") or f"{steps[-1]} {path}": (path, steps, item, at)
        for path, item, at in _path_items(document)
        for steps, operation in operations_in(item)
    }
    names = deduplicate({key: snake_case(key, "operation") for key in found}, _RESERVED_NAMES)
    operations = {names[key]: reader.operation(names[key], *found[key]) for key in found}
    return Api(document, reader.schemas, operations, limits)


def read_path_item(api: Api, at: str) -> list[Operation]:
    """The operations of the callback or webhook at this pointer. They have no name and no path."""
    reader, item = _Reader(api.document, api.limits), lookup(api.document, split_pointer(at))
    reader.schemas = api.schemas
    return [reader.operation("", "", steps, item, at) for steps, _ in operations_in(item)]


def operations_in(item: Json) -> Iterator[tuple[tuple[str, ...], Json]]:
    """Yields each operation of a path item with its steps, the last of which is its method."""
    for key, value in item.items():
        if key in METHODS:
            yield (key,), value
        elif key == "additionalOperations" and isinstance(value, dict):
            yield from (((key, method), operation) for method, operation in value.items())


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


class _Reader:
    def __init__(self, document: Json, limits: Limits) -> None:
        self._document = document
        definitions = document.get("components", {}).get("schemas", {})
        self.schemas = Schemas(definitions, limits.pattern_ms / 1000)
        self.schemas.document = document

    def operation(
        self, name: str, path: str, steps: tuple[str, ...], item: Json, item_at: str
    ) -> Operation:
        raw, at, method = lookup(item, steps), item_at + pointer(*steps), steps[-1].upper()
        security = raw.get("security", self._document.get("security", []))
        parameters = self._parameters((item, item_at), (raw, at))
        is_idempotent = raw.get("x-idempotent") is True
        effects, destructive = raw.get("x-effects"), raw.get("x-destructive")
        return Operation(
            name=name,
            operation_id=raw.get("operationId"),
            method=method,
            path=path,
            pointer=at,
            summary=raw.get("summary", item.get("summary", "")),
            description=raw.get("description", item.get("description", "")),
            parameters=parameters,
            body=self._body(raw, at),
            responses=tuple(self._responses(raw, at)),
            security=tuple(
                {scheme: tuple(scopes) for scheme, scopes in alternative.items()}
                for alternative in security
            ),
            timeout=float(raw.get("x-timeout", DEFAULT_TIMEOUT)),
            agent=raw.get("x-agent", True),
            writes=raw.get("x-writes", method not in READING_METHODS),
            rate_limit=RateLimit.parse(raw.get("x-rate-limit")),
            idempotency_key=_idempotency_header(parameters) if is_idempotent else None,
            effects=tuple(map(str, effects)) if isinstance(effects, list) else None,
            declares_writes=raw.get("x-writes") is True,
            destructive=destructive if isinstance(destructive, bool) else None,
        )

    def _parameters(self, *owners: tuple[Json, str]) -> tuple[Parameter, ...]:
        found: dict[tuple[ParameterLocation, str], Parameter] = {}
        for owner, owner_at in owners:
            for index, listed in enumerate(owner.get("parameters", ())):
                raw, at = follow(self._document, listed, owner_at + pointer("parameters", index))
                location = _LOCATIONS[raw["in"]]
                key = raw["name"].lower() if location == "headers" else raw["name"]
                if location != "headers" or key not in IGNORED_REQUEST_HEADERS:
                    found[location, key] = self._parameter(raw["name"], location, raw, at)
        return tuple(found.values())

    def _parameter(self, name: str, location: ParameterLocation, raw: Json, at: str) -> Parameter:
        media = next(iter(self._content(raw, at)), None)
        style = raw.get("style", "form" if location in ("query", "cookies") else "simple")
        return Parameter(
            name=name,
            location=location,
            required=location == "path" or raw.get("required", False),
            schema=media.schema if media else self._schema(raw, at),
            pointer=at,
            style=style,
            explode=raw.get("explode", style == "form"),
            media_type=media.media_type if media else None,
            description=raw.get("description", ""),
            pii=raw.get("x-subject") is True or raw.get("x-pii"),
            subject=raw.get("x-subject") is True,
            allows_empty=location == "query" and raw.get("allowEmptyValue", False),
            allows_reserved=location == "query" and raw.get("allowReserved", False),
        )

    def _schema(self, owner: Json, at: str) -> Schema:
        return self.schemas.compile(owner.get("schema", True), at + "/schema")

    def _content(self, owner: Json, owner_at: str) -> Iterator[Media]:
        for name, raw in owner.get("content", {}).items():
            at = owner_at + pointer("content", name)
            if "itemSchema" in raw and framing_of(name):
                yield self._stream(name, raw, at)
            else:
                yield Media(name, self._schema(raw, at), at, raw.get("encoding", {}))

    def _stream(self, name: str, raw: Json, at: str) -> Media:
        """Every later step sees a stream as a list. `schema` may describe that list too."""
        item = self.schemas.compile(raw["itemSchema"], at + "/itemSchema")
        keywords: dict[str, Json] = {"type": "array", "items": item}
        source: dict[str, Json] = {"type": "array", "items": item.source}
        if "schema" in raw and "array" in (whole := self._schema(raw, at)).types:
            keywords["allOf"], source["allOf"] = [whole], [whole.source]
        return Media(name, Schema(keywords, source, at, self.schemas), at, item_schema=item)

    def _body_content(self, owner: Json, at: str) -> tuple[Media, ...]:
        """JSON that arrives under a range such as `*/*` is validated against the range's schema."""
        content = tuple(self._content(owner, at))
        by_type = {essence(media.media_type): media for media in content}
        ranged = by_type.get("application/*") or by_type.get("*/*")
        if not ranged or "application/json" in by_type:
            return content
        is_structured = applicable(ranged.schema).has(Schema.properties, Schema.items)
        if "string" in ranged.schema.types and not is_structured:
            return content
        return (replace(ranged, media_type="application/json"), *content)

    def _body(self, operation: Json, operation_at: str) -> Body | None:
        if "requestBody" not in operation:
            return None
        raw, at = follow(self._document, operation["requestBody"], operation_at + "/requestBody")
        if not (content := self._body_content(raw, at)):
            return None
        return Body(raw.get("required", False), content, raw.get("description", ""), at)

    def _responses(self, operation: Json, operation_at: str) -> Iterator[Response]:
        document = self._document
        for status, listed in operation.get("responses", {}).items():
            if status.startswith("x-"):
                continue
            raw, at = follow(document, listed, operation_at + pointer("responses", status))
            if raw.get(ADDED_MARK):
                continue
            if AUTHORED_MARK in raw:
                raw, at = follow(document, raw[AUTHORED_MARK], at + pointer(AUTHORED_MARK))
            headers = tuple(
                self._parameter(
                    name, "headers", *follow(document, header, at + pointer("headers", name))
                )
                for name, header in raw.get("headers", {}).items()
                if name.lower() != "content-type"
            )
            content = self._body_content(raw, at)
            yield Response(status, content, headers, raw.get("description", ""), at)


def _idempotency_header(parameters: tuple[Parameter, ...]) -> Parameter | None:
    wanted = ("headers", IDEMPOTENCY_HEADER.lower())
    return next((p for p in parameters if (p.location, p.name.lower()) == wanted), None)


def _database(schemas: Schemas, raw: Json) -> Database:
    queries = {}
    for name, query in raw.get("queries", {}).items():
        at = pointer("x-skill", "database", "queries", name)
        params = _schema_map(schemas, query, at, "params")
        queries[name] = Query(
            name=name,
            sql=query["sql"],
            params=params,
            rows=query.get("rows"),
            columns=_schema_map(schemas, query, at, "columns"),
            writes=query.get("writes", True),
            description=query.get("description", ""),
            pointer=at,
            sources={
                param: part.keywords["x-from"]
                for param, schema in params.items()
                for part in reversed(conjuncts(schema).parts)
                if "x-from" in part.keywords
            },
            row=schemas.compile(query["row"], f"{at}/row") if "row" in query else None,
            table=query.get("table"),
        )
    role = raw.get("row_security", {}).get("role")
    return Database(
        raw.get("dialect", "portable"),
        raw.get("ddl", ""),
        queries,
        role,
        migrations=tuple(raw.get("migrations", ())),
        seed_sql=raw.get("seed_sql", ""),
        invariants={name: _invariant(name, one) for name, one in raw.get("invariants", {}).items()},
    )


def _invariant(name: str, raw: Json) -> Query:
    at = pointer("x-skill", "database", "invariants", name)
    return Query(name, raw["sql"], {}, None, {}, False, raw.get("description", ""), at)


def _schema_map(schemas: Schemas, owner: Json, at: str, key: str) -> dict[str, Schema]:
    sources = owner.get(key, {})
    return {name: schemas.compile(sources[name], at + pointer(key, name)) for name in sources}
