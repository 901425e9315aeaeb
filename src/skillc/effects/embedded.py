"""Brings an embedded SQLite file up to a skill's schema.

Every version of a skill shares the file, also one that is only staged. So once the file has a
schema, it takes only statements that add to it.
"""

import hashlib
import re
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from skillc.effects.sqlite import BUSY_SECONDS, connect
from skillc.effects.statement import statements

_ADDITION = re.compile(
    r"CREATE (UNIQUE )?(TABLE|INDEX|VIEW)\b|ALTER TABLE \S+ ADD\b|INSERT INTO (?!.*\bDO UPDATE\b)",
    re.IGNORECASE | re.DOTALL,
)


def apply_schema(path: Path, ddl: str) -> list[str]:
    """Runs the statements that this file has not had yet. Says which ones it left out."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():  # Closing a file would drop this process's locks on it.
        path.touch(0o600)
    with closing(connect(path, "rw")) as database:
        _use_write_ahead_log(database)
        database.set_authorizer(stay_in_one_file)
        database.execute("BEGIN IMMEDIATE")
        database.execute("CREATE TABLE IF NOT EXISTS skillc_schema (digest TEXT PRIMARY KEY)")
        applied = {digest for (digest,) in database.execute("SELECT digest FROM skillc_schema")}
        left_out = []
        for digest, sql in _with_digests(ddl):
            if digest in applied:
                continue
            if (applied and not _ADDITION.match(sql)) or not _run_if_new(database, sql):
                left_out.append(" ".join(sql.split()[:3]))
            else:
                database.execute("INSERT INTO skillc_schema VALUES (?)", [digest])
        database.execute("COMMIT")
    return left_out


def stay_in_one_file(action: int, *_: str | None) -> int:
    leaves = action in (sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_PRAGMA)
    return sqlite3.SQLITE_DENY if leaves else sqlite3.SQLITE_OK


def script_statements(ddl: str) -> Iterator[str]:
    """Whole triggers, and none of the script's own transaction control."""
    pending = ""
    for statement in statements(ddl):
        pending += statement.text() + ";"
        if sqlite3.complete_statement(pending):
            if not pending.upper().startswith(("BEGIN", "COMMIT")):
                yield pending
            pending = ""
    if pending:
        yield pending


def _use_write_ahead_log(database: sqlite3.Connection) -> None:
    """The switch does not wait for locks, and another process may be making it right now."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            database.execute("PRAGMA journal_mode = WAL").close()
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def _with_digests(ddl: str) -> Iterator[tuple[str, str]]:
    seen: Counter[str] = Counter()
    for sql in script_statements(ddl):
        seen[sql] += 1
        yield hashlib.sha256(f"{seen[sql]} {sql}".encode()).hexdigest(), sql


def _run_if_new(database: sqlite3.Connection, sql: str) -> bool:
    try:
        database.execute(sql).close()
    except sqlite3.OperationalError as error:
        if "already exists" not in str(error):
            raise
        return False
    return True
