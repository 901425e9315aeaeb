"""The base classes of generated models. The spec's JSON Schema validates their values."""

import sys
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import ConfigDict

from skillc.jsonvalue import Json, MalformedJsonError, ensure_plain
from skillc.runtime.members import GeneratedModel, members_of
from skillc.runtime.plain import to_plain
from skillc.runtime.published import SchemaAt
from skillc.runtime.scalars import InvalidValue
from skillc.runtime.typed import read_as
from skillc.schema.issues import ValidationIssue

_FRAMES_FOR_BUILDING = 20_000


class Fields(GeneratedModel):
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
        dumped: dict[str, Json] = to_plain(self)
        return dumped


class Model(Fields):
    """An object that the spec describes."""

    __schema__: ClassVar[SchemaAt]

    @classmethod
    def parse(cls, value: Json) -> Self:
        """The model for a plain JSON value, which must fit the schema exactly."""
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


@lru_cache(maxsize=4096)
def _absent_when_none(model: type[Fields]) -> frozenset[str]:
    return frozenset(member.attribute for member in members_of(model) if not member.sends_none)
