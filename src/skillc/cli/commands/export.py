"""`skillc export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from skillc.cli.shared import AGENTS, Format, FormatOption, SkillIds, print_findings, print_json
from skillc.diagnostics import as_records
from skillc.errors import SkillcError
from skillc.project import Project

app = typer.Typer()

_LOCAL_GATEWAY = "http://127.0.0.1:8080"


class Target(StrEnum):
    ANTHROPIC = "anthropic"
    OPENAI = "openai"
    SKILL_MD = "skill-md"
    N8N = "n8n"


@app.command(rich_help_panel=AGENTS)
def export(
    target: Annotated[Target, typer.Argument(show_default=False)],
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
    from skillc import export as exports
    from skillc.codegen.rendering import Renderer

    for option, is_given, targets in (
        ("--strict", strict, (Target.ANTHROPIC, Target.OPENAI)),
        ("--chat", chat, (Target.OPENAI,)),
        ("--url", url is not None, (Target.N8N,)),
    ):
        if is_given and target not in targets:
            raise SkillcError(f"{option} is only for {' and '.join(targets)}")
    project = Project.find()
    specs = exports.load_specs(project, ids)
    match target:
        case Target.ANTHROPIC:
            result = exports.tool_definitions(specs, "anthropic", strict)
        case Target.OPENAI:
            result = exports.tool_definitions(specs, "openai-chat" if chat else "openai", strict)
        case Target.SKILL_MD:
            result = exports.skill_folders(specs, Renderer(project))
        case Target.N8N:
            result = exports.n8n_package(specs, Renderer(project), url or _LOCAL_GATEWAY)
    folder = out.absolute() if out else project.root / "exports" / target
    result.write(folder)
    written = [project.relative(folder / name) for name in result.files]
    if output is Format.JSON:
        print_json({"files": written, "diagnostics": as_records(result.diagnostics)})
    else:
        print_findings(result.diagnostics)
        print("\n".join(f"wrote {name}" for name in written) or "nothing to export")
