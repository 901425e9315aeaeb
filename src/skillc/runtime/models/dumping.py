"""Adapts pydantic's serialization, so that a generated model dumps what the spec describes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from decimal import Decimal
from typing import Any, Self

from pydantic import SerializationInfo, SerializerFunctionWrapHandler

from skillc.runtime.models.members import GeneratedModel, members_of, sent_values
from skillc.runtime.models.plain import to_plain
from skillc.runtime.models.scalars import LongFloat

_ORIGIN_KEY = "\0origin"
_in_model_dump = ContextVar("in_model_dump", default=False)


class _Origin:
    """Remembers how a dump differs from what is sent. pydantic would dump a dataclass."""

    def __init__(self, wire_names: Mapping[str, str], unsent: dict[str, Any]) -> None:
        self.wire_names = wire_names
        """The wire name for each key of the dump."""
        self.unsent = unsent
        """The dumped values of the fields that the model would leave out."""


class Dump(dict[str, Any]):
    """The dictionary that `model_dump()` returns, with every field under its Python name.

    The spec may not allow that form, so `as_sent` can turn it into what the model would send.
    """

    origin: _Origin

    def copy(self) -> Self:
        copy = type(self)(self)
        copy.origin = self.origin
        return copy

    def __or__(self, other: Any) -> Any:
        copy = self.copy()
        copy.update(other)
        return copy


def as_sent(value: Any) -> Any:
    """Gives each `Dump` in the value its wire names, and drops the fields that are not sent."""
    if isinstance(value, Dump):
        names, unsent = value.origin.wire_names, value.origin.unsent
        sent = (key for key in value if key not in unsent or value[key] != unsent[key])
        return {names.get(key, key): as_sent(value[key]) for key in sent}
    if isinstance(value, dict):
        return {key: as_sent(member) for key, member in value.items()}
    return list(map(as_sent, value)) if isinstance(value, list | tuple) else value


@contextmanager
def every_field() -> Iterator[None]:
    """Makes models dump all their fields inside the block. Pass the result to `as_dumps`."""
    token = _in_model_dump.set(True)
    try:
        yield
    finally:
        _in_model_dump.reset(token)


def as_dumps(value: Any) -> Any:
    """pydantic copies a serializer's dictionary into a plain one, so `Dump`s are made last."""
    if type(value) is list:
        return list(map(as_dumps, value))
    if type(value) is not dict:
        return value
    members = {key: as_dumps(member) for key, member in value.items()}
    if _ORIGIN_KEY not in members:
        return members
    origin: _Origin = members.pop(_ORIGIN_KEY)
    dump = Dump(members)
    dump.origin = _Origin(origin.wire_names, as_dumps(origin.unsent))
    return dump


def serialize(model: Any, handler: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
    """Serializes a model without the fields that it does not send, except for `model_dump()`."""
    dumped = handler(model)
    if not isinstance(model, GeneratedModel) or not isinstance(dumped, dict):
        return dumped
    sent = sent_values(model)
    wire_names = {
        member.attribute if info.by_alias is False else member.wire_name: member.wire_name
        for member in members_of(type(model))
    }
    unsent = {
        key: dumped[key] for key, name in wire_names.items() if key in dumped and name not in sent
    }
    if _in_model_dump.get() and not info.mode_is_json():
        return dumped | {_ORIGIN_KEY: _Origin(wire_names, unsent)}
    kept = {key: value for key, value in dumped.items() if key not in unsent}
    if not info.mode_is_json():
        return kept
    return {
        key: _wire_form(value, sent.get(wire_names.get(key, key))) for key, value in kept.items()
    }


def _wire_form(dumped: Any, value: Any) -> Any:
    """pydantic writes a Decimal as a string, and pads a fraction of a second."""
    if isinstance(value, Decimal | datetime | LongFloat):
        plain = to_plain(value)
        return float(plain) if isinstance(plain, Decimal) else plain
    if isinstance(value, list) and isinstance(dumped, list) and len(value) == len(dumped):
        return list(map(_wire_form, dumped, value))
    if isinstance(value, dict) and isinstance(dumped, dict):
        return {key: _wire_form(member, value.get(key)) for key, member in dumped.items()}
    return dumped
