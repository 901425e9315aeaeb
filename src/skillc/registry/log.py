"""Writes the log in groups: the records that arrive during one commit share the next.

One thread does the writing, so any number of event loops, one after another or at once, may
use the same log.
"""

import asyncio
import threading
from contextlib import suppress
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, cast

from skillc.audit.records import Action, CallRecord
from skillc.errors import SkillcError
from skillc.formats.registry import storable_json
from skillc.jsonvalue import dumps
from skillc.registry.connection import (
    MAX_VERSION,
    Connection,
    RegistryUnavailable,
    timestamp,
)
from skillc.registry.line import ReconnectingConnection

__all__ = ["open_log"]

if TYPE_CHECKING:
    from skillc.registry.postgres import PostgresConnection

COLUMNS = (
    *("call_id", "time", "user_id", "skill_id", "version", "code_hash", "operation"),
    *("status", "duration_ms", "read_only", "input", "output", "error", "actions"),
)
JSON_COLUMNS = COLUMNS[-4:]

_ACTION_FIELDS = tuple(each.name for each in fields(Action))
_IDLE_SECONDS = 30


def open_log(url: str, *, seconds: float = 5) -> "DatabaseLog":
    """Connects at the first write. A write that takes longer than `seconds` fails."""
    return DatabaseLog(url, seconds)


@dataclass
class _Batch:
    records: dict[str, str] = field(default_factory=dict)
    waiters: dict[asyncio.AbstractEventLoop, "_Waiters"] = field(default_factory=dict)


@dataclass
class _Waiters:
    deadline: asyncio.TimerHandle
    futures: list[asyncio.Future[None]] = field(default_factory=list)

    def deduplicate(self, failure: str | None) -> None:
        self.deadline.cancel()
        for future in self.futures:
            if not future.done():
                if failure is None:
                    future.set_result(None)
                else:
                    future.set_exception(RegistryUnavailable(failure))


class DatabaseLog:
    def __init__(self, url: str, seconds: float) -> None:
        self._seconds = seconds
        self._line = ReconnectingConnection(url, timeout=seconds * 0.8)
        self._changed = threading.Condition()
        self._next = _Batch()
        self._writing: _Batch | None = None
        self._writer: threading.Thread | None = None
        self._closing = False
        self._ended: dict[str, list[str]] = {}
        """The JSON of each running call's first actions, as far as they have ended."""

    async def write(self, record: CallRecord) -> None:
        """Returns once the record is durable, or raises RegistryUnavailable."""
        text = _as_json(record, self._actions(record))
        loop = asyncio.get_running_loop()
        committed: asyncio.Future[None] = loop.create_future()
        with self._changed:
            batch = self._next
            batch.records[record.call_id] = text
            if loop not in batch.waiters:
                deadline = loop.call_later(self._seconds, self._give_up, batch)
                batch.waiters[loop] = _Waiters(deadline)
                self._wake_writer()
            batch.waiters[loop].futures.append(committed)
        await committed

    async def aclose(self) -> None:
        """Finishes what is waiting and disconnects. A later write connects again."""
        with self._changed:
            writer, self._closing = self._writer, True
            self._changed.notify()
        if writer:
            await asyncio.to_thread(writer.join, 2 * self._seconds)

    def _actions(self, record: CallRecord) -> list[str]:
        """A call is logged before each of its writes, so ended actions are encoded only once."""
        ended = self._ended.pop(record.call_id, [])
        later = record.actions[len(ended) :]
        texts = ended + [dumps({name: getattr(a, name) for name in _ACTION_FIELDS}) for a in later]
        if record.status is None:
            count = sum(1 for _ in takewhile(lambda each: each.duration_ms is not None, later))
            self._ended[record.call_id] = texts[: len(ended) + count]
        return texts

    def _wake_writer(self) -> None:
        if self._writer is None:
            self._closing = False
            self._writer = threading.Thread(target=self._work, name="skillc-log", daemon=True)
            self._writer.start()
        self._changed.notify()

    def _give_up(self, batch: _Batch) -> None:
        with self._changed:
            if batch is self._next:
                self._next = _Batch()
            elif batch is self._writing:
                self._line.abort()
            else:
                return
        _tell(batch, f"the log took more than {self._seconds:g} s to write")

    def _work(self) -> None:
        while batch := self._take():
            failure = None
            try:
                self._line.run(partial(_upsert, records=f"[{','.join(batch.records.values())}]"))
            except Exception as error:  # noqa: BLE001 - every waiter must hear of any failure.
                failure = str(error) if isinstance(error, SkillcError) else type(error).__name__
            _tell(batch, failure)

    def _take(self) -> _Batch | None:
        """None ends the thread, so a log that nobody closes holds nothing for long."""
        with self._changed:
            self._writing = None
            self._changed.wait_for(lambda: self._next.records or self._closing, _IDLE_SECONDS)
            if self._next.records:
                self._writing, self._next = self._next, _Batch()
            else:
                self._line.close()
                self._writer = None
            return self._writing


def _tell(batch: _Batch, failure: str | None) -> None:
    for loop, waiters in batch.waiters.items():
        with suppress(RuntimeError):  # That loop has closed.
            loop.call_soon_threadsafe(waiters.deduplicate, failure)


def _as_json(record: CallRecord, actions: list[str]) -> str:
    """Taken at once, because the call goes on changing its record."""
    row = {name: getattr(record, name) for name in COLUMNS if name != "actions"}
    row["time"] = timestamp(datetime.fromtimestamp(record.time, UTC))
    # These can come from a refused call's URL, and must not fail the records beside them.
    if record.skill_id:
        row["skill_id"] = record.skill_id[:200]
    if record.version is not None and abs(record.version) > MAX_VERSION:
        row["version"] = None
    return storable_json(f'{dumps(row)[:-1]},"actions":[{",".join(actions)}]}}')


def _upsert(connection: Connection, records: str) -> None:
    if connection.dialect == "sqlite":
        connection.rows(_SQLITE_UPSERT, records)
    else:
        cast("PostgresConnection", connection).write_in_time(_POSTGRES_UPSERT, records)


def _statement(selection: str) -> str:
    updates = ", ".join(f"{name} = excluded.{name}" for name in (*COLUMNS[1:], "logged_at"))
    return (
        f"INSERT INTO skillc_calls ({', '.join(COLUMNS)}) SELECT {selection} "
        f"ON CONFLICT (call_id) DO UPDATE SET {updates}"
    )


def _sqlite_column(name: str) -> str:
    value = f"json_extract(value, '$.{name}')"
    return f"nullif(json_quote({value}), 'null')" if name in JSON_COLUMNS else value


_POSTGRES_UPSERT = _statement(
    f"{', '.join(COLUMNS)} FROM jsonb_populate_recordset(NULL::skillc_calls, ?)"
)
_SQLITE_UPSERT = _statement(
    f"{', '.join(map(_sqlite_column, COLUMNS))} FROM json_each(?) WHERE true"
)
