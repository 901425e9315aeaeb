"""Plausible strings and numbers within a shape's bounds."""

import base64
import math
import re
from collections.abc import Callable
from decimal import Decimal, localcontext
from fractions import Fraction
from random import Random
from uuid import UUID

from skillc.jsonvalue import DEFAULT_DIGITS, Json, exact_number
from skillc.names import snake_case
from skillc.samples.matching import MAX_TEXT_LENGTH, matching_text, shortest_match
from skillc.samples.shapes import Shape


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
_SHORTEST = {"email": "a@b.example", "uri": "a:b", "hostname": "example", "byte": ""}


def text(shape: Shape, name: str, rng: Random, attempt: int, length: int | None = None) -> str:
    """Later attempts trade plausibility for variety."""
    least, most = shape.sizes("Length") if length is None else (length, length)
    least = min(least, MAX_TEXT_LENGTH)
    patterns = [each for each in shape.stated("pattern") if shortest_match(each) <= MAX_TEXT_LENGTH]
    form = next((each for each in shape.stated("format") if each in _FORMATS), "")
    if patterns and attempt % 4 and not (form and attempt % 2 == 0):
        source = rng.choice(patterns)
        size = int(min(most, max(least, shortest_match(source)) + rng.randint(0, 4 + attempt)))
        if len(patterns) > 1 and attempt % 3 == 0:
            ordered = sorted(patterns, key=lambda each: (each[:1] != "^", each[-1:] == "$"))
            found = "".join(matching_text(each, rng, 0) for each in ordered)
        else:
            found = matching_text(source, rng, size, plain=attempt < 6)
        return found.ljust(least, "x") if attempt % 2 else found.rjust(least, "x")
    if form:
        return _resized(_FORMATS[form](rng), form, least, most)
    words = snake_case(name, "text").strip("_").split("_")
    if attempt == 0 and words[-1] in _BY_LAST_WORD:
        return _BY_LAST_WORD[words[-1]](rng)
    label = "-".join(filter(str.isascii, words)) or "text"
    found = f"{label}-{rng.randint(1, 999)}".ljust(least, "x")
    if len(found) > most or attempt > 8:
        size = int(min(most, max(least, rng.randint(attempt < 12, 8))))
        return "".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=size))
    return found


def _resized(found: str, form: str, least: int, most: float) -> str:
    if least <= len(found) <= most:
        return found
    if form == "byte":
        return "QUJD" * (math.ceil(least / 4) or int(most >= 4))
    found = _SHORTEST.get(form, found) if len(found) > most else found
    missing = max(0, least - len(found))
    if form in ("email", "idn-email", "hostname", "idn-hostname"):
        # A label of a host name has at most 63 characters.
        padding = re.sub("x(x{49})", r".\1", "x" * missing)
        return re.sub("(?=[.]?example)", padding, found, count=1)
    if form in ("time", "date-time") and missing:
        return f"{found[:-1]}.{'0' * max(1, missing - 1)}Z"
    return found + "x" * missing


def step_of(shape: Shape, whole: bool) -> Fraction | None:
    """The least number that every valid one is a multiple of."""
    steps = shape.bounds("multipleOf") + [Fraction(1)] * whole
    if not steps:
        return None
    numerator = math.lcm(*(each.numerator for each in steps))
    return Fraction(numerator, math.gcd(*(each.denominator for each in steps)))


def number(shape: Shape, whole: bool, rng: Random, attempt: int) -> Json:
    step = step_of(shape, whole)
    grid = step or Fraction(1, 4)
    low, high = _multiples_within(shape, grid)
    while step is None and low > high and grid > Fraction(1, 10**40):
        grid = Fraction(1, 10 ** len(str(grid.denominator)))
        low, high = _multiples_within(shape, grid)
    reach = max(10, int(100 / grid)) * (1 + attempt)
    first = 1 if attempt < 4 else -reach
    first = int(max(low, min(first, high - reach)) if high < first or low > first else first)
    return as_number(rng.randint(first, int(max(first, min(high, first + 2 * reach)))) * grid)


def _multiples_within(shape: Shape, grid: Fraction) -> tuple[float, float]:
    lows = [math.ceil(each / grid) for each in shape.bounds("minimum")]
    lows += (math.floor(each / grid) + 1 for each in shape.bounds("exclusiveMinimum"))
    highs = [math.floor(each / grid) for each in shape.bounds("maximum")]
    highs += (math.ceil(each / grid) - 1 for each in shape.bounds("exclusiveMaximum"))
    return max(lows, default=-math.inf), min(highs, default=math.inf)


def as_number(exact: Fraction) -> Json:
    """The plain JSON value of a fraction that has a finite decimal spelling."""
    if exact.denominator == 1:
        return exact.numerator
    with localcontext(prec=DEFAULT_DIGITS):
        spelled = f"{Decimal(exact.numerator) / exact.denominator:f}"
    return exact_number(spelled, digits=len(spelled))
