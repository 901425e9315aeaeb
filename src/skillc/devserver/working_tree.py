"""A project's skills as they are on disk, each behind its generated router."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from random import Random
from typing import Self

from skillc.audit.records import Log
from skillc.contract.model import Contract
from skillc.devserver.console import ConsoleLog, report_stray_error
from skillc.devserver.imports import import_from, make_importable
from skillc.diagnostics import Diagnostic, DiagnosticError, Location
from skillc.effects.resources import Resources
from skillc.project import Project
from skillc.registry.location import database_url
from skillc.registry.log import open_log
from skillc.runtime import BaseResponse
from skillc.runtime.http import Identify
from skillc.runtime.routing import SkillRouter
from skillc.runtime.service import Caller, Service
from skillc.spec.code_hash import code_hash
from skillc.spec.load import load_spec

DEFAULT_USER = "dev"


def acting_as(user: str) -> Identify:
    """Takes every request for this user's, with every scope."""
    caller = Caller(user, None)
    return lambda _: caller


def generated_contract(project: Project, skill_id: str) -> Contract:
    make_importable(project)
    module = import_from(project, skill_id, f"generated.{skill_id}.operations")
    contract: Contract = module.SKILL.contract
    return contract


def load_skill(
    project: Project,
    skill_id: str,
    *,
    mock: bool = False,
    resources: Resources | None = None,
    log: Log | None = None,
    identify: Identify | None = None,
) -> SkillRouter:
    """The generated router over the handlers, or over mocks. Its `service` is the pipeline."""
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
    try:
        router: SkillRouter = routes.create_router(
            handlers, identify=identify or acting_as(DEFAULT_USER), log=log, world=resources
        )
        _ = router.service
    except Exception as error:  # noqa: BLE001 - reported as a finding
        place = Location(project.relative(project.generated / skill_id / "routes.py"))
        message = f"create_router gives no SkillRouter: {type(error).__name__}: {error}"
        hint = "run `skillc generate`, and look at templates/routes.py.jinja if you have one"
        raise DiagnosticError(
            [Diagnostic("import", message, place, hint=hint, skill=skill_id)]
        ) from None
    return router


class WorkingTree:
    """Every skill, with the configured log and world."""

    def __init__(
        self,
        project: Project,
        ids: Sequence[str] | None = None,
        *,
        user: str = DEFAULT_USER,
        mock: bool = False,
    ) -> None:
        self._store = open_log(database_url(os.environ, project.state))
        self._mock = mock
        self.log = ConsoleLog(self._store)
        self.identify = acting_as(user)
        self.routers: dict[str, SkillRouter] = {}
        self.notices: list[str] = []
        issues: list[Diagnostic] = []
        for skill_id in project.select(ids):
            try:
                self._add(project, skill_id)
            except DiagnosticError as error:
                issues += error.diagnostics
        if issues:
            raise DiagnosticError(issues)
        self.services: dict[str, Service] = {k: each.service for k, each in self.routers.items()}

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        asyncio.get_running_loop().set_exception_handler(report_stray_error)
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._store.aclose)
            for service in () if self._mock else self.services.values():
                stack.push_async_callback(service.resources.aclose)
                await service.resources.prepare()
                self.notices += service.resources.notices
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
        try:
            spec = load_spec(project, skill_id, validate=False)
        except DiagnosticError:
            spec = None
        if spec is None or spec.contract.document != router.service.contract.document:
            self.notices.append(f"the spec of {skill_id} has changed: run `skillc generate`")
        else:
            # The generated row is out of date after any handler edit.
            router.service.code_hash = code_hash(project, spec)


class _MockHandlers:
    """Answers each operation with the same data every time."""

    def __init__(self, contract: Contract) -> None:
        self._contract = contract

    def __getattr__(self, name: str) -> Callable[[object, object], Awaitable[BaseResponse]]:
        from skillc.samples import sample_reply

        async def answer(request: object, ctx: object) -> BaseResponse:
            reply = sample_reply(self._contract, self._contract.operations[name], Random(name))
            return BaseResponse(reply.status, reply.body, reply.headers, reply.media_type)

        return answer
