"""Lets concurrent calls take each step of the pipeline one right after another.

The whole pipeline does not fit into a core's caches, and one step does. So under load, running a
step for many calls in a row takes less CPU.
"""

import asyncio
import types
from collections.abc import Generator


@types.coroutine
def next_step() -> Generator[None, None, None]:
    """Lets the other calls that are ready finish the current step, as `asyncio.sleep(0)` would."""
    yield


class ReplyBatch:
    """Holds calls whose replies arrive one by one, so that they go on together."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._held: list[asyncio.Future[None]] = []
        self._timer: asyncio.TimerHandle | None = None

    def join(self) -> asyncio.Future[None]:
        """Done at `release`, or `seconds` after the batch's first call joined."""
        loop = asyncio.get_running_loop()
        self._timer = self._timer or loop.call_later(self._seconds, self.release)
        self._held.append(held := loop.create_future())
        return held

    def release(self) -> None:
        if self._timer:
            self._timer.cancel()
            for held in self._held:
                if not held.done():
                    held.set_result(None)
            self._held, self._timer = [], None
