"""Collects the schemas that apply to one value, and combines their keywords."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any, TypeVar, overload

from skillc.core.jsonvalue import Json, as_decimal
from skillc.core.schema.model import (
    ALL_TYPES,
    SIZE_KEYWORDS,
    Keyword,
    Number,
    Schema,
    keyword_names,
    per_schema,
)
from skillc.core.schema.patterns import TimeBudget, compile_pattern

T = TypeVar("T")

INTEGER_FORMATS = {"int32": 2**31, "int64": 2**63}
_BRANCHES = keyword_names("branch")
_NAME_MATCH_SECONDS = 0.1


class SchemaSet:
    """Schemas that describe the same value. Make one with `conjuncts` or `applicable`."""

    def __init__(self, parts: Iterable[Schema]) -> None:
        self.parts = tuple(dict.fromkeys(parts))

    def __iter__(self) -> Iterator[Schema]:
        return iter(self.parts)

    def having(self, *keywords: Keyword[Any]) -> list[Schema]:
        return [part for part in self.parts if part.has(*keywords)]

    def has(self, *keywords: Keyword[Any]) -> bool:
        return any(part.has(*keywords) for part in self.parts)

    @overload
    def all(self, *keywords: Keyword[T | None]) -> list[T]: ...
    @overload
    def all(self, *keywords: Keyword[T]) -> list[T]: ...
    def all(self, *keywords: Keyword[Any]) -> list[Any]:
        """Every value that a part gives one of these keywords."""
        names = [keyword.name for keyword in keywords]
        return [
            part.keywords[name] for part in self.parts for name in names if name in part.keywords
        ]

    def first(self, keyword: Keyword[T]) -> T:
        return next((part.get(keyword) for part in self.having(keyword)), keyword.default)

    @cached_property
    def types(self) -> frozenset[str]:
        return ALL_TYPES.intersection(*(part.own_types for part in self.parts))

    @cached_property
    def values(self) -> Sequence[Json] | None:
        """The shortest list that `const` or `enum` gives."""
        lists = (part.values for part in self.parts)
        return min((values for values in lists if values is not None), key=len, default=None)

    def sizes(self, type_name: str) -> tuple[int, float]:
        """The minimum and maximum size of a string, an array or an object."""
        minima, maxima = (map(int, self.all(keyword)) for keyword in SIZE_KEYWORDS[type_name])
        return max(minima, default=0), min(maxima, default=math.inf)

    def bounds(self, keyword: Keyword[Number | None]) -> list[Fraction]:
        """The exact values of a numeric keyword, with those that `int32` and `int64` imply."""
        found = [Fraction(as_decimal(number)) for number in self.all(keyword)]
        for limit in filter(None, map(INTEGER_FORMATS.get, self.all(Schema.format))):
            implied = {Schema.minimum: [-limit], Schema.maximum: [limit - 1]}
            found += map(Fraction, implied.get(keyword, []))
        return found

    @cached_property
    def properties(self) -> dict[str, list[Schema]]:
        """Each name under `properties`, with its schemas there."""
        found: dict[str, list[Schema]] = {}
        for part in self.parts:
            for name, schema in part.properties.items():
                found.setdefault(name, []).append(schema)
        return found

    @cached_property
    def required(self) -> list[str]:
        return list(dict.fromkeys(name for part in self.parts for name in part.required))

    def of_property(
        self, name: str, budget: TimeBudget | None = None, *, additional: bool = True
    ) -> list[Schema]:
        """The schemas of one property. `budget` limits the matching of its name."""
        budget = budget or TimeBudget(_NAME_MATCH_SECONDS)
        return self.of_matched(name, self.matching_patterns(name, budget), additional=additional)

    def matching_patterns(self, name: str, budget: TimeBudget) -> tuple[str, ...]:
        patterns = (pattern for part in self.parts for pattern in part.pattern_properties)
        return tuple(
            pattern for pattern in patterns if compile_pattern(pattern).search(name, budget)
        )

    def of_matched(
        self, name: str, matched: Collection[str], *, additional: bool = True
    ) -> list[Schema]:
        """As `of_property`, given the patterns that match the name."""
        declared, others = [], []
        for part in self.parts:
            own = [part.properties[name]] if name in part.properties else []
            own += (schema for key, schema in part.pattern_properties.items() if key in matched)
            declared += own
            if additional and not own and part.additional_properties:
                others.append(part.additional_properties)
        return declared + others

    def of_item(self, index: int) -> list[Schema]:
        found = (
            part.prefix_items[index] if index < len(part.prefix_items) else part.items
            for part in self.parts
        )
        return list(filter(None, found))

    @cached_property
    def prefix_length(self) -> int:
        return max((len(part.prefix_items) for part in self.parts), default=0)

    def unions(self) -> Iterator[tuple[Schema, Keyword[Sequence[Schema]]]]:
        for part in self.parts:
            yield from (
                (part, keyword) for keyword in (Schema.one_of, Schema.any_of) if part.has(keyword)
            )


def conjuncts(*schemas: Schema) -> SchemaSet:
    """The schemas, and those that they include through `$ref` and `allOf`, nearest first."""
    return _union(schemas, frozenset({Schema.all_of.name}))


def applicable(*schemas: Schema) -> SchemaSet:
    """The conjuncts, and also every branch of a union or conditional that may apply."""
    return _union(schemas, _BRANCHES)


def bases_first(*schemas: Schema) -> SchemaSet:
    """The conjuncts in the order of inheritance: each after those that it extends."""
    ordered: list[Schema] = []
    seen: set[Schema] = set()

    def visit(schema: Schema) -> None:
        if schema not in seen:
            seen.add(schema)
            for base in in_place(schema, {Schema.all_of.name}):
                visit(base)
            ordered.append(schema)

    for schema in schemas:
        visit(schema)
    return SchemaSet(ordered)


def in_place(schema: Schema, keywords: Collection[str]) -> list[Schema]:
    """The target of `$ref`, and the subschemas under these keywords."""
    found = [schema.ref] if schema.ref else []
    if not schema.keywords.keys().isdisjoint(keywords):
        found += (child for path, child in schema.children() if path[0] in keywords)
    return found


def _union(schemas: Sequence[Schema], keywords: frozenset[str]) -> SchemaSet:
    return closure(schemas[0], keywords) if len(schemas) == 1 else _flatten(schemas, keywords)


@per_schema
def closure(schema: Schema, keywords: frozenset[str]) -> SchemaSet:
    """The schema, and every schema reachable from it through `$ref` and these keywords."""
    return _flatten([schema], keywords)


def _flatten(schemas: Sequence[Schema], keywords: frozenset[str]) -> SchemaSet:
    found: dict[Schema, None] = {}
    for part in (pending := list(schemas)):
        if part not in found:
            found[part] = None
            pending += in_place(part, keywords)
    return SchemaSet(found)
