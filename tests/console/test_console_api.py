"""The API page, against `skillc serve` in place of a gateway's live routes."""

import pytest

from support.console import console
from support.gateways import Site
from support.projects import Workspace

TEXT = {"type": "string", "maxLength": 50}
FILE = {"type": "string", "format": "binary"}
NODE = {"$ref": "#/components/schemas/Node"}
HANDLERS = """
async def find(request, ctx):
    return {"said": f"{request.path.name} {request.query.ids} {request.query.word!r}"}

async def upload(request, ctx):
    return {"said": f"{request.form.title} {request.form.scan.content}"}

async def note(request, ctx):
    return {"said": repr(request.body)}

async def tree(request, ctx):
    return {"said": "tree"}
"""


def operation(name, media_type=None, schema=None, **more):
    answer = {"description": "What came.", "content": {"application/json": {"schema": {}}}}
    body = {"requestBody": {"required": True, "content": {media_type: {"schema": schema}}}}
    return {"operationId": name, "responses": {"200": answer}, **(body if schema else {}), **more}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    site = Site(Workspace(tmp_path_factory.mktemp("project")))
    parameters = [
        {"name": "name", "in": "path", "required": True, "schema": TEXT},
        {"name": "ids", "in": "query", "schema": {"type": "array", "items": {"type": "integer"}}},
        {"name": "word", "in": "query", "schema": TEXT, "description": "<i>Any</i> word."},
    ]
    form = {"type": "object", "required": ["title", "scan"]}
    form["properties"] = {"title": TEXT | {"examples": ["Receipt"]}, "scan": FILE}
    node = {"type": "object", "properties": {"children": {"type": "array", "items": NODE}}}
    paths = {
        "/people/{name}": {"get": operation("find", parameters=parameters)},
        "/scans": {"post": operation("upload", "multipart/form-data", form)},
        "/notes": {"post": operation("note", "text/plain", TEXT)},
        "/trees": {"post": operation("tree", "application/json", NODE)},
    }
    info = {"title": "Desk", "version": "1"}
    spec = {"openapi": "3.1.0", "info": info, "x-skill": {"version": 1}, "paths": paths}
    site.workspace.spec("desk", spec | {"components": {"schemas": {"Node": node}}})
    site.workspace.handlers("desk", HANDLERS)
    site.deploy("desk")
    site.workspace.run("generate")
    with (
        site.workspace.serving() as server,
        console(site.url, SKILLC_URL=str(server.base_url), SKILLC_TOKEN="any") as client,
    ):
        yield client


def send(client, name, **fields):
    page = client.submit(f"/api/desk?operation={name}", target="live", **fields)
    return client.submit(page.url, page) if "/confirm" in page.url else page


def test_parameters_are_described_and_sent(client):
    page = send(client, "find", **{"path.name": "a/ü", "query.ids": "[1, 2]", "query.word": "1.0"})
    assert "a/ü [1, 2] '1.0'" in page.text
    assert "<i>Any</i> word.maxLength: 50" in page.text
    assert page.fields["path.name"] == "a/ü"


def test_a_form_with_a_file_and_a_text_body_are_sent(client):
    assert '{ "title": "Receipt" }' in client.page("/api/desk?operation=upload").text
    files = {"file.scan": ("scan.pdf", b"%PDF\0")}
    assert "Mine b'%PDF" in send(client, "upload", body='{"title": "Mine"}', files=files).text
    assert r"'one\\ntwo'" in send(client, "note", body="one\r\ntwo").text


def test_a_recursive_schema_is_described(client):
    assert client.page("/api/desk?operation=tree").text.count("(each item)") == 3


@pytest.mark.parametrize(
    ("name", "fields", "words"),
    [
        ("tree", {"body": "{"}, "The body is not JSON"),
        ("upload", {"body": "[]"}, "must be a JSON object"),
        ("find", {"path.name": ".."}, "/path/name must not be empty"),
        ("find", {"query.ids": "x"}, "validation_failed"),
    ],
)
def test_a_mistake_is_explained(client, name, fields, words):
    assert words in send(client, name, **fields).text
