"""Reads, follows and prunes the log.

It reads the table that `verify` checks, and not the view `skillc_calls`, which an owner could
redefine.
"""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

import msgspec

from skillc.core.names import snake_case
from skillc.registry import chain, history
from skillc.registry.chain import JSON_COLUMNS, OPTIONAL_FIELDS
from skillc.registry.connection import Registry, timestamp
from skillc.registry.releases.bundle import read_document
from skillc.runtime.audit.records import Action
from skillc.runtime.db.connection import Row

# A call's record is its end entry, or its latest start entry if it has not ended.
_IS_LAST_START = """part = 'start' AND NOT EXISTS (
    SELECT 1 FROM skillc_log AS later
    WHERE later.call_id = entry.call_id AND later.part IN ('start', 'end') AND (
        later.part = 'end' OR (later.writer, later.number) > (entry.writer, entry.number)
    )
)"""
RECORDS = f"(SELECT * FROM skillc_log AS entry WHERE part = 'end' OR {_IS_LAST_START}) AS calls"
RECORD_KINDS = ("part = 'end'", _IS_LAST_START)
"""The two halves of RECORDS, to count apart. PostgreSQL plans their OR badly."""
_COLUMNS = ", ".join(
    (
        *("part", "call_id", "time", "user_id", "skill_id", "version", "code_hash", "operation"),
        *("status", "duration_us AS duration_ms", "read_only", *OPTIONAL_FIELDS, *JSON_COLUMNS),
    )
)
_TEXT = str | None
_COLUMN_TYPES: dict[str, Any] = {
    **dict.fromkeys(("version", "status", "duration_ms", "call_count"), int | None),
    **dict.fromkeys(("read_only", *JSON_COLUMNS), Any),
    "actions": list[Action] | None,
}
_PAGE_ROWS = 1000
_POLL_SECONDS = 0.5
# A batch is stamped when its transaction begins, so it can commit after a later one.
COMMIT_LAG = timedelta(seconds=10)


@dataclass(frozen=True)
class Filter:
    skill_id: str | None = None
    version: int | None = None
    operation: str | None = None
    """The operation's name or its `operationId`."""
    user_id: str | None = None
    call_id: str | None = None
    trace_id: str | None = None
    subject: str | None = None
    """The pseudonym of a person whom the calls are about."""
    statuses: range | None = None
    unfinished: bool = False
    failures: bool = False
    """Only the calls that were refused, failed or did not finish."""
    staging: bool = False
    live: bool = False
    since: datetime | None = None
    until: datetime | None = None

    def sql(self) -> tuple[str, list[object]]:
        tests = {
            "skill_id = ?": self.skill_id,
            "version = ?": self.version,
            "operation = ?": self.operation and _logged_name(self.operation),
            "user_id = ?": self.user_id,
            "call_id = ?": self.call_id,
            "trace_id = ?": self.trace_id,
            "call_id IN (SELECT call_id FROM skillc_log WHERE subject = ?)": self.subject,
            "status >= ?": self.statuses and self.statuses.start,
            "status < ?": self.statuses and self.statuses.stop,
            "time >= ?": self.since and timestamp(self.since),
            "time < ?": self.until and timestamp(self.until),
        }
        given = {test: value for test, value in tests.items() if value is not None}
        flags = {
            "status IS NULL": self.unfinished,
            "(status IS NULL OR status >= 400)": self.failures,
            "read_only": self.staging,
            "NOT read_only": self.live,
        }
        conditions = [*given, *(test for test, is_set in flags.items() if is_set)]
        return " AND ".join(conditions) or "true", list(given.values())


def _logged_name(operation: str) -> str:
    """The log has the handler's name, such as `get_invoice` for `getInvoice`."""
    is_name = operation.isidentifier() and operation == operation.lower()
    return operation if is_name else snake_case(operation, "operation")


def read(db: Registry, criteria: Filter, latest: int | None = None) -> Iterator[Row]:
    """The matching records, oldest first. With `latest`, only that many of the newest."""
    where, values = criteria.sql()
    start = None
    if latest is not None:
        start = db.rows(
            f"SELECT time, call_id FROM {RECORDS} WHERE {where} "
            "ORDER BY time DESC, call_id DESC LIMIT 1 OFFSET ?",
            *(*values, latest),
        )
    rows = _pages(db, _COLUMNS, criteria, "time", start[0] if start else None)
    return (_record(db, row) for row in rows)


def newest(db: Registry, criteria: Filter, count: int, before: str | None = None) -> list[Row]:
    """The matching records, newest first. With `before`, those that are older than that call."""
    where, values = criteria.sql()
    if before:
        moment = db.value(f"SELECT time FROM {RECORDS} WHERE call_id = ?", before)
        where += " AND time <= ? AND (time < ? OR call_id < ?)"
        values += [moment, moment, before]
    rows = db.rows(
        f"SELECT {_COLUMNS} FROM {RECORDS} WHERE {where} ORDER BY time DESC, call_id DESC LIMIT ?",
        *(*values, count),
    )
    return [_record(db, row) for row in rows]


def count_by_status(db: Registry, criteria: Filter) -> dict[int | None, int]:
    where, values = criteria.sql()
    rows = db.rows(
        f"SELECT status, sum(coalesce(call_count, 1)) AS total FROM {RECORDS} WHERE {where} "
        "GROUP BY status ORDER BY status",
        *values,
    )
    counts = Counter[int | None]()
    for row in rows:  # A damaged status counts as missing, as it does in a record.
        counts[row["status"] if isinstance(row["status"], int) else None] += int(row["total"])
    return dict(counts)


class Follower:
    """Returns each new record, and returns it again when its call has ended."""

    def __init__(self, db: Registry, criteria: Filter) -> None:
        self._wanted = criteria
        self._since = db.now() - COMMIT_LAG
        self._seen = {(row["call_id"], row["status"]) for row in self._recent(db)}

    def mark_seen(self, record: Row) -> Row:
        self._seen.add((record["call_id"], record["status"]))
        return record

    def wait(self, db: Registry) -> list[Row]:
        time.sleep(_POLL_SECONDS)
        since = db.now() - COMMIT_LAG
        recent = {(row["call_id"], row["status"]) for row in self._recent(db)}
        ids = [call_id for call_id, _ in recent - self._seen]
        fresh = [
            _record(db, row)
            for row in db.rows_among(f"SELECT {_COLUMNS} FROM {RECORDS}", "call_id", ids)
        ]
        self._since, self._seen = since, recent
        return sorted(map(self.mark_seen, fresh), key=lambda record: record["time"])

    def _recent(self, db: Registry) -> Iterator[Row]:
        start = {"logged_at": timestamp(self._since), "call_id": ""}
        return _pages(db, "call_id, status, logged_at", self._wanted, "logged_at", start)


def prune(db: Registry, criteria: Filter, actor: str = "unknown") -> int:
    """Deletes the calls before `criteria.until`, of its skill or of all. Returns their number.

    The history gets the rule first, so that `verify` can tell these deletions from any other.
    """
    now = db.now()
    old = Filter(skill_id=criteria.skill_id, until=min(criteria.until or now, now))
    if replace(criteria, until=old.until) != old:
        raise ValueError("the log can be pruned only by time and skill")
    where, values = old.sql()
    before = values[-1]
    with history.change(db, actor):
        history.record(db, "pruned", actor, {"before": before, "skill": old.skill_id})
    count = 0
    # All rows of a call go together, so each call is counted by exactly one prune.
    for rows in _delete(db, "skillc_log", where, values, "call_id", "time", "part, call_count"):
        records = (row for row in rows if row["part"] in ("start", "end"))
        count += sum({row["call_id"]: row["call_count"] or 1 for row in records}.values())
    if old.skill_id is None:
        for writer in set(chain.writers(db)) - {chain.HISTORY}:
            _prune_commits(db, writer, before)
    return count


def _prune_commits(db: Registry, writer: str, before: object) -> None:
    """Deletes old commits except the last, whose time proves that the deleted ones were old."""
    kept = db.value(
        "SELECT max(number) FROM skillc_commits WHERE writer = ? AND time < ? AND number "
        "<= coalesce((SELECT min(number) FROM skillc_log WHERE writer = ?), number)",
        *(writer, before, writer),
    )
    where, values = "writer = ? AND number < ?", [writer, kept or 0]
    for _ in _delete(db, "skillc_commits", where, values, "number", "number", "writer"):
        pass


def _delete(
    db: Registry, table: str, where: str, values: list[object], key: str, order: str, columns: str
) -> Iterator[list[Row]]:
    """Deletes the matching rows in small batches, and yields the key and `columns` of each batch.

    The log's writers never wait for long, and the rows that stay are read only once.
    """
    select = f"SELECT {key} AS name, {order} AS place FROM {table} WHERE {where}"
    page = f"ORDER BY {order} LIMIT {_PAGE_ROWS}"
    found = db.rows(f"{select} {page}", *values)
    while keys := {row["name"] for row in found}:
        among = f"{key} IN ({', '.join('?' * len(keys))})"
        with db.transaction():  # Two prunes take turns, or they could deadlock.
            sql = f"DELETE FROM {table} WHERE {among} AND {where} RETURNING {key}, {columns}"
            deleted = db.rows(sql, *keys, *values)
        yield deleted
        if len(found) < _PAGE_ROWS:
            return
        time.sleep(0.02)  # SQLite's waiting writers only poll for the lock.
        found = db.rows(f"{select} AND {order} >= ? {page}", *values, found[-1]["place"])


def _pages(
    db: Registry, columns: str, criteria: Filter, order: str, after: Row | None
) -> Iterator[Row]:
    where, values = criteria.sql()
    while True:
        later = f"AND ({order}, call_id) > (?, ?)" if after else ""
        rows = db.rows(
            f"SELECT {columns} FROM {RECORDS} WHERE {where} {later} "
            f"ORDER BY {order}, call_id LIMIT {_PAGE_ROWS}",
            *values,
            *((after[order], after["call_id"]) if after else ()),
        )
        yield from rows
        if len(rows) < _PAGE_ROWS:
            return
        after = rows[-1]


def _record(db: Registry, row: Row) -> Row:
    """Decodes a row. An unreadable column is left empty, and the key `damaged` names it."""
    is_start, damaged = row.pop("part") == "start", []
    for name in row:
        value = row[name]
        try:
            if name == "actions" and is_start:
                value = actions_so_far(db, row["call_id"])
            elif name in JSON_COLUMNS and value is not None:
                value = read_document(value)
            msgspec.convert(value, _COLUMN_TYPES.get(name, _TEXT))
        except (ValueError, TypeError):
            value = [] if name == "actions" else None
            damaged.append(name)
        row[name] = value
    if row["duration_ms"] is not None:
        row["duration_ms"] /= 1000
    row |= {"read_only": bool(row["read_only"]), "call_count": row["call_count"] or 1}
    return row | {"damaged": damaged} if damaged else row


def actions_so_far(db: Registry, call_id: str) -> list[Row]:
    latest: dict[str, Row] = {}
    for step in db.rows(
        "SELECT actions FROM skillc_log WHERE call_id = ? AND part IN ('start', 'action') "
        "ORDER BY writer, number",
        call_id,
    ):
        latest |= read_document(step["actions"])
    return [latest[position] for position in sorted(latest, key=int)]
