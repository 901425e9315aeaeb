"""Connections to SQLite and PostgreSQL, for the registry and for skills' queries.

Connections block. Async code uses them through `pool`. A driver is imported only when a URL needs
it.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from skillc.core.errors import require_extra
from skillc.core.jsonvalue import Json

if TYPE_CHECKING:
    from skillc.runtime.db.connection import Connection

POSTGRES_SCHEMES = ("postgresql://", "postgres://")
SQLITE_SCHEME = "sqlite:///"
REGISTRY_VARIABLE = "SKILLC_DATABASE_URL"


def is_postgres(url: str) -> bool:
    return url.startswith(POSTGRES_SCHEMES)


def sqlite_path(url: str) -> Path | None:
    """The file that the URL names, or None if it is not an SQLite URL."""
    return Path(url.removeprefix(SQLITE_SCHEME)) if url.startswith(SQLITE_SCHEME) else None


def describe(url: str) -> str | None:
    """Names the database without its password. None if the URL is not valid."""
    if path := sqlite_path(url):
        return str(path.absolute())
    require_extra("postgres", "psycopg")
    from skillc.runtime.db.postgres import address

    return address(url)


def connect(
    url: str,
    *,
    timeout: float = 5,
    create: bool = False,
    json_loads: Callable[[str | bytes], Json] = json.loads,
    text_factory: Callable[[bytes], str] = str,
) -> "Connection":
    """Opens a connection, or raises SqlError.

    `create` makes a missing SQLite file. `json_loads` reads PostgreSQL's JSON columns, and
    `text_factory` SQLite's text, which need not be UTF-8.
    """
    if path := sqlite_path(url):
        from skillc.runtime.db.sqlite import SqliteConnection

        return SqliteConnection(url, path.absolute(), timeout, create, text_factory)
    require_extra("postgres", "psycopg")
    from skillc.runtime.db.postgres import PostgresConnection

    return PostgresConnection(url, timeout, json_loads)
