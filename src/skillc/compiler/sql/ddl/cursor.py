"""Steps through the words of a command."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress

from skillc.core.sql_script import Command, Script, commands

_DEPTH = {"(": 1, "[": 1, ")": -1, "]": -1}
_STRING = re.compile(r"[eE]?'(.*)'|(\$\w*\$)(.*)\2", re.DOTALL)
_MODIFIERS = frozenset(
    {"or", "replace", "global", "local", "temp", "temporary", "unlogged", "unique", "recursive"}
    | {"materialized", "foreign", "constraint", "virtual", "trusted", "procedural"}
)

Written = tuple[str | None, str]
"""A name, and before it its schema if one was written."""


class SchemaError(Exception):
    def __init__(self, message: str, script: Script, offset: int, hint: str = "") -> None:
        self.message, self.script, self.offset, self.hint = message, script, offset, hint


def is_name(word: str) -> bool:
    return word[0] == '"' or ((word[0].isalpha() or word[0] == "_") and word[-1] != "'")


def unquoted(word: str) -> str:
    return word[1:-1].replace('""', '"') if word[0] == '"' else word


def string_value(word: str) -> str | None:
    """None for a word that is no string. Backslash escapes stay as they are."""
    found = _STRING.fullmatch(word) if word[-1] in "'$" else None
    return found and (found[3] if found[1] is None else found[1].replace("''", "'"))


def inner_commands(command: Command) -> Iterator[Command]:
    """Reads each string as SQL, as the body of a function is, and so too the strings in those."""
    words = command.words
    texts = [text for text in map(string_value, words) if text and "raise" not in words]
    if "execute" in words and "|" in words:  # A % stands for what is computed, as in format().
        joined = (word for word in words[words.index("execute") + 1 :] if word != "|")
        texts = ["".join(string_value(word) or "%" for word in joined)]
    for text in texts:
        for inner in commands(Script("", text)):
            yield inner
            with suppress(RecursionError):
                yield from inner_commands(inner)


class Cursor:
    def __init__(self, command: Command, at: int = 0, end: int | None = None) -> None:
        self.command, self.at = command, at
        self.end = len(command.words) if end is None else end

    @property
    def word(self) -> str:
        """The next word, or "" at the end."""
        return self.command.words[self.at] if self.at < self.end else ""

    @property
    def rest(self) -> list[str]:
        return self.command.words[self.at : self.end]

    @property
    def text(self) -> str:
        return self.command.excerpt(self.at, self.end)

    def copy(self) -> "Cursor":
        return Cursor(self.command, self.at, self.end)

    def take(self, *words: str) -> bool:
        """Steps over these words if they come next."""
        stop = self.at + len(words)
        if stop > self.end or tuple(self.command.words[self.at : stop]) != words:
            return False
        self.at = stop
        return True

    def next(self) -> str:
        word = self.word
        self.at += bool(word)
        return word

    def kind(self) -> tuple[str, set[str]]:
        """After CREATE, ALTER or DROP: the kind of object, and the words before it."""
        modifiers = set()
        while self.word in _MODIFIERS:
            modifiers.add(self.next())
        return self.next(), modifiers

    def name(self) -> str:
        if not self.word or not is_name(self.word):
            raise self.unexpected("a name")
        return unquoted(self.next())

    def qualified(self) -> Written:
        schema, name = None, self.name()
        while self.take("."):
            schema, name = name, self.name()
        return schema, name

    def until(self, stops: Collection[str]) -> "Cursor":
        """Steps to the first of these words outside brackets, and returns what it stepped over."""
        start, depth, words = self.at, 0, self.command.words
        while self.at < self.end and (depth or words[self.at] not in stops):
            depth += _DEPTH.get(words[self.at], 0)
            self.at += 1
        return Cursor(self.command, start, self.at)

    def group(self) -> "Cursor":
        """Steps over a pair of brackets, and returns what is inside."""
        if not self.take("("):
            raise self.unexpected("(")
        inside = self.until((")",))
        if not self.take(")"):
            raise self.unexpected(")")
        return inside

    def items(self) -> Iterator["Cursor"]:
        """The rest, divided at its commas."""
        while self.word:
            yield self.until((",",))
            if self.take(",") and not self.word:
                raise self.unexpected("more after the comma")

    def unexpected(self, wanted: str) -> SchemaError:
        found = self.command.words[self.at : self.at + 1]
        return self.error(f"expected {wanted}" + (f", and found {found[0][:40]}" if found else ""))

    def error(self, message: str, hint: str = "") -> SchemaError:
        start, _ = self.command.spans[min(self.at, len(self.command.spans) - 1)]
        return SchemaError(message, self.command.script, start, hint)


def search_path(command: Command) -> list[str] | None:
    """The schemas that a command sets as the search path, for the session or for its function."""
    words = command.words
    if words[0] == "reset" and words[-1] in ("all", "search_path"):
        return ["public"]
    for at, word in enumerate(words[:-2]):
        if word in ("search_path", '"search_path"') and words[at + 1] in ("to", "="):
            listed = [words[at + 2]]
            while words[at + 3 : at + 4] == [","] and at + 4 < len(words):
                at += 2
                listed.append(words[at + 2])
            names = [string_value(one) or unquoted(one) for one in listed]
        elif word == "'search_path'" and words[at - 2] == "set_config":
            names = re.findall(r"[$\w]+", words[at + 2])
        else:
            continue
        return [one for one in names if one not in ("$user", "''", "default")] or ["public"]
    return None
