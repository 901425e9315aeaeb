from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillc.core.contract.reader import read_api, read_contract
from skillc.core.jsonvalue import dumps, ensure_plain
from skillc.core.schema.model import Schemas
from skillc.core.schema.validator import validator_for
from skillc.core.wire.messages import Arguments, Reply
from skillc.core.wire.problems import Problem
from skillc.gateway.shadow.comparison import Outcome, compare
from skillc.gateway.shadow.declarations import Declarations
from skillc.runtime.audit import masking
from skillc.runtime.audit.masking import (
    mask,
    mask_arguments,
    mask_exception,
    mask_issues,
    mask_reply,
)
from skillc.runtime.audit.policy import policy_for
from skillc.runtime.effects.port import UpstreamError

MARK = "MARKER"
HIDDEN = "<string:6>"
ENUM = "<enum>"
STRING = {"type": "string"}
PUBLIC = {"type": "string", "x-pii": False}
PRIVATE = {"x-pii": True}
TREE = {"$ref": "#/components/schemas/Tree"}


def having(**properties):
    return {"type": "object", "properties": properties}


SCHEMAS = Schemas({"Tree": having(ok={"type": "boolean"}, next=TREE), "Public": PUBLIC})
PET = {"oneOf": [having(kind={"const": "cat"}, a=PUBLIC), having(kind={"const": "dog"}, a=STRING)]}

CASES = {
    "a string": (STRING, MARK, HIDDEN),
    "a number": ({"type": "number"}, Decimal("1.5"), "<number>"),
    "no schema": (True, {MARK: 1}, "<object:1>"),
    "an empty object without a schema": (True, {}, "<object:0>"),
    "an empty object": (having(a=STRING), {}, {}),
    "a boolean without a schema": (True, True, "<boolean>"),
    "a boolean": ({"type": ["boolean", "string"]}, False, "<boolean>"),
    "a public boolean": ({"type": "boolean", "x-pii": False}, False, False),
    "not a boolean": ({"type": ["boolean", "string"]}, MARK, HIDDEN),
    "an enum of several types": ({"items": {"enum": ["a", 2, 0.5]}}, ["a", 2, 0.5], [ENUM] * 3),
    "a public enum": ({"enum": ["a", 2], "x-pii": False}, 2, 2),
    "an enum below public": (having(a={"enum": ["b"]}) | {"x-pii": False}, {"a": "b"}, {"a": "b"}),
    "not in the enum": ({"enum": ["a"], "x-pii": False}, MARK, ENUM),
    "true is not 1": ({"enum": [1], "x-pii": False}, True, ENUM),
    "a const object": (having(a=True) | {"const": {"a": [1]}}, {"a": [1]}, ENUM),
    "a private enum": ({"enum": [MARK], "x-pii": True}, MARK, ENUM),
    "a private union of consts": ({"oneOf": [{"const": [1]}, {"const": 2}]} | PRIVATE, [1], ENUM),
    "a conditional enum": ({"if": True, "then": {"enum": [MARK]}}, MARK, ENUM),
    "public": ({"$ref": "#/components/schemas/Public"}, "a", "a"),
    "public, but private here": ({"$ref": "#/components/schemas/Public"} | PRIVATE, MARK, HIDDEN),
    "public, but rejected": (PUBLIC | {"maxLength": 3}, MARK, HIDDEN),
    "public, but of another type": (PUBLIC, {MARK: MARK}, "<object:1>"),
    "private above public": (having(a=PUBLIC) | PRIVATE, {"a": MARK}, "<object:1>"),
    "private below public": (
        having(a=PRIVATE) | {"x-pii": False},
        {"a": MARK, "b": [1]},
        {"a": HIDDEN, "b": [1]},
    ),
    "an extra key": (having(a=PUBLIC), {"a": "x", MARK: MARK}, {"a": "x", "<key 2:6>": HIDDEN}),
    "an extra key of a closed public object": (
        {"x-pii": False, "additionalProperties": False},
        {MARK: MARK},
        {"<key 1:6>": HIDDEN},
    ),
    "a map": ({"additionalProperties": STRING}, {MARK: MARK}, {"<key 1:6>": HIDDEN}),
    "public keys": ({"propertyNames": PUBLIC}, {"en": MARK}, {"en": HIDDEN}),
    "private keys": (
        {"x-pii": False, "propertyNames": PRIVATE},
        {MARK: 1},
        {"<key 1:6>": 1},
    ),
    "a pattern before additionalProperties": (
        {"patternProperties": {"^M": STRING}, "additionalProperties": PUBLIC},
        {MARK: MARK, "b": "x"},
        {"<key 1:6>": HIDDEN, "<key 2:1>": "x"},
    ),
    "a tuple": ({"prefixItems": [STRING], "items": PUBLIC}, [MARK, "x"], [HIDDEN, "x"]),
    "nullable": ({"anyOf": [{"enum": ["a"]}, {"type": "null"}]}, "a", ENUM),
    "a union that may be either": ({"anyOf": [PUBLIC, STRING]}, MARK, HIDDEN),
    "a union told by type": ({"anyOf": [PUBLIC, {"type": "integer"}]}, "a", "a"),
    "a union told by tag": (PET, {"kind": "cat", "a": "x"}, {"kind": ENUM, "a": "x"}),
    "its other branch": (PET, {"kind": "dog", "a": MARK}, {"kind": ENUM, "a": HIDDEN}),
    "a wrong tag": (PET, {"kind": MARK, "a": MARK}, {"kind": ENUM, "a": HIDDEN}),
    "a conditional hides": (
        having(a=PUBLIC) | {"if": {}, "then": having(a=PRIVATE)},
        {"a": MARK},
        {"a": HIDDEN},
    ),
    "a conditional does not reveal": ({"if": False, "then": PUBLIC}, MARK, HIDDEN),
    "recursion": (TREE, {"next": {"ok": True}}, {"next": {"ok": "<boolean>"}}),
    "too fine for JSONB": ({"x-pii": False}, Decimal("1e-20000"), "<number>"),
    "bytes": (PUBLIC, b"abc", "<bytes:3>"),
    "not JSON": ({"x-pii": False}, [float("nan"), object()], ["<other>", "<other>"]),
}


@pytest.mark.parametrize(("schema", "value", "expected"), CASES.values(), ids=CASES)
def test_what_the_log_keeps(schema, value, expected):
    for _ in ("compiled", "kept"):
        assert dumps(mask(SCHEMAS.compile(schema), value)) == dumps(expected)


def test_the_result_is_bounded():
    loop = {}
    loop["next"] = loop
    wide = {str(n): ["x" * 5000] * 1000 for n in range(1000)}
    for value in (loop, wide, 10**5000, "x" * 10**6, [[[[1] * 50] * 50] * 50] * 50):
        assert len(dumps(mask(SCHEMAS.compile({"x-pii": False}), value))) < 200_000


KEYS = st.sampled_from(["a", "b", MARK])
VALUES = st.recursive(
    st.sampled_from([MARK, "a", True, None, 1, 2.5, b"MARKER", ValueError(MARK)]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)


def around(inner):
    return st.one_of(
        *(st.fixed_dictionaries({k: inner}) for k in ("items", "additionalProperties", "then")),
        *(
            st.fixed_dictionaries({k: st.tuples(inner, inner).map(list)})
            for k in ("anyOf", "allOf")
        ),
        st.builds(having, a=inner, b=inner),
        st.fixed_dictionaries({"propertyNames": inner, "patternProperties": st.just({"R": True})}),
    )


def around_or_tagged(inner):
    branches = (st.builds(having, a=st.just({"const": tag}), b=inner) for tag in "ab")
    return around(inner) | st.fixed_dictionaries({"oneOf": st.tuples(*branches).map(list)})


LEAVES = [True, False, STRING, TREE, {"type": "boolean"}, {"enum": ["a", 1]}, {"const": {"a": 1}}]
PUBLIC_BUT_NOT_FOR_THE_MARK = {"x-pii": False, "type": "string", "maxLength": 3}


@settings(max_examples=300)
@given(st.recursive(st.sampled_from([*LEAVES, PUBLIC_BUT_NOT_FOR_THE_MARK]), around), VALUES)
def test_no_schema_lets_a_value_through_that_it_does_not_allow(schema, value):
    masked = mask(SCHEMAS.compile(schema), value)
    ensure_plain(masked)
    assert MARK not in dumps(masked)


@settings(max_examples=300)
@given(
    st.recursive(st.sampled_from([*LEAVES, PUBLIC_BUT_NOT_FOR_THE_MARK]), around_or_tagged),
    VALUES | st.fixed_dictionaries({"a": st.sampled_from(["a", "b", MARK]), "b": VALUES}),
)
def test_the_usual_cases_are_masked_as_any_other(schema, value):
    class General(masking._Masker):
        def by_one(self, policy, public, value, depth):
            return self._by_all([(policy, public)], value, depth)

    compiled = SCHEMAS.compile(schema)
    assert mask(compiled, value) == General(masking.enum_texts(SCHEMAS)).value(
        [(policy_for(compiled), False)], value, 0
    )


def content(schema):
    return {"content": {"application/json": {"schema": schema}}}


API = read_api(
    {
        "paths": {
            "/notes": {
                "post": {
                    "parameters": [
                        {"name": "page", "in": "query", "schema": STRING, "x-pii": False},
                        {"name": "X-Sex", "in": "header", "schema": {"enum": ["f", "m"]}} | PRIVATE,
                    ],
                    "requestBody": content(having(tags={"additionalProperties": STRING})),
                    "responses": {"2XX": content(having(state=PUBLIC))},
                }
            }
        }
    }
)
[OPERATION] = API.operations.values()


def test_arguments_and_replies():
    arguments = Arguments({"tags": MARK}, query={"page": "2", MARK: MARK}, headers={"x-sex": MARK})
    assert mask_arguments(OPERATION, arguments) == {
        "query": {"page": "2", "<key 2:6>": HIDDEN},
        "headers": {"X-Sex": ENUM},
        "body": {"tags": HIDDEN},
    }
    assert mask_reply(OPERATION, Reply(201, {"state": "ok"})) == {"body": {"state": "ok"}}
    assert mask_reply(OPERATION, Reply(404, {"state": MARK}, {MARK: 1})) == {
        "headers": {"<key 1:6>": "<integer>"},
        "body": "<object:1>",
    }


def test_a_fault_keeps_only_the_spec_s_names():
    validator = validator_for(OPERATION.body.content[0].schema, "request")
    issues = [issue.below("body") for issue in validator.issues({"tags": {MARK: 1}})]
    [masked] = mask_issues(API, issues)
    assert (masked["location"], masked["rule"]) == ("/body/tags/<key:6>", "type")


def visits(body, responses):
    responses = {status: content(schema) for status, schema in responses.items()}
    return {"paths": {"/": {"post": {"requestBody": content(body), "responses": responses}}}}


def test_an_enum_s_values_look_alike_wherever_a_handler_puts_them():
    reasons = ["flu", "psychotherapy"]
    listed = {"enum": reasons}
    body = having(
        reason=listed, by_reason={"propertyNames": listed, "additionalProperties": STRING}
    )
    skill = {
        "id": "visits",
        "database": {"queries": {"add": {"sql": "SELECT :text", "params": {"text": STRING}}}},
        "upstreams": {"clinic": {"document": visits(having(text=STRING), {"200": STRING})}},
    }
    contract = read_contract(visits(body, {"200": having(text=STRING)}) | {"x-skill": skill})
    [own], [vendor] = (api.operations.values() for api in (contract, contract.upstreams["clinic"]))

    def logged(reason):
        request = {"reason": reason, "by_reason": {reason: 1}}
        issues = validator_for(own.body.content[0].schema, "request").issues(request)
        return [
            mask_arguments(own, Arguments(request))["body"],
            mask_reply(own, Reply(200, {"text": reason}))["body"],
            mask(contract.database.queries["add"].params["text"], reason),
            mask_arguments(vendor, Arguments({"text": reason}))["body"],
            mask_issues(contract, issues)[0]["location"],
        ]

    request, text = {"reason": ENUM, "by_reason": {"<key 1>": "<integer>"}}, {"text": "<string>"}
    for reason in reasons:
        assert logged(reason) == [request, text, "<string>", text, "/by_reason/<key>"]


@pytest.mark.parametrize(
    ("live", "candidate"),
    [({}, {"x-pii": False}), (PRIVATE, PRIVATE)],
    ids=["public in the candidate", "in a private object"],
)
def test_a_shadow_run_s_example_does_not_tell_enum_values_apart(live, candidate):
    def outcome(mark, reason):
        schema = having(reason={"enum": ["flu", "psychotherapy"]}) | mark
        contract = read_contract(visits(True, {"200": schema}) | {"x-skill": {"id": "visits"}})
        return Outcome(contract, *contract.operations.values(), Reply(200, {"reason": reason}))

    old, new = outcome(live, "flu"), outcome(candidate, "psychotherapy")
    [example] = compare(old, new, Declarations(old.contract, new.contract)).values()
    assert set(example) <= {ENUM, "<string>"}


@pytest.mark.parametrize(
    ("status", "code", "expected"),
    [(409, "full", "full"), (409, MARK, ENUM), (200, "full", ENUM), (403, "full", ENUM)],
)
def test_only_the_listed_code_of_an_error_answer_is_shown(status, code, expected):
    listed = {"enum": ["full", "closed"]}
    plain = having(code=listed, reason=listed)
    responses = {"200": plain, "409": plain, "403": having(code=listed | PRIVATE, reason=listed)}
    [operation] = read_api(visits(True, responses)).operations.values()
    reply = Reply(status, {"code": code, "reason": "full"})
    assert mask_reply(operation, reply) == {"body": {"code": expected, "reason": ENUM}}


def raised_by(module, error):
    code = compile("def handler():\n    raise error  # MARKER\nhandler()", "handlers.py", "exec")
    with pytest.raises(type(error)) as raised:
        exec(code, {"__name__": module, "error": error})  # noqa: S102
    return raised.value


def test_an_exception_keeps_its_frames_and_causes_but_not_its_words():
    error = KeyError(MARK)
    error.add_note(MARK)
    error.__cause__ = ExceptionGroup(MARK, [OSError(MARK), error])
    masked = mask_exception(raised_by("skills.notes.handlers", error))
    assert masked["frames"][-1] == {"file": "handlers.py", "line": 2, "function": "handler"}
    assert [each["type"] for each in masked["causes"]] == ["ExceptionGroup", "OSError"]
    assert MARK not in dumps(masked)


def test_only_an_effect_s_error_that_skillc_raised_keeps_its_message():
    assert (
        mask_exception(raised_by("skillc.runtime.effects", UpstreamError("slow")))["message"]
        == "slow"
    )
    for error in (
        raised_by("skills.notes.handlers", UpstreamError(MARK)),
        raised_by("skillc.runtime.effects", Problem("timeout", MARK)),
        UpstreamError(MARK),
    ):
        assert MARK not in dumps(mask_exception(error))
