"""`skillc new`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skillc.cli.shared import ARCHITECTS
from skillc.diagnostics import printable
from skillc.errors import SkillcError
from skillc.project import Project

if TYPE_CHECKING:
    from skillc.spec.model import Spec

app = typer.Typer()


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
) -> None:
    """Start a skill: from a strict template, from a document or from an example."""
    from skillc.scaffold.skill import new_skill

    if document is not None and example is not None:
        raise SkillcError("give --from or --example, not both")
    project = Project.find()
    spec, written = new_skill(project, skill_id, document=document, example=example)
    for path in written:
        print(printable(f"created {project.relative(path)}"))
    if document is not None:
        print(f"\n{_way_to_strict(project, spec)}")
    first = "" if document or example else "describe the skill in its spec, then "
    print(f"\nNext: {first}run `skillc generate {skill_id}` and `skillc serve --mock`.")


def _way_to_strict(project: Project, spec: "Spec") -> str:
    from skillc.lint import lint

    counts = Counter(each.rule for each in lint(project, spec, strict=True) if each.fails)
    opening = "The spec is marked `strict: false`, so the strictness rules only warn."
    if not counts:
        return f"{opening} It meets them all: set `strict: true` under x-skill."
    return "\n".join(
        [
            f"{opening} They find:",
            *(f"  {count:>5,}  {rule}" for rule, count in counts.most_common()),
            "To get to strict:",
            f"  1. `skillc lint --strict {spec.contract.skill_id}` shows each place, with a hint.",
            "  2. Mend it, or waive it there with `x-lint-ignore: {<rule>: <reason>}`.",
            "  3. Set `strict: true` under x-skill.",
        ]
    )
