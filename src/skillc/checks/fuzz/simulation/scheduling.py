"""Controls a running call at its effects: fails one, stops the call, or lets another call go first.

The simulation and `SkillClient` both use this, so a saved test repeats what the simulation did.
"""

import asyncio
import os
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from types import FrameType
from typing import Generic, Literal, NamedTuple, TypeVar

from skillc.core.errors import SkillcError
from skillc.core.wire.messages import Reply
from skillc.core.wire.problems import Problem
from skillc.runtime.effects.port import (
    DatabaseError,
    DatabaseUnavailable,
    EffectError,
    Effects,
    Payload,
    UpstreamError,
    UpstreamTimeout,
)
from skillc.runtime.local import LocalService
from skillc.runtime.pipeline.calls import Call
from skillc.runtime.pipeline.service import Service

T = TypeVar("T")

BEGIN, COMMIT = "transaction.begin", "transaction.commit"
_FIRST_POLL_SECONDS, _POLL_SECONDS = 0.004, 0.04
_STALLED_POLLS = 4
"""A call that asks for no effect for so long is taken to wait for a lock in its own code."""


class Point(NamedTuple):
    """A place in a call: a query, `upstream.operation`, BEGIN or COMMIT, and which use of it."""

    name: str
    occurrence: int = 1


class Fault(NamedTuple):
    kind: Literal["fail", "lose_reply", "crash"]
    at: Point | None
    """A crash comes before this step. With None, it comes before the answer."""


@dataclass
class Step:
    point: Point
    kind: str
    arguments: Payload
    place: str
    """The file and line in the handler."""
    in_transaction: bool
    result: Payload = None
    succeeded: bool = False
    lost_deadlock: bool = False

    @property
    def is_remote(self) -> bool:
        return self.kind not in ("query", "transaction")


class _Crash(BaseException):
    """Not an Exception, since a handler cannot catch the end of its process."""


current_call: ContextVar["ControlledCall"] = ContextVar("current_call")


class ControlledCall:
    """Stands between one call's handler and its effects."""

    _effects: Effects

    def __init__(self, fault: Fault | None = None, pinned: tuple[float, str] | None = None) -> None:
        self.fault, self.pinned = fault, pinned
        self.steps: list[Step] = []
        self.before_step: Callable[[Step], Awaitable[None]] | None = None
        self.running_steps = self.open_transactions = 0
        self._uses = Counter[str]()
        self.has_started = self._has_crashed = False

    async def run(self, handler: Callable[[], Awaitable[Reply]], call: Call) -> Reply:
        self._effects, call.effects, call.pinned = call.effects, self, self.pinned
        self.has_started = True
        current_call.set(self)
        try:
            reply = await handler()
        except BaseException:
            if not self._has_crashed:
                raise
        if self._has_crashed or self.fault == Fault("crash", None):
            raise Problem("unavailable", "The call was stopped, as by a crash.")
        return reply

    async def invoke(self, kind: str, name: str, arguments: Payload = None) -> Payload:
        if (kind, name) == ("transaction", "rollback"):
            return await self._roll_back()
        title = f"{kind}.{name}" if kind == "transaction" else name
        self._uses[title] += 1
        point = Point(title, self._uses[title])
        step = Step(point, kind, arguments, _handler_line(), self.open_transactions > 0)
        if self.before_step:
            await self.before_step(step)
        if self._has_crashed:
            raise _Crash
        self.steps.append(step)
        fault = self.fault.kind if self.fault and self.fault.at == point else None
        if fault in ("fail", "crash"):
            self._has_crashed = fault == "crash"
            if title == COMMIT:
                await self._roll_back()
            raise _Crash if self._has_crashed else _failure(step)
        try:
            step.result = await self._perform(kind, name, arguments)
        except DatabaseUnavailable:  # A scratch database has no other outage.
            step.lost_deadlock = True
            raise
        finally:
            self.open_transactions -= title == COMMIT
        self.open_transactions += title == BEGIN
        if fault == "lose_reply":
            raise UpstreamTimeout(f"{name} did not answer in time")
        step.succeeded = True
        return step.result

    async def _roll_back(self) -> Payload:
        try:
            return await self._perform("transaction", "rollback")
        finally:
            self.open_transactions -= 1

    async def _perform(self, kind: str, name: str, arguments: Payload = None) -> Payload:
        self.running_steps += 1
        try:
            return await self._effects.invoke(kind, name, arguments)
        finally:
            self.running_steps -= 1


def _failure(step: Step) -> EffectError:
    if step.is_remote:
        return UpstreamError(f"{step.point.name} could not be reached")
    # The transaction stays usable here, as it does after a statement fails but not after an outage.
    error = DatabaseError if step.in_transaction else DatabaseUnavailable
    return error(f"{step.point.name} failed")


def _handler_line() -> str:
    frame: FrameType | None = sys._getframe(1)
    while frame and not str(frame.f_globals.get("__name__")).startswith("skills."):
        frame = frame.f_back
    return f"{os.path.relpath(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else ""


class Controller:
    """Puts the next call that reaches a handler under the control of `next_call`."""

    def __init__(self, services: Sequence[Service]) -> None:
        self.next_call: ControlledCall | None = None
        for service in services:
            assert isinstance(service, LocalService)
            service.around_wrapper = self._run

    def _run(self, call: Call, handler: Callable[[], Awaitable[Reply]]) -> Awaitable[Reply]:
        if call.is_nested:  # It is one step of its caller.
            if (outer := current_call.get(None)) and outer.pinned:
                call.pinned = outer.pinned[0], f"{outer.pinned[1]} {len(outer.steps)}"
        elif control := self.next_call:
            self.next_call = None
            return control.run(handler, call)
        return handler()


class Switch(NamedTuple):
    """Call 0 or call 1 pauses before this step, and the other one runs."""

    call: int
    before: Point


class Turn(NamedTuple):
    """A step that a call came to while the other call had not ended."""

    call: int
    step: Step
    has_paused: bool


class _Party(Generic[T]):
    def __init__(self, control: ControlledCall, start: Callable[[], Awaitable[T]]) -> None:
        self.control, self.start = control, start
        self.task: asyncio.Future[T] | None = None
        self.waiting: list[tuple[Step, asyncio.Future[None]]] = []
        self.is_stalled = False

    @property
    def has_ended(self) -> bool:
        return self.task is not None and self.task.done()

    @property
    def is_busy(self) -> bool:
        is_paused = self.waiting and not self.control.running_steps
        return self.task is not None and not (self.has_ended or is_paused)


class Interleaving(Generic[T]):
    """Runs two calls one step at a time. A call that waits for a lock gives way to the other."""

    def __init__(
        self,
        calls: Sequence[tuple[ControlledCall, Callable[[], Awaitable[T]]]],
        is_lock_awaited: Callable[[], bool] | None,
    ) -> None:
        """Without `is_lock_awaited`, as on SQLite, no call can pause inside a transaction."""
        self._parties = [_Party(control, start) for control, start in calls]
        self._is_lock_awaited = is_lock_awaited
        self._changed = asyncio.Event()
        self.turns: list[Turn] = []

    async def run(self, switches: Collection[Switch]) -> list[T]:
        pending, active = set(switches), 0
        while not all(party.has_ended for party in self._parties):
            await self._settle()
            party, other = self._parties[active], self._parties[1 - active]
            if party.has_ended or party.is_busy:
                if other.has_ended or other.is_busy:
                    await self._wait(_POLL_SECONDS)
                active = 1 - active
            elif party.task is None:
                self._start(party)
            else:
                step, gate = party.waiting[0]
                pauses = (switch := Switch(active, step.point)) in pending and not other.has_ended
                if not other.has_ended:
                    self.turns.append(Turn(active, step, pauses))
                if not pauses:
                    del party.waiting[0]
                    gate.set_result(None)
                elif step.in_transaction and self._is_lock_awaited is None:
                    party.control.before_step = None
                    gate.set_result(None)
                    await party.task
                    raise SkillcError("a pause inside a transaction needs postgres=True")
                else:
                    pending.remove(switch)
                    active = 1 - active
        return [await party.task for party in self._parties if party.task]

    def _start(self, party: _Party[T]) -> None:
        async def wait_for_turn(step: Step) -> None:
            entry = step, asyncio.get_running_loop().create_future()
            party.waiting.append(entry)
            party.is_stalled = False
            self._changed.set()
            try:
                await entry[1]
            finally:
                party.waiting = [other for other in party.waiting if other is not entry]

        party.control.before_step = wait_for_turn
        party.task = asyncio.ensure_future(party.start())
        party.task.add_done_callback(lambda _: self._changed.set())

    async def _settle(self) -> None:
        """Waits until each call has ended, has come to its next step, or waits for a lock."""
        seconds, idle_polls = _FIRST_POLL_SECONDS, 0
        while busy := [one for one in self._parties if one.is_busy and not one.is_stalled]:
            party, others = busy[0], [one.control for one in self._parties if one not in busy]
            may_be_blocked = any(other.open_transactions for other in others)
            if await self._wait(seconds if may_be_blocked else _POLL_SECONDS):
                continue
            seconds = min(2 * seconds, _POLL_SECONDS)
            if party.control.running_steps:
                if may_be_blocked and self._is_lock_awaited and self._is_lock_awaited():
                    return
            elif party.control.has_started:
                # Several polls in a row, so that a busy machine is not taken for a lock.
                idle_polls += 1
                party.is_stalled = idle_polls >= _STALLED_POLLS

    async def _wait(self, seconds: float) -> bool:
        """Whether a call came to a step or ended in this time."""
        self._changed.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._changed.wait()
        return self._changed.is_set()
