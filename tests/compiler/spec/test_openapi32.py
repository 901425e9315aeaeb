"""OpenAPI 3.2: its methods from end to end, and errors for what skillc cannot honour."""

import json

import pytest
from openapi_spec_validator import OpenAPIV32SpecValidator

from skillc.compiler.diff import compare
from skillc.compiler.lint import lint
from skillc.core.tools.tool import all_tools
from support import skills
from support.gateways import Site
from support.projects import Workspace
from support.specs import DONE, accepts, as_json, document, issues, load, ref

pytestmark = pytest.mark.slow


TEXT = {"type": "string", "maxLength": 5}
WORD = {"type": "object", "required": ["word"], "properties": {"word": TEXT}}


def echo(name):
    body = as_json(WORD) | {"required": True}
    return {"operationId": name, "requestBody": body, "responses": {"200": as_json(TEXT)}}


def methods(**top):
    item = {"query": echo("search"), "additionalOperations": {"PURGE": echo("purge")}}
    return document(version="3.2.0", paths={"/words": item}, **top)


def check_methods(client, path):
    for method in ("QUERY", "PURGE"):
        assert client.request(method, path, json={"word": "cat"}).json() == "cat"
        assert client.request(method, path, json={"word": "too long"}).status_code == 422
    for method in ("GET", "COPY"):
        refused = client.request(method, path)
        assert refused.status_code == 405
        assert sorted(refused.headers["allow"].split(", ")) == ["PURGE", "QUERY"]


def test_a_router_serves_the_new_methods_and_shows_them_in_its_docs(workspace):
    skill = skills.generated(workspace, "words", methods())
    client = skills.client_for(skill, skills.Always(lambda request: request.body.word))
    check_methods(client, "/words")
    shown = client.get("/openapi.json").json()["paths"]["/words"]
    assert "word" in json.dumps(shown["query"]["requestBody"])
    OpenAPIV32SpecValidator(json.loads(workspace.read("generated/words/openapi.json"))).validate()


HANDLERS = """
    async def search(request, ctx):
        return request.body.word

    async def purge(request, ctx):
        return request.body.word
"""
RELAYS = """
    async def search(request, ctx):
        return await ctx.upstreams.words.search(body={"word": request.body.word})

    async def purge(request, ctx):
        return await ctx.upstreams.words.purge(body={"word": request.body.word})
"""


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("words"))
    workspace.spec("words", methods())
    workspace.handlers("words", HANDLERS)
    workspace.run("generate")
    return workspace


def test_a_gateway_serves_them_and_calls_them_on_an_upstream(words, workspace):
    upstreams = {"words": {"spec": "words.json", "operations": ["search", "purge"]}}
    workspace.spec("relay", methods(x_skill={"upstreams": upstreams}))
    workspace.write("specs/relay/words.json", methods())
    workspace.handlers("relay", RELAYS)
    site = Site(workspace)
    site.deploy("relay")
    with words.serving() as upstream:
        site.env["SKILL_RELAY__WORDS__URL"] = str(upstream.base_url.join("/skills/words"))
        with site.gateway(site.key("relay")) as client:
            check_methods(client, "/skills/relay/words")


def test_fuzzing_reaches_them(words):
    done = words.run("fuzz", "--examples", 3, "--seed", 1, "--format", "json")
    [report] = json.loads(done.stdout)["skills"]
    assert [operation["reached"] > 0 for operation in report["operations"]] == [True, True]
    assert "Only probed, because Schemathesis does not know the method: purge" in report["notes"]


def test_exports_name_them(words):
    words.run("export", "skill-md")
    words.run("export", "n8n")
    texts = {p.name: p.read_text() for p in (words.root / "exports").rglob("*.*") if p.is_file()}
    assert "-X PURGE" in "".join(texts.values())
    # n8n's editor knows seven methods, and takes another only as an expression.
    assert '"method": "=QUERY"' in "".join(texts.values())


def test_query_reads_and_other_methods_write(workspace):
    contract = load(workspace, methods()).contract
    read_only = {
        tool.operation.method: tool.annotations["readOnlyHint"] for tool in all_tools(contract)
    }
    assert read_only == {"QUERY": True, "PURGE": False}
    assert {o.method for o in contract.operations.values() if o.writes} == {"PURGE"}


def test_diff_compares_them(workspace):
    changed = methods()
    item = changed["paths"]["/words"]
    item["query"]["requestBody"] = as_json(WORD | {"maxProperties": 1})
    item["additionalOperations"] = {"COPY": echo("copy")}
    found = compare(load(workspace, methods()).contract, load(workspace, changed).contract)
    assert {change.rule for change in found if change.breaks} == {
        "bound-changed",
        "operation-removed",
    }


def test_references_to_media_types_and_through_the_documents_own_address(workspace):
    body = {"content": {"application/json": {"$ref": "#/components/mediaTypes/Pair"}}}
    parts = [{"$ref": "https://api.example/v1#/components/schemas/A"}, {"$ref": "b.json"}]
    example = {"examples": {"wrong": {"dataValue": [1]}}}
    components = {"mediaTypes": {"Pair": {"schema": {"prefixItems": parts}} | example}}
    main = document(
        version="3.2.0", operation={"requestBody": body}, components=components, schemas={"A": TEXT}
    )
    spec = load(workspace, main | {"$self": "https://api.example/v1"}, {"b.json": {"const": 1}})
    assert [accepts(spec, value) for value in (["a", 1], [1, 1], ["a", 2])] == [True, False, False]
    [misfit] = [found for found in lint(workspace.project, spec) if found.rule == "example-fits"]
    assert '"dataValue"' in misfit.excerpt


@pytest.mark.parametrize("version", ["3.1.0", "3.2.0"])
def test_an_item_schema_is_bundled_and_published_as_32(workspace, version):
    lines = {
        "description": "A.",
        "content": {"application/jsonl": {"itemSchema": {"$ref": "a.json"}}},
    }
    main = document(version=version, operation={"responses": {"200": lines}})
    published = load(workspace, main, {"a.json": TEXT}).contract.document
    assert published["components"]["schemas"]["a"] == TEXT
    OpenAPIV32SpecValidator(published).validate()


def taking(**parameter):
    return {"operation": {"parameters": [{"name": "a"} | parameter]}}


def multipart(**media):
    return {"operation": {"requestBody": {"content": {"multipart/mixed": media}}}}


def with_method(name):
    return {"paths": {"/a": {"additionalOperations": {name: {"responses": DONE}}}}}


DEFAULTED = {"propertyName": "kind", "defaultMapping": "A"}
LOOP = {"A": {"$ref": "#/components/mediaTypes/A"}}


@pytest.mark.parametrize(
    ("parts", "key", "said"),
    [
        (taking(**{"in": "querystring"}, **as_json(WORD)), '"in"', "whole query string"),
        (taking(**{"in": "cookie"}, style="cookie", schema=TEXT), '"style"', "use form"),
        (multipart(prefixEncoding=[{}]), '"prefixEncoding"', "not supported"),
        (multipart(itemEncoding={}), '"itemEncoding"', "not supported"),
        (multipart(encoding={"a": {"encoding": {}}}), '"encoding": {}', "inside a part"),
        (with_method("BREW"), '"BREW"', "does not pass it on"),
        (with_method("CONNECT"), '"CONNECT"', "does not pass it on"),
        (with_method("Purge"), '"Purge"', "upper case"),
        (with_method("POST"), '"POST"', "as post"),
        (
            {"body": {"anyOf": [ref("A")], "discriminator": DEFAULTED}, "schemas": {"A": WORD}},
            '"defaultMapping"',
            "use oneOf",
        ),
        ({"tags": [{"name": "a"}, {"name": "b", "parent": "c"}]}, '"parent"', "unknown parent"),
        ({"tags": [{"name": "a", "parent": "a"}]}, '"parent"', "Circular"),
        (multipart(**LOOP["A"]) | {"components": {"mediaTypes": LOOP}}, '"$ref"', "never reaches"),
        ({"version": "3.1.0", "paths": {"/a": {"query": {}}}}, '"query"', "needs OpenAPI 3.2"),
    ],
)
def test_what_cannot_be_honoured_is_an_error_at_its_place(workspace, parts, key, said):
    [found] = issues(workspace, document(**{"version": "3.2.0"} | parts))
    assert found.excerpt[found.location.column - 1 :].startswith(key), found
    assert said in f"{found.message}; {found.hint}"


def test_an_upstream_may_have_any_method_and_fails_only_for_what_is_called(workspace):
    vendor = document(version="3.2.0", **taking(**{"in": "querystring"}, **as_json(WORD)))
    vendor["paths"] |= with_method("BREW")["paths"]

    def caller(name):
        return document(x_skill={"upstreams": {"pot": {"spec": "pot.json", "operations": [name]}}})

    upstream = load(workspace, caller("BREW /a"), {"pot.json": vendor}).contract.upstreams["pot"]
    assert [operation.method for operation in upstream.operations.values()] == ["BREW"]
    [found] = issues(workspace, caller("send"), {"pot.json": vendor})
    assert found.location.path == "specs/demo/pot.json"
