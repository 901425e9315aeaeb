"""The state of one skill's fuzz run: call counts and one example of each distinct failure."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import TypeVar

from skillc.checks.fuzz.checks import STUB, Checks, FuzzExchange, as_curl
from skillc.checks.fuzz.results import (
    TOKEN_VARIABLE,
    FuzzFailure,
    FuzzOptions,
    OperationReport,
    Progress,
    SkillReport,
)
from skillc.checks.fuzz.simulation.coverage import Coverage
from skillc.checks.fuzz.target import FuzzTarget
from skillc.core.contract.model import Operation
from skillc.core.diagnostics import suggestion
from skillc.core.errors import SkillcError
from skillc.core.wire.client import EncodedRequest

T = TypeVar("T")

_MAX_NAMES_IN_NOTE = 5


class NoAnswerError(Exception):
    """The server has stopped answering, so further calls would only wait."""


class FuzzRun:
    def __init__(
        self, target: FuzzTarget, options: FuzzOptions, show: Callable[[Progress], None]
    ) -> None:
        self.target, self.options, self._show = target, options, show
        contract = target.contract
        self.checks = Checks(contract, target.find_record)
        self.report = SkillReport(contract.skill_id, options.command(contract.skill_id))
        self.reports: dict[Operation, OperationReport] = {}
        self.coverage = Coverage(contract)
        self.reaching_edges: dict[tuple[Operation, str], tuple[EncodedRequest, int]] = {}
        """By operation and effect: a request that uses the effect, and its mock's `edge_count`."""
        self._held_back: set[Operation] = set()
        self._notes: dict[str, dict[str, None]] = {}
        known = [
            n
            for operation in contract.operations.values()
            for n in (operation.name, operation.operation_id)
        ]
        for name in options.operations:
            if name not in known:
                hint = suggestion(name, contract.operations)
                raise SkillcError(f"{contract.skill_id} has no operation {name!r}; {hint}")
        for operation in contract.operations.values():
            names = {operation.name, operation.operation_id}
            if not options.operations or not names.isdisjoint(options.operations):
                label = f"{operation.method} {operation.path}"
                self.reports[operation] = report = OperationReport(operation.name, label)
                if operation.writes and not target.may_write:
                    report.skipped = "it writes, and --allow-writes was not given"
                    self.note("Writing operations are left out without --allow-writes", operation)

    @property
    def operations(self) -> list[Operation]:
        """The operations that are neither skipped nor known to be stubs."""
        return [
            operation
            for operation, report in self.reports.items()
            if not report.skipped and not any(failure.check == STUB for failure in report.failures)
        ]

    def may_send(self, request: EncodedRequest) -> bool:
        addressee = None if self.target.may_write else self.checks.referee.addressee(request)
        return not (addressee and addressee.writes)

    def limited(self, listed: Iterator[T], title: str, operation: Operation) -> Iterator[T]:
        limit = self.options.max_listed
        yield from islice(listed, limit)
        if next(listed, None) is not None:
            self.note(f"{title} stopped at {limit}; more --examples allow more", operation)

    def count(self, exchange: FuzzExchange, seconds: float) -> None:
        report = self.reports[exchange.operation]
        report.calls += 1
        report.seconds += seconds
        for failure in self.checks.abandoned_tasks(exchange):
            self.record_failure(exchange, failure)
        if exchange.was_held_back:
            self._held_back.add(exchange.operation)
            self.note(
                f"Some requests were answered {exchange.code}, and tested nothing",
                exchange.operation,
            )
        if self.checks.referee.addressee(exchange.request) is exchange.operation:
            report.reached += not exchange.was_refused
            report.succeeded += exchange.status < 400
            record = self.target.find_record(exchange.call_id)
            effects = (action.name for action in record.actions) if record else ()
            for action in record.actions if record else ():
                if action.outcome == "ok" and (edges := self.target.edge_count(action)):
                    self.reaching_edges[exchange.operation, action.name] = exchange.request, edges
            if not exchange.code:
                self.coverage.note_answer(exchange.operation, exchange.status, effects)

    def ensure_access(self, exchange: FuzzExchange) -> None:
        """Stops the run if the token is refused, since every probe would then fail."""
        if self.options.url and exchange.code in ("unauthenticated", "forbidden"):
            raise SkillcError(
                f"{self.options.url} answered {exchange.status} for {exchange.operation.name}; "
                f"set {TOKEN_VARIABLE} to a valid key with the skill's scopes"
            )

    def fail(
        self, operation: Operation, failure: FuzzFailure, request: EncodedRequest | None
    ) -> None:
        target, known = self.target, self.reports[operation].failures
        if request:
            failure.request = as_curl(request, target.shown_url, bool(target.token))
        if target.token:  # A server could echo the token.
            for name in ("message", "detail", "request", "response"):
                setattr(failure, name, getattr(failure, name).replace(target.token, "<token>"))
        for index, earlier in enumerate(known):
            if (earlier.check, earlier.message) == (failure.check, failure.message):
                known[index] = min(earlier, failure, key=lambda example: len(example.request))
                known[index].count = earlier.count + 1
                return
        known.append(failure)

    def record_failure(self, exchange: FuzzExchange, failure: FuzzFailure | None) -> None:
        if failure and not exchange.was_held_back:
            # A running server's handlers answer with real data, and reports end up in CI logs.
            is_private = self.options.url and exchange.body and not exchange.problem
            hidden = f"{exchange.status} ({len(exchange.body)} bytes, not shown)"
            failure.response = hidden if is_private else exchange.summary
            addressee = self.checks.referee.addressee(exchange.request)
            operation = addressee if addressee and addressee in self.reports else exchange.operation
            self.fail(operation, failure, exchange.request)

    def unanswered(
        self, operation: Operation, request: EncodedRequest | None, cause: str
    ) -> NoAnswerError:
        detail = f"{cause}. A handler that blocks the event loop or ends the process does this."
        self.fail(operation, FuzzFailure("no_answer", "the server did not answer", detail), request)
        self.note("The run stopped early, because the server did not answer")
        for other, report in self.reports.items():
            if other is not operation and not report.calls:
                report.skipped = report.skipped or "the run stopped early"
        return NoAnswerError()

    def note(self, text: str, operation: Operation | None = None) -> None:
        self._notes.setdefault(text, {}).update({operation.name: None} if operation else {})

    def progress(self, phase: str, done: int, total: int) -> None:
        reports = self.reports.values()
        calls, failures = sum(r.calls for r in reports), sum(len(r.failures) for r in reports)
        self._show(Progress(self.report.skill, phase, done, total, calls, failures))

    def finish(self) -> SkillReport:
        for operation in self._held_back:
            if not self.reports[operation].reached:
                self.reports[
                    operation
                ].skipped = "a rate limit or a used idempotency key held it back"
        is_all_skipped = all(report.skipped for report in self.reports.values())
        for operation, report in self.reports.items():
            report.tried = self.coverage.of(operation)
            if report.failures or (report.skipped and not is_all_skipped):
                continue
            if not report.reached:
                why = report.skipped or "check that its schemas can be met, and give them examples"
                message = "no valid request reached the handler"
                self.fail(
                    operation, FuzzFailure("not_reached", message, f"Not tested: {why}."), None
                )
            elif not report.tried.succeeded:
                self.note(
                    "Never answered with success; `examples`, `links` or a seed help", operation
                )
        for text, names in self._notes.items():
            listed = ", ".join(list(names)[:_MAX_NAMES_IN_NOTE])
            more = len(names) - _MAX_NAMES_IN_NOTE
            listed += f" and {more} more" if more > 0 else ""
            self.report.notes.append(f"{text}: {listed}" if names else text)
        self.report.operations = list(self.reports.values())
        return self.report
