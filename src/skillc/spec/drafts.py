"""Older schema dialects, said in JSON Schema 2020-12: OpenAPI 3.0's, and drafts 4 to 2019-09."""

import re
from typing import Any

from skillc.jsonvalue import Json, lookup
from skillc.spec.files import Origin
from skillc.spec.grammar import kept_beside_reference

_OLDER = re.compile(r"https?://json-schema\.org/(draft-0[467]|draft/2019-09)/schema#?")
_CURRENT = re.compile(
    r"https?://(json-schema\.org/draft/2020-12/schema|spec\.openapis\.org/oas/3\.1/dialect/.*)#?"
)
_NOT_PUBLISHED = ("$defs", "definitions", "$id", "$schema", "$anchor", "$dynamicAnchor", "nullable")


def is_known(dialect: str) -> bool:
    return bool(_CURRENT.fullmatch(dialect) or _OLDER.fullmatch(dialect))


def as_2020(schema: dict[str, Any], origin: Origin) -> dict[str, Any]:
    """A schema of a 3.1 document, as its own `$schema` or the nearest one above it means it."""
    if "dependencies" in schema:
        schema = _without_dependencies(schema)
    older = _OLDER.fullmatch(_dialect(origin))
    if older is None:
        return schema
    schema = {key: value for key, value in schema.items() if key != "$id"}
    if "$ref" in schema and older[1].startswith("draft-"):
        return {key: schema[key] for key in kept_beside_reference("schema") if key in schema}
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
        if "additionalItems" in schema:
            schema["items"] = schema.pop("additionalItems")
    _make_bounds_numbers(schema)
    return schema


def from_30(schema: dict[str, Any]) -> None:
    if schema.get("nullable") is True and isinstance(schema.get("type"), str):
        schema["type"] = list(dict.fromkeys([schema["type"], "null"]))
    if "example" in schema and "examples" not in schema:
        schema["examples"] = [schema.pop("example")]
    _make_bounds_numbers(schema)


def drop_spent_keywords(schema: dict[str, Any]) -> None:
    """What served only references, or 3.0, has done its work once the document is bundled."""
    for keyword in _NOT_PUBLISHED:
        schema.pop(keyword, None)


def _dialect(origin: Origin) -> str:
    source = origin.source
    if not source.names_dialect:
        return ""
    nodes: list[Json] = [source.value]
    for step in origin.steps:
        try:
            nodes.append(lookup(nodes[-1], [step]))
        except (LookupError, TypeError, ValueError):
            break  # A keyword that was renamed above.
    named = (n.get("$schema") or n.get("jsonSchemaDialect") for n in nodes if isinstance(n, dict))
    return next((each for each in reversed(list(named)) if isinstance(each, str)), "")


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
