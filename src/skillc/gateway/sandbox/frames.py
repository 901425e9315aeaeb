"""The messages between the gateway and its sandbox: a JSON array, and perhaps a body of bytes.

A Decimal is written with a capital E and a float never is, so both arrive as they were sent.
"""

import asyncio
import json
import os
import struct
from decimal import Decimal
from typing import NoReturn, cast

from skillc.effects.port import Payload
from skillc.jsonvalue import ABSENT, Json
from skillc.wire.messages import Arguments, Reply

GREETING_BYTES = 8
EFFECTS_IN_FLIGHT = 64

_HEADER = struct.Struct("!II")
# Marks the quotes around a Decimal. No plain value holds half of a surrogate pair.
_MARK = f"\udc00{os.urandom(8).hex()}"


class BadFrame(Exception):
    """Says what is wrong without quoting the frame."""


class FrameTooLarge(BadFrame):
    pass


def encode(message: list[Json], blob: bytes = b"") -> bytes:
    text = _ENCODER.encode(message)
    if _MARK in text:
        text = text.replace(f'"{_MARK}', "").replace(f'{_MARK}"', "")
    data = text.encode()
    return _HEADER.pack(len(data), len(blob)) + data + blob


def decode(data: bytes | bytearray) -> list[Json]:
    try:
        message = _DECODER.decode(data.decode())
    except (ValueError, ArithmeticError, RecursionError):
        raise BadFrame("a message is not JSON") from None
    if type(message) is not list:
        raise BadFrame("a message is not an array")
    return message


def pack_arguments(arguments: Arguments) -> tuple[list[Json], bytes]:
    body, blob = pack_body(arguments.body)
    places = (arguments.path, arguments.query, arguments.headers, arguments.cookies)
    return [body, *places, arguments.media_type], blob


def unpack_arguments(packed: Json, blob: bytes) -> Arguments:
    match packed:
        case [body, dict(path), dict(query), dict(headers), dict(cookies), str() | None as media]:
            return Arguments(unpack_body(body, blob), path, query, headers, cookies, media)
    raise BadFrame("arguments have the wrong shape")


def pack_reply(reply: Reply) -> tuple[list[Json], bytes]:
    body, blob = pack_body(reply.body)
    return [reply.status, body, reply.headers, reply.media_type], blob


def unpack_reply(packed: Json, blob: bytes) -> Reply:
    match packed:
        case [int(status), body, dict(headers), str() | None as media_type]:
            return Reply(status, unpack_body(body, blob), headers, media_type)
    raise BadFrame("a reply has the wrong shape")


class Channel(asyncio.Protocol):
    """One end of a stream of frames. A frame past `limit` is refused before it is read."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._unread = bytearray()
        self._transport: asyncio.Transport | None = None

    def received(self, message: list[Json], blob: bytes) -> None:
        raise NotImplementedError

    def refused(self, error: BadFrame) -> None:
        raise NotImplementedError

    def send(self, frame: bytes) -> None:
        if self._transport and not self._transport.is_closing():
            self._transport.write(frame)

    def hang_up(self) -> None:
        if self._transport:
            self._transport.abort()
        self._transport = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        unread = self._unread
        unread += data
        try:
            while len(unread) >= _HEADER.size and self._transport:
                text_size, blob_size = _HEADER.unpack_from(unread)
                if text_size + blob_size > self._limit:
                    raise FrameTooLarge(f"a message has more than {self._limit} bytes")
                text_end = _HEADER.size + text_size
                end = text_end + blob_size
                if len(unread) < end:
                    return
                text, blob = unread[_HEADER.size : text_end], bytes(unread[text_end:end])
                del unread[:end]
                self.received(decode(text), blob)
        except BadFrame as error:
            self.refused(error)


def pack_payload(payload: Payload) -> tuple[Json, bytes]:
    """Packs an effect's arguments or result, with a tag for their type."""
    if isinstance(payload, Arguments):
        tag, (packed, blob) = "arguments", pack_arguments(payload)
    elif isinstance(payload, Reply):
        tag, (packed, blob) = "reply", pack_reply(payload)
    else:
        return pack_body(payload)
    return [tag, packed], blob


def unpack_payload(packed: Json, blob: bytes) -> Payload:
    match packed:
        case ["arguments", arguments]:
            return unpack_arguments(arguments, blob)
        case ["reply", reply]:
            return unpack_reply(reply, blob)
    return unpack_body(packed, blob)


def pack_body(body: Json) -> tuple[Json, bytes]:
    if isinstance(body, bytes):
        return "bytes", body
    return ("absent" if body is ABSENT else [body]), b""


def unpack_body(packed: Json, blob: bytes) -> Json:
    match packed:
        case [value]:
            return value
        case "bytes":
            return blob
        case "absent":
            return ABSENT
    raise BadFrame("a body has the wrong shape")


def _mark_decimal(value: object) -> str:
    if not isinstance(value, Decimal) or not value.is_finite():
        raise TypeError(f"a value of type {type(value).__name__} is not JSON")
    text = str(value).upper()
    return f"{_MARK}{text}{'' if 'E' in text else 'E0'}{_MARK}"


def _no_constant(name: str) -> NoReturn:
    raise ValueError(name)


_ENCODER = json.JSONEncoder(
    ensure_ascii=False,
    check_circular=False,
    allow_nan=False,
    separators=(",", ":"),
    default=_mark_decimal,
)
_DECODER = json.JSONDecoder(
    parse_float=lambda text: Decimal(text) if "E" in text else float(text),
    parse_constant=_no_constant,
)
