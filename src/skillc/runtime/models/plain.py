"""Whatever a handler gives back, as a plain JSON value."""

import re
from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from skillc.core.jsonvalue import (
    DEFAULT_DEPTH,
    MAX_EXACT_FLOAT,
    Json,
    MalformedJsonError,
    exact_number,
)
from skillc.core.wire.messages import File
from skillc.runtime.models.members import GeneratedModel, sent_values
from skillc.runtime.models.scalars import LongFloat

_TRAILING_ZEROS = re.compile(r"(\.[0-9]*[1-9])0+(?![0-9])")
_SHORT_NUMBER = re.compile(r"[-.0-9]{1,15}").fullmatch
_ALREADY_PLAIN = frozenset({str, int, bool, type(None)})


def to_plain(value: Any, depth: int = DEFAULT_DEPTH) -> Json:
    """Raises MalformedJson for what JSON cannot hold."""
    kind = type(value)
    if kind in _ALREADY_PLAIN or (kind is float and -MAX_EXACT_FLOAT < value < MAX_EXACT_FLOAT):
        return value
    if kind is Decimal and _SHORT_NUMBER(text := str(value)):
        return float(text) if "." in text else int(text)
    if GeneratedModel in kind.__mro__:
        members, depth = sent_values(value), _deeper(depth)
        for key, member in members.items():
            if type(member) not in _ALREADY_PLAIN:
                members[key] = to_plain(member, depth)
        return members
    if isinstance(value, list | tuple):
        depth = _deeper(depth)
        return [to_plain(item, depth) for item in value]
    if isinstance(value, Mapping):
        depth = _deeper(depth)
        return {_key(key): to_plain(member, depth) for key, member in value.items()}
    return _scalar(value, depth)


def to_plain_form(value: Any, depth: int = DEFAULT_DEPTH) -> Json:
    """As `to_plain`, except that Files may stay where a form can hold them."""

    def part(item: Any) -> Json:
        return item if isinstance(item, File) else to_plain(item, depth - 1)

    members = sent_values(value) if isinstance(value, GeneratedModel) else value
    if not isinstance(members, Mapping):
        return to_plain(value, depth)
    return {
        _key(key): list(map(part, member)) if isinstance(member, list | tuple) else part(member)
        for key, member in members.items()
    }


def _deeper(depth: int) -> int:
    if depth < 1:
        raise MalformedJsonError("values are nested too deep")
    return depth - 1


def _key(key: object) -> str:
    plain = key if type(key) is str else to_plain(key, 0)
    if not isinstance(plain, str):
        raise MalformedJsonError("an object has a key that is not a string")
    return plain


def _scalar(value: Any, depth: int) -> Json:
    match value:
        case LongFloat():
            return value.exact
        case Enum():
            return to_plain(value.value, depth)
        case float() | Decimal():
            text = repr(float(value)) if isinstance(value, float) else str(value)
            if not text[-1].isdigit() or "NaN" in text:
                raise MalformedJsonError("NaN and infinity are not JSON")
            return int(text) if text.lstrip("-").isdigit() else exact_number(text)
        case datetime():
            text = _TRAILING_ZEROS.sub(r"\1", value.isoformat())
            return text.removesuffix("+00:00") + "Z" if text.endswith("+00:00") else text
        case date():
            return value.isoformat()
        case UUID() | str():
            return str(value)
        case int():
            return int(value)
        case BaseModel():
            return to_plain(value.model_dump(by_alias=True), depth)
    raise MalformedJsonError(f"a value of type {type(value).__name__} is not JSON")
