"""Everything that skillc reads of FastAPI's private state.

FastAPI has no public way to ask what applies to a route in the place where its router is included.
pyproject.toml therefore has an upper bound on FastAPI, and tests/runtime/test_fastapi.py fails if
these names move.
"""

from collections.abc import Iterator

from fastapi import APIRouter
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from fastapi.security import APIKeyQuery
from pydantic import BaseModel
from starlette.types import Scope


def plain_prefix(router: APIRouter, scope: Scope) -> str | None:
    """Returns the prefix under which the router is being matched.

    Returns None if FastAPI has dependencies, a body limit or telemetry to apply there.
    """
    try:
        included = scope["fastapi"]["included_router"].include_context
        if included.included_router is not router or scope.get("fastapi.telemetry"):
            return None
        if included.dependencies or included.max_body_size is not None:
            return None
        prefix: str = included.prefix
    except (KeyError, AttributeError):
        return None
    return prefix


def dependency_query_names(route: APIRoute, scope: Scope) -> set[str]:
    """Returns the query parameters of the route's dependencies, and of those that it inherits."""
    included = scope.get("fastapi", {}).get("effective_route_context") or route
    return set(_query_names(included.dependant))


def _query_names(dependant: Dependant) -> Iterator[str]:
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
