import json
import os

import pytest

from skillc.compiler.spec.load import load_spec
from skillc.core.diagnostics import DiagnosticError
from skillc.core.jsonvalue import descendants
from support.specs import DONE, accepts, as_json, document, issues, load, ref

TEXT, COUNT = {"type": "string"}, {"type": "integer"}


def names(spec):
    return [name for name in spec.contract.schemas.definitions if name != "SkillcProblem"]


def pair(first, second):
    return {"prefixItems": [{"$ref": first}, {"$ref": second}]}


@pytest.mark.parametrize(
    ("body", "schemas", "files", "hoisted"),
    [
        (
            pair("a.yaml", "sub/b c.json#/N"),
            {},
            {"a.yaml": TEXT, "sub/b c.json": {"N": COUNT}},
            "N",
        ),
        (
            pair("a.yaml#/T", "b.yaml#/T"),
            {},
            {"a.yaml": {"T": TEXT}, "b.yaml": {"T": COUNT}},
            "b_T",
        ),
        (pair("#/components/schemas/T", "b.yaml#/T"), {"T": TEXT}, {"b.yaml": {"T": COUNT}}, "b_T"),
        (
            pair("#/components/schemas/A/properties/a~1b", "#/components/schemas/A/$defs/N%25"),
            {"A": {"properties": {"a/b": TEXT}, "$defs": {"N%": COUNT}}},
            {},
            "A_a_b",
        ),
        (
            pair("#text", "urn:count"),
            {"A": {"$defs": {"T": TEXT | {"$anchor": "text"}, "N": COUNT | {"$id": "urn:count"}}}},
            {},
            "T",
        ),
        (
            ref("A"),
            {
                "A": pair("#/$defs/T", "n") | {"$id": "https://x.example/a", "$defs": {"T": TEXT}},
                "N": COUNT | {"$id": "https://x.example/n"},
            },
            {},
            "T",
        ),
        (
            ref("A"),
            {"A": pair("#/components/schemas/T", "n.yaml") | {"$id": "urn:a"}, "T": TEXT},
            {"n.yaml": COUNT},
            "n",
        ),
        (
            {"prefixItems": [{"$dynamicRef": "#t"}, {"$dynamicRef": "#/components/schemas/N"}]},
            {"T": TEXT | {"$dynamicAnchor": "t"}, "N": COUNT},
            {},
            "T",
        ),
        (
            {"$ref": "old.json"},
            {},
            {
                "old.json": {
                    "$schema": "http://json-schema.org/draft-07/schema#",
                    "items": [{"$ref": "#/definitions/T", "maxLength": 0}, COUNT],
                    "definitions": {"T": TEXT},
                }
            },
            "T",
        ),
    ],
)
def test_every_kind_of_reference_ends_as_a_component(workspace, body, schemas, files, hoisted):
    spec = load(workspace, document(body, schemas=schemas), files)
    assert [accepts(spec, value) for value in (["a", 1], [1, 1], ["a", "a"])] == [
        True,
        False,
        False,
    ]
    assert hoisted in names(spec)
    assert names(spec)[: len(schemas)] == list(schemas)
    for node in descendants(spec.contract.document["components"]["schemas"]):
        if isinstance(node, dict) and "$ref" in node:
            assert node["$ref"].removeprefix("#/components/schemas/") in names(spec)


def test_a_component_that_only_refers_to_a_file_names_its_schema(workspace):
    main = document({"$ref": "pet.yaml"}, schemas={"Pet": {"$ref": "pet.yaml"}})
    spec = load(workspace, main, {"pet.yaml": "type: array\nitems: {$ref: '#'}"})
    assert spec.contract.schemas.definitions["Pet"] == {"type": "array", "items": ref("Pet")}
    assert names(spec) == ["Pet"]
    assert str(spec.locate("/components/schemas/Pet/items")) == "specs/demo/pet.yaml:2:1"


def test_a_ref_key_in_data_or_as_a_property_name_is_left_alone(workspace):
    data = {"$ref": "https://x.example/"}
    body = {"properties": {"$ref": TEXT}, "enum": [data], "default": data, "examples": [data]}
    spec = load(workspace, document(body, x_note=data))
    assert spec.contract.operations["send"].body.content[0].schema.source == body


def test_discriminator_mappings_follow_their_schemas(workspace):
    union = {
        "oneOf": [{"$ref": "cat.yaml"}, ref("Dog")],
        "discriminator": {"propertyName": "kind", "mapping": {"c": "cat.yaml", "d": "Dog"}},
    }
    spec = load(workspace, document(schemas={"Pet": union, "Dog": {}}), {"cat.yaml": {}})
    mapping = spec.contract.schemas.definitions["Pet"]["discriminator"]["mapping"]
    assert mapping == {"c": ref("cat")["$ref"], "d": ref("Dog")["$ref"]}


def test_path_items_parameters_and_responses_come_from_other_files(workspace):
    item = """\
        get:
          parameters: [{$ref: '../common.yaml#/Limit'}]
          responses: {'200': {$ref: '../common.yaml#/Fine'}}
    """
    common = {
        "Limit": {"name": "limit", "in": "query", "schema": {"$ref": "#/N"}},
        "Fine": {"description": "Fine."} | as_json({"$ref": "openapi.yaml#/components/schemas/T"}),
        "N": COUNT,
    }
    paths = {"/a": {"$ref": "paths/a.yaml", "put": {"responses": DONE}}}
    main = document(schemas={"T": TEXT}, paths=paths)
    spec = load(workspace, main, {"paths/a.yaml": item, "common.yaml": common})
    get = spec.contract.operations["get_a"]
    assert (get.parameters[0].schema.source, get.success.content[0].schema.source) == (
        ref("N"),
        ref("T"),
    )
    assert str(spec.locate(get.pointer + "/responses")) == "specs/demo/paths/a.yaml:3:3"
    assert spec.locate("/paths/~1a/put").path == "specs/demo/openapi.yaml"
    assert [path.name for path in spec.files] == ["openapi.yaml", "a.yaml", "common.yaml"]


def test_a_3_0_name_that_3_1_forbids_is_respelled(workspace):
    spec = load(workspace, document(ref("Größe«A»"), version="3.0.3", schemas={"Größe«A»": TEXT}))
    assert names(spec) == ["Grosse_A"]
    assert not accepts(spec, 1)


@pytest.mark.parametrize(
    ("reference", "cause", "mend"),
    [
        ("#/components/schemas/Thnig", "there is no 'Thnig'", "did you mean 'Thing'?"),
        ("#components/schemas/Thing", "no such $anchor", "slash"),
        ("missing.yaml", "there is no file specs/demo/missing.yaml", "relative"),
        ("https://x.example/a.json", "remote", "save a copy"),
        ("//x.example/a.json", "remote", "save a copy"),
        ("../../../outside.yaml", "out of the project", "copy"),
        ("link.yaml", "out of the project", "copy"),
        ("../../.env", "hidden", "dot"),
        ("pipe", "there is no file", "relative"),
        ("a%00b", "cannot read", "name"),
        ("http://[", "not a URI", "path"),
    ],
)
def test_a_reference_that_leads_nowhere(workspace, tmp_path_factory, reference, cause, mend):
    outside = tmp_path_factory.mktemp("outside") / "outside.yaml"
    outside.write_text("type: string")
    folder = workspace.write(".env", "type: string").parent / "specs/demo"
    folder.mkdir(parents=True)
    (folder / "link.yaml").symlink_to(outside)
    os.mkfifo(folder / "pipe")
    [found] = issues(workspace, document({"$ref": reference}, schemas={"Thing": {}}))
    assert cause in found.message
    assert mend in found.hint
    assert found.excerpt[found.location.column - 1 :].startswith('"$ref"')


def own_callback():
    item = {"get": {"callbacks": {"c": {"{$url}": {"$ref": "#/paths/~1a"}}}}}
    return document(paths={"/a": item})


@pytest.mark.parametrize(
    ("main", "cause"),
    [
        (document(schemas={"A": ref("B"), "B": {"allOf": [ref("A")]}}), "A -> B -> A"),
        (document(schemas={f"S{n}": ref(f"S{n + 1}") for n in range(500)} | {"S500": {}}), "row"),
        (
            document(components={"responses": {"A": {"$ref": "#/components/responses/A"}}}),
            "never reach a response",
        ),
        (document(paths={"/a": {"$ref": "#/paths/~1a"}}), "never reaches a path item"),
        (own_callback(), "too deep"),
        (
            document(
                schemas={
                    "A": {"$id": "urn:a", "$dynamicAnchor": "n", "items": {"$dynamicRef": "#n"}},
                    "B": {"$id": "urn:b", "$dynamicAnchor": "n", "$ref": "urn:a"},
                }
            ),
            "several possible targets",
        ),
    ],
)
def test_references_without_an_end_are_refused(workspace, main, cause):
    [found] = issues(workspace, main)
    assert cause in found.message


def test_a_large_json_file_reads_like_a_small_one(workspace):
    def loaded(padding, schema):
        text = json.dumps(document("SCHEMA"), indent=1).replace('"SCHEMA"', schema)
        workspace.write("specs/demo/openapi.json", text + " " * padding)
        try:
            return repr(load_spec(workspace.project, "demo", validate=False).parsed)
        except DiagnosticError as error:
            return error.diagnostics

    for schema, is_valid in (
        ('{"enum": [2.0, -0.0, 1e2, 0.1, 1e400, 1.00000000000000000001, "\\ud83d\\ude00"]}', True),
        ('{"allOf": [{}, {"minLength": "two"}]}', False),
        ('{"$ref": "#/paths/missing"}', False),
        ('{"type": "string", "type": "integer"}', False),
        ('{"const": NaN}', False),
    ):
        small = loaded(0, schema)
        assert (loaded(600_000, schema), isinstance(small, str)) == (small, is_valid)
