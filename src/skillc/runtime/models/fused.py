"""Validates a call's arguments and builds their models in one pass, with pydantic-core.

It only ever accepts. Whatever it does not is left to the general validator and to `typed`, which
define the result. A part of a schema that pydantic-core cannot check exactly calls those two.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cache
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from pydantic_core import CoreSchema, SchemaError, SchemaValidator, ValidationError
from pydantic_core import core_schema as core

from skillc.core.contract.model import LOCATIONS, Operation, Parameter
from skillc.core.jsonvalue import MAX_EXACT_FLOAT, Absent, Json
from skillc.core.schema.model import SIZE_KEYWORDS, Keyword, Schema, keyword_names
from skillc.core.schema.patterns import compile_pattern
from skillc.core.schema.sets import SchemaSet, conjuncts
from skillc.core.schema.validator import (
    Validator,
    divides_short_numbers,
    is_checked_format,
    quick_multiple,
)
from skillc.core.schema.views import standalone, view
from skillc.core.wire.messages import Arguments
from skillc.runtime.models.members import GeneratedModel, ModelField, members_of
from skillc.runtime.models.typed import is_model, options_of, reader_for, tagged

# A recursive or widely shared schema is written out, so both bound the work at start.
_MAX_DEPTH, _MAX_NODES = 12, 1000
_CHECKS = keyword_names("assertion", "branch", "condition") - {"$ref", "allOf", "type"}
_BOUNDS = {
    "ge": Schema.minimum,
    "le": Schema.maximum,
    "gt": Schema.exclusive_minimum,
    "lt": Schema.exclusive_maximum,
}
# These depend on the keywords beside them, so they cannot be checked apart.
_DEPENDENT = (
    Schema.pattern_properties,
    Schema.prefix_items,
    Schema.unevaluated_items,
    Schema.unevaluated_properties,
)
_DATE = (
    "[1-9][0-9]{3}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])"
    "|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
)
_HOUR_AND_MINUTE = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_USUAL_FORMATS = {
    "uuid": "[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    "date": _DATE,
    "date-time": (
        f"{_DATE}T{_HOUR_AND_MINUTE}:[0-5][0-9](?:[.][0-9]+)?(?:Z|[+-]{_HOUR_AND_MINUTE})"
    ),
}
"""Nearly all valid values. Leap days, leap seconds and rare spellings take the long way."""
_NOT_NULL = frozenset({dict, list, str, int, float, Decimal, bool})
_calling = core.no_info_plain_validator_function
_NOTHING = core.is_instance_schema(type("Nothing", (), {}))
_NO_BODY = core.chain_schema([core.is_instance_schema(Absent), _calling(lambda _: None)])

_Native = tuple[CoreSchema, Sequence[Keyword[Any]]] | None
"""A core schema, and the keywords that it checks."""


Known = Literal["nothing", "short", "valid"]
"""What needs no check: that all numbers are short, as `quick_loads` finds, or anything at all."""
FusedReader = Callable[[Arguments], dict[str, object] | None]


def fused_reader(
    operation: Operation, body: Schema | None, hints: Mapping[str, Any], known: Known
) -> FusedReader:
    """Gives the typed parts of valid arguments, by their names in `hints`, or None.

    `body` is None for a call without one.
    """
    parts: dict[str, CoreSchema] = dict.fromkeys(LOCATIONS, core.dict_schema(max_length=0))
    for location in LOCATIONS:
        if declared := operation.parameters_in(location):
            parts[location] = _parameters(declared, hints[location], known)
    parts["body"] = _compiled(body, hints["body"], known) if body else _NO_BODY
    fields = {name: core.model_field(schema) for name, schema in parts.items()}
    # Without this private option, pydantic-core may put a class's own validator in place of ours.
    validate = SchemaValidator(
        core.model_fields_schema(fields, from_attributes=True), _use_prebuilt=False
    ).validate_python

    def read(arguments: Arguments) -> dict[str, object] | None:
        try:
            typed: dict[str, object] = validate(arguments)[0]
        except ValidationError:
            return None
        return typed

    return read


def _parameters(
    declared: Sequence[Parameter], model: type[GeneratedModel], known: Known
) -> CoreSchema:
    schemas = {parameter.name: parameter.schema for parameter in declared}
    known = "nothing" if known == "short" else known  # That is known only of the body.
    native = _model(
        model,
        [parameter.name for parameter in declared if parameter.required],
        lambda member: _compiled(schemas[member.wire_name], member.annotation, known),
    )
    return native or _NOTHING


def _compiled(schema: Schema, annotation: Any, known: Known) -> CoreSchema:
    root = view(schema, "request")
    return _Compiler(root, known).compile([root], annotation, 0)


class _Compiler:
    def __init__(self, root: Schema, known: Known) -> None:
        self._schemas, self._known = root.schemas, known
        self._nodes = 0

    def compile(self, schemas: Sequence[Schema], annotation: Any, depth: int) -> CoreSchema:
        """For any value but null."""
        self._nodes += 1
        parts = conjuncts(*schemas)
        options = [option for option in options_of(annotation) if option not in (NoneType, bytes)]
        native = None
        if depth < _MAX_DEPTH and self._nodes < _MAX_NODES and not parts.has(*_DEPENDENT):
            native = self._union(parts, annotation, options, depth) or self._single(
                parts, options, depth + 1
            )
        if native is None:
            return _calling(self._general(schemas, annotation))
        if self._known == "valid":
            return native[0]
        checked = {keyword.name for keyword in native[1]}
        if not any(map(is_checked_format, parts.all(Schema.format))):
            checked.add(Schema.format.name)
        rest = [
            self._schemas.compile(keywords)
            for part in parts
            if (
                keywords := {
                    key: part.keywords[key] for key in _CHECKS & part.keywords.keys() - checked
                }
            )
        ]
        if not rest:
            return native[0]
        return core.no_info_before_validator_function(self._general(rest, Any), native[0])

    def _with_null(self, schemas: Sequence[Schema], annotation: Any, depth: int) -> CoreSchema:
        compiled = self.compile(schemas, annotation, depth)
        may_be_null = all("null" in schema.types for schema in schemas)
        is_nullable = may_be_null and self._validator(schemas).quickly_accepts(None)
        return core.nullable_schema(compiled) if is_nullable else compiled

    def _general(self, schemas: Sequence[Schema], annotation: Any) -> Callable[[Json], Any]:
        accepts = cache(lambda: self._validator(schemas).quickly_accepts)
        read, is_valid = reader_for(annotation), self._known == "valid"

        def validated(value: Json) -> Any:
            if type(value) in _NOT_NULL and (is_valid or accepts()(value)):
                return read(value)
            raise ValueError("left to the general validator")

        return validated

    def _validator(self, schemas: Sequence[Schema]) -> Validator:
        return Validator(standalone(self._schemas.compile({"allOf": [True, *schemas]})))

    def _single(self, parts: SchemaSet, options: list[Any], depth: int) -> _Native:
        kind = get_origin(options[0]) or options[0] if len(options) == 1 else None
        if kind is Literal:
            listed = list(
                filter(self._validator(parts.parts).quickly_accepts, get_args(options[0]))
            )
            return (core.literal_schema(listed), (Schema.enum, Schema.const)) if listed else None
        if kind is bool and "boolean" in parts.types:
            return core.bool_schema(strict=True), ()
        if kind is str and "string" in parts.types:
            return (core.str_schema(strict=True), ()) if self._known == "valid" else _string(parts)
        if kind is int and "integer" in parts.types:
            return self._listed_integer(parts) if parts.values else _integer(parts)
        if kind in (float, Decimal) and "number" in parts.types:
            return _number(parts, kind, self._known)
        if kind is list and "array" in parts.types:
            items = self._with_null(parts.all(Schema.items), get_args(options[0])[0], depth)
            native = core.list_schema(items, strict=True, fail_fast=True, **_sizes(parts, "array"))
            return native, (Schema.items, *SIZE_KEYWORDS["array"])
        if is_model(kind) and "object" in parts.types:
            return self._object(parts, options[0], depth)
        return None

    def _listed_integer(self, parts: SchemaSet) -> _Native:
        integers = [value for value in parts.values or () if type(value) is int]
        listed = list(filter(self._validator(parts.parts).quickly_accepts, integers))
        if not listed:
            return None
        # A literal alone would take 1.0 and true for 1.
        steps: list[CoreSchema] = [core.int_schema(strict=True), core.literal_schema(listed)]
        return core.chain_schema(steps), (Schema.enum, Schema.const, *_BOUNDS.values())

    def _object(self, parts: SchemaSet, model: type[GeneratedModel], depth: int) -> _Native:
        def value_of(member: ModelField) -> CoreSchema:
            build = self._with_null if member.sends_none else self.compile
            return build(parts.of_property(member.wire_name), member.annotation, depth)

        native = _model(model, parts.required, value_of)
        checked = (Schema.properties, Schema.required, Schema.additional_properties)
        return (native, checked) if native else None

    def _union(self, parts: SchemaSet, annotation: Any, options: list[Any], depth: int) -> _Native:
        """Where null or a tag rules out every branch but one."""
        unions = list(parts.unions())
        if len(unions) != 1 or not parts.types:
            return None
        types = self._schemas.compile({"type": sorted(parts.types)})
        owner, keyword = unions[0]
        branches = [branch for branch in owner.get(keyword) if branch.types - {"null"}]
        if len(branches) == 1:
            return self.compile([*branches, types], annotation, depth + 1), [keyword]
        key, models = tagged(options) if options and all(map(is_model, options)) else ("", {})
        listed = [conjuncts(*conjuncts(one).properties.get(key, ())).values for one in branches]
        if not models or None in listed:
            return None
        choices = {}
        for tag, model in models.items():
            fitting = [
                one for one, tags in zip(branches, listed, strict=True) if tag in (tags or ())
            ]
            if len(fitting) == 1:
                choices[tag] = self.compile([*fitting, types], model, depth + 1)
        return (core.tagged_union_schema(choices, key), [keyword]) if choices else None


def _model(
    model: type[GeneratedModel],
    required: Collection[str],
    value_of: Callable[[ModelField], CoreSchema],
) -> CoreSchema | None:
    """An undeclared property is left to the general validator, also where it is allowed."""
    members = members_of(model)
    if not {member.wire_name for member in members}.issuperset(required):
        return None
    fields = {}
    for member in members:
        value = value_of(member)
        if not member.required and member.wire_name not in required:
            default: dict[str, Any] = {"default": member.default}
            if member.make_default:
                default = {"default_factory": member.make_default}
            value = core.with_default_schema(value, **default)
        fields[member.attribute] = core.model_field(value, validation_alias=member.wire_name)
    if model.model_config.get("extra") == "allow":
        shape = core.model_fields_schema(fields, extra_behavior="allow", extras_schema=_NOTHING)
    else:
        shape = core.model_fields_schema(fields, extra_behavior="forbid")
    return core.model_schema(model, shape)


def _sizes(parts: SchemaSet, type_name: str) -> dict[str, Any]:
    minimum, maximum = parts.sizes(type_name)
    return {"min_length": min(minimum, 2**62), "max_length": min(maximum, 2**62)}


def _string(parts: SchemaSet) -> _Native:
    """A pattern runs on the same engine as in the general validator, in the same spelling."""
    sizes, patterns = _sizes(parts, "string"), set(map(compile_pattern, parts.all(Schema.pattern)))
    if len(patterns) == 1 and (pattern := patterns.pop()).is_linear:
        matching = core.str_schema(strict=True, pattern=pattern.rewritten, **sizes)
        with suppress(SchemaError):  # Too large for pydantic-core's limit.
            SchemaValidator(matching)
            return matching, (*SIZE_KEYWORDS["string"], Schema.pattern)
    formats = set(parts.all(Schema.format))
    if len(formats) == 1 and (usual := _USUAL_FORMATS.get(formats.pop())):
        matching = core.str_schema(strict=True, pattern=f"^{usual}$", **sizes)
        return matching, (*SIZE_KEYWORDS["string"], Schema.format)
    return core.str_schema(strict=True, **sizes), SIZE_KEYWORDS["string"]


def _integer(parts: SchemaSet) -> _Native:
    ge, le, gt, lt = map(parts.bounds, _BOUNDS.values())
    lowest = max([-(2**63), *map(math.ceil, ge), *(math.floor(bound) + 1 for bound in gt)])
    highest = min([2**63 - 1, *map(math.floor, le), *(math.ceil(bound) - 1 for bound in lt)])
    return core.int_schema(strict=True, ge=lowest, le=highest), list(_BOUNDS.values())


def _number(parts: SchemaSet, kind: type, known: Known) -> _Native:
    """Floats compare as their shortest decimal forms do."""
    bounds: dict[str, Any] = {"gt": [-MAX_EXACT_FLOAT], "lt": [MAX_EXACT_FLOAT]}
    checked: list[Keyword[Any]] = []
    for name, keyword in _BOUNDS.items():
        given: list[Any] = parts.all(keyword)
        if given and all(type(n) in (int, float) and abs(n) < MAX_EXACT_FLOAT for n in given):
            bounds[name] = [*bounds.get(name, ()), *given]
            checked.append(keyword)
    tightest = {name: (max if name[0] == "g" else min)(given) for name, given in bounds.items()}
    steps: list[CoreSchema] = [core.float_schema(strict=True, **tightest)]
    multiples = [
        quick_multiple(step)
        for step in parts.all(Schema.multiple_of)
        if known == "nothing" or (known == "short" and not divides_short_numbers(step))
    ]
    if all(multiples):
        steps += map(_calling, filter(None, multiples))
        checked.append(Schema.multiple_of)
    if kind is float and known == "short":
        return core.chain_schema(steps), checked
    # Even a strict float takes a Decimal, and would round it.
    if kind is float:
        return core.chain_schema([core.is_instance_schema((float, int)), *steps]), checked
    exactly = [
        core.chain_schema(
            [core.is_instance_schema(given), *steps, _calling(text), _calling(Decimal)]
        )
        for given, text in ((float, repr), (int, int))
    ]
    return core.union_schema(list(exactly), mode="left_to_right"), checked
