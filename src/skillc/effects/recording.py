"""Puts each of a call's actions in its record, with its outcome and duration."""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NoReturn

from skillc.audit.records import Action, Journal
from skillc.effects.limits import MAX_ACTIONS
from skillc.effects.port import EffectError, EffectRefused

UNDECLARED = "<undeclared>"
"""Stands for a name that the spec does not have, which could be anything."""


class Recorder:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._count = 0
        self.is_closed = False

    @asynccontextmanager
    async def action(self, action: Action) -> AsyncIterator[Action]:
        """The body runs only once the journal has the action."""
        self._ensure_open()
        self._count += 1
        if self._count > MAX_ACTIONS:
            raise EffectRefused(f"a call may have at most {MAX_ACTIONS} actions")
        started = time.perf_counter()
        try:
            await self._journal.starting(action)
            self._ensure_open()
            started = time.perf_counter()
            yield action
        except BaseException as error:
            if action.outcome == "started":
                action.outcome = _outcome(error)
            if isinstance(error, EffectError):
                action.output = (action.output or {}) | {"error": str(error)}
            raise
        else:
            action.outcome = "ok"
        finally:
            action.duration_ms = round((time.perf_counter() - started) * 1000, 3)

    async def refuse(self, action: Action, error: EffectError) -> NoReturn:
        """Records an attempt that was never sent, and raises `error`."""
        action.writes = False
        async with self.action(action):
            raise error

    def _ensure_open(self) -> None:
        if self.is_closed:
            raise EffectRefused("the call has ended")


def _outcome(error: BaseException) -> str:
    if isinstance(error, EffectRefused):
        return "refused"
    if isinstance(error, EffectError):
        return re.sub(r"(?<=.)(?=[A-Z])", "_", type(error).__name__).lower()
    return "cancelled" if isinstance(error, asyncio.CancelledError) else "failed"
