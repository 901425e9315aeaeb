"""`race`: lets a second call overtake the first at each step, and compares with serial orders."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from random import Random

from skillc.checks.fuzz.simulation.check_retries import check_sent_twice
from skillc.checks.fuzz.simulation.comparison import (
    Comparison,
    difference,
    distance,
    rows_condition,
)
from skillc.checks.fuzz.simulation.context import Bug, Simulation, Trial
from skillc.checks.fuzz.simulation.history import Exchange, Request, State, idempotency_keys
from skillc.checks.fuzz.simulation.scheduling import BEGIN, Point, Switch

_MAX_PAUSES = 4
_MAX_PARTNERS = 6
_MAX_SERIAL_ORDERS = 24
_MAX_REPEATS = 12


def try_races(sim: Simulation, state: State) -> None:
    call, before = state.last, state.before
    request = call.request
    if not (state.changes and _pauses(sim, call)):
        return
    body = request.arguments.body
    fields = (
        frozenset(body) if isinstance(body, dict) and request.operation.method == "PATCH" else 0
    )
    twin = sim.requests.twin(request, "race")
    if sim.should_try(Trial("twin", state, times=2, total=5)):
        _Race(sim, state, twin).run()
        if idempotency_keys(request.arguments):
            _Race(sim, state, request.retry()).run()
        for user in (user for user in sim.requests.users[:2] if user is not request.user):
            if sim.call(before, replace(twin, user=user)).changes:
                _Race(sim, state, replace(twin, user=user)).run()
                break
    if sim.should_try(Trial("limit", state, times=2, total=3)):
        _race_at_limit(sim, state)
    others = sim.writers_beside(request.operation)
    for operation in Random(request.seed).sample(others, min(len(others), _MAX_PARTNERS)):
        label = f"{request.seed} {operation.name}"
        if not sim.has_budget(trial := Trial("partner", state, 3, 24, (operation, fields))):
            continue
        partner = sim.requests.build(before, operation, label, request.user, like=request)
        if partner and sim.runner.call(before, partner).changes and sim.should_try(trial):
            _Race(sim, state, partner).run()


def _race_at_limit(sim: Simulation, state: State) -> None:
    """Repeats the request until it is refused, so that the two calls compete for the last place."""
    request, last = state.last.request, state
    for number in range(_MAX_REPEATS):
        after = sim.call(last, sim.requests.twin(request, f"repeat {number}"))
        if after.last.was_refused and last is not state:
            _Race(sim, last, after.last.request).run()
        if not (after.changes and after.last.succeeded):
            return
        last = after


def _pauses(sim: Simulation, call: Exchange) -> list[Point]:
    """Until a call has done something, a pause only makes it the second of the two."""
    steps = call.steps[1:]
    return [
        step.point
        for earlier, step in zip(call.steps, steps, strict=False)
        if earlier.point.name != BEGIN and (sim.runner.on_postgres or not step.in_transaction)
    ]


class _Race:
    def __init__(self, sim: Simulation, alone: State, second: Request) -> None:
        self._sim, self._alone, self._before = sim, alone, alone.before
        self._first, self._second = alone.last.request, second
        self._comparison = Comparison(sim.runner, self._before, self._first, second)
        self._orders: list[State] = []
        self._untried: list[tuple[bool, list[Switch]]] = [(False, []), (True, [])]

    def run(self) -> None:
        rng, points = Random(self._second.seed), _pauses(self._sim, self._alone.last)
        # Most races start between a first read and what follows it.
        others = rng.sample(points[1:], min(len(points[1:]), _MAX_PAUSES - 1))
        chosen = [*points[:1], *sorted(others, key=points.index)]
        outcomes = [self._try([Switch(0, point)]) for point in chosen]
        # Once, the second call is overtaken too.
        if outcomes and (later := _pauses(self._sim, outcomes[0].last)):
            self._try([Switch(0, rng.choice(chosen)), Switch(1, rng.choice(later))])

    def _overlap(self, switches: list[Switch], *, reverse: bool = False) -> State:
        first, second = (self._second, self._first) if reverse else (self._first, self._second)
        state = self._sim.runner.overlap(self._before, first, second, switches)
        return replace(state, exchanges=state.exchanges[::-1]) if reverse else state

    def _try(self, switches: list[Switch]) -> State:
        sim = self._sim
        state = sim.overlap(self._before, self._first, self._second, switches)
        rerun = partial(self._overlap, switches)
        whole = [partial(self._overlap, [], reverse=reverse) for reverse in (False, True)]
        check_sent_twice(sim, state, self._comparison, rerun, islice(self._serial(), 2))
        operations = self._first.operation, self._second.operation
        # After a deadlock or a timeout, the outcome is that of a failure and not of an order.
        has_failed = any(
            call.code == "timeout" or any(step.lost_deadlock for step in call.steps)
            for call in state.exchanges
        )
        if sim.applies("race", *operations) and not has_failed and not self._is_serial(state):
            self._comparison.ignore_what_varies(rerun, *whole)
            if not self._is_serial(state) and not self._is_serial(rerun()):
                self._report(state)
        return state

    def _serial(self) -> Iterator[State]:
        """Each order of the calls' parts, up to a limit. An order runs when it is first needed."""
        for number in range(_MAX_SERIAL_ORDERS):
            if number == len(self._orders):
                if not self._untried:
                    return
                self._run_next_order()
            yield self._orders[number]

    def _run_next_order(self) -> None:
        reverse, switches = self._untried.pop(0)
        self._orders.append(state := self._overlap(switches, reverse=reverse))
        paused = [index for index, turn in enumerate(state.turns) if turn.has_paused]
        for turn in state.turns[paused[-1] + 1 if paused else 0 :]:
            switch = Switch(turn.call, turn.step.point)
            may_pause = self._sim.runner.on_postgres or not turn.step.in_transaction
            if turn.step.is_remote and may_pause and switch not in switches:
                self._untried.append((reverse, [*switches, switch]))

    def _allowed(self, state: State) -> Iterator[State]:
        """A call may refuse because of the other, as on a conflict, if it changes nothing."""
        first, second = state.exchanges
        if _gave_up(second) and (first.succeeded or _gave_up(first)):
            yield self._alone
        yield from (serial for serial in self._serial() if self._has_same_answers(state, serial))
        if _gave_up(first) and (second.succeeded or _gave_up(second)):
            yield self._sim.runner.call(self._before, self._second)
        if _gave_up(first) and _gave_up(second):
            yield self._before

    def _is_serial(self, state: State) -> bool:
        """Also true if the calls have too many parts to try every order."""
        rows = self._comparison.rows
        found = rows(state.data)
        return any(found == rows(one.data) for one in self._allowed(state)) or bool(self._untried)

    def _has_same_answers(self, state: State, serial: State) -> bool:
        # It does no harm to be told of success for a thing that is being deleted.
        deletes = any(call.operation.method == "DELETE" for call in state.exchanges)
        for call, other in zip(state.exchanges, serial.exchanges, strict=True):
            is_excused = _gave_up(call) or (deletes and call.succeeded)
            if call.status // 100 != other.status // 100 and not is_excused:
                return False
        return True

    def _report(self, state: State) -> None:
        rows = self._comparison.rows
        found, allowed = rows(state.data), [rows(one.data) for one in self._allowed(state)]
        statuses = tuple(call.status for call in state.exchanges)
        if allowed:
            nearest = min(allowed, key=partial(distance, found))
            evidence = ["Compared with the nearest serial order:", *difference(found, nearest)]
        else:
            serial = {" and ".join(str(c.status) for c in one.exchanges) for one in self._orders}
            evidence = [f"One after the other, they answer {', or '.join(sorted(serial))}."]
        assertion = f"assert (first.status_code, second.status_code) != {statuses}"
        assertion += f" or {rows_condition(found, allowed)}" if allowed else ""
        message = f"races with {self._second.operation.method} {self._second.operation.path}"
        raise Bug("race", self._first.operation, message, state, evidence, assertion)


def _gave_up(call: Exchange) -> bool:
    return call.was_refused or call.status == 503
