"""What one value must satisfy, once every union and conditional has been decided."""

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any

from skillc.jsonvalue import Json, as_decimal
from skillc.schema.model import ALL_TYPES, Schema, Schemas, own_types
from skillc.schema.patterns import Clock, compile_pattern
from skillc.schema.views import HIDING_KEYWORD, INTEGER_FORMATS, Direction

Part = dict[str, Any]
Options = list[list[Schema]]
"""Alternatives, each a list of schemas that hold together."""
Chooser = Callable[[Part], Iterator[Options]]
"""The decisions that one part calls for."""

KEYWORDS_OF_TYPE = {
    "object": (
        *("properties", "required", "additionalProperties", "patternProperties"),
        *("minProperties", "maxProperties", "propertyNames", "dependentRequired"),
    ),
    "array": ("items", "prefixItems", "contains", "minItems", "maxItems", "uniqueItems"),
    "string": ("pattern", "minLength", "maxLength"),
    "integer": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}
_MAX_DECISIONS = 2000


class Shape:
    """Schemas that all apply to one value. Their subschemas of the same value are among them."""

    def __init__(self, schemas: Schemas, parts: list[Part], direction: Direction) -> None:
        self.schemas, self.parts, self.direction = schemas, parts, direction

    def stated(self, keyword: str) -> list[Json]:
        return [part[keyword] for part in self.parts if keyword in part]

    @cached_property
    def types(self) -> frozenset[str]:
        return ALL_TYPES.intersection(*map(own_types, self.parts))

    @property
    def listed(self) -> list[Json] | None:
        """The only values that can fit, where `const` or `enum` lists them."""
        return self.stated("const")[:1] or min(self.stated("enum"), key=len, default=None)

    def sizes(self, noun: str) -> tuple[int, float]:
        """The least and the most `Length`, `Items` or `Properties`."""
        most = min(map(int, self.stated("max" + noun)), default=math.inf)
        return max(map(int, self.stated("min" + noun)), default=0), most

    def bounds(self, keyword: str) -> list[Fraction]:
        found = [Fraction(as_decimal(each)) for each in self.stated(keyword)]
        for bound in filter(None, map(INTEGER_FORMATS.get, self.stated("format"))):
            implied = {"minimum": [Fraction(-bound)], "maximum": [Fraction(bound - 1)]}
            found += implied.get(keyword, [])
        return found

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.stated("properties") for name in each))

    @property
    def required(self) -> list[str]:
        listed = dict.fromkeys(name for each in self.stated("required") for name in each)
        return [name for name in listed if not self.hides(name)]

    def hides(self, name: str) -> bool:
        """Whether the property does not travel in this direction."""
        keyword = HIDING_KEYWORD[self.direction]
        return any(
            part.get(keyword)
            for each in self.stated("properties")
            for part in self.schemas.conjuncts(each.get(name, True))
        )

    def of_property(self, name: str) -> list[Schema]:
        found: list[Schema] = []
        others: list[Schema] = []
        for part in self.parts:
            own = [part["properties"][name]] if name in part.get("properties", ()) else []
            for source, inner in part.get("patternProperties", {}).items():
                if compile_pattern(source).search(name, Clock(0.1)):
                    own.append(inner)
            if not own and "additionalProperties" in part:
                others.append(part["additionalProperties"])
            found += own
        return found + others or self.stated("unevaluatedProperties")

    def of_item(self, index: int) -> list[Schema]:
        found: list[Schema] = []
        for part in self.parts:
            if index < len(part.get("prefixItems", ())):
                found.append(part["prefixItems"][index])
            elif "items" in part:
                found.append(part["items"])
        return found or self.stated("unevaluatedItems")

    @property
    def prefix_length(self) -> int:
        return max(map(len, self.stated("prefixItems")), default=0)


def shapes(
    schemas: Schemas, given: Sequence[Schema], direction: Direction, choose: Chooser
) -> Iterator[Shape]:
    """The ways to satisfy all of `given`, in the order of the chooser's options."""
    stack: list[tuple[list[Part], list[Options], Sequence[Schema]]] = [([], [], given)]
    for _ in range(_MAX_DECISIONS):
        if not stack:
            return
        parts, undecided, added = stack.pop()
        known = set(map(id, parts))
        reached = {id(part): part for each in added for part in schemas.conjuncts(each)}
        new = [part for key, part in reached.items() if key not in known]
        shape = Shape(schemas, parts + new, direction)
        if not shape.types or any(each is False for each in added):
            continue
        undecided = undecided + [options for part in new for options in choose(part)]
        if undecided:
            stack += ((shape.parts, undecided[1:], option) for option in reversed(undecided[0]))
        else:
            yield shape
