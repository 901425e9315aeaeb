from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from skillc.cli.operating import Table, empty_without_registry, note, registry
from skillc.cli.shared import OPERATORS, Format, FormatOption, SkillIds, print_json
from skillc.diagnostics import printable
from skillc.jsonvalue import Json

if TYPE_CHECKING:
    from skillc.registry.status import SkillStatus

app = typer.Typer()

_LATEST_CHANGES = 10


@app.command(rich_help_panel=OPERATORS)
def status(
    ids: SkillIds = None,
    history: Annotated[
        bool, typer.Option("--history", help="Show every change, not only the latest ten.")
    ] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Show each skill's versions, what the gateways serve, and the latest changes."""
    from skillc.registry.status import status

    skills: list[SkillStatus] = []
    with empty_without_registry(), registry() as db:
        skills = status(db, ids or (), 2**62 if history else _LATEST_CHANGES)
        if not skills:
            note("no skill is released")
    if output == Format.JSON:
        print_json({"skills": list(map(_as_json, skills))})
        return
    for index, skill in enumerate(skills):
        print(end="\n" if index else "")
        _print(skill)


def _as_json(skill: "SkillStatus") -> Json:
    return {
        "skill": skill.skill_id,
        "active": skill.active,
        "versions": [asdict(each) | {"state": each.state} for each in skill.versions],
        "gateways": [
            {"gateway": name, "wanted": each.wanted, "serving": each.serving, "error": each.error}
            for name, each in skill.gateways.items()
        ],
        "history": skill.history,
    }


def _print(skill: "SkillStatus") -> None:
    active = "no version" if skill.active is None else f"version {skill.active}"
    print(f"{printable(skill.skill_id)}: {active} is active")
    for name, state in skill.gateways.items():
        serves = "nothing" if state.serving is None else f"version {state.serving}"
        fault = f"; version {state.wanted} does not start: {state.error}" if state.error else ""
        print(printable(f"  gateway {name} serves {serves}{fault}"))
    if skill.active is not None and not skill.gateways:
        print("  no running gateway has reported it")
    print()
    Table("VERSION", "STATE", "CODE HASH", "BUNDLE", "APPROVED BY", indent="  ").print(
        (v.version, v.state, v.code_hash[:12], (v.digest or "")[:12], ", ".join(v.approved_by))
        for v in skill.versions
    )
    print()
    Table("TIME", "VERSION", "EVENT", "BY", "NOTE", indent="  ").print(
        (row["time"], row["version"], row["event"], _author(row), row["note"])
        for row in skill.history
    )


def _author(change: Json) -> str:
    role = change["database_role"]
    return change["actor"] or (f"SQL, as {role}" if role else "SQL")
