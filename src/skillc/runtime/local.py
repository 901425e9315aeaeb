"""Runs a skill's generated wrappers and its handlers in this process."""

from collections.abc import Awaitable, Callable
from functools import partial
from types import ModuleType
from typing import TypeAlias

from skillc.core.contract.model import Operation
from skillc.core.wire.media import wrapper_arguments
from skillc.core.wire.messages import Arguments, Reply
from skillc.runtime.audit.records import Log
from skillc.runtime.effects.resources import Resources
from skillc.runtime.handlers.binding import Skill
from skillc.runtime.pipeline.calls import Call
from skillc.runtime.pipeline.service import Service

Wrapper: TypeAlias = Callable[..., Awaitable[Reply]]
"""A function of a generated `wrappers.py`."""


class LocalService(Service):
    """The pipeline, with the skill's wrappers as the step that validates and runs a handler."""

    around_wrapper: Callable[[Call, Callable[[], Awaitable[Reply]]], Awaitable[Reply]] | None = None
    """Lets a test or the simulation take control of a call's effects."""

    def __init__(
        self,
        skill: Skill,
        handlers: object,
        wrappers: ModuleType,
        resources: Resources,
        log: Log | None = None,
    ) -> None:
        super().__init__(
            skill.contract, partial(skill.invoke, handlers), resources=resources, log=log
        )
        self._skill, self._handlers, self._wrappers = skill, handlers, wrappers
        operations = skill.contract.operations.values()
        self._names = {operation: wrapper_arguments(operation) for operation in operations}

    def execute(self, operation: Operation, call: Call, arguments: Arguments) -> Awaitable[Reply]:
        wrapper = getattr(self._wrappers, operation.name)
        return self.run_wrapper(wrapper, operation, call, arguments)

    def run_wrapper(
        self, wrapper: Wrapper, operation: Operation, call: Call, arguments: Arguments
    ) -> Awaitable[Reply]:
        def run() -> Awaitable[Reply]:
            keywords = {name: getattr(arguments, name) for name in self._names[operation]}
            ctx = self._skill.context(call)
            ctx._received = keywords, arguments
            return wrapper(self._handlers, ctx, **keywords)

        return self.around_wrapper(call, run) if self.around_wrapper else run()
