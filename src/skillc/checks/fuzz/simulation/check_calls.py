"""`invariant`, `refused_but_written` and crashes: what one call must never do."""

import json

from skillc.checks.fuzz.checks import explained
from skillc.checks.fuzz.simulation.comparison import Comparison, difference
from skillc.checks.fuzz.simulation.context import Bug, Simulation
from skillc.checks.fuzz.simulation.history import State

SERVER_ERROR = "not_a_server_error"


def check_invariants(sim: Simulation, state: State) -> None:
    invariants = sim.contract.database.invariants if sim.contract.database else {}
    operations = [exchange.operation for exchange in state.exchanges]
    if not (invariants and state.changes and sim.applies("invariant", *operations)):
        return
    for name, rows in state.violations.items():
        # A rule that was already broken says nothing about this call.
        if name not in state.before.violations:
            evidence = [invariants[name].description, f"It selects {json.dumps(rows[:3])}"]
            assertion = f"assert not client.violations({name!r})"
            message = f"breaks the invariant {name}"
            raise Bug("invariant", operations[0], message, state, evidence, assertion)


def check_refusal(sim: Simulation, state: State) -> None:
    call = state.last
    if len(state.exchanges) > 1 or not (call.was_refused and call.operation.writes):
        return
    # A handler that writes after an upstream's answer records that answer, such as a decline.
    remote = [index for index, step in enumerate(call.steps) if step.is_remote]
    later = call.steps[remote[0] :] if remote else []
    if any(map(sim.tables.is_write, later)) or (later and call.fault):
        return
    if sim.applies("refused_but_written", call.operation) and state.changes:
        comparison = Comparison(sim.runner, state.before, call.request)
        evidence = difference(comparison.rows(state.data), comparison.rows(state.before.data))
        evidence = evidence or [f"a time in {state.changes[0].table} has changed"]
        assertion = "assert not answer.is_client_error or client.tables() == before"
        message = f"answers {call.status} and leaves a write behind"
        raise Bug("refused_but_written", call.operation, message, state, evidence, assertion)


def check_crash(sim: Simulation, state: State) -> None:
    """A user who owns nothing is left out, since the tables may require that users exist."""
    call = state.last
    is_plain = len(state.exchanges) == 1 and not call.fault and not call.request.decline
    has_crashed = call.code in ("handler_failed", "invalid_response")
    is_known = call.request.user is sim.requests.users[0]
    if is_plain and has_crashed and is_known and sim.applies(SERVER_ERROR, call.operation):
        cause, detail = explained(call.error)
        message = f"answered {call.status} {call.code}: {cause}"
        assertion = "assert answer.status_code != 500"
        raise Bug(SERVER_ERROR, call.operation, message, state, [detail], assertion)
