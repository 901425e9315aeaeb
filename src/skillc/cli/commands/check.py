"""`skillc check`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from skillc.cli.commands.scan import RequiredScanners
from skillc.cli.shared import (
    CI,
    FindingsFormat,
    FindingsFormatOption,
    SkillIds,
    print_findings,
    print_json,
)
from skillc.project import Project

app = typer.Typer()


def _report_option(kind: str) -> object:
    return typer.Option(metavar="FILE", help=f"Also write {kind} there.", dir_okay=False)


@app.command("check", rich_help_panel=CI)
def check_command(
    ids: SkillIds = None,
    base: Annotated[
        str | None,
        typer.Option(
            metavar="GIT_REF",
            help="Compare with this commit instead of HEAD, and fuzz only what changed since.",
        ),
    ] = None,
    skip: Annotated[
        list[str] | None,
        typer.Option(metavar="STAGE", help="Leave out lint, drift, diff, types, scan or fuzz."),
    ] = None,
    require: RequiredScanners = None,
    seed: Annotated[int, typer.Option(help="The fuzzer's seed.")] = 0,
    junit: Annotated[Path | None, _report_option("JUnit XML")] = None,
    sarif: Annotated[Path | None, _report_option("SARIF")] = None,
    markdown: Annotated[Path | None, _report_option("a summary for a pull request")] = None,
    output: FindingsFormatOption = FindingsFormat.TEXT,
) -> None:
    """Run lint, drift, diff, handler types, scan and fuzz, with one verdict."""
    from skillc.check import reports
    from skillc.check.run import check
    from skillc.check.stages import Request

    request = Request(ids or (), base, skip or (), require or (), seed)
    result = check(Project.find(), request, _show_progress)
    match output:
        case FindingsFormat.TEXT:
            print(reports.as_text(result))
        case FindingsFormat.JSON:
            print_json(reports.as_record(result))
        case FindingsFormat.SARIF:
            print(reports.as_sarif(result), end="")
        case FindingsFormat.GITHUB:
            print_findings(result.diagnostics, output)
            print(reports.as_table(result))
    files = [(junit, reports.as_junit), (sarif, reports.as_sarif), (markdown, reports.as_markdown)]
    for path, render in files:
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(render(result), encoding="utf-8", errors="backslashreplace")
    raise typer.Exit(result.exit_code)


def _show_progress(stage: str) -> None:
    if sys.stderr.isatty():
        print(f"{stage}...", file=sys.stderr)
