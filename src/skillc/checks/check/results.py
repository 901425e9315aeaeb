"""The result of `skillc check`, and its text, JSON, JUnit, SARIF and Markdown formats."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from skillc.checks import junit
from skillc.core import diagnostics as formats
from skillc.core.diagnostics import Diagnostic, Location, any_fails, in_order, printable
from skillc.core.jsonvalue import Json

STAGES = ("lint", "generated", "diff", "types", "scan", "tests", "fuzz")


class StageStatus(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_RUN = "not run"
    """The stage should have run, but all or part of it could not."""
    INCOMPLETE = "incomplete"
    """The stage found nothing, but an optional scanner did not run."""
    SKIPPED = "skipped"
    """The stage had nothing to do, or --skip left it out."""


@dataclass(frozen=True)
class StageOutcome:
    status: StageStatus
    summary: str
    diagnostics: Sequence[Diagnostic] = ()

    @classmethod
    def of(
        cls, diagnostics: Iterable[Diagnostic], summary: str, left_out: Iterable[str] = ()
    ) -> "StageOutcome":
        """`left_out` says what the stage could not check."""
        found, gaps = in_order(diagnostics), list(left_out)
        status = (
            StageStatus.FAILED
            if any_fails(found)
            else StageStatus.NOT_RUN
            if gaps
            else StageStatus.PASSED
        )
        return cls(status, "; ".join([summary, *gaps]), found)


@dataclass(frozen=True)
class Stage:
    name: str
    outcome: StageOutcome
    seconds: float


@dataclass(frozen=True)
class CheckResult:
    stages: Sequence[Stage]
    skills: Sequence[str]

    @property
    def exit_code(self) -> int:
        statuses = {stage.outcome.status for stage in self.stages}
        return 1 if StageStatus.FAILED in statuses else 2 if StageStatus.NOT_RUN in statuses else 0

    @property
    def summary(self) -> str:
        """The last line, such as `check failed (failed: lint, scan; skipped: fuzz)`."""
        groups = [
            f"{status}: {', '.join(names)}"
            for status in StageStatus
            if (names := [stage.name for stage in self.stages if stage.outcome.status is status])
            and status is not StageStatus.PASSED
        ]
        word = ("passed", "failed", "could not finish")[self.exit_code]
        return f"check {word} ({'; '.join(groups)})" if groups else f"check {word}"

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """Everything found, and an error for each stage that could not run."""
        gaps = [
            Diagnostic("stage-not-run", f"{stage.name} could not run: {stage.outcome.summary}")
            for stage in self.stages
            if stage.outcome.status is StageStatus.NOT_RUN
        ]
        found = (diagnostic for stage in self.stages for diagnostic in stage.outcome.diagnostics)
        return in_order([*gaps, *found])


# This is the limit for each stage, so that all seven fit into one comment on GitHub.
_MARKDOWN_CHARACTERS = 8000


def as_text(result: CheckResult) -> str:
    sections = [
        f"--- {stage.name}\n{formats.as_text(stage.outcome.diagnostics)}"
        for stage in result.stages
        if stage.outcome.diagnostics
    ]
    return "\n\n".join([*sections, as_table(result)])


def as_table(result: CheckResult) -> str:
    rows = [("Stage", "Result", "Time", "Detail"), *map(_row, result.stages)]
    lines = [f"{name:<11}{status:<11}{time:>8}  {detail}" for name, status, time, detail in rows]
    return "\n".join([*map(printable, lines), "", result.summary])


def as_record(result: CheckResult) -> Json:
    stages = [
        {
            "name": stage.name,
            "status": stage.outcome.status.value,
            "summary": stage.outcome.summary,
            "seconds": round(stage.seconds, 2),
            "diagnostics": formats.as_records(stage.outcome.diagnostics),
        }
        for stage in result.stages
    ]
    return {
        "passed": result.exit_code == 0,
        "exit_code": result.exit_code,
        "skills": list(result.skills),
        "stages": stages,
        "diagnostics": formats.as_records(result.diagnostics),
    }


def as_sarif(result: CheckResult) -> str:
    # GitHub refuses a whole file if one result has no location.
    project = Location("pyproject.toml")
    placed = [replace(found, location=found.location or project) for found in result.diagnostics]
    return formats.as_sarif(placed) + "\n"


def as_junit(result: CheckResult) -> str:
    return junit.as_junit({"skillc check": [_case(stage) for stage in result.stages]})


def as_markdown(result: CheckResult) -> str:
    lines = [f"## skillc {result.summary}", "", "| Stage | Result | Time | Detail |"]
    lines.append("|---|---|--:|---|")
    for name, status, time, detail in map(_row, result.stages):
        marked = f"**{status}**" if status in (StageStatus.FAILED, StageStatus.NOT_RUN) else status
        lines.append(f"| {name} | {marked} | {time} | {_escaped(detail[:600])} |")
    for stage in result.stages:
        if stage.outcome.diagnostics:
            lines += ["", f"### {stage.name}", "", *_listed(stage)]
    return "\n".join(lines) + "\n"


def _row(stage: Stage) -> tuple[str, str, str, str]:
    return stage.name, stage.outcome.status.value, f"{stage.seconds:.1f} s", stage.outcome.summary


def _case(stage: Stage) -> junit.Case:
    outcome = stage.outcome
    detail = formats.as_text(outcome.diagnostics)
    case = junit.Case(stage.name, "skipped", outcome.summary, detail, stage.seconds)
    match outcome.status:
        case StageStatus.PASSED:
            return replace(case, outcome="passed")
        case StageStatus.FAILED:
            return replace(case, outcome="failure")
        case StageStatus.NOT_RUN:
            return replace(case, outcome="error")
    return case


def _listed(stage: Stage) -> Iterator[str]:
    found = sorted(
        stage.outcome.diagnostics,
        key=lambda diagnostic: (not diagnostic.fails, not diagnostic.waiver),
    )
    room = _MARKDOWN_CHARACTERS
    for shown, item in enumerate(map(_item, found)):
        if (room := room - len(item)) < 0:
            yield f"- and {len(found) - shown} more in the log"
            return
        yield item


def _item(found: Diagnostic) -> str:
    advice = f"Reason: {found.waiver}" if found.waiver else found.hint
    text = f"{found.location or found.skill} {found.message[:600]} [{found.rule}]".lstrip()
    return f"- **{found.level}** {_escaped(text)}" + (
        f"<br>{_escaped(advice[:600])}" if advice else ""
    )


def _escaped(text: str) -> str:
    """Escapes text so that it cannot produce markup, a link or a mention."""
    plain = re.sub(
        r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", r"\\\g<0>", printable(text)
    )
    return html.escape(plain, quote=False).replace("@", "@&#8203;")
