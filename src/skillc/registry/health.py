"""One state for each skill, from what its gateways report and how its latest calls ended."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from skillc.core.diagnostics import counted
from skillc.registry.connection import Registry, timestamp
from skillc.registry.log import calls
from skillc.registry.releases.status import SkillStatus

_RECORDS_READ = 200
_FAILING_AMONG = 5
_DEGRADED_AMONG, _DEGRADED_SHARE = 50, 0.1
_REFUSING_AMONG, _MIN_REFUSED = 20, 5
_ABANDONED_AFTER = timedelta(minutes=1)


@dataclass(frozen=True)
class Health:
    level: Literal["good", "plain", "warn", "bad"]
    state: str
    reason: str


def health(db: Registry, skill: SkillStatus) -> Health:
    """The worst state that the gateways' reports and the latest calls show."""
    found = [*_of_gateways(skill), *_of_calls(db, skill)]
    return min(found, key=lambda one: ("bad", "warn", "plain", "good").index(one.level))


def _of_gateways(skill: SkillStatus) -> Iterator[Health]:
    lost = [
        f"gateway {one.name} has been silent since {one.seen_at}" for one in skill.lost_gateways
    ]
    differing = [
        f"gateway {name} {state.summary}"
        for name, state in skill.gateways.items()
        if state.serving != skill.active
    ]
    if skill.active is None and not skill.served:
        yield Health("plain", "Not active", "no version is active")
        return
    if not skill.served:
        yield Health("bad", "Down", "; ".join(differing + lost) or "no gateway is running")
    elif differing:
        is_same = skill.served == [skill.active]
        yield Health("bad", "Partly down" if is_same else "Wrong version", "; ".join(differing))
    for gateway in skill.reports:
        if gateway.is_running and gateway.error:
            yield Health("bad", "Failing", f"gateway {gateway.name} says that {gateway.error}")
    if lost:
        yield Health("warn", "Gateway lost", "; ".join(lost))


def _of_calls(db: Registry, skill: SkillStatus) -> Iterator[Health]:
    if not skill.served:
        return
    statuses = _latest_statuses(db, skill)
    # A 4xx is the caller's mistake, so it counts as neither a success nor a failure.
    failures = [status >= 500 for status in statuses if status // 100 != 4]
    latest, recent = failures[:_FAILING_AMONG], failures[:_DEGRADED_AMONG]
    if any(latest) and 2 * sum(latest) >= len(latest):
        yield Health("bad", "Failing", _failed(latest))
    elif any(recent) and sum(recent) >= _DEGRADED_SHARE * len(recent):
        yield Health("warn", "Degraded", _failed(recent))
    elif len(statuses) >= _MIN_REFUSED and all(s // 100 == 4 for s in statuses[:_REFUSING_AMONG]):
        yield Health("warn", "Refusing calls", "all of its latest calls got a 4xx")
    elif recent:
        yield Health("good", "Healthy", _failed(recent))
    else:
        yield Health("good", "Serving", "no call has run on this version lately")


def _failed(failures: list[bool]) -> str:
    return f"{sum(failures) or 'none'} of its latest {counted(len(failures), 'call')} failed"


def _latest_statuses(db: Registry, skill: SkillStatus) -> list[int]:
    """The statuses of the served versions' calls, newest first. An abandoned call is a 500."""
    where, values = calls.Filter(skill_id=skill.skill_id, live=True).sql()
    rows = db.rows(
        f"SELECT version, status, time FROM {calls.RECORDS} WHERE {where} "
        f"ORDER BY time DESC LIMIT {_RECORDS_READ}",
        *values,
    )
    served, overdue = skill.served, timestamp(db.now() - _ABANDONED_AFTER)
    return [
        row["status"] if isinstance(row["status"], int) else 500
        for row in rows
        if row["version"] in served and (row["status"] or str(row["time"]) < overdue)
    ]
