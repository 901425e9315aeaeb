"""The base classes of generated models. The spec's JSON Schema validates their values."""

from collections.abc import Mapping
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
)
from pydantic_core import CoreSchema, InitErrorDetails, PydanticCustomError, core_schema

from skillc.core.jsonvalue import Json, MalformedJsonError, dumps, ensure_plain, loads, lookup
from skillc.core.schema.issues import ValidationIssue
from skillc.runtime.models.dumping import as_dumps, as_sent, every_field, serialize
from skillc.runtime.models.json_schema import SpecType
from skillc.runtime.models.members import GeneratedModel, members_of
from skillc.runtime.models.plain import to_plain
from skillc.runtime.models.published import SchemaAt
from skillc.runtime.models.scalars import InvalidValue
from skillc.runtime.models.typed import models_in, read_as

# pydantic builds nested classes recursively, so a longer chain could overflow the stack.
_MAX_NESTED_CLASSES = 12
_IS_WRAPPED = "skillc_wrapped"
_PYDANTIC_ERRORS = {"required": "missing", "additionalProperties": "extra_forbidden"}


class _ShapeOnly(dict[str, Any]):
    """The validation context that marks a constructor's call. A user's validators see `{}`."""


_SHAPE_ONLY = _ShapeOnly()


class Fields(GeneratedModel):
    """A group of typed values, such as an operation's parameters, a row or the settings."""

    model_config = ConfigDict(
        extra="forbid", defer_build=True, protected_namespaces=(), serialize_by_alias=True
    )

    def dump(self) -> dict[str, Json]:
        """Returns the plain JSON value that would be sent."""
        dumped: dict[str, Json] = to_plain(self)
        return dumped

    # Type checkers keep pydantic's own signatures.
    if not TYPE_CHECKING:

        def __init__(self, /, **values: Any) -> None:
            """Takes the fields' Python names. All other methods take their wire names."""
            for name in _absent_when_none(type(self)).intersection(values):
                if values[name] is None:
                    del values[name]
            self.__pydantic_validator__.validate_python(
                values, self_instance=self, by_name=True, context=_SHAPE_ONLY
            )

        def model_dump(self, **options: Any) -> dict[str, Any]:
            if options.get("mode") == "json":
                return super().model_dump(**options)
            options["by_alias"] = bool(options.get("by_alias"))
            with every_field():
                return as_dumps(super().model_dump(**options))

        def model_dump_json(self, **options: Any) -> str:
            """pydantic would round long numbers, so it is used only when options need it."""
            if options.keys() - {"indent"} or not _is_generated(type(self)):
                return super().model_dump_json(**options)
            return dumps(self.dump(), **options)

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        # The class itself is built on first use. FastAPI warns if its own adapters wait too.
        if cls.__module__ != __name__:
            cls.model_config["defer_build"] = False

    @classmethod
    def __get_pydantic_core_schema__(
        cls, source: type[BaseModel], handler: GetCoreSchemaHandler
    ) -> CoreSchema:
        if handler.field_name is not None and _is_generated(cls) and _nests_many_classes(cls):
            return core_schema.with_info_plain_validator_function(partial(_validate_apart, cls))
        schema = handler(source)
        if _IS_WRAPPED in handler.resolve_ref_schema(schema).get("metadata", {}):
            return schema
        shape: Any = dict(handler.resolve_ref_schema(schema))
        if cls.__init__ is Fields.__init__:
            _bypass_constructor(shape)
        return core_schema.with_info_wrap_validator_function(
            cls.__validate__,
            shape,
            ref=shape.pop("ref", None),
            metadata={_IS_WRAPPED: True},
            serialization=core_schema.wrap_serializer_function_ser_schema(
                serialize, schema=shape, info_arg=True
            ),
        )

    @classmethod
    def __validate__(
        cls, value: Any, by_shape: ValidatorFunctionWrapHandler, info: ValidationInfo
    ) -> Any:
        return by_shape(value if info.context is _SHAPE_ONLY else as_sent(value))


class Model(Fields):
    """An object that the spec describes."""

    __schema__: ClassVar[SchemaAt]

    @classmethod
    def parse(cls, value: Json) -> Self:
        """Validates a plain JSON value against the schema, and returns it as a model."""
        _check(cls, value)
        parsed: Self = read_as(cls, value)
        return parsed

    if not TYPE_CHECKING:

        @classmethod
        def model_validate(cls, obj: Any, **options: Any) -> Self:
            if options.get("by_name") and isinstance(obj, Mapping):
                obj = super().model_validate(obj, **options | {"context": _SHAPE_ONLY})
            return super().model_validate(obj, **options)

        @classmethod
        def model_validate_json(cls, json_data: str | bytes | bytearray, **options: Any) -> Self:
            """pydantic's parser would round long numbers and let a duplicate key pass."""
            limits = cls.__schema__.api.limits
            try:
                value = loads(json_data, depth=limits.depth, digits=limits.number_digits)
            except MalformedJsonError as error:
                details = InitErrorDetails(
                    type="json_invalid", input=json_data, ctx={"error": str(error)}
                )
                raise ValidationError.from_exception_data(cls.__name__, [details]) from None
            return cls.model_validate(value, **options)

    @classmethod
    def __validate__(
        cls, value: Any, by_shape: ValidatorFunctionWrapHandler, info: ValidationInfo
    ) -> Any:
        if info.context is _SHAPE_ONLY:
            return by_shape(value)
        # Anything else is an instance, an object to read attributes from, or an error.
        model = None if isinstance(value, Mapping) else by_shape(value)
        plain = value
        try:
            plain = _plain(cls, value if model is None else model)
            if model is None and _is_generated(cls):
                return cls.parse(plain)
            own = _own_names(cls)
            _check(cls, {key: member for key, member in plain.items() if key not in own})
        except InvalidValue as error:
            details = [_error_details(issue, plain) for issue in error.issues]
            raise ValidationError.from_exception_data(cls.__name__, details) from None
        return by_shape(as_sent(value)) if model is None else model

    @classmethod
    def __get_pydantic_json_schema__(
        cls, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        if _own_names(cls):
            return handler(schema)
        return SpecType(cls.__schema__.described).__get_pydantic_json_schema__(schema, handler)


def _bypass_constructor(schema: dict[str, Any]) -> None:
    """Keeps pydantic from sending wire data through `__init__`, which takes Python names."""
    while schema["type"] != "model" and "schema" in schema:  # A subclass's validators wrap it.
        schema = schema["schema"]
    if schema["type"] == "model":
        schema["custom_init"] = False


def _check(model: type[Model], value: Json) -> None:
    limits = model.__schema__.api.limits
    try:
        ensure_plain(value, depth=limits.depth, digits=limits.number_digits)
    except MalformedJsonError as error:
        raise _not_json(error) from None
    if issues := model.__schema__.issues(value):
        raise InvalidValue(issues)
    if not isinstance(value, dict):
        raise InvalidValue([ValidationIssue((), "type", "must be an object to become a model")])


def _plain(model: type[Model], value: object) -> dict[str, Json]:
    try:
        plain: dict[str, Json] = to_plain(as_sent(value), model.__schema__.api.limits.depth)
    except RecursionError:
        raise _not_json("values are nested too deep") from None
    except ValueError as error:
        raise _not_json(error) from None
    return plain


def _not_json(cause: object) -> InvalidValue:
    return InvalidValue([ValidationIssue((), "json", f"is not plain JSON: {cause}")])


def _error_details(issue: ValidationIssue, value: Json) -> InitErrorDetails:
    """The error's type is the keyword that failed, or pydantic's usual name for that failure."""
    is_missing = issue.rule in ("required", "dependentRequired")
    kind = _PYDANTIC_ERRORS.get(issue.rule, issue.rule)
    try:
        found = lookup(value, issue.path[:-1] if is_missing else issue.path)
    except (LookupError, TypeError):
        found = value
    # FastAPI puts the input into its answer, which must be JSON.
    shown = None if issue.rule == "json" else found
    return InitErrorDetails(
        type=PydanticCustomError(kind, issue.message), loc=issue.path, input=shown
    )


def _validate_apart(model: type[Fields], value: Any, info: ValidationInfo) -> Any:
    by_name = True if info.context is _SHAPE_ONLY else None
    return model.__pydantic_validator__.validate_python(
        value, context=info.context, by_name=by_name
    )


def _is_generated(model: type[Fields]) -> bool:
    """False for a user's subclass of a generated class."""
    return model.__bases__ in ((Fields,), (Model,))


@lru_cache(maxsize=4096)
def _own_names(model: type[Fields]) -> frozenset[str]:
    """The wire names of the fields that a user's subclass adds."""
    bases = (base for base in model.__mro__ if issubclass(base, Fields) and _is_generated(base))
    names = [{member.wire_name for member in members_of(one)} for one in (model, next(bases))]
    return frozenset(names[0] - names[1])


@lru_cache(maxsize=4096)
def _nests_many_classes(model: type[GeneratedModel]) -> bool:
    for found in (nested := [model]):
        for member in members_of(found):
            nested += models_in(member.annotation).difference(nested)
        if len(nested) > _MAX_NESTED_CLASSES:
            return True
    return False


@lru_cache(maxsize=4096)
def _absent_when_none(model: type[Fields]) -> frozenset[str]:
    return frozenset(member.attribute for member in members_of(model) if not member.sends_none)
