"""Reads parameter values from paths, queries, headers and cookies, in every OpenAPI style."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import zip_longest
from typing import TypeAlias
from urllib.parse import unquote

from skillc.core.contract.model import Api, Limits, Parameter, is_json
from skillc.core.jsonvalue import ABSENT, Json, MalformedJsonError, loads
from skillc.core.schema.model import ALL_TYPES, Schema
from skillc.core.schema.sets import applicable
from skillc.core.schema.validator import validator_for
from skillc.core.schema.views import Direction
from skillc.core.wire.messages import StyleError
from skillc.core.wire.problems import Problem

Texts: TypeAlias = "str | list[Texts] | dict[str, Texts]"
Pairs = Mapping[str, list[str]]
"""Decoded names, each with its values still percent-encoded."""

_DELIMITERS = {"spaceDelimited": re.compile("%20| "), "pipeDelimited": re.compile(r"%7[cC]|\|")}
_COMMA = re.compile(",")
_DOT = re.compile(r"\.")
_ANY_COMMA = re.compile(",|%2[cC]")
_BRACKETS = re.compile(r"(\[[^\[\]]*\])+")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")

_CHARSET = re.compile(r""";\s*charset\s*=\s*"?([^\s;"]+)""", re.IGNORECASE)
# Python also has codecs that are not charsets, and some of those are slow.
_CHARSETS = ("utf", "iso", "latin", "windows", "us-ascii", "ascii", "cp")


def charset_of(media_type: str) -> str:
    found = _CHARSET.search(media_type)
    return found[1].lower() if found else "utf-8"


def decode_text(content: bytes, media_type: str) -> str:
    """Raises StyleError."""
    with suppress(LookupError, ValueError):
        if (charset := charset_of(media_type)).startswith(_CHARSETS):
            text = content.decode(charset)
            text.encode()  # UTF-7 can hold half of a surrogate pair.
            return text
    raise StyleError("must be text in UTF-8, or in the charset that is named")


def split_pairs(text: str, separator: str) -> dict[str, list[str]]:
    pairs: dict[str, list[str]] = {}
    for piece in text.split(separator):
        if piece := piece.strip(" \t"):
            name, _, value = piece.partition("=")
            pairs.setdefault(unquote(name), []).append(value)
    return pairs


def header_text(raw: bytes) -> str:
    """skillc writes headers in UTF-8. Browsers and many HTTP libraries write them in Latin-1."""
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw.decode("latin-1")


class ParametersDecoder:
    """Decodes the parameters of one place, and leaves out what the spec does not declare."""

    def __init__(self, api: Api, declared: Sequence[Parameter], direction: Direction) -> None:
        self._decoders = [StyleDecoder(parameter, direction, api.limits) for parameter in declared]
        self.names = {name for decoder in self._decoders for name in decoder.names}
        """As they are sent: an exploded object is sent under the names of its properties."""
        deep = tuple(
            f"{parameter.name}[" for parameter in declared if parameter.style == "deepObject"
        )
        self._header_names = {
            decoder.header_name: decoder.parameter.name for decoder in self._decoders
        }
        self._names = dict.fromkeys(parameter.name for parameter in declared).keys()
        self._is_text = all(decoder.is_simple_text for decoder in self._decoders)
        """Whether every value is just the text that was sent."""
        self._is_unclaimed = lambda name: name not in self.names and not name.startswith(deep)

    def from_path(self, segments: Mapping[str, str]) -> dict[str, Json]:
        if (
            self._is_text
            and segments.keys() == self._names
            and "%" not in "".join(segments.values())
        ):
            return dict(segments)
        return self._decode_all(
            lambda decoder: decoder.from_path(segments.get(decoder.parameter.name))
        )

    def from_pairs(self, pairs: Pairs) -> dict[str, Json]:
        return self._decode_all(lambda decoder: decoder.from_pairs(pairs, self._is_unclaimed))

    def undeclared(self, pairs: Pairs) -> list[str]:
        """The names that `from_pairs` leaves out."""
        read = {key for one in self._decoders for key in one.keys_in(pairs, self._is_unclaimed)}
        return [name for name in pairs if name not in read]

    def from_headers(self, headers: Iterable[tuple[bytes, bytes]]) -> dict[str, Json]:
        """The headers' names must be in lower case, as they are in ASGI."""
        names = self._header_names
        declared = [header for header in headers if header[0] in names]
        if self._is_text:
            texts = {names[name]: header_text(line) for name, line in declared}
            if len(texts) == len(declared):
                return texts
        lines: dict[bytes, list[bytes]] = {}
        for name, line in declared:
            lines.setdefault(name, []).append(line)
        return self._decode_all(lambda decoder: decoder.from_lines(lines.get(decoder.header_name)))

    def _decode_all(self, decode: Callable[["StyleDecoder"], Json]) -> dict[str, Json]:
        values = {}
        for decoder in self._decoders:
            try:
                value = decode(decoder)
            except StyleError as issue:
                value = issue
            except (MalformedJsonError, UnicodeDecodeError) as error:
                cause = error if isinstance(error, MalformedJsonError) else "it is not UTF-8"
                name = decoder.parameter.name
                raise Problem("malformed_request", f"The parameter {name}: {cause}.") from None
            if value is not ABSENT:
                values[decoder.parameter.name] = value
        return values


class StyleDecoder:
    """Decodes one parameter, or one field of a form."""

    def __init__(self, parameter: Parameter, direction: Direction, limits: Limits) -> None:
        self.parameter = parameter
        self.header_name = parameter.name.lower().encode()
        self._limits = limits
        self._reader = reader = TextReader(parameter.schema, direction, limits)
        self._is_json = parameter.media_type is not None and is_json(parameter.media_type)
        self._is_array = parameter.media_type is None and reader.wants("array")
        self._is_object = parameter.media_type is None and reader.wants("object")
        self._is_spread = self._is_object and parameter.explode and parameter.style != "deepObject"
        self._unescape: Callable[[str], str] = str if parameter.location == "headers" else _unescape
        self._is_text = reader.types == {"string"} and not self._is_json
        self.is_simple_text = self._is_text and parameter.style == "simple"
        self.names = list(reader.members) if self._is_spread else [parameter.name]
        self._empty_means_absent = parameter.allows_empty and not reader.accepts("")

    def from_lines(self, lines: list[bytes] | None) -> Json:
        if lines is None:
            return ABSENT
        if self._is_text and len(lines) == 1:
            return header_text(lines[0])
        texts = list(map(header_text, lines))
        if self._is_array or self._is_object:
            pieces = [piece.strip(" \t") for text in texts for piece in text.split(",")]
            return self._delimited(",".join(pieces), _COMMA)
        return self._single(texts[0]) if len(texts) == 1 else texts

    def from_path(self, text: str | None) -> Json:
        if text is None:
            return ABSENT
        style = self.parameter.style
        if style == "simple":
            return _unescape(text) if self._is_text else self._delimited(text, _COMMA)
        prefix = "." if style == "label" else ";"
        rest, found = re.subn(f"(?i)^({re.escape(prefix)}|%{ord(prefix):02x})", "", text)
        if not found:
            raise StyleError(f"must start with '{prefix}', as its {style} style says")
        if style == "label":
            return self._delimited(rest, _DOT if self.parameter.explode else _COMMA)
        pairs = split_pairs(rest if "=" in rest else re.sub("%3[dD]", "=", rest, count=1), ";")
        return self.from_pairs(pairs, lambda _: True, everything=True)

    def from_pairs(
        self, pairs: Pairs, is_unclaimed: Callable[[str], bool], everything: bool = False
    ) -> Json:
        name = self.parameter.name
        if self.parameter.style == "deepObject" and (tree := self._bracketed(pairs)):
            return self._reader.read(tree)
        is_deep = self.parameter.style == "deepObject" and self._reader.types == {"object"}
        if is_deep and any(pairs.get(name, ())):
            raise StyleError(f"must be written as {name}[key]=value")
        if self._is_spread_in(pairs):
            keys = list(pairs) if everything else self.keys_in(pairs, is_unclaimed)
            spread: dict[str, Texts] = {key: self._texts(pairs[key]) for key in keys}
            # An empty object cannot be written in this style.
            is_implied = self.parameter.required and self._reader.accepts({})
            return self._reader.read(spread) if spread or is_implied else ABSENT
        if name not in pairs or (pairs[name] == [""] and self._empty_means_absent):
            return ABSENT
        if self.parameter.explode and self._is_array:
            return self._reader.read(self._texts(pairs[name]))
        if len(pairs[name]) > 1:
            raise StyleError("must be given only once")
        return self._delimited(pairs[name][0], _DELIMITERS.get(self.parameter.style, _COMMA))

    def keys_in(self, pairs: Pairs, is_unclaimed: Callable[[str], bool]) -> list[str]:
        """The names whose values make up this parameter."""
        if self._is_spread_in(pairs):
            members, takes_any = self._reader.members, self._reader.takes_any_key
            return [key for key in pairs if key in members or (takes_any and is_unclaimed(key))]
        name, is_deep = self.parameter.name, self.parameter.style == "deepObject"
        return [key for key in pairs if key == name or (is_deep and key.startswith(name + "["))]

    def _is_spread_in(self, pairs: Pairs) -> bool:
        return self._is_spread and (
            self.parameter.name not in pairs or self._reader.types <= {"object", "null"}
        )

    def _single(self, text: str) -> Json:
        if self._is_json:
            return loads(text, depth=self._limits.depth, digits=self._limits.number_digits)
        return self._reader.read(text)

    def _delimited(self, text: str, delimiter: re.Pattern[str]) -> Json:
        if not self._is_array and not self._is_object:
            return self._single(self._unescape(text))
        readings = [self._structure(delimiter.split(text) if text else [])]
        if not self._reader.types <= {"array", "object"}:
            readings.insert(len(delimiter.findall(text)), self._single(self._unescape(text)))
        if delimiter is _COMMA and "," not in text and self.parameter.location != "headers":
            # Many clients escape the delimiter too.
            readings.append(self._structure(_ANY_COMMA.split(text)))
        return next(filter(self._reader.accepts, readings), readings[0])

    def _structure(self, pieces: list[str]) -> Json:
        if self._is_object and self.parameter.explode and all("=" in piece for piece in pieces):
            pieces = [half for piece in pieces for half in piece.split("=", 1)]
        elif not self._is_object or self.parameter.explode or len(pieces) % 2:
            return self._reader.read_items(self._texts(pieces))
        texts = list(map(self._unescape, pieces))
        members: dict[str, Texts] = dict(zip(texts[::2], texts[1::2], strict=True))
        if 2 * len(members) < len(texts):
            raise StyleError("must not have the same key twice")
        return self._reader.read(members)

    def _bracketed(self, pairs: Pairs) -> Texts:
        tree: dict[str, Texts] = {}
        name = self.parameter.name
        keys = [key for key in pairs if key.startswith(name + "[")]
        if keys and name in pairs and any(pairs[name]):
            raise StyleError("must be given only once")
        if keys == [name + "[]"] and self._is_array:
            return self._texts(pairs[keys[0]])
        for key in keys:
            if not _BRACKETS.fullmatch(key, len(name)) or key.count("[") > self._limits.depth:
                raise StyleError(f"must be written as {name}[key]=value")
            *outer, last = key[len(name) + 1 : -1].removesuffix("][").split("][")
            branch: Texts = tree
            for step in outer:
                branch = branch.setdefault(step, {}) if isinstance(branch, dict) else branch
            if not isinstance(branch, dict) or last in branch:
                raise StyleError("must not have the same key twice")
            branch[last] = self._texts(pairs[key])
        return tree

    def _texts(self, escaped: list[str]) -> list[Texts]:
        return [self._unescape(text) for text in escaped]


def _unescape(text: str) -> str:
    return unquote(text, errors="strict")


class TextReader:
    """Converts text to a schema's types. Text that fits none stays text, and fails validation."""

    def __init__(self, schema: Schema, direction: Direction, limits: Limits) -> None:
        self._schema = schema
        self._direction = direction
        self._limits = limits
        self._parts = applicable(schema)
        self.types = schema.types

    def accepts(self, value: Json) -> bool:
        return validator_for(self._schema, self._direction).accepts(value)

    def read(self, texts: Texts) -> Json:
        if isinstance(texts, str):
            return self._scalar(texts)
        if isinstance(texts, dict):
            indexes = list(map(str, range(len(texts))))
            takes_list = "object" not in self.types or self.wants("array")
            if takes_list and texts.keys() == set(indexes):  # name[0]=a&name[1]=b
                return self.read_items([texts[index] for index in indexes]) if texts else {}
            return {key: self.members.get(key, self._others).read(t) for key, t in texts.items()}
        # One occurrence of a name is a single value or a list of one.
        if len(texts) == 1 and not self.wants("array"):
            return self.read(texts[0])
        if len(texts) == 1 and self.types != {"array"} and self.accepts(one := self.read(texts[0])):
            return one
        return self.read_items(texts)

    def read_items(self, texts: list[Texts]) -> list[Json]:
        last = len(self._items) - 1
        return [self._items[min(index, last)].read(text) for index, text in enumerate(texts)]

    def wants(self, kind: str) -> bool:
        """A schema that names no type gets text, unless it describes items or properties."""
        if self.types != ALL_TYPES:
            return kind in self.types
        return self._parts.has(Schema.items if kind == "array" else Schema.properties)

    @cached_property
    def members(self) -> dict[str, "TextReader"]:
        return {name: self._any_of(schemas) for name, schemas in self._parts.properties.items()}

    @cached_property
    def takes_any_key(self) -> bool:
        is_open = any(not other.is_false for other in self._parts.all(Schema.additional_properties))
        return not self.members or is_open or self._parts.has(Schema.pattern_properties)

    @cached_property
    def _others(self) -> "TextReader":
        patterned = (schema for part in self._parts for schema in part.pattern_properties.values())
        return self._any_of([*patterned, *self._parts.all(Schema.additional_properties)])

    @cached_property
    def _items(self) -> list["TextReader"]:
        """One reader for each position in a tuple, then one for the rest."""
        positions = zip_longest(*self._parts.all(Schema.prefix_items))
        fixed = [self._any_of(list(filter(None, schemas))) for schemas in positions]
        return [*fixed, self._any_of(self._parts.all(Schema.items))]

    def _any_of(self, schemas: list[Schema]) -> "TextReader":
        union = self._schema.schemas.compile({"anyOf": schemas} if schemas else True)
        return TextReader(union, self._direction, self._limits)

    def _scalar(self, text: str) -> Json:
        typed: Json
        if text in ("true", "false") and "boolean" in self.types:
            typed = text == "true"
        elif text == "null" and "null" in self.types:
            typed = None
        elif not self.types.isdisjoint(("integer", "number")) and _NUMBER.fullmatch(text):
            typed = loads(text, digits=self._limits.number_digits)
        elif text[:1] in ("[", "{") and self.types <= {"array", "object", "null"}:
            # No style can write a structure inside a structure, so clients send JSON there.
            return loads(text, depth=self._limits.depth, digits=self._limits.number_digits)
        else:
            return text
        if "string" not in self.types:
            return typed
        first, second = (text, typed) if typed is None or self.types == ALL_TYPES else (typed, text)
        return first if self.accepts(first) or not self.accepts(second) else second
