"""The data for `skillc status`: each skill's versions, its history, and what gateways report."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from datetime import timedelta
from itertools import groupby
from operator import itemgetter

from skillc.core.formats.registry import storable_json
from skillc.core.jsonvalue import dumps, loads
from skillc.registry import approvals, versions
from skillc.registry.approvals import Policy
from skillc.registry.connection import Registry, timestamp
from skillc.runtime.db.connection import Row

_SILENT_AFTER = timedelta(seconds=45)
_FORGOTTEN_AFTER = timedelta(days=1)


@dataclass(frozen=True)
class SkillState:
    skill_id: str
    wanted: int | None
    """The active version, as the gateway last saw it."""
    serving: int | None
    error: str | None = None
    """Why `wanted` does not start."""
    libraries: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    """Where the gateway differs from the serving bundle: the bundle's version, and its own."""
    warnings: Sequence[str] = ()
    """Where the database did not quite fit the serving version when that started."""


_STATE_KEYS = frozenset(known.name for known in fields(SkillState))


def report_gateway(db: Registry, gateway_id: str, states: Iterable[SkillState]) -> None:
    db.rows(
        "INSERT INTO skillc_gateways (gateway_id, skills) VALUES (?, ?) ON CONFLICT (gateway_id) "
        "DO UPDATE SET skills = excluded.skills, seen_at = excluded.seen_at",
        *(gateway_id, storable_json(dumps(list(map(asdict, states))))),
    )
    db.rows("DELETE FROM skillc_gateways WHERE seen_at < ?", timestamp(db.now() - _FORGOTTEN_AFTER))


def forget_gateway(db: Registry, gateway_id: str) -> None:
    db.rows("DELETE FROM skillc_gateways WHERE gateway_id = ?", gateway_id)


def _running_gateways(db: Registry) -> dict[str, list[SkillState]]:
    rows = db.rows(
        "SELECT gateway_id, skills FROM skillc_gateways WHERE seen_at > ? ORDER BY gateway_id",
        timestamp(db.now() - _SILENT_AFTER),
    )
    return {
        row["gateway_id"]: [
            SkillState(**{key: value for key, value in state.items() if key in _STATE_KEYS})
            for state in loads(row["skills"])
        ]
        for row in rows
    }


@dataclass(frozen=True)
class VersionStatus:
    version: int
    active: bool
    code_hash: str
    digest: str | None
    approved_by: list[str]
    unsigned: list[str]
    """Those of `approved_by` without a valid signature."""
    signatures: list[dict[str, str]]
    not_served: str | None
    """Why a gateway with the given policy would not serve it."""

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
    gateways: dict[str, SkillState]
    history: list[Row]
    """Oldest first."""

    @property
    def active(self) -> int | None:
        return next((entry.version for entry in self.versions if entry.active), None)


def status(
    db: Registry, ids: Sequence[str], changes: int, policy: Policy | None = None
) -> list[SkillStatus]:
    """The status of these skills, or of all, with the last `changes` entries of each history."""
    known = versions.skill_ids(db)
    for skill_id in ids:
        if skill_id not in known:
            raise versions.unknown_skill(db, skill_id)
    running = _running_gateways(db)
    return [
        SkillStatus(
            skill_id,
            versions_of(db, skill_id, policy),
            {
                name: state
                for name, states in running.items()
                for state in states
                if state.skill_id == skill_id
            },
            _history(db, skill_id, changes),
        )
        for skill_id in dict.fromkeys(ids or known)
    ]


def versions_of(db: Registry, skill_id: str, policy: Policy | None = None) -> list[VersionStatus]:
    rows = db.rows(
        "SELECT version, active_flag, code_hash, digest, approved_by FROM skills "
        "LEFT JOIN skillc_bundles USING (skill_id, version) "
        "LEFT JOIN skillc_approvals USING (skill_id, version, digest) "
        "WHERE skill_id = ? ORDER BY version, approved_at",
        skill_id,
    )
    found = []
    for version, group in groupby(rows, itemgetter("version")):
        row, *others = group
        people = [one["approved_by"] for one in (row, *others) if one["approved_by"]]
        signed = approvals.signatures(db, skill_id, version, row["digest"])
        signers = {s.statement.person for s in signed if s.statement.action == "approval"}
        found.append(
            VersionStatus(
                version,
                bool(row["active_flag"]),
                row["code_hash"],
                row["digest"],
                approved_by=people,
                unsigned=[person for person in people if person not in signers],
                signatures=[signature.as_json() for signature in signed],
                not_served=policy.refusal(signed) if policy else None,
            )
        )
    return found


def _history(db: Registry, skill_id: str, changes: int) -> list[Row]:
    return db.rows(
        "SELECT time, version, event, actor, database_role, note FROM skillc_history "
        "WHERE skill_id = ? ORDER BY id DESC LIMIT ?",
        *(skill_id, changes),
    )[::-1]
