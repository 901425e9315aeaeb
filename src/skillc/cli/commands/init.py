"""`skillc init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from skillc.cli.shared import ARCHITECTS
from skillc.diagnostics import DiagnosticError, any_fails, printable

app = typer.Typer()


@app.command("init", rich_help_panel=ARCHITECTS)
def init_command(
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", help="Default: this folder.", show_default=False)
    ] = Path(),
) -> None:
    """Make a project with one small working skill. Nothing is overwritten."""
    from skillc.codegen.generate import generate
    from skillc.scaffold.project import FIRST_SKILL, init_project

    setup = init_project(folder)
    project = setup.project
    lines = [f"created  {project.relative(path)}" for path in setup.created]
    lines += [f"added to {project.relative(path)}" for path in setup.extended]
    print(*map(printable, [*(lines or ["The project has all it needs."]), *setup.advice]), sep="\n")
    if not setup.has_first_skill:
        return
    report = generate(project, [FIRST_SKILL])
    if any_fails(report.diagnostics):
        raise DiagnosticError(report.diagnostics)
    steps = [] if project.root == Path.cwd().resolve() else [f"cd {shlex.quote(str(folder))}"]
    steps += [
        "skillc serve     # try the skill in a browser, at /docs",
        "pytest           # test and fuzz it",
        "skillc new ID    # start a skill of your own",
    ]
    print(printable(f"created  {project.relative(project.generated)}/"), "\nNext:", sep="\n")
    print(*(f"  {printable(step)}" for step in steps), sep="\n")
    print(
        "\nFor the GitHub workflow, set the repository variable SKILLC_SOURCE to skillc's pip URL."
    )
