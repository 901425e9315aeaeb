"""Who gets into the console, and what they may do there."""

import re
import subprocess
import sys

import httpx
import jwt
import pytest

from skillc.console.settings import ConsoleOptions, Settings
from skillc.core.errors import SkillcError
from skillc.registry import keys
from skillc.registry.location import opened
from support.console import Html, console
from support.keys import new_key
from support.projects import eventually
from support.registries import active, sql

pytestmark = pytest.mark.slow


PUBLIC = {"SKILLC_CONSOLE_URL": "https://Console.example.com:443/"}
PROVIDER = {
    "SKILLC_JWT_ISSUER": "http://127.0.0.1:1/auth/v1",
    "SKILLC_CONSOLE_CLIENT_ID": "console",
}
ACTIVATE = "/skills/notes/activate?version=1"


def sign_in(client, url, *scopes):
    with opened(url) as db:
        key = keys.create(db, "ana", [f"skillc:{scope}" for scope in scopes])
    client.submit("/sign-in", key=key)
    return key


@pytest.mark.parametrize(
    "variables", [{}, PUBLIC, {"host": "0.0.0.0"}], ids=["loopback", "public", "any address"]
)
def test_another_site_is_refused(url, variables):
    with console(url, **variables) as client:
        own = str(client.base_url).rstrip("/")
        assert client.get("/", headers={"Origin": own}).status_code == 200
        for origin in ("https://other.example", "http://127.0.0.1:8000", "null"):
            assert client.get("/", headers={"Origin": origin}).status_code == 403
        answer = client.get("/", headers={"Host": "other.example"})
        assert "notes" not in answer.text
        assert answer.status_code == (200 if "host" in variables else 403)


def test_every_answer_forbids_scripts_and_frames(url):
    with console(url) as client:
        for path in ("/", "/none", "/static/console.css", "/skills/none"):
            policy = client.get(path).headers["content-security-policy"]
            assert policy.startswith("default-src 'none'; style-src 'self';")
            assert "frame-ancestors 'none'" in policy


def test_a_form_needs_the_token_of_its_own_browser(url):
    with console(url) as client:
        form = client.page(ACTIVATE)
        assert client.submit(ACTIVATE, form, csrf="").status == 403
        assert client.submit(ACTIVATE, form, csrf="ü").status == 403
    with console(url) as client:
        assert client.submit(ACTIVATE, form).status == 403
        assert active(url) == []
        assert client.submit(ACTIVATE).status == 200
    assert active(url) == [1]


def test_on_loopback_only_the_printed_address_signs_in(url, workspace):
    workspace.env["SKILLC_DATABASE_URL"] = url
    with workspace.serving("console") as server:
        address = re.search(r"Console: (\S+)", server.console.read_text())[1]
        with httpx.Client(base_url=server.base_url, follow_redirects=True, trust_env=False) as web:
            assert web.get("/").url.path == "/sign-in"
            for wrong in (address[:-1], f"{address}ü"):
                assert web.get(wrong).status_code == 401
            page = web.get(address)
            assert (page.url.raw_path, "notes" in page.text) == (b"/", True)
            assert address.partition("token=")[2] not in page.text + str(web.cookies)
        assert server.get("/", follow_redirects=False).status_code == 303


def test_an_address_signs_nobody_in_to_a_public_console(url):
    with opened(url) as db:
        key = keys.create(db, "ana", ["skillc:view"])
    with console(url, **PUBLIC) as client:
        client.get("/sign-in", params={"token": key})
        assert client.get("/").url.path == "/sign-in"


@pytest.mark.parametrize("variables", [{}, PUBLIC, {"host": "0.0.0.0"}])
def test_nothing_is_shown_or_done_before_sign_in(url, variables):
    with console(url, **variables) as client:
        client.cookies.clear()
        form = client.page("/sign-in")
        for path in ("/", "/review/notes/3", "/calls", "/audit", "/audit/report", "/api", ACTIVATE):
            assert client.get(path).url.path == "/sign-in"
        assert "Sign in" in client.submit(ACTIVATE, form, version="1").text
        refused = client.submit("/sign-in", key="skc_ü")
        reason = "unknown, revoked or expired" if variables else "not the token"
        assert (refused.status, reason in refused.text) == (401, True)
        assert client.submit("/sign-in", key="x" * 70_000).status == 413
    assert active(url) == []


@pytest.mark.parametrize(
    ("scopes", "allowed"),
    [
        (["view"], (True, False, False)),
        (["view", "review"], (True, True, False)),
        (["view", "operate"], (True, False, True)),
        (["review", "operate"], (False, False, False)),
    ],
)
def test_viewing_reviewing_and_operating_are_separate(url, scopes, allowed):
    [(digest,)] = sql(url, "SELECT digest FROM skillc_bundles WHERE version = 3")
    with console(url, **PUBLIC) as client:
        sign_in(client, url, *scopes)
        form = client.page("/sign-in")
        statuses = (
            client.get("/calls").status_code,
            client.submit("/skills/notes/approve", form, version="3", digest=digest).status,
            client.submit("/skills/notes/activate", form, version="1").status,
        )
    assert statuses == tuple(200 if is_allowed else 403 for is_allowed in allowed)
    approvers = sql(url, "SELECT approved_by FROM skillc_approvals WHERE version = 3")
    assert (approvers, active(url)) == ([("ana",)] * allowed[1], [1] * allowed[2])


def test_a_session_ends_with_sign_out_or_with_its_key(url):
    with console(url, **PUBLIC) as client:
        cookie = client.get("/sign-in").headers["set-cookie"]
        assert cookie.startswith("__Host-")
        assert {"HttpOnly", "Secure", "SameSite=lax"} <= set(cookie.split("; "))
        key = sign_in(client, url, "view")
        [(name, value)] = client.cookies.items()
        assert value not in cookie
        assert key not in value
        client.submit("/sign-out", client.page("/"))
        assert client.get("/", headers={"Cookie": f"{name}={value}"}).url.path == "/sign-in"
        key = sign_in(client, url, "view")
        assert "notes" in client.page("/").text
        with opened(url) as db:
            keys.revoke(db, key=key)
        eventually(lambda: client.get("/").url.path == "/sign-in")


@pytest.mark.parametrize(
    ("target", "reached"),
    [("/calls?user=a", "/calls?user=a"), ("//other.example", "/"), ("/\\other.example", "/")],
)
def test_sign_in_returns_only_to_the_console(url, target, reached):
    with opened(url) as db:
        key = keys.create(db, "ana", ["skillc:view"])
    with console(url, **PUBLIC) as client:
        fields = client.page("/sign-in").fields | {"key": key, "next": target}
        answer = client.post("/sign-in", data=fields, follow_redirects=False)
    assert answer.headers["location"] == reached


@pytest.mark.parametrize(
    ("variables", "scopes"),
    [
        ({}, ""),
        ({"SKILLC_JWT_SCOPES_CLAIM": "realm_access.roles"}, ""),
        ({"SKILLC_JWT_SCOPES_CLAIM": "roles", "SKILLC_OAUTH_SCOPES": "api://x/use"}, "api://x/use"),
        ({"SKILLC_JWT_SCOPES_CLAIM": "scope"}, "skillc:view skillc:review skillc:operate"),
    ],
)
def test_the_provider_is_not_asked_for_roles(url, variables, scopes):
    environ = PUBLIC | PROVIDER | variables | {"SKILLC_DATABASE_URL": url}
    settings = Settings(ConsoleOptions("127.0.0.1", 8090, "ada", None, None), environ)
    assert settings.client.scopes == ("openid", "email", *scopes.split())


def test_a_callback_that_this_browser_did_not_ask_for_is_refused(url):
    with console(url, **PUBLIC, **PROVIDER) as client:
        page = Html(client.get("/sign-in/callback", params={"code": "c", "state": "0" * 64 + "/"}))
    assert (page.status, "another browser" in page.text) == (400, True)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SKILLC_CONSOLE_URL", "http://console.example.com"),
        ("SKILLC_CONSOLE_URL", "https://example.com/console"),
        ("SKILLC_CONSOLE_CLIENT_ID", "console"),
        ("SKILLC_CONSOLE_KEY", "~/.ssh/key"),
        ("SKILLC_URL", "gateway:8080"),
    ],
)
def test_a_wrong_setting_is_named_at_the_start(url, name, value):
    with pytest.raises(SkillcError, match=name), console(url, **{name: value}):
        pass


def test_other_commands_do_not_import_the_console():
    code = "import sys, skillc.cli.main; sys.exit('skillc.console' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("has_provider", [False, True])
def test_an_api_key_gets_a_signature_only_where_there_is_no_provider(url, tmp_path, has_provider):
    variables = PUBLIC | (PROVIDER if has_provider else {})
    with console(
        url, **variables, SKILLC_CONSOLE_KEY=new_key(tmp_path / "key").read_text()
    ) as client:
        sign_in(client, url, "view", "review")
        review = client.submit(client.page("/review/notes/3").link("/approve"))
        signers = sql(url, "SELECT signed_by FROM skillc_signatures")
        assert signers == ([] if has_provider else [("ana",)])
        assert "You withdrew" in client.submit(review.link("/withdraw")).text


@pytest.mark.parametrize(
    ("claims", "name"),
    [
        ({"email": "ana@example.com", "email_verified": True}, "ana@example.com"),
        ({"email": "ana@example.com", "email_verified": "true"}, "ana@example.com"),
        ({"email": "ana@example.com"}, "user-1"),
        ({"email": "ana@example.com", "user_metadata": {"email_verified": True}}, "user-1"),
        ({"email": "ana@example.com", "email_verified": False}, "user-1"),
        ({"email": ["ana@example.com"], "email_verified": True}, "user-1"),
        ({}, "user-1"),
    ],
)
def test_a_token_names_its_person(url, claims, name):
    issuer, secret = (
        "https://login.example.test/auth/v1",
        "made up for these tests, and long enough",
    )
    usual = {"iss": issuer, "aud": "authenticated", "sub": "user-1", "exp": 2**32}
    usual["app_metadata"] = {"scopes": ["skillc:view", "skillc:operate"]}
    with console(url, **PUBLIC, SKILLC_JWT_ISSUER=issuer, SKILLC_JWT_SECRET=secret) as client:
        client.submit("/sign-in", key=jwt.encode(usual | claims, secret))
        client.submit(ACTIVATE)
    assert sql(url, "SELECT actor FROM skillc_history WHERE event = 'activated'") == [(name,)]
