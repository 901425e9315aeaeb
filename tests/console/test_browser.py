"""The console as a company runs it, in Chromium.

It is on PostgreSQL under its own role and behind a TLS proxy, with a real provider and gateway.
"""

import re
import ssl
from types import SimpleNamespace

import httpx
import psycopg
import pytest
from playwright.sync_api import expect

from skillc.registry import history, verify
from skillc.registry.releases import approvals
from skillc.registry.signing.ssh import KeyFile
from support.gateways import supabase_site
from support.keys import new_key, signers_file
from support.oidc import running_provider
from support.projects import Workspace, eventually, free_port
from support.registries import greeter_handlers, greeter_spec, sql
from support.tls_proxy import tls_proxy

pytestmark = pytest.mark.slow


SCOPES = ["skillc:view", "skillc:review", "skillc:operate", "greeter"]
ADA = "ada@example.com"
SECRET = "made up: for +tests"


def release(site, version, word, key, max_length):
    spec = greeter_spec(version)
    body = spec["paths"]["/greetings"]["post"]["requestBody"]["content"]["application/json"]
    name = {"type": "string", "maxLength": max_length, "x-subject": True}
    body["schema"]["properties"]["name"] = name
    site.workspace.spec("greeter", spec)
    site.workspace.handlers("greeter", greeter_handlers(word))
    bundle = site.release("greeter")
    with site.database() as db, history.change(db, "dev@example.com"):
        approvals.store(db, approvals.sign(key, "release", bundle, "dev@example.com"))
    return bundle


@pytest.fixture(scope="module")
def company(tmp_path_factory, postgres):
    """Version 1 is live and version 2 waits. Gateway and console have only their own roles."""
    folder = tmp_path_factory.mktemp("company")
    site = supabase_site(Workspace(folder / "project"), postgres)
    developer, console_key = new_key(folder / "developer"), new_key(folder / "console")
    signers = {"dev@example.com": developer, "*@example.com": console_key}
    first = release(site, 1, "Hello", KeyFile(developer), 100)
    role = f"console_{site.url.rpartition('/')[2]}"
    with site.database() as db:
        approvals.approve(db, first, "bo@example.com", key=KeyFile(console_key))
        db.script(f"CREATE ROLE {role} LOGIN PASSWORD 'console'")
        db.rows("SELECT skillc_grant_console(?)", role)
    site.activate("greeter", 1)
    release(site, 2, "Howdy", KeyFile(developer), 20)
    port = free_port()
    url = f"https://127.0.0.1:{port}"
    client = {"client_id": "console", "client_secret": SECRET}
    client["redirect_uris"] = [f"{url}/sign-in/callback"]
    claims = {"email": "ada@example.com", "email_verified": True}
    with running_provider(SCOPES, claims=claims, clients=[client]) as provider:
        site.env |= {
            "SKILLC_APPROVERS": str(signers_file(folder / "approvers", signers)),
            "SKILLC_JWT_ISSUER": provider.issuer,
            "SKILLC_JWT_SCOPES_CLAIM": "scope",
            "SKILLC_PUBLIC_URL": "https://skills.example.test",
            "SKILLC_SUBJECT_KEY": "only for these tests",
        }
        with site.gateway(site.key("greeter")) as gateway:
            elsewhere = Workspace(folder, None)
            database = f"postgresql://{role}:console@{site.url.partition('@')[2]}"
            elsewhere.env |= site.env | {
                "SKILLC_DATABASE_URL": database,
                "SKILLC_URL": str(gateway.base_url),
                "SKILLC_CONSOLE_URL": url,
                "SKILLC_CONSOLE_CLIENT_ID": "console",
                "SKILLC_CONSOLE_CLIENT_SECRET": SECRET,
                "SKILLC_CONSOLE_SCOPES": " ".join(["openid", *SCOPES]),
                "SKILLC_CONSOLE_KEY": console_key.read_text(),
            }
            with (
                elsewhere.serving("console") as console,
                tls_proxy(folder / "proxy", port, console.base_url.port) as authority,
            ):
                yield SimpleNamespace(
                    site=site,
                    gateway=gateway,
                    url=url,
                    direct=console,
                    authority=authority,
                    database=database,
                    role=role,
                )


def test_a_hotfix_is_reviewed_approved_activated_and_rolled_back(company, page):
    def greeting():
        answer = company.gateway.post("/skills/greeter/greetings", json={"name": "Cy"})
        return answer.json().get("text")

    def follow(name):
        page.get_by_role("link", name=name, exact=True).click()

    def confirm(link, button=None):
        follow(link)
        page.get_by_role("button", name=button or link).click()
        expect(page.get_by_role("status")).to_be_visible()

    page.goto(f"{company.url}/review")
    follow("Continue with single sign-on")
    follow("Review greeter version 2")
    review = page.url
    expect(page.get_by_role("banner")).to_contain_text("ada@example.com")
    expect(page.locator("#contract pre")).to_contain_text("is now refused")
    expect(page.locator("#code tr.good", has_text="Howdy")).to_be_visible()
    expect(page.get_by_role("link", name="Activate")).to_have_count(0)

    follow("Try it on staging")
    page.get_by_label("Body, as JSON").fill('{"name": "Zoë"}')
    page.get_by_role("button", name="Send to staging").click()
    expect(page.locator("#result")).to_contain_text("Howdy, Zoë")
    follow("Calls")
    assert greeting() == "Hello, Cy"
    page.get_by_label("Subject").fill("zoë")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Only calls about the subject")).to_be_checked()
    expect(page.locator("tbody tr")).to_have_text([re.compile(r"staging\s+ada")])
    assert "zo" not in page.url

    page.locator("tbody a").click()
    expect(page.get_by_text("ran no query")).to_be_visible()

    page.goto(review)
    confirm("Start a shadow run", "Start")
    eventually(lambda: greeting() and page.reload() and "/body/text" in page.inner_text("#shadow"))
    confirm("Stop the shadow run", "Stop")
    confirm("Approve")
    confirm("Withdraw my approval", "Withdraw")
    confirm("Approve")
    assert greeting() == "Hello, Cy"
    confirm("Activate")
    eventually(lambda: greeting() == "Howdy, Cy")
    confirm("Roll back")
    eventually(lambda: greeting() == "Hello, Cy")

    follow("Audit")
    page.get_by_role("button", name="Verify now").click()
    expect(page.get_by_text("No problems", exact=True)).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download HTML").click()
    assert "ada@example.com" in download.value.path().read_text()
    with company.site.database() as db:
        assert not verify.verify(db).unsealed_events
        done = [row["event"] for row in history.events(db) if row["actor"] == ADA]
        roles = {row["database_role"] for row in history.events(db) if row["actor"] == ADA}
    assert roles == {company.role}
    assert done[-6:] == ["approved", "signed", *["deactivated", "activated"] * 2]


def test_a_form_outlasts_a_new_sign_in_at_the_provider(company, page):
    page.goto(f"{company.url}/api/greeter?version=2")
    page.get_by_role("link", name="single sign-on").click()
    page.get_by_label("Body, as JSON").fill('{"name": "Dee"}')
    [cookie] = (one for one in page.context.cookies() if one["name"] == "__Host-skillc")
    assert (cookie["secure"], cookie["httpOnly"]) == (True, True)
    page.context.clear_cookies()
    page.get_by_role("button", name="Send to staging").click()
    page.get_by_role("link", name="single sign-on").click()
    page.get_by_role("button", name="Send to staging").click()
    expect(page.locator("#result")).to_contain_text("Howdy, Dee")


def test_only_the_proxys_address_is_served(company):
    tls = ssl.create_default_context(cafile=company.authority)
    with httpx.Client(base_url=company.url, verify=tls, trust_env=False) as proxy:
        assert proxy.get("/calls").headers["location"] == "/sign-in?next=%2Fcalls"
        assert proxy.get("/", headers={"Origin": "https://other.example"}).status_code == 403
    assert [company.direct.get(path).status_code for path in ("/", "/healthz")] == [403, 200]


def test_every_page_fits_a_phone(company, page):
    call = company.gateway.post("/skills/greeter/greetings", json={}).headers["x-call-id"]
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(company.url)
    page.get_by_label("API key").fill(company.site.key("skillc:view"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Skills")).to_be_visible()
    for path in (
        "",
        "skills/greeter",
        "review",
        "review/greeter/2",
        "calls",
        f"calls/{call}",
        "audit",
        "api",
    ):
        assert page.goto(f"{company.url}/{path}").status == 200
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO skills VALUES ('other', 1, '{}', 'hash', false)",
        "INSERT INTO skillc_bundles VALUES ('greeter', 3, 'digest', '')",
        "UPDATE skillc_keys SET scopes = '[]'",
        "DELETE FROM skillc_log",
        "INSERT INTO skillc_history (skill_id, version, event) VALUES ('', 0, 'pruned')",
        "INSERT INTO skillc_signatures VALUES ('greeter', 2, 'release', '', '', '', '')",
        "SELECT answer FROM skillc_idempotency",
    ],
)
def test_the_consoles_role_can_do_no_more(company, statement):
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        sql(company.database, statement)
