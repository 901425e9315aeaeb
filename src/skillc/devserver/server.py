"""The development server: its routes, and running it on loopback."""

import asyncio
import signal
import socket
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import uvicorn
from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from skillc.core.errors import SkillcError
from skillc.core.project import Project
from skillc.core.wire.problems import Problem
from skillc.devserver.working_tree import WorkingTree
from skillc.gateway.mcp.http import McpEndpoint
from skillc.runtime.audit.records import Log
from skillc.runtime.http.endpoint import Identify, answer_response, identified
from skillc.runtime.http.listening import is_local, tune_garbage_collection
from skillc.runtime.http.pages import DOCS_FILES, docs_file, docs_page, spec_page
from skillc.runtime.pipeline.service import Service, refuse
from skillc.runtime.routing import SkillRouter


@dataclass(frozen=True)
class ServeOptions:
    ids: Sequence[str] | None
    user: str
    mock: bool
    claims: Mapping[str, str]


def listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port), backlog=2048)
    except OSError as error:
        raise SkillcError(f"cannot listen on port {port}: {error.strerror}; try --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def server_config(app: ASGIApp) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        # On Windows, uvicorn would take the Proactor loop, which psycopg's async API refuses.
        loop="asyncio:SelectorEventLoop" if sys.platform == "win32" else "auto",
        log_level="warning",
        access_log=False,  # URLs hold personal data.
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=5,
    )


def serve(project: Project, options: ServeOptions, listener: socket.socket) -> None:
    tree = WorkingTree(
        project,
        options.ids,
        user=options.user,
        claims=options.claims,
        mock=options.mock,
        shows_exceptions=True,
    )
    app = create_app(tree.routers.values(), log=tree.log, identify=tree.identify)
    mcp = McpEndpoint(lambda: tree.services, tree.identify, tree.log)
    app.router.routes.append(Route("/mcp", mcp))
    config = server_config(_LocalApp(app, tree))

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            mcp.close_streams()
            await super().shutdown(sockets)

    server = Server(config)

    async def run() -> None:
        async with tree.running(), mcp.lifespan():
            address = f"http://127.0.0.1:{listener.getsockname()[1]}"
            lines = [f"note: {notice}" for notice in tree.notices]
            lines += (f"{address}/skills/{skill_id}" for skill_id in tree.services)
            print(*lines, f"Docs: {address}/docs", sep="\n", file=sys.stderr, flush=True)
            tune_garbage_collection()
            await server.serve([listener])

    # uvicorn raises the signal again once it has stopped, which must not cut the clean-up short.
    signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
    with (
        suppress(KeyboardInterrupt),
        asyncio.Runner(loop_factory=config.get_loop_factory()) as runner,
    ):
        runner.run(run())


class _LocalApp:
    """Refuses a foreign Host or Origin, so that a web page cannot call in through a browser."""

    def __init__(self, app: ASGIApp, tree: WorkingTree) -> None:
        self._app, self._tree = app, tree

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "http":
            pass
        elif not is_local(scope["headers"]):
            detail = "`skillc serve` answers only to 127.0.0.1 and localhost."
            app = answer_response(await refuse(self._tree.log, Problem("forbidden", detail)))
        await app(scope, receive, send)


def create_app(
    routers: Iterable[SkillRouter], *, log: Log | None = None, identify: Identify | None = None
) -> FastAPI:
    """The app's lifespan closes each skill's resources. `log` and `identify` serve other paths."""
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    services: dict[str, Service] = {}

    async def not_found(request: Request) -> Response:
        caller = await identified(identify, request) if identify else None
        _, area, skill_id, *_ = f"{request.scope['path']}//".split("/")
        if area == "skills" and skill_id in services:
            return answer_response(await services[skill_id].refuse(Problem("not_found"), caller))
        return answer_response(await refuse(log, Problem("not_found"), caller))

    async def default(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await (await not_found(Request(scope, receive)))(scope, receive, send)
        else:
            await app.router.not_found(scope, receive, send)

    @app.api_route("/healthz", methods=["GET", "HEAD"])
    async def health() -> Response:
        return JSONResponse({"status": "ok"})

    @app.get("/docs")
    async def docs(skill: str | None = None) -> Response:
        return docs_page(services, skill)

    for path in DOCS_FILES:
        app.add_route(path, lambda request: docs_file(request.url.path))

    @app.get("/specs/{skill_id}.json")
    async def contract(skill_id: str, request: Request) -> Response:
        if skill_id not in services:
            return await not_found(request)
        return spec_page(services[skill_id].contract, request.query_params)

    @app.exception_handler(405)
    async def only_get(request: Request, error: Exception) -> Response:
        problem = Problem("method_not_allowed", headers=getattr(error, "headers", None))
        return answer_response(await refuse(log, problem))

    for router in routers:
        skill_id = router.service.contract.skill_id
        services[skill_id] = router.service
        app.include_router(router, prefix=f"/skills/{skill_id}")
    app.router.default = default
    return app
