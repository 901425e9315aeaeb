"""`skillc lint`."""

from typing import Annotated

import typer

from skillc.cli.shared import (
    ARCHITECTS,
    FindingsFormat,
    FindingsFormatOption,
    SkillIds,
    print_findings,
)
from skillc.diagnostics import Diagnostic, DiagnosticError, any_fails, counted, summarise
from skillc.project import Project

app = typer.Typer()


@app.command("lint", rich_help_panel=ARCHITECTS)
def lint_command(
    ids: SkillIds = None,
    output: FindingsFormatOption = FindingsFormat.TEXT,
    everything: Annotated[
        bool, typer.Option("--all", help="List every warning, and what is waived.")
    ] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Judge each skill as if it were strict.")
    ] = False,
) -> None:
    """Check that specs are valid and strict."""
    from skillc.lint import lint
    from skillc.spec.load import load_spec

    project = Project.find()
    skills = project.select(ids)
    found: list[Diagnostic] = []
    for skill_id in skills:
        try:
            found += lint(project, load_spec(project, skill_id), strict=strict)
        except DiagnosticError as findings:
            found += findings.diagnostics
    is_text = output == FindingsFormat.TEXT
    print_findings(summarise(found) if is_text and not everything else found, output)
    if is_text:
        print(_tally(len(skills), found))
    raise typer.Exit(int(any_fails(found)))


def _tally(skills: int, found: list[Diagnostic]) -> str:
    levels = ["waived" if each.waiver else each.severity for each in found]
    counts = [counted(levels.count(level), level) for level in ("error", "warning")]
    waived = f", {levels.count('waived')} waived" if "waived" in levels else ""
    return f"{counted(skills, 'skill')}: {', '.join(counts)}{waived}"
