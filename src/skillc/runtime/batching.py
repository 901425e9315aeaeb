"""Lets concurrent calls take each step of the pipeline one right after another.

The whole pipeline does not fit into a core's caches, and one step does. So under load, running a
step for many calls in a row takes less CPU.
"""

import asyncio
import types
from collections.abc import Generator
from typing import Generic, TypeVar

T = TypeVar("T")


@types.coroutine
def next_step() -> Generator[None, None, None]:
    """Lets the other calls that are ready finish the current step, as `asyncio.sleep(0)` would."""
    yield


class ReplyBatch(Generic[T]):
    """Holds replies that arrive one by one, so that their calls go on together."""

    def __init__(self, seconds: float) -> None:
        self._loop, self._seconds = asyncio.get_running_loop(), seconds
        self._held: list[tuple[asyncio.Future[T], T]] = []
        self._timer: asyncio.TimerHandle | None = None

    def hold(self, answer: asyncio.Future[T], reply: T) -> None:
        """Sets the answer at `release`, or `seconds` after the batch's first reply."""
        self._timer = self._timer or self._loop.call_later(self._seconds, self.release)
        self._held.append((answer, reply))

    def release(self) -> None:
        if self._timer:
            self._timer.cancel()
        for answer, reply in self._held:
            if not answer.done():
                answer.set_result(reply)
        self._held, self._timer = [], None
