"""Runs Schemathesis: examples, coverage, random valid and invalid data, and links."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import requests
import schemathesis
from schemathesis import Case, HookContext, Response
from schemathesis.core.errors import InvalidSchema, InvalidTransition
from schemathesis.core.failures import Failure as SchemathesisFailure
from schemathesis.engine import events, from_schema
from schemathesis.engine.run import PhaseName
from schemathesis.schemas import BaseSchema

from skillc.checks.fuzz.checks import CONNECTION_HEADERS, Check, FuzzExchange, is_ordinary_http
from skillc.checks.fuzz.results import FuzzFailure
from skillc.checks.fuzz.run import FuzzRun, NoAnswerError
from skillc.checks.fuzz.target import FuzzTarget
from skillc.core.contract.model import METHODS, Operation
from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import Json, dumps, lookup, split_pointer
from skillc.core.wire.client import EncodedRequest
from skillc.core.wire.decoding import header_text


def _drop_connection_headers(context: HookContext, case: Case[Any], kwargs: dict[str, Any]) -> None:
    for name in CONNECTION_HEADERS if case.headers else ():
        case.headers.pop(name, None)


class SchemathesisRunner:
    def __init__(self, run: FuzzRun) -> None:
        self._run, checks = run, run.checks
        self._operations = {report.label: operation for operation, report in run.reports.items()}
        self._stopped: NoAnswerError | None = None
        self._known: set[tuple[str, str, str]] | None = None
        """During the phase of random data, the failures that earlier phases found."""
        # Schemathesis labels a value valid or invalid before it becomes text, cannot tell a
        # handler's refusal from skillc's, and does not know `additionalOperations`. So the referee
        # settles these failures, by the bytes that were sent. All others count as they are.
        self._confirming_checks: dict[str, Check] = {
            "not_a_server_error": checks.server_error,
            "negative_data_rejection": checks.accepted_invalid,
            "missing_required_header": checks.accepted_invalid,
            "positive_data_acceptance": checks.refused_valid,
            "content_type_conformance": checks.invalid_response,
            "response_headers_conformance": checks.invalid_response,
            "response_schema_conformance": checks.invalid_response,
            "allow_header_conformance": checks.wrong_allow_header,
        }

    def run(self) -> None:
        unknown = [o for o in self._run.operations if o.method.lower() not in METHODS]
        for operation in unknown:
            self._run.note("Only probed, because Schemathesis does not know the method", operation)
        if unknown == self._run.operations:
            return
        schema = _schema_for(self._run)
        schemathesis.checks.load_all_checks()
        schemathesis.hook("before_call")(_drop_connection_headers)
        schema.hooks.register_hook_with_name(self._filter_case, "filter_case")
        schema.hooks.register_hook_with_name(self._after_call, "after_call")
        schema.hooks.register_hook_with_name(self._after_network_error, "after_network_error")
        schema.hooks.register_hook_with_name(self._filter_failure, "filter_failure")
        self._limit_coverage(schema)
        stream = from_schema(schema).execute()
        for _ in self._handle_events(iter(stream)):
            if self._stopped:
                stream.stop()
        if self._stopped:
            raise self._stopped

    def _limit_coverage(self, schema: BaseSchema) -> None:
        """Schemathesis has no limit for this phase, and one large body can take many minutes."""
        unlimited = schema.iter_coverage_cases

        def limited(operation: Any, **options: Any) -> Iterator[Case[Any]]:
            cases = iter(unlimited(operation, **options))
            return self._run.limited(cases, "Coverage", self._operations[operation.label])

        schema.iter_coverage_cases = limited  # type: ignore[method-assign]

    def _handle_events(self, stream: Iterator[events.EngineEvent]) -> Iterator[None]:
        run, done = self._run, 0
        total = len(run.operations)
        for event in stream:
            match event:
                case events.PhaseStarted():
                    done, self._known = 0, None
                    if event.phase.name is PhaseName.FUZZING:
                        reports = run.reports.values()
                        self._known = {
                            (one.name, f.check, f.message) for one in reports for f in one.failures
                        }
                case events.ScenarioFinished():
                    done += 1
                    phase = event.phase.value.lower()
                    limit = run.options.examples if phase == "stateful" else total
                    run.progress(phase, min(done, limit), limit)
                case events.NonFatalError() if not self._stopped:
                    self._on_error(event)
                case events.FatalError():
                    raise SkillcError(f"Schemathesis failed: {event.exception!r}")
                case events.Interrupted() if not self._stopped:
                    raise KeyboardInterrupt
            yield

    def _on_error(self, event: events.NonFatalError) -> None:
        run, operation = self._run, self._operations.get(event.label)
        reason = " ".join(event.info.message.split())
        if isinstance(event.value.__cause__, SchemathesisFailure):
            return  # `_filter_failure` has recorded it.
        if isinstance(event.value, InvalidTransition):
            source = self._operations.get(event.value.source, run.operations[0])
            run.fail(source, FuzzFailure("invalid_link", "a link cannot be followed", reason), None)
        else:
            run.note(f"Schemathesis left out some requests ({reason[:160]})", operation)

    def _filter_case(self, context: HookContext, case: Case[Any]) -> bool:
        """A generated path value must not turn a read into a call to a writing operation."""
        with suppress(InvalidSchema):  # A path parameter is missing.
            return self._run.may_send(EncodedRequest(case.method, case.formatted_path, {}, None))
        return True

    def _after_call(self, context: HookContext, case: Case[Any], response: Response) -> None:
        self._run.count(self._exchange(case, response), response.elapsed)

    def _after_network_error(
        self, context: HookContext, case: Case[Any], request: requests.PreparedRequest
    ) -> None:
        prepared = self._request(request)
        if is_ordinary_http(prepared) and not self._stopped:
            self._stopped = self._run.unanswered(self._operation(case), prepared, "No answer came")

    def _filter_failure(
        self,
        context: HookContext,
        failure: SchemathesisFailure,
        case: Case[Any],
        response: Response,
    ) -> bool:
        """Records every failure here instead, so that the run continues and finds the others.

        One that random data finds first is also raised, so that it is shrunk.
        """
        run, exchange = self._run, self._exchange(case, response)
        if not is_ordinary_http(exchange.request) and not exchange.call_id:
            return False
        check = next(iter(failure.checks), "schemathesis")
        is_intended_path = run.checks.referee.is_on_path_of(exchange.operation, exchange.request)
        found = None
        if check in self._confirming_checks:
            found = self._confirming_checks[check](exchange)
        elif is_intended_path:  # Otherwise a generated value led to another path.
            found = FuzzFailure(check, failure.title, failure.message)
        run.record_failure(exchange, found)
        if found and self._known is not None and not exchange.was_held_back:
            key = run.reports[exchange.operation].name, found.check, found.message
            if key not in self._known:
                # Schemathesis would raise a BaseExceptionGroup, which Hypothesis does not shrink.
                raise failure
        return False

    def _operation(self, case: Case[Any]) -> Operation:
        return self._operations[case.operation.label]

    def _request(self, prepared: requests.PreparedRequest) -> EncodedRequest:
        base = urlsplit(self._run.target.base_url)
        content = prepared.body.encode() if isinstance(prepared.body, str) else prepared.body
        body = content if isinstance(content, bytes) else None
        headers = {
            name: text if isinstance(text, str) else text.decode("latin-1")
            for name, text in prepared.headers.items()
        }
        # urllib3 adds these on the way out, and a spec may declare them.
        added = {"Host": base.netloc, "User-Agent": "python-urllib3", "Accept-Encoding": "identity"}
        headers |= {name: text for name, text in added.items() if name not in prepared.headers}
        target = prepared.path_url.removeprefix(base.path)
        return EncodedRequest(prepared.method or "", target, headers, body)

    def _exchange(self, case: Case[Any], response: Response) -> FuzzExchange:
        headers = {  # requests reads every header as Latin-1.
            name.lower(): header_text(", ".join(lines).encode("latin-1"))
            for name, lines in response.headers.items()
        }
        request = self._request(response.request)
        return FuzzExchange(
            self._operation(case), request, response.status_code, headers, response.content
        )


_STATEFUL_STEPS = 6
_URL_KEYS = ("externalValue", "operationRef", "$ref")


def _schema_for(run: FuzzRun) -> BaseSchema:
    """Returns the document and the settings for Schemathesis."""
    target, options = run.target, run.options
    checks = {name: {"enabled": False} for name in _checks_that_do_not_apply(target)}
    stateful: dict[str, Json] = {"max-steps": _STATEFUL_STEPS}
    if target.stateless_because:
        stateful["inference"] = {"algorithms": []}  # Only the spec's own links are followed.
    settings = {
        "seed": options.seed,
        "workers": 1,
        "base-url": target.base_url.replace("${", "$${"),
        "headers": target.headers,
        "request-timeout": target.timeout,
        "max-redirects": 0,
        "continue-on-failure": True,
        "suppress-health-check": ["all"],
        "auth": {"auto-signup": False},
        "checks": checks,
        # A cache from an earlier run would change the requests that a seed produces.
        "cache": {"enabled": False},
        "generation": {
            "mode": "all",
            "max-examples": options.examples,
            "database": "none",
            "with-security-parameters": False,
        },
        "phases": {
            "stateful": stateful,
            # A method that one path lacks could be a writing operation of another.
            "coverage": {} if target.may_write else {"unexpected-methods": ["trace"]},
        },
    }
    config = schemathesis.Config.from_dict(settings)
    schema = schemathesis.openapi.from_dict(_document(target), config=config)
    return schema.include(name=[run.reports[operation].label for operation in run.operations])


def _checks_that_do_not_apply(target: FuzzTarget) -> list[str]:
    names = list(target.skipped_checks)
    if not target.needs_credentials:
        # A development server asks for no credentials, by design.
        names.append("ignored_auth")
    if target.stateless_because:
        # Without state, a created resource is not kept and a deleted one is still there.
        names += ["use_after_free", "ensure_resource_availability"]
    return names


def _document(target: FuzzTarget) -> Json:
    """Removes whatever names another host, since fuzzing may reach only its target."""
    document = json.loads(dumps(target.contract.document), object_hook=_without_remote_parts)
    for key in ("x-skill", "webhooks", "servers"):
        document.pop(key, None)
    for operation in target.contract.operations.values():
        steps = split_pointer(operation.pointer)
        for owner in (lookup(document, steps), lookup(document, steps[:-1])):
            owner.pop("servers", None)
    return document


def _without_remote_parts(node: dict[str, Json]) -> dict[str, Json]:
    def is_remote(part: Json) -> bool:
        places = (part.get(key) for key in _URL_KEYS) if isinstance(part, dict) else ()
        return any(isinstance(place, str) and not place.startswith("#") for place in places)

    return {key: part for key, part in node.items() if not is_remote(part)}
