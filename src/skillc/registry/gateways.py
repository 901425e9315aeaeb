"""What gateways report: the versions that they serve, and those that they cannot start."""

import re
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import timedelta
from operator import attrgetter

import msgspec

from skillc.core.diagnostics import counted
from skillc.core.formats.registry import storable_json
from skillc.core.jsonvalue import dumps
from skillc.registry.connection import Registry, timestamp
from skillc.runtime.db.connection import Row

SWITCH_SECONDS = 20
"""How long a switch waits for the gateways by default."""

_SILENT_AFTER = timedelta(seconds=45)
_FORGOTTEN_AFTER = timedelta(days=1)
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class SkillState:
    skill_id: str
    wanted: int | None
    """The active version, as the gateway last saw it."""
    serving: int | None
    error: str | None = None
    """Why `wanted` does not start."""
    libraries: dict[str, tuple[str, str | None]] = field(default_factory=dict)
    """The libraries whose versions differ: the serving bundle's version, and the gateway's."""
    warnings: Sequence[str] = ()
    """How the database differed from the serving version's spec when that version started."""

    @property
    def summary(self) -> str:
        serves = "nothing" if self.serving is None else f"version {self.serving}"
        error = f"; version {self.wanted} does not start: {self.error}" if self.error else ""
        return f"serves {serves}{error}"


@dataclass(frozen=True)
class GatewayReport:
    name: str
    seen_at: str
    is_running: bool
    """False if the gateway stopped reporting without shutting down."""
    states: list[SkillState]
    required_approvals: int | None
    """None if it needs no signatures."""
    error: str | None
    """Why it refuses the calls of all skills."""

    def state(self, skill_id: str) -> SkillState:
        known = (state for state in self.states if state.skill_id == skill_id)
        return next(known, SkillState(skill_id, None, None))


def report(
    db: Registry,
    name: str,
    states: Sequence[SkillState],
    required_approvals: int | None = None,
    error: str | None = None,
) -> None:
    # Failures are stored first, so that a rollback already skips any failure that a report shows.
    _note_start_failures(db, name, states)
    db.rows(
        "INSERT INTO skillc_gateways (gateway_id, skills, required_approvals, error) "
        "VALUES (?, ?, ?, ?) ON CONFLICT (gateway_id) DO UPDATE "
        "SET skills = excluded.skills, error = excluded.error, seen_at = excluded.seen_at",
        *(name, storable_json(dumps(list(map(asdict, states)))), required_approvals, error),
    )
    db.rows("DELETE FROM skillc_gateways WHERE seen_at < ?", timestamp(db.now() - _FORGOTTEN_AFTER))


def _note_start_failures(db: Registry, name: str, states: Sequence[SkillState]) -> None:
    """Stores new start failures, and deletes those that are resolved.

    One is resolved when this gateway serves the version, unless another live gateway reported it.
    """
    serving = {(state.skill_id, state.serving) for state in states}
    for row in db.rows(
        "SELECT skill_id, version, gateway_id FROM skillc_start_failures WHERE gateway_id NOT IN "
        "(SELECT gateway_id FROM skillc_gateways WHERE seen_at > ? AND gateway_id <> ?)",
        *(timestamp(db.now() - _SILENT_AFTER), name),
    ):
        if (row["skill_id"], row["version"]) in serving:
            where = "skill_id = ? AND version = ? AND gateway_id = ?"
            db.rows(f"DELETE FROM skillc_start_failures WHERE {where}", *row.values())
    for state in states:
        if state.error:
            db.rows(
                "INSERT INTO skillc_start_failures (skill_id, version, gateway_id, error) "
                "VALUES (?, ?, ?, ?) ON CONFLICT (skill_id, version) DO UPDATE "
                "SET gateway_id = excluded.gateway_id, error = excluded.error",
                *(state.skill_id, state.wanted, name, state.error),
            )


def forget(db: Registry, name: str) -> None:
    db.rows("DELETE FROM skillc_gateways WHERE gateway_id = ?", name)


def start_failures(db: Registry, skill_id: str) -> dict[int, str]:
    """Why a gateway could not start a version, by version."""
    rows = db.rows("SELECT version, error FROM skillc_start_failures WHERE skill_id = ?", skill_id)
    return {row["version"]: row["error"] for row in rows}


def reports(db: Registry) -> list[GatewayReport]:
    """The gateways' reports, without a silent gateway whose host and port another has taken."""
    recent = timestamp(db.now() - _SILENT_AFTER)
    rows = db.rows("SELECT * FROM skillc_gateways ORDER BY gateway_id")
    found = [_read(row, is_running=str(row["seen_at"]) > recent) for row in rows]
    in_use = {_address(one.name) for one in found if one.is_running}
    return [one for one in found if one.is_running or _address(one.name) not in in_use]


def _read(row: Row, *, is_running: bool) -> GatewayReport:
    try:
        states, error = msgspec.json.decode(row["skills"], type=list[SkillState]), row["error"]
    except (ValueError, TypeError):  # A damaged report must not block a rollback.
        states, error = [], "its report cannot be read"
    name, required = str(row["gateway_id"]), row["required_approvals"]
    return GatewayReport(name, row["seen_at"], is_running, states, required, error)


def _address(name: str) -> str:
    return re.sub("-[0-9a-f]{4}$", "", name)


@dataclass(frozen=True)
class Rollout:
    """Which of the running gateways followed a version switch."""

    switched: list[str]
    problems: dict[str, str]
    """Why each of the others did not switch."""

    @property
    def summary(self) -> str:
        if self.problems:
            return "; ".join(f"gateway {name} {why}" for name, why in self.problems.items())
        if self.switched:
            return f"{counted(len(self.switched), 'gateway')} switched"
        return "no gateway is running"


def wait_for(
    db: Registry, skill_id: str, version: int | None, seconds: float = SWITCH_SECONDS
) -> Rollout:
    """Waits until each running gateway serves the version, or says why it cannot."""
    deadline = time.monotonic() + seconds
    while True:
        switched, problems, is_pending = [], {}, False
        for gateway in filter(attrgetter("is_running"), reports(db)):
            state = gateway.state(skill_id)
            if state.wanted == state.serving == version:
                switched.append(gateway.name)
            elif state.wanted == version and state.error:
                problems[gateway.name] = state.summary
            else:
                is_pending = True
                why = "is still starting it" if state.wanted == version else "has not answered"
                problems[gateway.name] = f"{why} after {seconds:g} s, and {state.summary}"
        if not is_pending or time.monotonic() >= deadline:
            return Rollout(switched, problems)
        time.sleep(_POLL_SECONDS)
