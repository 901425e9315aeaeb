"""The life of a run, and the example: through the sandboxed gateway, on PostgreSQL."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

from support.email_runs import HOST, LINK, RUNS, SUBJECT, TOKEN, email_lab
from support.gateways import bearer
from support.projects import REPOSITORY, eventually, free_port

pytestmark = pytest.mark.slow


EXAMPLE = REPOSITORY / "examples/email_test"


@pytest.fixture(scope="module")
def lab(tmp_path_factory, postgres):
    with email_lab(tmp_path_factory.mktemp("lab"), postgres) as lab:
        yield lab


@contextmanager
def signup_app(smtp_port):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, EXAMPLE / "signup_app.py", f"--port={port}"]

    def is_up():
        assert process.poll() is None
        try:
            return httpx.get(f"{url}/accounts/nobody", trust_env=False).status_code == 404
        except httpx.TransportError:
            return False

    with subprocess.Popen([*command, f"--smtp-port={smtp_port}"]) as process:
        try:
            eventually(is_up)
            yield url
        finally:
            process.terminate()


def orchestrate(lab, app, *flags):
    command = [sys.executable, EXAMPLE / "orchestrator.py", f"--skillc={lab.client.base_url}"]
    return subprocess.run(
        [*command, f"--app={app}", *flags],
        env={"SKILLC_TOKEN": lab.orchestrator_key},
        capture_output=True,
        text=True,
        check=False,
    )


def at_once(count, work):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda _: work(), range(count)))


def age(lab, *runs):
    for run in runs:
        past = "'2020-01-01T00:00:00Z'"
        lab.sql(f"UPDATE email_runs SET keep_until = {past} WHERE run_id = '{run.id}'")
        lab.sql(f"UPDATE email_mailboxes SET sweep_at = {past} WHERE recipient = '{run.recipient}'")


def test_twenty_parallel_sign_ups_each_verify_their_own_account(lab):
    with signup_app(lab.mailpit.smtp_port) as app:
        done = orchestrate(lab, app, "--runs=20")
    assert done.returncode == 0, done.stdout + done.stderr
    runs = [lab.ask("GET", f"{RUNS}/{line.split()[0]}") for line in done.stdout.splitlines()]
    found = [run["observations"][-1] for run in runs]
    assert len({each["message_id"] for each in found}) == 20
    assert {(each["status"], each["messages_seen"]) for each in found} == {("found", 1)}
    assert {(run["decisions"][-1]["decision"], run["cleanup"]) for run in runs} == {
        ("continue", "done")
    }
    assert not any(lab.mailpit.search(run["contract"]["recipient"]) for run in runs)
    assert "token=" not in lab.everything_kept() + done.stdout


def test_the_orchestrator_records_why_it_stopped(lab):
    with signup_app(lab.mailpit.smtp_port) as app, lab.mailpit.stopped():
        done = orchestrate(lab, app)
    assert done.returncode == 1
    assert "signing up answered 503" in done.stdout
    [receipt] = lab.ask("GET", f"{RUNS}/{done.stdout.split()[0]}")["decisions"]
    assert (receipt["decision"], receipt["basis"]) == ("fail", "application_error")


def test_the_history_tells_what_was_seen_and_decided(lab):
    run = lab.run()
    assert run.decide("continue", 409)["code"] == "no_evidence"
    run.send(X_Run_Id=None)
    first, waited = run.observe(), run.decide("wait")
    assert run.decide("continue", 409)["code"] == "no_evidence"
    assert run.link().status_code == 409
    run.send()
    second, continued = run.observe(), run.decide("continue")
    assert (waited["attempt"], waited["reason"]) == (1, "invalid_message")
    assert (continued["status"], continued["message_id"]) == ("found", second["message_id"])
    history = run.read()
    assert history["contract"] == run.contract
    assert history["observations"] == [first, second]
    assert history["decisions"] == [waited, continued]


def test_concurrent_observations_use_each_attempt_once(lab):
    run = lab.run(max_attempts=4)
    seen = sorted((each["attempt"], each["status"]) for each in at_once(8, run.observe))
    assert seen == [(1, "pending"), (2, "pending"), (3, "pending"), *[(4, "expired")] * 5]
    run.send()
    assert run.observe()["ended_by"] == "attempts_ran_out"
    assert len(run.read()["observations"]) == 4
    run.decide("continue", 409)


def test_found_stays_found(lab):
    run = lab.run()
    run.send()
    first, *others = at_once(6, run.observe)
    assert (first["status"], first["attempt"], others) == ("found", 1, [first] * 5)
    run.send(f"{LINK}newer")
    assert run.link().json()["url"] == LINK
    lab.mailpit.api.request("DELETE", "/messages", json={"IDs": [first["message_id"]]})
    assert run.link().status_code == 410
    assert run.retire()["status"] == "found"
    assert run.observe() == first


def test_receipts_are_limited(lab):
    run = lab.run()
    lab.sql(f"UPDATE email_runs SET decisions = 199 WHERE run_id = '{run.id}'")
    assert run.decide("wait")["number"] == 200
    assert run.decide("wait", 409)["code"] == "too_many_decisions"


def test_retiring_takes_only_the_runs_mail_and_ends_it(lab):
    empty, run, bystander = lab.run(), lab.run(), lab.run()
    bystander.send()
    lab.mailpit.send(*[run.mail()] * 5)
    assert empty.retire()["cleanup"] == "done"
    assert {each["cleanup"] for each in at_once(4, run.retire)} == {"done"}
    assert lab.mailpit.search(run.recipient) == []
    run.send()
    assert (run.observe()["status"], run.observe()["ended_by"]) == ("expired", "retired")
    assert bystander.observe()["status"] == "found"


def test_runs_are_private_and_the_link_has_its_own_scope(lab):
    run = lab.run()
    run.send()
    run.observe()
    stranger = bearer(lab.site.key("email_test", "email_test:link", user="stranger"))
    for method, tail, body in [
        ("GET", "", None),
        ("DELETE", "", None),
        ("GET", "/link", None),
        ("POST", "/observations", None),
        ("POST", "/decisions", {"decision": "fail"}),
    ]:
        answer = lab.client.request(method, run.path + tail, json=body, headers=stranger)
        assert (answer.status_code, answer.json()["code"]) == (404, "run_not_found")
    lab.ask("GET", f"{run.path}/link", expect=403)
    link = run.link()
    assert (link.json()["url"], link.headers["cache-control"]) == (LINK, "no-store")
    record = lab.site.record(link)
    assert "mailpit.get_source" in [action["name"] for action in record["actions"]]
    assert TOKEN not in str(record)
    assert HOST not in str(record)


def test_the_agent_can_pass_neither_a_query_nor_free_text(lab):
    run = lab.run()
    lab.ask("POST", f"{run.path}/observations", {"query": "is:unread"}, 422)
    run.decide("fail", 422, basis=LINK)


def test_each_new_run_sweeps_a_few_old_ones(lab):
    old, young = [lab.run() for _ in range(7)], lab.run()
    for run in (*old, young):
        run.send()
        run.observe()
        run.decide("continue")
    age(lab, *old)
    old[0].read(404)
    for left in (2, 0):
        lab.run()
        kept = str(lab.sql("SELECT contract FROM email_runs"))
        assert sum(run.recipient in kept for run in old) == left
        assert sum(len(lab.mailpit.search(run.recipient)) for run in old) == left
    for table in ("email_observations", "email_receipts"):
        ids = {run_id for (run_id,) in lab.sql(f"SELECT run_id FROM {table}")}
        assert ids & {run.id for run in (*old, young)} == {young.id}


def test_evidence_goes_on_time_and_its_mail_when_the_provider_is_back(lab):
    run = lab.run()
    run.send()
    age(lab, run)
    with lab.mailpit.stopped():
        lab.run()
    assert lab.sql(f"SELECT 1 FROM email_runs WHERE run_id = '{run.id}'") == []
    assert len(lab.mailpit.search(run.recipient)) == 1
    age(lab, run)
    lab.run()
    assert lab.mailpit.search(run.recipient) == []


def test_staging_reads_real_mail_and_changes_nothing(lab):
    run = lab.run()
    run.send()
    reviewer = bearer(lab.site.key("email_test", "skillc:review"))
    before = run.read()

    def staged(method, path, body=None):
        url = f"/staging/email_test/1/runs{path}"
        return lab.client.request(method, url, json=body, headers=reviewer).json()

    new = {"event": "signup", "expected_subject": SUBJECT, "link_host": HOST}
    lab.ask("GET", f"{RUNS}/{staged('POST', '', new)['run_id']}", expect=404)
    assert staged("POST", f"/{run.id}/observations")["status"] == "found"
    assert staged("POST", f"/{run.id}/decisions", {"decision": "wait"})["decision"] == "wait"
    assert staged("DELETE", f"/{run.id}")["ended_by"] == "retired"
    assert run.read() == before
    assert len(lab.mailpit.search(run.recipient)) == 1
