"""Decides whether more workers would help the calls that wait.

They help while the busy workers wait for an upstream, a database or a timer. When the gateway's
own process or the cores are the limit, more workers only slow down every call.
"""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

_DECAY = 0.9
"""The weight of earlier ticks in the moving average. A single tick is too noisy."""
_SATURATED = 0.7
"""The gateway's process is the limit if it is busy for this share of the time."""
_STEADY_CALLS_PER_SECOND = 200
_MAX_COMPUTING = max(4, 2 * (os.cpu_count() or 1))
_BURST_SECONDS = 0.075
"""At the start of a burst, few calls end even if they are quick."""
_NEWCOMER_SECONDS = 0.25
"""After this long without an ended call, each user who has no worker gets one."""
_STUCK_SECONDS = 1
"""After this long without an ended call, the busy workers may be in an endless loop."""


class Activity(NamedTuple):
    """Running totals, or their change over some time."""

    seconds: float
    gateway_seconds: float
    """The time that the gateway spent on a core or waiting for one."""
    ended_calls: float

    @classmethod
    def now(cls, ended_calls: int) -> "Activity":
        scheduling = _read("/proc/thread-self/schedstat").split()
        waited = int(scheduling[1]) / 1e9 if scheduling else 0
        return cls(time.monotonic(), time.process_time() + waited, ended_calls)


class GrowthPolicy:
    """The pool creates one when calls begin to wait, and asks it at every tick until none does."""

    def __init__(self, start: Activity) -> None:
        self._last, self._recent = start, Activity(0, 0, 0)
        self._progressed_at = start.seconds
        self._burst_ends_at = start.seconds + _BURST_SECONDS

    def workers_wanted(
        self, now: Activity, size: int, newcomers: int, count_computing: Callable[[], int]
    ) -> int:
        """Returns how many workers to add to a pool of `size`."""
        has_ended = now.ended_calls > self._last.ended_calls
        changes = zip(self._recent, self._last, now, strict=True)
        recent = Activity(*(_DECAY * old + after - before for old, before, after in changes))
        self._last, self._recent = now, recent
        if has_ended:
            self._progressed_at = now.seconds
        stalled_seconds = now.seconds - self._progressed_at
        is_saturated = recent.gateway_seconds > _SATURATED * recent.seconds
        is_steady = recent.ended_calls >= _STEADY_CALLS_PER_SECOND * recent.seconds
        if is_steady and is_saturated:
            return 0
        computing = count_computing()
        if now.seconds < self._burst_ends_at and (is_saturated or computing):
            return 0
        if computing < _MAX_COMPUTING:
            # If nothing happens at all, every worker is waiting, and the pool doubles.
            return 1 if has_ended or is_steady or is_saturated else size
        if stalled_seconds > _STUCK_SECONDS:
            self._progressed_at = now.seconds
            return max(1, newcomers)
        return newcomers if stalled_seconds > _NEWCOMER_SECONDS else 0


def is_computing(process_id: int | None) -> bool:
    """Whether the process runs or waits for a core."""
    return _read(f"/proc/{process_id}/stat").rpartition(b") ")[2].startswith(b"R")


def _read(path: str) -> bytes:
    """Returns no bytes for a process that has ended, and outside Linux."""
    try:
        return Path(path).read_bytes()
    except OSError:
        return b""
