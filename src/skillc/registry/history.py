"""The history of changes to versions, keys and the log.

Triggers write most events. skillc seals them into a chain whenever it changes the registry, so an
event from plain SQL stays unsealed until then. A `sealed` event does the same for a new version: it
holds the hashes of its row and its bundle, which a trigger cannot compute on SQLite.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256

from skillc.core.jsonvalue import Json, dumps, loads
from skillc.registry import chain
from skillc.registry.connection import Registry
from skillc.runtime.db.connection import Row

# Selects the events that agree with the tables, as those that a trigger wrote do.
_FROM_SQL = """
SELECT id FROM skillc_history AS h WHERE id > ? AND CASE
    WHEN event = 'approved' THEN EXISTS (
        SELECT 1 FROM skillc_approvals AS a
        WHERE (a.skill_id, a.version, a.approved_by) = (h.skill_id, h.version, h.actor)
    ) AND 'approved' <> coalesce((
        SELECT event FROM skillc_history AS e
        WHERE (e.skill_id, e.version, e.actor) = (h.skill_id, h.version, h.actor)
            AND e.event IN ('approved', 'withdrawn') AND e.id < h.id
        ORDER BY e.id DESC LIMIT 1
    ), '')
    WHEN actor IS NOT NULL THEN false
    WHEN event IN ('key_created', 'key_changed', 'key_revoked', 'key_deleted') THEN true
    WHEN NOT EXISTS (
        SELECT 1 FROM skills AS s WHERE (s.skill_id, s.version) = (h.skill_id, h.version)
    ) THEN false
    WHEN event IN ('registered', 'released') THEN NOT EXISTS (
        SELECT 1 FROM skillc_history AS e
        WHERE (e.skill_id, e.version, e.event) = (h.skill_id, h.version, h.event) AND e.id < h.id
    )
    ELSE event IN ('activated', 'deactivated')
END
"""
_UNSEALED_VERSIONS = """
SELECT skill_id, version FROM skillc_history JOIN skills USING (skill_id, version)
WHERE event IN ('adopted', 'registered', 'released', 'sealed') GROUP BY skill_id, version
HAVING max(id) > max(CASE WHEN event = 'sealed' THEN id ELSE 0 END) ORDER BY max(id)
"""
_ONE_VERSION = "WHERE skill_id = ? AND version = ?"


@contextmanager
def change(db: Registry, actor: str | None = None, note: str | None = None) -> Iterator[None]:
    """A transaction whose events name `actor` and `note`, and are sealed when it commits."""
    with db.transaction(actor, note):
        sealed = last_sealed(db)
        earlier, start = from_sql(db), db.value("SELECT max(id) FROM skillc_history") or 0
        yield
        for skill_id, version in unsealed_versions(db):
            _seal_version(db, skill_id, version)
        events = chain.stored_entries(db, chain.HISTORY, sealed)
        trusted = (event for event in events if event[0] > start or event[0] in earlier)
        chain.seal_stored(db, chain.HISTORY, trusted)


def record(
    db: Registry,
    event: str,
    actor: str,
    detail: Json,
    *,
    skill_id: str = "",
    version: int = 0,
    note: str | None = None,
) -> None:
    """Adds an event that no trigger writes. Call it inside `change`."""
    db.rows(
        "INSERT INTO skillc_history (skill_id, version, event, actor, note, detail) "
        "VALUES (?, ?, ?, ?, ?, ?)",
        *(skill_id, version, event, actor, note, dumps(detail)),
    )


def events(db: Registry, *kinds: str) -> list[Row]:
    """The events of these kinds, or all, oldest first. `detail` is a dict."""
    only = f"WHERE event IN ({', '.join('?' * len(kinds))})" if kinds else ""
    rows = db.rows(
        "SELECT id, time, skill_id, version, event, actor, database_role, note, detail "
        f"FROM skillc_history {only} ORDER BY id",
        *kinds,
    )
    return [row | {"time": str(row["time"]), "detail": _detail(row["detail"])} for row in rows]


def author(event: Row) -> str:
    role = event["database_role"]
    return event["actor"] or (f"SQL, as {role}" if role else "SQL")


def last_sealed(db: Registry) -> int:
    last = chain.head(db, chain.HISTORY)
    try:
        return int(loads(last.entries)[-1][0]) if last else 0
    except (ValueError, LookupError, TypeError):  # A damaged commit must not block a rollback.
        return last.number if last else 0


def from_sql(db: Registry) -> set[int]:
    """The ids of the unsealed events that a trigger can have written. Any other was forged."""
    return {row["id"] for row in db.rows(_FROM_SQL, last_sealed(db))}


def unsealed_versions(db: Registry) -> list[tuple[str, int]]:
    return [(row["skill_id"], row["version"]) for row in db.rows(_UNSEALED_VERSIONS)]


def row_values(db: Registry, skill_id: str, version: int) -> Row:
    """What a `sealed` event holds of a row in `skills`."""
    rows = db.rows(f"SELECT code_hash, schema FROM skills {_ONE_VERSION}", skill_id, version)
    return {name: hash_of(value) for row in rows for name, value in row.items()}


def hash_of(*values: object) -> str:
    return sha256("\n".join(map(str, values)).encode()).hexdigest()


def _seal_version(db: Registry, skill_id: str, version: int) -> None:
    """Records a `sealed` event. It holds the approvals too, as older formats' events do not."""
    key = skill_id, version
    digest = db.value(f"SELECT digest FROM skillc_bundles {_ONE_VERSION}", *key)
    given = db.rows(
        f"SELECT approved_by, digest, approved_at FROM skillc_approvals {_ONE_VERSION}", *key
    )
    detail = {
        "row": row_values(db, *key),
        "bundle": {"digest": str(digest)} if digest else {},
        "approvals": {
            str(row.pop("approved_by")): {name: str(value) for name, value in row.items()}
            for row in given
        },
    }
    record(db, "sealed", "skillc", detail, skill_id=skill_id, version=version)


def seal(db: Registry) -> None:
    """Seals the events and versions that plain SQL or an earlier format left unsealed."""
    if from_sql(db) or unsealed_versions(db):
        with change(db):
            pass


def _detail(text: str | None) -> dict[str, Json]:
    try:
        value = loads(text or "{}")
    except (ValueError, TypeError):
        return {}
    return value if isinstance(value, dict) else {}
