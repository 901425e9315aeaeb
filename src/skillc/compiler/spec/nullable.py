"""Gives `nullable: true` in an upstream's answers the meaning that vendors intend.

OpenAPI 3.0 lets it count only beside `type`, and 3.1 not at all. Vendors also write it beside
`anyOf`, `allOf` and `$ref`, and beside an `enum` that lacks null.
"""

from collections.abc import Iterable
from typing import Any

from skillc.core.contract.reader import read_api
from skillc.core.jsonvalue import Json
from skillc.core.schema.model import IN_PLACE, keyword_names

WRAPPED_MARK = "x-skillc-nullable"
"""Marks an `anyOf: [schema, {type: null}]` that skillc made from a nullable schema."""

_ASSERTIONS = keyword_names("assertion", "branch", "condition") | {"discriminator"}
_REFUSING_NULL = IN_PLACE | {"$ref", "type", "enum", "const"}


def is_marked(schema: dict[str, Any]) -> bool:
    """Whether the schema is marked nullable. Beside a reference, the mark is often in `allOf`."""
    members = schema.get("allOf")
    bare = (
        member
        for member in (members if isinstance(members, list) else ())
        if isinstance(member, dict) and _ASSERTIONS.isdisjoint(member)
    )
    return any(part.get("nullable") is True for part in (schema, *bare))


def allow_null_in_answers(document: Json, marked: Iterable[dict[str, Any]]) -> None:
    """Changes those of the document's schemas that a response uses."""
    api = read_api(document)
    owners = (one for op in api.operations.values() for one in op.schema_owners("response"))
    roots = api.schemas.compile({"allOf": [owner.schema for owner in owners]})
    answered = {
        id(node.source) for root in (roots, *roots.reachable().values()) for node in root.walk()
    }
    for schema in marked:
        if id(schema) in answered:
            _allow_null(schema)


def _allow_null(schema: dict[str, Any]) -> None:
    if _REFUSING_NULL.intersection(schema) - {"type", "enum", "anyOf"}:
        inner = {key: schema.pop(key) for key in list(schema) if key in _ASSERTIONS}
        schema |= {"anyOf": [inner, {"type": "null"}], WRAPPED_MARK: True}
        return
    if isinstance(schema.get("type"), str):
        schema["type"] = [schema["type"]]
    for keyword, null in (("type", "null"), ("enum", None), ("anyOf", {"type": "null"})):
        if keyword in schema and null not in schema[keyword]:
            schema[keyword] = [*schema[keyword], null]
