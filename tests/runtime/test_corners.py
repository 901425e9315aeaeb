"""Valid specs off the beaten track, and small requests that could cost a server dearly."""

from decimal import Decimal

import pytest

from skillc.runtime import UpstreamError
from support.projects import Workspace
from support.skills import (
    answering,
    content,
    document,
    echo,
    generated,
    issues,
    ref,
)

pytestmark = pytest.mark.slow


STRING, INTEGER = {"type": "string"}, {"type": "integer"}
JSON = {"Content-Type": "application/json"}


def holding(**properties):
    return {"type": "object", "properties": properties}


def listing(items):
    return {"type": "array", "items": items}


def taking(name, media):
    return {"post": echo(name, True)["post"] | {"requestBody": {"content": media}}}


SCHEMAS = {
    "Term": {"oneOf": [ref("Sum"), ref("Product"), INTEGER]},
    "Sum": holding(left=ref("Term"), op={"const": "+"}),
    "Product": holding(left=ref("Term"), op={"const": "*"}),
    "Twice": {"allOf": [holding(left=ref("Twice")), holding(left=ref("Twice"))]},
    "Strings": {"anyOf": [listing(STRING), {"type": "null"}]},
    "Unique": {"type": "array", "uniqueItems": True},
    "Keys": holding(**{"": holding(a=INTEGER, next=ref("Keys")), "007": INTEGER}),
    "Loose": {
        "anyOf": [
            {"items": STRING},
            INTEGER,
            holding(a=STRING) | {"additionalProperties": False},
        ]
    },
    "Node": holding(child=ref("Node") | {"default": {}}),
    "Stamp": {"type": "string", "format": "date-time", "minLength": 24},
    "Owned": holding(id=STRING | {"readOnly": True}) | {"dependentRequired": {"name": ["id"]}},
    "Ratio": holding(ratio={"type": "number"}),
    "Pet": {"oneOf": [ref("Cat"), ref("Dog")]},
    "Cat": {"allOf": [ref("Pet"), holding(kind={"const": "cat"}, lives=INTEGER)]},
    "Dog": {"allOf": [ref("Pet"), holding(kind={"const": "dog"})]},
    "Sealed": {"allOf": [ref("Node"), holding(a=INTEGER)], "unevaluatedProperties": False},
    "Shape": holding(a=STRING) | {"anyOf": [ref("Round"), True]},
    "Round": {"allOf": [ref("Shape")], "properties": {"radius": INTEGER}},
    "Drawing": holding(round=ref("Round")),
    "Fork0": {"anyOf": [ref("Fork1"), {"type": "null"}]},
}
PATHS = {f"/{name}": echo(name, ref(name)) for name in SCHEMAS} | {
    "/suffixed": taking(
        "suffixed", content(INTEGER, "application/*+json") | content(INTEGER, "text/json")
    ),
    "/versions": taking(
        "versions",
        content(INTEGER, "application/json; v=1") | content(STRING, "application/json; v=2"),
    ),
    "/ranged": taking("ranged", content({"properties": {"a": INTEGER}}, "*/*")),
    "/deep": {
        "get": {
            "parameters": [
                {
                    "name": "p",
                    "in": "query",
                    "style": "deepObject",
                    "schema": holding(a=listing(INTEGER)),
                }
            ],
            "responses": answering(),
        }
    },
    "/cookies": {
        "get": {
            "operationId": "cookies",
            "responses": {
                "204": {"description": "", "headers": {"Set-Cookie": {"schema": listing(STRING)}}}
            },
        }
    },
    "/silent": {"get": {"operationId": "silent"}},
    "/text": {
        "get": {
            "operationId": "text",
            "parameters": [
                {"name": name, "in": "query", "allowEmptyValue": True, "schema": schema}
                for name, schema in (("n", INTEGER), ("s", STRING))
            ],
            "responses": {"200": {"description": "", "content": content(STRING, "text/plain")}},
        }
    },
}
SCHEMAS |= {f"Link{n}": holding(next=ref(f"Link{(n + 1) % 150}")) for n in range(150)}
SCHEMAS |= {f"Fork{n}": {"anyOf": [ref(f"Fork{n + 1}")] * 2} for n in range(1, 15)}
SCHEMAS["Fork15"] = STRING


@pytest.fixture(scope="module")
def skill(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("corners"))
    return generated(workspace, "corners", document(PATHS, SCHEMAS, types="rich"))


def nested(leaf, depth):
    return {"left": nested(leaf, depth - 1), "op": "*"} if depth else leaf


@pytest.mark.parametrize(("path", "rule"), [("/Term", "oneOf"), ("/Twice", "type")])
def test_a_deep_fault_under_a_branching_recursion_is_found(client, path, rule):
    assert issues(client.post(path, json=nested("x", 30))) == [("/body" + "/left" * 30, rule)]
    assert issues(client.post(path, json=nested("x", 99)))


def test_a_large_value_gets_no_errors_from_a_unions_branches(client):
    assert issues(client.post("/Strings", json=[1] * 20_000)) == [("/body", "anyOf")]


def test_unions_that_double_at_each_level(client):
    assert client.post("/Fork0", json="a").json() == "a"
    assert issues(client.post("/Fork0", json=1))


def test_unique_items_with_numbers_that_share_a_float(client):
    numbers = [f"1.{n:025}" for n in range(20_000)]
    for items, status in ((numbers, 200), ([*numbers, "1"], 422)):
        sent = f"[{','.join(items)}]"
        assert client.post("/Unique", content=sent, headers=JSON).status_code == status


def test_unique_items_compares_json_values(client):
    distinct = [1, True, "1", "1/1", [1], [True], 0, False, None, [], {}, {"a": 1}, [["a", 1]], 0.1]
    assert client.post("/Unique", json=distinct).status_code == 200
    for same in ([1, 1.0], [0, -0.0], [1e20, 10**20], [{"a": [1], "b": 2}, {"b": 2, "a": [1.0]}]):
        assert issues(client.post("/Unique", json=same)) == [("/body", "uniqueItems")]


@pytest.mark.parametrize(
    ("value", "location"),
    [
        ({"": 1}, "/body/"),
        ({"": {"a": "x"}}, "/body//a"),
        ({"": {"next": {"007": "x"}}}, "/body//next/007"),
    ],
)
def test_a_fault_is_located_under_any_key(client, value, location):
    assert issues(client.post("/Keys", json=value)) == [(location, "type")]


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("/Loose", 2.5),
        ("/Loose", {"b": 1}),
        ("/Loose", {"a": None}),
        ("/Node", {}),
        ("/Stamp", "2026-01-31T09:30:00.000Z"),
    ],
)
def test_a_valid_value_comes_back_unchanged(client, path, value):
    assert client.post(path, json=value).json() == value


@pytest.mark.parametrize(
    ("path", "value", "expected"),
    [
        ("/Pet", {"kind": "cat", "lives": "x"}, [("/body/lives", "type")]),
        ("/Cat", {"kind": "cat", "lives": "x"}, [("/body/lives", "type")]),
        ("/Pet", {"kind": "cow"}, [("/body/kind", "enum")]),
        (
            "/Sealed",
            {"child": 1, "a": 1, "b": 1},
            [("/body/child", "type"), ("/body/b", "unevaluatedProperties")],
        ),
    ],
)
def test_only_what_needs_mending_is_listed(client, path, value, expected):
    assert issues(client.post(path, json=value)) == expected


def test_a_deep_object_takes_numbered_items_and_no_other_style(client, handlers):
    handlers.answer = lambda request: request.query.p
    assert client.get("/deep?p[a][1]=6&p[a][0]=5").json() == {"a": [5, 6]}
    assert issues(client.get("/deep?p=b,1")) == [("/query/p", "style")]


def test_a_child_has_the_type_of_the_parent_that_lists_it(skill):
    assert skill.models.Drawing(round=None).dump() == {}


def test_each_cookie_gets_a_header_of_its_own(skill, client, handlers):
    handlers.answer = lambda _: skill.operations.Cookies204(headers={"Set-Cookie": ["a=1", "b=2"]})
    assert client.get("/cookies").headers.get_list("Set-Cookie") == ["a=1", "b=2"]


def test_no_other_property_makes_a_read_only_one_required(client, handlers):
    handlers.answer = lambda _: {"id": "1"}
    assert client.post("/Owned", json={"name": "a"}).status_code == 200


def test_constructors_round_nothing_and_reach_any_number_of_classes(skill):
    ratio = Decimal("0.1234567890123456789012")
    assert skill.models.Ratio(ratio=ratio).dump() == {"ratio": ratio}
    assert skill.models.Link0(next=skill.models.Link1()).dump() == {"next": {}}


@pytest.mark.parametrize(
    ("path", "media_type", "good", "bad"),
    [
        ("/suffixed", "application/vnd.api+json", "1", '"a"'),
        ("/suffixed", "application/json", "1", '"a"'),
        ("/suffixed", "text/json", "1", '"a"'),
        ("/versions", 'application/json;charset=utf-8;V="2"', '"a"', "1"),
        ("/ranged", "application/json", '{"a":1}', '{"a":"x"}'),
    ],
)
def test_json_is_held_to_the_schema_of_its_media_type(client, path, media_type, good, bad):
    headers = {"Content-Type": media_type}
    assert client.post(path, content=good, headers=headers).text == good
    assert issues(client.post(path, content=bad, headers=headers))


def test_an_operation_without_responses_may_answer_any_json(client, handlers):
    handlers.answer = lambda _: {"a": 1}
    assert client.get("/silent").json() == {"a": 1}


def test_an_allowed_empty_value_and_the_charset_of_text(client, handlers):
    handlers.answer = lambda _: "größe"
    assert client.get("/text?n=&s=").headers["Content-Type"] == "text/plain; charset=utf-8"
    assert handlers.request.query.dump() == {"s": ""}


@pytest.mark.parametrize(("own", "status"), [((), 502), ((ValueError(),), 500)])
def test_an_effect_that_fails_in_a_task_group_keeps_its_code(client, handlers, own, status):
    def answer(request):
        raise ExceptionGroup("", [ExceptionGroup("", [UpstreamError("down")]), *own])

    handlers.answer = answer
    assert client.get("/silent").status_code == status
