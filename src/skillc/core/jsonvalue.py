"""Reads and writes JSON strictly, and keeps every number exact.

A plain JSON value is built from dict, list, str, bool, None, int, float and Decimal. A number is a
Decimal only where a float would change it.
"""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from decimal import Decimal
from enum import Enum
from functools import cache
from typing import Any, Final, TypeAlias
from urllib.parse import unquote

import msgspec

Json: TypeAlias = Any

DEFAULT_DEPTH = 100
DEFAULT_DIGITS = 1000
MAX_EXACT_FLOAT = 2.0**53

_ORDINARY_EXPONENT = 50
_MAX_LONG_NUMBERS = 1000
_exponents: ContextVar[int] = ContextVar("exponents")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_ALIKE = bytes.maketrans(b"123456789E{}", b"000000000e[]")
_NOT_IN_OUTLINE = bytes(set(range(256)).difference(b'0123456789.eE[]{}",:'))
# Two searches are quicker than one with alternatives, since each starts with fixed text.
_exponent_in = re.compile(rb"0e0+(?:[],]|\Z)").search
_third_decimal_in = re.compile(rb"\.000+(?:[],]|\Z)").search
_LONG_WHOLE_PART = b"0" * 12 + b"."
_encode = msgspec.json.Encoder(decimal_format="number").encode
_SURROGATE = re.compile("[\ud800-\udfff]")


class Absent(Enum):
    """No value at all, which differs from the JSON value null."""

    ABSENT = "absent"


ABSENT: Final = Absent.ABSENT


class MalformedJsonError(ValueError):
    """Invalid JSON. The message says what is wrong without quoting the input."""


def exact_number(text: str, digits: int = DEFAULT_DIGITS) -> float | Decimal:
    """Parses a number with a fraction or an exponent. It is a float if that loses nothing."""
    _, _, exponent = text.lower().partition("e")
    if len(text) > digits or abs(int(exponent or 0)) > digits:
        raise _too_long(digits)
    near, exact = float(text), Decimal(text)
    return near if abs(near) < MAX_EXACT_FLOAT and Decimal(repr(near)) == exact else exact


def as_decimal(number: float | Decimal) -> Decimal:
    """Converts a number. A float gives its shortest decimal form, not its binary value."""
    return Decimal(repr(number)) if isinstance(number, float) else Decimal(number)


def loads(data: bytes | str, *, depth: int = DEFAULT_DEPTH, digits: int = DEFAULT_DIGITS) -> Json:
    value = quick_loads(data, depth, digits)[0] if type(data) is bytes else ABSENT
    return strict_loads(data, depth, digits) if value is ABSENT else value


def quick_loads(data: bytes, depth: int, digits: int) -> tuple[Json, bool]:
    """Returns the value that `strict_loads` would, and what `has_short_numbers` would.

    The value is ABSENT for input that needs the strict parser, which reports any error.
    """
    outline = _outline(data)
    if not _is_within_limits(outline, depth, digits) or (b"\\" in data and b"\\u003" in data):
        return ABSENT, False
    is_short = _has_short_numbers(outline)
    try:
        if is_short:
            value = msgspec.json.decode(data)
        else:
            _exponents.set(0)
            value = _quick_decoder(digits)(data)
        # msgspec drops duplicate keys, which shows as a missing colon. Input that could hold an
        # escaped colon was ruled out above.
        is_whole = _encode(value).count(b":") == outline.count(b":")
    except (ValueError, RecursionError):
        return ABSENT, False
    return (value, is_short) if is_whole else (ABSENT, False)


def has_short_numbers(data: bytes) -> bool:
    """Whether all numbers in a JSON text are short. Text in a string can make it return False.

    A short number has no exponent. It is an integer, or has at most 11 digits before the point and
    two after it. Every JSON parser reads such numbers exactly.
    """
    return _has_short_numbers(_outline(data))


def strict_loads(data: bytes | str, depth: int, digits: int) -> Json:
    _exponents.set(0)
    try:
        text = data if isinstance(data, str) else data.decode().removeprefix("\ufeff")
        value = _decoder(digits).decode(text)
    except UnicodeDecodeError as error:
        raise MalformedJsonError(f"byte {error.start} is not UTF-8") from None
    except json.JSONDecodeError as error:
        raise MalformedJsonError(
            f"{error.msg} at line {error.lineno}, column {error.colno}"
        ) from None
    except RecursionError:
        raise _too_deep(depth) from None
    if text.count("[") + text.count("{") > depth or _SURROGATE_ESCAPE.search(text):
        ensure_plain(value, depth=depth, digits=digits)
    return value


def dumps(value: Json, *, indent: int | None = None) -> str:
    try:
        return _encoder(indent).encode(value)
    except TypeError:  # The standard encoder cannot write a Decimal as a number.
        return "".join(_pieces(value, indent, 0))


def encode(value: Json) -> bytes:
    """Returns compact JSON in UTF-8. The value must be known to be plain."""
    return _encode(value)


def ensure_plain(value: Json, *, depth: int = DEFAULT_DEPTH, digits: int = DEFAULT_DIGITS) -> None:
    """Raises MalformedJsonError for a Python value that `loads` could not have returned."""
    level, remaining = [value], depth
    while level:
        below: list[Json] = []
        for item in level:
            kind = type(item)
            if kind is str:
                if not item.isascii() and _SURROGATE.search(item):
                    raise MalformedJsonError("a string holds half of a surrogate pair")
            elif kind is dict or kind is list:
                if not remaining:
                    raise _too_deep(depth)
                below += item
                if kind is dict:
                    if not all(type(key) is str for key in item):
                        raise MalformedJsonError("an object has a key that is not a string")
                    below += item.values()
            elif item is not None and kind is not bool:
                _ensure_number(item, digits)
        level, remaining = below, remaining - 1


def descendants(value: Json) -> Iterator[Json]:
    """Yields the value and every value inside it."""
    pending = [value]
    while pending:
        item = pending.pop()
        yield item
        if isinstance(item, dict):
            pending += item.values()
        elif isinstance(item, list):
            pending += item


def json_type(value: Json) -> str:
    """The narrowest JSON Schema type of a value: 2.0 is an integer."""
    match value:
        case None:
            return "null"
        case bool():
            return "boolean"
        case int() | float() | Decimal():
            return "integer" if value == int(value) else "number"
        case str():
            return "string"
    return "array" if isinstance(value, list) else "object"


def pointer(*steps: str | int) -> str:
    """The JSON Pointer for these steps; append it to another pointer to go deeper."""
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in steps)


def split_pointer(reference: str) -> list[str]:
    """The steps of a JSON Pointer, or of a `#/...` reference."""
    path = unquote(reference[1:]) if reference.startswith("#") else reference
    return [step.replace("~1", "/").replace("~0", "~") for step in path.split("/")[1:]]


def lookup(document: Json, steps: Iterable[str | int]) -> Json:
    for step in steps:
        document = document[int(step) if isinstance(document, list) else step]
    return document


def _ensure_number(value: object, digits: int) -> None:
    if type(value) is int:
        too_long = value.bit_length() > digits and abs(value) >= 10**digits
    elif type(value) is float and math.isfinite(value):
        too_long = False
    elif type(value) is Decimal and value.is_finite():
        too_long = abs(value.adjusted()) > 2 * digits or len(value.as_tuple().digits) > digits
    elif type(value) in (float, Decimal):
        raise MalformedJsonError("NaN and infinity are not JSON")
    else:
        raise MalformedJsonError(f"a value of type {type(value).__name__} is not JSON")
    if too_long:
        raise _too_long(digits)


def is_within_limits(data: bytes, depth: int, digits: int) -> bool:
    """Checks depth and number length quickly, without checking the syntax.

    True is certain. False means that only parsing the document can tell.
    """
    if len(data) <= digits and data.count(b"[") + data.count(b"{") <= depth:
        return True
    return _is_within_limits(_outline(data), depth, digits)


def _outline(data: bytes) -> bytes:
    """Keeps only punctuation and digits, with every digit as 0 and every brace as a bracket."""
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    return data.translate(_ALIKE, _NOT_IN_OUTLINE)


def _has_short_numbers(outline: bytes) -> bool:
    return not (_third_decimal_in(outline) or _exponent_in(outline) or _LONG_WHOLE_PART in outline)


def _is_within_limits(outline: bytes, depth: int, digits: int) -> bool:
    if len(outline) > digits and b"0" * (digits + 1) in outline:
        return False
    if outline.count(b"[") - outline.count(b"],[") <= depth:  # Adjacent containers add no depth.
        return True
    brackets = outline.translate(None, b"0.e,:").replace(b'""', b"")
    if b'"' in brackets:
        brackets = b"".join(brackets.split(b'"')[::2])
    # Each pass removes the innermost level.
    while depth and len(brackets) > 2 * depth:
        shorter = brackets.replace(b"[]", b"")
        brackets, depth = shorter, depth - 1 if len(shorter) < len(brackets) else 0
    return len(brackets) <= 2 * depth


def _too_deep(depth: int) -> MalformedJsonError:
    return MalformedJsonError(f"values are nested more than {depth} levels deep")


def _too_long(digits: int) -> MalformedJsonError:
    return MalformedJsonError(f"a number has more than {digits} digits")


def _object(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    members = dict(pairs)
    if len(members) != len(pairs):
        raise MalformedJsonError("an object has the same key twice")
    return members


def _constant(name: str) -> None:
    raise MalformedJsonError(f"{name} is not JSON")


@cache
def _fraction_reader(digits: int) -> Callable[[str], float | Decimal]:
    def read(text: str) -> float | Decimal:
        if len(text) <= 15 and "e" not in text and "E" not in text:
            return float(text)
        number = exact_number(text, digits)
        # 1e-999 is short to send and slow to compare, so a document's exponents have a total limit.
        if (exponent := abs(as_decimal(number).adjusted())) > _ORDINARY_EXPONENT:
            _exponents.set(_exponents.get() + exponent)
            if _exponents.get() > _MAX_LONG_NUMBERS * digits:
                raise MalformedJsonError("there are too many very large or very small numbers")
        return number

    return read


@cache
def _quick_decoder(digits: int) -> Callable[[bytes], Json]:
    return msgspec.json.Decoder(float_hook=_fraction_reader(digits)).decode


@cache
def _decoder(digits: int) -> json.JSONDecoder:
    def integer(text: str) -> int:
        if len(text) > digits and len(text.lstrip("-")) > digits:
            raise _too_long(digits)
        return int(text)

    return json.JSONDecoder(
        object_pairs_hook=_object,
        parse_int=integer,
        parse_float=_fraction_reader(digits),
        parse_constant=_constant,
    )


@cache
def _encoder(indent: int | None) -> json.JSONEncoder:
    separators = (",", ":" if indent is None else ": ")
    return json.JSONEncoder(
        ensure_ascii=False, allow_nan=False, indent=indent, separators=separators
    )


def _pieces(value: Json, indent: int | None, level: int) -> Iterator[str]:
    encoder = _encoder(indent)
    if isinstance(value, Decimal):
        yield str(value)
    elif isinstance(value, dict | list) and value:
        outer = "" if indent is None else "\n" + " " * (indent * level)
        inner = outer + " " * (indent or 0)
        opening, closing = "{}" if isinstance(value, dict) else "[]"
        for index, item in enumerate(value):
            yield ("," if index else opening) + inner
            if isinstance(value, dict):
                yield encoder.encode(item) + encoder.key_separator
            yield from _pieces(value[item] if isinstance(value, dict) else item, indent, level + 1)
        yield outer + closing
    else:
        yield encoder.encode(value)
