"""Spec files as people save them, and the limits on them."""

import json
from decimal import Decimal

import pytest

from skillc.compiler.spec.code_hash import code_hash
from skillc.compiler.spec.load import load_spec
from skillc.core.jsonvalue import dumps
from support.projects import Workspace
from support.specs import document, issues, load

PLAIN = """\
openapi: 3.1.0
info: {title: Größe 😀, version: '1'}
paths:
  /things:
    get:
      description: |
        Two
        lines.
      parameters:
        - {name: a, in: query, schema: {type: string, minLength: 1, maxLength: 5}}
        - {name: b, in: query, schema: {maxLength: 9, type: string, minLength: 1}}
        - {name: c, in: query, schema: {enum: ['NO', '2024-01-01', 'on', '1_000', '12:30']}}
      responses:
        '200': {description: Fine.}
"""
FIRST = "{type: string, minLength: 1, maxLength: 5}"
SECOND = "{maxLength: 9, type: string, minLength: 1}"
SAVED = {
    "bom": PLAIN.encode("utf-8-sig"),
    "crlf": PLAIN.replace("\n", "\r\n").encode(),
    "cr": PLAIN.replace("\n", "\r").encode(),
    **{name: PLAIN.encode(name) for name in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")},
    "markers": f"%YAML 1.2\n---\n{PLAIN}...\n",
    "empty last document": f"---\n{PLAIN}---\n# nothing\n",
    "comments": "# About\n" + PLAIN.replace("get:", "get:  # a comment"),
    "unquoted": PLAIN.replace("'", "").replace("version: 1", "version: !!str 1"),
    "merge": PLAIN.replace(FIRST, f"&text {FIRST}").replace(SECOND, "{<<: *text, maxLength: 9}"),
    "merge last": PLAIN.replace(FIRST, f"&t {FIRST}").replace(SECOND, "{maxLength: 9, <<: [*t]}"),
    "whole numbers": PLAIN.replace("maxLength: 5", "maxLength: 5.0"),
}


def outcome(workspace, name, content):
    workspace.write(f"specs/demo/{name}", content)
    spec = load_spec(workspace.project, "demo")
    return dumps(spec.contract.document), code_hash(workspace.project, spec)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return outcome(Workspace(tmp_path_factory.mktemp("plain")), "openapi.yaml", PLAIN)


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same_contract_and_hash(workspace, plain, form):
    assert outcome(workspace, "openapi.yaml", SAVED[form]) == plain


@pytest.mark.parametrize("name", ["openapi.json", "openapi.yml"])
def test_json_gives_the_same_contract_and_hash(workspace, plain, tmp_path_factory, name):
    value = load(Workspace(tmp_path_factory.mktemp("yaml")), PLAIN).parsed[""]
    assert outcome(workspace, name, json.dumps(value, indent="\t").encode()) == plain


def test_scalars_follow_yaml_1_2_and_stay_exact(workspace):
    values = "[1e3, 0x1F, 0o17, -.5, 0.12345678901234567890, 18446744073709551617, ~, True, y]"
    spec = load(workspace, f"{PLAIN}x-values: {values}\nx-text: a\u2028b\x85c\n")
    exact = Decimal("0.12345678901234567890")
    expected = [1000, 31, 15, -0.5, exact, 2**64 + 1, None, True, "y"]
    assert spec.contract.document["x-values"] == expected
    assert spec.contract.document["x-text"] == "a\u2028b\x85c"


@pytest.mark.parametrize(
    ("content", "place", "cause", "hint"),
    [
        ("openapi: 3.1.0\ninfo:\n\ttitle: a\n", "3:1", "tab", "spaces"),
        (PLAIN + "info: {}\n", "15:1", "'info' is already on line 2", "merge"),
        (PLAIN + "        200: {}\n", "15:9", "'200' is already on line 14", "merge"),
        ('{"openapi": "3.1.0",\n "a": 1, "a": 2}', "2:10", "already", "merge"),
        ("swagger: 2.0\n", "1:1", "only the version '2.0'", "quotes"),
        ("# Note\nopenapi: 3.3.0\n", "2:1", "3.3.0 is not supported", "3.2.0"),
        ("openapi: 3.0\n", "1:1", "three numbers", "3.0.3"),
        ("openapi:\xa03.1.0\ninfo: {}\n", "1:9", "no-break space", "plain space"),
        ("```yaml\n" + PLAIN, "1:1", "Markdown fence", "delete"),
        ("", "1:1", "empty", "openapi: 3.1.0"),
        (PLAIN + "---\na: 1\n", "16:1", "second YAML document", "$ref"),
        (PLAIN + "x-a: b: c\n", "15:7", "not YAML", "quote"),
        (PLAIN + 'x-a: "\\d"\n', "15:7", "escape", "single quotes"),
        (PLAIN + "x-a: &a [*a]\n", "15:10", "*a", "$ref"),
        (PLAIN + "x-a: !include b\n", "15:6", "!include", "$ref"),
        (PLAIN + "x-a: .inf\n", "15:6", ".inf", "finite"),
        (PLAIN + "x-a: 1e99999\n", "15:6", "digits", "shorter"),
        (PLAIN + "x-a: {{b}}\n", "15:7", "key must be text", "quote"),
        (PLAIN + "x-a: \x1b[2J\n", "15:6", "U+001B", "delete"),
        ("openapi: 3.1.0\nx-a: Größe\n".encode("cp1252"), "2:8", "not UTF-8", "save"),
        (b"\xef\xbb\xbfopenapi: 3.1.0\nx-a: Gr\xf6", "2:8", "not UTF-8 from", "save"),
        ("openapi: 3.1.0\nx".encode("utf-16") + b"\x00\xdc", "2:2", "not UTF-16 from", "save"),
    ],
)
def test_a_file_that_cannot_be_read_gets_place_cause_and_hint(
    workspace, content, place, cause, hint
):
    [found] = [issue for issue in issues(workspace, content) if cause in issue.message]
    assert str(found.location) == f"specs/demo/openapi.yaml:{place}"
    assert hint in found.hint


def test_a_json_file_is_held_to_json(workspace):
    workspace.write("specs/demo/openapi.json", '{\n "openapi": "3.1.0",\n}')
    assert "not JSON" in workspace.run("lint", expect=1).stdout


def laughs(text, levels):
    lines = (f"x-{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]" for n in range(levels))
    return f"{PLAIN}x-0: &a0 {text}\n" + "\n".join(lines)


@pytest.mark.parametrize(
    ("content", "setting"),
    [
        pytest.param(laughs("a", 30), "spec_nodes", id="aliases"),
        pytest.param(laughs("a" * 100_000, 3), "spec_bytes", id="aliased text"),
        pytest.param(PLAIN + "x-a: " + "[" * 500_000, "spec_depth", id="deep YAML"),
        pytest.param('{"a":' * 500_000, "spec_depth", id="deep JSON"),
        pytest.param(
            f"{PLAIN}x-a: &a {'[' * 60}{']' * 60}\nx-b: {'[' * 60}*a{']' * 60}",
            "spec_depth",
            id="deep through an alias",
        ),
    ],
)
def test_a_spec_past_a_limit_is_refused(workspace, content, setting):
    [found] = issues(workspace, content)
    assert found.rule == "limit"
    assert setting in found.hint


def test_the_limit_on_size_is_for_all_files_together(tmp_path):
    workspace = Workspace(tmp_path, "limits = {spec_bytes = 1000}")
    main, files = document({"$ref": "a.yaml"}), {"a.yaml": "description: " + "a" * 800}
    [found] = issues(workspace, main, files)
    assert (found.location.path, found.rule) == ("specs/demo/a.yaml", "limit")


def test_the_deepest_spec_that_any_setting_allows_loads(tmp_path):
    schema = {"type": "string"}
    for _ in range(140):
        schema = {"items": schema}
    workspace = Workspace(tmp_path, "limits = {spec_depth = 100000}")
    assert load(workspace, document(schema)).contract.operations
    for _ in range(10):
        schema = {"items": schema}
    assert issues(workspace, document(schema))[0].rule == "limit"


def test_reading_stops_at_the_first_value_past_the_limit(tmp_path):
    workspace = Workspace(tmp_path, "limits.spec_nodes = 100")
    [found] = issues(workspace, f"{PLAIN}x-a: [{'0,' * 100} !unread 0]")
    assert found.message == "the file holds more than 100 values, with aliases"
