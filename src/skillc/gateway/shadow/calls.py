"""Runs a live call while recording its effects, and then repeats it on the candidate."""

import re
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

from skillc.core.contract.model import Contract, Operation
from skillc.core.jsonvalue import Json
from skillc.core.wire.messages import Arguments, Reply
from skillc.core.wire.problems import Problem
from skillc.gateway.shadow.comparison import Outcome, compare
from skillc.gateway.shadow.declarations import Declarations
from skillc.gateway.shadow.replay import Recorder, Replayer
from skillc.registry.shadow_results import Difference
from skillc.runtime.audit.records import CallRecord
from skillc.runtime.caller import Caller
from skillc.runtime.pipeline.calls import Answer, Call
from skillc.runtime.pipeline.service import Service, _Recording

MAX_VALUES = 20_000
"""Comparing blocks the event loop, so a call that handles more JSON values is skipped."""

_CANDIDATE_MAX_VALUES = 4 * MAX_VALUES
_PATH_PARAMETER = re.compile(r"\{([^{}]*)\}")


class LiveCall(Service):
    """A copy of the live version's service that records one call. Other calls are not slowed."""

    def __init__(self, live: Service, operation: Operation, caller: Caller) -> None:
        vars(self).update(vars(live))
        self.operation, self.caller = operation, caller
        self.pinned = time.time(), secrets.token_hex(16)
        self.recorder: Recorder | None = None
        """It stays None if the call is refused, or is answered from an idempotency key."""
        self.arguments: Arguments
        self.answer: Answer

    def execute(self, operation: Operation, call: Call, arguments: Arguments) -> Awaitable[Reply]:
        self.arguments = replace(arguments)
        call.effects = self.recorder = Recorder(call.effects, MAX_VALUES)
        call.pinned = self.pinned
        self.recorder.fits(arguments)
        return super().execute(operation, call, arguments)


class _UnloggedService(Service):
    """A copy of a service without its log, spans, rate limits and idempotency keys."""

    def __init__(self, original: Service) -> None:
        vars(self).update(vars(original))
        self.log, self.guards = self, None
        self.error: Json = None
        self.find_skill = _unlogged(original.find_skill)

    async def write(self, record: CallRecord) -> None:
        self.error = record.error

    def _recording(
        self, caller: Caller | None, operation: Operation | None, read_only: bool
    ) -> _Recording:
        recording = super()._recording(caller, operation, read_only)
        recording.trace = None
        return recording


def _unlogged(find: Callable[[str], Service | None]) -> Callable[[str], Service | None]:
    return lambda skill_id: _UnloggedService(found) if (found := find(skill_id)) else None


class CandidateCall(_UnloggedService):
    """Repeats one live call on the candidate, with the recorded results of its effects."""

    def __init__(self, candidate: Service, live: LiveCall, declarations: Declarations) -> None:
        super().__init__(candidate)
        assert live.recorder
        self._live, self._declarations, self._recorded = live, declarations, live.recorder.recorded
        self._recorder: Recorder | None = None

    async def differences(self) -> dict[Difference, tuple[Json, Json]] | None:
        """Runs the candidate and compares it with the live call. Returns None if it was shed."""
        live = self._live
        before = Outcome(live.contract, live.operation, _result(live.answer), self._recorded)
        operation = _same_route(live.operation, self.contract)
        after = Outcome(self.contract, operation or live.operation, Problem("not_found"))
        if operation:
            caller = live.caller._replace(traceparent=None, parent=None)
            arguments = _arguments_for(operation, live.operation, live.arguments)
            answer = await self.call(operation, caller, arguments, read_only=True)
            if is_unavailable(answer):
                return None
            after.answer, after.error = _result(answer), self.error
            if self._recorder:
                if not self._recorder.fits(answer.reply):
                    return {Difference("size"): (None, None)}
                after.effects = self._recorder.recorded
        return compare(before, after, self._declarations)

    def execute(self, operation: Operation, call: Call, arguments: Arguments) -> Awaitable[Reply]:
        replayer = Replayer(self._recorded, self._declarations, operation, call.effects)
        call.effects = self._recorder = Recorder(replayer, _CANDIDATE_MAX_VALUES)
        # The handler gets the live call's context. Its session stays read-only.
        call.call_id, call.read_only = self._live.answer.call_id, False
        call.pinned = self._live.pinned
        return super().execute(operation, call, arguments)


def is_unavailable(answer: Answer) -> bool:
    """Whether the gateway shed the call, which says nothing about the version."""
    return bool(answer.problem and answer.problem.code == "unavailable")


def _result(answer: Answer) -> Reply | Problem:
    result = answer.problem or answer.reply
    assert result
    return result


def _same_route(live: Operation, candidate: Contract) -> Operation | None:
    route = live.method, _PATH_PARAMETER.sub("{}", live.path)
    operations = candidate.operations.values()
    return next(
        (one for one in operations if (one.method, _PATH_PARAMETER.sub("{}", one.path)) == route),
        None,
    )


def _arguments_for(operation: Operation, live: Operation, given: Arguments) -> Arguments:
    """Converts a live call's arguments to what `operation` would read from the same request."""
    names = dict(
        zip(*(_PATH_PARAMETER.findall(one.path) for one in (live, operation)), strict=True)
    )
    headers = {one.name.lower() for one in operation.parameters_in("headers")}
    declared = {(one.location, one.name) for one in operation.parameters}
    return Arguments(
        given.body,
        {names.get(name, name): value for name, value in given.path.items()},
        {name: value for name, value in given.query.items() if ("query", name) in declared},
        {name: value for name, value in given.headers.items() if name.lower() in headers},
        {name: value for name, value in given.cookies.items() if ("cookies", name) in declared},
        given.media_type,
        accept=given.accept,
    )
