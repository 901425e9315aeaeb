"""The report of `skillc check` that a release stores with its version."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from skillc.core.jsonvalue import Json
from skillc.registry import history
from skillc.registry.connection import Registry
from skillc.registry.releases.approvals import Signature
from skillc.registry.releases.bundle import Bundle, digest_of


@dataclass(frozen=True)
class StageReport:
    name: str
    status: str
    summary: str


@dataclass(frozen=True)
class CheckReport:
    summary: str
    stages: list[StageReport]
    diagnostics: list[dict[str, Json]]

    @property
    def incomplete_stages(self) -> list[str]:
        """The stages that did only part of their work. A skipped one had nothing to do."""
        return [stage.name for stage in self.stages if stage.status not in ("passed", "skipped")]

    @property
    def text(self) -> str:
        return msgspec.json.encode(self).decode()

    @property
    def digest(self) -> str:
        return digest_of(self.text.encode())


@dataclass(frozen=True)
class StoredCheck:
    report: CheckReport | None
    """None if the report was changed after it was stored."""
    time: str
    is_signed: bool


def store(db: Registry, bundle: Bundle, report: CheckReport, actor: str) -> None:
    """Stores a version's one report. Call it inside `history.change`."""
    skill_id, version = bundle.skill_id, bundle.version
    db.rows(
        "INSERT INTO skillc_checks (skill_id, version, report) VALUES (?, ?, ?)",
        *(skill_id, version, report.text),
    )
    history.record(
        db, "checked", actor, {"report": report.digest}, skill_id=skill_id, version=version
    )


def load(
    db: Registry, skill_id: str, version: int, signatures: Sequence[Signature] = ()
) -> StoredCheck | None:
    """Compares the report with its digest in the history and in the release's signature."""
    where, key = "WHERE skill_id = ? AND version = ?", (skill_id, version)
    rows = db.rows(f"SELECT report, checked_at FROM skillc_checks {where}", *key)
    if not rows:
        return None
    text = str(rows[0]["report"])
    digest = digest_of(text.encode())
    noted = db.value(f"SELECT detail FROM skillc_history {where} AND event = 'checked'", *key)
    signed = {signature.statement.check for signature in signatures} - {None}
    report = None
    if digest in str(noted) and signed <= {digest}:
        with suppress(ValueError):
            report = msgspec.json.decode(text, type=CheckReport)
    return StoredCheck(report, rows[0]["checked_at"], digest in signed)
