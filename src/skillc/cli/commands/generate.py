import atexit
import gc
from typing import TYPE_CHECKING, Annotated

import typer

from skillc.cli.shared import (
    DEVELOPERS,
    Format,
    FormatOption,
    SkillIds,
    print_findings,
    print_json,
    report_failure,
)
from skillc.diagnostics import any_fails, as_records, in_order, printable, summarise
from skillc.errors import SkillcError
from skillc.project import Project

if TYPE_CHECKING:
    from skillc.codegen.generate import GenerateResult

app = typer.Typer()


@app.command(rich_help_panel=DEVELOPERS)
def generate(
    ids: SkillIds = None,
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing; show the drift and exit 1 on it.")
    ] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Generate again on every save.")] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Write models, wrappers, routes, the registry row and handler stubs."""
    from skillc.codegen.generate import generate

    if check and watch:
        raise SkillcError("--check and --watch do not go together")
    # Generating makes little garbage, and looking for it costs a sixth of a small run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    project = Project.find()
    if watch:
        from skillc.codegen.watch import source_changes

        project.select(ids)
        for _ in source_changes(project):
            try:
                project = Project.find()
                print_report(project, generate(project, ids), output)
            except SkillcError as error:
                report_failure(error)
        return
    report = generate(project, ids, check=check)
    print_report(project, report, output, check)
    if any_fails(report.diagnostics + report.drift):
        raise typer.Exit(1)


def print_report(
    project: Project, report: "GenerateResult", output: str = "text", check: bool = False
) -> None:
    names = [project.relative(change.path) for change in report.changes]
    if output == Format.JSON:
        records = as_records(in_order(report.diagnostics + report.drift))
        print_json({"changed": names, "failed": report.failed, "diagnostics": records})
        return
    for name, change in zip(names, report.changes, strict=True):
        if check:
            print(*map(printable, change.diff(name).split("\n")), sep="\n")
        else:
            print("removed" if change.new is None else "wrote", printable(name))
    print_findings(summarise(report.diagnostics))
    print_findings(report.drift)
    if report.failed:
        print(f"Not generated: {printable(', '.join(report.failed))}.")
    elif not report.changes:
        print("Everything is up to date.")
    print(end="", flush=True)
