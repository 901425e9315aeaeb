"""The Review and Calls pages in Chromium, on a phone's screen."""

import re
import time
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from skillc.core.jsonvalue import dumps
from skillc.registry import history, shadows
from skillc.registry.location import opened
from skillc.registry.releases import approvals, checks, versions
from skillc.registry.releases.checks import CheckReport, StageReport
from skillc.registry.shadow_results import Difference, ShadowResults
from skillc.registry.signing.ssh import KeyFile
from skillc.runtime.audit.records import Action
from skillc.runtime.audit.subjects import Pseudonyms
from support.console import call, log
from support.keys import new_key
from support.projects import Workspace
from support.registries import sql, stock, tamper

pytestmark = pytest.mark.slow


DAY = datetime(2020, 1, 31, 23, 30, tzinfo=UTC).timestamp()


def fill_registry(url, folder):
    stock(url, approved=(1,), unapproved=(2,))
    results = ShadowResults()
    differences = {Difference("answer", place="/body/name"): ("<string:3>", "<string:3>")}
    results.add_call("call-001", "get_invoice", differences)
    report = CheckReport("check passed", [StageReport("scan", "incomplete", "no semgrep")], [])
    with opened(url) as db:
        versions.activate(db, "notes", 1, "operator")
        bundle = versions.require(db, "notes", 2)
        with history.change(db, "releaser"):
            checks.store(db, bundle, report, "releaser")
        approvals.approve(db, bundle, "ada", key=KeyFile(new_key(folder / "own")))
        run = shadows.start(db, "notes", 2, "operator")
        shadows.report(db, run.run_id, "gateway", dumps(results.as_json()))
    key = Pseudonyms("the key that the gateways have")
    refused = Action("upstream", "bank.pay", True, outcome="ok", output={"status": 402})
    log(
        url,
        call(1, operation="get_invoice", subjects=[key.of("ana")], subject_key_id=key.id),
        call(2, status=502, actions=[refused]),
        call(3, status=422, time=DAY),
        call(4, status=None, time=time.time() - 200),
        call(5, time=DAY + 3600),
    )
    tamper(url, "UPDATE skillc_log SET input = '{', call_count = 'x' WHERE call_id = 'call-005'")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    workspace = Workspace(folder := tmp_path_factory.mktemp("console"), None)
    fill_registry(url := f"sqlite:///{folder}/registry.db", folder)
    workspace.env |= {
        "SKILLC_DATABASE_URL": url,
        "SKILLC_SUBJECT_KEY": "another key than the gateways have",
        "SKILLC_CONSOLE_KEY": new_key(folder / "console").read_text(),
    }
    with workspace.serving("console", "--by", "ada") as server:
        server.registry = url
        yield server


@pytest.fixture
def visit(server, page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(re.search(r"Console: (\S+)", server.console.read_text())[1])
    return lambda path: page.goto(str(server.base_url.join(path)))


def test_an_incomplete_scan_is_not_green(page, visit):
    visit("/review/notes/2")
    expect(page.locator("#checks .spread .warn")).to_have_text("scan incomplete")


def test_the_live_version_is_shown_whole(page, visit):
    visit("/review/notes/1")
    expect(page.get_by_role("main")).not_to_contain_text("unchanged")
    expect(page.locator("#code")).to_contain_text("ANSWER = 42")


def test_a_shadow_example_says_what_differs_and_whose_value_is_which(page, visit):
    visit("/review/notes/2")
    page.get_by_text("masked examples").click()
    examples = page.get_by_role("region", name="Examples")
    expect(examples.get_by_text("value differs")).to_be_visible()
    for side in ("Live", "This version"):
        expect(examples.get_by_role("cell", name=f'{side}: "<string:3>"')).to_be_visible()


def test_an_approval_with_ones_own_key_needs_that_key_to_withdraw(server, page, visit):
    visit("/review/notes/2")
    page.get_by_role("link", name="Withdraw my approval").click()
    [(fingerprint,)] = sql(server.registry, "SELECT fingerprint FROM skillc_signatures")
    expect(page.get_by_role("alert")).to_contain_text(f"is signed with {fingerprint}")
    expect(page.get_by_role("alert")).to_contain_text("skillc approve notes 2 --withdraw --key")


def test_calls_are_found_by_each_filter(page, visit):
    def found():
        page.get_by_role("button", name="Search").click()
        expect(page.get_by_role("navigation", name="Filters").locator(".badge")).to_have_count(1)
        links = page.locator("tbody a").all()
        numbers = [int(link.get_attribute("href")[-3:]) for link in links]
        page.get_by_title("Remove this filter").click()
        expect(page.locator("tbody a")).to_have_count(5)
        return numbers

    visit("/calls")
    for label, text, numbers in [
        ("Call id", "call-002", [2]),
        ("Operation", "getInvoice", [1]),
        ("Operation", "get_invoice", [1]),
        ("Until", "2020-01-31", [3]),
    ]:
        page.get_by_label(label).fill(text)
        assert found() == numbers, label
    page.get_by_label("Only failures").check()
    assert found() == [2, 4, 3]


def test_a_subject_search_keeps_its_text_and_names_a_wrong_key(page, visit):
    visit("/calls")
    page.get_by_label("Subject").fill("ana")
    page.get_by_label("Since").fill("yesterday")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Since takes a time")
    page.get_by_label("Since").fill("")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("SKILLC_SUBJECT_KEY")
    expect(page.get_by_text("No call matches")).to_have_count(0)


def test_a_call_shows_an_upstreams_refusal_and_its_own_damage(page, visit):
    visit("/calls/call-002")
    expect(page.get_by_text("bank.pay: answered 402 Payment Required")).to_be_in_viewport()
    visit("/calls")
    page.get_by_role("row").filter(has_text="damaged").get_by_role("link").click()
    expect(page.get_by_role("alert")).to_contain_text("call_count, input")
