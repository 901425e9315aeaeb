"""The commands for handler authors: `fuzz`, `generate` and `serve`."""

import multiprocessing
import secrets
import signal
import socket
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skillc.cli.shared import (
    DEVELOPERS,
    ClaimsOption,
    Format,
    FormatOption,
    SkillIds,
    find_project,
    parse_claims,
    print_findings,
    print_json,
    report_failure,
)
from skillc.core.diagnostics import (
    any_fails,
    as_records,
    in_order,
    printable,
    printable_lines,
    summarise,
)
from skillc.core.errors import RefusedError, SkillcError

if TYPE_CHECKING:
    from skillc.checks.fuzz.results import Progress
    from skillc.compiler.codegen.generate import GenerateResult
    from skillc.core.project import Project
    from skillc.devserver.server import ServeOptions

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
    sandbox: Annotated[
        bool, typer.Option("--sandbox", help="Run the handlers in the sandbox, as `check` does.")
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
    save_tests: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", file_okay=False, help="Write each simulated failure as a pytest test."
        ),
    ] = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Send valid and invalid requests to each operation, and report what goes wrong.

    Without --url, handlers run on a scratch database with mocked upstreams, and a
    simulation tries other users, failures, retries and races.
    """
    from skillc.checks.fuzz import fuzz_each, results, select_skills
    from skillc.checks.fuzz.results import FuzzOptions
    from skillc.checks.junit import as_junit

    if sandbox and (url or mock):
        raise SkillcError("--sandbox runs the working tree's handlers, so not with --url or --mock")
    seed = secrets.randbelow(_SEEDS) if seed is None else seed
    project, skills, url = select_skills(ids, url)
    options = FuzzOptions(seed, examples, mock, url, allow_writes, tuple(operation or ()), sandbox)
    if junit:
        junit.parent.mkdir(parents=True, exist_ok=True)
    if save_tests:
        save_tests.mkdir(parents=True, exist_ok=True)
    print(f"seed {seed}", file=sys.stderr if output is Format.JSON else sys.stdout, flush=True)
    reports = []
    progress = _ProgressLine()
    for report in fuzz_each(project, skills, options, progress.show):
        reports.append(report)
        progress.end()
        if output is Format.TEXT:
            print(results.as_text(report), flush=True)
        for path in results.save_tests(report, save_tests) if save_tests else ():
            print(f"saved {path}", file=sys.stderr)
    if output is Format.JSON:
        print_json(results.as_json(reports, seed))
    if junit:
        suites = {report.skill: results.as_cases(report) for report in reports}
        junit.write_text(as_junit(suites), encoding="utf-8")
    if any(report.error and not report.findings for report in reports):
        raise typer.Exit(SkillcError.exit_code)
    if any(report.failures or report.findings for report in reports):
        raise typer.Exit(RefusedError.exit_code)


class _ProgressLine:
    """Rewrites one line on a terminal. Elsewhere, prints a line for each tenth of a phase."""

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


@app.command(rich_help_panel=DEVELOPERS)
def generate(
    ids: SkillIds = None,
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing; show what is out of date and exit 1.")
    ] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Generate again on every save.")] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Write models, wrappers, routes, the registry row and handler stubs."""
    from skillc.compiler.codegen.generate import generate

    if check and watch:
        raise SkillcError("--check and --watch do not go together")
    project = find_project()
    if watch:
        from skillc.compiler.codegen.watch import source_changes

        project.select(ids)
        for _ in source_changes(project):
            try:
                project = find_project()
                _print_report(project, generate(project, ids), output)
            except SkillcError as error:
                report_failure(error)
        return
    report = generate(project, ids, check=check)
    _print_report(project, report, output, check)
    if any_fails(report.diagnostics + report.drift):
        raise typer.Exit(1)


def _print_report(
    project: "Project", report: "GenerateResult", output: str = "text", check: bool = False
) -> None:
    names = [project.relative(change.path) for change in report.changes]
    if output == Format.JSON:
        records = as_records(in_order(report.diagnostics + report.drift))
        print_json({"changed": names, "failed": report.failed, "diagnostics": records})
        return
    for name, change in zip(names, report.changes, strict=True):
        if check:
            print(printable_lines(change.diff(name)))
        else:
            print("removed" if change.new is None else "wrote", printable(name))
    print_findings(summarise(report.diagnostics))
    print_findings(report.drift)
    if report.failed:
        print(f"Not generated: {printable(', '.join(report.failed))}.")
    elif not report.changes and not any_fails(report.diagnostics):
        print("Everything is up to date.")
    print(end="", flush=True)


@app.command(rich_help_panel=DEVELOPERS)
def serve(
    ids: SkillIds = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1.")] = 8000,
    mock: Annotated[
        bool, typer.Option("--mock", help="Answer with data that fits the spec.")
    ] = False,
    reload: Annotated[
        bool, typer.Option("--reload", help="Generate and restart on every save.")
    ] = False,
    user: Annotated[str, typer.Option(help="The user that makes every call.")] = "dev",
    claims: ClaimsOption = None,
) -> None:
    """Run the working tree for development: on loopback, without credentials."""
    from skillc.devserver.server import ServeOptions, listen, serve

    project = find_project()
    project.select(ids)
    options = ServeOptions(ids, user, mock, parse_claims(claims))
    with listen(port) as listener:
        (_keep_serving if reload else serve)(project, options, listener)


def _keep_serving(project: "Project", options: "ServeOptions", listener: socket.socket) -> None:
    """The socket stays open between servers, so a call made during a restart only waits."""
    from skillc.compiler.codegen.generate import generate
    from skillc.compiler.codegen.watch import source_changes

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    processes = multiprocessing.get_context("spawn")
    try:
        for _ in source_changes(project):
            _stop_servers()
            try:
                project = find_project()
                _print_report(project, generate(project, options.ids))
            except SkillcError as error:
                report_failure(error)
            else:
                processes.Process(target=_serve_once, args=(project, options, listener)).start()
    finally:
        _stop_servers()


def _serve_once(project: "Project", options: "ServeOptions", listener: socket.socket) -> None:
    from skillc.devserver.server import serve

    try:
        serve(project, options, listener)
    except SkillcError as error:
        report_failure(error)
        print("Waiting for a change.", file=sys.stderr)


def _stop_servers() -> None:
    for server in multiprocessing.active_children():
        server.terminate()
        server.join(10)
        server.kill()
