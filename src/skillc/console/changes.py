"""Everything that the console can change. Each change has a page that asks first.

The form carries what that page showed, and the change is refused if that is no longer true.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from starlette.responses import Response

from skillc.checks.release import switching
from skillc.console.rendering import link
from skillc.console.review import is_among, releasers
from skillc.console.settings import OPERATE_SCOPE
from skillc.console.visit import Visit, form_pages
from skillc.core.errors import RefusedError, SkillcError
from skillc.gateway.access import REVIEW_SCOPE
from skillc.registry import shadows
from skillc.registry.connection import Registry
from skillc.registry.parsing import parse_time
from skillc.registry.releases import approvals, rollback, versions
from skillc.registry.releases.bundle import Bundle
from skillc.registry.releases.status import SkillStatus, status_of
from skillc.registry.releases.versions import Switch
from skillc.registry.signing.ssh import SigningKey

_MAX_NOTE_LENGTH = 500


@dataclass(frozen=True)
class Question:
    title: str
    consequence: str
    button: str
    version: int | None
    hidden: dict[str, object] = field(default_factory=dict)
    inputs: list[tuple[str, str, str]] = field(default_factory=list)
    """The name, label and default value of each."""
    warning: str | None = None
    is_dangerous: bool = False
    needs_note: bool = False


class Result(NamedTuple):
    """The notice for the next page."""

    text: str
    tone: str = "good"


@dataclass(frozen=True)
class Target:
    """The skill and version that a request names."""

    visit: Visit
    db: Registry
    skill_id: str
    note: str | None

    @property
    def version(self) -> int:
        if (version := self.visit.number("version")) is None:
            raise SkillcError("The address names no version.")
        return version

    @property
    def name(self) -> str:
        return f"{self.skill_id} version {self.version}"

    @property
    def switch(self) -> switching.Request:
        shown = Switch(self.skill_id, self.visit.number("active"), self.visit.number("version"))
        return switching.Request(self.skill_id, self.visit.actor, self.note, shown)

    @property
    def status(self) -> SkillStatus:
        return status_of(self.db, self.skill_id, self.visit.settings.policy())


def _bundle_to_approve(target: Target) -> Bundle:
    bundle = versions.require(target.db, target.skill_id, target.version)
    versions.refuse_rejected(target.db, target.skill_id, target.version)
    if target.visit.text("digest") != bundle.digest:
        raise RefusedError(f"{target.name} is not the bundle that you reviewed; review it again")
    # All people share the console's key, so only their names tell them apart.
    if is_among(target.visit.actor, releasers(target.db, bundle)):
        raise RefusedError(f"You released {target.name}, so someone else must approve it.")
    return bundle


def _ask_approve(target: Target) -> Question:
    bundle, visit = _bundle_to_approve(target), target.visit
    how = "signed with the console's key" if visit.signing_key else "unsigned"
    needed = "single sign-on" if visit.settings.signing_key else "`SKILLC_CONSOLE_KEY`"
    warning = f"Gateways count only signed approvals, and signing needs {needed}."
    return Question(
        f"Approve {target.name}?",
        f"This records an approval by {visit.actor}, {how}, of the bundle "
        f"`{bundle.digest}`. It does not activate the version.",
        "Approve",
        target.version,
        {"digest": bundle.digest},
        warning=warning if visit.settings.policy() and not visit.signing_key else None,
    )


def _approve(target: Target) -> Result:
    visit, bundle = target.visit, _bundle_to_approve(target)
    key, policy = visit.signing_key, visit.settings.policy()
    approvals.approve(target.db, bundle, visit.actor, target.note, key=key, policy=policy)
    return Result(f"You approved {target.name}.")


def _ask_reject(target: Target) -> Question:
    approvals.require_rejectable(target.db, target.skill_id, target.version)
    return Question(
        f"Reject {target.name}?",
        "It can then never be approved or activated. The releaser sees your name and your note.",
        "Reject",
        target.version,
        is_dangerous=True,
        needs_note=True,
    )


def _reject(target: Target) -> Result:
    note = target.note or ""
    approvals.reject(target.db, target.skill_id, target.version, target.visit.actor, note)
    return Result(f"You rejected {target.name}.")


def _key_to_withdraw(target: Target) -> SigningKey | None:
    """Returns the key that the person's approval needs, or refuses if the console lacks it."""
    visit = target.visit
    is_unsigned = any(
        entry.version == target.version and visit.actor in entry.unsigned
        for entry in target.status.versions
    )
    key = None if is_unsigned else visit.settings.signing_key
    approvals.require_withdrawable(target.db, target.skill_id, target.version, visit.actor, key)
    if key and not visit.signing_key:
        raise RefusedError(
            f"To withdraw your signed approval of {target.name}, use single sign-on."
        )
    return key


def _ask_withdraw(target: Target) -> Question:
    _key_to_withdraw(target)
    is_live = target.version in (target.status.active, *target.status.served)
    warning = "This version is live. Gateways stop serving it if too few approvals remain."
    return Question(
        f"Withdraw your approval of {target.name}?",
        "The history keeps both the approval and its withdrawal.",
        "Withdraw",
        target.version,
        warning=warning if is_live else None,
        is_dangerous=True,
    )


def _withdraw(target: Target) -> Result:
    actor, key = target.visit.actor, _key_to_withdraw(target)
    approvals.withdraw(target.db, target.skill_id, target.version, actor, target.note, key=key)
    if actor in target.status.version(target.version).approved_by:
        text = (
            "The console's signature is withdrawn, but your approval stands: another key signed it."
        )
        return Result(text, "warn")
    return Result(f"You withdrew your approval of {target.name}.")


def _ask_switch(
    target: Target, version: int, title: str, button: str, skipped: Sequence[str] = ()
) -> Question:
    versions.require_activatable(target.db, target.skill_id, version)
    skill = target.status
    state, served = skill.version(version), skill.baseline(version)
    if state.not_served:
        raise RefusedError(f"Gateways would not serve version {version}: {state.not_served}")
    replaced = f", in place of version {served}" if served not in (None, version) else ""
    broken = switching.broken_callers(target.db, target.skill_id, version)
    faults = [f"version {version} {state.fault}"] if state.fault else []
    return Question(
        title,
        f"Within seconds, gateways answer new calls with version {version}{replaced}.",
        f"{button} anyway" if broken else button,
        version,
        {"active": skill.active, "force": "on" if broken else ""},
        warning=_sentences(*faults, *(f"skipped: {why}" for why in skipped), *_breaks(broken)),
        is_dangerous=bool(broken),
    )


def _breaks(broken: Sequence[str]) -> list[str]:
    return [f"this breaks {how}" for how in broken]


def _sentences(*parts: str) -> str:
    return " ".join(f"{part[0].upper()}{part[1:].rstrip('.')}." for part in parts)


def _switched(outcome: switching.Outcome) -> Result:
    first, *others = outcome.lines()
    tone = "bad" if outcome.has_failed else "warn" if outcome.broken else "good"
    return Result(f"{first.rstrip('.')}. {_sentences(*others)}", tone)


def _ask_activate(target: Target) -> Question:
    return _ask_switch(target, target.version, f"Activate {target.name}?", "Activate")


def _activate(target: Target) -> Result:
    force = bool(target.visit.text("force"))
    return _switched(switching.activate(target.db, target.switch, target.version, force=force))


def _ask_rollback(target: Target) -> Question:
    version, skipped = rollback.plan(target.status)
    title = f"Roll {target.skill_id} back to version {version}?"
    return _ask_switch(target, version, title, "Roll back", skipped)


def _rollback(target: Target) -> Result:
    return _switched(switching.roll_back(target.db, target.switch, target.visit.settings.policy()))


def _ask_disable(target: Target) -> Question:
    if (active := versions.active_version(target.db, target.skill_id)) is None:
        raise RefusedError(f"No version of {target.skill_id} is active.")
    return Question(
        f"Disable {target.skill_id}?",
        "Within seconds, every call gets 404. A rollback brings back the last version that worked.",
        "Disable",
        None,
        {"active": active},
        warning=_sentences(*_breaks(switching.broken_callers(target.db, target.skill_id, None))),
        is_dangerous=True,
    )


def _disable(target: Target) -> Result:
    return _switched(switching.disable(target.db, target.switch))


def _ask_shadow(target: Target) -> Question:
    run = shadows.current(target.db, target.skill_id)
    return Question(
        f"Start a shadow run of {target.name}?",
        "After they answer a live call, gateways repeat it on this version and compare the two. "
        "It reads real data, and writes and sends nothing.",
        "Start",
        target.version,
        inputs=[("percent", "Percent of calls", "100"), ("span", "For, such as 15m or 2d", "1h")],
        warning=f"This ends the current run, of version {run.version}." if run else None,
    )


def _shadow(target: Target) -> Result:
    visit = target.visit
    try:
        percent = float(visit.text("percent"))
    except ValueError:
        raise SkillcError("The percentage must be a number, such as 10 or 0.5.") from None
    duration = parse_time("The length", visit.text("span"), ahead=True) - datetime.now(UTC)
    arguments = target.skill_id, target.version, visit.actor
    shadows.start(target.db, *arguments, percent=percent, duration=duration, note=target.note)
    return Result(f"A shadow run of {target.name} has started.")


def _ask_stop_shadow(target: Target) -> Question:
    title = f"Stop the shadow run of {target.name}?"
    return Question(title, "Its results stay in the review.", "Stop", target.version)


def _stop_shadow(target: Target) -> Result:
    arguments = target.skill_id, target.visit.actor
    shadows.stop(target.db, *arguments, version=target.version, note=target.note)
    return Result(f"The shadow run of {target.name} has stopped.")


@dataclass(frozen=True)
class Command:
    scope: str
    ask: Callable[[Target], Question]
    perform: Callable[[Target], Result]
    leads_to_skill: bool = False


_COMMANDS = {
    "approve": Command(REVIEW_SCOPE, _ask_approve, _approve),
    "reject": Command(REVIEW_SCOPE, _ask_reject, _reject),
    "withdraw": Command(REVIEW_SCOPE, _ask_withdraw, _withdraw),
    "shadow": Command(OPERATE_SCOPE, _ask_shadow, _shadow),
    "stop-shadow": Command(OPERATE_SCOPE, _ask_stop_shadow, _stop_shadow),
    "activate": Command(OPERATE_SCOPE, _ask_activate, _activate, leads_to_skill=True),
    "rollback": Command(OPERATE_SCOPE, _ask_rollback, _rollback, leads_to_skill=True),
    "disable": Command(OPERATE_SCOPE, _ask_disable, _disable, leads_to_skill=True),
}


def _show(command: Command, visit: Visit) -> Response:
    visit.require(command.scope)
    with visit.registry() as db:
        target = Target(visit, db, visit.text("skill"), None)
        if visit.number("version") not in (None, *(one.version for one in target.status.versions)):
            raise RefusedError(f"There is no {target.name}.")
        question = command.ask(target)
    back = _origin(visit)
    return visit.render("confirm", question=question, back=back, max_note=_MAX_NOTE_LENGTH)


def _submit(command: Command, visit: Visit) -> Response:
    visit.require(command.scope)
    skill_id, note = visit.text("skill"), visit.text("note")
    if len(note) > _MAX_NOTE_LENGTH:
        raise SkillcError(f"A note may have {_MAX_NOTE_LENGTH} characters.")
    with visit.registry() as db:
        result = command.perform(Target(visit, db, skill_id, note or None))
    next_page = link("skills", skill_id) if command.leads_to_skill else _origin(visit)
    return visit.redirect(next_page, *result)


def _origin(visit: Visit) -> str:
    """The page that the change was started from."""
    skill_id, version = visit.text("skill"), visit.number("version")
    return link("review", skill_id, version) if version else link("skills", skill_id)


PAGES = [
    page
    for name, command in _COMMANDS.items()
    for page in form_pages(
        f"/skills/{{skill}}/{name}", partial(_show, command), partial(_submit, command)
    )
]
