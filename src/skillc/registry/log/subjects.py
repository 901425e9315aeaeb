"""The log's links to people: their key, the links that a search cannot find, and erasure."""

import os
import secrets
import time
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from skillc.core.diagnostics import counted
from skillc.core.errors import RefusedError, SkillcError
from skillc.registry import history
from skillc.registry.connection import Registry
from skillc.runtime.audit.subjects import KEY_VARIABLE, MAX_LINKS, OVERFLOW, Pseudonyms
from skillc.runtime.db import sqlite_path

_LINKS_PER_ERASURE = 5000
_CHECKPOINT_WAIT_MS = 50
_PAUSE_SECONDS = 0.25


def stored_key(url: str, *, create: bool = False) -> Pseudonyms | None:
    """The key in a file beside a SQLite registry, for use where none is configured."""
    if (registry := sqlite_path(url)) is None:
        return None
    path = registry.with_suffix(".subject-key")
    try:
        if create and not path.exists():
            _create_key(path)
        return Pseudonyms(path.read_text().strip(), is_stored=True) if path.exists() else None
    except OSError as error:
        raise SkillcError(f"cannot use the key in {path}: {error.strerror}") from None


def _create_key(path: Path) -> None:
    """Servers that start together all get the same key, and none reads half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
        print(secrets.token_hex(32), file=draft, flush=True)
        os.fsync(draft.fileno())
        os.link(draft.name, path)


def search_gaps(db: Registry, key: Pseudonyms) -> list[str]:
    """Says which calls a search or an erasure with this key can miss. Refuses a wrong key."""
    groups = db.rows(
        "SELECT CASE WHEN salt LIKE ? THEN substr(salt, 1, ?) END AS key_id, "
        "count(*) AS links, max(time) AS latest "
        "FROM skillc_log WHERE subject IS NOT NULL GROUP BY 1",
        *("%:%", len(key.id)),
    )
    # A link that does not name its key was made with a configured one, which may be this one.
    own = {key.id} if key.is_stored else {key.id, None}
    gaps = []
    if others := [group for group in groups if group["key_id"] not in own]:
        if len(others) == len(groups):
            raise SkillcError(
                f"no link in the log was made with this key; give {KEY_VARIABLE} the value that "
                "the servers have, or unset it if they have none"
            )
        links = counted(sum(group["links"] for group in others), "link")
        latest = max(group["latest"] for group in others)
        gaps.append(
            f"another {KEY_VARIABLE} made {links} to people, the latest at {latest}; "
            "repeat this with that key"
        )
    [overflow] = db.rows(
        "SELECT count(DISTINCT call_id) AS calls, max(call_id) AS latest "
        "FROM skillc_log WHERE subject = ?",
        OVERFLOW,
    )
    if overflow["calls"]:
        gaps.append(
            f"only the first {MAX_LINKS:,} people are linked in "
            f"{counted(overflow['calls'], 'call')}, such as {overflow['latest']}"
        )
    return gaps


def erase(db: Registry, subject: str, actor: str, note: str | None = None) -> int:
    """Deletes the links to a pseudonym, and returns the number of their calls. The calls stay."""
    call_ids: set[str] = set()
    while True:
        with history.change(db, actor):
            rows = db.rows(
                "DELETE FROM skillc_log WHERE (writer, number) IN (SELECT writer, number "
                f"FROM skillc_log WHERE subject = ? LIMIT {_LINKS_PER_ERASURE}) RETURNING call_id",
                subject,
            )
            history.record(db, "erased", actor, {"links": len(rows)}, note=note)
        call_ids.update(row["call_id"] for row in rows)
        if len(rows) < _LINKS_PER_ERASURE:
            break
        time.sleep(_PAUSE_SECONDS)
    if db.connection.dialect == "sqlite":
        _empty_write_ahead_log(db)
    return len(call_ids)


def _empty_write_ahead_log(db: Registry) -> None:
    """Tries short checkpoints, since one blocks all writers while it waits for a reader."""
    deadline, usual_wait = time.monotonic() + db.connection.timeout, db.value("PRAGMA busy_timeout")
    db.rows(f"PRAGMA busy_timeout = {_CHECKPOINT_WAIT_MS}")
    try:
        while db.value("PRAGMA wal_checkpoint(TRUNCATE)"):
            if time.monotonic() > deadline:
                raise RefusedError(
                    "the links are deleted, but a reader keeps them in SQLite's write-ahead log; "
                    "erase again once it has finished"
                )
            time.sleep(_PAUSE_SECONDS)
    finally:
        db.rows(f"PRAGMA busy_timeout = {usual_wait}")
