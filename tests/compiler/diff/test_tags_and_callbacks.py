"""Discriminators, callbacks and webhooks."""

import pytest

from skillc.compiler.diff import compare
from support.changes import (
    INTEGER,
    STRING,
    answer,
    array,
    carrying,
    content,
    document,
    load,
    obj,
    ref,
    verdict,
)


def changes(workspace, old, new):
    return compare(load(workspace, old).contract, load(workspace, new).contract)


def union(keyword="anyOf", names=("Credit", "Debit"), tagged="kind", **mapping):
    """With oneOf, the branches differ in a required property."""
    named = {
        name: obj(kind=STRING) | ({"required": [f"p{n}"]} if keyword == "oneOf" else {})
        for n, name in enumerate(names)
    }
    tags = {"discriminator": {"propertyName": tagged, "mapping": mapping}} if tagged else {}
    return array(obj(entry={keyword: list(map(ref, names)), **tags}), named=named)


USUAL, SWAPPED = {"plus": "Credit", "minus": "Debit"}, {"plus": "Debit", "minus": "Credit"}


@pytest.mark.parametrize("direction", ["request", "response"])
@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (union(**USUAL), union(**SWAPPED), "breaking"),
        (union(), union(Credit="Debit", Debit="Credit"), "breaking"),
        (union(**USUAL), union(plus="Credit"), "possibly breaking"),
        (union(**USUAL), union(tagged="sort", **USUAL), "possibly breaking"),
        (union(**USUAL), union(tagged=None), "possibly breaking"),
        (union(tagged=None), union(**USUAL), "possibly breaking"),
        (union(), union(names=("Gain", "Debit")), "possibly breaking"),
        (union("oneOf", **USUAL), union("oneOf", **SWAPPED), "review"),
        (union("oneOf", **USUAL), union("oneOf", more="Credit", **USUAL), "safe"),
        (union(), union(Credit="Credit", Debit="Debit"), "same"),
        (union(**USUAL), union(names=("Gain", "Debit"), minus="Debit", plus="Gain"), "same"),
    ],
)
def test_a_discriminator(workspace, direction, old, new, expected):
    found = changes(workspace, carrying(old, direction), carrying(new, direction))
    assert verdict(found) == expected
    for change in found:
        assert change.rule == "discriminator-changed"
        assert change.place.endswith("at /*/entry")


def sent(payload=None, *, required=True, method="post", **more):
    body = {"requestBody": content(payload) | {"required": required}} if payload else {}
    return {method: {"responses": {"200": answer()}} | body | more}


def as_webhook(item):
    return document(top={"webhooks": {"done": item} if item else {}})


def as_callback(item):
    return document(callbacks={"done": {"{$request.body#/url}": item}} if item else {})


def as_shared_callback(item):
    top = {"components": {"callbacks": {"Done": {"{$url}": item} if item else {}}}}
    return document(top=top, callbacks={"done": {"$ref": "#/components/callbacks/Done"}})


WITH_ID = obj(id=STRING) | {"required": ["id"]}
SIGNED = [{"name": "Signature", "in": "header", "required": True, "schema": STRING}]


@pytest.mark.parametrize("holder", [as_webhook, as_callback, as_shared_callback])
@pytest.mark.parametrize(
    ("old", "new", "expected", "rule"),
    [
        (sent(WITH_ID), None, "breaking", "callback-removed"),
        (None, sent(WITH_ID), "review", "callback-added"),
        (sent(WITH_ID), sent(WITH_ID, method="put"), "breaking", "callback-removed"),
        (sent(WITH_ID), sent(obj(id=STRING)), "breaking", "required-changed"),
        (sent(obj(id=STRING)), sent(WITH_ID), "safe", "required-changed"),
        (sent(WITH_ID), sent(WITH_ID, required=False), "breaking", "required-changed"),
        (sent(WITH_ID), sent(), "breaking", "body-removed"),
        (sent(parameters=SIGNED), sent(), "breaking", "header-removed"),
        (sent(), sent(responses={"204": answer()}), "breaking", "status-removed"),
        (sent(), sent(responses={"2XX": answer()}), "safe", "status-added"),
        (
            sent(responses={"200": answer(INTEGER)}),
            sent(responses={"200": answer(INTEGER | {"minimum": 0})}),
            "breaking",
            "bound-changed",
        ),
    ],
)
def test_a_callback_or_webhook_is_compared_the_other_way_round(
    workspace, holder, old, new, expected, rule
):
    found = changes(workspace, holder(old), holder(new))
    assert (verdict(found), found[0].rule) == (expected, rule)
    assert "done" in found[0].place
    assert changes(workspace, holder(new), holder(new)) == []


def test_a_shared_schema_that_only_a_webhook_uses(workspace):
    def spec(event):
        top = {
            "webhooks": {"done": sent(ref("Event"))},
            "components": {"schemas": {"Event": event}},
        }
        return document(top=top)

    [found] = changes(workspace, spec(obj(id=STRING)), spec(obj(id=INTEGER)))
    assert found.place == "webhook done request at /id"
    assert found.pointer == "/components/schemas/Event/properties/id/type"
    assert found.witness
