"""`skillc fuzz`."""

import secrets
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skillc.cli.shared import DEVELOPERS, Format, FormatOption, SkillIds, print_json
from skillc.errors import RefusedError, SkillcError

if TYPE_CHECKING:
    from skillc.fuzz.results import Progress

app = typer.Typer()

_SEEDS = 10**9


@app.command(rich_help_panel=DEVELOPERS)
def fuzz(
    ids: SkillIds = None,
    mock: Annotated[
        bool, typer.Option("--mock", help="Answer from the spec. With --url: the server is a mock.")
    ] = False,
    url: Annotated[
        str | None,
        typer.Option(
            "--url",
            metavar="URL",
            help="A running server's root, or its /staging/ID/VERSION. Sends SKILLC_TOKEN.",
        ),
    ] = None,
    allow_writes: Annotated[
        bool, typer.Option("--allow-writes", help="With --url, also send writing calls.")
    ] = False,
    seed: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Default: a new one each run.")
    ] = None,
    examples: Annotated[
        int, typer.Option(min=1, metavar="N", help="Random requests for each operation.")
    ] = 50,
    operation: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only this handler or operationId. Repeatable."),
    ] = None,
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also write JUnit XML.")
    ] = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Send valid and invalid requests to each operation, and report what goes wrong.

    Without --url, handlers run on a scratch database with mocked upstreams.
    """
    from skillc.fuzz import Options, printing
    from skillc.fuzz.launch import fuzz_each
    from skillc.fuzz.selection import selected
    from skillc.junit import as_junit

    seed = secrets.randbelow(_SEEDS) if seed is None else seed
    project, skills, url = selected(ids, url)
    options = Options(seed, examples, mock, url, allow_writes, tuple(operation or ()))
    if junit:
        junit.parent.mkdir(parents=True, exist_ok=True)
    print(f"seed {seed}", file=sys.stderr if output is Format.JSON else sys.stdout, flush=True)
    reports = []
    progress = _ProgressLine()
    for report in fuzz_each(project, skills, options, progress.show):
        reports.append(report)
        progress.end()
        if output is Format.TEXT:
            print(printing.as_text(report), flush=True)
    if output is Format.JSON:
        print_json(printing.as_json(reports, seed))
    if junit:
        suites = {each.skill: printing.as_cases(each) for each in reports}
        junit.write_text(as_junit(suites), encoding="utf-8")
    if any(each.error and not each.findings for each in reports):
        raise typer.Exit(SkillcError.exit_code)
    if any(each.failures or each.findings for each in reports):
        raise typer.Exit(RefusedError.exit_code)


class _ProgressLine:
    """One line that is rewritten on a terminal; elsewhere, one for each tenth of a long phase."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._last: tuple[str, str, int] | None = None

    def show(self, progress: "Progress") -> None:
        line = (
            f"{progress.skill}: {progress.phase} {progress.done}/{progress.total}, "
            f"calls: {progress.calls}, failures: {progress.failures}"
        )
        step = progress.skill, progress.phase, progress.done
        every = max(20, progress.total // 10)
        if self._is_terminal:
            print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
        elif step != self._last and (progress.done == progress.total or not progress.done % every):
            print(line, file=sys.stderr, flush=True)
        self._last = step

    def end(self) -> None:
        if self._is_terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
