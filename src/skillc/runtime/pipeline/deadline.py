"""A time limit for part of a task. It is cheaper than `asyncio.timeout`, and every call has one."""

import asyncio
import types
from collections.abc import Awaitable, Generator
from time import monotonic
from typing import Any, TypeVar, cast

T = TypeVar("T")


class DeadlineExceededError(Exception):
    pass


@types.coroutine
def within(seconds: float, work: Awaitable[T]) -> Generator[Any, None, T]:
    """Cancels the work when its time is up, and then raises `DeadlineExceededError`.

    It also raises after work that swallowed the cancellation, or blocked past its time. The timer
    starts only when the work first waits, which many handlers never do.
    """
    end, steps, timer = monotonic() + seconds, work.__await__(), None
    try:
        waiting_for = steps.send(None)
        timer = _Timer(end - monotonic())
        while True:
            try:
                yield waiting_for
            except BaseException as error:  # noqa: BLE001 - the work handles it, as under `await`
                thrown: BaseException | None = error
            else:
                thrown = None
            waiting_for = steps.throw(thrown) if thrown else steps.send(None)
    except StopIteration as done:
        result: T = done.value
    except (Exception, asyncio.CancelledError):
        if _is_late(timer, end):
            raise DeadlineExceededError from None
        raise
    finally:
        if timer:
            timer.handle.cancel()
    if _is_late(timer, end):
        raise DeadlineExceededError
    return result


class _Timer:
    def __init__(self, seconds: float) -> None:
        self._task = cast("asyncio.Task[Any]", asyncio.current_task())
        self._cancelling = self._task.cancelling()
        self.has_fired = False
        self.handle = self._task.get_loop().call_later(seconds, self._fire)

    def is_only_cause(self) -> bool:
        """Undoes the timer's cancellation. Returns whether nobody else cancelled the task."""
        others = self._task.uncancel() if self.has_fired else self._task.cancelling()
        return others <= self._cancelling

    def _fire(self) -> None:
        self.has_fired = True
        self._task.cancel()


def _is_late(timer: _Timer | None, end: float) -> bool:
    if timer is None:
        return monotonic() >= end
    return (timer.has_fired or monotonic() >= end) and timer.is_only_cause()
