"""Checks a bundled document against OpenAPI, JSON Schema and skillc's extensions."""

import json
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from skillc.contract.model import ADDED_MARK, AUTHORED_MARK
from skillc.jsonvalue import Json, pointer
from skillc.schema.model import with_subschemas
from skillc.schema.patterns import PatternError, compile_pattern
from skillc.schema.validator import Validator
from skillc.spec import drafts
from skillc.spec.explain import Checker
from skillc.spec.files import Finding
from skillc.spec.grammar import Site

EXTENSIONS_SCHEMA = Path(__file__).with_name("extensions.schema.json")

_ON_OPERATIONS = ("operation",)
EXTENSIONS = {
    "x-skill": ("document",),
    "x-timeout": _ON_OPERATIONS,
    "x-agent": _ON_OPERATIONS,
    "x-writes": _ON_OPERATIONS,
    "x-pii": ("schema", "parameter", "header"),
    "x-lint-ignore": (),
}
"""The kinds of object on which each has an effect. None are listed where all are meant."""
_INSIDE_SKILL = ("skill", "database", "query", "upstream")
_TEXT = {"type": "string"}
_SCHEMA_OBJECT = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$id": "urn:skillc:schema-object",
    "$dynamicAnchor": "meta",
    "$ref": "https://json-schema.org/draft/2020-12/schema",
    "properties": {
        "discriminator": {
            "type": "object",
            "required": ["propertyName"],
            "properties": {
                "propertyName": _TEXT,
                "mapping": {"type": "object", "additionalProperties": _TEXT},
            },
        },
        "xml": {"type": "object"},
        "externalDocs": {"type": "object", "required": ["url"]},
    },
}


def structure_errors(document: Json, *, is_30: bool) -> Iterator[Finding]:
    """By openapi-spec-validator's schema for the version."""
    found = _openapi_checker(is_30).errors(document)
    # `consistency` reports a repeated parameter, with both of its places.
    return (each for each in found if each.message != "'parameters' lists something twice")


def schema_errors(sites: Iterable[Site]) -> Iterator[Finding]:
    """Of schemas that are in 3.1's form."""
    for site in sites:
        if site.kind == "document":
            yield from _dialect_errors(site, "jsonSchemaDialect")
        if site.kind != "schema":
            continue
        if site.parent_kind != "schema":
            yield from _schema_checker().errors(site.node, site.pointer)
        yield from _dialect_errors(site, "$schema")
        yield from _pattern_errors(site)
        if "$recursiveRef" in site.node:
            message = "$recursiveRef is not supported"
            yield Finding(site.pointer + "/$recursiveRef", message, "use $ref")


def compile_errors(sites: Iterable[Site]) -> Iterator[Finding]:
    """What is valid JSON Schema and yet beyond the judge, such as a length of 1e30."""
    own = {
        site.pointer: with_subschemas(site.node, lambda *_: True) | {"$ref": "#/$defs/any"}
        for site in sites
        if site.kind == "schema"
    }
    if own and _compile_error(list(own.values())):
        for at, schema in own.items():
            if error := _compile_error([schema]):
                yield Finding(at, f"this schema cannot be compiled: {error}", "simplify it")


def extension_errors(sites: Iterable[Site], *, of_skill: bool) -> Iterator[Finding]:
    """An upstream's document was not written for skillc, so less is asked of it."""
    for kind, at, node, _ in sites:
        for key in [key for key in node if key.startswith("x-") and kind not in _INSIDE_SKILL]:
            here, homes = at + pointer(key), EXTENSIONS.get(key)
            if homes is not None and (kind in homes or (of_skill and not homes)):
                yield from _extension_checker(key).errors(node[key], here)
            elif homes and of_skill:
                hint = f"move it to the {' or '.join(homes)} that it is meant for"
                yield Finding(here, f"{key} has no effect here", hint)
            elif key.startswith("x-skillc-") and (
                of_skill or key not in (ADDED_MARK, AUTHORED_MARK)
            ):
                hint = "remove it; skillc writes such keys into the contracts that it publishes"
                yield Finding(here, f"{key} is reserved", hint)


def _dialect_errors(site: Site, keyword: str) -> Iterator[Finding]:
    dialect = site.node.get(keyword)
    if isinstance(dialect, str) and not drafts.is_known(dialect):
        hint = "remove it to use JSON Schema 2020-12"
        yield Finding(site.pointer + pointer(keyword), f"unknown dialect {dialect!r}", hint)


def _pattern_errors(site: Site) -> Iterator[Finding]:
    keys = site.node.get("patternProperties")
    patterns = {pointer("patternProperties", k): k for k in keys} if isinstance(keys, dict) else {}
    if isinstance(site.node.get("pattern"), str):
        patterns["/pattern"] = site.node["pattern"]
    for at, pattern in patterns.items():
        try:
            compile_pattern(pattern)
        except PatternError as error:
            hint = "patterns are ECMA-262 regular expressions, as in JavaScript"
            yield Finding(site.pointer + at, f"not a regular expression: {error}", hint)


def _compile_error(schemas: list[Json]) -> str:
    try:
        Validator({"prefixItems": schemas, "$defs": {"any": True}})
    except ValueError as error:
        return str(error).partition("\n")[0][:200]
    return ""


@cache
def _openapi_checker(is_30: bool) -> Checker:
    # Read as a file, since importing the library takes longer than checking most specs.
    name = f"openapi_spec_validator/resources/schemas/v{'3.0' if is_30 else '3.1'}/schema.json"
    path = distribution("openapi-spec-validator").locate_file(name)
    return Checker(json.loads(Path(str(path)).read_bytes()))


@cache
def _schema_checker() -> Checker:
    return Checker(_SCHEMA_OBJECT)


@cache
def _extension_checker(name: str) -> Checker:
    schema = json.loads(EXTENSIONS_SCHEMA.read_bytes())
    return Checker({"$defs": schema["$defs"], "$ref": f"#/$defs/{name}"})
