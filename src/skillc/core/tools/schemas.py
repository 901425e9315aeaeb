"""Simplifies schemas for language models: references are inlined and `allOf` is merged."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from typing import cast

from skillc.core.jsonvalue import Json
from skillc.core.names import deduplicate
from skillc.core.schema.model import KEYWORDS, Schema, Schemas, new_schema, type_names
from skillc.core.schema.views import Direction, view

ANNOTATIONS = {one for one in KEYWORDS.values() if one.role == "annotation"} - {Schema.write_only}
ANYTHING = new_schema()
OBJECT = new_schema(type="object")
CONDITIONAL = (Schema.if_, Schema.then, Schema.else_)
CONTAINS = (Schema.contains, Schema.min_contains, Schema.max_contains)
OTHER_PROPERTIES = (Schema.additional_properties, Schema.unevaluated_properties)

_NOTHING = new_schema(not_=ANYTHING)
_SHOWN = {one for one in KEYWORDS.values() if one.role != "metadata"} - {Schema.write_only}
_PROPERTIES = (Schema.properties, Schema.pattern_properties, *OTHER_PROPERTIES)
_ITEMS = (Schema.items, Schema.prefix_items, Schema.unevaluated_items, *CONTAINS)
# The keywords of a group depend on each other, so they must all come from the same schema.
_GROUPS = (_PROPERTIES, _ITEMS, CONDITIONAL)
_UNEVALUATED = (Schema.unevaluated_properties, Schema.unevaluated_items)
_MAX_SCHEMAS_REPEATED = 40
_MAX_INLINE_DEPTH = 40


def inlined(roots: Sequence[Schema], direction: Direction) -> list[Schema]:
    """Inlines all references, except those to recursive schemas and to large shared ones."""
    views = [view(root, direction) for root in roots]
    inliner = _Inliner(views)
    schemas = [inliner.inline(root, 0) for root in views]
    inliner.define_referenced()
    return schemas


def published(root: Schema) -> dict[str, Json]:
    """The schema as JSON for a tool definition, with what it refers to under `$defs`."""
    definitions = dict(sorted(root.reachable().items()))
    return as_json(_without_type_lists(root.replace(defs=definitions) if definitions else root))


def as_json(schema: Schema) -> dict[str, Json]:
    """For an inlined schema, which is never a boolean."""
    return cast(dict[str, Json], schema.to_json())


def expand(schema: Schema, seen: frozenset[Schema] = frozenset()) -> Schema:
    """Merges the schema's own `$ref` and `allOf` into it."""
    parts = [expand(part, seen) for part in schema.all_of]
    if schema.ref and schema.ref not in seen:
        parts.insert(0, expand(schema.ref, seen | {schema.ref}))
    return reduce(merge, parts, schema.without(Schema.reference, Schema.all_of))


def merge(outer: Schema, inner: Schema) -> Schema:
    """A schema that requires both. Keywords of `inner` that cannot be merged go into `allOf`."""
    if is_impossible(inner):
        return inner
    if inner.has(*_UNEVALUATED) and outer.without(*ANNOTATIONS).keywords:
        return outer.replace(all_of=[*outer.all_of, inner])
    merged = outer
    if _has_named_properties(outer) and _has_named_properties(inner):
        merged, inner = outer | _merged_properties(outer, inner), inner.without(*_PROPERTIES)
    clashing = [keyword for group in _GROUPS if outer.has(*group) for keyword in group]
    for keyword in inner.without(*clashing).present():
        if not merged.has(keyword):
            merged |= inner.only(keyword)
        elif keyword is Schema.required:
            merged = merged.replace(required=[*dict.fromkeys([*outer.required, *inner.required])])
        elif keyword is Schema.all_of:
            merged = merged.replace(all_of=[*outer.all_of, *inner.all_of])
        elif keyword is Schema.type and (common := inner.declared_types & outer.declared_types):
            names = type_names(common)
            merged = merged.replace(type=names[0] if len(names) == 1 else names)
        elif keyword not in ANNOTATIONS and unique(outer.only(keyword), inner.only(keyword))[1:]:
            clashing.append(keyword)
    rest = inner.only(*clashing)
    return merged.replace(all_of=[*merged.all_of, rest]) if rest.keywords else merged


def unique(*schemas: Schema) -> list[Schema]:
    """Drops repeated schemas. They are compared as text, because Python has 1 == True."""
    return list({repr(schema.to_json()): schema for schema in schemas}.values())


def is_impossible(schema: Schema) -> bool:
    """Whether it is `false`, or has the equivalent `not: {}`."""
    return schema.is_false or bool(schema.not_ and not schema.not_.keywords)


def is_closed(schema: Schema) -> bool:
    return bool(schema.additional_properties and schema.additional_properties.is_false)


def own_type_names(schema: Schema) -> list[str]:
    """The types that the schema states, or else those that its keywords suggest."""
    if schema.has(Schema.type, Schema.enum, Schema.const):
        return type_names(schema.own_types)
    return [one.applies_to for one in (Schema.properties, Schema.items) if schema.has(one)]


def _without_type_lists(schema: Schema) -> Schema:
    """Writes a list of types as `anyOf`, because some clients cannot read the list."""
    schema = schema.map_children(_without_type_lists)
    if isinstance(types := schema.type, list) and not schema.has(Schema.any_of, Schema.one_of):
        return schema.without(Schema.type).replace(any_of=[new_schema(type=one) for one in types])
    return schema


def _has_named_properties(schema: Schema) -> bool:
    return schema.has(*_PROPERTIES) and not schema.has(Schema.pattern_properties)


def _merged_properties(*parts: Schema) -> Schema:
    def of_property(name: str) -> Schema:
        found = (part.properties.get(name, part.additional_properties) for part in parts)
        return reduce(merge, map(_as_object, found))

    names = dict.fromkeys(name for part in parts for name in part.properties)
    merged = new_schema(properties={name: of_property(name) for name in names})
    if not any(part.additional_properties for part in parts):
        return merged
    others = reduce(merge, (_as_object(part.additional_properties) for part in parts))
    if is_impossible(others):
        return merged.replace(additional_properties=False)
    return merged.replace(additional_properties=others if others.keywords else True)


def _as_object(schema: Schema | None) -> Schema:
    """Replaces `true` and `false`, which several clients refuse as schemas."""
    if schema is None or schema.is_true:
        return ANYTHING
    return _NOTHING if schema.is_false else schema


class _Inliner:
    def __init__(self, roots: Sequence[Schema]) -> None:
        self._named = {name: target for root in roots for name, target in root.reachable().items()}
        schemas = (schema for root in (*roots, *self._named.values()) for schema in root.walk())
        self._uses = Counter(schema.ref_name for schema in schemas)
        self._keys = deduplicate(
            {name: re.sub(r"[^\w.-]", "_", name, flags=re.ASCII) or "_" for name in self._named}
        )
        self._definitions: dict[str, Schema] = {}
        self._document = Schemas(self._definitions)
        self._in_progress: set[str] = set()
        self._referenced: list[str] = []

    def define_referenced(self) -> None:
        """Adds the definitions that were too deep to inline. Each may refer to further ones."""
        for name in self._referenced:
            self._definition(name, 0)

    def inline(self, schema: Schema, depth: int) -> Schema:
        if not schema.keywords:
            return _as_object(schema)
        # Every client accepts a boolean under these keywords.
        flags = [schema.get(keyword) for keyword in (Schema.additional_properties, *_UNEVALUATED)]
        own = schema.only(*_SHOWN).map_children(
            lambda one: one if one.is_boolean and one in flags else self.inline(one, depth + 1)
        )
        if schema.has(Schema.example) and not schema.has(Schema.examples):
            own = own.replace(examples=[schema.example])
        target = [] if schema.ref_name is None else [self._target(schema.ref_name, depth)]
        return reduce(merge, [*target, *own.all_of], own.without(Schema.reference, Schema.all_of))

    def _target(self, name: str, depth: int) -> Schema:
        if name not in self._in_progress and depth < _MAX_INLINE_DEPTH:
            target = self._definition(name, depth)
            is_small = sum(not one.is_boolean for one in target.walk()) <= _MAX_SCHEMAS_REPEATED
            if name not in self._referenced and (is_small or self._uses[name] == 1):
                return target
        if name not in self._referenced:
            self._referenced.append(name)
        return self._document.compile({Schema.reference.name: f"#/$defs/{self._keys[name]}"})

    def _definition(self, name: str, depth: int) -> Schema:
        if (key := self._keys[name]) not in self._definitions:
            self._in_progress.add(name)
            self._definitions[key] = self.inline(self._named[name], depth + 1)
            self._in_progress.remove(name)
        return self._definitions[key]
