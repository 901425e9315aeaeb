"""Versions and health in Chromium, with a real gateway."""

import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from skillc.registry import gateways
from support import projects
from support.gateways import Site, write_skill
from support.projects import Workspace

pytestmark = pytest.mark.slow


HANDLERS = {
    1: "async def run(request, ctx):\n    return 1\n",
    2: "raise RuntimeError\n",
    3: "async def run(request, ctx):\n    raise RuntimeError\n",
    4: "async def run(request, ctx):\n    return 4\n",
}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Version 1 works, 2 does not start, 3 fails every call, and 4 waits for review."""
    site = Site(Workspace(tmp_path_factory.mktemp("shop") / "project"))
    for version, handlers in HANDLERS.items():
        write_skill(site.workspace, "shop", handlers, version=version)
        site.release("shop", approve=version < 4)
    site.activate("shop", 1)
    key = site.key("shop", "skillc:view", "skillc:review", "skillc:operate", user="ada")
    with site.gateway(key) as gateway, pytest.MonkeyPatch.context() as patch:
        port = projects.free_port()
        patch.setattr(projects, "free_port", lambda: port)
        url = site.workspace.env["SKILLC_CONSOLE_URL"] = f"http://127.0.0.1:{port}"
        with site.workspace.serving("console"):
            yield SimpleNamespace(site=site, gateway=gateway, url=url, key=key)


@pytest.fixture
def phone(shop, page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(shop.url)
    page.get_by_label("API key").fill(shop.key)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Skills")).to_be_visible()
    return page


def confirm(page, name, note=""):
    page.get_by_role("link", name=name, exact=True).click()
    page.get_by_label("Note").fill(note)
    page.get_by_role("button", name=name).click()


def test_an_incident_is_seen_and_rolled_back_to_what_worked(shop, phone):
    def call():
        return shop.gateway.post("/skills/shop/run", json={}).status_code

    def state(tone, words):
        phone.goto(shop.url)
        expect(phone.locator(f".banner.{tone}", has_text=words)).to_be_visible()
        assert phone.evaluate("document.documentElement.scrollWidth") == 360

    assert call() == 200
    state("good", "Healthy")
    phone.goto(f"{shop.url}/review/shop/2")
    confirm(phone, "Activate")
    expect(phone.locator(".banner.bad").first).to_contain_text("version 2 does not start")
    expect(phone.locator(".badge.bad", has_text="Active, not served")).to_be_visible()
    expect(phone.locator(".bad", has_text="Gateways serve version 1")).to_be_visible()
    state("bad", "Wrong version")

    phone.goto(f"{shop.url}/review/shop/3")
    expect(phone.get_by_text("Compared with version 1")).to_be_visible()
    confirm(phone, "Activate", "hotfix")
    assert [call(), call()] == [500, 500]
    state("bad", "Failing")
    expect(phone.get_by_role("link", name="shop: Failing")).to_be_in_viewport()

    phone.goto(f"{shop.url}/skills/shop")
    confirm(phone, "Roll back", "every call fails")
    expect(phone.locator(".banner").first).to_contain_text("version 1 is active")
    assert call() == 200
    rows = phone.get_by_role("region", name="Versions").locator("tbody tr")
    marks = [
        "Needs approval",
        "Rolled back.*ada: hotfix.*every call fails",
        "Did not start",
        "Live",
    ]
    expect(rows).to_have_text([re.compile(mark, re.DOTALL) for mark in marks])
    expect(phone.get_by_role("link", name="Roll back")).to_have_count(0)
    state("good", "Healthy")

    assert shop.gateway.post("/staging/shop/9/run", json={}).status_code == 404
    for label, count in (("Calls", 4), ("Failed (5xx)", 2)):
        phone.goto(shop.url)
        figure = phone.locator(".figures div", has_text=label).get_by_role("link")
        expect(figure).to_have_text(str(count))
        figure.click()
        expect(phone.locator("tbody tr")).to_have_count(count)


def test_a_version_waits_until_it_is_approved_or_rejected(shop, phone):
    def queue(title):
        phone.goto(f"{shop.url}/review")
        return phone.locator("section", has_text=title).get_by_text("shop version 4").first

    expect(queue("Waiting for review")).to_be_visible()
    phone.goto(f"{shop.url}/review/shop/4")
    confirm(phone, "Approve", "read it all")
    expect(phone.get_by_text("Approved by ada: read it all")).to_be_visible()
    expect(queue("Waiting for review")).to_have_count(0)
    expect(queue("Approved, not yet active")).to_be_visible()

    with shop.site.database() as db:
        gateways.report(db, "strict", [], required_approvals=1)
        phone.goto(f"{shop.url}/review/shop/4")
        expect(phone.get_by_role("link", name="Activate")).to_have_count(0)
        gateways.forget(db, "strict")
    phone.reload()
    expect(phone.get_by_role("link", name="Activate")).to_be_visible()

    confirm(phone, "Reject", "wrong VAT")
    expect(phone.get_by_text("rejected by ada: wrong VAT")).to_be_visible()
    expect(phone.get_by_role("link", name=re.compile("^(Activate|Approve)$"))).to_have_count(0)
    expect(queue("Approved, not yet active")).to_have_count(0)


def test_the_report_fits_a_phone_and_keeps_its_column_titles(shop, phone, tmp_path):
    shop.site.workspace.run("report", "--out", str(tmp_path / "report.html"))
    phone.goto((tmp_path / "report.html").as_uri())
    assert phone.evaluate("document.documentElement.scrollWidth") == 360
    total = phone.locator(".total .number").last
    assert total.evaluate("cell => getComputedStyle(cell, ':before').content") == '"Writes"'
    phone.emulate_media(media="print", color_scheme="dark")
    expect(phone.get_by_role("columnheader", name="Writes").first).to_be_visible()
