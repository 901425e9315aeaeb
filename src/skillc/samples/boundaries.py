"""Whole values that test one keyword at a time, at any depth."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from random import Random

from skillc.jsonvalue import Json, dumps
from skillc.samples.edges import edges
from skillc.samples.values import (
    NoSampleError,
    Options,
    Position,
    Sampler,
    decide,
    likely_types,
    of_item,
    of_property,
)
from skillc.schema.model import JsonPath, Schema, compile_schema
from skillc.schema.sets import SchemaSet
from skillc.schema.views import Direction, hidden_names

_OF_TYPE = {
    name: compile_schema({"type": name})
    for name in ("object", "array", "string", "number", "integer")
}


@dataclass(frozen=True)
class Boundary:
    value: Json
    """The whole value. It shares parts with other boundaries, so copy it before a change."""
    path: JsonPath
    """Where in it the keyword applies."""
    keyword: str
    valid: bool
    """Whether the validator accepts the whole value."""


@dataclass(frozen=True)
class _Slot:
    schemas: Sequence[Schema]
    position: Position
    embed: Callable[[Json], Json]
    """Puts a value at this position of an otherwise valid whole."""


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
        for parts, base in _bases(sampler, slot):
            for keyword, edge in edges(sampler, parts, base, slot.position):
                value = slot.embed(edge)
                if (key := hash(dumps(value))) not in seen:
                    seen.add(key)
                    yield Boundary(
                        value, slot.position.path, keyword, sampler.fits([schema], value)
                    )
            for inner in _inside(sampler, slot, parts, base):
                if tuple(inner.schemas) not in visited:
                    first.append(inner)
                elif repeats and set(inner.schemas).isdisjoint(slot.position.ancestors):
                    again.append(inner)
                visited.add(tuple(inner.schemas))


def _bases(sampler: Sampler, slot: _Slot) -> Iterator[tuple[SchemaSet, Json]]:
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


def _inside(sampler: Sampler, outer: _Slot, parts: SchemaSet, base: Json) -> Iterator[_Slot]:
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
