"""The command `console`."""

import os
from typing import Annotated

import typer

from skillc.cli.logs import CheckpointOption, SignersOption, UnsignedOption, read_trust
from skillc.cli.shared import OPERATORS, ByOption, actor
from skillc.core.errors import require_extra

app = typer.Typer()


@app.command(rich_help_panel=OPERATORS)
def console(
    host: Annotated[
        str, typer.Option(help="The address to listen on. Any but loopback needs sign-in.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")] = 8090,
    by: ByOption = None,
    signers: SignersOption = None,
    checkpoint: CheckpointOption = None,
    accept_unsigned: UnsignedOption = None,
) -> None:
    """Review, switch and audit the registry's skills in a browser."""
    require_extra("console", "authlib", "jwt")
    from skillc.console.app import run
    from skillc.console.settings import ConsoleOptions, Settings

    options = ConsoleOptions(
        host, port, actor(by), *read_trust(signers, checkpoint, accept_unsigned)
    )
    run(Settings(options, os.environ))
