"""Describes which kind of object is at which place in an OpenAPI document.

Only these places are followed, so a `$ref` inside an example or an enum stays data. Malformed
parts are skipped, since validation reports them.
"""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any, NamedTuple

from skillc.core.contract.model import ADDED_MARK, AUTHORED_MARK, METHODS
from skillc.core.jsonvalue import Json, pointer, split_pointer
from skillc.core.schema.model import JsonPath, referenced_name, subschemas

SECTIONS = {
    "schema": "schemas",
    "response": "responses",
    "parameter": "parameters",
    "example": "examples",
    "body": "requestBodies",
    "header": "headers",
    "security scheme": "securitySchemes",
    "link": "links",
    "callback": "callbacks",
    "path item": "pathItems",
}
"""The kinds of object that a reference may point to, and their sections under `components`."""

SWAGGER_SECTIONS = {"schema": "definitions", "response": "responses", "parameter": "parameters"}
"""Swagger 2.0 has these sections at its top."""

# Only Swagger 2.0 has `items` in a parameter, and `schema` in a response.
_VALUE = {"schema": "schema", "content": "{media", "examples": "{example", "items": "schema"}
# `{kind` is a map of that kind, `[kind` a list, and `*` any key but an extension.
_FIELDS: dict[str, dict[str, str]] = {
    "document": {
        "info": "info",
        "x-skill": "skill",
        "paths": "paths",
        "webhooks": "{path item",
        "components": "components",
    },
    "components": {section: "{" + kind for kind, section in SECTIONS.items()},
    "paths": {"*": "path item"},
    "path item": {
        "parameters": "[parameter",
        "additionalOperations": "{operation",
        **dict.fromkeys(METHODS, "operation"),
    },
    "operation": {
        "parameters": "[parameter",
        "requestBody": "body",
        "responses": "responses",
        "callbacks": "{callback",
    },
    "callback": {"*": "path item"},
    "parameter": _VALUE,
    "header": _VALUE,
    "body": {"content": "{media"},
    "media": {
        "schema": "schema",
        "itemSchema": "schema",
        "examples": "{example",
        "encoding": "{encoding",
    },
    "encoding": {"headers": "{header"},
    "responses": {"*": "response"},
    "response": {
        "schema": "schema",
        "headers": "{header",
        "content": "{media",
        "links": "{link",
        AUTHORED_MARK: "response",
    },
    "skill": {
        "database": "database",
        "upstreams": "{upstream",
        "llm": "{model call",
        "settings": "{schema",
    },
    "model call": {"params": "{schema", "returns": "schema"},
    "database": {"columns": "{schema", "queries": "{query"},
    "query": {"params": "{schema", "columns": "{schema", "row": "schema"},
}


class Site(NamedTuple):
    kind: str
    pointer: str
    node: dict[str, Any]
    parent_kind: str = ""


def version_of(document: Json) -> str:
    """Such as `3.1`, for a document whose version has been checked."""
    return str(document["openapi"][:3]) if "openapi" in document else "2.0"


def children(kind: str, node: dict[str, Any]) -> Iterator[tuple[JsonPath, str, Json]]:
    """Yields the path, kind and value of each object directly inside this one."""
    if kind == "schema":
        yield from ((steps, kind, inner) for steps, inner in subschemas(node))
        return
    fields = _FIELDS.get(kind, {})
    for key, value in node.items():
        inner = fields.get(key) or ("" if key.startswith("x-") else fields.get("*", ""))
        if inner[:1] == "{" and isinstance(value, dict):
            yield from (((key, name), inner[1:], child) for name, child in value.items())
        elif inner[:1] == "[" and isinstance(value, list):
            yield from (((key, index), inner[1:], child) for index, child in enumerate(value))
        elif inner[:1].isalpha():
            yield (key,), inner, value


PRIVACY_MARKS = ("x-pii", "x-subject")


def kept_beside_reference(kind: str) -> tuple[str, ...]:
    """The annotations that are kept where OpenAPI ignores the siblings of `$ref`."""
    own = (*PRIVACY_MARKS, "x-from", "x-lint-ignore") if kind == "schema" else ("summary",)
    return ("$ref", "description", *own)


def walk(node: Json, kind: str = "document", at: str = "") -> Iterator[Site]:
    """Yields every object before its children. The caller may change each one that it gets."""
    pending = [Site(kind, at, node)]
    while pending:
        site = pending.pop()
        if isinstance(site.node, dict):
            yield site
            pending += reversed(
                [
                    Site(inner_kind, site.pointer + pointer(*steps), inner, site.kind)
                    for steps, inner_kind, inner in children(site.kind, site.node)
                ]
            )


def add_components(part: Json, whole: Json, *, with_subtypes: bool = False) -> None:
    """Copies into a part of a published document the components that it needs.

    A subtype extends a schema that has a discriminator. Nothing may refer to it, since its name
    is the value that selects it.
    """
    available, kinds = whole["components"], {section: kind for kind, section in SECTIONS.items()}
    schemas = available.get("schemas", {})
    extending: dict[str | None, list[str]] = {}
    for name, schema in schemas.items() if with_subtypes else ():
        for base in [schema, *schema.get("allOf", ())] if isinstance(schema, dict) else ():
            extending.setdefault(referenced_name(base), []).append(name)
    needed: set[tuple[str, str]] = set()
    pending = list(_references(part, "document"))
    while pending:
        section, name = found = pending.pop()
        if found in needed or name not in available.get(section, ()):
            continue
        needed.add(found)
        node = available[section][name]
        pending += _references(node, kinds[section])
        if section == "schemas" and isinstance(node, dict) and "discriminator" in node:
            family = [name]
            for member in family:
                family += (child for child in extending.get(member, ()) if child not in family)
            pending += (("schemas", member) for member in family)
    for section, name in sorted(needed):
        part["components"].setdefault(section, {})[name] = deepcopy(available[section][name])


def _references(node: Json, kind: str) -> Iterator[tuple[str, str]]:
    for site in walk(node, kind):
        targets = [site.node.get("$ref")]
        if site.kind == "schema":
            discriminator = site.node.get("discriminator", {})
            targets += [
                *discriminator.get("mapping", {}).values(),
                discriminator.get("defaultMapping"),
            ]
        for target in filter(None, targets):
            steps = split_pointer(target) if target.startswith("#/") else ["schemas", target]
            yield steps[-2], steps[-1]


def authored_sites(document: Json) -> list[Site]:
    """Lists a published contract's objects, except the responses that skillc added or merged."""
    sites, skipped, kept = [], "\0", "\0"
    for site in walk(document):
        inside = site.pointer + "/"
        if inside.startswith(skipped) and not inside.startswith(kept):
            continue
        if site.node.get(ADDED_MARK) is True or (
            site.kind == "response" and AUTHORED_MARK in site.node
        ):
            skipped, kept = inside, inside + AUTHORED_MARK + "/"
        else:
            sites.append(site)
    return sites


# Published objects list their keywords in one order, however the author arranged or merged them.
_ORDER = """
    openapi info jsonSchemaDialect servers x-skill $ref operationId name in title summary
    description version tags deprecated type format const enum default minimum exclusiveMinimum
    maximum exclusiveMaximum multipleOf minLength maxLength pattern minItems maxItems uniqueItems
    minProperties maxProperties readOnly writeOnly required style explode security parameters
    requestBody paths webhooks components schema itemSchema additionalProperties properties
    prefixItems items allOf anyOf oneOf if then else headers content responses
"""
_RANKS = {key: rank for rank, key in enumerate(_ORDER.split())}


def in_order(kind: str, node: dict[str, Any]) -> dict[str, Any]:
    """Returns a copy with its keywords in the published order."""
    if "*" in _FIELDS.get(kind, ()):
        return dict(node)
    keys = sorted(node, key=lambda k: (_RANKS.get(k, len(_RANKS)), "" if k in METHODS else k))
    return {key: node[key] for key in keys}
