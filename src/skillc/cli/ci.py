"""The commands for CI: `check`, `drift` and `scan`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from skillc.cli.shared import (
    CI,
    FindingsFormat,
    FindingsFormatOption,
    SkillIds,
    find_project,
    print_findings,
    print_json,
)
from skillc.core.diagnostics import as_records, printable

app = typer.Typer()


RequiredScanners = Annotated[
    list[str] | None,
    typer.Option(
        "--require",
        metavar="SCANNER",
        help="Fail unless it ran: bandit, semgrep, secrets, gitleaks, detect-secrets or all.",
        show_default=False,
    ),
]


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
        typer.Option(
            metavar="STAGE", help="Leave out lint, generated, diff, types, scan, tests or fuzz."
        ),
    ] = None,
    require: RequiredScanners = None,
    seed: Annotated[int, typer.Option(help="The fuzzer's seed.")] = 0,
    junit: Annotated[Path | None, _report_option("JUnit XML")] = None,
    sarif: Annotated[Path | None, _report_option("SARIF")] = None,
    markdown: Annotated[Path | None, _report_option("a summary for a pull request")] = None,
    output: FindingsFormatOption = FindingsFormat.TEXT,
) -> None:
    """Check the specs, the generated code and the handlers, run the tests, and fuzz."""
    from skillc.checks.check import CheckOptions, check, results

    options = CheckOptions(ids or (), base, skip or (), require or (), seed)
    result = check(find_project(), options, _show_progress)
    match output:
        case FindingsFormat.TEXT:
            print(results.as_text(result))
        case FindingsFormat.JSON:
            print_json(results.as_record(result))
        case FindingsFormat.SARIF:
            print(results.as_sarif(result), end="")
        case FindingsFormat.GITHUB:
            print_findings(result.diagnostics, output)
            print(results.as_table(result))
    files = [(junit, results.as_junit), (sarif, results.as_sarif), (markdown, results.as_markdown)]
    for path, render in files:
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(render(result), encoding="utf-8", errors="backslashreplace")
    raise typer.Exit(result.exit_code)


def _show_progress(stage: str) -> None:
    if sys.stderr.isatty():
        sys.stderr.write(f"{stage}...\n")  # One write, since stages start at the same time.


@app.command("scan", rich_help_panel=CI)
def scan_command(
    ids: SkillIds = None,
    require: RequiredScanners = None,
    output: FindingsFormatOption = FindingsFormat.TEXT,
) -> None:
    """Look for unsafe code and secrets in handlers and specs."""
    from skillc.checks.scan import scan
    from skillc.checks.scan.waivers import WAIVER_SYNTAX

    report = scan(find_project(), ids, require=require or ())
    if output == FindingsFormat.JSON:
        scanners = [
            {
                "name": scanner.name,
                "status": "not run" if scanner.error else "ran",
                "reason": scanner.error or None,
                "required": scanner.required,
            }
            for scanner in report.scanners
        ]
        records = as_records(report.diagnostics)
        print_json({"files": report.files, "scanners": scanners, "diagnostics": records})
    else:
        print_findings(report.diagnostics, output)
    if output == FindingsFormat.TEXT:
        print(report.summary)
        if report.exit_code == 1:
            print(f"to accept a finding, write beside it: {WAIVER_SYNTAX}")
    raise typer.Exit(report.exit_code)


@app.command("drift", rich_help_panel=CI)
def drift_command(
    ids: SkillIds = None,
    invariants: Annotated[
        bool, typer.Option("--invariants", help="Also count the rows that break each invariant.")
    ] = False,
    output: FindingsFormatOption = FindingsFormat.TEXT,
) -> None:
    """Say whether the upstreams and databases still fit the skills."""
    from skillc.checks.drift import drift

    report = drift(find_project(), ids, os.environ, invariants=invariants)
    if output == FindingsFormat.JSON:
        print_json(report.as_json())
    else:
        print_findings(report.diagnostics, output)
        lines = [check.summary for check in report.checks]
        for line in lines or ["No skill has an upstream or a database."]:
            print(printable(line), file=sys.stderr if output == FindingsFormat.SARIF else None)
    raise typer.Exit(report.exit_code)
