"""Describes a generated model's fields, for the code that reads and writes JSON."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias, TypeVar, get_args

from pydantic import BaseModel
from pydantic.fields import FieldInfo

_T = TypeVar("_T")


_KEEPS_NULL = "None is sent as null"


Nullable: TypeAlias = Annotated[_T | None, _KEEPS_NULL]
"""An optional field that allows null. In any other optional field, None means absent."""


class GeneratedModel(BaseModel):
    """The base of `Fields` and `Model`."""


@dataclass(frozen=True, slots=True)
class ModelField:
    attribute: str
    wire_name: str
    annotation: Any
    required: bool
    default: Any
    make_default: Callable[[], Any] | None
    sends_none: bool


def members_of(model: type[GeneratedModel]) -> tuple[ModelField, ...]:
    members: tuple[ModelField, ...] | None = model.__dict__.get("__members__")
    if members is None:
        annotations: dict[str, Any] = {}
        for base in reversed(model.__mro__[: model.__mro__.index(GeneratedModel)]):
            annotations |= inspect.get_annotations(base, eval_str=True)
        members = tuple(
            _member(name, annotations[name], info) for name, info in model.model_fields.items()
        )
        type.__setattr__(model, "__members__", members)
    return members


def sent_values(model: GeneratedModel) -> dict[str, Any]:
    """Returns the values that the model sends, undeclared ones included, by wire name."""
    attributes, given = model.__dict__, model.__pydantic_fields_set__
    sent: dict[str, Any] = {}
    for member in members_of(type(model)):
        value = attributes.get(member.attribute)
        if value is None:
            if member.sends_none and member.attribute in given:
                sent[member.wire_name] = None
        # A default that was changed in place counts as set.
        elif member.attribute in given or (member.make_default and value != member.make_default()):
            sent[member.wire_name] = value
    for key, value in (model.__pydantic_extra__ or {}).items():
        sent.setdefault(key, value)
    return sent


def _member(attribute: str, annotation: Any, info: FieldInfo) -> ModelField:
    # pydantic has not read the alias yet where the annotation names a later class.
    marks = get_args(annotation)[1:] if hasattr(annotation, "__metadata__") else ()
    aliases = (mark.alias for mark in marks if isinstance(mark, FieldInfo))
    wire_name = next((alias for alias in aliases if alias is not None), attribute)
    required = info.is_required()
    make_default: Any = info.default_factory
    default = None if required or make_default else info.default
    sends_none = required or _KEEPS_NULL in marks
    return ModelField(attribute, wire_name, annotation, required, default, make_default, sends_none)
