"""Patterns as automata, which tell exactly whether one matches a text that another does not."""

import importlib
import re
import string
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import count, pairwise
from typing import Any, TypeAlias

from skillc.schema.patterns import compile_pattern

_parser = importlib.import_module("re._parser")

Ranges: TypeAlias = tuple[tuple[int, int], ...]
State: TypeAlias = frozenset[int]

_LAST_CODE = 0x10FFFF
_SURROGATES = range(0xD800, 0xE000)
_EVERYTHING: Ranges = ((0, _LAST_CODE),)
_MAX_NODES = 5000
_READABLE = string.ascii_lowercase + string.digits + string.ascii_uppercase + string.punctuation
_START, _END = "AT_BEGINNING", "AT_END_STRING"


class _Irregular(Exception):
    """Look-arounds, back-references, flags, Unicode properties, or too many repeats."""


class Automaton:
    def __init__(self, parsed: Any) -> None:
        self._reading: list[list[tuple[Ranges, int]]] = []
        self._skipping: list[list[tuple[str | None, int]]] = []
        self._moves: dict[tuple[State, str], State] = {}
        # A pattern may match anywhere in the text.
        first, self._matched = self._node(), self._node()
        for node in (first, self._matched):
            self._reading[node].append((_EVERYTHING, node))
        self._skipping[self._sequence(parsed, first)].append((None, self._matched))
        self.start = self._closure([first], {_START})
        self._live = self._leading_to(self._matched)
        self.matches_empty = self._matched in self._closure([first], {_START, _END})
        self.cuts = {
            cut
            for edges in self._reading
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
                for ranges, target in self._reading[node]
                if any(low <= code <= high for low, high in ranges)
            ]
            self._moves[state, character] = self._closure(reached, set()) & self._live
        return self._moves[state, character]

    def matches(self, state: State) -> bool:
        """For a text that is not empty."""
        return self._matched in self._closure(state, {_END})

    def rules_out(self, state: State, wanted: bool) -> bool:
        """Whether no more text can bring the wanted verdict."""
        return not state if wanted else self._matched in state

    def _leading_to(self, last: int) -> State:
        """Once the text has begun."""
        before: dict[int, list[int]] = {}
        for node, (reading, skipping) in enumerate(zip(self._reading, self._skipping, strict=True)):
            for label, target in (*reading, *skipping):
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
            for anchor, target in self._skipping[node]:
                if target not in found and (anchor is None or anchor in anchors):
                    found.add(target)
                    pending.append(target)
        return frozenset([self._matched] if self._matched in found else found)

    def _node(self, *after: int, anchor: str | None = None) -> int:
        node = len(self._reading)
        if node > _MAX_NODES:
            raise _Irregular
        self._reading.append([])
        self._skipping.append([])
        for each in after:
            self._skipping[each].append((anchor, node))
        return node

    def _sequence(self, parsed: Any, node: int) -> int:
        node = self._node(node)
        for code, argument in parsed:
            node = self._element(str(code), argument, node)
        return node

    def _element(self, code: str, argument: Any, node: int) -> int:
        match code:
            case "LITERAL" | "NOT_LITERAL" | "IN":
                target = self._node()
                self._reading[node].append((_ranges(code, argument), target))
                return target
            case "AT" if str(argument) in (_START, _END):
                return self._node(node, anchor=str(argument))
            case "SUBPATTERN" if not argument[1] and not argument[2]:
                return self._sequence(argument[3], node)
            case "BRANCH":
                return self._node(*[self._sequence(each, node) for each in argument[1]])
            case "MAX_REPEAT" | "MIN_REPEAT":
                least, most, body = argument
                for _ in range(least):
                    node = self._sequence(body, node)
                if most == _parser.MAXREPEAT:
                    loop = self._node(node)
                    self._skipping[self._sequence(body, loop)].append((None, loop))
                    return self._node(loop)
                ends = [node]
                for _ in range(most - least):
                    ends.append(self._sequence(body, ends[-1]))
                return self._node(*ends)
        raise _Irregular


@lru_cache(maxsize=256)
def automaton(pattern: str) -> Automaton | None:
    try:
        parsed = _parser.parse(compile_pattern(pattern).spelled_out.replace(r"\z", r"\Z"))
        return None if parsed.state.flags & re.IGNORECASE else Automaton(parsed)
    except (_Irregular, re.error, OverflowError):
        return None


def texts(
    demands: Sequence[tuple[Automaton, bool]], least: int, most: float, step: Callable[[], None]
) -> Iterator[str]:
    """Texts that each automaton matches, or does not, shortest first: some, if any exist."""
    machines, verdicts = [each[0] for each in demands], [each[1] for each in demands]
    alphabet = _alphabet({cut for machine in machines for cut in machine.cuts})
    if least == 0 and all(machine.matches_empty is wanted for machine, wanted in demands):
        yield ""
    level = {tuple(machine.start for machine in machines): ""}
    seen: set[tuple[State, ...]] = set()
    for length in count(1):
        if length > most or not level:
            return
        following: dict[tuple[State, ...], str] = {}
        for states, text in level.items():
            step()
            for character in alphabet:
                moved = tuple(m.move(s, character) for m, s in zip(machines, states, strict=True))
                hopeless = any(map(Automaton.rules_out, machines, moved, verdicts))
                if not hopeless and moved not in seen and moved not in following:
                    following[moved] = text + character
        level = following
        if length >= least:
            seen.update(level)
            for states, text in level.items():
                if list(map(Automaton.matches, machines, states)) == verdicts:
                    yield text


def _alphabet(cuts: set[int]) -> list[str]:
    """One character from each run of characters that no automaton tells apart."""
    edges = sorted(cuts | {0, _SURROGATES.start, _SURROGATES.stop, _LAST_CODE + 1})
    runs = [range(low, high) for low, high in pairwise(edges)]
    chosen = [
        next((c for c in _READABLE + " " if ord(c) in run), chr(run.start))
        for run in runs
        if run.start not in _SURROGATES
    ]
    return sorted(
        chosen, key=lambda c: (c not in _READABLE, _READABLE.find(c), not c.isprintable())
    )


def _ranges(code: str, argument: Any) -> Ranges:
    if code != "IN":
        argument = [("NEGATE", None)] * (code == "NOT_LITERAL") + [("LITERAL", argument)]
    kinds = {str(kind) for kind, _ in argument}
    if not kinds <= {"NEGATE", "LITERAL", "RANGE"}:
        raise _Irregular
    ranges = sorted(v if isinstance(v, tuple) else (v, v) for _, v in argument if v is not None)
    if "NEGATE" not in kinds:
        return tuple(ranges)
    gaps, start = [], 0
    for low, high in [*ranges, (_LAST_CODE + 1, _LAST_CODE + 1)]:
        if low > start:
            gaps.append((start, low - 1))
        start = max(start, high + 1)
    return tuple(gaps)
