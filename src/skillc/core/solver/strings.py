"""Finds a string. Lengths and regular patterns are solved exactly, and the rest by trial."""

import math
from collections.abc import Callable, Iterator
from itertools import chain, islice, product
from random import Random
from string import ascii_lowercase

from skillc.core.solver import terms as t
from skillc.core.solver.automata import Automaton, automaton, texts
from skillc.core.solver.facts import IMPOSSIBLE, UNKNOWN, Facts, Found, Outcome, holds
from skillc.core.solver.text import plausible_text

_MAX_LENGTH = 1_100_000
_MAX_MATCHED_LENGTH = 5000
_TRIES = 120
_FORMAT_LENGTHS = {"uuid": (36, 36), "date": (10, 10), "ipv4": (7, 15)}
_UNUSUAL = "a1A %~\\(é"
"""For each format, repeating one of these characters gives an invalid value."""


def find_string(facts: Facts, step: Callable[[], None]) -> Outcome:
    minimum, maximum = facts.sizes()
    matches = [(term, truth) for truth in (True, False) for term in facts.that(truth, t.Matches)]
    demands: list[tuple[Automaton, bool]] = []
    for term, truth in matches:
        if term.keyword == "pattern" and (machine := automaton(term.text)):
            demands.append((machine, truth))
        elif term.keyword == "format" and truth:
            shortest, longest = _FORMAT_LENGTHS.get(term.text, (0, math.inf))
            minimum, maximum = max(minimum, shortest), min(maximum, longest)
    excluded = {value for value in facts.excluded() if isinstance(value, str)}
    if minimum > maximum or (maximum == 0 and "" in excluded):
        return IMPOSSIBLE
    matching: list[str] = []
    if demands:
        start = min(minimum, _MAX_MATCHED_LENGTH)
        matching = list(islice(texts(demands, start, maximum, step), 1))
        if excluded.intersection(matching) and (listing := _automaton_for_values(excluded)):
            matching = list(islice(texts([*demands, (listing, False)], start, maximum, step), 1))
        if not matching:
            return IMPOSSIBLE
    if minimum > _MAX_LENGTH:
        return UNKNOWN
    plain = islice(_plain(minimum), len(excluded) + 1)
    unusual = (character * max(minimum, 1) for character in _UNUSUAL)
    for text in chain(matching, plain, unusual, [""], _plausible(matches, minimum, maximum)):
        usable = minimum <= len(text) <= maximum and text not in excluded
        if usable and all(holds(term, text) is truth for term, truth in matches):
            return Found(text)
    return UNKNOWN


def _automaton_for_values(values: set[str]) -> Automaton | None:
    matches = ("".join(rf"\u{{{ord(c):x}}}" for c in value) for value in sorted(values))
    return automaton(f"^(?:{'|'.join(matches)})$")


def _plain(minimum: int) -> Iterator[str]:
    for length in range(1, 5):
        for letters in product(ascii_lowercase, repeat=length):
            yield "".join(letters).rjust(minimum, "a")


def _plausible(
    matches: list[tuple[t.Matches, bool]], minimum: int, maximum: float
) -> Iterator[str]:
    patterns, formats = (
        [term.text for term, truth in matches if truth and term.keyword == keyword]
        for keyword in ("pattern", "format")
    )
    rng = Random(0)
    for attempt in range(_TRIES):
        yield plausible_text(patterns, formats, (minimum, maximum), "", rng, attempt % 30)
