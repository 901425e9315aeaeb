"""A string: exactly for lengths and regular patterns, and by trial for formats and the rest."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice, product
from random import Random
from string import ascii_lowercase

from skillc.contract.reader import read_api
from skillc.samples import NoSampleError, sample
from skillc.schema.model import Schema
from skillc.solver import terms as t
from skillc.solver.automata import Automaton, automaton, texts
from skillc.solver.evaluate import holds
from skillc.solver.outcome import IMPOSSIBLE, UNKNOWN, Facts, Found, Outcome

_MAX_LENGTH = 1_100_000
_MAX_MATCHED_LENGTH = 5000
_TRIES = 20
_FORMAT_LENGTHS = {"uuid": (36, 36), "date": (10, 10), "ipv4": (7, 15)}
_AWKWARD = "a1A %~\\(é"
"""Each format refuses a run of one of these."""


def find_string(facts: Facts, step: Callable[[], None]) -> Outcome:
    least, most = facts.sizes()
    spelled = [(each, truth) for truth in (True, False) for each in facts.that(truth, t.Spelled)]
    demands: list[tuple[Automaton, bool]] = []
    for each, truth in spelled:
        if each.keyword == "pattern" and (machine := automaton(each.text)):
            demands.append((machine, truth))
        elif each.keyword == "format" and truth:
            shortest, longest = _FORMAT_LENGTHS.get(each.text, (0, math.inf))
            least, most = max(least, shortest), min(most, longest)
    excluded = {each for each in facts.excluded() if isinstance(each, str)}
    if least > most or (most == 0 and "" in excluded):
        return IMPOSSIBLE
    matching: list[str] = []
    if demands:
        start = min(least, _MAX_MATCHED_LENGTH)
        matching = list(islice(texts(demands, start, most, step), 1))
        if excluded.intersection(matching) and (listing := _listing(excluded)):
            matching = list(islice(texts([*demands, (listing, False)], start, most, step), 1))
        if not matching:
            return IMPOSSIBLE
    if least > _MAX_LENGTH:
        return UNKNOWN
    plain = islice(_plain(least), len(excluded) + 1)
    awkward = (character * max(least, 1) for character in _AWKWARD)
    for text in chain(matching, plain, awkward, [""], _sampled(spelled, least, most)):
        usable = least <= len(text) <= most and text not in excluded
        if usable and all(holds(each, text) is truth for each, truth in spelled):
            return Found(text)
    return UNKNOWN


def _listing(values: set[str]) -> Automaton | None:
    spelled = ("".join(rf"\u{{{ord(c):x}}}" for c in value) for value in sorted(values))
    return automaton(f"^(?:{'|'.join(spelled)})$")


def _plain(least: int) -> Iterator[str]:
    for length in range(1, 5):
        for letters in product(ascii_lowercase, repeat=length):
            yield "".join(letters).rjust(least, "a")


def _sampled(spelled: list[tuple[t.Spelled, bool]], least: int, most: float) -> Iterator[str]:
    api, rng = read_api({}), Random(0)
    parts: list[Schema] = [{each.keyword: each.text} for each, truth in spelled if truth]
    bounds = {"minLength": least} | ({} if most == math.inf else {"maxLength": int(most)})
    schema = {"type": "string", "allOf": [bounds, *parts]}
    with suppress(NoSampleError):
        for _ in range(_TRIES):
            yield sample(api, schema, "request", rng)
