"""Which mail counts as found: through the sandboxed gateway, on SQLite, against real Mailpit."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from email import message_from_bytes
from email.utils import format_datetime

import pytest

from support.email_runs import HOST, LINK, SUBJECT, TOKEN, email_lab
from support.projects import eventually

pytestmark = pytest.mark.slow


CHECKS = (
    *("recipient_matches", "correlation_matches", "received_in_time"),
    *("subject_matches", "link_matches"),
)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with email_lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


def verdict(observation):
    """The status, followed by the checks that failed."""
    return [observation["status"], *(name for name in CHECKS if not observation[name])]


def outlive(run):
    expires_at = datetime.fromisoformat(run.contract["expires_at"])
    eventually(lambda: datetime.now(UTC) > expires_at)


def test_the_answer_has_one_shape_from_pending_to_found(lab):
    run = lab.run()
    pending = run.observe()
    run.send(Subject="Welcome")
    invalid = run.observe()
    run.send()
    found = run.observe()
    assert [
        (each["status"], each["reason"], each["attempts_left"]) for each in (pending, invalid)
    ] == [
        ("pending", "pending_delivery", 9),
        ("invalid", "invalid_message", 8),
    ]
    assert pending.keys() == invalid.keys() == found.keys()
    assert (verdict(found), found["reason"]) == (["found"], None)
    listed = lab.mailpit.search(run.recipient)[0]
    assert found["message_id"] == listed["ID"]
    assert datetime.fromisoformat(found["received_at"]) == datetime.fromisoformat(listed["Created"])
    assert [link["url"] for link in found["links"]] == [f"https://{HOST}/verify?[redacted]"]


def test_old_mail_is_invalid_whatever_its_date_says(lab):
    run = lab.run()
    run.send(Date=datetime.now(UTC))
    lab.mailpit.backdate(run.recipient, 600_000)
    assert verdict(run.observe()) == ["invalid", "received_in_time"]


def test_late_mail_is_expired_whatever_its_date_says(lab):
    run = lab.run(ttl_seconds=1)
    outlive(run)
    run.send(Date=datetime.fromisoformat(run.contract["started_at"]))
    seen = run.observe()
    assert verdict(seen) == ["expired", "received_in_time"]
    assert (seen["ended_by"], seen["reason"]) == ("time_ran_out", "invalid_message")


@pytest.mark.parametrize(
    ("edge", "earlier", "status"),
    [
        ("started_at", 1, "expired"),
        ("started_at", 0, "found"),
        ("expires_at", 1, "found"),
        ("expires_at", 0, "expired"),
    ],
)
def test_the_window_is_exact_to_the_millisecond_also_when_observed_later(
    lab, edge, earlier, status
):
    run = lab.run(ttl_seconds=1)
    run.send()
    received = datetime.fromisoformat(lab.mailpit.search(run.recipient)[0]["Created"])
    gap = received - datetime.fromisoformat(run.contract[edge])
    lab.mailpit.backdate(run.recipient, round(gap.total_seconds() * 1000) + earlier)
    outlive(run)
    assert (run.read()["status"], run.read()["attempts_left"]) == ("expired", 1)
    assert run.observe()["status"] == run.read()["status"] == status


@pytest.mark.parametrize("year", [2001, 2099])
def test_a_forged_date_does_not_spoil_timely_mail(lab, year):
    run = lab.run()
    run.send(Date=datetime(year, 1, 1, tzinfo=UTC))
    assert verdict(run.observe()) == ["found"]


def test_the_sender_has_no_say_where_mailpit_lists_message_dates(lab):
    with lab.mailpit.started_with("--use-message-dates"):
        honest, wrong_clock, late = lab.run(), lab.run(), lab.run(ttl_seconds=2)
        honest.send(Date=datetime.now(UTC))
        wrong_clock.send(Date=datetime(2001, 1, 1, tzinfo=UTC))
        wrong_clock.send(Date=datetime.now(UTC), body="A newer mail without the link.")
        assert lab.mailpit.search(wrong_clock.recipient)[-1]["Created"].startswith("200")
        for run in (honest, wrong_clock):
            seen = run.observe()
            assert verdict(seen) == ["found"]
            assert seen["received_at"][:19] >= run.contract["started_at"][:19]
        in_time = datetime.fromisoformat(late.contract["started_at"]) + timedelta(seconds=1)
        eventually(lambda: datetime.now(UTC) > in_time + timedelta(seconds=2))
        late.send(Date=in_time, Received=f"by mail (Mailpit); {format_datetime(in_time)}")
        assert verdict(late.observe()) == ["expired", "received_in_time"]


def test_mail_for_an_address_that_contains_ours_is_neither_read_nor_removed(lab):
    run = lab.run()
    ours, other = run.recipient, "other@shop.example"
    for address in (f"x{ours}", f"{ours}.evil.example", f'"{ours}" <{other}>'):
        run.send(To=address)
    run.send(To=other, From=ours)
    seen = run.observe()
    assert (verdict(seen), seen["message_id"]) == (["pending", *CHECKS], None)
    assert run.retire()["cleanup"] == "done"
    assert len(lab.mailpit.search(ours)) == 4


def test_the_recipient_may_be_in_capitals_or_only_on_the_envelope(lab):
    shouted, hidden = lab.run(), lab.run()
    shouted.send(To=shouted.recipient.upper())
    lab.mailpit.send(hidden.mail(To="list@shop.example"), envelope=[hidden.recipient])
    assert verdict(shouted.observe()) == verdict(hidden.observe()) == ["found"]


@pytest.mark.parametrize(
    ("header", "text", "is_found"),
    [
        (None, "Reference: {id}.", True),
        (None, "https://shop.example/?next=%2F%3Frun%3D{id}", True),
        (None, "Sent to {recipient}", False),
        ("{other}", "", False),
        (None, "{other}", False),
        ("{id}0", "x{id} {id}0 {id}-2 a_{id}", False),
    ],
)
def test_the_run_id_must_stand_whole(lab, header, text, is_found):
    run = lab.run()
    names = {"id": run.id, "recipient": run.recipient, "other": lab.run().id}
    run.send(f"{LINK}\n{text.format(**names)}", X_Run_Id=header and header.format(**names))
    assert verdict(run.observe()) == (["found"] if is_found else ["invalid", "correlation_matches"])


@pytest.mark.parametrize(
    "start",
    [
        "https://shop.example/verify",
        f"https://{HOST}.evil.example/verify",
        f"https://evil-{HOST}/verify",
        f"https://{TOKEN}.{HOST}/verify",
        f"https://{HOST}@evil.example/verify",
        f"https://user:{TOKEN}@{HOST}/verify",
        f"https://evil.example\\@{HOST}/verify",
        f"https://{HOST}:8443/verify",
        f"http://{HOST}:443/verify",
        f"https://{HOST}./verify",
        "https://st\N{CYRILLIC SMALL LETTER A}ging.shop.example/verify",
        f"https://evil.example/?to=https://{HOST}/verify",
        f"ftp://evil.example/?https://{HOST}/verify",
        f"https://{HOST}/verify-later",
        f"https://{HOST}/reset/verify",
        f"https://{HOST}//verify",
        f"https://{HOST}/verify/../reset",
        f"https://{HOST}/verify/%2E%2e/reset",
        f"https://{HOST}/verify/..%2freset",
        f"https://{HOST}/verify/x\\..\\..\\reset",
    ],
)
def test_a_link_to_another_host_or_purpose_is_invalid(lab, start):
    run = lab.run()
    run.send(f"{start}?token={TOKEN}")
    assert verdict(run.observe()) == ["invalid", "link_matches"]


@pytest.mark.parametrize(
    ("host", "url", "shown"),
    [
        (HOST, f"HTTPS://{HOST.upper()}:443/verify#{TOKEN}", "/verify#[redacted]"),
        (HOST, f"https://{HOST}/verify/{TOKEN}/now?{TOKEN}", "/verify/[redacted]?[redacted]"),
        ("localhost:8200", f"https://localhost:8200/verify/({TOKEN})", "/verify/[redacted]"),
        ("[::1]:8200", f"https://[::1]:8200/verify?{TOKEN}", "/verify?[redacted]"),
        ("xn--strae-oqa.example", "https://straße.example/verify", "/verify"),
    ],
)
def test_a_right_link_is_redacted_for_the_agent_and_whole_for_the_orchestrator(
    lab, host, url, shown
):
    run = lab.run(link_host=host)
    run.send(f"Help: https://help.example/{TOKEN}\nPlease confirm (here:{url}.)")
    assert [link["url"] for link in run.observe()["links"]] == [
        f"https://{host}{shown}",
        "https://[redacted]/[redacted]",
    ]
    assert run.link().json() == {"url": url, "alternatives": []}


def test_without_a_prefix_any_link_to_the_host_will_do(lab):
    run = lab.run(link_path_prefix=None)
    run.send(f"https://{HOST}/ https://{HOST}/{TOKEN}")
    assert verdict(run.observe()) == ["found"]
    assert run.link().json() == {
        "url": f"https://{HOST}/{TOKEN}",
        "alternatives": [f"https://{HOST}/"],
    }


@pytest.mark.parametrize("cte", ["quoted-printable", "base64"])
def test_encoded_html_only_mail_with_an_encoded_subject(lab, cte):
    subject = "Bestätigen Sie Ihre E-Mail-Adresse für den Zugang zu unserem schönen Geschäft ✉"
    run = lab.run(expected_subject=subject)
    button = f'<a title="{"ü" * 20}" href=" {LINK}&amp;a=1&region=eu">Los</a>'
    run.send(f"<p>{button}<small>{run.id}</small>", "html", cte, Subject=subject, X_Run_Id=None)
    assert verdict(run.observe()) == ["found"]
    assert run.link().json()["url"] == f"{LINK}&a=1&region=eu"
    assert run.contract["expected_subject"] == subject


@pytest.mark.parametrize(
    "markup",
    [
        f'<a href="https://shop.example/verify"><b>{LINK}</b></a>',
        f'<a href="https://shop.example/verify" href="{LINK}">Confirm</a>',
        f'<!-- <a href="{LINK}">Confirm</a> --><img src="{LINK}"><style>{LINK}</style>',
    ],
)
def test_only_where_html_leads_counts(lab, markup):
    run = lab.run()
    run.send(markup, "html")
    assert verdict(run.observe()) == ["invalid", "link_matches"]


def test_an_attachment_is_not_the_body_and_a_large_one_is_no_obstacle(lab):
    run = lab.run()
    attached, large = run.mail("See the file."), run.mail()
    attached.add_attachment(LINK, filename="link.txt")
    lab.mailpit.send(attached)
    assert verdict(run.observe()) == ["invalid", "link_matches"]
    large.add_attachment(bytes(7_000_000), "application", "pdf", filename="terms.pdf")
    lab.mailpit.send(large)
    assert verdict(run.observe(wait=30)) == ["found"]


@pytest.mark.parametrize(
    ("expected", "shown", "wrong"),
    [
        ("Your code is {code}.", "Your code is {code}.", f"Re: Your code is {TOKEN}."),
        ("Your code is {code}", "Your code is {code}", f"Your code is not {TOKEN}."),
        (f"Your code is {TOKEN}.", "Your code is [redacted].", "Your code is 123456."),
    ],
)
def test_a_code_in_the_subject_or_the_prefix_is_compared_and_not_kept(lab, expected, shown, wrong):
    run = lab.run(expected_subject=expected, link_path_prefix=f"/verify/{TOKEN}/")
    assert run.contract["expected_subject"] == shown
    run.send(f"https://{HOST}/verify/other", Subject=wrong)
    assert verdict(run.observe()) == ["invalid", "subject_matches", "link_matches"]
    run.send(f"https://{HOST}/verify/{TOKEN}", Subject=f"Your code is {TOKEN}.")
    assert verdict(run.observe()) == ["found"]
    assert TOKEN not in lab.everything_kept()


def test_a_placeholder_may_be_part_of_a_word(lab):
    run = lab.run(expected_subject="G-{code} is your code")
    run.send(Subject="G- is your code")
    run.send(Subject="H-123 is your code")
    assert verdict(run.observe()) == ["invalid", "subject_matches"]
    run.send(Subject="G-12-a/b=  is your code")
    assert verdict(run.observe()) == ["found"]


def test_broken_mail_hides_nothing(lab):
    run = lab.run()
    run.send()
    head = f"From: a@shop.example\nTo: {run.recipient}\nSubject: {SUBJECT}\nContent-Type: "
    rests = [
        "text/html\n\n<![what]><a href><a href='http://[:/'>",
        "text/plain; charset=unheard-of\nContent-Transfer-Encoding: base64\n\n!!a",
        "text/plain; charset=idna\n\nhttps://",
        "multipart/mixed; boundary=b\n\nno parts",
    ]
    lab.mailpit.send(*(message_from_bytes((head + rest).encode()) for rest in rests))
    seen = run.observe()
    assert (verdict(seen), seen["messages_seen"]) == (["found"], 5)


def test_pages_of_wrong_mail_hide_nothing_while_more_arrives(lab):
    run, bystander = lab.run(), lab.run()
    bystander.send()
    run.send()
    lab.mailpit.send(*[run.mail(Subject="News")] * 105, run.mail(X_Run_Id=bystander.id))
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(lab.mailpit.send, *[run.mail(To=f"x{run.recipient}")] * 100)
        seen = run.observe()
        sending.result()
    assert (verdict(seen), seen["messages_seen"]) == (["found"], 107)
    eventually(lambda: run.retire()["cleanup"] == "done")
    assert len(lab.mailpit.search(run.recipient)) == 100
    assert verdict(bystander.observe()) == ["found"]


def test_a_wait_outlasts_wrong_mail_in_one_attempt(lab):
    run = lab.run()
    run.send(Subject="Welcome")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(run.observe, 30)
        time.sleep(0.5)
        run.send()
        assert (waiting.result()["status"], waiting.result()["attempt"]) == ("found", 1)


def test_a_wait_ends_with_its_time_or_the_runs(lab):
    assert lab.run().observe(wait=1)["status"] == "pending"
    seen = lab.run(ttl_seconds=1).observe(wait=30)
    assert (seen["ended_by"], seen["reason"]) == ("time_ran_out", "pending_delivery")


def test_a_stopped_provider_is_never_no_mail(lab):
    run, brief, found = lab.run(), lab.run(max_attempts=1), lab.run()
    run.send()
    found.send()
    found.observe()
    with lab.mailpit.stopped():
        failed, ended = run.observe(), brief.observe()
        assert found.link().status_code == 502
        retired = found.retire()
        assert found.link().status_code == 410
    assert (failed["status"], failed["reason"]) == ("pending", "provider_timeout")
    assert (ended["status"], ended["reason"]) == ("expired", "provider_timeout")
    assert (retired["status"], retired["cleanup"]) == ("found", "incomplete")
    assert run.observe()["status"] == "found"
    assert [each["reason"] for each in run.read()["observations"]] == ["provider_timeout", None]
    assert found.retire()["cleanup"] == "done"


def test_a_frozen_provider_is_a_timeout(lab):
    run = lab.run()
    lab.mailpit.process.send_signal(signal.SIGSTOP)
    try:
        assert run.observe()["reason"] == "provider_timeout"
    finally:
        lab.mailpit.process.send_signal(signal.SIGCONT)
