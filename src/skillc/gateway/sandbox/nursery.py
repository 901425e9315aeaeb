"""The gateway's handle on the process that forks the parents."""

import asyncio
import json
import shutil
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from skillc.errors import SkillcError

_BOOTSTRAP = """
import json, sys
sys.path[:], *arguments = json.loads(sys.argv.pop())
from skillc.gateway.sandbox.inside.nursery import main
main(*arguments)
"""
_START_SECONDS = 120


class CannotStart(SkillcError):
    """Why a version has no processes, in words for an operator."""


@dataclass(frozen=True)
class SandboxOptions:
    locked: bool
    memory_bytes: int
    """Address space for each process."""
    workers: int
    """For each version."""
    import_seconds: float


class ForkServer:
    def __init__(self, options: SandboxOptions) -> None:
        self.options = options
        self._folder: Path | None = None
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._starting = asyncio.Lock()

    async def fork(self, channel: socket.socket) -> None:
        """Starts a parent that talks through `channel`."""
        socket.send_fds(await self._requests(), [b"."], [channel.fileno()])

    async def new_folder(self) -> Path:
        await self._requests()
        assert self._folder
        self._folder.mkdir(mode=0o700, exist_ok=True)  # Systems clean up old temporary folders.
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
            arguments = [sys.path, theirs.fileno(), str(self._folder), self.options.locked]
            process = subprocess.Popen(  # noqa: ASYNC220 - it does not wait
                [sys.executable, "-I", "-B", "-X", "utf8", "-c", _BOOTSTRAP, json.dumps(arguments)],
                env={"MALLOC_ARENA_MAX": "1"},  # Each arena would take 64 MB of address space.
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C must not end the calls that are draining.
            )
        ours.setblocking(False)
        self._running = process, ours
        async with asyncio.timeout(_START_SECONDS):
            said = await asyncio.get_running_loop().sock_recv(ours, 4096)
        if said != b"\n":
            raise CannotStart(said.decode().strip() or "the sandbox's first process ended")
