"""Warnings where OpenAPI means something other than authors expect."""

from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache, partial

from skillc.jsonvalue import Json, pointer
from skillc.rules.record import Finding, lint_rule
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


RULES = (nullable_enum, nullable_ignored, ref_siblings, unknown_keyword, ignored_header)
