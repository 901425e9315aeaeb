"""Requests and answers, as vendors' APIs have them."""

import gc
from datetime import UTC, datetime
from email import message_from_bytes
from urllib.parse import parse_qsl, unquote

import pytest

from skillc.core.contract.model import Media
from skillc.runtime import (
    EffectRefused,
    File,
    Reply,
    UpstreamContractViolation,
    UpstreamError,
    UpstreamRefused,
    UpstreamTimeout,
)
from skillc.runtime.effects.resources import Resources
from support.effects import Journal, scripted_upstream
from support.specs import ref
from support.vendors import TEXT, Caller, answering, vendor_spec

INTEGER = {"type": "integer"}
NULLABLE = {"nullable": True}
FORM = "application/x-www-form-urlencoded"
DEEP = {"style": "deepObject", "explode": True}


def record(required=(), **properties):
    schema = {"type": "object", "properties": properties}
    return schema | {"required": list(required)} if required else schema


def formatted(name, **more):
    return TEXT | {"format": name} | more


def parameter(name, schema, place="query", **more):
    return {"name": name, "in": place, "schema": schema} | more


SCHEMAS = {
    "Card": record(["last"], last=TEXT),
    "Wallet": NULLABLE | {"allOf": [ref("Card"), record(brand=TEXT)]},
    "Fault": record(["error"], error=TEXT),
    "Loose": record(
        ["either"],
        either=NULLABLE | {"anyOf": [TEXT, ref("Card")]},
        exactly=NULLABLE | {"oneOf": [INTEGER, ref("Card")]},
        beside=NULLABLE | ref("Card"),
        member={"allOf": [ref("Card"), NULLABLE]},
        extended=NULLABLE | {"allOf": [ref("Card"), record(pin=INTEGER)]},
        listed=NULLABLE | TEXT | {"enum": ["a"]},
        wallet=ref("Wallet"),
        never=ref("Card"),
    ),
    "Formats": record(
        link=formatted("uri", maxLength=9),
        links={"type": "array", "items": {"anyOf": [INTEGER, formatted("uri")]}},
        contact={"oneOf": [formatted("email"), formatted("ipv4")]},
        made=formatted("date-time"),
        source={
            "anyOf": [record(["id"], id=INTEGER), record(["id"], id=TEXT, at=formatted("uri"))]
        },
        coded=formatted("uuid", pattern="^[a-z]+$"),
        count=INTEGER | {"format": "int32"},
    ),
}
CHARGE = record(
    ["amount"],
    amount=INTEGER | {"minimum": 1, "x-pii": False},
    email=TEXT,
    expand={"type": "array", "items": TEXT},
    items={"type": "array", "items": record(price=TEXT)},
)
SPEC = vendor_spec(
    {
        "GET loose": {"responses": {"200": answering(ref("Loose"))}},
        "GET formats": {"responses": {"200": answering(ref("Formats"))}},
        "GET page": {
            "parameters": [
                parameter("author", TEXT | NULLABLE),
                parameter("tags", {"type": "array", "items": TEXT | NULLABLE}),
                parameter("expand", {"type": "array", "items": TEXT}, **DEEP),
                parameter("X-Team", TEXT, "header"),
            ],
            "responses": {
                "200": answering(ref("Card"), headers={"Total-Count": {"schema": INTEGER}}),
                "403": answering(ref("Fault")),
                "default": answering(ref("Fault")),
            },
        },
        "GET report": {
            "responses": {
                "404": answering(TEXT, "text/html"),
                "200": {
                    "description": "Either.",
                    "content": {"text/csv": {}, "application/json": {"schema": ref("Card")}},
                },
            }
        },
        "POST charge": {
            "requestBody": {
                "content": {FORM: {"schema": CHARGE, "encoding": {"expand": DEEP, "items": DEEP}}}
            },
            "responses": {"200": answering({}), "default": answering(ref("Fault"))},
        },
        "POST upload": {
            "requestBody": {
                "content": {
                    "multipart/form-data": {
                        "schema": record(["file"], file=formatted("binary"), purpose=TEXT)
                    }
                }
            }
        },
        "POST keyed": {
            "parameters": [parameter("X-Idempotency-Key", TEXT, "header", required=True)],
            "requestBody": answering(record(note=NULLABLE | {"anyOf": [TEXT]})),
        },
    },
    "3.0.3",
    components={"schemas": SCHEMAS},
)
FAULT, CARD = {"error": "no"}, {"last": "42"}


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    return Caller(tmp_path_factory.mktemp("caller"), SPEC)


@pytest.fixture
def server():
    with scripted_upstream() as server:
        server.script = [(200, CARD)]
        yield server


@pytest.fixture
async def skill(caller, server, monkeypatch):
    monkeypatch.setattr("skillc.effects.upstream.runtime.retries._FIRST_DELAY_SECONDS", 0.002)
    async with caller.started(url=server.url) as skill:
        yield skill


async def test_a_form_is_typed_checked_encoded_and_masked(caller, skill, server):
    items = [caller.models.VendorChargeFormItemsItem(price="p")]
    form = caller.models.VendorChargeForm(amount=5, email="a&b", expand=["x", "y"], items=items)
    await skill.vendor.charge(body=form)
    await skill.vendor.charge(body=b"amount=7")
    typed, raw = server.requests
    assert typed.headers["Content-Type"] == FORM
    assert parse_qsl(typed.body.decode()) == [
        ("amount", "5"),
        ("email", "a&b"),
        ("expand[0]", "x"),
        ("expand[1]", "y"),
        ("items[0][price]", "p"),
    ]
    assert raw.body == b"amount=7"
    logged = skill.journal.actions[0].input["body"]
    assert (logged["amount"], logged["email"]) == (5, "<string:3>")
    with pytest.raises(EffectRefused, match="/body/amount: must be at least 1"):
        await skill.vendor.charge(body={"amount": 0})
    assert len(server.requests) == 2


async def test_a_form_that_is_given_as_bytes_is_checked_too(skill, server):
    with pytest.raises(EffectRefused, match="/body/amount: must be at least 1"):
        await skill.vendor.charge(body=b"amount=0")
    assert server.requests == []


async def test_a_file_is_sent_as_a_part(caller, skill, server):
    file = File(b"\x00PRIVATE", "a.pdf", "application/pdf")
    await skill.vendor.upload(body=caller.models.VendorUploadForm(file=file, purpose="proof"))
    (request,) = server.requests
    head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
    parts = message_from_bytes(head + request.body).get_payload()
    assert [(part.get_filename(), part.get_payload(decode=True)) for part in parts] == [
        ("a.pdf", b"\x00PRIVATE"),
        (None, b"proof"),
    ]
    assert "PRIVATE" not in skill.journal.text


async def test_none_is_left_out_and_deep_lists_have_brackets(skill, server):
    query = {"author": None, "tags": ["a", None], "expand": ["b"]}
    await skill.vendor.page(query=query, headers={"X-Team": None})
    assert unquote(server.requests[0].target) == "/page?tags=a&expand[0]=b"
    assert "X-Team" not in server.requests[0].headers


async def test_accept_prefers_what_can_be_validated(skill, server):
    await skill.vendor.report()
    assert server.requests[0].headers["Accept"] == "application/json, text/html, text/csv;q=0.5"
    server.script = [(200, b"a,b", {"Content-Type": "text/csv"})]
    assert await skill.vendor.report(accept="text/csv") == b"a,b"
    assert server.requests[1].headers.get_all("Accept") == ["text/csv"]
    with pytest.raises(EffectRefused, match="accept"):
        await skill.vendor.report(accept="text/csv\r\nX: y")


async def test_every_write_takes_an_idempotency_key(skill, server):
    server.script = [(503, FAULT), (200, {})]
    await skill.vendor.charge(body={"amount": 1}, idempotency_key="k1")
    await skill.vendor.keyed(idempotency_key="k2")
    assert [request.headers["Idempotency-Key"] for request in server.requests] == ["k1", "k1", None]
    assert server.requests[2].headers["X-Idempotency-Key"] == "k2"
    for key in ("", "a\r\nb"):
        with pytest.raises(EffectRefused):
            await skill.vendor.charge(body={"amount": 1}, idempotency_key=key)


@pytest.mark.parametrize(
    ("script", "outcome"),
    [
        (["drop", *[(409, FAULT)] * 4, (200, {})], None),
        ([(504, b""), (409, FAULT)], UpstreamTimeout),
        (["drop", (409, FAULT), (503, FAULT)], UpstreamTimeout),
        (["drop", (409, FAULT), "drop"], UpstreamTimeout),
        (["drop", (429, FAULT)], UpstreamTimeout),
        (["drop", (409, FAULT), (402, FAULT)], UpstreamRefused),
        ([(409, FAULT)], UpstreamRefused),
        ([(429, FAULT), (409, FAULT)], UpstreamRefused),
    ],
)
async def test_a_write_that_may_be_running_is_never_called_refused(skill, server, script, outcome):
    skill.resources.providers["upstream"].upstreams["vendor"].seconds = (
        5 if outcome is not UpstreamTimeout else 0.4
    )
    server.script, raised = list(script), None
    try:
        await skill.vendor.charge(body={"amount": 1}, idempotency_key="k")
    except UpstreamError as error:
        raised = type(error)
    assert raised is outcome
    if outcome is not UpstreamTimeout:
        assert len(server.requests) == len(skill.journal.actions) == len(script)


async def test_null_is_allowed_wherever_an_answer_says_nullable(caller, skill, server):
    names = ["either", "exactly", "beside", "member", "extended", "listed", "wallet"]
    server.script = [(200, dict.fromkeys(names))]
    assert (await skill.vendor.loose()).dump() == dict.fromkeys(names)
    server.script = [(200, {"either": CARD, "extended": CARD, "wallet": CARD, "beside": CARD})]
    loose = await skill.vendor.loose()
    assert [type(one).__name__ for one in (loose.beside, loose.extended, loose.wallet)] == [
        "VendorCard",
        "VendorLooseExtended",
        "VendorWallet",
    ]
    assert caller.models.VendorWallet(last="1").last == "1"
    for wrong in ({"never": None}, {"extended": {}}, {"listed": "b"}, {"exactly": "a"}):
        server.script = [(200, {"either": None} | wrong)]
        with pytest.raises(UpstreamContractViolation):
            await skill.vendor.loose()
    with pytest.raises(EffectRefused):
        await skill.vendor.keyed(body={"note": None}, idempotency_key="k")


async def test_a_string_may_miss_its_format(skill, server):
    slips = {"link": "/next", "links": [1, "/a"], "contact": "a@b.test", "made": "Mon, 1 May"}
    server.script = [(200, slips)]
    assert (await skill.vendor.formats()).dump() == slips
    server.script = [(200, {"source": {"id": "a", "at": "/a"}})]
    assert (await skill.vendor.formats()).source.at == "/a"
    for wrong in ({"link": 1}, {"link": "/far/too/long"}, {"count": 2**31}, {"links": [None]}):
        server.script = [(200, slips | wrong)]
        with pytest.raises(UpstreamContractViolation):
            await skill.vendor.formats()


async def test_a_rich_type_still_needs_its_format(server, tmp_path):
    async with Caller(tmp_path, SPEC, types="rich").started(url=server.url) as skill:
        server.script = [(200, {"link": "/next", "coded": "abc", "made": "2026-01-31T09:30:00Z"})]
        found = await skill.vendor.formats()
        assert (found.coded, found.made) == ("abc", datetime(2026, 1, 31, 9, 30, tzinfo=UTC))
        server.script = [(200, {"made": "Mon, 1 May"})]
        with pytest.raises(UpstreamContractViolation, match="/body/made"):
            await skill.vendor.formats()


async def test_with_response_gives_the_status_and_the_headers(skill, server):
    headers = {"total-COUNT": "7", "Request-Id": "PRIVATE", "Set-Cookie": "session=1"}
    server.script = [(200, CARD, headers)]
    reply = await skill.vendor.with_response.page()
    assert (reply.status, reply.body.last, reply.media_type) == (200, "42", "application/json")
    assert (reply.headers["Total-Count"], reply.headers["REQUEST-ID"]) == (7, "PRIVATE")
    assert "set-cookie" not in reply.headers
    assert "PRIVATE" not in skill.journal.text


@pytest.mark.parametrize(
    ("answer", "kind", "is_declared"),
    [
        ((404, FAULT), UpstreamRefused, True),
        ((403, FAULT), UpstreamRefused, True),
        ((501, FAULT), UpstreamError, True),
        ((501, b"<html>"), UpstreamError, False),
    ],
)
async def test_a_declared_error_carries_its_response(skill, server, answer, kind, is_declared):
    server.script = [(*answer, {"Request-Id": "r"})]
    with pytest.raises(UpstreamError) as caught:
        await skill.vendor.page()
    response = caught.value.response
    assert (type(caught.value), response is not None) == (kind, is_declared)
    assert not response or (response.status, response.body, response.headers["request-id"]) == (
        *answer,
        "r",
    )
    assert "credentials" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "answer", "kind"),
    [
        ("charge", (401, FAULT), UpstreamRefused),
        ("charge", (403, FAULT), UpstreamRefused),
        ("charge", (401, b"<html>"), UpstreamError),
        ("loose", (403, FAULT), UpstreamError),
    ],
)
async def test_an_undeclared_401_or_403_blames_the_credentials(skill, server, name, answer, kind):
    server.script = [answer]
    with pytest.raises(UpstreamError, match="the skill's credentials") as caught:
        await getattr(skill.vendor, name)()
    assert (type(caught.value), caught.value.status) == (kind, answer[0])
    assert caught.value.response is None
    assert skill.journal.actions[0].output["error"] == str(caught.value)


async def test_a_mock_can_answer_with_undeclared_headers(caller):
    resources = Resources.scratch(caller.contract)
    resources.mocks["vendor"].answer("page", Reply(200, CARD, {"Request-Id": "r"}))
    ctx = caller.operations.Context(user_id="ada", effects=resources.session(Journal()))
    assert (await ctx.upstreams.vendor.with_response.page()).headers == {"request-id": "r"}


async def test_tolerated_calls_leave_nothing_behind(skill, server):
    async def media_objects():
        for _ in range(3):
            await skill.vendor.charge(body=b"amount=1")
            await skill.vendor.formats()
        gc.collect()
        return sum(type(value) is Media for value in gc.get_objects())

    server.script = [(200, {"link": "/next"})]
    assert await media_objects() >= await media_objects()
