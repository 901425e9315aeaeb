"""Gives text from a URL or a header the JSON type that its schema asks for."""

import re
from functools import cached_property
from typing import TypeAlias

from skillc.contract.model import Api
from skillc.contract.schemas import ALL_TYPES, Schema
from skillc.contract.views import Direction
from skillc.jsonvalue import Json, loads

Texts: TypeAlias = "str | list[Texts] | dict[str, Texts]"

_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")


class TextReader:
    """Text that fits no allowed type stays text, for the judge to refuse."""

    def __init__(self, api: Api, schema: Schema, direction: Direction) -> None:
        self._api = api
        self._schema = schema
        self._direction = direction
        self._parts = api.schemas.describers(schema)
        self.types = api.schemas.types(schema)

    def accepts(self, value: Json) -> bool:
        return self._api.judge.validator(self._schema, self._direction).accepts(value)

    def read(self, texts: Texts) -> Json:
        if isinstance(texts, str):
            return self._scalar(texts)
        if isinstance(texts, dict):
            places = list(map(str, range(len(texts))))
            if "object" not in self.types and texts.keys() == set(places):  # name[0]=a&name[1]=b
                return self.read_items([texts[place] for place in places]) if texts else {}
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
        return any(("items" if kind == "array" else "properties") in part for part in self._parts)

    @cached_property
    def members(self) -> dict[str, "TextReader"]:
        described: dict[str, list[Schema]] = {}
        for part in self._parts:
            for name, schema in part.get("properties", {}).items():
                described.setdefault(name, []).append(schema)
        return {name: self._any_of(schemas) for name, schemas in described.items()}

    @cached_property
    def takes_any_key(self) -> bool:
        stated = (p.get("additionalProperties", False) is not False for p in self._parts)
        return not self.members or any(stated) or any("patternProperties" in p for p in self._parts)

    @cached_property
    def _others(self) -> "TextReader":
        schemas = [s for part in self._parts for s in part.get("patternProperties", {}).values()]
        schemas += (p["additionalProperties"] for p in self._parts if "additionalProperties" in p)
        return self._any_of(schemas)

    @cached_property
    def _items(self) -> list["TextReader"]:
        """One reader for each place in a tuple, then one for the rest."""
        prefixes = [part["prefixItems"] for part in self._parts if "prefixItems" in part]
        places = range(max(map(len, prefixes), default=0))
        fixed = [self._any_of([each[i] for each in prefixes if i < len(each)]) for i in places]
        return [*fixed, self._any_of([part["items"] for part in self._parts if "items" in part])]

    def _any_of(self, schemas: list[Schema]) -> "TextReader":
        return TextReader(self._api, {"anyOf": schemas} if schemas else True, self._direction)

    def _scalar(self, text: str) -> Json:
        typed: Json
        if text in ("true", "false") and "boolean" in self.types:
            typed = text == "true"
        elif text == "null" and "null" in self.types:
            typed = None
        elif not self.types.isdisjoint(("integer", "number")) and _NUMBER.fullmatch(text):
            typed = loads(text, digits=self._api.limits.number_digits)
        elif text[:1] in ("[", "{") and self.types <= {"array", "object", "null"}:
            # No style spells a structure inside a structure, so clients send JSON there.
            return loads(text, depth=self._api.limits.depth, digits=self._api.limits.number_digits)
        else:
            return text
        if "string" not in self.types:
            return typed
        first, second = (text, typed) if typed is None or self.types == ALL_TYPES else (typed, text)
        return first if self.accepts(first) or not self.accepts(second) else second
