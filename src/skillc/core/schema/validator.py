"""Validates values against schemas, with jsonschema-rs."""

import operator
import re
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from decimal import Decimal
from fractions import Fraction
from functools import cache, cached_property
from typing import Any

import jsonschema_rs

from skillc.core.jsonvalue import Json, as_decimal, descendants
from skillc.core.schema.allowance import AllowanceExceededError, time_left
from skillc.core.schema.explainer import Explainer
from skillc.core.schema.issues import (
    EXACT,
    SOURCE_PATTERN,
    TIMED_PATTERN,
    UNIQUE_ITEMS,
    ValidationIssue,
)
from skillc.core.schema.model import (
    DEFAULT_PATTERN_TIMEOUT,
    JsonSchema,
    Number,
    Schema,
    per_schema,
    with_subschemas,
)
from skillc.core.schema.patterns import TimeBudget, compile_pattern, literal
from skillc.core.schema.unique import UniqueItems
from skillc.core.schema.views import Direction, standalone, view

_BASE64 = re.compile(r"[A-Za-z0-9+/]*={0,2}")
_MULTIPLE_OF = "x-skillc-multiple-of"
_MAX_STEP_DIGITS = 12
_BOUNDS = {
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
}
_budget: ContextVar[TimeBudget] = ContextVar("budget")


class Validator:
    """Validates plain JSON values against a schema that has no outside references."""

    def __init__(
        self, schema: JsonSchema, pattern_timeout: float = DEFAULT_PATTERN_TIMEOUT
    ) -> None:
        self.schema = schema
        self._pattern_timeout = pattern_timeout
        self._timed = self._timed_keys = False
        prepared = self._prepare(schema, lambda _: [])
        self._compiled = _compile(prepared)
        self._explainer = Explainer(prepared, _compile)
        self._prepared = prepared

    @property
    def may_backtrack(self) -> bool:
        return self._timed

    @cached_property
    def quickly_accepts(self) -> Callable[[Json], bool]:
        """A quick check that never accepts an invalid value.

        It accepts nothing if the schema has a pattern that needs a time limit.
        """
        return self._quick(are_numbers_short=False)

    @cached_property
    def quickly_accepts_short(self) -> Callable[[Json], bool]:
        """Like `quickly_accepts`, for a value whose numbers have at most two decimals."""
        return self._quick(are_numbers_short=True)

    def accepts(self, value: Json) -> bool:
        return not self.issues(value, 1) if self._timed else self._compiled.is_valid(value)

    def issues(self, value: Json, limit: int = 100) -> list[ValidationIssue]:
        if not self._timed:
            return [] if self._compiled.is_valid(value) else self._explainer.issues(value, limit)
        budget = TimeBudget(seconds := min(self._pattern_timeout, time_left()))
        _budget.set(budget)
        explainer, compiled = self._explainer, self._compiled
        if self._timed_keys:
            keys = {key for node in descendants(value) if isinstance(node, dict) for key in node}
            prepared = self._prepare(self.schema, lambda fits: [k for k in keys if fits(k)])
            try:
                compiled, explainer = _compile(prepared), Explainer(prepared, _compile)
            except ValueError:  # More keys than a pattern can list.
                budget.left = 0
        found = [] if compiled.is_valid(value) else explainer.issues(value, limit)
        if budget.left > 0:
            return found
        if seconds < self._pattern_timeout:
            raise AllowanceExceededError
        path = next((issue.path for issue in found if issue.rule == "pattern"), ())
        return [ValidationIssue(path, "pattern", "takes too long to match; send less text")]

    def _quick(self, are_numbers_short: bool) -> Callable[[Json], bool]:
        if self._timed:
            return lambda _: False
        quick = _with_quick_multiples(self._prepared, are_numbers_short)
        return (self._compiled if quick == self._prepared else _compile(quick)).is_valid

    def _prepare(
        self, schema: JsonSchema, matching: Callable[[Callable[[str], bool]], list[str]]
    ) -> JsonSchema:
        """Returns the schema with its patterns rewritten and skillc's own keywords put in."""
        if not isinstance(schema, dict):
            return schema
        prepared = with_subschemas(schema, lambda _, inner: self._prepare(inner, matching))
        if prepared.get("uniqueItems"):
            prepared[UNIQUE_ITEMS] = prepared.pop("uniqueItems")
        for keyword in _BOUNDS:
            if abs(prepared.get(keyword, 0)) > 2**63:
                prepared[EXACT + keyword] = prepared.pop(keyword)
        if "pattern" in prepared:
            prepared[SOURCE_PATTERN] = source = prepared.pop("pattern")
            pattern = compile_pattern(source)
            if pattern.is_linear:
                prepared["pattern"] = pattern.rewritten
            else:
                prepared[TIMED_PATTERN], self._timed = source, True

        def key_pattern(source: str) -> str:
            pattern = compile_pattern(source)
            if pattern.is_linear:
                return pattern.rewritten
            # A custom keyword cannot time patternProperties, so the matching keys are listed.
            self._timed = self._timed_keys = True
            keys = matching(lambda key: pattern.search(key, _budget.get()))
            return f"^(?:{'|'.join(map(literal, keys))})$" if keys else "a^"

        if "patternProperties" in prepared:
            groups: dict[str, list[JsonSchema]] = {}
            for source, inner in prepared["patternProperties"].items():
                groups.setdefault(key_pattern(source), []).append(inner)
            prepared["patternProperties"] = {key: {"allOf": group} for key, group in groups.items()}
        return prepared


@per_schema
def validator_for(schema: Schema, direction: Direction) -> Validator:
    build: type[Validator] = schema.schemas.validator_class or Validator
    return build(standalone(view(schema, direction)), schema.schemas.pattern_timeout)


def all_accept(schemas: Iterable[Schema], direction: Direction, value: Json) -> bool:
    return all(validator_for(schema, direction).accepts(value) for schema in schemas)


@cache
def is_checked_format(name: str) -> bool:
    """Whether values are checked for this format. Others, such as `password`, only annotate."""
    try:
        jsonschema_rs.Draft202012Validator(
            {"format": name}, validate_formats=True, formats=_FORMATS, ignore_unknown_formats=False
        )
    except ValueError:
        return False
    return True


class _TimedPattern:
    def __init__(self, parent_schema: dict[str, Any], value: Any, schema_path: Any) -> None:
        self._pattern = compile_pattern(value)

    def validate(self, instance: Json) -> None:
        if isinstance(instance, str) and not self._pattern.search(instance, _budget.get()):
            raise ValueError("no match")


class _LargeBound:
    """jsonschema-rs rounds a fraction before it compares it with a bound past 64 bits."""

    def __init__(self, parent_schema: dict[str, Any], value: Any, schema_path: Any) -> None:
        self._holds, self._bound = _BOUNDS[schema_path[-1].removeprefix(EXACT)], as_decimal(value)

    def validate(self, instance: Json) -> None:
        is_number = type(instance) is not bool and isinstance(instance, int | float | Decimal)
        if is_number and not self._holds(as_decimal(instance), self._bound):
            raise ValueError("out of bounds")


def _is_base64(text: str) -> bool:
    return len(text) % 4 == 0 and _BASE64.fullmatch(text) is not None


_FORMATS: dict[str, Callable[[str], bool]] = {"byte": _is_base64}


def _compile(schema: JsonSchema) -> jsonschema_rs.Draft202012Validator:
    return jsonschema_rs.Draft202012Validator(
        schema,
        validate_formats=True,
        formats=_FORMATS,
        offline=True,
        mask="the value",
        email_options=jsonschema_rs.EmailOptions(allow_display_text=False),
        pattern_options=jsonschema_rs.RegexOptions(),
        keywords={
            TIMED_PATTERN: _TimedPattern,
            UNIQUE_ITEMS: UniqueItems,
            _MULTIPLE_OF: _MultipleOf,
            **{EXACT + keyword: _LargeBound for keyword in _BOUNDS},
        },
    )


def _quick_multiple(step: Number) -> Callable[[float], float] | None:
    """Returns a quick test for multiples of a step such as 0.01, or None if there is none.

    The test raises ValueError for a number that needs the exact, slower check of jsonschema-rs.
    """
    places = -int(as_decimal(step).as_tuple().exponent)
    if not isinstance(step, float) or not 0 < places <= _MAX_STEP_DIGITS:
        return None
    scale = 10.0**places
    whole_step, limit = int(as_decimal(step).scaleb(places)), 1e15 / scale

    def checked(number: float) -> float:
        # Decimals of up to 15 digits all have different floats, so this comparison is exact.
        if -limit < number < limit:
            scaled = (number * scale + 0.5) // 1
            if scaled / scale == number and not scaled % whole_step:
                return number
        raise ValueError("needs the exact check")

    return checked


def _divides_short_numbers(step: Number) -> bool:
    """Whether every number with at most two decimals is a multiple of the step."""
    return (Fraction(1, 100) / Fraction(as_decimal(step))).denominator == 1


def _with_quick_multiples(schema: JsonSchema, are_numbers_short: bool) -> JsonSchema:
    if not isinstance(schema, dict):
        return schema
    copy = with_subschemas(schema, lambda _, inner: _with_quick_multiples(inner, are_numbers_short))
    if are_numbers_short and _divides_short_numbers(copy.get("multipleOf", 1)):
        del copy["multipleOf"]
    elif _quick_multiple(copy.get("multipleOf", 1)):
        copy[_MULTIPLE_OF] = repr(copy.pop("multipleOf"))
    return copy


class _MultipleOf:
    def __init__(self, parent_schema: dict[str, Any], value: Any, schema_path: Any) -> None:
        self._quick: Any = _quick_multiple(float(value))
        self._exact = _compile({"multipleOf": float(value)})

    def validate(self, instance: Json) -> None:
        try:
            self._quick(instance)
        except (ValueError, TypeError):
            self._exact.validate(instance)
