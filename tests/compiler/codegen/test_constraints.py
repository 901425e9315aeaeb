"""The constraints that fields carry: the constructor agrees with python-jsonschema on them."""

import jsonschema
import pytest
from pydantic import ValidationError

from support.projects import Workspace
from support.skills import Always, client_for, document, echo, generated, ref

SHORT = {"type": "string", "maxLength": 2}
FIELDS = {
    "between": ({"type": "integer", "minimum": 1, "maximum": 3}, [0, 1, 3, 4]),
    "exclusive": ({"type": "integer", "exclusiveMinimum": 1, "exclusiveMaximum": 3.0}, [1, 2, 3]),
    "tightest": ({"allOf": [{"type": "integer", "minimum": 1}, {"minimum": 5}]}, [4, 5]),
    "nullable": ({"type": ["integer", "null"], "maximum": 0}, [None, 0, 1]),
    "Other-Name": ({"type": "string", "minLength": 2}, ["\U0001f600", "e\u0301"]),
    "named": (ref("Short"), ["\U0001f600\U0001f600", "abc"]),
    "items": ({"type": "array", "items": SHORT, "maxItems": 1}, [[], ["abc"], ["a", "b"]]),
    "values": ({"type": "object", "additionalProperties": SHORT}, [{"a": "ab"}, {"a": "abc"}]),
    "either": ({"anyOf": [SHORT, {"type": "string", "minLength": 4}]}, ["ab", "abc", "abcd"]),
    "wider": ({"anyOf": [SHORT, {"type": "string"}]}, ["abc"]),
    "by_type": ({"type": ["string", "integer"], "maxLength": 1, "maximum": 99}, ["ab", 99, 100]),
    "tree": (ref("Tree"), [[[], [[]]], [[], [[], [], []]]]),
    "rate": ({"type": "integer", "enum": [19, 7.0, 0]}, [19, 7, 0, 8]),
    "mixed": ({"enum": ["none", 1, None]}, ["none", 1, None, 2, "1"]),
    "constant": ({"const": 2**70}, [2**70, 2**70 + 1]),
}
PROPERTIES = {name: schema for name, (schema, _) in FIELDS.items()} | {
    "fraction": {"type": "integer", "minimum": 0.5},
    "price": {"type": "number", "minimum": 0},
    "narrowed": ref("Short") | {"maxLength": 1},
}
SCHEMAS = {
    "Holder": {"type": "object", "properties": PROPERTIES, "additionalProperties": False},
    "Short": SHORT,
    "Tree": {"type": "array", "items": ref("Tree"), "maxItems": 2},
}
SPEC = document({"/echo": echo("echo", ref("Holder"))}, SCHEMAS)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("constraints"))


@pytest.fixture(scope="module")
def skill(workspace):
    return generated(workspace, "constrained", SPEC)


@pytest.mark.parametrize("name", FIELDS)
def test_the_constructor_takes_exactly_the_valid_values(skill, name):
    referee = jsonschema.Draft202012Validator(SPEC | ref("Holder"))
    for value in FIELDS[name][1]:
        fields = {name.lower().replace("-", "_"): value}
        if referee.is_valid({name: value}):
            assert skill.models.Holder(**fields).dump() == {name: value}
        else:
            with pytest.raises(ValidationError):
                skill.models.Holder(**fields)


def test_the_docstring_keeps_what_pydantic_would_check_differently(skill, workspace):
    source = workspace.read("generated/constrained/models.py")
    assert source.count('"""Must') == 3
    for rule in ("be at least 0.5", "be at least 0", "have at most 1 character"):
        assert f'"""Must {rule}."""' in source


@pytest.mark.parametrize(
    ("body", "status"), [('{"rate": 7.0}', 200), ('{"mixed": true}', 422), ('{"rate": false}', 422)]
)
def test_a_listed_integer_reaches_the_handler_as_an_int(skill, body, status):
    handlers = Always()
    with client_for(skill, handlers) as client:
        answer = client.post("/echo", content=body, headers={"Content-Type": "application/json"})
    assert answer.status_code == status
    assert status == 422 or type(handlers.request.body.rate) is int
