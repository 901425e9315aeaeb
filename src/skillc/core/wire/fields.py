"""Reads and writes one field of a form, according to its schema and its `encoding`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from urllib.parse import unquote

from skillc.core.contract.model import Limits, Parameter, essence, is_json
from skillc.core.jsonvalue import Json, MalformedJsonError, descendants, dumps, loads
from skillc.core.schema.model import ALL_TYPES, Schema
from skillc.core.schema.sets import SchemaSet, applicable, conjuncts
from skillc.core.schema.validator import validator_for
from skillc.core.schema.views import Direction
from skillc.core.wire.decoding import TextReader, decode_text
from skillc.core.wire.encoding import DELIMITERS, as_text, form_pairs
from skillc.core.wire.messages import OCTET_STREAM, File, StyleError
from skillc.core.wire.parts import Part

_STYLE_KEYS = frozenset({"style", "explode", "allowReserved"})


class FormField:
    """A field with a style is written like a query parameter. Otherwise each item is one part."""

    def __init__(self, name: str, schema: Schema, encoding: Json) -> None:
        self.schema = schema
        self.has_style = not _STYLE_KEYS.isdisjoint(encoding)
        style = encoding.get("style", "form")
        explode = encoding.get("explode", style in ("form", "deepObject"))
        parameter = Parameter(name, "query", False, schema, "", style, explode, None, "", None)
        self.parameter = replace(parameter, allows_reserved=encoding.get("allowReserved", False))
        self._listed = [name.strip() for name in encoding.get("contentType", "").split(",")]
        self.content_types = [essence(name) for name in self._listed if name]
        self.is_json = bool(self.content_types) and all(map(is_json, self.content_types))
        self._readers: dict[tuple[Direction, Limits], TextReader] = {}

        items = applicable(schema).all(Schema.items)
        self._item = schema.schemas.compile({"anyOf": items}) if items else None
        self.takes_file = self._is_file(schema)
        self.takes_files = self._item is not None and self._is_file(self._item)
        self.has_files = self.takes_file or self.takes_files

    @cached_property
    def is_opaque(self) -> bool:
        """Whether it is a structure in a format that skillc cannot read, such as XML."""
        return self.has_files and "string" not in self._one.types

    @cached_property
    def takes_any_file(self) -> bool:
        """Whether a file is allowed here, as it also is in a field without a type."""
        is_untyped = self._one.types == ALL_TYPES and not applicable(self._one).properties
        return self.has_files or (is_untyped and not self.is_json)

    @cached_property
    def text_schemas(self) -> list[Schema]:
        """The branches that take text in place of a file, such as a URL."""
        parts = applicable(self._one)
        branches = (branch for part, keyword in parts.unions() for branch in part.get(keyword))
        return [
            branch
            for branch in (branches if not _marks_file(conjuncts(self._one)) else ())
            if "string" in branch.types and not self._is_file(branch)
        ]

    @cached_property
    def file_schemas(self) -> list[Schema]:
        """The schemas that describe a file's content."""
        parts = applicable(self.schema, *filter(None, [self._item]))
        return [part for part in parts if _marks_file(SchemaSet([part]))] or (
            [part for part in applicable(self._one) if part.pointer] if self.has_files else []
        )

    @cached_property
    def file_type(self) -> str:
        """The media type to assume for a file that does not state one."""
        named = [*self.content_types, *applicable(self._one).all(Schema.content_media_type)]
        return next((name for name in named if "*" not in name), OCTET_STREAM)

    def is_content(self, item: Json) -> bool:
        """Whether this is text that the field can take only as a file."""
        return (
            self.has_files
            and isinstance(item, str)
            and not any(validator_for(text, "request").accepts(item) for text in self.text_schemas)
        )

    def allows(self, media_type: str) -> bool:
        allowed, name = self.content_types, essence(media_type)
        if not allowed or OCTET_STREAM in allowed:
            return True
        # If the spec lists only ranges, a file from a tool call or a sample has no type.
        is_unstated = name == OCTET_STREAM == self.file_type
        return is_unstated or any(fnmatchcase(name, pattern) for pattern in allowed)

    def reader(self, direction: Direction, limits: Limits) -> TextReader:
        if (direction, limits) not in self._readers:
            self._readers[direction, limits] = TextReader(self.schema, direction, limits)
        return self._readers[direction, limits]

    def delimiters_in(self, parts: Sequence[Part]) -> int:
        """Counts the delimiters in a list, whose items count towards the limit on parts."""
        if self.parameter.explode or self.schema.types.isdisjoint(("array", "object")):
            return 0
        delimiter = unquote(DELIMITERS.get(self.parameter.style, ",")).encode()
        return sum(part.content.count(delimiter) for part in parts)

    def read(self, parts: Sequence[Part], direction: Direction, limits: Limits) -> Json:
        """Tries the parts as text and as JSON, and prefers a valid result. Raises StyleError."""
        reader = self.reader(direction, limits)
        if any(map(self._holds_file, parts)):
            values = [
                File(part.content, part.filename, part.media_type or self.file_type)
                if self._holds_file(part)
                else decode_text(part.content, part.media_type)
                for part in parts
            ]
            is_list = self.takes_files and not self.takes_file
            return values if is_list or len(values) > 1 else values[0]
        texts = [decode_text(part.content, part.media_type) for part in parts]
        is_json_text = self.is_json or (
            self._one.types != {"string"} and all(is_json(part.media_type) for part in parts)
        )
        readings: list[Json] = [] if is_json_text else [reader.read(list(texts))]
        if is_json_text or all(text.lstrip()[:1] in ("[", "{") for text in texts):
            try:
                depth, digits = limits.depth - 1, limits.number_digits
                values = [loads(text, depth=depth, digits=digits) for text in texts]
            except MalformedJsonError:
                if is_json_text:
                    raise
            else:
                # One part is an item of a list, or the whole value.
                readings += [values] if len(values) > 1 or reader.wants("array") else []
                readings += values if len(values) == 1 else []
                readings += texts if len(texts) == 1 and is_json_text else []
        return next(filter(reader.accepts, readings), readings[0]) if readings[1:] else readings[0]

    def write(self, name: str, value: Json) -> Iterator[Part]:
        """Raises StyleError."""
        if self.has_style and not self.has_files:
            keys = (key for node in descendants(value) if isinstance(node, dict) for key in node)
            if self.parameter.style == "deepObject" and any("[" in k or "]" in k for k in keys):
                raise StyleError("must have no brackets in its keys")
            for pair in form_pairs(self.parameter, value):
                key, _, text = pair.partition("=")
                yield Part(unquote(key), unquote(text).encode(), escaped=text.encode())
            return
        is_repeated = isinstance(value, list) and (value or not self.is_json)
        for item in value if is_repeated else [value]:
            if isinstance(item, File):
                is_unstated = item.media_type == OCTET_STREAM
                media_type = self.file_type if is_unstated else item.media_type
                yield Part(name, item.content, media_type, item.filename or name)
            elif self.is_json or isinstance(item, dict | list):
                media_type = self.content_types[0] if self.is_json else "application/json"
                yield Part(name, dumps(item).encode(), media_type)
            else:
                text = as_text(item)
                yield Part(name, text.encode(), self._text_type(text))

    def _text_type(self, text: str) -> str:
        """The Content-Type of a text part, whose content is always UTF-8."""
        usable = (
            name
            for name in self._listed
            if name and name.isprintable() and "*" not in name and not is_json(name)
        )
        media_type = "text/plain" if self.has_files else next(usable, "text/plain")
        if text.isascii() and "charset" not in media_type.lower():
            return media_type
        return f"{essence(media_type)}; charset=utf-8"

    @property
    def _one(self) -> Schema:
        """The schema of one part."""
        is_list = self._item is not None and self.schema.types <= {"array", "null"}
        return self._item if self._item and (is_list or self.takes_files) else self.schema

    def _is_file(self, schema: Schema) -> bool:
        parts, types = applicable(schema), schema.types
        if _marks_file(parts):
            return "string" in types
        declared = self.content_types
        if self.has_style or _is_encoded(parts) or any(map(is_json, declared)):
            return False
        if "string" in types and not parts.has(Schema.properties, Schema.items):
            return not all(name.startswith("text/") or name.endswith("xml") for name in declared)
        return (
            "object" in types
            and not parts.has(Schema.items)
            and declared not in ([], ["text/plain"])
        )

    def _holds_file(self, part: Part) -> bool:
        if part.filename is not None:
            return self.takes_any_file
        if self.has_files and self.text_schemas:
            with suppress(StyleError):
                return self.is_content(decode_text(part.content, part.media_type))
        return self.has_files


def _marks_file(parts: SchemaSet) -> bool:
    """OpenAPI 3.0 marks a file with `format: binary`, and 3.1 with a `contentMediaType`."""
    return any(
        part.format == "binary"
        or (
            part.content_media_type and not part.content_schema and not _is_encoded(conjuncts(part))
        )
        for part in parts
    )


def _is_encoded(parts: SchemaSet) -> bool:
    return parts.has(Schema.content_encoding) or not {"byte", "base64"}.isdisjoint(
        parts.all(Schema.format)
    )
