"""Gives a script or a job a skill's effects, in `async with operations.Context(...)`."""

import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from importlib import import_module
from pathlib import Path

from skillc.core.contract.model import Operation
from skillc.core.wire.messages import Arguments, Reply
from skillc.runtime.audit.records import Action
from skillc.runtime.caller import NO_CLAIMS, Caller
from skillc.runtime.effects.resources import Resources
from skillc.runtime.handlers.binding import Skill
from skillc.runtime.handlers.context import BaseContext
from skillc.runtime.local import LocalService
from skillc.runtime.pipeline.calls import Call
from skillc.runtime.pipeline.service import Service


@asynccontextmanager
async def opened(skill: Skill, ctx: BaseContext) -> AsyncIterator[None]:
    """Connects `ctx` to the effects that the environment configures, until the block ends."""
    resources = Resources(
        skill.contract, os.environ, Path(".skillc"), use_mocks=False, settings=ctx._settings
    )
    # The wrappers bring their own handlers.
    service = Service(skill.contract, partial(skill.invoke, None), resources=resources)
    service.guards = None
    caller = Caller(ctx.user_id, ctx._scopes, ctx._claims or NO_CLAIMS)

    async def run_call(
        operation: Operation, arguments: Arguments, run: Callable[[BaseContext], Awaitable[Reply]]
    ) -> Reply:
        """Each call of a wrapper has its own id, time limit and `x-effects`, as a request has."""

        def execute(_: Operation, call: Call, __: Arguments) -> Awaitable[Reply]:
            return run(skill.context(call))

        answer = await service.call_with(execute, operation, caller, arguments, ctx.read_only)
        if answer.problem:
            raise answer.problem
        assert answer.reply
        return answer.reply

    async with AsyncExitStack() as stack:
        for each in _with_called_skills(service):
            stack.push_async_callback(each.resources.aclose)
            await each.resources.prepare()
            for notice in each.resources.notices:
                logging.getLogger("skillc").warning("%s", notice)
        session = resources.session(_NoJournal(), ctx.read_only, caller=caller)
        stack.push_async_callback(session.close)
        session.call_id, session.find_skill = ctx.call_id, service.find_skill
        ctx._settings, ctx._given_effects = resources.settings, session
        ctx._run_call = run_call
        stack.callback(setattr, ctx, "_run_call", None)
        yield


def _with_called_skills(first: Service) -> list[Service]:
    """Loads the project's skills that this one calls, directly or not, and links them all."""
    by_id = {first.contract.skill_id: first}
    for service in (services := [first]):
        service.find_skill = by_id.get
        for name in sorted(service.contract.skills.keys() - by_id.keys()):
            skill = import_module(f"generated.{name}.operations").SKILL
            by_id[name] = LocalService(
                skill,
                import_module(f"skills.{name}.handlers"),
                import_module(f"generated.{name}.wrappers"),
                Resources.configured(skill.contract, os.environ, Path(".skillc")),
            )
            services.append(by_id[name])
    return services


class _NoJournal:
    """What a script does with `ctx` itself belongs to no call, so it has no record."""

    async def starting(self, action: Action) -> None:
        return None
