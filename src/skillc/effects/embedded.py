"""Brings an embedded SQLite file up to a skill's schema.

Every version of a skill shares the file, also one that is only staged. So once the file has a
schema, it takes only statements that add to it.
"""

import hashlib
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from skillc.effects.sqlite import BUSY_SECONDS, connect
from skillc.effects.write_ahead import use_write_ahead_log
from skillc.sql import script_statements, stay_in_one_file

_ADDITION = re.compile(
    r"CREATE (UNIQUE )?(TABLE|INDEX|VIEW)\b|ALTER TABLE \S+ ADD\b|INSERT INTO (?!.*\bDO UPDATE\b)",
    re.IGNORECASE | re.DOTALL,
)
_IF_NEW = re.compile(r"^(CREATE (?:UNIQUE )?\w+) IF NOT EXISTS\b", re.IGNORECASE)


def apply_schema(path: Path, ddl: str) -> list[str]:
    """Runs the statements that this file has not had yet. Says which ones it left out."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():  # Closing a file would drop this process's locks on it.
        path.touch(0o600)
    with closing(connect(path)) as database:
        use_write_ahead_log(database, BUSY_SECONDS)
        database.set_authorizer(stay_in_one_file)
        database.execute("BEGIN IMMEDIATE")
        database.execute("CREATE TABLE IF NOT EXISTS skillc_schema (digest TEXT PRIMARY KEY)")
        applied = {digest for (digest,) in database.execute("SELECT digest FROM skillc_schema")}
        left_out = []
        for digest, sql in _with_digests(ddl):
            if digest in applied:
                continue
            if _add(database, sql) if applied else _run_if_new(database, sql):
                database.execute("INSERT INTO skillc_schema VALUES (?)", [digest])
            else:
                left_out.append(" ".join(_IF_NEW.sub(r"\1", sql).split()[:3]))
        database.execute("COMMIT")
    return left_out


def _with_digests(ddl: str) -> Iterator[tuple[str, str]]:
    seen: Counter[str] = Counter()
    for sql in script_statements(ddl):
        seen[sql] += 1
        yield hashlib.sha256(f"{seen[sql]} {sql}".encode()).hexdigest(), sql


def _add(database: sqlite3.Connection, sql: str) -> bool:
    """False for a statement that adds nothing, such as the edited form of an earlier one."""
    try:
        return bool(_ADDITION.match(sql)) and _run_if_new(database, _IF_NEW.sub(r"\1", sql))
    except sqlite3.IntegrityError:
        return False


def _run_if_new(database: sqlite3.Connection, sql: str) -> bool:
    try:
        database.execute(sql).close()
    except sqlite3.OperationalError as error:
        if not any(words in str(error) for words in ("already exists", "duplicate column")):
            raise
        return False
    return True
