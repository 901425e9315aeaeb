"""What the checks share: the running skill, a budget, and a way to report a bug."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from skillc.checks.fuzz.results import DEFAULT_EXAMPLES, FuzzOptions
from skillc.checks.fuzz.simulation.coverage import Coverage
from skillc.checks.fuzz.simulation.history import Request, State
from skillc.checks.fuzz.simulation.ownership import Ownership
from skillc.checks.fuzz.simulation.requests import Requests
from skillc.checks.fuzz.simulation.runner import Runner
from skillc.checks.fuzz.simulation.scheduling import Fault, Switch
from skillc.checks.fuzz.simulation.tables import Tables
from skillc.core.contract.model import Operation
from skillc.runtime.caller import Caller

_MAX_CREATIONS = 4


@dataclass(eq=False)
class Bug(Exception):
    check: str
    operation: Operation
    message: str
    state: State
    """Its history is the story."""
    evidence: Sequence[str]
    assertion: str
    """Python for a saved test, on `client`, the last `answer`, and `before`, the rows before it."""


class Trial(NamedTuple):
    """Further calls that examine the last call of a state. The limits grow with the budget."""

    kind: str
    state: State
    times: int
    """How often each case is tried, for each way through the handler."""
    total: int
    """How many trials of this kind the operation gets."""
    case: Hashable = None

    @property
    def series(self) -> Hashable:
        return self.kind, self.state.last.operation

    @property
    def key(self) -> Hashable:
        return self.series, self.state.last.behaviour, self.case


Check = Callable[["Simulation", State], None]


class Simulation:
    def __init__(
        self,
        runner: Runner,
        options: FuzzOptions,
        operations: Sequence[Operation],
        coverage: Coverage,
    ) -> None:
        self.runner, self.contract, self.operations = runner, runner.contract, operations
        self.coverage = coverage
        self.after_each_call: Sequence[Check] = ()
        self.tables = Tables(self.contract, runner.databases)
        self.ownership = Ownership(self.tables, [p for db in runner.databases for p in db.policies])
        self.requests = Requests(self.contract, self.tables, self.ownership, options.seed)
        self.silenced: set[tuple[str, Operation]] = set()
        """The checks that are waived for an operation, or have failed for it already."""
        self.shrinking: Bug | None = None
        self.trial: Hashable = None
        """The latest trial. While a bug is being shrunk, no other one runs."""
        self._effort = options.examples / DEFAULT_EXAMPLES
        self._trials = Counter[Hashable]()

    def call(self, state: State, request: Request, fault: Fault | None = None) -> State:
        return self._checked(self.runner.call(state, request, fault))

    def overlap(
        self, state: State, first: Request, second: Request, switches: Collection[Switch]
    ) -> State:
        return self._checked(self.runner.overlap(state, first, second, switches))

    def with_rows_for(
        self, state: State, operation: Operation, label: str, user: Caller, depth: int = 0
    ) -> State:
        """Creates the rows that the operation needs, if the user has none."""
        for number in range(_MAX_CREATIONS - depth):
            if (creator := self.requests.missing_creator(state, operation, user)) is None:
                break
            own_label = f"{label} needs {number}"
            state = self.with_rows_for(state, creator, own_label, user, depth + 1)
            if request := self.requests.build(state, creator, own_label, user):
                after = self.call(state, request)
                state = after if after.changes else state
        return state

    def has_budget(self, trial: Trial) -> bool:
        if self.shrinking:
            return trial.key == self.trial
        limits = {trial.key: trial.times, trial.series: trial.total}
        return all(self._trials[key] < math.ceil(n * self._effort) for key, n in limits.items())

    def should_try(self, trial: Trial) -> bool:
        """Counts the trial, if the budget has room for it."""
        if has_budget := self.has_budget(trial):
            self._trials.update([trial.key, trial.series])
            self.trial = trial.key
        return has_budget

    def applies(self, check: str, *operations: Operation) -> bool:
        """Notes that the check has something to judge, unless it is silenced."""
        if self.shrinking:
            return check == self.shrinking.check and self.shrinking.operation in operations
        if any((check, operation) in self.silenced for operation in operations):
            return False
        for operation in operations:
            self.coverage.note_check(operation, check)
        return True

    def writers_beside(self, operation: Operation) -> list[Operation]:
        """The operations that write, and use a table that this one uses or refers to."""
        used = self.tables.used_by(operation)
        used |= {to.table for child, to in self.tables.references.items() if child.table in used}
        writers = (other for other in self.operations if other.writes)
        return [other for other in writers if used & self.tables.used_by(other)]

    def _checked(self, state: State) -> State:
        for exchange in state.exchanges:
            self.coverage.note_simulated_call(exchange.operation)
            if not exchange.code:
                effects = (step.point.name for step in exchange.steps)
                self.coverage.note_answer(exchange.operation, exchange.status, effects)
        for check in self.after_each_call:
            check(self, state)
        return state
