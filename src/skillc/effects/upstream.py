"""Calls to upstreams: checks each request and answer, and applies timeouts and retries."""

import asyncio
import random
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from email.utils import mktime_tz, parsedate_tz
from typing import TYPE_CHECKING, Protocol
from urllib.parse import unquote

from skillc.audit.masking import mask_arguments, mask_reply
from skillc.audit.records import Action
from skillc.contract.model import LOCATIONS, Contract, Operation
from skillc.effects.answers import checked_answer, described, judge_status
from skillc.effects.port import (
    EffectRefused,
    Payload,
    UpstreamContractViolation,
    UpstreamError,
    UpstreamTimeout,
)
from skillc.effects.session import UNDECLARED, Executor, Session, seconds_for
from skillc.jsonvalue import ABSENT, MalformedJsonError, dumps, ensure_plain, pointer
from skillc.wire.client import EncodedRequest, decode_reply, encode_request
from skillc.wire.messages import Arguments, Reply
from skillc.wire.problems import Problem
from skillc.wire.validation import check_arguments

if TYPE_CHECKING:
    from skillc.effects.mocks import MockUpstream

# Some servers decode a path before they resolve it.
_DOT_SEGMENT = re.compile(r"[/\\]\.\.?([/\\;]|$)")
_MAX_ATTEMPTS = 3
_RETRY_STATUSES = frozenset({408, 429, 500, 502, 503, 504})
_FIRST_RETRY_SECONDS = 0.1


@dataclass(frozen=True)
class RawReply:
    status: int
    headers: Mapping[str, str]
    """Names are in lower case."""
    body: bytes

    @property
    def retry_after(self) -> float:
        text = self.headers.get("retry-after", "").strip()
        if text.isascii() and text.isdigit():
            return float(text)
        try:
            moment = parsedate_tz(text)
            return mktime_tz(moment) - time.time() if moment else 0
        except (ValueError, OverflowError):
            return 0


class ConnectionFailed(Exception):
    """One attempt's connection failed. Handlers see only the `error` of the last attempt."""

    def __init__(self, message: str, *, was_sent: bool) -> None:
        super().__init__(message)
        self.error = UpstreamError(message)
        self.was_sent = was_sent


class UpstreamTransport(Protocol):
    """Reaches a real upstream. It is a protocol so that mocked skills need not import httpx."""

    secret: str | None

    def problems(self) -> list[str]:
        """What is missing or wrong in the configuration."""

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
    ) -> None:
        """Exactly one of `remote` and `mock` must be given."""
        self.name, self.api, self.remote, self.mock = name, contract.upstreams[name], remote, mock
        self.seconds = seconds_for(contract, pointer("x-skill", "upstreams", name))

    async def call(self, session: Session, name: str, arguments: Arguments) -> Reply:
        operation = self.api.operations.get(name)
        action = Action("upstream", f"{self.name}.{UNDECLARED}", False)
        try:
            if operation is None:
                raise EffectRefused(f"the spec allows no operation of that name on {self.name}")
            action.name = f"{self.name}.{operation.name}"
            action.input = mask_arguments(operation, arguments)
            arguments, request = self._check_request(action.name, operation, arguments)
        except EffectRefused as error:
            await session.refuse(action, error)
        action.writes = operation.writes
        action.simulated = session.read_only and operation.writes
        deadline = asyncio.get_running_loop().time() + self.seconds
        if self.remote is None or action.simulated:
            action.simulated = True
            async with session.record(action):
                reply = await self._ask_mock(operation, arguments, session.read_only, deadline)
                return self._check_answer(action, operation, reply)
        may_repeat = _is_repeatable(operation, arguments)
        return await self._send_with_retries(
            session, action, operation, request, may_repeat, deadline
        )

    def _check_request(
        self, title: str, operation: Operation, given: Arguments
    ) -> tuple[Arguments, EncodedRequest]:
        limits = self.api.limits
        try:
            body = None if given.body is ABSENT or type(given.body) is bytes else given.body
            for value in (body, *map(given.at, LOCATIONS)):
                ensure_plain(value, depth=limits.depth, digits=limits.number_digits)
            if not all(type(given.at(place)) is dict for place in LOCATIONS):
                raise MalformedJsonError("parameters must be given by name")
            media_type = "" if given.media_type is None else given.media_type
            if not (type(media_type) is str and media_type.isascii() and media_type.isprintable()):
                raise MalformedJsonError("the media type must be printable ASCII")
            arguments = check_arguments(self.api, operation, given)
            request = encode_request(operation, arguments)
        except MalformedJsonError as error:
            raise EffectRefused(f"{title}: {error}") from None
        except Problem as problem:
            raise EffectRefused(f"{title}: {described(self.api, operation, problem)}") from None
        if _DOT_SEGMENT.search(unquote(request.target.partition("?")[0])):
            raise EffectRefused(f"{title}: a path parameter must not lead to another path")
        return arguments, request

    async def _ask_mock(
        self, operation: Operation, arguments: Arguments, read_only: bool, deadline: float
    ) -> Reply:
        if self.mock is None or (read_only and operation.writes):
            from skillc.effects.mocks import MockUpstream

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
        may_repeat: bool,
        deadline: float,
    ) -> Reply:
        """Each attempt is recorded as its own action. All attempts share one deadline."""
        attempt = 0
        while True:
            attempt += 1
            delay: float | None = None
            try:
                async with session.record(replace(template)) as action:
                    try:
                        raw = await self._send(operation, request, deadline)
                    except ConnectionFailed as failure:
                        if may_repeat or not failure.was_sent:
                            delay = _retry_delay(attempt, 0, deadline)
                        raise failure.error from None
                    if may_repeat and raw.status in _RETRY_STATUSES:
                        delay = _retry_delay(attempt, raw.retry_after, deadline)
                    reply = self._check_answer(action, operation, raw)
                if delay is None:
                    return reply
            except UpstreamError:
                if delay is None:
                    raise
            await asyncio.sleep(delay)

    async def _send(
        self, operation: Operation, request: EncodedRequest, deadline: float
    ) -> RawReply:
        assert self.remote is not None
        try:
            async with asyncio.timeout_at(deadline):
                return await self.remote.send(operation, request)
        except TimeoutError:
            raise self._timeout_error(operation) from None

    def _check_answer(
        self, action: Action, operation: Operation, answer: RawReply | Reply
    ) -> Reply:
        status = answer.status
        action.output = {"status": status}
        judge_status(action.name, operation, status)
        try:
            if isinstance(answer, RawReply):
                answer = decode_reply(self.api, operation, status, answer.headers, answer.body)
            reply = checked_answer(self.api, operation, answer)
        except Problem as problem:
            message = f"{action.name} broke its contract: {described(self.api, operation, problem)}"
            raise UpstreamContractViolation(message, status) from None
        masked = mask_reply(operation, reply)
        secret = self.remote.secret if self.remote else None
        if not (secret and dumps(secret)[1:-1] in dumps(masked)):
            action.output |= masked
        return reply

    def _timeout_error(self, operation: Operation) -> UpstreamTimeout:
        return UpstreamTimeout(f"{self.name}.{operation.name} did not answer in {self.seconds:g} s")


def _is_repeatable(operation: Operation, arguments: Arguments) -> bool:
    """Whether the request is a read, or a write with an idempotency key."""
    keys = (value for name, value in arguments.headers.items() if name.lower() == "idempotency-key")
    return not operation.writes or any(keys)


def _retry_delay(attempt: int, retry_after: float, deadline: float) -> float | None:
    """The seconds to wait before the next attempt, or None if no attempt or no time is left."""
    backoff = _FIRST_RETRY_SECONDS * 2.0 ** (attempt - 1) * random.uniform(1, 1.5)
    delay = max(retry_after, backoff)
    has_time = asyncio.get_running_loop().time() + delay < deadline
    return delay if attempt < _MAX_ATTEMPTS and has_time else None
