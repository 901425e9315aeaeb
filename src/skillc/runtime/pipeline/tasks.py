"""Finds the tasks that a handler starts and does not wait for. Their work is lost with the call."""

import asyncio
import logging
import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from types import FrameType
from typing import Any

ABANDONED_TASK = "task"
"""The kind of the action that records one. Its name is the file and line that started it."""
MAX_PLACES = 10

_running: ContextVar[dict[asyncio.Task[Any], str] | None] = ContextVar("tasks", default=None)


class noting_abandoned_tasks:
    """Adds to `places` where each task began that the block started and left running."""

    def __init__(self, places: list[str]) -> None:
        self._places = places
        self._running: dict[asyncio.Task[Any], str] = {}

    def __enter__(self) -> None:
        loop = asyncio.get_running_loop()
        if not isinstance(factory := loop.get_task_factory(), _TaskFactory):
            loop.set_task_factory(_TaskFactory(factory))
        self._token = _running.set(self._running)

    def __exit__(self, *_: object) -> None:
        _running.reset(self._token)
        if running := self._running:
            left = (at for task, at in running.items() if not (task.done() or task.cancelling()))
            for place in list(dict.fromkeys(left))[:MAX_PLACES]:
                self._places.append(place)
                _warn_once(place)


@cache
def _warn_once(place: str) -> None:
    logging.getLogger("skillc").warning("a call ended before the task that %s started", place)


class _TaskFactory:
    """Notes which call starts each task. Calls share a loop, so `all_tasks` cannot tell."""

    def __init__(self, inner: Callable[..., Any] | None) -> None:
        self._inner = inner

    def __call__(self, loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> Any:
        if self._inner:
            task = self._inner(loop, work, **options)
        else:
            task = asyncio.Task(work, loop=loop, **options)
        running = _running.get()
        if running is not None and (place := _place_in_skill(sys._getframe(1))):
            running[task] = place
            task.add_done_callback(running.pop)
        return task


def _place_in_skill(frame: FrameType | None) -> str | None:
    """Returns the file and line that started a task, or None if skillc or a library did."""
    while frame and _package(frame) == "asyncio":
        frame = frame.f_back
    if frame is None:
        return None
    package, file = _package(frame), frame.f_code.co_filename
    is_installed = "site-packages" in file or "dist-packages" in file
    is_library = is_installed or package == "skillc" or package in sys.stdlib_module_names
    return None if is_library and package != "skills" else f"{file}:{frame.f_lineno}"


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
