"""What a schema says about a value that goes to a database or comes from one."""

from dataclasses import dataclass
from typing import Literal

from skillc.core.schema.model import Schema
from skillc.core.schema.sets import applicable

Kind = Literal[
    "text", "instant", "base64", "binary", "integer", "number", "boolean", "json", "mixed"
]
"""Both `base64` and `binary` are Base64 in an effect's message. A handler has `binary` as bytes."""

_KINDS: tuple[tuple[set[str], Kind], ...] = (
    ({"string"}, "text"),
    ({"integer"}, "integer"),
    ({"integer", "number"}, "number"),
    ({"boolean"}, "boolean"),
    ({"array", "object"}, "json"),
)
_FORMATS: dict[str, Kind] = {"date-time": "instant", "byte": "base64", "binary": "binary"}
_MAX_DIMENSIONS = 6  # PostgreSQL's limit. It also ends the walk through a recursive schema.


@dataclass(frozen=True)
class ValueType:
    kind: Kind = "mixed"
    items: "ValueType | None" = None
    """Set if the value may be a list."""

    @property
    def item(self) -> "ValueType":
        return self.items or ValueType()

    @property
    def innermost(self) -> Kind:
        """The kind of the value, or of the items if it is a list."""
        return self.items.innermost if self.items and self.kind == "json" else self.kind


def value_type(schema: Schema, dimensions: int = _MAX_DIMENSIONS) -> ValueType:
    types, parts = schema.types - {"null"}, applicable(schema)
    kind: Kind = next((kind for allowed, kind in _KINDS if types <= allowed), "mixed")
    if kind == "text":
        formats = parts.all(Schema.format)
        formats += ["byte"] * ("base64" in parts.all(Schema.content_encoding))
        return ValueType(next((_FORMATS[name] for name in _FORMATS if name in formats), kind))
    if "array" not in types:
        return ValueType(kind)
    declared = parts.all(Schema.items) if dimensions and not parts.prefix_length else []
    items = {value_type(item, dimensions - 1) for item in declared if item.keywords}
    return ValueType(kind, items.pop() if len(items) == 1 else ValueType())
