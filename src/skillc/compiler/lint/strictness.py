"""Strictness of schemas: typed in both directions, and closed and bounded in requests.

A bound may be in an `allOf` sibling and a type behind a `$ref`, so no schema is checked alone.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from weakref import WeakKeyDictionary

from skillc.compiler.lint.waivers import Waivers
from skillc.compiler.lint_rule import lint_rule
from skillc.compiler.spec.files import Finding
from skillc.compiler.spec.model import Spec
from skillc.core.contract.model import Contract, Media
from skillc.core.schema.model import JsonPath, Schema
from skillc.core.schema.patterns import Anchor, Flags, Group, Repeat, compile_pattern, elements
from skillc.core.schema.sets import INTEGER_FORMATS, SchemaSet, conjuncts
from skillc.core.schema.views import Direction, is_hidden
from skillc.core.wire.codecs import codec_for

_SHORT_FORMATS = frozenset({"date", "date-time", "time", "uuid", "ipv4", "ipv6"})
_OTHER_PROPERTIES = (Schema.additional_properties, Schema.unevaluated_properties)
# Nested unions multiply the cases. Those past these limits are not checked.
_MAX_CASES = 500
_MAX_VALUES_PER_ROOT = 20_000
_CLOSING = ("additionalProperties", "unevaluatedProperties")
_CHILDREN = {
    "object": ("properties", "patternProperties", *_CLOSING),
    "array": ("items", "prefixItems", "unevaluatedItems"),
}
_found: WeakKeyDictionary[Contract, dict[Direction, list[SchemaSet]]] = WeakKeyDictionary()


def _requests(spec: Spec, type_name: str) -> Iterator[SchemaSet]:
    return (value for value in values(spec, "request") if _is_free_form(value, type_name))


def _is_free_form(value: SchemaSet, type_name: str) -> bool:
    """Whether the value has this declared type, and no `enum` or `const` limits it."""
    return value.has(Schema.type) and type_name in value.types and value.values is None


def _pointer(value: SchemaSet) -> str:
    """The pointer of the schema that declares the type, which is where a bound belongs."""
    return (value.having(Schema.type) or value.parts[-1:])[0].pointer


@lint_rule(
    "typed-schema",
    "A value without a type can be anything: a model has to guess it, and a handler gets `Any`.",
    "give it a type, an enum or a const",
    strictness=True,
)
def typed_schema(spec: Spec) -> Iterator[Finding]:
    answers = values(spec, "response")
    for value in (*values(spec, "request"), *answers):
        if not value.has(Schema.type, Schema.enum, Schema.const):
            yield Finding(_pointer(value), "this value has no type")
        elif _is_free_form(value, "array") and not value.has(
            Schema.items, Schema.prefix_items, Schema.unevaluated_items
        ):
            yield Finding(_pointer(value), "this array's items have no type", "add items")
    for value in answers:
        described = value.has(Schema.properties, Schema.pattern_properties, *_OTHER_PROPERTIES)
        if _is_free_form(value, "object") and not described:
            hint = "add properties, or a schema as additionalProperties"
            yield Finding(_pointer(value), "this object does not say what it holds", hint)


@lint_rule(
    "closed-object",
    "An open request object lets a model's misspelt or invented property pass unnoticed. "
    "A map is closed by a schema for its values together with `maxProperties`. "
    "An object that is open on purpose says `additionalProperties: true`.",
    "add additionalProperties: false",
    strictness=True,
)
def closed_object(spec: Spec) -> Iterator[Finding]:
    for value in _requests(spec, "object"):
        others = [other for other in value.all(*_OTHER_PROPERTIES) if not other.is_true]
        is_map = value.has(Schema.pattern_properties) or not any(other.is_false for other in others)
        if not value.has(*_OTHER_PROPERTIES):
            combined = value.has(Schema.all_of) or len(value.all(Schema.properties)) > 1
            hint = "add unevaluatedProperties: false (OpenAPI 3.1) where the parts are combined"
            message = "this request object accepts undeclared properties"
            yield Finding(_pointer(value), message, hint if combined else "")
        elif others and is_map and not value.has(Schema.max_properties):
            yield Finding(_pointer(value), "this map takes any number of keys", "add maxProperties")


@lint_rule(
    "bounded-string",
    "A request's string needs a maximum length, or a caller decides what a handler stores and "
    "passes on. An enum, a format of fixed size (such as `uuid` or `date`) and an anchored "
    "pattern without `*`, `+` or `{n,}` are bounds too.",
    "add maxLength",
    strictness=True,
)
def bounded_string(spec: Spec) -> Iterator[Finding]:
    for value in _requests(spec, "string"):
        if not (
            value.has(Schema.max_length)
            or not _SHORT_FORMATS.isdisjoint(value.all(Schema.format))
            or any(map(_is_finite, value.all(Schema.pattern)))
        ):
            yield Finding(_pointer(value), "this string may have any length")


@lint_rule(
    "bounded-array",
    "A request's array needs a maximum length, or a caller decides how much work a call is.",
    "add maxItems",
    strictness=True,
)
def bounded_array(spec: Spec) -> Iterator[Finding]:
    for value in _requests(spec, "array"):
        is_tuple = any(rest.is_false for rest in value.all(Schema.items, Schema.unevaluated_items))
        if not value.has(Schema.max_items) and not is_tuple:
            yield Finding(_pointer(value), "this array may have any length")


@lint_rule(
    "bounded-number",
    "A request's number needs both bounds, or a negative quantity or one of 300 digits reaches "
    "the handler. The formats `int32` and `int64` are bounds too.",
    "add minimum and maximum",
    strictness=True,
)
def bounded_number(spec: Spec) -> Iterator[Finding]:
    for value in _requests(spec, "integer"):
        bounds = {
            Schema.minimum: Schema.exclusive_minimum,
            Schema.maximum: Schema.exclusive_maximum,
        }
        missing = [
            bound.name for bound, exclusive in bounds.items() if not value.has(bound, exclusive)
        ]
        if missing and INTEGER_FORMATS.keys().isdisjoint(value.all(Schema.format)):
            message = f"this number has no {' and no '.join(missing)}"
            yield Finding(_pointer(value), message, f"add {' and '.join(missing)}")


def _is_finite(pattern: str) -> bool:
    tree = compile_pattern(pattern).tree
    if any(isinstance(inner, Repeat) and inner.maximum == math.inf for inner in elements(tree)):
        return False
    branches = tree.branches if isinstance(tree, Group) else []
    bare = (
        [inner for inner in branch if not isinstance(inner, Group | Flags)] for branch in branches
    )
    return all(branch[:1] == [Anchor(True)] and branch[-1:] == [Anchor(False)] for branch in bare)


RULES = (typed_schema, closed_object, bounded_string, bounded_array, bounded_number)


def values(spec: Spec, direction: Direction) -> list[SchemaSet]:
    """The schemas of every value, once for each choice of branches in its unions."""
    known = _found.setdefault(spec.contract, {})
    if direction not in known:
        known[direction] = list(_explore(spec, direction))
    return known[direction]


def _explore(spec: Spec, direction: Direction) -> Iterator[SchemaSet]:
    waivers = Waivers(spec)
    seen: set[frozenset[Schema]] = set()
    for operation in spec.contract.operations.values():
        for owner in operation.schema_owners(direction):
            files: set[Schema] = set()
            if isinstance(owner, Media) and not (codec := codec_for(owner)).is_structured:
                # A spec that waives json-body for a form never had to bound its fields.
                if not codec.follows_schema or waivers.reason("json-body", owner.pointer):
                    continue
                files = {part for field in codec.all_fields for part in field.file_schemas}
            pending = [[owner.schema]]
            for schemas in islice(pending, _MAX_VALUES_PER_ROOT):
                whole = conjuncts(*schemas)
                if (key := frozenset(part for part in whole if not _only_refers(part))) in seen:
                    continue
                seen.add(key)
                for case in islice(_cases(whole), _MAX_CASES):
                    if not files.isdisjoint(case):
                        continue  # `body_bytes` bounds a file.
                    if case.types and all(other.source != {} for other in case.all(Schema.not_)):
                        yield case
                        pending += _children(case, direction)


def _only_refers(schema: Schema) -> bool:
    return schema.ref is not None and schema.keywords.keys() <= {"$ref", "description"}


def _choices(parts: SchemaSet) -> Iterator[tuple[str, Sequence[Schema]]]:
    yield from ((part.at(keyword), part.get(keyword)) for part, keyword in parts.unions())
    for part in parts.having(Schema.if_):
        yield part.at(Schema.if_), [part.then or part, part.else_ or part]


def _cases(whole: SchemaSet) -> Iterator[SchemaSet]:
    pending: list[tuple[SchemaSet, frozenset[str]]] = [(whole, frozenset())]
    while pending:
        parts, decided = pending.pop()
        at, branches = next((item for item in _choices(parts) if item[0] not in decided), ("", ()))
        if not branches:
            yield parts
        for branch in reversed(branches):
            pending.append((SchemaSet([*parts, *conjuncts(branch)]), decided | {at}))


def _children(value: SchemaSet, direction: Direction) -> list[list[Schema]]:
    keywords = [keyword for name in _CHILDREN if name in value.types for keyword in _CHILDREN[name]]
    groups: dict[JsonPath, list[Schema]] = defaultdict(list)
    for path, child in (item for part in value for item in part.children()):
        # `additionalProperties: true` leaves an object open, which has its own rule.
        if path[0] in keywords and not (child.is_true and path[0] in _CLOSING):
            groups[path].append(child)
    return [
        group
        for group in groups.values()
        if not any(is_hidden(child, direction) for child in group)
    ]
