"""The `skillc` command."""

import io
import os
import sys
from typing import Annotated

import typer

from skillc import __version__
from skillc.cli import agents, ci, console, develop, gateway, logs, releases, shadow, specs
from skillc.cli.shared import report_failure
from skillc.core.errors import SkillcError
from skillc.core.garbage import collect_rarely


def _show_version(asked: bool) -> None:
    if asked:
        print(f"skillc {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Compile OpenAPI specs into agent skills, and run them."""


def create_app() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_options)
    for group in (ci, specs, agents, develop, gateway, logs, releases, shadow, console):
        app.add_typer(group.app)
    return app


def main() -> None:
    collect_rarely()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        create_app()(prog_name="skillc")
    except SkillcError as error:
        report_failure(error)
        sys.exit(error.exit_code)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        report_failure(SkillcError(f"{place}{error.strerror or error}"))
        sys.exit(SkillcError.exit_code)
