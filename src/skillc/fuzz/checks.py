"""What can be wrong with one exchange. The names are those of Schemathesis's checks."""

import linecache
from collections.abc import Callable, Iterable
from pathlib import Path

import skillc
from skillc.audit.records import Action, CallRecord
from skillc.contract.model import Contract
from skillc.fuzz.exchange import Exchange
from skillc.fuzz.referee import Referee
from skillc.fuzz.results import Failure
from skillc.jsonvalue import Json
from skillc.wire.client import decode_reply
from skillc.wire.problems import Problem
from skillc.wire.validation import check_reply

Check = Callable[[Exchange], Failure | None]
FindRecord = Callable[[str | None], CallRecord | None]

STUB = "not_implemented"

_OWN_SOURCE = str(Path(skillc.__file__).parent) + "/"
_BLAMELESS_OUTCOMES = ("upstream_error", "upstream_timeout")
_SHOWN_ISSUES = 5


class Checks:
    def __init__(self, contract: Contract, find_record: FindRecord) -> None:
        self._contract, self._find_record = contract, find_record
        self.referee = Referee(contract)

    @property
    def all(self) -> tuple[Check, ...]:
        return self.server_error, self.wrongly_accepted, self.wrongly_refused, self.wrong_answer

    def server_error(self, exchange: Exchange) -> Failure | None:
        if exchange.status < 500:
            return None
        if exchange.code == STUB:
            return Failure(STUB, "the handler is still a stub", "Write it, or fuzz with --mock.")
        record = self._find_record(exchange.call_id)
        # Passing on a failure that a mock injected is what a handler should do.
        is_passed_on = exchange.status in (502, 504) and exchange.code in (None, "upstream_failed")
        if is_passed_on and record and any(map(_is_injected_fault, record.actions)):
            return None
        message = f"answered {exchange.status} {exchange.code or ''}".strip()
        if record is None or not record.error:
            is_logged = exchange.problem and exchange.call_id
            detail = f"The server's log has the cause: skillc logs --call {exchange.call_id}"
            return Failure("not_a_server_error", message, detail if is_logged else "")
        cause, detail = _explained(record.error)
        return Failure("not_a_server_error", f"{message}: {cause}", detail)

    def wrongly_accepted(self, exchange: Exchange) -> Failure | None:
        refusal = None if exchange.was_refused else self.referee.refusal(exchange.request)
        if refusal is None:
            return None
        message = "did not refuse a request that the spec forbids"
        return Failure(
            "negative_data_rejection", message, _listed(refusal.errors) or refusal.detail
        )

    def wrongly_refused(self, exchange: Exchange) -> Failure | None:
        """A handler may decline a valid request with a declared status; skillc may not."""
        if not exchange.was_refused or self.referee.refusal(exchange.request):
            return None
        errors = exchange.problem.get("errors", ()) if exchange.problem else ()
        # The documented price of rich types: a leap second or the year 0 fits no Python value.
        if self._contract.types == "rich" and {each["rule"] for each in errors} == {"format"}:
            return None
        message = f"refused a valid request with {exchange.status} {exchange.code or ''}".strip()
        return Failure("positive_data_acceptance", message, _listed(errors))

    def wrong_answer(self, exchange: Exchange) -> Failure | None:
        """Judged by the authored responses: a published one cannot say "or an empty body"."""
        operation = self.referee.addressee(exchange.request) or exchange.operation
        if exchange.problem:
            return None
        answer = exchange.status, exchange.headers, exchange.body
        try:
            check_reply(self._contract, operation, decode_reply(self._contract, operation, *answer))
        except Problem as problem:
            message = f"its answer {exchange.status} does not fit the spec"
            return Failure("response_schema_conformance", message, _listed(problem.errors))
        return None


def _is_injected_fault(action: Action) -> bool:
    if action.kind != "upstream" or not action.simulated:
        return False
    return action.outcome in _BLAMELESS_OUTCOMES or (action.output or {}).get("status", 0) >= 300


def _listed(errors: Iterable[Json]) -> str:
    lines = [f"{each['location']} {each['message']}" for each in errors]
    return "\n".join(lines[:_SHOWN_ISSUES])


def _explained(error: Json) -> tuple[str, str]:
    """A phrase that tells this fault from others, and the rest of what the record knows."""
    if errors := error.get("errors"):
        return f"the answer misses `{errors[0]['rule']}`", _listed(errors)
    if "exception" not in error:
        return error["detail"], ""
    exception, lines, place = error["exception"], [], ""
    for each in (*reversed(exception.get("causes", ())), exception):
        for frame in each["frames"]:
            if not frame["file"].startswith(_OWN_SOURCE):
                path = Path(frame["file"])
                shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
                lines.append(f"  {shown}:{frame['line']} in {frame['function']}")
                lines.append(f"    {linecache.getline(frame['file'], frame['line']).strip()}")
                place = f" at {shown}:{frame['line']}" if "skills" in path.parts else place
        lines.append(f"{each['type']}: {each['message']}")
    return exception["type"] + place, "\n".join(lines)
