"""Warnings about schemas whose parts, taken together, allow less than each of them suggests."""

from collections.abc import Iterator
from typing import Any

from skillc.contract.schemas import (
    ALL_TYPES,
    IN_PLACE,
    Schema,
    Schemas,
    own_types,
    referenced_name,
    subschemas,
)
from skillc.jsonvalue import dumps, json_type
from skillc.rules.lint.surprises import warning
from skillc.rules.record import Finding
from skillc.spec.model import Spec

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


RULES = (allof_closed_object, discriminator_overlap, circular_union, impossible_schema)
