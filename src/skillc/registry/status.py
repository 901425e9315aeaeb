"""Everything that `skillc status` tells of a skill."""

from collections.abc import Sequence
from dataclasses import dataclass

from skillc.registry import gateways, versions
from skillc.registry.connection import Connection, Row


@dataclass(frozen=True)
class VersionStatus:
    version: int
    active: bool
    code_hash: str
    digest: str | None
    approved_by: list[str]

    @property
    def state(self) -> str:
        ready = "approved" if self.approved_by else "unapproved" if self.digest else "no bundle"
        if self.active:
            return "active" if self.approved_by else f"active, {ready}"
        return ready


@dataclass(frozen=True)
class SkillStatus:
    skill_id: str
    versions: list[VersionStatus]
    gateways: dict[str, gateways.SkillState]
    history: list[Row]
    """Oldest first."""

    @property
    def active(self) -> int | None:
        return next((each.version for each in self.versions if each.active), None)


def status(db: Connection, ids: Sequence[str], changes: int) -> list[SkillStatus]:
    """Of these skills, or of all, each with its latest `changes` from the history."""
    known = versions.skill_ids(db)
    for skill_id in ids:
        if skill_id not in known:
            raise versions.unknown_skill(db, skill_id)
    running = gateways.running(db)
    return [
        SkillStatus(
            skill_id,
            _versions(db, skill_id),
            {name: s for name, states in running.items() for s in states if s.skill_id == skill_id},
            _history(db, skill_id, changes),
        )
        for skill_id in dict.fromkeys(ids or known)
    ]


def _versions(db: Connection, skill_id: str) -> list[VersionStatus]:
    found: dict[int, VersionStatus] = {}
    for row in db.rows(
        "SELECT version, active_flag, code_hash, digest, approved_by FROM skills "
        "LEFT JOIN skillc_bundles USING (skill_id, version) "
        "LEFT JOIN skillc_approvals USING (skill_id, version, digest) "
        "WHERE skill_id = ? ORDER BY version, approved_at",
        skill_id,
    ):
        version, active = row["version"], bool(row["active_flag"])
        each = VersionStatus(version, active, row["code_hash"], row["digest"], [])
        found.setdefault(version, each).approved_by.extend(filter(None, [row["approved_by"]]))
    return list(found.values())


def _history(db: Connection, skill_id: str, changes: int) -> list[Row]:
    return db.rows(
        "SELECT time, version, event, actor, database_role, note FROM skillc_history "
        "WHERE skill_id = ? ORDER BY id DESC LIMIT ?",
        *(skill_id, changes),
    )[::-1]
