"""Turns records into entries of the log, and appends a batch of them as one commit of a chain."""

import math
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING

from msgspec import to_builtins

from skillc.core.formats.registry import storable, storable_json
from skillc.core.jsonvalue import Json, dumps, encode
from skillc.registry import chain
from skillc.registry.chain import LOG_COLUMNS, Commit, Values
from skillc.registry.connection import MAX_VERSION, Registry
from skillc.runtime.audit.records import CallRecord

if TYPE_CHECKING:
    from skillc.registry.signing.ssh import SigningKey

_SYNC_SECONDS = 60
_ROWS_PER_INSERT = 64
_SALT_BYTES = 16
_SUBJECT = LOG_COLUMNS.index("subject")
_optional_fields = attrgetter(*chain.OPTIONAL_FIELDS)

Records = Mapping[str, tuple[CallRecord, bool]]
"""Each record and whether its call has ended, by call id."""
Links = Sequence[tuple[CallRecord, Sequence[str]]]
"""Records, each with some of its pseudonyms."""


@dataclass(slots=True)
class _Progress:
    """How much of a running call is in the log."""

    actions: int
    running: list[int]
    """The actions that had not ended."""


class Appender:
    """One writer of the log. Only one thread may use it at a time."""

    def __init__(self, key: "SigningKey | None") -> None:
        self._key = key
        self._progress: dict[str, _Progress] = {}
        self._writer = ""
        self._head: Commit | None = None
        self._next_number = 1
        self._process = 0
        self._sync_due = -math.inf
        self._clock_offset = 0.0
        self._last_batch: object = None
        self._sealed: tuple[Commit, list[Values], list[bytes], dict[str, _Progress]]
        self._is_in_doubt = False

    def append(self, db: Registry, batch: Records, links: Links = ()) -> None:
        """Commits the records and the links.

        Called again with the same batch after a lost connection, it stores nothing twice.
        """
        if batch is not self._last_batch:
            self._seal(db, batch, links)
            self._last_batch, self._is_in_doubt = batch, True
        commit, rows, contents, progress = self._sealed
        if db.connection.dialect == "postgres":
            text = f"[{b','.join(contents).decode()}]"
            db.execute_with_timeout(_POSTGRES_INSERT, *commit, commit.writer, commit.number, text)
        else:
            with db.transaction():
                db.raw_rows(chain.INSERT_COMMIT, *commit)
                for start in range(0, len(rows), _ROWS_PER_INSERT):
                    chunk = rows[start : start + _ROWS_PER_INSERT]
                    _insert_values(db, commit.writer, commit.number + start, chunk)
        self._head, self._next_number, self._is_in_doubt = commit, commit.number + len(rows), False
        self._progress |= progress

    def forget(self, call_id: str) -> None:
        """Drops the progress of a call that has ended. Any thread may call this."""
        self._progress.pop(call_id, None)

    def _seal(self, db: Registry, batch: Records, links: Links) -> None:
        # Start a new chain after a commit that may have failed, and in a forked process.
        if self._is_in_doubt or self._process != os.getpid():
            self._writer = f"{time.time_ns():x}{os.urandom(4).hex()}"  # Names sort by time.
            self._head, self._next_number, self._process = None, 1, os.getpid()
            self._sync_due = -math.inf
        anchors = self._sync(db) if time.monotonic() > self._sync_due else ""
        logged_at = _timestamp(time.time() + self._clock_offset)
        rows: list[Values] = []
        progress: dict[str, _Progress] = {}
        for record, has_ended in batch.values():
            if has_ended:
                self.forget(record.call_id)
                _add_end(rows, record, logged_at)
            else:
                before = self._progress.get(record.call_id)
                progress[record.call_id] = _add_step(rows, record, logged_at, before)
        for record, subjects in links:
            _add_links(rows, record, logged_at, subjects)
        contents = list(map(_content, rows))
        numbers = range(self._next_number, self._next_number + len(rows))
        entries = zip(numbers, rows, contents, strict=True)
        commit = chain.seal(self._writer, self._head, entries, self._key, anchors)
        self._sealed = commit, rows, contents, progress

    def _sync(self, db: Registry) -> str:
        """Reads the database's clock, which stamps the entries, and returns the heads to sign."""
        self._clock_offset = db.now().timestamp() - time.time()
        anchors = {}
        for writer in (chain.HISTORY, chain.FORMAT_1) if self._key else ():
            head = chain.head(db, writer)
            anchors[writer] = head and {"number": head.number, "hash": head.hash}
        self._sync_due = time.monotonic() + _SYNC_SECONDS
        return dumps(anchors) if anchors else ""


def _insert_values(db: Registry, writer: str, first: int, rows: list[Values]) -> None:
    """Inserts all rows in one statement, since SQLite releases the GIL for each statement."""
    width, values = max(map(len, rows)), list[object]()
    for number, row in enumerate(rows, first):
        values += (writer, number, *row, *[None] * (width - len(row)))
    db.raw_rows(_values_statement(width, len(rows)), *values)


@lru_cache(maxsize=256)
def _values_statement(width: int, count: int) -> str:
    columns, row = ", ".join(LOG_COLUMNS[:width]), f"(?, ?{', ?' * width})"
    return f"INSERT INTO skillc_log (writer, number, {columns}) VALUES {', '.join([row] * count)}"


def _add_end(rows: list[Values], record: CallRecord, logged_at: str) -> None:
    """Adds the end entry. It holds the whole record, so a finished call is one row to read."""
    duration = None if record.duration_ms is None else round(record.duration_ms * 1000)
    texts = _text(record.input), _text(record.output), _text(record.error), _text(record.actions)
    rows.append(_row("end", record, record.status, duration, texts, logged_at))


def _add_step(
    rows: list[Values], record: CallRecord, logged_at: str, before: _Progress | None
) -> _Progress:
    """Adds the actions that are new or have ended since `before`, by their position."""
    actions = record.actions
    new = range(before.actions if before else 0, len(actions))
    watched = [*before.running, *new] if before else new
    # The call is still running and sets an action's duration last, so read that first.
    running = [index for index in watched if actions[index].duration_ms is None]
    unchanged = set(running).difference(new)
    changes = {str(index): actions[index] for index in watched if index not in unchanged}
    texts = None if before else _text(record.input), None, None, _text(changes)
    rows.append(_row("action" if before else "start", record, None, None, texts, logged_at))
    return _Progress(new.stop, running)


def _add_links(
    rows: list[Values], record: CallRecord, logged_at: str, subjects: Sequence[str]
) -> None:
    """The salt is erased with the link, so its hash cannot confirm a guess of the pseudonym.

    It starts with the id of the key, so that a search can tell when it has another key.
    """
    row = _row("subject", record, None, None, (None, None, None, None), logged_at)
    prefix = f"{record.subject_key_id}:" if record.subject_key_id else ""
    # All salts come from one system call, since each call releases the GIL.
    salts = os.urandom(_SALT_BYTES * len(subjects)).hex(" ", _SALT_BYTES).split()
    for subject, salt in zip(subjects, salts, strict=True):
        row[_SUBJECT : _SUBJECT + 2] = subject, prefix + salt
        rows.append(row.copy())


def _row(
    part: str,
    record: CallRecord,
    status: int | None,
    duration: int | None,
    texts: tuple[str | None, ...],
    logged_at: str,
) -> Values:
    """The values of LOG_COLUMNS, each with the type that the database will return."""
    user_id, skill_id, version = record.user_id, record.skill_id, record.version
    return [
        part,
        record.call_id,
        _timestamp(record.time),
        None if user_id is None else str(user_id),
        # These two can come from a refused call's URL, and must not fail the rest of the batch.
        skill_id and skill_id[:200],
        None if version is None or abs(version) > MAX_VERSION else version,
        record.code_hash,
        record.operation,
        status,
        duration,
        1 if record.read_only else 0,
        *texts,
        logged_at,
        None,
        None,
        *_optional_fields(record),
    ]


def _text(value: Json) -> str | None:
    if value is None:
        return None
    try:
        text = encode(value).decode()
    except UnicodeEncodeError:
        return storable_json(dumps(to_builtins(value, builtin_types=(Decimal,))))
    return storable_json(text) if "\\u0000" in text else text


def _content(row: Values) -> bytes:
    try:
        if b"\\u0000" not in (data := chain.content(row)):
            return data
    except UnicodeEncodeError:
        pass
    row[:] = (storable(value) if isinstance(value, str) else value for value in row)
    return chain.content(row)


def _timestamp(seconds: float) -> str:
    whole, milliseconds = divmod(round(seconds * 1e6) // 1000, 1000)
    return f"{_second(whole)}.{milliseconds:03}Z"


@lru_cache(maxsize=64)
def _second(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S")


_TYPES = {
    **dict.fromkeys(("time", "logged_at"), "timestamptz"),
    **dict.fromkeys(("version", "status", "duration_us", "call_count"), "bigint"),
    **dict.fromkeys(chain.JSON_COLUMNS, "json"),
    "read_only": "boolean",
}
_INSERT = f"INSERT INTO skillc_log (writer, number, {', '.join(LOG_COLUMNS)})"
_POSTGRES_VALUES = (
    f"(value->>{i})::{_TYPES.get(name, 'text')}" for i, name in enumerate(LOG_COLUMNS)
)
_POSTGRES_INSERT = f"""
WITH sealed AS ({chain.INSERT_COMMIT} ON CONFLICT DO NOTHING RETURNING 1)
{_INSERT} SELECT ?, ? + ordinality - 1, {", ".join(_POSTGRES_VALUES)}
FROM sealed, jsonb_array_elements(?) WITH ORDINALITY
"""
