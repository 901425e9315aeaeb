"""Writes and reads a query's values by the types that SQLite's tables declare.

SQLite gives no type for a parameter, so it is that of the column which the parameter is stored in
or compared with.
"""

import math
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from skillc.contract.values import ValueType
from skillc.db.connection import SqlError, TypedQuery
from skillc.db.values import from_base64, normalized
from skillc.jsonvalue import Json, MalformedJsonError, dumps, loads
from skillc.sql import Placeholder

_BINARY = ("BLOB", "BYTEA")
_JSON = ("JSON", "JSONB")
_COMPARISON = frozenset({"=", "<", ">", "!", "(", "in", "is", "not", "distinct", "coalesce"})
_AFTER_INSERTED_ROWS = frozenset({"from", "where", "conflict", "returning"})


class TypedSql:
    def __init__(self, raw: sqlite3.Connection, query: TypedQuery) -> None:
        self._types = query.types
        self._words = [word.strip('"') for word in query.statement.words]
        self._tables = _tables_named(raw, self._words)
        self._columns = dict(pair for table in self._tables.values() for pair in table.items())
        solid = (part for part in query.statement.parts if part != " ")
        self._slots = [
            (part, self._target(index))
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

    def _target(self, index: int) -> str | None:
        names = self._columns_near(index)
        return next((self._columns[name] for name in names if name in self._columns), None)

    def _columns_near(self, index: int) -> Iterator[str]:
        """The words that may name the column of the parameter at this index, the surest first."""
        words = self._words
        yield from self._inserted_column(index)
        if words[index - 1] in _COMPARISON:
            yield next((word for word in reversed(words[:index]) if word not in _COMPARISON), "")
        if words[index + 1 : index + 2] == ["="]:
            is_qualified = words[index + 3 : index + 4] == ["."]
            yield from words[index + (4 if is_qualified else 2) :][:1]
        yield words[index].removeprefix(":")

    def _inserted_column(self, index: int) -> list[str]:
        words = self._words[:index]
        words = words[words.index("into") + 1 :] if "into" in words else []
        start = next((at for at, word in enumerate(words) if word in ("values", "select")), None)
        if not start:
            return []
        head = words[:start]
        names = head[head.index("(") + 1 :: 2] if "(" in head else self._tables.get(head[0], ())
        depth, position = int(words[start] == "select"), 0
        for word in words[start:]:
            if depth <= 1 and word in _AFTER_INSERTED_ROWS:
                return []
            depth += (word == "(") - (word == ")")
            position = position + (word == "," and depth == 1) if depth else 0
        return list(names)[position : position + 1]

    def _source(self, name: str) -> str | None:
        """The type of the table's column that a result column repeats."""
        triples = zip(self._words, self._words[1:], self._words[2:], strict=False)
        aliased = (column for column, word, alias in triples if (word, alias) == ("as", name))
        return self._columns.get(next(aliased, name))


def _tables_named(raw: sqlite3.Connection, words: list[str]) -> dict[str, dict[str, str]]:
    """The columns and their types, for each table or view whose name is among the words."""
    listed = raw.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")
    columns = "SELECT lower(name), upper(type) FROM pragma_table_info(?)"
    return {
        name.lower(): dict(map(tuple, raw.execute(columns, [name])))
        for (name,) in listed.fetchall()
        if name.lower() in words
    }


def _bound(value: Json, declared: ValueType, target: str | None) -> object:
    if value is None:
        return None
    is_flag = declared.kind == "boolean"  # It is read back from 1 and 0.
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
