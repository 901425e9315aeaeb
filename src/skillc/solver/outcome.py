"""What a search ends with, and what it knows on the way."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeAlias, TypeVar

from skillc.jsonvalue import Json
from skillc.solver import terms as t

T = TypeVar("T", bound=t.Term)


@dataclass(frozen=True)
class Found:
    value: Json


class NotFound(Enum):
    IMPOSSIBLE = auto()
    """Proven: no value fits."""
    UNKNOWN = auto()


IMPOSSIBLE, UNKNOWN = NotFound.IMPOSSIBLE, NotFound.UNKNOWN
Outcome: TypeAlias = Found | NotFound
Solve: TypeAlias = Callable[[Iterable[t.Term]], Outcome]
"""Searches for a part of the value: an item, a member or a member's name."""


def first_found(outcomes: Iterable[Outcome]) -> Outcome:
    """Impossible only if each one is."""
    result = IMPOSSIBLE
    for outcome in outcomes:
        if isinstance(outcome, Found):
            return outcome
        if outcome is UNKNOWN:
            result = UNKNOWN
    return result


@dataclass(frozen=True)
class Facts:
    """Formulas that hold, or do not, for a value of one kind."""

    kind: str
    truth: dict[t.Term, bool]

    def that(self, hold: bool, shape: type[T]) -> Iterator[T]:
        """Only those that say something about this kind."""
        for term, truth in self.truth.items():
            if truth is hold and isinstance(term, shape) and self.concerns(term):
                yield term

    def concerns(self, term: t.Term) -> bool:
        if isinstance(term, t.Among):
            return term.kind == self.kind
        return isinstance(term, t.Constraint) and self.kind in term.kinds

    def sizes(self) -> tuple[int, float]:
        """The smallest and the largest size."""
        least = (int(each.limit) + each.exclusive for each in self.that(True, t.AtLeast))
        most = (int(each.limit) + each.exclusive - 1 for each in self.that(False, t.AtLeast))
        return max(least, default=0), min(most, default=math.inf)

    def excluded(self) -> set[t.Scalar]:
        return {value for each in self.that(False, t.Among) for value in each.values}
