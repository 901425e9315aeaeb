"""The calls that wait for a version's workers, and whose turn it is."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from skillc.wire.problems import Problem

T = TypeVar("T")
Waiter: TypeAlias = asyncio.Future[Any]
Owner: TypeAlias = str | None
"""A user's id, or None for calls from other skills. Those go first and are never refused: their
callers may have written already, and have a deadline."""


class Place(NamedTuple, Generic[T]):
    waiter: Waiter
    deadline: float
    start: Callable[[T], bool]
    """Gives the call to a worker. False if that one cannot take it."""


class FairQueue(Generic[T]):
    """The user with the fewest running calls goes next. A full queue drops from the longest line.

    The last eighth of the `limit` workers is for users who have none.
    """

    def __init__(self, limit: int) -> None:
        self._limit, self._shared = limit, limit - limit // 8
        self.running = self.waiting = 0
        self._running: dict[Owner, int] = {}
        self._lines: dict[Owner, deque[Place[T]]] = {}

    def may_start(self, owner: Owner) -> bool:
        return self.running < self._shared or owner is None or owner not in self._running

    def start(self, owner: Owner) -> None:
        self.running += 1
        self._running[owner] = self._running.get(owner, 0) + 1

    def end(self, owner: Owner) -> None:
        self.running -= 1
        if count := self._running.pop(owner) - 1:
            self._running[owner] = count

    def join(self, owner: Owner, place: Place[T]) -> None:
        """Either `start` gets a worker, or the waiter gets a Problem, perhaps at once."""
        if owner not in self._lines:
            self._lines[owner] = deque()
        self._lines[owner].append(place)
        self.waiting += 1
        if owner is not None and self.running + self.waiting > 2 * self._limit:
            users = (owner, *(user for user in self._lines if user is not None))
            heaviest = max(
                users, key=lambda user: len(self._lines[user]) + self._running.get(user, 0)
            )
            self._refuse(heaviest, self._lines[heaviest][-1].waiter, _BUSY)

    def put_back(self, owner: Owner, place: Place[T]) -> None:
        """For a call that a worker has returned. It is its owner's next."""
        self._lines.setdefault(owner, deque()).appendleft(place)
        self.waiting += 1

    def leave(self, owner: Owner, waiter: Waiter) -> None:
        line = self._lines.get(owner, deque())
        for place in line:
            if place.waiter is waiter:
                line.remove(place)
                self.waiting -= 1
                if not line:
                    del self._lines[owner]
                return

    def hand_over(self, worker: T) -> bool:
        """Gives the next call to the worker. False if none may start, or the worker declines."""
        while lines := self._lines:
            if len(lines) == 1:
                [owner] = lines
            elif None in lines:
                owner = None
            else:
                owner = min(lines, key=lambda user: self._running.get(user, 0))
            if not self.may_start(owner):
                break
            waiter, _, start = lines[owner][0]
            is_wanted = not waiter.done()
            if is_wanted and not start(worker):
                break
            (line := lines.pop(owner)).popleft()
            self.waiting -= 1
            if line:
                lines[owner] = line  # Among equals, it is now the last.
            if is_wanted:
                self.start(owner)
                return True
        return False

    def count_newcomers(self) -> int:
        """The waiting calls from other skills, and the waiting users who have no running call."""
        users = self._lines.keys() - self._running.keys() - {None}
        return len(users) + len(self._lines.get(None, ()))

    def count_startable(self) -> int:
        return max(self.count_newcomers(), min(self.waiting, self._shared - self.running))

    def refuse_due(self, now: float, reason: str = "") -> None:
        for owner, line in list(self._lines.items()):
            for waiter in [waiter for waiter, deadline, _ in line if deadline <= now]:
                self._refuse(owner, waiter, reason or _BUSY)

    def _refuse(self, owner: Owner, waiter: Waiter, reason: str) -> None:
        self.leave(owner, waiter)
        if not waiter.done():
            waiter.set_exception(Problem("unavailable", reason))


_BUSY = "Every worker of this version is busy."
