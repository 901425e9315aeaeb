from typing import Annotated

import typer

from skillc.cli.operating import (
    ByOption,
    NoteOption,
    SkillId,
    Version,
    actor,
    registry,
    registry_url,
)
from skillc.cli.shared import OPERATORS, Format, FormatOption, print_findings, print_json
from skillc.diagnostics import as_records
from skillc.errors import RefusedError
from skillc.project import Project

app = typer.Typer()


@app.command(rich_help_panel=OPERATORS)
def release(skill_id: SkillId, by: ByOption = None, output: FormatOption = Format.TEXT) -> None:
    """Check a skill, freeze its row into migrations/ and store it, inactive, with its bundle."""
    from skillc.release.releasing import release

    project = Project.find()
    done = release(project, skill_id, registry_url(), actor(by))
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
    if not done.was_stored:
        print(
            f"next: try /staging/{skill_id}/{bundle.version}/ on a gateway, "
            f"then `skillc approve {skill_id} {bundle.version} --by NAME`"
        )


@app.command(rich_help_panel=OPERATORS)
def approve(
    skill_id: SkillId,
    version: Version,
    by: Annotated[str, typer.Option("--by", metavar="NAME", help="Who approves.")],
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
    import sys

    from skillc.diagnostics import printable
    from skillc.registry import versions
    from skillc.release.review import review
    from skillc.release.review_report import as_json, as_text

    name = actor(by)
    with registry() as db:
        found = review(db, skill_id, version)
    if digest not in (None, found.bundle.digest):
        raise RefusedError(
            f"{skill_id} version {version} has another bundle, {found.bundle.digest}"
        )
    if output == Format.TEXT:
        print(as_text(found, generated=generated), end="\n\n")
        asks = sys.stdin.isatty() and sys.stdout.isatty() and not (yes or dry_run)
        if asks and not typer.confirm(f"Approve this bundle as {printable(name)}?"):
            raise RefusedError("nothing was approved")
    if not dry_run:
        # A new connection, since a person may have read for longer than one stays open.
        with registry() as db:
            versions.approve(db, found.bundle, name, note)
            approvers = versions.approvers(db, found.bundle)
    if output == Format.JSON:
        print_json(as_json(found) | ({} if dry_run else {"approved_by": approvers}))
    elif dry_run:
        print("dry run: nothing was approved")
    else:
        print(f"{skill_id} version {version} is approved by {name}")
        print(f"next: `skillc activate {skill_id} {version}`")
