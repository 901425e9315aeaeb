"""Each skill's versions and history, and what gateways serve of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter

from skillc.registry import gateways, history
from skillc.registry.connection import Registry
from skillc.registry.gateways import GatewayReport, SkillState
from skillc.registry.releases import approvals, versions
from skillc.registry.releases.approvals import Policy
from skillc.registry.signing.signers import AnySigner
from skillc.runtime.db.connection import Row


@dataclass(frozen=True)
class Decision:
    """Who did something to a version, when, and why."""

    by: str
    time: str
    note: str | None

    @classmethod
    def of(cls, event: Row) -> "Decision":
        return cls(history.author(event), event["time"], event["note"])

    def __str__(self) -> str:
        return f"by {self.by}: {self.note}" if self.note else f"by {self.by}"


@dataclass(frozen=True)
class VersionStatus:
    version: int
    active: bool
    code_hash: str
    digest: str | None
    approved_by: list[str]
    unsigned: list[str]
    """The people in `approved_by` who have no valid signature."""
    approval_notes: dict[str, str]
    signatures: list[dict[str, str]]
    not_served: str | None
    """Why a gateway with the given policy would not serve it."""
    activated: Decision | None
    """The version's latest activation."""
    rolled_back: Decision | None
    """The rollback from it, unless it was activated again."""
    rejected: Decision | None
    start_error: str | None
    """Why a gateway could not start it."""

    @property
    def is_approved(self) -> bool:
        """Whether gateways accept its approvals."""
        return bool(self.approved_by) and not self.not_served

    @property
    def can_activate(self) -> bool:
        return self.is_approved and not (self.active or self.rejected)

    @property
    def state(self) -> str:
        if self.rejected:
            return "rejected"
        ready = "approved" if self.approved_by else "unapproved" if self.digest else "no bundle"
        if self.active:
            return "active" if self.approved_by else f"active, {ready}"
        return "rolled back" if self.rolled_back else "failed" if self.start_error else ready

    @property
    def fault(self) -> str | None:
        """Says that the version was rejected, did not start or was rolled back, if any is true."""
        if self.rejected:
            return f"was rejected {self.rejected}"
        if self.start_error:
            return f"did not start: {self.start_error}"
        return f"was rolled back {self.rolled_back}" if self.rolled_back else None

    @property
    def why_skipped(self) -> str | None:
        """Why a rollback does not go back to it."""
        if self.fault or self.is_approved:
            return self.fault
        if self.approved_by:
            return f"would not be served: {self.not_served}"
        return "is not approved" if self.digest else "has no bundle"


@dataclass(frozen=True)
class SkillStatus:
    skill_id: str
    versions: list[VersionStatus]
    reports: list[GatewayReport]
    """The reports of the gateways that serve the skill, or should."""
    history: list[Row]
    """The skill's events, oldest first."""

    @property
    def active(self) -> int | None:
        return next((entry.version for entry in self.versions if entry.active), None)

    @property
    def gateways(self) -> dict[str, SkillState]:
        """The skill's state on each running gateway, by the gateway's name."""
        return {one.name: one.state(self.skill_id) for one in self.reports if one.is_running}

    @property
    def lost_gateways(self) -> list[GatewayReport]:
        return [one for one in self.reports if not one.is_running]

    @property
    def served(self) -> list[int]:
        """The versions that answer calls. It has several while gateways disagree."""
        return sorted({state.serving for state in self.gateways.values() if state.serving})

    def version(self, number: int) -> VersionStatus:
        return next(entry for entry in self.versions if entry.version == number)

    @property
    def earlier(self) -> list[VersionStatus]:
        """The versions that were active before, the latest first."""
        inactive = {entry.version: entry for entry in self.versions if not entry.active}
        ended = (row["version"] for row in self.history[::-1] if row["event"] == "deactivated")
        return [inactive[number] for number in dict.fromkeys(ended) if number in inactive]

    @property
    def rollback_target(self) -> int | None:
        """The last version that worked."""
        return next((entry.version for entry in self.earlier if not entry.why_skipped), None)

    def baseline(self, candidate: int) -> int | None:
        """The version that the candidate would replace: the served one, where that is known."""
        if self.served:
            # While gateways disagree, the version that is not active is the one that callers know.
            return min(self.served, key=lambda one: (one == candidate, one == self.active))
        if self.active is not None and self.version(self.active).start_error:
            return self.rollback_target
        return self.active

    @property
    def undecided(self) -> list[VersionStatus]:
        """The versions after the highest that has ever been active, newest first."""
        highest = max([self.active or 0, *(entry.version for entry in self.earlier)])
        later = (entry for entry in reversed(self.versions) if entry.version > highest)
        return [entry for entry in later if entry.digest and not entry.rejected]


def status(db: Registry, ids: Sequence[str], policy: Policy | None = None) -> list[SkillStatus]:
    """The status of these skills, or of all.

    Without a policy, approvals are held to the number of signatures that gateways require.
    """
    known = versions.skill_ids(db)
    for skill_id in ids:
        if skill_id not in known:
            raise versions.unknown_skill(db, skill_id)
    reports = gateways.reports(db)
    required = max((one.required_approvals or 0 for one in reports if one.is_running), default=0)
    policy = policy or (Policy(AnySigner(), required) if required else None)
    found = []
    for skill_id in dict.fromkeys(ids or known):
        events = _history(db, skill_id)
        listed = list(_versions(db, skill_id, events, policy))
        is_active = any(entry.active for entry in listed)
        own = [
            one for one in reports if (is_active and one.is_running) or one.state(skill_id).wanted
        ]
        found.append(SkillStatus(skill_id, listed, own, events))
    return found


def status_of(db: Registry, skill_id: str, policy: Policy | None = None) -> SkillStatus:
    return status(db, [skill_id], policy)[0]


def _versions(
    db: Registry, skill_id: str, events: list[Row], policy: Policy | None
) -> Iterable[VersionStatus]:
    rows = db.rows(
        "SELECT version, active_flag, code_hash, digest, approved_by FROM skills "
        "LEFT JOIN skillc_bundles USING (skill_id, version) "
        "LEFT JOIN skillc_approvals USING (skill_id, version, digest) "
        "WHERE skill_id = ? ORDER BY version, approved_at",
        skill_id,
    )
    failures = gateways.start_failures(db, skill_id)
    for version, group in groupby(rows, itemgetter("version")):
        row, *others = group
        people = [one["approved_by"] for one in (row, *others) if one["approved_by"]]
        signed = approvals.signatures(db, skill_id, version, row["digest"])
        signers = {s.statement.person for s in signed if s.statement.action == "approval"}
        own = [event for event in events if event["version"] == version]
        latest = {event["event"]: Decision.of(event) for event in own}
        notes = {event["actor"]: event["note"] for event in own if event["event"] == "approved"}
        yield VersionStatus(
            version,
            bool(row["active_flag"]),
            row["code_hash"],
            row["digest"],
            approved_by=people,
            unsigned=[person for person in people if person not in signers],
            approval_notes={person: notes[person] for person in people if notes.get(person)},
            signatures=[signature.as_json() for signature in signed],
            not_served=policy.refusal(signed) if policy else None,
            activated=latest.get("activated"),
            rolled_back=None if row["active_flag"] else _rollback(latest.get("deactivated")),
            rejected=latest.get("rejected"),
            start_error=failures.get(version),
        )


def _rollback(ended: Decision | None) -> Decision | None:
    found = ended and versions.ROLLBACK_NOTE.fullmatch(str(ended.note))
    return replace(ended, note=found[1]) if ended and found else None


def _history(db: Registry, skill_id: str) -> list[Row]:
    return db.rows(
        "SELECT time, version, event, actor, database_role, note FROM skillc_history "
        "WHERE skill_id = ? AND event <> 'sealed' ORDER BY id",
        skill_id,
    )
