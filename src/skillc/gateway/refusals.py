"""Logs every refused call, at a cost that does not grow during a flood of them."""

import asyncio
import time
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from operator import attrgetter

from skillc.core.errors import SkillcError
from skillc.registry.log import DatabaseLog
from skillc.runtime.audit.records import CallRecord
from skillc.runtime.pipeline.calls import new_call_id

_REFUSAL_CODES = frozenset(
    (
        "unauthenticated",
        "forbidden",
        "not_found",
        "method_not_allowed",
        "rate_limited",
        "unavailable",
    )
)
_FLOOD_PER_SECOND = 100
"""More refusals than this are a flood."""
_ANSWERS_PER_SECOND = 250
"""The rate at which the refusals of a flood are answered."""
_MAX_HOLD_SECONDS = 4
_GATHER_SECONDS = 0.1
_RETRY_SECONDS = 1
_caller_and_target = attrgetter(
    "user_id", "key_id", "client_id", "skill_id", "version", "operation", "read_only"
)


@dataclass
class _Group:
    """Equal refusals that will be logged as one record."""

    first: CallRecord
    count: int = 0
    written: asyncio.Task[None] = field(init=False)


class RefusalCountingLog:
    """Wraps the log, so that equal refusals share one record and its call id during a flood.

    It also delays their answers. A connection sends nothing while it waits, so this slows down
    clients that ignore `Retry-After`, and leaves time for the calls that were admitted.
    """

    def __init__(self, log: DatabaseLog) -> None:
        self._log = log
        self.reserve, self.stored_subject_key = log.reserve, log.stored_subject_key
        self.is_failing = False
        """Whether the last write failed."""
        self._second = self._refusals_this_second = self._lost_calls = 0
        self._last_answer_due = self._flood_until = 0.0
        self._keys_this_second: set[Hashable] = set()
        self._groups: dict[Hashable, _Group] = {}
        self._retrying: asyncio.Task[None] | None = None

    async def write(self, record: CallRecord) -> None:
        try:
            if record.error and (key := self._group_key(record)):
                await self._join_group(key, record)
            else:
                await self._log.write(record)
        except SkillcError:
            self.is_failing = True
            self._lost_calls += record.status is not None
            if self._retrying is None or self._retrying.done():
                self._retrying = asyncio.create_task(self._record_lost_calls())
            raise
        self.is_failing = False

    async def aclose(self) -> None:
        if self._retrying:
            self._retrying.cancel()

    def _group_key(self, record: CallRecord) -> Hashable:
        """The key under which equal refusals share one record, or None for a separate record."""
        if record.actions or record.parent_call_id or record.error["code"] not in _REFUSAL_CODES:
            return None
        now, key = time.monotonic(), (_caller_and_target(record), repr(record.error))
        if int(now) != self._second:
            self._second, self._refusals_this_second = int(now), 0
            self._keys_this_second.clear()
        self._refusals_this_second += 1
        is_flood = self._refusals_this_second > _FLOOD_PER_SECOND or now < self._flood_until
        if key in self._groups or (is_flood and key in self._keys_this_second):
            return key
        self._keys_this_second.add(key)
        return None

    async def _join_group(self, key: Hashable, record: CallRecord) -> None:
        now = time.monotonic()
        hold = min(max(self._last_answer_due - now, 0) + 1 / _ANSWERS_PER_SECOND, _MAX_HOLD_SECONDS)
        self._last_answer_due = now + hold
        if (group := self._groups.get(key)) is None:
            group = self._groups[key] = _Group(record)
            group.written = asyncio.create_task(self._write_group(key, max(hold, _GATHER_SECONDS)))
        else:
            self._flood_until = now + hold + _GATHER_SECONDS
        group.count += 1
        await asyncio.shield(group.written)
        record.call_id = group.first.call_id
        # Rounding sends many answers at once, which takes less CPU than one at a time.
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

    async def _record_lost_calls(self) -> None:
        """Retries until it has logged how many calls were answered while the log was down.

        Its success makes the gateway ready again. An unready gateway has no other writes.
        """
        error = {"code": "unavailable", "detail": "The log could not be written."}
        since = time.time()
        while self._lost_calls:
            await asyncio.sleep(_RETRY_SECONDS)
            count = self._lost_calls
            record = CallRecord(new_call_id(), since, status=503, duration_ms=0, error=error)
            record.call_count = count if count > 1 else None
            try:
                await self._log.write(record)
            except SkillcError:
                continue
            self._lost_calls -= count
            self.is_failing = False
