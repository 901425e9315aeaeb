"""A time limit for part of a task. It is cheaper than `asyncio.timeout`, and every call has one."""

import asyncio
from time import monotonic
from types import TracebackType


class Deadline:
    """Cancels the block when its time is up, and then raises `DeadlineExceededError`.

    It also raises after a block that swallowed the cancellation, or never awaited anything.
    """

    __slots__ = ("_cancelling", "_end", "_has_cancelled", "_task", "_timer")

    def __init__(self, seconds: float) -> None:
        task = asyncio.current_task()
        if task is None:
            raise RuntimeError("a Deadline needs a running task")
        self._task = task
        self._cancelling = task.cancelling()
        self._has_cancelled = False
        self._end = monotonic() + seconds
        self._timer = task.get_loop().call_later(seconds, self._cancel)

    def __enter__(self) -> None:
        pass

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._timer.cancel()
        if not self._has_cancelled and monotonic() < self._end:
            return
        others = self._task.uncancel() if self._has_cancelled else self._task.cancelling()
        if others <= self._cancelling and not isinstance(error, KeyboardInterrupt | SystemExit):
            raise DeadlineExceededError from None

    def _cancel(self) -> None:
        self._has_cancelled = True
        self._task.cancel()


class DeadlineExceededError(Exception):
    pass
