"""Generates boundary values, each of which tests one keyword at some depth of a schema."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import cycle, islice
from random import Random

from skillc.core.jsonvalue import Json, as_decimal, dumps, json_type
from skillc.core.samples.values import (
    NoSampleError,
    Options,
    Position,
    Sampler,
    decide,
    likely_types,
    of_item,
    of_property,
    step_of,
)
from skillc.core.schema.model import SIZE_KEYWORDS, JsonPath, Keyword, Schema, compile_schema
from skillc.core.schema.sets import SchemaSet
from skillc.core.schema.views import HIDING_KEYWORD, Direction, hidden_names
from skillc.core.solver.numbers import plain_number
from skillc.core.solver.text import MAX_TEXT_LENGTH

_OF_TYPE = {
    name: compile_schema({"type": name})
    for name in ("object", "array", "string", "number", "integer")
}
Edge = tuple[str, Json]
"""A keyword, and a value that tests it."""
_OF_EACH_TYPE: tuple[Json, ...] = (None, True, 1, 1.5, "1", "true", [], {})
_MAX_LISTED = 200
_MAX_MEMBERS = 1100
_PAST_COLUMN_LIMITS = (2**15, 2**31, -(2**31) - 1, 2**63)
_LONG_TEXT = 5000
_BOUNDS = (Schema.minimum, Schema.exclusive_minimum, Schema.maximum, Schema.exclusive_maximum)
# Values that a lenient parser wrongly accepts, or that a rich type might fail to represent.
_NEAR_FORMAT = {
    "date": ("2026-02-30", "2024-02-29", "20260131", "2026-01-31T00:00:00Z", "9999-12-31"),
    "date-time": ("2026-01-31T09:30:00", "2026-01-31", "2026-01-31T09:30:00.5+01:00"),
    "time": ("09:30:00", "25:00:00Z"),
    "uuid": ("3fa85f6457174562b3fc2c963f66afa6", "3FA85F64-5717-4562-B3FC-2C963F66AFA6"),
    "email": ("Name <name@example.com>", "name@"),
    "uri": ("/relative", "https://example.com/a b"),
    "ipv4": ("192.0.2.256",),
    "byte": ("QQ", "QQ=="),
}


@dataclass(frozen=True)
class Boundary:
    value: Json
    """The whole value. It shares parts with other boundaries, so copy it before a change."""
    path: JsonPath
    """The place in the value where the keyword applies."""
    keyword: str
    valid: bool
    """Whether the validator accepts the whole value."""


@dataclass(frozen=True)
class _Slot:
    schemas: Sequence[Schema]
    position: Position
    embed: Callable[[Json], Json]
    """Returns an otherwise valid whole value that has its argument at this position."""


def boundaries(
    schema: Schema, direction: Direction, rng: Random, *, repeats: bool = True
) -> Iterator[Boundary]:
    """Distinct values on each side of every constraint, lazily and shallow ones first.

    A schema that is used in several places is tested in the first. With `repeats` the other places
    follow at the end; they can be very many, so take only as many as you need.
    """
    sampler = Sampler(direction, rng)
    first: deque[_Slot] = deque([_Slot([schema], Position(), lambda value: value)])
    again: deque[_Slot] = deque()
    visited: set[tuple[Schema, ...]] = set()
    seen: set[int] = set()
    while first or again:
        slot = (first or again).popleft()
        for parts, base in _base_values(sampler, slot):
            for keyword, edge in edges(sampler, parts, base, slot.position):
                value = slot.embed(edge)
                if (key := hash(dumps(value))) not in seen:
                    seen.add(key)
                    yield Boundary(
                        value, slot.position.path, keyword, sampler.fits([schema], value)
                    )
            for inner in _child_slots(sampler, slot, parts, base):
                if tuple(inner.schemas) not in visited:
                    first.append(inner)
                elif repeats and set(inner.schemas).isdisjoint(slot.position.ancestors):
                    again.append(inner)
                visited.add(tuple(inner.schemas))


def _base_values(sampler: Sampler, slot: _Slot) -> Iterator[tuple[SchemaSet, Json]]:
    """A valid value for each branch of each union, and for each type that a branch names."""
    taken: set[tuple[Schema, ...]] = set()
    offered: Options = []

    def preferring(wanted: list[Schema], options: Options) -> Options:
        # An option is tried once, with the first options of the other decisions.
        offered.extend(options)
        return [wanted] if wanted in options else options

    done: set[frozenset[Schema]] = set()
    routes: deque[tuple[list[Schema], list[Schema]]] = deque([([], [])])
    while routes:
        route, wanted = routes.popleft()
        offered.clear()
        parts = decide([*slot.schemas, *route], partial(preferring, wanted))
        for option in offered:
            if tuple(option) not in taken:
                taken.add(tuple(option))
                routes.append(([*route, *option], option))
        if parts is None or frozenset(parts) in done:
            continue
        done.add(frozenset(parts))
        types = [name for name in likely_types(parts) if name in _OF_TYPE]
        if {"number", "integer"} <= set(types):
            types.remove("integer")
        if len(types) == len(_OF_TYPE) - 1:
            del types[1:]
        for only in [[_OF_TYPE[name]] for name in types] or [[]]:
            base = None
            with suppress(NoSampleError):
                base = sampler.value([*slot.schemas, *parts, *only], slot.position)
            yield parts, base


def _child_slots(sampler: Sampler, outer: _Slot, parts: SchemaSet, base: Json) -> Iterator[_Slot]:
    children: dict[str | int, list[Schema]] = {}
    if isinstance(base, dict):
        hidden = hidden_names(parts, sampler.direction)
        names = [name for name in (*parts.properties, *base) if name not in hidden]
        for index in range(4 if parts.has(Schema.pattern_properties) else 1):
            with suppress(NoSampleError):
                names.append(sampler.other_name(parts, index))
        children = {name: of_property(parts, name) for name in names}
    elif isinstance(base, list):
        last = min(len(base), parts.prefix_length)
        children = {index: of_item(parts, index) for index in range(last + 1)}

    def embed(key: str | int, value: Json) -> Json:
        if isinstance(key, str):
            return outer.embed(base | {key: value})
        return outer.embed([*base[:key], value, *base[key + 1 :]])

    for key, schemas in children.items():
        if schemas and not any(schema.is_false for schema in schemas):
            below = outer.position.below(key, schemas)
            yield _Slot(schemas, Position(below.path, below.ancestors), partial(embed, key))


def edges(sampler: Sampler, parts: SchemaSet, base: Json, position: Position) -> Iterator[Edge]:
    """Yields boundary values that differ as little as possible from the valid value `base`."""
    for part in parts.having(Schema.const, Schema.enum):
        keyword, listed = (
            "const" if part.has(Schema.const) else "enum",
            list(part.values or ())[:_MAX_LISTED],
        )
        yield from ((keyword, value) for value in listed + _near_misses(listed))
    yield from (("type", value) for value in (*_OF_EACH_TYPE, base))
    for forbidden in parts.all(Schema.not_):
        with suppress(NoSampleError):
            value = sampler.value([forbidden], position)
            both_objects = isinstance(base, dict) and isinstance(value, dict)
            yield "not", base | value if both_objects else value
    match json_type(base):
        case "integer" | "number":
            yield from _number_edges(parts, base)
        case "string":
            yield from _text_edges(sampler, parts, base, position)
        case "array":
            yield from _array_edges(sampler, parts, base, position)
        case "object":
            yield from _object_edges(sampler, parts, base, position)


def _near_misses(listed: list[Json]) -> list[Json]:
    texts = [value for value in listed if isinstance(value, str)]
    numbers = [value for value in listed if json_type(value) in ("integer", "number")]
    misses: list[Json] = [not value for value in listed if isinstance(value, bool)]
    misses += [texts[0].swapcase(), max(texts, key=len) + "x"] if texts else []
    return misses + ([max(numbers) + 1, min(numbers) - 1] if numbers else [])


def _sizes(
    parts: SchemaSet, keywords: tuple[Keyword[int | None], ...], largest: int
) -> Iterator[tuple[str, int]]:
    """The sizes at and just beyond the limits of a pair such as minItems and maxItems."""
    for keyword, past in zip(keywords, (-1, 1), strict=True):
        for limit in list(map(int, parts.all(keyword))) or [0] * (past < 0):
            yield from (
                (keyword.name, size) for size in (limit, limit + past) if 0 <= size <= largest
            )


def _number_edges(parts: SchemaSet, base: Json) -> Iterator[Edge]:
    whole = "number" not in parts.types
    step = step_of(parts, whole)
    for keyword in _BOUNDS:
        for bound in parts.bounds(keyword):
            grid = step or Fraction(1, 1000 * bound.denominator)
            below, above = (math.ceil(bound / grid) - 1) * grid, (bound // grid + 1) * grid
            yield from ((keyword.name, plain_number(value)) for value in (bound, below, above))
    exact = Fraction(as_decimal(base))
    for multiple in parts.bounds(Schema.multiple_of):
        off = Fraction(1) if whole else multiple / 2
        for offset in (multiple, -multiple, off, -off):
            yield "multipleOf", plain_number(exact + offset)
    yield from (("type", value) for value in (0, -1, dumps(base), *_PAST_COLUMN_LIMITS))
    if exact.denominator == 1 and abs(exact) < 2**53:
        yield from (("type", value) for value in (float(exact), float(exact) + 0.5))


def _text_edges(
    sampler: Sampler, parts: SchemaSet, base: str, position: Position
) -> Iterator[Edge]:
    rules = parts.having(Schema.pattern, Schema.format)
    for keyword, size in _sizes(parts, SIZE_KEYWORDS["string"], MAX_TEXT_LENGTH):
        tried = (sampler.text(parts, position.name, n, size) for n in range(1, 6))
        sized = [text for text in islice(tried, 5 if rules else 0) if len(text) == size]
        fallback = sized[0] if sized else base[:size].ljust(size, base[-1:] or "x")
        yield keyword, next((text for text in sized if sampler.fits(rules, text)), fallback)
        if not rules and 0 < size <= _MAX_MEMBERS:
            yield keyword, "😀" * size  # Length counts characters, not bytes or UTF-16 units.
    if parts.all(Schema.pattern):
        changed = (base + "\n", "!" + base[1:], base[:-1] + "!", base.swapcase(), "!" * len(base))
        yield from (("pattern", text) for text in changed)
    for form in parts.all(Schema.format):
        yield from (("format", text) for text in (*_NEAR_FORMAT.get(form, ()), "(" + base[1:]))
    # What a database's column may not hold.
    yield "type", base[:-1] + "\0"
    if not parts.has(Schema.max_length):
        yield "type", base.ljust(_LONG_TEXT, base[-1:] or "x")


def _array_edges(
    sampler: Sampler, parts: SchemaSet, base: list[Json], position: Position
) -> Iterator[Edge]:
    unique = any(parts.all(Schema.unique_items))
    items = list(base)

    def grown(size: int) -> list[Json]:
        for attempt in range(3 * size + 20):
            if len(items) >= size or (not unique and len(items) > parts.prefix_length):
                break
            with suppress(NoSampleError):
                inner = Position(position.path, is_minimal=True)
                item = sampler.value(of_item(parts, len(items)), inner, attempt % 30)
                items.extend([] if unique and item in items else [item])
        filler = cycle(items[parts.prefix_length :] or items or [1])
        return (items + list(islice(filler, size)))[:size]

    for keyword, size in _sizes(parts, SIZE_KEYWORDS["array"], _MAX_MEMBERS):
        yield keyword, grown(size)
    if unique:
        start = grown(max(1, len(base) - 1))
        yield "uniqueItems", [*start, start[-1]]
    if length := parts.prefix_length:
        yield from (("prefixItems", grown(size)) for size in (length - 1, length, length + 1))
    for part in parts:
        if part.contains:
            hits = [item for item in base if sampler.fits([part.contains], item)]
            others = [item for item in base if item not in hits]
            yield "contains", others
            counts = Schema.min_contains, Schema.max_contains
            for keyword, size in _sizes(SchemaSet([part]), counts, _MAX_MEMBERS):
                yield keyword, others + list(islice(cycle(hits), size))


def _object_edges(
    sampler: Sampler, parts: SchemaSet, base: dict[str, Json], position: Position
) -> Iterator[Edge]:
    def member(name: str) -> Json:
        with suppress(NoSampleError):
            return sampler.value(
                of_property(parts, name), Position((*position.path, name), is_minimal=True)
            )
        return "x"

    def without(value: dict[str, Json], name: str) -> dict[str, Json]:
        return {key: member for key, member in value.items() if key != name}

    hidden = hidden_names(parts, sampler.direction)
    required = [name for name in parts.required if name not in hidden]
    yield "required", {name: base[name] for name in required if name in base}
    yield from (("required", without(base, name)) for name in base)
    yield "additionalProperties", base | {"unlisted": member("unlisted")}
    for name in parts.properties:
        if name in hidden:
            keyword = HIDING_KEYWORD[sampler.direction].name
            other = Sampler("response" if keyword == "readOnly" else "request", sampler.rng)
            with suppress(NoSampleError):
                yield (
                    keyword,
                    base | {name: other.value(of_property(parts, name), Position((name,)))},
                )
        elif name not in base:
            yield "properties", base | {name: member(name)}
    for needs in parts.all(Schema.dependent_required):
        for name, needed in needs.items():
            whole = {key: member(key) for key in (name, *needed)} | base
            yield from (("dependentRequired", without(whole, key)) for key in (name, *needed))
    if parts.all(Schema.property_names):
        yield from (("propertyNames", base | {n: member(n)}) for n in ("", "! !", "x" * 300))
    for keyword, size in _sizes(parts, SIZE_KEYWORDS["object"], _MAX_MEMBERS):
        names = dict.fromkeys([*required, *base, *(n for n in parts.properties if n not in hidden)])
        for index in range(2 * size):
            if len(names) < size:
                with suppress(NoSampleError):
                    names[sampler.other_name(parts, index)] = None
        yield keyword, {n: base[n] if n in base else member(n) for n in islice(names, size)}
