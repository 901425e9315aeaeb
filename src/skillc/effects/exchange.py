"""What came back from an upstream, and whether to ask again."""

import random
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz

from skillc.contract.model import Operation
from skillc.effects.port import UpstreamError
from skillc.wire.messages import Arguments

ATTEMPTS = 3
PASSING_STATUSES = frozenset({408, 429, 500, 502, 503, 504})
_FIRST_PAUSE = 0.1


@dataclass(frozen=True)
class Exchange:
    status: int
    headers: Mapping[str, str]
    """Names are in lower case."""
    body: bytes

    @property
    def retry_after(self) -> float:
        text = self.headers.get("retry-after", "").strip()
        if text.isascii() and text.isdigit():
            return float(text)
        try:
            moment = parsedate_tz(text)
            return mktime_tz(moment) - time.time() if moment else 0
        except (ValueError, OverflowError):
            return 0


class Unreachable(Exception):
    """The connection failed. Handlers see only the UpstreamError of the last attempt."""

    def __init__(self, message: str, *, was_sent: bool) -> None:
        super().__init__(message)
        self.error = UpstreamError(message)
        self.was_sent = was_sent


def is_repeatable(operation: Operation, arguments: Arguments) -> bool:
    """A read, or a write that the upstream can recognise when it comes again."""
    keys = (value for name, value in arguments.headers.items() if name.lower() == "idempotency-key")
    return not operation.writes or any(keys)


def pause_after(attempt: int, asked: float) -> float:
    return max(asked, _FIRST_PAUSE * 2.0 ** (attempt - 1) * random.uniform(1, 1.5))
