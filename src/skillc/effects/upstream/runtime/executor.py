"""Calls to upstreams: checks each request and answer, and applies timeouts and retries."""

import asyncio
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Protocol
from urllib.parse import unquote

from skillc.core.contract.model import LOCATIONS, Api, Contract, Operation, Parameter
from skillc.core.contract.upstreams import IDEMPOTENCY_KEY, idempotency_header, is_credential
from skillc.core.jsonvalue import Json, MalformedJsonError, dumps, ensure_plain, pointer
from skillc.core.wire.client import EncodedRequest, decode_reply, encode_request
from skillc.core.wire.encoding import form_pairs
from skillc.core.wire.media import concrete
from skillc.core.wire.messages import Arguments, Reply
from skillc.core.wire.offload import LARGE_BYTES, offload_if_slow
from skillc.core.wire.problems import Problem
from skillc.core.wire.validation import check_arguments, json_in_body
from skillc.effects.upstream.runtime.answers import (
    AnswerValidator,
    described,
    split_headers,
    status_error,
    without_secrets,
)
from skillc.effects.upstream.runtime.retries import RetryPolicy
from skillc.runtime.audit.masking import mask_arguments, mask_reply
from skillc.runtime.audit.records import Action
from skillc.runtime.effects.port import (
    EffectRefused,
    Payload,
    UpstreamContractViolation,
    UpstreamError,
    UpstreamTimeout,
)
from skillc.runtime.effects.session import UNDECLARED, Executor, Session, seconds_for

if TYPE_CHECKING:
    from skillc.effects.upstream.runtime.mock import MockUpstream

# Some servers decode a path before they resolve it.
_DOT_SEGMENT = re.compile(r"[/\\]\.\.?([/\\;]|$)")


@dataclass(frozen=True)
class RawReply:
    status: int
    headers: Mapping[str, str]
    """Names are in lower case."""
    body: bytes
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """The credentials that the request carried."""
    has_expired_token: bool = False
    """The upstream refused a token, and the next attempt would fetch a new one."""


class ConnectionFailed(Exception):
    """One attempt's connection failed. Handlers see only the `error` of the last attempt."""

    def __init__(self, message: str, *, was_sent: bool) -> None:
        super().__init__(message)
        self.error = UpstreamError(message)
        self.was_sent = was_sent


class UpstreamTransport(Protocol):
    """Reaches a real upstream. It is a protocol so that mocked skills need not import httpx."""

    def problems(self) -> list[str]:
        """What is missing or wrong in the configuration."""

    def notices(self) -> list[str]:
        """Warnings about variables that are set but have no effect."""

    async def send(self, operation: Operation, encoded: EncodedRequest) -> RawReply: ...

    async def aclose(self) -> None: ...


class UpstreamExecutor(Executor):
    """An `upstream` effect is named `<upstream>.<operation>`, and takes `Arguments`.

    It returns the checked `Reply` for any status below 500 that the upstream's spec declares.
    """

    def __init__(self, upstreams: Mapping[str, "Upstream"], session: Session) -> None:
        self._upstreams, self._session = upstreams, session

    async def invoke(self, kind: str, name: str, arguments: Payload) -> Reply:
        upstream, _, operation = name.partition(".")
        if upstream not in self._upstreams or not isinstance(arguments, Arguments):
            await self._session.refuse_undeclared(kind)
        return await self._upstreams[upstream].call(self._session, operation, arguments)


class Upstream:
    """One declared upstream, shared by all calls."""

    def __init__(
        self,
        contract: Contract,
        name: str,
        remote: UpstreamTransport | None,
        mock: "MockUpstream | None",
        is_read: Callable[[Operation, str], bool] = lambda *_: True,
    ) -> None:
        """Exactly one of `remote` and `mock` must be given.

        `is_read` gets an operation and a request's target. It can overrule a spec that says "read".
        """
        self._is_read = is_read
        self.name, self.api, self.remote, self.mock = name, contract.upstreams[name], remote, mock
        self.seconds = seconds_for(contract, pointer("x-skill", "upstreams", name))
        self._answers = AnswerValidator(self.api, rich=contract.types == "rich")
        self._operations = {
            name: _with_idempotency_key(self.api, _with_optional_credentials(self.api, operation))
            for name, operation in self.api.operations.items()
        }

    async def call(self, session: Session, name: str, arguments: Arguments) -> Reply:
        operation = self._operations.get(name)
        action = Action("upstream", f"{self.name}.{UNDECLARED}", False)
        try:
            if operation is None:
                raise EffectRefused(f"the spec allows no operation of that name on {self.name}")
            action.name = f"{self.name}.{operation.name}"
            action.input = mask_arguments(operation, arguments)
            given = arguments
            arguments, request = await check_request(self.api, action.name, operation, given)
            _refuse_lost_filters(action.name, operation, given)
        except EffectRefused as error:
            await session.refuse(action, error)
        action.writes = operation.writes or not self._is_read(operation, request.target)
        action.simulated = session.read_only and action.writes
        deadline = asyncio.get_running_loop().time() + self.seconds
        if self.remote is None or action.simulated:
            action.simulated = True
            async with session.record(action):
                reply = await self._ask_mock(operation, arguments, session.read_only, deadline)
                return self._check_answer(action, operation, reply)
        header = idempotency_header(operation)
        has_key = bool(header and arguments.headers.get(header.name))
        retries = RetryPolicy(writes=operation.writes, has_key=has_key, deadline=deadline)
        return await self._send_with_retries(session, action, operation, request, retries, deadline)

    async def _ask_mock(
        self, operation: Operation, arguments: Arguments, read_only: bool, deadline: float
    ) -> Reply:
        if self.mock is None or (read_only and operation.writes):
            from skillc.effects.upstream.runtime.mock import MockUpstream

            return MockUpstream(self.name, self.api).sampled(operation)
        try:
            async with asyncio.timeout_at(deadline):
                return await self.mock.reply(operation, arguments)
        except TimeoutError:
            raise self._timeout_error(operation) from None

    async def _send_with_retries(
        self,
        session: Session,
        template: Action,
        operation: Operation,
        request: EncodedRequest,
        retries: RetryPolicy,
        deadline: float,
    ) -> Reply:
        """Each attempt is recorded as its own action."""
        while True:
            retries.start_attempt()
            try:
                async with session.record(replace(template)) as action:
                    sent = _with_trace(request, session.traceparent(action))
                    reply = await self._attempt(session, action, operation, sent, retries, deadline)
                if retries.delay is None:
                    return reply
            except UpstreamError:
                if retries.delay is None:
                    raise
            await asyncio.sleep(retries.delay)

    async def _attempt(
        self,
        session: Session,
        action: Action,
        operation: Operation,
        request: EncodedRequest,
        retries: RetryPolicy,
        deadline: float,
    ) -> Reply:
        assert self.remote is not None
        doubt = "; an earlier attempt may still be running, or be done"
        try:
            async with asyncio.timeout_at(deadline):
                raw = await self.remote.send(operation, request)
        except TimeoutError:
            raise self._timeout_error(operation) from None
        except ConnectionFailed as failure:
            if not failure.was_sent:
                session.note_no_change(action)
            retries.note_connection_failure(was_sent=failure.was_sent)
            error = UpstreamTimeout(f"{failure}{doubt}") if retries.is_in_doubt else failure.error
            raise error from None
        retry_after = raw.headers.get("retry-after", "")
        retries.note_answer(raw.status, retry_after, has_expired_token=raw.has_expired_token)
        if retries.is_in_doubt:
            action.output = {"status": raw.status}
            raise UpstreamTimeout(f"{action.name} answered {raw.status}{doubt}", raw.status)
        check = partial(self._check_answer, action, operation, raw)
        return await offload_if_slow(self.api, check, len(raw.body) > LARGE_BYTES)

    def _check_answer(
        self, action: Action, operation: Operation, answer: RawReply | Reply
    ) -> Reply:
        status, raw = answer.status, answer if isinstance(answer, RawReply) else None
        action.output = {"status": status}
        declared, undeclared = split_headers(operation, status, answer.headers)
        try:
            if isinstance(answer, RawReply):
                answer = decode_reply(self.api, operation, status, answer.headers, answer.body)
            else:
                answer = replace(answer, headers=declared)
            reply = self._answers.checked(operation, answer)
        except Problem as problem:
            message = f"{action.name} broke its contract: {described(self.api, problem)}"
            error = status_error(action.name, operation, status, None)
            raise error or UpstreamContractViolation(message, status) from None
        masked = mask_reply(operation, reply)
        reply.headers |= undeclared
        if raw:
            reply = without_secrets(reply, raw.secrets)
        if error := status_error(action.name, operation, status, reply):
            raise error
        if not (raw and any(dumps(secret)[1:-1] in dumps(masked) for secret in raw.secrets)):
            action.output |= masked
        return reply

    def _timeout_error(self, operation: Operation) -> UpstreamTimeout:
        return UpstreamTimeout(f"{self.name}.{operation.name} did not answer in {self.seconds:g} s")


async def check_request(
    api: Api, title: str, operation: Operation, given: Arguments
) -> tuple[Arguments, EncodedRequest]:
    check = partial(_check_request, api, title, operation, given)
    arguments, request = await offload_if_slow(api, check, given.is_large)
    arguments.is_large = given.is_large
    return arguments, request


def _check_request(
    api: Api, title: str, operation: Operation, given: Arguments
) -> tuple[Arguments, EncodedRequest]:
    limits = api.limits
    try:
        body = json_in_body(operation, given)
        for value in (body, *map(given.at, LOCATIONS)):
            ensure_plain(value, depth=limits.depth, digits=limits.number_digits)
        if not all(type(given.at(place)) is dict for place in LOCATIONS):
            raise MalformedJsonError("parameters must be given by name")
        media_type = "" if given.media_type is None else given.media_type
        if not (type(media_type) is str and media_type.isascii() and media_type.isprintable()):
            raise MalformedJsonError("the media type must be printable ASCII")
        arguments = check_arguments(api, operation, _as_sent(operation, given))
        request = encode_request(operation, arguments, to_upstream=True)
        if given.accept:
            if given.accept not in map(concrete, operation.success_media_types):
                raise MalformedJsonError("`accept` must be a media type that it answers with")
            request.headers["Accept"] = given.accept
    except MalformedJsonError as error:
        raise EffectRefused(f"{title}: {error}") from None
    except Problem as problem:
        raise EffectRefused(f"{title}: {described(api, problem)}") from None
    if _DOT_SEGMENT.search(unquote(request.target.partition("?")[0])):
        raise EffectRefused(f"{title}: a path parameter must not lead to another path")
    return arguments, request


def _refuse_lost_filters(title: str, operation: Operation, given: Arguments) -> None:
    """Refuses an empty list, which leaves nothing in a URL: "delete these" would delete all."""
    query = _as_sent(operation, given).query
    for parameter in operation.parameters_in("query"):
        matters = parameter.name in query and (parameter.required or operation.writes)
        if matters and not form_pairs(parameter, query[parameter.name]):
            raise EffectRefused(
                f"{title}: the query parameter {parameter.name} is empty, and would not be sent"
            )


def _with_optional_credentials(api: Api, operation: Operation) -> Operation:
    """Makes the parameter for the API key optional, since skillc fills it and not the handler."""
    parameters = (
        replace(one, required=False)
        if is_credential(api, operation, one.location, one.name)
        else one
        for one in operation.parameters
    )
    return replace(operation, parameters=tuple(parameters))


def _with_idempotency_key(api: Api, operation: Operation) -> Operation:
    """Allows an Idempotency-Key on every write. Many vendors honour it without declaring it."""
    if idempotency_header(operation) or not operation.writes:
        return operation
    header = Parameter(
        name=IDEMPOTENCY_KEY,
        location="headers",
        required=False,
        schema=api.schemas.compile({"type": "string", "minLength": 1}),
        pointer=operation.pointer,
        style="simple",
        explode=False,
        media_type=None,
        description="",
        pii=None,
    )
    return replace(operation, parameters=(*operation.parameters, header))


def _as_sent(operation: Operation, given: Arguments) -> Arguments:
    """Drops the parameters that are None, and gives the idempotency key the vendor's name."""
    as_json = {(one.location, one.name) for one in operation.parameters if one.media_type}
    sent = Arguments(given.body, media_type=given.media_type, accept=given.accept)
    for place in LOCATIONS:
        for name, value in given.at(place).items():
            if value is not None:
                sent.at(place)[name] = value if (place, name) in as_json else _without_nulls(value)
    if (header := idempotency_header(operation)) and IDEMPOTENCY_KEY in sent.headers:
        sent.headers[header.name] = sent.headers.pop(IDEMPOTENCY_KEY)
    return sent


def _without_nulls(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value if item is not None]
    return value


def _with_trace(request: EncodedRequest, traceparent: str | None) -> EncodedRequest:
    """A `traceparent` that the handler gave as a declared parameter wins."""
    if not traceparent or "traceparent" in map(str.lower, request.headers):
        return request
    return replace(request, headers=request.headers | {"traceparent": traceparent})
