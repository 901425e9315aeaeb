"""Shapes: the part of JSON Schema that a Python type can say without refusing a valid value."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from skillc.jsonvalue import ABSENT, Json

Shape: TypeAlias = dict[str, Any]
"""A schema with only type, format, string enum, items, additionalProperties, anyOf and $ref."""

ANY: Shape = {}
NULL: Shape = {"type": "null"}


@dataclass
class Member:
    wire_name: str
    shape: Shape
    required: bool
    nullable: bool
    default: Json = ABSENT
    notes: tuple[str, ...] = ()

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
    for option in (each for shape in shapes for each in options(shape)):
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
    return shape if shape == NULL else union(each for each in options(shape) if each != NULL)


def labels_in(shape: Shape) -> Iterator[str]:
    for option in options(shape):
        if "$ref" in option:
            yield option["$ref"].rpartition("/")[2]
        elif inner := option.get("items") or option.get("additionalProperties"):
            yield from labels_in(inner)
