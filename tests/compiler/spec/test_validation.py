"""Invalid specs: each fault once, at its own place."""

import json
import socket
from dataclasses import asdict

import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import OpenAPIV30SpecValidator, OpenAPIV31SpecValidator

from skillc.compiler.lint import lint
from skillc.compiler.spec.library import all_errors, remaining_errors
from skillc.compiler.spec.validation import EXTENSIONS, EXTENSIONS_SCHEMA
from skillc.core.contract.model import Limits
from support.specs import DONE, as_json, document, issues, load, ref

TEXT = {"type": "string"}
LIBRARY = {"3.0.3": OpenAPIV30SpecValidator, "3.1.0": OpenAPIV31SpecValidator}


def parameter(**fields):
    return {"operation": {"parameters": [{"name": "a", "in": "query", "schema": TEXT} | fields]}}


def inner(schema):
    return {"schemas": {"A": {"properties": {"a": {"type": "array", "items": schema}}}}}


def get(**fields):
    return {"get": {"responses": DONE} | fields}


def assert_one(found, key, said):
    assert len(found) == 1, found
    assert found[0].excerpt[found[0].location.column - 1 :].startswith(key), found
    assert said in f"{found[0].message}; {found[0].hint}"


@pytest.mark.parametrize("version", LIBRARY)
@pytest.mark.parametrize(
    ("parts", "key", "said"),
    [
        ({"info": {"title": "a", "version": 1}}, '"version"', "put the value in quotes"),
        ({"info": {"title": "a"}}, '"info"', "lacks 'version'"),
        ({"operation": {"descripton": "a"}}, '"descripton"', "did you mean 'description'?"),
        ({"operation": {"responses": {"200": {}}}}, '"200"', "lacks 'description'"),
        ({"operation": {"responses": {"4xx": {}} | DONE}}, '"4xx"', "4XX"),
        ({"paths": {"things": {}}}, '"things"', "starts with a slash"),
        (parameter(style="matrix"), '"style"', "deepObject"),
        (parameter(required="yes"), '"required"', "must be true or false, not text"),
        (inner({"type": "strng"}), '"type": "strng"', "did you mean 'string'?"),
        (inner({"required": True}), '"required"', "list the names"),
        (inner({"maxLength": -1}), '"maxLength"', "at least 0"),
        (inner({"pattern": "("}), '"pattern"', "not a regular expression"),
        (inner({"$ref": None}), '"$ref"', "starts with #"),
        ({"paths": {"/{id}": get()}}, '"get"', "{id} is not declared"),
        (parameter(**{"in": "path", "required": True}), "{", "'a' is not in /things"),
        (
            {"paths": {"/a": get(operationId="x"), "/b": get(operationId="x")}},
            '"operationId"',
            "already at specs/demo/openapi.yaml:",
        ),
        ({"operation": {"parameters": parameter()["operation"]["parameters"] * 2}}, "{", "already"),
        ({"tags": [{"name": "a"}, {"name": "a", "description": "b"}]}, '"name"', "same tag"),
    ],
)
def test_what_openapi_spec_validator_refuses_is_refused_at_its_cause(
    workspace, version, parts, key, said
):
    main = document(version=version, **parts)
    assert_one(issues(workspace, main), key, said)
    assert not LIBRARY[version](main).is_valid()


@pytest.mark.parametrize(
    ("parts", "key", "said"),
    [
        (inner({"const": 1}) | {"version": "3.0.3"}, '"const"', "needs OpenAPI 3.1"),
        (inner({"minimum": 1, "exclusiveMinimum": True}), '"exclusiveMinimum"', "3.0 takes true"),
        (inner({"type": ["string", None]}), "null", "write 'null' in quotes"),
        (inner({"$schema": "urn:mine"}), '"$schema"', "unknown dialect"),
        (inner({"patternProperties": {"[": {}}}), '"["', "never closed"),
        (parameter(**{"in": "body"}) | {"version": "3.0.3"}, "{", "'in' cannot be \"body\""),
        ({"x_skill": {"verison": 2}}, '"verison"', "did you mean 'version'?"),
        ({"x_skill": {"version": 0}}, '"version": 0', "at least 1"),
        ({"x_skill": {"types": "ritch"}}, '"types"', "did you mean 'rich'?"),
        ({"x_skill": {"id": "a"}}, '"id"', "published contract"),
        ({"x_skill": {"limits": {"body_byte": 1}}}, '"body_byte"', "'body_bytes'"),
        ({"x_skill": {"settings": {"database_url": {}}}}, '"database_url"', "reserved"),
        ({"x_skill": {"settings": {"a": {"type": "int"}}}}, '"type"', "integer"),
        ({"x_skill": {"database": {"queries": {"class": {"sql": "a"}}}}}, '"class"', "keyword"),
        ({"x_skill": {"database": {"schema": "../../../a.sql"}}}, '"schema"', "out of the project"),
        ({"operation": {"x-timeout": 0}}, '"x-timeout"', "more than 0"),
        ({"operation": {"x-agent": "no"}}, '"x-agent"', "true or false"),
        ({"operation": {"x-pii": True}}, '"x-pii"', "no effect here"),
        ({"x_lint_ignore": {"json-body": " "}}, '"json-body"', "blank"),
        (inner({"x-skillc-timed-pattern": "("}), '"x-skillc-', "reserved"),
    ],
)
def test_faults_of_one_version_or_of_an_extension(workspace, parts, key, said):
    assert_one(issues(workspace, document(**parts)), key, said)


def test_every_fault_is_reported_at_once(workspace):
    main = document(
        {"allOf": [ref("Missing"), {"$ref": "other.yaml"}, {"type": "strng"}]},
        info={"title": "a"},
        x_skill={"verison": 1, "upstreams": {"up": {"spec": "up.yaml", "operations": ["a"]}}},
    )
    found = issues(workspace, main, {"other.yaml": "minimum: one\nminimum: two\n"})
    rules = ["duplicate-key", "extension", "openapi", *["reference"] * 2, *["schema"] * 2]
    assert sorted(diagnostic.rule for diagnostic in found) == rules
    assert all(
        diagnostic.hint and diagnostic.excerpt and diagnostic.skill == "demo"
        for diagnostic in found
    )


def test_checking_stops_after_a_thousand_errors(workspace):
    found = issues(workspace, document({"allOf": [{"type": 1}] * 3000}))
    assert len(found) == 1001
    assert "stopped after 1,000 errors" in found[0].message


def test_two_paths_that_differ_only_in_a_name_cannot_share_a_method(workspace):
    def item(name):
        return get(parameters=[{"name": name, "in": "path", "required": True, "schema": TEXT}])

    [found] = issues(workspace, document(paths={"/{a}": item("a"), "/{b}": item("b")}))
    assert "same method and path" in found.message


@pytest.mark.parametrize("version", LIBRARY)
def test_what_the_library_refuses_wrongly_is_accepted(workspace, version):
    name = {"name": "a:b", "in": "path", "required": True, "schema": TEXT}
    schemas = {
        "A": {"pattern": r"^\p{Letter}$"},
        "B": {"type": "integer", "default": "one"},
        "C": {"allOf": [{}], "required": ["c"]},
    }
    paths = {"/{a:b}": get(parameters=[name]), "/a#b": get(), "x-note": "text"}
    assert load(workspace, document(version=version, schemas=schemas, paths=paths)).contract


def test_the_library_has_the_last_word():
    [found] = remaining_errors(document(paths={"/{id}": get()}))
    assert "'id'" in found.message


@pytest.mark.parametrize("skill", ["skillc", "My-Skill", "class"])
def test_the_folder_must_be_an_id(workspace, skill):
    workspace.spec(skill, document())
    assert "cannot be a skill's id" in workspace.run("lint", expect=1).stdout


def test_two_main_documents_are_refused(workspace):
    workspace.write("specs/demo/openapi.json", document())
    [found] = issues(workspace, document())
    assert found.location.path == "specs/demo/openapi.json"


def test_the_published_schema_is_valid_and_has_the_limits_defaults():
    schema = json.loads(EXTENSIONS_SCHEMA.read_bytes())
    Draft202012Validator.check_schema(schema)
    limits = schema["$defs"]["limits"]["properties"]
    assert {name: limit["default"] for name, limit in limits.items()} == asdict(Limits())


def library_findings(workspace, main, **options):
    found = lint(workspace.project, load(workspace, main), **options)
    return [diagnostic for diagnostic in found if diagnostic.rule == "openapi-spec-validator"]


@pytest.mark.parametrize("version", ["3.1.0", "3.2.0"])
@pytest.mark.parametrize(
    ("schema", "key"),
    [
        ({"xml": {"wrapped": "yes"}}, '"wrapped"'),
        ({"discriminator": {"propertyName": "a", "maping": {}}}, '"discriminator"'),
        ({"externalDocs": {"url": 1}}, '"url"'),
    ],
)
def test_lint_warns_of_what_only_the_whole_library_finds(workspace, version, schema, key):
    answer = {"200": {"description": "A."} | as_json({"properties": {"a#b": schema}})}
    for parts in (inner(schema), parameter(schema=schema), {"operation": {"responses": answer}}):
        main = document(version=version, **parts)
        [found] = library_findings(workspace, main)
        assert found.severity == "warning"
        assert found.excerpt[found.location.column - 1 :].startswith(key), found
    assert library_findings(workspace, main, quick=True) == []


def test_lint_and_check_run_the_whole_library_and_generate_does_not(workspace):
    workspace.spec("demo", document(**inner({"xml": {"wrapped": "yes"}})))
    assert "[openapi-spec-validator]" not in workspace.run("generate").output
    assert "[openapi-spec-validator]" in workspace.run("lint").output
    skipped = [f"--skip={stage}" for stage in ("generated", "diff", "types", "scan", "fuzz")]
    assert "[openapi-spec-validator]" in workspace.run("check", *skipped).output


def test_the_library_checks_defaults_and_lint_reports_each_once(workspace):
    spec = load(workspace, document(schemas={"A": {"items": TEXT, "default": [1]}}))
    [found] = all_errors(spec.contract.document)
    assert found.pointer == "/components/schemas/A/default"
    rules = [d.rule for d in lint(workspace.project, spec) if '"default"' in d.excerpt]
    assert rules == ["default-fits"]


def test_the_whole_library_raises_no_false_alarm_and_fetches_nothing(workspace, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it connected"))
    name = {"name": "a:b", "in": "path", "required": True, "schema": TEXT}
    chain = {f"S{n}": {"properties": {"next": ref(f"S{n + 1}")}} for n in range(400)}
    schemas = chain | {
        "S400": {"pattern": r"^\p{Letter}$", "default": "é"},
        "Required": {"allOf": [{}], "required": ["c"]},
        "Tree": {"allOf": [{"items": ref("Tree")}]},
        "Tenths": {"multipleOf": 0.1, "default": 0.3},
        "LeapSecond": {"format": "date-time", "default": "2016-12-31T23:59:60Z"},
        "Remote": {"default": {"$ref": "http://127.0.0.1:9/a.json"}},
        "Local": {"required": ["$ref"], "default": {"$ref": "#/info"}},
        "Named": {"properties": {"$ref": TEXT}},
    }
    noted = get(responses=DONE | {"x-note": {"content": 1}, "x-more": {"$ref": "nowhere"}})
    paths = {"/{a:b}": get(parameters=[name]), "/a#b": noted, "x-note": "text"}
    assert library_findings(workspace, document(schemas=schemas, paths=paths)) == []


def test_each_of_skillcs_extensions_is_suggested_for_a_typo_and_no_keyword_is(workspace):
    defined = json.loads(EXTENSIONS_SCHEMA.read_bytes())["$defs"]
    known = [name for name in defined if name.startswith("x-")]
    assert set(EXTENSIONS) <= set(known)
    keys = [*(name[:-1] for name in known), "x-examples", "x-internal", "x-api"]
    spec = load(workspace, document(operation=dict.fromkeys(keys, True)))
    hints = [d.hint for d in lint(workspace.project, spec) if d.rule == "unknown-keyword"]
    assert hints == [f"did you mean {name!r}?" for name in known]
