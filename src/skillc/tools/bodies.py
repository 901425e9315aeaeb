"""Bodies that are not JSON, spelled as JSON values: text, base64, or a form's fields."""

import base64
import secrets
from collections.abc import Iterator
from typing import Literal
from urllib.parse import quote, urlencode

from skillc.contract.model import Body, Media, essence, is_json
from skillc.jsonvalue import Json, dumps
from skillc.tools.schemas import Node, is_impossible

Spelling = Literal["json", "text", "base64", "form", "multipart"]

_BASE64: Node = {"type": "string", "contentEncoding": "base64"}
_FILE = _BASE64 | {"contentMediaType": "application/octet-stream"}
_FORMS: dict[str, Spelling] = {
    "application/x-www-form-urlencoded": "form",
    "multipart/form-data": "multipart",
}
_TEXT_ENDINGS = ("xml", "yaml", "ndjson", "jsonl")


def spelling_of(media_type: str) -> Spelling:
    name = essence(media_type)
    if is_json(name):
        return "json"
    if name.startswith("text/") or name.endswith(_TEXT_ENDINGS):
        return "text"
    return _FORMS.get(name, "base64")


def preferred_media(body: Body) -> Media:
    """The media type that a tool sends, of those that the operation takes."""
    return next((media for media in body.content if media.is_json), body.content[0])


def concrete(media_type: str) -> str:
    """A media type within a range such as `image/*`."""
    ranges = {"*/*": "application/octet-stream", "text/*": "text/plain"}
    return ranges.get(essence(media_type), media_type.replace("/*", "/octet-stream"))


def argument_schema(media: Media, schema: Node) -> Node:
    """What a caller gives for a body whose own schema is `schema`."""
    described = {key: schema[key] for key in ("description",) if key in schema}
    match spelling_of(media.media_type):
        case "json":
            return schema
        case "text":
            text = schema if schema.get("type") == "string" else described
            return text | {"type": "string", "contentMediaType": media.media_type}
        case "base64":
            return described | _BASE64 | {"contentMediaType": media.media_type}
    fields = {
        name: _with_files_in_base64(field)
        for name, field in schema.get("properties", {}).items()
        if not is_impossible(field)
    }
    return schema | {"type": "object", "properties": fields}


def encode_body(media: Media, schema: Node, value: Json) -> tuple[bytes, str]:
    """The bytes and media type for a value that fits `schema`, from `argument_schema`.

    Raises ValueError for bad base64.
    """
    media_type = concrete(media.media_type)
    match spelling_of(media_type):
        case "text":
            return value.encode(), f"{essence(media_type)}; charset=utf-8"
        case "form":
            pairs = [(name, content) for name, content, _ in _fields(schema, value)]
            return urlencode(pairs).encode(), media_type
        case "multipart":
            boundary = secrets.token_hex(16)
            parts = (_part(boundary, *field) for field in _fields(schema, value))
            content = b"".join(parts) + f"--{boundary}--\r\n".encode()
            return content, f"{essence(media_type)}; boundary={boundary}"
    return base64.b64decode(value, validate=True), media_type


def file_fields(form: Node) -> list[str]:
    fields = form.get("properties", {}).items()
    return [name for name, each in fields if _FILE.items() <= each.get("items", each).items()]


def _with_files_in_base64(field: Node) -> Node:
    if "items" in field:
        return field | {"items": _with_files_in_base64(field["items"])}
    is_file = field.get("format") == "binary" or (
        "contentMediaType" in field and "contentEncoding" not in field
    )
    if not is_file:
        return field
    return {key: field[key] for key in ("description",) if key in field} | _FILE


def _fields(schema: Node, values: dict[str, Json]) -> Iterator[tuple[str, bytes, bool]]:
    files = file_fields(schema)
    for name, value in values.items():
        for item in value if isinstance(value, list) else [value]:
            if name in files and isinstance(item, str):
                yield name, base64.b64decode(item, validate=True), True
            elif item is not None:
                yield name, (item if isinstance(item, str) else dumps(item)).encode(), False


def _part(boundary: str, name: str, content: bytes, is_file: bool) -> bytes:
    quoted = "".join(quote(each) if each in '"\r\n' else each for each in name)
    head = f'--{boundary}\r\nContent-Disposition: form-data; name="{quoted}"'
    if is_file:
        head += f'; filename="{quoted}"\r\nContent-Type: application/octet-stream'
    return f"{head}\r\n\r\n".encode() + content + b"\r\n"
