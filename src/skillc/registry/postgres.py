"""A connection to a PostgreSQL registry. It keeps no session state, so a pooler may sit between."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import dict_row
from psycopg.types.string import TextLoader

from skillc.errors import RefusedError, SkillcError
from skillc.formats.registry import storable
from skillc.registry.connection import (
    Connection,
    ConnectionLost,
    RegistryUnavailable,
    Row,
    timestamp,
)

_DEFAULTS: dict[str, Any] = {
    "application_name": "skillc",
    "connect_timeout": 4,
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
}
_FIXED: dict[str, Any] = {"client_encoding": "utf8"}


class PostgresConnection(Connection):
    dialect = "postgres"

    def __init__(self, url: str, timeout: float) -> None:
        settings = _settings(url)
        address = ":".join(str(settings[key]) for key in ("host", "port") if key in settings)
        self.place = f"postgresql://{address}/{settings.get('dbname', '')}"
        self._timeout = f"SET LOCAL statement_timeout = {int(timeout * 1000)}"
        try:
            self._raw = psycopg.connect(
                autocommit=True,
                prepare_threshold=None,
                row_factory=dict_row,
                **_DEFAULTS | settings | _FIXED,
            )
        except (psycopg.Error, UnicodeError) as error:
            reason = str(error).partition("\n")[0]
            raise RegistryUnavailable(
                f"cannot reach the registry in {self.place}: {reason}"
            ) from None
        self._raw.adapters.register_loader("jsonb", TextLoader)

    def rows(self, sql: str, *values: object) -> list[Row]:
        bound = [storable(each) if isinstance(each, str) else each for each in values]
        with self._translating():
            cursor = self._raw.execute(sql.replace("?", "%s").encode(), bound or None)
            return [
                {name: timestamp(v) if isinstance(v, datetime) else v for name, v in row.items()}
                for row in (cursor.fetchall() if cursor.description else ())
            ]

    def write_in_time(self, sql: str, text: str) -> None:
        """One statement with one value, which the server gives up on before its caller does."""
        with self._translating():
            statements = f"{self._timeout}; {sql.replace('?', '%s')}"
            psycopg.ClientCursor(self._raw).execute(statements.encode(), [text])

    def script(self, sql: str) -> None:
        with self._translating():
            self._raw.execute(sql.encode())

    def has_table(self, name: str) -> bool:
        # Not `to_regclass`, whose cache can miss a table made while this one waited its turn.
        return bool(
            self.rows(
                "SELECT 1 FROM pg_tables "
                "WHERE tablename = ? AND schemaname = ANY (current_schemas(false))",
                name,
            )
        )

    def now(self) -> datetime:
        return datetime.fromisoformat(self.value("SELECT now()"))

    def abort(self) -> None:
        with (
            suppress(OSError, psycopg.Error),
            socket.socket(fileno=os.dup(self._raw.fileno())) as line,
        ):
            line.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._raw.close()

    def _begin(self) -> None:
        self.script(
            f"BEGIN ISOLATION LEVEL READ COMMITTED; {self._timeout}; "
            "SELECT pg_advisory_xact_lock(hashtext('skillc'))"
        )

    def _sign(self, actor: str | None, note: str | None) -> None:
        self.rows(
            "SELECT set_config('skillc.actor', ?, true), set_config('skillc.note', ?, true)",
            actor or "",
            note or "",
        )

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            reason = error.diag.message_primary or str(error).partition("\n")[0]
            if reason.startswith("skillc: "):
                raise RefusedError(reason.removeprefix("skillc: ")) from None
            kind = ConnectionLost if self._raw.broken else RegistryUnavailable
            raise kind(f"the registry in {self.place}: {reason}") from None


def _settings(url: str) -> dict[str, Any]:
    """libpq's own complaints quote the URL, and it reads part of a bad password as the host."""
    with suppress(psycopg.Error, UnicodeError):
        settings = conninfo_to_dict(url)
        if not any("@" in str(settings.get(key)) for key in ("host", "port", "dbname")):
            ports = str(settings.get("port", "")).replace(",", "")
            if not ports or ports.isdigit():
                return settings
    raise SkillcError(
        "the registry's URL is not a valid PostgreSQL URL; "
        "percent-encode characters such as @, / and % in its password"
    )
