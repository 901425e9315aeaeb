"""Routes one call's effects to their executors, and records each of them as an action."""

import asyncio
import re
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any, NoReturn

from skillc.core.contract.model import Contract
from skillc.core.jsonvalue import lookup, split_pointer
from skillc.core.wire.problems import Problem
from skillc.runtime.audit.records import Action, Journal
from skillc.runtime.caller import Caller
from skillc.runtime.effects.permissions import Permissions
from skillc.runtime.effects.port import EffectError, EffectRefused, Payload

UNDECLARED = "<undeclared>"
"""Logged in place of a name that the spec lacks, since such a name could hold any data."""

MAX_ACTIONS = 10_000
_MIN_TIMEOUT = 5.0


class Executor(ABC):
    """Checks, records and performs the effects of one kind, for one call."""

    @abstractmethod
    async def invoke(self, kind: str, name: str, arguments: Payload) -> Payload:
        """`name` and `arguments` come from the handler and are not checked yet."""

    async def close(self) -> None:  # noqa: B027 - most executors hold nothing
        """Releases what the call still holds. It must not wait for a remote service."""


ExecutorFactory = Callable[["Session"], Executor]


class Session:
    """Implements `Effects` for one call. Kinds with the same factory share one executor."""

    refusal: Problem | None = None
    """Set when an effect refuses the caller. It is the call's answer, whatever the handler does."""
    call_id = ""
    find_skill: Callable[[str], Any] = staticmethod(lambda _: None)
    """Gives the `Service` of another skill, or None if that is not being served."""
    deadline: float | None = None
    """When the call's time is up, on the clock of `time.monotonic`."""
    before_write: Callable[[], Awaitable[None]] | None = None
    """Awaited before each write that can last. It raises a Problem to keep it from being sent."""
    allows_writes = True
    """False if another skill made the call, and may only read with it."""
    used_claims = False
    """Whether an effect was given all of the caller's claims."""

    def __init__(
        self,
        factories: Mapping[str, ExecutorFactory],
        journal: Journal,
        read_only: bool,
        caller: Caller | None = None,
        permissions: Permissions | None = None,
    ) -> None:
        """Without `permissions`, the call may use every effect of the skill."""
        self.caller, self.permissions = caller, permissions
        self.read_only = read_only
        """Whether writes are simulated, as on staging."""
        self._factories, self._journal = factories, journal
        self._executors: dict[ExecutorFactory, Executor] = {}
        self._traceparents: dict[int, str] = {}
        self._action_count = 0
        self._lasting: dict[int, Action] = {}
        self._is_closed = False

    @property
    def may_have_written(self) -> bool:
        """False if every write is known to have left no change."""
        return bool(self._lasting)

    async def invoke(self, kind: str, name: str, arguments: Payload = None) -> Payload:
        factory = self._factories.get(kind) if isinstance(kind, str) else None
        if factory is None:
            refusal = EffectRefused("the spec declares no effect of that kind")
            await self.refuse(Action(UNDECLARED, UNDECLARED, False), refusal)
        if not isinstance(name, str):
            await self.refuse_undeclared(kind)
        if self.refusal:
            raise EffectRefused("the call was refused")
        if self.permissions and (kind, name) not in self.permissions.allowed:
            title = self.permissions.titles.get((kind, name))
            refusal = EffectRefused(f"the operation's x-effects does not list {title or 'that'}")
            await self.refuse(Action(kind, name if title else UNDECLARED, False), refusal)
        if factory not in self._executors:
            self._executors[factory] = factory(self)
        return await self._executors[factory].invoke(kind, name, arguments)

    async def close(self) -> None:
        """Ends the call. Whatever its leftover tasks ask for later is refused."""
        for executor in list(self._executors.values()):
            await executor.close()
        self._is_closed = True

    @asynccontextmanager
    async def record(self, action: Action, *, needs_commit: bool = False) -> AsyncIterator[Action]:
        """Adds the action to the journal, runs the block, and notes its outcome and duration.

        A write that `needs_commit` cannot last by itself. Its commit is the write that does.
        """
        if action.writes and not self.allows_writes:
            await self.refuse(action, EffectRefused("the calling skill may only read"))
        self.ensure_open()
        self._action_count += 1
        if self._action_count > MAX_ACTIONS:
            raise EffectRefused(f"a call may have at most {MAX_ACTIONS} actions")
        started = time.perf_counter()
        try:
            if traceparent := await self._journal.starting(action):
                self._traceparents[id(action)] = traceparent
            if action.writes and not (needs_commit or self.read_only):
                await self._start_write(action)
            self.ensure_open()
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

    def note_no_change(self, action: Action) -> None:
        """Notes that a write was rolled back, or never arrived."""
        self._lasting.pop(id(action), None)

    async def _start_write(self, action: Action) -> None:
        try:
            if self.before_write:
                await self.before_write()
        except Problem:
            action.outcome = "not_sent"
            raise
        self._lasting[id(action)] = action

    def traceparent(self, action: Action) -> str | None:
        """The trace context to pass on with an action that is being recorded."""
        return self._traceparents.get(id(action))

    async def refuse(self, action: Action, error: EffectError) -> NoReturn:
        """Records an attempt that was never sent, and raises `error`."""
        action.writes = False
        async with self.record(action):
            raise error

    async def refuse_undeclared(self, kind: str) -> NoReturn:
        refusal = EffectRefused(f"the spec declares no {kind} of that name")
        await self.refuse(Action(kind, UNDECLARED, False), refusal)

    def ensure_open(self) -> None:
        if self._is_closed:
            raise EffectRefused("the call has ended")


def seconds_for(contract: Contract, declaration: str) -> float:
    """The `timeout` of the effect that is declared at this JSON pointer.

    The default leaves the slowest operation half of its time to deal with a failure.
    """
    longest = max((operation.timeout for operation in contract.operations.values()), default=0)
    declared = lookup(contract.document, split_pointer(declaration))
    return float(declared.get("timeout", max(_MIN_TIMEOUT, longest / 2)))


def _outcome(error: BaseException) -> str:
    if isinstance(error, EffectRefused):
        return "refused"
    if isinstance(error, EffectError):
        return re.sub(r"(?<=.)(?=[A-Z])", "_", type(error).__name__).lower()
    return "cancelled" if isinstance(error, asyncio.CancelledError) else "failed"
