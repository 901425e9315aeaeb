"""`partial_write` and `sent_twice`: fails each step of a call in turn, and retries the call."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial

from skillc.checks.fuzz.simulation.comparison import (
    Comparison,
    View,
    difference,
    rows_condition,
)
from skillc.checks.fuzz.simulation.context import Bug, Simulation, Trial
from skillc.checks.fuzz.simulation.database import Snapshot
from skillc.checks.fuzz.simulation.history import Exchange, State, idempotency_keys
from skillc.checks.fuzz.simulation.scheduling import BEGIN, COMMIT, Fault, Step

_COUNTS_ATTEMPTS = re.compile(r"attempt|retr(y|ies)|tries|version|revision", re.IGNORECASE)
_LOG_NAME = re.compile(r"attempt|audit|(^|_)logs?$", re.IGNORECASE)
_MAX_OCCURRENCE = 2


def try_faults(sim: Simulation, state: State) -> None:
    if not (state.changes or state.sent != state.before.sent):
        return
    if sim.should_try(Trial("faults", state, times=3, total=9)):
        retries = _Retries(sim, state)
        for fault in _faults(state.last.steps):
            retries.run(fault)


def _faults(steps: Sequence[Step]) -> Iterator[Fault]:
    """Failures come before crashes, since they show which states the handler itself accepts."""
    steps = [step for step in steps if step.point.occurrence <= _MAX_OCCURRENCE]
    yield from (Fault("fail", step.point) for step in steps if step.point.name != BEGIN)
    yield from (Fault("lose_reply", step.point) for step in steps if step.is_remote)
    # A crash anywhere inside a transaction leaves what a crash before it leaves.
    yield from (Fault("crash", s.point) for s in steps[1:] if s.is_remote or not s.in_transaction)
    yield Fault("crash", None)


def check_sent_twice(
    sim: Simulation,
    state: State,
    comparison: Comparison,
    run: Callable[[], State],
    references: Iterable[State],
) -> None:
    """Fails if a write is carried out more than once, and more often than in any reference."""
    names = Counter(name for name, _ in comparison.sent(state).elements())
    calls = state.exchanges
    if not (names and sim.applies("sent_twice", *(call.operation for call in calls))):
        return
    # A mock keeps no state, so it cannot tell a handler that the write has been done.
    if max(names.values()) < 2 or any(_asks_before_writing(sim, call) for call in calls):
        return
    usual = list(references)
    # A kind of write that only this run makes, such as a refund, may undo the first one.
    if {write.name for write in state.sent} - {write.name for one in usual for write in one.sent}:
        return

    def repeated() -> Iterator[tuple[str, int, int]]:
        for write, count in comparison.sent(state).items():
            if count > (limit := max(1, *(comparison.sent(one)[write] for one in usual))):
                yield write[0], count, limit

    if all(comparison.sent(state) != comparison.sent(one) for one in usual):
        comparison.ignore_what_varies(run)
    for name, count, limit in repeated():
        evidence = [f"{name} carried out the same write {count} times."]
        evidence.append("The requests had different idempotency keys, or none.")
        most = sum(write.name == name for write in state.sent) - count + limit
        assertion = f"assert client.carried_out({name!r}) <= {most}"
        message = f"makes {name} carry out one write twice"
        raise Bug("sent_twice", calls[0].operation, message, state, evidence, assertion)


def _asks_before_writing(sim: Simulation, call: Exchange) -> bool:
    asked = set()
    for step in (step for step in call.steps if step.kind == "upstream"):
        upstream, _, name = step.point.name.partition(".")
        if not sim.contract.upstreams[upstream].operations[name].writes:
            asked.add(upstream)
        elif upstream in asked:
            return True
    return False


class _Retries:
    def __init__(self, sim: Simulation, clean: State) -> None:
        self._sim, self._clean, self._before = sim, clean, clean.before
        self._request = clean.last.request
        # A request id may only be for tracing.
        keys = idempotency_keys(self._request.arguments)
        self._has_key = any("idempoten" in name.lower() for name in keys)
        self._comparison = Comparison(sim.runner, self._before, self._request)
        self._comparison.ignored |= {
            (name, column)
            for name, table in sim.tables.all.items()
            for column in table.columns
            if _COUNTS_ATTEMPTS.search(column)
        }
        self._tolerated: list[Snapshot] = []
        """What is left when the handler lets a step fail and still answers with success."""

    def run(self, fault: Fault) -> None:
        sim = self._sim
        failed = sim.call(self._before, self._request, fault)
        is_checked = sim.applies("partial_write", self._request.operation)
        if not failed.changes and failed.sent == self._before.sent:
            return
        # With a key, a retry is the same request. Without one, it may rightly count as a new one.
        once = partial(sim.runner.call, self._before, self._request)
        check_sent_twice(sim, failed, self._comparison, partial(self._failed, fault), [self._clean])
        retried = sim.call(failed, self._request.retry())
        rerun = partial(self._retried, fault)
        reference = self._clean if self._has_key else self._twice
        check_sent_twice(sim, retried, self._comparison, rerun, [reference])
        if is_checked and "timeout" not in (failed.last.code, retried.last.code):
            self._check_lost_write(fault, retried)
            if self._is_unmended(fault, retried):
                self._comparison.ignore_what_varies(once, rerun)
                if self._is_unmended(fault, retried):
                    self._report(retried)

    def _failed(self, fault: Fault | None) -> State:
        return self._sim.runner.call(self._before, self._request, fault)

    def _retried(self, fault: Fault | None) -> State:
        return self._sim.runner.call(self._failed(fault), self._request.retry())

    @cached_property
    def _twice(self) -> State:
        return self._retried(None)

    @cached_property
    def _pending(self) -> list[Snapshot]:
        """A handler cannot avoid the states that it commits before it asks an upstream."""
        if not any(step.is_remote for step in self._clean.last.steps):
            return []
        return self._sim.runner.committed_at_remote_steps(self._before, self._request)

    def _allowed(self) -> list[View]:
        states = [self._clean.data, self._before.data, *self._pending, *self._tolerated]
        return list(map(self._comparison.rows, states))

    def _is_unmended(self, fault: Fault, retried: State) -> bool:
        failed, rows = retried.before, self._comparison.rows
        points = [step.point for step in failed.last.steps]
        later = failed.last.steps[points.index(fault.at) :] if fault.at in points else []
        # The handler dealt with the failure if it carried on, or recorded or undid something.
        if later and later[0].in_transaction:
            starts = (n for n, step in enumerate(later) if not step.in_transaction)
            is_handled = any(map(self._sim.tables.is_write, later[next(starts, len(later)) :]))
            is_handled |= failed.last.succeeded and not any(
                step.point.name == COMMIT and step.succeeded for step in later
            )
        else:
            is_handled = failed.last.succeeded or any(map(self._sim.tables.is_write, later))
        if is_handled:
            self._tolerated.append(failed.data)
            return False
        allowed = self._allowed()
        is_whole = any(self._matches(rows(failed.data), view) for view in allowed)
        if is_whole and not self._has_key:
            return False
        if not self._has_key:
            allowed.append(rows(self._twice.data))
        outcomes = [retried]
        if retried.last.code == "outcome_unknown":  # The client is told to look, and use a new key.
            anew = self._sim.requests.twin(self._request, "anew")
            outcomes.append(self._sim.runner.call(retried, anew))
        return not any(self._matches(rows(one.data), view) for one in outcomes for view in allowed)

    def _matches(self, found: View, expected: View) -> bool:
        """An attempt that failed may leave a line in a log, and use up a number."""
        return all(
            rows == expected[table]
            or (self._is_log(table) and rows >= expected[table])
            or self._is_counter(table)
            for table, rows in found.items()
        )

    def _is_log(self, name: str) -> bool:
        return name in self._sim.tables.logs or bool(_LOG_NAME.search(name))

    def _is_counter(self, name: str) -> bool:
        """A table of sequence numbers has one number beside its key, which a query returns."""
        table, tables = self._sim.tables.all[name], self._sim.tables
        others = [column for column in table.columns if column not in table.key]
        if len(others) != 1:
            return False
        old, new = (
            [row.values[others[0]] for row in state.data.tables[name]]
            for state in (self._before, self._clean)
        )
        is_drawn = any(
            tables.is_write(step) and isinstance(step.result, dict) and list(step.result) == others
            for step in self._clean.last.steps
        )
        return is_drawn and all(type(n) is int for n in old + new) and sum(new) == sum(old) + 1

    def _check_lost_write(self, fault: Fault, retried: State) -> None:
        """The call failed for want of an upstream, and its retry takes the work for done."""
        failed, rows = retried.before, self._comparison.rows
        name = fault.at.name if fault.at and fault.kind == "fail" else ""
        wanted, sent = (sum(w.name == name for w in s.sent) for s in (self._clean, retried))
        is_told = failed.last.status < 500 or retried.last.code
        if sent < wanted and not is_told and rows(retried.data) == rows(self._clean.data):
            evidence = [f"The retry did not call {name}, and no row shows that it is still due."]
            assertion = f"assert client.carried_out({name!r}) >= {wanted}"
            message = f"never sends {name} after a failure"
            raise Bug("partial_write", failed.last.operation, message, retried, evidence, assertion)

    def _report(self, retried: State) -> None:
        found, allowed = self._comparison.rows(retried.data), self._allowed()
        evidence = ["Compared with one call that does not fail:", *difference(found, allowed[0])]
        if not self._has_key:
            allowed.append(self._comparison.rows(self._twice.data))
        message = "leaves a state that a retry does not mend"
        assertion = f"assert {rows_condition(found, allowed)}"
        raise Bug("partial_write", self._request.operation, message, retried, evidence, assertion)
