"""Random text that is likely to match a pattern. Look-arounds only steer it, so check the result."""

import math
import string
from collections.abc import Sequence
from functools import lru_cache
from random import Random

from skillc.schema.patterns import (
    Backreference,
    CharacterSet,
    Element,
    Group,
    Pattern,
    Repeat,
    TimeBudget,
    compile_pattern,
    elements,
)

MAX_TEXT_LENGTH = 200_000
_PLAIN = string.ascii_letters + string.digits
_RARE = string.punctuation + " \t\näÄßéλΩжЖאب中あア한٣€😀"
_MAX_STEERING_SET = 70


def matching_text(source: str, rng: Random, length: int, *, plain: bool = True) -> str:
    """As near to `length` as the pattern allows. `plain` keeps to letters and digits if it can."""
    tree = compile_pattern(source).tree
    if shortest_match(source) > MAX_TEXT_LENGTH:
        return ""
    return _TextBuilder(tree, rng, plain).text(tree, length)


def shortest_match(source: str) -> int:
    return lengths(compile_pattern(source).tree)[0]


@lru_cache(maxsize=8192)
def lengths(element: Element) -> tuple[int, float]:
    """The minimum and maximum length of what the element matches."""
    match element:
        case CharacterSet() if _characters(element):
            return 1, 1
        case Repeat():
            low, high = lengths(element.element)
            return low * element.minimum, high * element.maximum if high and element.maximum else 0
        case Group(is_lookaround=False):
            spans = list(map(_total_lengths, element.branches))
            return min(low for low, _ in spans), max(high for _, high in spans)
    return 0, 0


def _total_lengths(sequence: Sequence[Element]) -> tuple[int, float]:
    spans = list(map(lengths, sequence))
    return sum(low for low, _ in spans), sum(high for _, high in spans)


@lru_cache(maxsize=1024)
def _characters(members: CharacterSet) -> str:
    """Some characters of the set: the usual ones, and the ends of its ranges."""
    ends = "".join(chr(code) for limits in members.ranges for code in limits)
    if len(set(ends)) == 1 and not members.negated and not members.properties:
        return ends[0]
    pattern, budget = Pattern(members), TimeBudget(1)
    candidates = (c for c in dict.fromkeys(_PLAIN + _RARE + ends) if not "\ud800" <= c <= "\udfff")
    return "".join(c for c in candidates if pattern.search(c, budget))


class _TextBuilder:
    def __init__(self, tree: Element, rng: Random, plain: bool) -> None:
        self._rng, self._plain = rng, plain
        self._captured: dict[str, str] = {}
        self._asked_for = [
            _characters(inner)
            for group in elements(tree)
            if isinstance(group, Group) and group.opening.endswith("=")
            for inner in elements(group)
            if isinstance(inner, CharacterSet)
        ]

    def text(self, element: Element, size: int) -> str:
        match element:
            case CharacterSet() if members := _characters(element):
                return self._character(members)
            case Backreference():
                return self._captured.get(element.group, "")
            case Repeat():
                return self._repeated(element, size)
            case Group(is_lookaround=False):
                spans = ((branch, *_total_lengths(branch)) for branch in element.branches)
                fitting = [branch for branch, low, high in spans if low <= size <= high]
                text = self._sequence(self._rng.choice(fitting or element.branches), size)
                self._captured |= dict.fromkeys(element.labels, text)
                return text
        return ""

    def _character(self, members: str) -> str:
        pools = []
        if self._asked_for and len(asked := self._rng.choice(self._asked_for)) < _MAX_STEERING_SET:
            pools.append([c for c in members if c in asked])
        if self._plain or self._rng.random() < 0.7:
            pools.append([c for c in members if c in _PLAIN])
        return self._rng.choice(next(filter(None, pools), list(members)))

    def _repeated(self, repeat: Repeat, size: int) -> str:
        low, high = lengths(repeat.element)
        fewest = max(repeat.minimum, math.ceil(size / high) if high else 0, size > 0)
        highest = max(fewest, min(size // low if low else fewest, fewest + 2))
        text = ""
        for left in range(int(min(repeat.maximum, self._rng.randint(fewest, highest))), 0, -1):
            text += self.text(repeat.element, (size - len(text)) // left)
        return text

    def _sequence(self, sequence: Sequence[Element], size: int) -> str:
        text = ""
        for index, element in enumerate(sequence):
            (low, high), (rest_low, rest_high) = (
                lengths(element),
                _total_lengths(sequence[index + 1 :]),
            )
            left = size - len(text)
            longest = int(max(low, min(high, left - rest_low)))
            shortest = int(min(longest, max(low, left - rest_high)))
            text += self.text(element, self._rng.randint(shortest, longest))
        return text
