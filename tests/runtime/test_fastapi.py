"""The generated routes, as FastAPI and its users see them."""

import json

import pytest
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request
from fastapi.routing import APIRoute
from fastapi.testclient import TestClient
from openapi_spec_validator import validate

from support.projects import Workspace
from support.skills import Always, answering, content, document, generated, ref

SCHEMAS = {
    "Id": {"type": "integer", "minimum": 1},
    "Order": {"type": "object", "properties": {"id": ref("Id"), "part": ref("v1.Part")}},
    "v1.Part": {"type": "object", "properties": {"of": ref("Order"), "any": ref("Anything")}},
    "Anything": True,
}


def operation(name, *parameters, **more):
    return {"operationId": name, "parameters": list(parameters), "responses": answering()} | more


def in_path(name, schema):
    return {"name": name, "in": "path", "required": True, "schema": schema}


ORDER_ID = in_path("order_id", ref("Id"))
PATHS = {
    "/orders/{order_id}": {
        "get": operation(
            "getOrder",
            ORDER_ID,
            {"name": "depth", "in": "query", "schema": {"type": "integer", "maximum": 3}},
            responses=answering(ref("Order")),
            summary="Read an order",
        ),
        "put": operation(
            "putOrder",
            ORDER_ID,
            requestBody={"content": content(ref("Order"))},
            responses={"204": {"description": "Stored."}},
        ),
    },
    "/orders/latest": {"post": operation("latest")},
    "/files/{file-name}.{class}": {
        "get": operation(
            "getFile", in_path("file-name", {"type": "string"}), in_path("class", True)
        )
    },
}


@pytest.fixture(scope="module")
def skill(tmp_path_factory):
    return generated(Workspace(tmp_path_factory.mktemp("api")), "shop", document(PATHS, SCHEMAS))


def router_of(skill, **options):
    handlers = Always(lambda request: None if request.body else request.path.dump())
    return skill.routes.create_router(handlers, identify=lambda _: ("ada", None), **options)


def app_with(router, **options):
    app = FastAPI()
    app.include_router(router, prefix="/shop", **options)
    return app


def refuse():
    raise HTTPException(418)


def test_each_operation_is_a_named_route(skill):
    router = router_of(skill)
    assert [(route.name, route.methods) for route in router.routes] == [
        ("get_order", {"GET"}),
        ("put_order", {"PUT"}),
        ("latest", {"POST"}),
        ("get_file", {"GET"}),
    ]
    assert all(isinstance(route, APIRoute) for route in router.routes)
    app = app_with(router)
    assert app.url_path_for("get_order", order_id=7) == "/shop/orders/7"
    assert app.url_path_for("get_file", file_name="a", class_="b") == "/shop/files/a.b"


def test_the_apps_page_is_valid_and_has_the_specs_schemas(skill):
    def reads_the_id(order_id: str):
        pass

    router = router_of(skill, dependencies={"get_order": [Depends(reads_the_id)]})
    page = app_with(router).openapi()
    validate(page)
    item, schemas = page["paths"]["/shop/orders/{order_id}"], page["components"]["schemas"]
    assert (item["get"]["operationId"], item["get"]["summary"]) == ("getOrder", "Read an order")
    assert [parameter["name"] for parameter in item["get"]["parameters"]] == ["order_id", "depth"]
    assert item["get"]["parameters"][1]["schema"] == {"type": "integer", "maximum": 3}
    assert ref("shop__Id")["$ref"] in json.dumps(item["put"]["parameters"])
    assert item["put"]["requestBody"]["content"] == content(ref("shop__Order"))
    assert item["put"]["responses"]["204"] == {"description": "Stored."}
    assert "200" not in item["put"]["responses"]
    assert list(item["get"]["responses"]["422"]["content"]) == ["application/problem+json"]
    assert schemas["shop__Id"] == SCHEMAS["Id"]
    assert schemas["shop__Order"]["properties"]["part"] == ref("shop__v1__Part")


def test_dependencies_belong_to_one_operation(skill):
    client = TestClient(app_with(router_of(skill, dependencies={"get_order": [Depends(refuse)]})))
    assert client.get("/shop/orders/7").status_code == 418
    assert client.put("/shop/orders/7", json={}).status_code == 204
    assert client.delete("/shop/orders/7").status_code == 405
    with pytest.raises(ValueError, match="did you mean 'get_order'"):
        router_of(skill, dependencies={"getOrder": []})


@pytest.mark.parametrize("is_watched", [False, True])
def test_paths_and_methods_follow_the_spec_with_and_without_dependencies(skill, is_watched):
    seen = []

    def watch(request: Request):
        seen.append((request.method, request.path_params))

    app = app_with(router_of(skill), dependencies=[Depends(watch)] * is_watched)
    client = TestClient(app, follow_redirects=False)
    answer = client.get("/shop/files/a%2Fb%0A.txt")
    assert answer.json() == {"file-name": "a/b\n", "class": "txt"}
    answer = client.get("/shop/orders/latest")
    assert (answer.json()["code"], answer.headers["allow"]) == ("method_not_allowed", "POST")
    assert client.request("PURGE", "/shop/orders/7").headers["allow"] == "GET, PUT"
    assert client.get("/shop/orders/x").json()["code"] == "validation_failed"
    for path in ("/shop/orders/7/", "/shop/orders", "/orders/7", "/shop/x/orders/7", "/shopping"):
        assert client.get(path).json() == {"detail": "Not Found"}
    expected = [
        ("GET", {"file_name": "a/b\n", "class_": "txt"}),
        ("GET", {}),
        ("PURGE", {"order_id": "7"}),
        ("GET", {"order_id": "x"}),
    ]
    assert seen == (expected if is_watched else [])


def test_a_mounted_app_and_a_route_of_ones_own(skill):
    router = router_of(skill)
    router.get("/mine")(lambda: "mine")
    outer = FastAPI()
    outer.mount("/v1", app_with(router))
    client = TestClient(outer)
    assert client.get("/v1/shop/orders/7").json() == {"order_id": 7}
    assert client.get("/v1/shop/mine").json() == "mine"


def test_the_short_cut_is_taken_only_where_fastapi_has_nothing_to_do(skill, monkeypatch):
    """Guards the private names of FastAPI that the router reads."""
    guarded, outer = FastAPI(dependencies=[Depends(refuse)]), APIRouter(prefix="/shop")
    outer.include_router(router_of(skill))
    guarded.include_router(outer)
    assert TestClient(guarded).get("/shop/orders/7").status_code == 418
    limited = FastAPI()
    limited.include_router(outer, max_body_size=5)
    assert TestClient(limited).put("/shop/orders/7", json={"id": 1}).status_code == 413

    scopes, plain = [], app_with(router_of(skill))

    async def watched(scope, receive, send):
        await plain(scope, receive, send)
        scopes.append(scope)

    monkeypatch.setattr(APIRoute, "handle", None)
    assert TestClient(watched).get("/shop/orders/7").json() == {"order_id": 7}
    assert (scopes[0]["route"].name, scopes[0]["path_params"]) == ("get_order", {"order_id": "7"})


def test_an_older_routes_module_says_what_to_do():
    with pytest.raises(ImportError, match="run `skillc generate`"):
        from skillc.runtime.routing import Route, World  # noqa: F401
