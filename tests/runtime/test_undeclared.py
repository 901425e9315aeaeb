"""A strict skill refuses the parts of a request that it would otherwise ignore."""

from typing import Annotated

import pytest
from fastapi import APIRouter, Depends, FastAPI, Query
from fastapi.security import APIKeyQuery
from fastapi.testclient import TestClient
from pydantic import BaseModel, Field

from support.projects import Workspace
from support.skills import Always, client_for, document, generated, issues

TEXT = {"type": "string", "maxLength": 9}


def closed(**properties):
    return {"type": "object", "additionalProperties": False, "properties": properties}


def deleting(name, *parameters):
    operation = {"operationId": name, "description": "Deletes the matching things."}
    listed = [parameter | {"in": "query"} for parameter in parameters]
    return {
        "delete": operation | {"parameters": listed, "responses": {"204": {"description": "."}}}
    }


def spec(strict):
    labels = {"type": "object", "additionalProperties": TEXT, "maxProperties": 3}
    filters = deleting(
        "some",
        {"name": "state", "schema": TEXT},
        {"name": "ids", "schema": {"type": "array", "items": TEXT, "maxItems": 3}},
        {"name": "span", "schema": closed(since=TEXT, until=TEXT)},
        {"name": "owner", "schema": closed(name=TEXT), "style": "deepObject"},
    )
    labelled = deleting("labelled", {"name": "labels", "schema": labels})
    made = document({"/some": filters, "/all": deleting("every"), "/by": labelled}, strict=strict)
    key = {"type": "apiKey", "in": "query", "name": "api_key"}
    return made | {"components": {"securitySchemes": {"key": key}}}


@pytest.fixture(scope="module")
def skill(tmp_path_factory):
    return generated(Workspace(tmp_path_factory.mktemp("strict")), "things", spec(strict=True))


@pytest.mark.parametrize(
    ("target", "name", "near"),
    [
        ("/all?dry_run=true", "dry_run", "none"),
        ("/all?dry+run", "dry run", "none"),
        ("/some?staet=done", "staet", "mean 'state'"),
        ("/some?state=done&State=x", "State", "mean 'state'"),
        ("/some?ids[]=1", "ids[]", "mean 'ids'"),
        ("/some?snice=1", "snice", "mean 'since'"),
        ("/some?span=1", "span", "since, state, until"),
        ("/some?span[since]=1", "span[since]", "since"),
        ("/some?onwer[name]=a", "onwer[name]", "owner"),
    ],
)
def test_an_undeclared_query_parameter_is_refused_with_the_near_name(skill, target, name, near):
    handlers = Always(lambda _: None)
    answer = client_for(skill, handlers).delete(target)
    assert issues(answer) == [(f"/query/{name}", "additionalProperties")]
    assert near in answer.json()["errors"][0]["message"]
    assert handlers.request is None


@pytest.mark.parametrize(
    "target", ["/all?&", "/all?api_key=k", "/some?ids=1&ids=2&since=a&owner[name]=b", "/by?any=1"]
)
def test_what_the_spec_declares_in_any_way_is_allowed(skill, target):
    assert client_for(skill, Always(lambda _: None)).delete(target).status_code == 204


def test_an_undeclared_body_is_refused_unless_it_is_empty(skill):
    client = client_for(skill, Always(lambda _: None))
    assert issues(client.request("DELETE", "/all", json={"dry_run": True})) == [("/body", "not")]
    assert client.request("DELETE", "/all", json={}).status_code == 204


def test_a_skill_that_is_not_strict_ignores_both(workspace):
    client = client_for(generated(workspace, "lax", spec(strict=False)), Always(lambda _: None))
    assert client.request("DELETE", "/all?dry_run=true", json=[1]).status_code == 204


def test_the_apps_dependencies_may_have_query_parameters(skill):
    class Page(BaseModel):
        size: int = Field(1, alias="page-size")

    def paged(page: Annotated[Page, Query()]): ...
    def tenant(name: Annotated[str, Query(alias="tenant")] = ""): ...
    def nested(_: Annotated[None, Depends(tenant)]): ...

    router = skill.routes.create_router(
        Always(lambda _: None),
        identify=lambda _: ("ada", None),
        dependencies={"every": [Depends(paged)]},
    )
    outer = APIRouter()
    outer.include_router(router, dependencies=[Depends(nested)])
    app = FastAPI(dependencies=[Depends(APIKeyQuery(name="key", auto_error=False))])
    app.include_router(outer)
    client, query = TestClient(app), "?key=k&tenant=t&page-size=2"
    assert client.delete("/all" + query).status_code == 204
    assert issues(client.delete("/some" + query)) == [("/query/page-size", "additionalProperties")]
