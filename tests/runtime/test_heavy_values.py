"""No value makes validation slow out of proportion, or holds the event loop."""

import asyncio
import threading
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillc.core.contract.reader import read_contract
from skillc.core.schema import unique
from skillc.core.schema.allowance import AllowanceExceededError, with_allowance
from skillc.core.schema.model import compile_schema
from skillc.core.schema.patterns import Pattern
from skillc.core.schema.validator import Validator
from skillc.core.wire import fastpath, offload
from skillc.core.wire.messages import Arguments, Reply
from skillc.core.wire.problems import Problem
from skillc.core.wire.validation import run_validated
from skillc.runtime.audit import masking
from support.skills import document, echo

NODE = {"$ref": "#/$defs/Node"}
UNIQUE = Validator({"uniqueItems": True})
BACKTRACKING = r"^(?!never)(a|aa)+$"

values = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 1.0, Decimal("1.00"), "", "1/1", "a"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=8,
)


def are_equal(one, other):
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(are_equal, one, other))
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(are_equal(one[k], other[k]) for k in one)
    return isinstance(one, bool) == isinstance(other, bool) and one == other


@settings(max_examples=150)
@given(st.lists(values, max_size=4), st.integers(0, 20))
def test_unique_items_agrees_with_comparing_every_pair(items, padding):
    for listed in (items, [[item, *range(padding)] for item in items]):
        pairs = ((one, other) for at, one in enumerate(listed) for other in listed[:at])
        assert UNIQUE.accepts(listed) != any(are_equal(*pair) for pair in pairs)
        assert UNIQUE.accepts(listed * 2) == (not listed)


@pytest.mark.parametrize(
    "wrap",
    [lambda inner: [inner], lambda inner: [inner, [0, 1]], lambda inner: [[[0, 1], 2], inner]],
)
def test_nested_unique_lists_read_a_value_about_once(monkeypatch, wrap):
    read, scalar = [], unique._scalar
    monkeypatch.setattr(unique, "_scalar", lambda value: read.append(value) or scalar(value))
    value = list(range(5000))
    for _ in range(90):
        value = wrap(value)
    validator = Validator({**NODE, "$defs": {"Node": {"uniqueItems": True, "items": NODE}}})
    assert validator.accepts(value)
    assert 5000 <= len(read) < 10_000


def test_explaining_gives_up_when_the_allowance_is_over():
    validator = Validator({**NODE, "$defs": {"Node": {"type": "array", "items": NODE}}})
    with pytest.raises(AllowanceExceededError):
        with_allowance(0, lambda: validator.issues([[1]]))
    assert [issue.path for issue in validator.issues([[1]])] == [(0, 0)]


async def call(schema, arguments, reply):
    contract = read_contract(document({"/e": echo("e", schema)}, id="heavy", version=1))

    async def handler(_):
        return reply

    return await run_validated(contract, contract.operations["e"], arguments, handler)


@pytest.mark.parametrize("code", ["validation_failed", "invalid_response"])
async def test_a_pattern_gets_its_whole_time_only_off_the_loop(monkeypatch, code):
    granted, search = {True: [], False: []}, Pattern.search

    def recording(pattern, text, budget):
        if text.endswith("!"):
            granted[threading.current_thread() is threading.main_thread()].append(budget.left)
        return search(pattern, text, budget)

    monkeypatch.setattr(Pattern, "search", recording)
    slow = "a" * 62 + "!"
    body = slow if code == "validation_failed" else "aa"
    with pytest.raises(Problem, match=code) as raised:
        await call({"pattern": BACKTRACKING}, Arguments(body), Reply(200, slow))
    assert "takes too long" in raised.value.issues[0].message
    assert max(granted[True], default=0) <= offload._INLINE_SECONDS
    assert max(granted[False]) == 0.25


async def test_the_loop_runs_while_large_values_are_validated(monkeypatch):
    loop, steps = asyncio.get_running_loop(), []

    def waiting_for_the_loop(method):
        def wrapped(*arguments):
            asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result(10)
            steps.append(method.__name__)
            return method(*arguments)

        monkeypatch.setattr(fastpath.FastPath, method.__name__, wrapped)

    waiting_for_the_loop(fastpath.FastPath.accepts)
    waiting_for_the_loop(fastpath.FastPath.reply)
    reply = await call({}, Arguments([1], is_large=True), Reply(200, [2], is_large=True))
    assert (reply.content, steps) == (b"[2]", ["accepts", "reply"])


def test_masking_stops_trying_patterns_when_its_time_is_over(monkeypatch):
    schema = compile_schema({"items": {"type": "string", "pattern": BACKTRACKING}})
    monkeypatch.setattr(masking, "_PATTERNS_SECONDS", 60)
    assert masking.mask(schema, ["aa"], pii=False) == ["aa"]
    monkeypatch.setattr(masking, "_PATTERNS_SECONDS", 0)
    assert masking.mask(schema, ["aa"], pii=False) == ["<string:2>"]
