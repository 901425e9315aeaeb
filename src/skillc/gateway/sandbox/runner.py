"""The code that runs in a worker: it calls the handler and sends its effects to the gateway."""

import asyncio
import os
import socket
import sys
import threading
import weakref
from collections.abc import Callable
from itertools import count
from typing import Any, NoReturn

import uvloop

from skillc.core.jsonvalue import Json
from skillc.core.schema.issues import ValidationIssue
from skillc.core.wire.messages import Arguments
from skillc.core.wire.problems import Problem
from skillc.gateway.sandbox import frames, messages, reports
from skillc.runtime.effects.port import EffectRefused, Payload
from skillc.runtime.handlers.binding import Skill
from skillc.runtime.pipeline.calls import Call, as_problem
from skillc.runtime.pipeline.tasks import noting_abandoned_tasks

_OUT_OF_MEMORY = frames.encode(["violation", {"rule": "memory"}])

_effect_ids = count()


def run_worker(channel: socket.socket, skill: Skill, handlers: object) -> None:
    channel.sendall(frames.encode(["started", os.getpid()]))
    loop = _CallLoop()
    asyncio.set_event_loop(loop)
    runner = _CallRunner(skill, handlers, channel.fileno(), loop)
    loop.run_until_complete(loop.create_unix_connection(lambda: runner, sock=channel))
    loop.run_forever()


class _CallLoop(uvloop.Loop):
    """Tracks what a call has scheduled, so that none of it runs during another user's call."""

    def __init__(self) -> None:
        super().__init__()
        self._scheduled: set[weakref.ref[asyncio.Handle]] = set()
        """The loop drops a handle that has run, which removes it here. A WeakSet is slower."""
        self._timers: weakref.WeakSet[asyncio.TimerHandle] = weakref.WeakSet()
        self._has_watchers = False

    def call_soon(self, *arguments: Any, **options: Any) -> asyncio.Handle:  # type: ignore[override]
        return self._track(super().call_soon(*arguments, **options))

    def call_soon_threadsafe(self, *arguments: Any, **options: Any) -> asyncio.Handle:  # type: ignore[override]
        return self._track(super().call_soon_threadsafe(*arguments, **options))

    def call_later(self, *arguments: Any, **options: Any) -> asyncio.TimerHandle:  # type: ignore[override]
        """uvloop's `call_at` calls this too."""
        self._timers.add(handle := super().call_later(*arguments, **options))
        return handle

    def add_reader(self, *arguments: Any) -> None:  # type: ignore[override]
        self._has_watchers = True
        super().add_reader(*arguments)

    def add_writer(self, *arguments: Any) -> None:  # type: ignore[override]
        self._has_watchers = True
        super().add_writer(*arguments)

    def add_signal_handler(self, *arguments: Any) -> None:  # type: ignore[override]
        self._has_watchers = True
        super().add_signal_handler(*arguments)

    def end_call(self) -> bool:
        """Cancels what is pending. Returns whether the worker must be replaced.

        Threads and tasks cannot be stopped, and a library may count on its cancelled timer.
        """
        is_running = threading.active_count() > 1 or len(asyncio.all_tasks()) > 1
        timers = [timer for timer in self._timers if not timer.cancelled()] if self._timers else []
        callbacks = [reference() for reference in list(self._scheduled)]
        for handle in filter(None, (*timers, *callbacks)):
            handle.cancel()
        return is_running or self._has_watchers or bool(timers)

    def _track(self, handle: asyncio.Handle) -> asyncio.Handle:
        self._scheduled.add(weakref.ref(handle, self._scheduled.discard))
        return handle


class _CallRunner(frames.Channel):
    """Runs the calls that the gateway sends. It sends the next one after the last has ended."""

    def __init__(self, skill: Skill, handlers: object, descriptor: int, loop: _CallLoop) -> None:
        super().__init__(limit=sys.maxsize, depth=None)
        self._skill, self._handlers = skill, handlers
        self._descriptor, self._loop = descriptor, loop
        self._effects: _RemoteEffects
        self._task: asyncio.Task[None]
        self._has_leftovers = False

    def frame_received(self, message: list[Json], blob: bytes) -> None:
        match message:
            case ["call", name, call_id, *_]:
                self._effects = _RemoteEffects(self.send, call_id)
                call, arguments = messages.unpack_call(message, blob, self._effects)
                self._task = asyncio.Task(self._serve(name, call, arguments))
            case ["result", effect_id, result]:
                self._effects.set_result(effect_id, result, blob)
            case ["error", effect_id, error]:
                self._effects.set_error(effect_id, error, blob)

    def frame_refused(self, error: frames.BadFrame) -> NoReturn:
        os._exit(1)

    def connection_lost(self, error: Exception | None) -> NoReturn:
        os._exit(0)

    async def _serve(self, name: str, call: Call, arguments: Arguments) -> None:
        try:
            with noting_abandoned_tasks(call.abandoned_tasks):
                answer = await self._answer(name, call, arguments)
            if call.abandoned_tasks:
                self.send(frames.encode(["abandoned", call.call_id, call.abandoned_tasks]))
            self.send(answer)
            self._effects.close()
        except MemoryError:
            os.write(self._descriptor, _OUT_OF_MEMORY)
        except BaseException:  # noqa: BLE001 - a crash is better than a call left waiting
            os._exit(1)

    async def _answer(self, name: str, call: Call, arguments: Arguments) -> bytes:
        """Runs the handler, and returns the frame with its reply or its failure."""
        operation = self._skill.contract.operations[name]
        try:
            reply = await self._skill.invoke(self._handlers, operation, call, arguments)
            packed, blob = messages.pack_reply(reply)
            try:
                return frames.encode_plain(["reply", call.call_id, packed, self._end_call()], blob)
            except ValueError:
                issue = ValidationIssue(("body",), "json", "is not JSON: a value cannot be encoded")
                raise Problem("invalid_response", issues=[issue]) from None
        except BaseException as error:  # noqa: BLE001 - the gateway logs it
            problem = error if isinstance(error, Problem) else as_problem(error)
            if isinstance(problem.__cause__, MemoryError):
                raise problem.__cause__ from None
            failure = reports.pack_failure(problem)
            return frames.encode(["failed", call.call_id, failure, self._end_call()])

    def _end_call(self) -> bool:
        self._has_leftovers |= self._loop.end_call()
        return self._has_leftovers


class _RemoteEffects:
    """Implements `Effects` for one call, by sending each effect to the gateway."""

    def __init__(self, send: Callable[[bytes], None], call_id: str) -> None:
        self._send, self._call_id = send, call_id
        self._pending: dict[int, asyncio.Future[Payload]] = {}
        self._slots = asyncio.Semaphore(messages.EFFECTS_IN_FLIGHT)
        self._is_closed = False

    async def invoke(self, kind: str, name: str, arguments: Payload = None) -> Payload:
        async with self._slots:
            if self._is_closed:
                raise EffectRefused("the call has ended")
            effect_id = next(_effect_ids)
            packed, blob = messages.pack_payload(arguments)
            # `ctx.db` has already checked that its parameters are JSON.
            encode = frames.encode_plain if kind == "query" else frames.encode
            try:
                self._send(encode(["effect", self._call_id, effect_id, kind, name, packed], blob))
            except (TypeError, ValueError, RecursionError):
                raise EffectRefused("a value is not JSON") from None
            self._pending[effect_id] = asyncio.get_running_loop().create_future()
            try:
                return await self._pending[effect_id]
            except asyncio.CancelledError:
                self._send(frames.encode(["cancel", self._call_id, effect_id]))
                raise
            finally:
                del self._pending[effect_id]

    def set_result(self, effect_id: int, packed: Json, blob: bytes) -> None:
        if (pending := self._pending.get(effect_id)) and not pending.done():
            pending.set_result(messages.unpack_payload(packed, blob))

    def set_error(self, effect_id: int, packed: Json, blob: bytes) -> None:
        if (pending := self._pending.get(effect_id)) and not pending.done():
            pending.set_exception(messages.unpack_effect_error(packed, blob))

    def close(self) -> None:
        self._is_closed = True
