"""Times, statuses and traces as people type them. `label` names the option or the field."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from skillc.core.errors import SkillcError

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def parse_time(label: str, text: str, *, ahead: bool = False) -> datetime:
    """Parses an ISO 8601 time (UTC by default), or a span from now such as 90d."""
    try:
        if span := re.fullmatch(r"([0-9]+)([smhdw])", text):
            length = timedelta(**{_UNITS[span[2]]: int(span[1])})
            return datetime.now(UTC) + (length if ahead else -length)
        given = datetime.fromisoformat(text)
        return given.replace(tzinfo=given.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise SkillcError(
            f"{label} takes a time such as 2026-01-31 or 2026-01-31T09:30:00Z, "
            f"or a span such as 30s, 15m, 12h, 90d or 2w, not {text!r}"
        ) from None


def parse_until(label: str, text: str) -> datetime:
    """Parses the end of a period. A date without a time includes that whole day."""
    end = parse_time(label, text)
    with suppress(ValueError, OverflowError):
        date.fromisoformat(text)
        end += timedelta(days=1)
    return end


def parse_trace_id(label: str, text: str) -> str:
    found = re.fullmatch("(?:[0-9a-f]{2}-)?([0-9a-f]{32})(?:-.*)?", text.strip().lower())
    if not found:
        raise SkillcError(f"{label} takes 32 hexadecimal digits or a traceparent, not {text!r}")
    return found[1]


def parse_statuses(label: str, text: str | None) -> range | None:
    if text is None or text == "unfinished":
        return None
    if not re.fullmatch("[1-5](?:[0-9]{2}|xx)", text.lower()):
        raise SkillcError(f"{label} takes a code such as 422, 5xx or unfinished, not {text!r}")
    return range(int(text.lower().replace("x", "0")), int(text.lower().replace("x", "9")) + 1)
