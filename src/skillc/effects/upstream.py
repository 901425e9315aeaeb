"""The allowed operations of one other service: checked both ways, timed, retried and recorded."""

import asyncio
import re
from dataclasses import replace
from typing import TYPE_CHECKING
from urllib.parse import unquote

from skillc.audit.masking import mask_arguments, mask_reply
from skillc.audit.records import Action
from skillc.contract.model import LOCATIONS, Contract, Operation
from skillc.effects.answers import checked_answer, described, judge_status
from skillc.effects.exchange import (
    ATTEMPTS,
    PASSING_STATUSES,
    Exchange,
    Unreachable,
    is_repeatable,
    pause_after,
)
from skillc.effects.limits import seconds_for
from skillc.effects.port import (
    EffectRefused,
    UpstreamContractViolation,
    UpstreamError,
    UpstreamTimeout,
)
from skillc.effects.recording import UNDECLARED, Recorder
from skillc.jsonvalue import ABSENT, MalformedJsonError, dumps, ensure_plain, pointer
from skillc.wire.client import EncodedRequest, decode_reply, encode_request
from skillc.wire.messages import Arguments, Reply
from skillc.wire.problems import Problem
from skillc.wire.validation import check_arguments

if TYPE_CHECKING:
    from skillc.effects.mocks import MockUpstream
    from skillc.effects.remote import Remote

# Some servers decode a path before they resolve it.
_DOT_SEGMENT = re.compile(r"[/\\]\.\.?([/\\;]|$)")


class Upstream:
    def __init__(
        self, contract: Contract, name: str, remote: "Remote | None", mock: "MockUpstream | None"
    ) -> None:
        """Exactly one of `remote` and `mock` answers."""
        self.name, self.api, self.remote, self.mock = name, contract.upstreams[name], remote, mock
        self.seconds = seconds_for(contract, pointer("x-skill", "upstreams", name))

    async def call(
        self, recorder: Recorder, name: object, arguments: Arguments, read_only: bool
    ) -> Reply:
        operation = self.api.operations.get(name) if isinstance(name, str) else None
        action = Action("upstream", f"{self.name}.{UNDECLARED}", False)
        try:
            if operation is None:
                raise EffectRefused(f"the spec allows no operation of that name on {self.name}")
            action.name = f"{self.name}.{operation.name}"
            action.input = mask_arguments(operation, arguments)
            arguments, request = self._checked(action.name, operation, arguments)
        except EffectRefused as error:
            await recorder.refuse(action, error)
        action.writes = operation.writes
        action.simulated = read_only and operation.writes
        deadline = asyncio.get_running_loop().time() + self.seconds
        if self.remote is None or action.simulated:
            action.simulated = True
            async with recorder.action(action):
                reply = await self._mocked(operation, arguments, read_only, deadline)
                return self._accepted(action, operation, reply)
        may_repeat = is_repeatable(operation, arguments)
        return await self._retried(recorder, action, operation, request, may_repeat, deadline)

    def _checked(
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

    async def _mocked(
        self, operation: Operation, arguments: Arguments, read_only: bool, deadline: float
    ) -> Reply:
        if self.mock is None or (read_only and operation.writes):
            from skillc.effects.mocks import MockUpstream

            return MockUpstream(self.name, self.api).sampled(operation)
        try:
            async with asyncio.timeout_at(deadline):
                return await self.mock.reply(operation, arguments)
        except TimeoutError:
            raise self._too_slow(operation) from None

    async def _retried(
        self,
        recorder: Recorder,
        blank: Action,
        operation: Operation,
        request: EncodedRequest,
        may_repeat: bool,
        deadline: float,
    ) -> Reply:
        """Each attempt is an action of its own, and all share one deadline."""
        attempt = 0
        while True:
            attempt += 1
            pause: float | None = None
            try:
                async with recorder.action(replace(blank)) as action:
                    try:
                        exchange = await self._sent(operation, request, deadline)
                    except Unreachable as failure:
                        if may_repeat or not failure.was_sent:
                            pause = _pause(attempt, 0, deadline)
                        raise failure.error from None
                    if may_repeat and exchange.status in PASSING_STATUSES:
                        pause = _pause(attempt, exchange.retry_after, deadline)
                    reply = self._accepted(action, operation, exchange)
                if pause is None:
                    return reply
            except UpstreamError:
                if pause is None:
                    raise
            await asyncio.sleep(pause)

    async def _sent(
        self, operation: Operation, request: EncodedRequest, deadline: float
    ) -> Exchange:
        assert self.remote is not None
        try:
            async with asyncio.timeout_at(deadline):
                return await self.remote.send(operation, request)
        except TimeoutError:
            raise self._too_slow(operation) from None

    def _accepted(self, action: Action, operation: Operation, answer: Exchange | Reply) -> Reply:
        status = answer.status
        action.output = {"status": status}
        judge_status(action.name, operation, status)
        try:
            if isinstance(answer, Exchange):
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

    def _too_slow(self, operation: Operation) -> UpstreamTimeout:
        return UpstreamTimeout(f"{self.name}.{operation.name} did not answer in {self.seconds:g} s")


def _pause(attempt: int, asked: float, deadline: float) -> float | None:
    """None where no further attempt is left, or no time for one."""
    pause = pause_after(attempt, asked)
    has_time = asyncio.get_running_loop().time() + pause < deadline
    return pause if attempt < ATTEMPTS and has_time else None
