"""Goes back to the last version that worked."""

from itertools import takewhile

from skillc.core.errors import RefusedError
from skillc.registry import history
from skillc.registry.connection import Registry
from skillc.registry.releases import versions
from skillc.registry.releases.approvals import Policy
from skillc.registry.releases.status import SkillStatus, status_of
from skillc.registry.releases.versions import Switch


def plan(skill: SkillStatus) -> tuple[int, list[str]]:
    """The version to go back to, and why each one in between is skipped."""
    passed = takewhile(lambda entry: entry.why_skipped, skill.earlier)
    skipped = [f"version {entry.version} {entry.why_skipped}" for entry in passed]
    if skill.rollback_target is not None:
        return skill.rollback_target, skipped
    name = skill.skill_id
    why = (
        f"no earlier version of {name} is left to go back to ({'; '.join(skipped)}); "
        f"`skillc activate {name} VERSION` chooses one anyway, and"
        if skipped
        else f"no other version of {name} has been active;"
    )
    raise RefusedError(f"{why} `skillc disable {name}` takes the skill out of service")


def rollback(
    db: Registry,
    skill_id: str,
    actor: str,
    note: str | None = None,
    *,
    policy: Policy | None = None,
    expected: Switch | None = None,
) -> tuple[Switch, list[str]]:
    """Makes the switch, and returns it with the reason for each version that was skipped."""
    with history.change(db, actor, f"rollback: {note}" if note else "rollback"):
        version, skipped = plan(status_of(db, skill_id, policy))
        versions.require(db, skill_id, version, approved=True)
        return versions.switch(db, skill_id, version, expected), skipped
