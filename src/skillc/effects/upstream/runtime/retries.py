"""Decides whether a request to an upstream is sent again, and when."""

import asyncio
import random
import time
from email.utils import mktime_tz, parsedate_tz

_MAX_ATTEMPTS = 3
_RETRY_STATUSES = frozenset({408, 429, 500, 502, 503, 504})
_FIRST_DELAY_SECONDS = 0.1
_MAX_DELAY_SECONDS = 5


class RetryPolicy:
    """Follows the attempts of one request, which share one deadline."""

    def __init__(self, *, writes: bool, has_key: bool, deadline: float) -> None:
        self.delay: float | None = None
        """The seconds to wait before the next attempt, or None if there is none."""
        self.is_in_doubt = False
        """Whether an earlier attempt may have written, although the last one failed."""
        self._writes, self._may_repeat, self._deadline = writes, has_key or not writes, deadline
        self._attempts = 0
        self._may_have_arrived = self._is_running = self._has_renewed = False

    def start_attempt(self) -> None:
        self._attempts += 1
        self.delay, self.is_in_doubt = None, self._is_running

    def note_connection_failure(self, *, was_sent: bool) -> None:
        self._may_have_arrived |= was_sent
        if self._may_repeat or not was_sent:
            self._schedule(0)

    def note_answer(self, status: int, retry_after: str, *, has_expired_token: bool) -> None:
        if has_expired_token and not self._has_renewed:
            # The upstream did nothing, so this is safe for any request and costs no attempt.
            self._has_renewed, self.delay = True, 0
            self._attempts -= 1
            return
        follows_write = self._writes and self._may_have_arrived
        # With an idempotency key, 409 means that the first attempt is still running.
        is_running = follows_write and status == 409
        self._is_running |= is_running
        self.is_in_doubt = (
            is_running
            or (follows_write and status in (401, 408, 429))
            or (self._is_running and status in _RETRY_STATUSES)
        )
        self._may_have_arrived |= status != 429
        if is_running or (self._may_repeat and status in _RETRY_STATUSES):
            self._schedule(_seconds(retry_after))

    def _schedule(self, retry_after: float) -> None:
        backoff = min(_FIRST_DELAY_SECONDS * 2 ** (self._attempts - 1), _MAX_DELAY_SECONDS)
        delay = max(retry_after, backoff * random.uniform(1, 1.5))
        has_time = asyncio.get_running_loop().time() + delay < self._deadline
        if has_time and (self._attempts < _MAX_ATTEMPTS or self._is_running):
            self.delay = delay


def _seconds(retry_after: str) -> float:
    text = retry_after.strip()
    if text.isascii() and text.replace(".", "", 1).isdigit():
        return float(text)
    try:
        moment = parsedate_tz(text)
        return mktime_tz(moment) - time.time() if moment else 0
    except (ValueError, OverflowError):
        return 0
