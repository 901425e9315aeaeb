"""Signed releases and approvals, and the four-eyes rule that gateways apply to them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

import msgspec

from skillc.core.diagnostics import counted
from skillc.core.errors import RefusedError, SkillcError
from skillc.registry import gateways, history
from skillc.registry.connection import MAX_VERSION, Registry, timestamp
from skillc.registry.releases import versions
from skillc.registry.releases.bundle import Bundle
from skillc.registry.signing.signers import AllowedSigners, AnySigner
from skillc.registry.signing.ssh import fingerprint, signer_of
from skillc.runtime.db.connection import Row

SIGNERS_VARIABLE = "SKILLC_APPROVERS"
COUNT_VARIABLE = "SKILLC_APPROVALS"

Action = Literal["release", "approval"]

_ONE_VERSION = "skill_id = ? AND version = ?"


class Signer(Protocol):
    public_key: bytes

    def sign(self, namespace: str, message: str) -> str: ...


class SignedStatement(msgspec.Struct, frozen=True, omit_defaults=True):
    """The JSON statement that is signed, in the namespace skillc-release or skillc-approval."""

    action: Action
    skill: str
    version: int
    digest: str
    person: str
    time: datetime
    check: str | None = None
    """The SHA-256 of the report of `release --check`."""

    @property
    def namespace(self) -> str:
        return f"skillc-{self.action}"


class Signature(NamedTuple):
    """A signature that is valid. `Policy` says whether its key counts."""

    statement: SignedStatement
    public_key: bytes
    text: str
    """The bytes of the statement that were signed."""
    value: str

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.public_key)

    def as_json(self) -> dict[str, str]:
        said = self.statement
        return {
            "action": said.action,
            "person": said.person,
            "key": self.fingerprint,
            "time": timestamp(said.time),
        }


@dataclass(frozen=True)
class Policy:
    signers: AllowedSigners | AnySigner
    required: int = 1

    @classmethod
    def configured(cls, environ: Mapping[str, str]) -> "Policy | None":
        path, count = (environ.get(name, "").strip() for name in (SIGNERS_VARIABLE, COUNT_VARIABLE))
        if count and not re.fullmatch("[1-9][0-9]{0,2}", count):
            raise SkillcError(f"{COUNT_VARIABLE} must be a number from 1 to 999, not {count!r}")
        if count and not path:
            raise SkillcError(f"{COUNT_VARIABLE} needs {SIGNERS_VARIABLE}, which says who counts")
        return cls(AllowedSigners(Path(path)), int(count or 1)) if path else None

    def names(self, signature: Signature) -> list[str]:
        """The signer's names in the file. Empty if it does not list the signer."""
        said = signature.statement
        return self.signers.names(signature.public_key, said.namespace, said.time, said.person)

    def approvers(self, signatures: Sequence[Signature]) -> list[str]:
        """The listed people who approved, each once, without whoever signed the release."""
        releases = [found for found in signatures if found.statement.action == "release"]
        seen = {name.casefold() for release in releases for name in self.names(release)}
        release_keys, people = {release.public_key for release in releases}, []
        for signature in signatures:
            names = [] if signature.public_key in release_keys else self.names(signature)
            if names and seen.isdisjoint(map(str.casefold, names)):
                people.append(names[0])
            seen.update(map(str.casefold, names))
        return people

    def refusal(self, signatures: Sequence[Signature], *, staging: bool = False) -> str | None:
        """Why a bundle with these signatures must not run. Staging needs only a signed release."""
        releases = [found for found in signatures if found.statement.action == "release"]
        if not releases:
            return "its release is not signed; run `skillc release --key FILE`"
        if not any(map(self.names, releases)):
            return (
                f"its release is signed by {releases[0].fingerprint}, "
                f"which {SIGNERS_VARIABLE} does not list"
            )
        if staging or (count := len(self.approvers(signatures))) >= self.required:
            return None
        return (
            f"it has {counted(count, 'signed approval')} from listed people other than the "
            f"releaser, and needs {self.required}; run `skillc approve --key FILE`"
        )


def sign(
    key: Signer,
    action: Action,
    bundle: Bundle,
    person: str,
    *,
    check: str | None = None,
    policy: Policy | None = None,
) -> Signature:
    """Signs without storing. With a policy, it refuses a signature that would not count."""
    now = datetime.now(UTC).replace(microsecond=0)
    said = SignedStatement(
        action, bundle.skill_id, bundle.version, bundle.digest, person, now, check
    )
    if policy and not policy.signers.names(key.public_key, said.namespace, now, person):
        raise RefusedError(
            f"{SIGNERS_VARIABLE} does not list the key {fingerprint(key.public_key)} "
            f"for {person} in the namespace {said.namespace}"
        )
    text = msgspec.json.encode(said).decode()
    return Signature(said, key.public_key, text, key.sign(said.namespace, text))


def owner_of(key: Signer, action: Action, claimed: str, policy: Policy | None) -> str:
    """The name to sign with: from the approvers file, or as claimed, or else the fingerprint."""
    now, namespace = datetime.now(UTC), f"skillc-{action}"
    listed = policy.signers.names(key.public_key, namespace, now, claimed) if policy else []
    return next(iter(listed), claimed or fingerprint(key.public_key))


def signatures(db: Registry, skill_id: str, version: int, digest: str | None) -> list[Signature]:
    """The valid signatures of this bundle, oldest first. Only what they sign is trusted."""
    rows = db.rows(
        f"SELECT statement, signature FROM skillc_signatures WHERE {_ONE_VERSION}",
        *(skill_id, version),
    )
    valid = filter(None, (_verified(str(row["statement"]), str(row["signature"])) for row in rows))
    wanted = skill_id, version, digest
    found = [
        s for s in valid if (s.statement.skill, s.statement.version, s.statement.digest) == wanted
    ]
    return sorted(found, key=lambda signature: (signature.statement.time, signature.text))


def refusal(
    db: Registry, skill_id: str, version: int, digest: str | None, policy: Policy | None
) -> str | None:
    """Why a gateway with this policy must not serve the bundle, or None."""
    if policy and (reason := policy.refusal(signatures(db, skill_id, version, digest))):
        return reason
    approved = f"SELECT 1 FROM skillc_approvals WHERE {_ONE_VERSION} AND digest = ?"
    return None if db.rows(approved, skill_id, version, digest) else "it is not approved"


def store(db: Registry, signature: Signature) -> None:
    """Stores a signature in place of the signer's earlier one. Call it inside `history.change`."""
    said = signature.statement
    key = said.skill, said.version, said.action, said.person, signature.fingerprint
    _delete(db, *key)
    db.rows(
        "INSERT INTO skillc_signatures "
        "(skill_id, version, action, signed_by, fingerprint, statement, signature) "
        "VALUES (?, ?, ?, ?, ?, ?, ?)",
        *(*key, signature.text, signature.value),
    )
    detail = {"action": said.action, "key": signature.fingerprint, "digest": said.digest}
    detail["signature"] = history.hash_of(signature.text, signature.value)
    history.record(db, "signed", said.person, detail, skill_id=said.skill, version=said.version)


def approve(
    db: Registry,
    bundle: Bundle,
    person: str,
    note: str | None = None,
    *,
    key: Signer | None = None,
    policy: Policy | None = None,
) -> None:
    """Records an approval, signed if there is a key. The releaser cannot sign one."""
    if key is None:
        versions.approve(db, bundle, person, note)
        return
    signature = sign(key, "approval", bundle, person, policy=policy)
    with history.change(db, person, note):
        earlier = signatures(db, bundle.skill_id, bundle.version, bundle.digest)
        releases = [found for found in earlier if found.statement.action == "release"]
        if any(found.public_key == key.public_key for found in releases) or (
            policy and not policy.approvers([*releases, signature])
        ):
            raise RefusedError(
                f"{person} signed the release of {bundle.skill_id} version {bundle.version}, "
                "so someone else must approve it"
            )
        versions.add_approval(db, bundle, person)
        store(db, signature)


def require_rejectable(db: Registry, skill_id: str, version: int) -> None:
    """Raises if the version cannot be rejected. A damaged bundle does not prevent that."""
    versions.require_row(db, skill_id, version)
    versions.refuse_rejected(db, skill_id, version)
    served = (one.state(skill_id).serving for one in gateways.reports(db) if one.is_running)
    if version in (versions.active_version(db, skill_id), *served):
        raise RefusedError(
            f"{skill_id} version {version} is in service; roll it back or disable the skill first"
        )


def reject(db: Registry, skill_id: str, version: int, person: str, note: str) -> None:
    """Rejects a version permanently."""
    if not note.strip():
        raise SkillcError("a rejection needs a note that tells the releaser why")
    with history.change(db, person, note):
        require_rejectable(db, skill_id, version)
        history.record(db, "rejected", person, {}, skill_id=skill_id, version=version, note=note)


def withdraw(
    db: Registry,
    skill_id: str,
    version: int,
    person: str | None,
    note: str | None = None,
    *,
    key: Signer | None = None,
) -> list[str]:
    """Withdraws the approval of this person, this key, or both. Returns the approvers.

    A signed approval needs its key. The bundle is not read, so it may be damaged.
    """
    mine = fingerprint(key.public_key) if key else None
    where = f"{_ONE_VERSION} AND approved_by = ?"
    with history.change(db):
        people = require_withdrawable(db, skill_id, version, person, key)
        rows = _approval_keys(db, skill_id, version)
        for who in people:
            has_other = sum(row["approved_by"] == who for row in rows) > 1
            detail = {"key": mine, "has_other_signature": has_other}
            history.record(
                db, "withdrawn", who, detail, skill_id=skill_id, version=version, note=note
            )
            _delete(db, skill_id, version, "approval", who, mine)
            if not has_other:
                db.rows(f"DELETE FROM skillc_approvals WHERE {where}", skill_id, version, who)
    return people


def require_withdrawable(
    db: Registry, skill_id: str, version: int, person: str | None, key: Signer | None
) -> list[str]:
    """Returns the people whose approvals `withdraw` would take back, or says why it cannot."""
    mine, name = fingerprint(key.public_key) if key else None, f"{skill_id} version {version}"
    rows = _approval_keys(db, skill_id, version)
    theirs = [row for row in rows if person in (None, row["approved_by"])]
    if people := [row["approved_by"] for row in theirs if row["fingerprint"] == mine]:
        return people
    if not (person and theirs):
        whose = " ".join(filter(None, (person and f"by {person}", mine and f"with {mine}")))
        raise RefusedError(f"{name} has no approval {whose}")
    if (signed := theirs[0]["fingerprint"]) is None:
        raise RefusedError(f"{person}'s approval of {name} is not signed; leave out --key")
    raise RefusedError(
        f"{person}'s approval of {name} is signed with {signed}. To withdraw it, give its key: "
        f"`skillc approve {skill_id} {version} --withdraw --key FILE`"
    )


def _approval_keys(db: Registry, skill_id: str, version: int) -> list[Row]:
    """Each approver, once for each key that they signed with. An unsigned approval has none."""
    return db.rows(
        "SELECT approved_by, fingerprint FROM skillc_approvals AS a "
        "LEFT JOIN skillc_signatures AS s ON s.action = 'approval' "
        "AND (s.skill_id, s.version, s.signed_by) = (a.skill_id, a.version, a.approved_by) "
        "WHERE a.skill_id = ? AND a.version = ?",
        *(skill_id, version if 0 <= version <= MAX_VERSION else 0),
    )


def _delete(db: Registry, *key: object) -> None:
    db.rows(
        f"DELETE FROM skillc_signatures WHERE {_ONE_VERSION} "
        "AND action = ? AND signed_by = ? AND fingerprint = ?",
        *key,
    )


@lru_cache(maxsize=4096)
def _verified(text: str, value: str) -> Signature | None:
    try:
        said = msgspec.json.decode(text, type=SignedStatement)
    except ValueError:
        return None
    public_key = signer_of(value, said.namespace, text) if said.time.tzinfo else None
    return Signature(said, public_key, text, value) if public_key else None
