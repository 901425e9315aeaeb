"""Offers tools through the official MCP SDK, and serves them on standard input and output."""

import asyncio
import json
import math
import os
import sys
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import CancelledError
from contextlib import asynccontextmanager, suppress
from decimal import Decimal
from typing import Any, Protocol, TypeAlias, cast

import anyio
import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.session import ServerSession
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp.shared.exceptions import MCPError
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from skillc import __version__
from skillc.core.contract.model import Limits
from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import Json, MalformedJsonError, dumps
from skillc.gateway.mcp.client import GatewayClient, GatewayError
from skillc.gateway.mcp.messages import RawCall, UnknownTool, error_result, malformed, wrap
from skillc.runtime.caller import Caller
from skillc.runtime.tracing.context import traced

Context: TypeAlias = ServerRequestContext[Any, Any]

_INSTRUCTIONS = (
    "Each tool is one operation of a skill. Arguments are validated before anything runs: when a "
    "result has the code validation_failed, fix each entry in its errors and call again."
)


class ToolSource(Protocol):
    poll_seconds: float

    async def state(self) -> object: ...
    async def tools(self, caller: Caller) -> list[dict[str, Json]]: ...
    async def call(self, caller: Caller, name: str, raw_call: RawCall) -> dict[str, Json]: ...


class ToolServer:
    def __init__(self, source: ToolSource, caller_of: Callable[[Context], Caller]) -> None:
        self._source = source
        self._caller_of = caller_of
        self._bus = InMemorySubscriptionBus()
        self._older_client: ServerSession | None = None
        self.subscriptions = ListenHandler(self._bus)
        self.sdk: Server[Any] = Server(
            "skillc",
            version=__version__,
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

    async def _list(
        self, context: Context, params: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        """Lists every tool in one reply, since some clients never ask for a second page."""
        if params and params.cursor:
            raise MCPError(types.INVALID_PARAMS, "Unknown cursor: list the tools from the start.")
        if context.request is None and context.protocol_version in HANDSHAKE_PROTOCOL_VERSIONS:
            self._older_client = context.session  # It is on stdio and cannot subscribe.
        try:
            tools = await self._source.tools(self._caller_of(context))
        except SkillcError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None
        listing = {"tools": _in_floats(tools), "ttlMs": 0, "cacheScope": "private"}
        return types.ListToolsResult.model_validate(listing)

    async def _call(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        raw_call = RawCall.unwrap(params.arguments)
        # The message's own context wins over that of the HTTP request that carries it.
        caller = traced(self._caller_of(context), (params.meta or {}).get("traceparent"))
        try:
            # As over HTTP, a started call finishes and is logged even if its caller is gone.
            with anyio.CancelScope(shield=True):
                result = await self._source.call(caller, params.name, raw_call)
        except UnknownTool:
            raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {params.name[:200]}") from None
        except SkillcError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None
        return types.CallToolResult.model_validate(_in_floats(result))


def _in_floats(value: Json) -> Json:
    """Converts Decimals, which the SDK would write as strings. A result's text keeps all digits."""

    def number(text: str) -> float | int:
        near = float(text)
        return near if math.isfinite(near) else int(Decimal(text))

    return json.loads(dumps(value), parse_float=number)


_MAX_LINE_BYTES = 64 * 1024 * 1024
_LAST_ANSWERS_SECONDS = 60


class Stdio:
    """Takes over the standard streams permanently. Create it before any handler is imported.

    From then on, whatever is printed goes to standard error, and standard input is empty.
    """

    def __init__(self) -> None:
        self._input = os.fdopen(os.dup(0), "rb", closefd=False)
        self._output = os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n", closefd=False)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self._unanswered: set[str | int] = set()

    async def serve(self, source: ToolSource, caller: Caller) -> None:
        """Serves until the client closes standard input."""
        server = ToolServer(source, lambda _: caller)
        options = server.sdk.create_initialization_options(NotificationOptions(tools_changed=True))
        # The SDK only iterates over its input, and writes and flushes its output.
        files = cast(Any, (self._lines(server), self))
        async with server.announcing_changes(), stdio_server(*files) as (incoming, outgoing):
            await server.sdk.run(incoming, outgoing, options)

    async def write(self, line: str) -> None:
        await asyncio.to_thread(print, line, end="", file=self._output, flush=True)
        match json.loads(line):
            case {"id": answered}:
                self._unanswered.discard(answered)

    async def flush(self) -> None:
        """Does nothing, since `write` already flushes."""

    async def _lines(self, server: ToolServer) -> AsyncIterator[str]:
        loop, lines = asyncio.get_running_loop(), asyncio.Queue[bytes](1)

        def read() -> None:
            with suppress(RuntimeError, CancelledError):  # The loop has closed.
                while True:
                    line = self._read_line()
                    asyncio.run_coroutine_threadsafe(lines.put(line), loop).result()
                    if not line:
                        return

        # It is a daemon, so that a blocked read does not keep an interrupted process alive.
        threading.Thread(target=read, daemon=True).start()
        while line := await lines.get():
            if (message := wrap(line)) is not None:
                self._track_request(json.loads(message))
            yield (message or line).decode(errors="replace")
        # The SDK drops every answer once its input ends, although the calls still run.
        server.subscriptions.close()
        deadline = loop.time() + _LAST_ANSWERS_SECONDS
        while self._unanswered and loop.time() < deadline:
            await asyncio.sleep(0.02)

    def _track_request(self, message: Json) -> None:
        match message:
            case {"jsonrpc": "2.0", "method": str(), "id": str() | int() as request}:
                self._unanswered.add(request)
            case {
                "method": "notifications/cancelled",
                "params": {"requestId": str() | int() as old},
            }:
                self._unanswered.discard(old)

    def _read_line(self) -> bytes:
        """Truncates an overlong line, which makes it invalid, so that the SDK refuses it."""
        line = rest = self._input.readline(_MAX_LINE_BYTES)
        while len(rest) == _MAX_LINE_BYTES and not rest.endswith(b"\n"):
            line, rest = line[:1000], self._input.readline(_MAX_LINE_BYTES)
        return line


class Relay:
    """Forwards to a gateway, which identifies the caller by the token and validates each call."""

    poll_seconds = 2.0

    def __init__(self, client: GatewayClient) -> None:
        self._client = client
        self._listed = client.tools()  # A wrong address or token fails at once.

    async def state(self) -> object:
        with suppress(GatewayError):  # The next request will report it.
            self._listed = await asyncio.to_thread(self._client.tools)
        return self._listed

    async def tools(self, caller: Caller) -> list[dict[str, Json]]:
        return await asyncio.to_thread(self._client.tools)

    async def call(self, caller: Caller, name: str, raw_call: RawCall) -> dict[str, Json]:
        try:
            arguments = raw_call.arguments(Limits(depth=400, number_digits=4000))
        except MalformedJsonError as error:
            return error_result(malformed(error).document(""))
        return await asyncio.to_thread(self._client.call, name, arguments, caller.traceparent)
