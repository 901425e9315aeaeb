"""What a skill may newly touch or log is listed for review, and breaks nobody."""

import pytest

from skillc.compiler.diff import compare
from support.changes import INTEGER, STRING, answer, array, carrying, document, load, obj, ref

PUBLIC, PRIVATE = {"x-pii": False}, {"x-pii": True}


def messages(old, new):
    changes = compare(old and old.contract, new.contract)
    assert not any(each.breaks for each in changes)
    return [each.message for each in changes]


def with_queries(**queries):
    return document(top={"x-skill": {"database": {"queries": queries}}})


def test_queries(workspace):
    count = {"sql": "SELECT n FROM t", "rows": "one", "columns": {"n": INTEGER}}
    old = load(workspace, with_queries(count=count, gone={"sql": "DELETE FROM t WHERE n = 1"}))
    changed = count | {"sql": "SELECT n FROM secrets", "columns": {"n": INTEGER | PUBLIC}}
    new = load(workspace, with_queries(count=changed, add={"sql": "INSERT INTO t VALUES (1)"}))
    assert messages(old, new) == [
        "review: query count: changed, and now reads: SELECT n FROM secrets",
        "review: query count: n changed in its columns",
        "review: query add: is new, and writes: INSERT INTO t VALUES (1)",
        "review: query count, n in its columns: x-pii: false lets the log show its values",
        "safe: query gone: was removed",
    ]
    assert messages(new, new) == []
    assert len(messages(None, new)) == 3


def with_billing(workspace, operations, amount, unused=STRING):
    paths = {
        f"/{name}": {"post": {"operationId": name, "responses": {"200": answer(schema)}}}
        for name, schema in (("charge", obj(amount=amount)), ("refund", unused))
    }
    workspace.write("specs/notes/billing.yaml", document() | {"paths": paths})
    upstreams = {"billing": {"spec": "billing.yaml", "operations": operations}}
    return load(workspace, document(top={"x-skill": {"upstreams": upstreams}}))


def test_upstreams(workspace):
    old = with_billing(workspace, ["charge"], INTEGER)
    assert messages(old, with_billing(workspace, ["charge"], INTEGER, unused=INTEGER)) == []
    assert messages(old, with_billing(workspace, ["charge", "refund"], INTEGER)) == [
        "review: upstream billing: may now call refund, POST /refund (writes)"
    ]
    new = with_billing(workspace, ["charge"], STRING)
    (change,) = compare(old.contract, new.contract)
    assert change.message == (
        "review: upstream billing, charge response 200 at /amount: "
        "the type went from integer to string; this may break the handlers"
    )
    assert change.witness.value == {"amount": "a"}
    assert new.locate(change.pointer).path == "specs/notes/billing.yaml"


def test_settings(workspace):
    old = load(workspace, document())
    new = load(workspace, document(top={"x-skill": {"settings": {"wait": INTEGER}}}))
    assert messages(old, new) == ['review: setting wait: is new: {"type":"integer"}']


NAMED = {"named": {"Code": STRING | PUBLIC}}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (obj(a=STRING), obj(a=STRING | PUBLIC), "/a: x-pii: false"),
        (array(obj(a=STRING)), array(obj(a=STRING | PUBLIC)), "/*/a: x-pii: false"),
        (obj(a={"type": "boolean"} | PRIVATE), obj(a={"type": "boolean"}), "/a: x-pii: true was"),
        (obj(a=ref("Code"), b=STRING) | NAMED, obj(a=ref("Code"), b=ref("Code")) | NAMED, "/b: x-"),
        (obj() | PUBLIC, obj(a={}) | PUBLIC, "/a: is new below an x-pii: false"),
        (obj(a=ref("Code")) | NAMED, obj(a=STRING | PUBLIC), None),
        (obj(a=STRING | PUBLIC), obj(a=STRING), None),
        (obj(a=STRING) | PRIVATE, obj(a=STRING | PUBLIC) | PRIVATE, None),
    ],
)
def test_personal_data(workspace, old, new, expected):
    found = messages(*(load(workspace, carrying(each, "request")) for each in (old, new)))
    assert len(found) == bool(expected)
    assert all(each.startswith(f"review: addNote request body at {expected}") for each in found)


def test_a_mark_on_a_parameter(workspace):
    parameter = {"name": "q", "in": "query", "schema": STRING}
    old, new = (load(workspace, document(parameters=[parameter | e])) for e in ({}, PUBLIC))
    (change,) = compare(old.contract, new.contract)
    assert (change.rule, change.pointer) == (
        "pii-exposed",
        "/paths/~1notes/post/parameters/0/x-pii",
    )


def test_rate_limits_and_idempotency(workspace):
    plain = load(workspace, document())
    guarded = load(workspace, document(**{"x-rate-limit": "5/hour", "x-idempotent": True}))
    limit = "review: addNote: x-rate-limit went from none to 5/hour, beyond which a caller gets 429"
    for old in (plain, None):
        found = "\n".join(messages(old, guarded))
        assert limit in found
        assert "review: addNote: is now x-idempotent" in found
    assert messages(guarded, guarded) == []
    undone = compare(guarded.contract, plain.contract)
    assert {c.rule for c in undone if c.breaks} == {"idempotency-changed", "parameter-removed"}
