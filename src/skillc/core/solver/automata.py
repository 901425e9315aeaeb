"""Turns patterns into finite automata, to find a text that some match and others do not."""

import math
import string
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import count, pairwise
from typing import TypeAlias

from skillc.core.schema.patterns import (
    MAX_CODE_POINT,
    Anchor,
    CharacterSet,
    Element,
    Group,
    Ranges,
    Repeat,
    compile_pattern,
    complement,
)

State: TypeAlias = frozenset[int]

_SURROGATES = range(0xD800, 0xE000)
_EVERYTHING: Ranges = ((0, MAX_CODE_POINT),)
_MAX_NODES = 5000
_READABLE = string.ascii_lowercase + string.digits + string.ascii_uppercase + string.punctuation
_START, _END = "start", "end"


class _NotRegularError(Exception):
    """The pattern has look-arounds, backreferences, flags, Unicode properties or huge repeats."""


class Automaton:
    def __init__(self, tree: Element) -> None:
        self._character_edges: list[list[tuple[Ranges, int]]] = []
        self._epsilon_edges: list[list[tuple[str | None, int]]] = []
        self._moves: dict[tuple[State, str], State] = {}
        # A pattern may match anywhere in the text.
        first, self._matched = self._node(), self._node()
        for node in (first, self._matched):
            self._character_edges[node].append((_EVERYTHING, node))
        self._epsilon_edges[self._sequence([tree], first)].append((None, self._matched))
        self.start = self._closure([first], {_START})
        self._live = self._leading_to(self._matched)
        self.matches_empty = self._matched in self._closure([first], {_START, _END})
        self.cuts = {
            cut
            for edges in self._character_edges
            for ranges, _ in edges
            for low, high in ranges
            for cut in (low, high + 1)
        }

    def move(self, state: State, character: str) -> State:
        if (state, character) not in self._moves:
            code = ord(character)
            reached = [
                target
                for node in state
                for ranges, target in self._character_edges[node]
                if any(low <= code <= high for low, high in ranges)
            ]
            self._moves[state, character] = self._closure(reached, set()) & self._live
        return self._moves[state, character]

    def matches(self, state: State) -> bool:
        """Whether the text read so far matches. For the empty text, use `matches_empty`."""
        return self._matched in self._closure(state, {_END})

    def rules_out(self, state: State, wanted: bool) -> bool:
        """Whether the result will differ from `wanted`, whatever text follows."""
        return not state if wanted else self._matched in state

    def _leading_to(self, last: int) -> State:
        """The nodes from which `last` can be reached after the first character."""
        before: dict[int, list[int]] = {}
        for node, edges in enumerate(self._character_edges):
            for label, target in (*edges, *self._epsilon_edges[node]):
                if label != _START:
                    before.setdefault(target, []).append(node)
        pending, found = [last], {last}
        while pending:
            earlier = set(before.get(pending.pop(), ())) - found
            found |= earlier
            pending += earlier
        return frozenset(found)

    def _closure(self, nodes: Iterable[int], anchors: set[str]) -> State:
        found = set(nodes)
        pending = list(found)
        for node in pending:
            for anchor, target in self._epsilon_edges[node]:
                if target not in found and (anchor is None or anchor in anchors):
                    found.add(target)
                    pending.append(target)
        return frozenset([self._matched] if self._matched in found else found)

    def _node(self, *after: int, anchor: str | None = None) -> int:
        node = len(self._character_edges)
        if node > _MAX_NODES:
            raise _NotRegularError
        self._character_edges.append([])
        self._epsilon_edges.append([])
        for earlier in after:
            self._epsilon_edges[earlier].append((anchor, node))
        return node

    def _sequence(self, sequence: Sequence[Element], node: int) -> int:
        node = self._node(node)
        for element in sequence:
            node = self._element(element, node)
        return node

    def _element(self, element: Element, node: int) -> int:
        match element:
            case CharacterSet(ranges=ranges, properties=()):
                target = self._node()
                self._character_edges[node].append(
                    (complement(ranges) if element.negated else ranges, target)
                )
                return target
            case Anchor():
                return self._node(node, anchor=_START if element.is_start else _END)
            case Group(is_lookaround=False) if element.opening != "(?i:":
                return self._node(*[self._sequence(branch, node) for branch in element.branches])
            case Repeat(mode="" | "?"):
                for _ in range(element.minimum):
                    node = self._sequence([element.element], node)
                if element.maximum == math.inf:
                    loop = self._node(node)
                    end = self._sequence([element.element], loop)
                    self._epsilon_edges[end].append((None, loop))
                    return self._node(loop)
                ends = [node]
                for _ in range(int(element.maximum) - element.minimum):
                    ends.append(self._sequence([element.element], ends[-1]))
                return self._node(*ends)
        raise _NotRegularError


@lru_cache(maxsize=256)
def automaton(pattern: str) -> Automaton | None:
    try:
        return Automaton(compile_pattern(pattern).tree)
    except _NotRegularError:
        return None


def texts(
    expected: Sequence[tuple[Automaton, bool]],
    minimum: int,
    maximum: float,
    step: Callable[[], None],
) -> Iterator[str]:
    """Yields texts, shortest first, for which each automaton gives the result paired with it.

    It does not yield every such text, but at least one if any exists.
    """
    machines, results = [pair[0] for pair in expected], [pair[1] for pair in expected]
    alphabet = _alphabet({cut for machine in machines for cut in machine.cuts})
    if minimum == 0 and all(machine.matches_empty is wanted for machine, wanted in expected):
        yield ""
    level = {tuple(machine.start for machine in machines): ""}
    seen: set[tuple[State, ...]] = set()
    for length in count(1):
        if length > maximum or not level:
            return
        following: dict[tuple[State, ...], str] = {}
        for states, text in level.items():
            step()
            for character in alphabet:
                moved = tuple(m.move(s, character) for m, s in zip(machines, states, strict=True))
                is_dead_end = any(map(Automaton.rules_out, machines, moved, results))
                if not is_dead_end and moved not in seen and moved not in following:
                    following[moved] = text + character
        level = following
        if length >= minimum:
            seen.update(level)
            for states, text in level.items():
                if list(map(Automaton.matches, machines, states)) == results:
                    yield text


def _alphabet(cuts: set[int]) -> list[str]:
    """Picks one character from each range that all the automata treat the same."""
    edges = sorted(cuts | {0, _SURROGATES.start, _SURROGATES.stop, MAX_CODE_POINT + 1})
    runs = [range(low, high) for low, high in pairwise(edges)]
    chosen = [
        next((c for c in _READABLE + " " if ord(c) in run), chr(run.start))
        for run in runs
        if run.start not in _SURROGATES
    ]
    return sorted(
        chosen, key=lambda c: (c not in _READABLE, _READABLE.find(c), not c.isprintable())
    )
