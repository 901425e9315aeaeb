"""The calls that wait for one worker, in a socket that the gateway can read too.

The worker takes one when its last has ended, without sleeping in between. Each call is one
packet, so either the worker gets it or the gateway takes it back, and never both.
"""

import socket
import sys
from contextlib import suppress

MAX_FRAME_BYTES = 32 * 1024

# A datagram socket could send to any address. It is only for systems without the sandbox.
_PACKETS = socket.SOCK_SEQPACKET if sys.platform == "linux" else socket.SOCK_DGRAM


class Inbox:
    def __init__(self) -> None:
        self._writer, self.reader = socket.socketpair(type=_PACKETS)
        self._writer.setblocking(False)

    def put(self, frame: bytes) -> bool:
        """False if there is no room for it."""
        try:
            return len(frame) <= MAX_FRAME_BYTES and self._writer.send(frame) > 0
        except OSError:
            return False

    def take_all(self) -> set[bytes]:
        frames = set()
        with suppress(OSError):
            while frame := take(self.reader):
                frames.add(frame)
        return frames

    def close(self) -> None:
        self._writer.close()
        self.reader.close()


def take(reader: socket.socket) -> bytes:
    """Raises BlockingIOError if it is empty. The worker could change the socket's own mode."""
    return reader.recv(MAX_FRAME_BYTES, socket.MSG_DONTWAIT)
