"""A source of tools as a server of the official MCP SDK."""

import asyncio
import json
import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from decimal import Decimal
from importlib.metadata import version
from typing import Any, Protocol, TypeAlias

import anyio
import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp.shared.exceptions import MCPError
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from skillc.errors import SkillcError
from skillc.jsonvalue import Json, dumps
from skillc.mcp.messages import Sent, UnknownTool
from skillc.runtime.service import Caller

Context: TypeAlias = ServerRequestContext[Any, Any]

_INSTRUCTIONS = (
    "Each tool is one operation of a skill. Arguments are validated before anything runs: when a "
    "result has the code validation_failed, mend every entry of its errors and call again."
)


class Source(Protocol):
    poll_seconds: float

    async def state(self) -> object: ...
    async def tools(self, caller: Caller) -> list[dict[str, Json]]: ...
    async def call(self, caller: Caller, name: str, sent: Sent) -> dict[str, Json]: ...


class ToolServer:
    def __init__(self, source: Source, caller_of: Callable[[Context], Caller]) -> None:
        self._source = source
        self._caller_of = caller_of
        self._bus = InMemorySubscriptionBus()
        self._older_client: ServerSession | None = None
        self.subscriptions = ListenHandler(self._bus)
        self.sdk: Server[Any] = Server(
            "skillc",
            version=version("skillc"),
            instructions=_INSTRUCTIONS,
            on_list_tools=self._list,
            on_call_tool=self._call,
            on_subscriptions_listen=self.subscriptions,
            # No tool mirrors arguments in headers. Without this the SDK lists tools for each call.
            get_tool_input_schema=lambda _: None,
        )

    @asynccontextmanager
    async def announcing_changes(self) -> AsyncIterator[None]:
        watcher = asyncio.create_task(self._watch(await self._source.state()))
        try:
            yield
        finally:
            watcher.cancel()

    async def _watch(self, known: object) -> None:
        while True:
            await asyncio.sleep(self._source.poll_seconds)
            if (state := await self._source.state()) != known:
                known = state
                await self._bus.publish(ToolsListChanged())
                if self._older_client:
                    await self._older_client.send_tool_list_changed()

    async def _list(self, context: Context, _: object) -> types.ListToolsResult:
        if context.request is None and context.protocol_version in HANDSHAKE_PROTOCOL_VERSIONS:
            self._older_client = context.session  # On stdio, and it cannot subscribe.
        try:
            tools = await self._source.tools(self._caller_of(context))
        except SkillcError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None
        listing = {"tools": _in_floats(tools), "ttlMs": 0, "cacheScope": "private"}
        return types.ListToolsResult.model_validate(listing)

    async def _call(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        sent = Sent.unwrap(params.arguments)
        try:
            # As over HTTP, a call that has begun ends and is logged, even if its caller has gone.
            with anyio.CancelScope(shield=True):
                result = await self._source.call(self._caller_of(context), params.name, sent)
        except UnknownTool:
            raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {params.name[:200]}") from None
        except SkillcError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None
        return types.CallToolResult.model_validate(_in_floats(result))


def _in_floats(value: Json) -> Json:
    """The SDK would write a Decimal as a string. A result's text keeps every digit."""

    def number(text: str) -> float | int:
        near = float(text)
        return near if math.isfinite(near) else int(Decimal(text))

    return json.loads(dumps(value), parse_float=number)
