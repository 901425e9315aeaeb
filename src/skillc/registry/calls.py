"""Reads, follows and prunes the log."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from skillc.db.connection import Row
from skillc.registry.bundle import read_document
from skillc.registry.connection import Registry, timestamp
from skillc.registry.log import COLUMNS, JSON_COLUMNS

_PAGE_ROWS = 1000
_POLL_SECONDS = 0.5
# A batch is stamped when its transaction begins, so it can commit after a later one.
_COMMIT_LAG = timedelta(seconds=10)


@dataclass(frozen=True)
class Filter:
    skill_id: str | None = None
    version: int | None = None
    operation: str | None = None
    user_id: str | None = None
    call_id: str | None = None
    trace_id: str | None = None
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
            "trace_id = ?": self.trace_id,
            "status >= ?": self.statuses and self.statuses.start,
            "status < ?": self.statuses and self.statuses.stop,
            "time >= ?": self.since and timestamp(self.since),
            "time < ?": self.until and timestamp(self.until),
        }
        given = {test: value for test, value in tests.items() if value is not None}
        flags = {"status IS NULL": self.unfinished, "read_only": self.staging}
        conditions = [*given, *(test for test, is_set in flags.items() if is_set)]
        return " AND ".join(conditions) or "true", list(given.values())


def read(db: Registry, criteria: Filter, latest: int | None = None) -> Iterator[Row]:
    """The matching records, oldest first. With `latest`, only that many of the newest."""
    where, values = criteria.sql()
    start = None
    if latest is not None:
        start = db.rows(
            f"SELECT time, call_id FROM skillc_calls WHERE {where} "
            "ORDER BY time DESC, call_id DESC LIMIT 1 OFFSET ?",
            *(*values, latest),
        )
    rows = _pages(db, ", ".join(COLUMNS), criteria, "time", start[0] if start else None)
    return map(_record, rows)


def count_by_status(db: Registry, criteria: Filter) -> dict[int | None, int]:
    where, values = criteria.sql()
    rows = db.rows(
        f"SELECT status, count(*) AS calls FROM skillc_calls WHERE {where} "
        "GROUP BY status ORDER BY status",
        *values,
    )
    return {row["status"]: row["calls"] for row in rows}


class Follower:
    """Returns each new record, and returns it again when its call has ended."""

    def __init__(self, db: Registry, criteria: Filter) -> None:
        self._wanted = criteria
        self._since = db.now() - _COMMIT_LAG
        self._seen = {(row["call_id"], row["status"]) for row in self._recent(db)}

    def mark_seen(self, record: Row) -> Row:
        self._seen.add((record["call_id"], record["status"]))
        return record

    def wait(self, db: Registry) -> list[Row]:
        time.sleep(_POLL_SECONDS)
        since = db.now() - _COMMIT_LAG
        recent = {(row["call_id"], row["status"]) for row in self._recent(db)}
        ids = [call_id for call_id, _ in recent - self._seen]
        fresh = list(
            db.rows_among(f"SELECT {', '.join(COLUMNS)} FROM skillc_calls", "call_id", ids)
        )
        self._since, self._seen = since, recent
        return sorted(map(_record, map(self.mark_seen, fresh)), key=lambda record: record["time"])

    def _recent(self, db: Registry) -> Iterator[Row]:
        start = {"logged_at": timestamp(self._since), "call_id": ""}
        return _pages(db, "call_id, status, logged_at", self._wanted, "logged_at", start)


def prune(db: Registry, criteria: Filter) -> int:
    """Deletes in small batches, so that the log's writers never wait for long."""
    where, values = criteria.sql()
    deleted = 0
    while rows := db.rows(
        "DELETE FROM skillc_calls WHERE call_id IN "
        f"(SELECT call_id FROM skillc_calls WHERE {where} LIMIT {_PAGE_ROWS}) RETURNING call_id",
        *values,
    ):
        deleted += len(rows)
        time.sleep(0.02)  # SQLite's waiting writers only poll for the lock.
    return deleted


def _pages(
    db: Registry, columns: str, criteria: Filter, order: str, after: Row | None
) -> Iterator[Row]:
    where, values = criteria.sql()
    while True:
        later = f"AND ({order}, call_id) > (?, ?)" if after else ""
        rows = db.rows(
            f"SELECT {columns} FROM skillc_calls WHERE {where} {later} "
            f"ORDER BY {order}, call_id LIMIT {_PAGE_ROWS}",
            *values,
            *((after[order], after["call_id"]) if after else ()),
        )
        yield from rows
        if len(rows) < _PAGE_ROWS:
            return
        after = rows[-1]


def _record(row: Row) -> Row:
    documents = {name: read_document(row[name]) for name in JSON_COLUMNS if row[name] is not None}
    return row | documents | {"read_only": bool(row["read_only"])}
