"""Warnings where OpenAPI means something other than authors expect."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache, partial
from typing import Any

from skillc.compiler.lint.examples import default_fits
from skillc.compiler.lint_rule import IgnoredExtension, lint_rule
from skillc.compiler.spec.files import Finding
from skillc.compiler.spec.model import Spec
from skillc.compiler.spec.validation import EXTENSIONS_SCHEMA
from skillc.core.contract.grammar import SECTIONS, kept_beside_reference
from skillc.core.contract.model import RateLimit
from skillc.core.contract.reader import IGNORED_REQUEST_HEADERS
from skillc.core.jsonvalue import Json, dumps, json_type, loads, pointer
from skillc.core.schema.model import IN_PLACE, KEYWORDS, SIZE_KEYWORDS, Keyword, Schema
from skillc.core.schema.sets import closure, conjuncts

warning = partial(lint_rule, severity="warning")

# Other tools use these keys too, so `spec.validation` refuses no value of them.
_SHARED_EXTENSIONS = ("x-rate-limit", "x-idempotent")
_PERIOD_SPELLINGS = {"second": "s|sec.*", "minute": "m|min.*", "hour": "h.*", "day": "d.*"}
_RANGES: tuple[tuple[Keyword[Any], Keyword[Any]], ...] = (
    (Schema.minimum, Schema.maximum),
    *SIZE_KEYWORDS.values(),
)


def _as_written(spec: Spec, at: str) -> dict[str, Json]:
    written = spec.authored(at)
    return written if isinstance(written, dict) else {}


@warning(
    "nullable-enum",
    "A type that allows null does not add null to an enum, so null is refused.",
    "add null to the enum, or take it out of the type",
)
def nullable_enum(spec: Spec) -> Iterator[Finding]:
    for schema in spec.schemas():
        if "null" in (schema.type or ()) and schema.has(Schema.enum) and None not in schema.enum:
            yield Finding(schema.at(Schema.enum), "the type allows null, but this enum does not")


@warning(
    "nullable-ignored",
    "`nullable` works only in OpenAPI 3.0, and only beside `type`. Anywhere else null is refused.",
    "write type: [string, 'null'], or anyOf with {type: 'null'}",
)
def nullable_ignored(spec: Spec) -> Iterator[Finding]:
    for schema in spec.schemas():
        written = _as_written(spec, at := schema.pointer)
        if written.get("nullable") is True and "null" not in schema.types:
            if not spec.is_30:
                yield Finding(at + "/nullable", "nullable has no effect in OpenAPI 3.1")
            elif "$ref" not in written and not {"type", "enum"} <= written.keys():
                hint = "put type and nullable in one schema, or move to 3.1 and use anyOf"
                yield Finding(at + "/nullable", "nullable has no effect here", hint)


@warning(
    "ref-siblings",
    "OpenAPI 3.0 ignores whatever is written beside `$ref`, and so does 3.1 outside schemas. "
    "skillc keeps `description`, and in a schema `x-pii`, `x-subject` and `x-lint-ignore`.",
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
    "A misspelt extension of skillc's is ignored too, and is an error in a strict skill.",
    "remove it, or start its name with x-",
)
def unknown_keyword(spec: Spec) -> Iterator[Finding]:
    for kind, at, node, _ in spec.sites():
        for key in [key for key in node if key not in KEYWORDS and key not in _extensions()]:
            is_extension = key.startswith("x-")
            if is_extension or kind == "schema":
                meant = _closest_key(key)
                if meant or not is_extension:
                    hint = f"did you mean {meant!r}?" if meant else ""
                    found = IgnoredExtension if meant in _extensions() else Finding
                    yield found(at + pointer(key), f"{key!r} is unknown and is ignored", hint)


@lint_rule(
    "foreign-extension",
    "Other tools use `x-rate-limit` and `x-idempotent` too. skillc ignores a value in another "
    "shape, or in another place than an operation.",
    "write x-rate-limit: 5/hour (second, minute, hour or day), or x-idempotent: true",
    strictness=True,
)
def foreign_extension(spec: Spec) -> Iterator[Finding]:
    for kind, at, node, _ in spec.sites():
        for key in (key for key in _SHARED_EXTENSIONS if key in node):
            value = node[key]
            fits = RateLimit.parse(value) if key == "x-rate-limit" else isinstance(value, bool)
            if kind != "operation":
                hint = "move it to each operation that it is meant for"
                yield Finding(at + pointer(key), f"{key} has no effect here", hint)
            elif not fits:
                message = f"{key} is not in skillc's shape and is ignored"
                meant = _meant_limit(value) if key == "x-rate-limit" else _meant_boolean(value)
                yield Finding(at + pointer(key), message, f"write {key}: {meant}")


def _meant_limit(value: Json) -> str:
    found = re.fullmatch(r"\s*([0-9]+)\s*(?:/|per)?\s*1?\s*([a-z]+)\s*", str(value).lower())
    for period, spellings in _PERIOD_SPELLINGS.items():
        if found and re.fullmatch(spellings, found[2]):
            return str(RateLimit.parse(f"{found[1]}/{period}") or f"5/{period}")
    return "5/hour, with your number of calls and second, minute, hour or day"


def _meant_boolean(value: Json) -> str:
    return "false" if str(value).lower() in ("false", "no", "off", "0") else "true"


@warning(
    "ignored-header",
    "OpenAPI ignores header parameters named Accept, Content-Type and Authorization.",
    "use content for media types and security for credentials",
)
def ignored_header(spec: Spec) -> Iterator[Finding]:
    for _, at, node, _ in spec.sites("parameter"):
        if node.get("in") == "header" and node["name"].lower() in IGNORED_REQUEST_HEADERS:
            yield Finding(at, f"the header {node['name']} never reaches the handler")


@cache
def _extensions() -> list[str]:
    """The names of skillc's extensions, read from their published schema."""
    return [name for name in loads(EXTENSIONS_SCHEMA.read_bytes())["$defs"] if name[:2] == "x-"]


@cache
def _closest_key(key: str) -> str | None:
    if key.lower().startswith(("x-", "x_")):
        name = key.lower().replace("_", "-")
        # Two swapped letters would put a short name below the similarity cutoff.
        close = [known for known in _extensions() if sorted(known) == sorted(name)]
        close += get_close_matches(name, _extensions(), n=1, cutoff=0.85)
    else:
        close = get_close_matches(key, [*KEYWORDS, *_extensions()], n=1, cutoff=0.7)
    return next(iter(close), None)


def _is_closed(schema: Schema) -> bool:
    others = schema.additional_properties
    return others is not None and others.is_false and not schema.has(Schema.pattern_properties)


@warning(
    "allof-closed-object",
    "`additionalProperties: false` knows only the properties beside it, so it refuses those that "
    "`allOf` or `$ref` adds.",
    "leave the parts open, and close the whole with unevaluatedProperties: false (OpenAPI 3.1)",
)
def allof_closed_object(spec: Spec) -> Iterator[Finding]:
    for schema in spec.schemas():
        if schema.all_of or (schema.ref and len(schema.keywords) > 1):
            parts = conjuncts(schema)
            closed = [part for part in parts if _is_closed(part)]
            refused = {
                name for part in closed for name in parts.properties.keys() - part.properties
            }
            if refused:
                names = ", ".join(sorted(refused)[:5])
                yield Finding(
                    schema.at(Schema.all_of),
                    f"a closed part refuses what another declares: {names}",
                )


@warning(
    "discriminator-overlap",
    "A discriminator does not choose the branch that a value is validated against. "
    "A value that fits two branches "
    "of a `oneOf` is refused, and one with another branch's tag is accepted.",
    "in each branch, require the property and give it a const or an enum of its own",
)
def discriminator_overlap(spec: Spec) -> Iterator[Finding]:
    for schema in spec.schemas():
        if schema.discriminator and len(schema.one_of) > 1:
            name = schema.discriminator["propertyName"]
            tags = [_tags(branch, name) for branch in schema.one_of]
            listed = [tag for allowed in tags for tag in allowed or ()]
            if None in tags or len(listed) > len(set(listed)):
                yield Finding(
                    schema.at(Schema.discriminator), f"{name!r} does not tell the branches apart"
                )


@warning(
    "circular-union",
    "A schema that is its own branch, such as a parent whose `oneOf` lists children that extend "
    "it, has no defined meaning in JSON Schema. Other tools may never finish on it.",
    "move what the branches share into a schema of its own",
)
def circular_union(spec: Spec) -> Iterator[Finding]:
    for schema in spec.schemas():
        name = schema.pointer.removeprefix("/components/schemas/")
        is_union = not (IN_PLACE - {"allOf"}).isdisjoint(schema.keywords)
        if (
            name in spec.contract.schemas.definitions
            and is_union
            and any(part.ref is schema for part in closure(schema, IN_PLACE))
        ):
            yield Finding(schema.pointer, f"{name} is one of its own branches")


@warning(
    "impossible-schema",
    "No value can meet bounds that cross, have a required property that a closed object lacks, "
    "or be an enum's member of another type.",
    "correct one of the two",
)
def impossible_schema(spec: Spec) -> Iterator[Finding]:
    for schema in spec.schemas():
        for low, high in _RANGES:
            if schema.has(low) and schema.has(high) and schema.get(low) > schema.get(high):
                yield Finding(schema.at(low), f"{low.name} is greater than {high.name}")
        for index, member in enumerate(schema.enum):
            if json_type(member) not in schema.declared_types:
                message = f"the type does not allow {dumps(member)[:40]}"
                yield Finding(schema.at(Schema.enum, index), message, "quote it, or widen the type")
        for index, name in enumerate(schema.required if _is_closed(schema) else ()):
            if name not in schema.properties:
                message = f"{name!r} is required, but is not among the properties"
                yield Finding(
                    schema.at(Schema.required, index), message, "declare it, or correct its name"
                )


def _tags(branch: Schema, name: str) -> set[str] | None:
    """The values that a branch allows for the property. None stands for any."""
    parts = conjuncts(*conjuncts(branch).properties.get(name, ()))
    allowed = [set(map(dumps, part.values)) for part in parts if part.values is not None]
    return set.intersection(*allowed) if allowed else None


@warning(
    "openapi-spec-validator",
    "Other tools may refuse what openapi-spec-validator does. `skillc generate` leaves out this "
    "rule, which is slow.",
    "compare it with the OpenAPI specification",
    slow=True,
)
def openapi_spec_validator(spec: Spec) -> Iterator[Finding]:
    from skillc.compiler.spec.library import all_errors

    # Published responses are copies, so places are compared by their position in the source.
    reported = {spec.locate(finding.pointer) for finding in default_fits.check(spec)}
    for finding in all_errors(spec.contract.document):
        if spec.locate(finding.pointer) not in reported:
            yield finding


RULES = (
    nullable_enum,
    nullable_ignored,
    ref_siblings,
    unknown_keyword,
    foreign_extension,
    ignored_header,
    allof_closed_object,
    discriminator_overlap,
    circular_union,
    impossible_schema,
    openapi_spec_validator,
)
