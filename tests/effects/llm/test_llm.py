"""Model calls: a generated `ctx.llm`, through both SDKs, against a scripted server."""

import base64
import json
import logging
import subprocess
import sys
from contextlib import asynccontextmanager
from datetime import date
from types import SimpleNamespace

import pytest

from skillc.compiler.diff import compare
from skillc.compiler.diff.datamap import data_map
from skillc.compiler.lint import lint
from skillc.core.diagnostics import DiagnosticError
from skillc.core.errors import SkillcError
from skillc.effects.llm.runtime.provider import mock_model
from skillc.gateway.shadow.declarations import Declarations
from skillc.runtime import (
    EffectRefused,
    File,
    UpstreamContractViolation,
    UpstreamError,
    UpstreamTimeout,
)
from skillc.runtime.effects.resources import Resources
from support.effects import Journal, scripted_upstream, spec_of, write_skill
from support.projects import Workspace
from support.provider_rules import check_anthropic, check_openai
from support.vendors import imported_operations

pytestmark = pytest.mark.slow

PROMPT = "Read {text} and give its total."
KEY = "a-made-up-key"
TEXT = {"type": "string", "maxLength": 50}
BINARY = {"type": "string", "format": "binary", "maxLength": 8}
RECEIPT = {
    "type": "object",
    "additionalProperties": False,
    "required": ["cents"],
    "properties": {
        "cents": {"type": "integer", "minimum": 0, "maximum": 900, "x-pii": False},
        "shop": {"type": "string", "maxLength": 9},
        "paid": {"enum": ["cash", "card", "cheque"]},
    },
}
READ = {"model": "openai/small", "prompt": PROMPT, "params": {"text": TEXT}, "returns": RECEIPT}


def declared(provider):
    read = READ | {"model": f"{provider}/org/small", "max_tokens": 77}
    files = {
        "scan": BINARY | {"contentMediaType": "application/pdf"},
        "pages": {
            "type": "array",
            "items": BINARY | {"contentMediaType": "image/*"},
            "default": [],
        },
        "language": TEXT | {"default": "de"},
    }
    day = {"type": "string", "format": "date"}
    return {
        "read": read,
        "hurried": read | {"timeout": 0.3},
        "look": read | {"params": files},
        "days": read
        | {"params": {"date": day, "cast": TEXT}, "returns": {"type": "array", "items": day}},
    }


def anthropic_says(text, ending=""):
    reason = {"": "end_turn", "cut": "max_tokens", "refused": "refusal"}[ending]
    usage = {"input_tokens": 20, "output_tokens": 5}
    return 200, {"content": [{"type": "text", "text": text}], "stop_reason": reason, "usage": usage}


def openai_says(text, ending=""):
    message = {
        "role": "assistant",
        "content": text,
        "refusal": "No." if ending == "refused" else None,
    }
    choice = {"finish_reason": "length" if ending == "cut" else "stop", "message": message}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 20, "completion_tokens": 5}}


@pytest.fixture(scope="module", params=["anthropic", "openai"])
def generated(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("llm")
    spec = spec_of(folder, {"types": "rich", "llm": declared(request.param)})
    operations = imported_operations(Workspace(folder), spec)
    return SimpleNamespace(operations=operations, provider=request.param)


@asynccontextmanager
async def started(generated, resources):
    journal = Journal()
    try:
        await resources.prepare()
        ctx = generated.operations.Context(
            user_id="ann", effects=resources.session(journal, read_only=True)
        )
        yield SimpleNamespace(llm=ctx.llm, journal=journal)
    finally:
        await resources.aclose()


@pytest.fixture
async def skill(generated, tmp_path, monkeypatch):
    monkeypatch.setattr("skillc.effects.upstream.runtime.retries._FIRST_DELAY_SECONDS", 0.002)
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, "of-the-host")
    with scripted_upstream() as server:
        environ = {"SKILL_NOTES__LLM__URL": f"{server.url}/v1", "SKILL_NOTES__LLM__SECRET": KEY}
        resources = Resources.configured(generated.operations.SKILL.contract, environ, tmp_path)
        async with started(generated, resources) as skill:
            assert resources.notices == []
            skill.server, skill.is_anthropic = server, generated.provider == "anthropic"
            skill.says = anthropic_says if skill.is_anthropic else openai_says
            skill.sent = lambda: [json.loads(request.body) for request in server.requests]
            yield skill


async def test_the_prompt_and_the_data_travel_apart_and_the_answer_is_typed(
    skill, generated, caplog
):
    caplog.set_level(logging.DEBUG)
    absent = "" if skill.is_anthropic else ', "paid": null'
    skill.server.script = [skill.says(f'{{"cents": 125, "shop": "Apotheke"{absent}}}')]
    receipt = await skill.llm.read(text='Müller "x"')
    assert receipt.dump() == {"cents": 125, "shop": "Apotheke"}

    [request], [sent] = skill.server.requests, skill.sent()
    if skill.is_anthropic:
        assert (request.target, request.headers["x-api-key"]) == ("/v1/messages", KEY)
        [user] = sent["messages"]
        prompt, data, limit = sent["system"], user["content"][0]["text"], sent["max_tokens"]
        schema = sent["output_config"]["format"]["schema"]
        check_anthropic([{"name": "a", "description": "A", "input_schema": schema, "strict": True}])
    else:
        assert request.target == "/v1/chat/completions"
        assert request.headers["Authorization"] == f"Bearer {KEY}"
        prompt, data = (message["content"] for message in sent["messages"])
        limit = sent["max_completion_tokens"]
        asked = sent["response_format"]["json_schema"]
        check_openai(
            [asked | {"type": "function", "description": "A", "parameters": asked["schema"]}]
        )
    assert (prompt, json.loads(data), limit) == (PROMPT, {"text": 'Müller "x"'}, 77)
    assert sent["model"] == "org/small"
    assert "tools" not in sent
    assert "of-the-host" not in str(request.headers)

    [action] = skill.journal.actions
    assert (action.name, action.writes, action.simulated) == ("llm.read", False, False)
    assert action.input == {"body": {"text": "<string:10>"}}
    assert action.output == {
        "model": f"{generated.provider}/org/small",
        "tokens": {"input": 20, "output": 5},
        "body": {"cents": 125, "shop": "<string:8>"},
    }
    assert "ller" not in caplog.text and "Apotheke" not in caplog.text


@pytest.mark.parametrize(
    ("wrong", "told"),
    [
        ('{"cents": -1}', "/cents: must be at least 0"),
        ('{"cents": 1, "Apotheke": 1}', "/Apotheke"),
        ('{"cents": "1"}', "/cents"),
        ("Apotheke: 12", "JSON"),
        ('{"cents": 1, "Apotheke": 1, "Apotheke": 2}', "JSON"),
        ("", "JSON"),
    ],
)
async def test_it_asks_again_once_with_the_errors(skill, wrong, told):
    skill.server.script = [skill.says(wrong), skill.says('{"cents": 2}'), skill.says(wrong)]
    assert (await skill.llm.read(text="a")).cents == 2
    earlier, errors = (message["content"] for message in skill.sent()[1]["messages"][-2:])
    assert earlier == (wrong or "null")
    assert told in errors
    with pytest.raises(UpstreamContractViolation):
        await skill.llm.read(text="a")
    failed = "upstream_contract_violation"
    assert [outcome for _, outcome in skill.journal.steps] == [failed, "ok", failed, failed]
    assert "Apotheke" not in skill.journal.text


@pytest.mark.parametrize(("ending", "message"), [("cut", "cut off"), ("refused", "refused")])
async def test_a_refusal_or_a_cut_off_answer_is_not_used_or_repeated(skill, ending, message):
    skill.server.script = [skill.says('{"cents": 2}', ending)]
    with pytest.raises(UpstreamContractViolation, match=message):
        await skill.llm.read(text="a")
    [action] = skill.journal.actions
    assert action.output["tokens"] == {"input": 20, "output": 5}


@pytest.mark.parametrize("body", [b"<html>", {}, [], {"choices": [], "content": 5}])
async def test_an_answer_of_another_api_is_a_violation(skill, body):
    skill.server.script = [(200, body)]
    with pytest.raises(UpstreamContractViolation):
        await skill.llm.read(text="a")


async def test_failures_are_retried_and_raised_as_for_an_upstream(skill):
    limited = 429, {"error": {"message": "Apotheke"}}, {"Retry-After": "0"}
    skill.server.script = [limited, "drop", skill.says('{"cents": 2}')]
    assert (await skill.llm.read(text="a")).cents == 2
    for answer, attempts in [(limited, 3), ((401, {}), 1), ((307, {}, {"Location": "/v2"}), 1)]:
        skill.server.script, skill.server.requests[:] = [answer], []
        with pytest.raises(UpstreamError) as raised:
            await skill.llm.read(text="a")
        assert (type(raised.value), raised.value.status) == (UpstreamError, answer[0])
        assert len(skill.server.requests) == attempts
    skill.server.script = ["hang"]
    with pytest.raises(UpstreamTimeout):
        await skill.llm.hurried(text="a")
    assert "Apotheke" not in skill.journal.text


async def test_a_value_that_is_not_an_object(skill):
    skill.server.script = [skill.says('{"value": ["2026-01-31"]}')]
    assert await skill.llm.days(date_=date(2026, 1, 1), cast_="a") == [date(2026, 1, 31)]


async def test_files_are_attached(skill):
    skill.server.script = [skill.says('{"cents": 2}')]
    await skill.llm.look(scan=b"%PDF\xff", pages=[File(b"PRIVATE", "a.png", "image/png")])
    data, *labelled = skill.sent()[0]["messages"][-1]["content"]
    assert json.loads(data["text"]) == {"language": "de"}
    assert [part["text"] for part in labelled[::2]] == ["scan:", "pages:"]
    pdf, png = (base64.b64encode(content).decode() for content in (b"%PDF\xff", b"PRIVATE"))
    scan, page = labelled[1::2]
    if skill.is_anthropic:
        assert (scan["type"], scan["source"]["data"]) == ("document", pdf)
        assert page == {
            "type": "image",
            "source": {"type": "base64", "media_type": "image/png", "data": png},
        }
    else:
        assert scan["file"]["file_data"] == f"data:application/pdf;base64,{pdf}"
        assert page["image_url"]["url"] == f"data:image/png;base64,{png}"
    assert skill.journal.actions[0].input["body"] == {"scan": "<file:5>", "pages": ["<file:7>"]}


async def test_invalid_parameters_are_not_sent(skill):
    for name, params in [
        ("read", {"text": "a" * 51}),
        ("read", {"text": b"a"}),
        ("look", {"scan": b"nine long"}),
        ("look", {"scan": "text"}),
        ("look", {"scan": File(b"a", media_type="image/png")}),
        ("look", {"scan": b"a", "pages": [File(b"a", media_type="text/html")]}),
    ]:
        with pytest.raises(EffectRefused):
            await getattr(skill.llm, name)(**params)
    assert skill.server.requests == []


async def test_a_key_without_an_address_stops_the_start(generated, tmp_path):
    environ, contract = {"SKILL_NOTES__LLM__SECRET": KEY}, generated.operations.SKILL.contract
    with pytest.raises(SkillcError, match="SKILL_NOTES__LLM__URL is not set"):
        await Resources.configured(contract, environ, tmp_path, use_mocks=True).prepare()


async def test_a_mock_answers_from_the_schema_or_from_a_script(generated, tmp_path):
    contract = generated.operations.SKILL.contract
    resources = Resources.configured(contract, {}, tmp_path, use_mocks=True)
    async with started(generated, resources) as skill:
        first, again = [(await skill.llm.read(text="a")).cents for _ in range(2)]
        assert 0 <= first == again <= 900
        mock = mock_model(resources)
        mock.answer(
            "read", {"cents": 1}, lambda params: {"cents": len(params["text"])}, {"cents": -1}
        )
        assert [(await skill.llm.read(text="abc")).cents for _ in range(2)] == [1, 3]
        with pytest.raises(UpstreamContractViolation, match="must be at least 0"):
            await skill.llm.read(text="last")
        assert mock.calls[-1].arguments.body == {"text": "last"}


async def test_under_the_fuzzer_answers_cover_the_schema(generated):
    resources = Resources.scratch(generated.operations.SKILL.contract, failure_rate=0.2)
    answers, failures = [], set()
    async with started(generated, resources) as skill:
        for _ in range(60):
            try:
                answers.append((await skill.llm.read(text="a")).dump())
            except UpstreamError as error:
                failures.add(type(error))
    assert {one["cents"] for one in answers} >= {0, 900}
    assert {one.get("paid") for one in answers} == {"cash", "card", "cheque", None}
    assert {len(one.get("shop", "a")) for one in answers} >= {0, 9}
    assert failures == {UpstreamError, UpstreamTimeout}


HANDLERS = """
    async def add(request, ctx):
        receipt = await ctx.llm.read(text=request.body)
        await ctx.db.keep(cents=receipt.cents)
        return %s
"""
SCRIPTED_TEST = """
    def test_it(skill_client):
        notes = skill_client("notes")
        notes.llm.answer("read", {"cents": 7})
        assert notes.post("/receipts", json="a").json() == 7
        assert (notes.sql("SELECT * FROM totals"), dict(notes.upstreams)) == ([{"cents": 7}], {})
"""


def test_a_project_scripts_the_model_and_the_fuzzer_finds_what_an_answer_breaks(workspace):
    def content(schema):
        return {"content": {"application/json": {"schema": schema}}}

    keep = {"sql": "INSERT INTO totals VALUES (:cents)", "params": {"cents": {"type": "integer"}}}
    skill = {"llm": {"read": READ}, "database": {"schema": "schema.sql", "queries": {"keep": keep}}}
    add = {
        "operationId": "add",
        "requestBody": content(TEXT) | {"required": True},
        "responses": {"200": content({"type": "integer"}) | {"description": "The total."}},
    }
    files = {"schema.sql": "CREATE TABLE totals (cents INTEGER);"}
    write_skill(workspace, skill, files, {"/receipts": {"post": add}})
    workspace.handlers("notes", HANDLERS % "receipt.cents")
    workspace.run("generate")
    workspace.run("fuzz", "--examples", 5)
    workspace.write("tests/test_notes.py", SCRIPTED_TEST)
    command = [sys.executable, "-m", "pytest", "-q"]
    done = subprocess.run(command, cwd=workspace.root, capture_output=True, text=True, check=False)
    assert "1 passed" in done.stdout, done.stdout
    workspace.handlers("notes", HANDLERS % "1 // (900 - receipt.cents)")
    assert "ZeroDivisionError" in workspace.run("fuzz", "--examples", 5, expect=1).output


def load(folder, read=READ, files=None, **skill):
    return spec_of(folder, {"llm": {"read": read}} | skill, files)


WITHOUT_PROMPT = {key: value for key, value in READ.items() if key != "prompt"}


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (READ | {"model": "small"}, "model"),
        (READ | {"prompt_file": "prompt.md"}, "exactly one of prompt and prompt_file"),
        (WITHOUT_PROMPT, "exactly one of prompt and prompt_file"),
        (WITHOUT_PROMPT | {"prompt_file": "other.md"}, "there is no file"),
        (WITHOUT_PROMPT | {"prompt_file": "prompt.md"}, "is empty"),
        (READ | {"tools": []}, "tools"),
        (READ | {"returns": {"$ref": "#/nowhere"}}, "nowhere"),
        (5, "read"),
    ],
)
def test_a_wrong_declaration(tmp_path, read, message):
    with pytest.raises(DiagnosticError) as raised:
        load(tmp_path, read, {"prompt.md": "\n"})
    assert message in raised.value.diagnostics[0].message


def test_lint(tmp_path):
    def rules(spec):
        found = lint(Workspace(tmp_path).project, spec, quick=True)
        return {one.rule for one in found if one.severity == "error"}

    wide = {"type": "object", "properties": {f"p{n}": TEXT for n in range(25)}}
    assert rules(load(tmp_path, READ | {"returns": wide})) == set()
    assert rules(load(tmp_path, READ | {"returns": wide, "model": "anthropic/a"})) == {
        "llm-returns"
    }
    sound = {"sound": BINARY | {"contentMediaType": "audio/wav"}}
    assert rules(load(tmp_path, READ | {"params": sound})) == {"llm-attachment"}
    ask = {"post": {"operationId": "ask", "responses": {"204": {"description": "Done."}}}}
    vendor = {"openapi": "3.1.0", "info": {"title": "V", "version": "1"}, "paths": {"/": ask}}
    upstreams = {"llm": {"spec": "vendor.json", "operations": ["ask"]}}
    assert rules(load(tmp_path, files={"vendor.json": vendor}, upstreams=upstreams)) == {"llm-name"}
    assert rules(spec_of(tmp_path, {"upstreams": upstreams})) == set()


def test_a_new_model_or_prompt_is_reviewed_and_is_sent_in_a_shadow_run(tmp_path):
    old, key = load(tmp_path).contract, ("llm", "llm.read")
    from_file = WITHOUT_PROMPT | {"prompt_file": "prompt.md"}
    same = load(tmp_path, from_file, {"prompt.md": PROMPT}).contract
    assert compare(old, same) == []
    assert Declarations(old, same).has_same_statement(key)
    long = "Say more. " * 50
    for read, said in [
        (from_file, long),
        (READ | {"model": "anthropic/large"}, "went from openai/small to anthropic/large"),
        (READ | {"returns": RECEIPT | {"description": "With tax."}}, "returns changed"),
        (READ | {"max_tokens": 5}, "went from 1024 to 5"),
    ]:
        new = load(tmp_path, read, {"prompt.md": long}).contract
        [change] = (one for one in compare(old, new) if one.rule == "model-call-changed")
        assert said in change.message
        assert not Declarations(old, new).has_same_statement(key)


def test_the_provider_is_a_recipient_and_a_wider_log_is_reviewed(tmp_path):
    old, new = (
        load(tmp_path, READ | {"params": {"text": TEXT | {"x-pii": pii}}}).contract
        for pii in (True, False)
    )
    [recipient] = data_map(old)[0].recipients
    assert (recipient.name, recipient.fields.personal) == ("openai", ["body/text"])
    assert "pii-exposed" in {change.rule for change in compare(old, new)}
