"""Limits the calls that a gateway has at once, and shares them fairly among skills and users."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from skillc.core.wire.problems import Problem

_CALM_SECONDS = 1


class Admission:
    """Counts the slots that running calls hold, and decides whether a new call gets one.

    The more slots a skill or a user holds, the more it must leave free. So a flood is refused while
    others still find room, and competing floods get equal shares.
    """

    def __init__(self, size: int) -> None:
        self.size = self._free = size
        self._by_skill: dict[str, int] = {}
        self._by_user: dict[str, int] = {}
        self._refused_at = -math.inf

    @property
    def is_calm(self) -> bool:
        """Whether half of the slots are free, and no call was refused in the last second."""
        return 2 * self._free >= self.size and time.monotonic() > self._refused_at + _CALM_SECONDS

    def admits(self, skill_id: str, user_id: str) -> bool:
        must_stay_free = self._by_skill.get(skill_id, 0) / 8 + self._by_user.get(user_id, 0) / 4
        if self._free > must_stay_free:
            return True
        self._refused_at = time.monotonic()
        return False

    def take(self, skill_id: str, user_id: str) -> None:
        self._free -= 1
        self._by_skill[skill_id] = self._by_skill.get(skill_id, 0) + 1
        self._by_user[user_id] = self._by_user.get(user_id, 0) + 1

    def release(self, skill_id: str, user_id: str) -> None:
        self._free += 1
        if held := self._by_skill.pop(skill_id) - 1:
            self._by_skill[skill_id] = held
        if held := self._by_user.pop(user_id) - 1:
            self._by_user[user_id] = held

    @contextmanager
    def holding(self, skill_id: str, user_id: str) -> Iterator[None]:
        """Holds a slot during the block, even if none is free. The request is admitted already."""
        self.take(skill_id, user_id)
        try:
            yield
        finally:
            self.release(skill_id, user_id)


def no_slot() -> Problem:
    return Problem("unavailable", "The skill or the caller has its share of the gateway's calls.")
