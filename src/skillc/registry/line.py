"""A connection that a long-running process keeps, and opens again after a failure."""

from collections.abc import Callable
from typing import TypeVar

from skillc.registry.connection import Connection, ConnectionLost, RegistryUnavailable
from skillc.registry.location import connect

T = TypeVar("T")


class ReconnectingConnection:
    """For one thread at a time, apart from `abort`."""

    def __init__(self, url: str, timeout: float) -> None:
        self._url, self._timeout = url, timeout
        self._connection: Connection | None = None
        self._aborted = False

    def run(self, work: Callable[[Connection], T]) -> T:
        """`work` must be safe to repeat: a kept connection may date from before a restart."""
        self._aborted = False
        was_open = self._connection is not None
        try:
            return self._attempt(work)
        except ConnectionLost:
            if self._aborted or not was_open:
                raise
        return self._attempt(work)

    def abort(self) -> None:
        self._aborted = True
        if connection := self._connection:
            connection.abort()

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _attempt(self, work: Callable[[Connection], T]) -> T:
        if self._connection is None:
            self._connection = connect(self._url, timeout=self._timeout)
        if self._aborted:
            raise RegistryUnavailable("the registry did not answer in time")
        try:
            return work(self._connection)
        except RegistryUnavailable:
            self.close()
            raise
