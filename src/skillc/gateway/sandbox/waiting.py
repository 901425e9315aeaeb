"""The queue of calls that wait for one version's workers."""

import asyncio
from typing import Generic, TypeAlias, TypeVar

from skillc.core.wire.problems import Problem

T = TypeVar("T")
Owner: TypeAlias = str | None
"""A user's id, or None for calls from other skills. Those go first and are never shed: their
callers may have written already, and have a deadline."""

_BUSY = "Every worker of this version is busy."


class FairQueue(Generic[T]):
    """Gives a free worker to the user with the fewest running calls.

    The last eighth of the `limit` workers is kept for users who have no running call. Beyond twice
    `limit` calls, the user with the most calls loses their newest one.
    """

    def __init__(self, limit: int) -> None:
        self._limit, self._unreserved = limit, limit - limit // 8
        self.running = self.waiting = 0
        self._running: dict[Owner, int] = {}
        self._waiters: dict[Owner, dict[asyncio.Future[T], float]] = {}
        """Each owner's waiting calls with their deadlines, oldest first."""

    def join(self, owner: Owner, deadline: float) -> asyncio.Future[T]:
        """Returns a future that gets a worker or a Problem. Call `end` after using the worker."""
        waiter: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiters.setdefault(owner, {})[waiter] = deadline
        self.waiting += 1
        if owner is not None and self.running + self.waiting > 2 * self._limit:
            users = (owner, *(user for user in self._waiters if user is not None))
            heaviest = max(users, key=lambda user: len(self._waiters[user]) + self._count(user))
            self._refuse(heaviest, next(reversed(self._waiters[heaviest])), _BUSY)
        return waiter

    def leave(self, owner: Owner, waiter: asyncio.Future[T]) -> None:
        if waiter in (waiters := self._waiters.get(owner, {})):
            del waiters[waiter]
            self.waiting -= 1
            if not waiters:
                del self._waiters[owner]

    def hand_over(self, worker: T) -> bool:
        """Gives the worker to the next call. Returns False if no call may start."""
        while self._waiters:
            owner = None if None in self._waiters else min(self._waiters, key=self._count)
            if owner is not None and self._count(owner) and self.running >= self._unreserved:
                break
            # Moving the owner to the end lets users with equal counts take turns.
            waiters = self._waiters[owner] = self._waiters.pop(owner)
            self.leave(owner, waiter := next(iter(waiters)))
            if not waiter.cancelled():
                waiter.set_result(worker)
                self.running += 1
                self._running[owner] = self._count(owner) + 1
                return True
        return False

    def end(self, owner: Owner) -> None:
        self.running -= 1
        if count := self._running.pop(owner) - 1:
            self._running[owner] = count

    def count_newcomers(self) -> int:
        """Counts the waiting users who have no running call, and the calls from other skills."""
        users = self._waiters.keys() - self._running.keys() - {None}
        return len(users) + len(self._waiters.get(None, ()))

    def count_startable(self) -> int:
        """Counts the waiting calls that could start if there were workers for them."""
        return max(self.count_newcomers(), min(self.waiting, self._unreserved - self.running))

    def refuse_due(self, now: float, reason: str = _BUSY) -> None:
        """Refuses the calls whose deadline is not after `now`."""
        for owner, waiters in list(self._waiters.items()):
            for waiter in [waiter for waiter, deadline in waiters.items() if deadline <= now]:
                self._refuse(owner, waiter, reason)

    def _count(self, owner: Owner) -> int:
        return self._running.get(owner, 0)

    def _refuse(self, owner: Owner, waiter: asyncio.Future[T], reason: str) -> None:
        self.leave(owner, waiter)
        if not waiter.cancelled():
            waiter.set_exception(Problem("unavailable", reason))
