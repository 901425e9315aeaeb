"""The gateway's handle on one worker: it sends a call, serves its effects and doubts its answer."""

import asyncio
import os
import signal
from collections.abc import Callable, Mapping
from contextlib import suppress

from skillc.contract.model import Contract, Operation
from skillc.effects.port import EffectError, Effects, Payload
from skillc.gateway.sandbox import failures, frames
from skillc.jsonvalue import DEFAULT_DEPTH, Json, MalformedJsonError, ensure_plain
from skillc.runtime.calls import Call, as_problem
from skillc.wire.messages import Arguments, Reply
from skillc.wire.problems import Problem

_ENVELOPE_BYTES = 256 * 1024
_ENVELOPE_DEPTH = 8
_MAX_DIGITS = 4300  # Python refuses to read longer integers.


class Worker(frames.Channel):
    def __init__(self, group: int, contract: Contract, ended: Callable[["Worker"], None]) -> None:
        super().__init__(contract.limits.reply_bytes + _ENVELOPE_BYTES)
        self._contract = contract
        self._depth = max(contract.limits.depth, DEFAULT_DEPTH) + _ENVELOPE_DEPTH
        self.alive = True
        self._group = group
        self._ended = ended
        self._loop = asyncio.get_running_loop()
        self._id: asyncio.Future[int | None] = self._loop.create_future()
        self._answer: asyncio.Future[Reply] | None = None
        self._effects: Effects
        self._arguments: Arguments | None = None
        self._in_flight: dict[int, asyncio.Task[None]] = {}
        self._told: set[str] = set()
        """The error messages that this call was given: the only ones that it may repeat."""

    async def started(self) -> None:
        if await self._id is None:
            raise ConnectionError("it ended at once")

    async def run(self, operation: Operation, call: Call, arguments: Arguments) -> Reply:
        if not self.alive:
            raise Problem("unavailable", "The worker ended before the call began.")
        packed, blob = frames.pack_arguments(arguments)
        facts = [call.call_id, call.user_id, call.read_only, dict(call.settings)]
        self.send(frames.encode(["call", operation.name, facts, packed], blob))
        self._effects, self._arguments = call.effects, arguments
        self._answer = self._loop.create_future()
        try:
            return await self._answer
        except asyncio.CancelledError:
            self.kill()
            raise
        finally:
            self._answer = self._arguments = None
            self._told.clear()
            if self._in_flight:
                self.kill()
                for task in self._in_flight.values():
                    task.cancel()
                await asyncio.wait(self._in_flight.values())

    def kill(self) -> None:
        if not self.alive:
            return
        self.alive = False
        if not self._id.done():
            self._id.set_result(None)
        # The worker named its own id, so only a member of its version's group is ever signalled.
        with suppress(ProcessLookupError, PermissionError):
            if (process := self.process_id) and os.getpgid(process) == self._group:
                os.kill(process, signal.SIGKILL)
        self.hang_up()
        self._ended(self)

    def violated(self, violation: Mapping[str, str]) -> None:
        self.abandon(failures.violation_problem(violation))

    def received(self, message: list[Json], blob: bytes) -> None:
        try:
            ensure_plain(message, depth=self._depth, digits=_MAX_DIGITS)
        except MalformedJsonError as error:
            raise frames.BadFrame(str(error)) from None
        answer = self._answer if self._answer and not self._answer.done() else None
        match message:
            case ["reply", packed, bool(spent)] if answer:
                answer.set_result(frames.unpack_reply(packed, blob))
                if spent:
                    self.kill()
            case ["failed", failure, bool(spent)] if answer and self._arguments:
                problem = failures.read_failure(
                    failure, self._contract, self._arguments, self._told
                )
                answer.set_exception(problem)
                if spent:
                    self.kill()
            case ["effect", int(ticket), str(kind), str(name), packed] if answer:
                # Cancelled effects take a moment to end, so there is some slack.
                if ticket in self._in_flight or len(self._in_flight) > 4 * frames.EFFECTS_IN_FLIGHT:
                    raise frames.BadFrame("too many effects are in flight")
                arguments = frames.unpack_payload(packed, blob)
                task = self._loop.create_task(self._perform(ticket, kind, name, arguments))
                task.add_done_callback(lambda _: self._in_flight.pop(ticket))
                self._in_flight[ticket] = task
            case ["cancel", int(ticket)] if answer:
                if running := self._in_flight.get(ticket):
                    running.cancel()
            case ["violation", violation]:
                self.violated(failures.read_violation(violation))
            case ["started", int(process)] if not self._id.done() and 0 < process < 2**31:
                self._id.set_result(process)
            case _:
                raise frames.BadFrame("a message is not expected")

    def refused(self, error: frames.BadFrame) -> None:
        if isinstance(error, frames.FrameTooLarge):
            self.abandon(Problem("invalid_response", f"From the worker, {error}."))
        else:
            self.violated({"rule": "protocol", "attempt": str(error)})

    def connection_lost(self, error: Exception | None) -> None:
        if self.alive:
            self.violated({"rule": "crash"})

    def pause_writing(self) -> None:
        """A worker that does not read its answers may ask nothing more."""
        if self._transport:
            self._transport.pause_reading()

    def resume_writing(self) -> None:
        if self._transport:
            self._transport.resume_reading()

    @property
    def process_id(self) -> int | None:
        return self._id.result() if self._id.done() and not self._id.cancelled() else None

    def abandon(self, why: Exception) -> None:
        if self._answer and not self._answer.done():
            self._answer.set_exception(why)
        self.kill()

    async def _perform(self, ticket: int, kind: str, name: str, arguments: Payload) -> None:
        try:
            result, blob = frames.pack_payload(await self._effects.invoke(kind, name, arguments))
            frame = frames.encode(["result", ticket, result], blob)
        except (EffectError, Problem) as error:
            self._told.add(error.detail if isinstance(error, Problem) else str(error))
            packed, blob = failures.pack_effect_error(error)
            frame = frames.encode(["error", ticket, packed], blob)
        except Exception as error:  # noqa: BLE001 - it becomes the answer and is logged
            return self.abandon(as_problem(error))
        return self.send(frame)
