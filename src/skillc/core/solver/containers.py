"""Finds an object or an array that meets a set of constraints."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

from skillc.core.jsonvalue import Json
from skillc.core.solver import terms as t
from skillc.core.solver.facts import (
    IMPOSSIBLE,
    UNKNOWN,
    Facts,
    Found,
    Outcome,
    Solve,
    first_found,
    holds,
)

_MAX_MEMBERS = 2000
_MAX_LENGTH = 110_000
_MAX_UNIQUE_LENGTH = 1100


def find_object(facts: Facts, solve: Solve) -> Outcome:
    minimum, maximum = facts.sizes()
    builder = _ObjectBuilder(facts, solve, maximum)
    others = []
    for rule in facts.that(False, t.Members):
        listed = _listed_names(rule.names)
        if listed is not None and len(listed) == 1:
            builder.wanted.setdefault(listed[0], []).append(t.negation(rule.values))
        else:
            others.append((rule.names, t.negation(rule.values)))
    if max(minimum, len(builder.wanted)) > maximum:
        return IMPOSSIBLE
    # The most constrained names are checked first, since they are most likely to be impossible.
    most_constrained = sorted(builder.wanted, key=lambda name: -len(builder.wanted[name]))
    if any(builder.value(name) is IMPOSSIBLE for name in most_constrained):
        return IMPOSSIBLE
    if any(builder.place(names, values) is IMPOSSIBLE for names, values in others):
        return IMPOSSIBLE
    # From here on names are guessed, so a failure gives UNKNOWN and not IMPOSSIBLE.
    for names, values in others:
        if not isinstance(placed := builder.place(names, values), Found):
            return UNKNOWN
        builder.wanted.setdefault(placed.value, []).append(values)
    while len(builder.wanted) < minimum:
        placed = builder.place(t.negation(t.among(builder.wanted)), t.ANYTHING)
        if not isinstance(placed, Found):
            return placed
        if minimum > _MAX_MEMBERS and placed.value not in builder.named:
            return UNKNOWN
        builder.wanted[placed.value] = []
    built: dict[str, Json] = {}
    for name in builder.wanted:
        if not isinstance(outcome := builder.value(name), Found):
            return UNKNOWN
        built[name] = outcome.value
    return Found(built)


class _ObjectBuilder:
    def __init__(self, facts: Facts, solve: Solve, maximum: float) -> None:
        self._solve, self._maximum = solve, maximum
        self.wanted: dict[str, list[t.Term]] = {}
        """The properties chosen so far, each with the constraints on its value."""
        self.named: dict[str, list[t.Term]] = {}
        self._general: list[t.Members] = []
        for rule in facts.that(True, t.Members):
            names = _listed_names(rule.names)
            if names is None:
                self._general.append(rule)
            for name in names or ():
                self.named.setdefault(name, []).append(rule.values)

    def value(self, name: str, *more: t.Term) -> Outcome:
        general = (rule.values for rule in self._general if holds(rule.names, name))
        return self._solve([*self.named.get(name, ()), *general, *self.wanted.get(name, ()), *more])

    def place(self, names: t.Term, values: t.Term) -> Outcome:
        """Finds a property name that satisfies `names` and whose value can satisfy `values`."""
        return first_found(self._places(names, values))

    def _places(self, names: t.Term, values: t.Term) -> Iterator[Outcome]:
        has_room = len(self.wanted) < self._maximum
        known = self.named | self.wanted if has_room else self.wanted
        for name in known:
            if holds(names, name):
                outcome = self.value(name, values)
                yield Found(name) if isinstance(outcome, Found) else outcome
        if has_room:
            unused = [t.of_kind("string"), names, t.negation(t.among(known))]
            yield from self._new_places(unused, [values], self._general)

    def _new_places(
        self, names: list[t.Term], values: list[t.Term], rules: Sequence[t.Members]
    ) -> Iterator[Outcome]:
        """Tries a new name for each combination of the rules that could apply to it."""
        name, value = self._solve(names), self._solve(values)
        if name is IMPOSSIBLE or value is IMPOSSIBLE:
            return
        if not rules:
            yield name if isinstance(value, Found) else UNKNOWN
            return
        rule, *rest = rules
        yield from self._new_places([*names, t.negation(rule.names)], values, rest)
        yield from self._new_places([*names, rule.names], [*values, rule.values], rest)


def _listed_names(names: t.Term) -> list[str] | None:
    if isinstance(names, t.Among) and names.kind == "string":
        return sorted(map(str, names.values))
    return None


def find_array(facts: Facts, solve: Solve) -> Outcome:
    minimum, maximum = facts.sizes()
    unique, repeating = (any(facts.that(truth, t.Unique)) for truth in (True, False))
    counted = list(facts.that(True, t.Contains))
    minimum = max(minimum, 2 * repeating, *(demand.minimum for demand in counted))
    demands = [
        (demand.start, demand.stop, t.negation(demand.values), 1)
        for demand in facts.that(False, t.Items)
    ]
    demands += ((0, None, demand.values, demand.minimum) for demand in counted)
    builder = _ArrayBuilder(facts, solve, maximum)
    builder.shorten(
        max([minimum, *(math.inf if demand[1] is None else demand[1] for demand in demands)])
    )
    if minimum > builder.maximum or any(
        builder.place(*demand[:3]) is IMPOSSIBLE for demand in demands
    ):
        return IMPOSSIBLE
    for limit in facts.that(False, t.Contains):
        for demand in counted:
            outside = [demand.values, t.negation(limit.values)]
            if demand.minimum >= limit.minimum and solve(outside) is IMPOSSIBLE:
                return IMPOSSIBLE
    if minimum > (_MAX_UNIQUE_LENGTH if unique else _MAX_LENGTH):
        return UNKNOWN
    # From here on positions are guessed, so a failure gives UNKNOWN and not IMPOSSIBLE.
    for start, stop, values, times in demands:
        for _ in range(times):
            if not isinstance(placed := builder.place(start, stop, values), Found):
                return UNKNOWN
            builder.wanted.setdefault(placed.value, []).append(values)
            start = placed.value + 1
    length = max([minimum, *(index + 1 for index in builder.wanted)])
    built = builder.fill(length, unique)
    if built is IMPOSSIBLE and (demands or builder.prefix):
        return UNKNOWN
    if repeating and isinstance(built, Found):
        return Found(builder.with_duplicate(built.value))
    return built


class _ArrayBuilder:
    def __init__(self, facts: Facts, solve: Solve, maximum: float) -> None:
        self._solve, self.maximum = solve, maximum
        self._rules = list(facts.that(True, t.Items))
        self.prefix = max((rule.stop or rule.start for rule in self._rules), default=0)
        """From this position on, the same rules apply to every item."""
        self.wanted: dict[int, list[t.Term]] = {}

    def shorten(self, needed: float) -> None:
        """Lowers the maximum length to the first position where no item is valid."""
        for index in range(int(min(needed, self.prefix + 1))):
            if self._solve(self._at(index)) is IMPOSSIBLE:
                self.maximum = min(self.maximum, index)
                return

    def place(self, start: int, stop: int | None, values: t.Term) -> Outcome:
        """Finds a position from `start` to `stop` whose item can satisfy `values`."""

        def places() -> Iterator[Outcome]:
            alike = max(start, self.prefix, *(index + 1 for index in self.wanted))
            for index in range(start, int(min(self.maximum, alike + 1, stop or math.inf))):
                outcome = self._solve([*self._at(index), values])
                yield Found(index) if isinstance(outcome, Found) else outcome

        return first_found(places())

    def fill(self, length: int, unique: bool) -> Outcome:
        built: list[Json] = []
        special = max([self.prefix, *(index + 1 for index in self.wanted)])
        for index in range(length if unique else min(length, special + 1)):
            other = [t.negation(t.among(built))] if unique else []
            if not isinstance(outcome := self._solve([*self._at(index), *other]), Found):
                return outcome
            built.append(outcome.value)
        return Found(built + built[-1:] * (length - len(built)))

    def with_duplicate(self, built: list[Json]) -> list[Json]:
        length = min(len(built), self.prefix + 2) + (len(built) < self.maximum)
        pairs = ((first, second) for second in range(length) for first in range(second))
        for first, second in islice(pairs, 50):
            both = self._solve([*self._at(first), *self._at(second)])
            if isinstance(both, Found):
                result = list(built)
                result[first], result[second : second + 1] = both.value, [both.value]
                return result
        return built

    def _at(self, index: int) -> list[t.Term]:
        rules = (rule for rule in self._rules if rule.start <= index < (rule.stop or math.inf))
        return [*(rule.values for rule in rules), *self.wanted.get(index, ())]
