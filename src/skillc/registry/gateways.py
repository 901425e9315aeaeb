"""What each running gateway last said of itself, for `skillc status`."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from datetime import timedelta

from skillc.formats.registry import storable_json
from skillc.jsonvalue import dumps, loads
from skillc.registry.connection import Connection, timestamp

SILENT_AFTER = timedelta(seconds=45)
FORGOTTEN_AFTER = timedelta(days=1)


@dataclass(frozen=True)
class SkillState:
    skill_id: str
    wanted: int | None
    """The active version, as the gateway last saw it."""
    serving: int | None
    error: str | None = None
    """Why `wanted` does not start."""


def report(db: Connection, gateway_id: str, states: Iterable[SkillState]) -> None:
    db.rows(
        "INSERT INTO skillc_gateways (gateway_id, skills) VALUES (?, ?) ON CONFLICT (gateway_id) "
        "DO UPDATE SET skills = excluded.skills, seen_at = excluded.seen_at",
        *(gateway_id, storable_json(dumps(list(map(asdict, states))))),
    )
    db.rows("DELETE FROM skillc_gateways WHERE seen_at < ?", timestamp(db.now() - FORGOTTEN_AFTER))


def forget(db: Connection, gateway_id: str) -> None:
    db.rows("DELETE FROM skillc_gateways WHERE gateway_id = ?", gateway_id)


def running(db: Connection) -> dict[str, list[SkillState]]:
    rows = db.rows(
        "SELECT gateway_id, skills FROM skillc_gateways WHERE seen_at > ? ORDER BY gateway_id",
        timestamp(db.now() - SILENT_AFTER),
    )
    return {
        row["gateway_id"]: [
            SkillState(each["skill_id"], each["wanted"], each["serving"], each["error"])
            for each in loads(row["skills"])
        ]
        for row in rows
    }
