"""Whole values that test one keyword at a time, at any depth."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from random import Random

from skillc.contract.model import Api
from skillc.jsonvalue import Json, dumps
from skillc.samples.edges import edges
from skillc.samples.shapes import Options, Part, Shape, shapes
from skillc.samples.values import NoSampleError, Sampler, Spot, kinds_of
from skillc.schema.model import JsonPath, Schema
from skillc.schema.views import Direction

_ONLY: dict[str, Schema] = {
    kind: {"type": kind} for kind in ("object", "array", "string", "number", "integer")
}


@dataclass(frozen=True)
class Boundary:
    value: Json
    """The whole value. It shares parts with other boundaries, so copy it before a change."""
    steps: JsonPath
    """Where in it the keyword applies."""
    keyword: str
    valid: bool
    """The judge's verdict on the whole value."""


@dataclass(frozen=True)
class _Position:
    given: Sequence[Schema]
    spot: Spot
    embed: Callable[[Json], Json]
    """Puts a value at this position of an otherwise valid whole."""


def boundaries(
    api: Api, schema: Schema, direction: Direction, rng: Random, *, repeats: bool = True
) -> Iterator[Boundary]:
    """Distinct values on each side of every constraint, lazily and shallow ones first.

    A schema that is used in several places is tested in the first. With `repeats` the other places
    follow at the end; they can be very many, so take only as many as you need.
    """
    sampler = Sampler(api, direction, rng)
    first: deque[_Position] = deque([_Position([schema], Spot(), lambda value: value)])
    again: deque[_Position] = deque()
    visited: set[tuple[int, ...]] = set()
    seen: set[int] = set()
    while first or again:
        position = (first or again).popleft()
        for shape, base in _bases(sampler, position):
            for keyword, edge in edges(sampler, shape, base, position.spot):
                value = position.embed(edge)
                if (key := hash(dumps(value))) not in seen:
                    seen.add(key)
                    valid = sampler.fits([schema], value)
                    yield Boundary(value, position.spot.steps, keyword, valid)
            for inner in _inside(sampler, position, shape, base):
                identity = tuple(map(id, inner.given))
                if identity not in visited:
                    first.append(inner)
                elif repeats and not any(each in position.spot.above for each in identity):
                    again.append(inner)
                visited.add(identity)


def _bases(sampler: Sampler, position: _Position) -> Iterator[tuple[Shape, Json]]:
    """A valid value for each branch of each union, and for each type that a branch names."""
    taken: set[int] = set()
    offered: dict[int, list[Schema]] = {}

    def choose(part: Part) -> Iterator[Options]:
        for options in sampler.choices.decisions(part):
            offered.update((id(each), each) for each in options)
            # An option is tried once, with the first options of the other decisions.
            yield [each for each in options if each is wanted] or options

    wanted: list[Schema] = []
    schemas, done = sampler.api.schemas, set[frozenset[int]]()
    routes: deque[tuple[list[Schema], list[Schema]]] = deque([([], wanted)])
    while routes:
        route, wanted = routes.popleft()
        offered.clear()
        shape = next(shapes(schemas, [*position.given, *route], sampler.direction, choose), None)
        routes += (([*route, *each], each) for key, each in offered.items() if key not in taken)
        taken.update(offered)
        if shape is None or (identity := frozenset(map(id, shape.parts))) in done:
            continue
        done.add(identity)
        kinds = [kind for kind in kinds_of(shape) if kind in _ONLY]
        if {"number", "integer"} <= set(kinds):
            kinds.remove("integer")
        if len(kinds) == len(_ONLY) - 1:
            del kinds[1:]
        for only in [[_ONLY[kind]] for kind in kinds] or [[]]:
            base = None
            with suppress(NoSampleError):
                base = sampler.confirmed([*position.given, *shape.parts, *only], position.spot)
            yield shape, base


def _inside(sampler: Sampler, outer: _Position, shape: Shape, base: Json) -> Iterator[_Position]:
    children: dict[str | int, list[Schema]] = {}
    if isinstance(base, dict):
        names = [name for name in (*shape.names, *base) if not shape.hides(name)]
        for index in range(4 if shape.stated("patternProperties") else 1):
            with suppress(NoSampleError):
                names.append(sampler.other_name(shape, index))
        children = {name: shape.of_property(name) for name in names}
    elif isinstance(base, list):
        last = min(len(base), shape.prefix_length)
        children = {index: shape.of_item(index) for index in range(last + 1)}

    def embed(step: str | int, value: Json) -> Json:
        if isinstance(step, str):
            return outer.embed(base | {step: value})
        return outer.embed([*base[:step], value, *base[step + 1 :]])

    for step, given in children.items():
        if given and not any(each is False for each in given):
            below = outer.spot.below(step, given)
            yield _Position(given, Spot(below.steps, below.above), partial(embed, step))
