"""The code that runs in the sandbox's processes: the fork server, the zygotes and the workers."""

import asyncio
import gc
import importlib
import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Callable
from contextvars import copy_context
from itertools import count
from pathlib import Path
from time import monotonic
from traceback import walk_tb
from typing import Any, NoReturn, TypeVar, cast
from weakref import WeakSet

import pydantic
import uvloop

from skillc.effects.port import EffectRefused, Payload
from skillc.gateway.sandbox import inbox, policy, protocol
from skillc.jsonvalue import Json, loads
from skillc.runtime.binding import Skill
from skillc.runtime.calls import Call, as_problem
from skillc.runtime.tasks import noting_abandoned_tasks
from skillc.schema.issues import ValidationIssue
from skillc.wire.messages import Arguments
from skillc.wire.problems import Problem

T = TypeVar("T")

_CONFIG_BYTES = 16 * 1024
_BRIEF_SECONDS = 0.001
_OUT_OF_MEMORY = protocol.encode(["violation", {"rule": "memory"}])

_effect_ids = count()


def run_fork_server(control: int, folder: str, is_sandboxed: bool) -> None:
    """Forks a zygote for each request. This process never sees a call or a bundle."""
    time_zone = os.environ.get("TZ")
    os.environ.clear()
    if time_zone is not None:
        os.putenv("TZ", time_zone)  # The C library reads it again for each local time.
    sys.path[:] = policy.library_paths()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel reaps the children.
    requests = socket.socket(fileno=control)
    try:
        if is_sandboxed:
            policy.prepare()
    except (ImportError, OSError, RuntimeError) as error:
        requests.sendall(f"{error}\n".encode())
        return
    # pydantic imports most of its parts lazily, and the children should share them.
    pydantic.create_model("Warm", member=(list[str] | None, None))
    gc.freeze()  # Collections would copy the pages that the children share.
    requests.sendall(b"\n")
    _fork_on_request(requests, lambda channel: _run_zygote(channel, is_sandboxed))
    shutil.rmtree(folder, ignore_errors=True)  # The gateway may have been killed.


def _fork_on_request(requests: socket.socket, child: Callable[[socket.socket], None]) -> None:
    """Each request carries the socket for one child. Returns when the gateway disconnects."""
    own_pid = os.getpid()
    while descriptors := socket.recv_fds(requests, 1, 1)[1]:
        with socket.socket(fileno=descriptors[0]) as channel:
            try:
                if os.fork():
                    continue
            except OSError:
                continue  # The gateway sees the channel close.
            try:
                requests.close()
                policy.die_with_parent(own_pid)
                child(channel)
            finally:
                os._exit(0)


def _run_zygote(channel: socket.socket, is_sandboxed: bool) -> None:
    """Applies the policy, imports the handlers, and forks a worker for each request."""
    config = loads(channel.recv(_CONFIG_BYTES))
    bundle = Path(config["bundle"])
    temp_root = Path(config["temp_root"]) if "temp_root" in config else None
    os.setsid()
    os.chdir(bundle)
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())  # Both now go to /dev/null.
    has_sent_pid = False
    try:
        policy.set_limits(config["memory_bytes"], config.get("temp_bytes", 0))
        _send_pid(channel, [policy.enforce(bundle, temp_root)] if is_sandboxed else [])
        has_sent_pid = True
        if "canary" in config:
            policy.self_test(Path(config["canary"]))
            channel.sendall(protocol.encode(["ready"]))
            return
        audit_hook = policy.AuditHook(bundle, channel.fileno())
        audit_hook.install()
        serve = _import_skill(bundle, config["skill_id"], audit_hook)
    except BaseException as error:  # noqa: BLE001 - the gateway reports it
        if not has_sent_pid:
            _send_pid(channel, [])
        channel.sendall(protocol.encode(["failed", _describe_import_error(error, bundle)]))
        return

    def start_worker(own_channel: socket.socket) -> None:
        name, [calls], _, _ = socket.recv_fds(own_channel, protocol.TEMP_NAME_BYTES, 1)
        if temp_root:
            folder = temp_root / name.decode()
            audit_hook.temp_folder = folder
            tempfile.tempdir = os.environ["TMPDIR"] = str(folder)
            if is_sandboxed:
                policy.restrict_files(bundle, folder)
        serve(own_channel, socket.socket(fileno=calls))

    gc.freeze()
    channel.sendall(protocol.encode(["ready"]))
    _fork_on_request(channel, start_worker)


def _send_pid(channel: socket.socket, descriptors: list[int]) -> None:
    """This is the last message that the gateway trusts, since no bundle code has run yet."""
    socket.send_fds(channel, [os.getpid().to_bytes(protocol.PID_BYTES)], descriptors)
    for descriptor in descriptors:
        os.close(descriptor)


def _import_skill(
    bundle: Path, skill_id: str, audit_hook: policy.AuditHook
) -> Callable[[socket.socket, socket.socket], None]:
    sys.path.insert(0, str(bundle))
    skill = importlib.import_module(f"generated.{skill_id}.operations").SKILL
    handlers = importlib.import_module(f"skills.{skill_id}.handlers")
    skill.contract  # noqa: B018 - read here, so that the workers share it
    return lambda channel, calls: _run_worker(channel, calls, skill, handlers, audit_hook)


def _describe_import_error(error: BaseException, bundle: Path) -> str:
    """The message may be shown: this process has seen no call, no setting and no secret."""
    places = [
        f" at {Path(frame.f_code.co_filename).relative_to(bundle)}:{line}"
        for frame, line in walk_tb(error.__traceback__)
        if Path(frame.f_code.co_filename).is_relative_to(bundle)
    ]
    text = f"{type(error).__name__}{''.join(places[-1:])}: {str(error)[:500]}"
    return text.encode(errors="replace").decode()


def _run_worker(
    channel: socket.socket,
    calls: socket.socket,
    skill: Skill,
    handlers: object,
    audit_hook: policy.AuditHook,
) -> None:
    audit_hook.descriptor = channel.fileno()
    channel.sendall(protocol.encode(["started", os.getpid()]))
    loop = _CallLoop()
    asyncio.set_event_loop(loop)
    runner = _CallRunner(skill, handlers, channel.fileno(), calls, loop)
    loop.run_until_complete(loop.create_unix_connection(lambda: runner, sock=channel))
    loop.run_forever()


class _CallLoop(uvloop.Loop):
    """Knows what a call has scheduled, so that none of it runs during another user's call."""

    _is_own_step = False

    def __init__(self) -> None:
        super().__init__()
        self._callbacks: WeakSet[asyncio.Handle] = WeakSet()
        self._timers: WeakSet[asyncio.TimerHandle] = WeakSet()
        self._has_watchers = self._has_scheduled = False

    def advance_call(self, start_or_wake: Callable[..., T], *arguments: object) -> T:
        """What this schedules is a step of one of the call's tasks, and needs no tracking."""
        self._is_own_step = True
        try:
            return start_or_wake(*arguments)
        finally:
            self._is_own_step = False

    def call_soon(self, *arguments: Any, **options: Any) -> asyncio.Handle:  # type: ignore[override]
        handle = super().call_soon(*arguments, **options)
        if not self._is_own_step:
            self._callbacks.add(handle)
            self._has_scheduled = True
        return handle

    def call_soon_threadsafe(self, *arguments: Any, **options: Any) -> asyncio.Handle:  # type: ignore[override]
        self._callbacks.add(handle := super().call_soon_threadsafe(*arguments, **options))
        self._has_scheduled = True
        return handle

    def call_later(self, *arguments: Any, **options: Any) -> asyncio.TimerHandle:  # type: ignore[override]
        """uvloop's `call_at` calls this too."""
        self._timers.add(handle := super().call_later(*arguments, **options))
        self._has_scheduled = True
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
        is_running = threading.active_count() > 1 or self._has_watchers
        if not self._has_scheduled:  # Then there is no other task, which begins with a callback.
            return is_running
        self._has_scheduled = False
        is_running |= len(asyncio.all_tasks()) > 1
        timers = [timer for timer in self._timers if not timer.cancelled()] if self._timers else []
        for handle in (*timers, *self._callbacks):
            handle.cancel()
        return is_running or bool(timers)


class _CallRunner(protocol.Channel):
    """Runs the calls that the gateway sends, one at a time."""

    def __init__(
        self, skill: Skill, handlers: object, descriptor: int, calls: socket.socket, loop: _CallLoop
    ) -> None:
        super().__init__(sys.maxsize, None)
        self._loop = loop
        self._descriptor = descriptor
        self._calls = calls
        self._skill = skill
        self._handlers = handlers
        self._effects: _RemoteEffects
        self._running: asyncio.Task[None] | None = None
        self._has_leftovers = self._is_sending = self._is_watching = False
        self._context = copy_context()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        cast(asyncio.Transport, transport).set_write_buffer_limits(0)
        self._watch_inbox()

    def pause_writing(self) -> None:
        self._is_sending = True

    def resume_writing(self) -> None:
        self._is_sending = False
        self._watch_inbox()

    def frame_received(self, message: list[Json], blob: bytes) -> None:
        match message:
            case ["call", name, call_id, *_]:
                self._effects = _RemoteEffects(self.send, call_id)
                call, arguments = protocol.unpack_call(message, blob, self._effects)
                serving = self._serve(name, call, arguments)
                self._running = self._loop.advance_call(asyncio.Task, serving)
            case ["result", effect_id, result]:
                self._loop.advance_call(self._effects.set_result, effect_id, result, blob)
            case ["error", effect_id, error]:
                self._effects.set_error(effect_id, error, blob)

    def frame_refused(self, error: protocol.BadFrame) -> NoReturn:
        os._exit(1)

    def connection_lost(self, error: Exception | None) -> NoReturn:
        os._exit(0)

    def _watch_inbox(self) -> None:
        if not self._is_watching:
            self._is_watching = True
            # Later calls must not inherit the context variables of the call that gets here.
            self._context.run(uvloop.Loop.add_reader, self._loop, self._calls, self._take_call)

    def _take_call(self) -> None:
        """A call that spins would hold up the rest of the last reply, so that must be out."""
        if self._running or self._is_sending or self._has_leftovers:
            self._is_watching = False
            self._loop.remove_reader(self._calls)
            return
        try:
            frame = inbox.take(self._calls)
        except BlockingIOError:  # The gateway has taken it back.
            return
        if not frame:
            self.connection_lost(None)
        self.frame_received(*protocol.decode_packet(frame))

    async def _serve(self, name: str, call: Call, arguments: Arguments) -> None:
        try:
            with noting_abandoned_tasks(call.abandoned_tasks):
                answer = await self._answer(name, call, arguments)
            if call.abandoned_tasks:
                self.send(protocol.encode(["abandoned", call.call_id, call.abandoned_tasks]))
            self.send(answer)
            self._effects.close()
            self._running = None
            self._watch_inbox()
        except MemoryError:
            os.write(self._descriptor, _OUT_OF_MEMORY)
        except BaseException:  # noqa: BLE001 - a crash is better than a call left waiting
            os._exit(1)

    async def _answer(self, name: str, call: Call, arguments: Arguments) -> bytes:
        operation, began = self._skill.contract.operations[name], monotonic()
        try:
            arguments.typed = self._skill.typed_arguments(operation, arguments, are_valid=True)
            reply = await self._skill.invoke(self._handlers, operation, call, arguments)
            packed, blob = protocol.pack_reply(reply)
            is_brief = monotonic() - began < _BRIEF_SECONDS
            try:
                message = ["reply", call.call_id, packed, self._end_call(), is_brief]
                return protocol.encode_plain(message, blob)
            except ValueError:
                issue = ValidationIssue(("body",), "json", "is not JSON: a value cannot be encoded")
                raise Problem("invalid_response", issues=[issue]) from None
        except BaseException as error:  # noqa: BLE001 - the gateway logs it
            problem = error if isinstance(error, Problem) else as_problem(error)
            if isinstance(problem.__cause__, MemoryError):
                raise problem.__cause__ from None
            failure = protocol.pack_failure(problem)
            return protocol.encode(["failed", call.call_id, failure, self._end_call()])

    def _end_call(self) -> bool:
        self._has_leftovers |= self._loop.end_call()
        return self._has_leftovers


class _RemoteEffects:
    """Implements `Effects` for one call, by sending each effect to the gateway."""

    def __init__(self, send: Callable[[bytes], None], call_id: str) -> None:
        self._send, self._call_id = send, call_id
        self._pending: dict[int, asyncio.Future[Payload]] = {}
        self._slots: asyncio.Semaphore | None = None
        self._is_closed = False

    async def invoke(self, kind: str, name: str, arguments: Payload = None) -> Payload:
        self._slots = self._slots or asyncio.Semaphore(protocol.EFFECTS_IN_FLIGHT)
        async with self._slots:
            if self._is_closed:
                raise EffectRefused("the call has ended")
            effect_id = next(_effect_ids)
            packed, blob = protocol.pack_payload(arguments)
            # `ctx.db` has made its parameters plain.
            encode = protocol.encode_plain if kind == "query" else protocol.encode
            try:
                self._send(encode(["effect", self._call_id, effect_id, kind, name, packed], blob))
            except (TypeError, ValueError, RecursionError):
                raise EffectRefused("a value is not JSON") from None
            self._pending[effect_id] = asyncio.get_running_loop().create_future()
            try:
                return await self._pending[effect_id]
            except asyncio.CancelledError:
                self._send(protocol.encode(["cancel", effect_id]))
                raise
            finally:
                del self._pending[effect_id]

    def set_result(self, effect_id: int, packed: Json, blob: bytes) -> None:
        if (pending := self._pending.get(effect_id)) and not pending.done():
            pending.set_result(protocol.unpack_payload(packed, blob))

    def set_error(self, effect_id: int, packed: Json, blob: bytes) -> None:
        if (pending := self._pending.get(effect_id)) and not pending.done():
            pending.set_exception(protocol.unpack_effect_error(packed, blob))

    def close(self) -> None:
        self._is_closed = True
