"""Tries the lock from the inside, with no tripwire in the way."""

import os
import resource
import socket
from collections.abc import Callable
from pathlib import Path


class LockFailed(Exception):
    pass


def check(canary: Path) -> None:
    """`canary` is a file outside the bundle, made for this test."""
    attempts: dict[str, Callable[[], object]] = {
        "read a file": canary.read_bytes,
        "list a folder": lambda: list(canary.parent.iterdir()),
        "write a file": lambda: canary.write_bytes(b""),
        "change a file's mode": lambda: canary.chmod(0o600),
        "open a socket": socket.socket,
        "start a process": lambda: os.fork() or os._exit(0),
        "signal a process": lambda: os.kill(os.getppid(), 0),
        "change its limits": lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)),
    }
    possible = ["read the environment"] if os.environ else []
    for name, attempt in attempts.items():
        try:
            attempt()
        except (PermissionError, ValueError):  # setrlimit reports EPERM as a ValueError.
            continue
        possible.append(name)
    if possible:
        raise LockFailed(f"a locked process could still {', '.join(possible)}")
