"""Calls of a model: checks the parameters, asks, and checks the answer against `returns`."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from skillc.core.contract.model import Contract
from skillc.core.jsonvalue import Json
from skillc.core.schema.validator import validator_for
from skillc.core.wire.messages import Arguments, Reply
from skillc.core.wire.offload import offload_if_slow
from skillc.core.wire.problems import Problem
from skillc.effects.llm.declaration import ModelCall
from skillc.effects.llm.runtime.messages import Media, checked_params, user_message
from skillc.effects.upstream.runtime.answers import described
from skillc.runtime.audit.masking import mask_arguments, mask_reply
from skillc.runtime.audit.records import Action
from skillc.runtime.effects.port import (
    EffectRefused,
    Payload,
    UpstreamContractViolation,
    UpstreamError,
    UpstreamTimeout,
)
from skillc.runtime.effects.session import Executor, Session, seconds_for

if TYPE_CHECKING:
    from skillc.effects.llm.runtime.mock import MockModel

_ISSUES_TOLD = 20
_STATUS_HINTS = {
    401: "it does not accept the skill's key",
    403: "the skill's key does not allow this",
    404: "check the model's name, and that the URL ends with the API's version, such as /v1",
}


class LlmExecutor(Executor):
    """An `llm` effect is named `llm.<name>`, and takes `Arguments` whose body is its parameters.

    It returns a `Reply` whose body fits `returns`.
    """

    def __init__(self, models: Mapping[str, "Model"], session: Session) -> None:
        self._models, self._session = models, session

    async def invoke(self, kind: str, name: str, arguments: Payload) -> Reply:
        if name not in self._models or not isinstance(arguments, Arguments):
            await self._session.refuse_undeclared(kind)
        return await self._models[name].ask(self._session, arguments)


class Model(ABC):
    """One declared model call, shared by all calls of the skill."""

    def __init__(self, contract: Contract, call: ModelCall) -> None:
        self._call = call
        self._seconds = seconds_for(contract, call.operation.pointer)

    async def ask(self, session: Session, arguments: Arguments) -> Reply:
        call = self._call
        action = Action(call.kind, call.name, writes=False)
        action.input = mask_arguments(call.operation, arguments)
        try:
            check = partial(checked_params, call, arguments.body)
            params = await offload_if_slow(call.api, check, arguments.is_large)
            message = user_message(call, params)
        except EffectRefused as error:
            await session.refuse(action, error)
        deadline = asyncio.get_running_loop().time() + self._seconds
        return await self._answer(session, action, params, message, deadline)

    @abstractmethod
    async def _answer(
        self,
        session: Session,
        action: Action,
        params: dict[str, Json],
        message: list[str | Media],
        deadline: float,
    ) -> Reply: ...

    @asynccontextmanager
    async def _recorded(
        self, session: Session, template: Action, deadline: float
    ) -> AsyncIterator[Action]:
        """Records one request as an action of its own, and ends it at the deadline."""
        output = {"model": self._call.full_model}
        async with session.record(replace(template, output=output)) as action:
            try:
                async with asyncio.timeout_at(deadline):
                    yield action
            except TimeoutError:
                raise UpstreamTimeout(
                    f"{action.name} did not answer in {self._seconds:g} s"
                ) from None

    def _reply(self, action: Action, value: Json) -> Reply:
        """Raises Problem unless the value fits the whole of `returns`."""
        if issues := validator_for(self._call.returns, "response").issues(value, _ISSUES_TOLD):
            raise Problem("validation_failed", issues=issues)
        reply = Reply(200, value, media_type="application/json")
        action.output |= mask_reply(self._call.operation, reply)
        return reply

    def _violation(self, problem: Problem) -> UpstreamContractViolation:
        call = self._call
        why = described(call.api, problem)
        return UpstreamContractViolation(f"{call.name} gave an answer that does not fit: {why}")


class MockedModel(Model):
    def __init__(self, contract: Contract, call: ModelCall, mock: "MockModel") -> None:
        super().__init__(contract, call)
        self._mock = mock

    async def _answer(
        self,
        session: Session,
        action: Action,
        params: dict[str, Json],
        message: list[str | Media],
        deadline: float,
    ) -> Reply:
        async with self._recorded(session, replace(action, simulated=True), deadline) as attempt:
            reply = await self._mock.reply(self._call.operation, Arguments(params))
            if reply.status != 200:
                raise status_error(action.name, reply.status)
            try:
                return self._reply(attempt, reply.body)
            except Problem as problem:
                raise self._violation(problem) from None


def status_error(title: str, status: int) -> UpstreamError:
    """Leaves out the provider's own message, which can quote the request."""
    hint = _STATUS_HINTS.get(status)
    return UpstreamError(f"{title} answered {status}" + (f": {hint}" if hint else ""), status)
