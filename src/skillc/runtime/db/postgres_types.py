"""Writes and reads a query's values by the types that PostgreSQL gives for them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import time
from decimal import Decimal
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap, Loader, Transformer
from psycopg.postgres import types as built_in
from psycopg.pq import Format
from psycopg.types import TypeInfo
from psycopg.types.string import TextLoader

from skillc.core.contract.values import ValueType
from skillc.core.jsonvalue import Json, dumps
from skillc.runtime.db.connection import Row
from skillc.runtime.db.values import from_base64, in_utc, normalized

# Whatever the server's defaults are, a transaction reads and writes values in these forms. With
# extra_float_digits = 0, which Supabase sets, doubles would be rounded to 15 digits.
VALUE_SETTINGS = (
    "SET LOCAL extra_float_digits = 3; SET LOCAL TIME ZONE 'UTC'; "
    "SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres"
)

_NUMBERS = ("int2", "int4", "int8", "oid", "float4", "float8", "numeric")
_JSON = ("json", "jsonb")
# psycopg reads these without loss. Other types are read as text.
_READ_BY_DRIVER = frozenset({*_NUMBERS, *_JSON, "bool", "bytea", "record"})
_INTERVAL = re.compile(
    r"(?:(\S+) years? ?)?(?:(\S+) mons? ?)?(?:(\S+) days? ?)?(?:([-+]?)(\d+):(\d+):([\d.]+))?"
)
_TYPE = """
SELECT typname, typbasetype, typdelim, typelem, typoutput = 'array_out'::regproc AS is_array
FROM pg_catalog.pg_type WHERE oid = $1
"""


@dataclass(frozen=True)
class SqlType:
    """A PostgreSQL type. A domain is represented by the type that it is based on."""

    oid: int
    name: str
    item: "SqlType | None" = None
    """The type of the items, if this is an array."""
    delimiter: str = ","

    @property
    def is_json(self) -> bool:
        return self.name in _JSON


def bound(value: Json, declared: ValueType, target: SqlType) -> str | None:
    """The text from which PostgreSQL reads the value as a `target`."""
    if value is None:
        return None
    if target.is_json:
        return dumps(value)
    if target.item and isinstance(value, list):
        return _array_literal(value, declared.item, target.item)
    value = normalized(value, declared)
    if not isinstance(value, str):
        return dumps(int(value) if isinstance(value, bool) and target.name in _NUMBERS else value)
    if target.name == "bytea" and declared.kind in ("base64", "binary"):
        return "\\x" + from_base64(value).hex()
    # A timestamp without a zone would drop the offset.
    return in_utc(value) if target.name == "timestamp" else value


def _array_literal(values: list[Json], declared: ValueType, target: SqlType) -> str:
    def element(value: Json) -> str:
        if isinstance(value, list) and not (target.is_json or target.item):
            return _array_literal(value, declared.item, target)
        text = bound(value, declared, target)
        if text is None:
            return "NULL"
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'

    return "{" + target.delimiter.join(map(element, values)) + "}"


class SqlTypes:
    """The types of one connection's database. Creating it changes how the connection reads."""

    def __init__(self, raw: psycopg.Connection[Row]) -> None:
        self._raw = raw
        self._known: dict[int, SqlType] = {}
        self._array_loaders: dict[int, Callable[[Buffer], Any]] = {}
        for info in built_in:
            if info.name not in _READ_BY_DRIVER:
                raw.adapters.register_loader(info.oid, _LOADERS.get(info.name, TextLoader))

    def __getitem__(self, oid: int) -> SqlType:
        if oid not in self._known:
            self._known[oid] = self._find(oid)
        return self._known[oid]

    def parse_custom_arrays(self, oids: Sequence[int], rows: list[list[Any]]) -> None:
        """psycopg gives an array of an enum or a domain as text, since it does not know the type.

        A migration can replace such a type at any time, so it is looked up from the result.
        """
        for index, oid in enumerate(oids):
            if built_in.get(oid) is None and (item := self[oid].item):
                load = self._array_loader(oid, item)
                for row in rows:
                    row[index] = None if row[index] is None else load(row[index].encode())

    def _array_loader(self, oid: int, item: SqlType) -> Callable[[Buffer], Any]:
        if oid not in self._array_loaders:
            adapters = AdaptersMap(self._raw.adapters)
            TypeInfo(item.name, item.oid, oid, delimiter=item.delimiter).register(adapters)
            self._array_loaders[oid] = Transformer(adapters).get_loader(oid, Format.TEXT).load
        return self._array_loaders[oid]

    def _find(self, oid: int) -> SqlType:
        if info := built_in.get(oid):
            scalar = SqlType(info.oid, info.name, delimiter=info.delimiter)
            return scalar if oid == info.oid else SqlType(oid, f"_{info.name}", scalar)
        (row,) = self._raw.execute(_TYPE, [oid]).fetchall()
        if row["typbasetype"]:
            return self[row["typbasetype"]]
        item = self[row["typelem"]] if row["is_array"] else None
        return SqlType(oid, row["typname"], item, row["typdelim"])


class _InstantLoader(Loader):
    def load(self, data: Buffer) -> str:
        return in_utc(str(data, "utf-8"))


class _TimeLoader(Loader):
    def load(self, data: Buffer) -> str:
        text = str(data, "utf-8")
        return text if text.startswith("24") else time.fromisoformat(text).isoformat()


class _IntervalLoader(Loader):
    """Gives an ISO 8601 duration. Months, days and seconds stay apart, as PostgreSQL keeps them."""

    def load(self, data: Buffer) -> str:
        text = str(data, "utf-8")
        if not (found := _INTERVAL.fullmatch(text)):
            return text  # The interval is infinite.
        years, months, days, sign, hours, minutes, seconds = found.groups("0")
        calendar = {"M": int(years) * 12 + int(months), "D": int(days)}
        date = "".join(f"{count}{unit}" for unit, count in calendar.items() if count)
        clock = (int(hours) * 60 + int(minutes)) * 60 + Decimal(seconds)
        return f"P{date}" + (f"T{-clock if sign == '-' else clock:f}S" if clock or not date else "")


_LOADERS: dict[str, type[Loader]] = {
    **dict.fromkeys(("timestamp", "timestamptz"), _InstantLoader),
    **dict.fromkeys(("time", "timetz"), _TimeLoader),
    "interval": _IntervalLoader,
}
