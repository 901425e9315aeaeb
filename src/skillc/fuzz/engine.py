"""Runs Schemathesis: examples, coverage, random valid and invalid data, and links."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import requests
import schemathesis
from schemathesis import Case, HookContext, Response
from schemathesis.core.errors import InvalidSchema, InvalidTransition
from schemathesis.core.failures import Failure as TheirFailure
from schemathesis.engine import events, from_schema
from schemathesis.schemas import BaseSchema

from skillc.contract.model import Operation
from skillc.errors import SkillcError
from skillc.fuzz.checks import Check
from skillc.fuzz.exchange import CONNECTION_HEADERS, Exchange, is_ordinary_http
from skillc.fuzz.results import Failure
from skillc.fuzz.setup import schema_for
from skillc.fuzz.tally import NoAnswer, Tally
from skillc.wire.client import EncodedRequest


def _leave_the_connection_alone(
    context: HookContext, case: Case[Any], kwargs: dict[str, Any]
) -> None:
    for name in CONNECTION_HEADERS if case.headers else ():
        case.headers.pop(name, None)


class Engine:
    def __init__(self, tally: Tally) -> None:
        self._tally, checks = tally, tally.checks
        self._operations = {report.label: each for each, report in tally.reports.items()}
        self._stopped: NoAnswer | None = None
        # Schemathesis labels a value valid or invalid before it becomes text, cannot tell a
        # handler's refusal from skillc's, and reads formats, patterns and decimals in its own way.
        # So these verdicts stand only where the contract agrees about the bytes that were sent.
        self._second_opinions: dict[str, Check] = {
            "not_a_server_error": checks.server_error,
            "negative_data_rejection": checks.wrongly_accepted,
            "missing_required_header": checks.wrongly_accepted,
            "positive_data_acceptance": checks.wrongly_refused,
            "content_type_conformance": checks.wrong_answer,
            "response_headers_conformance": checks.wrong_answer,
            "response_schema_conformance": checks.wrong_answer,
        }

    def run(self) -> None:
        schema = schema_for(self._tally)
        schemathesis.checks.load_all_checks()
        schemathesis.hook("before_call")(_leave_the_connection_alone)
        schema.hooks.register_hook_with_name(self._filter_case, "filter_case")
        schema.hooks.register_hook_with_name(self._after_call, "after_call")
        schema.hooks.register_hook_with_name(self._after_network_error, "after_network_error")
        schema.hooks.register_hook_with_name(self._filter_failure, "filter_failure")
        self._limit_coverage(schema)
        stream = from_schema(schema).execute()
        for _ in self._follow(iter(stream)):
            if self._stopped:
                stream.stop()
        if self._stopped:
            raise self._stopped

    def _limit_coverage(self, schema: BaseSchema) -> None:
        """No setting bounds this phase, and one large body can take it many minutes."""
        unlimited = schema.iter_coverage_cases

        def limited(operation: Any, **options: Any) -> Iterator[Case[Any]]:
            cases = iter(unlimited(operation, **options))
            return self._tally.limited(cases, "Coverage", self._operations[operation.label])

        schema.iter_coverage_cases = limited  # type: ignore[method-assign]

    def _follow(self, stream: Iterator[events.EngineEvent]) -> Iterator[None]:
        tally, done = self._tally, 0
        total = len(tally.operations)
        for event in stream:
            match event:
                case events.PhaseStarted():
                    done = 0
                case events.ScenarioFinished():
                    done += 1
                    phase = event.phase.value.lower()
                    most = tally.options.examples if phase == "stateful" else total
                    tally.progress(phase, min(done, most), most)
                case events.NonFatalError() if not self._stopped:
                    self._on_error(event)
                case events.FatalError():
                    raise SkillcError(f"Schemathesis failed: {event.exception!r}")
                case events.Interrupted() if not self._stopped:
                    raise KeyboardInterrupt
            yield

    def _on_error(self, event: events.NonFatalError) -> None:
        tally, operation = self._tally, self._operations.get(event.label)
        reason = " ".join(event.info.message.split())
        if isinstance(event.value, InvalidTransition):
            source = self._operations.get(event.value.source, tally.operations[0])
            tally.fail(source, Failure("invalid_link", "a link cannot be followed", reason), None)
        else:
            tally.note(f"Schemathesis left out some requests ({reason[:160]})", operation)

    def _filter_case(self, context: HookContext, case: Case[Any]) -> bool:
        """A generated path value must not lead a read to a writing operation."""
        with suppress(InvalidSchema):  # A path parameter is missing.
            return self._tally.may_send(EncodedRequest(case.method, case.formatted_path, {}, None))
        return True

    def _after_call(self, context: HookContext, case: Case[Any], response: Response) -> None:
        self._tally.count(self._exchange(case, response), response.elapsed)

    def _after_network_error(
        self, context: HookContext, case: Case[Any], request: requests.PreparedRequest
    ) -> None:
        sent = self._request(request)
        if is_ordinary_http(sent) and not self._stopped:
            self._stopped = self._tally.unanswered(self._operation(case), sent, "No answer came")

    def _filter_failure(
        self, context: HookContext, failure: TheirFailure, case: Case[Any], response: Response
    ) -> bool:
        """Takes every failure over, so that the run goes on and finds the others too."""
        tally, exchange = self._tally, self._exchange(case, response)
        if not is_ordinary_http(exchange.request) and not exchange.call_id:
            return False
        check = next(iter(failure.checks), "schemathesis")
        is_meant = tally.checks.referee.is_on_path_of(exchange.operation, exchange.request)
        if check in self._second_opinions:
            tally.judge(exchange, self._second_opinions[check](exchange))
        elif is_meant:  # Otherwise a generated value led to a path with other rules.
            tally.judge(exchange, Failure(check, failure.title, failure.message))
        return False

    def _operation(self, case: Case[Any]) -> Operation:
        return self._operations[case.operation.label]

    def _request(self, sent: requests.PreparedRequest) -> EncodedRequest:
        base = urlsplit(self._tally.target.base_url)
        content = sent.body.encode() if isinstance(sent.body, str) else sent.body
        body = content if isinstance(content, bytes) else None
        headers = {
            name: text if isinstance(text, str) else text.decode("latin-1")
            for name, text in sent.headers.items()
        }
        # urllib3 adds these on the way out, and a spec may declare them.
        added = {"Host": base.netloc, "User-Agent": "python-urllib3", "Accept-Encoding": "identity"}
        headers |= {name: text for name, text in added.items() if name not in sent.headers}
        target = sent.path_url.removeprefix(base.path)
        return EncodedRequest(sent.method or "", target, headers, body)

    def _exchange(self, case: Case[Any], response: Response) -> Exchange:
        headers = {name.lower(): ", ".join(lines) for name, lines in response.headers.items()}
        request = self._request(response.request)
        return Exchange(
            self._operation(case), request, response.status_code, headers, response.content
        )
