"""Limits the time and memory that a slow client can use, since uvicorn has no such limits."""

import math
import time
from collections.abc import Iterable

from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from skillc.core.wire.problems import Problem
from skillc.gateway.admission import Admission
from skillc.runtime.pipeline.deadline import DeadlineExceededError, within

BODY_SECONDS = 30
BUFFERED_BYTES = 64 * 1024
"""The size of a connection's write buffer. Beyond it, `send` waits for the client to read."""

_HEADER_SECONDS = 10
_UNREAD_SECONDS = 30
_MAX_HEADER_BYTES = 256 * 1024
_MAX_ALL_HEADER_BYTES = 32 * 1024 * 1024
_MAX_PIPELINED = 256


class LimitedConnection(HttpToolsProtocol):
    """An HTTP connection with limits on its headers, which are read before authentication."""

    header_bytes = 0
    _headers_deadline: float | None = None
    """The time by which the next request's headers must be complete."""
    _idle_deadline: float | None = None
    """The time by which the next request must begin, or the connection is closed."""
    _unsent_bytes = 0
    _unsent_since = math.inf

    def data_received(self, data: bytes) -> None:
        self.header_bytes += len(data)
        self._idle_deadline = None
        super().data_received(data)
        if len(self.pipeline) > _MAX_PIPELINED:
            self.transport.abort()
        elif self.header_bytes > _MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers may have at most {_MAX_HEADER_BYTES} bytes.")

    def on_headers_complete(self) -> None:
        self.header_bytes, self._headers_deadline = 0, None
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self.header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if self.cycle.response_complete:  # It was refused before its body ended.
            self._headers_deadline = time.monotonic() + self.timeout_keep_alive
        super().on_message_complete()

    def on_response_complete(self) -> None:
        """Sets a deadline for `is_overdue` in place of uvicorn's keep-alive timer."""
        if self.pipeline or self.transport.is_closing():
            super().on_response_complete()
        else:
            self.flow.resume_reading()
            self._idle_deadline = time.monotonic() + self.timeout_keep_alive

    def is_overdue(self, now: float) -> bool:
        """Whether the client has missed a deadline. Polling this costs less than timers."""
        if (unsent := self.transport.get_write_buffer_size()) != self._unsent_bytes:
            self._unsent_bytes, self._unsent_since = unsent, now
        if unsent:
            return now > self._unsent_since + _UNREAD_SECONDS
        if self.cycle and not self.cycle.response_complete:
            return False
        if self._idle_deadline:
            return now > self._idle_deadline
        if self._headers_deadline is None:
            self._headers_deadline = now + _HEADER_SECONDS
        return now > self._headers_deadline


def close_slow_connections(connections: Iterable[object], now: float) -> None:
    """Closes overdue ones, and those with the largest headers while their sum is too large."""
    limited = [
        connection for connection in connections if isinstance(connection, LimitedConnection)
    ]
    room = _MAX_ALL_HEADER_BYTES
    for connection in sorted(limited, key=lambda connection: connection.header_bytes):
        room -= connection.header_bytes
        if room < 0 or connection.is_overdue(now):
            connection.transport.abort()


def body_too_slow() -> Problem:
    return Problem("malformed_request", f"The body took more than {BODY_SECONDS} s to arrive.")


def holding_a_slot(app: ASGIApp, admission: Admission, skill_id: str, user_id: str) -> ASGIApp:
    """Wraps the app, so that it holds a slot while it waits for its client to send or to read."""

    async def held(scope: Scope, receive: Receive, send: Send) -> None:
        holder = _SlotHolder(admission, skill_id, user_id, receive, send)
        await app(scope, holder.receive, holder.send)

    return held


class _SlotHolder:
    def __init__(
        self, admission: Admission, skill_id: str, user_id: str, receive: Receive, send: Send
    ) -> None:
        self._admission, self._owner = admission, (skill_id, user_id)
        self._receive, self._send = receive, send
        self._body_deadline: float | None = time.monotonic() + BODY_SECONDS

    async def receive(self) -> Message:
        if self._body_deadline is None:
            return await self._receive()
        try:
            with self._admission.holding(*self._owner):
                message = await within(self._body_deadline - time.monotonic(), self._receive())
        except DeadlineExceededError:
            raise body_too_slow() from None
        if not message.get("more_body"):
            self._body_deadline = None
        return message

    async def send(self, message: Message) -> None:
        with self._admission.holding(*self._owner):
            if len(message.get("body", b"")) > BUFFERED_BYTES:
                # uvicorn waits for the client before a write, so an empty last part makes it wait.
                await self._send({**message, "more_body": True})
                message = {**message, "body": b""}
            await self._send(message)
