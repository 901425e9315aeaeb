"""MCP over standard input and output, for desktop clients."""

import asyncio
import json
import os
import sys
import threading
from collections.abc import AsyncIterator
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any, cast

from mcp.server.lowlevel import NotificationOptions
from mcp.server.stdio import stdio_server

from skillc.contract.model import Limits
from skillc.jsonvalue import Json, MalformedJsonError, dumps
from skillc.mcp.client import GatewayError, Remote
from skillc.mcp.messages import Sent, malformed, wrap
from skillc.mcp.results import error_result
from skillc.mcp.server import Source, ToolServer
from skillc.runtime.service import Caller

_MAX_LINE_BYTES = 64 * 1024 * 1024
_LAST_ANSWERS_SECONDS = 60


class Stdio:
    """Takes the standard streams for good. Make it before any handler is imported.

    From then on, whatever is printed goes to standard error, and standard input is empty.
    """

    def __init__(self) -> None:
        self._input = os.fdopen(os.dup(0), "rb", closefd=False)
        self._output = os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n", closefd=False)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self._unanswered: set[str | int] = set()

    async def serve(self, source: Source, caller: Caller) -> None:
        """Until the client closes its side."""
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
        """`write` has."""

    async def _lines(self, server: ToolServer) -> AsyncIterator[str]:
        loop, lines = asyncio.get_running_loop(), asyncio.Queue[bytes](1)

        def read() -> None:
            with suppress(RuntimeError, CancelledError):  # The loop has closed.
                while True:
                    line = self._read_line()
                    asyncio.run_coroutine_threadsafe(lines.put(line), loop).result()
                    if not line:
                        return

        # A daemon, so that a blocked read does not keep an interrupted process alive.
        threading.Thread(target=read, daemon=True).start()
        while line := await lines.get():
            if (message := wrap(line)) is not None:
                self._note(json.loads(message))
            yield (message or line).decode(errors="replace")
        # The SDK drops every answer once its input ends, although the calls still run.
        server.subscriptions.close()
        deadline = loop.time() + _LAST_ANSWERS_SECONDS
        while self._unanswered and loop.time() < deadline:
            await asyncio.sleep(0.02)

    def _note(self, message: Json) -> None:
        match message:
            case {"jsonrpc": "2.0", "method": str(), "id": str() | int() as request}:
                self._unanswered.add(request)
            case {
                "method": "notifications/cancelled",
                "params": {"requestId": str() | int() as old},
            }:
                self._unanswered.discard(old)

    def _read_line(self) -> bytes:
        """What is cut off an overlong line leaves it invalid, so the SDK refuses it."""
        line = rest = self._input.readline(_MAX_LINE_BYTES)
        while len(rest) == _MAX_LINE_BYTES and not rest.endswith(b"\n"):
            line, rest = line[:1000], self._input.readline(_MAX_LINE_BYTES)
        return line


class Relay:
    """A gateway's tools. The gateway knows the caller by the token, and judges every call."""

    poll_seconds = 2.0

    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._listed = remote.tools()  # A wrong address or token shows at once.

    async def state(self) -> object:
        with suppress(GatewayError):  # The next request will report it.
            self._listed = await asyncio.to_thread(self._remote.tools)
        return self._listed

    async def tools(self, caller: Caller) -> list[dict[str, Json]]:
        return await asyncio.to_thread(self._remote.tools)

    async def call(self, caller: Caller, name: str, sent: Sent) -> dict[str, Json]:
        try:
            arguments = dumps(sent.arguments(Limits(depth=400, number_digits=4000)))
        except MalformedJsonError as error:
            return error_result(malformed(error).document(""))
        return await asyncio.to_thread(self._remote.call, name, arguments)
