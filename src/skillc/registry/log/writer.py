"""Writes the log in batches: records that arrive together, or during a commit, share one.

One thread does the writing, so any number of event loops, one after another or at once, may
use the same log.
"""

import asyncio
import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from skillc.core.errors import SkillcError
from skillc.registry.connection import Registry, RegistryUnavailable
from skillc.registry.location import connection_thread
from skillc.registry.log.appender import Appender
from skillc.registry.log.subjects import stored_key
from skillc.registry.store import DatabaseStore
from skillc.runtime.audit.records import CallRecord
from skillc.runtime.db import is_postgres
from skillc.runtime.db.connection import Connection

if TYPE_CHECKING:
    from skillc.registry.signing.ssh import SigningKey

__all__ = ["open_log"]

KEY_VARIABLE = "SKILLC_LOG_KEY"
_GATHER_SECONDS = 0.025
_MANY_CALLS = 8
_FEW_ACTIONS = 4
_FEW_LINKS = 10
_LINKS_PER_COMMIT = 1000


def open_log(url: str, *, seconds: float = 5) -> "DatabaseLog":
    """Connects at the first write. A write that takes longer than `seconds` fails.

    With `SKILLC_LOG_KEY` in the environment, each commit is signed.
    """
    return DatabaseLog(url, seconds, _signing_key(os.environ.get(KEY_VARIABLE, "").strip()))


def _signing_key(setting: str) -> "SigningKey | None":
    """The setting is the key itself, or the path of its file."""
    if not setting:
        return None
    from skillc.registry.signing.ssh import SigningKey

    try:
        text = f"{setting}\n".encode() if "PRIVATE KEY" in setting else Path(setting).read_bytes()
    except OSError as error:  # The setting may be a damaged key, so it is not quoted.
        raise SkillcError(f"cannot read the file in {KEY_VARIABLE}: {error.strerror}") from None
    return SigningKey(text, KEY_VARIABLE)


@dataclass
class _Batch:
    records: dict[str, tuple[CallRecord, bool]] = field(default_factory=dict)
    """Each record and whether its call has ended, by call id. The thread encodes them."""
    links: list[tuple[CallRecord, Sequence[str]]] = field(default_factory=list)
    link_count: int = 0
    """The number of links that were added together with their record."""
    waiters: dict[asyncio.AbstractEventLoop, list[asyncio.Future[None]]] = field(
        default_factory=dict
    )
    job: Future[None] = field(default_factory=Future)
    is_due: bool = False
    """Whether an event loop is about to submit it."""
    is_submitted: bool = False


class DatabaseLog:
    def __init__(self, url: str, seconds: float, key: "SigningKey | None" = None) -> None:
        self._seconds = seconds
        # A log that nobody closes must not hold its connection for ever.
        self._thread = connection_thread(url, timeout=seconds * 0.8, close_when_idle=True)
        self.store = DatabaseStore(url, seconds, self._thread)
        """A router with this log keeps its rate limits and idempotency keys here."""
        self.stored_subject_key = partial(stored_key, url, create=True)
        self._mutex = threading.Lock()
        self._batch: _Batch | None = None
        """The batch that takes new records, until its write starts."""
        self._appender = Appender(key)
        self._may_be_pooled = is_postgres(url)
        self._reserving: set[str] = set()
        """The running calls that have called `reserve`."""
        self._is_reserved = False
        self._submitted_at = self._failed_at = -math.inf
        self._linked: dict[str, int] = {}
        """How many links of each running call have joined a batch."""
        self._turns = WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Lock]()
        self.count_running: Callable[[CallRecord], int] = lambda _: 0
        """Counts the running calls of the record's skill, to decide whether a commit waits."""

    async def write(self, record: CallRecord) -> None:
        """Returns once the record is durable, or raises RegistryUnavailable."""
        has_ended = record.status is not None
        writing = self._write(record, has_ended)
        # The end of a call is logged also if the call is cancelled while its links are written.
        await (asyncio.shield(writing) if has_ended and self._has_many_links(record) else writing)

    async def reserve(self, call_id: str) -> None:
        """Behind a pooler, makes the log keep a server connection until this call has ended.

        A call that holds a row lock waits for the log. Calls that wait for that lock could
        otherwise take every server connection, and the log would wait for them.
        """
        if not self._may_be_pooled:
            return
        with self._mutex:
            self._reserving.add(call_id)
            if self._is_reserved:
                return
            _, reserved = self._join_batch()
        await reserved

    async def aclose(self) -> None:
        """Finishes the pending writes and disconnects. A later write connects again."""
        if batch := self._batch:
            self._submit(batch)
        with suppress(TimeoutError):
            closing = asyncio.gather(self._thread.aclose(), self.store.aclose())
            await asyncio.wait_for(closing, 2 * self._seconds)

    async def _write(self, record: CallRecord, has_ended: bool) -> None:
        call_id = record.call_id
        try:
            while self._has_many_links(record):
                await self._write_links_ahead(record)
            with self._mutex:
                batch, committed = self._join_batch(self._records_to_wait_for(record))
                batch.records[call_id] = record, has_ended
                batch.link_count += self._add_links(batch, record)
                if has_ended:
                    self._reserving.discard(call_id)
            await committed
        except BaseException:
            # The latest links may not be stored, and a link that is stored twice does no harm.
            self._linked[call_id] = max(self._linked.get(call_id, 0) - _LINKS_PER_COMMIT, 0)
            raise
        finally:
            if has_ended:
                self._linked.pop(call_id, None)
                self._reserving.discard(call_id)
                self._appender.forget(call_id)

    def _has_many_links(self, record: CallRecord) -> bool:
        """Whether its new links would make a commit slow for the other records in it."""
        new, batch = len(record.subjects) - self._linked.get(record.call_id, 0), self._batch
        return new > _FEW_LINKS and new + (batch.link_count if batch else 0) > _LINKS_PER_COMMIT

    async def _write_links_ahead(self, record: CallRecord) -> None:
        """Calls with many links take turns, each adding some of them to one commit."""
        arrived = time.monotonic()
        async with self._turns.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            if self._failed_at > arrived:  # Otherwise each would wait for a timeout of its own.
                raise RegistryUnavailable("the log failed while this call waited for its turn")
            with self._mutex:
                batch, committed = self._join_batch()
                self._add_links(batch, record)
            await committed

    def _add_links(self, batch: _Batch, record: CallRecord) -> int:
        """Adds the record's next links, and returns their number. The caller holds the mutex."""
        start = self._linked.get(record.call_id, 0)
        if subjects := record.subjects[start : start + _LINKS_PER_COMMIT]:
            batch.links.append((record, subjects))
            self._linked[record.call_id] = start + len(subjects)
        return len(subjects)

    def _records_to_wait_for(self, record: CallRecord) -> int:
        """How many records a commit waits for: 0 if the call may hold locks or writes often."""
        actions = record.actions
        if record.status is None and (
            len(actions) > _FEW_ACTIONS or any(action.kind == "transaction" for action in actions)
        ):
            return 0
        running = self.count_running(record)
        return running * 2 // 3 if running >= _MANY_CALLS else 0

    def _join_batch(self, wanted: int = 0) -> tuple[_Batch, asyncio.Future[None]]:
        """The open batch, and a future for its commit. The caller holds the mutex.

        Shortly after the last commit, the next one waits a moment until it has `wanted` records.
        """
        loop, batch = asyncio.get_running_loop(), self._batch
        if batch is None or batch.job.done():
            batch = self._batch = _Batch()
        # Each event loop schedules the batch, since another loop may stop before it submits it.
        if is_new := loop not in batch.waiters:
            batch.waiters[loop] = self._watch(batch.job, loop)
        delay = self._submitted_at + _GATHER_SECONDS - time.monotonic()
        if (len(batch.records) >= wanted or delay <= 0) and (is_new or not batch.is_due):
            batch.is_due = True
            loop.call_soon(self._submit, batch)
        elif is_new:
            loop.call_later(delay, self._submit, batch)
        batch.waiters[loop].append(committed := loop.create_future())
        return batch, committed

    def _submit(self, batch: _Batch) -> None:
        with self._mutex:
            if not batch.is_submitted:
                batch.is_submitted, self._submitted_at = True, time.monotonic()
                self._thread.submit(partial(self._flush, batch), batch.job)

    def _flush(self, batch: _Batch, connection: Connection) -> None:
        with self._mutex:
            if self._batch is batch:
                self._batch = None
            connection.keeps_server = bool(self._reserving)
            self._is_reserved &= connection.keeps_server
        db = Registry(connection)
        try:
            if batch.records or batch.links:
                self._appender.append(db, batch.records, batch.links)
            else:
                db.commit_kept()
        except BaseException:
            self._is_reserved = False
            raise
        if connection.keeps_server:
            self._may_be_pooled = self._is_reserved = connection.is_pooled

    def _watch(
        self, job: Future[None], loop: asyncio.AbstractEventLoop
    ) -> list[asyncio.Future[None]]:
        """Returns a list for waiters, which wake when the job ends or times out."""
        waiters: list[asyncio.Future[None]] = []

        def wake(job: Future[None]) -> None:
            timer.cancel()
            if not job.done():
                self._give_up(job)
            if failure := self._failure(job):
                self._failed_at = time.monotonic()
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
