"""The media type that a caller prefers, and answers that are streams of items."""

from random import Random

import pytest

from skillc.compiler.spec.load import load_spec
from skillc.core.diagnostics import DiagnosticError
from skillc.core.samples import sample_reply
from skillc.core.wire.client import decode_reply
from skillc.core.wire.validation import check_reply
from support.changes import INTEGER, STRING, array, closed, obj, ref
from support.projects import Workspace
from support.skills import Always, client_for, document, generated, issues

EVENTS, LINES = "text/event-stream", "application/jsonl"
STEP = {"itemSchema": ref("Step")}
JSON_TEXT = STRING | {"contentMediaType": "application/json", "contentSchema": ref("Step")}


def giving(name, content, **more):
    responses = {"200": {"description": "The answer.", "content": content}}
    return {"post": {"operationId": name, "responses": responses, **more}}


def kind(name, data):
    return obj(event={"const": name}, data=data) | {"required": ["event", "data"]}


REPORT = {"application/json": {}, "text/csv": {}, "application/pdf": {}, "image/*": {}}
SPEC = document(
    {
        "/report": giving("report", REPORT),
        "/events": giving("events", {EVENTS: {"itemSchema": {"type": "object"}}}),
        "/typed": giving("typed", {EVENTS: {"itemSchema": obj(data=JSON_TEXT, id=STRING)}}),
        "/kinds": giving(
            "kinds",
            {EVENTS: {"itemSchema": {"oneOf": [kind("step", JSON_TEXT), kind("note", STRING)]}}},
        ),
        "/lines": giving(
            "lines",
            {
                LINES: STEP,
                "application/json-seq": STEP,
                "application/json": {"schema": array(ref("Step"))},
            },
            requestBody={"content": {LINES: STEP}},
        ),
    },
    {"Step": closed(percent=INTEGER | {"maximum": 100}) | {"required": ["percent"]}},
)


@pytest.fixture(scope="module")
def skill(tmp_path_factory):
    return generated(Workspace(tmp_path_factory.mktemp("answers")), "answers", SPEC)


def answer(skill, path, value, **options):
    return client_for(skill, Always(lambda _: value)).post(path, **options)


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("", "application/json"),
        ("*/*", "application/json"),
        ("TEXT/CSV; charset=utf-8", "text/csv"),
        ("text/*", "text/csv"),
        ("*/*, application/pdf", "application/pdf"),
        ("application/pdf, text/csv", "application/pdf"),
        ("application/pdf;q=0.5, text/csv;q=0.9", "text/csv"),
        ("application/*, application/json;q=0", "application/pdf"),
        ("application/json;q=0", "text/csv"),
        ("image/webp", "image/webp"),
        ("audio/ogg", "application/json"),
        (",;q=,[a/b, text/csv;q=x", "text/csv"),
    ],
)
def test_the_handler_learns_which_declared_type_the_caller_prefers(skill, header, expected):
    client = client_for(skill, Always(lambda request: request.accept))
    assert client.post("/report", headers={"Accept": header}).json() == expected


async def test_a_wrapper_takes_the_accept_header(skill):
    handlers, ctx = Always(lambda request: request.accept), skill.operations.Context(user_id="ada")
    reply = await skill.wrappers.report(handlers, ctx, accept="text/csv")
    assert reply.body == "text/csv"


def test_events_are_framed_and_text_cannot_start_another(skill):
    events = [{"data": "a\n\nevent: b", "event": "note", "id": "1"}, {"retry": 5}, {"data": ""}]
    got = answer(skill, "/events", events)
    assert (
        got.text == "event: note\nid: 1\ndata: a\ndata: \ndata: event: b\n\nretry: 5\n\ndata: \n\n"
    )
    contract = skill.operations.SKILL.contract
    content = b": comment\r\n" + got.content + b"data: cut off\n"
    assert (
        decode_reply(contract, contract.operations["events"], 200, got.headers, content).body
        == events
    )


def test_json_data_may_be_given_as_a_value(skill):
    event = skill.models.Typed200Event(data=skill.models.Step(percent=1))
    got = answer(skill, "/typed", [event, {"data": '{"percent": 2}'}])
    assert got.text == 'data: {"percent":1}\n\ndata: {"percent": 2}\n\n'
    events = [{"event": "step", "data": {"percent": 1}}, {"event": "note", "data": "{"}]
    assert answer(skill, "/kinds", events).text.endswith("1}\n\nevent: note\ndata: {\n\n")


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("/events", [{"event": "a\ndata: b"}]),
        ("/events", [{"percent": 1}]),
        ("/events", [{"data": 1}]),
        ("/events", [{}]),
        ("/events", b"data: a\n\n"),
        ("/typed", [{"data": {"percent": 101}}]),
        ("/typed", [{"data": "no JSON"}]),
        ("/kinds", [{"event": "step", "data": "{}"}]),
        ("/lines", [{"percent": 1}, {"percent": 101}]),
        ("/lines", {"percent": 1}),
    ],
)
def test_one_invalid_item_withholds_the_answer(skill, path, value):
    assert answer(skill, path, value).json()["code"] == "invalid_response"


@pytest.mark.parametrize(
    ("media_type", "text"),
    [
        (LINES, '{"percent":1}\n{"percent":2}\n'),
        ("application/json-seq", '\x1e{"percent":1}\n\x1e{"percent":2}\n'),
        ("application/json", '[{"percent":1},{"percent":2}]'),
    ],
)
def test_items_are_framed_as_the_caller_prefers(skill, media_type, text):
    got = answer(skill, "/lines", [{"percent": 1}, {"percent": 2}], headers={"Accept": media_type})
    assert (got.headers["Content-Type"], got.text) == (media_type, text)


def test_a_request_may_be_json_lines(skill):
    client, headers = client_for(skill, handlers := Always()), {"Content-Type": LINES}
    client.post("/lines", content='{"percent": 1}\r\n\r\n{"percent": 2}', headers=headers)
    assert [step.percent for step in handlers.request.body] == [1, 2]
    refused = client.post("/lines", content='{"percent": 1}\n{}', headers=headers)
    assert issues(refused) == [("/body/1/percent", "required")]
    assert "item 2" in client.post("/lines", content="{}\n{", headers=headers).json()["detail"]


@pytest.mark.parametrize("name", ["events", "typed", "kinds", "lines"])
def test_a_mocks_stream_is_valid(skill, name):
    contract = skill.operations.SKILL.contract
    operation = contract.operations[name]
    for seed in range(10):
        reply = sample_reply(contract, operation, Random(seed))
        assert check_reply(contract, operation, reply).content


def test_item_schema_is_refused_where_nothing_frames_the_items(workspace):
    workspace.spec("odd", document({"/a": giving("a", {"text/csv": {"itemSchema": STRING}})}))
    with pytest.raises(DiagnosticError, match="itemSchema is not supported here"):
        load_spec(workspace.project, "odd")
