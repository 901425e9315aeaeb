"""W3C trace context: reads a caller's `traceparent`, and passes it on to the call's effects."""

import re
from collections.abc import Callable, Sequence
from typing import ClassVar

from skillc.runtime.audit.records import Action, CallRecord
from skillc.runtime.caller import Caller

# A later version may have more fields, and is read as version 00.
_TRACEPARENT = re.compile(
    r"(?:00(?=.{53}\Z)|(?!00|ff)[0-9a-f]{2})"
    r"(-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2})(?:-.*)?"
)


def traced(caller: Caller, traceparent: object) -> Caller:
    """The caller with this trace context. An invalid one is ignored, as the standard says."""
    found = _TRACEPARENT.fullmatch(traceparent.strip()) if isinstance(traceparent, str) else None
    return caller._replace(traceparent=f"00{found[1]}") if found else caller


def traced_by_headers(caller: Caller, headers: Sequence[tuple[bytes, bytes]]) -> Caller:
    if b"traceparent" not in dict(headers):
        return caller
    lines = [line for name, line in headers if name == b"traceparent"]
    return traced(caller, lines[0].decode("latin-1")) if len(lines) == 1 else caller


class CallTrace:
    """The trace of a call that exports no spans. It passes the caller's context on unchanged."""

    with_spans: ClassVar["Callable[[CallRecord, str | None], CallTrace] | None"] = None
    """The factory that is used instead of this class while the process exports spans."""

    def __init__(self, record: CallRecord, traceparent: str | None) -> None:
        self.record = record
        record.traceparent = traceparent
        record.trace_id = traceparent.split("-")[1] if traceparent else None

    def starting(self, action: Action) -> str | None:
        """Returns the action's `traceparent`."""
        return self.record.traceparent

    def finish(self) -> None:
        """Called once the record is complete."""
