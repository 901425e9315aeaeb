"""One codec for each kind of body. Requests, responses, upstreams, mocks and tools all use it.

A body has three forms: the *content* that travels, the *body* that a handler gets or returns, and
the JSON *argument* that stands for it in a tool call or a tool result.
"""

import base64
from collections.abc import Iterator
from contextlib import suppress
from email.message import Message
from functools import lru_cache
from typing import Any
from urllib.parse import urlencode

from skillc.contract.model import Limits, Media, essence, is_json
from skillc.jsonvalue import Json, dumps, loads
from skillc.schema.issues import ValidationIssue
from skillc.schema.model import Schema
from skillc.schema.sets import conjuncts
from skillc.schema.validator import validator_for
from skillc.schema.views import Direction

_BASE64 = {"type": "string", "contentEncoding": "base64"}
_FILE = _BASE64 | {"contentMediaType": "application/octet-stream"}
# Python also has codecs that are not charsets, and some of those are slow.
_CHARSETS = ("utf", "iso", "latin", "windows", "us-ascii", "ascii", "cp")


class Codec:
    """Opaque bytes, which the other codecs refine."""

    name = "base64"
    """How an argument holds the body."""
    is_structured = False
    """Whether the body is a value that the schema describes, and not bytes."""
    is_text = False

    def decode(self, content: bytes, limits: Limits) -> Json:
        """The body for this content. Raises MalformedJsonError."""
        return content

    def encode(self, body: Json, media_type: str) -> tuple[bytes, str]:
        """The content and its media type. Raises ValueError or LookupError."""
        if isinstance(body, str):
            if not body.isascii() and media_type.startswith("text/") and ";" not in media_type:
                media_type += "; charset=utf-8"  # Some clients would assume Latin-1.
            return body.encode(charset_of(media_type)), media_type
        return body if isinstance(body, bytes) else dumps(body).encode(), media_type

    def validate(
        self, media: Media, media_type: str, body: Json, direction: Direction, limits: Limits
    ) -> list[ValidationIssue]:
        if not isinstance(body, bytes):
            return [ValidationIssue((), "type", f"must be bytes for {media.media_type}")]
        minimum, maximum = conjuncts(media.schema).sizes("string")
        if media.schema.types != {"string"} or minimum <= len(body) <= maximum:
            return []
        if len(body) < minimum:
            return [ValidationIssue((), "minLength", f"must have at least {minimum} bytes")]
        return [ValidationIssue((), "maxLength", f"must have at most {maximum} bytes")]

    def argument_schema(self, media_type: str, schema: dict[str, Any]) -> dict[str, Any]:
        """The schema of the argument, given the body's own."""
        return _description(schema) | _BASE64 | {"contentMediaType": media_type}

    def from_argument(
        self, value: Json, media_type: str, schema: dict[str, Any]
    ) -> tuple[Json, str]:
        """The body and its media type. `schema` is the argument's. Raises ValueError."""
        return base64.b64decode(value, validate=True), media_type

    def to_argument(self, body: Json, media_type: str) -> Json:
        if self.is_text:
            with suppress(LookupError):
                return body.decode(charset_of(media_type), errors="replace")
        return base64.b64encode(body).decode()

    def from_sample(self, value: Json, media_type: str) -> tuple[Json, str]:
        """The body and its media type, for a value that fits the body's own schema."""
        return _text(value).encode() or b"text", media_type


class JsonCodec(Codec):
    name = "json"
    is_structured = True

    def decode(self, content: bytes, limits: Limits) -> Json:
        return loads(content, depth=limits.depth, digits=limits.number_digits)

    def encode(self, body: Json, media_type: str) -> tuple[bytes, str]:
        return body if isinstance(body, bytes) else dumps(body).encode(), media_type

    def validate(
        self, media: Media, media_type: str, body: Json, direction: Direction, limits: Limits
    ) -> list[ValidationIssue]:
        if isinstance(body, bytes):
            message = f"must be a JSON value, not bytes for {media.media_type}"
            return [ValidationIssue((), "type", message)]
        return validator_for(media.schema, direction).issues(body, limits.errors)

    def argument_schema(self, media_type: str, schema: dict[str, Any]) -> dict[str, Any]:
        return schema

    def from_argument(
        self, value: Json, media_type: str, schema: dict[str, Any]
    ) -> tuple[Json, str]:
        return value, media_type

    def to_argument(self, body: Json, media_type: str) -> Json:
        return body

    def from_sample(self, value: Json, media_type: str) -> tuple[Json, str]:
        return value, media_type


class TextCodec(Codec):
    name = "text"
    is_text = True

    def validate(
        self, media: Media, media_type: str, body: Json, direction: Direction, limits: Limits
    ) -> list[ValidationIssue]:
        is_string = media.schema.types == {"string"} and isinstance(body, bytes)
        is_binary = conjuncts(media.schema).first(Schema.format) == "binary"
        if not is_string or is_binary or not essence(media_type).startswith("text/"):
            return super().validate(media, media_type, body, direction, limits)
        with suppress(LookupError, ValueError):
            if (charset := charset_of(media_type)).startswith(_CHARSETS):
                validator = validator_for(media.schema, direction)
                return validator.issues(body.decode(charset), limits.errors)
        return [
            ValidationIssue((), "type", "must be text in UTF-8, or in the charset that is named")
        ]

    def argument_schema(self, media_type: str, schema: dict[str, Any]) -> dict[str, Any]:
        text = schema if schema.get("type") == "string" else _description(schema)
        return text | {"type": "string", "contentMediaType": media_type}

    def from_argument(
        self, value: Json, media_type: str, schema: dict[str, Any]
    ) -> tuple[Json, str]:
        return value.encode(), f"{essence(media_type)}; charset=utf-8"


class FormCodec(Codec):
    name = "form"
    is_text = True

    def argument_schema(self, media_type: str, schema: dict[str, Any]) -> dict[str, Any]:
        fields = schema.get("properties", {}).items()
        allowed = {
            name: _files_in_base64(field) for name, field in fields if field.get("not") != {}
        }
        return schema | {"type": "object", "properties": allowed}

    def from_argument(
        self, value: Json, media_type: str, schema: dict[str, Any]
    ) -> tuple[Json, str]:
        pairs = [(name, content) for name, content, _ in _fields(schema, value)]
        return urlencode(pairs).encode(), media_type

    def from_sample(self, value: Json, media_type: str) -> tuple[Json, str]:
        if isinstance(value, dict) and value:
            return self.from_argument(value, media_type, {})
        return super().from_sample(value, media_type)


class MultipartCodec(FormCodec):
    name = "multipart"
    is_text = False

    def from_argument(
        self, value: Json, media_type: str, schema: dict[str, Any]
    ) -> tuple[Json, str]:
        from urllib3 import encode_multipart_formdata

        return encode_multipart_formdata(
            [
                (name, (name, content, "application/octet-stream") if is_file else content)
                for name, content, is_file in _fields(schema, value)
            ]
        )


BYTES, JSON, TEXT = Codec(), JsonCodec(), TextCodec()
_BY_NAME = {
    "application/x-www-form-urlencoded": FormCodec(),
    "multipart/form-data": MultipartCodec(),
}


def codec_for(media: Media, media_type: str = "") -> Codec:
    """`media_type` is the body's own, which decides where the spec gives only a range."""
    codec = codec_named(media.media_type)
    is_range = codec is BYTES and "*" in media.media_type
    return TEXT if is_range and codec_named(media_type) is TEXT else codec


@lru_cache(maxsize=256)
def codec_named(media_type: str) -> Codec:
    name = essence(media_type)
    if is_json(name):
        return JSON
    if name.startswith("text/") or name.endswith(("xml", "yaml", "ndjson", "jsonl")):
        return TEXT
    return _BY_NAME.get(name, BYTES)


@lru_cache(maxsize=64)
def charset_of(media_type: str) -> str:
    message = Message()
    message["Content-Type"] = media_type
    return message.get_content_charset("utf-8")


def file_fields(form: dict[str, Any]) -> list[str]:
    """The fields of a form's argument schema that hold files."""
    fields = form.get("properties", {}).items()
    return [name for name, field in fields if _FILE.items() <= field.get("items", field).items()]


def _description(schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": schema["description"]} if "description" in schema else {}


def _text(value: Json) -> str:
    return value if isinstance(value, str) else dumps(value)


def _files_in_base64(field: dict[str, Any]) -> dict[str, Any]:
    if "items" in field:
        return field | {"items": _files_in_base64(field["items"])}
    is_file = field.get("format") == "binary" or (
        "contentMediaType" in field and "contentEncoding" not in field
    )
    return _description(field) | _FILE if is_file else field


def _fields(schema: dict[str, Any], values: dict[str, Json]) -> Iterator[tuple[str, bytes, bool]]:
    files = file_fields(schema)
    for name, value in values.items():
        for item in value if isinstance(value, list) else [value]:
            if name in files and isinstance(item, str):
                yield name, base64.b64decode(item, validate=True), True
            elif item is not None:
                yield name, _text(item).encode(), False
