"""Decides whether more workers would help the calls that wait.

They help while the busy ones wait for something else. When the gateway's own process or the cores
are the limit, more workers only make every call slower and dearer, until all of them time out.
"""

import os
import time
from collections.abc import Callable
from io import FileIO
from typing import NamedTuple

QUICK_CALL_SECONDS = 0.003

_MEMORY = 0.9
"""The weight of earlier ticks. One tick alone says more about the scheduler than about the load."""
_SATURATED = 0.7
_MIN_ENDS_PER_SECOND = 200
_MAX_COMPUTING = max(4, 2 * (os.cpu_count() or 1))
_BURST_SECONDS = 0.075
"""While a burst arrives, few calls end even if they are quick."""
_NEWCOMER_SECONDS = 0.25
_SPINNING_SECONDS = 1


class Activity(NamedTuple):
    """Totals, or their change over some time."""

    seconds: float
    gateway_seconds: float
    """Spent on a core or waiting for one."""
    ended: float
    ended_quickly: float

    @classmethod
    def now(cls, ended: int, ended_quickly: int) -> "Activity":
        scheduling = _read("/proc/thread-self/schedstat").split()
        waited = int(scheduling[1]) / 1e9 if scheduling else 0
        return cls(time.monotonic(), time.process_time() + waited, ended, ended_quickly)


class GrowthPolicy:
    """Lasts while calls wait, and is asked at every tick."""

    def __init__(self, start: Activity) -> None:
        self._last, self._recent = start, Activity(0, 0, 0, 0)
        self._progressed_at = start.seconds
        self._settled_at = start.seconds + _BURST_SECONDS

    def workers_wanted(
        self, now: Activity, size: int, newcomers: int, count_computing: Callable[[], int]
    ) -> int:
        has_ended = now.ended > self._last.ended
        changes = zip(self._recent, self._last, now, strict=True)
        recent = Activity(*(_MEMORY * old + after - before for old, before, after in changes))
        self._last, self._recent = now, recent
        if has_ended:
            self._progressed_at = now.seconds
        stalled = now.seconds - self._progressed_at
        is_saturated = recent.gateway_seconds > _SATURATED * recent.seconds
        is_flowing = recent.ended >= _MIN_ENDS_PER_SECOND * recent.seconds
        if is_flowing and (is_saturated or 2 * recent.ended_quickly >= recent.ended):
            return 0
        computing = count_computing()
        if now.seconds < self._settled_at and (is_saturated or computing):
            return 0
        if computing < _MAX_COMPUTING:
            return 1 if has_ended or is_flowing or is_saturated else size
        if stalled > _SPINNING_SECONDS:  # The busy ones may never end.
            self._progressed_at = now.seconds
            return max(1, newcomers)
        return newcomers if stalled > _NEWCOMER_SECONDS else 0


def is_computing(process_id: int | None) -> bool:
    """Whether the process runs or waits for a core."""
    return _read(f"/proc/{process_id}/stat").rpartition(b") ")[2].startswith(b"R")


def _read(path: str) -> bytes:
    """Empty for a process that has ended, and outside Linux."""
    try:
        with FileIO(path) as file:
            return file.read(4096)
    except OSError:
        return b""
