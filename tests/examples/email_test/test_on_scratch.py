"""What the real Mailpit cannot be made to do on cue, with a scripted one."""

import pytest

from skillc.testing import Reply, SkillClient, UpstreamTimeout, fuzz
from support.email_runs import HOST, LINK, SUBJECT

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client():
    with SkillClient("email_test") as client:
        yield client


@pytest.fixture
def run(client):
    client.upstreams["mailpit"].reset()
    new = {"event": "signup", "expected_subject": SUBJECT, "link_host": HOST}
    return client.post("/runs", json=new).json()


def summary(run, name, subject=SUBJECT):
    recipients = {"To": [{"Address": run["recipient"]}], "Cc": None, "Bcc": None}
    return {"ID": name, "Created": run["started_at"], "Subject": subject, "Size": 1, **recipients}


def page(messages, total):
    return Reply(200, {"messages_count": total, "messages": messages})


def source(run):
    return Reply(200, f"X-Run-Id: {run['run_id']}\n\n{LINK}".encode())


def observe(client, run):
    return client.post(f"/runs/{run['run_id']}/observations").json()


def test_a_deletion_between_two_pages_skips_no_message(client, run):
    box = [summary(run, f"news{n}", "News") for n in range(100)] + [summary(run, "right")]

    def search(arguments):
        start, limit = arguments.query["start"], arguments.query["limit"]
        if start and len(box) == 101:
            del box[0]
        return page(box[start : start + limit], len(box))

    client.upstreams["mailpit"].answer("search", search)
    client.upstreams["mailpit"].answer("get_source", source(run))
    seen = observe(client, run)
    assert (seen["status"], seen["message_id"]) == ("found", "right")


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        (UpstreamTimeout("slow"), "provider_timeout"),
        (Reply(500), "provider_timeout"),
        (Reply(404), "pending_delivery"),
    ],
)
def test_a_message_that_cannot_be_read_is_not_called_wrong_and_hides_nothing(
    client, run, failure, reason
):
    mailpit = client.upstreams["mailpit"]
    unreadable, right = summary(run, "unreadable"), summary(run, "right")
    mailpit.answer("search", page([unreadable], 1), page([unreadable, right], 2))
    mailpit.answer("get_source", failure, failure, source(run))
    assert observe(client, run)["reason"] == reason
    assert observe(client, run)["message_id"] == "right"


@pytest.mark.parametrize("answer", [Reply(401), Reply(200, {"items": []})])
def test_a_refusal_or_a_changed_api_is_not_an_empty_mailbox(client, run, answer):
    client.upstreams["mailpit"].answer("search", answer)
    assert observe(client, run)["reason"] == "provider_timeout"


def test_the_seeded_run_has_a_link(client, run):
    link = client.get("/runs/5eed0000-0000-4000-8000-000000000001/link")
    assert link.json()["url"] == f"https://{HOST}/verify?token=abc"


def test_fuzzing_is_clean():
    fuzz("email_test", seed=1, examples=5)
