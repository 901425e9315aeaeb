"""Rewrites a tool's input schema into a provider's strict subset, and converts arguments back.

Every object is closed, references are inlined and unions become `anyOf`. A value that the
subset cannot describe (free-form, a map, recursive or too deep) is sent as JSON text in a string.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

from skillc.core.jsonvalue import Json, MalformedJsonError, json_type, loads
from skillc.core.schema.issues import ValidationIssue
from skillc.core.schema.model import JsonPath, Keyword, Schema, keywords_of_type, new_schema
from skillc.core.schema.sets import applicable
from skillc.core.schema.validator import Validator
from skillc.core.tools.descriptions import keeping, paragraphs, quoted
from skillc.core.tools.schemas import (
    ANNOTATIONS,
    ANYTHING,
    as_json,
    expand,
    is_closed,
    is_impossible,
    merge,
    own_type_names,
)
from skillc.core.wire.problems import Problem

Undo: TypeAlias = Callable[[Json, JsonPath], Json]

SEND_NULL = {"send_null": True}
_SEND_NULL_SCHEMA = new_schema(
    type="object",
    description="Sends null itself, where a plain null leaves the property out.",
    properties={"send_null": new_schema(type="boolean", enum=[True])},
    required=["send_null"],
    additional_properties=False,
)
_NULL = new_schema(type="null")
_MAX_DEPTH = 9
"""Levels of objects and arrays. SEND_NULL may add a tenth, which is the most OpenAI allows."""
_MAX_SCHEMAS = 10_000
_MAX_ENUM_VALUES = 250
_UNSUPPORTED_PATTERN = re.compile(r"\(\?[^:]|\\[1-9bBkpPucx]|\{\d*,?\d{3,}")
_STRUCTURAL: tuple[Keyword[Any], ...] = (
    *(Schema.type, Schema.properties, Schema.items, Schema.enum, Schema.const),
    *(Schema.reference, Schema.any_of, Schema.one_of),
)


class StrictModeError(Exception):
    """Says which of a provider's limits a tool exceeds."""


@dataclass(frozen=True)
class Subset:
    keywords: tuple[Keyword[Any], ...]
    """The constraints that the provider enforces, besides types and properties."""
    formats: frozenset[str]
    all_required: bool
    """Whether null must stand for an absent property."""
    max_min_items: float = float("inf")
    refused_in_enum: str = ""
    """An enum with one of these characters is only described."""


@dataclass(frozen=True)
class Rewritten:
    node: Schema
    undo: Undo = lambda value, _: value
    """Converts a value of this schema back to one of the original. Raises Problem."""
    is_text: bool = False

    @property
    def schema(self) -> dict[str, Json]:
        return as_json(self.node)


def rewrite(schema: Schema, subset: Subset) -> Rewritten:
    return _Rewriter(subset).members(schema, 0, frozenset())


class _Rewriter:
    """In its methods, `above` has the named schemas that enclose this one, to detect recursion."""

    def __init__(self, subset: Subset) -> None:
        self._subset = subset
        self._count = 0

    def value(self, source: Schema, depth: int, above: frozenset[Schema]) -> Rewritten:
        self._count += 1
        if self._count > _MAX_SCHEMAS:
            raise StrictModeError(f"its input has more than {_MAX_SCHEMAS} parts when written out")
        targets = {part.ref for part in (source, *source.all_of) if part.ref}
        schema = expand(source)
        if above & targets:
            return _as_text(schema)
        above |= targets
        if options := _alternatives(schema):
            return self._union(schema, options, depth, above)
        values = schema.values or []
        kind = next(iter(own_type_names(schema)), None)
        if kind is None or (kind in ("object", "array") and (values or depth >= _MAX_DEPTH)):
            return _as_text(schema)
        if kind == "null":
            return Rewritten(_NULL)
        if kind == "object":
            return _as_text(schema) if _is_map(schema) else self.members(schema, depth, above)
        if kind == "array":
            return self._array(schema, depth, above)
        own = schema.replace(type=kind)
        if values:
            own = own.without(Schema.const).replace(enum=[v for v in values if _is_of(v, kind)])
        has_refused = set(self._subset.refused_in_enum) & set("".join(map(str, own.enum)))
        if has_refused or len(values) > _MAX_ENUM_VALUES:
            return Rewritten(self._supported(own, kind))
        return Rewritten(self._supported(own, kind, Schema.enum))

    def members(self, schema: Schema, depth: int, above: frozenset[Schema]) -> Rewritten:
        needed = schema.required
        sources = _members_of(schema)
        members = {name: self.value(source, depth + 1, above) for name, source in sources.items()}
        nullable = {name for name in members if self._subset.all_required and name not in needed}
        rest = schema.without(Schema.properties, Schema.required, Schema.additional_properties)
        own = self._supported(rest, "object").replace(
            type="object",
            properties={
                name: _or_absent(member.node) if name in nullable else member.node
                for name, member in members.items()
            },
            required=[name for name in members if name in needed or name in nullable],
            additional_properties=False,
        )

        def undo_member(name: str, value: Json, at: JsonPath) -> Json:
            if name in nullable and value == SEND_NULL and _takes_null(members[name].node):
                return None
            return members[name].undo(value, (*at, name)) if name in members else value

        def undo(value: Json, at: JsonPath) -> Json:
            if not isinstance(value, dict):
                return value
            given = {k: v for k, v in value.items() if v is not None or k not in nullable}
            return {name: undo_member(name, member, at) for name, member in given.items()}

        return Rewritten(own, undo)

    def _array(self, schema: Schema, depth: int, above: frozenset[Schema]) -> Rewritten:
        items = schema.items or ANYTHING
        if schema.has(Schema.prefix_items) or not items.keywords or is_impossible(items):
            return _as_text(schema)
        item = self.value(items, depth + 1, above)

        def undo(value: Json, at: JsonPath) -> Json:
            if not isinstance(value, list):
                return value
            return [item.undo(element, (*at, index)) for index, element in enumerate(value)]

        own = self._supported(schema.without(Schema.items), "array")
        return Rewritten(own.replace(type="array", items=item.node), undo)

    def _union(
        self, schema: Schema, options: list[Schema], depth: int, above: frozenset[Schema]
    ) -> Rewritten:
        branches = [self.value(option, depth, above) for option in options]
        has_text = any(branch.is_text for branch in branches)
        if has_text and [branch.node for branch in branches if not branch.is_text] != [_NULL]:
            # JSON text in one branch could not be told apart from a string in another.
            return _as_text(schema)

        @cache
        def validators() -> list[Validator]:
            return [Validator(branch.schema) for branch in branches]

        def undo(value: Json, at: JsonPath) -> Json:
            # A value that fits no branch uses the closest, and the gateway explains the error.
            distances = [_distance(validator.issues(value)) for validator in validators()]
            return branches[distances.index(min(distances))].undo(value, at)

        flat = [option for branch in branches for option in _branches(branch.node)]
        return Rewritten(keeping(schema.only(*ANNOTATIONS)).replace(any_of=flat), undo, has_text)

    def _supported(self, schema: Schema, kind: str, *also: Keyword[Any]) -> Schema:
        """Keeps the keywords that the provider enforces, and describes the others."""
        kept = {Schema.type, *self._subset.keywords, *also}
        if schema.format not in self._subset.formats or schema.type != "string":
            kept.discard(Schema.format)
        if _UNSUPPORTED_PATTERN.search(schema.pattern):
            kept.discard(Schema.pattern)
        if (schema.min_items or 0) > self._subset.max_min_items:
            kept.discard(Schema.min_items)
        relevant = keywords_of_type(kind) | {Schema.format.name}
        ignored = (one for one in schema.present() if one.applies_to and one.name not in relevant)
        return keeping(schema.without(*ignored), *kept)


def _is_map(schema: Schema) -> bool:
    """Whether the object is meant to have properties that it does not name."""
    others = schema.additional_properties
    is_record = is_closed(schema) or (schema.properties and (others is None or others.is_true))
    return schema.has(Schema.pattern_properties) or not is_record


def _alternatives(schema: Schema) -> list[Schema]:
    """Splits the schema by its union or by its types. Empty if there is nothing to split."""
    common = schema.without(*ANNOTATIONS)
    for keyword in (Schema.one_of, Schema.any_of):
        branches = [branch for branch in schema.get(keyword) if not is_impossible(branch)]
        if any(branch.has(*_STRUCTURAL) for branch in branches):
            options = (merge(branch, common.without(keyword)) for branch in branches)
            return [option for option in options if option.types]
    kinds = own_type_names(schema)
    return [common.replace(type=kind) for kind in kinds] if len(kinds) > 1 else []


def _members_of(schema: Schema) -> dict[str, Schema]:
    """Includes properties that only a branch names, since the closed object would reject them."""
    members = dict(schema.properties)
    if not is_closed(schema):
        for name, (first, *_) in applicable(schema).properties.items():
            members.setdefault(name, first)
        members |= {name: ANYTHING for name in schema.required if name not in members}
    return {name: member for name, member in members.items() if not is_impossible(member)}


def _as_text(schema: Schema) -> Rewritten:
    rules = schema.without(Schema.title, Schema.description)
    how = "A JSON value, written as text in this string."
    # The quote is cut at a limit, so there is room for only two definitions.
    if targets := [(part.ref_name, part.ref) for part in rules.walk() if part.ref]:
        rules = rules.replace(defs=dict(targets[:2]))
    if rules.keywords:
        how += f" It must fit the JSON Schema {quoted(rules.to_json())}"
    text = new_schema(type="string", description=paragraphs(schema.description, how))
    return Rewritten(text, _from_text, is_text=True)


def _from_text(value: Json, at: JsonPath) -> Json:
    try:
        return loads(value) if isinstance(value, str) else value
    except MalformedJsonError as error:
        issue = ValidationIssue(at, "contentMediaType", f"must be JSON text, but: {error}")
        raise Problem("validation_failed", issues=[issue]) from None


def _or_absent(schema: Schema) -> Schema:
    """Adds null, which stands for a property that is left out."""
    options = [branch for branch in _branches(schema) if branch.type != "null"]
    options += [_SEND_NULL_SCHEMA] if _takes_null(schema) else []
    own = schema.only(Schema.description) if schema.any_of else ANYTHING
    return own.replace(any_of=[*options, _NULL])


def _branches(schema: Schema) -> Sequence[Schema]:
    return schema.any_of or [schema]


def _takes_null(schema: Schema) -> bool:
    return any(branch.type == "null" for branch in _branches(schema))


def _is_of(value: Json, kind: str) -> bool:
    return json_type(value) == kind or (json_type(value), kind) == ("integer", "number")


def _distance(issues: list[ValidationIssue]) -> tuple[bool, int]:
    return any(issue.rule == "type" and not issue.path for issue in issues), len(issues)
