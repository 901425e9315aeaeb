"""What handlers are given, and what becomes of the models that they build."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pydantic
import pytest

from skillc.runtime import InvalidValue
from support.projects import Workspace
from support.skills import document, echo, generated, issues, ref

STRING = {"type": "string"}
PET = {"type": "object", "required": ["kind"], "properties": {"kind": STRING}}
SCHEMAS = {
    "Thing": {
        "type": "object",
        "properties": {
            "fooBar": {"type": "integer", "maximum": 9},
            "note": {"type": ["string", "null"]},
            "retries": {"type": "integer", "default": 3},
            "misfit": {"type": "integer", "default": "three"},
            "tags": {"type": "array", "items": STRING, "default": ["a"]},
            "date": {"type": "string", "format": "date", "default": "2026-01-31"},
            "at": {"type": "string", "format": "date-time"},
            "price": {"type": "number", "multipleOf": 0.01},
            "ratio": {"type": "number"},
            "count": {"type": "integer", "format": "int32"},
        },
    },
    "Account": {
        "allOf": [ref("Identified"), {"properties": {"id": {"readOnly": True}}}],
        "required": ["password"],
        "properties": {"password": {"type": "string", "writeOnly": True}},
    },
    "Identified": {"type": "object", "required": ["id"], "properties": {"id": STRING}},
    "Cat": PET,
    "Dog": PET,
    "Pet": {
        "anyOf": [ref("Cat"), ref("Dog")],
        "discriminator": {"propertyName": "kind", "mapping": {"hound": ref("Dog")["$ref"]}},
    },
    "Small": {"type": "object", "properties": {"n": {"type": "integer", "maximum": 5}}},
    "Large": {"type": "object", "properties": {"n": {"type": "integer", "minimum": 6}}},
    "Sized": {"oneOf": [ref("Small"), ref("Large")]},
    "Tree": {"anyOf": [ref("Small"), {"type": "array", "items": ref("Tree")}]},
}
JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def skill(tmp_path_factory):
    spec = document({f"/{name}": echo(name, ref(name)) for name in SCHEMAS}, SCHEMAS, types="rich")
    return generated(Workspace(tmp_path_factory.mktemp("models")), "things", spec)


def test_defaults_are_seen_but_not_sent(client, handlers):
    assert client.post("/Thing", json={}).json() == {}
    thing = handlers.request.body
    assert (thing.retries, thing.tags, thing.date) == (3, ["a"], date(2026, 1, 31))
    assert thing.misfit is None


def test_a_default_changed_in_place_is_sent_and_not_shared(skill):
    thing = skill.models.Thing()
    thing.tags.append("b")
    assert thing.dump() == {"tags": ["a", "b"]}
    assert skill.models.Thing.parse({}).tags == ["a"]


def test_none_is_null_only_where_null_is_allowed(skill):
    thing = skill.models.Thing(note=None, foo_bar=None, retries=None)
    assert thing.dump() == {"note": None}
    assert skill.models.Thing().dump() == {}


def test_a_python_name_is_no_wire_name(skill, client, handlers):
    assert client.post("/Thing", json={"foo_bar": "x"}).json() == {"foo_bar": "x"}
    assert handlers.request.body.foo_bar is None
    assert skill.models.Thing.model_validate({"foo_bar": "x"}).foo_bar is None
    assert skill.models.Thing(foo_bar=1).dump() == {"fooBar": 1}


def test_parse_is_exact(skill):
    assert skill.models.Thing.parse({"fooBar": 9.0, "price": 19.99}).price == Decimal("19.99")
    for wrong in ({"fooBar": 10}, {"fooBar": "1"}, {"price": 0.001}, {"ratio": float("nan")}, []):
        with pytest.raises(InvalidValue):
            skill.models.Thing.parse(wrong)
    with pytest.raises(pydantic.ValidationError):
        skill.models.Identified()


@pytest.mark.parametrize("number", ["9007199254740993", "0.12345678901234567890123", "1E+400"])
def test_a_number_that_no_float_holds_survives_a_new_model(skill, client, handlers, number):
    handlers.answer = lambda request: skill.models.Thing(ratio=request.body.ratio)
    sent = f'{{"ratio":{number}}}'
    assert client.post("/Thing", content=sent, headers=JSON).text == sent
    assert isinstance(handlers.request.body.ratio, float)


def test_rich_times_are_normalised_or_refused(client, handlers):
    answer = client.post("/Thing", json={"at": "2026-01-31t09:30:00.500+00:00"})
    assert answer.json() == {"at": "2026-01-31T09:30:00.5Z"}
    assert handlers.request.body.at == datetime(2026, 1, 31, 9, 30, 0, 500000, UTC)
    for beyond in ("2016-12-31T23:59:60Z", "0000-01-01T00:00:00Z", "2026-01-31T09:30:00.1234567Z"):
        assert issues(client.post("/Thing", json={"at": beyond})) == [("/body/at", "format")]


def test_int32_is_a_bound(client):
    assert client.post("/Thing", json={"count": 2**31 - 1}).status_code == 200
    assert issues(client.post("/Thing", json={"count": 2**31})) == [("/body/count", "maximum")]


def test_read_only_and_write_only_hold_in_their_direction(client, handlers):
    handlers.answer = lambda _: {"id": "1"}
    assert client.post("/Account", json={"password": "p"}).json() == {"id": "1"}
    assert ("/body/id", "readOnly") in issues(
        client.post("/Account", json={"id": "1", "password": "p"})
    )
    assert issues(client.post("/Account", json={})) == [("/body/password", "required")]
    for wrong in ({}, {"id": "1", "password": "p"}):
        handlers.answer = lambda _, wrong=wrong: wrong
        assert client.post("/Account", json={"password": "p"}).json()["code"] == "invalid_response"


@pytest.mark.parametrize(
    ("path", "value", "model"),
    [
        ("/Pet", {"kind": "hound"}, "Dog"),
        ("/Pet", {"kind": "Cat"}, "Cat"),
        ("/Sized", {"n": 5}, "Small"),
        ("/Sized", {"n": 6}, "Large"),
    ],
)
def test_the_schema_picks_a_unions_branch(client, handlers, path, value, model):
    assert client.post(path, json=value).json() == value
    assert type(handlers.request.body).__name__ == model


def test_a_recursive_alias_is_typed_all_the_way_down(skill, client, handlers):
    assert client.post("/Tree", json=[[{"n": 1}]]).json() == [[{"n": 1}]]
    assert handlers.request.body == [[skill.models.Small(n=1)]]
