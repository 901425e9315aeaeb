"""Accounts for every refusal in the log, at a cost that does not grow with a flood."""

import asyncio
import time
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from operator import attrgetter

from skillc.core.errors import SkillcError
from skillc.registry.log import DatabaseLog
from skillc.runtime.audit.records import CallRecord
from skillc.runtime.pipeline.calls import new_call_id

_REFUSALS = frozenset(
    (
        "unauthenticated",
        "forbidden",
        "not_found",
        "method_not_allowed",
        "rate_limited",
        "unavailable",
    )
)
_SINGLE_PER_SECOND = 100
_PACED_PER_SECOND = 250
_MAX_HOLD_SECONDS = 4
_GATHER_SECONDS = 0.1
_RETRY_SECONDS = 1
_owner = attrgetter(
    "user_id", "key_id", "client_id", "skill_id", "version", "operation", "read_only"
)


@dataclass
class _Group:
    first: CallRecord
    count: int = 0
    written: asyncio.Task[None] = field(init=False)


class RefusalCountingLog:
    """In a flood, like refusals share one record and its call id.

    They are also answered at a steady pace. A connection sends nothing while it waits, so this
    slows down clients that ignore `Retry-After`, whose refusals would crowd out the real work.
    """

    def __init__(self, log: DatabaseLog) -> None:
        self._log = log
        self.reserve, self.stored_subject_key = log.reserve, log.stored_subject_key
        self.is_failing = False
        """Whether the last write failed."""
        self._second = self._in_second = self._unlogged = 0
        self._paced_until = self._flood_until = 0.0
        self._seen: set[Hashable] = set()
        self._groups: dict[Hashable, _Group] = {}
        self._retrying: asyncio.Task[None] | None = None

    async def write(self, record: CallRecord) -> None:
        try:
            if record.error and (key := self._flood_key(record)):
                await self._write_together(key, record)
            else:
                await self._log.write(record)
        except SkillcError:
            self.is_failing = True
            self._unlogged += record.status is not None
            if self._retrying is None or self._retrying.done():
                self._retrying = asyncio.create_task(self._log_the_unlogged())
            raise
        self.is_failing = False

    async def aclose(self) -> None:
        if self._retrying:
            self._retrying.cancel()

    def _flood_key(self, record: CallRecord) -> Hashable:
        """What a refusal has in common with its like. None if it gets a record of its own."""
        if record.actions or record.parent_call_id or record.error["code"] not in _REFUSALS:
            return None
        now, key = time.monotonic(), (_owner(record), repr(record.error))
        if int(now) != self._second:
            self._second, self._in_second = int(now), 0
            self._seen.clear()
        self._in_second += 1
        is_flood = self._in_second > _SINGLE_PER_SECOND or now < self._flood_until
        if key in self._groups or (is_flood and key in self._seen):
            return key
        self._seen.add(key)
        return None

    async def _write_together(self, key: Hashable, record: CallRecord) -> None:
        now = time.monotonic()
        hold = min(max(self._paced_until - now, 0) + 1 / _PACED_PER_SECOND, _MAX_HOLD_SECONDS)
        self._paced_until = now + hold
        if (group := self._groups.get(key)) is None:
            group = self._groups[key] = _Group(record)
            group.written = asyncio.create_task(self._write_group(key, max(hold, _GATHER_SECONDS)))
        else:
            self._flood_until = now + hold + _GATHER_SECONDS
        group.count += 1
        await asyncio.shield(group.written)
        record.call_id = group.first.call_id
        # Answers that leave together take less CPU than the same number one by one.
        due = (now + hold) // _GATHER_SECONDS * _GATHER_SECONDS
        await asyncio.sleep(due - time.monotonic())

    async def _write_group(self, key: Hashable, seconds: float) -> None:
        await asyncio.sleep(seconds)
        group = self._groups.pop(key)
        record = group.first
        if group.count > 1:
            record = replace(
                record,
                call_count=group.count,
                input=None,
                subjects=(),
                trace_id=None,
                traceparent=None,
            )
        await self._log.write(record)

    async def _log_the_unlogged(self) -> None:
        """Also finds out that the log is back, since a gateway that is not ready gets no calls."""
        error = {"code": "unavailable", "detail": "The log could not be written."}
        since = time.time()
        while self._unlogged:
            await asyncio.sleep(_RETRY_SECONDS)
            count = self._unlogged
            record = CallRecord(new_call_id(), since, status=503, duration_ms=0, error=error)
            record.call_count = count if count > 1 else None
            try:
                await self._log.write(record)
            except SkillcError:
                continue
            self._unlogged -= count
            self.is_failing = False
