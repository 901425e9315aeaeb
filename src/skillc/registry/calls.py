"""Reads, follows and prunes the log."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from skillc.db.connection import Row
from skillc.registry.bundle import read_document
from skillc.registry.connection import Registry, timestamp
from skillc.registry.log import COLUMNS, JSON_COLUMNS

_PAGE = 1000
_POLL_SECONDS = 0.5
# A batch has the time at which it began, and may commit after a later one.
_LATE_COMMITS = timedelta(seconds=10)


@dataclass(frozen=True)
class Filter:
    skill_id: str | None = None
    version: int | None = None
    operation: str | None = None
    user_id: str | None = None
    call_id: str | None = None
    statuses: range | None = None
    unfinished: bool = False
    staging: bool = False
    since: datetime | None = None
    until: datetime | None = None

    def sql(self) -> tuple[str, list[object]]:
        tests = {
            "skill_id = ?": self.skill_id,
            "version = ?": self.version,
            "operation = ?": self.operation,
            "user_id = ?": self.user_id,
            "call_id = ?": self.call_id,
            "status >= ?": self.statuses and self.statuses.start,
            "status < ?": self.statuses and self.statuses.stop,
            "time >= ?": self.since and timestamp(self.since),
            "time < ?": self.until and timestamp(self.until),
        }
        given = {test: value for test, value in tests.items() if value is not None}
        flags = {"status IS NULL": self.unfinished, "read_only": self.staging}
        wanted = [*given, *(test for test, is_set in flags.items() if is_set)]
        return " AND ".join(wanted) or "true", list(given.values())


def read(db: Registry, wanted: Filter, latest: int | None = None) -> Iterator[Row]:
    """Oldest first: all that match, or only the `latest` so many."""
    where, values = wanted.sql()
    start = None
    if latest is not None:
        start = db.rows(
            f"SELECT time, call_id FROM skillc_calls WHERE {where} "
            "ORDER BY time DESC, call_id DESC LIMIT 1 OFFSET ?",
            *(*values, latest),
        )
    rows = _pages(db, ", ".join(COLUMNS), wanted, "time", start[0] if start else None)
    return map(_record, rows)


def count_by_status(db: Registry, wanted: Filter) -> dict[int | None, int]:
    where, values = wanted.sql()
    rows = db.rows(
        f"SELECT status, count(*) AS calls FROM skillc_calls WHERE {where} "
        "GROUP BY status ORDER BY status",
        *values,
    )
    return {row["status"]: row["calls"] for row in rows}


class Follower:
    """Gives each record that is logged from now on, and again if it then gets its status."""

    def __init__(self, db: Registry, wanted: Filter) -> None:
        self._wanted = wanted
        self._since = db.now() - _LATE_COMMITS
        self._seen = {(row["call_id"], row["status"]) for row in self._recent(db)}

    def saw(self, record: Row) -> Row:
        self._seen.add((record["call_id"], record["status"]))
        return record

    def wait(self, db: Registry) -> list[Row]:
        time.sleep(_POLL_SECONDS)
        since = db.now() - _LATE_COMMITS
        recent = {(row["call_id"], row["status"]) for row in self._recent(db)}
        ids = [call_id for call_id, _ in recent - self._seen]
        fresh = list(
            db.rows_among(f"SELECT {', '.join(COLUMNS)} FROM skillc_calls", "call_id", ids)
        )
        self._since, self._seen = since, recent
        return sorted(map(_record, map(self.saw, fresh)), key=lambda record: record["time"])

    def _recent(self, db: Registry) -> Iterator[Row]:
        start = {"logged_at": timestamp(self._since), "call_id": ""}
        return _pages(db, "call_id, status, logged_at", self._wanted, "logged_at", start)


def prune(db: Registry, wanted: Filter) -> int:
    """In small steps, so that calls being logged never wait for long."""
    where, values = wanted.sql()
    deleted = 0
    while gone := db.rows(
        "DELETE FROM skillc_calls WHERE call_id IN "
        f"(SELECT call_id FROM skillc_calls WHERE {where} LIMIT {_PAGE}) RETURNING call_id",
        *values,
    ):
        deleted += len(gone)
        time.sleep(0.02)  # SQLite's waiting writers only poll for the lock.
    return deleted


def _pages(
    db: Registry, columns: str, wanted: Filter, order: str, after: Row | None
) -> Iterator[Row]:
    where, values = wanted.sql()
    while True:
        later = f"AND ({order}, call_id) > (?, ?)" if after else ""
        rows = db.rows(
            f"SELECT {columns} FROM skillc_calls WHERE {where} {later} "
            f"ORDER BY {order}, call_id LIMIT {_PAGE}",
            *values,
            *((after[order], after["call_id"]) if after else ()),
        )
        yield from rows
        if len(rows) < _PAGE:
            return
        after = rows[-1]


def _record(row: Row) -> Row:
    documents = {name: read_document(row[name]) for name in JSON_COLUMNS if row[name] is not None}
    return row | documents | {"read_only": bool(row["read_only"])}
