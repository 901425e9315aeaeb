"""One version's workers. The pool grows while that helps, and shrinks to none when idle.

A few warm workers answer quick calls with less CPU than one for each call, so calls queue first.
Brief calls wait in a busy worker's inbox, since waking a worker costs as much as such a call.
"""

import asyncio
import math
from collections import deque
from functools import partial
from time import monotonic

from skillc.contract.model import Operation
from skillc.gateway.sandbox.growth import QUICK_CALL_SECONDS, Activity, GrowthPolicy, is_computing
from skillc.gateway.sandbox.waiting import FairQueue, Owner, Place
from skillc.gateway.sandbox.worker import Job, WorkerProcess
from skillc.gateway.sandbox.zygote import ForkServer, StartError, Zygote
from skillc.registry.bundle import Bundle
from skillc.runtime.batching import ReplyBatch
from skillc.runtime.calls import Call
from skillc.wire.messages import Arguments, Reply
from skillc.wire.problems import Problem

_IDLE_SECONDS = 5
_ZYGOTE_IDLE_SECONDS = 60
_QUICK_START_SECONDS = 0.5
_BATCH_SECONDS = 0.005
_MANY_CALLS = 8
_TICK_SECONDS = 0.01
_RETRY_SECONDS = 0.1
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
        self._busy: set[WorkerProcess] = set()
        self._idle: deque[WorkerProcess] = deque()
        """The most recently used worker is last, and is reused first."""
        self._queue = FairQueue[WorkerProcess](self._options.workers)
        self._brief: set[str] = set()
        """The operations whose last call was brief and had no effect."""
        self._latest: WorkerProcess | None = None
        """The worker that last got a call."""
        self._ended = self._ended_quickly = 0
        self._growing: asyncio.Task[None] | None = None
        self._replies = ReplyBatch[Reply](_BATCH_SECONDS)
        self._fewest_idle = 0
        self._trim_timer: asyncio.TimerHandle | None = None

    @property
    def size(self) -> int:
        return len(self._busy) + len(self._idle)

    @property
    def waiting(self) -> int:
        """The calls in the queue and in inboxes."""
        return self._queue.waiting + self._queue.running - len(self._busy)

    async def start(self) -> None:
        """Imports the handlers and starts one worker, or raises StartError."""
        await self._add_worker()

    async def run(self, operation: Operation, call: Call, arguments: Arguments) -> Reply:
        """Runs one call in a worker. Cancelling this kills the worker, if that has the call."""
        job = Job(operation, call, arguments, self._loop.create_future())
        if self._idle and (worker := self._take(job.owner)):
            self._hand(job, worker)
        else:
            self._enqueue(job)
        try:
            return await job.answer
        except asyncio.CancelledError:
            if job.worker:
                job.worker.settle()
            else:
                self._queue.leave(job.owner, job.answer)
            raise
        finally:
            if job.leftovers:
                await asyncio.wait(job.leftovers)

    def close(self) -> None:
        for pending in (self._growing, self._trim_timer, self._zygote_timer):
            if pending:
                pending.cancel()
        self._is_closed = True
        self._queue.refuse_due(math.inf, _STOPPED)
        if self._zygote:
            self._zygote.interrupt("timeout", "The gateway stopped before the call ended.")
            self._zygote.close()

    def job_ended(self, job: Job, reply: Reply | None) -> None:
        """The call's task wakes with its batch."""
        self._queue.end(job.owner)
        self._ended += 1
        if not job.has_effects:  # However short an effect is, the worker is idle during it.
            self._ended_quickly += monotonic() - job.began < QUICK_CALL_SECONDS
        if job.is_brief and not job.has_effects:
            self._brief.add(job.operation)
        else:
            self._brief.discard(job.operation)
        if reply:
            self._replies.hold(job.answer, reply)
        # Holding a reply pays only if others follow soon, and must not run into a timeout.
        is_busy = self._queue.waiting or self._queue.running >= _MANY_CALLS
        if not is_busy or job.owner is None or monotonic() + _BATCH_SECONDS > job.halfway:
            self._replies.release()

    def jobs_returned(self, jobs: list[Job]) -> None:
        for job in reversed(jobs):
            self._queue.end(job.owner)
            if not job.answer.done():
                self._queue.put_back(job.owner, self._place(job))
        if self._is_closed:
            self._queue.refuse_due(math.inf, _STOPPED)
            return
        while self._idle and self._queue.count_startable():
            self._offer(self._idle.pop())
        self._watch_queue()

    def worker_changed(self, worker: WorkerProcess) -> None:
        """The worker gets its next calls at once, without waking their tasks for that."""
        while worker.alive and self._queue.waiting and self._queue.hand_over(worker):
            pass
        if not worker.jobs and worker in self._busy:
            self._busy.remove(worker)
            if worker.alive:
                self._idle.append(worker)
                if self._trim_timer is None:
                    self._trim_timer = self._loop.call_later(_IDLE_SECONDS, self._trim)

    def _take(self, owner: Owner) -> WorkerProcess | None:
        while self._idle and self._queue.may_start(owner):
            worker = self._idle.pop()
            self._fewest_idle = min(self._fewest_idle, len(self._idle))
            if worker.alive:
                self._queue.start(owner)
                self._busy.add(worker)
                return worker
        return None

    def _hand(self, job: Job, worker: WorkerProcess) -> bool:
        is_brief = job.operation in self._brief
        if not worker.jobs:
            worker.begin(job, is_brief)
        elif not (is_brief and job.owner is not None and worker.line_up(job)):
            return False
        self._latest = worker
        return True

    def _enqueue(self, job: Job) -> None:
        if self._is_closed:
            raise Problem("unavailable", _STOPPED)
        self._queue.join(job.owner, self._place(job))
        if self._latest and self._latest.jobs:
            self._queue.hand_over(self._latest)
        self._watch_queue()

    def _place(self, job: Job) -> Place[WorkerProcess]:
        """A call that would have little time left is better refused before it has done anything."""
        is_behind_others = job.owner is not None and (self._queue.running or self._queue.waiting)
        deadline = job.halfway if is_behind_others else math.inf
        return Place(job.answer, deadline, partial(self._hand, job))

    def _watch_queue(self) -> None:
        if self._growing is None or self._growing.done():
            self._growing = self._loop.create_task(self._serve_queue())

    async def _fork(self, zygote: Zygote) -> None:
        worker = await zygote.fork(self._bundle.contract)
        worker.dispatcher = self
        self._offer(worker)

    def _offer(self, worker: WorkerProcess) -> None:
        self._busy.add(worker)
        self.worker_changed(worker)

    async def _serve_queue(self) -> None:
        """Adds workers where that helps, and refuses the calls that have waited too long."""
        policy = GrowthPolicy(Activity.now(self._ended, self._ended_quickly))
        while self.waiting:
            wanted = 1
            if self._queue.running:
                await asyncio.sleep(_TICK_SECONDS)
                self._take_back_from_stalled()
                wanted = self._workers_wanted(policy)
            self._queue.refuse_due(monotonic())
            try:
                for _ in range(wanted):
                    if not self._queue.count_startable():
                        break
                    if not self._idle:
                        if self.size < self._options.workers:
                            await self._add_worker()
                    elif (worker := self._idle.pop()).alive:
                        self._offer(worker)
            except StartError as error:
                if self._queue.running:
                    await asyncio.sleep(_RETRY_SECONDS)
                else:
                    self._queue.refuse_due(math.inf, f"No worker could be started: {error}")

    def _take_back_from_stalled(self) -> None:
        overdue = monotonic() - QUICK_CALL_SECONDS
        for worker in [worker for worker in self._busy if worker.jobs[0].began < overdue]:
            worker.take_back()

    def _workers_wanted(self, policy: GrowthPolicy) -> int:
        if not (self._queue.count_startable() and len(self._busy) < self._options.workers):
            return 0
        return policy.workers_wanted(
            Activity.now(self._ended, self._ended_quickly),
            self.size,
            self._queue.count_newcomers(),
            lambda: sum(is_computing(worker.process_id) for worker in self._busy),
        )

    async def _add_worker(self) -> None:
        if self._zygote_timer:
            self._zygote_timer.cancel()
        if self._zygote and self._zygote.alive:
            try:
                return await self._fork(self._zygote)
            except OSError:
                if self._queue.running and self._zygote.alive:  # Its other calls must go on.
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
            await self._fork(zygote)
        except OSError as error:
            raise StartError(f"a worker did not start: {error}") from None

    def _trim(self) -> None:
        """Ends as many workers as stayed idle for the whole last period."""
        for _ in range(min(self._fewest_idle, len(self._idle))):
            self._idle.popleft().kill()
        self._fewest_idle = len(self._idle)
        self._trim_timer = self._loop.call_later(_IDLE_SECONDS, self._trim) if self.size else None
        if not self.size and self._starts_quickly:
            self._zygote_timer = self._loop.call_later(
                _ZYGOTE_IDLE_SECONDS, self._close_idle_zygote
            )

    def _close_idle_zygote(self) -> None:
        if self._zygote and not self.size and not self.waiting:
            self._zygote.close()
