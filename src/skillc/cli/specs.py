"""The commands for spec authors: `diff`, `init`, `lint` and `new`."""

import shlex
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skillc.cli.shared import (
    ARCHITECTS,
    DEVELOPERS,
    FindingsFormat,
    FindingsFormatOption,
    SkillIds,
    find_project,
    print_findings,
    print_json,
)
from skillc.core.diagnostics import (
    Diagnostic,
    DiagnosticError,
    any_fails,
    counted,
    printable,
    summarise,
)
from skillc.core.errors import SkillcError

if TYPE_CHECKING:
    from skillc.compiler.spec.model import Spec
    from skillc.core.project import Project

app = typer.Typer()


@app.command("diff", rich_help_panel=ARCHITECTS)
def diff_command(
    ids: SkillIds = None,
    base: Annotated[
        str, typer.Option(metavar="GIT_REF", help="The branch, tag or commit to compare with.")
    ] = "HEAD",
    output: FindingsFormatOption = FindingsFormat.TEXT,
) -> None:
    """Say what changed in the contracts, and what that breaks."""
    from skillc.compiler.diff.base import Base
    from skillc.compiler.diff.report import diff

    project = find_project()
    report = diff(project, Base.find(project, base), ids)
    if output == FindingsFormat.JSON:
        print_json(report.as_json())
    else:
        print_findings(report.diagnostics, output)
    if output == FindingsFormat.TEXT:
        for line in (*(skill.summary for skill in report.skills), report.summary):
            print(printable(line))
    raise typer.Exit(int(any_fails(report.diagnostics)))


@app.command("init", rich_help_panel=ARCHITECTS)
def init_command(
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", help="Default: this folder.", show_default=False)
    ] = Path(),
) -> None:
    """Make a project with one small working skill. Nothing is overwritten."""
    from skillc.compiler.codegen.generate import generate
    from skillc.compiler.scaffold.files import FIRST_SKILL, init_project

    setup = init_project(folder)
    project = setup.project
    lines = [f"created  {project.relative(path)}" for path in setup.created]
    lines += [f"added to {project.relative(path)}" for path in setup.extended]
    print(*map(printable, [*(lines or ["The project has all it needs."]), *setup.advice]), sep="\n")
    for warning in setup.warnings:
        print(printable(f"warning: {warning}"), file=sys.stderr)
    if not setup.has_first_skill:
        return
    report = generate(project, [FIRST_SKILL])
    if any_fails(report.diagnostics):
        raise DiagnosticError(report.diagnostics)
    steps = [] if project.root == Path.cwd().resolve() else [f"cd {shlex.quote(str(folder))}"]
    steps += [
        "skillc serve     # try the skill in a browser, at /docs",
        "skillc check     # lint, test and fuzz it",
        "skillc new ID    # start a skill of your own",
    ]
    print(printable(f"created  {project.relative(project.generated)}/"), "\nNext:", sep="\n")
    print(*(f"  {printable(step)}" for step in steps), sep="\n")
    print("\nSKILLC_SOURCE in .github/workflows/skillc.yml must hold skillc's pip URL.")


@app.command("lint", rich_help_panel=ARCHITECTS)
def lint_command(
    ids: SkillIds = None,
    output: FindingsFormatOption = FindingsFormat.TEXT,
    everything: Annotated[
        bool, typer.Option("--all", help="List every warning, and what is waived.")
    ] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Lint each skill as if it were strict.")
    ] = False,
) -> None:
    """Check that specs are valid and strict."""
    from skillc.compiler.lint import lint
    from skillc.compiler.spec.load import load_spec

    project = find_project()
    skills = project.select(ids)
    found: list[Diagnostic] = []
    for skill_id in skills:
        try:
            found += lint(project, load_spec(project, skill_id), strict=strict)
        except DiagnosticError as error:
            found += error.diagnostics
    is_text = output == FindingsFormat.TEXT
    print_findings(summarise(found) if is_text and not everything else found, output)
    if is_text:
        print(_lint_summary(len(skills), found))
    raise typer.Exit(int(any_fails(found)))


def _lint_summary(skills: int, found: list[Diagnostic]) -> str:
    levels = [diagnostic.level for diagnostic in found]
    counts = [counted(levels.count(level), level) for level in ("error", "warning")]
    waived = f", {levels.count('waived')} waived" if "waived" in levels else ""
    return f"{counted(skills, 'skill')}: {', '.join(counts)}{waived}"


@app.command("new", rich_help_panel=ARCHITECTS)
def new_command(
    skill_id: Annotated[str, typer.Argument(metavar="ID", help="Such as create_invoice.")],
    document: Annotated[
        Path | None,
        typer.Option("--from", metavar="FILE", help="Adopt this OpenAPI document and its files."),
    ] = None,
    example: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Copy one of skillc's skills, with its handlers."),
    ] = None,
    operations: Annotated[
        list[str] | None,
        typer.Option(
            "--operation", metavar="NAME", help="Take only this operation. Can be repeated."
        ),
    ] = None,
    proxy: Annotated[
        bool, typer.Option("--proxy", help="Write handlers that pass each call on to that API.")
    ] = False,
    table: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Write a working skill for this table of --schema."),
    ] = None,
    schema: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="An SQL file or a folder of migrations."),
    ] = None,
    owner: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The table's column that holds the caller's user id."),
    ] = None,
) -> None:
    """Start a skill: from a strict template, a document, an example or a table."""
    from skillc.compiler.scaffold.files import new_skill

    if (table, schema, owner) != (None, None, None):
        if table is None or schema is None:
            raise SkillcError("a skill for a table needs both --table NAME and --schema PATH")
        if document or example or proxy or operations:
            raise SkillcError("--table goes only with --schema and --owner")
        _new_from_table(skill_id, table, schema, owner)
        return
    if document is not None and example is not None:
        raise SkillcError("give --from or --example, not both")
    if document is None and (proxy or operations):
        raise SkillcError("--proxy and --operation need --from FILE")
    project = find_project()
    spec, written = new_skill(
        project,
        skill_id,
        document=document,
        example=example,
        operations=operations or (),
        is_proxy=proxy,
    )
    for path in written:
        print(printable(f"created {project.relative(path)}"))
    if document is not None:
        print(f"\n{_strictness_advice(project, spec)}")
    if proxy:
        prefix = f"SKILL_{skill_id.upper()}__ORIGIN__"
        print(f"\nNext: set {prefix}URL, and {prefix}SECRET if the API needs one.")
        print(f"Then run `skillc generate {skill_id}` and `skillc serve`.")
        return
    first = "" if document or example else "describe the skill in its spec, then "
    print(f"\nNext: {first}run `skillc generate {skill_id}` and `skillc serve --mock`.")


def _new_from_table(skill_id: str, table: str, schema: Path, owner: str | None) -> None:
    from skillc.effects.database.compiler.scaffold import new_table_skill

    project = find_project()
    written, notes = new_table_skill(project, skill_id, table, schema, owner)
    for path in written:
        print(printable(f"created {project.relative(path)}"))
    for note in notes:
        print(printable(f"note: {note}"))
    print(f"\nNext: run `skillc generate {skill_id}` and `skillc serve`.")


def _strictness_advice(project: "Project", spec: "Spec") -> str:
    from skillc.compiler.lint import lint

    counts = Counter(
        diagnostic.rule for diagnostic in lint(project, spec, strict=True) if diagnostic.fails
    )
    opening = "The spec is marked `strict: false`, so the strictness rules only warn."
    if not counts:
        return f"{opening} It meets them all: set `strict: true` under x-skill."
    return "\n".join(
        [
            f"{opening} They find:",
            *(f"  {count:>5,}  {rule}" for rule, count in counts.most_common()),
            "To make it strict:",
            f"  1. `skillc lint --strict {spec.contract.skill_id}` shows each place, with a hint.",
            "  2. Fix it, or waive it there with `x-lint-ignore: {<rule>: <reason>}`.",
            "  3. Set `strict: true` under x-skill.",
        ]
    )


@app.command(rich_help_panel=DEVELOPERS)
def template(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Such as models or routes.")],
) -> None:
    """Copy a built-in template into the project's templates/, to edit it there."""
    from skillc.compiler.codegen.rendering import copy_template

    project = find_project()
    print("wrote", project.relative(copy_template(project, name)))
