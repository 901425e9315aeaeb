"""One version's workers. The pool grows while that helps, and shrinks to none when idle.

A call waits in a queue for a free worker, since a few warm workers use less CPU than many.
"""

import asyncio
import math
from collections import deque
from time import monotonic

from skillc.core.contract.model import Operation
from skillc.core.wire.messages import Arguments, Reply
from skillc.core.wire.problems import Problem
from skillc.gateway.sandbox.growth import Activity, GrowthPolicy, is_computing
from skillc.gateway.sandbox.waiting import FairQueue, Owner
from skillc.gateway.sandbox.worker import WorkerProcess
from skillc.gateway.sandbox.zygote import ForkServer, StartError, Zygote
from skillc.registry.releases.bundle import Bundle
from skillc.runtime.pipeline.calls import Call

_IDLE_SECONDS = 5
_ZYGOTE_IDLE_SECONDS = 60
_QUICK_START_SECONDS = 0.5
_TICK_SECONDS = 0.01
_RETRY_SECONDS = 0.1
_STOPPED = "The gateway is stopping."


class WorkerPool:
    def __init__(self, fork_server: ForkServer, bundle: Bundle) -> None:
        self._fork_server, self._bundle = fork_server, bundle
        self._max_size = fork_server.options.workers
        self._loop = asyncio.get_running_loop()
        self._is_closed = False
        self._queue = FairQueue[WorkerProcess](self._max_size)
        self._busy: set[WorkerProcess] = set()
        self._idle: deque[WorkerProcess] = deque()
        """The most recently used worker is last, and is reused first."""
        self._ended_calls = 0
        self._growing: asyncio.Task[None] | None = None
        self._fewest_idle = 0
        """The lowest number of idle workers since the last `_shrink`."""
        self._shrink_timer: asyncio.TimerHandle | None = None
        self._zygote: Zygote | None = None
        self._zygote_timer: asyncio.TimerHandle | None = None
        self._starts_quickly = False

    @property
    def size(self) -> int:
        return len(self._busy) + len(self._idle)

    @property
    def waiting(self) -> int:
        return self._queue.waiting

    async def start(self) -> None:
        """Imports the handlers and starts one worker, or raises StartError."""
        await self._add_worker()

    async def run(self, operation: Operation, call: Call, arguments: Arguments) -> Reply:
        """Runs one call in a worker. Cancelling this kills the worker, if the call has one."""
        owner = None if call.is_nested else call.user_id
        worker = await self._acquire(owner, operation.timeout)
        try:
            return await worker.run(operation, call, arguments)
        finally:
            self._release(owner, worker)

    def close(self) -> None:
        for pending in (self._growing, self._shrink_timer, self._zygote_timer):
            if pending:
                pending.cancel()
        self._is_closed = True
        self._queue.refuse_due(math.inf, _STOPPED)
        if self._zygote:
            self._zygote.interrupt("timeout", "The gateway stopped before the call ended.")
            self._zygote.close()

    async def _acquire(self, owner: Owner, timeout: float) -> WorkerProcess:
        if self._is_closed:
            raise Problem("unavailable", _STOPPED)
        # Refusing a call that has not started is better than letting it time out half done.
        is_behind_others = owner is not None and (self._queue.running or self._queue.waiting)
        deadline = monotonic() + timeout / 2 if is_behind_others else math.inf
        waiter = self._queue.join(owner, deadline)
        self._hand_out_idle_workers()
        if self._queue.waiting and (self._growing is None or self._growing.done()):
            self._growing = self._loop.create_task(self._grow_while_calls_wait())
        try:
            return await waiter
        except asyncio.CancelledError:
            if waiter.cancelled():
                self._queue.leave(owner, waiter)
            elif not waiter.exception():  # It got a worker just before it was cancelled.
                self._release(owner, waiter.result())
            raise

    def _release(self, owner: Owner, worker: WorkerProcess) -> None:
        self._queue.end(owner)
        self._ended_calls += 1
        self._busy.remove(worker)
        self._add_idle(worker)

    def _add_idle(self, worker: WorkerProcess) -> None:
        self._idle.append(worker)
        self._hand_out_idle_workers()
        if self._shrink_timer is None and not self._is_closed:
            self._shrink_timer = self._loop.call_later(_IDLE_SECONDS, self._shrink)

    def _hand_out_idle_workers(self) -> None:
        """Also drops the workers that have ended."""
        while self._idle:
            if not self._idle[-1].alive:
                self._idle.pop()
            elif self._queue.hand_over(self._idle[-1]):
                self._busy.add(self._idle.pop())
            else:
                break
        self._fewest_idle = min(self._fewest_idle, len(self._idle))

    async def _grow_while_calls_wait(self) -> None:
        """Adds workers where that helps, and refuses the calls that have waited too long."""
        policy = GrowthPolicy(Activity.now(self._ended_calls))
        while self._queue.waiting:
            wanted = 1
            if self._queue.running:
                await asyncio.sleep(_TICK_SECONDS)
                wanted = self._workers_wanted(policy)
            self._queue.refuse_due(monotonic())
            try:
                for _ in range(wanted):
                    if self._can_use_a_worker():
                        await self._add_worker()
            except StartError as error:
                if self._queue.running:
                    await asyncio.sleep(_RETRY_SECONDS)
                else:
                    self._queue.refuse_due(math.inf, f"No worker could be started: {error}")

    def _can_use_a_worker(self) -> bool:
        return self.size < self._max_size and self._queue.count_startable() > 0

    def _workers_wanted(self, policy: GrowthPolicy) -> int:
        if not self._can_use_a_worker():
            return 0
        return policy.workers_wanted(
            Activity.now(self._ended_calls),
            self.size,
            self._queue.count_newcomers(),
            lambda: sum(is_computing(worker.process_id) for worker in self._busy),
        )

    async def _add_worker(self) -> None:
        if self._zygote_timer:
            self._zygote_timer.cancel()
        if self._zygote and self._zygote.alive:
            try:
                return self._add_idle(await self._zygote.fork(self._bundle.contract))
            except OSError:
                # Replacing the zygote would end the calls that run in its other workers.
                if self._queue.running and self._zygote.alive:
                    raise StartError("the machine has no room for another process") from None
                self._zygote.close()
        zygote = await self._start_zygote()
        try:
            self._add_idle(await zygote.fork(self._bundle.contract))
        except OSError as error:
            raise StartError(f"a worker did not start: {error}") from None

    async def _start_zygote(self) -> Zygote:
        zygote, began = Zygote(self._fork_server), monotonic()
        await zygote.start(self._bundle)
        self._zygote = zygote
        # A zygote that starts slowly is kept, since its restart would use up a call's timeout.
        operations = self._bundle.contract.operations.values()
        limit = min([_QUICK_START_SECONDS, *(operation.timeout / 10 for operation in operations)])
        self._starts_quickly = monotonic() - began < limit
        return zygote

    def _shrink(self) -> None:
        """Ends as many workers as stayed idle for the whole last period."""
        for _ in range(self._fewest_idle):
            self._idle.popleft().kill()
        self._fewest_idle, self._shrink_timer = len(self._idle), None
        if self.size:
            self._shrink_timer = self._loop.call_later(_IDLE_SECONDS, self._shrink)
        elif self._starts_quickly:
            self._zygote_timer = self._loop.call_later(
                _ZYGOTE_IDLE_SECONDS, self._close_idle_zygote
            )

    def _close_idle_zygote(self) -> None:
        if self._zygote and not self.size and not self.waiting:
            self._zygote.close()
