"""Each pair of schemas is compared both ways, as a request and as a response."""

import pytest

from skillc.compiler.diff import compare
from skillc.core.schema.validator import validator_for
from support.changes import (
    INTEGER,
    NULL,
    NUMBER,
    STRING,
    array,
    carrying,
    closed,
    load,
    obj,
    ref,
    verdict,
)


def tagged(tag, **properties):
    return closed(kind={"const": tag}, **properties) | {"required": ["kind", *properties]}


def tree(name, leaf):
    return ref(name) | {"named": {name: closed(value=leaf, children=array(ref(name)))}}


def any_json(name, text):
    kinds = [text, NUMBER, array(ref(name)), {"type": "object", "additionalProperties": ref(name)}]
    return ref(name) | {"named": {name: {"oneOf": kinds}}}


def text(**keywords):
    return STRING | keywords


def needing(schema, *names):
    return schema | {"required": list(names)}


CAT, DOG = tagged("cat", lives=INTEGER), tagged("dog", name=STRING)
AB = obj(a=STRING, b=STRING)
MUTUAL = {"A": obj(b=ref("B")), "B": obj(a=ref("A"), n=INTEGER)}
SEALED = {"unevaluatedProperties": False}

# name: (rule, wide, narrow)
NARROWER = {
    "number to integer": ("type", NUMBER, INTEGER),
    "fewer types": ("type", {"type": ["string", "integer"]}, STRING),
    "any to a type": ("type", {}, STRING),
    "null in type": ("nullability", {"type": ["string", "null"]}, STRING),
    "null in anyOf": ("nullability", {"anyOf": [STRING, NULL]}, STRING),
    "enum value": ("enum", {"enum": ["a", "b"]}, {"enum": ["a"]}),
    "enum at all": ("enum", STRING, text(enum=["a"])),
    "enum to const": ("enum", {"enum": [1, 2]}, {"const": 1}),
    "true is not 1": ("enum", {"enum": [1, True]}, {"enum": [1]}),
    "enum of objects": ("enum", {"enum": [{"a": 1}, {"a": 2}]}, {"enum": [{"a": 1}]}),
    "enum in a pattern": ("enum", text(pattern="^[a-z]+$"), text(enum=["a", "bc"])),
    "minimum": ("bound", NUMBER | {"minimum": 0}, NUMBER | {"minimum": 0.01}),
    "maximum": ("bound", INTEGER | {"maximum": 10}, INTEGER | {"maximum": 9}),
    "maximum at all": ("bound", INTEGER, INTEGER | {"maximum": 10**30}),
    "exclusiveMinimum": ("bound", NUMBER | {"minimum": 0}, NUMBER | {"exclusiveMinimum": 0}),
    "exclusiveMaximum": ("bound", NUMBER | {"maximum": 1}, NUMBER | {"exclusiveMaximum": 1}),
    "multipleOf": ("bound", NUMBER | {"multipleOf": 0.01}, NUMBER | {"multipleOf": 0.05}),
    "minLength": ("bound", STRING, text(minLength=1)),
    "maxLength": ("bound", text(maxLength=100_000), text(maxLength=99_999)),
    "length of a pattern": ("bound", text(pattern="^x+y$"), text(pattern="^x+y$", maxLength=300)),
    "length of a format": ("bound", text(format="email"), text(format="email", maxLength=50)),
    "minItems": ("bound", array(STRING), array(STRING, minItems=1)),
    "maxItems": ("bound", array(STRING, maxItems=1000), array(STRING, maxItems=999)),
    "uniqueItems": ("bound", array(STRING), array(STRING, uniqueItems=True)),
    "unique and fewer": (
        "bound",
        array(INTEGER, uniqueItems=True, maxItems=50),
        array(INTEGER, uniqueItems=True, maxItems=40),
    ),
    "minProperties": ("bound", AB, AB | {"minProperties": 1}),
    "maxProperties": ("bound", AB, AB | {"maxProperties": 3}),
    "pattern at all": ("pattern", STRING, text(pattern="^[a-z]+$")),
    "character class": ("pattern", text(pattern="^[a-z0-9]+$"), text(pattern="^[a-z]+$")),
    "repeat count": ("pattern", text(pattern=r"^\d{4,5}$"), text(pattern=r"^\d{5}$")),
    "anchor": ("pattern", text(pattern="^ab"), text(pattern="^ab$")),
    "dot and line ends": ("pattern", text(pattern=r"^[^\n]$"), text(pattern="^.$")),
    "look-ahead at all": ("pattern", STRING, text(pattern="^(?!a)")),
    "format": ("format", STRING, text(format="date-time")),
    "byte": ("format", STRING, text(format="byte")),
    "int64 to int32": ("format", INTEGER | {"format": "int64"}, INTEGER | {"format": "int32"}),
    "required": ("required", AB, needing(AB, "a")),
    "dependentRequired": ("required", AB, AB | {"dependentRequired": {"a": ["b"]}}),
    "property of a closed object": ("property", closed(a=STRING, b=STRING), closed(a=STRING)),
    "property of an open object": ("property", obj(a=STRING), AB),
    "closing": ("additional", obj(a=STRING), closed(a=STRING)),
    "values of a map": (
        "type",
        obj() | {"additionalProperties": NUMBER},
        obj() | {"additionalProperties": INTEGER},
    ),
    "patternProperties": ("additional", obj(), obj() | {"patternProperties": {"^x-": STRING}}),
    "propertyNames": ("schema", obj(), obj() | {"propertyNames": {"maxLength": 3}}),
    "unevaluatedProperties": (
        "property",
        {"allOf": [obj(a=STRING), obj(b=STRING)]} | SEALED,
        {"allOf": [obj(a=STRING)]} | SEALED,
    ),
    "items": ("type", array(NUMBER), array(INTEGER)),
    "prefixItems": ("type", array(NUMBER), array(NUMBER, prefixItems=[NUMBER, INTEGER])),
    "contains": ("schema", array(INTEGER), array(INTEGER, contains={"const": 7})),
    "deep": ("bound", obj(a=array(obj(b=STRING))), obj(a=array(obj(b=text(maxLength=1))))),
    "allOf part": ("bound", {"allOf": [STRING]}, {"allOf": [STRING, {"minLength": 2}]}),
    "anyOf alternative": ("union", {"anyOf": [STRING, INTEGER]}, {"anyOf": [STRING]}),
    "oneOf alternative": ("union", {"oneOf": [CAT, DOG, tagged("eel")]}, {"oneOf": [DOG, CAT]}),
    "inside an alternative": (
        "type",
        {"oneOf": [tagged("cat", lives=NUMBER), DOG]},
        {"oneOf": [DOG, CAT]},
    ),
    "anyOf to oneOf": ("union", {"anyOf": [NUMBER, INTEGER]}, {"oneOf": [NUMBER, INTEGER]}),
    "a looser alternative overlaps": (
        "union",
        {"oneOf": [INTEGER | {"maximum": 0}, INTEGER | {"minimum": 1}]},
        {"oneOf": [INTEGER | {"maximum": 5}, INTEGER | {"minimum": 1}]},
    ),
    "not": ("schema", STRING, text(**{"not": {"const": "admin"}})),
    "if": ("schema", AB, AB | {"if": {"required": ["a"]}, "then": {"required": ["b"]}}),
    "false": ("schema", obj(a=STRING), obj(a=False)),
    "behind a reference": (
        "type",
        obj(a=ref("N")) | {"named": {"N": NUMBER}},
        obj(a=ref("N")) | {"named": {"N": INTEGER}},
    ),
    "recursion": ("type", tree("Tree", NUMBER), tree("Node", INTEGER)),
    "recursion through oneOf": ("bound", any_json("J", STRING), any_json("J", text(maxLength=9))),
    "mutual recursion": (
        "required",
        ref("A") | {"named": MUTUAL},
        ref("A") | {"named": MUTUAL | {"B": needing(MUTUAL["B"], "n")}},
    ),
}

UNRELATED = {
    "another type": (STRING, INTEGER),
    "another enum value": ({"enum": ["a", "b"]}, {"enum": ["a", "c"]}),
    "another const": ({"const": 0}, {"const": False}),
    "a shifted range": (NUMBER | {"minimum": 0}, NUMBER | {"maximum": 5}),
    "another multiple": (INTEGER | {"multipleOf": 2}, INTEGER | {"multipleOf": 3}),
    "another pattern": (text(pattern="^[A-Z]{2}$"), text(pattern="^[A-Z]{3}$")),
    "another format": (text(format="date"), text(format="date-time")),
    "a renamed property": (closed(a=STRING), closed(b=STRING)),
    "a new required property": (closed(), needing(closed(a=STRING), "a")),
    "another tag": ({"oneOf": [CAT, DOG]}, {"oneOf": [CAT, tagged("fox", name=STRING)]}),
    "a value to a list": (STRING, array(STRING)),
    "a display name is no email": ({"const": "Bob <b@x.example>"}, text(format="email")),
    "a dot is no carriage return": ({"const": "a\r"}, text(pattern="^a.$")),
}

SAME = {
    "prose": (STRING, text(description="Text", title="T", examples=["a"])),
    "inlining": (obj(a=ref("A")) | {"named": {"A": text(default="x")}}, obj(a=text(default="x"))),
    "renaming": (ref("A") | {"named": {"A": AB}}, ref("B") | {"named": {"B": AB}}),
    "renaming in recursion": (tree("Tree", STRING), tree("Node", STRING)),
    "unrolling": (
        tree("Tree", STRING),
        closed(value=STRING, children=array(ref("T"))) | {"named": tree("T", STRING)["named"]},
    ),
    "splitting into allOf": (AB, {"allOf": [obj(a=STRING), obj(b=STRING)]}),
    "sealing instead of closing": (closed(a=STRING), {"allOf": [obj(a=STRING)]} | SEALED),
    "order": ({"oneOf": [CAT, DOG, {"enum": [1, 2]}]}, {"oneOf": [{"enum": [2, 1]}, DOG, CAT]}),
    "spelling null": ({"type": ["string", "null"]}, {"anyOf": [NULL, STRING]}),
    "oneOf to anyOf": ({"oneOf": [CAT, DOG]}, {"anyOf": [CAT, DOG]}),
    "enum to oneOf": ({"enum": ["a", "b"]}, {"oneOf": [{"const": "a"}, {"const": "b"}]}),
    "1.0 is 1": ({"const": 1}, {"enum": [1.0]}),
    "whole bounds": (INTEGER | {"minimum": 1}, INTEGER | {"exclusiveMinimum": 0}),
    "stating defaults": (array(STRING), array(text(minLength=0), uniqueItems=False)),
    "stating openness": (AB, AB | {"additionalProperties": True}),
    "respelling a pattern": (text(pattern=r"^\d\d*$"), text(pattern="^[0-9]+$")),
    "pattern to enum": (text(pattern="^(on|off)$"), {"enum": ["on", "off"]}),
    "an implied bound": (text(pattern="^a{1,3}$"), text(pattern="^a{1,3}$", maxLength=3)),
    "the length of a uuid": (text(format="uuid"), text(format="uuid", maxLength=36)),
}


@pytest.fixture
def changes_of(workspace):
    """The changes from the first to the second, and back."""

    def both_ways(first, second, direction):
        one, other = (load(workspace, carrying(s, direction)).contract for s in (first, second))
        return confirmed(one, other, direction), confirmed(other, one, direction)

    return both_ways


def confirmed(old, new, direction):
    def accepts(contract, value):
        (operation,) = contract.operations.values()
        holder = operation.body if direction == "request" else operation.responses[0]
        return validator_for(holder.content[0].schema, direction).accepts(value)

    changes = compare(old, new)
    for change in changes:
        if change.impact == "breaking" and change.rule != "default-changed":
            verdicts = accepts(old, change.witness.value), accepts(new, change.witness.value)
            assert verdicts == (direction == "request", direction == "response")
    return changes


@pytest.mark.parametrize("direction", ["request", "response"])
@pytest.mark.parametrize("name", NARROWER)
def test_narrowing_breaks_a_request_and_widening_a_response(changes_of, name, direction):
    rule, wide, narrow = NARROWER[name]
    narrowing, widening = changes_of(wide, narrow, direction)
    harmful, harmless = (narrowing, widening) if direction == "request" else (widening, narrowing)
    assert (verdict(harmful), verdict(harmless)) == ("breaking", "safe")
    assert any(each.rule.startswith(rule) and each.witness for each in harmful)


@pytest.mark.parametrize("direction", ["request", "response"])
@pytest.mark.parametrize("name", UNRELATED)
def test_unrelated_schemas_break_every_way(changes_of, name, direction):
    assert list(map(verdict, changes_of(*UNRELATED[name], direction))) == ["breaking"] * 2


@pytest.mark.parametrize("direction", ["request", "response"])
@pytest.mark.parametrize("name", SAME)
def test_a_refactoring_is_no_change(changes_of, name, direction):
    assert changes_of(*SAME[name], direction) == ([], [])


def test_what_cannot_be_decided_is_possibly_breaking(changes_of):
    pair = text(pattern="^(?!a)[a-z]$"), text(pattern="^[b-z]$")
    assert list(map(verdict, changes_of(*pair, "request"))) == ["possibly breaking"] * 2


def test_a_format_that_only_describes_is_safe(changes_of):
    pair = NUMBER | {"format": "float"}, NUMBER | {"format": "double"}
    assert list(map(verdict, changes_of(*pair, "response"))) == ["safe"] * 2


@pytest.mark.parametrize(
    ("keyword", "direction", "expected"),
    [
        ("readOnly", "request", ["breaking", "safe"]),
        ("readOnly", "response", ["same", "same"]),
        ("writeOnly", "request", ["same", "same"]),
        ("writeOnly", "response", ["safe", "breaking"]),
    ],
)
def test_visibility_counts_in_its_own_direction(changes_of, keyword, direction, expected):
    found = changes_of(obj(a=STRING), obj(a=text(**{keyword: True})), direction)
    assert list(map(verdict, found)) == expected
    assert {each.rule for changes in found for each in changes} <= {"visibility-changed"}


def test_a_required_property_hidden_beside_a_reference(changes_of):
    def hiding(name):
        base = needing(obj(id=STRING, name=name), "id")
        return ref("Base") | obj(id={"readOnly": True}) | {"named": {"Base": base}}

    (change,), _ = changes_of(hiding(STRING), hiding(text(maxLength=3)), "request")
    assert change.pointer == "/components/schemas/Base/properties/name/maxLength"
    assert change.witness.value == {"name": "aaaa"}


@pytest.mark.parametrize(
    ("old", "new", "direction", "expected"),
    [
        (obj(a={"default": 1}), obj(a={"default": 2}), "request", "breaking"),
        (obj(a={"default": 1}), obj(a={"default": True}), "response", "breaking"),
        (obj(a={"default": 1}), obj(a={}), "request", "possibly breaking"),
        (obj(a={}), obj(a={"default": None}), "request", "possibly breaking"),
        (obj(a={}), obj(a={"default": 1}), "response", "safe"),
        (needing(obj(a={}), "a"), obj(a={"default": 1}), "request", "safe"),
    ],
)
def test_defaults(changes_of, old, new, direction, expected):
    changes, _ = changes_of(old, new, direction)
    assert verdict(changes) == expected
    assert "default-changed" in {each.rule for each in changes}


def test_each_edit_gets_its_own_verdict(changes_of):
    old = closed(a=text(maxLength=5, minLength=1), b=INTEGER)
    new = closed(a=text(maxLength=9, minLength=2), b=NUMBER, c=STRING)
    changes, _ = changes_of(old, new, "request")
    assert {each.pointer.partition("/properties/")[2]: each.impact for each in changes} == {
        "a/minLength": "breaking",
        "a/maxLength": "safe",
        "b/type": "safe",
        "c": "safe",
    }


def test_a_long_chain_of_references_is_never_called_safe(changes_of):
    def chain(last):
        named = {f"S{n}": needing(obj(next=ref(f"S{n + 1}")), "next") for n in range(400)}
        return ref("S0") | {"named": named | {"S400": last}}

    narrowing, _ = changes_of(chain(NUMBER), chain(INTEGER), "request")
    assert narrowing and all(each.breaks for each in narrowing)
