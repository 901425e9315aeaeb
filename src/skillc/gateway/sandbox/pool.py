"""One version's workers. The pool grows with the number of calls and shrinks to none when idle."""

import asyncio
from collections import deque

from skillc.contract.model import Operation
from skillc.gateway.sandbox.worker import WorkerProcess
from skillc.gateway.sandbox.zygote import ForkServer, StartError, Zygote
from skillc.registry.bundle import Bundle
from skillc.runtime.calls import Call
from skillc.wire.messages import Arguments, Reply
from skillc.wire.problems import Problem

_IDLE_SECONDS = 5
_ZYGOTE_IDLE_SECONDS = 60
_QUICK_START_SECONDS = 0.5
_STOPPED = "The gateway is stopping."


class WorkerPool:
    def __init__(self, fork_server: ForkServer, bundle: Bundle) -> None:
        self._fork_server = fork_server
        self._options = fork_server.options
        self._bundle = bundle
        self._loop = asyncio.get_running_loop()
        self._zygote: Zygote | None = None
        self._starts_quickly = False
        self._zygote_timer: asyncio.TimerHandle | None = None
        self._is_closed = False
        self._busy = 0
        self._idle: deque[WorkerProcess] = deque()
        """The most recently used worker is last, and is reused first."""
        self._waiting: deque[asyncio.Future[WorkerProcess]] = deque()
        self._growing: asyncio.Task[None] | None = None
        self._fewest_idle = 0
        self._trim_timer: asyncio.TimerHandle | None = None

    @property
    def size(self) -> int:
        return self._busy + len(self._idle)

    async def start(self) -> None:
        """Imports the handlers and starts one worker, or raises StartError."""
        await self._add_worker()

    async def run(self, operation: Operation, call: Call, arguments: Arguments) -> Reply:
        """Runs one call in a worker. Cancelling this kills the worker."""
        worker = self._take() or await self._wait(operation.timeout, call.is_nested)
        try:
            return await worker.run(operation, call, arguments)
        finally:
            self._release(worker)

    def close(self) -> None:
        for pending in (self._growing, self._trim_timer, self._zygote_timer):
            if pending:
                pending.cancel()
        self._is_closed = True
        self._refuse_waiting(_STOPPED)
        if self._zygote:
            self._zygote.interrupt("timeout", "The gateway stopped before the call ended.")
            self._zygote.close()

    def _take(self) -> WorkerProcess | None:
        while self._idle:
            worker = self._idle.pop()
            self._fewest_idle = min(self._fewest_idle, len(self._idle))
            if worker.alive:
                self._busy += 1
                return worker
        return None

    async def _wait(self, seconds: float, is_nested: bool) -> WorkerProcess:
        """A nested call is never shed: its caller may have written already, and has a deadline."""
        limit = self._options.workers
        if self._is_closed:
            raise Problem("unavailable", _STOPPED)
        load = 0 if is_nested else self._busy + len(self._waiting)
        if load >= 2 * limit:
            raise _overloaded()
        # A call that would have little time left is better refused before it has done anything.
        timeout = seconds / 2 if load >= limit else None
        waiter: asyncio.Future[WorkerProcess] = self._loop.create_future()
        self._waiting.append(waiter)
        self._grow()
        try:
            async with asyncio.timeout(timeout):
                return await waiter
        except (TimeoutError, asyncio.CancelledError) as error:
            if waiter in self._waiting:
                self._waiting.remove(waiter)
            elif not waiter.cancelled() and waiter.exception() is None:
                self._release(waiter.result())
            if isinstance(error, TimeoutError):
                raise _overloaded() from None
            raise

    def _release(self, worker: WorkerProcess) -> None:
        self._busy -= 1
        if worker.alive:
            self._offer(worker)
        else:
            self._grow()

    def _offer(self, worker: WorkerProcess) -> None:
        while self._waiting:
            waiter = self._waiting.popleft()
            if not waiter.done():
                self._busy += 1
                waiter.set_result(worker)
                return
        self._idle.append(worker)
        if self._trim_timer is None:
            self._trim_timer = self._loop.call_later(_IDLE_SECONDS, self._trim)

    def _grow(self) -> None:
        if self._waiting and (self._growing is None or self._growing.done()):
            self._growing = self._loop.create_task(self._keep_growing())

    async def _keep_growing(self) -> None:
        try:
            while self._waiting and self.size < self._options.workers:
                await self._add_worker()
        except StartError as error:
            if not self._busy:
                self._refuse_waiting(f"No worker could be started: {error}")

    async def _add_worker(self) -> None:
        if self._zygote_timer:
            self._zygote_timer.cancel()
        if self._zygote and self._zygote.alive:
            try:
                return self._offer(await self._zygote.fork(self._bundle.contract))
            except OSError:
                if self._busy and self._zygote.alive:  # Its other calls must go on.
                    raise StartError("the machine has no room for another process") from None
                self._zygote.close()
        zygote, began = Zygote(self._fork_server), self._loop.time()
        await zygote.start(self._bundle)
        self._zygote = zygote
        # A slow import would eat into the timeout of the call that wakes the version.
        timeouts = (
            operation.timeout / 10 for operation in self._bundle.contract.operations.values()
        )
        self._starts_quickly = self._loop.time() - began < min([_QUICK_START_SECONDS, *timeouts])
        try:
            self._offer(await zygote.fork(self._bundle.contract))
        except OSError as error:
            raise StartError(f"a worker did not start: {error}") from None

    def _trim(self) -> None:
        """Ends as many workers as stayed idle for the whole last period."""
        for _ in range(self._fewest_idle):
            self._idle.popleft().kill()
        self._fewest_idle = len(self._idle)
        self._trim_timer = self._loop.call_later(_IDLE_SECONDS, self._trim) if self.size else None
        if not self.size and self._starts_quickly:
            self._zygote_timer = self._loop.call_later(
                _ZYGOTE_IDLE_SECONDS, self._close_idle_zygote
            )

    def _close_idle_zygote(self) -> None:
        if self._zygote and not self.size and not self._waiting:
            self._zygote.close()

    def _refuse_waiting(self, reason: str) -> None:
        while self._waiting:
            if not (waiter := self._waiting.popleft()).done():
                waiter.set_exception(Problem("unavailable", reason))


def _overloaded() -> Problem:
    return Problem("unavailable", "Every worker of this version is busy.")
