"""Validates with python-jsonschema, so that fuzzing also tests skillc's own validator.

It is overruled only where it reads a schema as Python does, and not as JSON Schema says:

- A pattern, unless both it and the text are plain enough to mean the same in ECMA-262.
- A format that it accepts, since its checks are lax or missing. Any text with an @ is an email.
- A leap second and the year 0, which it refuses.
- A value on which it never finishes, or which passes skillc's time limit for patterns.
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from functools import cache
from itertools import islice
from typing import Any

import regex
from jsonschema import Draft202012Validator, FormatChecker, ValidationError, validators
from referencing import Registry

from skillc.core.jsonvalue import Json, as_decimal, descendants
from skillc.core.schema.issues import ValidationIssue, worded
from skillc.core.schema.model import DEFAULT_PATTERN_TIMEOUT, JsonSchema
from skillc.core.schema.validator import Validator

_FORMATS = FormatChecker(("date", "date-time", "time", "email", "ipv4", "ipv6", "uuid"))
_NOT_A_PYTHON_TIME = re.compile(r"^0000-|:\d\d:60")
# Empty and nested sets, {,n}, flags, and escapes other than the common ones.
_DIALECT_SYNTAX = re.compile(r"\[\^?\]|\[:|\{,|\(\?[^:=!<]|\\[^dDsSwWbtnr\W]")
_MAX_KEY_LENGTH = 24
"""python-jsonschema matches keys without a time limit."""


class IndependentValidator(Validator):
    """Gives python-jsonschema's verdict, in skillc's words where the two agree."""

    def __init__(
        self, schema: JsonSchema, pattern_timeout: float = DEFAULT_PATTERN_TIMEOUT
    ) -> None:
        self._independent = _Python(_exact(schema), registry=Registry())
        self._key_patterns = [
            pattern
            for node in descendants(schema)
            if isinstance(node, dict) and isinstance(node.get("patternProperties"), dict)
            for pattern in node["patternProperties"]
        ]
        super().__init__(schema, pattern_timeout)

    def accepts(self, value: Json) -> bool:
        return not self.issues(value, 1)

    def issues(self, value: Json, limit: int = 100) -> list[ValidationIssue]:
        own = super().issues(value, limit)
        if any(issue.message.startswith("takes too long") for issue in own):
            return own
        if self._key_patterns and not self._has_plain_keys(value):
            return own
        try:
            errors = list(islice(self._independent.iter_errors(_exact(value)), limit))
        except (RecursionError, re.error):
            return own
        return own if bool(own) == bool(errors) else list(map(_issue, errors))

    def _has_plain_keys(self, value: Json) -> bool:
        keys = "".join(
            key if len(key) <= _MAX_KEY_LENGTH else "\0"
            for node in descendants(value)
            if isinstance(node, dict)
            for key in node
        )
        return all(_is_plain(pattern, keys) for pattern in self._key_patterns)


def _exact(value: Json) -> Json:
    """Numbers become fractions, so that 0.3 is a multiple of 0.1."""
    if isinstance(value, dict):
        return {key: _exact(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(_exact, value))
    if isinstance(value, float | Decimal):
        number = Fraction(as_decimal(value))
        return number.numerator if number.denominator == 1 else number
    return value


def _issue(error: ValidationError) -> ValidationIssue:
    rule, bound = str(error.validator), error.validator_value
    demand = worded(rule, bound) if isinstance(bound, int | str) else ""
    message = (
        f"{demand or f'violates {rule}'}, says python-jsonschema; skillc's validator disagrees"
    )
    return ValidationIssue(tuple(error.absolute_path), rule, message)


def _is_plain(pattern: str, text: str) -> bool:
    return (pattern + text).isascii() and text.isprintable() and not _DIALECT_SYNTAX.search(pattern)


@cache
def _skillcs(keyword: str, value: str) -> Validator:
    return Validator({keyword: value})


def _pattern(_: Any, pattern: str, text: Json, __: Any) -> Iterator[ValidationError]:
    if isinstance(text, str) and not _matches(pattern, text):
        yield ValidationError("does not match")


def _matches(pattern: str, text: str) -> bool:
    if _is_plain(pattern, text):
        try:
            return regex.search(pattern, text, timeout=DEFAULT_PATTERN_TIMEOUT) is not None
        except (regex.error, TimeoutError):
            pass
    return _skillcs("pattern", pattern).accepts(text)


def _format(_: Any, name: str, text: Json, __: Any) -> Iterator[ValidationError]:
    if isinstance(text, str) and not (
        (_NOT_A_PYTHON_TIME.search(text) or _FORMATS.conforms(text, name))
        and _skillcs("format", name).accepts(text)
    ):
        yield ValidationError("has another format")


_Python = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator, {"pattern": _pattern, "format": _format}
)
