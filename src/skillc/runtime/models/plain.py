"""Converts models and other Python values that a handler returns to plain JSON values."""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from operator import itemgetter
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
    """Like `to_plain`, but keeps each File that is a form's field or an item of one."""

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
    return next((convert for base, convert in _BY_BASE if issubclass(kind, base)), _refuse)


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


def _from_float(number: float, _: int) -> Json:
    number = float(number)
    return number if -MAX_EXACT_FLOAT < number < MAX_EXACT_FLOAT else _exactly(repr(number))


def _from_decimal(number: Decimal, _: int) -> Json:
    text = str(number)
    if len(text) > _FLOAT_DIGITS or "E" in text or "e" in text or not number.is_finite():
        return _exactly(text)
    return float(text) if "." in text else int(text)


def _exactly(text: str) -> Json:
    if not text[-1].isdigit() or "NaN" in text:
        raise MalformedJsonError("NaN and infinity are not JSON")
    return int(text) if text.lstrip("-").isdigit() else exact_number(text)


def _from_datetime(moment: datetime, _: int) -> str:
    text = _TRAILING_ZEROS.sub(itemgetter(1), moment.isoformat())
    return text.removesuffix("+00:00") + "Z" if text.endswith("+00:00") else text


def _refuse(value: object, _: int) -> Json:
    raise MalformedJsonError(f"a value of type {type(value).__name__} is not JSON")


def _too_deep() -> MalformedJsonError:
    return MalformedJsonError("values are nested too deep")


def _key(key: object) -> str:
    plain = key if type(key) is str else to_plain(key, 0)
    if not isinstance(plain, str):
        raise MalformedJsonError("an object has a key that is not a string")
    return plain


_BY_BASE: tuple[tuple[type, _Convert], ...] = (
    (list, _from_list),
    (tuple, _from_list),
    (Mapping, _from_mapping),
    (LongFloat, lambda number, _: number.exact),
    (Enum, lambda member, depth: to_plain(member.value, depth)),
    (float, _from_float),
    (Decimal, _from_decimal),
    (datetime, _from_datetime),
    (date, lambda day, _: day.isoformat()),
    (UUID, lambda value, _: str(value)),
    (str, lambda value, _: str(value)),
    (int, lambda value, _: int(value)),
    (BaseModel, lambda model, depth: to_plain(model.model_dump(by_alias=True), depth)),
)
"""The first entry that a value's type inherits from converts it."""
