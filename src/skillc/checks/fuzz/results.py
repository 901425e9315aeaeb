"""The options of a fuzz run, its report, and the report's text, JSON and JUnit formats."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path
from textwrap import indent

from skillc.checks.junit import Case
from skillc.core import diagnostics as formats
from skillc.core.diagnostics import Diagnostic, counted, printable, printable_lines
from skillc.core.jsonvalue import Json

DEFAULT_EXAMPLES = 50
TOKEN_VARIABLE = "SKILLC_TOKEN"
STAGING_URL = re.compile(r"/staging/([a-z][a-z0-9_]*)/([0-9]{1,10})$")

_LISTED_PER_EXAMPLE = 40


@dataclass(frozen=True)
class FuzzOptions:
    seed: int = 0
    examples: int = DEFAULT_EXAMPLES
    """Random requests for each operation."""
    mock: bool = False
    url: str | None = None
    allow_writes: bool = False
    operations: tuple[str, ...] = ()
    """Handler names or operationIds. If it is empty, all operations are fuzzed."""
    sandbox: bool = False
    """Whether to run the handlers in the gateway's sandbox, where it is available."""

    @property
    def max_listed(self) -> int:
        """The limit on probes and on coverage cases for one operation."""
        return _LISTED_PER_EXAMPLE * self.examples

    def command(self, skill: str) -> str:
        """Returns the command that sends the same requests again."""
        words = ["skillc", "fuzz", skill, "--seed", str(self.seed)]
        words += ["--examples", str(self.examples)] * (self.examples != DEFAULT_EXAMPLES)
        words += ["--mock"] * self.mock + (["--url", self.url] if self.url else [])
        words += ["--allow-writes"] * self.allow_writes + ["--sandbox"] * self.sandbox
        return shlex.join(words + [w for name in self.operations for w in ("--operation", name)])


@dataclass
class FuzzFailure:
    check: str
    message: str
    detail: str = ""
    request: str = ""
    """The shortest request that caused it, as a curl command."""
    response: str = ""
    count: int = 1
    called_handler: tuple[str, str] | None = None
    """The skill and the handler where the failure began, if the fuzzed handler called it."""
    test: str = ""
    """For a failure of the simulation, a pytest module that repeats it."""


@dataclass
class Tried:
    """What the run reached of one operation, in all its phases."""

    succeeded: bool = False
    simulated_calls: int = 0
    answers_not_reached: list[str] = field(default_factory=list)
    effects_not_reached: list[str] = field(default_factory=list)
    checks_applied: list[str] = field(default_factory=list)
    checks_not_applied: list[str] = field(default_factory=list)
    """The simulation's checks that had nothing to judge, or are waived."""


@dataclass
class OperationReport:
    name: str
    label: str
    """The operation's method and path."""
    calls: int = 0
    reached: int = 0
    """Calls that got past validation to the handler."""
    succeeded: int = 0
    seconds: float = 0
    skipped: str = ""
    """Why the operation was not called, if it was not."""
    failures: list[FuzzFailure] = field(default_factory=list)
    tried: Tried = field(default_factory=Tried)


@dataclass
class SkillReport:
    skill: str
    reproduce: str
    operations: list[OperationReport] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was left out, and why."""
    error: str = ""
    """Why the skill could not be fuzzed at all."""
    findings: list[Diagnostic] = field(default_factory=list)
    """Set if the error is in the project, such as handlers that cannot be imported."""
    no_sandbox_because: str = ""
    simulated_on: str = ""
    """PostgreSQL, SQLite or mocks. It is empty if there was no simulation."""
    simulation_seconds: float = 0

    @property
    def calls(self) -> int:
        return sum(operation.calls for operation in self.operations)

    @property
    def failures(self) -> list[tuple[OperationReport, FuzzFailure]]:
        return [
            (operation, failure) for operation in self.operations for failure in operation.failures
        ]

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return [
            Diagnostic(
                rule="fuzz-" + failure.check.replace("_", "-"),
                message=f"{operation.label}: {failure.message}",
                hint=f"to send the same requests again, run: {self.reproduce}",
                details=_details(failure),
                skill=self.skill,
            )
            for operation, failure in self.failures
        ]


@dataclass(frozen=True)
class Progress:
    skill: str
    phase: str
    done: int
    total: int
    calls: int
    failures: int


_MAX_REQUEST_LENGTH = 4000


def as_text(report: SkillReport) -> str:
    if report.findings:
        return f"{formats.as_text(report.findings)}\n{report.skill}: not fuzzed"
    if report.error:
        return printable_lines(f"{report.skill}: not fuzzed: {report.error}")
    parts = [
        _described(report, operation, failure) + "\n" for operation, failure in report.failures
    ]
    called = [operation for operation in report.operations if operation.calls]
    reached = sum(operation.reached for operation in called)
    has_succeeded = any(operation.tried.succeeded for operation in called)
    verdict = "passed" if has_succeeded else "inconclusive, since no operation ever succeeded"
    outcome = counted(len(parts), "failure") if parts else verdict
    parts.append(
        f"{report.skill}: {outcome}; {counted(len(called), 'operation')}, "
        f"{counted(report.calls, 'call')}, {reached} reached a handler"
    )
    if report.simulated_on:
        simulated = sum(operation.tried.simulated_calls for operation in called)
        parts[-1] += f"; {counted(simulated, 'simulated call')} on {report.simulated_on}"
    parts += (f"  {operation.label}: {_tried(operation.tried)}" for operation in called)
    return printable_lines("\n".join(parts + [f"  note: {note}." for note in report.notes]))


def _tried(tried: Tried) -> str:
    lists = {
        "never answered": tried.answers_not_reached,
        "never used": tried.effects_not_reached,
        "did not apply:": tried.checks_not_applied if tried.simulated_calls else [],
    }
    listed = (f"{title} {', '.join(names)}" for title, names in lists.items() if names)
    return "; ".join(["succeeded" if tried.succeeded else "NEVER SUCCEEDED", *listed])


def save_tests(report: SkillReport, folder: Path) -> list[Path]:
    """Writes a file for each failure that has a test. It never replaces a file with other text."""
    saved = []
    for operation, failure in report.failures:
        stem = f"test_{report.skill}_{operation.name}_{failure.check}"
        paths = (folder / f"{stem}{f'_{n}' if n > 1 else ''}.py" for n in count(1))
        if content := failure.test.encode():
            path = next(one for one in paths if not one.exists() or one.read_bytes() == content)
            path.write_bytes(content)
            saved.append(path)
    return saved


def as_json(reports: Sequence[SkillReport], seed: int) -> Json:
    return {
        "seed": seed,
        "passed": not any(report.error or report.failures for report in reports),
        "skills": [
            asdict(report)
            | {"calls": report.calls, "findings": formats.as_records(report.findings)}
            for report in reports
        ],
    }


def as_cases(report: SkillReport) -> list[Case]:
    if report.error:
        return [Case("fuzz", "error", report.error)]
    return [_as_case(report, operation) for operation in report.operations]


def _as_case(report: SkillReport, operation: OperationReport) -> Case:
    if operation.failures:
        detail = "\n\n".join(
            _described(report, operation, failure) for failure in operation.failures
        )
        message = "; ".join(failure.message for failure in operation.failures)
        return Case(operation.label, "failure", message, detail, operation.seconds)
    if operation.skipped:
        return Case(operation.label, "skipped", operation.skipped)
    return Case(operation.label, seconds=operation.seconds)


def _described(report: SkillReport, operation: OperationReport, failure: FuzzFailure) -> str:
    times = f", {failure.count} times" if failure.count > 1 else ""
    title = f"FAILED {report.skill} {operation.label}: {failure.message} [{failure.check}{times}]"
    body = filter(None, [_details(failure), f"reproduce: {printable(report.reproduce)}"])
    return title + "\n" + indent("\n".join(body), "  ")


def _details(failure: FuzzFailure) -> str:
    request = failure.request
    if len(request) > _MAX_REQUEST_LENGTH:
        request = f"{request[:_MAX_REQUEST_LENGTH]} ... (whole with `skillc fuzz --format json`)"
    labelled = {"request": request, "answer": failure.response}
    lines = [f"{label + ':':11}{printable(text)}" for label, text in labelled.items() if text]
    return "\n".join(filter(None, [failure.detail, *lines]))
