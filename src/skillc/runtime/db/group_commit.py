"""Lets single writes that wait for SQLite's one writer share a transaction and a disk sync.

A group succeeds as a whole or leaves no trace. In that case each write runs again by itself, and
so gets its own result or error.
"""

import asyncio
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from skillc.runtime.db.connection import Connection
from skillc.runtime.db.pool import ConnectionPool, Work
from skillc.runtime.db.sqlite import SqliteConnection


@dataclass
class GroupedWrite:
    work: Work[Any]
    committed: asyncio.Future[bool]
    """False if nothing was written. Cancelling it withdraws the write."""
    result: Any = None
    is_withdrawn: bool = False

    @property
    def is_wanted(self) -> bool:
        return not (self.is_withdrawn or self.committed.cancelled())


class GroupCommit:
    def __init__(self, pool: ConnectionPool) -> None:
        self._pool = pool
        self._waiting: list[GroupedWrite] = []
        self._tasks: set[asyncio.Task[None]] = set()

    def join(self, work: Work[Any]) -> GroupedWrite | None:
        """Adds the write to the waiting group. Returns None if the writer is free."""
        if not self._waiting:
            if not self._pool.is_exhausted:
                return None
            self._tasks.add(task := asyncio.create_task(self._commit(self._waiting)))
            task.add_done_callback(self._tasks.discard)
        self._waiting.append(write := GroupedWrite(work, asyncio.Future()))
        return write

    async def _commit(self, group: list[GroupedWrite]) -> None:
        try:
            try:
                lease = await self._pool.acquire()
            finally:
                self._waiting = []
            wanted = [write for write in group if write.is_wanted]
            results = await lease.run(partial(_run_together, wanted))
        except Exception as error:  # noqa: BLE001 - it is raised where each write is awaited
            # A commit that failed may still have reached the disk, so nothing may run again.
            for write in group:
                if not write.committed.done():
                    write.committed.set_exception(error)
            return
        lease.release()
        for write, result in zip(wanted, results, strict=False):
            write.result = result
            if not write.committed.done():
                write.committed.set_result(True)
        for write in group:
            if not write.committed.done():
                write.committed.set_result(False)


def _run_together(group: list[GroupedWrite], connection: Connection) -> list[Any]:
    return cast(SqliteConnection, connection).commit_together(
        [write.work for write in group], lambda: all(write.is_wanted for write in group)
    )
