import re
import subprocess
import sys
from decimal import Decimal
from itertools import islice
from random import Random

import jsonschema
import pytest

from skillc.core.contract.reader import read_api
from skillc.core.samples import NoSampleError, boundaries, sample, sample_arguments, sample_reply
from skillc.core.schema.model import Schemas
from skillc.core.schema.validator import validator_for
from support import random_schemas


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def record(*required, **properties):
    return {"type": "object", "required": list(required), "properties": properties}


NAMED = {
    "Tree": record("name", name={"type": "string"}, kids={"type": "array", "items": ref("Tree")}),
    "Sum": record("left", "right", left=ref("Term"), right=ref("Term")),
    "Call": record("a", "b", "c", a=ref("Term"), b=ref("Term"), c=ref("Term")),
    "Term": {"anyOf": [ref("Sum"), ref("Call"), {"type": "integer"}]},
    "Endless": record("next", next=ref("Endless")),
    "Cat": record(purrs={"type": "boolean"}),
    "Dog": record(barks={"type": "boolean"}),
    "Account": record(
        "id",
        "password",
        id={"type": "integer", "readOnly": True},
        password={"type": "string", "writeOnly": True},
    ),
}
SCHEMAS = Schemas(NAMED)

HARD = {
    "pattern": {"type": "string", "pattern": r"^DE\d{2}( ?\d{4}){4} ?\d{2}$"},
    "pattern and length": {"pattern": "^[a-z]+(-[a-z]+)*$", "minLength": 40, "maxLength": 40},
    "look-aheads": {"type": "string", "pattern": r"^(?=.*[A-Z])(?=.*\d)(?=.*[!#]).{8,}$"},
    "back-reference": {"type": "string", "pattern": r"^([a-c]{3})-\1$"},
    "two patterns": {"type": "string", "allOf": [{"pattern": "^inv_"}, {"pattern": r"\.pdf$"}]},
    "format and length": {"type": "string", "format": "email", "minLength": 30},
    "narrow range": {"type": "number", "exclusiveMinimum": 0.001, "exclusiveMaximum": 0.0011},
    "two steps": {"type": "integer", "allOf": [{"multipleOf": 6}, {"multipleOf": 35}]},
    "negative": {"type": "integer", "maximum": -(10**30)},
    "excluded": {"enum": [1, 2, 3], "not": {"enum": [1, 3]}},
    "tuple": {"prefixItems": [{"const": 1}, {"type": "string"}], "items": False, "minItems": 2},
    "unique": {"items": {"enum": list("abcde")}, "uniqueItems": True, "minItems": 5},
    "contains": {"type": "array", "contains": {"const": 7}, "minContains": 3},
    "map": {"propertyNames": {"pattern": "^[A-Z]{3}$"}, "minProperties": 3},
    "conditional": record("kind", kind={"const": "a"})
    | {"if": record(kind={"const": "a"}), "then": record("more", more={"type": "null"})},
    "dependent": {"required": ["a"], "dependentRequired": {"a": ["b"], "b": ["c"]}},
    "either key": record(a=True, b=True) | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
    "overlapping branches": {"oneOf": [ref("Cat"), ref("Dog")]},
    "optional recursion": ref("Tree"),
    "recursion through a union": ref("Term"),
    "impossible optional property": record(never=False, endless=ref("Endless")),
}


def referee(schema):
    return jsonschema.Draft202012Validator(
        schema | {"components": {"schemas": NAMED}}, format_checker=jsonschema.FormatChecker()
    )


@pytest.mark.parametrize("name", HARD)
def test_samples_satisfy_an_independent_validator(name):
    for seed in range(15):
        referee(HARD[name]).validate(sample(SCHEMAS.compile(HARD[name]), "request", Random(seed)))


def test_the_seed_decides_the_value():
    values = [
        sample(SCHEMAS.compile(NAMED["Tree"]), "response", Random(seed)) for seed in (1, 1, 2)
    ]
    assert values[0] == values[1] != values[2]


def test_an_example_is_used_only_if_it_fits():
    schema = {"type": "integer", "maximum": 5, "examples": [9, 4]}
    assert sample(SCHEMAS.compile(schema), "request", Random(0)) == 4
    assert (
        sample(SCHEMAS.compile({"type": "string", "default": "eur"}), "request", Random(0)) == "eur"
    )


def test_a_decimal_step_is_exact():
    schema = {"type": "number", "multipleOf": 0.01, "minimum": 10**20}
    values = [sample(SCHEMAS.compile(schema), "request", Random(seed)) for seed in range(10)]
    assert all(Decimal(value) % Decimal("0.01") == 0 and value >= 10**20 for value in values)


def test_each_direction_leaves_out_what_does_not_travel():
    assert list(sample(SCHEMAS.compile(NAMED["Account"]), "request", Random(0))) == ["password"]
    assert list(sample(SCHEMAS.compile(NAMED["Account"]), "response", Random(0))) == ["id"]


@pytest.mark.parametrize(
    ("schema", "place"),
    [
        (False, "schema;"),
        (ref("Endless"), "at /next/next"),
        (record("n", n={"type": "integer", "minimum": 2, "maximum": 1}), "at /n;"),
        ({"type": "array", "minItems": 10**12}, "schema"),
        ({"type": "string", "pattern": "^[]$"}, "schema;"),
    ],
)
def test_a_schema_without_a_sample_is_named(schema, place):
    with pytest.raises(NoSampleError, match=re.escape(place)):
        sample(SCHEMAS.compile(schema), "request", Random(0))


def test_messages_cover_ranges_headers_and_bytes():
    number = {"required": True, "schema": {"type": "integer"}, "example": 3}
    raw = {
        "parameters": [{"name": "n", "in": "query"} | number, {"name": "o", "in": "query"}],
        "responses": {
            "2XX": {"headers": {"X-Left": number}, "content": {"text/*": {"example": "hello"}}},
            "400": {},
            "4XX": {"content": {"application/json": {"schema": {"const": None}}}},
            "default": {},
        },
    }
    api = read_api({"paths": {"/": {"get": raw}}})
    [operation] = api.operations.values()
    replies = [
        sample_reply(api, operation, Random(0), response) for response in operation.responses
    ]
    assert [(reply.status, reply.media_type, reply.body) for reply in replies] == [
        (200, "text/plain", b"hello"),
        (400, None, None),
        (401, "application/json", None),
        (500, None, None),
    ]
    assert replies[0].headers == {"X-Left": 3}
    assert sample_arguments(api, operation, Random(0)).query == {"n": 3}


@pytest.mark.parametrize(
    ("keyword", "schema"),
    [
        ("minimum", {"type": "integer", "minimum": 3}),
        ("maximum", {"type": "number", "maximum": 2.5}),
        ("exclusiveMinimum", {"type": "number", "exclusiveMinimum": 0}),
        ("exclusiveMaximum", {"type": "integer", "exclusiveMaximum": 100, "multipleOf": 5}),
        ("multipleOf", {"type": "integer", "multipleOf": 5, "minimum": 0, "maximum": 20}),
        ("minLength", {"type": "string", "minLength": 4, "pattern": "^[a-z]+$"}),
        ("maxLength", {"type": "string", "maxLength": 254, "format": "email"}),
        ("pattern", {"type": "string", "pattern": "^[A-Z]{2}$", "minLength": 2, "maxLength": 2}),
        ("format", {"type": "string", "format": "date"}),
        ("enum", {"type": "string", "enum": ["a", "b"]}),
        ("const", {"type": "boolean", "const": True}),
        ("not", {"type": "string", "not": {"const": "root"}}),
        ("minItems", {"type": "array", "items": {"type": "integer"}, "minItems": 2}),
        ("maxItems", {"items": {"type": "integer"}, "maxItems": 50, "uniqueItems": True}),
        ("uniqueItems", {"type": "array", "uniqueItems": True, "maxItems": 2}),
        ("maxContains", {"type": "array", "contains": {"const": 1}, "maxContains": 2}),
        ("required", record("a", a={"type": "string"})),
        ("additionalProperties", record(a=True) | {"additionalProperties": False}),
        ("dependentRequired", record(a=True, b=True) | {"dependentRequired": {"a": ["b"]}}),
        ("propertyNames", {"type": "object", "propertyNames": {"maxLength": 20}}),
        ("maxProperties", {"type": "object", "maxProperties": 3}),
    ],
)
def test_boundaries_notice_the_loss_of_any_one_keyword_at_depth(keyword, schema):
    def deep(inner):
        branches = [{"type": "null"}, record("x", x={"type": "array", "items": inner})]
        return record(outer={"oneOf": branches}, other={"type": "string"})

    strict = referee(deep(schema))
    lenient = referee(deep({key: value for key, value in schema.items() if key != keyword}))
    found = list(boundaries(SCHEMAS.compile(deep(schema)), "request", Random(0)))
    assert any(
        boundary.valid and (boundary.value.get("outer") or {}).get("x") for boundary in found
    )
    assert any(
        not boundary.valid
        and lenient.is_valid(boundary.value)
        and not strict.is_valid(boundary.value)
        for boundary in found
    )


def test_boundaries_touch_the_limit_from_both_sides():
    schema = {"type": "number", "multipleOf": 0.01, "exclusiveMinimum": 0, "maximum": 99.99}
    found = {
        (b.value, b.valid)
        for b in boundaries(SCHEMAS.compile(schema), "request", Random(0))
        if b.keyword.endswith("mum")
    }
    assert found >= {(0, False), (0.01, True), (99.99, True), (100, False)}


def test_boundaries_of_a_recursive_schema_end():
    found = list(boundaries(SCHEMAS.compile(NAMED["Term"]), "request", Random(0), repeats=False))
    assert {("left",), ("c",)} <= {boundary.path for boundary in found}


def test_sampling_needs_no_fuzzer():
    check = "import sys, skillc.core.samples; assert 'hypothesis' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


def test_nearly_every_random_schema_that_has_a_value_gets_a_sample():
    satisfiable, missed = 0, 0
    for seed in range(120):
        rng = Random(seed)
        schema = Schemas({"Root": random_schemas.schema(rng)}).named("Root")
        accepts = validator_for(schema, "request").accepts
        has_value = any(accepts(random_schemas.value(rng)) for _ in range(50))
        satisfiable += has_value
        try:
            assert accepts(sample(schema, "request", rng))
        except NoSampleError:
            missed += has_value
        for boundary in islice(boundaries(schema, "request", rng), 30):
            assert boundary.valid == accepts(boundary.value)
    assert missed <= 0.02 * satisfiable
