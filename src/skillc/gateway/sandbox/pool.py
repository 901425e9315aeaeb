"""One version's workers: as many as there are calls, and none when there is none."""

import asyncio
from collections import deque

from skillc.contract.model import Operation
from skillc.gateway.sandbox.nursery import CannotStart, ForkServer
from skillc.gateway.sandbox.parent import Zygote
from skillc.gateway.sandbox.worker import Worker
from skillc.registry.bundle import Bundle
from skillc.runtime.calls import Call
from skillc.wire.messages import Arguments, Reply
from skillc.wire.problems import Problem

_IDLE_SECONDS = 5
_PARENT_IDLE_SECONDS = 60
_QUICK_START_SECONDS = 0.5
_STOPPED = "The gateway is stopping."


class Pool:
    def __init__(self, nursery: ForkServer, bundle: Bundle) -> None:
        self._fork_server = nursery
        self._options = nursery.options
        self._bundle = bundle
        self._loop = asyncio.get_running_loop()
        self._parent: Zygote | None = None
        self._starts_quickly = False
        self._resting: asyncio.TimerHandle | None = None
        self._is_closed = False
        self._busy = 0
        self._idle: deque[Worker] = deque()
        """The most recently used, and so the warmest, is last."""
        self._waiting: deque[asyncio.Future[Worker]] = deque()
        self._growing: asyncio.Task[None] | None = None
        self._fewest_idle = 0
        self._trimming: asyncio.TimerHandle | None = None

    @property
    def size(self) -> int:
        return self._busy + len(self._idle)

    async def start(self) -> None:
        """Imports the handlers and starts one worker, or raises CannotStart."""
        await self._add_worker()

    async def run(self, operation: Operation, call: Call, arguments: Arguments) -> Reply:
        """A `Run`. Cancelling it kills the worker."""
        worker = self._take() or await self._wait(operation.timeout)
        try:
            return await worker.run(operation, call, arguments)
        finally:
            self._release(worker)

    def close(self) -> None:
        for pending in (self._growing, self._trimming, self._resting):
            if pending:
                pending.cancel()
        self._is_closed = True
        self._refuse_waiting(_STOPPED)
        if self._parent:
            self._parent.interrupt("timeout", "The gateway stopped before the call ended.")
            self._parent.close()

    def _take(self) -> Worker | None:
        while self._idle:
            worker = self._idle.pop()
            self._fewest_idle = min(self._fewest_idle, len(self._idle))
            if worker.alive:
                self._busy += 1
                return worker
        return None

    async def _wait(self, seconds: float) -> Worker:
        most = self._options.workers
        if self._is_closed:
            raise Problem("unavailable", _STOPPED)
        if self._busy + len(self._waiting) >= 2 * most:
            raise _overloaded()
        # A call that would have little time left is better refused before it has done anything.
        timeout = seconds / 2 if self._busy + len(self._waiting) >= most else None
        turn: asyncio.Future[Worker] = self._loop.create_future()
        self._waiting.append(turn)
        self._grow()
        try:
            async with asyncio.timeout(timeout):
                return await turn
        except (TimeoutError, asyncio.CancelledError) as error:
            if turn in self._waiting:
                self._waiting.remove(turn)
            elif not turn.cancelled() and turn.exception() is None:
                self._release(turn.result())
            if isinstance(error, TimeoutError):
                raise _overloaded() from None
            raise

    def _release(self, worker: Worker) -> None:
        self._busy -= 1
        if worker.alive:
            self._offer(worker)
        else:
            self._grow()

    def _offer(self, worker: Worker) -> None:
        while self._waiting:
            turn = self._waiting.popleft()
            if not turn.done():
                self._busy += 1
                turn.set_result(worker)
                return
        self._idle.append(worker)
        if self._trimming is None:
            self._trimming = self._loop.call_later(_IDLE_SECONDS, self._trim)

    def _grow(self) -> None:
        if self._waiting and (self._growing is None or self._growing.done()):
            self._growing = self._loop.create_task(self._keep_growing())

    async def _keep_growing(self) -> None:
        try:
            while self._waiting and self.size < self._options.workers:
                await self._add_worker()
        except CannotStart as error:
            if not self._busy:
                self._refuse_waiting(f"No worker could be started: {error}")

    async def _add_worker(self) -> None:
        if self._resting:
            self._resting.cancel()
        if self._parent and self._parent.alive:
            try:
                return self._offer(await self._parent.fork(self._bundle.contract))
            except OSError:
                if self._busy and self._parent.alive:  # Its other calls must go on.
                    raise CannotStart("the machine has no room for another process") from None
                self._parent.close()
        parent, began = Zygote(self._fork_server), self._loop.time()
        await parent.start(self._bundle)
        self._parent = parent
        # A slow import would eat into the timeout of the call that wakes the version.
        timeouts = (each.timeout / 10 for each in self._bundle.contract.operations.values())
        self._starts_quickly = self._loop.time() - began < min([_QUICK_START_SECONDS, *timeouts])
        try:
            self._offer(await parent.fork(self._bundle.contract))
        except OSError as error:
            raise CannotStart(f"a worker did not start: {error}") from None

    def _trim(self) -> None:
        """Ends the workers that the whole last period did not need."""
        for _ in range(self._fewest_idle):
            self._idle.popleft().kill()
        self._fewest_idle = len(self._idle)
        self._trimming = self._loop.call_later(_IDLE_SECONDS, self._trim) if self.size else None
        if not self.size and self._starts_quickly:
            self._resting = self._loop.call_later(_PARENT_IDLE_SECONDS, self._rest)

    def _rest(self) -> None:
        if self._parent and not self.size and not self._waiting:
            self._parent.close()

    def _refuse_waiting(self, why: str) -> None:
        while self._waiting:
            if not (turn := self._waiting.popleft()).done():
                turn.set_exception(Problem("unavailable", why))


def _overloaded() -> Problem:
    return Problem("unavailable", "Every worker of this version is busy.")
