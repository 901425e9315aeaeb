"""ECMA-262 regular expressions: parsed once, and matched in bounded time.

jsonschema-rs reads `.`, `\\b` and, beside a look-around, `\\d` differently from ECMA-262, and its
backtracking engine has no time limit. So each pattern is rewritten with explicit character sets.
It then runs on Rust's linear-time engine if it can, and otherwise on `regex` with a timeout.
"""

import math
import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, TypeAlias

import jsonschema_rs

if TYPE_CHECKING:
    import regex

Ranges: TypeAlias = tuple[tuple[int, int], ...]
"""Code points, each range with its first and its last."""

MAX_CODE_POINT = 0x10FFFF
_MAX_UNROLLED_SIZE = 100_000

_CLASSES: dict[str, Ranges] = {
    "d": ((0x30, 0x39),),
    "w": ((0x30, 0x39), (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A)),
    "s": (
        *((0x09, 0x0D), (0x2000, 0x200A), (0x2028, 0x2029)),
        *((code, code) for code in (0x20, 0xA0, 0x1680, 0x202F, 0x205F, 0x3000, 0xFEFF)),
    ),
}
_SHORTHANDS = {
    ".": r"[^\n\r\u2028\u2029]",
    r"\b": r"(?:(?<=\w)(?!\w)|(?<!\w)(?=\w))",
    r"\B": r"(?:(?<=\w)(?=\w)|(?<!\w)(?!\w))",
    # Not ECMA-262, but common in specs that were written for other engines.
    r"\A": "^",
    r"\z": "$",
    r"\Z": "$",
}
_CONTROLS = {"t": "\t", "n": "\n", "v": "\v", "f": "\f", "r": "\r", "0": "\0", "b": "\b"}
_COUNTS = {"*": "{0,}", "+": "{1,}", "?": "{0,1}"}
_ESCAPE = (
    r"\\(?:u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}"
    r"|u\{[0-9a-fA-F]{1,6}\}|x[0-9a-fA-F]{2}|c[A-Za-z]|[pP]\{[\w=]+\}|.)"
)
_SET_MEMBER = re.compile(rf"{_ESCAPE}|.", re.DOTALL)
_TOKEN = re.compile(
    r"(?P<set>\[(?:\\.|[^\]\\])*\])|(?P<backreference>\\[1-9][0-9]*|\\k<\w+>)"
    r"|(?P<flags>\(\?[A-Za-z0-9]+\))|(?P<group>\((?:\?P?<\w+>|\?<?[=!]|\?i?:)?)"
    r"|(?P<repeat>(?P<count>[*+?]|\{[0-9]+(?:,[0-9]*)?\})(?P<mode>[?+]?))"
    rf"|{_ESCAPE}|.",
    re.DOTALL,
)


class PatternError(ValueError):
    pass


@dataclass(frozen=True)
class CharacterSet:
    ranges: Ranges
    properties: tuple[str, ...] = ()
    r"""Such as `\p{Letter}`."""
    negated: bool = False

    def __str__(self) -> str:
        members = (
            literal(chr(first)) + ("" if first == last else f"-{literal(chr(last))}")
            for first, last in self.ranges
        )
        return f"[{'^' * self.negated}{''.join([*members, *self.properties])}]"


@dataclass(frozen=True)
class Anchor:
    is_start: bool

    def __str__(self) -> str:
        return "^" if self.is_start else r"\z"


@dataclass(frozen=True)
class Backreference:
    group: str
    """Its number or its name."""

    def __str__(self) -> str:
        # A group that took no part matches the empty string in ECMA-262.
        return rf"(?({self.group})\g<{self.group}>)"


@dataclass(frozen=True)
class Flags:
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, eq=False)
class Group:
    opening: str
    """Such as `(`, `(?:` or `(?=`. It is empty for the whole pattern."""
    branches: list[list["Element"]]
    labels: tuple[str, ...] = ()
    """The number and the name by which a backreference can refer to it."""

    @property
    def is_lookaround(self) -> bool:
        return self.opening.endswith(("=", "!"))

    def __str__(self) -> str:
        inside = "|".join("".join(map(str, branch)) for branch in self.branches)
        return f"{self.opening}{inside})" if self.opening else inside


@dataclass(frozen=True, eq=False)
class Repeat:
    element: "Element"
    minimum: int
    maximum: float
    mode: str
    """`?` for lazy and `+` for possessive."""

    def __str__(self) -> str:
        maximum = "" if self.maximum == math.inf else self.maximum
        return f"{self.element}{{{self.minimum},{maximum}}}{self.mode}"


Element: TypeAlias = CharacterSet | Anchor | Backreference | Flags | Group | Repeat


class TimeBudget:
    """The time left for backtracking while one value is validated."""

    def __init__(self, seconds: float) -> None:
        self.left = seconds


class Pattern:
    def __init__(self, tree: Element) -> None:
        self.tree = tree
        self.rewritten = str(tree)
        """The pattern in a syntax that both engines read the same way."""

    @cached_property
    def is_linear(self) -> bool:
        """Whether Rust's linear-time engine can run it."""
        options = jsonschema_rs.RegexOptions()
        try:
            jsonschema_rs.Draft202012Validator({"pattern": self.rewritten}, pattern_options=options)
        except ValueError:
            return False
        return True

    def search(self, text: str, budget: TimeBudget) -> bool:
        """Whether the text matches. Also returns False once the budget is used up."""
        if budget.left <= 0:
            return False
        compiled, started = self._compiled, time.thread_time()
        try:
            return compiled.search(text, timeout=budget.left) is not None
        except TimeoutError:
            budget.left = 0
            return False
        finally:
            budget.left -= time.thread_time() - started

    @cached_property
    def _compiled(self) -> "regex.Pattern[str]":
        import regex

        try:
            return regex.compile(self.rewritten.replace(r"\z", r"\Z"))
        except (regex.error, OverflowError, RecursionError) as error:
            raise PatternError(getattr(error, "msg", "it is too large")) from None


@lru_cache(maxsize=4096)
def compile_pattern(source: str) -> Pattern:
    """Raises PatternError if `source` is not a valid regular expression."""
    try:
        pattern = Pattern(_parse(source))
        if not pattern.is_linear:
            if _unrolled_size(pattern.tree) > _MAX_UNROLLED_SIZE:
                raise PatternError("its counts are too large; use minLength and maxLength")
            pattern.search("", TimeBudget(1))
    except RecursionError:
        raise PatternError("it is too large") from None
    return pattern


def elements(element: Element) -> Iterator[Element]:
    """Yields the element and all elements nested in it."""
    yield element
    if isinstance(element, Repeat):
        yield from elements(element.element)
    for branch in element.branches if isinstance(element, Group) else ():
        for inner in branch:
            yield from elements(inner)


def literal(text: str) -> str:
    """A pattern that matches this text, on either engine."""

    def escaped(character: str) -> str:
        if not character.isascii():
            return rf"\U{ord(character):08X}"
        return character if character.isalnum() else rf"\x{ord(character):02X}"

    return "".join(map(escaped, text))


def complement(ranges: Iterable[tuple[int, int]]) -> Ranges:
    gaps, start = [], 0
    for first, last in [*sorted(ranges), (MAX_CODE_POINT + 1, MAX_CODE_POINT + 1)]:
        if first > start:
            gaps.append((start, first - 1))
        start = max(start, last + 1)
    return tuple(gaps)


def _parse(source: str) -> Group:
    open_groups, captures = [Group("", [[]])], 0
    for match in _TOKEN.finditer(source):
        token, sequence = match[0], open_groups[-1].branches[-1]
        if match["group"]:
            name = token.partition("<")[2][:-1] if token.endswith(">") else ""
            labels = (str(captures := captures + 1), name) if name or token == "(" else ()
            open_groups.append(Group(f"(?P<{name}>" if name else token, [[]], labels))
            sequence.append(open_groups[-1])
        elif token == ")":
            if not open_groups.pop().opening:
                raise PatternError("a ) closes no group")
        elif token == "|":
            open_groups[-1].branches.append([])
        elif match["repeat"]:
            if not sequence:
                raise PatternError("nothing to repeat")
            sequence.append(_repeat(sequence.pop(), match["count"], match["mode"]))
        else:
            sequence.append(_atom(token, match.lastgroup))
    if len(open_groups) > 1:
        raise PatternError("a ( is never closed")
    return open_groups[0]


def _repeat(element: Element, count: str, mode: str) -> Repeat:
    first, comma, last = _COUNTS.get(count, count)[1:-1].partition(",")
    # `int` rejects thousands of digits. Twelve are already more than either engine accepts.
    minimum, maximum = (int(digits.lstrip("0")[:12] or 0) for digits in (first, last))
    return Repeat(element, minimum, maximum if last else math.inf if comma else minimum, mode)


def _atom(token: str, kind: str | None) -> Element:
    match kind:
        case "set":
            return _character_set(token[1:-1])
        case "backreference":
            return Backreference(token[3:-1] if token[1] == "k" else token[1:])
        case "flags":
            return Flags(token)
    if token in ("[", "\\"):
        raise PatternError("a [ is never closed" if token == "[" else "it ends in a backslash")
    if token in ("^", "$"):
        return Anchor(is_start=token == "^")
    if token in _SHORTHANDS:
        return _parse(_SHORTHANDS[token]).branches[0][0]
    return _class(token) or CharacterSet(((_code_point(token),) * 2,))


def _character_set(inside: str) -> CharacterSet:
    negated = inside.startswith("^")
    tokens = _SET_MEMBER.findall(inside[negated:])[::-1]
    if not tokens:
        return CharacterSet(((0, MAX_CODE_POINT),), negated=not negated)
    ranges: list[tuple[int, int]] = []
    properties: list[str] = []
    while tokens:
        first = last = tokens.pop()
        if members := _class(first):
            ranges += members.ranges
            properties += members.properties
            continue
        if len(tokens) >= 2 and tokens[-1] == "-" and not _class(tokens[-2]):
            _, last = tokens.pop(), tokens.pop()
        ranges.append((_code_point(first), _code_point(last)))
    return CharacterSet(tuple(ranges), tuple(properties), negated)


def _class(token: str) -> CharacterSet | None:
    if token.startswith((r"\p{", r"\P{")):
        return CharacterSet((), (token,))
    if token.startswith("\\") and (ranges := _CLASSES.get(token[1:].lower())):
        return CharacterSet(ranges if token.islower() else complement(ranges))
    return None


def _code_point(token: str) -> int:
    if len(token) <= 2:
        return ord(_CONTROLS.get(token[1:], token[-1]))
    if token[1] == "c":
        return ord(token[2]) % 32
    if token.count("\\") == 2:
        return ord(bytes.fromhex(token.replace("\\u", "")).decode("utf-16-be"))
    code = int(token[2:].strip("{}"), 16)
    if code > MAX_CODE_POINT:
        raise PatternError(f"{token} is not a character")
    return code


def _unrolled_size(element: Element) -> int:
    """`regex` copies a repeated element as often as its minimum says."""
    if isinstance(element, Repeat):
        return _unrolled_size(element.element) * max(1, element.minimum)
    if isinstance(element, Group):
        return sum(_unrolled_size(inner) for branch in element.branches for inner in branch)
    return 1
