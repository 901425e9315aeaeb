"""Calls of other skills. Each passes through the other skill's whole pipeline."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Protocol

from skillc.core.contract.effects import listed_name, writes_and_destroys
from skillc.core.contract.model import Api, Contract, Operation
from skillc.core.jsonvalue import ABSENT
from skillc.core.wire.messages import Arguments, Reply
from skillc.core.wire.problems import Problem
from skillc.effects.upstream.runtime.answers import AnswerValidator, described, status_error
from skillc.effects.upstream.runtime.executor import check_request
from skillc.runtime.audit.records import Action
from skillc.runtime.caller import ANONYMOUS, Caller, ParentCall
from skillc.runtime.effects.port import (
    EffectRefused,
    Payload,
    SkillForbidden,
    SkillTimeout,
    UpstreamContractViolation,
    UpstreamError,
)
from skillc.runtime.effects.session import Executor, Session
from skillc.runtime.pipeline.calls import Answer

_HANDOVER_SECONDS = 0.05
"""A called skill's time ends this much before its caller's, so that it is logged as a timeout."""


class Callee(Protocol):
    contract: Contract

    def call(
        self, operation: Operation, caller: Caller, arguments: Arguments, read_only: bool
    ) -> Awaitable[Answer]: ...


class SkillExecutor(Executor):
    """A `skill` effect is named `<skill>.<operation>`, and is otherwise like an `upstream` one.

    The version that answers may be newer than the one that the caller was generated from. So the
    answer is checked against the caller's copy too, and loses what that copy does not have.
    """

    def __init__(self, contract: Contract, session: Session) -> None:
        self._contract, self._session, self._caller = contract, session, session.caller or ANONYMOUS
        self._find: Callable[[str], Callee | None] = session.find_skill
        deadline = (session.deadline or math.inf) - _HANDOVER_SECONDS
        self._parent = ParentCall(session.call_id, deadline)

    async def invoke(self, kind: str, name: str, arguments: Payload) -> Reply:
        session, (skill_id, _, operation_name) = self._session, name.partition(".")
        api = self._contract.skills.get(skill_id)
        known = api.operations.get(operation_name) if api else None
        if api is None or known is None or not isinstance(arguments, Arguments):
            await session.refuse_undeclared(kind)
        # The other skill's record has the values, masked by its own spec.
        action = Action(kind, name, known.writes, simulated=known.writes and session.read_only)
        try:
            arguments, _ = await check_request(api, name, known, arguments)
        except EffectRefused as error:
            await session.refuse(action, error)
        accept = arguments.accept or ", ".join(known.success_media_types)
        arguments = replace(arguments, form=ABSENT, accept=accept)
        async with session.record(action):
            # Nothing is awaited between finding the version and calling it, or it could retire.
            callee, operation = self._serving(skill_id, known)
            parent = self._parent
            if must_not_write(name, known, callee.contract, operation):
                parent = parent._replace(allows_writes=False)
            # The key's own limit has counted the caller's request already.
            caller = self._caller._replace(
                rate_limit=None, traceparent=session.traceparent(action), parent=parent
            )
            answer = await callee.call(operation, caller, arguments, session.read_only)
            session.used_claims = True
            if not answer.may_have_written:
                session.note_no_change(action)
            outcome = answer.problem or answer.reply
            assert outcome is not None
            action.output = {"status": outcome.status, "call_id": answer.call_id}
            if isinstance(outcome, Problem):
                raise _failure(name, outcome)
            return self._checked(name, api, known, outcome)

    def _serving(self, skill_id: str, known: Operation) -> tuple[Callee, Operation]:
        callee, wanted = self._find(skill_id), listed_name(known)
        if callee is None:
            raise UpstreamError(f"the skill {skill_id} is not being served")
        if self._leads_back(callee):
            raise EffectRefused(f"{skill_id} calls {self._contract.skill_id}, which is a cycle")
        if (found := answering_operation(callee.contract, known)) is None:
            version = callee.contract.version
            raise UpstreamContractViolation(f"version {version} of {skill_id} has no {wanted}")
        return callee, found

    def _leads_back(self, callee: Callee) -> bool:
        """Whether the callee calls this skill. Versions from different commits can form a cycle."""
        reached = list(callee.contract.skills)
        for skill_id in reached:
            if other := self._find(skill_id):
                reached += [name for name in other.contract.skills if name not in reached]
        return self._contract.skill_id in reached

    def _checked(self, title: str, api: Api, known: Operation, reply: Reply) -> Reply:
        response = known.response_for(reply.status)
        declared = {header.name.lower() for header in response.headers} if response else set()
        headers = {name: value for name, value in reply.headers.items() if name.lower() in declared}
        validator = AnswerValidator(api, rich=self._contract.types == "rich")
        try:
            checked = validator.checked(
                known, Reply(reply.status, reply.body, headers, reply.media_type)
            )
        except Problem as problem:
            message = f"{title} no longer answers as expected: {described(api, problem)}"
            raise UpstreamContractViolation(message, reply.status) from None
        if error := status_error(title, known, reply.status, checked):
            raise error
        return checked


def answering_operation(callee: Contract, known: Operation) -> Operation | None:
    """Finds the callee's operation by its id or else by its route, since either may change."""
    operations = callee.operations.values()
    found = [one for one in operations if listed_name(one) == listed_name(known)] or [
        one for one in operations if (one.method, one.path) == (known.method, known.path)
    ]
    return found[0] if found else None


def must_not_write(title: str, known: Operation, contract: Contract, now: Operation) -> bool:
    """Whether to block the callee's writes, because the call was approved as a read."""
    if known.writes or not writes_and_destroys(contract, now)[0]:
        return False
    if now.effects is None and not now.writes:  # It only shares its skill with a new write.
        return True
    raise EffectRefused(f"{title} now writes, and this version was released to only read with it")


def _failure(title: str, problem: Problem) -> UpstreamError:
    """Converts one of skillc's own errors, whose details hold no personal data."""
    message = f"{title} answered {problem.status} {problem.code}: {problem.detail}"
    kind = {"forbidden": SkillForbidden, "timeout": SkillTimeout}.get(problem.code, UpstreamError)
    error: UpstreamError = kind(message, problem.status)
    return error
