"""Helpers for skillc's servers: binding a port, tuning, and recognising local requests."""

import gc
import os
import socket
from collections.abc import Iterable
from functools import lru_cache

from skillc.core.errors import SkillcError

_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")


def bind(host: str, port: int) -> socket.socket:
    """Binds without listening, so that a taken port is reported before anything else starts."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
    except (OSError, TypeError) as error:
        listener.close()
        why = os.strerror(code) if (code := getattr(error, "errno", 0)) > 0 else "no such address"
        raise SkillcError(f"cannot listen on {host!r}, port {port}: {why}") from None
    return listener


def tune_garbage_collection() -> None:
    """Makes collections rarer after start-up, since each one scans all the waiting calls."""
    gc.freeze()
    gc.set_threshold(20_000)


def is_local(headers: Iterable[tuple[bytes, bytes]]) -> bool:
    """False for a foreign Host or Origin, as when a web page calls in through a browser."""
    named = [line for name, line in headers if name in (b"host", b"origin")]
    return all(map(_is_loopback, named))


@lru_cache(maxsize=64)
def _is_loopback(host_or_origin: bytes) -> bool:
    authority = host_or_origin.decode("latin-1").rpartition("://")[2].lower()
    name, _, port = authority.rpartition(":")
    return (name if port.isdigit() else authority) in _LOOPBACK_NAMES
