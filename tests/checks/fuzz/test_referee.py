"""Fuzzing judges skillc's validator by another one."""

from decimal import Decimal
from random import Random

import pytest

from skillc.checks.fuzz.independent import IndependentValidator
from skillc.core.schema.validator import Validator
from support import random_schemas
from support.fuzzing import carrying, closed, document, operation

pytestmark = pytest.mark.slow


SHORT = {"type": "string", "maxLength": 3}
PLANTED = """
from skillc.core.schema.validator import Validator

prepare = Validator._prepare

def without_max_length(self, schema, matching):
    if isinstance(schema, dict):
        schema = {key: value for key, value in schema.items() if key != "maxLength"}
    return prepare(self, schema, matching)

Validator._prepare = without_max_length
"""


def test_a_validator_that_ignores_max_length_fails_the_run(workspace):
    query = [{"name": "word", "in": "query", "schema": SHORT}]
    paths = {
        "/body": {"post": operation("body", body=closed(word=SHORT))},
        "/query": {"get": operation("query", parameters=query)},
        "/answer": {"get": operation("answer", {"200": carrying(SHORT)})},
    }
    workspace.spec("lax", document(paths))
    handlers = "async def {}(request, ctx):\n    return {!r}\n\n"
    returned = {"body": None, "query": None, "answer": "four"}
    workspace.handlers("lax", "".join(handlers.format(*pair) for pair in returned.items()))
    workspace.run("generate")
    workspace.write("planted/sitecustomize.py", PLANTED)
    workspace.env["PYTHONPATH"] = str(workspace.root / "planted")
    said = workspace.run("fuzz", "--examples", 2, "--seed", 1, expect=1).stdout
    for location in ("/body/word", "/query/word", "/body"):
        assert f"{location} must have at most 3 characters, says python-jsonschema" in said


@pytest.mark.parametrize(
    ("keyword", "bound", "value"),
    [
        ("pattern", "^[a-z]+$", "a1"),
        ("multipleOf", 0.1, 0.35),
        ("uniqueItems", True, [1, 1.0]),
        ("required", ["a"], {}),
        ("format", "date", "2026-02-30"),
        ("patternProperties", {"^a": False}, {"ab": 1}),
    ],
)
def test_a_keyword_that_skillc_ignored_would_be_noticed(monkeypatch, keyword, bound, value):
    monkeypatch.setattr(Validator, "issues", lambda *_: [])
    monkeypatch.setattr(Validator, "accepts", lambda *_: True)
    assert not IndependentValidator({keyword: bound}).accepts(value)


def test_a_valid_value_that_skillc_refused_would_be_noticed(monkeypatch):
    refusal = Validator(SHORT).issues("four")
    monkeypatch.setattr(Validator, "issues", lambda *_: refusal)
    assert IndependentValidator(SHORT).accepts("one")


@pytest.mark.parametrize(
    ("schema", "value", "valid"),
    [
        ({"pattern": "^a$"}, "a\n", False),
        ({"pattern": r"^\d$"}, "٣", False),
        ({"pattern": r"^\p{Letter}$"}, "a", True),
        ({"pattern": "^[^]$"}, "a", True),
        ({"patternProperties": {"^a$": False}}, {"a\n": 1}, True),
        ({"patternProperties": {r"^\p{L}$": False}}, {"a": 1}, False),
        ({"format": "email"}, "a@@", False),
        ({"format": "uri"}, "no scheme", False),
        ({"format": "date-time"}, "2016-12-31T23:59:60Z", True),
        ({"format": "date"}, "0000-01-01", True),
        ({"multipleOf": 0.1}, 0.3, True),
        ({"multipleOf": 0.01}, Decimal("1e400"), True),
        ({"type": "integer"}, Decimal("2.0"), True),
        ({"const": 0.1}, Decimal("0.1"), True),
    ],
)
def test_pythons_own_readings_are_overruled(schema, value, valid):
    assert IndependentValidator(schema).accepts(value) is valid


def test_the_two_validators_agree_on_random_schemas():
    rng = Random(7)
    for _ in range(300):
        schema = random_schemas.schema(rng)
        if "$ref" in str(schema):
            continue
        own, independent = Validator(schema), IndependentValidator(schema)
        for value in (random_schemas.value(rng) for _ in range(20)):
            assert own.accepts(value) == independent.accepts(value), (schema, value)
