"""The FastAPI router that generated `routes.py` modules fill."""

import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import TypeAlias

from fastapi import APIRouter
from fastapi.routing import APIRoute
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Match
from starlette.types import Receive, Scope, Send

from skillc.audit.records import Log
from skillc.contract.model import METHODS, Operation
from skillc.effects.resources import Resources
from skillc.runtime.binding import Skill
from skillc.runtime.calls import Call
from skillc.runtime.http import Endpoint, Identify, answer_response, raw_path
from skillc.runtime.service import Service
from skillc.wire.messages import Arguments, Reply
from skillc.wire.paths import PathTable
from skillc.wire.problems import Problem

__all__ = ["Identify", "Log", "SkillRouter", "World"]

World: TypeAlias = Resources
"""The name that generated `routes.py` modules import."""

Wrappers = Mapping[tuple[str, str], Callable[..., Awaitable[Reply]]]
"""By method and path."""

_REST = "skill_path"
_OWN_PATH = "skillc.path"
_SHORT_CUT = "skillc.short_cut"
# No spec can describe this method, so it stands in for all others that get a 405.
_OTHER_METHOD = "CONNECT"


class _AnyPath(PathConvertor):
    regex = "(?s:.*)"  # A parameter may hold a line break.


register_url_convertor("skillc_path", _AnyPath())


class _LocalService(Service):
    """Runs the handlers in this process."""

    def __init__(
        self,
        skill: Skill,
        handlers: object,
        wrappers: Wrappers | None,
        resources: Resources,
        log: Log | None,
    ) -> None:
        run = partial(skill.invoke, handlers)
        super().__init__(
            skill.contract, run, resources=resources, log=log, code_hash=_code_hash(skill)
        )
        self._skill, self._handlers, self._wrappers = skill, handlers, wrappers

    def execute(self, operation: Operation, call: Call, arguments: Arguments) -> Awaitable[Reply]:
        """A project's own wrappers take the place of the validation around its handlers."""
        if self._wrappers is None:
            return super().execute(operation, call, arguments)
        if (wrapper := self._wrappers.get((operation.method, operation.path))) is None:
            raise Problem("not_implemented")
        parts = {field.name: getattr(arguments, field.name) for field in fields(Arguments)}
        return wrapper(self._handlers, self._skill.context(call), **parts)


class SkillRouter(APIRouter):
    """Answers on the spec's paths, below whatever prefix it is included with.

    Starlette matches decoded paths in order of declaration and wants parameter names that are
    identifiers. OpenAPI differs on all three, so one route matches by the spec's own table.
    """

    def __init__(
        self,
        skill: Skill,
        handlers: object,
        wrappers: Wrappers | None = None,
        *,
        identify: Identify,
        log: Log | None = None,
        world: Resources | None = None,
    ) -> None:
        contract = skill.contract

        @asynccontextmanager
        async def lifespan(_: object) -> AsyncIterator[None]:
            try:
                yield
            finally:
                await self.service.resources.aclose()

        async def respond(request: Request) -> Response:
            return answer_response(
                *await endpoint.answer(request, request.scope[_OWN_PATH], identify)
            )

        super().__init__(lifespan=lifespan)
        world = world or Resources.configured(contract, os.environ, Path(".skillc"))
        self.service = _LocalService(skill, handlers, wrappers, world, log)
        endpoint = Endpoint(self.service)
        self.add_api_route(
            f"/{{{_REST}:skillc_path}}",
            respond,
            methods=[*map(str.upper, METHODS), _OTHER_METHOD],
            name=contract.skill_id,
            include_in_schema=False,
            route_class_override=_route_class(endpoint.paths),
        )

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        scope.pop(_SHORT_CUT, None)
        return super().matches(scope)

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Spares a second match and FastAPI's request handling, where that has nothing to do."""
        if scope["method"].lower() not in METHODS:
            await super().handle({**scope, "method": _OTHER_METHOD}, receive, send)
        elif matched := scope.pop(_SHORT_CUT, None):
            scope.update(matched)
            await (await scope["endpoint"](Request(scope, receive, send)))(scope, receive, send)
        else:
            await super().handle(scope, receive, send)


def _route_class(paths: PathTable) -> type[APIRoute]:
    class SpecRoute(APIRoute):
        def matches(self, scope: Scope) -> tuple[Match, Scope]:
            match, child = super().matches(scope)
            if match is Match.NONE:
                return match, child
            child[_OWN_PATH] = _own_path(scope, child["path_params"][_REST])
            if not paths.match(child[_OWN_PATH]):
                return Match.NONE, {}
            if match is Match.FULL and _is_included_plainly(self, scope):
                scope[_SHORT_CUT] = child
            return match, child

    return SpecRoute


def _is_included_plainly(route: APIRoute, scope: Scope) -> bool:
    """Without dependencies or a size limit. False, too, should FastAPI move these."""
    included = scope.get("fastapi", {}).get("effective_route_context")
    return (
        getattr(included, "original_route", None) is route
        and getattr(included, "dependencies", None) == []
        and getattr(included, "max_body_size", 0) is None
    )


def _own_path(scope: Scope, decoded_rest: str) -> str:
    """The path below the router's prefix, still percent-encoded."""
    prefix_segments = scope["path"].count("/") - decoded_rest.count("/")
    return "/" + raw_path(scope).split("/", prefix_segments)[-1]


def _code_hash(skill: Skill) -> str | None:
    """Only the registry row holds it, so that a handler edit changes no other generated file."""
    row = skill.folder / "migration.sql"
    found = row.is_file() and re.search(r"code_hash: ([0-9a-f]{64})", row.read_text("utf-8"))
    return found[1] if found else None
