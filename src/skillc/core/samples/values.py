"""Generates a plausible value that fits a schema.

The sampler builds values from types, bounds and properties, and the validator checks them. If they
fail a keyword that the sampler ignores, such as `not` or `oneOf`, it asks the solver.
"""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from random import Random

from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import Json, pointer
from skillc.core.schema.model import JsonPath, Schema, compile_schema, keywords_of_type, per_schema
from skillc.core.schema.sets import SchemaSet, conjuncts
from skillc.core.schema.validator import all_accept
from skillc.core.schema.views import Direction, hidden_names, view
from skillc.core.solver.facts import Found
from skillc.core.solver.numbers import common_step, multiples_within, plain_number
from skillc.core.solver.search import find_value
from skillc.core.solver.text import matching_text, plausible_text

Options = list[list[Schema]]
"""The branches of a union or conditional. Each is a list of schemas that must all hold."""

_TYPE_ORDER = ("string", "number", "integer", "boolean", "object", "array", "null")
_ATTEMPTS = 30
_MAX_CANDIDATES = 30_000
_MAX_DECISIONS = 2000
_MAX_DEPTH = 40
# Beyond this depth, or after this many candidates, optional properties and items are left out.
_FULL_DEPTH = 4
_FULL_CANDIDATES = 400
_TEXT = compile_schema({"type": "string"})


class NoSampleError(SkillcError):
    """No value was found. The schema may still have one."""


@dataclass(frozen=True)
class Position:
    """The place inside the whole value for which a sample is being generated."""

    path: JsonPath = ()
    ancestors: tuple[Schema, ...] = ()
    is_minimal: bool = False

    @property
    def name(self) -> str:
        return next((key for key in reversed(self.path) if isinstance(key, str)), "")

    def below(self, key: str | int, schemas: Sequence[Schema]) -> "Position":
        is_recursive = any(schema in self.ancestors for schema in schemas)
        is_minimal = self.is_minimal or len(self.path) >= _FULL_DEPTH or is_recursive
        return Position((*self.path, key), (*self.ancestors, *schemas), is_minimal)


def sample(
    schema: Schema,
    direction: Direction,
    rng: Random,
    *,
    name: str = "",
    examples: Iterable[Json] = (),
) -> Json:
    """A valid example or default, or else a value that suits `name`. Raises NoSampleError."""
    sampler = Sampler(direction, rng)
    for example in examples:
        if sampler.fits([schema], example):
            return copy.deepcopy(example)
    return sampler.value([schema], Position((name,) if name else ()))


class Sampler:
    def __init__(self, direction: Direction, rng: Random) -> None:
        self.direction, self.rng = direction, rng
        self._candidates = 0
        self._validates_parts = False
        self._failed_at: JsonPath = ()
        self._failed: set[tuple[Schema, ...]] = set()

    def fits(self, schemas: Sequence[Schema], value: Json) -> bool:
        return all_accept(schemas, self.direction, value)

    def value(self, schemas: Sequence[Schema], position: Position, first_attempt: int = 0) -> Json:
        """Validating each nested object and array is slow, so only a second pass does that."""
        for self._validates_parts in (False, True):
            self._candidates, self._failed_at, self._failed = 0, (), set()
            with suppress(NoSampleError):
                value = self._part(schemas, position, first_attempt)
                if self._validates_parts or self.fits(schemas, value):
                    return value
        place = f" at {pointer(*self._failed_at[:8])}" if self._failed_at else ""
        raise NoSampleError(
            f"found no value that fits the schema{place}; "
            "check that one exists, and give it under `examples`"
        )

    def text(self, parts: SchemaSet, name: str, attempt: int, length: int | None = None) -> str:
        sizes = parts.sizes("string") if length is None else (length, length)
        patterns, formats = parts.all(Schema.pattern), parts.all(Schema.format)
        return plausible_text(patterns, formats, sizes, name, self.rng, attempt)

    def other_name(self, parts: SchemaSet, index: int) -> str:
        """A name for a property that `properties` does not list."""
        patterns = [pattern for part in parts for pattern in part.pattern_properties]
        if patterns and index % 4 < 3:
            return matching_text(self.rng.choice(patterns), self.rng, 3 + index % 8)
        if rules := parts.all(Schema.property_names):
            return str(self._part([_TEXT, *rules], Position(("key",)), index % 8))
        return f"key{index + 1}"

    def _part(self, schemas: Sequence[Schema], position: Position, first_attempt: int = 0) -> Json:
        if tuple(schemas) in self._failed:
            raise NoSampleError
        attempts = range(first_attempt, first_attempt + _ATTEMPTS)
        failed_inside, was_invalid = 0, False
        for attempt in attempts if len(position.path) < _MAX_DEPTH else ():
            parts = self._choose(schemas, position, attempt)
            if parts is None or self._candidates > _MAX_CANDIDATES or failed_inside > 5:
                break
            self._candidates += 1
            for example in _examples(parts) if attempt < 2 else ():
                if self.fits(schemas, example):
                    return copy.deepcopy(example)
            try:
                value = self._build(parts, position, attempt)
            except NoSampleError:
                failed_inside += 1
                continue
            is_deferred = not self._validates_parts and isinstance(value, dict | list)
            if is_deferred or self.fits(schemas, value):
                return value
            was_invalid = True
        if was_invalid:
            solved = find_value([view(schema, self.direction) for schema in schemas])
            if isinstance(solved, Found) and self.fits(schemas, solved.value):
                return solved.value
        self._failed.add(tuple(schemas))
        self._failed_at = self._failed_at if failed_inside else position.path
        raise NoSampleError

    def _choose(
        self, schemas: Sequence[Schema], position: Position, attempt: int
    ) -> SchemaSet | None:
        def ordered(options: Options) -> Options:
            shuffled = self.rng.sample(options, len(options))
            if attempt > 1:
                return shuffled
            return sorted(shuffled, key=_branch_size if self._is_minimal(position) else _is_null)

        return decide(schemas, ordered)

    def _is_minimal(self, position: Position) -> bool:
        return position.is_minimal or self._candidates > _FULL_CANDIDATES

    def _build(self, parts: SchemaSet, position: Position, attempt: int) -> Json:
        if (listed := parts.values) is not None:
            usual = [value for value in listed if value is not None or attempt]
            fitting = (value for value in listed if self.fits(parts.parts[:1], value))
            pool = usual if attempt < 3 else list(fitting)
            return copy.deepcopy(self.rng.choice(pool or listed))
        types = likely_types(parts)
        match types[0] if attempt < 3 or attempt % 3 == 2 else self.rng.choice(types):
            case "object":
                return self._object(parts, position, attempt)
            case "array":
                return self._array(parts, position, attempt)
            case "string":
                return self.text(parts, position.name, attempt)
            case "boolean":
                return self.rng.random() < 0.5
            case "null":
                return None
            case numeric:
                return self._number(parts, numeric == "integer", attempt)

    def _number(self, parts: SchemaSet, is_whole: bool, attempt: int) -> Json:
        lows = [(limit, False) for limit in parts.bounds(Schema.minimum)]
        lows += ((limit, True) for limit in parts.bounds(Schema.exclusive_minimum))
        highs = [(limit, False) for limit in parts.bounds(Schema.maximum)]
        highs += ((limit, True) for limit in parts.bounds(Schema.exclusive_maximum))
        step = step_of(parts, is_whole)
        grid = step or Fraction(1, 4)
        low, high = multiples_within(lows, highs, grid)
        while step is None and low > high and grid > Fraction(1, 10**40):
            grid = Fraction(1, 10 ** len(str(grid.denominator)))
            low, high = multiples_within(lows, highs, grid)
        reach = max(10, int(100 / grid)) * (1 + attempt)
        first = 1 if attempt < 4 else -reach
        first = int(max(low, min(first, high - reach)) if high < first or low > first else first)
        last = int(max(first, min(high, first + 2 * reach)))
        return plain_number(self.rng.randint(first, last) * grid)

    def _object(self, parts: SchemaSet, position: Position, attempt: int) -> dict[str, Json]:
        minimum, maximum = parts.sizes("object")
        hidden = hidden_names(parts, self.direction)
        members: dict[str, Json] = {}

        def with_dependents(names: list[str]) -> dict[str, Json]:
            for name in names:
                needed = (
                    other for part in parts for other in part.dependent_required.get(name, ())
                )
                names += [other for other in needed if other not in names]
            new = {name: of_property(parts, name) for name in names if name not in members}
            return {
                name: self._part(new[name], position.below(name, new[name]), attempt)
                for name in new
            }

        def offer(name: str) -> None:
            if len(members) < maximum and self.fits(parts.all(Schema.property_names), name):
                with suppress(NoSampleError):
                    added = with_dependents([name])
                    members.update(added if len(members) + len(added) <= maximum else {})

        members |= with_dependents([name for name in parts.required if name not in hidden])
        share = 0 if self._is_minimal(position) or attempt % 3 == 1 else 0.5 if attempt else 1
        for name in [
            name for name in parts.properties if name not in members and name not in hidden
        ]:
            if len(members) < minimum or self.rng.random() < share:
                offer(name)
        is_map = parts.has(Schema.pattern_properties) or any(
            rest.keywords for rest in parts.all(Schema.additional_properties)
        )
        wanted = max(minimum, int(bool(share and is_map)))
        for index in range(min(2 * wanted + 8, _MAX_CANDIDATES)):
            if len(members) >= wanted:
                break
            with suppress(NoSampleError):
                offer(self.other_name(parts, index))
        return {name: members[name] for name in parts.properties if name in members} | members

    def _array(self, parts: SchemaSet, position: Position, attempt: int) -> list[Json]:
        minimum, maximum = parts.sizes("array")
        if minimum > _MAX_CANDIDATES:
            raise NoSampleError
        usual = parts.prefix_length or self.rng.randint(1, 2)
        is_empty = self._is_minimal(position) or attempt % 3 == 1
        items: list[Json] = []
        for index in range(int(min(maximum, max(minimum, 0 if is_empty else usual)))):
            try:
                items.append(self._item(parts, items, position, attempt))
            except NoSampleError:
                if index < minimum:
                    raise
                break
        return items

    def _item(self, parts: SchemaSet, items: list[Json], position: Position, attempt: int) -> Json:
        schemas, is_unique = of_item(parts, len(items)), any(parts.all(Schema.unique_items))
        for retry in range(_ATTEMPTS + len(items)):
            first = (attempt + retry) % _ATTEMPTS
            item = self._part(schemas, position.below(len(items), schemas), first)
            if not is_unique or item not in items:
                return item
        raise NoSampleError


def decide(schemas: Sequence[Schema], ordered: Callable[[Options], Options]) -> SchemaSet | None:
    """Adds one branch of each union and conditional: the first that still allows some type."""
    stack: list[tuple[SchemaSet, list[Options], Sequence[Schema]]] = [(SchemaSet(()), [], schemas)]
    for _ in range(_MAX_DECISIONS):
        if not stack:
            break
        known, undecided, added = stack.pop()
        parts = SchemaSet([*known, *conjuncts(*added)])
        if not parts.types:
            continue
        new = parts.parts[len(known.parts) :]
        undecided = undecided + [ordered(options) for part in new for options in _decisions(part)]
        if not undecided:
            return parts
        stack += ((parts, undecided[1:], option) for option in reversed(undecided[0]))
    return None


def of_property(parts: SchemaSet, name: str) -> list[Schema]:
    return parts.of_property(name) or parts.all(Schema.unevaluated_properties)


def of_item(parts: SchemaSet, index: int) -> list[Schema]:
    return parts.of_item(index) or parts.all(Schema.unevaluated_items)


def step_of(parts: SchemaSet, is_whole: bool) -> Fraction | None:
    """The smallest number that every valid one is a multiple of."""
    steps = parts.bounds(Schema.multiple_of) + [Fraction(1)] * is_whole
    return common_step(steps) if steps else None


def likely_types(parts: SchemaSet) -> list[str]:
    """The allowed types. Those for which the schemas have keywords come first."""

    def is_unmentioned(name: str) -> bool:
        keywords = keywords_of_type(name) - {"format"}
        return all(keywords.isdisjoint(part.keywords) for part in parts)

    return sorted((name for name in _TYPE_ORDER if name in parts.types), key=is_unmentioned)


@per_schema
def _decisions(part: Schema) -> list[Options]:
    compiled = part.schemas.compile
    found = [
        [[branch, *_discriminator_example(part, branch)] for branch in union]
        for union in filter(None, (part.any_of, part.one_of))
    ]
    if part.if_:
        sides = ((part.if_, part.then), (compiled({"not": part.if_}), part.else_))
        found.append([list(filter(None, side)) for side in sides])
    for name, dependent in part.dependent_schemas.items():
        present, absent = compiled({"required": [name]}), compiled({"properties": {name: False}})
        found.append([[present, dependent], [absent]])
    return found


def _discriminator_example(union: Schema, branch: Schema) -> Iterator[Schema]:
    """Yields a schema whose example is the discriminator's value for this branch."""
    if branch.ref_name is not None and "propertyName" in union.discriminator:
        mapping = union.discriminator.get("mapping", {})
        tags = [tag for tag, to in mapping.items() if to.rpartition("/")[2] == branch.ref_name]
        member = {union.discriminator["propertyName"]: {"examples": tags or [branch.ref_name]}}
        yield union.schemas.compile({"properties": member})


def _examples(parts: SchemaSet) -> list[Json]:
    offered = [example for part in parts for example in part.examples]
    offered += [*parts.all(Schema.example), *parts.all(Schema.default)]
    return [example for example in offered if example is not None]


def _is_null(option: list[Schema]) -> bool:
    return any(schema.types == {"null"} for schema in option)


def _branch_size(option: list[Schema]) -> int:
    """How many named schemas a branch leads to. Choosing the fewest ends a recursion."""
    return sum(map(_reachable_count, option))


@per_schema
def _reachable_count(schema: Schema) -> int:
    return len(schema.reachable())
