"""Signing in through a real OpenID Connect provider."""

from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import httpx
import httpx2
import pytest
from mcp import Client
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata

from support import projects
from support.gateways import Site, bearer
from support.oidc import CLIENT_ID, running_provider
from support.payments import MCP_HEADERS, tool_call, write_payments

pytestmark = pytest.mark.slow


CALLBACK = "http://127.0.0.1/callback"
WELL_KNOWN = "/.well-known/oauth-protected-resource"


@pytest.fixture(scope="module")
def company(tmp_path_factory):
    site = Site(projects.Workspace(tmp_path_factory.mktemp("project")))
    write_payments(site.workspace)
    site.deploy("payments")
    port = projects.free_port()
    url = f"http://127.0.0.1:{port}"
    with (
        running_provider(["payments", "payments:audit"], claims={"tenant": "acme"}) as provider,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(projects, "free_port", lambda: port)
        site.env = {
            "SKILLC_JWT_ISSUER": provider.issuer,
            "SKILLC_JWT_SCOPES_CLAIM": "scope",
            "SKILLC_PUBLIC_URL": url,
            "SKILL_PAYMENTS__BANK__URL": "http://127.0.0.1:1",
        }
        with site.gateway() as client:
            yield SimpleNamespace(site=site, client=client, provider=provider, url=url)


class Storage:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


async def test_the_official_client_signs_in_knowing_only_the_url(company):
    storage, redirect = Storage(), {}

    async def open_browser(url):
        with httpx.Client(trust_env=False) as browser:
            while not url.startswith(CALLBACK):
                page = browser.get(url)
                assert page.next_request, page.text
                url = str(page.next_request.url)
        redirect.update({name: value for name, [value] in parse_qs(urlsplit(url).query).items()})

    async def callback():
        assert "code" in redirect, redirect
        return AuthorizationCodeResult(**redirect)

    url = f"{company.url}/mcp"
    metadata = OAuthClientMetadata(redirect_uris=[CALLBACK], token_endpoint_auth_method="none")
    auth = OAuthClientProvider(url, metadata, storage, open_browser, callback)
    async with (
        httpx2.AsyncClient(auth=auth, trust_env=False, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        result = await client.call_tool("payments__audit", {})
    seen = result.structured_content["result"]
    assert (seen["user"], seen["claims"]["tenant"]) == ("ada", "acme")
    assert seen["scopes"] == ["payments", "payments:audit"]
    assert storage.tokens.access_token not in str(seen)
    record = company.site.record(
        SimpleNamespace(headers={"x-call-id": result.meta["skillc/call_id"]})
    )
    assert (record["user_id"], record["client_id"]) == ("ada", storage.client.client_id)


@pytest.mark.parametrize(("path", "suffix"), [("/mcp", "/mcp"), ("/skills/payments/whoami", "")])
def test_a_401_points_to_the_metadata(company, path, suffix):
    challenge = company.client.post(path).headers["www-authenticate"]
    assert challenge == f'Bearer resource_metadata="{company.url}{WELL_KNOWN}{suffix}"'
    assert company.client.get(WELL_KNOWN + suffix).json() == {
        "resource": company.url + suffix,
        "authorization_servers": [company.provider.issuer],
        "bearer_methods_supported": ["header"],
        "scopes_supported": ["payments", "payments:audit"],
    }


def test_a_missing_scope_is_named_in_the_challenge(company):
    client, token = company.client, bearer(company.provider.token("payments", company.url))
    allowed = client.post("/skills/payments/whoami", headers=token)
    assert company.site.record(allowed)["client_id"] == CLIENT_ID
    named = 'Bearer error="insufficient_scope", scope="payments payments:audit", resource_metadata='
    for refused in (
        client.post("/skills/payments/audit", headers=token),
        client.post("/mcp", headers=token | MCP_HEADERS, **tool_call("audit", {})),
    ):
        assert refused.status_code == 403
        assert refused.headers["www-authenticate"].startswith(named)
        assert company.site.record(refused)["operation"] == "audit"
    key = bearer(company.site.key("payments"))
    hidden = client.post("/mcp", headers=key | MCP_HEADERS, **tool_call("audit", {}))
    assert "Unknown tool" in hidden.json()["error"]["message"]


def test_a_token_for_another_service_is_refused(company):
    token = bearer(company.provider.token("payments", "https://other.example.test"))
    refused = company.client.post("/skills/payments/whoami", headers=token)
    assert (refused.status_code, "AUDIENCE" in refused.text) == (401, False)
    challenge = f'Bearer error="invalid_token", resource_metadata="{company.url}{WELL_KNOWN}"'
    assert refused.headers["www-authenticate"] == challenge
    assert "SKILLC_JWT_AUDIENCE" in company.site.record(refused)["error"]["token"]
