"""The one pipeline: authorise, validate, run, validate, log.

Routes, the gateway and MCP differ only in how a call arrives and in where its handler runs.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any

from skillc.core.contract.model import Contract, Operation
from skillc.core.errors import SkillcError
from skillc.core.wire.messages import Arguments, Reply
from skillc.core.wire.problems import Problem, missing_scopes
from skillc.core.wire.validation import run_validated
from skillc.runtime.audit.masking import mask_arguments, mask_exception, mask_issues, mask_reply
from skillc.runtime.audit.records import Action, CallRecord, Log
from skillc.runtime.caller import ANONYMOUS, Caller
from skillc.runtime.effects.resources import Resources
from skillc.runtime.pipeline.batching import next_step
from skillc.runtime.pipeline.calls import Answer, Call, Run, as_problem, new_call_id
from skillc.runtime.pipeline.deadline import DeadlineExceededError, within
from skillc.runtime.pipeline.guards import Guards
from skillc.runtime.pipeline.links import Linker, LinkingEffects
from skillc.runtime.pipeline.tasks import ABANDONED_TASK, noting_abandoned_tasks
from skillc.runtime.tracing.context import CallTrace

_console = logging.getLogger("skillc")
_CANCELLED_STATUS = 499


def may_call(caller: Caller, operation: Operation) -> bool:
    if caller.scopes is None:
        return True
    for needed in operation.scopes:  # noqa: SIM110 - a generator costs twice as much
        if needed and needed.issubset(caller.scopes):
            return True
    return False


async def refuse(log: Log | None, problem: Problem, caller: Caller | None = None) -> Answer:
    """Logs and answers a call that did not reach a skill."""
    return await _Recording(log, caller).finish(None, problem)


class Service:
    """Runs the calls of one version of one skill through the pipeline."""

    def __init__(
        self,
        contract: Contract,
        run: Run,
        *,
        resources: Resources,
        log: Log | None = None,
        code_hash: str | None = None,
    ) -> None:
        self.contract = contract
        self.resources = resources
        self.log = log
        self.code_hash = code_hash
        self.guards: Guards | None = Guards.for_log(log)
        self.find_skill: Callable[[str], Service | None] = lambda _: None
        """Gives the service of a skill that this one calls."""
        self._run = run
        self._linker = Linker.for_service(contract, log)
        self._cleanups: set[asyncio.Task[Answer]] = set()

    def call(
        self,
        operation: Operation,
        caller: Caller,
        arguments: Arguments | Callable[[], Awaitable[Arguments]],
        read_only: bool = False,
    ) -> Coroutine[Any, Any, Answer]:
        """`arguments` may be a function, so that nothing is read for a caller without access."""
        return self.call_with(self.execute, operation, caller, arguments, read_only)

    async def call_with(
        self,
        execute: Run,
        operation: Operation,
        caller: Caller,
        arguments: Arguments | Callable[[], Awaitable[Arguments]],
        read_only: bool = False,
    ) -> Answer:
        """As `call`, with `execute` as the step that validates and runs the handler."""
        recording = self._recording(caller, operation, read_only)
        record, reply, problem = recording.record, None, None
        try:
            if not may_call(caller, operation):
                raise forbidden(operation, caller)
            if (caller.rate_limit or operation.rate_limit) and self.guards:
                await self.guards.admit(operation, caller, record)
            if not isinstance(arguments, Arguments):
                arguments = await arguments()
                await next_step()
            if self.log:
                record.input = mask_arguments(operation, arguments)
                if self._linker:
                    self._linker.request(record, operation, arguments)
                await next_step()
            if operation.idempotency_key and self.guards:
                run = partial(self._attempt, execute, operation, caller, recording, arguments)
                reply = await self.guards.run_once(
                    self.contract, operation, caller, arguments, recording, run
                )
            else:
                reply = await self._attempt(execute, operation, caller, recording, arguments)
            if self.log:
                await next_step()
        except (Exception, asyncio.CancelledError) as error:
            if (problem := _problem_for(error)) is None:
                self._record_cancelled(recording)
                raise
        if not (self.log or problem or recording.trace):
            return Answer(record.call_id, reply, None, record.actions, recording.may_have_written)
        if self.log and reply:
            record.output = mask_reply(operation, reply)
            if self._linker:
                self._linker.reply(record, operation, reply)
        if self.log and problem and problem.issues:
            record.error = {"errors": mask_issues(self.contract, problem.issues)}
        return await recording.finish(reply, problem)

    async def refuse(
        self,
        problem: Problem,
        caller: Caller | None = None,
        operation: Operation | None = None,
        read_only: bool = False,
    ) -> Answer:
        """Answers, and logs, a call that is refused before it can run."""
        return await self._recording(caller, operation, read_only).finish(None, problem)

    def execute(self, operation: Operation, call: Call, arguments: Arguments) -> Awaitable[Reply]:
        return run_validated(
            self.contract, operation, arguments, partial(self._run, operation, call)
        )

    def _recording(
        self, caller: Caller | None, operation: Operation | None, read_only: bool
    ) -> "_Recording":
        recording = _Recording(self.log, caller)
        record = recording.record
        record.skill_id, record.version = self.contract.skill_id, self.contract.version
        record.code_hash, record.read_only = self.code_hash, read_only
        record.operation = operation.name if operation else None
        return recording

    async def _attempt(
        self,
        execute: Run,
        operation: Operation,
        caller: Caller,
        recording: "_Recording",
        arguments: Arguments,
    ) -> Reply:
        record = recording.record
        settings = self.resources.settings
        session = self.resources.session(recording, record.read_only, operation, caller)
        session.before_write = recording.before_write
        call = Call(
            record.call_id,
            caller.user_id,
            record.read_only,
            settings,
            LinkingEffects(self._linker, record, session) if self._linker else session,
            caller.scopes,
            caller.claims,
        )
        timeout = operation.timeout
        if caller.parent:
            call.is_nested = True
            session.allows_writes = caller.parent.allows_writes
            timeout = min(timeout, round(caller.parent.deadline - time.monotonic(), 3))
            if timeout <= 0:
                raise Problem("timeout", "The calling skill had no time left.")
        session.call_id, session.find_skill = record.call_id, self.find_skill
        session.deadline = time.monotonic() + timeout
        try:
            with noting_abandoned_tasks(call.abandoned_tasks):
                reply = await within(timeout, execute(operation, call, arguments))
        except DeadlineExceededError:
            raise Problem("timeout", f"The call took more than {timeout:g} s.") from None
        except Exception:
            if not session.refusal:
                raise
        finally:
            for place in call.abandoned_tasks:
                recording.abandoned(place)
            await session.close()
            recording.may_have_written = session.may_have_written
        if session.refusal:
            raise session.refusal
        reply.used_claims |= session.used_claims
        return reply

    def _record_cancelled(self, recording: "_Recording") -> None:
        """Logs the call from a new task, since a cancelled task must not wait for the log."""
        task = asyncio.create_task(recording.finish(None, None))
        self._cleanups.add(task)
        task.add_done_callback(self._cleanups.discard)


class _Recording:
    """Fills in one call's record, and writes it to the log."""

    before_write: Callable[[], Awaitable[None]] | None = None
    may_have_written = False
    trace: CallTrace | None = None

    def __init__(self, log: Log | None, caller: Caller | None) -> None:
        caller = caller or ANONYMOUS
        record = self.record = CallRecord(new_call_id(), time.time(), caller.user_id or None)
        record.key_id, record.client_id = caller.key_id, caller.client_id
        if caller.parent:
            record.parent_call_id = caller.parent.call_id
        if caller.traceparent or CallTrace.with_spans:
            self.trace = (CallTrace.with_spans or CallTrace)(record, caller.traceparent)
        self._log = log
        self._started = time.perf_counter()
        self._log_failure: Problem | None = None

    async def starting(self, action: Action) -> str | None:
        self.record.actions.append(action)
        try:
            if action.writes and not action.simulated:
                await self._write()
                if self._log_failure:
                    raise self._log_failure
            elif action.kind == "transaction" and action.name == "begin":
                await self._reserve_log()
        except Problem:
            action.outcome = "not_sent"
            raise
        finally:
            action.start_ms = round((time.perf_counter() - self._started) * 1000, 3)
            traceparent = self.trace.starting(action) if self.trace else None
        return traceparent

    def abandoned(self, place: str) -> None:
        action = Action(ABANDONED_TASK, place, False, outcome="abandoned", duration_ms=0)
        action.start_ms = round((time.perf_counter() - self._started) * 1000, 3)
        self.record.actions.append(action)

    async def finish(self, reply: Reply | None, problem: Problem | None) -> Answer:
        record = self.record
        problem = self._log_failure or problem
        record.duration_ms = round((time.perf_counter() - self._started) * 1000, 3)
        record.status = problem.status if problem else reply.status if reply else _CANCELLED_STATUS
        if problem:
            self._describe(problem)
        if self.trace:
            self.trace.finish()
        await self._write()
        problem = self._log_failure or problem
        if problem and self.may_have_written:
            problem.note_write()
        reply = None if problem else reply
        return Answer(record.call_id, reply, problem, record.actions, self.may_have_written)

    def _describe(self, problem: Problem) -> None:
        record = self.record
        record.error = {"code": problem.code, "detail": problem.detail, **(record.error or {})}
        if problem.__cause__ and problem.status >= 500:
            record.error["exception"] = mask_exception(problem.__cause__)
        record.error |= problem.evidence
        if self._log is None and problem.status == 500:
            _console.error("call %s failed: %s", record.call_id, record.error)
        if note := getattr(self._log, "note_problem", None):  # Only a log for development has it.
            note(record, problem)

    async def _reserve_log(self) -> None:
        """Reserves the log before a transaction begins, so that the two cannot deadlock."""
        try:
            if reserve := getattr(self._log, "reserve", None):
                await reserve(self.record.call_id)
        except SkillcError as error:
            _console.error("call %s: the log failed: %s", self.record.call_id, error)
            self._log_failure = Problem("unavailable", "The log cannot be written.")
            raise self._log_failure from None

    async def _write(self) -> None:
        if self._log is None:
            return
        try:
            await self._log.write(self.record)
        except Exception as error:  # noqa: BLE001 - no call goes on without its record
            cause = error if isinstance(error, SkillcError) else type(error).__name__
            _console.error("call %s: the log failed: %s", self.record.call_id, cause)
            self._log_failure = Problem("unavailable", "The log cannot be written.")


def _problem_for(error: BaseException) -> Problem | None:
    """Returns the Problem for an error, or None if the call's own task was cancelled."""
    task = asyncio.current_task() if isinstance(error, asyncio.CancelledError) else None
    if task and task.cancelling():
        return None
    return error if isinstance(error, Problem) else as_problem(error)


def forbidden(operation: Operation, caller: Caller) -> Problem:
    needed = " or ".join(" and ".join(sorted(scopes)) for scopes in operation.scopes)
    held = caller.scopes or ()
    nearest = min(operation.scopes, key=lambda scopes: len(scopes.difference(held)), default=())
    return missing_scopes(nearest, f"This operation needs the scopes {needed}.")
