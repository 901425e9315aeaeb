"""A connection to a private copy of an SQLite file, which follows the file's changes."""

import sqlite3
from collections.abc import Callable, Mapping
from pathlib import Path

from skillc.core.jsonvalue import Json
from skillc.runtime.db.connection import QueryResult, Settings, TypedQuery
from skillc.runtime.db.sqlite import SqliteConnection


class SqliteCopy(SqliteConnection):
    """Only reads. The copy is SQLite's own temporary file, which not even a crash leaves behind."""

    def __init__(self, url: str, path: Path, alter: Callable[[SqliteConnection], None]) -> None:
        """`alter` changes each new copy. Until `path` exists, the copy starts empty."""
        super().__init__(url, path.absolute(), timeout=5, create=False)
        self._alter = alter
        self._original: sqlite3.Connection | None = None
        self._version: int | None = None

    def begin(self, writes: bool, seconds: float | None = None, settings: Settings = None) -> None:
        self._follow()
        super().begin(writes, seconds, settings)

    def run(self, query: TypedQuery, values: Mapping[str, Json]) -> QueryResult:
        if not self.in_transaction:
            self._follow()
        return super().run(query, values)

    def close(self) -> None:
        if self._original:
            self._original.close()
        super().close()

    def _uri(self, create: bool) -> str:
        return ""

    def _follow(self) -> None:
        """Copies the file again if anything was committed to it since the last copy."""
        with self._statement():
            if self._original is None and self._path.exists():
                uri = f"{self._path.as_uri()}?mode=ro"
                self._original = sqlite3.connect(uri, uri=True, check_same_thread=False)
            original = self._original
            version = original.execute("PRAGMA data_version").fetchone()[0] if original else -1
            if version == self._version:
                return
            self._raw.set_authorizer(None)
            self._raw.execute("PRAGMA query_only = 0")
            if original:
                original.backup(self._raw)
        self._version = version  # `alter` begins a transaction, and so comes back here.
        try:
            self._alter(self)
        except BaseException:
            self.abort()  # Nothing may read a copy that is half altered.
            raise
        self._raw.set_authorizer(None)
        self.restrict(writes=False, portable=True)
