"""One codec for each kind of body. Requests, responses, upstreams, mocks and tools all use it.

A body has three forms: the *content* that travels, the *body* that a handler gets or returns, and
the JSON *argument* that stands for it in a tool call or a tool result.
"""

import base64
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from types import MappingProxyType
from typing import Any

from skillc.core.contract.model import Limits, Media, essence, framing_of, is_json
from skillc.core.jsonvalue import ABSENT, Json, MalformedJsonError, dumps, encode, loads
from skillc.core.schema.issues import ValidationIssue
from skillc.core.schema.model import (
    ALL_TYPES,
    IN_PLACE,
    JsonPath,
    Schema,
    per_schema,
    with_subschemas,
)
from skillc.core.schema.sets import conjuncts
from skillc.core.schema.validator import validator_for
from skillc.core.schema.views import Direction
from skillc.core.wire import streams
from skillc.core.wire.decoding import charset_of, decode_text
from skillc.core.wire.fields import FormField
from skillc.core.wire.forms import Form, has_files, without_files
from skillc.core.wire.messages import Arguments, File, StyleError
from skillc.core.wire.parts import (
    Part,
    read_multipart,
    read_urlencoded,
    write_multipart,
    write_urlencoded,
)
from skillc.core.wire.problems import Problem

_BASE64 = {"type": "string", "contentEncoding": "base64"}


class Codec:
    """The codec for opaque bytes, and the base class of the others."""

    name = "base64"
    """Tells tools and exports how an argument holds the body."""
    is_structured = False
    """Whether the body is a value that the schema describes, and not bytes."""
    has_fields = False
    """Whether the content holds named fields, which the schema describes as an object."""
    fields: Mapping[str, FormField] = MappingProxyType({})
    all_fields: Sequence[FormField] = ()
    """The fields that the schema names, and one that stands for any further field."""
    is_text = False
    may_be_empty = True
    """Whether empty content counts as a body."""
    encoded_types: tuple[type, ...] = (str,)
    """A reply's body of one of these types is replaced by its content, and validated as that."""

    @property
    def follows_schema(self) -> bool:
        """Whether the structure of the content is checked against the schema."""
        return self.is_structured or self.has_fields

    @property
    def file_fields(self) -> dict[str, FormField]:
        return {name: field for name, field in self.fields.items() if field.has_files}

    def preference(self, body: Json) -> int:
        """Ranks the codecs for a body whose media type is not given. The highest one is used."""
        return 2 if isinstance(body, bytes) != self.is_structured else 0

    def decode(self, content: bytes, limits: Limits) -> Json:
        """Returns the body for this content. Raises MalformedJsonError."""
        return content

    def read_fields(self, content: bytes, media_type: str, limits: Limits) -> Json:
        """Returns a request's fields without validating them, or ABSENT. Raises Problem."""
        return ABSENT

    def parts(self, content: bytes, media_type: str) -> list[Part]:
        """Returns the parts of multipart content."""
        return []

    def without_files(self, body: Json) -> Json:
        """Replaces the files that this kind of body may hold by plain JSON."""
        return body

    def normalize(self, body: Json) -> Json:
        """Converts what a handler gave to the value that the schema describes."""
        return body

    def check_request(
        self, media: Media, given: Arguments, limits: Limits
    ) -> list[ValidationIssue]:
        """Validates a request's body, and normalizes it in place. Raises Problem."""
        given.body = self.normalize(given.body)
        return self.validate(media, given.media_type or "", given.body, "request", limits)

    def encode(self, body: Json, media_type: str) -> tuple[bytes, str]:
        """Returns the content and its media type. Raises ValueError or LookupError."""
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
        """Derives the argument's schema from the body's schema."""
        return _description(schema) | _BASE64 | {"contentMediaType": media_type}

    def from_argument(self, value: Json, media_type: str) -> tuple[Json, str]:
        """Returns the body and its media type. Raises ValueError."""
        return base64.b64decode(value, validate=True), media_type

    def to_argument(self, body: Json, media_type: str) -> Json:
        if self.is_text:
            with suppress(LookupError):
                return body.decode(charset_of(media_type), errors="replace")
        return base64.b64encode(body).decode()

    def from_sample(self, value: Json, media_type: str) -> tuple[Json, str]:
        """Returns the body and its media type for a value that fits the body's schema."""
        return (value if isinstance(value, str) else dumps(value)).encode() or b"text", media_type

    def from_probe(self, value: Json) -> Json:
        """Returns the body for a value that may be invalid, or ABSENT if it cannot be sent."""
        return value.encode() if isinstance(value, str) else ABSENT


class JsonCodec(Codec):
    name = "json"
    is_structured = True
    may_be_empty = False
    encoded_types = ()

    def decode(self, content: bytes, limits: Limits) -> Json:
        return loads(content, depth=limits.depth, digits=limits.number_digits)

    def encode(self, body: Json, media_type: str) -> tuple[bytes, str]:
        return body if isinstance(body, bytes) else encode(body), media_type

    def validate(
        self, media: Media, media_type: str, body: Json, direction: Direction, limits: Limits
    ) -> list[ValidationIssue]:
        if isinstance(body, bytes):
            message = f"must be a JSON value, not bytes for {media.media_type}"
            return [ValidationIssue((), "type", message)]
        return validator_for(media.schema, direction).issues(body, limits.errors)

    def argument_schema(self, media_type: str, schema: dict[str, Any]) -> dict[str, Any]:
        return schema

    def from_argument(self, value: Json, media_type: str) -> tuple[Json, str]:
        return value, media_type

    def to_argument(self, body: Json, media_type: str) -> Json:
        return body

    def from_sample(self, value: Json, media_type: str) -> tuple[Json, str]:
        return value, media_type

    def from_probe(self, value: Json) -> Json:
        return value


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
        try:
            text = decode_text(body, media_type)
        except StyleError as error:
            return [ValidationIssue((), "type", str(error))]
        return validator_for(media.schema, direction).issues(text, limits.errors)

    def argument_schema(self, media_type: str, schema: dict[str, Any]) -> dict[str, Any]:
        text = schema if schema.get("type") == "string" else _description(schema)
        return text | {"type": "string", "contentMediaType": media_type}

    def from_argument(self, value: Json, media_type: str) -> tuple[Json, str]:
        return value.encode(), f"{essence(media_type)}; charset=utf-8"


class RecordsCodec(JsonCodec):
    """A list of items, as JSON Lines or as a JSON text sequence."""

    def __init__(self, name: str, prefix: str) -> None:
        self.name, self._prefix = name, prefix

    def decode(self, content: bytes, limits: Limits) -> Json:
        return streams.read_records(content, (self._prefix or "\n").encode(), limits)

    def encode(self, body: Json, media_type: str) -> tuple[bytes, str]:
        if isinstance(body, list):
            return streams.write_records(body, self._prefix), media_type
        return super().encode(body, media_type)


class EventsCodec(JsonCodec):
    """A list of server-sent events."""

    name = "events"

    def __init__(self, media: Media) -> None:
        self._media = media

    def decode(self, content: bytes, limits: Limits) -> Json:
        return streams.read_events(content)

    def normalize(self, body: Json) -> Json:
        """Where `data` is JSON text, a handler may give the value instead."""
        if not isinstance(body, list):
            return body
        return [self._with_text(event) if isinstance(event, dict) else event for event in body]

    def encode(self, body: Json, media_type: str) -> tuple[bytes, str]:
        if isinstance(body, list) and not any(any(streams.event_issues(event)) for event in body):
            return streams.write_events(body), media_type
        return super().encode(body, media_type)  # `validate` says what is wrong with it.

    def validate(
        self, media: Media, media_type: str, body: Json, direction: Direction, limits: Limits
    ) -> list[ValidationIssue]:
        if issues := super().validate(media, media_type, body, direction, limits):
            return issues
        found = (
            issue.below(index)
            for index, event in enumerate(body)
            for issue in list(streams.event_issues(event))
            or self._data_issues(event, direction, limits)
        )
        return list(islice(found, limits.errors))

    def _with_text(self, event: dict[str, Json]) -> dict[str, Json]:
        if isinstance(event.get("data", ""), str) or not self._data_schemas(event | {"data": ""}):
            return event
        return event | {"data": dumps(event["data"])}

    def _data_issues(
        self, event: Json, direction: Direction, limits: Limits
    ) -> list[ValidationIssue]:
        if event.get("data") is None or not (schemas := self._data_schemas(event)):
            return []
        try:
            value = JSON.decode(event["data"].encode(), limits)
        except MalformedJsonError as error:
            return [ValidationIssue(("data",), "contentMediaType", f"must be JSON: {error}")]
        found = [
            validator_for(schema, direction).issues(value, limits.errors) for schema in schemas
        ]
        return [issue.below("data") for issue in min(found, key=len)]

    def _data_schemas(self, event: Json) -> list[Schema]:
        """Returns the alternative schemas for the JSON in `data`, or none if it may be any text."""
        found = [
            data.schema if data else None
            for kind, data in self._media.event_kinds
            if len(self._media.event_kinds) == 1 or validator_for(kind, "response").accepts(event)
        ]
        return list(filter(None, found)) if all(found) else []


class FormCodec(Codec):
    """A URL-encoded form. Its body is the bytes, or a dict of fields that is to be sent."""

    name = "form"
    is_text = has_fields = True
    encoded_types = (str, dict)

    def __init__(self, media: Media) -> None:
        self.form = Form(media)
        self.fields = self.form.fields
        self.all_fields = [*self.fields.values(), self.form.field("")]

    def preference(self, body: Json) -> int:
        return 1 if isinstance(body, dict) else super().preference(body)

    def read_fields(self, content: bytes, media_type: str, limits: Limits) -> Json:
        try:
            return self.form.read(self._split(content, media_type, limits.parts), "request", limits)
        except MalformedJsonError as error:
            raise Problem("malformed_request", f"The body cannot be read: {error}.") from None

    def without_files(self, body: Json) -> Json:
        return without_files(body)

    def check_request(
        self, media: Media, given: Arguments, limits: Limits
    ) -> list[ValidationIssue]:
        """Fills in both the bytes and the fields, whichever of them was given."""
        media_type = given.media_type or ""
        if isinstance(given.body, bytes):
            if given.form is ABSENT:
                given.form = self.read_fields(given.body, media_type, limits)
            return self.validate(media, media_type, given.form, "request", limits)
        if issues := self.validate(media, media_type, given.body, "request", limits):
            return issues
        given.form = self.form.with_files(given.body)
        try:
            given.body, given.media_type = self.encode(given.form, media_type)
        except StyleError as error:
            return [ValidationIssue((), "style", str(error))]
        return []

    def encode(self, body: Json, media_type: str) -> tuple[bytes, str]:
        if isinstance(body, dict):
            return self._join(list(self.form.write(body)), media_type)
        return super().encode(body, media_type)

    def validate(
        self, media: Media, media_type: str, body: Json, direction: Direction, limits: Limits
    ) -> list[ValidationIssue]:
        try:
            if isinstance(body, bytes):
                body = self.form.read(
                    self._split(body, media_type, limits.parts), direction, limits
                )
        except (MalformedJsonError, Problem) as error:
            cause = error.detail if isinstance(error, Problem) else error
            return [ValidationIssue((), "type", f"cannot be read as a form: {cause}")]
        if not isinstance(body, dict):
            return [ValidationIssue((), "type", "must be the fields of a form, or its bytes")]
        return self.form.issues(body, direction, limits)

    def argument_schema(self, media_type: str, schema: dict[str, Any]) -> dict[str, Any]:
        return self._files_in_base64(schema) | {"type": "object"}

    def from_argument(self, value: Json, media_type: str) -> tuple[Json, str]:
        def decoded(field: FormField, item: Json) -> Json:
            return File(base64.b64decode(item, validate=True)) if field.is_content(item) else item

        return self.encode(self.form.map_items(value, decoded), media_type)

    def from_sample(self, value: Json, media_type: str) -> tuple[Json, str]:
        return self.encode(value if isinstance(value, dict) else {}, media_type)

    def from_probe(self, value: Json) -> Json:
        return value if isinstance(value, dict) else ABSENT

    def _split(self, content: bytes, media_type: str, max_parts: int) -> list[Part]:
        return read_urlencoded(content, media_type, max_parts)

    def _join(self, parts: list[Part], media_type: str) -> tuple[bytes, str]:
        is_utf8 = charset_of(media_type) == "utf-8"
        return write_urlencoded(parts), media_type if is_utf8 else f"{_URLENCODED}; charset=utf-8"

    def _files_in_base64(self, schema: dict[str, Any]) -> dict[str, Any]:
        def changed(path: JsonPath, inner: Any) -> Any:
            if not isinstance(inner, dict):
                return inner
            if path[0] in IN_PLACE:
                return self._files_in_base64(inner)
            field = self.form.field(str(path[-1]) if path[0] == "properties" else "")
            is_member = path[0] in ("properties", "additionalProperties")
            return _file_argument(field, inner) if is_member and field.has_files else inner

        members = schema.get("properties", {}).items()
        allowed = {name: member for name, member in members if member.get("not") != {}}
        return with_subschemas(schema | {"properties": allowed}, changed)


class MultipartCodec(FormCodec):
    name = "multipart"
    is_text = may_be_empty = False

    def preference(self, body: Json) -> int:
        return 3 if has_files(body) else super().preference(body)

    def parts(self, content: bytes, media_type: str) -> list[Part]:
        return read_multipart(content, media_type, len(content))

    def _split(self, content: bytes, media_type: str, max_parts: int) -> list[Part]:
        return read_multipart(content, media_type, max_parts)

    def _join(self, parts: list[Part], media_type: str) -> tuple[bytes, str]:
        return write_multipart(parts)


BYTES, JSON, TEXT = Codec(), JsonCodec(), TextCodec()
_LINES, _SEQUENCE = RecordsCodec("lines", ""), RecordsCodec("sequence", "\x1e")
_URLENCODED = "application/x-www-form-urlencoded"
_FORMS = {_URLENCODED: FormCodec, "multipart/form-data": MultipartCodec}


def codec_for(media: Media, media_type: str = "") -> Codec:
    """`media_type` is the body's actual type. It decides if the spec gives only a range."""
    codec = _own_codec(media.schema, media)
    is_range = codec is BYTES and "*" in media.media_type
    return TEXT if is_range and codec_named(media_type) is TEXT else codec


@lru_cache(maxsize=256)
def codec_named(media_type: str) -> Codec:
    """Returns the codec for a body that no schema describes."""
    name = essence(media_type)
    if is_json(name):
        return JSON
    is_text = name.startswith("text/") or name.endswith(("xml", "yaml", "ndjson", "jsonl"))
    return TEXT if is_text or name == _URLENCODED else BYTES


@per_schema
def _own_codec(schema: Schema, media: Media) -> Codec:
    name = essence(media.media_type)
    if name in _FORMS and "object" in schema.types:
        return _FORMS[name](media)
    if media.item_schema is None:
        return codec_named(name)
    framing = framing_of(name)
    if framing == "events":
        return EventsCodec(media)
    return _LINES if framing == "lines" else _SEQUENCE


def _file_argument(field: FormField, schema: dict[str, Any]) -> dict[str, Any]:
    file = _BASE64 | {"contentMediaType": field.file_type}
    one = {"type": "string"} if field.text_schemas else file
    counts = {key: schema[key] for key in ("minItems", "maxItems") if key in schema}
    options: list[Json] = [
        *[one] * field.takes_file,
        *[{"type": "array", "items": one} | counts] * field.takes_files,
        *[{"type": "null"}] * (field.schema.types != ALL_TYPES and "null" in field.schema.types),
    ]
    return _description(schema) | ({"anyOf": options} if options[1:] else options[0])


def _description(schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": schema["description"]} if "description" in schema else {}
