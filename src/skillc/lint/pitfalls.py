"""Warnings where OpenAPI means something other than authors expect."""

from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache, partial
from typing import Any

from skillc.jsonvalue import Json, dumps, json_type, pointer
from skillc.lint.rule import lint_rule
from skillc.schema.model import (
    ALL_TYPES,
    IN_PLACE,
    Schema,
    Schemas,
    own_types,
    referenced_name,
    subschemas,
)
from skillc.spec.files import Finding
from skillc.spec.grammar import SECTIONS, kept_beside_reference
from skillc.spec.model import Spec
from skillc.spec.validation import EXTENSIONS

warning = partial(lint_rule, severity="warning")

_KEYWORDS = """
    $ref $comment additionalProperties allOf anyOf const contains contentEncoding contentMediaType
    contentSchema default dependentRequired dependentSchemas deprecated description discriminator
    else enum example examples exclusiveMaximum exclusiveMinimum externalDocs format if items
    maxContains maxItems maxLength maxProperties maximum minContains minItems minLength
    minProperties minimum multipleOf not oneOf pattern patternProperties prefixItems properties
    propertyNames readOnly required then title type unevaluatedItems unevaluatedProperties
    uniqueItems writeOnly xml
"""
_KNOWN = frozenset((*_KEYWORDS.split(), *EXTENSIONS))


def _as_written(spec: Spec, at: str) -> dict[str, Json]:
    written = spec.authored(at)
    return written if isinstance(written, dict) else {}


@warning(
    "nullable-enum",
    "A type that allows null does not add null to an enum, so null is refused.",
    "add null to the enum, or take it out of the type",
)
def nullable_enum(spec: Spec) -> Iterator[Finding]:
    for _, at, schema, _ in spec.sites("schema"):
        if "null" in schema.get("type", ()) and None not in schema.get("enum", [None]):
            yield Finding(at + "/enum", "the type allows null, but this enum does not")


@warning(
    "nullable-ignored",
    "`nullable` works only in OpenAPI 3.0, and only beside `type`. Anywhere else null is refused.",
    "write type: [string, 'null'], or anyOf with {type: 'null'}",
)
def nullable_ignored(spec: Spec) -> Iterator[Finding]:
    for _, at, schema, _ in spec.sites("schema"):
        written = _as_written(spec, at)
        if written.get("nullable") is True and "null" not in spec.contract.schemas.types(schema):
            if not spec.is_30:
                yield Finding(at + "/nullable", "nullable has no effect in OpenAPI 3.1")
            elif "$ref" not in written and not {"type", "enum"} <= written.keys():
                hint = "put type and nullable in one schema, or move to 3.1 and use anyOf"
                yield Finding(at + "/nullable", "nullable has no effect here", hint)


@warning(
    "ref-siblings",
    "OpenAPI 3.0 ignores whatever stands beside `$ref`, and so does 3.1 outside schemas. "
    "skillc keeps `description`, and in a schema `x-pii` and `x-lint-ignore`.",
    "move the $ref into an allOf, or use OpenAPI 3.1",
)
def ref_siblings(spec: Spec) -> Iterator[Finding]:
    for kind, at, node, _ in spec.sites(*SECTIONS):
        if "$ref" in node and "$ref" in (written := _as_written(spec, at)):
            is_whole = kind == "schema" and not spec.is_30
            ignored = [key for key in written if key not in kept_beside_reference(kind)]
            hint = "" if kind == "schema" else "move it into the component"
            if ignored and not is_whole:
                message = f"ignored beside $ref: {', '.join(ignored)}"
                yield Finding(at + pointer(ignored[0]), message, hint)


@warning(
    "unknown-keyword",
    "JSON Schema ignores a keyword that it does not know, so a misspelt one checks nothing. "
    "The same goes for a misspelt extension of skillc's.",
    "remove it, or start its name with x-",
)
def unknown_keyword(spec: Spec) -> Iterator[Finding]:
    for kind, at, node, _ in spec.sites():
        for key in [key for key in node if key not in _KNOWN]:
            is_extension = key.startswith("x-")
            if is_extension or kind == "schema":
                meant = _meant(key)
                if meant or not is_extension:
                    hint = f"did you mean {meant!r}?" if meant else ""
                    yield Finding(at + pointer(key), f"{key!r} is unknown and is ignored", hint)


@warning(
    "ignored-header",
    "OpenAPI ignores header parameters named Accept, Content-Type and Authorization.",
    "use content for media types and security for credentials",
)
def ignored_header(spec: Spec) -> Iterator[Finding]:
    for _, at, node, _ in spec.sites("parameter"):
        if node.get("in") == "header" and node["name"].lower() in (
            "accept",
            "content-type",
            "authorization",
        ):
            yield Finding(at, f"the header {node['name']} never reaches the handler")


@cache
def _meant(key: str) -> str | None:
    spelled = key.lower().replace("_", "-") if key.startswith("x-") else key
    cutoff = 0.85 if key.startswith("x-") else 0.7
    return next(iter(get_close_matches(spelled, sorted(_KNOWN), n=1, cutoff=cutoff)), None)


_RANGES = (
    ("minimum", "maximum"),
    ("minLength", "maxLength"),
    ("minItems", "maxItems"),
    ("minProperties", "maxProperties"),
)


def _is_closed(schema: dict[str, Any]) -> bool:
    return schema.get("additionalProperties") is False and "patternProperties" not in schema


@warning(
    "allof-closed-object",
    "`additionalProperties: false` knows only the properties beside it, so it refuses those that "
    "`allOf` or `$ref` adds.",
    "leave the parts open, and close the whole with unevaluatedProperties: false (OpenAPI 3.1)",
)
def allof_closed_object(spec: Spec) -> Iterator[Finding]:
    for _, at, schema, _ in spec.sites("schema"):
        if "allOf" in schema or ("$ref" in schema and len(schema) > 1):
            parts = spec.contract.schemas.conjuncts(schema)
            declared = {name for part in parts for name in part.get("properties", ())}
            closed = (part.get("properties", {}).keys() for part in parts if _is_closed(part))
            if refused := sorted({name for allowed in closed for name in declared - allowed}):
                message = f"a closed part refuses what another declares: {', '.join(refused[:5])}"
                yield Finding(at + "/allOf", message)


@warning(
    "discriminator-overlap",
    "Only JSON Schema judges: a discriminator chooses no branch. A value that fits two branches "
    "of a `oneOf` is refused, and one with another branch's tag is accepted.",
    "in each branch, require the property and give it a const or an enum of its own",
)
def discriminator_overlap(spec: Spec) -> Iterator[Finding]:
    for _, at, schema, _ in spec.sites("schema"):
        if "discriminator" in schema and len(schema.get("oneOf", ())) > 1:
            name = schema["discriminator"]["propertyName"]
            tags = [_tags(spec.contract.schemas, branch, name) for branch in schema["oneOf"]]
            listed = [tag for each in tags for tag in each or ()]
            if None in tags or len(listed) > len(set(listed)):
                yield Finding(at + "/discriminator", f"{name!r} does not tell the branches apart")


@warning(
    "circular-union",
    "A schema that is its own branch, such as a parent whose `oneOf` lists children that extend "
    "it, has no defined meaning in JSON Schema. Other tools may never finish on it.",
    "move what the branches share into a schema of its own",
)
def circular_union(spec: Spec) -> Iterator[Finding]:
    named = spec.contract.schemas.named
    graph = {name: set(_names_in_place(schema)) for name, schema in named.items()}
    for _, at, schema, _ in spec.sites("schema"):
        name = at.removeprefix("/components/schemas/")
        if name in graph and not (IN_PLACE - {"allOf"}).isdisjoint(schema):
            reached, new = set[str](), graph[name]
            while new:
                reached |= new
                new = {further for each in new for further in graph[each]} - reached
            if name in reached:
                yield Finding(at, f"{name} is one of its own branches")


@warning(
    "impossible-schema",
    "No value can meet bounds that cross, have a required property that a closed object lacks, "
    "or be an enum's member of another type.",
    "correct one of the two",
)
def impossible_schema(spec: Spec) -> Iterator[Finding]:
    for _, at, schema, _ in spec.sites("schema"):
        for low, high in _RANGES:
            if low in schema and high in schema and schema[low] > schema[high]:
                yield Finding(f"{at}/{low}", f"{low} is greater than {high}")
        allowed = own_types({"type": schema.get("type", ALL_TYPES)})
        for index, member in enumerate(schema.get("enum", ())):
            if json_type(member) not in allowed:
                message = f"the type does not allow {dumps(member)[:40]}"
                yield Finding(f"{at}/enum/{index}", message, "quote it, or widen the type")
        for index, name in enumerate(schema.get("required", ()) if _is_closed(schema) else ()):
            if name not in schema.get("properties", ()):
                message = f"{name!r} is required, but is not among the properties"
                yield Finding(f"{at}/required/{index}", message, "declare it, or correct its name")


def _tags(schemas: Schemas, branch: Schema, name: str) -> set[str] | None:
    """The values that a branch allows for the property. None stands for any."""
    allowed = [
        set(map(dumps, [each["const"]] if "const" in each else each["enum"]))
        for part in schemas.conjuncts(branch)
        for each in schemas.conjuncts(part.get("properties", {}).get(name, True))
        if "const" in each or "enum" in each
    ]
    return set.intersection(*allowed) if allowed else None


def _names_in_place(schema: Schema) -> Iterator[str]:
    if (name := referenced_name(schema)) is not None:
        yield name
    for steps, inner in subschemas(schema):
        if steps[0] in IN_PLACE:
            yield from _names_in_place(inner)


RULES = (
    nullable_enum,
    nullable_ignored,
    ref_siblings,
    unknown_keyword,
    ignored_header,
    allof_closed_object,
    discriminator_overlap,
    circular_union,
    impossible_schema,
)
