"""Conversions of a query's values that both databases need."""

import base64
import re
from datetime import UTC, datetime
from decimal import Decimal

from skillc.core.contract.values import ValueType
from skillc.core.jsonvalue import Json
from skillc.runtime.db.connection import SqlError

_INSTANT = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d")


def from_base64(text: str) -> bytes:
    try:
        return base64.b64decode(text, validate=True)
    except ValueError:
        raise SqlError("unfit", "binary data is not Base64") from None


def normalized(value: Json, declared: ValueType) -> Json:
    """A single value in the form that is stored. What goes into a JSON document stays as it is."""
    match value, declared.kind:
        case float() | Decimal(), "integer":
            return int(value)
        case str(), "instant":
            # One width and one zone, so that text sorts like time.
            return in_utc(value, "microseconds")
    return value


def in_utc(text: str, timespec: str = "auto") -> str:
    """Converts a time to UTC, the default zone. One that Python cannot hold stays as it is."""
    if not _INSTANT.match(text):
        return text
    try:
        moment = datetime.fromisoformat(text.upper())
        if moment.tzinfo:
            moment = moment.astimezone(UTC).replace(tzinfo=None)
    except (ValueError, OverflowError):
        return text
    return moment.isoformat(timespec=timespec) + "Z"
