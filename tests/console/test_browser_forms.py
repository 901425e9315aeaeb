"""Forms in Chromium: double clicks, reloads, mistakes, ended sessions and files."""

import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from skillc.registry.releases import versions
from support.desk import desk_site
from support.registries import small_bundle, sql

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """A gateway for `desk`, and a console. `notes` has two approved versions."""
    site = desk_site(tmp_path_factory.mktemp("desk") / "project")
    with site.database() as db:
        for bundle in map(small_bundle, (1, 2)):
            versions.store(db, bundle, "releaser")
            versions.approve(db, bundle, "reviewer")
    site.activate("notes", 1)
    key = site.key("desk", "skillc:review")
    with site.gateway(key) as gateway:
        site.workspace.env |= {"SKILLC_URL": str(gateway.base_url), "SKILLC_TOKEN": key}
        with site.workspace.serving("console") as server:
            url, token = re.search(
                r"(http\S+)/sign-in\?token=(\S+)", server.console.read_text()
            ).groups()
            yield SimpleNamespace(site=site, gateway=gateway, url=url, token=token)


@pytest.fixture
def visit(desk, page):
    page.goto(f"{desk.url}/sign-in?token={desk.token}&next=/healthz")
    return lambda path: page.goto(desk.url + path)


def count(desk, rows):
    return sql(desk.site.url, f"SELECT count(*) FROM {rows}")[0][0]


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def click_twice(page, name):
    """As in a slow double click: the console finishes the first, and the browser drops it."""

    def repeat(route):
        route.fetch()
        route.continue_()

    page.route("**/*", repeat, times=1)
    button(page, name).click()


def file(name, text, media_type="application/pdf"):
    return {"name": name, "mimeType": media_type, "buffer": text.encode()}


def test_a_live_write_asks_first_and_is_sent_once(desk, page, visit):
    letters = "skillc_calls WHERE operation = 'send_letter'"
    visit("/api/desk?operation=sendLetter")
    page.get_by_role("textbox", name="Body").fill('{"to": "Ana"}')
    button(page, "Send live").click()
    page.get_by_role("link", name="Cancel").click()
    expect(page.get_by_role("textbox", name="Body")).to_have_value('{"to": "Ana"}')
    button(page, "Send live").click()
    expect(page.get_by_role("heading", name="Send send_letter live?")).to_be_visible()
    question = page.url
    assert count(desk, letters) == 0

    # The second click comes while the first call is running.
    button(page, "Send live").evaluate("it => { it.click(); setTimeout(() => it.click(), 200) }")
    expect(page.locator("#result")).to_contain_text("posted")
    for repeat in (page.reload, lambda: page.goto(question)):
        repeat()
        expect(page.locator("#result")).to_contain_text(
            re.compile(r"Answer\s*live.*posted", re.DOTALL)
        )
    assert count(desk, letters) == 1

    button(page, "Send to staging").click()
    expect(page.locator("#result")).to_contain_text(re.compile(r"Answer\s*staging"))
    page.reload()
    assert (count(desk, letters), count(desk, f"{letters} AND read_only")) == (2, 1)


def test_a_shadow_run_survives_a_mistake_and_an_ended_session_and_starts_once(desk, page, visit):
    visit("/skills/notes/shadow?version=2")
    page.get_by_label("Percent").fill("half")
    page.get_by_label("Note").fill('for "Zoë"')
    button(page, "Start").click()
    expect(page.get_by_role("alert")).to_contain_text("must be a number")
    expect(page.get_by_label("Percent")).to_have_value("half")

    page.get_by_label("Percent").fill("50")
    page.context.clear_cookies()
    button(page, "Start").click()
    expect(page.get_by_role("alert")).to_contain_text("session has ended")
    page.get_by_label("Token").fill(desk.token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was done yet")
    assert count(desk, "skillc_shadow_runs") == 0

    click_twice(page, "Start")
    expect(page.get_by_role("status")).to_contain_text("has started")
    page.reload()
    expect(page.get_by_role("status")).to_contain_text("has started")
    assert sql(desk.site.url, "SELECT percent FROM skillc_shadow_runs") == [(50,)]
    assert count(desk, """skillc_history WHERE note = 'for "Zoë"'""") == 1


def test_a_switch_that_is_clicked_twice_says_that_it_was_made(desk, page, visit):
    visit("/skills/notes/activate?version=2")
    click_twice(page, "Activate")
    expect(page.get_by_role("status")).to_contain_text("version 2")
    assert count(desk, "skillc_history WHERE event = 'activated' AND version = 2") == 1


def test_a_page_from_before_the_last_sign_in_keeps_its_text(desk, page, visit):
    visit("/api/desk?operation=note")
    page.get_by_role("textbox", name="Body").fill("a long letter")
    page.request.get(f"{desk.url}/sign-in?token={desk.token}")
    button(page, "Send to staging").click()
    expect(page.get_by_role("alert")).to_contain_text("earlier session")
    button(page, "Send to staging").click()
    expect(page.locator("#result")).to_contain_text("a long letter")


def test_the_report_keeps_its_dates_and_survives_a_double_click(page, visit):
    visit("/audit")
    page.get_by_label("Since").fill("2020-01-01")
    page.get_by_label("Until").fill("soon")
    button(page, "Download JSON").click()
    expect(page.get_by_role("alert")).to_contain_text("Until takes a time")
    page.get_by_label("Until").fill("2020-01-31")
    with page.expect_download() as download:
        button(page, "Download JSON").evaluate("it => { it.click(); setTimeout(() => it.click()) }")
    report = download.value.path().read_text()
    assert "2020-01-01T00:00" in report
    assert "2020-02-01T00:00" in report


def test_the_api_page_sends_every_file_and_item(page, visit):
    visit("/api/desk?operation=attach")
    expect(page.locator("[name='file.cover']")).not_to_have_attribute("multiple", "")
    page.get_by_role("textbox", name="Body").fill('{"tags": ["a", "b"], "pages": ["typed"]}')
    page.locator("[name='file.pages']").set_input_files(
        [file("1.pdf", "one"), file("2.pdf", "two")]
    )
    button(page, "Send live").click()
    expect(page.get_by_text("1.pdf, 2.pdf")).to_be_visible()
    button(page, "Send live").click()
    expect(page.locator("#result")).to_contain_text("['typed', 'one', 'two'] None None ['a', 'b']")


def test_docs_have_a_picker_for_each_file_and_need_no_internet(desk, page):
    page.set_extra_http_headers({"Authorization": desk.gateway.headers["Authorization"]})
    page.goto(str(desk.gateway.base_url.join("/docs?skill=desk")))
    page.get_by_text("/attachments").click()
    button(page, "Try it out").click()
    pages, photo = (page.locator(f"[data-property-name={name}]") for name in ("pages", "photo"))
    pages.get_by_role("button", name="Add string item").click()
    for index, text in enumerate(("one", "two")):
        pages.locator("[type=file]").nth(index).set_input_files(file(f"{text}.pdf", text))
    photo.locator("[type=file]").set_input_files(file("me.png", "png", "image/png"))
    page.wait_for_timeout(1000)  # Swagger UI takes up changes after a delay.
    button(page, "Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("['one', 'two'] me.png None")
