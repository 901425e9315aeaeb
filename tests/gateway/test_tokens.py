"""The shapes of tokens that providers issue, and the settings that read them."""

import json
import time
from functools import partial

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from skillc.core.errors import SkillcError
from skillc.core.wire.problems import Problem
from skillc.gateway.metadata import ResourceMetadata, public_url
from skillc.gateway.tokens import TokenVerifier
from support.tokens import is_refused

ISSUER = "https://login.example.test/tenant/"
SECRET = "a shared secret of at least thirty-two characters"
HELD = {"app_metadata": {"scopes": ["a"]}}
RSA, EC = rsa.generate_private_key(65537, 2048), ec.generate_private_key(ec.SECP256R1())


def verifier(**settings):
    settings = {"audience": "skills"} | settings
    environ = {f"SKILLC_JWT_{name.upper()}": value for name, value in settings.items()}
    return TokenVerifier.configured({"SKILLC_JWT_ISSUER": ISSUER} | environ)


def token(claims, key=SECRET, algorithm="HS256", **header):
    standard = {"iss": ISSUER, "aud": "skills", "sub": "ada", "exp": time.time() + 600}
    return jwt.encode(standard | claims, key, algorithm, header)


@pytest.mark.parametrize(
    ("setting", "claims", "scopes"),
    [
        ("scope", {"scope": "a  b"} | HELD, "ab"),
        ("scope", HELD, ""),
        ("scp", {"scp": ["a", 1, "b"]}, "ab"),
        ("scp, roles", {"scp": "a", "roles": ["b"]}, "ab"),
        ("roles", {"roles": {"a": True}}, ""),
        ("realm_access.roles", {"realm_access": {"roles": ["a"]}}, "a"),
        ("realm_access.roles", {"realm_access": "a"}, ""),
        ("resource_access.my.api.roles", {"resource_access": {"my.api": {"roles": ["a"]}}}, "a"),
        ("https://example.test/scopes", {"https://example.test/scopes": ["a"]}, "a"),
    ],
)
async def test_scopes_come_from_the_named_claim(setting, claims, scopes):
    caller, _ = await verifier(secret=SECRET, scopes_claim=setting).verify(token(claims))
    assert caller.scopes == set(scopes)


@pytest.mark.parametrize(
    ("settings", "claims", "is_accepted"),
    [
        ({}, {}, True),
        ({}, {"client_id": "app"}, False),
        ({}, {"azp": "app"}, True),
        ({"scopes_claim": "app_metadata.roles"}, {"client_id": "app"}, False),
        ({"scopes_claim": "scope"}, {"client_id": "app"}, True),
        ({"clients": "*"}, {"client_id": "app"}, True),
        ({"clients": "*"}, {"client_id": ["app"]}, False),
        ({"clients": "one, app"}, {"client_id": "app"}, True),
        ({"clients": "one, app"}, {"client_id": "ap"}, False),
        ({"clients": "one"}, {}, True),
        ({"clients": "one", "scopes_claim": "scp"}, {"azp": "app"}, False),
        ({"clients": "one", "scopes_claim": "scp"}, {"appid": "app"}, False),
        ({}, {"level": float("nan")}, False),
    ],
)
async def test_whose_tokens_count(settings, claims, is_accepted):
    assert (
        await is_refused(verifier(secret=SECRET, **settings), token(HELD | claims)) != is_accepted
    )


@pytest.mark.parametrize(
    ("claim", "seconds", "is_accepted"),
    [("nbf", 30, True), ("nbf", 600, False), ("iat", 600, True), ("exp", -1, False)],
)
async def test_the_issuers_clock_may_be_a_little_ahead(claim, seconds, is_accepted):
    signed = token({claim: time.time() + seconds})
    assert await is_refused(verifier(secret=SECRET), signed) != is_accepted


ENTRA = {"tid": "tenant", "ver": "2.0", "roles": ["a"]}


@pytest.mark.parametrize(
    ("header", "claims", "is_accepted"),
    [
        ({}, {"nonce": "n"}, False),
        ({}, {"at_hash": "h"}, False),
        ({}, {"c_hash": "h"}, False),
        ({}, {"typ": "ID"}, False),
        ({}, {"typ": "Refresh"}, False),
        ({}, {"token_use": "id"}, False),
        ({"typ": "logout+jwt"}, {}, False),
        ({}, ENTRA, False),
        ({}, ENTRA | {"azp": "app"}, True),
        ({}, {"typ": "Bearer", "nonce": "n"}, True),
        ({}, {"scp": "a", "nonce": "n"}, True),
        ({"typ": "application/at+JWT"}, {"nonce": "n"}, True),
        ({"typ": "at+jwt"}, {"cnf": {"jkt": "thumbprint"}}, False),
        ({}, {"cnf": {"x5t#S256": "thumbprint"}}, False),
    ],
)
async def test_only_bearer_access_tokens_count(header, claims, is_accepted):
    assert await is_refused(verifier(secret=SECRET), token(claims, **header)) != is_accepted


@pytest.mark.parametrize(
    ("issuer", "is_accepted"),
    [("https://x.supabase.co/auth/v1", True), ("https://x.test/auth/v1", True), (ISSUER, False)],
)
async def test_the_default_audience_is_only_for_supabase(issuer, is_accepted):
    environ = {"SKILLC_JWT_ISSUER": issuer, "SKILLC_JWT_SECRET": SECRET}
    tokens = TokenVerifier.configured(environ, "https://skills.example.test")
    assert await is_refused(tokens, token({"iss": issuer, "aud": "authenticated"})) != is_accepted
    assert await tokens.verify(token({"iss": issuer, "aud": "https://skills.example.test"}))


def test_another_issuer_needs_an_audience():
    with pytest.raises(SkillcError, match="set SKILLC_JWT_AUDIENCE or SKILLC_PUBLIC_URL"):
        verifier(audience="")


@pytest.fixture
def pages(monkeypatch):
    """What the issuer serves, by URL."""

    def answer(request):
        page = served.get(str(request.url))
        return httpx.Response(200, json=page) if page else httpx.Response(404)

    public = jwt.get_algorithm_by_name("RS256").to_jwk(RSA.public_key(), as_dict=True)
    served = {"keys": {"keys": [public | {"kid": "k"}, {"kid": "k", "use": "enc", "kty": "RSA"}]}}
    client = partial(httpx.AsyncClient, transport=httpx.MockTransport(answer))
    monkeypatch.setattr(httpx, "AsyncClient", client)
    return served


async def test_a_discovered_key_need_not_name_its_algorithm(pages):
    keys = "https://keys.example.test/v2"
    pages[f"{ISSUER}.well-known/openid-configuration"] = {"issuer": ISSUER, "jwks_uri": keys}
    pages[keys], tokens = pages["keys"], verifier()
    assert await tokens.verify(token({}, RSA, "RS256", kid="k"))
    assert await tokens.verify(token({}, RSA, "PS384"))
    assert await is_refused(tokens, token({}, EC, "ES256", kid="k"))
    assert await is_refused(tokens, token({}, kid="k"))


@pytest.mark.parametrize(
    ("issuer", "keys"),
    [
        ("https://other.example.test", "https://keys.example.test/"),
        (ISSUER, "http://keys.example.test/"),
    ],
)
async def test_a_doubtful_discovery_document_is_ignored(pages, caplog, issuer, keys):
    pages[f"{ISSUER}.well-known/openid-configuration"] = {"issuer": issuer, "jwks_uri": keys}
    pages[keys] = pages["keys"]
    with pytest.raises(Problem, match="unavailable"):
        await verifier().verify(token({}, RSA, "RS256", kid="k"))
    assert "discovery document is ignored" in caplog.text


def test_metadata_below_a_prefix_with_scopes_of_its_own():
    environ = {
        "SKILLC_PUBLIC_URL": "https://example.test/ai/",
        "SKILLC_OAUTH_SCOPES": "api://x/use",
    }
    metadata = ResourceMetadata(public_url(environ), verifier(), environ)
    for path in ("/mcp", "/ai/mcp"):
        page = json.loads(metadata.page(f"/.well-known/oauth-protected-resource{path}", []).body)
        assert page["resource"] == "https://example.test/ai/mcp"
        assert page["scopes_supported"] == ["api://x/use"]


@pytest.mark.parametrize(
    "url", ["example.test", "http://example.test", 'https://a"b', "https://a/?b"]
)
def test_a_bad_public_url_is_refused(url):
    with pytest.raises(SkillcError, match="SKILLC_PUBLIC_URL must be"):
        public_url({"SKILLC_PUBLIC_URL": url})


def test_scopes_that_users_can_edit_are_refused():
    with pytest.raises(SkillcError, match="users can edit"):
        verifier(scopes_claim="user_metadata.scopes")
