"""Converts schemas of OpenAPI 3.0 and of drafts 4 to 2019-09 to JSON Schema 2020-12."""

import re
from typing import Any

from skillc.compiler.spec.files import Origin
from skillc.core.contract.grammar import kept_beside_reference

_OLDER = re.compile(r"https?://json-schema\.org/(draft-0[467]|draft/2019-09)/schema#?")
_CURRENT = re.compile(
    r"https?://(json-schema\.org/draft/2020-12/schema|spec\.openapis\.org/oas/3\.[12]/dialect/.*)#?"
)
_NOT_PUBLISHED = ("$defs", "definitions", "$id", "$schema", "$anchor", "$dynamicAnchor", "nullable")


def is_known(dialect: str) -> bool:
    return bool(_CURRENT.fullmatch(dialect) or _OLDER.fullmatch(dialect))


def as_2020(schema: dict[str, Any], origin: Origin) -> dict[str, Any]:
    """Converts a schema of a 3.1 document from the dialect that the nearest `$schema` names."""
    if "dependencies" in schema:
        schema = _without_dependencies(schema)
    older = _OLDER.fullmatch(_dialect(origin))
    if older is None:
        return schema
    schema = {key: value for key, value in schema.items() if key != "$id"}
    if "$ref" in schema and older[1].startswith("draft-"):
        return {key: schema[key] for key in kept_beside_reference("schema") if key in schema}
    _make_bounds_numbers(schema)
    return with_prefix_items(schema)


def with_prefix_items(schema: dict[str, Any]) -> dict[str, Any]:
    """Converts a tuple as drafts before 2020-12, and Swagger 2.0, write it."""
    if not isinstance(schema.get("items"), list):
        return schema
    renamed = {"items": "prefixItems", "additionalItems": "items"}
    return {renamed.get(key, key): value for key, value in schema.items()}


def from_30(schema: dict[str, Any]) -> None:
    if schema.get("nullable") is True and isinstance(schema.get("type"), str):
        schema["type"] = list(dict.fromkeys([schema["type"], "null"]))
    if "example" in schema and "examples" not in schema:
        schema["examples"] = [schema.pop("example")]
    _make_bounds_numbers(schema)


def drop_bundling_keywords(schema: dict[str, Any]) -> None:
    """Removes the keywords that only references and OpenAPI 3.0 needed before bundling."""
    for keyword in _NOT_PUBLISHED:
        schema.pop(keyword, None)


def _dialect(origin: Origin) -> str:
    if not origin.source.names_dialect:
        return ""
    objects = [node for node in origin.ancestors() if isinstance(node, dict)]
    dialects = (node.get("$schema") or node.get("jsonSchemaDialect") for node in reversed(objects))
    return next((dialect for dialect in dialects if isinstance(dialect, str)), "")


def _make_bounds_numbers(schema: dict[str, Any]) -> None:
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)


def _without_dependencies(schema: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(schema["dependencies"], dict):
        return schema
    schema = dict(schema)
    for name, needed in schema.pop("dependencies").items():
        keyword = "dependentRequired" if isinstance(needed, list) else "dependentSchemas"
        if isinstance(schema.get(keyword, {}), dict):
            schema[keyword] = {name: needed} | schema.get(keyword, {})
    return schema
