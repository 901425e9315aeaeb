"""Rate limits, idempotency keys, claims and trace context, without a gateway."""

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from skillc.compiler.spec.load import load_spec
from skillc.core.contract.reader import follow
from skillc.registry.log import open_log
from skillc.runtime.caller import ANONYMOUS
from skillc.runtime.tracing.context import traced_by_headers
from skillc.testing import SkillClient
from support.payments import spec, write_payments
from support.projects import Workspace
from support.skills import Always, generated

ONCE = {"Idempotency-Key": "k"}
TRACE = f"{'a' * 32}-{'b' * 16}-01"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("project"))
    write_payments(workspace)
    workspace.skill = generated(workspace, "payments")
    return workspace


@pytest.fixture(scope="module")
def running(project):
    with SkillClient("payments", root=project.root, user="ada", claims={"level": [1]}) as client:
        client.first_caller = [client.post("/whoami").json() for _ in range(2)]
        yield client


@pytest.fixture
def client(running, request):
    running.act_as(request.node.name)
    running.upstreams["bank"].calls.clear()
    return running


def outcome(answer):
    return answer.status_code, answer.json()["code"]


def test_a_test_client_has_a_user_claims_and_scopes(client):
    caller = {"user": "ada", "claims": {"level": [1]}, "scopes": ["payments", "payments:audit"]}
    assert client.first_caller == [caller, caller]
    client.act_as("bo", ["payments"], claims={"tenant": "acme"})
    seen = client.post("/whoami").json()
    assert seen == {"user": "bo", "claims": {"tenant": "acme"}, "scopes": ["payments"]}


def test_serve_takes_claims(project):
    with project.serving("serve", "--claim", "tenant=acme") as served:
        seen = [served.post("/skills/payments/whoami").json()["claims"] for _ in range(2)]
    assert seen == [{"tenant": "acme"}] * 2


@pytest.mark.parametrize(("failure", "status"), [("early", 500), ("busy", 503)])
def test_a_failure_before_any_write_frees_the_key(client, failure, status):
    assert client.post("/pay", json={"fail": failure}, headers=ONCE).status_code == status
    assert client.post("/pay", json={}, headers=ONCE).status_code == 200


def test_a_failure_after_a_write_is_not_run_again(client):
    first, again = (client.post("/pay", json={"fail": "late"}, headers=ONCE) for _ in range(2))
    assert (outcome(first), outcome(again)) == ((500, "handler_failed"), (409, "outcome_unknown"))
    assert first.headers["x-call-id"] in again.json()["detail"]
    assert len(client.upstreams["bank"].calls) == 1


@pytest.mark.parametrize(("failure", "wrote"), [("early", False), ("late", True)])
def test_an_error_says_whether_a_retry_could_repeat_a_write(client, failure, wrote):
    detail = client.post("/pay", json={"fail": failure}).json()["detail"]
    assert ("may have changed something" in detail) is wrote


def test_a_503_after_a_write_does_not_invite_a_retry(client):
    answer = client.post("/pay", json={"fail": "down"})
    assert outcome(answer) == (503, "unavailable")
    assert "retry-after" not in answer.headers


def test_an_invalid_key_is_refused_and_counts_against_the_limit(client):
    answers = [
        client.post("/refund", json={}, headers={"Idempotency-Key": "k" * n}) for n in (0, 256, 1)
    ]
    assert list(map(outcome, answers)) == [(422, "validation_failed")] * 2 + [(429, "rate_limited")]


@pytest.mark.parametrize(
    ("first", "second"),
    [(1, "1"), (1, True), (None, []), ([], {}), (["object"], {}), (2**53, 2**53 + 1), (0.1, 0.11)],
)
def test_similar_bodies_are_different_requests(client, first, second):
    assert client.post("/pay", json={"value": first}, headers=ONCE).status_code == 200
    again = client.post("/pay", json={"value": second}, headers=ONCE)
    assert outcome(again) == (422, "idempotency_key_reused")


def test_an_upload_is_the_same_request_with_another_boundary(client):
    first, again, other = (
        client.post("/upload", files={"file": ("a.bin", content)}, headers=ONCE)
        for content in (b"\0one", b"\0one", b"\0two")
    )
    assert first.request.headers["content-type"] != again.request.headers["content-type"]
    assert first.content == again.content == b"%PDF\n\xff" + first.headers["x-call-id"].encode()
    assert again.headers["content-type"] == "application/pdf"
    assert outcome(other) == (422, "idempotency_key_reused")


async def test_routers_share_their_log_s_database_and_assume_unseen_writes(project, tmp_path):
    logs = [open_log(f"sqlite:///{tmp_path}/log.db") for _ in range(2)]
    outcomes = []
    for log in logs:
        app, handlers = FastAPI(), Always(lambda request: 1 / 0)
        identity = ("ada", "payments", {"tenant": "acme"})
        create = project.skill.routes.create_router
        app.include_router(create(handlers, identify=lambda _, found=identity: found, log=log))
        outcomes.append(outcome(TestClient(app).post("/pay", json={}, headers=ONCE)))
        await log.aclose()
    assert outcomes == [(500, "handler_failed"), (409, "outcome_unknown")]


def test_the_contract_has_the_new_statuses_and_headers(project):
    document = load_spec(project.project, "payments", validate=False).contract.document
    pay, whoami = (document["paths"][path]["post"] for path in ("/pay", "/whoami"))
    assert [(p["name"], p["in"]) for p in pay["parameters"]] == [("Idempotency-Key", "header")]
    assert "parameters" not in whoami
    assert "409" not in whoami["responses"]
    for response in (pay["responses"]["409"], pay["responses"]["503"], whoami["responses"]["429"]):
        assert "Retry-After" in follow(document, response, "")[0]["headers"]


@pytest.mark.parametrize(("value", "is_on"), [(True, True), ("true", False), ({"a": 1}, False)])
def test_a_declared_key_header_is_used_as_it_is(workspace, value, is_on):
    write_payments(workspace)
    own = {"name": "idempotency-key", "in": "header", "required": True, "schema": {}}
    workspace.spec("payments", spec(parameters=[own], **{"x-idempotent": value}))
    pay = load_spec(workspace.project, "payments", validate=False).contract.operations["pay"]
    assert [parameter.required for parameter in pay.parameters] == [True]
    assert pay.idempotency_key is (pay.parameters[0] if is_on else None)


@pytest.mark.parametrize(
    ("lines", "is_valid"),
    [
        ([f"00-{TRACE}"], True),
        ([f"01-{TRACE}-more"], True),
        ([f"00-{TRACE}-more"], False),
        ([f"ff-{TRACE}"], False),
        ([f"00-{TRACE.upper()}"], False),
        ([f"00-{TRACE.replace('a', '0')}"], False),
        ([f"00-{TRACE.replace('b', '0')}"], False),
        ([f"00-{TRACE}"] * 2, False),
        (["\xff"], False),
    ],
)
def test_only_a_valid_traceparent_is_kept(lines, is_valid):
    caller = traced_by_headers(ANONYMOUS, [(b"traceparent", line.encode()) for line in lines])
    assert caller.traceparent == (f"00-{TRACE}" if is_valid else None)
