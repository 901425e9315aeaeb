"""The commands for versions: from `release` and `approve` to `rollback` and `status`."""

import os
import sys
from dataclasses import asdict, replace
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
    from skillc.checks.release.switching import Outcome, Request
    from skillc.registry.gateways import SkillState
    from skillc.registry.health import Health
    from skillc.registry.releases.approvals import Action, Policy
    from skillc.registry.releases.status import SkillStatus, VersionStatus
    from skillc.registry.signing.ssh import KeyFile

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
    from skillc.registry.releases.approvals import Policy, owner_of
    from skillc.registry.signing.ssh import KeyFile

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
    from skillc.registry.releases.status import status_of

    project, run_check = find_project(), None
    name, signer, policy = _signer("release", by, key)
    if check:
        from skillc.checks.check.for_release import check_for_release

        run_check = partial(check_for_release, project, skill_id, lambda stage: note(f"{stage}..."))
    done = release(
        project, skill_id, registry_url(), name, key=signer, policy=policy, run_check=run_check
    )
    bundle, migrations = done.bundle, list(map(project.relative, done.migrations))
    with registry() as db:
        if rejected := status_of(db, skill_id).version(bundle.version).rejected:
            note(f"{skill_id} version {bundle.version} was rejected {rejected}")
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
    """Show how a version differs from the served one, and record who approves its bundle."""
    from skillc.checks.release.review import as_json, as_text, review
    from skillc.registry.releases import approvals, versions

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
        if not dry_run:
            versions.refuse_rejected(db, skill_id, version)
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


@app.command(rich_help_panel=OPERATORS)
def reject(
    skill_id: SkillId,
    version: Version,
    note: Annotated[str, typer.Option("--note", metavar="TEXT", help="Why, for the releaser.")],
    by: ByOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Rule a version out for good. It can then be neither approved nor activated."""
    from skillc.registry.releases import approvals

    name = actor(by)
    with registry() as db:
        approvals.reject(db, skill_id, version, name, note)
    if output == Format.JSON:
        print_json({"skill": skill_id, "version": version, "rejected_by": name, "note": note})
    else:
        print(f"{skill_id} version {version} is rejected by {name}")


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
    from skillc.registry.health import health
    from skillc.registry.releases.approvals import Policy
    from skillc.registry.releases.status import status

    policy = Policy.configured(os.environ)
    skills: list[tuple[SkillStatus, Health]] = []
    with empty_without_registry(), registry() as db:
        skills = [(skill, health(db, skill)) for skill in status(db, ids or (), policy)]
        if not skills:
            note("no skill is released")
    changes = slice(0 if history else -_LATEST_CHANGES, None)
    if output == Format.JSON:
        print_json({"skills": [_status_json(*pair, changes) for pair in skills]})
        return
    for index, pair in enumerate(skills):
        print(end="\n" if index else "")
        _print_status(*pair, changes)


def _status_json(skill: "SkillStatus", health: "Health", changes: slice) -> Json:
    return {
        "skill": skill.skill_id,
        "active": skill.active,
        "served": skill.served,
        "health": asdict(health),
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
        "lost_gateways": [
            {"gateway": lost.name, "seen_at": lost.seen_at} for lost in skill.lost_gateways
        ],
        "history": skill.history[changes],
    }


def _libraries_json(state: "SkillState") -> Json:
    return {
        name: {"bundle": released, "gateway": installed}
        for name, (released, installed) in state.libraries.items()
    }


def _print_status(skill: "SkillStatus", health: "Health", changes: slice) -> None:
    from skillc.registry.history import author

    active = "no version" if skill.active is None else f"version {skill.active}"
    print(f"{printable(skill.skill_id)}: {active} is active")
    print(printable(f"  {health.state}: {health.reason}"))
    for name, state in skill.gateways.items():
        print(printable(f"  gateway {name} {state.summary}"))
        for warning in state.warnings:
            print(printable(f"    warning: {warning}"))
        for library, (released, installed) in state.libraries.items():
            has = f"has {library} {installed}" if installed else f"lacks {library}"
            print(printable(f"    it {has}, and the bundle was released with {released}"))
    for lost in skill.lost_gateways:
        print(printable(f"  gateway {lost.name} last reported at {lost.seen_at}"))
    for version in skill.versions:
        if version.active and version.not_served:
            print(printable(f"  version {version.version} is not served: {version.not_served}"))
        if version.fault:
            print(printable(f"  version {version.version} {version.fault}"))
    print()
    Table("VERSION", "STATE", "CODE HASH", "BUNDLE", "APPROVED BY", indent="  ").print(
        (v.version, v.state, v.code_hash[:12], (v.digest or "")[:12], _approvers(v))
        for v in skill.versions
    )
    print()
    Table("TIME", "VERSION", "EVENT", "BY", "NOTE", indent="  ").print(
        (row["time"], row["version"], row["event"], author(row), row["note"])
        for row in skill.history[changes]
    )


def _approvers(version: "VersionStatus") -> str:
    return ", ".join(
        f"{name} ({'unsigned' if name in version.unsigned else 'signed'})"
        for name in version.approved_by
    )


_WaitOption = Annotated[
    int | None,
    typer.Option(
        metavar="SECONDS", min=0, max=3600, help="How long to wait for gateways. Default: 20."
    ),
]


@app.command(rich_help_panel=OPERATORS)
def activate(
    skill_id: SkillId,
    version: Version,
    by: ByOption = None,
    note: NoteOption = None,
    force: Annotated[
        bool, typer.Option("--force", help="Even if it breaks active skills that call it.")
    ] = False,
    wait: _WaitOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Make an approved version the one that gateways serve. Exit 1 if they do not switch."""
    from skillc.checks.release import switching

    with registry() as db:
        outcome = switching.activate(db, _request(skill_id, by, note, wait), version, force=force)
    _print_switch(outcome, output)


@app.command(rich_help_panel=OPERATORS)
def rollback(
    skill_id: SkillId,
    by: ByOption = None,
    note: NoteOption = None,
    wait: _WaitOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Go back to the last version that worked. Exit 1 if gateways do not switch."""
    from skillc.checks.release import switching
    from skillc.registry.releases.approvals import Policy

    policy = Policy.configured(os.environ)
    with registry() as db:
        outcome = switching.roll_back(db, _request(skill_id, by, note, wait), policy)
    _print_switch(outcome, output)


@app.command(rich_help_panel=OPERATORS)
def disable(
    skill_id: SkillId,
    by: ByOption = None,
    note: NoteOption = None,
    wait: _WaitOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Take a skill out of service. Its versions stay."""
    from skillc.checks.release import switching

    with registry() as db:
        outcome = switching.disable(db, _request(skill_id, by, note, wait))
    _print_switch(outcome, output)


def _request(skill_id: str, by: str | None, note: str | None, wait: int | None) -> "Request":
    from skillc.checks.release.switching import Request

    request = Request(skill_id, actor(by), note)
    return request if wait is None else replace(request, seconds=wait)


def _print_switch(outcome: "Outcome", output: Format) -> None:
    switch, rollout = outcome.switch, outcome.rollout
    if output == Format.JSON:
        details = {
            "switched": rollout and rollout.switched,
            "not_switched": rollout and rollout.problems,
            "skipped": outcome.skipped,
            "breaks": outcome.broken,
        }
        facts = {"skill": switch.skill_id, "active": switch.after, "before": switch.before}
        print_json(facts | {name: value for name, value in details.items() if value})
    else:
        for line in outcome.lines():
            print(printable(line), file=sys.stderr if outcome.has_failed else sys.stdout)
    if outcome.has_failed:
        raise typer.Exit(1)
