"""What servers share about recent calls, for rate limits and idempotency keys."""

from dataclasses import dataclass
from typing import Protocol

from skillc.core.contract.model import RateLimit

HASH_LENGTH = 64


@dataclass
class KeyUse:
    """The call that holds an idempotency key."""

    key_hash: str
    """A hash of the user's key. A number follows it for each further tenant that uses the key."""
    request_hash: str
    """A hash of the call's request and caller. The store does not interpret it."""
    call_id: str
    is_running: bool = True
    answer: bytes | None = None
    """The call's answer, encrypted."""


class CallStore(Protocol):
    """Each method raises SkillcError if the store cannot be used."""

    async def take(self, bucket: str, limit: RateLimit) -> float:
        """Counts a call and returns 0, or returns the seconds until one is allowed."""

    async def claim(self, use: KeyUse, seconds: float) -> KeyUse:
        """Gives a free key to the call, which may run for `seconds`. Returns the key's holder.

        A key is free once it has expired, or its call has overrun without a write.
        """

    async def holders(self, prefix: str) -> list[KeyUse]:
        """The holders of the keys that are the hash `prefix`, alone or followed by a number."""

    async def mark_written(self, use: KeyUse) -> bool:
        """Notes that the call is about to write. False if it no longer holds the key."""

    async def finish(self, use: KeyUse, answer: bytes | None) -> None:
        """Ends the call, which keeps the key."""

    async def release(self, use: KeyUse) -> None:
        """Ends the call and frees the key."""
