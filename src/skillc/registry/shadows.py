"""Starts, stops and reads shadow runs, in which gateways try a version on live calls."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal

from skillc.core.errors import RefusedError, SkillcError
from skillc.core.jsonvalue import Json, loads
from skillc.registry import history
from skillc.registry.connection import Registry, timestamp
from skillc.registry.releases import versions
from skillc.registry.shadow_results import ShadowResults

DEFAULT_DURATION = timedelta(hours=1)
MAX_DURATION = timedelta(days=30)
_MAX_LISTED = 10


@dataclass(frozen=True)
class ShadowRun:
    run_id: int
    skill_id: str
    version: int
    """The version that is tried."""
    live_version: int
    percent: float
    started_by: str
    started_at: str
    ends_at: str
    state: Literal["running", "paused", "ended"]
    """A run is paused while `live_version` is not the active one."""
    results: ShadowResults = field(default_factory=ShadowResults, compare=False)

    @property
    def title(self) -> str:
        end = f"{self.state} at" if self.state == "ended" else f"{self.state}, ends at"
        return (
            f"version {self.version} against {self.live_version} on {self.percent:g}% of calls, "
            f"started by {self.started_by}; {end} {self.ends_at}"
        )

    def lines(self) -> Iterator[str]:
        yield self.title
        yield from (f"  {line}" for line in self.results.lines())

    def as_json(self) -> dict[str, Json]:
        facts = {name: value for name, value in vars(self).items() if name != "results"}
        return facts | {"summary": self.results.summary} | self.results.as_json()


def start(
    db: Registry,
    skill_id: str,
    version: int,
    actor: str,
    *,
    percent: float = 100,
    duration: timedelta = DEFAULT_DURATION,
    note: str | None = None,
) -> ShadowRun:
    """Starts a run in place of the current one. As on staging, the version needs no approval."""
    if not 0 < percent <= 100:
        raise SkillcError(f"the percentage must be above 0 and at most 100, not {percent:g}")
    if not timedelta(0) < duration <= MAX_DURATION:
        raise SkillcError(f"a shadow run must end in the next {MAX_DURATION.days} days")
    versions.require(db, skill_id, version)
    with history.change(db, actor, note):
        live = versions.active_version(db, skill_id)
        if live is None:
            raise RefusedError(f"no version of {skill_id} is active, so it has no calls to compare")
        if earlier := current(db, skill_id):
            _end(db, earlier, actor, note)
        run_id = db.value("SELECT coalesce(max(run_id), 0) + 1 FROM skillc_shadow_runs")
        began = db.now()
        times = timestamp(began), timestamp(began + duration)
        db.rows(
            "INSERT INTO skillc_shadow_runs (run_id, skill_id, version, live_version, percent, "
            "started_by, started_at, ends_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            *(run_id, skill_id, version, live, float(percent), actor, *times),
        )
        detail = {"run_id": run_id, "live_version": live, "percent": percent, "ends_at": times[1]}
        history.record(
            db, "shadow_started", actor, detail, skill_id=skill_id, version=version, note=note
        )
    return runs(db, skill_id)[0]


def stop(
    db: Registry, skill_id: str, actor: str, *, version: int | None = None, note: str | None = None
) -> ShadowRun:
    """Stops the current run. With `version`, it refuses to stop another candidate's run."""
    with history.change(db, actor, note):
        run = current(db, skill_id)
        if run is None:
            raise RefusedError(f"{skill_id} has no shadow run to stop")
        if version not in (None, run.version):
            raise RefusedError(f"the shadow run of {skill_id} tries version {run.version}")
        _end(db, run, actor, note)
    return runs(db, skill_id)[0]


def current(db: Registry, skill_id: str) -> ShadowRun | None:
    """The skill's run that has not ended."""
    return next((run for run in runs(db, skill_id) if run.state != "ended"), None)


def runs(db: Registry, skill_id: str, version: int | None = None) -> list[ShadowRun]:
    """The latest runs of a skill, or of one candidate, newest first and with their results."""
    if skill_id not in versions.skill_ids(db):
        raise versions.unknown_skill(db, skill_id)
    if version is None:
        found = _select(db, "run.skill_id = ?", skill_id, limit=_MAX_LISTED)
    else:
        found = _select(
            db, "run.skill_id = ? AND run.version = ?", skill_id, version, limit=_MAX_LISTED
        )
    for run in found:
        for row in db.rows(
            "SELECT results FROM skillc_shadow_results WHERE run_id = ? ORDER BY reporter",
            run.run_id,
        ):
            run.results.merge(ShadowResults.from_json(loads(row["results"])))
    return found


def unfinished(db: Registry) -> list[ShadowRun]:
    """Every skill's running or paused run, without results."""
    return _select(db, "ends_at > ?", timestamp(db.now()), limit=2**31 - 1)


def report(db: Registry, run_id: int, reporter: str, results: str) -> None:
    """Replaces one reporter's totals, so that repeating this after a failure is harmless."""
    db.rows(
        "INSERT INTO skillc_shadow_results (run_id, reporter, results) VALUES (?, ?, ?) "
        "ON CONFLICT (run_id, reporter) DO UPDATE SET results = excluded.results",
        *(run_id, reporter, results),
    )


def _select(db: Registry, condition: str, *values: object, limit: int) -> list[ShadowRun]:
    rows = db.rows(
        "SELECT run_id, run.skill_id, run.version, live_version, percent, started_by, started_at, "
        "ends_at, active_flag FROM skillc_shadow_runs AS run LEFT JOIN skills "
        "ON (skills.skill_id, skills.version) = (run.skill_id, live_version) "
        f"WHERE {condition} ORDER BY run_id DESC LIMIT {limit}",
        *values,
    )
    now = timestamp(db.now()) if rows else ""
    for row in rows:
        state = "running" if row.pop("active_flag") else "paused"
        row["state"] = state if row["ends_at"] > now else "ended"
    return [ShadowRun(**row) for row in rows]


def _end(db: Registry, run: ShadowRun, actor: str, note: str | None) -> None:
    db.rows(
        "UPDATE skillc_shadow_runs SET ends_at = ? WHERE run_id = ?",
        *(timestamp(db.now()), run.run_id),
    )
    detail = {"run_id": run.run_id}
    history.record(
        db, "shadow_stopped", actor, detail, skill_id=run.skill_id, version=run.version, note=note
    )
