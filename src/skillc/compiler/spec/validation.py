"""Validates a bundled document against OpenAPI, JSON Schema and skillc's extensions."""

import json
import re
from collections.abc import Container, Hashable, Iterable, Iterator
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from skillc.compiler.spec import drafts
from skillc.compiler.spec.explain import Checker, meta_schema
from skillc.compiler.spec.files import Finding, Origins
from skillc.core.contract.grammar import SECTIONS, Site, version_of
from skillc.core.contract.model import ADDED_MARK, AUTHORED_MARK
from skillc.core.contract.reader import operations_in
from skillc.core.jsonvalue import Json, pointer, split_pointer
from skillc.core.schema.model import IN_PLACE, JsonSchema, subschemas, unrolled, with_subschemas
from skillc.core.schema.patterns import PatternError, compile_pattern
from skillc.core.schema.validator import Validator

EXTENSIONS_SCHEMA = Path(__file__).with_name("extensions.schema.json")

_ON_OPERATIONS = ("operation",)
EXTENSIONS = {
    "x-skill": ("document",),
    "x-timeout": _ON_OPERATIONS,
    "x-agent": _ON_OPERATIONS,
    "x-writes": _ON_OPERATIONS,
    "x-effects": _ON_OPERATIONS,
    "x-destructive": _ON_OPERATIONS,
    "x-pii": ("schema", "parameter", "header"),
    "x-subject": ("schema", "parameter", "header"),
    "x-lint-ignore": (),
}
"""The kinds of object that each extension applies to. An empty tuple means every kind."""
_ONLY_IN_SKILLS = ("x-subject", "x-effects", "x-destructive")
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
    """Checks the document against the JSON Schema of its OpenAPI version."""
    found = _openapi_checker("3.0" if is_30 else version_of(document)).errors(document)
    # `consistency_errors` reports a repeated parameter, with both of its places.
    return (finding for finding in found if finding.message != "'parameters' lists something twice")


def schema_errors(sites: Iterable[Site]) -> Iterator[Finding]:
    """Checks schemas that have been converted to OpenAPI 3.1."""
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
    """Finds valid schemas that the validator cannot compile, such as a length of 1e30."""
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
    """`of_skill` is false for an upstream's document, which was not written for skillc."""
    for kind, at, node, _ in sites:
        if at.startswith("/x-skill") and kind != "schema":
            continue  # The schema of x-skill has checked these keys.
        for key in [key for key in node if key.startswith("x-")]:
            if key in _ONLY_IN_SKILLS and not of_skill:
                continue
            here, allowed_on = at + pointer(key), EXTENSIONS.get(key)
            if allowed_on is not None and (kind in allowed_on or (of_skill and not allowed_on)):
                yield from _extension_checker(key).errors(node[key], here)
            elif allowed_on and of_skill:
                hint = f"move it to the {' or '.join(allowed_on)} that it is meant for"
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
def _openapi_checker(version: str) -> Checker:
    schema = meta_schema(version)
    if version == "3.1":  # FastAPI writes this key of 3.2 into documents that it labels 3.1.
        media = schema["$defs"]["media-type"]["properties"]
        media["itemSchema"] = media["schema"]
    return Checker(schema)


@cache
def _schema_checker() -> Checker:
    return Checker(_SCHEMA_OBJECT)


@cache
def _extension_checker(name: str) -> Checker:
    schema = json.loads(EXTENSIONS_SCHEMA.read_bytes())
    return Checker({"$defs": schema["$defs"], "$ref": f"#/$defs/{name}"})


PATH_TEMPLATE = re.compile(r"\{([^{}]*)\}")
_MAX_CHAIN_LENGTH = 100
_MAX_SCHEMAS_PER_VALUE = 100_000


def consistency_errors(document: Json, sites: list[Site], origins: Origins) -> Iterator[Finding]:
    """Checks the OpenAPI rules that a JSON Schema cannot express. Skips malformed parts."""

    def duplicates(
        named: Iterable[tuple[Hashable, str]], what: str, hint: str
    ) -> Iterator[Finding]:
        first: dict[Hashable, str] = {}
        for name, at in named:
            if first.setdefault(name, at) != at:
                other = origins.of(first[name]).diagnostic("", "", "").location
                yield Finding(at, f"the same {what} is already at {other}", hint)

    items = [site for site in sites if site.parent_kind == "paths"]
    operations = [(item, site) for item in items for site in _operations(item)]
    ids = (_text_field(site.node, site.pointer, "operationId") for _, site in operations)
    yield from duplicates(filter(None, ids), "operationId", "give each operation its own")
    tags = (_text_field(tag, at, "name") for at, tag in _entries(document, "", "tags"))
    yield from duplicates(filter(None, tags), "tag", "merge the two")
    routes = (
        ((PATH_TEMPLATE.sub("{}", item.pointer), site.pointer.rpartition("/")[2]), site.pointer)
        for item, site in operations
    )
    yield from duplicates(routes, "method and path", "names in {braces} do not tell paths apart")
    for owner in [*items, *(site for _, site in operations)]:
        named = (((place, name), at) for place, name, at in _parameters(document, owner) if place)
        yield from duplicates(named, "parameter", "remove one of them")
    for item, operation in operations:
        yield from _path_parameter_errors(document, item, operation)
    for kind, at, node, _ in sites:
        if kind == "link" and node.keys().isdisjoint(("$ref", "operationId", "operationRef")):
            yield Finding(at, "this link names no operation", "add operationId")


def cycle_errors(document: Json) -> Iterator[Finding]:
    """Finds reference cycles, and chains of references that are too long or too wide."""
    for kind, section in SECTIONS.items():
        named = mapping_at(mapping_at(document, "components"), section)
        graph = {
            name: list(_referenced_names(node, kind, ("allOf",))) for name, node in named.items()
        }
        while True:
            try:
                TopologicalSorter(graph).prepare()
                break
            except CycleError as error:
                names = error.args[1][::-1]
                message = f"these references never reach a {kind}: {' -> '.join(names[:10])}"
                hint = "break the cycle; a schema may hold itself under properties or items"
                yield Finding(pointer("components", section, names[0]), message, hint)
                graph |= {name: [] for name in names}
        graph = {
            name: list(_referenced_names(node, kind, IN_PLACE)) for name, node in named.items()
        }
        sizes = unrolled(graph)
        for name, length in unrolled(graph, max).items():
            at = pointer("components", section, name)
            if length == _MAX_CHAIN_LENGTH + 1:
                message = f"more than {_MAX_CHAIN_LENGTH} references in a row start here"
                yield Finding(at, message, "shorten the chain")
            largest_part = max((sizes[part] for part in graph.get(name, ())), default=0)
            if largest_part <= _MAX_SCHEMAS_PER_VALUE < sizes[name]:
                message = f"this applies more than {_MAX_SCHEMAS_PER_VALUE:,} schemas to one value"
                yield Finding(at, message, "refer to each schema only once in a union or allOf")


def _referenced_names(node: JsonSchema, kind: str, keywords: Container[str]) -> Iterator[str]:
    """Yields the components that a node refers to, directly or through these keywords."""
    if isinstance(node, dict):
        if isinstance(node.get("$ref"), str):
            yield from split_pointer(node["$ref"])[-1:]
        for steps, inner in subschemas(node) if kind == "schema" else ():
            if str(steps[0]) in keywords:
                yield from _referenced_names(inner, kind, keywords)


def mapping_at(node: Json, key: str) -> dict[str, Any]:
    """Returns `node[key]`, or an empty dict if that is missing or malformed."""
    return node[key] if isinstance(node.get(key), dict) else {}


def _entries(node: Json, at: str, key: str) -> list[tuple[str, Json]]:
    listed = node[key] if isinstance(node.get(key), list) else []
    return [(at + pointer(key, index), entry) for index, entry in enumerate(listed)]


def _text_field(node: Json, at: str, key: str) -> tuple[str, str] | None:
    has_it = isinstance(node, dict) and isinstance(node.get(key), str)
    return (node[key], at + pointer(key)) if has_it else None


def _operations(item: Site) -> Iterator[Site]:
    for steps, node in operations_in(item.node):
        if isinstance(node, dict):
            yield Site("operation", item.pointer + pointer(*steps), node)


def _parameters(document: Json, owner: Site) -> Iterator[tuple[str, str, str]]:
    """Yields each parameter's location, name and pointer. The location is empty if invalid."""
    shared = mapping_at(mapping_at(document, "components"), "parameters")
    for at, node in _entries(owner.node, owner.pointer, "parameters"):
        for _ in range(_MAX_CHAIN_LENGTH):
            if not isinstance(node, dict) or "$ref" not in node:
                break
            node = shared.get(str(node["$ref"]).rpartition("/")[2])
        place, name = _text_field(node, at, "in"), _text_field(node, at, "name")
        if place and name and place[0] in ("path", "query", "header", "cookie"):
            yield place[0], name[0].lower() if place[0] == "header" else name[0], at
        else:
            yield "", "", at


def _path_parameter_errors(document: Json, item: Site, operation: Site) -> Iterator[Finding]:
    path = split_pointer(item.pointer)[-1]
    wanted = PATH_TEMPLATE.findall(path)
    parameters = [*_parameters(document, item), *_parameters(document, operation)]
    declared = {name: at for place, name, at in parameters if place == "path"}
    if "" in wanted or not set("{}").isdisjoint(PATH_TEMPLATE.sub("", path)):
        hint = "write a parameter as {name}, and a literal brace as %7B or %7D"
        yield Finding(item.pointer, "the braces in this path do not enclose a name", hint)
        return
    for name in wanted if all(place for place, _, _ in parameters) else ():
        if name not in declared:
            hint = f"add a parameter with name: {name}, in: path and required: true"
            yield Finding(operation.pointer, f"the path's {{{name}}} is not declared", hint)
    for name, at in declared.items():
        if name not in wanted:
            hint = f"add {{{name}}} to the path, or move the parameter to the query"
            yield Finding(at, f"the path parameter {name!r} is not in {path}", hint)
