"""The generated router in a user's own app, and the wrappers without one."""

import asyncio
import json
import time

import pytest
from fastapi import APIRouter, Depends, FastAPI, HTTPException
from fastapi.testclient import TestClient

from skillc.runtime import Problem
from support.projects import Workspace
from support.skills import Always, answering, client_for, content, document, echo, generated, issues

STRING = {"type": "string"}
NOTE = {
    "type": "object",
    "additionalProperties": False,
    "required": ["text"],
    "properties": {"text": {"type": "string", "maxLength": 5}, "rank": {"type": "integer"}},
}
JSON = {"Content-Type": "application/json"}
PATHS = {
    "/notes": {
        "post": {
            "operationId": "addNote",
            "parameters": [{"name": "limit", "in": "query", "schema": {"type": "integer"}}],
            "requestBody": {
                "required": True,
                "content": content(NOTE) | content(NOTE, "application/merge-patch+json"),
            },
            "responses": answering(NOTE, "201")
            | answering(STRING, "4XX")
            | {
                "303": {
                    "description": "Elsewhere.",
                    "headers": {"Location": {"required": True, "schema": STRING}},
                }
            },
        },
        "delete": {
            "operationId": "clear",
            "security": [{"key": ["write", "admin"]}, {"key": ["root"]}],
            "responses": {"204": {"description": "Gone."}},
        },
    },
    "/files": {
        "put": {
            "operationId": "putFile",
            "requestBody": {
                "content": content({"type": "string", "maxLength": 3}, "image/*")
                | content({"type": "string", "enum": ["ä"]}, "text/plain")
            },
            "responses": {"200": {"description": "It.", "content": {"image/png": {}}}},
        }
    },
    "/brief": {"post": echo("brief", True)["post"] | {"x-timeout": 0.05}},
    "/any": echo("anything", True),
    "/texts": echo("texts", {"type": "array", "items": STRING}),
    "/slow": echo("slow", {"not": {"pattern": "^(?=a)(a|aa)+$"}}),
    "/keys": echo("keys", {"patternProperties": {"^(?!x)(a|aa)+$": {"type": "integer"}}}),
}


@pytest.fixture(scope="module")
def skill(tmp_path_factory):
    spec = document(PATHS, limits={"body_bytes": 10_000, "errors": 3, "pattern_ms": 50})
    spec["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    return generated(Workspace(tmp_path_factory.mktemp("router")), "notes", spec)


def code(response):
    assert response.headers["content-type"] == "application/problem+json"
    problem = response.json()
    assert problem["call_id"] == response.headers["x-call-id"]
    assert problem["status"] == response.status_code
    return problem["code"]


def test_it_lives_beside_other_routes_and_behind_the_apps_dependencies(skill, handlers):
    def guard(key: str = ""):
        if key != "k":
            raise HTTPException(418)

    async def identify(request):
        return (request.headers.get("user") and (request.headers["user"], ["notes"])) or None

    app = FastAPI()
    router = skill.routes.create_router(handlers, identify=identify)
    app.include_router(router, prefix="/{tenant}/v1", dependencies=[Depends(guard)])
    app.get("/{tenant}/v1/mine")(lambda: "mine")
    client, note = TestClient(app), {"text": "a"}
    assert client.get("/t/v1/mine").json() == "mine"
    assert client.get("/openapi.json").status_code == 200
    assert client.post("/t/v1/notes", json=note, headers={"user": "u"}).status_code == 418
    assert code(client.post("/t/v1/notes?key=k", json=note)) == "unauthenticated"
    assert client.post("/t/v1/notes?key=k", json=note, headers={"user": "u"}).json() == note


def test_one_router_included_twice_keeps_each_inclusions_dependencies(skill, handlers):
    def refuse():
        raise HTTPException(418)

    router = skill.routes.create_router(handlers, identify=lambda r: (r.path_params["user"], None))
    outer = APIRouter()
    outer.include_router(router, prefix="/open/{user}")
    outer.include_router(router, prefix="/shut/{user}", dependencies=[Depends(refuse)])
    app = FastAPI()
    app.include_router(outer, prefix="/v1")
    app.include_router(outer, prefix="/v2", dependencies=[Depends(refuse)])
    client = TestClient(app)
    paths = ("/v1/open/u", "/v1/shut/u", "/v2/open/u")
    assert [client.delete(f"{path}/notes").status_code for path in paths] == [204, 418, 418]


@pytest.mark.parametrize(
    ("scopes", "status"),
    [
        (["notes"], 403),
        (["notes:root"], 403),
        (["notes", "notes:write"], 403),
        (["notes", "write", "admin"], 403),
        ("notes notes:root", 204),
        (["notes", "notes:write", "notes:admin"], 204),
        (["notes", "notes:root"], 204),
    ],
)
def test_scopes(skill, handlers, scopes, status):
    app = FastAPI()
    app.include_router(skill.routes.create_router(handlers, identify=lambda _: ("u", scopes)))
    assert TestClient(app).delete("/notes").status_code == status


def test_405_lists_every_method(client):
    for method in ("GET", "HEAD", "OPTIONS", "PURGE"):
        answer = client.request(method, "/notes")
        assert (answer.status_code, answer.headers["allow"]) == (405, "POST, DELETE")


def test_every_fault_is_listed_in_words_that_mend_it(client):
    answer = client.post("/notes?limit=x", json={"txet": "secret"})
    messages = {each["location"]: each["message"] for each in answer.json()["errors"]}
    assert messages == {
        "/query/limit": "must be of type integer, not string",
        "/body/text": "is required",
        "/body/txet": "is not an allowed property; did you mean 'text'?",
    }


@pytest.mark.parametrize(
    "body",
    [b"{", b"NaN", b'{"a":1,"a":1}', b'"\xff"', b'"\\ud800"', b"1" * 1001, b"1e1001", b"1 1"]
    + [b"[" + b"1e-999," * 1100 + b"0]"]
    + [b"[" * depth + b"]" * depth for depth in (101, 5000)],
    ids=lambda body: str(body[:12]),
)
def test_what_is_not_json_is_malformed(client, body):
    assert code(client.post("/any", content=body, headers=JSON)) == "malformed_request"


def test_values_at_the_limits_pass(client):
    for body in (b"[" * 100 + b"]" * 100, b"1" * 1000, b'"\\u0000"'):
        assert client.post("/any", content=body, headers=JSON).content == body


def test_a_large_body_is_refused_also_when_streamed(client):
    assert code(client.post("/any", json="x" * 10_000)) == "too_large"
    assert code(client.post("/any", content=iter([b" " * 6000] * 2), headers=JSON)) == "too_large"
    assert client.post("/any", content=iter([b"[1,", b"2]"]), headers=JSON).json() == [1, 2]


def test_the_list_of_faults_is_bounded(client):
    answer = client.post("/texts", json=[1] * 50)
    assert len(issues(answer)) == 3
    assert "first 3" in answer.json()["detail"]


def test_a_pattern_that_backtracks_is_cut_off_and_never_counts_as_a_miss(client):
    assert client.post("/slow", json="aab").status_code == 200
    assert issues(client.post("/slow", json="a" * 200 + "b")) == [("/body", "pattern")]
    assert issues(client.post("/keys", json={"aa": "", "xa": ""})) == [("/body/aa", "type")]
    assert issues(client.post("/keys", json={"a" * 200 + "b": 1})) == [("/body", "pattern")]


@pytest.mark.parametrize(
    ("media_type", "status"),
    [
        ("Application/JSON; charset=UTF-8", 201),
        ("application/merge-patch+json", 201),
        ("text/plain", 415),
        ("", 415),
    ],
)
def test_media_types(client, media_type, status):
    answer = client.post("/notes", content=b'{"text":"a"}', headers={"content-type": media_type})
    assert answer.status_code == status


def test_other_bodies_pass_as_bytes(client, handlers):
    def put(body, media_type):
        return client.put("/files", content=body, headers={"Content-Type": media_type})

    answer = put(b"\xff\x00", "image/gif")
    assert (answer.content, answer.headers["content-type"]) == (b"\xff\x00", "image/png")
    assert handlers.request.media_type == "image/gif"
    assert issues(put(b"1234", "image/gif")) == [("/body", "maxLength")]
    assert put(b"\xe4", "text/plain; charset=iso-8859-1").status_code == 200
    assert issues(put(b"b", "text/plain")) == [("/body", "enum")]
    assert code(put(b"1", "video/mp4")) == "unsupported_media_type"


def test_declared_responses(skill, client, handlers):
    handlers.answer = lambda _: skill.operations.AddNote303(headers={"location": "/notes/1"})
    answer = client.post("/notes", json={"text": "a"}, follow_redirects=False)
    assert (answer.status_code, answer.headers["location"], answer.content) == (
        303,
        "/notes/1",
        b"",
    )
    handlers.answer = lambda _: skill.operations.AddNote4XX("taken", status=409)
    answer = client.post("/notes", json={"text": "a"})
    assert (answer.status_code, answer.json()) == (409, "taken")


@pytest.mark.parametrize(
    "answer",
    [
        lambda ops: {"text": "secret!"},
        lambda ops: {"text": "a", "secret": 1},
        lambda ops: None,
        lambda ops: {"text": object()},
        lambda ops: {"text": "\ud800"},
        lambda ops: {"text": "a", "rank": float("inf")},
        lambda ops: ops.AddNote4XX("secret", status=500),
        lambda ops: ops.AddNote303(headers={}),
        lambda ops: ops.AddNote303(headers={"Location": "/a\r\nSet-Cookie: secret"}),
        lambda ops: ops.AddNote201({"text": "a"}, headers={"X-Secret": "1"}),
    ],
)
def test_an_answer_outside_the_spec_is_withheld(skill, client, handlers, answer):
    handlers.answer = lambda _: answer(skill.operations)
    response = client.post("/notes", json={"text": "a"})
    assert code(response) == "invalid_response"
    assert "secret" not in (response.text + str(response.headers)).lower()


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (NotImplementedError(), "not_implemented"),
        (ValueError("secret"), "handler_failed"),
        (SystemExit("secret"), "handler_failed"),
        (asyncio.CancelledError(), "handler_failed"),
        (Problem("forbidden", "secret"), "handler_failed"),
    ],
)
def test_a_failing_handler_gives_no_detail(client, handlers, caplog, error, expected):
    def fail(_):
        raise error

    handlers.answer = fail
    response = client.post("/notes", json={"text": "a"})
    assert code(response) == expected
    assert "secret" not in response.text + caplog.text


def test_a_slow_handler_times_out_even_if_it_swallows_the_cancellation(skill):
    class Handlers:
        async def brief(self, request, ctx):
            try:
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                return request.body

    assert code(client_for(skill, Handlers()).post("/brief", json={"text": "a"})) == "timeout"


def test_a_handler_that_blocks_past_its_time_gets_the_gateways_answer(client, handlers):
    handlers.answer = lambda request: time.sleep(0.06)
    assert code(client.post("/brief", json={"text": "a"})) == "timeout"


async def test_wrappers_check_both_ways_without_http(skill, handlers):
    ctx = skill.operations.Context(user_id="ada")
    reply = await skill.wrappers.add_note(handlers, ctx, body={"text": "a"}, query={"limit": 1})
    assert (reply.status, reply.body, json.loads(reply.content)) == (201, {"text": "a"}, reply.body)
    assert handlers.request.query.limit == 1
    for arguments, expected in [
        ({"body": {"text": "a"}, "query": {"limit": "1"}}, "validation_failed"),
        ({"body": {"text": "a"}, "query": {"limt": 1}}, "validation_failed"),
        ({"body": {}}, "validation_failed"),
        ({"body": {"text": {1, 2}}}, "malformed_request"),
    ]:
        with pytest.raises(Problem) as refusal:
            await skill.wrappers.add_note(handlers, ctx, **arguments)
        assert refusal.value.code == expected
    with pytest.raises(Problem, match="invalid_response"):
        await skill.wrappers.add_note(Always(lambda _: {}), ctx, body={"text": "a"})
