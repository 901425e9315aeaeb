"""The providers' documented rules for tool definitions, written apart from the exporter."""

import re

import jsonschema_rs
from referencing.jsonschema import DRAFT202012

from skillc.core.jsonvalue import dumps
from skillc.core.schema.validator import Validator

FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
SHAPE = {"type", "description", "properties", "required", "additionalProperties", "items"}
SHAPE |= {"anyOf", "enum", "format", "pattern", "minItems"}
BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "maxItems"}


def nodes(schema, depth=1):
    """Each schema of a strict one, with its level of nesting."""
    yield schema, depth
    for branch in schema.get("anyOf", ()):
        yield from nodes(branch, depth)
    inside = [*schema.get("properties", {}).values()]
    for inner in inside + ([schema["items"]] if "items" in schema else []):
        yield from nodes(inner, depth + 1)


def every_schema(schema):
    if isinstance(schema, dict):
        yield schema
        for inner in DRAFT202012.subresources_of(schema):
            yield from every_schema(inner)


def check_root(schema):
    assert schema["type"] == "object"
    assert not schema.keys() & {"oneOf", "anyOf", "allOf", "enum", "not", "$ref"}
    assert all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name) for name in schema["properties"])
    for reference in re.findall(r'(?<!\\)"\$ref":"([^"]*)"', dumps(schema)):
        assert reference.removeprefix("#/$defs/") in schema["$defs"]


def check_is_json_schema(schema):
    jsonschema_rs.meta.validate(schema)


def check_strict(schema, keywords, formats):
    for node, _ in nodes(schema):
        assert node.keys() <= keywords
        assert ("type" in node) != ("anyOf" in node)
        assert node.get("anyOf") != [] and node.get("enum") != []
        assert isinstance(node.get("type", ""), str)
        assert node.get("format", "date") in formats
        assert not re.search(r"\(\?<?[=!]|\\[1-9b]", node.get("pattern", ""))
        assert not any(isinstance(each, dict | list) for each in node.get("enum", ()))
        if node.get("type") == "object":
            assert node["additionalProperties"] is False
            assert set(node["required"]) <= node["properties"].keys()
        if node.get("type") == "array":
            assert "items" in node


def check_anthropic(tools):
    assert len({tool["name"] for tool in tools}) == len(tools)
    for tool in tools:
        assert re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", tool["name"]) and tool["description"]
        assert tool.keys() <= {"name", "description", "input_schema", "strict"}
        check_root(tool["input_schema"])
        check_is_json_schema(tool["input_schema"])
    strict = [tool["input_schema"] for tool in tools if tool.get("strict")]
    for schema in strict:
        check_strict(schema, SHAPE, FORMATS | {"uri"})
    found = [node for schema in strict for node, _ in nodes(schema)]
    optional = [n for e in found for n in e.get("properties", ()) if n not in e["required"]]
    assert all(node.get("minItems", 0) in (0, 1) for node in found)
    assert len(strict) <= 20 and len(optional) <= 24
    assert sum("anyOf" in node for node in found) <= 16


def check_openai(tools):
    functions = [tool.get("function", tool) for tool in tools]
    assert all(tool["type"] == "function" for tool in tools)
    assert len({function["name"] for function in functions}) == len(tools)
    for function in functions:
        assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", function["name"])
        assert 0 < len(function["description"]) <= 1024
        schema = function["parameters"]
        check_root(schema)
        check_is_json_schema(schema)
        for node in every_schema(schema):
            assert "items" in node or not ("prefixItems" in node or node.get("type") == "array")
            patterns = [node.get("pattern", ""), *node.get("patternProperties", ())]
            assert not re.search(r"\\[pP]\{", " ".join(patterns))
            if function["strict"]:
                assert not re.search('["\\n\\r]', "".join(map(str, node.get("enum", ()))))
        if function["strict"]:
            check_strict(schema, SHAPE | BOUNDS, FORMATS)
            objects = [(node, depth) for node, depth in nodes(schema) if "properties" in node]
            assert all(node["required"] == list(node["properties"]) for node, _ in objects)
            assert max(depth for _, depth in objects) <= 10
            assert sum(len(node["properties"]) for node, _ in objects) <= 5000
            assert sum(len(node.get("enum", ())) for node, _ in nodes(schema)) <= 1000


def is_text(schema):
    return "written as text" in schema.get("description", "") and schema.get("type") == "string"


def as_a_strict_model_writes(value, schema):
    """The value as the descriptions in a strict schema ask for it."""
    if "anyOf" in schema:
        for branch in sorted(schema["anyOf"], key=lambda each: each["type"] != "null"):
            if Validator(branch).accepts(written := as_a_strict_model_writes(value, branch)):
                return written
        return value
    if is_text(schema):
        return dumps(value)
    if isinstance(value, list) and "items" in schema:
        return [as_a_strict_model_writes(each, schema["items"]) for each in value]
    if not isinstance(value, dict) or "properties" not in schema:
        return value
    written = dict.fromkeys(schema["required"])
    for name, each in value.items():
        member = schema["properties"].get(name, {})
        branches = member.get("anyOf", ())
        if each is None and any("send_null" in b.get("properties", ()) for b in branches):
            written[name] = {"send_null": True}
        elif each is None and any(map(is_text, branches)):
            written[name] = "null"
        else:
            written[name] = as_a_strict_model_writes(each, member)
    return written
