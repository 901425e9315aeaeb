"""Generated schemas and values: skillc agrees with python-jsonschema, and changes nothing."""

import json
from decimal import Decimal
from random import Random

import jsonschema
import pytest

from support.skills import Always, client_for, document, echo, generated, ref

pytestmark = pytest.mark.slow


KEYS = ["a", "fooBar", "foo_bar", "class", "json", "x-y", "1", "größe"]
SCALARS = [None, True, False, 0, 1, 1.0, 2, -3, 2.5, 0.25, 10**20, 2**53 + 1, "", "a", "ab", "1"]
SCALARS += ["2024-02-29", "2023-02-29", "null", 'q"\\\n']
SCHEMAS, VALUES = 120, 25


def random_schema(rng, depth, may_refer):
    def inner():
        return random_schema(rng, depth - 1, may_refer=True)

    def beside():
        return random_schema(rng, depth - 1, may_refer)

    def keys():
        return rng.sample(KEYS, rng.randint(1, 3))

    leaves = [
        lambda: rng.random() < 0.8,
        lambda: {"type": rng.sample(["null", "boolean", "integer", "number", "string"], 2)},
        lambda: {"type": "integer", "minimum": rng.randint(-3, 2)},
        lambda: {"type": "number", "multipleOf": 0.25, "exclusiveMaximum": 3},
        lambda: {"type": "string", "maxLength": 2, "pattern": "^a", "default": "a"},
        lambda: {"type": "string", "format": "date"},
        lambda: {"enum": rng.sample(SCALARS, 3)},
        lambda: {"const": rng.choice(SCALARS)},
        lambda: ref(f"S{rng.randrange(SCHEMAS)}") if may_refer else {"type": "null"},
    ]
    objects = [
        lambda: {"type": "object", "properties": {key: inner() for key in keys()}},
        lambda: {"properties": {key: inner() for key in keys()}, "required": keys()[:1]},
        lambda: {"properties": {k: inner() for k in keys()}, "additionalProperties": inner()},
        lambda: {"type": "object", "patternProperties": {"^foo": inner()}},
        lambda: {"type": "object", "additionalProperties": inner()},
    ]
    others = [
        lambda: {"type": "array", "items": inner(), "uniqueItems": rng.random() < 0.3},
        lambda: {"type": "array", "prefixItems": [inner(), inner()], "items": inner()},
        lambda: {rng.choice(["allOf", "anyOf", "oneOf"]): [beside(), beside()]},
        lambda: {"anyOf": [rng.choice(objects)(), rng.choice(objects)()]},
        lambda: rng.choice(objects)() | {"oneOf": [rng.choice(objects)(), rng.choice(objects)()]},
        lambda: {"allOf": [rng.choice(objects)(), beside()], "unevaluatedProperties": False},
        lambda: {"if": beside(), "then": beside(), "else": beside()},
        lambda: {"not": beside()},
    ]
    return rng.choice(leaves if depth == 0 or rng.random() < 0.2 else objects + others)()


def random_value(rng, depth):
    kind = rng.random()
    if depth == 0 or kind < 0.35:
        return rng.choice(SCALARS)
    if kind < 0.5:
        return [random_value(rng, depth - 1) for _ in range(rng.randint(0, 3))]
    return {key: random_value(rng, depth - 1) for key in rng.sample(KEYS, rng.randint(0, 4))}


def exactly(text):
    """1 equals 1.0, and true equals neither."""
    return json.loads(text, parse_int=lambda n: [Decimal(n)], parse_float=lambda n: [Decimal(n)])


@pytest.mark.parametrize(("types", "seed"), [("wire", 1), ("rich", 2)])
def test_verdicts_and_round_trips(workspace, types, seed):
    rng = Random(seed)
    schemas = {f"S{n}": random_schema(rng, 3, may_refer=False) for n in range(SCHEMAS)}
    spec = document({f"/{name}": echo(name, ref(name)) for name in schemas}, schemas, types=types)
    verdicts = []
    with client_for(generated(workspace, "random", spec), Always()) as client:
        for name, schema in schemas.items():
            referee = jsonschema.Draft202012Validator(
                spec | ref(name), format_checker=jsonschema.FormatChecker()
            )
            for value in (random_value(rng, 3) for _ in range(VALUES)):
                sent = json.dumps(value)
                headers = {"Content-Type": "application/json"}
                answer = client.post(f"/{name}", content=sent, headers=headers)
                verdicts.append(referee.is_valid(value))
                assert answer.status_code == (200 if verdicts[-1] else 422), (schema, sent)
                assert not verdicts[-1] or exactly(answer.text) == exactly(sent), schema
    assert 0.2 < sum(verdicts) / len(verdicts) < 0.8
