"""Splits a schema file or a migration into its commands, as psql does."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from skillc.core.sql import tokens

_DEPTH = {"(": 1, ")": -1}
_BLOCK_DEPTH = {"begin": 1, "case": 1, "end": -1}
_WITH_BLOCKS = frozenset({"function", "procedure", "trigger"})


@dataclass(frozen=True)
class Script:
    name: str
    """The file's path in the project."""
    text: str

    def position(self, offset: int) -> tuple[int, int]:
        """The line and the column."""
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer("\n", self.text))]


@dataclass(eq=False)
class Command:
    script: Script
    words: list[str] = field(default_factory=list)
    """The tokens. A quoted one is as it was written, and the others are in lower case."""
    spans: list[tuple[int, int]] = field(default_factory=list)

    @property
    def source(self) -> str:
        return self.script.text[self.spans[0][0] : self.spans[-1][1]]

    @property
    def place(self) -> str:
        return f"{self.script.name}, line {self.script.position(self.spans[0][0])[0]}"

    @cached_property
    def text(self) -> str:
        return self.excerpt(0, len(self.words))

    def excerpt(self, first: int, stop: int) -> str:
        """These tokens as they were written, without comments and with single spaces."""
        parts, previous = [], len(self.script.text)
        for start, end in self.spans[first:stop]:
            parts.append(" " * (previous < start) + self.script.text[start:end])
            previous = end
        return "".join(parts)


def commands(script: Script) -> Iterator[Command]:
    """A line for psql itself, such as `\\restrict`, is a command whose first word is `\\`."""
    command, depth, line_end = Command(script), 0, None
    for token, _ in tokens(script.text):
        if token["space"]:
            continue
        word, words = token[0], command.words
        if line_end is not None and token.start() >= line_end:
            yield command
            command, depth, line_end = Command(script), 0, None
            words = command.words
        if word == ";" and depth <= 0:
            if words:
                yield command
            command, depth, line_end = Command(script), 0, None
        elif word[0] in "'\"" and words and _continues(command, token):
            words[-1] += word
            command.spans[-1] = command.spans[-1][0], token.end()
        else:
            if word == "\\" and not words:
                line_end = (script.text + "\n").index("\n", token.start())
            word = word if word[-1] in "'\"$" else word.lower()
            depth += _DEPTH.get(word) or (word in _BLOCK_DEPTH and _block_step(words, word, depth))
            words.append(word)
            command.spans.append(token.span())
    if command.words:
        yield command


def _continues(command: Command, token: re.Match[str]) -> bool:
    """Whether the token follows a doubled quote, and so belongs to the one before it."""
    return command.spans[-1][1] == token.start() and command.words[-1][-1] == token[0][0]


def _block_step(words: list[str], word: str, depth: int) -> int:
    """BEGIN ATOMIC and SQLite's triggers have semicolons inside."""
    if words[:1] != ["create"] or _WITH_BLOCKS.isdisjoint(words[1:4]) or words[-1] == ".":
        return 0
    return _BLOCK_DEPTH[word] if bool(depth) != (word == "begin") else 0
