"""The hash chains over the log and the history. Their hashes are part of the stored format.

An entry is a row of `skillc_log` or `skillc_history`. Its hash is the SHA-256 of its values as a
compact JSON array, without trailing nulls, so a new column leaves old hashes as they are. A commit
lists the hashes of its entries, and includes the hash and the signature of its writer's previous
commit. The last signature of a chain therefore covers all of it.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from hashlib import sha256
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from skillc.core.jsonvalue import encode
from skillc.registry.connection import Registry, timestamp

if TYPE_CHECKING:
    from skillc.registry.signing.ssh import SigningKey

HISTORY = "history"
FORMAT_1 = "format-1"
"""The chain of the records that format 1 stored."""
NAMESPACE = "skillc-log"

# To add a field to a record: name it here, in CallRecord, and in skillc_log and skillc_calls.
OPTIONAL_FIELDS = (
    "key_id",
    "client_id",
    "trace_id",
    "traceparent",
    "replay_of",
    "call_count",
    "parent_call_id",
)
JSON_COLUMNS = ("input", "output", "error", "actions")
LOG_COLUMNS = (
    *("part", "call_id", "time", "user_id", "skill_id", "version", "code_hash", "operation"),
    *("status", "duration_us", "read_only", *JSON_COLUMNS, "logged_at"),
    *("subject", "salt", *OPTIONAL_FIELDS),
)
"""The log's columns, in the order in which they are hashed."""

# The first five have the same meaning as in the log.
_HISTORY_COLUMNS = (
    *("'event'", "event", "time", "actor", "skill_id"),
    *("note", "database_role", "version", "detail"),
)
_UTC_TEXT = """to_char({} AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"')"""
_ON_POSTGRES = {
    "read_only": "read_only::integer",
    **{name: _UTC_TEXT.format(name) for name in ("time", "logged_at")},
    **{name: f"{name}::text" for name in JSON_COLUMNS},
}
_PAGE_ROWS = 1000
_MAX_NUMBER = 2**63 - 1

Values = list[Any]


class Entry(NamedTuple):
    """What a commit keeps of an entry, also after the entry is pruned."""

    number: int
    part: str
    name: str
    """The call's id, or the kind of event."""
    time: str
    skill: str
    """The `skill_tag` of the entry's skill."""
    hash: str


class Commit(NamedTuple):
    writer: str
    number: int
    """The number of its first entry."""
    time: str
    previous: str
    anchors: str
    """JSON with the heads of the unsigned chains that this commit's signature covers, or empty."""
    entries: str
    hash: str = ""
    signature: str | None = None

    def computed_hash(self) -> str:
        return _hash("\n".join(map(str, self[:6])))

    def link(self) -> str:
        """The value that the next commit stores as `previous`."""
        return self.hash if self.signature is None else _hash(f"{self.hash}\n{self.signature}")


COMMIT_COLUMNS = ", ".join(Commit._fields)
INSERT_COMMIT = f"INSERT INTO skillc_commits ({COMMIT_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"


def content(values: Values) -> bytes:
    """The bytes that are hashed. It drops the trailing nulls from `values`."""
    while values[-1] is None:
        values.pop()
    return encode(values)


@lru_cache(maxsize=1024)
def skill_tag(skill_id: str | None) -> str:
    """A short hash of the id for commits, since a refused call's id is the caller's own text."""
    return _hash(skill_id or "")[:12]


def seal(
    writer: str,
    previous: Commit | None,
    entries: Iterable[tuple[int, Values, bytes]],
    key: "SigningKey | None" = None,
    anchors: str = "",
) -> Commit:
    """The next commit, for entries given by their number, values and `content`."""
    listed = [
        (number, row[0], row[1], row[2], skill_tag(row[4]), sha256(data).hexdigest())
        for number, row, data in entries
    ]
    link, now = previous.link() if previous else "", timestamp(datetime.now(UTC))
    fields = writer, listed[0][0], now, link, anchors, encode(listed).decode()
    digest = Commit(*fields).computed_hash()
    return Commit(*fields, digest, key.sign(NAMESPACE, digest) if key else None)


def seal_stored(db: Registry, writer: str, rows: Iterator[tuple[int, Values]]) -> None:
    """Adds commits for entries that are already stored. Call it in a transaction."""
    last = head(db, writer)
    while page := list(islice(rows, _PAGE_ROWS)):
        last = seal(writer, last, ((number, row, content(row)) for number, row in page))
        db.rows(INSERT_COMMIT, *last)


def head(db: Registry, writer: str) -> Commit | None:
    rows = db.rows(
        f"SELECT {COMMIT_COLUMNS} FROM skillc_commits WHERE writer = ? "
        "ORDER BY number DESC LIMIT 1",
        writer,
    )
    return Commit(**rows[0]) if rows else None


def writers(db: Registry, table: str = "skillc_commits") -> Iterator[str]:
    """Lists the writers. It loops in SQL, since a damaged name cannot be bound as a parameter."""
    rows = db.rows(
        f"WITH RECURSIVE found (name) AS (SELECT min(writer) FROM {table} UNION ALL "
        f"SELECT (SELECT min(writer) FROM {table} WHERE writer > name) FROM found "
        "WHERE name IS NOT NULL) SELECT name FROM found WHERE name IS NOT NULL"
    )
    return (row["name"] for row in rows)


def commits(db: Registry, writer: str) -> Iterator[Commit]:
    columns = ", ".join(Commit._fields[2:])
    select = f"SELECT number, {columns} FROM skillc_commits WHERE writer = ? AND"
    # One commit can list thousands of entries, so its pages are smaller.
    for number, values in _pages(db, select, "number", [writer], -_MAX_NUMBER, _PAGE_ROWS // 10):
        yield Commit(writer, number, *values)


def stored_entries(
    db: Registry, writer: str, after: int = -_MAX_NUMBER
) -> Iterator[tuple[int, Values]]:
    """The number and the values of each entry in a chain, in order."""
    forms = _ON_POSTGRES if db.connection.dialect == "postgres" else {}
    columns = ", ".join(
        f"{forms.get(name, name)} AS value_{index}"
        for index, name in enumerate(_HISTORY_COLUMNS if writer == HISTORY else LOG_COLUMNS)
    )
    if writer == HISTORY:
        return _pages(db, f"SELECT id, {columns} FROM skillc_history WHERE", "id", [], after)
    select = f"SELECT number, {columns} FROM skillc_log WHERE writer = ? AND"
    return _pages(db, select, "number", [writer], after)


def _pages(
    db: Registry, select: str, key: str, values: Sequence[str], after: int, size: int = _PAGE_ROWS
) -> Iterator[tuple[int, Values]]:
    sql = f"{select} {key} > ? AND {key} <= {_MAX_NUMBER} ORDER BY {key} LIMIT {size}"
    while True:
        rows = db.raw_rows(sql, *values, after)
        for row in rows:
            after, *rest = row.values()
            yield after, rest
        if len(rows) < size:
            return


def _hash(text: str) -> str:
    return sha256(text.encode()).hexdigest()
