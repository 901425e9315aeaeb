"""The commands that offer skills to agents: `export` and `mcp`."""

import os
import sys
from contextlib import closing, suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from skillc.cli.shared import (
    AGENTS,
    ClaimsOption,
    Format,
    FormatOption,
    SkillIds,
    find_project,
    parse_claims,
    print_findings,
    print_json,
)
from skillc.core.diagnostics import as_records
from skillc.core.errors import SkillcError, require_extra

app = typer.Typer()


_LOCAL_GATEWAY = "http://127.0.0.1:8080"


class ExportTarget(StrEnum):
    ANTHROPIC = "anthropic"
    OPENAI = "openai"
    SKILL_MD = "skill-md"
    N8N = "n8n"


@app.command(rich_help_panel=AGENTS)
def export(
    target: Annotated[ExportTarget, typer.Argument(show_default=False)],
    ids: SkillIds = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: exports/TARGET in the project.")
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="anthropic, openai: write the strict variant.")
    ] = False,
    chat: Annotated[
        bool, typer.Option("--chat", help="openai: for Chat Completions, not the Responses API.")
    ] = False,
    url: Annotated[
        str | None, typer.Option(help=f"n8n: the gateway's address. Default: {_LOCAL_GATEWAY}.")
    ] = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Write tool definitions, Agent Skills folders, or n8n nodes and workflows."""
    from skillc.compiler import export as exports
    from skillc.compiler.codegen.rendering import Renderer

    for option, is_given, targets in (
        ("--strict", strict, (ExportTarget.ANTHROPIC, ExportTarget.OPENAI)),
        ("--chat", chat, (ExportTarget.OPENAI,)),
        ("--url", url is not None, (ExportTarget.N8N,)),
    ):
        if is_given and target not in targets:
            raise SkillcError(f"{option} is only for {' and '.join(targets)}")
    project = find_project()
    specs = exports.load_specs(project, ids)
    match target:
        case ExportTarget.ANTHROPIC:
            result = exports.tool_definitions(specs, "anthropic", strict)
        case ExportTarget.OPENAI:
            result = exports.tool_definitions(specs, "openai-chat" if chat else "openai", strict)
        case ExportTarget.SKILL_MD:
            result = exports.skill_folders(specs, Renderer(project))
        case ExportTarget.N8N:
            from skillc.gateway.mcp.client import base_url

            result = exports.n8n_package(specs, Renderer(project), base_url(url or _LOCAL_GATEWAY))
    folder = out.absolute() if out else project.root / "exports" / target
    result.write(folder)
    written = [project.relative(folder / name) for name in result.files]
    if output is Format.JSON:
        print_json({"files": written, "diagnostics": as_records(result.diagnostics)})
    else:
        print_findings(result.diagnostics)
        print("\n".join(f"wrote {name}" for name in written) or "nothing to export")


@app.command(rich_help_panel=AGENTS)
def mcp(
    ids: SkillIds = None,
    user: Annotated[str | None, typer.Option(help="The calling user. Default: dev.")] = None,
    claims: ClaimsOption = None,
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
    if url is not None and (ids or user or claims or mock or project):
        raise SkillcError("--url takes no other arguments: the token decides the user and skills")
    require_extra("mcp", "mcp")
    import asyncio

    from skillc.devserver.working_tree import DEFAULT_USER, WorkingTree
    from skillc.gateway.mcp.catalog import Catalog
    from skillc.gateway.mcp.client import TOKEN_VARIABLE, GatewayClient
    from skillc.gateway.mcp.server import Relay, Stdio
    from skillc.runtime.caller import Caller

    caller = Caller(user or DEFAULT_USER, None, parse_claims(claims))
    stdio = Stdio()

    async def relay(gateway: str) -> None:
        with closing(GatewayClient(gateway, os.environ.get(TOKEN_VARIABLE))) as client:
            await stdio.serve(Relay(client), caller)

    async def serve(tree: WorkingTree) -> None:
        async with tree.running():
            for notice in tree.notices:
                print(f"note: {notice}", file=sys.stderr)
            await stdio.serve(Catalog(lambda: tree.services, tree.log), caller)

    # Handlers get the selector loop on Windows too, as under `serve`.
    runner = asyncio.Runner(loop_factory=asyncio.SelectorEventLoop)
    with suppress(KeyboardInterrupt), runner:
        if url is None:
            runner.run(
                serve(WorkingTree(find_project(project), ids, user=caller.user_id, mock=mock))
            )
        else:
            runner.run(relay(url))
