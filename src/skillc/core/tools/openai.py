"""Rewrites the schemas for which OpenAI rejects a whole request, even outside strict mode."""

import re
from typing import Any

from skillc.core.schema.model import Keyword, Schema
from skillc.core.tools.descriptions import keeping
from skillc.core.tools.schemas import ANYTHING, CONDITIONAL, CONTAINS, OTHER_PROPERTIES

_UNICODE_PROPERTY = re.compile(r"\\[pP]\{")
# Removing a pattern inside one of these groups could reject more values, so the whole group goes.
_GROUPS: tuple[tuple[Keyword[Any], ...], ...] = ((Schema.not_,), CONDITIONAL, CONTAINS)


def acceptable(root: Schema) -> Schema:
    """Gives each array `items`, and moves each pattern with `\\p{...}` into a description.

    The result allows every value that `root` does.
    """
    is_in_definitions = any(map(_has_unicode_property, root.only(Schema.defs).walk()))

    def is_affected(schema: Schema, *keywords: Keyword[Any]) -> bool:
        parts = schema.only(*keywords).walk()
        return any(_has_unicode_property(one) or (is_in_definitions and one.ref) for one in parts)

    def rewritten(schema: Schema) -> Schema:
        described = {one for group in _GROUPS if is_affected(schema, *group) for one in group}
        if _UNICODE_PROPERTY.search(schema.pattern):
            described.add(Schema.pattern)
        if any(map(_UNICODE_PROPERTY.search, schema.pattern_properties)):
            described |= {Schema.pattern_properties, *OTHER_PROPERTIES}
        if is_affected(schema, Schema.one_of):  # Without their patterns, the branches may overlap.
            if schema.has(Schema.any_of):
                described.add(Schema.one_of)
            else:
                renamed, own = {Schema.one_of.name: Schema.any_of.name}, schema.keywords
                schema = schema.schemas.compile({renamed.get(key, key): own[key] for key in own})
        if schema.has(*described):
            schema = keeping(schema, *schema.without(*described).present())
        is_array = schema.has(Schema.prefix_items) or (schema.type and "array" in schema.own_types)
        if is_array and not schema.items:
            schema = schema.replace(items=ANYTHING)
        return schema.map_children(rewritten)

    return rewritten(root)


def _has_unicode_property(schema: Schema) -> bool:
    return any(map(_UNICODE_PROPERTY.search, (schema.pattern, *schema.pattern_properties)))
