"""The gateway's side of one worker: sends it a call, performs its effects, checks its answer."""

import asyncio
import os
import signal
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from skillc.core.contract.model import Contract, Operation
from skillc.core.jsonvalue import DEFAULT_DEPTH, Json
from skillc.core.wire.messages import Arguments, Reply
from skillc.core.wire.offload import LARGE_BYTES, offload_if_slow
from skillc.core.wire.problems import Problem
from skillc.gateway.sandbox import frames, messages, reports, temp
from skillc.runtime.effects.port import EffectError, Payload
from skillc.runtime.pipeline.calls import Call, as_problem

# What a message may add to the size and the depth of the value that it carries.
_ENVELOPE_BYTES = 256 * 1024
_ENVELOPE_DEPTH = 8
# This is more than a worker allows itself, since cancelled effects take a moment to end.
_MAX_EFFECTS = 4 * messages.EFFECTS_IN_FLIGHT


@dataclass(slots=True)
class _RunningCall:
    call: Call
    arguments: Arguments
    answer: asyncio.Future[Reply]
    effects: dict[int, asyncio.Task[None]] = field(default_factory=dict)
    """The effects that are being performed, by their id."""
    sent_errors: set[str] = field(default_factory=set)
    """The error messages that were sent to the handler. The log accepts only these back from it."""


class WorkerProcess(frames.Channel):
    """Runs one call at a time. A call is sent once, and fails if its worker ends."""

    def __init__(
        self, process_group: int, contract: Contract, on_end: Callable[["WorkerProcess"], None]
    ) -> None:
        depth = max(contract.limits.depth, DEFAULT_DEPTH) + _ENVELOPE_DEPTH
        super().__init__(contract.limits.reply_bytes + _ENVELOPE_BYTES, depth)
        self.alive = True
        self.process_id: int | None = None
        self.temp_folder: temp.TempFolder | None = None
        self._process_group, self._contract, self._on_end = process_group, contract, on_end
        self._loop = asyncio.get_running_loop()
        self._started = asyncio.Event()
        self._running: _RunningCall | None = None
        self._is_write_buffer_full = False

    async def started(self) -> None:
        await self._started.wait()
        if self.process_id is None:
            raise ConnectionError("it ended at once")

    async def run(self, operation: Operation, call: Call, arguments: Arguments) -> Reply:
        """Cancelling this kills the worker, since nothing else can stop a handler."""
        if not self.alive:
            raise Problem("unavailable", "The worker ended before it got the call.")
        self.send(messages.encode_call(operation.name, call, arguments))
        running = self._running = _RunningCall(call, arguments, self._loop.create_future())
        try:
            return await running.answer
        finally:
            if self.alive and not self._reset():
                self.kill()
            if cancelled := [task for task in running.effects.values() if not task.done()]:
                await asyncio.wait(cancelled)

    def fail(self, error: Exception) -> None:
        """Kills the worker. Its running call, if it has one, raises `error`."""
        if self._running and not self._running.answer.done():
            self._running.answer.set_exception(error)
        self.kill()

    def violated(self, violation: Mapping[str, str]) -> None:
        self.fail(reports.violation_problem(violation))

    def kill(self) -> None:
        if not self.alive:
            return
        self.alive = False
        self._started.set()
        # The worker reported its own pid, so check that it is in this version's process group.
        with suppress(ProcessLookupError, PermissionError):
            if self.process_id and os.getpgid(self.process_id) == self._process_group:
                os.kill(self.process_id, signal.SIGKILL)
        self.disconnect()
        self._end_call()
        self._on_end(self)

    def uses_too_much_temp(self) -> bool:
        return self.temp_folder is not None and self.temp_folder.is_overfull(self.process_id)

    def frame_received(self, message: list[Json], blob: bytes) -> None:
        running = self._running
        match message:
            case ["violation", violation]:
                self.violated(reports.read_violation(violation))
            case ["started", int(pid)] if not self._started.is_set() and 0 < pid < 2**31:
                self.process_id = pid
                self._started.set()
            case [kind, call_id, *fields] if (
                running and call_id == running.call.call_id and not running.answer.done()
            ):
                self._call_message_received(running, kind, fields, blob)
            case _:
                raise frames.BadFrame("a message is not expected")

    def large_frame_received(self, text: bytes, blob: bytes) -> None:
        self._decoding = self._loop.create_task(self._decode_in_thread(text, blob))
        self._update_reading()

    def frame_refused(self, error: frames.BadFrame) -> None:
        if isinstance(error, frames.FrameTooLarge):
            self.fail(Problem("invalid_response", f"From the worker, {error}."))
        else:
            self.violated({"rule": "protocol", "attempt": str(error)})

    def connection_lost(self, error: Exception | None) -> None:
        if self.alive:
            self.violated({"rule": "crash"})

    def pause_writing(self) -> None:
        """Stops reading from a worker that does not read the results of its effects."""
        self._is_write_buffer_full = True
        self._update_reading()

    def resume_writing(self) -> None:
        self._is_write_buffer_full = False
        self._update_reading()

    def _call_message_received(
        self, running: _RunningCall, kind: Json, fields: list[Json], blob: bytes
    ) -> None:
        match kind, fields:
            case "effect", [int(effect_id), str(effect_kind), str(name), packed]:
                arguments = messages.unpack_payload(packed, blob)
                if self._frame_bytes > LARGE_BYTES and isinstance(arguments, Arguments):
                    arguments.is_large = True
                self._start_effect(running, effect_id, effect_kind, name, arguments)
            case "cancel", [int(effect_id)]:
                if task := running.effects.get(effect_id):
                    task.cancel()
            case "abandoned", [list(places)]:
                running.call.abandoned_tasks[:] = reports.read_places(places)
            case "reply" | "failed", _ if self.uses_too_much_temp():
                self.violated({"rule": "temp"})
            case "reply", [packed, bool(has_leftovers)]:
                reply = messages.unpack_reply(packed, blob)
                reply.is_large = self._frame_bytes > LARGE_BYTES
                running.answer.set_result(reply)
                self._end_call(has_leftovers)
            case "failed", [packed, bool(has_leftovers)]:
                running.answer.set_exception(
                    reports.read_failure(
                        packed, self._contract, running.arguments, running.sent_errors
                    )
                )
                self._end_call(has_leftovers)
            case _:
                raise frames.BadFrame("a message is not expected")

    def _end_call(self, has_leftovers: bool = False) -> None:
        """Kills a worker whose handler has left a thread, a task or an effect running."""
        running, self._running = self._running, None
        for task in running.effects.values() if running else ():
            has_leftovers |= task.cancel()  # This is False for an effect that has just ended.
        if has_leftovers:
            self.kill()

    def _reset(self) -> bool:
        """Prepares for the next call. Returns False if something of the last one would reach it."""
        if self._running or self._unread or self._decoding:
            return False
        return self.temp_folder is None or self.temp_folder.reset(self.process_id)

    def _start_effect(
        self, running: _RunningCall, effect_id: int, kind: str, name: str, arguments: Payload
    ) -> None:
        if effect_id in running.effects or len(running.effects) > _MAX_EFFECTS:
            raise frames.BadFrame("too many effects are in flight")
        task = self._loop.create_task(self._perform(running, effect_id, kind, name, arguments))
        task.add_done_callback(lambda _: running.effects.pop(effect_id))
        running.effects[effect_id] = task

    async def _perform(
        self, running: _RunningCall, effect_id: int, kind: str, name: str, arguments: Payload
    ) -> None:
        try:
            result = await running.call.effects.invoke(kind, name, arguments)
            packed, blob = messages.pack_payload(result)
            self.send(frames.encode_plain(["result", effect_id, packed], blob))
        except (EffectError, Problem) as error:
            running.sent_errors.add(error.detail if isinstance(error, Problem) else str(error))
            packed, blob = messages.pack_effect_error(error)
            self.send(frames.encode(["error", effect_id, packed], blob))
        except Exception as error:  # noqa: BLE001 - it becomes the answer and is logged
            self.fail(as_problem(error))

    async def _decode_in_thread(self, text: bytes, blob: bytes) -> None:
        decode = partial(frames.decode, text, self._depth)
        try:
            message = await offload_if_slow(self._contract, decode, is_large=True)
            if self.alive:
                self.frame_received(message, blob)
        except frames.BadFrame as error:
            self.frame_refused(error)
        self._decoding = None
        self._update_reading()
        self.data_received(b"")  # Handles the frames that arrived behind this one.

    def _update_reading(self) -> None:
        if self._transport and (self._is_write_buffer_full or self._decoding):
            self._transport.pause_reading()
        elif self._transport:
            self._transport.resume_reading()
