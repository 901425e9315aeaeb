"""Lists the tools of the served skills, and calls them through the same pipeline as HTTP."""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeAlias
from weakref import WeakKeyDictionary

from skillc.core.contract.model import LOCATIONS
from skillc.core.jsonvalue import ABSENT, Json, MalformedJsonError, dumps, ensure_plain
from skillc.core.tools.tool import Tool, all_tools
from skillc.core.wire.messages import Arguments
from skillc.core.wire.offload import LARGE_BYTES, offload_if_slow
from skillc.core.wire.problems import Problem
from skillc.core.wire.validation import read_form, too_large
from skillc.gateway.mcp.messages import (
    PARAMETER_BYTES,
    RawCall,
    UnknownTool,
    malformed,
    max_message_bytes,
    problem_result,
    reply_result,
)
from skillc.runtime.audit.records import Log
from skillc.runtime.caller import Caller
from skillc.runtime.pipeline.calls import Answer
from skillc.runtime.pipeline.service import Service, forbidden, may_call, refuse

Services: TypeAlias = Callable[[], Mapping[str, Service]]
"""Returns the skills that are active now, by id."""


class Catalog:
    poll_seconds = 0.25

    def __init__(self, services: Services, log: Log | None) -> None:
        self._services = services
        self._log = log
        self._tools: WeakKeyDictionary[Service, dict[str, Tool]] = WeakKeyDictionary()

    @property
    def max_message_bytes(self) -> int:
        return max_message_bytes(service.contract.limits for service in self._services().values())

    async def state(self) -> object:
        """Returns a value that changes whenever the list of tools may have changed."""
        return {
            key: (service.contract.version, service.code_hash)
            for key, service in self._services().items()
        }

    async def tools(self, caller: Caller) -> list[dict[str, Json]]:
        visible = [
            tool
            for _, service in sorted(self._services().items())
            for tool in self._tools_of(service).values()
            if tool.operation.agent and may_call(caller, tool.operation)
        ]
        # Deriving the schemas of a large skill must not hold up other calls.
        return await asyncio.to_thread(lambda: [tool.definition for tool in visible])

    async def call(self, caller: Caller, name: str, raw_call: RawCall) -> dict[str, Json]:
        """To the caller, a hidden tool looks like an unknown one. The log tells them apart."""
        for service in self._services().values():
            if tool := self._tools_of(service).get(name):
                break
        else:
            await refuse(self._log, Problem("not_found", "There is no such tool."), caller)
            raise UnknownTool
        if not tool.operation.agent:
            hidden = Problem("forbidden", "This operation is never offered to a model.")
            await service.refuse(hidden, caller, tool.operation)
            raise UnknownTool

        async def read() -> Arguments:
            is_large = len(raw_call.message) > LARGE_BYTES
            arguments = await offload_if_slow(
                tool.contract, partial(_arguments, tool, raw_call), is_large
            )
            arguments.is_large = is_large
            return arguments

        answer = await service.call(tool.operation, caller, read)
        if not may_call(caller, tool.operation):
            raise UnknownTool
        if answer.reply:
            result = partial(reply_result, tool, answer.reply, answer.call_id)
            return await offload_if_slow(
                tool.contract, result, len(answer.reply.content) > LARGE_BYTES
            )
        return problem_result(tool, answer.problem or Problem("handler_failed"), answer.call_id)

    async def challenge(self, caller: Caller, name: str) -> Answer | None:
        """Refuses, and logs, a call to an offered tool whose scopes the caller lacks."""
        for service in self._services().values():
            tool = self._tools_of(service).get(name)
            if tool and tool.operation.agent and not may_call(caller, tool.operation):
                return await service.refuse(
                    forbidden(tool.operation, caller), caller, tool.operation
                )
        return None

    def _tools_of(self, service: Service) -> dict[str, Tool]:
        if service not in self._tools:
            self._tools[service] = {tool.name: tool for tool in all_tools(service.contract)}
        return self._tools[service]


def _arguments(tool: Tool, raw_call: RawCall) -> Arguments:
    """Applies the limits that the same call has over HTTP."""
    limits = tool.contract.limits
    if len(raw_call.message) > max_message_bytes([limits]):
        raise too_large(tool.contract)
    try:
        arguments = tool.inputs.arguments(raw_call.arguments(limits))
        if arguments.body is not ABSENT and not isinstance(arguments.body, bytes):
            if len(dumps(arguments.body).encode()) > limits.body_bytes:
                raise too_large(tool.contract)
            ensure_plain(arguments.body, depth=limits.depth, digits=limits.number_digits)
    except MalformedJsonError as error:
        raise malformed(error) from None
    if len(dumps([arguments.at(place) for place in LOCATIONS]).encode()) > PARAMETER_BYTES:
        raise Problem("too_large", f"The parameters may have at most {PARAMETER_BYTES} bytes.")
    arguments.form = read_form(tool.contract, tool.operation, arguments)  # For the log.
    return arguments
