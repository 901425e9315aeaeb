"""Notices what the lock would refuse without a word, and `eval`, which it cannot see.

Code that means to can get past an audit hook. This is a tripwire; the boundary is the lock.
"""

import os
import socket
import sys
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any

from skillc.gateway.sandbox import frames
from skillc.gateway.sandbox.inside.lock import readable

_EVENTS = {
    "network": "socket.__new__ socket.getaddrinfo socket.gethostbyname socket.gethostbyaddr "
    "socket.getnameinfo socket.connect socket.bind socket.sendto",
    "subprocess": "subprocess.Popen os.system os.exec os.fork os.forkpty os.posix_spawn "
    "os.kill os.killpg",
    "files": "open os.listdir os.scandir os.mkdir os.remove os.rename os.rmdir os.link os.symlink "
    "os.truncate os.chmod os.chown os.utime os.setxattr os.removexattr",
    "eval": "exec compile",
}
_RULES = {event: rule for rule, events in _EVENTS.items() for event in events.split()}
_READS = ("open", "os.listdir", "os.scandir")
_CHANGING = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC


class Tripwire:
    def __init__(self, bundle: Path, descriptor: int) -> None:
        self.descriptor = descriptor
        """Where violations are reported, from any thread."""
        self._bundle = f"{bundle}{os.sep}"
        self._readable = (*readable(), bundle)

    def install(self) -> None:
        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in _RULES and not self._is_allowed(event, arguments):
                self._trip(event, sys._getframe().f_back)

        sys.addaudithook(hook)

    def _is_allowed(self, event: str, arguments: tuple[Any, ...]) -> bool:
        if event == "socket.__new__":  # Wraps a descriptor; the lock allows no new local socket.
            return arguments[1] in (socket.AF_UNIX, -1)
        if event not in _READS:
            return False
        if isinstance(arguments[0], int):
            return True
        if event == "open" and arguments[2] & _CHANGING:
            return False
        path = Path(os.path.realpath(os.fsdecode(arguments[0] or ".")))
        # Libraries look for optional files, and expect to hear that they are not there.
        return any(map(path.is_relative_to, self._readable)) or not os.path.lexists(path)

    def _trip(self, event: str, caller: FrameType | None) -> None:
        rule = _RULES[event]
        if rule == "eval" and not self._is_in_bundle(caller):
            return  # Imports and dataclasses compile code.
        if event == "os.fork" and caller and caller.f_globals.get("__package__") == __package__:
            return
        violation = {"rule": rule, "attempt": event}
        for frame in _stack(caller):
            if self._is_in_bundle(frame):
                file = frame.f_code.co_filename.removeprefix(self._bundle)
                violation["place"] = f"{file}:{frame.f_lineno}"
                break
            if frame.f_code.co_name == "<module>" and frame.f_back is not None:
                # A library that probes the machine as it is imported is refused, but not blamed.
                raise PermissionError(f"the sandbox refuses {event}")
        os.write(self.descriptor, frames.encode(["violation", violation]))
        raise PermissionError(f"the sandbox refuses {event}")

    def _is_in_bundle(self, frame: FrameType | None) -> bool:
        return frame is not None and frame.f_code.co_filename.startswith(self._bundle)


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back
