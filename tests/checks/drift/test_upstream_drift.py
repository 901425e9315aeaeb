"""`skillc drift` for upstreams: which of a vendor's changes make a skill's calls fail."""

import json
from copy import deepcopy

import pytest
import yaml

from skillc.checks.drift import drift
from skillc.core.jsonvalue import lookup, split_pointer
from support.effects import scripted_upstream
from support.projects import Workspace
from support.specs import ref
from support.vendors import TEXT, answering, calling, vendor_spec

VARIABLE = "SKILL_NOTES__VENDOR__SPEC_URL"
GONE = ...
ORDER = {
    "type": "object",
    "additionalProperties": False,
    "required": ["id"],
    "properties": {
        "id": TEXT,
        "state": {"enum": ["open", "paid"]},
        "link": TEXT | {"format": "uri"},
        "cents": {"type": "integer", "format": "int32"},
    },
}
FORM = {"type": "object", "properties": {"note": TEXT | {"maxLength": 50}}}
STORED = vendor_spec(
    {
        "POST order": {
            "parameters": [{"name": "dry", "in": "query", "schema": TEXT}],
            "requestBody": answering(FORM, "application/x-www-form-urlencoded"),
            "responses": {"200": answering(ref("Order"))},
        }
    },
    servers=[{"url": "https://vendor.example.test/v1"}],
    security=[{"token": []}],
    components={
        "schemas": {"Order": ORDER},
        "securitySchemes": {
            "token": {"type": "http", "scheme": "bearer"},
            "oauth": {"type": "oauth2", "flows": {}},
            "key": {"type": "apiKey", "in": "header", "name": "Key"},
        },
    },
)
POST = "/paths/~1order/post"
SENT = f"{POST}/requestBody/content/application~1x-www-form-urlencoded/schema"
ANSWER = "/components/schemas/Order"


def changed(edits):
    document = json.loads(json.dumps(STORED))
    for at, value in edits.items():
        *steps, last = split_pointer(at)
        owner = lookup(document, steps)
        owner.pop(last) if value is GONE else owner.update({last: deepcopy(value)})
    return document


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("drift"))
    calling(workspace, STORED)
    return workspace


def against(project, source):
    return drift(project.project, None, {VARIABLE: str(source)})


@pytest.mark.parametrize(
    "edits",
    [
        {},
        {"/paths/~1other": {"get": {"responses": "not valid, and not used"}}},
        {f"{POST}/operationId": "createOrder"},
        {f"{SENT}/properties/tip": {"type": "integer"}},
        {f"{SENT}/properties/note/maxLength": 60},
        {f"{ANSWER}/properties/tax": {"type": "integer"}},
        {f"{ANSWER}/additionalProperties": GONE},
        {f"{ANSWER}/properties/state/enum": ["open"]},
        {f"{ANSWER}/properties/link/format": GONE},
        {f"{POST}/responses/503": answering(TEXT), f"{POST}/responses/429": answering(TEXT)},
        {f"{POST}/responses/200/content/text~1csv": {}},
        {"/security": [{"key": []}, {"oauth": []}]},
    ],
    ids=str,
)
def test_a_change_that_no_call_notices_fits(project, tmp_path, edits):
    (tmp_path / "now.json").write_text(json.dumps(changed(edits)))
    result = against(project, tmp_path / "now.json")
    assert (result.exit_code, result.diagnostics, result.checks[0].status) == (0, [], "fits")


@pytest.mark.parametrize(
    ("edits", "rule", "witness"),
    [
        ({POST: GONE}, "operation-removed", None),
        ({f"{POST}/parameters": []}, "parameter-removed", None),
        ({f"{SENT}/required": ["note"]}, "required-changed", {}),
        ({f"{SENT}/required": ["tip"], f"{SENT}/properties/tip": TEXT}, "required-changed", {}),
        ({f"{SENT}/properties/note/maxLength": 0}, "bound-changed", "note"),
        ({f"{ANSWER}/required": GONE}, "required-changed", {}),
        ({f"{ANSWER}/properties/state/enum": ["open", "lost"]}, "enum-changed", "state"),
        ({f"{ANSWER}/properties/cents/format": "int64"}, "format-changed", "cents"),
        (
            {f"{ANSWER}/properties/id/type": "integer", f"{ANSWER}/properties/tax": TEXT},
            "type-changed",
            "id",
        ),
        ({f"{POST}/responses/200": answering(TEXT, "text/csv")}, "media-type-changed", None),
        ({f"{POST}/responses/402": answering(TEXT)}, "status-added", None),
        ({"/security": [{"key": []}]}, "security-changed", None),
        ({"/security": [{"oauth": ["orders"]}]}, "security-changed", None),
    ],
    ids=str,
)
def test_a_change_that_can_fail_a_call_is_reported(project, tmp_path, edits, rule, witness):
    (tmp_path / "now.yaml").write_text(yaml.safe_dump(changed(edits)))
    result = against(project, (tmp_path / "now.yaml").as_uri())
    (found,) = result.as_json()["diagnostics"]
    assert (result.exit_code, found["rule"], found["file"]) == (1, rule, "specs/notes/vendor.json")
    assert (
        witness in found["witness"] if isinstance(witness, str) else found.get("witness") == witness
    )


def test_a_deprecation_or_a_new_server_only_warns(project, tmp_path):
    edits = {f"{POST}/deprecated": True, "/servers": [{"url": "https://vendor.example.test/v2"}]}
    (tmp_path / "now.json").write_text(json.dumps(changed(edits)))
    result = against(project, tmp_path / "now.json")
    assert (result.exit_code, [one.severity for one in result.diagnostics]) == (0, ["warning"] * 2)


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ((404, b""), "the server answered 404"),
        ("drop", "the download failed"),
        ((200, b"<html>Sign in</html>"), "does not load: openapi.yaml:1:1: this is not an OpenAPI"),
        ((200, changed({ANSWER: {"$ref": "../a.yaml"}})), "does not load"),
    ],
)
def test_a_spec_that_cannot_be_had_is_no_pass(project, answer, said):
    with scripted_upstream() as server:
        server.script = [answer]
        result = against(project, f"{server.url}/spec?token=PRIVATE")
    assert result.exit_code == 2
    assert said in result.checks[0].summary
    assert "PRIVATE" not in json.dumps(result.as_json())


def test_the_command_downloads_the_spec_and_exits_with_1(project, monkeypatch):
    assert f"skipped: {VARIABLE} is not set" in project.run("drift").stdout
    with scripted_upstream() as server:
        current = changed({f"{ANSWER}/properties/state/enum": ["open", "lost"]})
        server.script = [(302, b"", {"Location": "/moved"}), (200, current)]
        monkeypatch.setitem(project.env, VARIABLE, f"{server.url}/spec")
        monkeypatch.setitem(project.env, "SKILL_NOTES__VENDOR__SECRET", "PRIVATE")
        report = json.loads(project.run("drift", "notes", "--format", "json", expect=1).stdout)
    assert (report["passed"], report["checks"][0]["status"]) == (False, "drifted")
    assert report["diagnostics"][0]["witness"]["state"] == "lost"
    assert not any("PRIVATE" in f"{sent.target}{sent.headers}" for sent in server.requests)
