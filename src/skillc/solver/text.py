"""Plausible strings for a format, a pattern or a property's name. Check the result."""

import base64
import math
import re
from collections.abc import Callable, Sequence
from random import Random
from uuid import UUID

from skillc.names import snake_case
from skillc.solver.matching import MAX_TEXT_LENGTH, matching_text, shortest_match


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


def plausible_text(
    patterns: Sequence[str],
    formats: Sequence[str],
    sizes: tuple[int, float],
    name: str,
    rng: Random,
    attempt: int,
) -> str:
    """Later attempts trade plausibility for variety."""
    minimum, maximum = min(sizes[0], MAX_TEXT_LENGTH), sizes[1]
    patterns = [each for each in patterns if shortest_match(each) <= MAX_TEXT_LENGTH]
    form = next((each for each in formats if each in _FORMATS), "")
    if patterns and attempt % 4 and not (form and attempt % 2 == 0):
        source = rng.choice(patterns)
        size = int(min(maximum, max(minimum, shortest_match(source)) + rng.randint(0, 4 + attempt)))
        if len(patterns) > 1 and attempt % 3 == 0:
            ordered = sorted(patterns, key=lambda each: (each[:1] != "^", each[-1:] == "$"))
            found = "".join(matching_text(each, rng, 0) for each in ordered)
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
