from typing import TYPE_CHECKING

import typer

from skillc.cli.operating import ByOption, NoteOption, SkillId, Version, actor, registry
from skillc.cli.shared import OPERATORS, Format, FormatOption, print_json

if TYPE_CHECKING:
    from skillc.registry.versions import Switch

app = typer.Typer()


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
        _report(versions.activate(db, skill_id, version, actor(by), note), output)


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
        _report(versions.rollback(db, skill_id, actor(by), note), output)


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
        _report(versions.disable(db, skill_id, actor(by), note), output)


def _report(switch: "Switch", output: Format) -> None:
    if output == Format.JSON:
        print_json({"skill": switch.skill_id, "active": switch.after, "before": switch.before})
        return
    now, before = (f"version {n}" if n else "no version" for n in (switch.after, switch.before))
    change = "as before" if now == before else f"{before} was"
    print(f"{switch.skill_id}: {now} is active ({change})")
