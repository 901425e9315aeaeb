"""Calls each operation before any check runs, to learn how it can be made to succeed."""

from skillc.checks.fuzz.simulation.context import Simulation
from skillc.checks.fuzz.simulation.history import State
from skillc.core.contract.model import Operation

_ROUNDS = 3
_TRIES = 3
_MAX_STATES = 20


def learn_columns(sim: Simulation) -> None:
    """Sees which columns the values of a request and its caller reach, and settles the users."""
    state = sim.runner.initial
    users = sim.requests.users = sim.ownership.users(sim.runner.default_user, state.data)
    for number, user in enumerate([users[0]] * _ROUNDS + [users[-1]]):
        for operation in sim.operations:
            label = f"learn {number} {operation.name}"
            if request := sim.requests.build(state, operation, label, user):
                after = sim.runner.call(state, request)
                sim.ownership.learn(after)
                sim.requests.learn(after)
                state = after if len(after.data.rows) > len(state.data.rows) else state
    sim.requests.users = sim.ownership.users(sim.runner.default_user, sim.runner.initial.data)


def starting_states(sim: Simulation) -> dict[Operation, State]:
    """A state in which each operation succeeds, such as that after an approval for a payment.

    Random sequences would seldom take the few steps that lead there.
    """
    reached, user = [sim.runner.initial], sim.requests.users[0]
    starts: dict[Operation, State] = {}
    for number, state in enumerate(reached):
        for operation in (one for one in sim.operations if one not in starts):
            for attempt in range(_TRIES) if number < _MAX_STATES else ():
                label = f"start {number} {attempt} {operation.name}"
                ready = sim.with_rows_for(state, operation, label, user)
                request = sim.requests.build(ready, operation, label, user)
                if request and (after := sim.call(ready, request)).last.succeeded:
                    starts[operation] = state
                    reached += [after] * bool(after.changes)
                    break
    return dict.fromkeys(sim.operations, sim.runner.initial) | starts
