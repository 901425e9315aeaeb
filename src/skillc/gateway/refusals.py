"""Accounts for every refusal in the log, at a cost that does not grow with a flood."""

import asyncio
import time
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from operator import attrgetter

from skillc.audit.records import CallRecord
from skillc.errors import SkillcError
from skillc.registry.log import DatabaseLog
from skillc.runtime.calls import new_call_id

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
_GROUPED_PER_SECOND = 500
_MAX_HOLD_SECONDS = 2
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

    Their answers wait for that record, and the more of them there are, the longer. A connection
    sends nothing while it waits, so this also slows down clients that ignore `Retry-After`.
    """

    def __init__(self, log: DatabaseLog) -> None:
        self._log = log
        self.reserve = log.reserve
        self.is_failing = False
        """Whether the last write failed."""
        self._second = self._in_second = self._waiting = self._unlogged = 0
        self._seen: set[Hashable] = set()
        self._groups: dict[Hashable, _Group] = {}
        self._retrying: asyncio.Task[None] | None = None

    async def write(self, record: CallRecord) -> None:
        try:
            if record.error and (group := self._group_for(record)):
                await asyncio.shield(group.written)
                record.call_id = group.first.call_id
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

    def _group_for(self, record: CallRecord) -> _Group | None:
        if record.actions or record.parent_call_id or record.error["code"] not in _REFUSALS:
            return None
        if (second := int(time.monotonic())) != self._second:
            self._second, self._in_second = second, 0
            self._seen.clear()
        self._in_second += 1
        key = _owner(record), repr(record.error)
        if key not in self._groups:
            if self._in_second <= _SINGLE_PER_SECOND or key not in self._seen:
                self._seen.add(key)
                return None
            self._groups[key] = _Group(record)
            self._groups[key].written = asyncio.create_task(self._write_group(key))
        self._groups[key].count += 1
        self._waiting += 1
        return self._groups[key]

    async def _write_group(self, key: Hashable) -> None:
        waited = 0.0
        while waited < (hold := min(self._waiting / _GROUPED_PER_SECOND, _MAX_HOLD_SECONDS)):
            await asyncio.sleep(hold - waited)
            waited = hold
        group = self._groups.pop(key)
        self._waiting -= group.count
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
