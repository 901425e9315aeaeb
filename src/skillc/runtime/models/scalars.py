"""Converts JSON numbers and formatted strings to their Python types, without loss."""

import re
from collections.abc import Callable, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Any, Self, TypeAlias
from uuid import UUID

from pydantic import ValidatorFunctionWrapHandler, WrapValidator

from skillc.core.jsonvalue import MAX_EXACT_FLOAT, Json, as_decimal
from skillc.core.schema.issues import ValidationIssue

_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_BELOW_MICROSECONDS = re.compile(r"\.[0-9]{6}0*[1-9]")


class InvalidValue(ValueError):
    """What `Model.parse` raises. The message names places and rules, not values."""

    def __init__(self, issues: Sequence[ValidationIssue]) -> None:
        self.issues = issues
        super().__init__("; ".join(f"{f.location or 'the value'} {f.message}" for f in issues))


class LongFloat(float):
    """A float that remembers the exact number it was rounded from, and is sent as that."""

    exact: int | Decimal

    def __new__(cls, exact: int | Decimal) -> Self:
        near = super().__new__(cls, Decimal(exact))
        near.exact = exact
        return near


def to_float(number: Json) -> float:
    if type(number) is int and -MAX_EXACT_FLOAT < number < MAX_EXACT_FLOAT:
        return float(number)
    return number if isinstance(number, float) else LongFloat(number)


def _keep_exact(value: object, as_float: ValidatorFunctionWrapHandler) -> Any:
    if type(value) is Decimal and value.is_finite():
        return LongFloat(value)
    return to_float(value) if type(value) in (LongFloat, int) else as_float(value)


Number: TypeAlias = Annotated[float, WrapValidator(_keep_exact)]
"""A float that a model's constructor does not round."""


def to_int(number: Json) -> Json:
    """Converts 2.0 to 2. A fraction is kept, since another branch of a union may allow it."""
    if isinstance(number, int):
        return number
    whole = int(exact := as_decimal(number))
    return whole if whole == exact else number


def _to_date(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise _cannot_hold("must be a date from the year 1 on") from None


def _to_datetime(text: str) -> datetime:
    if _BELOW_MICROSECONDS.search(text):
        raise _cannot_hold("must have at most 6 digits after the seconds")
    try:
        return datetime.fromisoformat(text.upper())
    except ValueError:
        raise _cannot_hold("must be a time from the year 1 on, and no leap second") from None


def _cannot_hold(message: str) -> InvalidValue:
    return InvalidValue([ValidationIssue((), "format", message)])


NUMBERS: dict[Any, Callable[[Any], Any]] = {Decimal: as_decimal, float: to_float, int: to_int}
TO_DECIMAL: dict[type, Callable[[Any], Decimal]] = {
    int: Decimal,
    float: lambda number: Decimal(repr(number)),
}
"""What `as_decimal` does for each type, without testing the type again."""
FORMATTED: dict[Any, tuple[re.Pattern[str], Callable[[str], Any]]] = {
    date: (re.compile(_DATE), _to_date),
    datetime: (re.compile(_DATE + "[Tt].+"), _to_datetime),
    UUID: (re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"), UUID),
}
"""For each rich type, the pattern that recognises its strings and the function to read them."""
