"""Recognises how an operation gives out a list in pages, and finds the request for the next one."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from urllib.parse import parse_qsl, urlsplit

from skillc.checks.fuzz.seeded import plain_name
from skillc.core.contract.model import Operation, Parameter
from skillc.core.jsonvalue import Json
from skillc.core.schema.model import Schema
from skillc.core.schema.sets import applicable, conjuncts
from skillc.runtime.effects.environment import parse_text

_CURSOR = re.compile(
    r"(\w+_)?cursor|(page|next|next_page|continuation|pagination)_token|continuation|marker|next"
    r"|(start_|starting_)?(after|before)(_\w+)?|since_id|offset|skip|page|page_number"
)
_POSSIBLE_CURSOR = re.compile(r"start|from|since|token|position|last_\w+|\w+_token")
_HAS_MORE = ("has_more", "has_next", "has_next_page")
_SIZE = re.compile(r"limit|size|page_size|per_page|max_results|max_items|count|first|top|take")
_NEXT = re.compile(r"(x_)?(next(_\w+)?|(end_)?cursor|continuation(_token)?|link)")
_GENERAL_WORDS = {"x", "next", "end", "cursor", "token", "page", "continuation"}
_USUAL_MAXIMUM = 100


def items_in(body: Json) -> list[Json] | None:
    """The list that an answer is, or the only one that it holds."""
    if isinstance(body, dict):
        lists = [value for value in body.values() if isinstance(value, list)]
        return lists[0] if len(lists) == 1 else None
    return body if isinstance(body, list) else None


@dataclass(frozen=True)
class Paging:
    cursors: list[Parameter]
    size: Parameter | None
    announces_next: bool
    """Whether the answer has a field that says if there is another page."""

    @classmethod
    @cache
    def of(cls, operation: Operation) -> "Paging":
        query = operation.parameters_in("query")
        sizes = (p for p in query if _SIZE.fullmatch(plain_name(p.name)))
        size = next((p for p in sizes if "integer" in conjuncts(p.schema).types), None)
        fields = set(_declared_fields(operation))
        cursors = [
            parameter
            for parameter in query
            if _CURSOR.fullmatch(name := plain_name(parameter.name)) or f"next_{name}" in fields
        ]
        general = [n for n in fields if _NEXT.fullmatch(n) and set(n.split("_")) <= _GENERAL_WORDS]
        if general and not cursors:
            cursors = [p for p in query if _POSSIBLE_CURSOR.fullmatch(plain_name(p.name))]
        own = [f"next_{plain_name(cursor.name)}" for cursor in cursors]
        return cls(cursors, size, bool(general or fields.intersection([*own, *_HAS_MORE])))

    @property
    def sizes(self) -> tuple[int, int]:
        """The smallest and the largest page that a caller can ask for."""
        assert self.size
        parts = conjuncts(self.size.schema)
        largest = min(parts.bounds(Schema.maximum), default=_USUAL_MAXIMUM)
        return max([1, *map(int, parts.bounds(Schema.minimum))]), int(largest)

    def next_query(
        self, query: Mapping[str, Json], body: Json, headers: Mapping[str, Json]
    ) -> dict[str, Json] | None:
        """None after the last page. Raises LookupError if the answer does not show how to go on."""
        fields = dict(_fields(body)) | {plain_name(name): value for name, value in headers.items()}
        if any(fields.get(name) is False for name in _HAS_MORE):
            return None
        offered = {
            name: value
            for name, value in fields.items()
            if _NEXT.fullmatch(name) and type(value) in (str, int) and value != ""
        }
        for name, value in sorted(offered.items(), key=lambda item: "next" not in item[0]):
            if found := self._from_url(name, str(value)) or self._from_token(name, value):
                return {**query, **found}
        items = items_in(body)
        for cursor in self.cursors if items else ():
            assert items
            name, parts = plain_name(cursor.name), conjuncts(cursor.schema)
            if name in ("offset", "skip") and "integer" in parts.types:
                return {**query, cursor.name: query.get(cursor.name, 0) + len(items)}
            if name in ("page", "page_number") and "integer" in parts.types:
                first = [*parts.all(Schema.default), *parts.bounds(Schema.minimum), 1][0]
                return {**query, cursor.name: int(query.get(cursor.name, first)) + 1}
            is_item_id = name in ("starting_after", "after_id") and not offered
            if is_item_id and isinstance(items[-1], dict) and "id" in items[-1]:
                return {**query, cursor.name: items[-1]["id"]}
        if offered or fields.get("has_more"):
            raise LookupError
        return None

    def _from_url(self, name: str, text: str) -> dict[str, Json]:
        if name == "link":
            text = "".join(re.findall(r'<([^>]*)>\s*;\s*rel="?next', text)[:1])
        given = dict(parse_qsl(urlsplit(text).query)) if "?" in text else {}
        named = (one for one in self.cursors if one.name in given)
        return {one.name: parse_text(one.schema, given[one.name]) for one in named}

    def _from_token(self, name: str, value: Json) -> dict[str, Json]:
        words = set(name.split("_")) - {"x", "next"}
        named = [
            one for one in self.cursors if words == set(plain_name(one.name).split("_")) - {"next"}
        ]
        fitting = named or (self.cursors if words <= _GENERAL_WORDS else [])
        if len(fitting) != 1:
            return {}
        return {fitting[0].name: parse_text(fitting[0].schema, str(value))}


def _declared_fields(operation: Operation) -> Iterator[str]:
    for media in operation.success.content if operation.success else ():
        for name, schemas in applicable(media.schema).properties.items():
            yield from map(plain_name, [name, *applicable(*schemas).properties])


def _fields(body: Json) -> Iterator[tuple[str, Json]]:
    """Also those of an inner object such as `meta`, but not those of the items."""
    for name, value in body.items() if isinstance(body, dict) else ():
        yield from _fields(value) if isinstance(value, dict) else [(plain_name(name), value)]
