"""Plausible strings for a format, a pattern or a property's name. The caller validates them."""

import base64
import math
import re
import string
from collections.abc import Callable, Sequence
from functools import lru_cache
from random import Random
from uuid import UUID

from skillc.core.names import snake_case
from skillc.core.schema.patterns import (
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

_SHORTEST = {"email": "a@b.example", "uri": "a:b", "hostname": "example", "byte": ""}
MAX_TEXT_LENGTH = 200_000
_PLAIN = string.ascii_letters + string.digits
_RARE = string.punctuation + " \t\näÄßéλΩжЖאب中あア한٣€😀"
_MAX_PREFERRED_SET = 70


def _date(rng: Random) -> str:
    return f"2026-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"


def _time(rng: Random) -> str:
    return f"{rng.randint(8, 17):02}:{rng.randrange(0, 60, 5):02}:00Z"


def _numbered(template: str) -> Callable[[Random], str]:
    return lambda rng: template.replace("#", str(rng.randint(1, 250)))


# Hosts and addresses are the ones that are reserved for documentation.
_FORMATS: dict[str, Callable[[Random], str]] = {
    "date": _date,
    "time": _time,
    "date-time": lambda rng: f"{_date(rng)}T{_time(rng)}",
    "duration": _numbered("PT#M"),
    "uuid": lambda rng: str(UUID(int=rng.getrandbits(128), version=4)),
    "byte": lambda rng: base64.b64encode(rng.randbytes(9)).decode(),
    "ipv4": _numbered("192.0.2.#"),
    "ipv6": _numbered("2001:db8::#"),
    "json-pointer": _numbered("/items/#"),
    "relative-json-pointer": _numbered("0/items/#"),
    "regex": _numbered("^item-#$"),
    "decimal": _numbered("#.50"),
    **dict.fromkeys(("email", "idn-email"), _numbered("user#@example.com")),
    **dict.fromkeys(("hostname", "idn-hostname"), _numbered("host#.example.com")),
    **dict.fromkeys(
        ("uri", "url", "iri", "uri-reference", "iri-reference", "uri-template"),
        _numbered("https://example.com/#"),
    ),
}
_BY_LAST_WORD = _FORMATS | {
    "at": _FORMATS["date-time"],
    "timestamp": _FORMATS["date-time"],
    "host": _FORMATS["hostname"],
    "id": lambda rng: f"{rng.getrandbits(48):012x}",
    "country": lambda rng: rng.choice(("DE", "AT", "CH")),
    "currency": lambda rng: rng.choice(("EUR", "CHF", "USD")),
    "city": lambda rng: rng.choice(("Berlin", "Vienna", "Zurich")),
    "language": lambda rng: rng.choice(("de", "en", "fr")),
}


def plausible_text(
    patterns: Sequence[str],
    formats: Sequence[str],
    sizes: tuple[int, float],
    name: str,
    rng: Random,
    attempt: int,
) -> str:
    """The higher `attempt` is, the more varied and the less realistic the text."""
    minimum, maximum = min(sizes[0], MAX_TEXT_LENGTH), sizes[1]
    patterns = [pattern for pattern in patterns if shortest_match(pattern) <= MAX_TEXT_LENGTH]
    form = next((candidate for candidate in formats if candidate in _FORMATS), "")
    if patterns and attempt % 4 and not (form and attempt % 2 == 0):
        source = rng.choice(patterns)
        size = int(min(maximum, max(minimum, shortest_match(source)) + rng.randint(0, 4 + attempt)))
        if len(patterns) > 1 and attempt % 3 == 0:
            ordered = sorted(
                patterns, key=lambda pattern: (pattern[:1] != "^", pattern[-1:] == "$")
            )
            found = "".join(matching_text(pattern, rng, 0) for pattern in ordered)
        else:
            found = matching_text(source, rng, size, plain=attempt < 6)
        return found.ljust(minimum, "x") if attempt % 2 else found.rjust(minimum, "x")
    if form:
        return _resized(_FORMATS[form](rng), form, minimum, maximum)
    words = snake_case(name, "text").strip("_").split("_")
    if attempt == 0 and words[-1] in _BY_LAST_WORD:
        return _BY_LAST_WORD[words[-1]](rng)
    label = "-".join(filter(str.isascii, words)) or "text"
    found = f"{label}-{rng.randint(1, 999)}".ljust(minimum, "x")
    if len(found) > maximum or attempt > 8:
        size = int(min(maximum, max(minimum, rng.randint(attempt < 12, 8))))
        return "".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=size))
    return found


def _resized(found: str, form: str, minimum: int, maximum: float) -> str:
    if minimum <= len(found) <= maximum:
        return found
    if form == "byte":
        return "QUJD" * (math.ceil(minimum / 4) or int(maximum >= 4))
    found = _SHORTEST.get(form, found) if len(found) > maximum else found
    missing = max(0, minimum - len(found))
    if form in ("email", "idn-email", "hostname", "idn-hostname"):
        # A label of a host name has at most 63 characters.
        padding = re.sub("x(x{49})", r".\1", "x" * missing)
        return re.sub("(?=[.]?example)", padding, found, count=1)
    if form in ("time", "date-time") and missing:
        return f"{found[:-1]}.{'0' * max(1, missing - 1)}Z"
    return found + "x" * missing


def matching_text(source: str, rng: Random, length: int, *, plain: bool = True) -> str:
    """A matching text as close to `length` as possible. `plain` prefers letters and digits."""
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
        self._lookaround_sets = [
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
        if (
            self._lookaround_sets
            and len(asked := self._rng.choice(self._lookaround_sets)) < _MAX_PREFERRED_SET
        ):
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
