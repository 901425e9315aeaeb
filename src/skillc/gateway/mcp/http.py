"""/mcp as an ASGI app. It keeps no sessions, so any gateway can answer any request."""

import asyncio
import importlib
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skillc.core.errors import SkillcError, require_extra
from skillc.core.wire.problems import Problem
from skillc.gateway.mcp.catalog import Catalog, Services
from skillc.gateway.mcp.messages import called_tool, wrap
from skillc.runtime.audit.records import Log
from skillc.runtime.caller import Caller
from skillc.runtime.http.endpoint import Identify, answer_response, identified, read_limited
from skillc.runtime.pipeline.service import refuse

if TYPE_CHECKING:
    from skillc.gateway.mcp.server import ToolServer

_CALLER = "skillc.caller"
_ANY_SIZE = 2**62  # The SDK needs no limit, since the skills' own are applied before it.


class McpEndpoint:
    """The SDK takes a second to import, so it is loaded when the first client connects."""

    def __init__(
        self,
        services: Services,
        identify: Identify,
        log: Log | None = None,
        *,
        challenges: bool = False,
    ) -> None:
        """With `challenges`, a token that lacks a tool's scope gets the 403 that asks for it."""
        self._challenges = challenges
        self._catalog = Catalog(services, log)
        self._identify = identify
        self._log = log
        self._server: ToolServer | None = None
        self._transport: ASGIApp | None = None
        self._start_requested, self._start_finished = asyncio.Event(), asyncio.Event()

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[None]:
        running = asyncio.create_task(self._run())
        try:
            yield
        finally:
            running.cancel()
            await asyncio.wait([running])

    def close_streams(self) -> None:
        """Ends the subscriptions, which would keep a server that is shutting down waiting."""
        if self._server:
            self._server.subscriptions.close()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, caller = Request(scope, receive), None
        try:
            caller = await identified(self._identify, request)
            _check_origin(request)
            data = await read_limited(request, limit := self._catalog.max_message_bytes)
            if data is None:
                raise Problem("too_large", f"A message may have at most {limit} bytes.")
            transport = await self._loaded()
        except Problem as problem:
            await answer_response(await refuse(self._log, problem, caller))(scope, receive, send)
            return
        message = wrap(data)
        if message is None and request.method == "POST":
            await refuse(self._log, Problem("malformed_request"), caller)  # The SDK responds.
        elif message and self._challenges and not caller.key_id:
            name = called_tool(message)
            if name and (refusal := await self._catalog.challenge(caller, name)):
                await answer_response(refusal)(scope, receive, send)
                return
        unread = [{"type": "http.request", "body": message or data}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await transport({**scope, _CALLER: caller}, replay, send)

    async def _loaded(self) -> ASGIApp:
        if not self._start_finished.is_set():
            try:
                require_extra("mcp", "mcp")
            except SkillcError as error:
                raise Problem("not_found", f"This server has no /mcp: {error}.") from None
            self._start_requested.set()
            await self._start_finished.wait()
        if self._transport is None:
            raise Problem("unavailable", "The MCP server is not running.")
        return self._transport

    async def _run(self) -> None:
        try:
            await self._start_requested.wait()
            await asyncio.to_thread(importlib.import_module, "skillc.gateway.mcp.server")
            await self._serve()
        except Exception:
            logging.getLogger("skillc").exception("/mcp has stopped")
        finally:
            self._transport = None
            self._start_finished.set()

    async def _serve(self) -> None:
        from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

        from skillc.gateway.mcp.server import ToolServer

        self._server = ToolServer(self._catalog, lambda context: _caller(context.request))
        manager = StreamableHTTPSessionManager(
            self._server.sdk, json_response=True, stateless=True, max_request_body_size=_ANY_SIZE
        )
        async with manager.run(), self._server.announcing_changes():
            self._transport = manager.handle_request
            self._start_finished.set()
            await asyncio.Future()


def _caller(request: Request | None) -> Caller:
    assert request is not None
    caller: Caller = request.scope[_CALLER]
    return caller


def _check_origin(request: Request) -> None:
    """Refuses other origins, so that a web page cannot call in through a user's browser."""
    origin = request.headers.get("origin")
    if origin and origin.partition("://")[2].lower() != request.headers.get("host", "").lower():
        raise Problem("forbidden", "Requests from another origin are refused.")
