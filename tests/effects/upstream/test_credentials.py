"""The secrets and tokens that requests to an upstream carry."""

import asyncio
import base64
import ssl
import subprocess
import time
from types import SimpleNamespace

import httpx
import jwt
import pytest

from skillc.core.errors import SkillcError
from skillc.effects.upstream.runtime.http import trust_store
from skillc.runtime import UpstreamError
from support.effects import scripted_upstream, self_signed
from support.oidc import CLIENT_ID, CLIENT_SECRET, RESOURCE, running_provider
from support.vendors import TEXT, Caller, vendor_spec

pytestmark = pytest.mark.slow


SCHEMES = {
    "app": {"type": "apiKey", "in": "query", "name": "app"},
    "memberKey": {"type": "apiKey", "in": "header", "name": "X-Member"},
    "basic": {"type": "http", "scheme": "basic"},
    "bearer": {"type": "http", "scheme": "bearer"},
    "oauth": {"type": "oauth2", "flows": {}},
}
FINE = (200, {})


def secured(tmp_path_factory, operations):
    document = vendor_spec(operations, components={"securitySchemes": SCHEMES})
    return Caller(tmp_path_factory.mktemp("caller"), document)


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    options = [{"basic": []}, {"bearer": []}, {"app": [], "memberKey": []}]
    twice = [{"name": "app", "in": "query", "required": True, "schema": TEXT}]
    both = {"security": options[2:], "parameters": twice}
    return secured(tmp_path_factory, {"GET read": {"security": options}, "GET both": both})


@pytest.fixture(scope="module")
def oauth(tmp_path_factory):
    read = {"security": [{"basic": []}, {"bearer": []}, {"oauth": ["read"]}]}
    write = {"security": [{"oauth": ["write"]}]}
    return secured(tmp_path_factory, {"GET read": read, "POST write": write})


@pytest.fixture(scope="module")
def public(tmp_path_factory):
    return secured(tmp_path_factory, {"GET read": {}})


@pytest.fixture
def server():
    with scripted_upstream() as server:
        server.script = [FINE]
        yield server


@pytest.fixture(scope="module")
def provider():
    with running_provider(["read", "write", "admin"]) as provider:
        yield provider


def client(token_url, **changed):
    given = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET, "token_url": token_url}
    return given | changed


def tokens(server):
    return [request.headers["Authorization"].split()[1] for request in server.requests]


@pytest.mark.parametrize(
    ("variables", "sent"),
    [
        ({"app__secret": "a", "memberkey__secret": "m"}, ("/read?app=a", "m", None)),
        ({"app__secret": "a", "member_key__secret": "m"}, ("/read?app=a", "m", None)),
        ({"app__secret": "a", "secret": "m"}, ("/read", None, "Basic bTo=")),
        (
            {"app__secret": "a", "secret": "m", "bearer__secret": "b"},
            ("/read", None, "Bearer b"),
        ),
    ],
)
async def test_the_most_specific_variables_choose_the_alternative(keys, server, variables, sent):
    async with keys.started(url=server.url, **variables) as skill:
        await skill.vendor.read()
        await skill.vendor.both(query={})
    read, both = server.requests
    assert (read.target, read.headers["X-Member"], read.headers["Authorization"]) == sent
    assert (both.target, both.headers["X-Member"]) == ("/both?app=a", "m")
    assert skill.resources.notices == []


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"secret": "PRIVATE"}, "set SKILL_NOTES__VENDOR__APP__SECRET and .*MEMBERKEY__SECRET"),
        ({"secret": "PRIVATE", "secret_file": "PRIVATE"}, "are both set"),
        ({"secret_file": "PRIVATE"}, "SECRET_FILE cannot be read: No such file"),
        ({"client_secret": "PRIVATE"}, "also need .*CLIENT_ID and .*TOKEN_URL"),
        (client("PRIVATE"), "TOKEN_URL must be an http or https URL"),
        ({"ca_file": __file__}, "CA_FILE cannot be used: it holds no certificate"),
    ],
)
async def test_what_is_wrong_is_named_at_start(keys, server, variables, said):
    with pytest.raises(SkillcError, match=said) as caught:
        async with keys.started(url=server.url, **variables):
            pass
    assert "PRIVATE" not in str(caught.value)


async def test_a_secret_that_is_never_sent_gets_a_notice(public, server):
    given = client("http://127.0.0.1/token", secret="s", app__secret="a", ap__secret="a")
    async with public.started(url=server.url, **given) as skill:
        await skill.vendor.read()
    names = [notice.split()[0].partition("VENDOR__")[2] for notice in skill.resources.notices]
    assert names == ["AP__SECRET", "SECRET", "APP__SECRET", "CLIENT_SECRET"]
    assert "is never sent: the spec of vendor gives" in skill.resources.notices[1]
    assert "Authorization" not in server.requests[0].headers


async def test_a_file_is_read_again_when_it_changes(oauth, server, tmp_path):
    file = tmp_path / "secret"
    file.write_bytes(b"\xef\xbb\xbffirst\r\n")
    async with oauth.started(url=server.url, secret_file=file) as skill:
        for change in (lambda: None, lambda: file.write_text("other"), file.unlink, file.touch):
            change()
            await skill.vendor.write()
    assert tokens(server) == ["first", "other", "other", "other"]


async def test_a_repeated_secret_does_not_reach_the_handler(keys, server):
    def echo(request):
        header = request.headers["Authorization"] or ""
        return 200, {"next": [request.target, header, "my/secret+key"]}, {"Link": request.target}

    server.script = [echo]
    async with keys.started(
        url=server.url, app__secret="my/secret+key", secret="me:password"
    ) as skill:
        both = await skill.vendor.with_response.both(query={})
        read = await skill.vendor.read()
    assert both.body["next"] == ["/both?app=" + "*" * 17, "", "*" * 13]
    assert both.headers["link"] == both.body["next"][0]
    assert read["next"][1] == "Basic " + "*" * len(base64.b64encode(b"me:password"))


async def test_concurrent_calls_share_one_token_from_a_real_server(oauth, server, provider):
    before = provider.issued
    async with oauth.started(url=server.url, **client(provider.token_url)) as skill:
        assert provider.issued == before
        await asyncio.gather(*(skill.vendor.read() for _ in range(10)), skill.vendor.write())
    (token,) = set(tokens(server))
    async with httpx.AsyncClient(trust_env=False) as http:
        key = jwt.PyJWKSet.from_dict((await http.get(provider.jwks_url)).json()).keys[0]
    claims = jwt.decode(token, key, audience=RESOURCE)
    assert (claims["client_id"], claims["scope"]) == (CLIENT_ID, "read write")
    assert provider.issued == before + 1
    assert token not in skill.journal.text


async def test_a_token_is_renewed_before_it_expires(oauth, server, provider, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + clock.ahead, ahead=0)
    monkeypatch.setattr("skillc.effects.upstream.runtime.oauth.time", clock)
    async with oauth.started(url=server.url, **client(provider.token_url, scope="admin")) as skill:
        for clock.ahead in (0, 500, 560):
            await skill.vendor.read()
    first, second, third = tokens(server)
    assert first == second != third
    assert jwt.decode(third, options={"verify_signature": False})["scope"] == "admin"


async def test_a_401_renews_the_token_once_even_for_a_write(oauth, server, provider):
    async with oauth.started(url=server.url, **client(provider.token_url)) as skill:
        await skill.vendor.write()
        revoked, before = server.requests[0].headers["Authorization"], provider.issued
        server.script = [
            lambda sent: (401, {}) if sent.headers["Authorization"] == revoked else FINE
        ]
        await asyncio.gather(*(skill.vendor.write() for _ in range(5)))
        assert provider.issued == before + 1
        server.script, server.requests[:] = [(401, {})], []
        with pytest.raises(UpstreamError, match="does not accept the skill's credentials"):
            await skill.vendor.write()
    assert len(set(tokens(server))) == len(server.requests) == 2


async def test_a_wrong_client_secret_is_named_and_can_be_replaced(
    oauth, server, provider, tmp_path
):
    file = tmp_path / "secret"
    file.write_text("PRIVATE")
    given = client(provider.token_url, client_secret="", client_secret_file=file)
    async with oauth.started(url=server.url, **given) as skill:
        with pytest.raises(UpstreamError, match=r"401 \(invalid_client\): check .*SECRET_FILE"):
            await skill.vendor.write()
        file.write_text(CLIENT_SECRET)
        await skill.vendor.write()
    assert len(server.requests) == 1
    assert "PRIVATE" not in skill.journal.text


async def test_an_outage_of_the_token_endpoint_is_bridged(oauth, server, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: clock.now, now=0)
    monkeypatch.setattr("skillc.effects.upstream.runtime.oauth.time", clock)
    with scripted_upstream() as endpoint:
        endpoint.script = ["drop", (200, {"access_token": "t", "expires_in": "100"}), (503, b"")]
        async with oauth.started(url=server.url, **client(endpoint.url)) as skill:
            for clock.now in (0, 99):
                await skill.vendor.write()
            clock.now = 101
            with pytest.raises(UpstreamError, match="token endpoint answered 503"):
                await skill.vendor.write()
    assert tokens(server) == ["t", "t"]


async def test_a_private_authority_is_added_and_a_failure_has_its_reason(public, server, tmp_path):
    async def failure(url, **variables):
        async with public.started(url=url, **variables) as skill:
            try:
                await skill.vendor.read()
            except UpstreamError as error:
                return str(error)

    with scripted_upstream(self_signed(tmp_path)) as secure:
        secure.script, ca_file = [FINE], tmp_path / "cert"
        assert await failure(secure.url, ca_file=ca_file) is None
        assert "not trusted (self-signed certificate)" in await failure(secure.url)
        by_name = secure.url.replace("127.0.0.1", "localhost")
        assert "Hostname mismatch" in await failure(by_name, ca_file=ca_file)
    assert "TLS failed (" in await failure(server.url.replace("http", "https"))
    roots = len(httpx.create_ssl_context().get_ca_certs())
    assert len(trust_store(str(ca_file), "").get_ca_certs()) == roots + 1 > 1


async def test_a_company_authority_without_key_usage_is_trusted(public, tmp_path, monkeypatch):
    def as_in_python_313(create=ssl.create_default_context, **options):
        context = create(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    tls = self_signed(tmp_path)
    command = (
        "openssl req -x509 -newkey ed25519 -nodes -keyout leaf.key -out leaf -subj /CN=leaf "
        "-CA cert -CAkey key -addext subjectAltName=IP:127.0.0.1"
    )
    await asyncio.to_thread(subprocess.run, command.split(), cwd=tmp_path, check=True)
    tls.load_cert_chain(tmp_path / "leaf", tmp_path / "leaf.key")
    monkeypatch.setattr(ssl, "create_default_context", as_in_python_313)
    strict = as_in_python_313(cafile=tmp_path / "cert")
    with scripted_upstream(tls) as secure:
        secure.script = [FINE]
        with pytest.raises(httpx.ConnectError, match="key usage"):
            await asyncio.to_thread(httpx.get, secure.url, verify=strict)
        async with public.started(url=secure.url, ca_file=tmp_path / "cert") as skill:
            assert await skill.vendor.read() == {}
