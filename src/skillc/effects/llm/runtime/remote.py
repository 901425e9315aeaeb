"""Asks a real model. It retries as for any upstream, and asks once more after an invalid answer."""

import asyncio
from functools import partial

from skillc.core.contract.model import Contract
from skillc.core.jsonvalue import Json, MalformedJsonError, loads
from skillc.core.schema.issues import ValidationIssue
from skillc.core.wire.messages import Reply
from skillc.core.wire.offload import LARGE_BYTES, offload_if_slow
from skillc.core.wire.problems import Problem
from skillc.effects.llm.declaration import ModelCall
from skillc.effects.llm.output import OutputFormat
from skillc.effects.llm.runtime.executor import Model, status_error
from skillc.effects.llm.runtime.messages import Correction, Media
from skillc.effects.llm.runtime.transport import FailedStatus, Sdk
from skillc.effects.upstream.runtime.executor import ConnectionFailed
from skillc.effects.upstream.runtime.retries import RetryPolicy
from skillc.runtime.audit.records import Action
from skillc.runtime.effects.port import UpstreamContractViolation, UpstreamError
from skillc.runtime.effects.session import Session


class RemoteModel(Model):
    def __init__(self, contract: Contract, call: ModelCall, sdk: Sdk) -> None:
        super().__init__(contract, call)
        self._sdk, self._format = sdk, OutputFormat(call)

    async def _answer(
        self,
        session: Session,
        action: Action,
        params: dict[str, Json],
        message: list[str | Media],
        deadline: float,
    ) -> Reply:
        new_policy = partial(RetryPolicy, writes=False, has_key=False, deadline=deadline)
        retries, correction = new_policy(), None
        while True:
            retries.start_attempt()
            next_correction = None
            try:
                async with self._recorded(session, action, deadline) as attempt:
                    text = await self._request(session, attempt, message, correction, retries)
                    try:
                        read = partial(self._read, attempt, text)
                        return await offload_if_slow(self._call.api, read, len(text) > LARGE_BYTES)
                    except Problem as problem:
                        next_correction = None if correction else _correction(text, problem)
                        raise self._violation(problem) from None
            except UpstreamError:
                if next_correction:
                    retries, correction = new_policy(), next_correction
                elif retries.delay is None:
                    raise
                else:
                    await asyncio.sleep(retries.delay)

    async def _request(
        self,
        session: Session,
        action: Action,
        message: list[str | Media],
        correction: Correction | None,
        retries: RetryPolicy,
    ) -> str:
        """Returns the model's whole answer as text, and notes its tokens."""
        traceparent = session.traceparent(action)
        headers = {"traceparent": traceparent} if traceparent else {}
        try:
            answer = await self._sdk.complete(
                self._call, self._format.schema, message, correction, headers
            )
        except Exception as error:  # noqa: BLE001 - an SDK does not validate what it parses
            raise _failure(action, error, retries) from None
        counts = {"input": answer.input_tokens, "output": answer.output_tokens}
        action.output["tokens"] = {key: n for key, n in counts.items() if type(n) is int}
        if answer.failure or not isinstance(answer.text, str):
            raise UpstreamContractViolation(f"{action.name} {answer.failure or 'gave no text'}")
        return answer.text

    def _read(self, action: Action, text: str) -> Reply:
        """Raises Problem."""
        limits = self._call.api.limits
        try:
            answer = loads(text, depth=limits.depth, digits=limits.number_digits)
            value = self._format.value_of(answer)
        except MalformedJsonError as error:
            issue = ValidationIssue((), "type", f"is not the JSON that was asked for: {error}")
            raise Problem("validation_failed", issues=[issue]) from None
        return self._reply(action, value)


def _failure(action: Action, error: Exception, retries: RetryPolicy) -> UpstreamError:
    """Also tells `retries` what happened. An SDK may wrap the exception of its transport."""
    for cause in (error, error.__cause__):
        match cause:
            case FailedStatus(reply=reply):
                retry_after = reply.headers.get("retry-after", "")
                retries.note_answer(reply.status, retry_after, has_expired_token=False)
                action.output["status"] = reply.status
                return status_error(action.name, reply.status)
            case ConnectionFailed():
                retries.note_connection_failure(was_sent=cause.was_sent)
                return cause.error
            case UpstreamError():
                return cause
    return UpstreamContractViolation(f"{action.name} did not answer as its provider's API does")


def _correction(answer: str, problem: Problem) -> Correction:
    errors = "".join(f"\n- {one.location or 'the answer'}: {one.message}" for one in problem.issues)
    request = f"That answer does not fit the schema. Answer again, without these errors:{errors}"
    # Providers refuse an empty message, and JSON cannot carry half of a surrogate pair.
    return Correction(answer.encode(errors="replace").decode().strip() or "null", request)
