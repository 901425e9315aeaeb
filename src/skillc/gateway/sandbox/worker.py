"""The gateway's side of one worker: sends it a call, performs its effects, checks its answer."""

import asyncio
import os
import signal
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from time import monotonic

from skillc.contract.model import Contract, Operation
from skillc.effects.port import EffectError, Effects, Payload
from skillc.gateway.sandbox import protocol, temp
from skillc.gateway.sandbox.waiting import Owner
from skillc.jsonvalue import DEFAULT_DEPTH, Json
from skillc.runtime.calls import Call, as_problem
from skillc.wire.messages import Arguments, Reply
from skillc.wire.offload import LARGE_BYTES, offload_if_slow
from skillc.wire.problems import Problem

_ENVELOPE_BYTES = 256 * 1024
_ENVELOPE_DEPTH = 8


class Job:
    """A call on its way through a worker."""

    worker: "WorkerProcess | None" = None
    """Set while the call holds a worker."""
    began = 0.0
    has_effects = False
    leftovers: Collection[asyncio.Task[None]] = ()
    """The effects that the handler left running."""

    def __init__(
        self, operation: Operation, call: Call, arguments: Arguments, answer: asyncio.Future[Reply]
    ) -> None:
        self.frame = protocol.encode_call(operation.name, call, arguments)
        self.effects, self.arguments, self.answer = call.effects, arguments, answer
        self.owner: Owner = None if call.is_nested else call.user_id
        self.halfway = monotonic() + operation.timeout / 2

    def start(self, worker: "WorkerProcess") -> None:
        self.worker, self.began = worker, monotonic()
        worker.begin(self)
        self.frame = b""  # It may be large.


class WorkerProcess(protocol.Channel):
    on_reply: Callable[[Job, Reply], None]
    """The pool sets this. A failure goes straight to the job's `answer`."""

    def __init__(
        self, group: int, contract: Contract, on_end: Callable[["WorkerProcess"], None]
    ) -> None:
        depth = max(contract.limits.depth, DEFAULT_DEPTH) + _ENVELOPE_DEPTH
        super().__init__(contract.limits.reply_bytes + _ENVELOPE_BYTES, depth)
        self._contract = contract
        self.alive = True
        self._is_backed_up = False
        self.temp_folder: temp.TempFolder | None = None
        self._group = group
        self._on_end = on_end
        self._loop = asyncio.get_running_loop()
        self._pid: asyncio.Future[int | None] = self._loop.create_future()
        self._job: Job | None = None
        self._replied: tuple[Job, Reply] | None = None
        self._in_flight: dict[int, asyncio.Task[None]] = {}
        self._sent_messages: set[str] = set()
        """The error messages sent to this call. The log accepts only these back from it."""

    async def started(self) -> None:
        if await self._pid is None:
            raise ConnectionError("it ended at once")

    def begin(self, job: Job) -> None:
        self._job = job
        self.send(job.frame)
        if not self.alive:
            self.fail(Problem("unavailable", "The worker ended before the call began."))

    def end(self) -> Collection[asyncio.Task[None]]:
        """Clears up after a call. Returns the effects that it left running, now cancelled."""
        self._job = None
        self._sent_messages.clear()
        if self.temp_folder and self.alive:
            self._empty(self.temp_folder)
        # A reply can arrive before the callback that removes its last effect has run.
        leftovers = [task for task in self._in_flight.values() if not task.done()]
        if leftovers:
            self.kill()
        for task in leftovers:
            task.cancel()
        return leftovers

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
        self._on_end(self)

    def violated(self, violation: Mapping[str, str]) -> None:
        self.fail(protocol.violation_problem(violation))

    def data_received(self, data: bytes) -> None:
        """Whatever came with a reply is read first, so that it cannot pass for the next call's."""
        protocol.Channel.data_received(self, data)
        if replied := self._replied:
            self._replied = None
            if self._unread:
                self.kill()
            self.on_reply(*replied)

    def frame_received(self, message: list[Json], blob: bytes) -> None:
        job = self._job if self._job and not self._job.answer.done() else None
        folder = self.temp_folder
        if (
            folder
            and message[:1] in (["reply"], ["failed"])
            and folder.is_overfull(self.process_id)
        ):
            self.violated({"rule": "temp"})
            return
        match message:
            case ["reply", packed, True | False as has_leftovers] if job:
                reply = protocol.unpack_reply(packed, blob)
                reply.is_large = self._frame_bytes > LARGE_BYTES
                self._job, self._replied = None, (job, reply)
                if has_leftovers:
                    self.kill()
            case ["failed", failure, True | False as has_leftovers] if job:
                problem = protocol.read_failure(
                    failure, self._contract, job.arguments, self._sent_messages
                )
                job.answer.set_exception(problem)
                if has_leftovers:
                    self.kill()
            case ["effect", effect_id, kind, name, packed] if (
                job and type(effect_id) is int and type(kind) is type(name) is str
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
            self.violated({"rule": "crash"})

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
        if self._job and not self._job.answer.done():
            self._job.answer.set_exception(error)
        self.kill()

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
