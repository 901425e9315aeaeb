"""Writes the log in batches: the records that arrive during one commit share the next.

One thread does the writing, so any number of event loops, one after another or at once, may
use the same log.
"""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from functools import partial
from itertools import takewhile

from skillc.audit.records import Action, CallRecord
from skillc.db.connection import Connection
from skillc.errors import SkillcError
from skillc.formats.registry import storable_json
from skillc.jsonvalue import dumps
from skillc.registry.connection import MAX_VERSION, Registry, RegistryUnavailable, timestamp
from skillc.registry.location import connection_thread
from skillc.registry.store import DatabaseStore

__all__ = ["open_log"]

COLUMNS = (
    *("call_id", "time", "user_id", "skill_id", "version", "code_hash", "operation"),
    *("status", "duration_ms", "read_only"),
    *("key_id", "client_id", "trace_id", "traceparent", "replay_of"),
    *("input", "output", "error", "actions"),
)
JSON_COLUMNS = COLUMNS[-4:]

_ACTION_FIELDS = tuple(member.name for member in fields(Action))


def open_log(url: str, *, seconds: float = 5) -> "DatabaseLog":
    """Connects at the first write. A write that takes longer than `seconds` fails."""
    return DatabaseLog(url, seconds)


@dataclass
class _Batch:
    records: dict[str, str] = field(default_factory=dict)
    """The JSON of each record, by call id."""
    waiters: dict[asyncio.AbstractEventLoop, list[asyncio.Future[None]]] = field(
        default_factory=dict
    )
    job: Future[None] = field(init=False)


class DatabaseLog:
    def __init__(self, url: str, seconds: float) -> None:
        self.store = DatabaseStore(url, seconds)
        """A router with this log keeps its rate limits and idempotency keys here."""
        self._seconds = seconds
        # A log that nobody closes must not hold its connection for ever.
        self._thread = connection_thread(url, timeout=seconds * 0.8, close_when_idle=True)
        self._mutex = threading.Lock()
        self._batch: _Batch | None = None
        """The batch that takes new records, until its write starts."""
        self._ended: dict[str, list[str]] = {}
        """For each running call, the JSON of its actions up to the first that has not ended."""

    async def write(self, record: CallRecord) -> None:
        """Returns once the record is durable, or raises RegistryUnavailable."""
        text = _as_json(record, self._actions(record))
        loop = asyncio.get_running_loop()
        committed: asyncio.Future[None] = loop.create_future()
        with self._mutex:
            batch = self._batch
            if batch is None or batch.job.done():
                batch = self._batch = _Batch()
                batch.job = self._thread.submit(partial(self._flush, batch))
            batch.records[record.call_id] = text
            if loop not in batch.waiters:
                batch.waiters[loop] = self._watch(batch.job, loop)
            batch.waiters[loop].append(committed)
        await committed

    async def aclose(self) -> None:
        """Finishes the pending writes and disconnects. A later write connects again."""
        with suppress(TimeoutError):
            closing = asyncio.gather(self._thread.aclose(), self.store.aclose())
            await asyncio.wait_for(closing, 2 * self._seconds)

    def _actions(self, record: CallRecord) -> list[str]:
        """A call is logged before each of its writes, so ended actions are encoded only once."""
        ended = self._ended.pop(record.call_id, [])
        later = record.actions[len(ended) :]
        texts = ended + [
            dumps({name: getattr(action, name) for name in _ACTION_FIELDS}) for action in later
        ]
        if record.status is None:
            count = sum(1 for _ in takewhile(lambda action: action.duration_ms is not None, later))
            self._ended[record.call_id] = texts[: len(ended) + count]
        return texts

    def _flush(self, batch: _Batch, connection: Connection) -> None:
        with self._mutex:
            if self._batch is batch:
                self._batch = None
        records = f"[{','.join(batch.records.values())}]"
        Registry(connection).execute_with_timeout(_UPSERTS[connection.dialect], records)

    def _watch(
        self, job: Future[None], loop: asyncio.AbstractEventLoop
    ) -> list[asyncio.Future[None]]:
        """Returns a list for waiters, which wake when the job ends or times out."""
        waiters: list[asyncio.Future[None]] = []

        def wake(job: Future[None]) -> None:
            timer.cancel()
            if not job.done():
                self._give_up(job)
            failure = self._failure(job)
            for waiter in waiters:
                if waiter.done():
                    continue
                if failure is None:
                    waiter.set_result(None)
                else:
                    waiter.set_exception(RegistryUnavailable(failure))

        def wake_from_thread(job: Future[None]) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(wake, job)

        timer = loop.call_later(self._seconds, wake, job)
        job.add_done_callback(wake_from_thread)
        return waiters

    def _give_up(self, job: Future[None]) -> None:
        with self._mutex:
            if self._batch and self._batch.job is job:
                self._batch = None
        self._thread.abort(job)

    def _failure(self, job: Future[None]) -> str | None:
        if job.cancelled() or not job.done():
            return f"the log took more than {self._seconds:g} s to write"
        if (error := job.exception()) is None:
            return None
        return str(error) if isinstance(error, SkillcError) else type(error).__name__


def _as_json(record: CallRecord, actions: list[str]) -> str:
    """A snapshot of the record, which the call goes on changing."""
    row = {name: getattr(record, name) for name in COLUMNS if name != "actions"}
    row["time"] = timestamp(datetime.fromtimestamp(record.time, UTC))
    # These can come from a refused call's URL, and must not fail the rest of the batch.
    if record.skill_id:
        row["skill_id"] = record.skill_id[:200]
    if record.version is not None and abs(record.version) > MAX_VERSION:
        row["version"] = None
    return storable_json(f'{dumps(row)[:-1]},"actions":[{",".join(actions)}]}}')


def _upsert(selection: str) -> str:
    updates = ", ".join(f"{name} = excluded.{name}" for name in (*COLUMNS[1:], "logged_at"))
    return (
        f"INSERT INTO skillc_calls ({', '.join(COLUMNS)}) SELECT {selection} "
        f"ON CONFLICT (call_id) DO UPDATE SET {updates}"
    )


def _sqlite_column(name: str) -> str:
    value = f"json_extract(value, '$.{name}')"
    return f"nullif(json_quote({value}), 'null')" if name in JSON_COLUMNS else value


_UPSERTS = {
    "postgres": _upsert(
        f"{', '.join(COLUMNS)} FROM jsonb_populate_recordset(NULL::skillc_calls, ?)"
    ),
    "sqlite": _upsert(f"{', '.join(map(_sqlite_column, COLUMNS))} FROM json_each(?) WHERE true"),
}
