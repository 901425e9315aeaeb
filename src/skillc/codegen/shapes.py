"""Shapes, the part of JSON Schema that a Python type can express, and their names and notes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from skillc.jsonvalue import ABSENT, Json, dumps, split_pointer
from skillc.names import pascal_case
from skillc.schema.issues import worded
from skillc.schema.model import KEYWORDS, Schema
from skillc.schema.sets import INTEGER_FORMATS, SchemaSet
from skillc.schema.validator import is_checked_format

Shape: TypeAlias = dict[str, Any]
"""A schema with only type, format, string enum, items, additionalProperties, anyOf and $ref."""

ANY: Shape = {}
NULL: Shape = {"type": "null"}
BYTES: Shape = {"type": "string", "format": "binary"}
FILE: Shape = {"type": "string", "format": "path"}
"""An upload. Its type hint comes out as Path, which `hints` replaces."""
_SEGMENT_WORDS = {"items": "Item", "additionalProperties": "Value", "content": "Body"}
_CONSTRAINTS = {"enum", "pattern", "format"} | {
    name for name, keyword in KEYWORDS.items() if keyword.wording and not keyword.holds
}
_NAMED_BY_NEXT = ("properties", "headers")
_NUMBERED = {"oneOf": "Option", "anyOf": "Option", "prefixItems": "Item"}
_SKIPPING_NEXT = ("allOf", "content", "patternProperties", "components")


@dataclass
class Member:
    wire_name: str
    shape: Shape
    required: bool
    nullable: bool
    default: Json = ABSENT
    notes: tuple[str, ...] = ()
    constraints: dict[str, Json] = field(default_factory=dict, compare=False)

    @property
    def has_default(self) -> bool:
        return self.default is not ABSENT


@dataclass
class Definition:
    """A class, where it has members, or else an alias for a shape."""

    key: str
    """What it stands for, which stays the same when the spec grows."""
    preferred_name: str
    label: str
    """Its name in shapes."""
    notes: tuple[str, ...] = ()
    members: list[Member] | None = None
    shape: Shape = field(default_factory=dict)
    pointers: tuple[str, ...] = ()
    """The schemas that a class parses by; none for a group of parameters."""
    is_open: bool = False

    @property
    def reference(self) -> Shape:
        return {"$ref": f"#/$defs/{self.label}"}


def options(shape: Shape) -> list[Shape]:
    found: list[Shape] = shape.get("anyOf", [shape])
    return found


def union(shapes: Iterable[Shape]) -> Shape:
    """With nothing to choose from, nothing is valid and any type will do."""
    merged: list[Shape] = []
    texts: dict[str, None] = {}
    for option in (option for shape in shapes for option in options(shape)):
        if "enum" in option:
            texts |= dict.fromkeys(option["enum"])
        elif option not in merged:
            merged.append(option)
    if texts and {"type": "string"} not in merged:
        merged.insert(0, {"type": "string", "enum": list(texts)})
    if not merged or ANY in merged:
        return ANY
    merged.sort(key=lambda option: option == NULL)
    return merged[0] if len(merged) == 1 else {"anyOf": merged}


def without_null(shape: Shape) -> Shape:
    return shape if shape == NULL else union(option for option in options(shape) if option != NULL)


def labels_in(shape: Shape) -> Iterator[str]:
    for option in options(shape):
        if "$ref" in option:
            yield option["$ref"].rpartition("/")[2]
        elif inner := option.get("items") or option.get("additionalProperties"):
            yield from labels_in(inner)


def preferred_name_at(at: str, roots: dict[str, str]) -> str:
    """A class name for the schema at a pointer: its nearest root's, then the path from there."""
    root = at
    while root and root not in roots:
        root = root.rpartition("/")[0]
    words, segments = [roots.get(root, "")], split_pointer(at[len(root) :])
    while segments:
        segment = segments.pop(0)
        if segment in _NUMBERED and segments:
            words.append(f"{_NUMBERED[segment]}{int(segments.pop(0)) + 1}")
        elif segment in _NAMED_BY_NEXT and segments:
            words.append(pascal_case(segments.pop(0)))
        elif segment in _SKIPPING_NEXT and segments:
            segments.pop(0)
            words.append(
                pascal_case(segments.pop(0))
                if segment == "components"
                else _SEGMENT_WORDS.get(segment, "")
            )
        else:
            words.append(_SEGMENT_WORDS.get(segment, ""))
    return "".join(words)


def class_name(text: str) -> str:
    """Starts with a capital, so that it cannot be an attribute's name too."""
    name = pascal_case(text, "Model")
    return name if name[0].isupper() else f"Model{name}"


def notes_on(schemas: Sequence[Schema], shape: Shape = ANY) -> tuple[str, str]:
    """A description, and the constraints that the type for `shape` does not express."""
    rules = (rule for schema in schemas for rule in _rules(schema, options(shape)))
    sentence = "; ".join(dict.fromkeys(rules))
    return SchemaSet(reversed(schemas)).first(Schema.description), sentence and f"M{sentence[1:]}."


def constraints_of(parts: SchemaSet) -> dict[str, Json]:
    """By keyword. Where several parts have one, the last stands."""
    return {
        name: value
        for part in parts
        for name, value in part.keywords.items()
        if name in _CONSTRAINTS
    }


def _rules(schema: Schema, types: list[Shape]) -> Iterator[str]:
    is_literal = any(schema.const in option.get("enum", ()) for option in types)
    for name, keyword in KEYWORDS.items():
        is_stated = schema.keywords.get(name, False) is not False
        if keyword.wording and is_stated and not (keyword is Schema.const and is_literal):
            yield worded(name, schema.keywords[name])
    if schema.has(Schema.pattern):
        yield f"must match {schema.pattern}"
    is_checked = schema.format in INTEGER_FORMATS or is_checked_format(schema.format)
    if is_checked and all(option.get("format") != schema.format for option in types):
        yield f"must have the format {schema.format}"
    if not all(isinstance(value, str) for value in schema.enum):
        yield f"must be one of {dumps(schema.enum)}"
