"""Avoids the schemas for which OpenAI refuses a whole request, even outside strict mode."""

import re

from skillc.schema.model import with_subschemas
from skillc.tools.schemas import ToolSchema, keeping, kinds_of, within

_UNICODE_PROPERTY = re.compile(r"\\[pP]\{")
# Taking a pattern out of one of these could refuse more values, so each group goes as a whole.
_GROUPS = (("not",), ("if", "then", "else"), ("contains", "minContains", "maxContains"))
_OTHER_KEYS = ("patternProperties", "additionalProperties", "unevaluatedProperties")


def acceptable(root: ToolSchema) -> ToolSchema:
    """Gives each array `items`, and moves each pattern with `\\p{...}` into a description.

    The result allows every value that `root` does.
    """
    is_in_definitions = any(map(_has_property, within({"$defs": root.get("$defs", {})})))

    def is_affected(schema: ToolSchema, *keys: str) -> bool:
        parts = within({key: schema[key] for key in keys if key in schema})
        return any(_has_property(part) or (is_in_definitions and "$ref" in part) for part in parts)

    def rewritten(schema: ToolSchema) -> ToolSchema:
        described = {key for group in _GROUPS if is_affected(schema, *group) for key in group}
        if _UNICODE_PROPERTY.search(schema.get("pattern", "")):
            described.add("pattern")
        if any(map(_UNICODE_PROPERTY.search, schema.get("patternProperties", ()))):
            described.update(_OTHER_KEYS)
        if is_affected(schema, "oneOf"):  # Without their patterns, the branches may overlap.
            if "anyOf" in schema:
                described.add("oneOf")
            else:
                schema = {"anyOf" if key == "oneOf" else key: schema[key] for key in schema}
        if described & schema.keys():
            schema = keeping(schema, schema.keys() - described)
        is_array = "prefixItems" in schema or ("type" in schema and "array" in kinds_of(schema))
        if is_array and "items" not in schema:
            schema = schema | {"items": {}}
        return with_subschemas(
            schema, lambda _, inner: rewritten(inner) if isinstance(inner, dict) else inner
        )

    return rewritten(root)


def _has_property(schema: ToolSchema) -> bool:
    patterns = (schema.get("pattern", ""), *schema.get("patternProperties", ()))
    return any(map(_UNICODE_PROPERTY.search, patterns))
