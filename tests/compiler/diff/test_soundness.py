"""No change is called safe, or no change at all, while some value tells the versions apart."""

from collections import Counter
from itertools import islice
from random import Random

import pytest

from skillc.compiler.diff import compare
from skillc.core.contract.reader import read_contract
from skillc.core.samples import boundaries
from skillc.core.schema.validator import validator_for
from support import random_schemas
from support.changes import carrying, ref, verdict

pytestmark = pytest.mark.slow


VALUES = [
    *random_schemas.SCALARS,
    *(random_schemas.value(Random(n), 1 + n % 3) for n in range(400)),
]
PAIRS = 300


def contract(schema, direction):
    spec = carrying(ref("Root") | {"named": {"Root": schema}}, direction)
    return read_contract(spec | {"x-skill": {"id": "notes"}})


def check_pair(seed, direction):
    rng = Random(seed)
    before = random_schemas.schema(rng)
    before = before if isinstance(before, dict) else {"allOf": [before]}
    after = random_schemas.neighbour(rng, random_schemas.neighbour(rng, before))
    old, new = contract(before, direction), contract(after, direction)
    roots = [version.schemas.compile(ref("Root")) for version in (old, new)]
    validators = [validator_for(root, direction) for root in roots]
    sent, received = validators if direction == "request" else validators[::-1]
    changes = compare(old, new)
    for witness in (each.witness for each in changes if each.impact == "breaking"):
        assert sent.accepts(witness.value) and not received.accepts(witness.value), seed
    if not any(each.breaks for each in changes):
        edges = (islice(boundaries(root, direction, rng), 40) for root in roots)
        for value in [*VALUES, *(boundary.value for each in edges for boundary in each)]:
            fits = sent.accepts(value), received.accepts(value)
            assert fits != (True, False), (seed, before, after, value)
            assert changes or fits != (False, True), (seed, before, after, value)
    return verdict(changes)


@pytest.mark.parametrize(("direction", "first"), [("request", 0), ("response", PAIRS)])
def test_no_witness_exists_for_a_safe_change(direction, first):
    verdicts = Counter(check_pair(seed, direction) for seed in range(first, first + PAIRS))
    assert min(verdicts["breaking"], verdicts["safe"], verdicts["same"]) > PAIRS / 10
    assert verdicts["possibly breaking"] < PAIRS / 25
