"""Answers the system calls that the lock holds back for the gateway to decide."""

import asyncio
import errno
import fcntl
import os
import select
import struct
from collections.abc import Callable
from contextlib import suppress

# From linux/seccomp.h.
_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_NOTICE = struct.Struct("=QIIiI56x")
_ANSWER = struct.Struct("=QqiI")
_CONTINUE = 1


class Supervisor:
    def __init__(self, listener: int, permits: Callable[[int, str], bool]) -> None:
        """`permits` is given the id of the asking thread, and the system call's name."""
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
            notice = fcntl.ioctl(self._listener, _RECEIVE, bytes(_NOTICE.size))
            ticket, thread, _, number, architecture = _NOTICE.unpack(notice)
            permitted = self._permits(thread, self._resolve(architecture, number).decode())
            verdict = (0, _CONTINUE) if permitted else (-errno.EPERM, 0)
            fcntl.ioctl(self._listener, _SEND, _ANSWER.pack(ticket, 0, *verdict))
