"""The development server's routes."""

from collections.abc import Iterable

from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from skillc.audit.records import Log
from skillc.runtime.http import Identify, answer_response, identified
from skillc.runtime.pages import docs_page, spec_page
from skillc.runtime.routing import SkillRouter
from skillc.runtime.service import Service, refuse
from skillc.wire.problems import Problem


def create_app(
    routers: Iterable[SkillRouter], *, log: Log | None = None, identify: Identify | None = None
) -> FastAPI:
    """Its lifespan closes each skill's world. `log` and `identify` are for paths of no skill."""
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

    @app.get("/specs/{skill_id}.json")
    async def contract(skill_id: str, request: Request) -> Response:
        if skill_id not in services:
            return await not_found(request)
        return spec_page(services[skill_id].contract)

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
