"""Shapes, which are the part of JSON Schema that a Python type can express.

This module also derives their class names and docstrings.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import TypeAlias

from skillc.core.jsonvalue import ABSENT, Json, dumps, json_type, split_pointer
from skillc.core.names import pascal_case
from skillc.core.schema.issues import worded
from skillc.core.schema.model import KEYWORDS, Schema
from skillc.core.schema.sets import INTEGER_FORMATS, SchemaSet
from skillc.core.schema.validator import is_checked_format


class Simple(Enum):
    """A shape without parts. Where it stands for a JSON type or a format, that is its value."""

    ANY = "any"
    NULL = "null"
    BOOLEAN = "boolean"
    INTEGER = "integer"
    NUMBER = "number"
    DECIMAL = "decimal"
    STRING = "string"
    DATE = "date"
    DATE_TIME = "date-time"
    UUID = "uuid"
    BYTES = "binary"
    FILE = "file"


@dataclass(frozen=True)
class Literals:
    values: tuple[str | int, ...]


@dataclass(frozen=True)
class ListOf:
    inner: "Shape"


@dataclass(frozen=True)
class MapOf:
    inner: "Shape"


@dataclass(frozen=True)
class Reference:
    """A class or an alias."""

    label: str


@dataclass(frozen=True)
class UnionOf:
    """Build it with `union`, which flattens nested unions and puts NULL last."""

    options: tuple["Shape", ...]


@dataclass(frozen=True)
class Bounded:
    """An integer, string or list with bounds that pydantic checks exactly as JSON Schema does."""

    inner: "Shape"
    bounds: tuple[tuple[str, int], ...]
    """Pairs of a JSON Schema keyword and its value."""


Shape: TypeAlias = Simple | Literals | ListOf | MapOf | Reference | UnionOf | Bounded

ANY, NULL = Simple.ANY, Simple.NULL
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
    """A class if it has members, and otherwise an alias for its shape."""

    key: str
    """Identifies it, usually by a pointer. The key stays the same when the spec grows."""
    preferred_name: str
    label: str
    """A placeholder for its name, which is chosen once all definitions are known."""
    notes: tuple[str, ...] = ()
    members: list[Member] | None = None
    shape: Shape = ANY
    pointers: tuple[str, ...] = ()
    """The schemas that a class validates against. A group of parameters has none."""
    is_open: bool = False
    same_as: str = ""
    """The key of another definition for the same schema, whose class is used instead."""

    @property
    def reference(self) -> Shape:
        return Reference(self.label)


def options(shape: Shape) -> tuple[Shape, ...]:
    return shape.options if isinstance(shape, UnionOf) else (shape,)


def literal_values(shapes: Iterable[Shape]) -> list[str | int]:
    return [value for shape in shapes if isinstance(shape, Literals) for value in shape.values]


def union(shapes: Iterable[Shape]) -> Shape:
    """An empty union gives ANY: no value is valid then, so the type does not matter."""
    flat = dict.fromkeys(option for shape in shapes for option in options(shape))
    merged: list[Shape] = [option for option in flat if not isinstance(option, Literals)]
    merged = [one for one in merged if not (isinstance(one, Bounded) and one.inner in merged)]
    if listed := [one for one in literal_values(flat) if Simple(json_type(one)) not in merged]:
        merged.insert(0, Literals(tuple(dict.fromkeys(listed))))
    if not merged or ANY in merged:
        return ANY
    merged.sort(key=lambda option: option is NULL)
    return merged[0] if len(merged) == 1 else UnionOf(tuple(merged))


def without_null(shape: Shape) -> Shape:
    return shape if shape == NULL else union(option for option in options(shape) if option != NULL)


def without_bounds(shape: Shape) -> Shape:
    match shape:
        case Bounded(inner):
            return without_bounds(inner)
        case ListOf(inner) | MapOf(inner):
            return type(shape)(without_bounds(inner))
        case UnionOf(parts):
            return union(map(without_bounds, parts))
    return shape


def labels_in(shape: Shape) -> Iterator[str]:
    for option in options(shape):
        if isinstance(option, Reference):
            yield option.label
        elif isinstance(option, ListOf | MapOf | Bounded):
            yield from labels_in(option.inner)


def preferred_name_at(at: str, roots: dict[str, str]) -> str:
    """Names the class at a pointer after the nearest enclosing root and the path from there."""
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
    """The name starts with a capital letter, so that it cannot clash with an attribute."""
    name = pascal_case(text, "Model")
    return name if name[0].isupper() else f"Model{name}"


def notes_on(schemas: Sequence[Schema], shape: Shape = ANY) -> tuple[str, str]:
    """A description, and the constraints that the type for `shape` does not express."""
    rules = (rule for schema in schemas for rule in _rules(schema, options(shape)))
    sentence = "; ".join(dict.fromkeys(rules))
    return SchemaSet(reversed(schemas)).first(Schema.description), sentence and f"M{sentence[1:]}."


def constraints_of(parts: SchemaSet) -> dict[str, Json]:
    """The constraints by keyword. If several parts have the same keyword, the last one wins."""
    return {
        name: value
        for part in parts
        for name, value in part.keywords.items()
        if name in _CONSTRAINTS
    }


def _rules(schema: Schema, types: Sequence[Shape]) -> Iterator[str]:
    literals = literal_values(types)
    expressed: list[tuple[str, Json]] = [("const", value) for value in literals]
    expressed += [pair for one in types if isinstance(one, Bounded) for pair in one.bounds]
    for name, keyword in KEYWORDS.items():
        is_stated = schema.keywords.get(name, False) is not False
        if keyword.wording and is_stated and (name, schema.keywords[name]) not in expressed:
            yield worded(name, schema.keywords[name])
    if schema.has(Schema.pattern):
        yield f"must match {schema.pattern}"
    is_checked = schema.format in INTEGER_FORMATS or is_checked_format(schema.format)
    if is_checked and schema.format not in (one.value for one in types if isinstance(one, Simple)):
        yield f"must have the format {schema.format}"
    others = (value for value in schema.enum if not isinstance(value, str | None))
    if any(type(value) is bool or value not in literals for value in others):
        yield f"must be one of {dumps(schema.enum)}"
