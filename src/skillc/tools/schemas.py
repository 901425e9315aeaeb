"""Schemas that a model can read alone: few references, `allOf` merged, and constraints in words."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, TypeAlias

from skillc.jsonvalue import Json, dumps
from skillc.names import deduplicate
from skillc.schema.issues import worded
from skillc.schema.model import (
    JsonPath,
    JsonSchema,
    Schema,
    Schemas,
    compile_schema,
    keyword_names,
    referenced_name,
    subschemas,
    type_names,
    with_subschemas,
)
from skillc.schema.views import Direction, view

ToolSchema: TypeAlias = dict[str, Any]
"""A schema as a tool definition shows it."""

ANNOTATIONS = keyword_names("annotation") - {Schema.write_only.name}
_KNOWN = ANNOTATIONS | keyword_names("assertion", "branch", "condition")
_OBJECT = {"properties", "additionalProperties", "patternProperties", "unevaluatedProperties"}
_ARRAY = {"items", "prefixItems", "contains", "minContains", "maxContains", "unevaluatedItems"}
# Keywords that read one another, so that they cannot be taken from different schemas.
_GROUPS = (frozenset(_OBJECT), frozenset(_ARRAY), frozenset({"if", "then", "else"}))
_UNEVALUATED = frozenset({"unevaluatedProperties", "unevaluatedItems"})
_MAX_SCHEMAS_REPEATED = 40
_MAX_INLINE_DEPTH = 40
_MAX_QUOTE_LENGTH = 1500
_SILENT = frozenset({"title", "description", "readOnly", "$defs"})
_PHRASES = {
    "pattern": "must match the pattern {}",
    "format": "must have the format {}",
    "contentEncoding": "must be encoded as {}",
    "contentMediaType": "holds {}",
}


def inlined(
    roots: Sequence[Schema], direction: Direction
) -> tuple[list[ToolSchema], dict[str, ToolSchema]]:
    """The roots, and the `$defs` that they still need: recursive schemas, and large shared ones."""
    views = [view(root, direction) for root in roots]
    inliner = _Inliner(views)
    return [inliner.inline(root, 0) for root in views], inliner.definitions()


def compiled(schema: ToolSchema, definitions: Mapping[str, ToolSchema]) -> Schema:
    return Schemas(definitions).compile(schema)


def with_definitions(root: ToolSchema, definitions: Mapping[str, ToolSchema]) -> ToolSchema:
    """The schema as it is published: complete, and with one type at a time."""
    needed = {name: definitions[name] for name in compiled(root, definitions).reachable()}
    return _single_types(root | {"$defs": dict(sorted(needed.items()))} if needed else root)


def expand(
    schema: ToolSchema, definitions: Mapping[str, ToolSchema], seen: frozenset[str] = frozenset()
) -> ToolSchema:
    """The same schema with the references at its top level written out."""
    own = {key: value for key, value in schema.items() if key not in ("$ref", "allOf")}
    parts = [expand(part, definitions, seen) for part in schema.get("allOf", ())]
    if (name := referenced_name(schema)) is not None and name not in seen:
        parts.insert(0, expand(definitions[name], definitions, seen | {name}))
    return reduce(conjoin, parts, own)


def conjoin(outer: ToolSchema, inner: ToolSchema) -> ToolSchema:
    """What `outer` with `allOf: [inner]` says, with as little left in `allOf` as can be."""
    if is_impossible(inner):
        return inner
    if not _UNEVALUATED.isdisjoint(inner) and not ANNOTATIONS.issuperset(outer):
        return outer | {"allOf": [*outer.get("allOf", ()), inner]}
    merged, left = dict(outer), dict(inner)
    if _has_plain_members(outer) and _has_plain_members(inner):
        merged |= _members(outer, inner)
        left = {key: value for key, value in left.items() if key not in _OBJECT}
    clashing = {key for group in _GROUPS if not group.isdisjoint(outer) for key in group}
    rest: ToolSchema = {}
    for key, value in left.items():
        if key in clashing:
            rest[key] = value
        elif key not in merged or key in ANNOTATIONS:
            merged.setdefault(key, value)
        elif key == "required":
            merged[key] = list(dict.fromkeys(merged[key] + value))
        elif key == "allOf":
            merged[key] = merged[key] + value
        elif key == "type" and (both := _declared(inner) & _declared(outer)):
            kinds = type_names(both)
            merged[key] = kinds[0] if len(kinds) == 1 else kinds
        elif repr(merged[key]) != repr(value):  # To Python, 1 == True.
            rest[key] = value
    return merged | {"allOf": [*merged.get("allOf", ()), rest]} if rest else merged


def is_impossible(schema: JsonSchema) -> bool:
    return schema.get("not") == {} if isinstance(schema, dict) else not schema


def kinds_of(schema: ToolSchema) -> list[str]:
    """The types that a schema is about; without `type`, those that its keywords suggest."""
    if not {"type", "enum", "const"}.isdisjoint(schema):
        own: ToolSchema = {key: schema[key] for key in ("type", "enum", "const") if key in schema}
        return type_names(compile_schema(own).own_types)
    return [kind for kind, key in (("object", "properties"), ("array", "items")) if key in schema]


def within(schema: JsonSchema) -> Iterator[ToolSchema]:
    """The schema and every schema inside it."""
    pending = [schema]
    while pending:
        if isinstance(part := pending.pop(), dict):
            yield part
            pending += (inner for _, inner in subschemas(part))


def _single_types(schema: ToolSchema) -> ToolSchema:
    """Some clients cannot read a list of types."""
    own = with_subschemas(
        schema, lambda _, inner: _single_types(inner) if isinstance(inner, dict) else inner
    )
    if isinstance(own.get("type"), list) and {"anyOf", "oneOf"}.isdisjoint(own):
        own["anyOf"] = [{"type": kind} for kind in own.pop("type")]
    return own


def _declared(schema: ToolSchema) -> frozenset[str]:
    return compile_schema({"type": schema["type"]}).declared_types


def _has_plain_members(schema: ToolSchema) -> bool:
    return "patternProperties" not in schema and not _OBJECT.isdisjoint(schema)


def _members(first: ToolSchema, second: ToolSchema) -> ToolSchema:
    def both(name: str | None) -> ToolSchema:
        found = (
            part.get("properties", {}).get(name, part.get("additionalProperties", True))
            for part in (first, second)
        )
        return reduce(conjoin, map(_as_node, found))

    names = [*first.get("properties", ()), *second.get("properties", ())]
    members: ToolSchema = {"properties": {name: both(name) for name in dict.fromkeys(names)}}
    if "additionalProperties" in first or "additionalProperties" in second:
        others = both(None)
        members["additionalProperties"] = False if is_impossible(others) else others or True
    return members


def _as_node(schema: JsonSchema) -> ToolSchema:
    """Several clients refuse `true` and `false` as schemas."""
    if isinstance(schema, dict):
        return schema
    return {} if schema else {"not": {}}


class _Inliner:
    def __init__(self, roots: Sequence[Schema]) -> None:
        self._named = {name: target for root in roots for name, target in root.reachable().items()}
        schemas = (schema for root in (*roots, *self._named.values()) for schema in root.walk())
        self._uses = Counter(schema.ref_name for schema in schemas)
        self._keys = deduplicate(
            {name: re.sub(r"[^\w.-]", "_", name, flags=re.ASCII) or "_" for name in self._named}
        )
        self._done: dict[str, ToolSchema] = {}
        self._open: set[str] = set()
        self._kept: list[str] = []

    def definitions(self) -> dict[str, ToolSchema]:
        return {self._keys[name]: self._definition(name, 0) for name in self._kept}

    def inline(self, schema: Schema, depth: int) -> ToolSchema:
        def of_child(path: JsonPath, child: Schema) -> JsonSchema:
            is_switch = path[0] == "additionalProperties" or path[0] in _UNEVALUATED
            is_boolean = child.is_true or child.is_false
            return child.is_true if is_switch and is_boolean else self.inline(child, depth + 1)

        if not schema.keywords:
            return _as_node(not schema.is_false)
        known = {name: value for name, value in schema.keywords.items() if name in _KNOWN}
        own = with_subschemas(known, of_child)
        if schema.has(Schema.example):
            own.setdefault("examples", [schema.example])
        parts = own.pop("allOf", [])
        if schema.ref_name is not None:
            del own["$ref"]
            parts.insert(0, self._target(schema.ref_name, depth))
        return reduce(conjoin, parts, own)

    def _target(self, name: str, depth: int) -> ToolSchema:
        if name not in self._open and depth < _MAX_INLINE_DEPTH:
            target = self._definition(name, depth)
            is_small = sum(1 for _ in within(target)) <= _MAX_SCHEMAS_REPEATED
            if name not in self._kept and (is_small or self._uses[name] == 1):
                return target
        if name not in self._kept:
            self._kept.append(name)
        return {"$ref": f"#/$defs/{self._keys[name]}"}

    def _definition(self, name: str, depth: int) -> ToolSchema:
        if name not in self._done:
            self._open.add(name)
            self._done[name] = self.inline(self._named[name], depth + 1)
            self._open.remove(name)
        return self._done[name]


def paragraphs(*texts: str) -> str:
    return "\n\n".join(dict.fromkeys(text.strip() for text in texts if text.strip()))


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def describe(schema: ToolSchema, unsaid: Collection[str]) -> str:
    """The schema's description, followed by what its `unsaid` keywords ask."""
    sentences: list[str] = []
    others: ToolSchema = {}
    for key, value in schema.items():
        if key in unsaid and key not in _SILENT:
            if (phrase := _phrase(key, value)) is None:
                others[key] = value
            elif phrase:
                sentences.append(f"{phrase[0].upper()}{phrase[1:]}.")
    if others:
        sentences.append(f"Must fit the JSON Schema {quoted(others)}")
    return paragraphs(schema.get("description", ""), " ".join(sentences))


def keeping(schema: ToolSchema, kept: Collection[str]) -> ToolSchema:
    """The schema with only the `kept` keywords, and the others in its description."""
    result = {key: value for key, value in schema.items() if key in kept}
    description = describe(schema, schema.keys() - result.keys())
    return result | {"description": description} if description else result


def _phrase(key: str, value: Json) -> str | None:
    match key:
        case "default":
            return f"default: {quoted(value)}"
        case "examples":
            return f"example: {quoted(value[0])}" if value else ""
        case "deprecated":
            return "deprecated" if value else ""
        case "enum":
            return f"must be one of {quoted(value)}"
        case "dependentRequired":
            rules = (f"{name} needs {' and '.join(more)}" for name, more in value.items() if more)
            return "; ".join(f"giving {rule}" for rule in rules)
        case "uniqueItems" if not value:
            return ""
    if key in _PHRASES:
        return _PHRASES[key].format(value)
    sentence = "" if "contains" in key.lower() else worded(key, value)
    return shortened(sentence, _MAX_QUOTE_LENGTH) or None


def quoted(value: Json) -> str:
    return shortened(dumps(value), _MAX_QUOTE_LENGTH)
