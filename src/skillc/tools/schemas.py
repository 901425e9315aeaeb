"""Schemas that a model can read alone: few references, and `allOf` merged where that is exact."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, TypeAlias

from skillc.names import deduplicate
from skillc.schema.model import (
    JsonPath,
    Schema,
    Schemas,
    own_types,
    referenced_name,
    subschemas,
    with_subschemas,
)
from skillc.schema.views import Direction, view

Node: TypeAlias = dict[str, Any]

ANNOTATIONS = frozenset(
    {"title", "description", "default", "examples", "deprecated", "readOnly"}
    | {"contentEncoding", "contentMediaType"}
)
_NUMBER = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
_ARRAY = {"items", "prefixItems", "contains", "minContains", "maxContains", "unevaluatedItems"}
_OBJECT = {"properties", "additionalProperties", "patternProperties", "unevaluatedProperties"}
KEYWORDS_BY_TYPE: Mapping[str, frozenset[str]] = {
    "object": frozenset(
        _OBJECT
        | {"required", "minProperties", "maxProperties", "propertyNames"}
        | {"dependentRequired", "dependentSchemas"}
    ),
    "array": frozenset(_ARRAY | {"minItems", "maxItems", "uniqueItems"}),
    "string": frozenset({"minLength", "maxLength", "pattern", "format"}),
    "number": frozenset(_NUMBER),
    "integer": frozenset(_NUMBER),
}
_KNOWN = ANNOTATIONS.union(
    *KEYWORDS_BY_TYPE.values(),
    {"$ref", "type", "enum", "const", "allOf", "anyOf", "oneOf", "not", "if", "then", "else"},
)
# Keywords that read one another, so that they cannot be taken from different schemas.
_GROUPS = (frozenset(_OBJECT), frozenset(_ARRAY), frozenset({"if", "then", "else"}))
_UNEVALUATED = frozenset({"unevaluatedProperties", "unevaluatedItems"})
_MAX_SCHEMAS_REPEATED = 40
_MAX_INLINE_DEPTH = 40


def standalone(
    schemas: Schemas, roots: Sequence[Schema], direction: Direction
) -> tuple[list[Node], dict[str, Node]]:
    """The roots, and the `$defs` that they still need: recursive schemas, and large shared ones."""
    viewed = view(schemas, {"prefixItems": list(roots)}, direction)
    inliner = _Inliner(viewed)
    return [inliner.inline(root, 0) for root in viewed["prefixItems"]], inliner.definitions()


def with_definitions(root: Node, definitions: Mapping[str, Node]) -> Node:
    """The schema as it is published: complete, and with one type at a time."""
    needed = Schemas(definitions).reachable(root)
    return _single_types(root | {"$defs": dict(sorted(needed.items()))} if needed else root)


def expand(
    schema: Node, definitions: Mapping[str, Node], seen: frozenset[str] = frozenset()
) -> Node:
    """The same schema with the references at its top level written out."""
    own = {key: value for key, value in schema.items() if key not in ("$ref", "allOf")}
    parts = [expand(part, definitions, seen) for part in schema.get("allOf", ())]
    if (name := referenced_name(schema)) is not None and name not in seen:
        parts.insert(0, expand(definitions[name], definitions, seen | {name}))
    return reduce(conjoin, parts, own)


def conjoin(outer: Node, inner: Node) -> Node:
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
    rest: Node = {}
    for key, value in left.items():
        if key in clashing:
            rest[key] = value
        elif key not in merged or key in ANNOTATIONS:
            merged.setdefault(key, value)
        elif key == "required":
            merged[key] = list(dict.fromkeys(merged[key] + value))
        elif key == "allOf":
            merged[key] = merged[key] + value
        elif key == "type" and (both := own_types({key: value}) & own_types({key: outer[key]})):
            kinds = sorted(both - {"integer"} if "number" in both else both)
            merged[key] = kinds[0] if len(kinds) == 1 else kinds
        elif repr(merged[key]) != repr(value):  # To Python, 1 == True.
            rest[key] = value
    return merged | {"allOf": [*merged.get("allOf", ()), rest]} if rest else merged


def is_impossible(schema: Schema) -> bool:
    return schema.get("not") == {} if isinstance(schema, dict) else not schema


def kinds_of(schema: Node) -> list[str]:
    """The types that a schema is about; without `type`, those that its keywords suggest."""
    if not {"type", "enum", "const"}.isdisjoint(schema):
        allowed = own_types(schema)
        return sorted(allowed - {"integer"} if "number" in allowed else allowed)
    return [kind for kind, key in (("object", "properties"), ("array", "items")) if key in schema]


def within(schema: Schema) -> Iterator[Node]:
    """The schema and every schema inside it."""
    pending = [schema]
    while pending:
        if isinstance(each := pending.pop(), dict):
            yield each
            pending += (inner for _, inner in subschemas(each))


def _single_types(schema: Node) -> Node:
    """Some clients cannot read a list of types."""
    own = with_subschemas(
        schema, lambda _, inner: _single_types(inner) if isinstance(inner, dict) else inner
    )
    if isinstance(own.get("type"), list) and {"anyOf", "oneOf"}.isdisjoint(own):
        own["anyOf"] = [{"type": kind} for kind in own.pop("type")]
    return own


def _has_plain_members(schema: Node) -> bool:
    return "patternProperties" not in schema and not _OBJECT.isdisjoint(schema)


def _members(first: Node, second: Node) -> Node:
    def both(name: str | None) -> Node:
        found = (
            each.get("properties", {}).get(name, each.get("additionalProperties", True))
            for each in (first, second)
        )
        return reduce(conjoin, map(_as_node, found))

    names = [*first.get("properties", ()), *second.get("properties", ())]
    members: Node = {"properties": {name: both(name) for name in dict.fromkeys(names)}}
    if "additionalProperties" in first or "additionalProperties" in second:
        others = both(None)
        members["additionalProperties"] = False if is_impossible(others) else others or True
    return members


def _as_node(schema: Schema) -> Node:
    """Several clients refuse `true` and `false` as schemas."""
    if isinstance(schema, dict):
        return schema
    return {} if schema else {"not": {}}


class _Inliner:
    def __init__(self, viewed: Node) -> None:
        self._named: dict[str, Schema] = viewed.get("$defs", {})
        self._uses = Counter(referenced_name(each) for each in within(viewed))
        self._keys = deduplicate(
            {name: re.sub(r"[^\w.-]", "_", name, flags=re.ASCII) or "_" for name in self._named}
        )
        self._done: dict[str, Node] = {}
        self._open: set[str] = set()
        self._kept: list[str] = []

    def definitions(self) -> dict[str, Node]:
        return {self._keys[name]: self._definition(name, 0) for name in self._kept}

    def inline(self, schema: Schema, depth: int) -> Node:
        def inner(steps: JsonPath, each: Schema) -> Schema:
            is_switch = steps[0] == "additionalProperties" or steps[0] in _UNEVALUATED
            return each if is_switch and isinstance(each, bool) else self.inline(each, depth + 1)

        source = _as_node(schema)
        own = with_subschemas({k: v for k, v in source.items() if k in _KNOWN}, inner)
        if "example" in source:
            own.setdefault("examples", [source["example"]])
        if not isinstance(own.get("examples", []), list):
            del own["examples"]
        parts = own.pop("allOf", [])
        if (name := referenced_name(own)) is not None:
            del own["$ref"]
            parts.insert(0, self._target(name, depth))
        return reduce(conjoin, parts, own)

    def _target(self, name: str, depth: int) -> Node:
        if name not in self._open and depth < _MAX_INLINE_DEPTH:
            target = self._definition(name, depth)
            is_small = sum(1 for _ in within(target)) <= _MAX_SCHEMAS_REPEATED
            if name not in self._kept and (is_small or self._uses[name] == 1):
                return target
        if name not in self._kept:
            self._kept.append(name)
        return {"$ref": f"#/$defs/{self._keys[name]}"}

    def _definition(self, name: str, depth: int) -> Node:
        if name not in self._done:
            self._open.add(name)
            self._done[name] = self.inline(self._named[name], depth + 1)
            self._open.remove(name)
        return self._done[name]
