"""Values that sit on, and just past, each keyword of one shape. They are not yet judged."""

import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import cycle, islice

from skillc.jsonvalue import Json, as_decimal, dumps, json_type
from skillc.samples import scalars
from skillc.samples.matching import MAX_TEXT_LENGTH
from skillc.samples.shapes import Shape
from skillc.samples.values import NoSampleError, Sampler, Spot
from skillc.schema.model import Schema

Edge = tuple[str, Json]
"""A keyword, and a value that tests it."""

_OF_EACH_TYPE: tuple[Json, ...] = (None, True, 1, 1.5, "1", "true", [], {})
_MAX_LISTED = 200
_MAX_MEMBERS = 1100
_BOUNDS = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum")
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


def edges(sampler: Sampler, shape: Shape, base: Json, spot: Spot) -> Iterator[Edge]:
    """`base` fits the shape, and each edge differs from it as little as it can."""
    for keyword in ("const", "enum"):
        for stated in shape.stated(keyword):
            listed = [stated] if keyword == "const" else stated[:_MAX_LISTED]
            yield from ((keyword, each) for each in listed + _near_misses(listed))
    yield from (("type", each) for each in (*_OF_EACH_TYPE, base))
    for forbidden in shape.stated("not"):
        with suppress(NoSampleError):
            value = sampler.confirmed([forbidden], spot)
            both_objects = isinstance(base, dict) and isinstance(value, dict)
            yield "not", base | value if both_objects else value
    match json_type(base):
        case "integer" | "number":
            yield from _number_edges(shape, base)
        case "string":
            yield from _text_edges(sampler, shape, base, spot)
        case "array":
            yield from _array_edges(sampler, shape, base, spot)
        case "object":
            yield from _object_edges(sampler, shape, base, spot)


def _near_misses(listed: list[Json]) -> list[Json]:
    texts = [each for each in listed if isinstance(each, str)]
    numbers = [each for each in listed if json_type(each) in ("integer", "number")]
    misses: list[Json] = [not each for each in listed if isinstance(each, bool)]
    misses += [texts[0].swapcase(), max(texts, key=len) + "x"] if texts else []
    return misses + ([max(numbers) + 1, min(numbers) - 1] if numbers else [])


def _sizes(shape: Shape, noun: str, largest: int) -> Iterator[tuple[str, int]]:
    for keyword, past in (("min" + noun, -1), ("max" + noun, 1)):
        stated = list(map(int, shape.stated(keyword)))
        for limit in stated or [0] * (past < 0):
            yield from ((keyword, size) for size in (limit, limit + past) if 0 <= size <= largest)


def _number_edges(shape: Shape, base: Json) -> Iterator[Edge]:
    whole = "number" not in shape.types
    step = scalars.step_of(shape, whole)
    for keyword in _BOUNDS:
        for bound in shape.bounds(keyword):
            grid = step or Fraction(1, 1000 * bound.denominator)
            below, above = (math.ceil(bound / grid) - 1) * grid, (bound // grid + 1) * grid
            yield from ((keyword, scalars.as_number(each)) for each in (bound, below, above))
    exact = Fraction(as_decimal(base))
    for multiple in shape.bounds("multipleOf"):
        off = Fraction(1) if whole else multiple / 2
        for offset in (multiple, -multiple, off, -off):
            yield "multipleOf", scalars.as_number(exact + offset)
    yield from (("type", each) for each in (0, -1, dumps(base)))
    if exact.denominator == 1 and abs(exact) < 2**53:
        yield from (("type", each) for each in (float(exact), float(exact) + 0.5))


def _text_edges(sampler: Sampler, shape: Shape, base: str, spot: Spot) -> Iterator[Edge]:
    rules: list[Schema] = [part for part in shape.parts if "pattern" in part or "format" in part]
    for keyword, size in _sizes(shape, "Length", MAX_TEXT_LENGTH):
        tried = (scalars.text(shape, spot.name, sampler.rng, n, size) for n in range(1, 6))
        sized = [each for each in islice(tried, 5 if rules else 0) if len(each) == size]
        fallback = sized[0] if sized else base[:size].ljust(size, base[-1:] or "x")
        yield keyword, next((each for each in sized if sampler.fits(rules, each)), fallback)
        if not rules and 0 < size <= _MAX_MEMBERS:
            yield keyword, "😀" * size  # Length counts characters, not bytes or UTF-16 units.
    if shape.stated("pattern"):
        changed = (base + "\n", "!" + base[1:], base[:-1] + "!", base.swapcase(), "!" * len(base))
        yield from (("pattern", each) for each in changed)
    for form in shape.stated("format"):
        yield from (("format", each) for each in (*_NEAR_FORMAT.get(form, ()), "(" + base[1:]))


def _array_edges(sampler: Sampler, shape: Shape, base: list[Json], spot: Spot) -> Iterator[Edge]:
    unique = any(shape.stated("uniqueItems"))
    items = list(base)

    def grown(size: int) -> list[Json]:
        for attempt in range(3 * size + 20):
            if len(items) >= size or (not unique and len(items) > shape.prefix_length):
                break
            with suppress(NoSampleError):
                inner = Spot(spot.steps, lean=True)
                item = sampler.confirmed(shape.of_item(len(items)), inner, attempt % 30)
                items.extend([] if unique and item in items else [item])
        filler = cycle(items[shape.prefix_length :] or items or [1])
        return (items + list(islice(filler, size)))[:size]

    for keyword, size in _sizes(shape, "Items", _MAX_MEMBERS):
        yield keyword, grown(size)
    if unique:
        start = grown(max(1, len(base) - 1))
        yield "uniqueItems", [*start, start[-1]]
    if length := shape.prefix_length:
        yield from (("prefixItems", grown(size)) for size in (length - 1, length, length + 1))
    for part in shape.parts:
        if "contains" in part:
            hits = [each for each in base if sampler.fits([part["contains"]], each)]
            others = [each for each in base if each not in hits]
            yield "contains", others
            own = Shape(shape.schemas, [part], shape.direction)
            for keyword, size in _sizes(own, "Contains", _MAX_MEMBERS):
                yield keyword, others + list(islice(cycle(hits), size))


def _object_edges(
    sampler: Sampler, shape: Shape, base: dict[str, Json], spot: Spot
) -> Iterator[Edge]:
    def member(name: str) -> Json:
        with suppress(NoSampleError):
            return sampler.confirmed(shape.of_property(name), Spot((*spot.steps, name), lean=True))
        return "x"

    def without(value: dict[str, Json], name: str) -> dict[str, Json]:
        return {key: each for key, each in value.items() if key != name}

    required = shape.required
    yield "required", {name: base[name] for name in required if name in base}
    yield from (("required", without(base, name)) for name in base)
    yield "additionalProperties", base | {"unlisted": member("unlisted")}
    for name in shape.names:
        if shape.hides(name):
            keyword = "readOnly" if shape.direction == "request" else "writeOnly"
            other = Sampler(
                sampler.api, "response" if keyword == "readOnly" else "request", sampler.rng
            )
            with suppress(NoSampleError):
                yield (
                    keyword,
                    base | {name: other.confirmed(shape.of_property(name), Spot((name,)))},
                )
        elif name not in base:
            yield "properties", base | {name: member(name)}
    for needs in shape.stated("dependentRequired"):
        for name, needed in needs.items():
            whole = {each: member(each) for each in (name, *needed)} | base
            yield from (("dependentRequired", without(whole, each)) for each in (name, *needed))
    if shape.stated("propertyNames"):
        yield from (("propertyNames", base | {n: member(n)}) for n in ("", "! !", "x" * 300))
    for keyword, size in _sizes(shape, "Properties", _MAX_MEMBERS):
        names = dict.fromkeys([*required, *base, *(n for n in shape.names if not shape.hides(n))])
        for index in range(2 * size):
            if len(names) < size:
                with suppress(NoSampleError):
                    names[sampler.other_name(shape, index)] = None
        yield keyword, {n: base[n] if n in base else member(n) for n in islice(names, size)}
