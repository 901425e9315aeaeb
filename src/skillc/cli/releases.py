"""The commands for versions: `release`, `approve`, `status`, `activate`, `rollback`, `disable`."""

import os
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skillc.cli.shared import (
    OPERATORS,
    ByOption,
    Format,
    FormatOption,
    NoteOption,
    SkillId,
    SkillIds,
    Table,
    Version,
    actor,
    empty_without_registry,
    find_project,
    note,
    print_findings,
    print_json,
    registry,
    registry_url,
)
from skillc.core.diagnostics import as_records, printable
from skillc.core.errors import RefusedError, SkillcError
from skillc.core.jsonvalue import Json

if TYPE_CHECKING:
    from skillc.registry.approvals import Action, Policy
    from skillc.registry.ssh import KeyFile
    from skillc.registry.status import SkillState, SkillStatus, VersionStatus
    from skillc.registry.versions import Switch

app = typer.Typer()

_KeyOption = Annotated[
    Path | None, typer.Option("--key", metavar="FILE", help="Sign with this OpenSSH key.")
]


def _signer(
    action: "Action", by: str | None, key: Path | None
) -> "tuple[str, KeyFile | None, Policy | None]":
    """Who acts, with their key and this environment's approvers."""
    if key is None:
        return actor(by), None, None
    from skillc.registry.approvals import Policy, owner_of
    from skillc.registry.ssh import KeyFile

    signer, policy = KeyFile(key), Policy.configured(os.environ)
    claimed = signer.comment if by is None else actor(by)
    return actor(owner_of(signer, action, claimed, policy)), signer, policy


@app.command(rich_help_panel=OPERATORS)
def release(
    skill_id: SkillId,
    by: ByOption = None,
    key: _KeyOption = None,
    check: Annotated[
        bool, typer.Option("--check", help="Run `check`, and store its report if it passes.")
    ] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Check a skill, write its row into migrations/ and store it, inactive, with its bundle."""
    from skillc.checks.release.releasing import release

    project, run_check = find_project(), None
    name, signer, policy = _signer("release", by, key)
    if check:
        from skillc.checks.check.for_release import check_for_release

        run_check = partial(check_for_release, project, skill_id, lambda stage: note(f"{stage}..."))
    done = release(
        project, skill_id, registry_url(), name, key=signer, policy=policy, run_check=run_check
    )
    bundle, migrations = done.bundle, list(map(project.relative, done.migrations))
    if output == Format.JSON:
        print_json(
            {
                "skill": skill_id,
                "version": bundle.version,
                "code_hash": bundle.code_hash,
                "digest": done.digest,
                "already_released": done.was_stored,
                "migrations": migrations,
                "diagnostics": as_records(done.diagnostics),
            }
        )
        return
    print_findings(done.diagnostics)
    for path in migrations:
        print(f"wrote {path}")
    state = "was already released" if done.was_stored else "is released, inactive"
    print(f"{skill_id} version {bundle.version} {state}; bundle {done.digest}")
    if signer:
        print(printable(f"signed as {name}"))
    if not done.was_stored:
        who = "--key FILE" if key else "--by NAME"
        print(
            f"next: try /staging/{skill_id}/{bundle.version}/ on a gateway, "
            f"then `skillc approve {skill_id} {bundle.version} {who}`"
        )


@app.command(rich_help_panel=OPERATORS)
def approve(
    skill_id: SkillId,
    version: Version,
    by: Annotated[
        str | None,
        typer.Option("--by", metavar="NAME", help="Who approves. Not needed with --key."),
    ] = None,
    key: _KeyOption = None,
    withdraw: Annotated[
        bool, typer.Option("--withdraw", help="Take your own approval back.")
    ] = False,
    note: NoteOption = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the review and record nothing.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask, even at a terminal.")] = False,
    digest: Annotated[
        str | None, typer.Option(metavar="SHA256", help="Refuse unless this is the bundle.")
    ] = None,
    generated: Annotated[
        bool, typer.Option("--generated", help="Show the changes to generated code in full.")
    ] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Show how a version differs from the active one, and record who approves its bundle."""
    from skillc.checks.release.review import as_json, as_text, review
    from skillc.registry import approvals, versions

    if by is None and key is None and not dry_run:
        raise SkillcError("say who approves: --key FILE signs, and --by NAME does not")
    name, signer, policy = _signer("approval", by, key)
    if withdraw:
        if dry_run or digest:
            raise SkillcError("--withdraw takes neither --dry-run nor --digest")
        with registry() as db:
            people = approvals.withdraw(db, skill_id, version, by and name, note, key=signer)
        if output == Format.JSON:
            print_json({"skill": skill_id, "version": version, "withdrawn": people})
        else:
            print(printable(f"{skill_id} version {version}: {', '.join(people)} withdrew"))
        return
    with registry() as db:
        found = review(db, skill_id, version)
    if digest not in (None, found.bundle.digest):
        raise RefusedError(
            f"{skill_id} version {version} has another bundle, {found.bundle.digest}"
        )
    if output == Format.TEXT:
        print(as_text(found, generated=generated), end="\n\n", flush=True)
    # Someone who pipes the review into a pager or a file has not yet agreed to it.
    at_terminal = sys.stdin.isatty() and (sys.stdout.isatty() or sys.stderr.isatty())
    if at_terminal and not (yes or dry_run):
        question = f"Approve this bundle as {printable(name)}?"
        if not typer.confirm(question, err=sys.stderr.isatty()):
            raise RefusedError("nothing was approved")
    if not dry_run:
        # The first connection could have timed out while a person read the review.
        with registry() as db:
            approvals.approve(db, found.bundle, name, note, key=signer, policy=policy)
            approvers = versions.approvers(db, found.bundle)
    if output == Format.JSON:
        print_json(as_json(found) | ({} if dry_run else {"approved_by": approvers}))
    elif dry_run:
        print("dry run: nothing was approved")
    else:
        print(f"{skill_id} version {version} is approved by {name}{'' if key else ', unsigned'}")
        print(f"next: `skillc activate {skill_id} {version}`")


_LATEST_CHANGES = 10


@app.command(rich_help_panel=OPERATORS)
def status(
    ids: SkillIds = None,
    history: Annotated[
        bool, typer.Option("--history", help="Show every change, not only the latest ten.")
    ] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Show each skill's versions, what the gateways serve, and the latest changes."""
    from skillc.registry.approvals import Policy
    from skillc.registry.status import status

    policy = Policy.configured(os.environ)
    skills: list[SkillStatus] = []
    with empty_without_registry(), registry() as db:
        skills = status(db, ids or (), 2**62 if history else _LATEST_CHANGES, policy)
        if not skills:
            note("no skill is released")
    if output == Format.JSON:
        print_json({"skills": list(map(_status_json, skills))})
        return
    for index, skill in enumerate(skills):
        print(end="\n" if index else "")
        _print_status(skill)


def _status_json(skill: "SkillStatus") -> Json:
    return {
        "skill": skill.skill_id,
        "active": skill.active,
        "versions": [asdict(version) | {"state": version.state} for version in skill.versions],
        "gateways": [
            {
                "gateway": name,
                "wanted": state.wanted,
                "serving": state.serving,
                "error": state.error,
                **({"libraries": _libraries_json(state)} if state.libraries else {}),
                **({"warnings": list(state.warnings)} if state.warnings else {}),
            }
            for name, state in skill.gateways.items()
        ],
        "history": skill.history,
    }


def _libraries_json(state: "SkillState") -> Json:
    return {
        name: {"bundle": released, "gateway": installed}
        for name, (released, installed) in state.libraries.items()
    }


def _print_status(skill: "SkillStatus") -> None:
    from skillc.registry.history import author

    active = "no version" if skill.active is None else f"version {skill.active}"
    print(f"{printable(skill.skill_id)}: {active} is active")
    for name, state in skill.gateways.items():
        serves = "nothing" if state.serving is None else f"version {state.serving}"
        error = f"; version {state.wanted} does not start: {state.error}" if state.error else ""
        print(printable(f"  gateway {name} serves {serves}{error}"))
        for warning in state.warnings:
            print(printable(f"    warning: {warning}"))
        for library, (released, installed) in state.libraries.items():
            has = f"has {library} {installed}" if installed else f"lacks {library}"
            print(printable(f"    it {has}, and the bundle was released with {released}"))
    if skill.active is not None and not skill.gateways:
        print("  no running gateway has reported it")
    for version in skill.versions:
        if version.active and version.not_served:
            print(printable(f"  version {version.version} is not served: {version.not_served}"))
    print()
    Table("VERSION", "STATE", "CODE HASH", "BUNDLE", "APPROVED BY", indent="  ").print(
        (v.version, v.state, v.code_hash[:12], (v.digest or "")[:12], _approvers(v))
        for v in skill.versions
    )
    print()
    Table("TIME", "VERSION", "EVENT", "BY", "NOTE", indent="  ").print(
        (row["time"], row["version"], row["event"], author(row), row["note"])
        for row in skill.history
    )


def _approvers(version: "VersionStatus") -> str:
    return ", ".join(
        f"{name} ({'unsigned' if name in version.unsigned else 'signed'})"
        for name in version.approved_by
    )


@app.command(rich_help_panel=OPERATORS)
def activate(
    skill_id: SkillId,
    version: Version,
    by: ByOption = None,
    note: NoteOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Make an approved version the one that gateways serve."""
    from skillc.registry import versions

    with registry() as db:
        _print_switch(versions.activate(db, skill_id, version, actor(by), note), output)


@app.command(rich_help_panel=OPERATORS)
def rollback(
    skill_id: SkillId,
    by: ByOption = None,
    note: NoteOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Go back to the version that was active before."""
    from skillc.registry import versions

    with registry() as db:
        _print_switch(versions.rollback(db, skill_id, actor(by), note), output)


@app.command(rich_help_panel=OPERATORS)
def disable(
    skill_id: SkillId,
    by: ByOption = None,
    note: NoteOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Take a skill out of service. Its versions stay."""
    from skillc.registry import versions

    with registry() as db:
        _print_switch(versions.disable(db, skill_id, actor(by), note), output)


def _print_switch(switch: "Switch", output: Format) -> None:
    if output == Format.JSON:
        print_json({"skill": switch.skill_id, "active": switch.after, "before": switch.before})
        return
    now, before = (f"version {n}" if n else "no version" for n in (switch.after, switch.before))
    change = "as before" if now == before else f"{before} was"
    print(f"{switch.skill_id}: {now} is active ({change})")
