"""Reads and writes bodies with an `itemSchema`: server-sent events, JSON Lines and sequences."""

import re
from collections.abc import Iterator

from skillc.core.contract.model import Limits
from skillc.core.jsonvalue import Json, MalformedJsonError, dumps, json_type, loads
from skillc.core.schema.issues import ValidationIssue

_LINE_BREAK = re.compile(r"\r\n|\r|\n")
_NOT_IN_A_FIELD = re.compile(r"[\r\n\0]")
_EVENT_FIELDS = ("event", "id", "retry", "data")


def write_records(items: list[Json], prefix: str) -> bytes:
    return "".join(f"{prefix}{dumps(item)}\n" for item in items).encode()


def read_records(content: bytes, separator: bytes, limits: Limits) -> list[Json]:
    items: list[Json] = []
    try:
        for record in filter(bytes.strip, content.split(separator)):
            items.append(loads(record, depth=limits.depth, digits=limits.number_digits))
    except MalformedJsonError as error:
        raise MalformedJsonError(f"in item {len(items) + 1}, {error}") from None
    return items


def write_events(events: list[Json]) -> bytes:
    """The events must have passed `event_issues`."""
    lines: list[str] = []
    for event in events:
        for name in filter(event.__contains__, _EVENT_FIELDS):
            if event[name] is not None:
                text = str(int(event[name])) if name == "retry" else event[name]
                lines += (f"{name}: {line}\n" for line in _LINE_BREAK.split(text))
        lines.append("\n")
    return "".join(lines).encode()


def read_events(content: bytes) -> list[Json]:
    """As a browser does, it drops comments, unknown fields and an event that is cut off."""
    events: list[Json] = []
    event: dict[str, Json] = {}
    data: list[str] = []
    for line in _LINE_BREAK.split(content.decode("utf-8-sig", errors="replace"))[:-1]:
        name, _, text = line.partition(":")
        text = text.removeprefix(" ")
        if not line and (event or data):
            events.append(event | {"data": "\n".join(data)} if data else event)
            event, data = {}, []
        elif name == "data":
            data.append(text)
        elif name in ("event", "id"):
            event[name] = text
        elif name == "retry" and re.fullmatch("[0-9]{1,18}", text):
            event[name] = int(text)
    return events


def event_issues(event: Json) -> Iterator[ValidationIssue]:
    """Finds values that a server-sent event cannot carry, even if the schema allows them."""
    if not isinstance(event, dict) or all(value is None for value in event.values()):
        yield ValidationIssue((), "type", "must be an object with data, event, id or retry")
        return
    for name, value in event.items():
        if name not in _EVENT_FIELDS:
            message = "is not a field of an event; put it into data"
            yield ValidationIssue((name,), "additionalProperties", message)
        elif value is None:
            continue
        elif name == "retry":
            if json_type(value) != "integer" or value < 0:
                yield ValidationIssue((name,), "type", "must be a whole number from 0 on")
        elif not isinstance(value, str):
            yield ValidationIssue((name,), "type", "must be of type string")
        elif name != "data" and _NOT_IN_A_FIELD.search(value):
            yield ValidationIssue((name,), "format", "must be one line")
