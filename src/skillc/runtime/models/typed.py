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

from pydantic import BaseModel
from typing_extensions import TypeAliasType

from skillc.core.jsonvalue import Json, json_type
from skillc.runtime.models.members import GeneratedModel, members_of
from skillc.runtime.models.published import SchemaAt
from skillc.runtime.models.scalars import FORMATTED, NUMBERS, TO_DECIMAL, InvalidValue

Read = Callable[[Json], Any]


# The slots that `model_construct` fills, at a fraction of its cost.
_set_attributes, _set_given, _set_extra, _set_private = (
    vars(BaseModel)[slot].__set__
    for slot in (
        "__dict__",
        "__pydantic_fields_set__",
        "__pydantic_extra__",
        "__pydantic_private__",
    )
)


def read_as(annotation: Any, value: Json) -> Any:
    """Raises InvalidValue for what a rich type cannot hold."""
    return reader_for(annotation)(value)


def reader_for(*annotations: Any) -> Read:
    readers = readers_by_type(*annotations)
    return lambda value: readers.get(type(value), _unchanged)(value)


def readers_by_type(*annotations: Any) -> Mapping[type, Read]:
    """By the type of a plain value. One whose type is not listed needs no reading."""
    return _readers(
        tuple(dict.fromkeys(option for one in annotations for option in options_of(one)))
    )


def options_of(annotation: Any) -> Iterator[Any]:
    """The members of a union, with aliases and metadata resolved."""
    origin = get_origin(annotation)
    if origin is Annotated:
        yield from options_of(get_args(annotation)[0])
    elif origin in (Union, UnionType):
        for option in get_args(annotation):
            yield from options_of(option)
    elif isinstance(annotation, TypeAliasType):
        yield from options_of(_meaning(annotation))
    else:
        yield annotation


def _meaning(alias: TypeAliasType) -> Any:
    """A recursive alias is written as a string, in terms of its own module."""
    holder = type("Holder", (), {"__annotations__": {"value": alias.__value__}})
    return get_type_hints(holder, vars(sys.modules[str(alias.__module__)]))["value"]


def _unchanged(value: Json) -> Json:
    return value


@lru_cache(maxsize=16384)
def _readers(options: tuple[Any, ...]) -> Mapping[type, Read]:
    if Any in options:
        return {}
    readers: dict[type, Read] = {}
    if any(type(value) is int for value in _literals(options)):
        options = (*options, int)  # JSON Schema takes 7.0 for the listed value 7.
    if number := _number_reader(options):
        readers = dict.fromkeys((int, float, Decimal), number)
        if int in options:
            del readers[int]
        elif Decimal not in options:
            del readers[float]
        else:
            readers |= TO_DECIMAL
    if str not in options and not FORMATTED.keys().isdisjoint(options):
        readers[str] = _string_reader(options)
    if items := [get_args(option)[0] for option in options if get_origin(option) is list]:
        readers[list] = _Container(items).read_list
    values = [get_args(option)[1] for option in options if get_origin(option) is dict]
    models = list(filter(is_model, options))
    if len(models) == 1 and not values:

        def read_first(value: dict[str, Json]) -> Any:
            """Types may be recursive, so the model's reader is made on first use."""
            readers[dict] = _model_reader(models[0])
            return readers[dict](value)

        readers[dict] = read_first
    elif models or values:
        readers[dict] = _UnionReader(models, _Container(values).read_dict if values else None).read
    return readers


def _number_reader(options: tuple[Any, ...]) -> Read | None:
    kinds = [kind for kind in NUMBERS if kind in options]
    if len(kinds) > 1 and int in kinds:
        whole, other = NUMBERS[int], NUMBERS[kinds[0]]
        return lambda value: whole(value) if json_type(value) == "integer" else other(value)
    return NUMBERS[kinds[0]] if kinds else None


def _literals(options: tuple[Any, ...]) -> list[Any]:
    return [value for one in options if get_origin(one) is Literal for value in get_args(one)]


def _string_reader(options: tuple[Any, ...]) -> Read:
    literals = set(_literals(options))
    formats = [FORMATTED[option] for option in options if option in FORMATTED]

    def read(text: str) -> Any:
        if text not in literals:
            for shape, convert in formats:
                if shape.fullmatch(text):
                    return convert(text)
        return text

    return read


class _UnionReader:
    def __init__(self, models: list[type[GeneratedModel]], read_dict: Read | None) -> None:
        self._readers = {model: _ModelReader(model) for model in models}
        self._read_dict = read_dict

    def read(self, value: dict[str, Json]) -> Any:
        key, by_tag = self._tagged
        only = by_tag.get(tag) if type(tag := value.get(key)) is str else None
        if only and only.may_fit(value):
            return only.read(value)
        fitting = [reader for reader in self._readers.values() if reader.may_fit(value)]
        if len(fitting) == 1 and self._read_dict is None:
            return fitting[0].read(value)
        valid = [reader for reader in fitting if reader.accepts(value)]
        if not valid and self._read_dict is None:
            valid = [reader for reader in fitting if reader.accepts_loosely(value)]
        if valid:
            return max(valid, key=lambda reader: reader.closeness(value)).read(value)
        return self._read_dict(value) if self._read_dict else value

    @cached_property
    def _tagged(self) -> tuple[str, dict[str, "_ModelReader"]]:
        key, models = ("", {}) if self._read_dict else _models_by_tag(list(self._readers))
        return key, {tag: self._readers[model] for tag, model in models.items()}


def _below(step: str | int, error: InvalidValue) -> InvalidValue:
    return InvalidValue([issue.below(step) for issue in error.issues])


class _Container:
    """Finds its items' reader on first use, since types may be recursive."""

    def __init__(self, annotations: list[Any]) -> None:
        self._annotations = annotations

    @cached_property
    def _readers(self) -> Mapping[type, Read]:
        return readers_by_type(*self._annotations)

    def read_list(self, items: list[Json]) -> list[Any]:
        if not (readers := self._readers):
            return list(items)
        typed = []
        try:
            for item in items:
                typed.append(readers[type(item)](item) if type(item) in readers else item)
        except InvalidValue as error:
            raise _below(len(typed), error) from None
        return typed

    def read_dict(self, members: Mapping[str, Json]) -> dict[str, Any]:
        readers, typed = self._readers, {}
        try:
            for key, member in members.items():
                typed[key] = readers.get(type(member), _unchanged)(member)
        except InvalidValue as error:
            raise _below(key, error) from None
        return typed


def _model_reader(model: type[GeneratedModel]) -> Read:
    """Returns the function that makes an instance from a valid object."""
    fields = members_of(model)
    has_schema, is_open = hasattr(model, "__schema__"), _is_open(model)
    attribute_of = {field.wire_name: field.attribute for field in fields}
    is_renamed = any(field.wire_name != field.attribute for field in fields)
    defaults = {field.attribute: field.default for field in fields}
    made_defaults = [
        (field.attribute, field.make_default) for field in fields if field.make_default
    ]
    never_null = [field.attribute for field in fields if has_schema and not field.sends_none]
    conversions = [
        (field.wire_name, field.attribute, readers)
        for field in fields
        if (readers := readers_by_type(field.annotation))
    ]
    count, new = len(fields), object.__new__

    def read(value: dict[str, Json]) -> Any:
        """Returns the object itself if the model would lose a part of it.

        That happens in a union where a branch without `type` has accepted the object.
        """
        members, attributes = value, defaults | value
        extra: dict[str, Json] | None = {} if is_open else None
        if is_renamed or len(attributes) > count:
            members = {attribute_of[key]: value[key] for key in value if key in attribute_of}
            attributes = defaults | members
            if len(members) < len(value) and is_open:
                extra = {key: value[key] for key in value if key not in attribute_of}
            elif len(members) < len(value) and has_schema:
                return value
        for attribute in never_null:
            if attributes[attribute] is None and attribute in members:
                return value
        try:
            for key, attribute, readers in conversions:
                if type(member := value.get(key)) in readers:
                    attributes[attribute] = readers[type(member)](member)
        except InvalidValue as error:
            raise _below(key, error) from None
        for attribute, make in made_defaults:
            if attribute not in members:
                attributes[attribute] = make()
        instance = new(model)
        _set_attributes(instance, attributes)
        _set_given(instance, set(members))
        _set_extra(instance, extra)
        _set_private(instance, None)
        return instance

    return read


class _ModelReader:
    """Looks at the model's fields on first use, since types may be recursive."""

    def __init__(self, model: type[GeneratedModel]) -> None:
        self._model = model
        self._schema: SchemaAt | None = getattr(model, "__schema__", None)
        self._is_open = _is_open(model)

    @cached_property
    def read(self) -> Read:
        return _model_reader(self._model)

    def may_fit(self, value: dict[str, Json]) -> bool:
        """A cheap look at keys and tags, which rules out most branches of a union."""
        keys = value.keys()
        if not (self._required <= keys and (self._is_open or keys <= self._names)):
            return False
        for key, allowed in self._tags.items():  # noqa: SIM110 - a generator costs twice as much
            if value[key] not in allowed:
                return False
        return True

    def accepts(self, value: dict[str, Json]) -> bool:
        return self._schema is None or self._schema.accepts(value)

    def accepts_loosely(self, value: dict[str, Json]) -> bool:
        return self._schema is not None and self._schema.accepts_loosely(value)

    def closeness(self, value: dict[str, Json]) -> tuple[bool, int]:
        is_tagged = self._schema is not None and self._schema.is_tagged_by(value)
        return is_tagged, len(value.keys() & self._names)

    @cached_property
    def _names(self) -> set[str]:
        return {member.wire_name for member in members_of(self._model)}

    @cached_property
    def _required(self) -> set[str]:
        return {member.wire_name for member in members_of(self._model) if member.required}

    @cached_property
    def _tags(self) -> dict[str, tuple[str, ...]]:
        return _tags_of(self._model)


def _is_open(model: type[GeneratedModel]) -> bool:
    return model.model_config.get("extra") == "allow"


def models_in(annotation: Any) -> set[type[GeneratedModel]]:
    """Also inside lists and dictionaries, but not inside the models themselves."""
    seen, pending = set[Any](), [annotation]
    while pending:
        for option in set(options_of(pending.pop())) - seen:
            seen.add(option)
            pending += get_args(option) if get_origin(option) in (list, dict) else ()
    return set(filter(is_model, seen))


def is_model(option: Any) -> bool:
    return isinstance(option, type) and issubclass(option, GeneratedModel)


def _models_by_tag(
    models: list[type[GeneratedModel]],
) -> tuple[str, dict[str, type[GeneratedModel]]]:
    """A property whose value alone tells the models apart, and the model for each value."""
    tags = {model: _tags_of(model) for model in models}
    for key in tags[models[0]]:
        listed = [(tag, model) for model in models for tag in tags[model].get(key, ())]
        if all(key in tags[model] for model in models) and len(dict(listed)) == len(listed):
            return key, dict(listed)
    return "", {}


def _tags_of(model: type[GeneratedModel]) -> dict[str, tuple[str, ...]]:
    """The required properties that allow only listed strings, with those strings."""
    required = (member for member in members_of(model) if member.required)
    options = ((member.wire_name, list(options_of(member.annotation))) for member in required)
    return {
        key: get_args(only)
        for key, (only, *more) in options
        if not more
        and get_origin(only) is Literal
        and all(type(tag) is str for tag in get_args(only))
    }
