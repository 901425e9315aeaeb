"""A check's result for a terminal, a program, a test viewer, code scanning and a pull request."""

import html
import re
from collections.abc import Iterator
from dataclasses import replace

from skillc import diagnostics, junit
from skillc.check.results import Result, Stage, Status
from skillc.diagnostics import Diagnostic, Location, printable
from skillc.jsonvalue import Json

# For each stage; six of them fit into a comment on GitHub.
_MARKDOWN_CHARACTERS = 9000


def as_text(result: Result) -> str:
    sections = [
        f"--- {stage.name}\n{diagnostics.as_text(stage.outcome.diagnostics)}"
        for stage in result.stages
        if stage.outcome.diagnostics
    ]
    return "\n\n".join([*sections, as_table(result)])


def as_table(result: Result) -> str:
    rows = [("Stage", "Result", "Time", "Detail"), *map(_row, result.stages)]
    lines = [f"{name:<7}{status:<11}{time:>8}  {detail}" for name, status, time, detail in rows]
    return "\n".join([*map(printable, lines), "", result.verdict])


def as_record(result: Result) -> Json:
    stages = [
        {
            "name": stage.name,
            "status": stage.outcome.status.value,
            "summary": stage.outcome.summary,
            "seconds": round(stage.seconds, 2),
            "diagnostics": diagnostics.as_records(stage.outcome.diagnostics),
        }
        for stage in result.stages
    ]
    return {
        "passed": result.exit_code == 0,
        "exit_code": result.exit_code,
        "skills": list(result.skills),
        "stages": stages,
        "diagnostics": diagnostics.as_records(result.diagnostics),
    }


def as_sarif(result: Result) -> str:
    # GitHub refuses a whole file if one result has no location.
    project = Location("pyproject.toml")
    placed = [replace(found, location=found.location or project) for found in result.diagnostics]
    return diagnostics.as_sarif(placed) + "\n"


def as_junit(result: Result) -> str:
    return junit.as_junit({"skillc check": [_case(stage) for stage in result.stages]})


def as_markdown(result: Result) -> str:
    lines = [f"## skillc {result.verdict}", "", "| Stage | Result | Time | Detail |"]
    lines.append("|---|---|--:|---|")
    for name, status, time, detail in map(_row, result.stages):
        marked = f"**{status}**" if status in (Status.FAILED, Status.NOT_RUN) else status
        lines.append(f"| {name} | {marked} | {time} | {_escaped(detail[:600])} |")
    for stage in result.stages:
        if stage.outcome.diagnostics:
            lines += ["", f"### {stage.name}", "", *_listed(stage)]
    return "\n".join(lines) + "\n"


def _row(stage: Stage) -> tuple[str, str, str, str]:
    return stage.name, stage.outcome.status.value, f"{stage.seconds:.1f} s", stage.outcome.summary


def _case(stage: Stage) -> junit.Case:
    outcome = stage.outcome
    detail = diagnostics.as_text(outcome.diagnostics)
    case = junit.Case(stage.name, "skipped", outcome.summary, detail, stage.seconds)
    match outcome.status:
        case Status.PASSED:
            return replace(case, outcome="passed")
        case Status.FAILED:
            return replace(case, outcome="failure")
        case Status.NOT_RUN:
            return replace(case, outcome="error")
    return case


def _listed(stage: Stage) -> Iterator[str]:
    found = sorted(stage.outcome.diagnostics, key=lambda each: (not each.fails, not each.waiver))
    room = _MARKDOWN_CHARACTERS
    for shown, item in enumerate(map(_item, found)):
        if (room := room - len(item)) < 0:
            yield f"- and {len(found) - shown} more in the log"
            return
        yield item


def _item(found: Diagnostic) -> str:
    level = "waived" if found.waiver else found.severity
    advice = f"Reason: {found.waiver}" if found.waiver else found.hint
    text = f"{found.location or found.skill} {found.message[:600]} [{found.rule}]".lstrip()
    return f"- **{level}** {_escaped(text)}" + (f"<br>{_escaped(advice[:600])}" if advice else "")


def _escaped(text: str) -> str:
    """Text that makes no markup, link or mention."""
    plain = re.sub(
        r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", r"\\\g<0>", printable(text)
    )
    return html.escape(plain, quote=False).replace("@", "@&#8203;")
