import base64
import gzip
import logging

import pytest

from skillc.core.errors import SkillcError
from skillc.core.wire.messages import Arguments, Reply
from skillc.core.wire.problems import Problem
from skillc.runtime.effects.port import (
    EffectRefused,
    UpstreamContractViolation,
    UpstreamError,
    UpstreamTimeout,
)
from skillc.runtime.effects.resources import Resources
from support.effects import Journal, scripted_upstream, self_signed, spec_of
from support.projects import free_port

TEXT = {"type": "string"}
SECRET = "s3cr3t:p+w"
OWNER = {"type": "object", "additionalProperties": False, "properties": {"name": TEXT}}
ITEM = {
    "type": "object",
    "additionalProperties": False,
    "required": ["id"],
    "properties": {"id": TEXT | {"x-pii": False}, "owners": {"type": "array", "items": OWNER}},
}
CONTENT = {"content": {"application/json": {"schema": ITEM}}}
RESPONSES = {"200": {"description": "It."} | CONTENT, "404": {"description": "None."}}
SCHEMES = {
    "bearer": {"type": "http", "scheme": "Bearer"},
    "basic": {"type": "http", "scheme": "basic"},
    "header": {"type": "apiKey", "in": "header", "name": "X-Key"},
    "query": {"type": "apiKey", "in": "query", "name": "key"},
    "cookie": {"type": "apiKey", "in": "cookie", "name": "key"},
    "oauth": {"type": "oauth2", "flows": {}},
}
FINE = (200, {"id": "a"})


def operation(name, *parameters, **more):
    listed = [
        {"name": key, "in": place, "required": place == "path", "schema": TEXT}
        for place, key in parameters
    ]
    return {"operationId": name, "parameters": listed, "responses": RESPONSES} | more


def with_list(name, **more):
    listed = {"name": "id", "in": "query", "schema": {"type": "array", "items": TEXT}} | more
    return operation(name) | {"parameters": [listed]}


PATHS = {
    "/some": {"get": with_list("find"), "post": with_list("drop")},
    "/chosen": {"get": with_list("pick", required=True)},
    "/items/{id}": {"get": operation("read", ("path", "id"), ("header", "Host"))},
    "/items": {
        "post": operation("add", ("header", "Idempotency-Key"), requestBody=CONTENT),
        "get": operation("forbidden"),
    },
    "/mark": {"get": operation("mark", **{"x-writes": True})},
} | {
    f"/{name}": {"get": operation(name, ("query", "key"), security=[{name: []}])}
    for name in SCHEMES
}


@pytest.fixture(scope="module")
def contract(tmp_path_factory):
    document = {
        "openapi": "3.1.0",
        "info": {"title": "Shop", "version": "1"},
        "paths": PATHS,
        "components": {"securitySchemes": SCHEMES},
    }
    shop = {
        "spec": "shop.yaml",
        "operations": ["read", "add", "mark", "find", "drop", "pick", *SCHEMES],
    }
    skill = {"limits": {"reply_bytes": 2000}, "upstreams": {"shop": shop}}
    return spec_of(tmp_path_factory.mktemp("shop"), skill, {"shop.yaml": document}).contract


@pytest.fixture
def shop():
    with scripted_upstream() as server:
        server.script = [FINE]
        yield server


@pytest.fixture
async def resources(contract, shop, tmp_path):
    environ = {"SKILL_NOTES__SHOP__URL": f"{shop.url}/v1/", "SKILL_NOTES__SHOP__SECRET": SECRET}
    resources = Resources.configured(contract, environ, tmp_path)
    await resources.prepare()
    yield resources
    await resources.aclose()


@pytest.fixture
def journal():
    return Journal()


@pytest.fixture
def call(resources, journal):
    def call(name, **arguments):
        given = arguments or {"read": {"path": {"id": "a"}}, "add": {"body": {"id": "a"}}}.get(name)
        return resources.session(journal).invoke(
            "upstream", f"shop.{name}", Arguments(**given or {})
        )

    return call


@pytest.mark.parametrize("name", ["drop", "pick"])
@pytest.mark.parametrize("ids", [[], [None]])
async def test_a_filter_that_would_vanish_from_the_url_is_refused(call, journal, name, ids):
    with pytest.raises(EffectRefused, match="id is empty"):
        await call(name, query={"id": ids})
    await call(name, query={"id": ["a"]})
    await call("find", query={"id": ids})
    assert [action.outcome for action in journal.actions] == ["refused", "ok", "ok"]


async def test_added_fields_are_tolerated_and_personal_ones_masked(call, shop, journal):
    shop.script = [(200, {"id": "a", "new": 1, "owners": [{"name": "PRIVATE", "age": 3}]})]
    assert (await call("read")).body == {"id": "a", "owners": [{"name": "PRIVATE"}]}
    shop.script = [(404, b"")]
    assert (await call("read")).status == 404
    assert journal.actions[0].output["body"] == {"id": "a", "owners": [{"name": "<string:7>"}]}
    assert "Authorization" not in shop.requests[0].headers


@pytest.mark.parametrize(
    "answer",
    [
        (200, {"PRIVATE": "a"}),
        (200, {"id": ["PRIVATE"]}),
        (200, b"PRIVATE"),
        (200, b'{"id": "a"}', {"Content-Type": "text/PRIVATE"}),
        (201, {"id": "a"}),
        (410, {}),
    ],
)
async def test_a_changed_api_shows_at_once(call, shop, journal, answer):
    shop.script = [answer]
    with pytest.raises(UpstreamContractViolation) as caught:
        await call("read")
    assert journal.steps == [("shop.read", "upstream_contract_violation")]
    assert "PRIVATE" not in journal.text + str(caught.value)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("forbidden", {}),
        ("add", {"body": {"id": 1}}),
        ("add", {"body": {"id": "a", "PRIVATE": 1}}),
        ("add", {"body": {"id": "a"}, "headers": {"Authorization": "PRIVATE"}}),
        ("add", {"body": {"id": "a"}, "headers": {"Idempotency-Key": "a\r\nX: PRIVATE"}}),
        ("add", {"body": {"id": "a"}, "media_type": "application/json;\r\nX: PRIVATE"}),
        ("add", {"body": {"id": "a"}, "query": ["PRIVATE"]}),
        *(("read", {"path": {"id": id}}) for id in ("", ".", "..", "../PRIVATE", "a\\..\\b")),
    ],
)
async def test_a_request_outside_the_spec_is_never_sent(call, shop, journal, name, arguments):
    with pytest.raises(EffectRefused) as caught:
        await call(name, **arguments)
    assert shop.requests == []
    assert [action.outcome for action in journal.actions] == ["refused"]
    assert "PRIVATE" not in journal.text + str(caught.value)


async def test_a_parameter_cannot_change_the_host_or_the_path(call, shop):
    await call("read", path={"id": "//a@b/c?d#e%2F"}, headers={"Host": "other.test"})
    (request,) = shop.requests
    assert request.target == "/v1/items/%2F%2Fa%40b%2Fc%3Fd%23e%252F"
    assert request.headers.get_all("Host") == [shop.url.removeprefix("http://")]


async def test_secrets_follow_the_scheme_and_stay_out_of_logs(call, shop, journal, caplog):
    caplog.set_level(logging.DEBUG)
    shop.script = [(200, {"id": f"you sent {SECRET}"})]
    for name in SCHEMES:
        await call(name, query={"key": "mine"})
    bearer, basic, header, query, cookie, oauth = shop.requests
    assert bearer.headers["Authorization"] == oauth.headers["Authorization"] == f"Bearer {SECRET}"
    assert (
        base64.b64decode(basic.headers["Authorization"].removeprefix("Basic ")) == SECRET.encode()
    )
    assert header.headers["X-Key"] == SECRET
    assert query.target == "/v1/query?key=s3cr3t%3Ap%2Bw"
    assert cookie.headers["Cookie"] == f"key={SECRET}"
    shop.script = ["drop"]
    with pytest.raises(UpstreamError) as caught:
        await call("query")
    assert "s3cr3t" not in journal.text + caplog.text + repr(caught.value)


async def test_redirects_are_not_followed_and_cookies_not_kept(call, shop):
    shop.script = [(302, b"", {"Location": f"{shop.url}/other", "Set-Cookie": "a=b"}), FINE]
    with pytest.raises(UpstreamError, match="redirects"):
        await call("read")
    await call("read")
    assert [(request.target, request.headers["Cookie"]) for request in shop.requests] == [
        ("/v1/items/a", None)
    ] * 2


@pytest.mark.parametrize(
    "answer",
    [(200, {"id": "a" * 3000}), (200, gzip.compress(b" " * 99_999), {"Content-Encoding": "gzip"})],
)
async def test_answers_have_a_size_limit(call, shop, answer):
    shop.script = [answer]
    with pytest.raises(UpstreamError, match="more than 2000 bytes"):
        await call("read")


@pytest.mark.parametrize(
    ("name", "headers", "attempts"),
    [("read", {}, 3), ("add", {}, 1), ("mark", {}, 1), ("add", {"Idempotency-Key": "k"}, 3)],
)
async def test_only_what_is_safe_is_repeated(call, shop, journal, name, headers, attempts):
    shop.script = ["drop", (503, {}), (500, {}), FINE]
    with pytest.raises(UpstreamError):
        await (call(name, body={"id": "a"}, headers=headers) if name == "add" else call(name))
    assert len(shop.requests) == len(journal.actions) == attempts


async def test_retry_after_is_obeyed(call, shop, monkeypatch):
    pauses = []

    async def sleep(seconds):
        pauses.append(seconds)

    monkeypatch.setattr("skillc.effects.upstream.runtime.executor.asyncio.sleep", sleep)
    shop.script = [(429, {}, {"Retry-After": "2"}), FINE]
    assert (await call("read")).status == 200
    assert max(pauses) == 2
    shop.script = [(429, {}, {"Retry-After": "2.5"}), FINE]
    assert (await call("read")).status == 200
    assert max(pauses) == 2.5
    shop.script = [(503, {}, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}), FINE]
    with pytest.raises(UpstreamError, match="503"):
        await call("read")
    assert len(shop.requests) == 5


async def test_a_silent_upstream_times_out(resources, call, shop):
    resources.providers["upstream"].upstreams["shop"].seconds, shop.script = 0.2, ["hang"]
    with pytest.raises(UpstreamTimeout):
        await call("read")


async def test_a_write_that_never_left_is_tried_again(contract, journal, tmp_path):
    environ = {"SKILL_NOTES__SHOP__URL": f"http://127.0.0.1:{free_port()}"}
    resources = Resources.configured(contract, environ, tmp_path)
    with pytest.raises(UpstreamError, match="no connection"):
        await resources.session(journal).invoke("upstream", "shop.mark", Arguments())
    assert journal.steps == [("shop.mark", "upstream_error")] * 3
    await resources.aclose()


@pytest.fixture
def tls(tmp_path):
    return self_signed(tmp_path)


async def test_certificates_are_verified(contract, journal, tls, tmp_path, monkeypatch):
    async def mark():
        resources = Resources.configured(contract, {"SKILL_NOTES__SHOP__URL": shop.url}, tmp_path)
        try:
            return await resources.session(journal).invoke("upstream", "shop.mark", Arguments())
        finally:
            await resources.aclose()

    with scripted_upstream(tls) as shop:
        shop.script = [FINE]
        with pytest.raises(UpstreamError, match="certificate is not trusted"):
            await mark()
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        assert (await mark()).status == 200


async def test_no_write_leaves_without_its_record(call, shop, journal):
    journal.is_broken = True
    with pytest.raises(Problem):
        await call("add")
    assert shop.requests == []


async def test_staging_sends_only_reads(resources, shop, journal):
    session = resources.session(journal, read_only=True)
    await session.invoke("upstream", "shop.read", Arguments(path={"id": "a"}))
    assert "id" in (await session.invoke("upstream", "shop.add", Arguments({"id": "a"}))).body
    await session.invoke("upstream", "shop.mark", Arguments())
    assert [request.target for request in shop.requests] == ["/v1/items/a"]
    assert [action.simulated for action in journal.actions] == [False, True, True]


async def test_mocks_follow_a_script_and_are_held_to_the_spec(contract, journal):
    resources = Resources.scratch(contract)
    mock, session = resources.mocks["shop"], resources.session(journal)
    mock.answer("add", UpstreamTimeout("slow"), Reply(200, {}), lambda sent: Reply(200, sent.body))
    for error in (UpstreamTimeout, UpstreamContractViolation):
        with pytest.raises(error):
            await session.invoke("upstream", "shop.add", Arguments({"id": "a"}))
    for id in "bc":
        assert (await session.invoke("upstream", "shop.add", Arguments({"id": id}))).body == {
            "id": id
        }
    assert [sent.arguments.body["id"] for sent in mock.calls] == list("aabc")
    with pytest.raises(SkillcError, match="did you mean 'read'"):
        mock.answer("reed")


async def test_mocks_fail_by_seed_in_every_way(contract):
    async def outcomes(seed):
        session = Resources.scratch(contract, seed=seed, failure_rate=0.5).session(Journal())
        seen = []
        for _ in range(40):
            try:
                seen.append((await session.invoke("upstream", "shop.mark", Arguments())).status)
            except UpstreamError as error:
                seen.append(error.status or "timeout")
        return seen

    assert set(await outcomes(1)) == {200, 404, 503, "timeout"}
    assert await outcomes(1) == await outcomes(1) != await outcomes(2)
