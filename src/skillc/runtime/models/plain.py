"""Converts models and other Python values that a handler returns to plain JSON values."""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from functools import lru_cache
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
from skillc.runtime.models.members import GeneratedModel, members_of, sent_values
from skillc.runtime.models.scalars import LongFloat

_TRAILING_ZEROS = re.compile(r"(\.[0-9]*[1-9])0+(?![0-9])")
_ALREADY_PLAIN = frozenset({str, int, bool, type(None)})
_FLOAT_DIGITS = 15
"""A float holds every decimal number of this many digits."""

_Convert = Callable[[Any, int], Json]


def to_plain(value: Any, depth: int = DEFAULT_DEPTH) -> Json:
    """Raises MalformedJsonError for a value that JSON cannot hold."""
    return value if type(value) in _ALREADY_PLAIN else _converter(type(value))(value, depth)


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


def _find_converter(kind: type) -> _Convert:
    if issubclass(kind, GeneratedModel):
        return _model_converter(kind)
    if issubclass(kind, list | tuple):
        return _from_list
    if issubclass(kind, Mapping):
        return _from_mapping
    if kind is Decimal:
        return _from_decimal
    return _from_float if kind is float else _scalar


_converter: Callable[[type], _Convert] = lru_cache(maxsize=4096)(_find_converter)


def _model_converter(kind: type[GeneratedModel]) -> _Convert:
    fields = members_of(kind)
    is_renamed = any(field.attribute != field.wire_name for field in fields)
    absent_when_none = [field.attribute for field in fields if not field.sends_none]

    def convert(model: GeneratedModel, depth: int) -> Json:
        if depth < 1:
            raise _too_deep()
        members = model.__dict__.copy()
        # Usually every field is set and is sent under its own name.
        if (
            is_renamed
            or model.__pydantic_extra__
            or not model.__pydantic_fields_set__.issuperset(members)
            or (absent_when_none and None in map(members.get, absent_when_none))
        ):
            members = sent_values(model)
        for key, member in members.items():
            if type(member) not in _ALREADY_PLAIN:
                members[key] = _converter(type(member))(member, depth - 1)
        return members

    return convert


def _from_list(items: Sequence[Any], depth: int) -> Json:
    if depth < 1:
        raise _too_deep()
    return [
        item if type(item) in _ALREADY_PLAIN else _converter(type(item))(item, depth - 1)
        for item in items
    ]


def _from_mapping(members: Mapping[Any, Any], depth: int) -> Json:
    if depth < 1:
        raise _too_deep()
    return {_key(key): to_plain(member, depth - 1) for key, member in members.items()}


def _from_float(number: float, depth: int) -> Json:
    return number if -MAX_EXACT_FLOAT < number < MAX_EXACT_FLOAT else _scalar(number, depth)


def _from_decimal(number: Decimal, depth: int) -> Json:
    text = str(number)
    if len(text) > _FLOAT_DIGITS or "E" in text or "e" in text or not number.is_finite():
        return _scalar(number, depth)
    return float(text) if "." in text else int(text)


def _too_deep() -> MalformedJsonError:
    return MalformedJsonError("values are nested too deep")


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
