"""An object with the members that it must have, and none that it may not."""

from collections.abc import Iterator, Sequence

from skillc.jsonvalue import Json
from skillc.solver import terms as t
from skillc.solver.facts import (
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


def find_object(facts: Facts, solve: Solve) -> Outcome:
    minimum, maximum = facts.sizes()
    builder = _ObjectBuilder(facts, solve, maximum)
    others = []
    for rule in facts.that(False, t.Members):
        listed = _listed(rule.names)
        if listed is not None and len(listed) == 1:
            builder.wanted.setdefault(listed[0], []).append(t.negation(rule.values))
        else:
            others.append((rule.names, t.negation(rule.values)))
    if max(minimum, len(builder.wanted)) > maximum:
        return IMPOSSIBLE
    # The names with the most demands on them are the likeliest to be impossible.
    by_demands = sorted(builder.wanted, key=lambda name: -len(builder.wanted[name]))
    if any(builder.value(name) is IMPOSSIBLE for name in by_demands):
        return IMPOSSIBLE
    if any(builder.place(names, values) is IMPOSSIBLE for names, values in others):
        return IMPOSSIBLE
    # From here on each choice of a name is a guess, so a dead end proves nothing.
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
        self._solve, self._most = solve, maximum
        self.wanted: dict[str, list[t.Term]] = {}
        """The members so far, each with what its value has to show."""
        self.named: dict[str, list[t.Term]] = {}
        self._general: list[t.Members] = []
        for rule in facts.that(True, t.Members):
            names = _listed(rule.names)
            if names is None:
                self._general.append(rule)
            for name in names or ():
                self.named.setdefault(name, []).append(rule.values)

    def value(self, name: str, *more: t.Term) -> Outcome:
        general = (rule.values for rule in self._general if holds(rule.names, name))
        return self._solve([*self.named.get(name, ()), *general, *self.wanted.get(name, ()), *more])

    def place(self, names: t.Term, values: t.Term) -> Outcome:
        """The name of a member that can fit both."""
        return first_found(self._places(names, values))

    def _places(self, names: t.Term, values: t.Term) -> Iterator[Outcome]:
        has_room = len(self.wanted) < self._most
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
        """Splits the names by which of the rules they fall under."""
        name, value = self._solve(names), self._solve(values)
        if name is IMPOSSIBLE or value is IMPOSSIBLE:
            return
        if not rules:
            yield name if isinstance(value, Found) else UNKNOWN
            return
        rule, *rest = rules
        yield from self._new_places([*names, t.negation(rule.names)], values, rest)
        yield from self._new_places([*names, rule.names], [*values, rule.values], rest)


def _listed(names: t.Term) -> list[str] | None:
    if isinstance(names, t.Among) and names.kind == "string":
        return sorted(map(str, names.values))
    return None
