"""Values that sit on, and just past, each keyword of one value's schemas. They are not yet validated."""

import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import cycle, islice

from skillc.jsonvalue import Json, as_decimal, dumps, json_type
from skillc.samples.values import NoSampleError, Position, Sampler, of_item, of_property, step_of
from skillc.schema.model import SIZE_KEYWORDS, Keyword, Schema
from skillc.schema.sets import SchemaSet
from skillc.schema.views import HIDING_KEYWORD, hidden_names
from skillc.solver.matching import MAX_TEXT_LENGTH
from skillc.solver.numbers import plain_number

Edge = tuple[str, Json]
"""A keyword, and a value that tests it."""

_OF_EACH_TYPE: tuple[Json, ...] = (None, True, 1, 1.5, "1", "true", [], {})
_MAX_LISTED = 200
_MAX_MEMBERS = 1100
_BOUNDS = (Schema.minimum, Schema.exclusive_minimum, Schema.maximum, Schema.exclusive_maximum)
# What lenient parsers take, and what a rich type may not hold.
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


def edges(sampler: Sampler, parts: SchemaSet, base: Json, position: Position) -> Iterator[Edge]:
    """`base` is valid, and each edge differs from it as little as it can."""
    for part in parts.having(Schema.const, Schema.enum):
        keyword, listed = (
            "const" if part.has(Schema.const) else "enum",
            list(part.values or ())[:_MAX_LISTED],
        )
        yield from ((keyword, value) for value in listed + _near_misses(listed))
    yield from (("type", each) for each in (*_OF_EACH_TYPE, base))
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
    texts = [each for each in listed if isinstance(each, str)]
    numbers = [each for each in listed if json_type(each) in ("integer", "number")]
    misses: list[Json] = [not each for each in listed if isinstance(each, bool)]
    misses += [texts[0].swapcase(), max(texts, key=len) + "x"] if texts else []
    return misses + ([max(numbers) + 1, min(numbers) - 1] if numbers else [])


def _sizes(
    parts: SchemaSet, keywords: tuple[Keyword[int | None], ...], largest: int
) -> Iterator[tuple[str, int]]:
    """For a pair of keywords such as minItems and maxItems."""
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
            yield from ((keyword.name, plain_number(each)) for each in (bound, below, above))
    exact = Fraction(as_decimal(base))
    for multiple in parts.bounds(Schema.multiple_of):
        off = Fraction(1) if whole else multiple / 2
        for offset in (multiple, -multiple, off, -off):
            yield "multipleOf", plain_number(exact + offset)
    yield from (("type", each) for each in (0, -1, dumps(base)))
    if exact.denominator == 1 and abs(exact) < 2**53:
        yield from (("type", each) for each in (float(exact), float(exact) + 0.5))


def _text_edges(
    sampler: Sampler, parts: SchemaSet, base: str, position: Position
) -> Iterator[Edge]:
    rules = parts.having(Schema.pattern, Schema.format)
    for keyword, size in _sizes(parts, SIZE_KEYWORDS["string"], MAX_TEXT_LENGTH):
        tried = (sampler.text(parts, position.name, n, size) for n in range(1, 6))
        sized = [each for each in islice(tried, 5 if rules else 0) if len(each) == size]
        fallback = sized[0] if sized else base[:size].ljust(size, base[-1:] or "x")
        yield keyword, next((each for each in sized if sampler.fits(rules, each)), fallback)
        if not rules and 0 < size <= _MAX_MEMBERS:
            yield keyword, "😀" * size  # Length counts characters, not bytes or UTF-16 units.
    if parts.all(Schema.pattern):
        changed = (base + "\n", "!" + base[1:], base[:-1] + "!", base.swapcase(), "!" * len(base))
        yield from (("pattern", each) for each in changed)
    for form in parts.all(Schema.format):
        yield from (("format", each) for each in (*_NEAR_FORMAT.get(form, ()), "(" + base[1:]))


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
            hits = [each for each in base if sampler.fits([part.contains], each)]
            others = [each for each in base if each not in hits]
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
        return {key: each for key, each in value.items() if key != name}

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
            whole = {each: member(each) for each in (name, *needed)} | base
            yield from (("dependentRequired", without(whole, each)) for each in (name, *needed))
    if parts.all(Schema.property_names):
        yield from (("propertyNames", base | {n: member(n)}) for n in ("", "! !", "x" * 300))
    for keyword, size in _sizes(parts, SIZE_KEYWORDS["object"], _MAX_MEMBERS):
        names = dict.fromkeys([*required, *base, *(n for n in parts.properties if n not in hidden)])
        for index in range(2 * size):
            if len(names) < size:
                with suppress(NoSampleError):
                    names[sampler.other_name(parts, index)] = None
        yield keyword, {n: base[n] if n in base else member(n) for n in islice(names, size)}
