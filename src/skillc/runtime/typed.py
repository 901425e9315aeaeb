"""Valid plain JSON values to the types that generated code declares.

pydantic is not asked: it would coerce, and pick a union's branch by shape instead of by schema.
Nothing here refuses or drops a value, except where a rich type cannot hold it.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from functools import cached_property, lru_cache
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from typing_extensions import TypeAliasType

from skillc.jsonvalue import Json, json_type
from skillc.runtime.models import Fields, InvalidValue, Model, members_of
from skillc.runtime.scalars import FORMATTED, NUMBERS

Read = Callable[[Json], Any]

_set = object.__setattr__


def read_as(annotation: Any, value: Json) -> Any:
    """Raises InvalidValue for what a rich type cannot hold."""
    return reader_for(annotation)(value)


def reader_for(*annotations: Any) -> Read:
    return _reader(tuple(dict.fromkeys(each for one in annotations for each in _options(one))))


def _options(annotation: Any) -> Iterator[Any]:
    origin = get_origin(annotation)
    if origin is Annotated:
        yield from _options(get_args(annotation)[0])
    elif origin in (Union, UnionType):
        for option in get_args(annotation):
            yield from _options(option)
    elif isinstance(annotation, TypeAliasType):
        yield from _options(_meaning(annotation))
    else:
        yield annotation


def _meaning(alias: TypeAliasType) -> Any:
    """A recursive alias is written as a string, in terms of its own module."""
    holder = type("Holder", (), {"__annotations__": {"value": alias.__value__}})
    return get_type_hints(holder, vars(sys.modules[str(alias.__module__)]))["value"]


def _unchanged(value: Json) -> Json:
    return value


@lru_cache(maxsize=16384)
def _reader(options: tuple[Any, ...]) -> Read:
    if Any in options:
        return _unchanged
    readers: dict[type, Read] = {}
    if number := _number_reader(options):
        readers = dict.fromkeys((int, float, Decimal), number)
    if str not in options and not FORMATTED.keys().isdisjoint(options):
        readers[str] = _string_reader(options)
    if items := [get_args(each)[0] for each in options if get_origin(each) is list]:
        readers[list] = _Container(items).read_list
    values = [get_args(each)[1] for each in options if get_origin(each) is dict]
    models = [each for each in options if isinstance(each, type) and issubclass(each, Fields)]
    if len(models) == 1 and not values:
        readers[dict] = _ModelReader(models[0]).read
    elif models or values:
        readers[dict] = _object_chooser(models, _Container(values).read_dict if values else None)
    if not readers:
        return _unchanged
    return lambda value: readers.get(type(value), _unchanged)(value)


def _number_reader(options: tuple[Any, ...]) -> Read | None:
    kinds = [kind for kind in NUMBERS if kind in options]
    if len(kinds) > 1 and int in kinds:
        whole, other = NUMBERS[int], NUMBERS[kinds[0]]
        return lambda value: whole(value) if json_type(value) == "integer" else other(value)
    return NUMBERS[kinds[0]] if kinds else None


def _string_reader(options: tuple[Any, ...]) -> Read:
    literals = {text for each in options if get_origin(each) is Literal for text in get_args(each)}
    formats = [FORMATTED[each] for each in options if each in FORMATTED]

    def read(text: str) -> Any:
        if text not in literals:
            for shape, convert in formats:
                if shape.fullmatch(text):
                    return convert(text)
        return text

    return read


def _object_chooser(models: list[type[Fields]], read_dict: Read | None) -> Read:
    def rank(model: type[Fields], value: dict[str, Json]) -> tuple[bool, bool, int]:
        if not issubclass(model, Model) or model.__schema__.faults(value):
            return False, False, 0
        known = sum(member.wire_name in value for member in members_of(model))
        return True, model.__schema__.is_tagged_by(value), known

    def read(value: dict[str, Json]) -> Any:
        ranks = {model: rank(model, value) for model in models}
        best = max(ranks, key=ranks.__getitem__, default=None)
        if best is not None and ranks[best][0]:
            return _reader((best,))(value)
        return read_dict(value) if read_dict else value

    return read


def _below(step: str | int, read: Read, value: Json) -> Any:
    try:
        return read(value)
    except InvalidValue as error:
        raise InvalidValue([fault.below(step) for fault in error.faults]) from None


class _Container:
    """Finds its items' reader on first use, since types may be recursive."""

    def __init__(self, annotations: list[Any]) -> None:
        self._annotations = annotations

    @cached_property
    def _read(self) -> Read:
        return reader_for(*self._annotations)

    def read_list(self, items: list[Json]) -> list[Any]:
        return [_below(index, self._read, item) for index, item in enumerate(items)]

    def read_dict(self, members: Mapping[str, Json]) -> dict[str, Any]:
        return {key: _below(key, self._read, member) for key, member in members.items()}


class _ModelReader:
    def __init__(self, model: type[Fields]) -> None:
        self._model = model
        self._is_open = model.model_config.get("extra") == "allow"

    @cached_property
    def _plan(self) -> list[tuple[str, str, Read, Callable[[], Any]]]:
        return [
            (
                member.wire_name,
                member.attribute,
                reader_for(member.annotation),
                member.default,
            )
            for member in members_of(self._model)
        ]

    def read(self, value: Mapping[str, Json]) -> Fields:
        attributes, given = {}, set()
        for wire_name, attribute, read, default in self._plan:
            if wire_name in value:
                member = value[wire_name]
                attributes[attribute] = (
                    member if read is _unchanged else _below(wire_name, read, member)
                )
                given.add(attribute)
            else:
                attributes[attribute] = default()
        extra = None
        if self._is_open:
            declared = {step[0] for step in self._plan} if len(given) < len(value) else value
            extra = {key: member for key, member in value.items() if key not in declared}
        instance = object.__new__(self._model)
        _set(instance, "__dict__", attributes)
        _set(instance, "__pydantic_fields_set__", given)
        _set(instance, "__pydantic_extra__", extra)
        _set(instance, "__pydantic_private__", None)
        return instance
