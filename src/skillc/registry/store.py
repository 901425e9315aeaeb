"""Keeps rate limits and idempotency keys in the registry, by the database's clock.

No lock is held between statements, so a frozen server holds up no other. Like the log, the store
may be used from any number of event loops.
"""

import asyncio
import math
import threading
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import TypeVar

from skillc.core.contract.model import IDEMPOTENCY_HOURS, RateLimit
from skillc.registry.connection import Registry, RegistryUnavailable, timestamp
from skillc.registry.location import connection_thread
from skillc.runtime.audit.store import KeyUse
from skillc.runtime.db import is_postgres
from skillc.runtime.db.connection import Connection, Row
from skillc.runtime.db.pool import ConnectionThread

T = TypeVar("T")

_POSTGRES_CONNECTIONS = 3
_ROWS_PER_INSERT = 100
_ROWS_PER_DELETE = 2000
_SWEEP_SECONDS = 60
_HELD = "WHERE key_hash = ? AND call_id = ?"


@dataclass
class _WaitingCalls:
    """The calls for one bucket that arrived before their job started."""

    size: int = 0
    job: Future[tuple[int, float]] = field(init=False)


class DatabaseStore:
    def __init__(
        self, url: str, seconds: float, log_thread: ConnectionThread | None = None
    ) -> None:
        self._seconds, self._log_thread = seconds, log_thread
        self._threads = [
            connection_thread(url, timeout=seconds * 0.8, close_when_idle=True)
            for _ in range(_POSTGRES_CONNECTIONS if is_postgres(url) else 1)
        ]
        self._sweeper = connection_thread(url, close_when_idle=True)
        self._sweep_due = -math.inf
        self._mutex = threading.Lock()
        self._batches: dict[tuple[str, RateLimit], _WaitingCalls] = {}
        self._full_until: dict[tuple[str, RateLimit], float] = {}

    async def take(self, bucket: str, limit: RateLimit) -> float:
        key, thread = (bucket, limit), self._thread_for(bucket)
        if (wait := self._full_until.get(key, 0) - time.monotonic()) > 0:
            return wait
        with self._mutex:
            batch = self._batches.get(key)
            if batch is None or batch.job.done():
                batch = self._batches[key] = _WaitingCalls()
                batch.job = thread.submit(partial(self._admit, key, batch))
            position, batch.size = batch.size, batch.size + 1
        admitted, wait = await self._result(thread, batch.job)
        return 0 if position < admitted else wait

    async def claim(self, use: KeyUse, seconds: float) -> KeyUse:
        return await self._run(use, lambda db: _claim(db, use, seconds))

    async def holders(self, prefix: str) -> list[KeyUse]:
        thread = self._thread_for(prefix)
        last = f"{prefix}z"  # Letters sort after digits.
        job = thread.submit(lambda raw: _holders(Registry(raw), prefix, last))
        return await self._result(thread, job)

    async def mark_written(self, use: KeyUse) -> bool:
        """Notes a write on the log's reserved connection, since the call may hold row locks."""

        def update(connection: Connection) -> bool:
            db = Registry(connection)
            sql = f"UPDATE skillc_idempotency SET wrote = true {_HELD} RETURNING call_id"
            rows = db.rows(sql, use.key_hash, use.call_id)
            db.commit_kept()
            return bool(rows)

        thread = self._log_thread or self._thread_for(use.key_hash)
        return await self._result(thread, thread.submit(update))

    async def finish(self, use: KeyUse, answer: bytes | None) -> None:
        def update(db: Registry) -> list[Row]:
            # The time is moved back a little, since storing it may round it up.
            changes = f"answer = ?, running_until = {_time(db, -1)}"
            sql = f"UPDATE skillc_idempotency SET {changes} {_HELD}"
            return db.rows(sql, answer, use.key_hash, use.call_id)

        await self._run(use, update)

    async def release(self, use: KeyUse) -> None:
        sql = f"DELETE FROM skillc_idempotency {_HELD}"
        await self._run(use, lambda db: db.rows(sql, use.key_hash, use.call_id))

    @asynccontextmanager
    async def sweeping(self) -> AsyncIterator[None]:
        """Deletes expired rows also while the store is not used."""

        async def repeat() -> None:
            while True:
                self._sweep_if_due()
                await asyncio.sleep(1)

        task = asyncio.create_task(repeat())
        try:
            yield
        finally:
            task.cancel()

    async def aclose(self) -> None:
        self._sweeper.abort()
        await asyncio.gather(*(thread.aclose() for thread in self._threads))

    def _thread_for(self, name: str) -> ConnectionThread:
        self._sweep_if_due()
        return self._threads[hash(name) % len(self._threads)]

    async def _run(self, use: KeyUse, work: Callable[[Registry], T]) -> T:
        thread = self._thread_for(use.key_hash)
        return await self._result(thread, thread.submit(lambda raw: work(Registry(raw))))

    async def _result(self, thread: ConnectionThread, job: Future[T]) -> T:
        """Several calls can wait for one job, so a call that is cancelled leaves it running."""
        result = asyncio.wrap_future(job)
        result.add_done_callback(lambda done: done.cancelled() or done.exception())
        await asyncio.wait([result], timeout=self._seconds)
        if result.cancelled() or not result.done():
            thread.abort(job)
            raise RegistryUnavailable(f"the registry did not answer within {self._seconds:g} s")
        return result.result()

    def _admit(
        self, key: tuple[str, RateLimit], batch: _WaitingCalls, connection: Connection
    ) -> tuple[int, float]:
        with self._mutex:
            if self._batches.get(key) is batch:
                del self._batches[key]
        started = time.monotonic()
        admitted, wait = _count_calls(Registry(connection), *key, batch.size)
        if wait:
            with self._mutex:
                self._full_until[key] = started + wait
        return admitted, wait

    def _sweep_if_due(self) -> None:
        """Deletes expired rows when that is due. After a failure, the next sweep deletes them."""
        if (now := time.monotonic()) < self._sweep_due:
            return
        self._sweep_due = now + _SWEEP_SECONDS
        with self._mutex:
            self._full_until = {key: end for key, end in self._full_until.items() if end > now}
        self._sweeper.submit(_delete_expired)
        self._sweeper.disconnect()


def _time(db: Registry, seconds: float = 0) -> str:
    """SQL for the time that lies `seconds` from now."""
    if db.connection.dialect == "postgres":
        return f"(now() + interval '{seconds:.3f} seconds')"
    return f"strftime('%Y-%m-%dT%H:%M:%fZ', 'now', '{seconds:.3f} seconds')"


def _count_calls(db: Registry, bucket: str, limit: RateLimit, wanted: int) -> tuple[int, float]:
    """Returns how many calls are admitted, and the seconds that the others must wait.

    Call number n is admitted once call n - `limit.calls` has expired. The primary key settles
    which of two servers gets a number.
    """
    admitted = 0
    while count := min(wanted - admitted, limit.calls, _ROWS_PER_INSERT):
        [row] = db.rows(
            f"SELECT latest, {_time(db)} AS now, number, expires_at FROM "
            "(SELECT coalesce(max(number), 0) AS latest FROM skillc_rate_limits WHERE bucket = ?) "
            "AS state LEFT JOIN skillc_rate_limits ON bucket = ? "
            f"AND number > latest - ? AND number <= latest - ? AND expires_at > {_time(db)} "
            "ORDER BY number LIMIT 1",
            *(bucket, bucket, limit.calls, limit.calls - count),
        )
        now, first = datetime.fromisoformat(row["now"]), row["latest"] + 1
        if row["number"] is not None:
            count = row["number"] + limit.calls - first
        if not count:
            wait = datetime.fromisoformat(row["expires_at"]) - now
            return admitted, max(wait.total_seconds(), 0.001)
        end = timestamp(now + timedelta(seconds=limit.seconds))
        inserted = db.rows(
            "INSERT INTO skillc_rate_limits (bucket, number, expires_at) "
            f"VALUES {', '.join(['(?, ?, ?)'] * count)} ON CONFLICT DO NOTHING RETURNING number",
            *(value for number in range(first, first + count) for value in (bucket, number, end)),
        )
        admitted += len(inserted)
    return admitted, 0


def _claim(db: Registry, use: KeyUse, seconds: float) -> KeyUse:
    now = _time(db)
    insert = f"""
        INSERT INTO skillc_idempotency AS held
            (key_hash, request_hash, call_id, running_until, expires_at)
        VALUES (?, ?, ?, {_time(db, seconds)}, {_time(db, IDEMPOTENCY_HOURS * 3600)})
        ON CONFLICT (key_hash) DO UPDATE SET
            request_hash = excluded.request_hash, call_id = excluded.call_id, wrote = false,
            running_until = excluded.running_until, expires_at = excluded.expires_at, answer = NULL
        WHERE held.expires_at <= {now}
            OR (held.running_until <= {now} AND NOT held.wrote AND held.answer IS NULL)
        RETURNING call_id
    """
    # The holder may free the key, or overrun, between the two statements.
    while not db.rows(insert, use.key_hash, use.request_hash, use.call_id):
        if holders := _holders(db, use.key_hash, use.key_hash):
            return holders[0]
    return use


def _holders(db: Registry, first: str, last: str) -> list[KeyUse]:
    now = _time(db)
    select = f"""
        SELECT key_hash, request_hash, call_id, running_until > {now} AS runs, answer
        FROM skillc_idempotency WHERE key_hash BETWEEN ? AND ? AND expires_at > {now}
            AND (running_until > {now} OR wrote OR answer IS NOT NULL)
    """
    return [
        KeyUse(
            row["key_hash"], row["request_hash"], row["call_id"], bool(row["runs"]), row["answer"]
        )
        for row in db.rows(select, first, last)
    ]


def _delete_expired(connection: Connection) -> None:
    db = Registry(connection)
    expired = f"expires_at <= {_time(db)}"
    for table, key in (
        ("skillc_idempotency", "key_hash"),
        ("skillc_rate_limits", "bucket, number"),
    ):
        while db.rows(f"SELECT 1 FROM {table} WHERE {expired} LIMIT 1"):
            db.rows(
                f"DELETE FROM {table} WHERE {expired} AND ({key}) IN "
                f"(SELECT {key} FROM {table} WHERE {expired} LIMIT {_ROWS_PER_DELETE})"
            )
            time.sleep(0.02)  # SQLite's waiting writers only poll for the lock.
