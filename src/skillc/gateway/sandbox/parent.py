"""The gateway's handle on one version's parent and the workers that it forks."""

import asyncio
import os
import shutil
import signal
import socket
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from skillc.contract.model import Contract
from skillc.gateway.sandbox import failures, frames
from skillc.gateway.sandbox.nursery import CannotStart, ForkServer
from skillc.gateway.sandbox.supervisor import Supervisor
from skillc.gateway.sandbox.worker import Worker
from skillc.jsonvalue import Json, dumps
from skillc.registry.bundle import Bundle
from skillc.wire.problems import Problem

_MESSAGE_BYTES = 16 * 1024
_FORKS = ("clone", "fork")


class Zygote(frames.Channel):
    def __init__(self, nursery: ForkServer) -> None:
        super().__init__(_MESSAGE_BYTES)
        self.alive = True
        self._fork_server = nursery
        self._loop = asyncio.get_running_loop()
        self._failure: asyncio.Future[str | None] = self._loop.create_future()
        self._requests, self._their_end = socket.socketpair()
        self._folder: Path | None = None
        self._id: int | None = None
        self._supervisor: Supervisor | None = None
        self._may_fork = False
        self._probing = False
        self._workers: set[Worker] = set()

    async def start(self, bundle: Bundle) -> None:
        """Returns when the handlers are imported, or raises CannotStart."""
        await self._start({"skill_id": bundle.skill_id}, bundle)

    async def probe(self) -> None:
        """Raises CannotStart unless the lock holds."""
        self._probing = True
        try:
            canary = await self._fork_server.new_folder() / "canary"
            canary.write_bytes(b"outside")
            await self._start({"canary": str(canary)})
            shutil.rmtree(canary.parent)
        finally:
            self.close()

    async def fork(self, contract: Contract) -> Worker:
        """One at a time: the lock lets through a single fork for each request."""
        assert self._id is not None
        worker = Worker(self._id, contract, self._workers.discard)
        ours, theirs = socket.socketpair()
        try:
            with theirs:
                self._may_fork = True
                socket.send_fds(self._requests, [b"."], [theirs.fileno()])
            await self._loop.create_unix_connection(lambda: worker, sock=ours)
            self._workers.add(worker)
            async with asyncio.timeout(self._fork_server.options.import_seconds):
                await worker.started()
        except BaseException:
            if worker in self._workers:
                worker.kill()
            else:
                ours.close()
            raise
        finally:
            self._may_fork = False
        return worker

    def interrupt(self, code: str, detail: str) -> None:
        """Ends the running calls with this problem."""
        for worker in list(self._workers):
            worker.abandon(Problem(code, detail))

    def close(self, why: str = "the process ended while importing the handlers") -> None:
        if not self.alive:
            return
        self.alive = False
        if self._id is not None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._id, signal.SIGKILL)
        if not self._failure.done():
            self._failure.set_result(why)
        if self._supervisor:
            self._supervisor.close()
        self.hang_up()
        self._requests.close()
        self._their_end.close()
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def received(self, message: list[Json], blob: bytes) -> None:
        match message:
            case ["ready"] if not self._failure.done():
                self._failure.set_result(None)
            case ["failed", str(why)]:
                self.close(failures.printable(why))
            case ["violation", violation]:
                self._violated(failures.read_violation(violation))
            case _:
                raise frames.BadFrame("a message is not expected")

    def refused(self, error: frames.BadFrame) -> None:
        self.close(f"the process broke the sandbox's protocol: {error}")

    def connection_lost(self, error: Exception | None) -> None:
        self.close()

    async def _start(self, orders: dict[str, Json], bundle: Bundle | None = None) -> None:
        options = self._fork_server.options
        try:
            self._folder = await self._fork_server.new_folder()
            if bundle:
                _unpack(bundle, self._folder)
            orders |= {"bundle": str(self._folder), "memory_bytes": options.memory_bytes}
            self._requests.sendall(dumps(orders).encode())
            with self._their_end:
                await self._fork_server.fork(self._their_end)
            async with asyncio.timeout(options.import_seconds):
                await self._hear_greeting()
                await self._loop.create_unix_connection(lambda: self, sock=self._requests.dup())
                if why := await self._failure:
                    raise CannotStart(why)
        except BaseException as error:
            self.close()
            if isinstance(error, TimeoutError):
                seconds = options.import_seconds
                raise CannotStart(f"importing took more than {seconds:g} seconds") from None
            if isinstance(error, OSError):
                raise CannotStart(f"no process could be started: {error}") from None
            raise

    async def _hear_greeting(self) -> None:
        self._requests.setblocking(False)
        readable = asyncio.Event()
        self._loop.add_reader(self._requests.fileno(), readable.set)
        try:
            await readable.wait()
        finally:
            self._loop.remove_reader(self._requests.fileno())
        greeting, listeners, _, _ = socket.recv_fds(self._requests, frames.GREETING_BYTES, 1)
        if not greeting:
            raise CannotStart("the process ended before it was locked")
        self._id = int.from_bytes(greeting)
        for listener in listeners:
            self._supervisor = Supervisor(listener, self._permits)

    def _permits(self, thread: int, call: str) -> bool:
        if call in _FORKS and thread == self._id and self._may_fork:
            self._may_fork = False
            return True
        violation = {"rule": "network" if call == "socket" else "subprocess", "attempt": call}
        suspects = {each.process_id: each.violated for each in self._workers}
        for process, violated in (suspects | {self._id: self._violated}).items():
            if not self._probing and Path(f"/proc/{process}/task/{thread}").exists():
                self._loop.call_soon(violated, violation)  # Once the supervisor has answered.
        return False

    def _violated(self, violation: Mapping[str, str]) -> None:
        self.close(f"at import, {failures.describe(violation)}")


def _unpack(bundle: Bundle, folder: Path) -> None:
    bundle.unpack(folder)
    # As regular packages, these two cannot lose to installed ones of the same names.
    for package in ("generated", "skills"):
        (folder / package / "__init__.py").touch()
