"""Rate limits and idempotency keys for a server that has no registry."""

import threading
import time
from collections import deque
from dataclasses import dataclass, replace

from skillc.core.contract.model import IDEMPOTENCY_HOURS, RateLimit
from skillc.runtime.audit.store import HASH_LENGTH, KeyUse

_SWEEP_SECONDS = 60


@dataclass
class _Held:
    use: KeyUse
    running_until: float
    expires: float
    wrote: bool = False
    answer: bytes | None = None

    def is_free(self, now: float) -> bool:
        is_abandoned = self.running_until <= now and not self.wrote and self.answer is None
        return is_abandoned or self.expires <= now

    def holder(self, now: float) -> KeyUse:
        return replace(self.use, is_running=self.running_until > now, answer=self.answer)


class MemoryStore:
    def __init__(self) -> None:
        self._buckets: dict[str, deque[float]] = {}
        """For each limit, the times at which its recent calls stop counting against it."""
        self._keys: dict[str, dict[str, _Held]] = {}
        """The idempotency keys in use, by their hash and then by their numbered name."""
        self._sweep_due = 0.0
        self._mutex = threading.Lock()

    async def take(self, bucket: str, limit: RateLimit) -> float:
        with self._mutex:
            now = self._sweep()
            ends = self._buckets.setdefault(bucket, deque())
            while ends and ends[0] <= now:
                ends.popleft()
            if len(ends) >= limit.calls:
                return ends[-limit.calls] - now
            ends.append(now + limit.seconds)
            return 0

    async def claim(self, use: KeyUse, seconds: float) -> KeyUse:
        with self._mutex:
            now = self._sweep()
            related = self._keys.setdefault(use.key_hash[:HASH_LENGTH], {})
            held = related.get(use.key_hash)
            if held and not held.is_free(now):
                return held.holder(now)
            related[use.key_hash] = _Held(use, now + seconds, now + IDEMPOTENCY_HOURS * 3600)
            return use

    async def holders(self, prefix: str) -> list[KeyUse]:
        with self._mutex:
            now, related = time.monotonic(), self._keys.get(prefix, {}).values()
            return [held.holder(now) for held in related if not held.is_free(now)]

    async def mark_written(self, use: KeyUse) -> bool:
        with self._mutex:
            if held := self._held_by(use):
                held.wrote = True
            return held is not None

    async def finish(self, use: KeyUse, answer: bytes | None) -> None:
        with self._mutex:
            if held := self._held_by(use):
                held.answer, held.running_until = answer, time.monotonic()

    async def release(self, use: KeyUse) -> None:
        with self._mutex:
            if self._held_by(use):
                del self._keys[use.key_hash[:HASH_LENGTH]][use.key_hash]

    def _held_by(self, use: KeyUse) -> _Held | None:
        held = self._keys.get(use.key_hash[:HASH_LENGTH], {}).get(use.key_hash)
        return held if held and held.use.call_id == use.call_id else None

    def _sweep(self) -> float:
        """Drops what has expired, if that is due. Returns the time."""
        now = time.monotonic()
        if now >= self._sweep_due:
            self._sweep_due = now + _SWEEP_SECONDS
            self._buckets = {name: ends for name, ends in self._buckets.items() if ends[-1] > now}
            self._keys = {
                prefix: related
                for prefix, related in self._keys.items()
                if any(held.expires > now for held in related.values())
            }
        return now
