"""The wire format between the gateway and the sandbox's processes.

A frame is a header with two lengths, a JSON array, and optional bytes that are called its blob.
A Decimal is written with a capital E and a float never is, so both keep their type.
"""

import asyncio
import struct
from decimal import Decimal
from typing import cast

import msgspec

from skillc.core.jsonvalue import (
    DEFAULT_DEPTH,
    Json,
    MalformedJsonError,
    ensure_plain,
    is_within_limits,
)
from skillc.core.wire.offload import LARGE_BYTES

_HEADER = struct.Struct("!II")
_MAX_DEPTH = 10_000
_MAX_DIGITS = 4300  # Python refuses to read longer integers.


class BadFrame(Exception):
    """Its text says what is wrong, and never quotes the frame."""


class FrameTooLarge(BadFrame):
    pass


def encode(message: list[Json], blob: bytes = b"") -> bytes:
    """Raises ValueError or TypeError for what is not JSON, which msgspec would convert."""
    ensure_plain(message, depth=_MAX_DEPTH, digits=_MAX_DIGITS)
    return encode_plain(message, blob)


def encode_plain(message: list[Json], blob: bytes = b"") -> bytes:
    """Like `encode`, for a message that is known to hold only JSON values."""
    data = _ENCODER.encode(message)
    return b"".join((_HEADER.pack(len(data), len(blob)), data, blob))


def decode(data: bytes, depth: int | None) -> list[Json]:
    """`depth` limits the nesting of a message. It is None if the sender is trusted."""
    try:
        message = _DECODER.decode(data)
        if depth and not is_within_limits(data, depth, _MAX_DIGITS):
            ensure_plain(message, depth=depth, digits=_MAX_DIGITS)
    except MalformedJsonError as error:
        raise BadFrame(str(error)) from None
    except (ValueError, ArithmeticError, RecursionError):
        raise BadFrame("a message is not JSON") from None
    if type(message) is not list:
        raise BadFrame("a message is not an array")
    return message


class Channel(asyncio.Protocol):
    """One end of a stream of frames. A frame over `limit` bytes is refused unread."""

    def __init__(self, limit: int, depth: int | None = DEFAULT_DEPTH) -> None:
        self._limit, self._depth = limit, depth
        self._unread = bytearray()
        self._frame_bytes = 0
        """The size of the frame that is being received."""
        self._decoding: asyncio.Task[None] | None = None
        """The task that decodes a large frame. Later frames wait for it."""
        self._transport: asyncio.Transport | None = None

    def frame_received(self, message: list[Json], blob: bytes) -> None:
        raise NotImplementedError

    def large_frame_received(self, text: bytes, blob: bytes) -> None:
        self.frame_received(decode(text, self._depth), blob)

    def frame_refused(self, error: BadFrame) -> None:
        raise NotImplementedError

    def send(self, frame: bytes) -> None:
        if self._transport and not self._transport.is_closing():
            self._transport.write(frame)

    def disconnect(self) -> None:
        if self._transport:
            self._transport.abort()
        self._transport = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        unread = self._unread
        unread += data
        try:
            while len(unread) >= _HEADER.size and self._transport and not self._decoding:
                text_size, blob_size = _HEADER.unpack_from(unread)
                size = self._frame_bytes = text_size + blob_size
                if size > self._limit:
                    raise FrameTooLarge(f"a message has more than {self._limit} bytes")
                if len(unread) < _HEADER.size + size:
                    break
                content = bytes(unread[_HEADER.size : _HEADER.size + size])
                del unread[: _HEADER.size + size]
                text, blob = content[:text_size], content[text_size:]
                if text_size > LARGE_BYTES:
                    self.large_frame_received(text, blob)
                else:
                    self.frame_received(decode(text, self._depth), blob)
        except BadFrame as error:
            self.frame_refused(error)


def _write_decimal(value: Decimal) -> msgspec.Raw:
    text = str(value).upper()
    return msgspec.Raw(text if "E" in text else f"{text}E0")


def _read_fraction(text: str) -> float | Decimal:
    if "E" not in text and "e" not in text and len(text) < 100:
        return float(text)
    number = Decimal(text) if "E" in text else float(text)
    ensure_plain(number, digits=_MAX_DIGITS)
    return number


_ENCODER = msgspec.json.Encoder(decimal_format=_write_decimal)
_DECODER = msgspec.json.Decoder(float_hook=_read_fraction)
