"""An array with the items that it must have, and none that it may not."""

import math
from collections.abc import Iterator
from itertools import islice

from skillc.jsonvalue import Json
from skillc.solver import terms as t
from skillc.solver.facts import IMPOSSIBLE, UNKNOWN, Facts, Found, Outcome, Solve, first_found

_MAX_LENGTH = 110_000
_MAX_UNIQUE_LENGTH = 1100


def find_array(facts: Facts, solve: Solve) -> Outcome:
    minimum, maximum = facts.sizes()
    unique, repeating = (any(facts.that(truth, t.Unique)) for truth in (True, False))
    counted = list(facts.that(True, t.Contains))
    minimum = max(minimum, 2 * repeating, *(each.minimum for each in counted))
    demands = [(e.start, e.stop, t.negation(e.values), 1) for e in facts.that(False, t.Items)]
    demands += ((0, None, each.values, each.minimum) for each in counted)
    builder = _ArrayBuilder(facts, solve, maximum)
    builder.shorten(max([minimum, *(math.inf if e[1] is None else e[1] for e in demands)]))
    if minimum > builder.maximum or any(builder.place(*each[:3]) is IMPOSSIBLE for each in demands):
        return IMPOSSIBLE
    for limit in facts.that(False, t.Contains):
        for each in counted:
            outside = [each.values, t.negation(limit.values)]
            if each.minimum >= limit.minimum and solve(outside) is IMPOSSIBLE:
                return IMPOSSIBLE
    if minimum > (_MAX_UNIQUE_LENGTH if unique else _MAX_LENGTH):
        return UNKNOWN
    # From here on each choice of a position is a guess, so a dead end proves nothing.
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
        return Found(builder.with_a_repeat(built.value))
    return built


class _ArrayBuilder:
    def __init__(self, facts: Facts, solve: Solve, maximum: float) -> None:
        self._solve, self.maximum = solve, maximum
        self._rules = list(facts.that(True, t.Items))
        self.prefix = max((rule.stop or rule.start for rule in self._rules), default=0)
        """From this position on, the same rules apply to every item."""
        self.wanted: dict[int, list[t.Term]] = {}

    def shorten(self, needed: float) -> None:
        """An array ends before the first position that nothing can fill."""
        for index in range(int(min(needed, self.prefix + 1))):
            if self._solve(self._at(index)) is IMPOSSIBLE:
                self.maximum = min(self.maximum, index)
                return

    def place(self, start: int, stop: int | None, values: t.Term) -> Outcome:
        """A position in the slice whose item can fit."""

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

    def with_a_repeat(self, built: list[Json]) -> list[Json]:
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
        rules = (each for each in self._rules if each.start <= index < (each.stop or math.inf))
        return [*(rule.values for rule in rules), *self.wanted.get(index, ())]
