"""The Skills pages: all skills at a glance, and one with its versions."""

from dataclasses import dataclass

from starlette.responses import Response

from skillc.console.plot import PERIODS, Traffic
from skillc.console.visit import Page, Visit
from skillc.registry import history, shadows, versions
from skillc.registry.connection import Registry
from skillc.registry.status import SkillStatus, VersionStatus, status

_ALL_CHANGES = 2**62
_CHANGES_SHOWN = 10


@dataclass(frozen=True)
class SkillView:
    status: SkillStatus
    previous: int | None
    """The version that a rollback would activate."""

    @property
    def waiting(self) -> list[VersionStatus]:
        """The versions after the highest that has ever been active, newest first."""
        skill = self.status
        switched = (row["version"] for row in skill.history if row["event"].endswith("activated"))
        highest = max([*switched, skill.active or 0])
        return [one for one in reversed(skill.versions) if one.digest and one.version > highest]

    @property
    def health(self) -> tuple[str, str]:
        """A tone and a few words on whether the gateways serve the active version."""
        active, gateways = self.status.active, self.status.gateways.values()
        if active is None:
            return "plain", "Not active"
        if not gateways:
            return "warn", "No gateway reports it"
        serving = sum(state.serving == active for state in gateways)
        tone = "bad" if any(state.error for state in gateways) else "warn"
        words = f"{serving} of {len(gateways)} gateway{'s' * (len(gateways) > 1)} serving"
        return "good" if serving == len(gateways) else tone, words


def skill_views(visit: Visit, db: Registry, *skill_ids: str) -> list[SkillView]:
    found = status(db, skill_ids, _ALL_CHANGES, visit.settings.policy())
    return [SkillView(skill, versions.previous_version(db, skill.skill_id)) for skill in found]


class SkillPages:
    def __init__(self) -> None:
        self._traffic = Traffic()
        self.pages = [Page("GET", "/", self._all), Page("GET", "/skills/{skill}", self._one)]

    def _all(self, visit: Visit) -> Response:
        period = visit.text("period") or "24h"
        with visit.registry() as db:
            if not (skills := skill_views(visit, db)):
                return visit.render("no_registry", section="")
            plots = self._traffic.plots(db, period, [skill.status.skill_id for skill in skills])
        waiting = [(skill.status, version) for skill in skills for version in skill.waiting]
        return visit.render(
            "skills", skills=skills, waiting=waiting, plots=plots, period=period, periods=PERIODS
        )

    def _one(self, visit: Visit) -> Response:
        skill_id, period = visit.text("skill"), visit.text("period") or "24h"
        with visit.registry() as db:
            [skill] = skill_views(visit, db, skill_id)
            plot = self._traffic.plots(db, period, [skill_id])[skill_id]
            shadow = shadows.current(db, skill_id)
        latest = skill.status.history[::-1][:_CHANGES_SHOWN]
        return visit.render(
            "skill",
            view=skill,
            skill=skill.status,
            plot=plot,
            period=period,
            periods=PERIODS,
            shadow=shadow,
            events=[row | {"author": history.author(row)} for row in latest],
        )
