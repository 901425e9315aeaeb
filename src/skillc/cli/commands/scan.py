"""`skillc scan`."""

from typing import Annotated

import typer

from skillc.cli.shared import (
    CI,
    FindingsFormat,
    FindingsFormatOption,
    SkillIds,
    print_findings,
    print_json,
)
from skillc.diagnostics import as_records
from skillc.project import Project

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


@app.command("scan", rich_help_panel=CI)
def scan_command(
    ids: SkillIds = None,
    require: RequiredScanners = None,
    output: FindingsFormatOption = FindingsFormat.TEXT,
) -> None:
    """Look for unsafe code and secrets in handlers and specs."""
    from skillc.scan import scan
    from skillc.scan.waivers import FORM

    report = scan(Project.find(), ids, require=require or ())
    if output == FindingsFormat.JSON:
        scanners = [
            {
                "name": each.name,
                "status": "not run" if each.fault else "ran",
                "reason": each.fault or None,
                "required": each.required,
            }
            for each in report.scanners
        ]
        records = as_records(report.diagnostics)
        print_json({"files": report.files, "scanners": scanners, "diagnostics": records})
    else:
        print_findings(report.diagnostics, output)
    if output == FindingsFormat.TEXT:
        print(report.summary)
        if report.exit_code == 1:
            print(f"to accept a finding, write beside it: {FORM}")
    raise typer.Exit(report.exit_code)
