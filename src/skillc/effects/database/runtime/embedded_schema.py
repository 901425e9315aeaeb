"""Applies a skill's schema file to its embedded SQLite database."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from skillc.core.sql import script_statements, stay_in_one_file
from skillc.runtime import db
from skillc.runtime.db.connection import Connection, SqlError
from skillc.runtime.db.sqlite import SqliteConnection

_ADDITION = re.compile(
    r"CREATE (UNIQUE )?(TABLE|INDEX|VIEW)\b|ALTER TABLE \S+ ADD\b|INSERT INTO (?!.*\bDO UPDATE\b)",
    re.IGNORECASE | re.DOTALL,
)
_CHANGE = re.compile(
    r'(?:ALTER TABLE|DROP \w+(?: IF EXISTS)?|UPDATE(?! OR )|DELETE FROM) (\w+|"\w+")[ ;]',
    re.IGNORECASE,
)
_IF_NOT_EXISTS = re.compile(r"^(CREATE (?:UNIQUE )?\w+) IF NOT EXISTS\b", re.IGNORECASE)


def apply_schema(connection: SqliteConnection, ddl: str) -> list[str]:
    """Runs the statements that are new to the file. Returns the first words of those it skipped.

    All versions of a skill share the file. So once it has a schema, it accepts only statements that
    add to it, and those that change a table which this same run has created.
    """
    connection.set_authorizer(stay_in_one_file)
    connection.begin(writes=True)
    connection.execute("CREATE TABLE IF NOT EXISTS skillc_schema (digest TEXT PRIMARY KEY)")
    applied, skipped = _applied(connection), []
    older = _names(connection)
    for digest, sql in _with_digests(ddl):
        if digest in applied:
            continue
        is_free = not applied or _changes_only_new(sql, older)
        if _run_if_new(connection, sql) if is_free else _run_if_addition(connection, sql):
            connection.execute("INSERT INTO skillc_schema VALUES (?)", digest)
        else:
            skipped.append(" ".join(_IF_NOT_EXISTS.sub(r"\1", sql).split()[:3]))
    connection.commit()
    return skipped


def has_schema(path: Path, ddl: str) -> bool:
    """Whether the file exists, and every statement has been applied to it."""
    if not path.exists():
        return False
    with closing(db.connect(f"{db.SQLITE_SCHEME}{path}")) as connection:
        return _applied(connection).issuperset(digest for digest, _ in _with_digests(ddl))


def _applied(connection: Connection) -> set[str]:
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'skillc_schema'"):
        return set()
    return {row["digest"] for row in connection.execute("SELECT digest FROM skillc_schema")}


def _names(connection: Connection) -> set[str]:
    return {row["name"].lower() for row in connection.execute("SELECT name FROM sqlite_master")}


def _changes_only_new(sql: str, older: set[str]) -> bool:
    found = _CHANGE.match(sql)
    return found is not None and found[1].strip('"').lower() not in older


def _with_digests(ddl: str) -> Iterator[tuple[str, str]]:
    seen: Counter[str] = Counter()
    for sql in script_statements(ddl):
        seen[sql] += 1
        yield hashlib.sha256(f"{seen[sql]} {sql}".encode()).hexdigest(), sql


def _run_if_addition(connection: Connection, sql: str) -> bool:
    """Returns False for a statement that adds nothing, such as an edited earlier one."""
    try:
        return bool(_ADDITION.match(sql)) and _run_if_new(
            connection, _IF_NOT_EXISTS.sub(r"\1", sql)
        )
    except SqlError as error:
        if error.category != "constraint":
            raise
        return False


def _run_if_new(connection: Connection, sql: str) -> bool:
    try:
        connection.execute(sql)
    except SqlError as error:
        is_known = any(text in error.detail for text in ("already exists", "duplicate column"))
        if error.category != "failed" or not is_known:
            raise
        return False
    return True
