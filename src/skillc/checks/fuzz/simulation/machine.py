"""The state machine: Hypothesis chooses and shrinks the calls that come before an operation.

Each operation has a machine of its own, so the time grows in step with their number. After each
step, the operation is called and examined on a branch that the next step does not continue.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from random import Random
from typing import NamedTuple

import hypothesis
from hypothesis import strategies
from hypothesis.errors import Flaky
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from skillc.checks.fuzz.simulation.check_access import try_other_users
from skillc.checks.fuzz.simulation.check_paging import try_paging
from skillc.checks.fuzz.simulation.check_races import try_races
from skillc.checks.fuzz.simulation.check_reading import try_reading_back
from skillc.checks.fuzz.simulation.check_retries import try_faults
from skillc.checks.fuzz.simulation.context import Bug, Simulation
from skillc.checks.fuzz.simulation.history import State
from skillc.checks.fuzz.simulation.scheduling import Fault, Point
from skillc.core.contract.effects import effects_of
from skillc.core.contract.model import Operation

_TRIALS = (try_other_users, try_reading_back, try_paging, try_faults, try_races)
_STEPS = 5
_EXAMPLES_PER_SEQUENCE = 8
_MAX_SHRINKS = 40


class _Choice(NamedTuple):
    operation: Operation
    label: str
    only_prepares: bool = False
    """Whether the step only creates the rows that the operation needs."""


_Sequence = tuple[_Choice, ...]


class _EnoughShrinking(BaseException):
    """Hypothesis passes this on, and has no setting for a limit on shrinking."""


def find_bugs(
    sim: Simulation, operation: Operation, start: State, seed: int, examples: int
) -> Iterator[Bug]:
    search = _Search(sim, operation, start)
    while bug := search.run(seed, math.ceil(examples / _EXAMPLES_PER_SEQUENCE)):
        sim.silenced.add((bug.check, bug.operation))
        yield bug


class _Search:
    def __init__(self, sim: Simulation, operation: Operation, start: State) -> None:
        self._sim, self._operation = sim, operation
        self._states: dict[_Sequence, State] = {(): start}
        self._passed: set[_Sequence] = set()
        self._failing: dict[_Sequence, Bug] = {}
        """While a bug is being shrunk, the sequences that show it."""
        self._label = ""
        """The label of the examined request. Shrinking keeps it."""
        self._shrinks = 0

    def run(self, seed: int, sequences: int) -> Bug | None:
        """Returns the next bug in its shortest form."""
        sim, search = self._sim, self
        choices = sim.writers_beside(self._operation) or [self._operation]

        class Machine(RuleBasedStateMachine):
            sequence: _Sequence = ()

            @initialize()
            def start(self) -> None:
                search.step((), None)

            @rule(operation=strategies.sampled_from(choices), variant=strategies.integers(0, 255))
            def call(self, operation: Operation, variant: int) -> None:
                label = f"{search._operation.name} {operation.name} {variant}"
                while _Choice(operation, label) in self.sequence:
                    label += "'"
                self.sequence = search.step(self.sequence, _Choice(operation, label))

        settings = hypothesis.settings(
            max_examples=sequences + 1,
            stateful_step_count=_STEPS + 1,
            database=None,
            deadline=None,
            derandomize=False,
            phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
            report_multiple_bugs=False,
            suppress_health_check=list(hypothesis.HealthCheck),
            verbosity=hypothesis.Verbosity.quiet,
        )
        sim.shrinking, self._failing, self._shrinks = None, {}, 0
        seeded = hypothesis.seed(f"{seed} {self._operation.name}")(Machine)
        with suppress(Bug, Flaky, _EnoughShrinking):
            run_state_machine_as_test(seeded, settings=settings)
        sim.shrinking, self._passed = None, set()
        return min(self._failing.values(), key=lambda bug: len(bug.state.history), default=None)

    def step(self, sequence: _Sequence, choice: _Choice | None) -> _Sequence:
        """Makes one more call, and examines the operation in the state after it."""
        if choice := choice and self._while_shrinking(sequence, choice):
            sequence = (*sequence, choice)
        if sequence not in self._passed and sequence not in self._failing:
            self._shrinks += bool(self._failing)
            if self._shrinks > _MAX_SHRINKS:
                raise _EnoughShrinking
            try:
                self._examine(sequence)
                self._passed.add(sequence)
            except Bug as bug:
                if not self._failing:
                    self._sim.shrinking, self._passed = bug, set()
                self._failing[sequence] = bug
        if sequence in self._failing:
            raise self._failing[sequence].with_traceback(None)
        return sequence

    def _while_shrinking(self, sequence: _Sequence, choice: _Choice) -> _Choice | None:
        """Another variant would be no simpler to read, so it stands for leaving the call out."""
        first = next(iter(self._failing), None)
        used = {one.label for one in sequence}
        if first is None or (choice in first and choice.label not in used):
            return choice
        unused = (
            one for one in first if one.operation is choice.operation and one.label not in used
        )
        return next((one._replace(only_prepares=True) for one in unused), None)

    def _examine(self, sequence: _Sequence) -> None:
        sim = self._sim
        if sequence not in self._states:
            self._states[sequence] = self._advance(self._states[sequence[:-1]], sequence[-1])
        if not sim.shrinking:
            self._label = " ".join([self._operation.name, *(one.label for one in sequence)])
        user = sim.requests.user(self._label)
        state = sim.with_rows_for(self._states[sequence], self._operation, self._label, user)
        if request := sim.requests.build(state, self._operation, self._label, user):
            called = sim.call(state, request)
            for trial in _TRIALS:
                trial(sim, called)

    def _advance(self, state: State, choice: _Choice) -> State:
        sim, (operation, label, only_prepares) = self._sim, choice
        user = sim.requests.user(label)
        state = sim.with_rows_for(state, operation, label, user)
        request = sim.requests.build(state, operation, label, user)
        if request is None or only_prepares:
            return state
        # A failed upstream leaves work pending, which other operations then meet.
        rng, fault = Random(request.seed), None
        remote = [one.name for one in effects_of(sim.contract, operation) if one.kind == "upstream"]
        if remote and rng.random() < 0.4:
            fault = Fault(rng.choice(("fail", "lose_reply")), Point(rng.choice(remote)))
        after = sim.call(state, request, fault)
        return after if after.changes or after.sent != state.sent else state
