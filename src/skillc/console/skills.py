"""The Skills pages: all skills at a glance, and one with its versions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from starlette.responses import Response

from skillc.console.plot import PERIODS, Traffic
from skillc.console.visit import Page, Visit
from skillc.registry import history, shadows
from skillc.registry.connection import Registry
from skillc.registry.gateways import GatewayReport, SkillState
from skillc.registry.health import Health, health
from skillc.registry.releases.status import SkillStatus, VersionStatus, status

_CHANGES_SHOWN = 10


class Label(NamedTuple):
    tone: str
    text: str


@dataclass(frozen=True)
class VersionView:
    skill: SkillStatus
    state: VersionStatus

    @property
    def number(self) -> int:
        return self.state.version

    @property
    def is_served(self) -> bool:
        return self.number in self.skill.served

    @property
    def badge(self) -> Label:
        state = self.state
        if state.active:
            if not self.is_served:
                return Label("bad", "Active, not served")
            everywhere = all(one.serving == self.number for one in self.skill.gateways.values())
            return Label("good", "Live") if everywhere else Label("bad", "Served in part")
        if self.is_served:
            return Label("bad", "Still served")
        if state.rejected:
            return Label("bad", "Rejected")
        if state.start_error:
            return Label("warn", "Did not start")
        if state.rolled_back:
            return Label("warn", "Rolled back")
        if state.is_approved:
            return Label("info", "Approved")
        return Label("warn", "Needs approval") if state.digest else Label("plain", "No bundle")

    @property
    def remarks(self) -> list[str]:
        """The notes on the version, and the reason why a gateway could not start it."""
        state = self.state
        found = [f"Approved by {name}: {note}" for name, note in state.approval_notes.items()]
        if state.activated and state.activated.note:
            found.append(f"Activated {state.activated}")
        return [*found, f"It {state.fault}"] if state.fault else found

    @property
    def outlook(self) -> str:
        replaced = self.skill.baseline(self.number)
        return f"would replace version {replaced}" if replaced else "no version is in service"


@dataclass(frozen=True)
class SkillView:
    status: SkillStatus
    health: Health

    @property
    def versions(self) -> list[VersionView]:
        """Newest first."""
        return [VersionView(self.status, state) for state in reversed(self.status.versions)]

    @property
    def serving(self) -> Label:
        """What is served, and what is active where that differs."""
        active, served = self.status.active, self.status.served
        if served == [active]:
            return Label("plain", f"Version {active} is live")
        if not served:
            words = f"Version {active} is active, but not served"
            return Label("bad", words) if active else Label("plain", "No version is live")
        wanted = f"version {active}" if active else "none"
        numbers = " and ".join(map(str, served))
        return Label("bad", f"Gateways serve version {numbers}, but {wanted} is active")

    @property
    def gateways(self) -> list[tuple[GatewayReport, SkillState, Label]]:
        states = ((one, one.state(self.status.skill_id)) for one in self.status.reports)
        return [(one, state, self._gateway_badge(one, state)) for one, state in states]

    def _gateway_badge(self, gateway: GatewayReport, state: SkillState) -> Label:
        if not gateway.is_running:
            return Label("bad", "Lost")
        tone = "good" if state.serving == self.status.active else "bad"
        return Label(tone, f"Serves version {state.serving}" if state.serving else "Serves nothing")


def live_versions(skill: SkillStatus) -> list[int]:
    """The served versions, or the active one while no gateway serves any."""
    return skill.served or [entry.version for entry in skill.versions if entry.active]


def skill_views(visit: Visit, db: Registry, *skill_ids: str) -> list[SkillView]:
    """The skills that need attention come first."""
    found = status(db, skill_ids, visit.settings.policy())
    views = (SkillView(skill, health(db, skill)) for skill in found)
    return sorted(views, key=lambda view: (view.health.level != "bad", view.health.level != "warn"))


def queues(skills: Sequence[SkillView]) -> dict[str, list[VersionView]]:
    """The new versions that wait for someone, under a title. Empty lists are left out."""
    new = [VersionView(one.status, state) for one in skills for state in one.status.undecided]
    found = {
        "Waiting for review": [version for version in new if not version.state.is_approved],
        "Approved, not yet active": [version for version in new if version.state.is_approved],
    }
    return {title: listed for title, listed in found.items() if listed}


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
        return visit.render(
            "skills",
            skills=skills,
            attention=[one for one in skills if one.health.level in ("bad", "warn")],
            queues=queues(skills),
            plots=plots,
            period=period,
            periods=PERIODS,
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
