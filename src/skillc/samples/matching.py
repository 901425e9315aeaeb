"""Text that is likely to match a pattern. Look-arounds only steer it, so it must be checked."""

import math
import re
import string
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from random import Random

from skillc.schema.patterns import Clock, Pattern, compile_pattern

MAX_TEXT_LENGTH = 200_000

_TOKEN = re.compile(
    r"\[[^\]]*\]|\(\?\(\w+\)\\g<\w+>\)|\(\?i\)|\((?:\?(?:P<\w+>|<?[=!]|i?:))?"
    r"|(?:[*+?]|\{\d+(?:,\d*)?\})[?+]?|\\x\w{2}|\\U\w{8}|\\z|."
)
_CODE = re.compile(r"\\x(\w{2})|\\U(\w{8})")
_PLAIN = string.ascii_letters + string.digits
_RARE = string.punctuation + " \t\näÄßéλΩжЖאب中あア한٣€😀"
_REPEATS = {"*": (0, math.inf), "+": (1, math.inf), "?": (0, 1)}


@dataclass(eq=False)
class _Piece:
    """A set of characters, a group of alternatives or a back-reference, and how often it comes."""

    characters: str = ""
    branches: list[list["_Piece"]] = field(default_factory=list)
    labels: tuple[str, ...] = ()
    copy_of: str = ""
    least: int = 1
    most: float = 1

    @cached_property
    def once(self) -> tuple[int, float]:
        if not self.branches:
            return (1, 1) if self.characters else (0, 0)
        spans = list(map(_span, self.branches))
        return min(low for low, _ in spans), max(high for _, high in spans)

    @cached_property
    def span(self) -> tuple[int, float]:
        low, high = self.once
        return low * self.least, high * self.most if high and self.most else 0


def _span(pieces: list[_Piece]) -> tuple[int, float]:
    return sum(each.span[0] for each in pieces), sum(each.span[1] for each in pieces)


class _Parsed:
    def __init__(self, source: str) -> None:
        self.wanted: list[str] = []
        """Sets of characters that a look-around asks for."""
        self._groups = 0
        tokens = iter(_TOKEN.findall(compile_pattern(source).spelled_out))
        self.root = _Piece(branches=self._branches(tokens, wanted=False))

    def _branches(self, tokens: Iterator[str], wanted: bool) -> list[list[_Piece]]:
        branches: list[list[_Piece]] = [[]]
        for token in tokens:
            if token == ")":
                break
            if token == "|":
                branches.append([])
            elif token[0] not in "*+?{":
                branches[-1].append(self._piece(token, tokens, wanted))
            elif branches[-1]:
                branches[-1][-1].least, branches[-1][-1].most = _repeats(token)
        return branches

    def _piece(self, token: str, tokens: Iterator[str], wanted: bool) -> _Piece:
        if token in ("^", r"\z", "(?i)"):
            return _Piece()
        if token.startswith("(?("):
            return _Piece(copy_of=token[3 : token.index(")")])
        if token[0] != "(":
            characters = _members(token)
            self.wanted += [characters] * wanted
            return _Piece(characters)
        if token[-1] in "=!":
            self._branches(tokens, wanted=token[-1] == "=")
            return _Piece()
        labels: tuple[str, ...] = ()
        if token[-1] != ":":
            self._groups += 1
            labels = str(self._groups), token[4:-1] or str(self._groups)
        return _Piece(branches=self._branches(tokens, wanted), labels=labels)


def _repeats(token: str) -> tuple[int, float]:
    if token[0] in _REPEATS:
        return _REPEATS[token[0]]
    least, comma, most = token.strip("{}?+").partition(",")
    return int(least), int(most) if most else math.inf if comma else int(least)


def _members(token: str) -> str:
    named = "".join(chr(int(short or long, 16)) for short, long in _CODE.findall(token))
    if token[0] != "[":
        return named or token
    one, clock = Pattern(token, linear=False), Clock(1)
    known = dict.fromkeys(_PLAIN + _RARE + named)
    return "".join(c for c in known if not "\ud800" <= c <= "\udfff" and one.search(c, clock))


_parse = lru_cache(maxsize=1024)(_Parsed)


def matching_text(source: str, rng: Random, length: int, *, plain: bool = True) -> str:
    """As near to `length` as the pattern allows. `plain` keeps to letters and digits if it can."""
    parsed = _parse(source)
    captured: dict[str, str] = {}

    if parsed.root.span[0] > MAX_TEXT_LENGTH:
        return ""

    def character(members: str) -> str:
        pools = [[c for c in members if c in _PLAIN]] if plain or rng.random() < 0.7 else []
        if parsed.wanted:
            asked = rng.choice(parsed.wanted)
            pools.insert(0, [c for c in members if c in asked] if len(asked) < 70 else [])
        return rng.choice(next(filter(None, pools), list(members)))

    def once(piece: _Piece, size: int) -> str:
        if piece.characters:
            return character(piece.characters)
        if not piece.branches:
            return captured.get(piece.copy_of, "")
        fitting = [each for each in piece.branches if _span(each)[0] <= size <= _span(each)[1]]
        text = sequence(rng.choice(fitting or piece.branches), size)
        captured.update(dict.fromkeys(piece.labels, text))
        return text

    def repeated(piece: _Piece, size: int) -> str:
        low, high = piece.once
        fewest = max(piece.least, math.ceil(size / high) if high else 0, size > 0)
        most = size // low if low else fewest
        count = int(min(piece.most, rng.randint(fewest, max(fewest, min(most, fewest + 2)))))
        text = ""
        for left in range(count, 0, -1):
            text += once(piece, (size - len(text)) // left)
        return text

    def sequence(pieces: list[_Piece], size: int) -> str:
        text = ""
        for index, piece in enumerate(pieces):
            (low, high), (rest_low, rest_high) = piece.span, _span(pieces[index + 1 :])
            left = size - len(text)
            most = int(max(low, min(high, left - rest_low)))
            text += repeated(piece, rng.randint(int(min(most, max(low, left - rest_high))), most))
        return text

    return once(parsed.root, length)


def shortest_match(source: str) -> int:
    return _parse(source).root.span[0]
