"""How a stage ended, and what that means for the whole."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from skillc.diagnostics import Diagnostic, any_fails, in_order

STAGES = ("lint", "drift", "diff", "types", "scan", "fuzz")


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_RUN = "not run"
    """It should have run, in whole or in part, and could not."""
    INCOMPLETE = "incomplete"
    """It found nothing, but without a scanner that the project does not require."""
    SKIPPED = "skipped"
    """There was nothing for it to do, or it was left out on request."""


@dataclass(frozen=True)
class Outcome:
    status: Status
    summary: str
    diagnostics: Sequence[Diagnostic] = ()

    @classmethod
    def of(
        cls, diagnostics: Iterable[Diagnostic], summary: str, left_out: Iterable[str] = ()
    ) -> "Outcome":
        """`left_out` says what the stage could not check."""
        found, gaps = in_order(diagnostics), list(left_out)
        status = Status.FAILED if any_fails(found) else Status.NOT_RUN if gaps else Status.PASSED
        return cls(status, "; ".join([summary, *gaps]), found)


@dataclass(frozen=True)
class Stage:
    name: str
    outcome: Outcome
    seconds: float


@dataclass(frozen=True)
class Result:
    stages: Sequence[Stage]
    skills: Sequence[str]

    @property
    def exit_code(self) -> int:
        statuses = {stage.outcome.status for stage in self.stages}
        return 1 if Status.FAILED in statuses else 2 if Status.NOT_RUN in statuses else 0

    @property
    def verdict(self) -> str:
        """Such as `check failed (failed: drift, scan; skipped: fuzz)`."""
        groups = [
            f"{status}: {', '.join(names)}"
            for status in Status
            if (names := [stage.name for stage in self.stages if stage.outcome.status is status])
            and status is not Status.PASSED
        ]
        word = ("passed", "failed", "could not finish")[self.exit_code]
        return f"check {word} ({'; '.join(groups)})" if groups else f"check {word}"

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """Everything found, and an error for each stage that could not run."""
        gaps = [
            Diagnostic("stage-not-run", f"{stage.name} could not run: {stage.outcome.summary}")
            for stage in self.stages
            if stage.outcome.status is Status.NOT_RUN
        ]
        found = (each for stage in self.stages for each in stage.outcome.diagnostics)
        return in_order([*gaps, *found])
