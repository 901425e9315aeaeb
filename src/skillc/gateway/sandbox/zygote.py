"""The gateway's side of the fork server and of each version's zygote."""

import asyncio
import errno
import fcntl
import json
import os
import select
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex

from skillc.core.contract.model import Contract
from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import Json, dumps
from skillc.core.wire.problems import Problem
from skillc.gateway.sandbox import frames, messages, reports, temp
from skillc.gateway.sandbox.worker import WorkerProcess
from skillc.registry.releases.bundle import Bundle

_BOOTSTRAP = """
import json, sys
sys.path[:], *arguments = json.loads(sys.argv.pop())
from skillc.gateway.sandbox.inside import run_fork_server
run_fork_server(*arguments)
"""
_START_SECONDS = 120
_MESSAGE_BYTES = 16 * 1024
_FORKS = ("clone", "fork")

# These come from linux/seccomp.h.
_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_NOTIFICATION = struct.Struct("=QIIiI56x")
_ANSWER = struct.Struct("=QqiI")
_CONTINUE = 1


class StartError(SkillcError):
    """A version's processes could not be started. The message is for the operator."""


@dataclass(frozen=True)
class SandboxOptions:
    enabled: bool
    memory_bytes: int
    """The limit on each process's address space."""
    workers: int
    """The maximum for each version."""
    import_seconds: float


class ForkServer:
    """The process that forks the zygotes. It is started on demand, and again if it dies."""

    def __init__(self, options: SandboxOptions) -> None:
        self.options = options
        self._folder: Path | None = None
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._starting = asyncio.Lock()

    async def fork(self, channel: socket.socket) -> None:
        """Starts a zygote that talks through `channel`."""
        socket.send_fds(await self._requests(), [b"."], [channel.fileno()])

    async def new_folder(self) -> Path:
        await self._requests()
        assert self._folder
        self._folder.mkdir(mode=0o700, exist_ok=True)  # The system may have deleted it.
        return Path(tempfile.mkdtemp(dir=self._folder))

    def close(self) -> None:
        if self._running:
            process, requests = self._running
            requests.close()
            process.kill()
            process.wait()
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
        self._running = self._folder = None

    async def _requests(self) -> socket.socket:
        async with self._starting:
            if self._running is None or self._running[0].poll() is not None:
                self.close()
                try:
                    await self._start()
                except BaseException:
                    self.close()
                    raise
        assert self._running
        return self._running[1]

    async def _start(self) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="skillc-bundles-")).resolve()
        ours, theirs = socket.socketpair()
        with theirs:
            arguments = [sys.path, theirs.fileno(), str(self._folder), self.options.enabled]
            environment = {"MALLOC_ARENA_MAX": "1"}  # Each arena takes 64 MB of address space.
            if "TZ" in os.environ:
                environment["TZ"] = os.environ["TZ"]
            process = subprocess.Popen(  # noqa: ASYNC220 - it does not wait
                [sys.executable, "-I", "-B", "-X", "utf8", "-c", _BOOTSTRAP, json.dumps(arguments)],
                env=environment,
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C must not end the calls that are draining.
            )
        ours.setblocking(False)
        self._running = process, ours
        async with asyncio.timeout(_START_SECONDS):
            answer = await asyncio.get_running_loop().sock_recv(ours, 4096)
        if answer != b"\n":
            raise StartError(answer.decode().strip() or "the sandbox's fork server ended")


class _SyscallSupervisor:
    """Allows or denies the system calls that seccomp passes to the gateway."""

    def __init__(self, listener: int, permits: Callable[[int, str], bool]) -> None:
        """`permits` gets the id of the calling thread and the name of the system call."""
        import pyseccomp

        self._resolve = pyseccomp.resolve_syscall
        self._listener = listener
        self._permits = permits
        self._poll = select.poll()
        self._poll.register(listener, select.POLLIN)
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(listener, self._answer)

    def close(self) -> None:
        self._loop.remove_reader(self._listener)
        os.close(self._listener)

    def _answer(self) -> None:
        events = sum(event for _, event in self._poll.poll(0))
        if events & select.POLLHUP:
            self._loop.remove_reader(self._listener)
        if not events & select.POLLIN:  # Receiving would block.
            return
        with suppress(FileNotFoundError, InterruptedError):  # The process has gone meanwhile.
            notification = fcntl.ioctl(self._listener, _RECEIVE, bytes(_NOTIFICATION.size))
            notification_id, thread, _, number, architecture = _NOTIFICATION.unpack(notification)
            permitted = self._permits(thread, self._resolve(architecture, number).decode())
            verdict = (0, _CONTINUE) if permitted else (-errno.EPERM, 0)
            fcntl.ioctl(self._listener, _SEND, _ANSWER.pack(notification_id, 0, *verdict))


class Zygote(frames.Channel):
    """The process that has imported one version's handlers and forks its workers."""

    def __init__(self, fork_server: ForkServer) -> None:
        super().__init__(_MESSAGE_BYTES)
        self.alive = True
        self._fork_server = fork_server
        self._loop = asyncio.get_running_loop()
        self._failure: asyncio.Future[str | None] = self._loop.create_future()
        """Gets the reason why the import failed, or None when it has succeeded."""
        self._requests, self._child_socket = socket.socketpair()
        self._folder: Path | None = None
        self._temp_root: Path | None = None
        """Holds each worker's temporary folder."""
        self._forking: WorkerProcess | None = None
        self._pid: int | None = None
        self._supervisor: _SyscallSupervisor | None = None
        self._may_fork = False
        self._is_testing = False
        self._workers: set[WorkerProcess] = set()

    async def start(self, bundle: Bundle) -> None:
        """Returns when the handlers are imported, or raises StartError."""
        await self._start({"skill_id": bundle.skill_id}, bundle)

    async def self_test(self) -> None:
        """Raises StartError unless the kernel enforces the policy."""
        self._is_testing = True
        try:
            canary = await self._fork_server.new_folder() / "canary"
            canary.write_bytes(b"outside")
            await self._start({"canary": str(canary)})
            shutil.rmtree(canary.parent)
        finally:
            self.close()

    async def fork(self, contract: Contract) -> WorkerProcess:
        """Starts a worker. Await one at a time: the supervisor allows one fork for each request."""
        assert self._pid is not None
        ours, theirs = socket.socketpair()
        worker = self._forking = WorkerProcess(self._pid, contract, self._forget)
        try:
            with theirs:
                if self._temp_root:
                    name = token_hex(messages.TEMP_NAME_BYTES // 2)
                    (folder := self._temp_root / name).mkdir(0o700)
                    worker.temp_folder = temp.TempFolder(folder, contract.limits.temp_bytes)
                    ours.sendall(name.encode())
                self._may_fork = True
                socket.send_fds(self._requests, [b"."], [theirs.fileno()])
            await self._loop.create_unix_connection(lambda: worker, sock=ours)
            self._workers.add(worker)
            async with asyncio.timeout(self._fork_server.options.import_seconds):
                await worker.started()
        except BaseException:
            if worker not in self._workers:
                ours.close()
            worker.kill()
            raise
        finally:
            self._may_fork, self._forking = False, None
        return worker

    def interrupt(self, code: str, detail: str) -> None:
        """Ends the running calls with this problem."""
        for worker in list(self._workers):
            worker.fail(Problem(code, detail))

    def close(self, reason: str = "the process ended while importing the handlers") -> None:
        if not self.alive:
            return
        self.alive = False
        if self._pid is not None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._pid, signal.SIGKILL)
        if not self._failure.done():
            self._failure.set_result(reason)
        if self._supervisor:
            self._supervisor.close()
        self.disconnect()
        self._requests.close()
        self._child_socket.close()
        if self._temp_root:
            temp.remove(self._temp_root)
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def frame_received(self, message: list[Json], blob: bytes) -> None:
        match message:
            case ["ready"] if not self._failure.done():
                self._failure.set_result(None)
            case ["failed", str(reason)]:
                self.close(reports.printable(reason))
            case ["violation", violation]:
                self._violated(reports.read_violation(violation))
            case _:
                raise frames.BadFrame("a message is not expected")

    def frame_refused(self, error: frames.BadFrame) -> None:
        self.close(f"the process broke the sandbox's protocol: {error}")

    def connection_lost(self, error: Exception | None) -> None:
        self.close()

    async def _start(self, config: dict[str, Json], bundle: Bundle | None = None) -> None:
        options = self._fork_server.options
        try:
            self._folder = await self._fork_server.new_folder()
            if bundle:
                _unpack(bundle, self._folder)
            if bundle and (temp_bytes := bundle.contract.limits.temp_bytes):
                self._temp_root = await self._fork_server.new_folder()
                config |= {"temp_root": str(self._temp_root), "temp_bytes": temp_bytes}
                self._watch_temp(self._temp_root)
            config |= {"bundle": str(self._folder), "memory_bytes": options.memory_bytes}
            self._requests.sendall(dumps(config).encode())
            with self._child_socket:
                await self._fork_server.fork(self._child_socket)
            async with asyncio.timeout(options.import_seconds):
                await self._receive_pid()
                await self._loop.create_unix_connection(lambda: self, sock=self._requests.dup())
                if reason := await self._failure:
                    raise StartError(reason)
        except BaseException as error:
            self.close()
            if isinstance(error, TimeoutError):
                seconds = options.import_seconds
                raise StartError(f"importing took more than {seconds:g} seconds") from None
            if isinstance(error, OSError):
                raise StartError(f"no process could be started: {error}") from None
            raise

    async def _receive_pid(self) -> None:
        self._requests.setblocking(False)
        readable = asyncio.Event()
        self._loop.add_reader(self._requests.fileno(), readable.set)
        try:
            await readable.wait()
        finally:
            self._loop.remove_reader(self._requests.fileno())
        pid, listeners, _, _ = socket.recv_fds(self._requests, messages.PID_BYTES, 1)
        if not pid:
            raise StartError("the process ended before it was sandboxed")
        self._pid = int.from_bytes(pid)
        for listener in listeners:
            self._supervisor = _SyscallSupervisor(listener, self._permits)

    def _permits(self, thread: int, call: str) -> bool:
        if call in _FORKS and thread == self._pid and self._may_fork:
            self._may_fork = False
            return True
        violation = {"rule": "network" if call == "socket" else "subprocess", "attempt": call}
        for worker in list(self._workers):
            if _has_thread(worker.process_id, thread):
                worker.violated(violation)
        if _has_thread(self._pid, thread) and not self._is_testing:
            # This closes the supervisor, which must answer first.
            self._loop.call_soon(self._violated, violation)
        return False

    def _forget(self, worker: WorkerProcess) -> None:
        self._workers.discard(worker)
        if worker.temp_folder:
            temp.remove(worker.temp_folder.path)

    def _watch_temp(self, root: Path) -> None:
        """Ends the workers whose folder is too full, and removes the folders of ended workers."""
        if not self.alive:
            return
        self._loop.call_later(temp.POLL_SECONDS, self._watch_temp, root)
        owned = set()
        for worker in filter(None, [*self._workers, self._forking]):
            if folder := worker.temp_folder:
                owned.add(folder.path)
                if worker.uses_too_much_temp():
                    worker.violated({"rule": "temp"})
        try:
            for stray in set(root.iterdir()) - owned:
                temp.remove(stray)
        except FileNotFoundError:  # The system deleted it. The pool starts a new zygote.
            self.close()

    def _violated(self, violation: Mapping[str, str]) -> None:
        self.close(f"at import, {reports.describe_violation(violation)}")


def _has_thread(process: int | None, thread: int) -> bool:
    return Path(f"/proc/{process}/task/{thread}").exists()


def _unpack(bundle: Bundle, folder: Path) -> None:
    bundle.unpack(folder)
    # Installed packages of the same names would shadow namespace packages.
    for package in folder.iterdir():
        if not (package / "__init__.py").exists():
            (package / "__init__.py").touch()
