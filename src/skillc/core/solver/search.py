"""A backtracking search for a value that satisfies formulas.

For each JSON type, it builds a value from the constraints that must hold. If that value fails a
union, it tries each branch of the union in turn.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

from skillc.core.schema.model import Schema
from skillc.core.solver import terms as t
from skillc.core.solver.containers import find_array, find_object
from skillc.core.solver.facts import (
    IMPOSSIBLE,
    UNKNOWN,
    Evaluation,
    Facts,
    Found,
    Outcome,
    first_found,
)
from skillc.core.solver.numbers import find_number, plain_number
from skillc.core.solver.strings import find_string
from skillc.core.solver.translate import Translator, link

_MAX_STEPS = 50_000
"""The limit for one search. It counts steps so that every machine gives the same answer."""
_ALL_VALUES: dict[str, frozenset[t.Scalar]] = {
    "null": frozenset([None]),
    "boolean": frozenset([True, False]),
}


def find_value(schemas: Sequence[Schema]) -> Outcome:
    """Finds a value that fits all the schemas, which must come from `schema.views.view`."""
    try:
        link(translator := Translator(schemas))
        return Search().find(*map(translator.term, schemas))
    except RecursionError:
        return UNKNOWN


class Search:
    def __init__(self) -> None:
        self._outcomes: dict[t.Term, Outcome] = {}
        self._goals_in_progress: list[frozenset[t.Term]] = []
        self._assumed: set[frozenset[t.Term]] = set()
        self._steps = 0

    def find(self, *terms: t.Term) -> Outcome:
        """A value that fits all the formulas."""
        self._steps, known = 0, len(self._outcomes)
        try:
            return self._solve(terms)
        except (t.TooComplexError, RecursionError):
            self._goals_in_progress.clear()
            self._forget_after(known)
            self._outcomes[t.all_of(terms)] = UNKNOWN
            return UNKNOWN

    def _solve(self, terms: Iterable[t.Term]) -> Outcome:
        self._step()
        goal = t.all_of(terms)
        if goal in self._outcomes:
            return self._outcomes[goal]
        parts = frozenset(t.parts_of(goal))
        # This ends recursion: if a nested value met an outer goal, it could replace the outer one.
        for outer in self._goals_in_progress:
            if outer <= parts:
                self._assumed.add(outer)
                return IMPOSSIBLE
        known = len(self._outcomes)
        self._goals_in_progress.append(parts)
        outcome = first_found(self._branch(Facts(kind, {}), [], goal) for kind in t.KINDS)
        self._goals_in_progress.pop()
        if parts in self._assumed and outcome is not IMPOSSIBLE:
            self._forget_after(known)
        self._assumed.discard(parts)
        self._outcomes[goal] = outcome
        return outcome

    def _forget_after(self, known: int) -> None:
        """Drops the cached failures that may depend on an assumption that proved wrong."""
        for goal in list(self._outcomes)[known:]:
            if not isinstance(self._outcomes[goal], Found):
                del self._outcomes[goal]

    def _branch(self, facts: Facts, choices: list[t.Term], added: t.Term) -> Outcome:
        if _known(facts, added) is False:
            return IMPOSSIBLE
        self._step()
        facts, choices = Facts(facts.kind, dict(facts.truth)), list(choices)
        if not _propagate(facts, choices, added):
            return IMPOSSIBLE

        def fits(results: Evaluation) -> bool:
            return all(results[term] is truth for term, truth in facts.truth.items())

        if (listed := _listed_values(facts)) is not None:
            return next((Found(value) for value in listed if fits(Evaluation(value))), IMPOSSIBLE)
        outcome = self._build(facts)
        if outcome is IMPOSSIBLE:
            return outcome
        unmet = choices
        if isinstance(outcome, Found):
            if fits(results := Evaluation(outcome.value)):
                return outcome
            unmet = [choice for choice in choices if not results[choice]] or choices
        if not unmet:
            return UNKNOWN
        chosen = min(unmet, key=_branching_order)
        choices.remove(chosen)
        return first_found(self._branch(facts, choices, option) for option in _options(chosen))

    def _build(self, facts: Facts) -> Outcome:
        """Builds a candidate, which the caller checks. Only IMPOSSIBLE has to be certain."""
        if facts.kind in t.NUMBERS:
            return find_number(facts)
        if facts.kind == "string":
            return find_string(facts, self._step)
        return (find_array if facts.kind == "array" else find_object)(facts, self._solve)

    def _step(self, steps: int = 1) -> None:
        self._steps += steps
        if self._steps > _MAX_STEPS:
            raise t.TooComplexError


def _propagate(facts: Facts, choices: list[t.Term], added: t.Term) -> bool:
    """Adds a formula and its direct consequences to the facts. Returns False on a contradiction."""
    pending = [added]
    while pending:
        for formula in pending:
            known = _known(facts, formula)
            if known is False:
                return False
            if known is None:
                term, truth = (
                    (formula.inner, False) if isinstance(formula, t.Not) else (formula, True)
                )
                facts.truth[term] = truth
                if isinstance(term, t.Recursive):
                    pending.append(term.target if truth else t.negation(term.target))
                elif isinstance(term, t.AllOf) and truth:
                    pending += term.parts
                elif isinstance(term, t.AllOf | t.OneOf):
                    choices.append(formula)
        pending = []
        for choice in [choice for choice in choices if _is_any_of(choice)]:
            left = [option for option in _options(choice) if _known(facts, option) is not False]
            if not left:
                return False
            if len(left) == 1 or any(_known(facts, option) for option in left):
                choices.remove(choice)
                pending += left if len(left) == 1 else ()
    return True


def _known(facts: Facts, term: t.Term) -> bool | None:
    match term:
        case t.Not():
            inner = _known(facts, term.inner)
            return None if inner is None else not inner
        case t.Kinds():
            return facts.kind in term.kinds
        case t.Among() | t.Constraint() if not facts.concerns(term):
            return isinstance(term, t.Constraint)
    return True if term is t.ANYTHING else facts.truth.get(term)


def _is_any_of(choice: t.Term) -> bool:
    return isinstance(choice, t.Not) and isinstance(choice.inner, t.AllOf)


def _union(choice: t.Term) -> t.AllOf | t.OneOf:
    union = choice.inner if isinstance(choice, t.Not) else choice
    assert isinstance(union, t.AllOf | t.OneOf)
    return union


def _branching_order(choice: t.Term) -> tuple[bool, int]:
    """Orders the unions to branch on. A oneOf comes first, since its branches rule out the most."""
    return not isinstance(choice, t.OneOf), len(_union(choice).parts)


def _options(choice: t.Term) -> Iterator[t.Term]:
    """The ways in which a choice can hold."""
    parts = _union(choice).parts
    negated = [t.negation(part) for part in parts]
    if _is_any_of(choice):
        yield from negated
    elif isinstance(choice, t.OneOf):
        for index, part in enumerate(parts):
            yield t.all_of([part, *negated[:index], *negated[index + 1 :]])
    else:
        yield t.all_of(negated)
        for index, part in enumerate(parts[:-1]):
            yield t.all_of([part, t.any_of(parts[index + 1 :])])


def _listed_values(facts: Facts) -> Iterator[object] | None:
    """The candidates for an enum, a boolean or null. Returns None for anything else."""
    listed = next((term.values for term in facts.that(True, t.Among)), _ALL_VALUES.get(facts.kind))
    if listed is None:
        return None
    plain: Callable[..., object] = plain_number if facts.kind in t.NUMBERS else lambda value: value
    return map(plain, sorted(listed, key=str))
