"""Header text between a skill and its callers."""

import pytest

from support.projects import Workspace
from support.skills import Always, client_for, generated
from support.vendors import TEXT, answering, vendor_spec

ECHO = {
    "parameters": [{"name": "X-Name", "in": "header", "schema": TEXT}],
    "responses": {"200": answering(TEXT, headers={"X-Name": {"schema": TEXT}})},
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    def echo(request):
        text = request.headers.x_name
        return skill.operations.Echo200(text, headers={"X-Name": text})

    workspace = Workspace(tmp_path_factory.mktemp("headers"))
    skill = generated(workspace, "echo", vendor_spec({"GET echo": ECHO}))
    with client_for(skill, Always(echo)) as client:
        yield client


@pytest.mark.parametrize("text", ["é", "Ã©", "É®", "€"])
def test_a_header_is_read_and_written_as_utf8(client, text):
    answer = client.get("/echo", headers={"X-Name": text.encode()})
    assert (answer.json(), dict(answer.headers.raw)[b"x-name"]) == (text, text.encode())
