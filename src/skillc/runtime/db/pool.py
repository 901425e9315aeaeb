"""Uses blocking connections from async code. Each connection has a thread of its own.

A job is a function of a connection, so several statements cost one switch of threads. If a job
raises or is aborted, its connection is closed, which rolls back whatever was in doubt.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from skillc.runtime.db.connection import Connection, SqlError

T = TypeVar("T")
Work = Callable[[Connection], T]

_IDLE_SECONDS = 30
_POOL_IDLE_SECONDS = 10


class ConnectionThread:
    """Runs jobs in order on one connection, which it opens when needed. Thread-safe.

    A kept connection may date from before a restart of the server. If the first statement of a job
    finds it lost, outside a transaction, the job runs again on a new one. So that statement must
    be safe to repeat.
    """

    def __init__(
        self,
        connect: Callable[[], Connection],
        *,
        close_when_idle: bool = False,
        idle_seconds: float | None = None,
    ) -> None:
        self._connect = connect
        self._close_when_idle, self._idle_seconds = close_when_idle, idle_seconds
        self._queue: SimpleQueue[tuple[Future[Any], Work[Any] | None]] = SimpleQueue()
        self._mutex = threading.Lock()
        self._has_thread = False
        self._connection: Connection | None = None
        self._unfinished: set[Future[Any]] = set()
        self._is_aborted = False
        """Whether the running job was aborted."""

    def submit(self, work: Work[T], job: Future[T] | None = None) -> Future[T]:
        """Queues the work. Pass `job` if the future is needed before the work is submitted."""
        return self._enqueue(work, job or Future())

    async def run(self, work: Work[T]) -> T:
        """Runs the work. Cancelling this aborts the job, and does not wait for the database."""
        job = self.submit(work)
        try:
            return await asyncio.wrap_future(job)
        except asyncio.CancelledError:
            self.abort(job)
            raise

    def abort(self, job: Future[Any] | None = None) -> None:
        """Stops one job, or all that were submitted so far. Does not block."""
        with self._mutex:
            jobs = list(self._unfinished) if job is None else [job]
        for target in jobs:
            if target.cancel():
                continue
            with self._mutex:
                if target in self._unfinished:  # It could not be cancelled, so it is running.
                    self._is_aborted = True
                    if self._connection:
                        self._connection.abort()

    def disconnect(self) -> Future[None]:
        """Closes the connection after the jobs submitted so far. A later job opens a new one."""
        return self._enqueue(None, Future())

    async def aclose(self) -> None:
        await asyncio.wrap_future(self.disconnect())

    def _enqueue(self, work: Work[T] | None, job: Future[T]) -> Future[T]:
        with self._mutex:
            if not self._has_thread:
                threading.Thread(target=self._serve, name="skillc-db", daemon=True).start()
                self._has_thread = True
            if work is not None:
                self._unfinished.add(job)
            self._queue.put((job, work))
        return job

    def _serve(self) -> None:
        """The thread's loop. It ends when idle or disconnected, and the next job starts another."""
        while True:
            try:
                job, work = self._queue.get(timeout=self._idle_seconds or _IDLE_SECONDS)
            except Empty:
                if self._close_when_idle and not self._in_transaction:
                    self._close()
            else:
                if work is not None:
                    self._perform(job, work)
                    del job, work  # They may hold a call's data.
                    continue
                self._close()
                if job.set_running_or_notify_cancel():
                    job.set_result(None)
            with self._mutex:
                if self._queue.empty():
                    self._has_thread = False
                    return

    def _perform(self, job: Future[T], work: Work[T]) -> None:
        if not job.set_running_or_notify_cancel():
            self._finish(job)
            return
        try:
            result = self._with_reconnect(work)
        except BaseException as error:  # noqa: BLE001 - it is raised where the job is awaited
            self._close()
            self._finish(job)
            job.set_exception(error)
        else:
            self._finish(job)
            job.set_result(result)

    def _finish(self, job: Future[Any]) -> None:
        with self._mutex:
            self._unfinished.discard(job)
            was_aborted, self._is_aborted = self._is_aborted, False
        if was_aborted:
            self._close()

    def _with_reconnect(self, work: Work[T]) -> T:
        if kept := self._connection:
            completed, may_repeat = kept.completed, not kept.in_transaction
            try:
                return work(kept)
            except Exception:
                was_stale = kept.is_lost and kept.completed == completed
                if self._is_aborted or not (may_repeat and was_stale):
                    raise
            self._close()
        connection = self._connect()
        with self._mutex:
            self._connection = connection
            if self._is_aborted:
                connection.abort()
        return work(connection)

    @property
    def _in_transaction(self) -> bool:
        return self._connection is not None and self._connection.in_transaction

    def _close(self) -> None:
        with self._mutex:
            connection, self._connection = self._connection, None
        if connection:
            connection.close()


class ConnectionPool:
    """Lends out up to `size` connections, first come first served, within one event loop.

    The one used last is lent first, so that those which a burst opened become idle and close.
    """

    def __init__(self, connect: Callable[[], Connection], size: int) -> None:
        self._connect = connect
        self._slots = asyncio.Semaphore(size)
        self._idle: list[ConnectionThread] = []
        self._closing: set[asyncio.Task[None]] = set()
        self._is_closed = False

    @property
    def is_exhausted(self) -> bool:
        return self._slots.locked()

    async def acquire(self) -> "Lease":
        if self._is_closed:
            raise SqlError("connect", "the database is closed")
        await self._slots.acquire()
        if self._idle:
            return Lease(self, self._idle.pop())
        return Lease(
            self,
            ConnectionThread(self._connect, close_when_idle=True, idle_seconds=_POOL_IDLE_SECONDS),
        )

    def release(self, thread: ConnectionThread) -> None:
        if self._is_closed:
            self.discard(thread)
        else:
            self._idle.append(thread)
            self._slots.release()

    def discard(self, thread: ConnectionThread) -> None:
        """Closes in the background, so a database that hangs cannot hold up a call's 504."""
        thread.abort()
        thread.disconnect()  # The event loop may end before the task below starts.
        task = asyncio.create_task(thread.aclose())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)
        task.add_done_callback(lambda _: self._slots.release())

    async def aclose(self) -> None:
        self._is_closed = True
        while self._idle:
            await self._idle.pop().aclose()
        await asyncio.gather(*self._closing, return_exceptions=True)


class Lease:
    """One borrowed connection. A job that raises or is cancelled ends the lease."""

    def __init__(self, pool: ConnectionPool, thread: ConnectionThread) -> None:
        self._pool, self._thread = pool, thread
        self.is_open = True

    async def run(self, work: Work[T]) -> T:
        assert self.is_open
        try:
            return await self._thread.run(work)
        except BaseException:
            self.discard()
            raise

    def release(self) -> None:
        """Returns the connection to the pool. Its transaction must have ended."""
        if self.is_open:
            self.is_open = False
            self._pool.release(self._thread)

    def discard(self) -> None:
        """Closes the connection, which rolls back its transaction."""
        if self.is_open:
            self.is_open = False
            self._pool.discard(self._thread)
