"""The command `shadow`."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from skillc.cli.shared import (
    OPERATORS,
    ByOption,
    Format,
    FormatOption,
    NoteOption,
    SkillId,
    actor,
    print_json,
    registry,
)
from skillc.core.diagnostics import printable
from skillc.core.errors import SkillcError
from skillc.registry.parsing import parse_time

app = typer.Typer()


@app.command(rich_help_panel=OPERATORS)
def shadow(
    skill_id: SkillId,
    version: Annotated[
        int | None,
        typer.Argument(metavar="[VERSION]", help="Without it, show the latest runs' results."),
    ] = None,
    percent: Annotated[
        float | None, typer.Option(metavar="N", help="The share of calls to repeat. Default: 100.")
    ] = None,
    span: Annotated[
        str | None, typer.Option("--for", metavar="SPAN", help="Such as 15m or 2d. Default: 1h.")
    ] = None,
    stop: Annotated[bool, typer.Option("--stop", help="End the skill's shadow run.")] = False,
    by: ByOption = None,
    note: NoteOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Repeat live calls on another version, which writes nothing, and compare the two."""
    from skillc.registry import shadows

    starts = version is not None and not stop
    if not starts and (percent is not None or span is not None):
        raise SkillcError("--percent and --for start a run: give a VERSION, and no --stop")
    duration = shadows.DEFAULT_DURATION
    if span is not None:
        duration = parse_time("--for", span, ahead=True) - datetime.now(UTC)
    with registry() as db:
        if stop:
            found = [shadows.stop(db, skill_id, actor(by), version=version, note=note)]
        elif version is None:
            found = shadows.runs(db, skill_id)
        else:
            share = 100 if percent is None else percent
            run = shadows.start(
                db, skill_id, version, actor(by), percent=share, duration=duration, note=note
            )
            found = [run]
    if output == Format.JSON:
        print_json({"skill": skill_id, "runs": [run.as_json() for run in found]})
    elif starts:
        print(printable(f"{skill_id}: {found[0].title}"))
        print(f"next: `skillc shadow {skill_id}` shows the results, as the review does")
    else:
        lines = [line for run in found for line in run.lines()]
        print("\n".join(map(printable, lines)) or f"{skill_id} has had no shadow run")
