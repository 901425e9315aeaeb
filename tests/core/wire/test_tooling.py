"""Forms, files and streams in tools, exports, mocks, lint, diff and fuzz."""

import json
import shutil
import subprocess
from base64 import b64decode

import jsonschema
import pytest

from skillc.compiler import export
from skillc.compiler.codegen.generate import generate
from skillc.compiler.codegen.rendering import Renderer
from skillc.compiler.diff import compare
from skillc.compiler.lint import lint
from skillc.core.tools.tool import all_tools
from skillc.core.wire.messages import Arguments
from skillc.core.wire.validation import check_arguments
from skillc.gateway.mcp.client import GatewayClient
from skillc.gateway.mcp.messages import reply_result
from skillc.runtime import Problem, Reply
from support.changes import (
    INTEGER,
    NULL,
    STRING,
    answer,
    array,
    closed,
    document,
    load,
    obj,
    verdict,
)
from support.projects import Workspace, missing

pytestmark = pytest.mark.slow


URLENCODED, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
BINARY, SHORT = STRING | {"format": "binary"}, STRING | {"maxLength": 9}
DEEP = {"style": "deepObject", "explode": True}


def form(schema, media_type=MULTIPART, **encoding):
    content = {media_type: {"schema": schema, "encoding": encoding}}
    description = "Takes a form and does nothing."
    return document(description=description, requestBody={"required": True, "content": content})


def giving(content, **more):
    return document(description="Gives a file.", responses={"200": answer(content=content, **more)})


def events(data):
    text = STRING | {"contentMediaType": "application/json", "contentSchema": data}
    return giving({"text/event-stream": {"itemSchema": obj(data=text)}})


def tool_of(workspace, spec):
    return all_tools(load(workspace, spec).contract)[0]


FIELDS = closed(
    page=STRING,
    more={"anyOf": [array(BINARY), NULL]},
    ids=array(INTEGER),
    items=array(obj(price=STRING)),
    details=obj(dpi=INTEGER),
    note={"type": ["string", "null"]},
)
ENCODING = {"page": {"contentType": "image/png"}, "ids": {"explode": False}, "items": DEEP}
PLAIN = {"ids": [1, 2], "items": [{"price": "a&b=c"}], "details": {"dpi": 72}}
GIVEN = PLAIN | {"page": "/wA=", "more": ["AAE="], "note": None}


def assert_arrives(tool, arguments):
    fields = check_arguments(tool.contract, tool.operation, arguments).form
    page, [more] = fields.pop("page"), fields.pop("more")
    assert (page.content, page.media_type, more.content) == (b"\xff\0", "image/png", b"\0\1")
    assert fields == PLAIN


@pytest.mark.parametrize("media_type", [URLENCODED, MULTIPART])
def test_a_tool_call_writes_the_form_that_the_spec_describes(workspace, media_type):
    tool = tool_of(workspace, form(FIELDS, media_type, **ENCODING))
    assert_arrives(tool, tool.inputs.arguments({"body": GIVEN}))
    offered = tool.inputs.schema["properties"]["body"]["properties"]
    assert offered["more"]["anyOf"][0]["items"]["contentEncoding"] == "base64"
    with pytest.raises(Problem, match="valid base64"):
        tool.inputs.arguments({"body": {"more": ["not base64"]}})


SEND = """
const [, module, body] = process.argv;
const { routing } = new (require(module).Notes)().description.properties[0].options[0];
const node = { getNodeParameter: (name, otherwise) => (name === 'body' ? body : otherwise) };
routing.send.preSend[0].call(node, { url: '/' }).then(({ headers, body }) =>
  console.log(JSON.stringify([headers['Content-Type'], Buffer.from(body).toString('base64')])));
"""


@pytest.mark.parametrize("media_type", [URLENCODED, MULTIPART])
def test_an_n8n_node_writes_that_form_too(workspace, media_type):
    if not shutil.which("node"):
        missing("install Node.js")
    spec = load(workspace, form(FIELDS, media_type, **ENCODING))
    package = export.n8n_package([spec], Renderer(workspace.project), "https://skills.example.com")
    for name, text in package.files.items():
        workspace.write(name, text.encode())
    module = workspace.root / "nodes/notes/Notes.node.js"
    sent, body = json.loads(
        subprocess.check_output(["node", "-e", SEND, module, json.dumps(GIVEN)])
    )
    assert_arrives(all_tools(spec.contract)[0], Arguments(b64decode(body), media_type=sent))


@pytest.mark.parametrize(
    ("schema", "body", "expected"),
    [
        (array(INTEGER), [1], {"result": [1], "headers": {"Next": 2}}),
        (closed(a=INTEGER), {"a": 1}, {"a": 1, "headers": {"Next": 2}}),
        (obj(headers=STRING), {"headers": "a"}, {"headers": "a", "response_headers": {"Next": 2}}),
        ({"type": "object", "additionalProperties": STRING}, {}, {"headers": {"Next": 2}}),
        ({"type": "object", "additionalProperties": STRING}, {"headers": "a"}, {"headers": "a"}),
        (
            {"type": "object", "oneOf": [closed(a=INTEGER), closed(b=INTEGER)]},
            {"b": 1},
            {"b": 1, "headers": {"Next": 2}},
        ),
    ],
)
def test_declared_headers_are_in_the_structured_content(workspace, schema, body, expected):
    spec = giving({"application/json": {"schema": schema}}, headers={"Next": {"schema": INTEGER}})
    tool = tool_of(workspace, spec)
    result = reply_result(tool, Reply(200, body, {"Next": 2}, "application/json"), "call")
    assert result["structuredContent"] == expected
    jsonschema.validate(expected, tool.outputs.schema)
    assert '"Next"' in json.dumps(tool.outputs.schema)


@pytest.mark.parametrize(
    ("media_type", "headers", "kinds"),
    [
        ("image/png", {}, ["image"]),
        ("application/pdf", {}, ["resource"]),
        ("text/plain", {}, ["text"]),
        ("text/csv", {"Content-Disposition": "attachment"}, ["text", "resource", "text"]),
    ],
)
def test_a_file_is_a_block_of_its_own(workspace, media_type, headers, kinds):
    declared = {name: {"schema": STRING} for name in headers}
    tool = tool_of(workspace, giving({media_type: {}}, headers=declared))
    result = reply_result(tool, Reply(200, b"abc", headers, media_type), "call")
    assert [block["type"] for block in result["content"]] == kinds
    assert result["structuredContent"]["result"] == ("abc" if "text" in kinds else "YWJj")


def test_a_mock_honours_accept_and_lists_all_its_tools_at_once(workspace):
    both = {"application/json": {"schema": INTEGER}, "text/csv": {"example": "a,b"}}
    paths = {f"/{n}": {"get": {"responses": {"200": answer(content=both)}}} for n in range(101)}
    workspace.spec("notes", document() | {"paths": paths})
    assert not generate(workspace.project, ["notes"]).failed
    with workspace.serving("serve", "--mock") as client:
        assert isinstance(client.get("/skills/notes/0").json(), int)
        assert client.get("/skills/notes/0", headers={"Accept": "text/csv"}).text == "a,b"

        def listed(**params):
            message = {"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": params}
            accept = {"Accept": "application/json, text/event-stream"}
            return client.post("/mcp", json=message, headers=accept).json()

        first = listed()["result"]
        assert (len(first["tools"]), "nextCursor" in first) == (101, False)
        assert listed(cursor="unknown")["error"]["code"] == -32602
        assert GatewayClient(str(client.base_url), None).tools() == first["tools"]


WAIVED = {"x-skill": {"x-lint-ignore": {"json-body": "It takes a form."}}}


@pytest.mark.parametrize(
    ("spec", "rules"),
    [
        (form(closed(a=SHORT), URLENCODED), []),
        (form(closed(a=BINARY, b={"anyOf": [array(BINARY, maxItems=2), NULL]})), []),
        (
            form(
                closed(a={"contentMediaType": "image/png"}, b=STRING), b={"contentType": "image/*"}
            ),
            [],
        ),
        (form(obj(a=SHORT) | {"additionalProperties": True}), []),
        (
            form(obj(a=STRING, b=array(BINARY))),
            ["bounded-array", "bounded-string", "closed-object"],
        ),
        (form(obj(a=STRING)) | WAIVED, ["unused-waiver"]),
        (giving({"application/pdf": {}, "text/csv": {"schema": STRING}}), []),
        (
            giving(
                {"application/json": {"schema": {"type": "object", "additionalProperties": True}}}
            ),
            [],
        ),
        (giving({"application/jsonl": {"itemSchema": {}}}), ["typed-schema"]),
        (events(INTEGER), []),
        (events({}), ["typed-schema"]),
    ],
)
def test_strict_lint(tmp_path, spec, rules):
    workspace = Workspace(tmp_path, "")
    assert sorted(found.rule for found in lint(workspace.project, load(workspace, spec))) == rules


LIST, UPLOAD = obj(a=array(STRING)), obj(a=BINARY)


def lines(item):
    return giving({"application/jsonl": {"itemSchema": item}})


@pytest.mark.parametrize(
    ("old", "new", "forwards", "backwards"),
    [
        (form(obj(a=STRING)), form(obj(a=SHORT)), "breaking", "safe"),
        (form(LIST), form(LIST, a={"explode": False}), "breaking", "breaking"),
        (form(LIST), form(LIST, a={"style": "form", "explode": True}), "same", "same"),
        (form(UPLOAD), form(obj(a=STRING)), "breaking", "possibly breaking"),
        (
            form(UPLOAD, a={"contentType": "image/*"}),
            form(UPLOAD, a={"contentType": "image/png"}),
            "breaking",
            "safe",
        ),
        (form(UPLOAD), form(UPLOAD, a={"contentType": "image/png"}), "breaking", "safe"),
        (form(LIST), form(LIST) | {"x-skill": {"limits": {"parts": 5}}}, "breaking", "review"),
        (lines(SHORT), lines(STRING), "breaking", "safe"),
        (events(SHORT), events(STRING), "breaking", "safe"),
    ],
)
def test_diff(workspace, old, new, forwards, backwards):
    one, other = (load(workspace, spec).contract for spec in (old, new))
    assert (verdict(compare(one, other)), verdict(compare(other, one))) == (forwards, backwards)


def test_fuzz_finds_the_upload_that_a_handler_cannot_take(workspace):
    fields = closed(page=BINARY, labels=obj(desk=INTEGER)) | {"required": ["page"]}
    workspace.spec("notes", form(fields, labels=DEEP))
    workspace.handlers(
        "notes", "async def add_note(request, ctx):\n    request.form.page.content.decode()\n"
    )
    workspace.run("generate")
    done = workspace.run("fuzz", "--examples", 3, "--seed", 1, "--format", "json", expect=1)
    [operation] = json.loads(done.stdout)["skills"][0]["operations"]
    [failure] = operation["failures"]
    assert "UnicodeDecodeError" in failure["message"]
