"""The checks on one request and its response. They are named after those of Schemathesis."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from skillc.checks.fuzz.referee import Referee
from skillc.checks.fuzz.results import TOKEN_VARIABLE, FuzzFailure
from skillc.core.contract.model import Contract, Operation, essence
from skillc.core.jsonvalue import Json, MalformedJsonError, loads
from skillc.core.wire import problems
from skillc.core.wire.client import EncodedRequest
from skillc.core.wire.validation import is_sendable
from skillc.devserver.tracebacks import shown_path, traceback_lines
from skillc.runtime.audit.records import Action, CallRecord
from skillc.runtime.http.endpoint import CALL_ID_HEADER
from skillc.runtime.pipeline.tasks import ABANDONED_TASK

CONNECTION_HEADERS = (
    "connection",
    "content-length",
    "expect",
    "host",
    "transfer-encoding",
    "upgrade",
)
"""These are never fuzzed, even if a spec declares them: that would only break the connection."""

_MAX_HEAD_LENGTH = 8000
"""Servers and proxies commonly refuse a longer request line and headers."""
_SHOWN_BYTES = 600
_CAUSED_BY_EARLIER_CALLS = (
    "rate_limited",
    "call_in_progress",
    "outcome_unknown",
    "idempotency_key_reused",
)
_INCIDENTAL_HEADERS = (
    *CONNECTION_HEADERS,
    "accept",
    "accept-encoding",
    "authorization",
    "user-agent",
    "x-schemathesis-testcaseid",
)


@dataclass(frozen=True)
class FuzzExchange:
    """One request as it was sent, with its response."""

    operation: Operation
    """The operation that the request was generated for."""
    request: EncodedRequest
    status: int
    headers: Mapping[str, str]
    """The response's headers, with names in lower case."""
    body: bytes

    @property
    def call_id(self) -> str | None:
        return self.headers.get(CALL_ID_HEADER.lower())

    @cached_property
    def problem(self) -> Json:
        """The body of skillc's own error response, or None if a handler gave the response."""
        if essence(self.headers.get("content-type", "")) != problems.MEDIA_TYPE:
            return None
        if self.request.method == "HEAD":
            codes = (code for code, (status, _) in problems.CODES.items() if status == self.status)
            return next(({"code": code} for code in codes), None)
        try:
            document = loads(self.body)
        except MalformedJsonError:
            return None
        is_ours = isinstance(document, dict) and document.get("call_id", "") == self.call_id
        return document if is_ours and str(document.get("code")) in problems.CODES else None

    @property
    def code(self) -> str | None:
        return self.problem["code"] if self.problem else None

    @property
    def was_refused(self) -> bool:
        """Whether skillc, or a proxy in front of it, refused the call in place of a handler."""
        return 400 <= self.status < 500 and bool(self.problem or not self.call_id)

    @property
    def was_held_back(self) -> bool:
        """Whether earlier calls caused the refusal, so that it says nothing about this one."""
        return self.code in _CAUSED_BY_EARLIER_CALLS

    @property
    def summary(self) -> str:
        more = f" ... ({len(self.body)} bytes)" if len(self.body) > _SHOWN_BYTES else ""
        return f"{self.status} {self.body[:_SHOWN_BYTES].decode(errors='replace')}{more}".strip()


def is_ordinary_http(request: EncodedRequest) -> bool:
    """Whether an HTTP server passes the request on, instead of refusing it by itself."""
    size = len(request.target) + sum(map(len, request.headers.values()))
    return size <= _MAX_HEAD_LENGTH and all(
        is_sendable(v.strip()) for v in request.headers.values()
    )


def as_curl(request: EncodedRequest, base_url: str, with_token: bool) -> str:
    words = ["curl", "-g", *(["-I"] if request.method == "HEAD" else ["-X", request.method])]
    words.append(_quoted((base_url + request.target).encode()))
    if with_token:
        words += ["-H", f'"Authorization: Bearer ${TOKEN_VARIABLE}"']
    for name, text in request.headers.items():
        if name.lower() not in _INCIDENTAL_HEADERS:
            line = f"{name}: {text}" if text else f"{name};"
            words += ["-H", _quoted(line.encode("latin-1", errors="replace"))]
    if request.body and b"\0" in request.body:
        escaped = "".join(f"\\{byte:03o}" for byte in request.body)
        return f"printf '{escaped}' | {' '.join(words)} --data-binary @-"
    return " ".join(words + (["--data-raw", _quoted(request.body)] if request.body else []))


def _quoted(word: bytes) -> str:
    """Quotes a word for bash and zsh, and escapes control characters."""
    text = word.decode(errors="replace")
    if text.isprintable() and "\ufffd" not in text:
        return shlex.quote(text)
    characters = (chr(b) if 32 <= b < 127 and b not in b"'\\!" else f"\\x{b:02x}" for b in word)
    return f"$'{''.join(characters)}'"


Check = Callable[[FuzzExchange], FuzzFailure | None]
FindRecord = Callable[[str | None], CallRecord | None]

STUB = "not_implemented"

_UPSTREAM_FAILURES = ("upstream_error", "upstream_timeout")
_SHOWN_ISSUES = 5
_NUL = re.compile(rb"\x00|%00|\\u0000")


class Checks:
    def __init__(self, contract: Contract, find_record: FindRecord) -> None:
        self._contract, self._find_record = contract, find_record
        self.referee = Referee(contract)

    @property
    def all(self) -> tuple[Check, ...]:
        return self.server_error, self.accepted_invalid, self.refused_valid, self.invalid_response

    def server_error(self, exchange: FuzzExchange) -> FuzzFailure | None:
        if exchange.status < 500:
            return None
        if exchange.code == STUB:
            return FuzzFailure(
                STUB, "the handler is still a stub", "Write it, or fuzz with --mock."
            )
        record = self._find_record(exchange.call_id)
        # Passing on a failure that a mock injected is what a handler should do.
        is_passed_on = exchange.status in (502, 504) and exchange.code in (None, "upstream_failed")
        injected = list(filter(_is_injected_failure, record.actions if record else ()))
        if is_passed_on and injected:
            return None
        statuses = [(action.output or {}).get("status") for action in injected]
        if record and not record.error and exchange.status in statuses:
            return None
        message = f"answered {exchange.status} {exchange.code or ''}".strip()
        if record and (called := self._failed_skill_call(record)):
            handler = called.skill_id or "", called.operation or ""
            cause, detail = explained(called.error)
            message += f", because {'.'.join(handler)} failed: {cause}"
            return FuzzFailure("not_a_server_error", message, detail, called_handler=handler)
        if record is None or not record.error:
            is_logged = exchange.problem and exchange.call_id
            detail = f"The server's log has the cause: skillc logs --call {exchange.call_id}"
            return FuzzFailure("not_a_server_error", message, detail if is_logged else "")
        cause, detail = explained(record.error)
        return FuzzFailure("not_a_server_error", f"{message}: {cause}", detail)

    def _failed_skill_call(self, record: CallRecord) -> CallRecord | None:
        """Follows a failure through the skills that were called, to the call where it began."""
        if record.error and record.error["code"] != "upstream_failed":
            return None
        for action in reversed(record.actions):
            output = (action.kind == "skill" and action.output) or {}
            called = self._find_record(output.get("call_id"))
            if called and called.error and (called.status or 0) >= 500:
                return self._failed_skill_call(called) or called
        return None

    def abandoned_tasks(self, exchange: FuzzExchange) -> Iterator[FuzzFailure]:
        record = self._find_record(exchange.call_id)
        for action in record.actions if record else ():
            if action.kind == ABANDONED_TASK:
                message = f"did not wait for the task that it starts at {shown_path(action.name)}"
                detail = "The task's work is lost when the call ends. Await it before you return."
                yield FuzzFailure("abandoned_task", message, detail)

    def accepted_invalid(self, exchange: FuzzExchange) -> FuzzFailure | None:
        refusal = None if exchange.was_refused else self.referee.refusal(exchange.request)
        if refusal is None:
            return None
        message = "did not refuse a request that the spec forbids"
        return FuzzFailure(
            "negative_data_rejection", message, _listed(refusal.errors) or refusal.detail
        )

    def refused_valid(self, exchange: FuzzExchange) -> FuzzFailure | None:
        """A handler may refuse a valid request with a declared status, but skillc may not."""
        if not exchange.was_refused or self.referee.refusal(exchange.request):
            return None
        if exchange.problem and problems.UNFIT_VALUE in str(exchange.problem.get("detail")):
            return self._unfit_value(exchange)
        errors = exchange.problem.get("errors", ()) if exchange.problem else ()
        # Rich types refuse a leap second and the year 0 by design, since Python has no such value.
        if self._contract.types == "rich" and {issue["rule"] for issue in errors} == {"format"}:
            return None
        message = f"refused a valid request with {exchange.status} {exchange.code or ''}".strip()
        return FuzzFailure("positive_data_acceptance", message, _listed(errors))

    def _unfit_value(self, exchange: FuzzExchange) -> FuzzFailure | None:
        """Reports a value that the database refused. NUL is exempt, since no column holds it."""
        if _NUL.search(exchange.request.target.encode() + (exchange.request.body or b"")):
            return None
        record = self._find_record(exchange.call_id)
        errors = [(action.output or {}).get("error") for action in record.actions] if record else []
        hint = "Limit the value in the spec, as with maximum or maxLength, or widen the column."
        return FuzzFailure(
            "positive_data_acceptance",
            "the spec allows more than the table can hold",
            "\n".join([*filter(None, errors), hint]),
        )

    def invalid_response(self, exchange: FuzzExchange) -> FuzzFailure | None:
        """Uses the responses as written, since published ones cannot allow an empty body too."""
        operation = self.referee.addressee(exchange.request) or exchange.operation
        if exchange.problem:
            return None
        misfit = self.referee.misfit(operation, exchange.status, exchange.headers, exchange.body)
        if misfit is None:
            return None
        message = f"its answer {exchange.status} does not fit the spec"
        return FuzzFailure("response_schema_conformance", message, _listed(misfit.errors))

    def wrong_allow_header(self, exchange: FuzzExchange) -> FuzzFailure | None:
        declared, header = self.referee.methods(exchange.request), exchange.headers.get("allow", "")
        if not declared or declared == {method.strip() for method in header.split(",")}:
            return None
        detail = f"Allow is {header!r}, and the spec has {', '.join(sorted(declared))}."
        return FuzzFailure("allow_header_conformance", "Allow lists other methods", detail)


def _is_injected_failure(action: Action) -> bool:
    if not action.simulated:
        return False
    return action.outcome in _UPSTREAM_FAILURES or (action.output or {}).get("status", 0) >= 300


def _listed(errors: Iterable[Json]) -> str:
    lines = [f"{issue['location']} {issue['message']}" for issue in errors]
    return "\n".join(lines[:_SHOWN_ISSUES])


def explained(error: Json) -> tuple[str, str]:
    """Returns a phrase that identifies the error, and the details from the call's record."""
    if errors := error.get("errors"):
        return f"the answer violates `{errors[0]['rule']}`", _listed(errors)
    if "exception" not in error:
        return error["detail"], ""
    exception = error["exception"]
    places = [
        f" at {shown_path(frame['file'])}:{frame['line']}"
        for link in (*reversed(exception.get("causes", ())), exception)
        for frame in link["frames"]
        if "skills" in Path(frame["file"]).parts
    ]
    return exception["type"] + "".join(places[-1:]), "\n".join(traceback_lines(exception))
