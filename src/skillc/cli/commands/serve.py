import multiprocessing
import signal
import socket
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from skillc.cli.commands.generate import print_report
from skillc.cli.shared import DEVELOPERS, SkillIds, report_failure
from skillc.errors import SkillcError
from skillc.project import Project

if TYPE_CHECKING:
    from skillc.devserver.server import Options

app = typer.Typer()


@app.command(rich_help_panel=DEVELOPERS)
def serve(
    ids: SkillIds = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1.")] = 8000,
    mock: Annotated[
        bool, typer.Option("--mock", help="Answer with data that fits the spec.")
    ] = False,
    reload: Annotated[
        bool, typer.Option("--reload", help="Generate and restart on every save.")
    ] = False,
    user: Annotated[str, typer.Option(help="Whose calls these are.")] = "dev",
) -> None:
    """Run the working tree for development: on loopback, without credentials."""
    from skillc.devserver.server import Options, listen, serve

    project = Project.find()
    project.select(ids)
    with listen(port) as listener:
        (_keep_serving if reload else serve)(project, Options(ids, user, mock), listener)


def _keep_serving(project: Project, options: "Options", listener: socket.socket) -> None:
    """The socket stays open between servers, so a call made during a restart only waits."""
    from skillc.codegen.generate import generate
    from skillc.codegen.watch import source_changes

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    processes = multiprocessing.get_context("spawn")
    try:
        for _ in source_changes(project):
            _stop_servers()
            try:
                project = Project.find()
                print_report(project, generate(project, options.ids))
            except SkillcError as error:
                report_failure(error)
            else:
                processes.Process(target=_serve_once, args=(project, options, listener)).start()
    finally:
        _stop_servers()


def _serve_once(project: Project, options: "Options", listener: socket.socket) -> None:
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
