"""The state and the outcomes of a search, and the evaluation of formulas for a value."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import TypeAlias, TypeVar

from skillc.core.jsonvalue import Json, json_type
from skillc.core.schema.validator import Validator
from skillc.core.solver import terms as t

T = TypeVar("T", bound=t.Term)


@dataclass(frozen=True)
class Found:
    value: Json


class NotFound(Enum):
    IMPOSSIBLE = auto()
    """It is proven that no value fits."""
    UNKNOWN = auto()


IMPOSSIBLE, UNKNOWN = NotFound.IMPOSSIBLE, NotFound.UNKNOWN
Outcome: TypeAlias = Found | NotFound
Solve: TypeAlias = Callable[[Iterable[t.Term]], Outcome]
"""Searches for a part of the value: an item, a member or a member's name."""


def first_found(outcomes: Iterable[Outcome]) -> Outcome:
    """Returns the first Found. Without one: IMPOSSIBLE if all outcomes are, and else UNKNOWN."""
    result = IMPOSSIBLE
    for outcome in outcomes:
        if isinstance(outcome, Found):
            return outcome
        if outcome is UNKNOWN:
            result = UNKNOWN
    return result


@dataclass(frozen=True)
class Facts:
    """The formulas that are known to be true or false for a value of one kind."""

    kind: str
    truth: dict[t.Term, bool]

    def that(self, hold: bool, shape: type[T]) -> Iterator[T]:
        """The formulas of class `shape` that apply to this kind and have the truth value `hold`."""
        for term, truth in self.truth.items():
            if truth is hold and isinstance(term, shape) and self.concerns(term):
                yield term

    def concerns(self, term: t.Term) -> bool:
        if isinstance(term, t.Among):
            return term.kind == self.kind
        return isinstance(term, t.Constraint) and self.kind in term.kinds

    def sizes(self) -> tuple[int, float]:
        """The smallest and the largest size."""
        minimum = (int(bound.limit) + bound.exclusive for bound in self.that(True, t.AtLeast))
        maximum = (int(bound.limit) + bound.exclusive - 1 for bound in self.that(False, t.AtLeast))
        return max(minimum, default=0), min(maximum, default=math.inf)

    def excluded(self) -> set[t.Scalar]:
        return {value for term in self.that(False, t.Among) for value in term.values}


def holds(term: t.Term, value: Json) -> bool:
    return Evaluation(value)[term]


class Evaluation(dict[t.Term, bool]):
    """Maps each formula to whether it holds for one value. Results are computed on first use."""

    def __init__(self, value: Json) -> None:
        self._value, self._kind = value, json_type(value)

    def __missing__(self, term: t.Term) -> bool:
        match term:
            case t.Not():
                result = not self[term.inner]
            case t.Constraint():
                result = self._kind not in term.kinds or _meets(term, self._value)
            case t.AllOf():
                result = all(self[part] for part in term.parts)
            case t.OneOf():
                result = sum(self[part] for part in term.parts) == 1
            case t.Kinds():
                result = self._kind in term.kinds
            case t.Among():
                result = self._kind == term.kind and t.scalar(self._value) in term.values
            case t.Recursive():
                result = self[term.target]
        self[term] = result
        return result


def _meets(term: t.Constraint, value: Json) -> bool:
    match term:
        case t.Members(names=t.Among(kind="string", values=names)):
            return all(holds(term.values, value[name]) for name in value.keys() & names)
        case t.AtLeast():
            measure = t.exact(value) if term.kinds == t.NUMBERS else len(value)
            return measure > term.limit if term.exclusive else measure >= term.limit
        case t.MultipleOf():
            return t.exact(value) % term.step == 0
        case t.Matches():
            return _validator(term.keyword, term.text).accepts(value)
        case t.Members():
            return all(holds(term.values, v) for k, v in value.items() if holds(term.names, k))
        case t.Items():
            return all(holds(term.values, item) for item in value[term.start : term.stop])
        case t.Contains():
            return sum(holds(term.values, item) for item in value) >= term.minimum
        case t.Unique():
            return _validator("uniqueItems", True).accepts(value)
    raise t.TooComplexError


@lru_cache(maxsize=1024)
def _validator(keyword: str, setting: str | bool) -> Validator:
    return Validator({keyword: setting})
