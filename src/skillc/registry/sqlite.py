"""A connection to the embedded registry."""

import sqlite3
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from skillc.effects.write_ahead import use_write_ahead_log
from skillc.errors import RefusedError
from skillc.formats.registry import storable
from skillc.registry.connection import Connection, RegistryUnavailable, Row


class SqliteConnection(Connection):
    dialect = "sqlite"

    def __init__(self, path: Path, timeout: float) -> None:
        self.place = str(path)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._raw = sqlite3.connect(
                path, timeout=timeout, isolation_level=None, check_same_thread=False
            )
            try:
                use_write_ahead_log(self._raw, timeout)
                self._raw.execute("PRAGMA synchronous = FULL")
            except sqlite3.Error:
                self._raw.close()
                raise
        except (OSError, sqlite3.Error) as error:
            raise RegistryUnavailable(f"cannot open the registry in {path}: {error}") from None
        self._raw.row_factory = sqlite3.Row

    def rows(self, sql: str, *values: object) -> list[Row]:
        bound = [storable(each) if isinstance(each, str) else each for each in values]
        try:
            return [dict(row) for row in self._raw.execute(sql, bound)]
        except sqlite3.Error as error:
            if str(error).startswith("skillc: "):
                raise RefusedError(str(error).removeprefix("skillc: ")) from None
            raise RegistryUnavailable(f"the registry in {self.place}: {error}") from None

    def script(self, sql: str) -> None:
        # `executescript` would commit the open transaction first.
        statement = ""
        for line in sql.splitlines(keepends=True):
            statement += line
            if sqlite3.complete_statement(statement):
                self.rows(statement)
                statement = ""

    def has_table(self, name: str) -> bool:
        return bool(self.rows("SELECT 1 FROM sqlite_master WHERE name = ?", name))

    def now(self) -> datetime:
        return datetime.now(UTC)

    def abort(self) -> None:
        with suppress(sqlite3.Error):
            self._raw.interrupt()

    def close(self) -> None:
        self._raw.close()

    def _begin(self) -> None:
        self.rows("BEGIN IMMEDIATE")

    def _sign(self, actor: str | None, note: str | None) -> None:
        self.rows("DELETE FROM skillc_author")
        if actor:
            self.rows("INSERT INTO skillc_author VALUES (?, ?)", actor, note)
