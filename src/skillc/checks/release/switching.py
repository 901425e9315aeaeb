"""Activates, rolls back or disables a skill, checks its callers, and waits for the gateways.

The commands and the console both switch through these functions.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from skillc.compiler.diff import Change, rules
from skillc.compiler.diff.operations import MessageComparer
from skillc.compiler.diff.schemas import SEVERAL_KEYWORDS
from skillc.core.contract.effects import listed_name
from skillc.core.contract.model import Api, Contract
from skillc.core.contract.reader import read_api
from skillc.core.errors import RefusedError
from skillc.effects.skill.compiler.load import called_document
from skillc.effects.skill.runtime.executor import answering_operation, must_not_write
from skillc.registry import gateways
from skillc.registry.connection import Registry
from skillc.registry.gateways import SWITCH_SECONDS, Rollout
from skillc.registry.releases import rollback, versions
from skillc.registry.releases.approvals import Policy
from skillc.registry.releases.bundle import BadBundle
from skillc.registry.releases.status import status
from skillc.registry.releases.versions import Switch
from skillc.runtime.effects.port import EffectRefused


@dataclass(frozen=True)
class Request:
    skill_id: str
    actor: str
    note: str | None = None
    expected: Switch | None = None
    """The switch that the person confirmed. Any other is refused."""
    seconds: float = SWITCH_SECONDS
    """How long to wait for running gateways. With 0, they are not asked."""


@dataclass(frozen=True)
class Outcome:
    switch: Switch
    rollout: Rollout | None
    broken: list[str]
    """The callers that it breaks, and how."""
    skipped: list[str] = field(default_factory=list)
    """The versions that a rollback passed over, and why."""

    @property
    def has_failed(self) -> bool:
        return bool(self.rollout and self.rollout.problems)

    def lines(self) -> Iterator[str]:
        switch = self.switch
        now, before = (f"version {n}" if n else "no version" for n in (switch.after, switch.before))
        change = "as before" if now == before else f"{before} was"
        line = f"{switch.skill_id}: {now} is active ({change})"
        if self.rollout:
            line += f"{', but' if self.has_failed else ';'} {self.rollout.summary}"
        yield line
        yield from (f"skipped: {why}" for why in self.skipped)
        yield from (f"this breaks {how}" for how in self.broken)


def activate(db: Registry, request: Request, version: int, *, force: bool = False) -> Outcome:
    skill_id = request.skill_id
    versions.require_activatable(db, skill_id, version)
    is_same = version == versions.active_version(db, skill_id)
    broken = [] if is_same else broken_callers(db, skill_id, version)
    if broken and not force:
        raise RefusedError(
            f"{skill_id} version {version} would break {'; and '.join(broken)}. "
            "Activate it with --force, and then callers that were generated from it"
        )
    arguments = skill_id, version, request.actor, request.note
    switch = versions.activate(db, *arguments, expected=request.expected)
    return Outcome(switch, _rollout(db, request, switch), broken)


def roll_back(db: Registry, request: Request, policy: Policy | None) -> Outcome:
    """Rolls back even if that breaks callers, since it may be urgent. The result names them."""
    arguments = request.skill_id, request.actor, request.note
    switch, skipped = rollback.rollback(db, *arguments, policy=policy, expected=request.expected)
    broken = broken_callers(db, request.skill_id, switch.after)
    return Outcome(switch, _rollout(db, request, switch), broken, skipped)


def disable(db: Registry, request: Request) -> Outcome:
    arguments = request.skill_id, request.actor, request.note
    switch = versions.disable(db, *arguments, expected=request.expected)
    broken = broken_callers(db, request.skill_id, None)
    return Outcome(switch, _rollout(db, request, switch), broken)


def _rollout(db: Registry, request: Request, switch: Switch) -> Rollout | None:
    if not request.seconds:
        return None
    return gateways.wait_for(db, switch.skill_id, switch.after, request.seconds)


def broken_callers(db: Registry, skill_id: str, version: int | None) -> list[str]:
    """The active or served skills that could not call this version, each with the reason."""
    callee = None if version is None else versions.require(db, skill_id, version).contract
    found = []
    for caller in _in_service(db):
        if known := caller.skills.get(skill_id):
            reasons = _breaks(known, callee) if callee else iter([f"it calls {skill_id}"])
            if reason := next(reasons, None):
                found.append(f"{caller.skill_id} version {caller.version} ({reason})")
    return found


def _in_service(db: Registry) -> Iterator[Contract]:
    for skill in status(db, ()):
        for version in sorted(filter(None, {skill.active, *skill.served})):
            with suppress(BadBundle):  # It cannot run, so nothing can break it.
                yield versions.require(db, skill.skill_id, version).contract


def _breaks(known: Api, callee: Contract) -> Iterator[str]:
    """Compares the caller's copy of the contract with the callee, and yields what would fail."""
    for used in known.operations.values():
        name = listed_name(used)
        if (operation := answering_operation(callee, used)) is None:
            yield f"the operation {name} is gone"
            continue
        try:
            must_not_write(name, used, callee, operation)
        except EffectRefused:
            yield f"{name} writes, and the caller was released to only read with it"
        offered = read_api(called_document(callee, [listed_name(operation)]), callee.limits)
        [now], messages = offered.operations.values(), MessageComparer(known, offered)
        changes = [
            *messages.request(used, now, name, f"{name} request body"),
            *filter(_reaches_caller, messages.responses(used, now, name)),
        ]
        yield from (f"{change.place}: {change.what}" for change in changes if change.breaks)


def _reaches_caller(change: Change) -> bool:
    """False for a new property, which a call drops, and for a summary of other changes."""
    return change.rule != rules.PROPERTY_ADDED.id and change.what != SEVERAL_KEYWORDS
