"""Stores, approves and activates versions. The database's triggers enforce the same rules."""

import re
from dataclasses import dataclass

from skillc.core.diagnostics import suggestion
from skillc.core.errors import RefusedError
from skillc.core.formats.registry import storable_json
from skillc.core.jsonvalue import dumps
from skillc.registry import history
from skillc.registry.connection import MAX_VERSION, Registry
from skillc.registry.releases.bundle import BadBundle, Bundle, read_document
from skillc.runtime.db.connection import Row

ROLLBACK_NOTE = re.compile("rollback(?:: (.*))?", re.DOTALL)
"""The note by which the history tells a rollback from any other switch."""

_ONE_VERSION = "skill_id = ? AND version = ?"


@dataclass(frozen=True)
class Switch:
    skill_id: str
    before: int | None
    after: int | None


def store(db: Registry, bundle: Bundle, actor: str) -> str:
    """Stores the row and the bundle where they are missing, and returns the stored digest."""
    key = bundle.skill_id, bundle.version
    with history.change(db, actor):
        if digest := check_storable(db, bundle):
            return digest
        if not db.rows(f"SELECT 1 FROM skills WHERE {_ONE_VERSION}", *key):
            db.rows(
                "INSERT INTO skills (skill_id, version, schema, code_hash, active_flag) "
                "VALUES (?, ?, ?, ?, false)",
                *(*key, _row_schema(bundle), bundle.code_hash),
            )
        db.rows(
            "INSERT INTO skillc_bundles (skill_id, version, digest, content) VALUES (?, ?, ?, ?)",
            *(*key, bundle.digest, bundle.content),
        )
    return bundle.digest


def check_storable(db: Registry, bundle: Bundle) -> str | None:
    """Refuses to change a released version. Returns the stored bundle's digest, if there is one."""
    rows = db.rows(
        "SELECT code_hash, schema, digest FROM skills "
        f"LEFT JOIN skillc_bundles USING (skill_id, version) WHERE {_ONE_VERSION}",
        *(bundle.skill_id, bundle.version),
    )
    if not rows:
        return None
    row, name = rows[0], f"{bundle.skill_id} version {bundle.version}"
    if row["code_hash"] != bundle.code_hash:
        last = db.value("SELECT max(version) FROM skills WHERE skill_id = ?", bundle.skill_id)
        raise RefusedError(
            f"{name} is already released with other content; "
            f"set x-skill.version to {last + 1} and run `skillc generate`"
        )
    if row["digest"] is None and not _has_schema(row, bundle):
        raise RefusedError(
            f"the row of {name} has these sources but another contract; release it with the "
            "skillc version and project settings that wrote its migration, or as a new version"
        )
    digest: str | None = row["digest"]
    return digest


def load(db: Registry, skill_id: str, version: int, *, approved: bool = False) -> Bundle | None:
    """The bundle, checked against itself and its row. None if there is no such version."""
    if not 0 <= version <= MAX_VERSION:
        return None
    rows = db.rows(
        "SELECT code_hash, schema, digest, content FROM skills "
        f"LEFT JOIN skillc_bundles USING (skill_id, version) WHERE {_ONE_VERSION}",
        *(skill_id, version),
    )
    if not rows:
        return None
    row, name = rows[0], f"{skill_id} version {version}"
    if row["digest"] is None:
        raise BadBundle(f"{name} has no bundle; run `skillc release {skill_id}`")
    try:
        content = row["content"]
        bundle = Bundle.read(content if isinstance(content, bytes) else b"", row["digest"])
    except BadBundle as error:
        raise BadBundle(f"{name}: {error}") from None
    if (bundle.skill_id, bundle.version, bundle.code_hash) != (skill_id, version, row["code_hash"]):
        raise BadBundle(f"{name}: the bundle does not have the row's code_hash")
    if not _has_schema(row, bundle):
        raise BadBundle(f"{name}: the row's schema is not the bundle's contract")
    if approved and not approvers(db, bundle):
        raise RefusedError(
            f"{name} is not approved; run `skillc approve {skill_id} {version} --by NAME`"
        )
    return bundle


def require(db: Registry, skill_id: str, version: int, *, approved: bool = False) -> Bundle:
    require_row(db, skill_id, version)
    bundle = load(db, skill_id, version, approved=approved)
    assert bundle, "rows are never deleted"
    return bundle


def require_row(db: Registry, skill_id: str, version: int) -> None:
    if version not in (released := _released(db, skill_id)):
        listed = ", ".join(map(str, released))
        raise RefusedError(f"{skill_id} has no version {version}; it has {listed}")


def refuse_rejected(db: Registry, skill_id: str, version: int) -> None:
    select = f"SELECT actor, note FROM skillc_history WHERE {_ONE_VERSION} AND event = 'rejected'"
    for row in db.rows(select, skill_id, version):
        raise RefusedError(
            f"{skill_id} version {version} was rejected by {row['actor']}: {row['note']}"
        )


def require_activatable(db: Registry, skill_id: str, version: int) -> Bundle:
    require_row(db, skill_id, version)
    refuse_rejected(db, skill_id, version)
    return require(db, skill_id, version, approved=True)


def approvers(db: Registry, bundle: Bundle) -> list[str]:
    rows = db.rows(
        f"SELECT approved_by FROM skillc_approvals WHERE {_ONE_VERSION} AND digest = ? "
        "ORDER BY approved_at",
        *(bundle.skill_id, bundle.version, bundle.digest),
    )
    return [row["approved_by"] for row in rows]


def approve(db: Registry, bundle: Bundle, by: str, note: str | None = None) -> None:
    with history.change(db, by, note):
        add_approval(db, bundle, by)


def add_approval(db: Registry, bundle: Bundle, by: str) -> None:
    refuse_rejected(db, bundle.skill_id, bundle.version)
    db.rows(
        "INSERT INTO skillc_approvals (skill_id, version, digest, approved_by) "
        "VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
        *(bundle.skill_id, bundle.version, bundle.digest, by),
    )


def active_version(db: Registry, skill_id: str) -> int | None:
    version: int | None = db.value(
        "SELECT version FROM skills WHERE skill_id = ? AND active_flag", skill_id
    )
    return version


def activate(
    db: Registry,
    skill_id: str,
    version: int,
    actor: str,
    note: str | None = None,
    *,
    expected: Switch | None = None,
) -> Switch:
    """Activates a version. Here and below, a switch that differs from `expected` is refused."""
    require_activatable(db, skill_id, version)
    with history.change(db, actor, _not_a_rollback(note)):
        return switch(db, skill_id, version, expected)


def disable(
    db: Registry,
    skill_id: str,
    actor: str,
    note: str | None = None,
    *,
    expected: Switch | None = None,
) -> Switch:
    with history.change(db, actor, _not_a_rollback(note)):
        _released(db, skill_id)
        return switch(db, skill_id, None, expected)


def skill_ids(db: Registry) -> list[str]:
    return sorted(str(row["skill_id"]) for row in db.rows("SELECT DISTINCT skill_id FROM skills"))


def unknown_skill(db: Registry, skill_id: str) -> RefusedError:
    return RefusedError(f"no skill {skill_id!r} is released; {suggestion(skill_id, skill_ids(db))}")


def _released(db: Registry, skill_id: str) -> list[int]:
    rows = db.rows("SELECT version FROM skills WHERE skill_id = ? ORDER BY version", skill_id)
    if not rows:
        raise unknown_skill(db, skill_id)
    return [row["version"] for row in rows]


def _not_a_rollback(note: str | None) -> str | None:
    return f'"{note}"' if note and ROLLBACK_NOTE.fullmatch(note) else note


def switch(db: Registry, skill_id: str, version: int | None, expected: Switch | None) -> Switch:
    """Changes which version is active. Call it inside `history.change`."""
    before = active_version(db, skill_id)
    if expected not in (None, Switch(skill_id, before, version)):
        raise RefusedError(f"{skill_id} was switched in the meantime; look at it again")
    if version is None:
        db.rows(
            "UPDATE skills SET active_flag = false WHERE skill_id = ? AND active_flag", skill_id
        )
    else:
        db.rows(f"UPDATE skills SET active_flag = true WHERE {_ONE_VERSION}", skill_id, version)
    if active_version(db, skill_id) != version:
        raise RefusedError("row-level security does not let this role change the table skills")
    return Switch(skill_id, before, version)


def _row_schema(bundle: Bundle) -> str:
    return storable_json(dumps(bundle.contract.document))


def _has_schema(row: Row, bundle: Bundle) -> bool:
    try:
        stored, bundled = read_document(row["schema"]), read_document(_row_schema(bundle))
        for document in (stored, bundled):
            # The skills that it calls may have changed since its migration was written.
            document["x-skill"].pop("called", None)
        return bool(stored == bundled)
    except (
        ValueError,
        AttributeError,
        LookupError,
        TypeError,
    ):  # SQLite lets a column hold anything.
        return False
