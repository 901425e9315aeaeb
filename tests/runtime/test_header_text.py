"""Header text between a skill and its callers."""

import httpx
import pytest

from support.projects import Workspace
from support.skills import Always, client_for, generated
from support.vendors import TEXT, answering, vendor_spec

ECHO = {
    "parameters": [{"name": "X-Name", "in": "header", "schema": TEXT}],
    "responses": {"200": answering(TEXT, headers={"X-Name": {"schema": TEXT}})},
}


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    def echo(request):
        text = request.headers.x_name
        return skill.operations.Echo200(text, headers={"X-Name": text})

    workspace = Workspace(tmp_path_factory.mktemp("headers"))
    skill = generated(workspace, "echo", vendor_spec({"GET echo": ECHO}))
    return client_for(skill, Always(echo)).app


@pytest.mark.parametrize("text", ["é", "Ã©", "É®", "€"])
async def test_a_header_is_read_and_written_as_utf8(app, text):
    # Starlette's TestClient fails on a response header that is not ASCII.
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
        answer = await client.get("http://testserver/echo", headers={"X-Name": text.encode()})
    assert (answer.json(), dict(answer.headers.raw)[b"x-name"]) == (text, text.encode())
