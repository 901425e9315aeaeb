"""Calls to PostgREST and Supabase, described by the document that they publish."""

import pytest

from skillc.runtime import EffectRefused
from support.effects import scripted_upstream
from support.vendors import TEXT, Caller

COLUMNS = {
    "title": TEXT | {"format": "text"},
    "meta": {"format": "jsonb"},
    "tags": {"type": "array", "format": "text[]", "items": TEXT},
}
ADD = {
    "operationId": "add",
    "parameters": [
        {"name": "tasks", "in": "body", "schema": {"$ref": "#/definitions/tasks"}},
        {"$ref": "#/parameters/preferPost"},
    ],
    "responses": {"201": {"description": "Created"}},
}
DOCUMENT = {
    "swagger": "2.0",
    "info": {"title": "PostgREST API", "version": "12"},
    "produces": ["application/json", "application/vnd.pgrst.object+json"],
    "paths": {"/tasks": {"post": ADD}},
    "parameters": {
        "preferPost": TEXT | {"name": "Prefer", "in": "header", "enum": ["return=minimal"]}
    },
    "definitions": {"tasks": {"type": "object", "required": list(COLUMNS), "properties": COLUMNS}},
}
WITH_SECURITY = {
    "securityDefinitions": {"JWT": {"type": "apiKey", "in": "header", "name": "Authorization"}},
    "security": [{"JWT": []}],
}


@pytest.fixture(scope="module", params=[{}, WITH_SECURITY], ids=["plain", "security-active"])
def caller(tmp_path_factory, request):
    return Caller(tmp_path_factory.mktemp("caller"), DOCUMENT | request.param)


@pytest.fixture
def server():
    with scripted_upstream() as server:
        server.script = [(201, b"")]
        yield server


@pytest.mark.parametrize(
    ("variables", "apikey", "authorization"),
    [
        ({}, None, None),
        ({"secret": "key"}, "key", "Bearer key"),
        ({"secret": "Bearer key"}, "key", "Bearer key"),
        ({"apikey__secret": "key"}, "key", None),
        ({"apikey__secret": "key", "secret": "token"}, "key", "Bearer token"),
        ({"jwt__secret": "token"}, None, "Bearer token"),
    ],
)
async def test_the_key_is_sent_in_both_headers(caller, server, variables, apikey, authorization):
    async with caller.started(url=server.url, **variables) as skill:
        await skill.vendor.add(body={"title": "a"})
    headers = server.requests[0].headers
    assert (headers["apikey"], headers["Authorization"]) == (apikey, authorization)


async def test_any_preference_is_sent_and_json_and_arrays_may_be_left_out(caller, server):
    async with caller.started(url=server.url) as skill:
        await skill.vendor.add(body={"title": "a"}, headers={"Prefer": "count=exact, tx=commit"})
        with pytest.raises(EffectRefused, match="title"):
            await skill.vendor.add(body={"tags": []})
    [request] = server.requests
    assert (request.headers["Prefer"], request.body) == ("count=exact, tx=commit", b'{"title":"a"}')
