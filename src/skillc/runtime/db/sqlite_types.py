"""Writes and reads a query's values by the types that SQLite's tables declare.

SQLite gives no type for a parameter, so it is that of the column which the parameter is stored in
or compared with.
"""

import math
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from skillc.core.contract.values import ValueType
from skillc.core.jsonvalue import Json, MalformedJsonError, dumps, loads
from skillc.core.sql import Placeholder
from skillc.runtime.db.connection import SqlError, TypedQuery
from skillc.runtime.db.values import from_base64, normalized

_BINARY = ("BLOB", "BYTEA")
_JSON = ("JSON", "JSONB")
_COMPARISON = frozenset({"=", "<", ">", "!", "(", "in", "is", "not", "distinct", "coalesce"})
_BEFORE_TABLE = frozenset({"from", "join", "into", "update"})
_AFTER_INSERTED_ROWS = frozenset({"from", "where", "conflict", "returning"})


class TypedSql:
    def __init__(self, raw: sqlite3.Connection, query: TypedQuery) -> None:
        self._types = query.types
        self._words = [word.strip('"') for word in query.statement.words]
        self._tables = _tables_named(raw, self._words)
        solid = (part for part in query.statement.parts if part != " ")
        self._slots = [
            (part, self._target(index, part.name))
            for index, part in enumerate(solid)
            if isinstance(part, Placeholder)
        ]
        self._pieces = query.statement.text(lambda _: "\0").split("\0")
        self._json_columns = {
            name.lower(): declared
            for name, declared in query.column_types.items()
            if declared.kind != "json" and self._source(name.lower()) in _JSON
        }

    def bind(self, values: Mapping[str, Json]) -> tuple[str, list[object]]:
        """The SQL and its values. A list after IN gets one `?` for each item."""
        sql, flat = self._pieces[0], []
        for (slot, target), piece in zip(self._slots, self._pieces[1:], strict=True):
            value, declared = values[slot.name], self._types[slot.name]
            if slot.place == "in" and isinstance(value, list):
                items = [_bound(item, declared.item, target) for item in value]
            else:
                items = [_bound(value, declared, target)]
            flat += items
            sql += ",".join("?" * len(items)) + piece
        return sql, flat

    def parse_json(self, names: Sequence[str], rows: list[list[Any]]) -> None:
        """Reads the JSON columns whose declared type does not say that their text is JSON."""
        for index, name in enumerate(names):
            if declared := self._json_columns.get(name.lower()):
                for row in rows:
                    row[index] = _from_json(row[index], declared)

    def _target(self, index: int, name: str) -> str | None:
        """The type of the column that the parameter at this index goes with."""
        words, found = self._words, self._inserted_type(index)
        if words[index - 1] in _COMPARISON:
            before = (at for at in reversed(range(index)) if words[at] not in _COMPARISON)
            found = found or self._type_at(next(before, index))
        if words[index + 1 : index + 2] == ["="]:
            found = found or self._type_at(
                index + (4 if words[index + 3 : index + 4] == ["."] else 2)
            )
        if self._types[name].kind == "base64":
            return found or self._type_of(name.lower())
        return found

    def _type_at(self, index: int) -> str | None:
        is_qualified = self._words[index - 1] == "."
        return self._type_of(self._words[index], self._words[index - 2] if is_qualified else "")

    def _type_of(self, column: str, table: str = "") -> str | None:
        """A column's declared type. An unqualified name means the first table that has it."""
        tables = [self._tables[table]] if table in self._tables else self._tables.values()
        return next((columns[column] for columns in tables if column in columns), None)

    def _inserted_type(self, index: int) -> str | None:
        words = self._words[:index]
        words = words[words.index("into") + 1 :] if "into" in words else []
        start = next((at for at, word in enumerate(words) if word in ("values", "select")), None)
        if not start:
            return None
        head, columns = words[:start], self._tables.get(words[0], {})
        names = head[head.index("(") + 1 :: 2] if "(" in head else list(columns)
        depth, position = int(words[start] == "select"), 0
        for word in words[start:]:
            if depth <= 1 and word in _AFTER_INSERTED_ROWS:
                return None
            depth += (word == "(") - (word == ")")
            position = position + (word == "," and depth == 1) if depth else 0
        return columns.get(names[position]) if position < len(names) else None

    def _source(self, name: str) -> str | None:
        """The type of the table's column that a result column repeats."""
        words = self._words
        start = words.index("returning") if "returning" in words else 0
        if name not in words[start:]:
            return self._type_of(name)
        index = words.index(name, start)
        return self._type_at(index - 2 if words[index - 1] == "as" else index)


def _tables_named(raw: sqlite3.Connection, words: list[str]) -> dict[str, dict[str, str]]:
    """The column types of the statement's tables and views, in its order, by name and by alias."""
    listed = raw.execute("SELECT lower(name) FROM sqlite_master WHERE type IN ('table', 'view')")
    existing, tables = {name for (name,) in listed}, {}
    for index, word in enumerate(words):
        is_listed = words[index - 1] == "," and "from" in words[:index]
        if word in existing and (is_listed or words[index - 1] in _BEFORE_TABLE):
            rows = raw.execute("SELECT lower(name), upper(type) FROM pragma_table_info(?)", [word])
            tables[word] = dict(map(tuple, rows))
            alias = next((later for later in words[index + 1 : index + 3] if later != "as"), word)
            tables[alias] = tables[word]
    return tables


def _bound(value: Json, declared: ValueType, target: str | None) -> object:
    if value is None:
        return None
    is_flag = declared.kind == "boolean"  # A boolean is stored as 1 or 0.
    if isinstance(value, dict | list) or (target in _JSON and not is_flag):
        return dumps(value)
    if declared.kind in ("base64", "binary"):
        is_blob = target in _BINARY if target else declared.kind == "binary"
        return from_base64(value) if is_blob else value
    if isinstance(value, Decimal) or declared.kind == "number":
        if math.isinf(number := float(Decimal(value))):
            raise SqlError("unfit", "a number is too large for a double")
        return number
    return normalized(value, declared)


def _from_json(value: object, declared: ValueType) -> object:
    """SQLite does not check the column, so it can also hold text that is not JSON."""
    if isinstance(value, str):
        with suppress(MalformedJsonError):
            parsed = loads(value)
            return parsed if declared.kind == "mixed" or isinstance(parsed, str) else value
    return value
