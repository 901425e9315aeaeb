"""The fast paths accept only what the general code accepts, and give the same values."""

import inspect
import json
from collections import Counter
from decimal import Decimal
from fractions import Fraction
from random import Random

import pytest
from pydantic import BaseModel

from skillc.core.jsonvalue import ABSENT, encode, quick_loads, strict_loads
from skillc.core.schema.model import compile_schema
from skillc.core.schema.validator import validator_for
from skillc.core.wire.fastpath import fast_path
from skillc.core.wire.messages import Arguments, Reply, StyleError
from skillc.core.wire.validation import check_arguments, check_reply
from skillc.runtime import read_as
from skillc.runtime.models.plain import to_plain
from support import random_schemas
from support.skills import document, echo, generated, ref

pytestmark = pytest.mark.slow


KEYS = ["a", "fooBar", "foo_bar", "kind"]
NUMBERS = [
    0,
    1,
    2,
    -1,
    1.0,
    0.5,
    0.07,
    1.15,
    2.005,
    2**53 + 1,
    2**63,
    Decimal("1." + "0" * 20 + "1"),
]
SCALARS = [*NUMBERS, None, True, "", "a", "ab", "äö😀", "1", "2024-02-29", "2023-02-29", [], {}]
PIECES = [*'{}[]":,\\-.e0', '"a":1,', "\\u003a", "\\u0061", "\\ud800", '\\"', "[[[", "]]]", "1e9"]
PIECES += ["12345678901234567890", '"]]"', "\ufeff", " ", "NaN", "\n"]


def exactly(value):
    """Tells 1 from 1.0 and True, and shows all that a model holds."""
    if isinstance(value, BaseModel):
        state = (value.__dict__, value.model_extra, sorted(value.model_fields_set))
        return type(value), [exactly(part) for part in state]
    if isinstance(value, dict):
        return [(key, exactly(member)) for key, member in value.items()]
    if isinstance(value, list):
        return tuple(map(exactly, value))
    return type(value), repr(value), getattr(value, "exact", None)


def is_short(value):
    if isinstance(value, dict | list):
        return all(map(is_short, value.values() if isinstance(value, dict) else value))
    if isinstance(value, float):
        return (Fraction(repr(value)) * 100).denominator == 1 and abs(value) < 10**11
    return not isinstance(value, Decimal)


def test_mutated_bytes():
    rng, accepted = Random(1), Counter()
    for _ in range(30_000):
        number = rng.choice([1e-7, 0.25, 1.5, -0.0, 99999999999.99, 12])
        text = json.dumps([random_schemas.value(rng, 3), "]:", number], ensure_ascii=False)
        for _ in range(rng.randint(0, 2)):
            at = rng.choice([rng.randrange(len(text)), len(text) - rng.randint(1, 4)])
            text = text[:at] + rng.choice(PIECES) + text[at + rng.randint(0, 1) :]
        limits = rng.choice([2, 3, 4, 100]), rng.choice([3, 19, 1000])
        quick, said_short = quick_loads(text.encode(), *limits)
        if quick is not ABSENT:
            accepted[said_short] += 1
            strict = strict_loads(text.encode(), *limits)
            assert exactly(quick) == exactly(strict), text
            assert exactly(strict_loads(encode(quick), 100, 1000)) == exactly(quick)
            assert is_short(strict) or not said_short, text
    assert min(accepted[True], accepted[False]) > 1000


@pytest.mark.parametrize("number", ["1.005", "1e2", "1E-2", "1.5e+1", "123456789012.5", "0.100"])
@pytest.mark.parametrize("around", ["%s", "[%s]", '{"a": %s\n}', "[ -%s , 1]"])
def test_numbers_that_are_not_short(number, around):
    value, said_short = quick_loads((around % number).encode(), 4, 1000)
    assert value is not ABSENT
    assert not said_short


@pytest.mark.parametrize(
    "text",
    [
        b'{"a":1,"a":"\\u003a"}',
        b'{"a":{"b":1},"\\u0061":2}',
        b'["]]]",[["\\"]]",[["]]]"]]]]]',
        b'["\\\\",[[[[1]]]],"\\\\"]',
        b"[[],[],[],[],[[[[]]]]]",
        b'"\xed\xa0\x80"',
    ],
)
def test_what_would_hide_a_duplicate_or_a_level(text):
    assert quick_loads(text, 4, 1000) == (ABSENT, False)


@pytest.mark.parametrize("step", ["0.01", "0.05", "0.3", "2.5", "0.000001"])
def test_multiples(step):
    rng = Random(step)
    refuses = validator_for(compile_schema({"not": {"multipleOf": float(step)}}), "request")
    for _ in range(3000):
        exact = Decimal(step) * rng.randint(-(10 ** rng.randint(1, 17)), 10**3)
        number = float(exact) * rng.choice([1, 1, 1 + 2**-52, 0.1])
        is_multiple = Fraction(repr(number)) % Fraction(step) == 0
        assert abs(number) >= 2**53 or refuses.quickly_accepts(number) != is_multiple, number


def typed_schema(rng, depth):
    """Mostly the schemas of ordinary specs, now and then with any other keyword."""

    def inner():
        return typed_schema(rng, depth - 1)

    def some(**keywords):
        return {key: value for key, value in keywords.items() if rng.random() < 0.4}

    def model(**tag):
        properties = {key: inner() for key in rng.sample(KEYS[:3], 2)} | tag
        required = [*tag, *rng.sample(list(properties), 1)]
        rules = some(additionalProperties=False, minProperties=2)
        return {"type": "object", "properties": properties, "required": list(set(required))} | rules

    bounds = some(minimum=0.07, exclusiveMinimum=-1, maximum=2**53, exclusiveMaximum=1.15)
    pattern = rng.choice([*random_schemas.PATTERNS, r"^\S{3}$", r"^\w+$"])
    leaves = [
        lambda: (
            {"type": "integer"}
            | bounds
            | some(multipleOf=2, enum=[1, 2, 2**63], format="int64", default=1)
        ),
        lambda: {"type": "number"} | bounds | some(multipleOf=rng.choice([0.01, 0.5]), default=0.5),
        lambda: {"type": ["string", "null"]} | some(minLength=1, maxLength=3, pattern=pattern),
        lambda: {"type": "string", "format": "date"} | some(default="2024-02-29"),
        lambda: {"enum": ["a", "ab", "äö😀"]} | some(maxLength=1, readOnly=True),
        lambda: {"type": "boolean"} | some(const=False),
        lambda: ref("Root"),
    ]
    nested = [
        model,
        model,
        lambda: {"type": "array", "items": inner()} | some(minItems=1, uniqueItems=True),
        lambda: {rng.choice(["anyOf", "oneOf"]): [inner(), {"type": "null"}]},
        lambda: {"oneOf": [model(kind={"const": "a"}), model(kind={"enum": ["ab", "1"]})]},
        lambda: {"allOf": [model(), model()]},
    ]
    made = rng.choice(nested if depth else leaves)()
    return random_schemas.keywords(rng, 1, False) | made if rng.random() < 0.15 else made


def value_near(rng, schema, depth=5):
    if not isinstance(schema, dict) or not depth or rng.random() < 0.04:
        return rng.choice(SCALARS)
    if branches := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return value_near(rng, rng.choice(branches), depth)
    if "$ref" in schema:
        return value_near(rng, ROOT, depth - 1)
    if "required" in schema and "properties" in schema:
        members = schema["properties"] | ({rng.choice(KEYS): True} if rng.random() < 0.1 else {})
        kept = [key for key in members if key in schema["required"] or rng.random() < 0.5]
        return {key: value_near(rng, members[key], depth - 1) for key in kept}
    if "items" in schema:
        return [value_near(rng, schema["items"], depth - 1) for _ in range(rng.randint(0, 2))]
    if "enum" in schema or "const" in schema:
        return rng.choice(schema.get("enum") or [schema["const"]])
    return rng.choice(NUMBERS if schema.get("type") in ("number", "integer") else SCALARS[12:-2])


ROOT = {"type": "object", "required": [], "properties": {"a": ref("Root"), "kind": {"const": "a"}}}


@pytest.mark.parametrize(("types", "seed"), [("wire", 1), ("rich", 2)])
def test_generated_schemas(workspace, types, seed):
    rng, accepted = Random(seed), Counter()
    schemas = {f"s{n}": typed_schema(rng, rng.randint(0, 2)) for n in range(100)}
    paths = {f"/{name}": echo(name, schema) for name, schema in schemas.items()}
    for item in paths.values():
        item["post"]["parameters"] = [
            {"name": "q", "in": "query", "required": rng.random() < 0.3, "schema": {"maximum": 1}}
        ]
    modules = generated(workspace, "fast", document(paths, {"Root": ROOT}, types=types))
    skill = modules.operations.SKILL
    for name, schema in schemas.items():
        api, operation = skill.contract, skill.contract.operations[name]
        fast = fast_path(api, operation)
        request = getattr(modules.operations, f"{name.title()}Request")
        hints = inspect.get_annotations(request, eval_str=True)
        body = validator_for(operation.body.content[0].schema, "request")
        for value in (value_near(rng, schema) for _ in range(60)):
            query = rng.choice([{}, {"q": 1}, {"q": 1}, {"q": 2}, {"x": 1}, {"q": StyleError()}])
            given = Arguments(value, query=query, media_type="application/json")
            if rng.random() < 0.5 and quick_loads(encode(value), 100, 1000)[1]:
                given.short_json = encode(value)
            if fast.accepts(given):
                accepted[bool(given.short_json)] += 1
                assert check_arguments(api, operation, given) == given
            if reply := fast.reply(Reply(200, value)):
                checked = check_reply(api, operation, Reply(200, value))
                assert (reply, reply.content) == (checked, checked.content)
            if not body.issues(value):
                typed = read_as(hints["body"], value)
                assert to_plain(typed) == value, schema
    assert min(accepted[True], accepted[False]) > 150
