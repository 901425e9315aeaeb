"""The gateway's side of one worker: sends it calls, performs their effects, checks its answers."""

import asyncio
import os
import signal
import socket
from collections import deque
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Protocol

from skillc.contract.model import Contract, Operation
from skillc.effects.port import EffectError, Effects, Payload
from skillc.gateway.sandbox import protocol, temp
from skillc.gateway.sandbox.inbox import Inbox
from skillc.gateway.sandbox.waiting import Owner
from skillc.jsonvalue import DEFAULT_DEPTH, Json
from skillc.runtime.calls import Call, as_problem
from skillc.wire.messages import Arguments, Reply
from skillc.wire.offload import LARGE_BYTES, offload_if_slow
from skillc.wire.problems import Problem

_ENVELOPE_BYTES = 256 * 1024
_ENVELOPE_DEPTH = 8
_MAX_JOBS = 32
_MANY_JOBS = 4
_GATHER_SECONDS = 0.001


class Job:
    """A call on its way through a worker."""

    worker: "WorkerProcess | None" = None
    """Set while the call is in a worker or in its inbox."""
    began = 0.0
    has_effects = False
    is_brief = False
    """Whether the worker says that it answered within a millisecond."""
    leftovers: Collection[asyncio.Task[None]] = ()
    """The effects that the handler left running."""

    def __init__(
        self, operation: Operation, call: Call, arguments: Arguments, answer: asyncio.Future[Reply]
    ) -> None:
        self.operation, self.call_id = operation.name, call.call_id
        self.frame = protocol.encode_call(operation.name, call, arguments)
        self.effects, self.arguments, self.answer = call.effects, arguments, answer
        self.abandoned_tasks = call.abandoned_tasks
        self.owner: Owner = None if call.is_nested else call.user_id
        self.halfway = monotonic() + operation.timeout / 2


class Dispatcher(Protocol):
    def job_ended(self, job: Job, reply: Reply | None) -> None:
        """Without a reply, the job's `answer` has its failure already."""

    def jobs_returned(self, jobs: list[Job]) -> None:
        """These have had no effect, and need another worker."""

    def worker_changed(self, worker: "WorkerProcess") -> None:
        """The worker has ended, or may have room for more jobs."""


class WorkerProcess(protocol.Channel):
    dispatcher: Dispatcher | None = None

    def __init__(
        self,
        group: int,
        channel: socket.socket,
        contract: Contract,
        on_end: Callable[["WorkerProcess"], None],
    ) -> None:
        depth = max(contract.limits.depth, DEFAULT_DEPTH) + _ENVELOPE_DEPTH
        super().__init__(contract.limits.reply_bytes + _ENVELOPE_BYTES, depth)
        self._contract = contract
        self.alive = True
        self._is_backed_up = False
        self.temp_folder: temp.TempFolder | None = None
        self._group, self._channel = group, channel
        self._on_end = on_end
        self._loop = asyncio.get_running_loop()
        self._pid: asyncio.Future[int | None] = self._loop.create_future()
        self.inbox = Inbox()
        self.jobs: deque[Job] = deque()
        """The running call, and then those in the inbox."""
        self._takes_more = False
        self._has_ended_a_job = False
        self._violation: Mapping[str, str] | None = None
        self._in_flight: dict[int, asyncio.Task[None]] = {}
        self._sent_messages: set[str] = set()
        """The error messages sent to this call. The log accepts only these back from it."""

    async def started(self) -> None:
        if await self._pid is None:
            raise ConnectionError("it ended at once")

    def begin(self, job: Job, is_brief: bool) -> None:
        """For an idle worker. Other calls may wait behind one that is expected to be brief."""
        job.worker, job.began = self, monotonic()
        self.jobs.append(job)
        # A temporary folder must be emptied between calls.
        self._takes_more = is_brief and not self.temp_folder and self.inbox.put(job.frame)
        if not self._takes_more:
            self.send(job.frame)
            job.frame = b""  # It may be large.

    def line_up(self, job: Job) -> bool:
        """Puts a brief call behind the running one, if there is room."""
        if not (self._takes_more and len(self.jobs) < _MAX_JOBS and self.inbox.put(job.frame)):
            return False
        job.worker = self
        self.jobs.append(job)
        return True

    def take_back(self) -> None:
        """Returns the calls that the worker has not taken yet."""
        self._takes_more = False
        if len(self.jobs) > 1:
            frames = self.inbox.take_all()
            self._return([job for job in self.jobs if job.frame in frames and not job.has_effects])
            self.settle()

    def settle(self) -> None:
        """Call this after a job has ended, left or been cancelled."""
        if self.jobs and self.jobs[0].answer.done():
            self._end_job(None, must_go=True)
        elif self.alive and self._unread and not self.jobs:  # No call has sent these bytes.
            self.kill()
        elif self.dispatcher:
            self.dispatcher.worker_changed(self)

    def kill(self) -> None:
        if not self.alive:
            return
        self.alive = False
        if not self._pid.done():
            self._pid.set_result(None)
        # The worker reported its own pid, so check that it is in this version's process group.
        with suppress(ProcessLookupError, PermissionError):
            if (process := self.process_id) and os.getpgid(process) == self._group:
                os.kill(process, signal.SIGKILL)
        self.disconnect()
        self.inbox.close()
        self._on_end(self)
        self._return(list(self.jobs))
        self.settle()

    def violated(self, violation: Mapping[str, str]) -> None:
        self.fail(protocol.violation_problem(violation))

    def cut_off(self, violation: Mapping[str, str]) -> None:
        """For a violation that the kernel reports. Replies that were sent before it still count."""
        self._violation = self._violation or violation
        with suppress(OSError):  # It is closed already.
            self._channel.shutdown(socket.SHUT_RDWR)

    def data_received(self, data: bytes) -> None:
        protocol.Channel.data_received(self, data)
        if self._has_ended_a_job:
            self._has_ended_a_job = False
            self.settle()
            # While the worker has enough to do, its replies are read several at a time.
            if len(self.jobs) >= _MANY_JOBS and self._transport:
                self._transport.pause_reading()
                self._loop.call_later(_GATHER_SECONDS, self._set_reading)

    def frame_received(self, message: list[Json], blob: bytes) -> None:
        job = self.jobs[0] if self.jobs and not self.jobs[0].answer.done() else None
        folder = self.temp_folder
        if (
            folder
            and message[:1] in (["reply"], ["failed"])
            and folder.is_overfull(self.process_id)
        ):
            self.violated({"rule": "temp"})
            return
        match message:
            case ["reply", call_id, packed, True | False as has_leftovers, is_brief] if (
                job and call_id == job.call_id
            ):
                reply = protocol.unpack_reply(packed, blob)
                reply.is_large, job.is_brief = self._frame_bytes > LARGE_BYTES, is_brief is True
                self._end_job(reply, must_go=has_leftovers)
            case ["failed", call_id, failure, True | False as has_leftovers] if (
                job and call_id == job.call_id
            ):
                problem = protocol.read_failure(
                    failure, self._contract, job.arguments, self._sent_messages
                )
                job.answer.set_exception(problem)
                self._end_job(None, must_go=has_leftovers)
            case ["effect", call_id, effect_id, kind, name, packed] if (
                job
                and call_id == job.call_id
                and type(effect_id) is int
                and type(kind) is type(name) is str
            ):
                # Cancelled effects take a moment to end, so there is some slack.
                if (
                    effect_id in self._in_flight
                    or len(self._in_flight) > 4 * protocol.EFFECTS_IN_FLIGHT
                ):
                    raise protocol.BadFrame("too many effects are in flight")
                arguments = protocol.unpack_payload(packed, blob)
                if self._frame_bytes > LARGE_BYTES and isinstance(arguments, Arguments):
                    arguments.is_large = True
                task = self._loop.create_task(
                    self._perform(job.effects, effect_id, kind, name, arguments)
                )
                task.add_done_callback(lambda _: self._in_flight.pop(effect_id))
                self._in_flight[effect_id] = task
                job.has_effects = True
                self.take_back()
            case ["abandoned", call_id, list(places)] if job and call_id == job.call_id:
                job.abandoned_tasks[:] = protocol.read_places(places)
            case ["cancel", int(effect_id)] if job:
                if running := self._in_flight.get(effect_id):
                    running.cancel()
            case ["violation", violation]:
                self.violated(protocol.read_violation(violation))
            case ["started", int(process)] if not self._pid.done() and 0 < process < 2**31:
                self._pid.set_result(process)
            case _:
                raise protocol.BadFrame("a message is not expected")

    def large_frame_received(self, text: bytes, blob: bytes) -> None:
        self._decoding = self._loop.create_task(self._decode_in_thread(text, blob))
        self._set_reading()

    def frame_refused(self, error: protocol.BadFrame) -> None:
        if isinstance(error, protocol.FrameTooLarge):
            self.fail(Problem("invalid_response", f"From the worker, {error}."))
        else:
            self.violated({"rule": "protocol", "attempt": str(error)})

    def connection_lost(self, error: Exception | None) -> None:
        if self.alive:
            self.violated(self._violation or {"rule": "crash"})

    def pause_writing(self) -> None:
        """Stops reading from a worker that does not read the results of its effects."""
        self._is_backed_up = True
        self._set_reading()

    def resume_writing(self) -> None:
        self._is_backed_up = False
        self._set_reading()

    @property
    def process_id(self) -> int | None:
        return self._pid.result() if self._pid.done() and not self._pid.cancelled() else None

    def fail(self, error: Exception) -> None:
        if not self.jobs:
            return self.kill()
        if not self.jobs[0].answer.done():
            self.jobs[0].answer.set_exception(error)
        return self._end_job(None, must_go=True)

    def _end_job(self, reply: Reply | None, must_go: bool) -> None:
        job = self.jobs.popleft()
        job.worker, self._has_ended_a_job = None, True
        if job.has_effects:
            self._sent_messages.clear()
            # A reply can arrive before the callback that removes its last effect has run.
            job.leftovers = [task for task in self._in_flight.values() if not task.done()]
            for task in job.leftovers:
                task.cancel()
        if self.dispatcher:
            self.dispatcher.job_ended(job, reply)
        if must_go or job.leftovers:
            self.kill()
        elif self.jobs:
            self.jobs[0].began = monotonic()
        elif self.temp_folder:
            self._empty(self.temp_folder)

    def _return(self, jobs: list[Job]) -> None:
        for job in jobs:
            self.jobs.remove(job)
            job.worker = None
        if jobs and self.dispatcher:
            self.dispatcher.jobs_returned(jobs)

    def _set_reading(self) -> None:
        if self._transport and (self._is_backed_up or self._decoding):
            self._transport.pause_reading()
        elif self._transport:
            self._transport.resume_reading()

    async def _decode_in_thread(self, text: bytes, blob: bytes) -> None:
        decode = partial(protocol.decode, text, self._depth)
        try:
            message = await offload_if_slow(self._contract, decode, is_large=True)
            if self.alive:
                self.frame_received(message, blob)
        except protocol.BadFrame as error:
            self.frame_refused(error)
        self._decoding = None
        self._set_reading()
        self.data_received(b"")

    def _empty(self, folder: temp.TempFolder) -> None:
        """A file that is still open would be there for the next caller, so the worker must go."""
        try:
            temp.empty(folder.path)
        except OSError:
            self.kill()
        if folder.open_files(self.process_id):
            self.kill()

    async def _perform(
        self, effects: Effects, effect_id: int, kind: str, name: str, arguments: Payload
    ) -> None:
        try:
            result, blob = protocol.pack_payload(await effects.invoke(kind, name, arguments))
            frame = protocol.encode_plain(["result", effect_id, result], blob)
        except (EffectError, Problem) as error:
            self._sent_messages.add(error.detail if isinstance(error, Problem) else str(error))
            packed, blob = protocol.pack_effect_error(error)
            frame = protocol.encode(["error", effect_id, packed], blob)
        except Exception as error:  # noqa: BLE001 - it becomes the answer and is logged
            return self.fail(as_problem(error))
        return self.send(frame)
