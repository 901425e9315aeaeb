"""One value that fits a schema."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from random import Random

from skillc.contract.model import Api
from skillc.errors import SkillcError
from skillc.jsonvalue import Json, pointer
from skillc.samples import scalars
from skillc.samples.choices import choices_of
from skillc.samples.matching import matching_text
from skillc.samples.shapes import KEYWORDS_OF_TYPE, Options, Part, Shape, shapes
from skillc.schema.model import Schema
from skillc.schema.views import Direction

_TYPE_ORDER = ("string", "number", "integer", "boolean", "object", "array", "null")
_ATTEMPTS = 30
_MAX_CANDIDATES = 30_000
_FULL_DEPTH = 4
"""Below it, values hold only what is required."""
_FULL_CANDIDATES = 400
_MAX_DEPTH = 40
_MAX_OTHER_BRANCHES = 20


class NoSampleError(SkillcError):
    """No value was found. The schema may still have one."""


@dataclass(frozen=True)
class Spot:
    """Where in the whole value one is being made."""

    steps: tuple[str | int, ...] = ()
    above: tuple[int, ...] = ()
    """The identities of the schemas that lead here."""
    lean: bool = False

    @property
    def name(self) -> str:
        return next((step for step in reversed(self.steps) if isinstance(step, str)), "")

    def below(self, step: str | int, given: Sequence[Schema]) -> "Spot":
        keys = tuple(id(each) for each in given if isinstance(each, dict))
        lean = self.lean or len(self.steps) >= _FULL_DEPTH or any(k in self.above for k in keys)
        return Spot((*self.steps, step), self.above + keys, lean)


def sample(
    api: Api,
    schema: Schema,
    direction: Direction,
    rng: Random,
    *,
    name: str = "",
    examples: Iterable[Json] = (),
) -> Json:
    """A fitting example or default, or else data that suits `name`. Raises NoSample."""
    sampler = Sampler(api, direction, rng)
    for example in examples:
        if sampler.fits([schema], example):
            return copy.deepcopy(example)
    return sampler.confirmed([schema], Spot((name,) if name else ()))


class Sampler:
    def __init__(self, api: Api, direction: Direction, rng: Random) -> None:
        self.api, self.direction, self.rng = api, direction, rng
        self.choices = choices_of(api.schemas)
        self._spent = 0
        self._careful = False
        self._stuck_at: tuple[str | int, ...] = ()
        self._hopeless: set[tuple[int, ...]] = set()

    def fits(self, given: Sequence[Schema], value: Json) -> bool:
        return all(self.api.judge.validator(each, self.direction).accepts(value) for each in given)

    def confirmed(self, given: Sequence[Schema], spot: Spot, first_attempt: int = 0) -> Json:
        """A validator for each container is costly, so they are judged only if the whole fails."""
        for self._careful in (False, True):
            self._spent, self._stuck_at, self._hopeless = 0, (), set()
            with suppress(NoSampleError):
                value = self._value(given, spot, first_attempt)
                if self._careful or self.fits(given, value):
                    return value
        place = f" at {pointer(*self._stuck_at[:8])}" if self._stuck_at else ""
        raise NoSampleError(
            f"found no value that fits the schema{place}; "
            "check that one exists, and give it under `examples`"
        )

    def _value(self, given: Sequence[Schema], spot: Spot, first_attempt: int = 0) -> Json:
        if (identity := tuple(map(id, given))) in self._hopeless:
            raise NoSampleError
        attempts = range(first_attempt, first_attempt + _ATTEMPTS)
        failed_inside = 0
        for attempt in attempts if len(spot.steps) < _MAX_DEPTH else ():
            found = list(islice(self._shapes(given, spot, attempt), 1))
            if not found or self._spent > _MAX_CANDIDATES or failed_inside > 5:
                break
            self._spent += 1
            for example in self._examples(found[0]) if attempt < 2 else ():
                if self.fits(given, example):
                    return copy.deepcopy(example)
            try:
                value = self._build(found[0], spot, attempt)
            except NoSampleError:
                failed_inside += 1
                continue
            unjudged = not self._careful and isinstance(value, dict | list)
            if unjudged or self.fits(given, value):
                return value
        self._hopeless.add(identity)
        self._stuck_at = self._stuck_at if failed_inside else spot.steps
        raise NoSampleError

    def _shapes(self, given: Sequence[Schema], spot: Spot, attempt: int) -> Iterator[Shape]:
        def shuffled(options: Options) -> Options:
            return self.rng.sample(options, len(options))

        def is_null(option: list[Schema]) -> bool:
            return any(self.api.schemas.types(each) == {"null"} for each in option)

        def apart(option: list[Schema], options: Options) -> list[Schema]:
            """For branches that overlap: this one, and a way to miss each of the others."""
            others = [each[0] for each in options if each is not option][:_MAX_OTHER_BRANCHES]
            ways = (self.choices.misses_beside(option[0], each) for each in others)
            return option + [self.rng.choice(each) for each in ways if each]

        def choose(part: Part) -> Iterator[Options]:
            for options in self.choices.decisions(part):
                if attempt > 3 and attempt % 2 and "oneOf" in part and all(options):
                    yield [apart(self.rng.choice(options), options), *options]
                elif attempt > 1:
                    yield shuffled(options)
                else:
                    yield sorted(shuffled(options), key=self.choices.weight if lean else is_null)

        lean = self._is_lean(spot)
        return shapes(self.api.schemas, given, self.direction, choose)

    def _is_lean(self, spot: Spot) -> bool:
        return spot.lean or self._spent > _FULL_CANDIDATES

    @staticmethod
    def _examples(shape: Shape) -> list[Json]:
        listed = (each for many in shape.stated("examples") for each in many)
        offered = [*listed, *shape.stated("example"), *shape.stated("default")]
        return [each for each in offered if each is not None]

    def _build(self, shape: Shape, spot: Spot, attempt: int) -> Json:
        if (listed := shape.listed) is not None:
            usual = [each for each in listed if each is not None or attempt]
            fitting = (each for each in listed if self.fits(shape.parts[:1], each))
            pool = usual if attempt < 3 else list(fitting)
            return copy.deepcopy(self.rng.choice(pool or listed))
        kinds = kinds_of(shape)
        match kinds[0] if attempt < 3 or attempt % 3 == 2 else self.rng.choice(kinds):
            case "object":
                return self._object(shape, spot, attempt)
            case "array":
                return self._array(shape, spot, attempt)
            case "string":
                return scalars.text(shape, spot.name, self.rng, attempt)
            case "boolean":
                return self.rng.random() < 0.5
            case "null":
                return None
            case kind:
                return scalars.number(shape, kind == "integer", self.rng, attempt)

    def _object(self, shape: Shape, spot: Spot, attempt: int) -> dict[str, Json]:
        least, most = shape.sizes("Properties")
        members: dict[str, Json] = {}

        def with_needs(names: list[str]) -> dict[str, Json]:
            for name in names:
                needs = (
                    n for each in shape.stated("dependentRequired") for n in each.get(name, ())
                )
                names += [each for each in needs if each not in names]
            given = {name: shape.of_property(name) for name in names if name not in members}
            return {n: self._value(g, spot.below(n, g), attempt) for n, g in given.items()}

        def offer(name: str) -> None:
            if len(members) < most and self.fits(shape.stated("propertyNames"), name):
                with suppress(NoSampleError):
                    added = with_needs([name])
                    members.update(added if len(members) + len(added) <= most else {})

        members |= with_needs(shape.required)
        optional = [name for name in shape.names if name not in members and not shape.hides(name)]
        share = 0 if self._is_lean(spot) or attempt % 3 == 1 else 0.5 if attempt else 1
        for name in optional:
            if len(members) < least or self.rng.random() < share:
                offer(name)
        is_map = shape.stated("patternProperties") or any(
            isinstance(each, dict) and each for each in shape.stated("additionalProperties")
        )
        wanted = max(least, int(bool(share and is_map)))
        for index in range(min(2 * wanted + 8, _MAX_CANDIDATES)):
            if len(members) >= wanted:
                break
            with suppress(NoSampleError):
                offer(self.other_name(shape, index))
        return {name: members[name] for name in shape.names if name in members} | members

    def other_name(self, shape: Shape, index: int) -> str:
        """A name for a property that `properties` does not list."""
        patterns = [source for each in shape.stated("patternProperties") for source in each]
        if patterns and index % 4 < 3:
            return matching_text(self.rng.choice(patterns), self.rng, 3 + index % 8)
        if rules := shape.stated("propertyNames"):
            return str(self._value([_TEXT, *rules], Spot(("key",)), index % 8))
        return f"key{index + 1}"

    def _array(self, shape: Shape, spot: Spot, attempt: int) -> list[Json]:
        least, most = shape.sizes("Items")
        needed = [
            part["contains"]
            for part in shape.parts
            if "contains" in part
            for _ in range(int(min(part.get("minContains", 1), _MAX_CANDIDATES)))
        ]
        skipped = shape.prefix_length if needed and attempt % 2 else 0
        least = max(least, skipped + len(needed))
        if least > _MAX_CANDIDATES:
            raise NoSampleError
        usual = shape.prefix_length or self.rng.randint(1, 2)
        size = min(most, max(least, 0 if self._is_lean(spot) or attempt % 3 == 1 else usual))
        items: list[Json] = []
        for index in range(int(size)):
            extra = needed[index - skipped : index - skipped + 1] if index >= skipped else []
            try:
                items.append(self._item(shape, items, extra, spot, attempt))
            except NoSampleError:
                if index < least:
                    raise
                break
        return items

    def _item(
        self, shape: Shape, items: list[Json], extra: list[Schema], spot: Spot, attempt: int
    ) -> Json:
        given = shape.of_item(len(items)) + extra
        unique = any(shape.stated("uniqueItems"))
        for retry in range(_ATTEMPTS + len(items)):
            first = (attempt + retry) % _ATTEMPTS
            item = self._value(given, spot.below(len(items), given), first)
            if not unique or item not in items:
                return item
        raise NoSampleError


_TEXT: Schema = {"type": "string"}


def kinds_of(shape: Shape) -> list[str]:
    """The types that a shape allows, starting with those that its keywords speak of."""

    def is_unmentioned(kind: str) -> bool:
        keywords = KEYWORDS_OF_TYPE.get("integer" if kind == "number" else kind, ())
        return not any(keyword in part for part in shape.parts for keyword in keywords)

    return sorted((kind for kind in _TYPE_ORDER if kind in shape.types), key=is_unmentioned)
