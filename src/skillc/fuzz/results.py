"""What a fuzz run is asked to do, and what it found."""

import shlex
from dataclasses import dataclass, field

from skillc.diagnostics import Diagnostic

DEFAULT_EXAMPLES = 50
TOKEN_VARIABLE = "SKILLC_TOKEN"

_LISTED_PER_EXAMPLE = 40


@dataclass(frozen=True)
class Options:
    seed: int = 0
    examples: int = DEFAULT_EXAMPLES
    """Random requests for each operation."""
    mock: bool = False
    url: str | None = None
    allow_writes: bool = False
    operations: tuple[str, ...] = ()
    """Handler names or operationIds. Empty: all."""

    @property
    def max_listed(self) -> int:
        """For one operation, of probes and of coverage cases: a large schema has very many."""
        return _LISTED_PER_EXAMPLE * self.examples

    def command(self, skill: str) -> str:
        """The command that sends the same requests again."""
        words = ["skillc", "fuzz", skill, "--seed", str(self.seed)]
        words += ["--examples", str(self.examples)] * (self.examples != DEFAULT_EXAMPLES)
        words += ["--mock"] * self.mock + (["--url", self.url] if self.url else [])
        words += ["--allow-writes"] * self.allow_writes
        return shlex.join(words + [w for name in self.operations for w in ("--operation", name)])


@dataclass
class Failure:
    check: str
    message: str
    detail: str = ""
    request: str = ""
    """The shortest request that showed it, as a curl command."""
    response: str = ""
    count: int = 1


@dataclass
class OperationReport:
    name: str
    label: str
    """Its method and path."""
    calls: int = 0
    reached: int = 0
    """Calls that got past validation to the handler."""
    succeeded: int = 0
    seconds: float = 0
    skipped: str = ""
    """Why it was not called."""
    failures: list[Failure] = field(default_factory=list)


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
    """Where that is the project's own fault, such as handlers that cannot be imported."""

    @property
    def calls(self) -> int:
        return sum(each.calls for each in self.operations)

    @property
    def failures(self) -> list[tuple[OperationReport, Failure]]:
        return [(each, failure) for each in self.operations for failure in each.failures]

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return [
            Diagnostic(
                rule="fuzz-" + failure.check.replace("_", "-"),
                message=f"{operation.label}: {failure.message}",
                hint=f"for the request and the details, run: {self.reproduce}",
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
