"""Finds a number within bounds that is a multiple of some numbers and not of others."""

import math
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import count, islice

from skillc.core.jsonvalue import exact_number
from skillc.core.solver import terms as t
from skillc.core.solver.facts import IMPOSSIBLE, UNKNOWN, Facts, Found, Outcome

Bound = tuple[Fraction, bool]
"""A limit, and whether it is exclusive."""
_MAX_TRIES = 1000


def find_number(facts: Facts) -> Outcome:
    lows = [(bound.limit, bound.exclusive) for bound in facts.that(True, t.AtLeast)]
    highs = [(bound.limit, not bound.exclusive) for bound in facts.that(False, t.AtLeast)]
    steps = [term.step for term in facts.that(True, t.MultipleOf)]
    non_divisors = [term.step for term in facts.that(False, t.MultipleOf)]
    (steps if facts.kind == "integer" else non_divisors).append(Fraction(1))
    excluded = facts.excluded()
    if steps:
        step = common_step(steps)
    else:
        # The step has one more decimal than any given number, so it finds values between them.
        given = [*(limit for limit, _ in lows + highs), *non_divisors]
        given += (value for value in excluded if isinstance(value, Fraction))
        step = Fraction(1, 10 ** (1 + max(map(_decimal_places, given))))
    if any(step % divisor == 0 for divisor in non_divisors):
        return IMPOSSIBLE
    first, last = multiples_within(lows, highs, step)
    tries = _MAX_TRIES + len(excluded)
    for multiple in islice(_nearest_zero_first(first, last), tries):
        number = multiple * step
        if number not in excluded and all(number % divisor for divisor in non_divisors):
            return Found(plain_number(number))
    return IMPOSSIBLE if last < first + tries else UNKNOWN


def common_step(steps: Sequence[Fraction]) -> Fraction:
    """The smallest number that is a multiple of them all."""
    numerator = math.lcm(*(step.numerator for step in steps))
    return Fraction(numerator, math.gcd(*(step.denominator for step in steps)))


def multiples_within(
    lows: Iterable[Bound], highs: Iterable[Bound], step: Fraction
) -> tuple[float, float]:
    """The first and the last whole number whose product with `step` is within the bounds."""
    mirrored = ((-limit, exclusive) for limit, exclusive in highs)
    return _first_multiple(lows, step), -_first_multiple(mirrored, step)


def plain_number(number: Fraction) -> int | float | Decimal:
    """Converts a fraction to a JSON number. It must have a finite decimal expansion."""
    if number.denominator == 1:
        return number.numerator
    places = _decimal_places(number)
    text = str(Decimal(f"{int(number * 10**places)}e-{places}"))
    return exact_number(text, len(text) + places)


def _decimal_places(number: Fraction) -> int:
    return next(places for places in count() if 10**places % number.denominator == 0)


def _first_multiple(lows: Iterable[Bound], step: Fraction) -> float:
    found = (limit // step + 1 if exclusive else -(-limit // step) for limit, exclusive in lows)
    return max(found, default=-math.inf)


def _nearest_zero_first(first: float, last: float) -> Iterator[int]:
    """Yields the integers in a range, starting with the one nearest to zero."""
    if first > last:
        return
    start = int(min(max(first, 0), last))
    for distance in count():
        pair = dict.fromkeys((start + distance, start - distance))
        inside = [number for number in pair if first <= number <= last]
        if not inside:
            return
        yield from inside
