"""What the console's pages show and change."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillc.console import audit
from skillc.console.review import diff_lines
from skillc.registry.location import opened
from skillc.registry.releases import versions
from skillc.runtime.audit.records import Action
from support.console import Html, call, console, log
from support.projects import eventually
from support.registries import active, small_bundle, sql, stock, tamper

pytestmark = pytest.mark.slow


MARKUP = "<script>alert(1)</script>\"'><img src=x>"
CHANGES = ("approve", "reject", "withdraw", "shadow", "stop-shadow", "activate")
SECTIONS = ("/", "/review", "/calls", "/audit", "/api")


def listed(page):
    return [int(href[-3:]) for href in page.all("a", "href") if href.startswith("/calls/call-")]


def test_without_a_registry_each_section_says_what_to_do(tmp_path):
    with console(f"sqlite:///{tmp_path}/none.db") as client:
        for path in SECTIONS:
            assert "skillc release ID" in client.page(path).text
    assert list(tmp_path.iterdir()) == []


def test_text_from_specs_code_and_logs_stays_text(url):
    with opened(url) as db:
        bundle = small_bundle(4, code=f"# {MARKUP} \u202e\n", **{"<b>.py": b"\xff"})
        versions.store(db, bundle, MARKUP)
        versions.approve(db, bundle, MARKUP, MARKUP)
    action = Action("query", MARKUP, True, input=MARKUP, outcome=MARKUP)
    log(url, call(1, user_id=MARKUP, operation=MARKUP, input={MARKUP: 1}, actions=[action]))
    with console(url) as client:
        paths = (
            "/review",
            "/review/notes/4",
            "/skills/notes",
            "/calls",
            "/calls/call-001",
            "/audit",
        )
        for page in map(client.page, paths):
            assert MARKUP in page.text
            assert not {"script", "b"} & {tag for tag, _ in page.tags}
            assert page.all("img", "src") == ["/static/icon.svg"]
        assert f"+# {MARKUP} \\u202e" in client.page("/review/notes/4").text


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/skills/note", 404, "notes"),
        ("/review/notes/9", 404, "it has 1, 2, 3"),
        ("/review/notes/²", 400, "whole number"),
        ("/review/notes/99999999999999999999", 400, "whole number"),
        ("/?period=1y", 400, "1h, 24h, 7d"),
        ("/calls?status=teapot", 400, "Status takes a code"),
        ("/calls?since=yesterday", 400, "Since takes a time"),
        ("/calls?user=%00&before=none", 200, "No call matches"),
        ("/calls/none", 404, "no call with this id"),
        ("/api/notes?operation=none", 404, "no operation none"),
        *((f"/skills/notes/{name}?version=9", 404, "no notes version 9") for name in CHANGES),
        ("/skills/note/disable", 404, "no skill 'note'"),
        ("/skills/notes/withdraw?version=1", 404, "has no approval by ada"),
        ("/skills/notes/activate", 400, "names no version"),
        ("/skills/notes/activate?version=3", 404, "not approved"),
        ("/skills/notes/rollback", 404, "o other version"),
        ("/audit/report?since=1d&until=2d", 400, "must lie before"),
    ],
)
def test_a_wrong_address_gets_a_reason(url, path, status, words):
    with console(url) as client:
        assert words in client.page(path, status).text


def test_versions_wait_until_a_later_one_has_been_active(url):
    with console(url) as client:
        client.submit("/skills/notes/activate?version=1")
        assert client.page("/").text.count("would replace version 1") == 2
        client.submit("/skills/notes/activate?version=2")
        client.submit("/skills/notes/rollback")
        text = client.page("/").text
    assert "notes version 3" in text
    assert "notes version 2" not in text


def test_a_switch_is_refused_if_it_is_not_the_one_that_was_confirmed(url):
    with console(url) as client:
        stale = client.page("/skills/notes/activate?version=1")
        client.submit("/skills/notes/activate?version=2")
        assert client.submit("/skills/notes/activate", stale).status == 409
        client.submit("/skills/notes/activate?version=1")
        form = client.page("/skills/notes/rollback")
        assert "back to version 2?" in form.text
        first, second = (client.submit("/skills/notes/rollback", form, note="why") for _ in "12")
        other = client.submit("/skills/notes/rollback", form, note="a second opinion")
        assert (first.url, other.status, active(url)) == (second.url, 409, [2])
        assert other.link("draft=")
        assert "No version is live" in client.submit("/skills/notes/disable").text
    notes = sql(url, "SELECT DISTINCT actor, note FROM skillc_history WHERE note IS NOT NULL")
    assert notes == [("ada", "rollback: why")]


def test_an_approval_is_for_the_shown_bundle_and_not_by_the_releaser(url):
    def approvers():
        return sql(url, "SELECT approved_by FROM skillc_approvals WHERE version = 3")

    with console(url) as client:
        approve = client.page("/review/notes/3").link("/approve")
        assert client.submit(approve, digest="0" * 64).status == 409
        form = client.page(approve)
    with console(url, user="Releaser") as client:
        assert client.page("/review/notes/3").link("/approve") is None
        refused = client.submit(approve, form, csrf=client.page("/calls").fields["csrf"])
        assert (refused.status, "someone else" in refused.text, approvers()) == (409, True, [])
    with console(url) as client:
        withdraw = client.submit(approve).link("/withdraw")
        assert approvers() == [("ada",)]
        client.submit(withdraw)
    assert approvers() == []


def test_a_shadow_run_is_started_and_stopped(url):
    start = "/skills/notes/shadow?version=3"
    with console(url) as client:
        client.submit("/skills/notes/activate?version=1")
        for wrong in ({"percent": "half"}, {"percent": "nan"}, {"span": "soon"}):
            assert client.submit(start, **wrong).status == 400
        review = client.submit(start, percent="2.5")
        assert "Against version 1, on 2.5% of calls. Started by ada; running" in review.text
        assert "Started by ada; ended" in client.submit(review.link("/stop-shadow")).text


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_calls_are_counted_searched_and_paged(url, database, request):
    if database == "postgres":
        stock(url := request.getfixturevalue("postgres_url"))
    moment, trace = time.time() - 100, "ab" * 16
    log(
        url,
        *(call(number, time=moment) for number in range(60)),
        call(60, status=422, user_id="bo", duration_ms=72.0),
        call(61, status=503, trace_id=trace),
        call(62, read_only=True),
        call(63, status=None, duration_ms=None),
        call(64, time=moment - 7200),
        call(65, skill_id="other"),
    )
    with console(url) as client:
        figures = "Calls63 Refused (4xx)1 Failed (5xx)1 Unfinished1 Median10.0 ms"
        assert figures in client.page("/skills/notes?period=1h").text
        assert "Calls64 " in client.page("/").text
        log(url, call(66, user_id="late", status=201))
        assert "Calls65 " in client.page("/").text
        first = client.page("/calls?status=200&skill=notes&until=1s")
        second = client.page(first.link("before="))
        assert listed(first) + listed(second) == [62, *range(59, -1, -1), 64]
        assert second.link("before=") is None
        for fields, found in [
            ({"user": " bo "}, 60),
            ({"status": "5xx"}, 61),
            ({"trace": f"00-{trace}-{'1' * 16}-01"}, 61),
            ({"staging": "on"}, 62),
            ({"status": "unfinished"}, 63),
            ({"until": "1h"}, 64),
            ({"skill": "other"}, 65),
        ]:
            assert listed(client.submit("/calls", **fields)) == [found]


@pytest.mark.parametrize(
    "damage",
    [
        "actions = '[1]'",
        """actions = '[{"kind": "query", "name": "q", "writes": true, "start_ms": "x"}]'""",
        "actions = '{}', part = 'start', duration_us = 'x'",
        "actions = '[1]', part = 'start'",
        "status = 'x'",
        "call_count = 1.5",
        "user_id = x'ff'",
        "error = CAST(x'ff' AS text)",
    ],
)
def test_a_damaged_record_is_marked_and_fails_no_page(url, damage):
    log(url, call(1, read_only=True), call(2, read_only=True))
    tamper(url, f"UPDATE skillc_log SET {damage} WHERE call_id = 'call-001'")
    with console(url) as client:
        for path in ("/calls", "/calls?since=1d", "/calls/call-001", "/review/notes/1"):
            assert "damaged" in client.page(path).text


@pytest.mark.parametrize(("start", "drawn"), [(5.0, "50.0"), (None, "10.0")])
def test_the_timeline_is_to_scale(url, start, drawn):
    first = Action("query", "q", False, duration_ms=1.0, start_ms=0.0)
    log(url, call(1, actions=[first, Action("query", "q", True, duration_ms=4.0, start_ms=start)]))
    with console(url) as client:
        page = client.page("/calls/call-001")
    assert (page.all("rect", "x"), page.all("rect", "width")) == (["0.0", drawn], ["10.0", "40.0"])


def test_diff_lines_have_the_files_numbers():
    diff = ["@@ -7,2 +9,3 @@", " same", "--old", "++new", "+@@ -1 +1 @@", "@@ -30 +33,0 @@", "-x"]
    numbers = [(line.old, line.new) for line in diff_lines(diff) if line.tone != "info"]
    assert numbers == [(7, 9), (8, None), (None, 10), (None, 11), (30, None)]


def test_verification_and_the_report_name_an_edited_record(url):
    def verified():
        client.submit("/audit/verify", client.page("/audit"))
        return eventually(lambda: "Running" not in (text := client.page("/audit").text) and text)

    log(url, call(1), call(2))
    with console(url) as client:
        assert "no problems in 2 records" in verified()
        tamper(url, "UPDATE skillc_log SET status = 404 WHERE call_id = 'call-002'")
        assert "call-002" in verified()
        download = client.get("/audit/report")
        assert download.headers["content-disposition"].startswith("attachment")
        assert "call-002" in Html(download).text
        assert client.get("/audit/report?format=json").json()["verification"]["problems"] == 1


def test_a_second_click_on_download_gets_the_same_report(url, monkeypatch):
    runs, verify = [], audit.verify

    def slow_verify(*arguments):
        runs.append(time.sleep(1))
        return verify(*arguments)

    monkeypatch.setattr(audit, "verify", slow_verify)
    with console(url) as client, ThreadPoolExecutor() as pool:
        first, second = pool.map(client.get, ["/audit/report"] * 2)
        assert (second.status_code, second.text, len(runs)) == (200, first.text, 1)
        client.get("/audit/report")
        assert len(runs) == 2
