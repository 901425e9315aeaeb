"""Strictness of schemas: typed in both directions, and closed and bounded in requests."""

import re
from collections.abc import Iterator

from skillc.lint.rule import lint_rule
from skillc.lint.values import Value, values
from skillc.schema.patterns import compile_pattern
from skillc.schema.views import INTEGER_FORMATS
from skillc.spec.files import Finding
from skillc.spec.model import Spec

_SHORT_FORMATS = frozenset({"date", "date-time", "time", "uuid", "ipv4", "ipv6"})
_OTHER_PROPERTIES = ("additionalProperties", "unevaluatedProperties")
# A spelled-out pattern has its literal characters in hex, so these are all syntax.
_ENDLESS = re.compile(r"[*+]|,\}")
_GROUP = re.compile(r"\([^()]*\)")


def _requests(spec: Spec, kind: str) -> Iterator[Value]:
    return (value for value in values(spec.contract, "request") if value.is_any(kind))


@lint_rule(
    "typed-schema",
    "A value without a type can be anything: a model has to guess it, and a handler gets `Any`.",
    "give it a type, an enum or a const",
    strictness=True,
)
def typed_schema(spec: Spec) -> Iterator[Finding]:
    answers = values(spec.contract, "response")
    for value in (*values(spec.contract, "request"), *answers):
        if not value.is_typed:
            yield Finding(value.pointer, "this value has no type")
        elif value.is_any("array") and not value.has("items", "prefixItems", "unevaluatedItems"):
            yield Finding(value.pointer, "this array's items have no type", "add items")
    for value in answers:
        described = value.has("properties", "patternProperties") or any(
            each is not True for each in value.all(*_OTHER_PROPERTIES)
        )
        if value.is_any("object") and not described:
            hint = "add properties, or a schema as additionalProperties"
            yield Finding(value.pointer, "this object does not say what it holds", hint)


@lint_rule(
    "closed-object",
    "An open request object lets a model's misspelt or invented property pass unnoticed. "
    "A map is closed by a schema for its values together with `maxProperties`.",
    "add additionalProperties: false",
    strictness=True,
)
def closed_object(spec: Spec) -> Iterator[Finding]:
    for value in _requests(spec, "object"):
        others = [each for each in value.all(*_OTHER_PROPERTIES) if each is not True]
        is_map = value.has("patternProperties") or False not in others
        if not others:
            combined = value.has("allOf") or len(value.all("properties")) > 1
            hint = "add unevaluatedProperties: false (OpenAPI 3.1) where the parts are combined"
            message = "this request object accepts undeclared properties"
            yield Finding(value.pointer, message, hint if combined else "")
        elif is_map and not value.has("maxProperties"):
            yield Finding(value.pointer, "this map takes any number of keys", "add maxProperties")


@lint_rule(
    "bounded-string",
    "A request's string needs a greatest length, or a caller decides what a handler stores and "
    "passes on. An enum, a format of fixed size (such as `uuid` or `date`) and an anchored "
    "pattern without `*`, `+` or `{n,}` are bounds too.",
    "add maxLength",
    strictness=True,
)
def bounded_string(spec: Spec) -> Iterator[Finding]:
    for value in _requests(spec, "string"):
        if not (
            value.has("maxLength")
            or not _SHORT_FORMATS.isdisjoint(value.all("format"))
            or any(map(_is_finite, value.all("pattern")))
        ):
            yield Finding(value.pointer, "this string may have any length")


@lint_rule(
    "bounded-array",
    "A request's array needs a greatest length, or a caller decides how much work a call is.",
    "add maxItems",
    strictness=True,
)
def bounded_array(spec: Spec) -> Iterator[Finding]:
    for value in _requests(spec, "array"):
        if not value.has("maxItems") and False not in value.all("items", "unevaluatedItems"):
            yield Finding(value.pointer, "this array may have any length")


@lint_rule(
    "bounded-number",
    "A request's number needs both bounds, or a negative quantity or one of 300 digits reaches "
    "the handler. The formats `int32` and `int64` are bounds too.",
    "add minimum and maximum",
    strictness=True,
)
def bounded_number(spec: Spec) -> Iterator[Finding]:
    for value in _requests(spec, "integer"):
        bounds = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}
        missing = [each for each, exclusive in bounds.items() if not value.has(each, exclusive)]
        if missing and INTEGER_FORMATS.keys().isdisjoint(value.all("format")):
            message = f"this number has no {' and no '.join(missing)}"
            yield Finding(value.pointer, message, f"add {' and '.join(missing)}")


def _is_finite(pattern: str) -> bool:
    spelled = compile_pattern(pattern).spelled_out
    if _ENDLESS.search(spelled):
        return False
    groups = 1
    while groups:
        spelled, groups = _GROUP.subn("", spelled)
    return all(each.startswith("^") and each.endswith(r"\z") for each in spelled.split("|"))


RULES = (typed_schema, closed_object, bounded_string, bounded_array, bounded_number)
