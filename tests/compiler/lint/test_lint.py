import json

import pytest

from skillc.compiler.lint import RULES, effects, lint
from skillc.compiler.lint.reference import reference_page
from skillc.core.diagnostics import as_text
from skillc.effects.database.compiler import lint as queries
from skillc.effects.llm.compiler import lint as llm
from support.projects import REPOSITORY, Workspace
from support.specs import DONE, as_json, document, load, ref

TEXT = {"type": "string", "maxLength": 5}
ANY_TEXT = {"type": "string"}
WHY = "An old client sends it."


def closed(**properties):
    return {"type": "object", "additionalProperties": False, "properties": properties}


def answering(response, status="200", **more):
    return document(operation={"responses": {status: {"description": "A."} | response}}, **more)


def with_read(main, path):
    names = [{"name": "job_id", "in": "path", "required": True, "schema": TEXT}] * ("{" in path)
    read = {"operationId": "read", "description": "Reads the outcome.", "responses": DONE}
    main["paths"][path] = {"get": read | {"parameters": names}}
    return main


def tagged(*tags):
    branches = [closed(kind=tag) | {"required": ["kind"]} for tag in tags]
    return document({"oneOf": branches, "discriminator": {"propertyName": "kind"}})


def header(name):
    return document(operation={"parameters": [{"name": name, "in": "header", "schema": TEXT}]})


def example(value):
    media = {"schema": closed(a=TEXT), "examples": {"one": {"value": value}}}
    return document(operation={"requestBody": {"content": {"application/json": media}}})


OPEN_PART = {"type": "object", "properties": {"a": TEXT}}
BROKEN = [
    ("fuzz-waiver", document() | {"x-skill": {"fuzz": {"waivers": {"gone": {"race": WHY}}}}}),
    ("operation-id", document(operation={"operationId": ""})),
    ("operation-description", document(operation={"description": "", "summary": "Sends a thing"})),
    ("operation-description", document(operation={"description": "TODO: describe this thing"})),
    ("operation-description", document(operation={"description": "Sends."})),
    (
        "json-body",
        document(operation={"requestBody": {"content": {"text/csv": {"schema": closed(a=TEXT)}}}}),
    ),
    ("json-body", answering({"content": {"application/xml": {"schema": closed(a=TEXT)}}})),
    ("success-response", answering({}, "default")),
    ("no-callbacks", document(webhooks={"done": {}})),
    ("no-callbacks", document(operation={"callbacks": {"done": {}}})),
    ("pollable-202", with_read(answering({}, "202"), "/health")),
    ("human-in-the-loop", document(operation={"x-human-in-the-loop": True})),
    ("foreign-extension", document(operation={"x-rate-limit": {"limit": 5, "window": "1h"}})),
    ("foreign-extension", document(operation={"x-rate-limit": "0/hour"})),
    ("foreign-extension", document(operation={"x-rate-limit": "5/week"})),
    ("foreign-extension", document(operation={"x-idempotent": "yes"})),
    ("foreign-extension", document() | {"x-rate-limit": "5/hour"}),
    ("unknown-keyword", document(operation={"x-ratelimit": "5/hour"})),
    ("typed-schema", document(closed(a={}))),
    ("typed-schema", document(closed(a=True))),
    ("typed-schema", document({"anyOf": [TEXT, {"minimum": 1}]})),
    ("typed-schema", document({"type": "array", "maxItems": 1})),
    ("typed-schema", answering({"content": {"application/json": {}}})),
    ("typed-schema", answering(as_json({"type": "object"}))),
    ("closed-object", document(closed(a=OPEN_PART))),
    ("closed-object", document({"oneOf": [closed(), OPEN_PART]})),
    ("closed-object", document({"type": "object", "additionalProperties": TEXT})),
    ("bounded-string", document(closed(a=ref("T"), b=ref("T")), schemas={"T": ANY_TEXT})),
    ("bounded-string", document(ANY_TEXT | {"format": "email"})),
    ("bounded-string", document(ANY_TEXT | {"pattern": "^a+$"})),
    ("bounded-string", document(ANY_TEXT | {"pattern": "^a|b$"})),
    ("bounded-string", document(ANY_TEXT | {"if": {"const": "a"}, "then": {"maxLength": 1}})),
    ("bounded-array", document({"type": "array", "items": TEXT})),
    ("bounded-number", document({"type": ["number", "null"], "exclusiveMinimum": 0})),
    ("example-fits", document(TEXT | {"example": "too long"}, version="3.0.3")),
    ("example-fits", example({"a": 1})),
    ("example-fits", document(closed(id=TEXT | {"readOnly": True, "examples": [1]}))),
    ("default-fits", document(TEXT | {"default": None})),
    ("nullable-enum", document({"type": ["string", "null"], "enum": ["a"]})),
    ("nullable-enum", document(TEXT | {"nullable": True, "enum": ["a"]}, version="3.0.3")),
    ("nullable-ignored", document(TEXT | {"nullable": True})),
    ("nullable-ignored", document({"nullable": True, "allOf": [TEXT]}, version="3.0.3")),
    ("ref-siblings", document(ref("T") | {"minLength": 1}, version="3.0.3", schemas={"T": TEXT})),
    ("unknown-keyword", document(TEXT | {"minLenght": 1})),
    ("unknown-keyword", document(operation={"x-timout": 1})),
    ("openapi-spec-validator", document(schemas={"A": TEXT | {"xml": {"wrapped": "yes"}}})),
    ("ignored-header", header("Authorization")),
    ("allof-closed-object", document({"allOf": [closed(b=TEXT), OPEN_PART]})),
    ("discriminator-overlap", tagged(TEXT, {"const": "b"})),
    ("discriminator-overlap", tagged({"enum": ["a", "b"]}, {"const": "b"})),
    ("circular-union", document(schemas={"A": {"oneOf": [ref("B")]}, "B": {"allOf": [ref("A")]}})),
    ("impossible-schema", document(TEXT | {"minLength": 6})),
    ("impossible-schema", document(closed() | {"required": ["a"]})),
    ("impossible-schema", document(ANY_TEXT | {"enum": ["a", 1]})),
    ("unknown-waiver", document(x_lint_ignore={"bounded-strings": WHY})),
    ("unused-waiver", document(x_lint_ignore={"bounded-string": WHY})),
]
SOUND = [
    document(closed(a=ANY_TEXT | {"format": "uuid"}, b={"enum": [1]}, c=False)),
    document(ANY_TEXT | {"pattern": r"^([*+]|\d{2,4})$"}),
    document({"type": "integer", "format": "int32"}),
    document(ref("T") | {"maxLength": 5}, schemas={"T": ANY_TEXT}),
    document({"allOf": [OPEN_PART, {"required": ["a"]}], "unevaluatedProperties": False}),
    document(closed(a=TEXT) | {"if": {}, "then": {"properties": {"a": {"minLength": 1}}}}),
    document(closed(a=TEXT) | {"anyOf": [{"required": ["a"]}, {"maxProperties": 0}]}),
    document(closed(id=ANY_TEXT | {"readOnly": True}) | {"examples": [{"id": "a"}]}),
    document({"type": "object", "additionalProperties": TEXT, "maxProperties": 3}),
    document({"type": "array", "prefixItems": [TEXT], "items": False}),
    document(ref("A"), schemas={"A": closed(next={"oneOf": [ref("A"), {"type": "null"}]})}),
    answering(as_json({"type": "object", "properties": {"a": ANY_TEXT}})),
    with_read(answering({}, "202"), "/things/{job_id}"),
    with_read(answering({"links": {"poll": {"operationId": "read"}}}, "202"), "/status"),
    with_read(answering(as_json(closed(jobId=TEXT)), "202"), "/jobs/{job_id}"),
    tagged({"const": "a"}, {"enum": ["b", "c"]}),
    example({"a": "a"}),
    document(closed(id=TEXT | {"readOnly": True, "writeOnly": False, "default": "a"})),
    document(operation={"x-human-in-the-loop": False, "x-logo": 1}),
]


@pytest.fixture
def strict(tmp_path):
    return Workspace(tmp_path, "strict = true")


def linted(workspace, main):
    return lint(workspace.project, load(workspace, main))


@pytest.mark.parametrize(("rule", "main"), BROKEN)
def test_a_rule_finds_its_fault_and_nothing_else(strict, rule, main):
    assert [diagnostic.rule for diagnostic in linted(strict, main)] == [rule]


@pytest.mark.parametrize("main", SOUND)
def test_a_strict_spec_has_no_findings(strict, main):
    assert linted(strict, main) == []


def test_every_rule_is_tested_and_documented():
    assert {rule for rule, _ in BROKEN} == {
        r.id for r in RULES if r not in queries.RULES + effects.RULES + llm.RULES
    }
    assert (REPOSITORY / "docs/reference/lint-rules.md").read_text("utf-8") == reference_page()


@pytest.mark.parametrize(
    ("settings", "skill", "severities"),
    [
        ("", {}, ["error"]),
        ("", {"strict": False}, ["warning"]),
        ("strict = false", {}, ["warning"]),
        ("strict = false", {"strict": True}, ["error"]),
        ("rules = {bounded-string = 'warning'}", {}, ["warning"]),
        ("rules = {bounded-string = 'error'}", {"strict": False}, ["error"]),
        ("rules = {bounded-string = 'off'}", {}, []),
    ],
)
def test_levels(tmp_path, settings, skill, severities):
    found = linted(Workspace(tmp_path, settings), document(ANY_TEXT, x_skill=skill))
    assert [diagnostic.severity for diagnostic in found] == severities


def with_query(**operation):
    queries = {"add": {"sql": "INSERT INTO notes VALUES (1)"}, "ping": {"sql": "SELECT 1"}}
    return document(operation=operation, x_skill={"database": {"queries": queries}})


@pytest.mark.parametrize(
    ("main", "hint"),
    [
        (document(operation={"x-rate-limit": "2/hours"}), "write x-rate-limit: 2/hour"),
        (document(operation={"x-rate-limit": "30 per min"}), "write x-rate-limit: 30/minute"),
        (document(operation={"x-rate-limit": "3/month"}), "write x-rate-limit: 5/hour, with"),
        (document(operation={"x-idempotent": "true"}), "write x-idempotent: true"),
        (document(operation={"x-idempotent": "no"}), "write x-idempotent: false"),
        (document(operation={"x-idempotant": True}), "'x-idempotent'"),
        (document(TEXT | {"X-PII": True}), "'x-pii'"),
        (document(TEXT | {"subject": True}), "'x-subject'"),
        (document(TEXT | {"x-form": "user_id"}), "'x-from'"),
        (document(TEXT | {"x-from": "user_id"}), "a query's params"),
        (with_query(), "write x-effects: [add, ping]"),
        (with_query(**{"x-writes": False}), "write x-effects: [ping]"),
    ],
)
def test_a_guard_that_would_not_hold_is_an_error_in_a_strict_spec(tmp_path, main, hint):
    for settings, severity in (("strict = true", "error"), ("strict = false", "warning")):
        (found,) = [d for d in linted(Workspace(tmp_path, settings), main) if hint in d.hint]
        assert found.severity == severity


def test_a_finding_in_a_minified_spec_keeps_only_what_is_printed(workspace):
    main = json.dumps(document(closed(**{f"field{n}": ANY_TEXT for n in range(200)})))
    found = linted(workspace, main)
    assert len(found) == 200
    assert max(len(diagnostic.excerpt) for diagnostic in found) == 100
    _, line, marker, _ = as_text(found[150:151]).splitlines()
    assert line[marker.index("^") :].startswith('"field150"')


WAIVER = {"x-lint-ignore": {"bounded-string": WHY}}
TWO = closed(a=ANY_TEXT, b=ANY_TEXT)


@pytest.mark.parametrize(
    ("main", "waivers"),
    [
        (document(closed(a=ANY_TEXT | WAIVER, ab=ANY_TEXT)), [WHY, ""]),
        (document(TWO, operation=WAIVER), [WHY, WHY]),
        (document(TWO, x_skill=WAIVER), [WHY, WHY]),
        (document(TWO) | WAIVER, [WHY, WHY]),
        (document(ref("T"), operation=WAIVER, schemas={"T": TWO}), [WHY, WHY]),
        (document(closed(a=ref("T") | WAIVER, b=ref("T")), schemas={"T": ANY_TEXT}), [""]),
    ],
)
def test_a_waiver_covers_its_place_and_no_other(strict, main, waivers):
    found = [
        diagnostic for diagnostic in linted(strict, main) if diagnostic.rule == "bounded-string"
    ]
    assert [diagnostic.waiver for diagnostic in found] == waivers


def test_text_summarises_warnings_and_the_other_formats_list_them(workspace):
    workspace.spec("demo", document(closed(**dict.fromkeys("abcdef", ANY_TEXT))))
    text = workspace.run("lint").stdout
    assert text.count("[bounded-string]") == 1
    assert "and 5 more" in text
    assert text.endswith("1 skill: 0 errors, 6 warnings\n")
    assert workspace.run("lint", "--all").stdout.count("[bounded-string]") == 6
    github = workspace.run("lint", "--strict", "--format", "github", expect=1).stdout
    assert github.count("::error file=specs/demo/openapi.yaml,line=") == 6
    sarif = json.loads(workspace.run("lint", "--format", "sarif").stdout)
    assert [result["level"] for result in sarif["runs"][0]["results"]] == ["warning"] * 6


def test_one_broken_spec_does_not_hide_the_findings_of_another(strict):
    strict.spec("first", "openapi: [")
    strict.spec("second", document(ANY_TEXT))
    found = json.loads(strict.run("lint", "--format", "json", expect=1).stdout)["diagnostics"]
    assert [(record["skill"], record["rule"]) for record in found] == [
        ("first", "syntax"),
        ("second", "bounded-string"),
    ]


def test_an_unknown_rule_in_the_settings_is_wrong_usage(tmp_path):
    workspace = Workspace(tmp_path, "rules = {bounded-strings = 'off'}")
    workspace.spec("demo", document())
    assert "did you mean 'bounded-string'?" in workspace.run("lint", expect=2).stderr
