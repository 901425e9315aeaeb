"""Small changes to the text of a spec that leave its comments and its layout as they are."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

from skillc.spec.source import Source


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class Editor:
    def __init__(self, source: Source) -> None:
        self._source, self._text = source, source.text
        self._line_starts = [0, *accumulate(len(line) + 1 for line in source.text.split("\n"))]
        self._edits: set[Edit] = set()

    def replace(self, steps: Iterable[str], pattern: str, new: str) -> None:
        """Replaces the first match in the value that the steps lead to."""
        colon = self._text.find(":", self._offset(steps))
        if match := re.compile(pattern).search(self._text, colon):
            self._edits.add(Edit(*match.span(), new))

    def insert(self, steps: tuple[str, ...], block: str, flow: str, after: str = "") -> None:
        """Adds a member, given in both of YAML's styles, to a map: first, or `after` a scalar."""
        _, members = self._source.find(steps)
        own = self._offset(steps)
        if not members:
            opening = self._text.find("{", own) + 1
            self._edits.add(Edit(opening, opening, flow))
            return
        offsets = {key: self._offset((*steps, key)) for key in members}
        # Members that were merged in stand elsewhere, at their anchor.
        first = min((each for each in offsets.values() if each >= own), default=own)
        line_start = self._line_starts[bisect_right(self._line_starts, first) - 1]
        indent = self._text[line_start:first]
        if "{" in re.sub(r"#.*", "", self._text[own:first]):
            self._edits.add(Edit(first, first, flow + (", " if indent.strip() else f",\n{indent}")))
            return
        if after and (line_end := self._text.find("\n", offsets[after])) >= 0:
            line_start = line_end + 1
        lines = "".join(f"{indent}{line}\n" for line in block.splitlines())
        self._edits.add(Edit(line_start, line_start, lines))

    def result(self) -> str:
        pieces, done = [], 0
        for start, end, text in sorted(self._edits):
            pieces += [self._text[done:start], text]
            done = end
        return "".join(pieces) + self._text[done:]

    def _offset(self, steps: Iterable[str]) -> int:
        (line, column), _ = self._source.find(steps)
        return self._line_starts[line - 1] + column - 1
