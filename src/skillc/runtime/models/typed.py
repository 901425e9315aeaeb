"""Converts valid plain JSON values to the types that generated code declares.

pydantic's validation is not used, since it coerces values and picks a union's branch by shape
instead of by schema. The only error is a value that a rich type, such as `date`, cannot hold.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from functools import cached_property, lru_cache
from itertools import repeat
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel
from typing_extensions import TypeAliasType

from skillc.core.jsonvalue import ABSENT, Json, json_type
from skillc.runtime.models.members import GeneratedModel, members_of
from skillc.runtime.models.published import SchemaAt
from skillc.runtime.models.scalars import FORMATTED, NUMBERS, TO_DECIMAL, InvalidValue

Read = Callable[[Json], Any]


# Setting these documented attributes of a model costs a fraction of what `model_construct` does.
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
    """Returns the value as the annotated type. Raises InvalidValue if that cannot hold it."""
    return reader_for(annotation)(value)


def reader_for(*annotations: Any) -> Read:
    readers = readers_by_type(*annotations)
    return lambda value: readers.get(type(value), _unchanged)(value)


def readers_by_type(*annotations: Any) -> Mapping[type, Read]:
    """Maps the type of a plain value to its converter. Other types need no conversion."""
    return _readers(
        tuple(dict.fromkeys(option for one in annotations for option in options_of(one)))
    )


def options_of(annotation: Any) -> Iterator[Any]:
    """Yields the members of a union, with aliases resolved and metadata removed."""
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
    """Evaluates a recursive alias, whose value is a string with names from its own module."""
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
        readers[dict] = _ModelReader(models[0]).read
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

    @cached_property
    def _only_model(self) -> "_ModelReader | None":
        options = {option for one in self._annotations for option in options_of(one)} - {NoneType}
        return _ModelReader(*options) if len(options) == 1 and is_model(*options) else None

    def read_list(self, items: list[Json]) -> list[Any]:
        if self._only_model:
            return self._only_model.read_list(items)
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


class _ModelReader:
    """Makes instances of one model. It looks at the fields on first use, since types can recur."""

    def __init__(self, model: type[GeneratedModel]) -> None:
        self._model = model
        self._schema: SchemaAt | None = getattr(model, "__schema__", None)
        self._is_open = model.model_config.get("extra") == "allow"

    def read(self, value: dict[str, Json]) -> Any:
        typed: list[Any] = []
        self._read_into(typed, (value,))
        return typed[0]

    def read_list(self, values: list[Json]) -> list[Any]:
        typed: list[Any] = []
        try:
            self._read_into(typed, values)
        except InvalidValue as error:
            raise _below(len(typed), error) from None
        return typed

    def _read_into(self, typed: list[Any], values: Iterable[Json]) -> None:
        """Appends an instance for each object. A long list spends most of its time in this loop.

        An object stays a dict if the model would lose a part of it. That happens in a union, where
        a branch without `type` has accepted it.
        """
        attribute_of, is_renamed, defaults, made_defaults, conversions, never_null = self._plan
        model, is_open, count, new = self._model, self._is_open, len(defaults), object.__new__
        for value in values:
            if type(value) is not dict:
                typed.append(value)
                continue
            members, attributes = value, defaults | value
            extra: dict[str, Json] | None = {} if is_open else None
            if is_renamed or len(attributes) > count:
                members, undeclared = _split(value, attribute_of)
                attributes = defaults | members
                if is_open:
                    extra = undeclared
                elif undeclared and self._schema:
                    typed.append(value)
                    continue
            if never_null and None in map(members.get, never_null, repeat(ABSENT)):
                typed.append(value)
                continue
            try:
                for key, attribute, readers in conversions:
                    if type(members.get(attribute)) in readers:
                        member = value[key]
                        attributes[attribute] = readers[type(member)](member)
            except InvalidValue as error:
                raise _below(key, error) from None
            if made_defaults:
                for attribute in made_defaults.keys() - members.keys():
                    attributes[attribute] = made_defaults[attribute]()
            instance = new(model)
            _set_attributes(instance, attributes)
            _set_given(instance, set(members))
            _set_extra(instance, extra)
            _set_private(instance, None)
            typed.append(instance)

    def may_fit(self, value: dict[str, Json]) -> bool:
        """Checks only keys and tags, which is cheap and rules out most branches of a union."""
        keys = value.keys()
        if not (
            self._required <= keys and (self._is_open or keys <= self._plan.attribute_of.keys())
        ):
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
        return is_tagged, len(value.keys() & self._plan.attribute_of.keys())

    @cached_property
    def _plan(self) -> "_ReadPlan":
        members = members_of(self._model)
        readers = ((member, readers_by_type(member.annotation)) for member in members)
        return _ReadPlan(
            {member.wire_name: member.attribute for member in members},
            any(member.wire_name != member.attribute for member in members),
            {member.attribute: member.default for member in members},
            {member.attribute: member.make_default for member in members if member.make_default},
            [(member.wire_name, member.attribute, found) for member, found in readers if found],
            [member.attribute for member in members if self._schema and not member.sends_none],
        )

    @cached_property
    def _required(self) -> set[str]:
        return {member.wire_name for member in members_of(self._model) if member.required}

    @cached_property
    def _tags(self) -> dict[str, tuple[str, ...]]:
        return _tags_of(self._model)


class _ReadPlan(NamedTuple):
    attribute_of: dict[str, str]
    is_renamed: bool
    defaults: dict[str, Any]
    made_defaults: dict[str, Callable[[], Any]]
    conversions: list[tuple[str, str, Mapping[type, Read]]]
    never_null: list[str]


def _split(
    value: dict[str, Json], attribute_of: Mapping[str, str]
) -> tuple[dict[str, Json], dict[str, Json]]:
    """Returns the declared members under their Python names, and the undeclared ones."""
    declared, undeclared = {}, {}
    for key, member in value.items():
        if key in attribute_of:
            declared[attribute_of[key]] = member
        else:
            undeclared[key] = member
    return declared, undeclared


def models_in(annotation: Any) -> set[type[GeneratedModel]]:
    """Returns the models in an annotation and its containers, without their fields' models."""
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
    """Returns a property whose value tells the models apart, and the model for each value."""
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
