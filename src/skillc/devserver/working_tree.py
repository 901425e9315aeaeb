"""Loads a project's skills from disk, each with its generated router."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from random import Random
from typing import Any, Self

from skillc.compiler.spec.load import load_spec
from skillc.core.contract.model import Contract
from skillc.core.diagnostics import Diagnostic, DiagnosticError, Location, printable
from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import Json
from skillc.core.project import Project
from skillc.core.wire.problems import Problem
from skillc.devserver.imports import import_from, make_importable
from skillc.devserver.tracebacks import traceback_lines, unmasked_exception
from skillc.registry.location import database_url
from skillc.registry.log import DatabaseLog, open_log
from skillc.runtime import BaseResponse
from skillc.runtime.audit.masking import mask_exception
from skillc.runtime.audit.records import CallRecord, Log
from skillc.runtime.caller import NO_CLAIMS, Caller
from skillc.runtime.effects.resources import Resources
from skillc.runtime.http.endpoint import Identify
from skillc.runtime.pipeline.guards import Guards
from skillc.runtime.pipeline.service import Service
from skillc.runtime.routing import SkillRouter, link_skills
from skillc.runtime.tracing.telemetry import exporting_spans

DEFAULT_USER = "dev"


def acting_as(user: str, claims: Mapping[str, Json] = NO_CLAIMS) -> Identify:
    """Treats every request as coming from this user, with every scope."""
    caller = Caller(user, None, claims)
    return lambda _: caller


def generated_contract(project: Project, skill_id: str) -> Contract:
    make_importable(project)
    module = import_from(project, skill_id, f"generated.{skill_id}.operations")
    contract: Contract = module.SKILL.contract
    return contract


def with_called_skills(project: Project, ids: Sequence[str]) -> list[str]:
    """Returns these skills, followed by all that they call, directly or not."""
    found = list(ids)
    for skill_id in found:
        with suppress(DiagnosticError):  # Loading the skill reports it.
            found += [
                name for name in generated_contract(project, skill_id).skills if name not in found
            ]
    return found


def use_whole_schema(project: Project, resources: Resources) -> None:
    """Lets a scratch database read the migrations that the contract leaves out."""
    if resources.contract.database and resources.contract.database.migrations:
        from skillc.effects.database.runtime.provider import database_of

        database_of(resources).project_root = project.root


def load_skill(
    project: Project,
    skill_id: str,
    *,
    mock: bool = False,
    resources: Resources | None = None,
    log: Log | None = None,
    identify: Identify | None = None,
) -> SkillRouter:
    """Returns the skill's generated router, with its own handlers or with mocks."""
    contract = generated_contract(project, skill_id)
    routes = import_from(project, skill_id, f"generated.{skill_id}.routes")
    handlers = (
        _MockHandlers(contract)
        if mock
        else import_from(project, skill_id, f"skills.{skill_id}.handlers")
    )
    resources = resources or Resources.configured(
        contract, os.environ, project.state, use_mocks=True
    )
    use_whole_schema(project, resources)
    try:
        router: SkillRouter = routes.create_router(
            handlers, identify=identify or acting_as(DEFAULT_USER), log=log, resources=resources
        )
        _ = router.service
    except SkillcError:
        raise
    except Exception as error:  # noqa: BLE001 - reported as a finding
        place = Location(project.relative(project.generated / skill_id / "routes.py"))
        message = f"create_router gives no SkillRouter: {type(error).__name__}: {error}"
        hint = "run `skillc generate`, and look at templates/routes.py.jinja if you have one"
        raise DiagnosticError(
            [Diagnostic("import", message, place, hint=hint, skill=skill_id)]
        ) from None
    return router


class WorkingTree:
    """The selected skills, with the configured log and resources."""

    def __init__(
        self,
        project: Project,
        ids: Sequence[str] | None = None,
        *,
        user: str = DEFAULT_USER,
        claims: Mapping[str, Json] = NO_CLAIMS,
        mock: bool = False,
        shows_exceptions: bool = False,
    ) -> None:
        """With `shows_exceptions`, the console gets the real messages of exceptions."""
        self._database_log = open_log(database_url(os.environ, project.state))
        self._mock = mock
        self.log = ConsoleLog(self._database_log, shows_exceptions)
        self.identify = acting_as(user, claims)
        self.routers: dict[str, SkillRouter] = {}
        self.notices: list[str] = []
        issues: list[Diagnostic] = []
        selected = project.select(ids)
        for skill_id in with_called_skills(project, selected):
            try:
                self._add(project, skill_id)
            except DiagnosticError as error:
                issues += error.diagnostics
        if issues:
            raise DiagnosticError(issues)
        link_skills(*self.routers.values())
        self._resources = [router.service.resources for router in self.routers.values()]
        # A skill that is only called gets no routes and no tools.
        self.routers = {skill_id: self.routers[skill_id] for skill_id in selected}
        self.services: dict[str, Service] = {
            k: router.service for k, router in self.routers.items()
        }

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        asyncio.get_running_loop().set_exception_handler(_report_task_error)
        async with AsyncExitStack() as stack:
            stack.enter_context(exporting_spans(os.environ))
            stack.push_async_callback(self._database_log.aclose)
            await stack.enter_async_context(self._database_log.store.sweeping())
            for resources in () if self._mock else self._resources:
                stack.push_async_callback(resources.aclose)
                await resources.prepare()
                self.notices += resources.notices
            yield self

    def _add(self, project: Project, skill_id: str) -> None:
        resources = Resources.scratch(generated_contract(project, skill_id)) if self._mock else None
        router = self.routers[skill_id] = load_skill(
            project,
            skill_id,
            mock=self._mock,
            resources=resources,
            log=self.log,
            identify=self.identify,
        )
        router.service.guards = Guards(self._database_log.store)
        try:
            spec = load_spec(project, skill_id, validate=False)
        except DiagnosticError:
            spec = None
        if spec is None or spec.contract.document != router.service.contract.document:
            self.notices.append(f"the spec of {skill_id} has changed: run `skillc generate`")


class _MockHandlers:
    """Answers each operation with the same data every time."""

    def __init__(self, contract: Contract) -> None:
        self._contract = contract

    def __getattr__(self, name: str) -> Callable[[object, object], Awaitable[BaseResponse]]:
        from skillc.core.samples import sample_reply

        async def answer(request: object, ctx: object) -> BaseResponse:
            operation, accept = self._contract.operations[name], getattr(request, "accept", None)
            reply = sample_reply(self._contract, operation, Random(name), media_type=accept)
            return BaseResponse(reply.status, reply.body, reply.headers, reply.media_type)

        return answer


class ConsoleLog:
    """Prints each call to the console as it is logged, with its values masked."""

    def __init__(self, log: DatabaseLog, shows_exceptions: bool) -> None:
        self._log, self.stored_subject_key = log, log.stored_subject_key
        self._shows_exceptions = shows_exceptions
        self._exceptions: dict[str, Json] = {}
        self._lines: list[str] = []

    def note_problem(self, record: CallRecord, problem: Problem) -> None:
        if self._shows_exceptions and (exception := unmasked_exception(record, problem)):
            self._exceptions[record.call_id] = exception

    async def write(self, record: CallRecord) -> None:
        exception = self._exceptions.pop(record.call_id, None)
        await self._log.write(record)
        if record.status is not None:
            if not self._lines:  # The calls of one commit are printed together.
                asyncio.get_running_loop().call_soon(self._print)
            self._lines += map(printable, _record_lines(record, exception))

    def _print(self) -> None:
        lines, self._lines = self._lines, []
        print("\n".join(lines), file=sys.stderr, flush=True)


def _report_task_error(loop: object, context: Mapping[str, Any]) -> None:
    """Replaces the event loop's exception handler, which would print the exception unmasked."""
    error = context.get("exception")
    lines = ["a task failed outside any call", *_exception_lines(error and mask_exception(error))]
    print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)


def _record_lines(record: CallRecord, unmasked: Json) -> list[str]:
    error = record.error or {}
    name = ".".join(filter(None, (record.skill_id, record.operation)))
    words = (record.status, error.get("code"), name, f"{record.duration_ms:.0f} ms", record.call_id)
    lines = [" ".join(map(str, filter(None, words)))]
    lines += (f"  {issue['location']}: {issue['message']}" for issue in error.get("errors", ()))
    return lines + _exception_lines(unmasked or error.get("exception"))


def _exception_lines(exception: Json) -> list[str]:
    return [f"  {line}" for line in traceback_lines(exception)] if exception else []
