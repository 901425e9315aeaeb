"""Connections to either database, lent out one transaction at a time.

A connection whose state is in doubt is closed, which rolls it back, and is never lent again.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Protocol, TypeVar

from skillc.effects.port import DatabaseError, DatabaseUnavailable, QueryTimeout
from skillc.effects.queries import DeclaredQuery, Result
from skillc.jsonvalue import Json

T = TypeVar("T")


class Connection(Protocol):
    """Fails only with a DatabaseError."""

    async def begin(self, writes: bool) -> None: ...

    async def control(self, sql: str) -> None:
        """Runs one of skillc's own statements."""

    async def check(self, query: DeclaredQuery) -> None:
        """Prepares the query without running it."""

    async def execute(self, query: DeclaredQuery, values: dict[str, Json]) -> Result: ...

    async def aclose(self) -> None: ...


class Pool:
    def __init__(self, connect: Callable[[], Awaitable[Connection]], size: int) -> None:
        self._connect = connect
        self._slots = asyncio.Semaphore(size)
        self._idle: list[Connection] = []
        self._closing: set[asyncio.Task[None]] = set()
        self._is_closed = False

    async def begin(self, writes: bool) -> "Transaction":
        while not self._is_closed:
            await self._slots.acquire()
            was_idle = bool(self._idle)
            try:
                connection = self._idle.pop() if was_idle else await self._connect()
            except BaseException:
                self._slots.release()
                raise
            transaction = Transaction(self, connection)
            try:
                await transaction.run(connection.begin(writes), fatal=DatabaseError)
            except DatabaseUnavailable:
                # An idle connection may date from before a restart, and nothing was sent yet.
                if was_idle:
                    continue
                raise
            return transaction
        raise DatabaseUnavailable("the skill's database is closed")

    def take_back(self, connection: Connection) -> None:
        if self._is_closed:
            self.discard(connection, None)
        else:
            self._idle.append(connection)
            self._slots.release()

    def discard(self, connection: Connection, running: asyncio.Task[Any] | None) -> None:
        """Does not wait, so a database that hangs cannot hold up a call's 504."""

        async def close() -> None:
            try:
                if running is not None:
                    running.cancel()
                    await asyncio.gather(running, return_exceptions=True)
                await connection.aclose()
            finally:
                self._slots.release()

        task = asyncio.create_task(close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)

    async def aclose(self) -> None:
        self._is_closed = True
        while self._idle:
            await self._idle.pop().aclose()
        await asyncio.gather(*self._closing, return_exceptions=True)


class Transaction:
    """One borrowed connection, from BEGIN to its end."""

    def __init__(self, pool: Pool, connection: Connection) -> None:
        self._pool = pool
        self.connection = connection
        self._running: asyncio.Task[Any] | None = None
        self.is_open = True

    async def run(
        self,
        work: Coroutine[Any, Any, T],
        fatal: type[DatabaseError] | tuple[type[DatabaseError], ...] = (
            DatabaseUnavailable,
            QueryTimeout,
        ),
    ) -> T:
        """A cancellation or a `fatal` error ends the transaction."""
        if not self.is_open:
            work.close()
            raise DatabaseError("the transaction was rolled back by an earlier failure")
        self._running = running = asyncio.create_task(work)
        try:
            return await asyncio.shield(running)
        except BaseException as error:
            if isinstance(error, fatal) or not isinstance(error, DatabaseError):
                self.abandon()
            raise

    async def control(self, sql: str) -> None:
        await self.run(self.connection.control(sql), fatal=DatabaseError)

    async def end(self, sql: str) -> None:
        await self.control(sql)
        if self.is_open:
            self.is_open = False
            self._pool.take_back(self.connection)

    def abandon(self) -> None:
        if self.is_open:
            self.is_open = False
            self._pool.discard(self.connection, self._running)
