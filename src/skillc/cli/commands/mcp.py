"""`skillc mcp`."""

import os
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer

from skillc.cli.shared import AGENTS, SkillIds
from skillc.errors import SkillcError, require_extra
from skillc.project import Project

app = typer.Typer()


@app.command(rich_help_panel=AGENTS)
def mcp(
    ids: SkillIds = None,
    user: Annotated[str | None, typer.Option(help="Whose calls these are. Default: dev.")] = None,
    mock: Annotated[
        bool, typer.Option("--mock", help="Answer with data that fits the spec.")
    ] = False,
    project: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: the current folder's project.")
    ] = None,
    url: Annotated[
        str | None,
        typer.Option(metavar="GATEWAY", help="Offer this gateway's tools, using SKILLC_TOKEN."),
    ] = None,
) -> None:
    """Offer the skills as MCP tools on standard input and output."""
    if url is not None and (ids or user or mock or project):
        raise SkillcError("--url takes no other arguments: the token decides the user and skills")
    require_extra("mcp", "mcp")
    import asyncio

    from skillc.devserver.working_tree import DEFAULT_USER, WorkingTree
    from skillc.mcp.catalog import Catalog
    from skillc.mcp.client import TOKEN_VARIABLE, Remote
    from skillc.mcp.stdio import Relay, Stdio
    from skillc.runtime.service import Caller

    stdio, caller = Stdio(), Caller(user or DEFAULT_USER, None)

    async def relay(gateway: str) -> None:
        with closing(Remote(gateway, os.environ.get(TOKEN_VARIABLE))) as remote:
            await stdio.serve(Relay(remote), caller)

    async def serve(tree: WorkingTree) -> None:
        async with tree.running():
            for notice in tree.notices:
                print(f"note: {notice}", file=sys.stderr)
            await stdio.serve(Catalog(lambda: tree.services, tree.log), caller)

    with suppress(KeyboardInterrupt):
        if url is None:
            asyncio.run(
                serve(WorkingTree(Project.find(project), ids, user=caller.user_id, mock=mock))
            )
        else:
            asyncio.run(relay(url))
