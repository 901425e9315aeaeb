"""The base classes of generated models. They type values; the spec's JSON Schema judges them."""

import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, TypeAlias, TypeVar, get_args

from pydantic import BaseModel, ConfigDict
from pydantic.fields import FieldInfo

from skillc.jsonvalue import Json, MalformedJsonError, ensure_plain
from skillc.runtime.published import SchemaAt
from skillc.schema.issues import ValidationIssue

_T = TypeVar("_T")
_KEEPS_NULL = "None is sent as null"
_FRAMES_FOR_BUILDING = 20_000

Nullable: TypeAlias = Annotated[_T | None, _KEEPS_NULL]
"""An optional field that allows null. In any other optional field, None means absent."""


class InvalidValue(ValueError):
    """What `Model.parse` raises. The message names places and rules, not values."""

    def __init__(self, issues: Sequence[ValidationIssue]) -> None:
        self.issues = issues
        super().__init__("; ".join(f"{f.location or 'the value'} {f.message}" for f in issues))


@dataclass(frozen=True, slots=True)
class Member:
    attribute: str
    wire_name: str
    annotation: Any
    required: bool
    default: Any
    make_default: Callable[[], Any] | None
    sends_none: bool


class Fields(BaseModel):
    """Typed values under Python names: parameters, a row, settings."""

    model_config = ConfigDict(extra="forbid", defer_build=True, protected_namespaces=())

    if not TYPE_CHECKING:

        def __init__(self, /, **values: Any) -> None:
            """Takes Python names. Everywhere else, a key is a wire name and nothing else."""
            for name in _absent_when_none(type(self)).intersection(values):
                if values[name] is None:
                    del values[name]
            self.__pydantic_validator__.validate_python(values, self_instance=self, by_name=True)

        # Without this mark pydantic would send wire data through the constructor too.
        __init__.__pydantic_base_init__ = True

        @classmethod
        def model_rebuild(cls, **options: Any) -> bool | None:
            """pydantic recurses through every class that this one leads to, on first use."""
            usual = sys.getrecursionlimit()
            sys.setrecursionlimit(max(usual, _FRAMES_FOR_BUILDING))
            try:
                return super().model_rebuild(**options)
            finally:
                sys.setrecursionlimit(usual)

    def dump(self) -> dict[str, Json]:
        """The plain JSON value, as it is sent."""
        from skillc.runtime.plain import to_plain

        dumped: dict[str, Json] = to_plain(self)
        return dumped


class Model(Fields):
    """An object that the spec describes."""

    __schema__: ClassVar[SchemaAt]

    @classmethod
    def parse(cls, value: Json) -> Self:
        """The model for a plain JSON value, which must fit the schema exactly."""
        from skillc.runtime.typed import read_as

        limits = cls.__schema__.api.limits
        try:
            ensure_plain(value, depth=limits.depth, digits=limits.number_digits)
        except MalformedJsonError as error:
            raise InvalidValue(
                [ValidationIssue((), "json", f"is not plain JSON: {error}")]
            ) from None
        if issues := cls.__schema__.issues(value):
            raise InvalidValue(issues)
        if not isinstance(value, dict):
            raise InvalidValue([ValidationIssue((), "type", "must be an object to become a model")])
        parsed: Self = read_as(cls, value)
        return parsed


def members_of(model: type[Fields]) -> tuple[Member, ...]:
    members: tuple[Member, ...] | None = model.__dict__.get("__members__")
    if members is None:
        annotations: dict[str, Any] = {}
        for base in reversed(model.__mro__[: model.__mro__.index(Fields)]):
            if base is not Model:
                annotations |= inspect.get_annotations(base, eval_str=True)
        members = tuple(
            _member(name, annotations[name], info) for name, info in model.model_fields.items()
        )
        type.__setattr__(model, "__members__", members)
    return members


@lru_cache(maxsize=4096)
def _absent_when_none(model: type[Fields]) -> frozenset[str]:
    return frozenset(each.attribute for each in members_of(model) if not each.sends_none)


def _member(attribute: str, annotation: Any, info: FieldInfo) -> Member:
    # pydantic has not read the alias yet where the annotation names a later class.
    marks = get_args(annotation)[1:] if hasattr(annotation, "__metadata__") else ()
    aliases = (mark.alias for mark in marks if isinstance(mark, FieldInfo))
    wire_name = next((alias for alias in aliases if alias is not None), attribute)
    required = info.is_required()
    make_default: Any = info.default_factory
    default = None if required or make_default else info.default
    sends_none = required or _KEEPS_NULL in marks
    return Member(attribute, wire_name, annotation, required, default, make_default, sends_none)
