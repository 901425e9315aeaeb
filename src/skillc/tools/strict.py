"""Rewrites a tool's input schema into a provider's strict subset, with the way to undo that.

Every object is closed, references are written out and unions become `anyOf`. A value that the
subset cannot describe (free-form, a map, recursive or too deep) travels as JSON text in a string.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

from skillc.jsonvalue import Json, MalformedJsonError, json_type, loads
from skillc.schema.issues import ValidationIssue
from skillc.schema.model import KEYWORDS, JsonPath, keywords_of_type, referenced_name
from skillc.schema.sets import applicable
from skillc.schema.validator import Validator
from skillc.tools.schemas import (
    ANNOTATIONS,
    ToolSchema,
    compiled,
    conjoin,
    expand,
    is_impossible,
    keeping,
    kinds_of,
    paragraphs,
    quoted,
    within,
)
from skillc.wire.problems import Problem

Undo: TypeAlias = Callable[[Json, JsonPath], Json]

SEND_NULL = {"send_null": True}
_SEND_NULL_SCHEMA: ToolSchema = {
    "type": "object",
    "description": "Sends null itself, where a plain null leaves the property out.",
    "properties": {"send_null": {"type": "boolean", "enum": [True]}},
    "required": ["send_null"],
    "additionalProperties": False,
}
_MAX_DEPTH = 9
"""Objects and arrays. SEND_NULL may add the tenth level, which is the last that OpenAI allows."""
_MAX_SCHEMAS = 10_000
_MAX_ENUM_VALUES = 250
_INTRICATE_PATTERN = re.compile(r"\(\?[^:]|\\[1-9bBkpPucx]|\{\d*,?\d{3,}")
_SHAPING = frozenset({"type", "properties", "items", "enum", "const", "$ref", "anyOf", "oneOf"})
_TYPED_KEYWORDS = frozenset(name for name, keyword in KEYWORDS.items() if keyword.applies_to)


class StrictModeError(Exception):
    """Says which of a provider's limits a tool passes."""


@dataclass(frozen=True)
class Subset:
    keywords: frozenset[str]
    """Those beyond the shape that the provider enforces."""
    formats: frozenset[str]
    all_required: bool
    """Whether null must stand for an absent property."""
    max_min_items: float = float("inf")
    refused_in_enum: str = ""
    """An enum with one of these characters is only described."""


@dataclass(frozen=True)
class Rewritten:
    schema: ToolSchema
    undo: Undo = lambda value, _: value
    """From a value of `schema` to the value that it stands for. Raises Problem."""
    is_text: bool = False


def rewrite(schema: ToolSchema, subset: Subset) -> Rewritten:
    return _Rewriter(schema.get("$defs", {}), subset).members(schema, 0, frozenset())


class _Rewriter:
    def __init__(self, definitions: Mapping[str, ToolSchema], subset: Subset) -> None:
        self._definitions = definitions
        self._subset = subset
        self._count = 0

    def value(self, source: ToolSchema, depth: int, above: frozenset[str]) -> Rewritten:
        self._count += 1
        if self._count > _MAX_SCHEMAS:
            raise StrictModeError(f"its input has more than {_MAX_SCHEMAS} parts when written out")
        names = {referenced_name(part) for part in (source, *source.get("allOf", ()))}
        schema = expand(source, self._definitions)
        if not above.isdisjoint(names):
            return self._as_text(schema)
        above |= {name for name in names if name is not None}
        if options := _alternatives(schema, self._definitions):
            return self._union(schema, options, depth, above)
        literals = [schema["const"]] if "const" in schema else schema.get("enum", [])
        kind = next(iter(kinds_of(schema)), None)
        if kind is None or (kind in ("object", "array") and (literals or depth >= _MAX_DEPTH)):
            return self._as_text(schema)
        if kind == "null":
            return Rewritten({"type": "null"})
        if kind == "object":
            is_map = "patternProperties" in schema or schema.get("additionalProperties") not in (
                (None, True, False) if schema.get("properties") else (False,)
            )
            return self._as_text(schema) if is_map else self.members(schema, depth, above)
        if kind == "array":
            return self._array(schema, depth, above)
        own = schema | {"type": kind}
        if literals:
            own.pop("const", None)
            own["enum"] = [literal for literal in literals if _is_of(literal, kind)]
        is_kept = len(literals) <= _MAX_ENUM_VALUES and set(
            self._subset.refused_in_enum
        ).isdisjoint("".join(map(str, own.get("enum", ()))))
        return Rewritten(self._own(own, {"enum"} if is_kept else set()))

    def members(self, schema: ToolSchema, depth: int, above: frozenset[str]) -> Rewritten:
        needed = schema.get("required", [])
        sources = _members_of(schema, self._definitions)
        members = {name: self.value(source, depth + 1, above) for name, source in sources.items()}
        nullable = {name for name in members if self._subset.all_required and name not in needed}
        own = self._own(schema, set(), {"properties", "required", "additionalProperties"})
        own |= {
            "type": "object",
            "properties": {
                name: _or_absent(member.schema) if name in nullable else member.schema
                for name, member in members.items()
            },
            "required": [name for name in members if name in needed or name in nullable],
            "additionalProperties": False,
        }

        def undo_member(name: str, value: Json, at: JsonPath) -> Json:
            if name in nullable and value == SEND_NULL and _takes_null(members[name].schema):
                return None
            return members[name].undo(value, (*at, name)) if name in members else value

        def undo(value: Json, at: JsonPath) -> Json:
            if not isinstance(value, dict):
                return value
            given = {k: v for k, v in value.items() if v is not None or k not in nullable}
            return {name: undo_member(name, member, at) for name, member in given.items()}

        return Rewritten(own, undo)

    def _array(self, schema: ToolSchema, depth: int, above: frozenset[str]) -> Rewritten:
        if "prefixItems" in schema or not schema.get("items") or is_impossible(schema["items"]):
            return self._as_text(schema)
        item = self.value(schema["items"], depth + 1, above)

        def undo(value: Json, at: JsonPath) -> Json:
            if not isinstance(value, list):
                return value
            return [item.undo(element, (*at, index)) for index, element in enumerate(value)]

        own = self._own(schema, set(), {"items"})
        return Rewritten(own | {"type": "array", "items": item.schema}, undo)

    def _union(
        self, schema: ToolSchema, options: list[ToolSchema], depth: int, above: frozenset[str]
    ) -> Rewritten:
        branches = [self.value(option, depth, above) for option in options]
        others = [branch.schema for branch in branches if not branch.is_text]
        if len(others) < len(branches) and others != [{"type": "null"}]:
            # Text could not be told from a string, or from other text.
            return self._as_text(schema)

        @cache
        def validators() -> list[Validator]:
            return [Validator(branch.schema) for branch in branches]

        def undo(value: Json, at: JsonPath) -> Json:
            # A value that fits no branch uses the closest, and the gateway explains the error.
            distances = [_distance(validator.issues(value)) for validator in validators()]
            return branches[distances.index(min(distances))].undo(value, at)

        flat = [option for branch in branches for option in _branches(branch.schema)]
        own = keeping({key: schema[key] for key in schema if key in ANNOTATIONS}, ())
        has_text = any(branch.is_text for branch in branches)
        return Rewritten(own | {"anyOf": flat}, undo, has_text)

    def _as_text(self, schema: ToolSchema) -> Rewritten:
        shape = {key: value for key, value in schema.items() if key not in ("title", "description")}
        how = "A JSON value, written as text in this string."
        # Only the nearest definitions: a quote has no room for more.
        if names := [name for part in within(shape) if (name := referenced_name(part))]:
            shape["$defs"] = {name: self._definitions[name] for name in names[:2]}
        if shape:
            how += f" It must fit the JSON Schema {quoted(shape)}"
        text = paragraphs(schema.get("description", ""), how)
        return Rewritten({"type": "string", "description": text}, _from_text, is_text=True)

    def _own(self, schema: ToolSchema, kept: set[str], replaced: Iterable[str] = ()) -> ToolSchema:
        """What the provider enforces of the schema's own keywords. The rest is described."""
        kept = kept | self._subset.keywords | {"type"}
        if schema.get("format") not in self._subset.formats or schema.get("type") != "string":
            kept -= {"format"}
        if _INTRICATE_PATTERN.search(schema.get("pattern", "")):
            kept -= {"pattern"}
        if schema.get("minItems", 0) > self._subset.max_min_items:
            kept -= {"minItems"}
        foreign = _TYPED_KEYWORDS - {"format"} - keywords_of_type(kinds_of(schema)[0])
        return keeping({k: v for k, v in schema.items() if k not in foreign.union(replaced)}, kept)


def _alternatives(schema: ToolSchema, definitions: Mapping[str, ToolSchema]) -> list[ToolSchema]:
    """The schema split by its union or by its types, if it has several shapes."""
    common = {key: value for key, value in schema.items() if key not in ANNOTATIONS}
    for key in ("oneOf", "anyOf"):
        branches = [branch for branch in schema.get(key, ()) if not is_impossible(branch)]
        if any(not _SHAPING.isdisjoint(branch) for branch in branches):
            del common[key]
            options = (conjoin(branch, common) for branch in branches)
            return [option for option in options if compiled(option, definitions).types]
    kinds = kinds_of(schema)
    return [common | {"type": kind} for kind in kinds] if len(kinds) > 1 else []


def _members_of(schema: ToolSchema, definitions: Mapping[str, ToolSchema]) -> dict[str, ToolSchema]:
    """Also those that only a conditional names: the closed object would shut them out."""
    members = dict(schema.get("properties", {}))
    if schema.get("additionalProperties") is not False:
        for name, (first, *_) in applicable(compiled(schema, definitions)).properties.items():
            members.setdefault(name, first.source)
        members |= {name: {} for name in schema.get("required", ()) if name not in members}
    return {name: member for name, member in members.items() if not is_impossible(member)}


def _from_text(value: Json, at: JsonPath) -> Json:
    try:
        return loads(value) if isinstance(value, str) else value
    except MalformedJsonError as error:
        issue = ValidationIssue(at, "contentMediaType", f"must be JSON text, but: {error}")
        raise Problem("validation_failed", issues=[issue]) from None


def _or_absent(schema: ToolSchema) -> ToolSchema:
    options = [branch for branch in _branches(schema) if branch.get("type") != "null"]
    options += [_SEND_NULL_SCHEMA] if _takes_null(schema) else []
    described = {k: schema[k] for k in ("description",) if k in schema and "anyOf" in schema}
    return described | {"anyOf": [*options, {"type": "null"}]}


def _branches(schema: ToolSchema) -> list[ToolSchema]:
    return list(schema.get("anyOf", [schema]))


def _takes_null(schema: ToolSchema) -> bool:
    return any(branch.get("type") == "null" for branch in _branches(schema))


def _is_of(value: Json, kind: str) -> bool:
    return json_type(value) == kind or (json_type(value), kind) == ("integer", "number")


def _distance(issues: list[ValidationIssue]) -> tuple[bool, int]:
    return any(issue.rule == "type" and not issue.path for issue in issues), len(issues)
