"""Reads and writes URL-encoded and multipart forms as lists of parts."""

import hashlib
import logging
import re
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import quote_plus, unquote, unquote_to_bytes

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from skillc.core.jsonvalue import MalformedJsonError
from skillc.core.wire.decoding import charset_of, header_text
from skillc.core.wire.problems import Problem

_PAIR = re.compile(rb"[^&]+")
_ESCAPED_IN_NAMES = re.compile("%(22|0D|0A)")  # As browsers write a quote and a line break.
_UNCHANGED = (b"binary", b"8bit", b"7bit")

# The library warns of each malformed body, which the caller is told about anyway.
logging.getLogger("python_multipart").addHandler(logging.NullHandler())


class Part(NamedTuple):
    name: str
    content: bytes
    media_type: str = ""
    filename: str | None = None
    escaped: bytes | None = None
    """The value while still percent-encoded, in which `%2C` differs from a delimiting comma."""


def read_urlencoded(content: bytes, media_type: str, max_parts: int) -> list[Part]:
    charset = charset_of(media_type)
    text_type = "" if charset == "utf-8" else f"text/plain; charset={charset}"
    parts: list[Part] = []
    for pair in _PAIR.finditer(content.rstrip(b"\r\n")):  # As `curl --data-binary @file` sends it.
        if len(parts) == max_parts:
            raise too_many_parts(max_parts)
        name, _, value = pair[0].replace(b"+", b" ").partition(b"=")
        escaped = None if text_type else value
        name_text = header_text(unquote_to_bytes(name))
        parts.append(Part(name_text, unquote_to_bytes(value), text_type, None, escaped))
    return parts


def write_urlencoded(parts: Sequence[Part]) -> bytes:
    return b"&".join(
        quote_plus(part.name).encode() + b"=" + (part.escaped or quote_plus(part.content).encode())
        for part in parts
    )


def read_multipart(content: bytes, media_type: str, max_parts: int) -> list[Part]:
    """Raises MalformedJsonError, which is the error for every kind of unreadable body."""
    collector = _Collector(max_parts)
    try:
        if not (boundary := parse_options_header(media_type)[1].get(b"boundary")):
            raise MalformedJsonError("its Content-Type names no boundary")
        parser = MultipartParser(
            boundary,
            {
                "on_part_begin": collector.begin_part,
                "on_header_begin": collector.begin_header,
                "on_header_field": collector.add_to_name,
                "on_header_value": collector.add_to_value,
                "on_part_data": collector.add_to_content,
                "on_part_end": collector.end_part,
                "on_end": collector.end,
            },
        )
        parser.write(content)
    except (FormParserError, UnicodeError):
        raise MalformedJsonError("it is not multipart data with that boundary") from None
    if not collector.has_ended:
        raise MalformedJsonError("it does not end with its closing boundary")
    return collector.parts


def write_multipart(parts: Sequence[Part]) -> tuple[bytes, str]:
    from urllib3 import encode_multipart_formdata
    from urllib3.fields import RequestField

    # The boundary is the content's digest: it cannot occur in the content, and is reproducible.
    digest, fields = hashlib.sha256(), []
    for part in parts:
        digest.update(part.content)
        fields.append(RequestField(part.name, part.content, part.filename))
        fields[-1].make_multipart(content_type=part.media_type)
    return encode_multipart_formdata(fields, digest.hexdigest()[:40])


class _Collector:
    """The callbacks of python-multipart's parser."""

    def __init__(self, max_parts: int) -> None:
        self.parts: list[Part] = []
        self.has_ended = False
        self._count, self._max_parts = 0, max_parts
        self._headers: list[list[bytes]] = []
        self._chunks: list[bytes] = []

    def begin_part(self) -> None:
        self._count += 1
        if self._count > self._max_parts:
            raise too_many_parts(self._max_parts)
        self._headers, self._chunks = [], []

    def begin_header(self) -> None:
        self._headers.append([b"", b""])

    def add_to_name(self, data: bytes, start: int, end: int) -> None:
        self._headers[-1][0] += data[start:end].lower()

    def add_to_value(self, data: bytes, start: int, end: int) -> None:
        self._headers[-1][1] += data[start:end]

    def add_to_content(self, data: bytes, start: int, end: int) -> None:
        self._chunks.append(data[start:end])

    def end_part(self) -> None:
        headers = {name: value.strip() for name, value in self._headers}
        _, options = parse_options_header(headers.get(b"content-disposition"))
        if b"name" not in options:
            raise MalformedJsonError("a part has no name")
        if headers.get(b"content-transfer-encoding", b"binary").lower() not in _UNCHANGED:
            raise MalformedJsonError("a part has a Content-Transfer-Encoding")
        content = b"".join(self._chunks)
        filename = _name(options[b"filename"]) if b"filename" in options else None
        if content or filename != "":  # A browser sends this part if no file was chosen.
            media_type = header_text(headers.get(b"content-type", b""))
            self.parts.append(Part(_name(options[b"name"]), content, media_type, filename))

    def end(self) -> None:
        self.has_ended = True


def _name(raw: bytes) -> str:
    return _ESCAPED_IN_NAMES.sub(lambda found: unquote(found[0]), header_text(raw))


def too_many_parts(max_parts: int) -> Problem:
    return Problem("too_large", f"A form may have at most {max_parts} parts.")
