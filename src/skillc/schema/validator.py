"""The only judge of whether a value fits a schema."""

import re
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from decimal import Decimal
from typing import Any

import jsonschema_rs

from skillc.jsonvalue import Json, as_decimal, descendants
from skillc.schema.explainer import Explainer
from skillc.schema.issues import SOURCE_PATTERN, TIMED_PATTERN, UNIQUE_ITEMS, ValidationIssue
from skillc.schema.model import Schema, Schemas, with_subschemas
from skillc.schema.patterns import Clock, compile_pattern, literal
from skillc.schema.views import Direction, view

_BASE64 = re.compile(r"[A-Za-z0-9+/]*={0,2}")
_clock: ContextVar[Clock] = ContextVar("clock")


class Judge:
    """Hands out validators for the schemas of one document."""

    def __init__(self, schemas: Schemas, pattern_seconds: float = 0.25) -> None:
        self._schemas = schemas
        self._pattern_seconds = pattern_seconds
        self._validators: dict[tuple[int, Direction], tuple[Schema, Validator]] = {}

    def validator(self, schema: Schema, direction: Direction) -> "Validator":
        """Kept for as long as the judge, by the identity of `schema`."""
        key = (id(schema), direction)
        if key not in self._validators:
            standalone = view(self._schemas, schema, direction)
            self._validators[key] = schema, Validator(standalone, self._pattern_seconds)
        return self._validators[key][1]


class Validator:
    """Judges plain JSON values against a schema that stands alone."""

    def __init__(self, schema: Schema, pattern_seconds: float = 0.25) -> None:
        self.schema = schema
        self._pattern_seconds = pattern_seconds
        self._timed = self._timed_keys = False
        prepared = self._prepare(schema, lambda _: [])
        self._compiled = _compile(prepared)
        self._explainer = Explainer(prepared, _compile)

    def accepts(self, value: Json) -> bool:
        return not self.issues(value, 1) if self._timed else self._compiled.is_valid(value)

    def issues(self, value: Json, most: int = 100) -> list[ValidationIssue]:
        if not self._timed:
            return [] if self._compiled.is_valid(value) else self._explainer.issues(value, most)
        clock = Clock(self._pattern_seconds)
        _clock.set(clock)
        explainer, compiled = self._explainer, self._compiled
        if self._timed_keys:
            keys = {key for each in descendants(value) if isinstance(each, dict) for key in each}
            prepared = self._prepare(self.schema, lambda fits: [k for k in keys if fits(k)])
            try:
                compiled, explainer = _compile(prepared), Explainer(prepared, _compile)
            except ValueError:  # More keys than a pattern can list.
                clock.left = 0
        found = [] if compiled.is_valid(value) else explainer.issues(value, most)
        if clock.left > 0:
            return found
        path = next((issue.path for issue in found if issue.rule == "pattern"), ())
        return [ValidationIssue(path, "pattern", "takes too long to match; send less text")]

    def _prepare(
        self, schema: Schema, matching: Callable[[Callable[[str], bool]], list[str]]
    ) -> Schema:
        """The schema with its patterns as the engines need them."""
        if not isinstance(schema, dict):
            return schema
        prepared = with_subschemas(schema, lambda _, inner: self._prepare(inner, matching))
        if prepared.get("uniqueItems"):
            prepared[UNIQUE_ITEMS] = prepared.pop("uniqueItems")
        if "pattern" in prepared:
            prepared[SOURCE_PATTERN] = source = prepared.pop("pattern")
            pattern = compile_pattern(source)
            if pattern.linear:
                prepared["pattern"] = pattern.spelled_out
            else:
                prepared[TIMED_PATTERN], self._timed = source, True

        def key_pattern(source: str) -> str:
            pattern = compile_pattern(source)
            if pattern.linear:
                return pattern.spelled_out
            # No hook times patternProperties, so the keys that match are listed for each value.
            self._timed = self._timed_keys = True
            keys = matching(lambda key: pattern.search(key, _clock.get()))
            return f"^(?:{'|'.join(map(literal, keys))})$" if keys else "a^"

        if "patternProperties" in prepared:
            groups: dict[str, list[Schema]] = {}
            for source, inner in prepared["patternProperties"].items():
                groups.setdefault(key_pattern(source), []).append(inner)
            prepared["patternProperties"] = {key: {"allOf": each} for key, each in groups.items()}
        return prepared


class _TimedPattern:
    def __init__(self, parent_schema: dict[str, Any], value: Any, schema_path: Any) -> None:
        self._pattern = compile_pattern(value)

    def validate(self, instance: Json) -> None:
        if isinstance(instance, str) and not self._pattern.search(instance, _clock.get()):
            raise ValueError("no match")


def _is_base64(text: str) -> bool:
    return len(text) % 4 == 0 and _BASE64.fullmatch(text) is not None


def _compile(schema: Schema) -> jsonschema_rs.Draft202012Validator:
    return jsonschema_rs.Draft202012Validator(
        schema,
        validate_formats=True,
        formats={"byte": _is_base64},
        offline=True,
        mask="the value",
        email_options=jsonschema_rs.EmailOptions(allow_display_text=False),
        pattern_options=jsonschema_rs.RegexOptions(),
        keywords={TIMED_PATTERN: _TimedPattern, UNIQUE_ITEMS: UniqueItems},
    )


class UniqueItems:
    def __init__(self, parent_schema: dict[str, Any], value: Any, schema_path: Any) -> None:
        pass

    def validate(self, instance: Json) -> None:
        if isinstance(instance, list) and len(set(map(_key, instance))) < len(instance):
            raise ValueError("not unique")


def _key(value: Json) -> Hashable:
    """Equal for equal JSON values. Numbers become bytes, whose hash a caller cannot choose."""
    kind = type(value)
    if kind is dict:
        return frozenset(zip(value, map(_key, value.values()), strict=True))
    if kind is list:
        return tuple(map(_key, value))
    if kind is int or kind is float or kind is Decimal:
        return b"%x/%x" % (value if kind is int else as_decimal(value)).as_integer_ratio()
    scalar: Hashable = value
    return scalar
