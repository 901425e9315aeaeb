"""Swagger 2.0: what each part becomes, and that diagnostics point into the original."""

import random
from copy import deepcopy

import pytest
import yaml
from openapi_spec_validator import OpenAPIV2SpecValidator, OpenAPIV31SpecValidator

from skillc.compiler.lint import lint
from skillc.core.diagnostics import DiagnosticError
from skillc.core.jsonvalue import descendants
from skillc.core.schema.validator import validator_for
from support.specs import DONE, accepts, document, issues, load

TEXT = {"type": "string"}
LIST = {"type": "array", "items": TEXT}


def swagger(*parameters, send=None, item=None, **top):
    operation = {"operationId": "send", "parameters": list(parameters), "responses": DONE}
    paths = {"/things": {"post": operation | (send or {})} | (item or {})}
    return {"swagger": "2.0", "info": {"title": "Demo", "version": "1"}, "paths": paths} | top


def body(schema):
    return {"name": "body", "in": "body", "schema": schema}


def named(place, name="a", **fields):
    return {"name": name, "in": place, **TEXT, **fields}


def fits(owner, value):
    return validator_for(owner.schema, "request").accepts(value)


WHOLE = """\
swagger: '2.0'
info: {title: Kennel, version: '1'}
host: kennel.example
basePath: /v1
produces: [application/json]
securityDefinitions:
  login: {type: basic}
  sso: {type: oauth2, flow: application, tokenUrl: 'https://kennel.example/t', scopes: {walk: Go.}}
security: [{sso: [walk]}]
paths:
  /dogs/{id}:
    parameters:
      - $ref: '#/parameters/dog'
      - {name: id, in: path, required: true, type: integer, minimum: 0, exclusiveMinimum: true}
    put:
      operationId: putDog
      parameters:
        - {name: tags, in: query, type: array, items: {type: string}}
        - $ref: '#/parameters/trace'
      responses:
        '200':
          description: The dog.
          headers: {X-Left: {type: integer}}
          schema: {$ref: '#/definitions/Dog'}
          examples: {application/json: {name: 5}}
        '404': {$ref: '#/responses/Missing'}
  /photos:
    post:
      operationId: addPhoto
      consumes: [multipart/form-data]
      produces: [image/png]
      parameters:
        - {name: photo, in: formData, type: file, required: true}
        - {name: caption, in: formData, type: string, x-pii: true}
        - {name: size, in: query, type: integer, default: big}
      responses:
        '200': {description: Smaller., schema: {type: file}}
parameters:
  dog: {name: dog, in: body, required: true, schema: {$ref: '#/definitions/Dog'}}
  trace: {name: X-Trace, in: header, type: string, maxLength: 9}
responses:
  Missing: {description: None., schema: {type: object, properties: {why: {type: string}}}}
definitions:
  Dog:
    type: object
    discriminator: name
    required: [name]
    properties:
      name: {type: string}
      age: {type: integer, x-nullable: true}
"""


def test_a_whole_document_becomes_valid_openapi(workspace):
    contract = load(workspace, WHOLE).contract
    lenient = deepcopy(contract.document)
    del lenient["paths"]["/photos"]["post"]["parameters"][0]["schema"]["default"]
    OpenAPIV31SpecValidator(lenient).validate()
    put, add = contract.operations.values()
    assert [(p.name, p.location, p.style, p.explode) for p in put.parameters] == [
        ("id", "path", "simple", False),
        ("tags", "query", "form", False),
        ("X-Trace", "headers", "simple", False),
    ]
    assert not fits(put.parameters[0], 0)
    assert put.scopes == (frozenset({"demo", "demo:walk"}),)
    assert put.body.required
    assert fits(put.body.content[0], {"name": "", "age": None})
    assert [header.name for header in put.responses[0].headers] == ["X-Left"]
    assert put.response_for(404).content[0].schema.ref_name == "Missing"
    [form] = add.body.content
    assert (form.media_type, form.schema.required) == ("multipart/form-data", ["photo"])
    assert form.schema.properties["photo"].format == "binary"
    assert form.schema.properties["caption"].source["x-pii"]
    assert [media.media_type for media in add.success.content] == ["image/png"]


@pytest.mark.parametrize(
    ("rule", "written"),
    [
        ("default-fits", "default: big"),
        ("example-fits", "application/json: {name: 5}"),
        ("bounded-number", "{name: id, in: path"),
        ("bounded-number", "age:"),
        ("bounded-array", "{name: tags"),
    ],
)
def test_lint_points_into_the_original(workspace, rule, written):
    found = [d for d in lint(workspace.project, load(workspace, WHOLE)) if d.rule == rule]
    assert any(d.excerpt[d.location.column - 1 :].startswith(written) for d in found), found


@pytest.mark.parametrize(
    ("main", "written", "said"),
    [
        (swagger(body(TEXT), named("query", type="strng")), '"type": "strng"', "'string'?"),
        (swagger(body(TEXT), named("query", pattern="(")), '"pattern"', "regular expression"),
        (swagger(named("formData", pattern="(")), '"pattern"', "regular expression"),
        (swagger(body({"maxLength": -1})), '"maxLength"', "at least 0"),
        (swagger(body({"$ref": "#/definitions/B"}), definitions={"A": {}}), '"$ref"', "no 'B'"),
        (swagger(definitions={"A": {"type": "strng"}}), '"type"', "'string'?"),
        (swagger(named("cookie")), "{", "cookie"),
        (swagger({"name": "a", "in": "body"}), "{", "lacks 'schema'"),
        (swagger({"name": "a", "in": "query"}), "{", "lacks 'type'"),
        (swagger(named("query", **LIST, collectionFormat="tsv")), '"collectionF', "use csv"),
        (swagger(named("header", **LIST, collectionFormat="ssv")), '"collectionF', "use csv"),
        (swagger(named("query", type="array", items=LIST)), '"items"', "array of arrays"),
        (swagger(body(TEXT), named("formData")), "{", "both a body and formData"),
        (swagger(body(TEXT), body(LIST)), "{", "already is a body"),
        (swagger(body(TEXT), named("query"), named("query")), "{", "same parameter"),
        (swagger(named("path", required=True)), "{", "'a' is not in /things"),
        (swagger(send={"requestBody": {}}), '"requestBody"', "not allowed"),
        (swagger(send={"x-timeout": 0}), '"x-timeout"', "more than 0"),
        (swagger(components={}), '"components"', "definitions"),
        (swagger(parameters={"a": {"$ref": "#/parameters/a"}}), '"a"', "never reach"),
    ],
)
def test_an_error_is_at_its_place_in_the_original(workspace, main, written, said):
    [found] = issues(workspace, main)
    assert found.excerpt[found.location.column - 1 :].startswith(written), found
    assert said in f"{found.message}; {found.hint}"


@pytest.mark.parametrize(
    ("name", "style", "explode"),
    [
        ("csv", "form", False),
        ("ssv", "spaceDelimited", False),
        ("pipes", "pipeDelimited", False),
        ("multi", "form", True),
    ],
)
def test_collection_formats(workspace, name, style, explode):
    main = swagger(
        named("query", "q", **LIST, collectionFormat=name),
        named("formData", **LIST, collectionFormat=name),
    )
    assert OpenAPIV2SpecValidator(main).is_valid()
    contract = load(workspace, main).contract
    [parameter] = contract.operations["send"].parameters
    assert (parameter.style, parameter.explode) == (style, explode)
    content = contract.document["paths"]["/things"]["post"]["requestBody"]["content"]
    field = content["application/x-www-form-urlencoded"].get("encoding", {}).get("a", {})
    assert (field.get("style", "form"), field.get("explode", True)) == (style, explode)


def test_an_operations_body_replaces_that_of_its_path_and_may_be_in_another_file(workspace):
    main = swagger({"$ref": "more.json#/pair"}, item={"parameters": [body(TEXT)]})
    pair = {"type": "array", "items": [TEXT, {"$ref": "#/count"}]}
    spec = load(workspace, main, {"more.json": {"pair": body(pair), "count": {"type": "integer"}}})
    assert [accepts(spec, value) for value in (["a", 1], ["a", "b"], "a")] == [True, False, False]


def test_a_body_in_several_media_types_is_one_class(workspace):
    main = swagger(body({"properties": {"a": TEXT}}), consumes=["application/json", "text/json"])
    content = load(workspace, main).contract.operations["send"].body.content
    assert [media.schema.ref_name for media in content] == ["send_Body"] * 2


def test_it_is_adopted_as_it_is_written(workspace):
    workspace.write("kennel.yaml", WHOLE)
    workspace.run("new", "kennel", "--from", "kennel.yaml")
    marked = WHOLE.replace("info:", "x-skill:\n  strict: false\ninfo:")
    assert workspace.read("specs/kennel/openapi.yaml") == marked


def postgrest():
    columns = {
        "id": {"type": "integer", "description": "Note:\nThis is a Primary Key.<pk/>"},
        "made": {"type": "string", "format": "timestamp with time zone", "default": "now()"},
        "litres": {"type": "integer", "format": "integer"},
        "colour": {"type": "string", "enum": ["red"]},
    }
    table = {"type": "object", "required": ["id", "made", "litres"], "properties": columns}
    row = {"$ref": "#/definitions/kettles"}
    written, by_id = {"$ref": "#/parameters/body.kettles"}, {"$ref": "#/parameters/rowFilter.k.id"}
    rows = {"200": {"description": "OK", "schema": {"type": "array", "items": row}}}
    rows["206"] = {"description": "Partial Content"}
    media_types = ["application/json", "application/vnd.pgrst.object+json", "text/csv"]
    prefer = named("header", "Prefer", enum=[])
    return swagger(
        consumes=media_types,
        produces=media_types,
        paths={
            "/kettles": {
                "get": {"parameters": [by_id], "responses": rows},
                "post": {"parameters": [written], "responses": DONE},
                "patch": {"parameters": [by_id, written], "responses": DONE},
            },
            "/rpc/boil": {
                "post": {"parameters": [prefer], "responses": {"200": {"description": "OK"}}}
            },
        },
        parameters={"body.kettles": body(row), "rowFilter.k.id": named("query", format="uuid")},
        definitions={"kettles": table},
    )


CALLS = ["GET /kettles", "POST /kettles", "PATCH /kettles", "POST /rpc/boil"]
CALLER = document(x_skill={"upstreams": {"db": {"spec": "db.json", "operations": CALLS}}})


def test_a_skill_from_postgrest_takes_filters_and_the_rows_that_it_describes(workspace):
    read, add, _, boil = load(workspace, postgrest()).contract.operations.values()
    assert fits(read.parameters[0], "eq.7")
    assert fits(boil.parameters[0], "params=single-object")
    assert fits(add.body.content[0], {"id": 1, "made": "", "litres": 2})
    assert not fits(add.body.content[0], {"litres": 2})


def test_postgrest_as_an_upstream_is_described_as_it_behaves(workspace):
    upstream = load(workspace, CALLER, {"db.json": postgrest()}).contract.upstreams["db"]
    read, add, change, boil = upstream.operations.values()
    row = {"id": 1, "made": "", "litres": 2}
    assert fits(read.success.content[0], [row | {"colour": None}])
    assert not fits(read.success.content[0], [row | {"litres": None}])
    assert [fits(add.body.content[0], sent) for sent in ({"litres": 2}, {})] == [True, False]
    assert [fits(change.body.content[0], sent) for sent in ({}, {"id": ""})] == [True, False]
    assert fits(boil.success.content[0], 42)
    for response in read.responses:
        assert [media.media_type for media in response.content] == ["application/json"]


@pytest.mark.parametrize("seed", range(3))
def test_a_damaged_document_loads_or_is_refused_with_a_place(workspace, seed):
    rng, whole = random.Random(seed), yaml.safe_load(WHOLE)
    for turn in range(40):
        main = deepcopy(postgrest() if turn % 2 else whole)
        parts = list(descendants(main))
        target = rng.choice([part for part in parts if part and isinstance(part, dict)])
        values = [None, 1, "a", [], {}, {"$ref": "#/info"}, deepcopy(rng.choice(parts))]
        target[rng.choice(list(target))] = rng.choice(values)
        try:
            spec = load(workspace, CALLER if turn % 2 else main, {"db.json": main})
        except DiagnosticError as error:
            assert all(found.location and found.hint for found in error.diagnostics)
        else:
            lint(workspace.project, spec)
