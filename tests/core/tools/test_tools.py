"""The derivation of tools from a contract."""

import re
from random import Random

import pytest

from skillc.core.contract.reader import read_contract
from skillc.core.jsonvalue import ABSENT, dumps
from skillc.core.schema.validator import Validator, validator_for
from skillc.core.tools.providers import offer
from skillc.core.tools.tool import all_tools
from skillc.core.wire.messages import Reply
from skillc.core.wire.problems import Problem
from skillc.core.wire.validation import check_arguments
from support import random_schemas
from support.provider_rules import as_a_strict_model_writes, check_anthropic, check_openai

pytestmark = pytest.mark.slow


TEXT = {"type": "string"}


def contract(paths, skill="shop", schemas=None):
    document = {"x-skill": {"id": skill}, "paths": paths, "components": {"schemas": schemas or {}}}
    return read_contract(document)


def content(schema, media_type="application/json"):
    return {"content": {media_type: {"schema": schema}}}


def tool_for(body=None, *parameters, required=True, schemas=None, media="application/json"):
    operation = {"operationId": "act", "parameters": list(parameters)}
    if body is not None:
        operation["requestBody"] = content(body, media) | {"required": required}
        operation["responses"] = {"200": content(body)}
    [tool] = all_tools(contract({"/things": {"post": operation}}, schemas=schemas))
    return tool


def parameter(name, place, schema=TEXT):
    return {"name": name, "in": place, "schema": schema}


def names(skill, ids):
    paths = {f"/{n}": {"get": {"operationId": name}} for n, name in enumerate(ids)}
    return [tool.name for tool in all_tools(contract(paths, skill))]


def test_names_are_valid_distinct_and_independent_of_other_operations():
    ids = ["fooBar", "foo_bar", "foo.bar", "foo bar", "größe", "注文", "支払", "x" * 70, "x" * 71]
    ids.append(names("shop", ["foo.bar"])[0].removeprefix("shop__"))
    together = names("shop", ids)
    assert together[:2] == ["shop__fooBar", "shop__foo_bar"]
    assert together == [names("shop", [name])[0] for name in ids]
    every = together + names("s" * 80, ids) + names("s" * 81, ids)
    assert len(set(every)) == len(every)
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in every)


@pytest.mark.parametrize("others", [True, False])
def test_a_boolean_for_other_properties_is_kept(others):
    tool = tool_for({"type": "object", "properties": {"a": TEXT}, "additionalProperties": others})
    assert tool.inputs.schema["additionalProperties"] is others
    assert tool.outputs.schema["additionalProperties"] is others


def test_annotations_follow_the_method():
    methods = ["get", "post", "put", "patch", "delete"]
    tools = all_tools(contract({"/a": {method: {} for method in methods}}))
    hints = [[key for key, value in tool.annotations.items() if value] for tool in tools]
    assert hints == [
        ["readOnlyHint", "idempotentHint"],
        [],
        ["destructiveHint", "idempotentHint"],
        ["destructiveHint"],
        ["destructiveHint", "idempotentHint"],
    ]


def test_the_same_name_in_several_places_does_not_collide():
    body = {"type": "object", "properties": {"id": TEXT, "query_id": TEXT}}
    places = [parameter("id", place) for place in ("path", "query", "header", "cookie")]
    tool = tool_for(body, *places, parameter("filter[a]", "query"), parameter("from", "query"))
    given = {name: name for name in tool.inputs.schema["properties"]}
    arguments = tool.inputs.arguments(given)
    assert arguments.body == {"id": "id", "query_id": "query_id"}
    assert (arguments.path, arguments.headers) == ({"id": "path_id"}, {"id": "header_id"})
    assert arguments.cookies == {"id": "cookie_id"}
    assert arguments.query.pop("id").startswith("query_id_")
    assert arguments.query == {"filter[a]": "filter_a_", "from": "from"}


def test_an_optional_body_stays_absent_and_a_read_only_property_is_not_offered():
    body = {"type": "object", "properties": {"id": TEXT | {"readOnly": True}, "note": TEXT}}
    tool = tool_for(body, parameter("id", "path"), required=False)
    assert list(tool.inputs.schema["properties"]) == ["id", "note"]
    assert tool.inputs.arguments({"id": "7"}).body is ABSENT


@pytest.mark.parametrize(
    ("media", "value", "expected"),
    [
        ("text/plain", "grüß", "grüß".encode()),
        ("image/*", "AAE=", b"\0\1"),
        ("application/x-www-form-urlencoded", {"a": "x&y", "b": [1, 2]}, b"a=x%26y&b=1&b=2"),
        ("multipart/form-data", {"file": "AAE="}, b"application/octet-stream\r\n\r\n\0\1\r\n--"),
    ],
)
def test_bodies_that_are_not_json(media, value, expected):
    tool = tool_for({"properties": {"file": TEXT | {"format": "binary"}}}, media=media)
    arguments = tool.inputs.arguments({"body": value})
    assert expected in check_arguments(tool.contract, tool.operation, arguments).body
    with pytest.raises(Problem, match="/body: must be of type"):
        tool.inputs.arguments({"body": 5})


def test_shared_schemas_do_not_multiply():
    schemas = {"S0": TEXT}
    for level in range(1, 60):
        below = {"$ref": f"#/components/schemas/S{level - 1}"}
        schemas[f"S{level}"] = {"type": "object", "properties": dict.fromkeys("abc", below)}
    tool = tool_for(schemas["S59"], schemas=schemas)
    assert len(dumps(tool.definition)) < 200_000
    tool = tool_for(
        {"properties": dict.fromkeys("abcdefghijklmnop", schemas["S7"])}, schemas=schemas
    )
    [offered] = offer([tool.definition], "openai", strict=True).values()
    assert "more than" in offered.shortfall and offered.definition["strict"] is False


def test_what_a_provider_cannot_enforce_is_described():
    price = {"type": "number", "minimum": 1, "description": "Net."}
    code = {"type": "string", "pattern": "^(?!x)", "maxLength": 5}
    tool = tool_for({"properties": {"price": price, "code": code}, "required": ["price", "code"]})
    [offered] = offer([tool.definition], "anthropic", strict=True).values()
    assert offered.definition["input_schema"]["properties"] == {
        "price": {"type": "number", "description": "Net.\n\nMust be at least 1."},
        "code": TEXT
        | {"description": "Must match the pattern ^(?!x). Must have at most 5 characters."},
    }


def test_strict_tools_can_tell_null_from_absence_and_carry_free_values():
    members = {"note": {"type": ["string", "null"]}, "size": TEXT, "tags": {"type": "object"}}
    [offered] = offer([tool_for({"properties": members}).definition], "openai", True).values()
    undo, nothing = offered.input.undo, dict.fromkeys(members)
    assert undo(nothing, ()) == {}
    assert undo(nothing | {"note": {"send_null": True}}, ()) == {"note": None}
    assert undo(nothing | {"tags": '{"a": null}'}, ()) == {"tags": {"a": None}}
    with pytest.raises(Problem, match="/tags: must be JSON text"):
        undo({"tags": "{a"}, ())


def random_tools(count):
    for seed in range(count):
        rng = Random(seed)
        root = random_schemas.schema(rng, 3)
        if seed % 2:
            members = {name: random_schemas.schema(rng, 2) for name in ("a", "b")}
            root = {"type": "object", "properties": members}
            root |= random_schemas.keywords(rng, 1, recursive=False)
        reference = {"$ref": "#/components/schemas/Root"}
        tool = tool_for(reference, parameter("a", "query"), schemas={"Root": root})
        yield tool, reference, [random_schemas.value(rng) for _ in range(25)]


def test_schemas_agree_with_the_validator():
    accepted = 0
    for tool, body, values in random_tools(400):
        inputs, body = tool.inputs, tool.contract.schemas.compile(body)
        [query] = inputs.parameters
        input_schema, output_schema = Validator(inputs.schema), Validator(tool.outputs.schema)
        hides = "readOnly" in dumps(tool.contract.document)
        for value in values:
            if validator_for(body, "response").accepts(value):
                answer = tool.outputs.structured(Reply(200, value, {}, "application/json"))
                assert output_schema.accepts(answer), (tool.contract.document, value)
            if inputs.is_flat and not (isinstance(value, dict) and query not in value):
                continue
            given = (value if inputs.is_flat else {"body": value}) | {query: "q"}
            assert inputs.arguments(given).body == value
            verdict = validator_for(body, "request").accepts(value)
            accepted += verdict
            if verdict or not hides:
                assert input_schema.accepts(given) == verdict, (tool.contract.document, value)
    assert accepted > 500


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_strict_rewriting_keeps_the_rules_and_is_undone(provider):
    undone = 0
    for tool, _, values in random_tools(400):
        [offered] = offer([tool.definition], provider, strict=True).values()
        (check_anthropic if provider == "anthropic" else check_openai)([offered.definition])
        loose, strict = Validator(tool.inputs.schema), Validator(offered.input.schema)
        for value in () if offered.shortfall else values:
            given = value if tool.inputs.is_flat else {"body": value}
            written = as_a_strict_model_writes(given, offered.input.schema)
            if loose.accepts(given) and strict.accepts(written):
                assert offered.input.undo(written, ()) == given, tool.contract.document
                undone += 1
    assert undone > 500


LETTERS = {"type": "string", "pattern": r"^\p{L}+$"}


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"type": "array", "prefixItems": [TEXT, {"type": "integer"}]}, ["a", 1, None]),
        ({"type": "array"}, [1]),
        (LETTERS, "é"),
        ({"type": "string", "not": LETTERS}, "1"),
        ({"oneOf": [LETTERS, {"type": "string", "pattern": r"^\P{L}+$"}]}, "1"),
        (TEXT | {"if": LETTERS, "then": {"maxLength": 1}}, "12"),
        (
            {
                "type": "object",
                "patternProperties": {r"^\p{L}$": TEXT},
                "additionalProperties": False,
            },
            {"é": "a"},
        ),
        ({"enum": ['12"', "foot"]}, '12"'),
        ({"const": "a\nb"}, "a\nb"),
    ],
)
def test_openai_gets_none_of_the_schemas_that_fail_a_whole_request(schema, value, strict):
    tool = tool_for({"type": "object", "properties": {"a": schema}, "required": ["a"]})
    listed = {"name": tool.name, "description": "Acts.", "inputSchema": tool.inputs.schema}
    [offered] = offer([listed], "openai", strict).values()
    check_openai([offered.definition])
    assert offered.definition["strict"] is strict
    parameters = offered.definition["parameters"]
    written = as_a_strict_model_writes({"a": value}, parameters) if strict else {"a": value}
    assert Validator(parameters).accepts(written)
    assert offered.input.undo(written, ()) == {"a": value}
    assert ("p{L}" in dumps(parameters)) == ("p{L}" in dumps(schema))  # A model is still told.


@pytest.mark.parametrize("provider", ["anthropic", "openai", "openai-chat"])
def test_a_deprecated_operation_says_so_even_if_its_description_is_shortened(provider):
    old = {"operationId": "old", "deprecated": True, "description": "Long. " * 400}
    paths = {"/old": {"get": old}, "/new": {"get": {"operationId": "new", "deprecated": False}}}
    definitions = [tool.definition for tool in all_tools(contract(paths))]
    offered = [one.definition for one in offer(definitions, provider, strict=True).values()]
    for tools in (definitions, [one.get("function", one) for one in offered]):
        assert [one["description"].startswith("Deprecated") for one in tools] == [True, False]
