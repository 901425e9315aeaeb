"""`skillc diff`."""

from typing import Annotated

import typer

from skillc.cli.shared import (
    ARCHITECTS,
    FindingsFormat,
    FindingsFormatOption,
    SkillIds,
    print_findings,
    print_json,
)
from skillc.diagnostics import any_fails, printable
from skillc.project import Project

app = typer.Typer()


@app.command("diff", rich_help_panel=ARCHITECTS)
def diff_command(
    ids: SkillIds = None,
    base: Annotated[
        str, typer.Option(metavar="GIT_REF", help="The branch, tag or commit to compare with.")
    ] = "HEAD",
    output: FindingsFormatOption = FindingsFormat.TEXT,
) -> None:
    """Say what changed in the contracts, and whom it breaks."""
    from skillc.diff.base import Base
    from skillc.diff.report import diff

    project = Project.find()
    report = diff(project, Base.find(project, base), ids)
    if output == FindingsFormat.JSON:
        print_json(report.as_json())
    else:
        print_findings(report.diagnostics, output)
    if output == FindingsFormat.TEXT:
        for line in (*(skill.summary for skill in report.skills), report.summary):
            print(printable(line))
    raise typer.Exit(int(any_fails(report.diagnostics)))
