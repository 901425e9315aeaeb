"""The published contract, and the hash of what it was made from."""

import json

import pytest
from openapi_spec_validator import validate

from skillc.compiler.spec.code_hash import code_hash
from skillc.core.contract.reader import follow
from skillc.core.errors import RefusedError
from skillc.core.formats.code_hash import hash_sources
from skillc.core.jsonvalue import dumps, loads
from skillc.core.schema.validator import validator_for
from skillc.core.wire.problems import MEDIA_TYPE, Problem
from support.specs import DONE, accepts, as_json, document, issues, load, ref

TEXT = {"type": "string"}


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        (TEXT | {"nullable": True}, None, 1),
        (TEXT | {"nullable": True, "enum": ["a"]}, "a", None),
        ({"nullable": True, "allOf": [ref("T")]}, "a", None),
        ({"minimum": 1, "exclusiveMinimum": True}, 1.5, 1),
        ({"maximum": 1, "exclusiveMaximum": False}, 1, 1.5),
        (ref("T") | {"maxLength": 1, "nullable": True}, "long", None),
    ],
)
def test_3_0_keeps_its_meaning(workspace, schema, valid, invalid):
    spec = load(workspace, document(schema, version="3.0.3", schemas={"T": TEXT}))
    assert (accepts(spec, valid), accepts(spec, invalid)) == (True, False)
    validate(spec.contract.document)


def test_3_1_keeps_its_meaning(workspace):
    schema = ref("T") | {"maxLength": 1, "nullable": True}
    spec = load(workspace, document(schema, schemas={"T": TEXT}))
    assert [accepts(spec, value) for value in ("a", "long", None)] == [True, False, False]


def test_personal_data_stays_marked_beside_a_3_0_reference(workspace):
    main = document(ref("T") | {"x-pii": True}, version="3.0.3", schemas={"T": TEXT})
    assert load(workspace, main).contract.operations["send"].body.content[0].schema.pii


@pytest.mark.parametrize(
    ("security", "scopes"),
    [
        (None, [{"demo", "demo:all"}]),
        ([], [{"demo"}]),
        (
            [{"a": ["x"], "b": ["y"]}, {"a": ["z"]}],
            [{"demo", "demo:x", "demo:y"}, {"demo", "demo:z"}],
        ),
    ],
)
def test_security_becomes_bearer_with_the_skills_scopes(workspace, security, scopes):
    scheme = {"type": "apiKey", "in": "header", "name": "Key"}
    main = document(
        operation={"servers": [{"url": "https://x.example"}]}
        | ({} if security is None else {"security": security}),
        security=[{"a": ["all"]}],
        components={"securitySchemes": {"a": scheme, "b": scheme}},
    )
    contract = load(workspace, main).contract
    assert list(contract.operations["send"].scopes) == scopes
    assert list(contract.document["components"]["securitySchemes"]) == ["skillcBearer"]
    assert contract.document["servers"] == [{"url": "/skills/demo"}]
    assert "x.example" not in dumps(contract.document)


def test_errors_are_merged_in_and_the_authored_responses_recovered(workspace):
    own = {"description": "Own.", "content": {MEDIA_TYPE: {"schema": ref("SkillcProblem")}}}
    responses = DONE | {
        "400": {"$ref": "#/components/responses/Own"},
        "404": {"description": "None.", "headers": {"Why": {"required": True, "schema": TEXT}}},
        "4XX": {"description": "Yours."} | as_json(TEXT),
        "default": {"description": "Any.", "content": {"*/*": {"schema": {"type": "integer"}}}},
    }
    main = document(
        {},
        operation={"responses": responses},
        schemas={"SkillcProblem": {"type": "boolean"}},
        components={"responses": {"Own": own}},
    )
    spec = load(workspace, main)
    contract = spec.contract
    validate(contract.document)
    listed = contract.document["paths"]["/things"]["post"]["responses"]

    def allows(status, media_type, value):
        schema = follow(contract.document, listed[status], "")[0]["content"][media_type]["schema"]
        return validator_for(contract.schemas.compile(schema), "response").accepts(value)

    problem = Problem("timeout").document("call")
    added = ["400", "401", "403", "404", "413", "415", "422", "429", "500", "501", "503", "504"]
    assert set(listed) == {*added, *responses}
    assert all(allows(status, MEDIA_TYPE, problem) for status in added)
    assert (allows("400", MEDIA_TYPE, True), allows("422", MEDIA_TYPE, True)) == (True, False)
    assert allows("422", "application/json", "a")
    assert allows("500", MEDIA_TYPE, 1)
    assert not listed["404"]["headers"]["Why"]["required"]

    send = contract.operations["send"]
    assert [response.status for response in send.responses] == list(responses)
    assert send.response_for(400).content[0].schema.source == ref("SkillcProblem")
    missing = send.response_for(404)
    assert (missing.content, missing.headers[0].required) == ((), True)
    assert '"Why"' in spec.diagnostic("rule", "message", missing.headers[0].pointer).excerpt


UPSTREAM = document(
    ref("Mail"),
    version="3.0.3",
    operation={"x-writes": False},
    schemas={"Mail": TEXT | {"nullable": True}, "Unused": {"type": "broken"}},
    components={"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    security=[{"key": []}],
)
UPSTREAM["paths"] |= {"/a": {"get": {"responses": DONE}, "put": {"$ref": "nowhere"}}}


def with_effects(operations):
    queries = {
        "read": {"sql": "SELECT a FROM t", "rows": "one", "columns": {"a": ref("T")}},
        "drop": {"sql": "DELETE FROM t WHERE a = :a", "params": {"a": {"$ref": "t.yaml"}}},
    }
    skill = {
        "database": {"schema": "schema.sql", "queries": queries},
        "upstreams": {"mail": {"spec": "up/mail.yaml", "operations": operations}},
        "limits": {"rows": 5},
    }
    files = {
        "schema.sql": b"CREATE TABLE t (a TEXT);\r\n",
        "t.yaml": TEXT,
        "up/mail.yaml": UPSTREAM,
    }
    return document(x_skill=skill, schemas={"T": TEXT}), files


def test_the_skill_block_is_completed(workspace):
    spec = load(workspace, *with_effects(["send", "GET /a"]))
    contract, queries = spec.contract, spec.contract.database.queries
    assert (contract.version, contract.types, contract.strict) == (1, "wire", False)
    assert (contract.database.ddl, contract.limits.rows) == ("CREATE TABLE t (a TEXT);\n", 5)
    assert (queries["read"].writes, queries["drop"].writes) == (False, True)
    assert {name: schema.source for name, schema in queries["drop"].params.items()} == {
        "a": ref("t")
    }
    assert "502" in contract.document["paths"]["/things"]["post"]["responses"]
    mail = contract.upstreams["mail"]
    assert list(mail.operations) == ["send", "get_a"]
    assert mail.schemas.definitions == {"Mail": {"type": ["string", "null"]}}
    assert (mail.operations["send"].writes, mail.operations["send"].security) == (
        False,
        ({"key": ()},),
    )
    assert list(mail.document["components"]["securitySchemes"]) == ["key"]
    assert spec.locate("/x-skill/upstreams/mail/document/paths").path == "specs/demo/up/mail.yaml"


def test_an_unknown_upstream_operation_gets_a_suggestion(workspace):
    [found] = issues(workspace, *with_effects(["sned"]))
    assert (found.excerpt.strip(), found.hint) == ('"sned"', "did you mean 'send'?")


def test_a_published_contract_serves_as_an_upstream_but_not_as_a_spec(workspace):
    responses = DONE | {"404": {"description": "None."}}
    published = load(
        workspace, document(TEXT, operation={"responses": responses})
    ).contract.document
    [found] = issues(workspace, published)
    assert "skillc published" in found.message
    skill = {"upstreams": {"other": {"spec": "other.json", "operations": ["send"]}}}
    spec = load(workspace, document(x_skill=skill), {"other.json": published})
    send = spec.contract.upstreams["other"].operations["send"]
    assert [response.status for response in send.responses] == ["204", "404"]


def test_the_recipe_of_the_hash_never_changes():
    parsed = loads('{"": {"b": [1, 2.50, null, true], "a": "ä", "responses": {"2": 1, "1": 1e30}}}')
    found = hash_sources(parsed, {"a.jinja": b"a\n"}, {"handlers.py": b"b\r\n", "c.bin": b"\0\r"})
    assert found == "9187f5b66ec4943231381ec796657f09704f525d1d1f7a7ece07514944b764b0"


@pytest.mark.parametrize(
    ("name", "content", "changes"),
    [
        ("src/skills/demo/handlers.py", b"a = 1\r\n", False),
        ("src/skills/demo/__pycache__/handlers.pyc", "a", False),
        ("src/skills/demo/.DS_Store", "a", False),
        ("src/skills/other/handlers.py", "a", False),
        ("specs/demo/notes.md", "a", False),
        ("specs/demo/t.yaml", "# The same\ntype: string", False),
        ("templates/export/a.jinja", "a", False),
        ("src/skills/demo/handlers.py", "a = 2\n", True),
        ("src/skills/demo/data/rates.csv", "a", True),
        ("specs/demo/t.yaml", "type: integer", True),
        ("specs/demo/schema.sql", "CREATE TABLE t (a INT);", True),
        ("specs/demo/up/mail.yaml", json.dumps(UPSTREAM | {"security": []}), True),
        ("templates/routes.py.jinja", "a", True),
    ],
)
def test_the_hash_covers_what_people_wrote(workspace, name, content, changes):
    main, files = with_effects(["send"])
    workspace.handlers("demo", "a = 1\n")
    before = code_hash(workspace.project, load(workspace, main, files))
    workspace.write(name, content)
    assert (code_hash(workspace.project, load(workspace, main)) != before) == changes


def test_a_handler_package_cannot_link_out_of_the_project(workspace, tmp_path_factory):
    package = workspace.handlers("demo", "").parent
    (package / "more").symlink_to(tmp_path_factory.mktemp("outside"))
    with pytest.raises(RefusedError, match="link out of the project"):
        code_hash(workspace.project, load(workspace, document()))
