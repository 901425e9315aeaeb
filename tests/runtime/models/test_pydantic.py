"""pydantic's own API gives the spec's verdict, the wire form and the spec's schema."""

import json
import pickle
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from random import Random
from types import SimpleNamespace

import jsonschema
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from openapi_spec_validator import validate
from pydantic import BaseModel, TypeAdapter, ValidationError, computed_field, field_validator

from support import random_schemas
from support.projects import Workspace
from support.skills import document, echo, generated, ref


def closed(required=(), **properties):
    rules = {"type": "object", "additionalProperties": False}
    return rules | {"required": list(required), "properties": properties}


CHAIN = 300
SCHEMAS = {
    "Line": closed(
        ["quantity", "unitPrice"],
        quantity={"type": "integer", "minimum": 1},
        unitPrice={"type": "number", "multipleOf": 0.01},
        note={"type": "string", "maxLength": 5, "pattern": "^[a-z]{0,5}$"},
        remark={"type": ["string", "null"]},
        unit={"type": "string", "default": "piece"},
        ratio={"type": "number"},
    ),
    "Order": closed(
        ["lines"],
        lines={"type": "array", "items": ref("Line"), "minItems": 1},
        dueOn={"type": "string", "format": "date"},
        placedAt={"type": "string", "format": "date-time"},
        parent={"oneOf": [ref("Order"), ref("Line")]},
        meta=closed(size={"type": "integer", "maximum": 3}),
    ),
    **{
        f"Link{n}": closed(nextLink=ref(f"Link{(n + 1) % CHAIN}"), n={"const": n})
        for n in range(CHAIN)
    },
}
LINE = {"quantity": 2, "unitPrice": 19.99}
ORDER = {
    "lines": [LINE, LINE | {"remark": None, "unit": "box"}],
    "dueOn": "2026-01-31",
    "placedAt": "2026-01-31T09:30:00.5Z",
    "parent": {"lines": [LINE]},
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    spec = document({"/orders": echo("order", ref("Order"))}, SCHEMAS, types="rich")
    return generated(Workspace(tmp_path_factory.mktemp("pydantic")), "orders", spec).models


@pytest.fixture(scope="module")
def ways(models):
    class Mine(BaseModel):
        order: models.Order

    return {
        "model_validate": (models.Order.model_validate, ()),
        "json": (lambda value: models.Order.model_validate_json(json.dumps(value)), ()),
        "adapter": (TypeAdapter(models.Order).validate_python, ()),
        "adapter json": (
            lambda value: TypeAdapter(list[models.Order]).validate_json(json.dumps([value]))[0],
            (0,),
        ),
        "field": (lambda value: Mine(order=value).order, ("order",)),
    }


def errors(validator, value, **options):
    with pytest.raises(ValidationError) as refusal:
        validator(value, **options)
    return [(error["loc"], error["type"]) for error in refusal.value.errors()]


@pytest.mark.parametrize(
    ("change", "field", "kind"),
    [
        ({"quantity": -5}, "quantity", "minimum"),
        ({"quantity": "5"}, "quantity", "type"),
        ({"unitPrice": 0.001}, "unitPrice", "multipleOf"),
        ({"note": "A"}, "note", "pattern"),
        ({"note": None}, "note", "type"),
        ({"unit_price": 1}, "unit_price", "extra_forbidden"),
    ],
)
def test_every_way_in_gives_the_specs_verdict(models, ways, change, field, kind):
    for validator, above in ways.values():
        assert validator(ORDER) == models.Order.parse(ORDER)
        found = errors(validator, {"lines": [LINE, LINE | change]})
        assert found == [((*above, "lines", 1, field), kind)]
        assert errors(validator, {}) == [((*above, "lines"), "missing")]
        assert [location for location, _ in errors(validator, "text")] == [above]


def test_json_text_is_read_and_written_exactly(models):
    text = '{"quantity":1,"unitPrice":12345678901234567890.01,"ratio":0.12345678901234567890123}'
    assert models.Line.model_validate_json(text).model_dump_json() == text
    for wrong in ('{"quantity":1,"quantity":1,"unitPrice":1}', "{", bytearray(b"\xff")):
        assert errors(models.Line.model_validate_json, wrong) == [((), "json_invalid")]
    assert errors(models.Line.model_validate, LINE | {"ratio": float("nan")}) == [((), "json")]


def test_every_json_dump_is_the_wire_form(models):
    class Mine(BaseModel):
        orders: list[models.Order]

    order = models.Order.parse(ORDER)
    assert json.loads(order.model_dump_json()) == order.model_dump(mode="json") == ORDER
    assert json.loads(TypeAdapter(models.Order).dump_json(order)) == ORDER
    assert json.loads(Mine(orders=[order]).model_dump_json()) == {"orders": [ORDER]}
    assert Mine.model_validate(Mine(orders=[order]).model_dump()).orders == [order]
    only = {"lines": {0: {"unit_price"}}, "due_on": True}
    expected = {"lines": [{"unitPrice": 19.99}], "dueOn": "2026-01-31"}
    assert json.loads(order.model_dump_json(include=only)) == expected


def test_model_dump_has_python_names_and_values_and_is_taken_back(models):
    order = models.Order.parse(ORDER)
    dump = order.model_dump()
    assert dump["lines"][0] == {
        "quantity": 2,
        "unit_price": Decimal("19.99"),
        "note": None,
        "remark": None,
        "unit": "piece",
        "ratio": None,
    }
    assert dump["placed_at"] == datetime(2026, 1, 31, 9, 30, 0, 500000, UTC)
    for same in (dump, order.model_dump(by_alias=True), pickle.loads(pickle.dumps(dump))):
        assert models.Order.model_validate(same).dump() == ORDER
    assert models.Line.model_validate(dump["lines"][0] | {"note": "a"}).note == "a"
    assert errors(models.Line.model_validate, dump["lines"][0] | {"unit_price": Decimal("0.001")})
    by_hand = {"lines": [order.lines[0], dump["lines"][0]], "dueOn": date(2026, 1, 31)}
    assert models.Order.model_validate(by_hand).dump()["lines"] == [LINE, LINE]


def test_the_constructor_checks_only_what_the_fields_declare(models):
    order = models.Order(lines=[{"quantity": "5", "unit_price": 0.001}], meta={"size": 3})
    assert (order.lines[0].quantity, order.meta.size) == (5, 3)
    order.lines[0].quantity, order.meta.size = -5, 9
    assert len(errors(models.Order.model_validate, order)) == 3


def test_names_and_attributes_on_request(models):
    for way in ({"by_name": True}, {"from_attributes": True}):
        make = dict if "by_name" in way else SimpleNamespace
        price = {"unit_price" if "by_name" in way else "unitPrice": Decimal("19.99")}
        assert models.Line.model_validate(make(quantity=2, **price), **way).dump() == LINE
        found = errors(models.Line.model_validate, make(quantity=0, **price), **way)
        assert found == [(("quantity",), "greater_than_equal")]
        finer = dict.fromkeys(price, Decimal("0.001"))
        found = errors(models.Line.model_validate, make(quantity=1, **finer), **way)
        assert found == [(("unitPrice",), "multipleOf")]


def test_a_subclass_keeps_the_spec_and_its_own_rules(models):
    class Mine(models.Line):
        shelf: int = 0

        @field_validator("quantity")
        @classmethod
        def is_even(cls, quantity):
            assert quantity % 2 == 0
            return quantity

        @computed_field
        def twice(self) -> int:
            return 2 * self.quantity

    mine = Mine.model_validate(LINE | {"shelf": 4})
    assert json.loads(mine.model_dump_json()) == LINE | {"shelf": 4, "twice": 4}
    assert errors(Mine.model_validate, LINE | {"quantity": 0}) == [(("quantity",), "minimum")]
    assert errors(Mine.model_validate, LINE | {"quantity": 1})[0][1] == "assertion_error"
    assert "shelf" in Mine.model_json_schema()["properties"]


def test_the_json_schema_is_the_specs(models):
    assert models.Line.model_json_schema() == SCHEMAS["Line"]
    assert models.OrderMeta.model_json_schema() == SCHEMAS["Order"]["properties"]["meta"]
    for mode in ("validation", "serialization"):
        schema = models.Order.model_json_schema(mode=mode)
        assert schema["$defs"].keys() == {"Line", "Order"}
        referee = jsonschema.Draft202012Validator(schema)
        assert referee.is_valid({"lines": [{"quantity": 1, "unitPrice": 1}]})
        assert not referee.is_valid({"lines": [{"quantity": 0, "unitPrice": 1}]})


def test_an_ordinary_fastapi_route(models):
    app = FastAPI()

    @app.post("/")
    def keep(order: models.Order) -> list[models.Order]:
        return [order]

    client = TestClient(app)
    assert client.post("/", json=ORDER).json() == [ORDER]
    answer = client.post("/", json={"lines": [LINE | {"quantity": 0}]})
    assert answer.status_code == 422
    assert answer.json()["detail"][0]["loc"] == ["body", "lines", 0, "quantity"]
    validate(page := app.openapi())
    assert page["components"]["schemas"]["Line"] == SCHEMAS["Line"]


def test_a_long_chain_of_classes_needs_no_higher_recursion_limit(models, monkeypatch):
    monkeypatch.delattr(sys, "setrecursionlimit")

    class Mine(BaseModel):
        link: models.Link0

    link = models.Link0(next_link={"next_link": {"n": 2}})
    link.next_link.next_link.n = 7
    assert link.model_dump_json(exclude_none=True) == '{"nextLink":{"nextLink":{"n":7}}}'
    assert errors(Mine.model_validate, {"link": link})[0][0][-1] == "n"
    assert Mine(link=models.Link0(next_link={"n": 1}).model_dump()).link.next_link.n == 1
    assert len(Mine.model_json_schema()["$defs"]) == CHAIN


def test_generated_schemas_agree_with_an_independent_validator(workspace):
    rng = Random(3)
    schemas = {
        f"S{n}": {"type": "object", "properties": {"a": random_schemas.schema(rng)}}
        for n in range(80)
    }
    schemas = {
        name: schema for name, schema in schemas.items() if "Only" not in json.dumps(schema)
    } | {"Root": closed(b={"type": "integer"})}
    spec = document({"/": echo("root", ref("Root"))}, schemas)
    models, verdicts = generated(workspace, "random", spec).models, []
    for name in schemas.keys() - {"Root"}:
        model = getattr(models, name)
        if '"format"' in json.dumps(schemas[name]):
            continue
        referees = [
            jsonschema.Draft202012Validator(schema)
            for schema in (spec | ref(name), model.model_json_schema())
        ]
        values = [{"a": random_schemas.value(Random(f"{name}{n}"))} for n in range(20)]
        # Python's `$` also matches before a final line break.
        for value in (value for value in values if "\\n" not in json.dumps(value)):
            verdicts.append(referees[0].is_valid(value))
            assert referees[1].is_valid(value) == verdicts[-1], (schemas[name], value)
            if not verdicts[-1]:
                assert errors(model.model_validate, value)
                continue
            parsed = model.model_validate(value)
            assert model.model_validate(parsed.model_dump()).dump() == value
            assert json.loads(TypeAdapter(model).dump_json(parsed, warnings=False)) == value
    assert 0.2 < sum(verdicts) / len(verdicts) < 0.9
