"""The base class of `ctx.db`."""

import base64
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from functools import lru_cache
from typing import Any, TypeVar, get_args

from skillc.core.jsonvalue import ABSENT, Json
from skillc.runtime.effects.port import DatabaseError, Effects
from skillc.runtime.handlers.transactions import TransactionLock
from skillc.runtime.models.base import Fields
from skillc.runtime.models.members import members_of
from skillc.runtime.models.plain import to_plain
from skillc.runtime.models.typed import reader_for

_Row = TypeVar("_Row", bound=Fields)


class BaseDatabase:
    def __init__(self, effects: Effects) -> None:
        self._transactions = TransactionLock(effects)

    def transaction(self) -> AbstractAsyncContextManager[None]:
        """Commits when the block ends, and rolls back when it raises."""
        return self._transactions.transaction()

    def _base64(self, value: object) -> object:
        """An effect's message is JSON, so bytes travel as Base64."""
        if isinstance(value, bytes | bytearray | memoryview):
            return base64.b64encode(value).decode()
        return list(map(self._base64, value)) if isinstance(value, list | tuple) else value

    async def _count(self, name: str, params: Mapping[str, object]) -> int:
        return int(await self._query(name, params))

    async def _one(self, name: str, row: type[_Row], params: Mapping[str, object]) -> _Row | None:
        found: _Row | None = _row_reader(row)(await self._query(name, params))
        return found

    async def _many(self, name: str, row: type[_Row], params: Mapping[str, object]) -> list[_Row]:
        return list(map(_row_reader(row), await self._query(name, params)))

    async def _query(self, name: str, params: Mapping[str, object]) -> Any:
        given = {key: to_plain(value) for key, value in params.items() if value is not ABSENT}
        return await self._transactions.query(name, given)


@lru_cache(maxsize=4096)
def _row_reader(row: type[Fields]) -> Callable[[Json], Any]:
    read = reader_for(row)
    binary = [member.wire_name for member in members_of(row) if _holds_bytes(member.annotation)]

    # In the model that `row` names, a null leaves out an optional field that cannot be null.
    optional = {one.wire_name for one in members_of(row) if not (one.required or one.sends_none)}

    def read_row(values: Json) -> Any:
        if values is None:
            return None
        given = {
            name: one for name, one in values.items() if one is not None or name not in optional
        }
        return read(given | {name: _from_base64(values[name]) for name in binary})

    return read_row if binary or optional else read


def _holds_bytes(annotation: Any) -> bool:
    return annotation is bytes or any(map(_holds_bytes, get_args(annotation)))


def _from_base64(value: Json) -> object:
    if isinstance(value, list):
        return list(map(_from_base64, value))
    try:
        return None if value is None else base64.b64decode(value, validate=True)
    except ValueError:
        raise DatabaseError("a column with format: binary holds text that is not Base64") from None
