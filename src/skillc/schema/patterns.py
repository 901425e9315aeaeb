"""ECMA-262 patterns, with their own meaning and in bounded time.

jsonschema-rs reads `.`, `\\b` and, beside a look-around, `\\d` differently from ECMA-262, and its
backtracking engine has no time limit. So each pattern is spelled out. It then runs on Rust's
linear-time engine where it can, and otherwise on the `regex` module against a clock.
"""

import re
import time
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import jsonschema_rs

if TYPE_CHECKING:
    import regex

_ANY = r"\x00-\U0010FFFF"
_MAX_UNROLLED_SIZE = 100_000
_WORD = "0-9A-Za-z_"
_SETS = {
    "d": "0-9",
    "D": r"\x00-\x2F\x3A-\U0010FFFF",
    "w": _WORD,
    "W": r"\x00-\x2F\x3A-\x40\x5B-\x5E\x60\x7B-\U0010FFFF",
    "s": r"\x09-\x0D\x20\xA0\u1680\u2000-\u200A\u2028\u2029\u202F\u205F\u3000\uFEFF",
    "S": r"\x00-\x08\x0E-\x1F\x21-\x9F\xA1-\u167F\u1681-\u1FFF\u200B-\u2027\u202A-\u202E"
    r"\u2030-\u205E\u2060-\u2FFF\u3001-\uFEFE\uFF00-\U0010FFFF",
}
_OUTSIDE_SETS = {
    ".": r"[^\x0A\x0D\u2028\u2029]",
    r"\b": f"(?:(?<=[{_WORD}])(?![{_WORD}])|(?<![{_WORD}])(?=[{_WORD}]))",
    r"\B": f"(?:(?<=[{_WORD}])(?=[{_WORD}])|(?<![{_WORD}])(?![{_WORD}]))",
    "$": r"\z",
    # Not ECMA-262, but common in specs that were written for other engines.
    r"\A": "^",
    r"\z": r"\z",
    r"\Z": r"\z",
}
_CONTROLS = {"t": "\t", "n": "\n", "v": "\v", "f": "\f", "r": "\r", "0": "\0", "b": "\b"}
_ESCAPE = (
    r"\\(?:u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}"
    r"|u\{[0-9a-fA-F]{1,6}\}|x[0-9a-fA-F]{2}|c[A-Za-z]|[pP]\{[\w=]+\}|.)"
)
_SET_MEMBER = re.compile(rf"{_ESCAPE}|.", re.DOTALL)
_TOKEN = re.compile(
    r"(?P<set>\[(?:\\.|[^\]\\])*\])|(?P<backreference>\\[1-9][0-9]*|\\k<\w+>)"
    r"|(?P<named>\(\?P?<\w+>)|(?P<syntax>\(\?<?[=!]|\(\?i?:|\(\?i\)|\{[0-9]+(?:,[0-9]*)?\}|[()|*+?^])"
    rf"|{_ESCAPE}|.",
    re.DOTALL,
)


class PatternError(ValueError):
    pass


class Clock:
    """The time left for backtracking while one value is judged."""

    def __init__(self, seconds: float) -> None:
        self.left = seconds


@dataclass(frozen=True)
class Pattern:
    spelled_out: str
    linear: bool

    def search(self, text: str, clock: Clock) -> bool:
        """False, too, once the clock has run out."""
        if clock.left <= 0:
            return False
        compiled, started = self._compiled, time.thread_time()
        try:
            return compiled.search(text, timeout=clock.left) is not None
        except TimeoutError:
            clock.left = 0
            return False
        finally:
            clock.left -= time.thread_time() - started

    @cached_property
    def _compiled(self) -> "regex.Pattern[str]":
        import regex

        try:
            return regex.compile(self.spelled_out.replace(r"\z", r"\Z"))
        except (regex.error, OverflowError, RecursionError) as error:
            raise PatternError(getattr(error, "msg", "it is too large")) from None


@lru_cache(maxsize=4096)
def compile_pattern(source: str) -> Pattern:
    """Raises BadPattern for what is not a regular expression."""
    spelled_out = "".join(map(_spell_token, _TOKEN.finditer(source)))
    try:
        jsonschema_rs.Draft202012Validator(
            {"pattern": spelled_out}, pattern_options=jsonschema_rs.RegexOptions()
        )
    except ValueError:
        if _unrolled_size(source) > _MAX_UNROLLED_SIZE:
            raise PatternError("its counts are too large; use minLength and maxLength") from None
        pattern = Pattern(spelled_out, linear=False)
        pattern.search("", Clock(1))
        return pattern
    return Pattern(spelled_out, linear=True)


def literal(text: str) -> str:
    """A pattern that matches this text, on either engine."""
    return "".join(
        c
        if c.isascii() and c.isalnum()
        else rf"\x{ord(c):02X}"
        if c.isascii()
        else rf"\U{ord(c):08X}"
        for c in text
    )


def _unrolled_size(source: str) -> int:
    """`regex` copies what a count repeats, as often as its minimum says."""
    groups: list[list[int]] = [[]]
    for match in _TOKEN.finditer(source):
        token = match.group()
        if token.startswith("(") and not token.endswith(")"):
            groups.append([])
        elif token == ")" and len(groups) > 1:
            inside = sum(groups.pop())
            groups[-1].append(inside)
        elif match.lastgroup == "syntax" and token.startswith("{") and groups[-1]:
            groups[-1][-1] *= max(1, int(token[1:-1].partition(",")[0][:12]))
        else:
            groups[-1].append(1)
    return sum(map(sum, groups))


def _spell_token(match: re.Match[str]) -> str:
    token = match.group()
    match match.lastgroup:
        case "set":
            return _spell_set(token[1:-1])
        case "backreference":
            # A group that took no part matches the empty string in ECMA-262.
            group = token[3:-1] if token[1] == "k" else token[1:]
            return rf"(?({group})\g<{group}>)"
        case "named":
            return "(?P" + token[token.index("<") :]
        case "syntax":
            return token
    if token in ("[", "\\"):
        raise PatternError("a [ is never closed" if token == "[" else "it ends in a backslash")
    if token in _OUTSIDE_SETS:
        return _OUTSIDE_SETS[token]
    return f"[{members}]" if (members := _class_members(token)) else literal(_character(token))


def _spell_set(inside: str) -> str:
    negated = inside.startswith("^")
    tokens = _SET_MEMBER.findall(inside[negated:])
    if not tokens:
        return f"[{_ANY}]" if negated else f"[^{_ANY}]"
    spelled = []
    while tokens:
        first = tokens.pop(0)
        is_range = len(tokens) >= 2 and tokens[0] == "-"
        if is_range and not _class_members(first) and not _class_members(tokens[1]):
            spelled.append(f"{literal(_character(first))}-{literal(_character(tokens[1]))}")
            del tokens[:2]
        else:
            spelled.append(_class_members(first) or literal(_character(first)))
    return f"[{'^' * negated}{''.join(spelled)}]"


def _class_members(token: str) -> str | None:
    if token.startswith((r"\p{", r"\P{")):
        return token
    return _SETS.get(token[1:]) if token.startswith("\\") else None


def _character(token: str) -> str:
    if len(token) <= 2:
        return _CONTROLS.get(token[1:], token[-1])
    if token[1] == "c":
        return chr(ord(token[2]) % 32)
    if token.count("\\") == 2:
        return bytes.fromhex(token.replace("\\u", "")).decode("utf-16-be")
    code = int(token[2:].strip("{}"), 16)
    if code > 0x10FFFF:
        raise PatternError(f"{token} is not a character")
    return chr(code)
