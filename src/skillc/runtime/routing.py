"""The FastAPI router that generated `routes.py` modules fill."""

import os
import re
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Coroutine,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, cast
from urllib.parse import unquote

from fastapi import APIRouter, params
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from fastapi.security import APIKeyQuery
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Match
from starlette.types import ASGIApp, Receive, Scope, Send

from skillc.core.contract.model import LOCATIONS, Contract, Operation
from skillc.core.diagnostics import suggestion
from skillc.core.names import deduplicate
from skillc.core.wire.messages import Arguments, Reply
from skillc.core.wire.paths import PLACEHOLDER, PathItem, PathTable
from skillc.core.wire.problems import Problem
from skillc.runtime.audit.records import Log
from skillc.runtime.effects.resources import Resources
from skillc.runtime.handlers.binding import Skill
from skillc.runtime.http.api_docs import OperationDocs
from skillc.runtime.http.endpoint import (
    APP_QUERY_NAMES,
    Endpoint,
    Identify,
    answer_response,
    raw_path,
)
from skillc.runtime.pipeline.batching import next_step
from skillc.runtime.pipeline.calls import Call, Run
from skillc.runtime.pipeline.service import Service

__all__ = ["Dependencies", "Identify", "Log", "Route", "SkillRouter", "World", "link_skills"]

World: TypeAlias = Resources
"""The name that generated `routes.py` modules import."""

Dependencies: TypeAlias = Mapping[str, Sequence[params.Depends]]
"""By the name of an operation's handler."""

Wrapper: TypeAlias = Callable[..., Awaitable[Reply]]
Wrappers: TypeAlias = Mapping[tuple[str, str], Wrapper]
"""By method and path."""

_OWN_PATH = "skillc.path"
_METHOD = "skillc.method"
_DIRECT_ANSWER = "skillc.direct_answer"


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    name: str = field(kw_only=True)
    wrapper: Wrapper | None = field(default=None, kw_only=True)
    """Takes the place of the validation around the handler."""


class _LocalService(Service):
    """Runs the handlers in this process."""

    def __init__(
        self,
        skill: Skill,
        handlers: object,
        routes: Mapping[Operation, Route],
        resources: Resources,
        log: Log | None,
    ) -> None:
        run = partial(skill.invoke, handlers)
        super().__init__(
            skill.contract, run, resources=resources, log=log, code_hash=_code_hash(skill)
        )
        self._skill, self._handlers, self._routes = skill, handlers, routes

    def execute(self, operation: Operation, call: Call, arguments: Arguments) -> Awaitable[Reply]:
        if (wrapper := self._routes[operation].wrapper) is None:
            return super().execute(operation, call, arguments)
        parts = {name: getattr(arguments, name) for name in ("body", *LOCATIONS, "media_type")}
        if arguments.accept:
            parts["headers"] = arguments.headers | {"Accept": arguments.accept}
        return wrapper(self._handlers, self._skill.context(call), **parts)


class SkillRouter(APIRouter):
    """One route for each operation, below whatever prefix the router is included with.

    An operation that is missing from `routes` or `wrappers`, where they are given, answers 501.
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
        routes: Sequence[Route] | None = None,
        dependencies: Dependencies | None = None,
    ) -> None:
        @asynccontextmanager
        async def lifespan(_: object) -> AsyncIterator[None]:
            try:
                yield
            finally:
                await self.service.resources.aclose()

        super().__init__(lifespan=lifespan)
        contract, dependencies = skill.contract, dependencies or {}
        listed = _every_route(contract, routes, wrappers)
        names = [route.name for route in listed.values()]
        for name in dependencies.keys() - names:
            raise ValueError(f"dependencies: there is no route {name!r}; {suggestion(name, names)}")
        world = world or Resources.configured(contract, os.environ, Path(".skillc"))
        self.service: Service = _LocalService(skill, handlers, listed, world, log)
        self._endpoint, self._identify = Endpoint(self.service), identify
        self._routes: dict[Operation, _OperationRoute] = {}
        paths = self._endpoint.paths
        items = {found: item for item in paths.items for found, _ in item.operations.values()}
        for operation in filter(items.__contains__, listed):
            name = listed[operation].name
            route = self._routes[operation] = self._add(name, operation, dependencies.get(name))
            route.paths, route.item = paths, items[operation]
        for item in paths.items:
            # A 405 belongs to no operation, so it should not wait for one's dependencies.
            siblings = (self._routes[operation] for operation, _ in item.operations.values())
            min(siblings, key=lambda route: bool(route.dependencies)).refuses_other_methods = True

    def run_handlers_with(self, run: Run) -> None:
        """Has the handlers run elsewhere, as in a sandbox."""
        old = self.service
        new = Service(
            old.contract, run, resources=old.resources, log=old.log, code_hash=old.code_hash
        )
        new.guards, new.find_skill = old.guards, old.find_skill
        self.service = self._endpoint.service = new

    def _add(
        self, name: str, operation: Operation, dependencies: Sequence[params.Depends] | None
    ) -> "_OperationRoute":
        async def endpoint(skillc_request: Request, **_: str) -> Response:
            path = skillc_request.scope[_OWN_PATH]
            return answer_response(
                *await self._endpoint.answer(skillc_request, path, self._identify)
            )

        # Starlette wants the names of path parameters to be ASCII identifiers.
        names = deduplicate(
            {
                name: re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)
                for name in PLACEHOLDER.findall(operation.path)
            }
        )
        docs = OperationDocs(self.service.contract, operation)
        vars(endpoint)["__signature__"] = docs.signature(names)
        self.add_api_route(
            PLACEHOLDER.sub(lambda found: f"{{{names[found[1]]}}}", operation.path),
            endpoint,
            methods=[operation.method],
            name=name,
            dependencies=dependencies,
            route_class_override=_OperationRoute,
            **docs.options(),
        )
        route = cast(_OperationRoute, self.routes[-1])
        route.method = operation.method
        route.parameter_names = [names[name] for name in PLACEHOLDER.findall(operation.path)]
        return route

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        """Finds the route in one look-up, where FastAPI would try each of them twice."""
        if found := self.direct_answer(scope, _path_if_included_plainly(self, scope)):
            scope[_DIRECT_ANSWER] = found
            return Match.FULL, {}
        scope.pop(_DIRECT_ANSWER, None)
        return super().matches(scope)

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (scope.pop(_DIRECT_ANSWER, None) or super().handle)(scope, receive, send)

    def direct_answer(self, scope: Scope, path: str | None) -> ASGIApp | None:
        """Skips FastAPI's request handling, for an operation where that has nothing to do."""
        found = path and self._endpoint.paths.match(path)
        if found and (listed := found[0].operations.get(scope["method"])):
            route = self._routes[listed[0]]
            return None if route.dependencies else partial(self._answer, route, listed, found[1])
        return None

    async def _answer(
        self,
        route: "_OperationRoute",
        listed: tuple[Operation, list[str]],
        values: list[str],
        scope: Scope,
        receive: Receive,
        send: Send,
    ) -> None:
        found = listed[0], dict(zip(listed[1], values, strict=True))
        scope["route"], scope["endpoint"] = route, route.endpoint
        scope["path_params"] = scope.get("path_params", {}) | route.path_params(values)
        answer = await self._endpoint.answer(Request(scope, receive, send), found, self._identify)
        await next_step()
        await answer_response(*answer)(scope, receive, send)


def link_skills(*routers: SkillRouter) -> None:
    """Lets the handlers of these routers call each other through `ctx.skills`."""
    by_id = {router.service.contract.skill_id: router for router in routers}
    for skill_id, router in by_id.items():
        for name in router.service.contract.skills.keys() - by_id.keys():
            raise ValueError(f"link_skills: {skill_id} calls {name}, whose router is not given")
        router.service.find_skill = lambda name: by_id[name].service if name in by_id else None


class _OperationRoute(APIRoute):
    """Leaves its own part of the path to the spec's table.

    Starlette matches decoded paths in the order of declaration. In OpenAPI a fixed path wins, and
    an escaped slash stays inside its parameter.
    """

    method: str
    parameter_names: list[str]
    paths: PathTable
    item: PathItem
    refuses_other_methods = False

    def path_params(self, values: list[str]) -> dict[str, str]:
        return dict(zip(self.parameter_names, map(unquote, values), strict=True))

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        if scope["type"] != "http" or not self._answers(scope["method"]):
            return Match.NONE, {}
        segments = ["", *raw_path(scope).rsplit("/", len(self.item.segments) - 1)[1:]]
        if len(segments) < len(self.item.segments) or self.item.values(segments) is None:
            return Match.NONE, {}
        path = "/".join(segments)
        found, decoded = self.paths.match(path), unquote(path)
        if not found or found[0] is not self.item or not scope["path"].endswith(decoded):
            return Match.NONE, {}
        # Starlette still matches the prefix, before a path that is certain to fit this route.
        fitting = scope["path"].removesuffix(decoded) + PLACEHOLDER.sub("_", self.path)
        match, child = super().matches({**scope, "path": fitting, "method": self.method})
        if match is not Match.NONE:
            child["path_params"] |= self.path_params(found[1])
            child[_OWN_PATH] = path
        return match, child

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Hides the method from FastAPI, whose own 405 would list only this route's."""
        scope[_METHOD], scope["method"] = scope["method"], self.method
        await super().handle(scope, receive, send)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def with_real_method(request: Request) -> Response:
            request.scope["method"] = request.scope.pop(_METHOD)
            if request.scope["query_string"]:
                # An included route has the dependencies of the app and of `include_router` too.
                route = request.scope.get("fastapi", {}).get("effective_route_context") or self
                request.scope[APP_QUERY_NAMES] = set(_query_names(route.dependant))
            return await handler(request)

        return with_real_method

    def _answers(self, method: str) -> bool:
        is_other = method not in self.item.operations
        return method == self.method or (is_other and self.refuses_other_methods)


def _query_names(dependant: Dependant) -> Iterator[str]:
    """The query parameters that a route's dependencies declare."""
    if isinstance(dependant.call, APIKeyQuery):
        yield dependant.call.model.name
    for parameter in dependant.query_params:
        model, fields = parameter.field_info.annotation, {parameter.name: parameter.field_info}
        if isinstance(model, type) and issubclass(model, BaseModel):
            fields = model.model_fields
        for name, info in fields.items():
            yield str(info.validation_alias or info.alias or name)
    for inner in dependant.dependencies:
        yield from _query_names(inner)


def _every_route(
    contract: Contract, routes: Sequence[Route] | None, wrappers: Wrappers | None
) -> dict[Operation, Route]:
    async def missing(*_: object, **__: object) -> Reply:
        raise Problem("not_implemented")

    given = {(route.method, route.path): route for route in routes or ()}
    fallback = None if routes is None and wrappers is None else missing
    every = {}
    for operation in contract.operations.values():
        key = operation.method, operation.path
        wrapper = (wrappers or {}).get(key, fallback)
        every[operation] = given.get(key) or Route(*key, name=operation.name, wrapper=wrapper)
    return every


def _path_if_included_plainly(router: APIRouter, scope: Scope) -> str | None:
    """The path below the prefix, unless FastAPI has dependencies, a limit or telemetry to apply.

    These names are FastAPI's private ones. Should they move, every request takes the long way.
    """
    try:
        included = scope["fastapi"]["included_router"].include_context
        if included.included_router is not router or scope["type"] != "http":
            return None
        if included.dependencies or included.max_body_size is not None:
            return None
        prefix = scope.get("root_path", "") + included.prefix
    except (KeyError, AttributeError):
        return None
    path = raw_path(scope)
    if not path.startswith(prefix) or "{" in prefix or scope.get("fastapi.telemetry"):
        return None
    # Middleware may have rewritten the decoded path alone.
    is_same = path == scope["path"] or unquote(path) == scope["path"]
    return path[len(prefix) :] if is_same else None


def _code_hash(skill: Skill) -> str | None:
    """Only the registry row holds it, so that a handler edit changes no other generated file."""
    row = skill.folder / "migration.sql"
    found = row.is_file() and re.search(r"code_hash: ([0-9a-f]{64})", row.read_text("utf-8"))
    return found[1] if found else None
