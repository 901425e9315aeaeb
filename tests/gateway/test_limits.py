"""Rate limits, safe retries and traces, on two gateways that share a PostgreSQL."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from secrets import token_hex
from types import SimpleNamespace

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from skillc.gateway.mcp.client import GatewayClient
from skillc.gateway.mcp.messages import RawCall
from skillc.gateway.mcp.server import Relay
from skillc.runtime.caller import ANONYMOUS
from skillc.runtime.tracing.context import traced
from support.gateways import bearer, supabase_site
from support.payments import MCP_HEADERS, tool_call, write_payments
from support.projects import Workspace, eventually
from support.registries import sql

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def outside():
    """The upstream `bank`, and an OTLP receiver."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if is_export := self.path == "/v1/traces":
                server.exports.append(ExportTraceServiceRequest.FromString(body))
            else:
                server.transfers.append(self.headers.get("traceparent"))
            self.send_response(200 if is_export else 204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.transfers, server.exports = [], []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def pair(tmp_path_factory, postgres, outside):
    """Only the second gateway exports spans."""
    site = supabase_site(Workspace(tmp_path_factory.mktemp("project")), postgres)
    write_payments(site.workspace)
    site.deploy("payments")
    site.env["SKILL_PAYMENTS__BANK__URL"] = outside.url
    with site.gateway() as first:
        site.env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": outside.url, "OTEL_BSP_SCHEDULE_DELAY": "100"}
        with site.gateway() as second:
            yield SimpleNamespace(site=site, gateways=(first, second))


class User:
    def __init__(self, pair, *scopes, name=None):
        self.name, self.gateways = name or token_hex(4), pair.gateways
        self.key = pair.site.key("payments", *scopes, user=self.name)

    def post(self, name, body=None, *, once=None, on=0, area="skills/payments", **headers):
        headers |= bearer(self.key) | ({"Idempotency-Key": once} if once else {})
        return self.gateways[on % 2].post(f"/{area}/{name}", json=body, headers=headers)

    def call_tool(self, name, arguments, *, on=0, **meta):
        headers = MCP_HEADERS | bearer(self.key)
        answer = self.gateways[on].post(
            "/mcp", headers=headers, **tool_call(name, arguments, **meta)
        )
        return answer.json()["result"]


@pytest.fixture
def user(pair, outside):
    outside.transfers.clear()
    return User(pair, "skillc:review")


def outcome(answer):
    return answer.status_code, answer.json()["code"]


def test_a_limit_is_exact_across_gateways_and_mcp(pair, user):
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda n: user.post("quote", on=n), range(16)))
    assert sorted(answer.status_code for answer in answers) == [200] * 5 + [429] * 11
    refused = User(pair, name=user.name).post("quote")
    assert outcome(refused) == (429, "rate_limited")
    assert 3400 < int(refused.headers["retry-after"]) <= 3600
    assert pair.site.record(refused)["status"] == 429
    result = user.call_tool("quote", {})
    assert result["isError"]
    assert "5/hour. Try again in 3" in json.loads(result["content"][0]["text"])["detail"]

    assert user.post("whoami").status_code == 200
    assert user.post("quote", area="staging/payments/1").status_code == 200
    assert User(pair).post("quote").status_code == 200


def test_a_key_has_its_own_limit_and_claims(pair, user):
    flags = ("--scope", "payments", "--rate-limit", "2/day", "--claim", "tenant=a=b")
    limited = User(pair, name=user.name)
    limited.key = pair.site.workspace.run("keys", "create", user.name, *flags).stdout.strip()
    first = limited.post("whoami")
    assert first.json() == {"user": user.name, "claims": {"tenant": "a=b"}, "scopes": ["payments"]}
    assert pair.site.record(first)["key_id"] == limited.key.split("_")[1]
    paid = limited.post("pay", {}, once="k", on=1)
    assert outcome(limited.post("whoami")) == (429, "rate_limited")
    assert user.post("pay", {}, once="k").json()["run"] != paid.json()["run"]


def test_a_repeated_call_gets_the_first_answer_anywhere(pair, user, outside):
    order = {"name": "Ada Lovelace", "amount": 1}
    first = user.post("pay", order, once="order-4711")
    again = user.post("pay", {"amount": 1.0, "name": "Ada Lovelace"}, once="order-4711", on=1)
    assert (again.status_code, again.content) == (200, first.content)
    assert again.headers["receipt"] == first.headers["x-call-id"] != again.headers["x-call-id"]
    assert pair.site.record(again)["replay_of"] == first.headers["x-call-id"]
    result = user.call_tool("pay", {"body": order, "Idempotency-Key": "order-4711"})
    assert result["structuredContent"]["result"] == first.json()
    for name, body in (("pay", order | {"amount": 2}), ("refund", order)):
        assert outcome(user.post(name, body, once="order-4711")) == (422, "idempotency_key_reused")
    assert len(outside.transfers) == 1

    stored = repr(sql(pair.site.url, "SELECT * FROM skillc_idempotency"))
    stored += repr(sql(pair.site.url, "SELECT * FROM skillc_calls"))
    assert "Lovelace" not in stored
    assert "order-4711" not in stored
    assert User(pair).post("pay", order, once="order-4711").json()["run"] != first.json()["run"]
    user.post("pay", order)
    assert len(outside.transfers) == 3


def test_simultaneous_calls_write_once(user, outside):
    with ThreadPoolExecutor(8) as pool:
        answers = list(
            pool.map(lambda n: user.post("pay", {"sleep": 0.5}, once="k", on=n), range(8))
        )
    assert len({answer.content for answer in answers if answer.status_code == 200}) == 1
    assert {outcome(a) for a in answers if a.status_code != 200} <= {(409, "call_in_progress")}
    assert len(outside.transfers) == 1


def test_neither_a_repeat_nor_staging_uses_up_anything(user, outside):
    assert user.post("refund", {}, once="a", area="staging/payments/1").status_code == 200
    statuses = [
        user.post("refund", {}, once=key, on=n).status_code for n, key in enumerate("aaabcac")
    ]
    assert statuses == [200, 200, 200, 200, 429, 200, 429]
    assert len(outside.transfers) == 2


def test_a_call_whose_gateway_died_after_a_write_is_never_run_again(pair, user, outside):
    def call_and_lose_the_answer():
        with suppress(httpx.TransportError):
            headers = {"Idempotency-Key": "k"}
            doomed.post("/skills/payments/pay", json={"sleep": 50}, headers=headers)

    with pair.site.gateway(user.key) as doomed, ThreadPoolExecutor(1) as pool:
        pool.submit(call_and_lose_the_answer)
        eventually(lambda: outside.transfers)
        doomed.process.kill()
    waiting = user.post("pay", {"sleep": 50}, once="k")
    assert (*outcome(waiting), waiting.headers["retry-after"]) == (409, "call_in_progress", "1")
    sql(pair.site.url, "UPDATE skillc_idempotency SET running_until = now() - interval '1 s'")
    unknown = user.post("pay", {"sleep": 50}, once="k", on=1)
    [(call_id,)] = sql(pair.site.url, "SELECT call_id FROM skillc_calls WHERE status IS NULL")
    assert outcome(unknown) == (409, "outcome_unknown")
    assert call_id in unknown.json()["detail"]
    assert len(outside.transfers) == 1


def test_a_call_does_not_run_if_its_key_or_limit_cannot_be_stored(pair, user, outside):
    tables = ("skillc_idempotency", "skillc_rate_limits")
    try:
        for table in tables:
            sql(pair.site.url, f"ALTER TABLE {table} RENAME TO {table}_away")
        assert outcome(user.post("pay", {}, once="k")) == (503, "unavailable")
        assert outcome(user.post("quote")) == (503, "unavailable")
        assert user.post("whoami").status_code == 200
    finally:
        for table in tables:
            sql(pair.site.url, f"ALTER TABLE {table}_away RENAME TO {table}")
    assert not outside.transfers
    assert user.post("pay", {}, once="k").status_code == 200


def test_a_trace_is_logged_and_passed_on(pair, user, outside):
    trace = token_hex(16)
    parents = [f"00-{trace}-{token_hex(8)}-01" for _ in range(3)]
    user.post("pay", {}, traceparent=parents[0])
    user.post("pay", {})
    user.call_tool("pay", {"body": {}}, traceparent=parents[1])
    pair.gateways[0].post("/skills/payments/pay", headers={"traceparent": parents[2]})
    assert outside.transfers == [parents[0], None, parents[1]]
    lines = pair.site.workspace.run("logs", "--trace", trace.upper(), "--format", "json").stdout
    records = list(map(json.loads, lines.splitlines()))
    assert [record["traceparent"] for record in records] == parents
    assert [record["status"] for record in records] == [200, 200, 401]


async def test_the_stdio_relay_passes_the_trace_on(pair, user, outside):
    parent = f"00-{token_hex(16)}-{token_hex(8)}-01"
    message = RawCall(json.dumps(tool_call("pay", {"body": {}})["json"]))
    with closing(GatewayClient(str(pair.gateways[0].base_url), user.key)) as client:
        await Relay(client).call(traced(ANONYMOUS, parent), "payments__pay", message)
    assert outside.transfers == [parent]


def test_spans_arrive_and_hold_no_more_than_the_log(pair, user, outside):
    def spans():
        scopes = (s for e in outside.exports for r in e.resource_spans for s in r.scope_spans)
        found = (span for scope in scopes for span in scope.spans)
        return {span.name: span for span in found if span.trace_id.hex() == trace}

    trace, parent = token_hex(16), token_hex(8)
    order = {"name": "Ada Lovelace", "fail": "late"}
    result = user.call_tool("pay", {"body": order}, on=1, traceparent=f"00-{trace}-{parent}-01")
    eventually(lambda: "payments.pay" in spans())
    assert spans().keys() == {"payments.pay", "upstream bank.transfer"}
    call, effect = spans()["payments.pay"], spans()["upstream bank.transfer"]
    assert (call.parent_span_id.hex(), effect.parent_span_id) == (parent, call.span_id)
    assert call.start_time_unix_nano < effect.start_time_unix_nano < effect.end_time_unix_nano
    assert effect.end_time_unix_nano < call.end_time_unix_nano
    assert outside.transfers == [f"00-{trace}-{effect.span_id.hex()}-01"]
    texts = {item.key: item.value.string_value for item in call.attributes}
    assert texts["skillc.call_id"] == result["_meta"]["skillc/call_id"]
    assert (texts["error.type"], call.status.code) == ("handler_failed", 2)
    assert "Lovelace" not in str(outside.exports)

    trace = pair.site.record(user.post("whoami", on=1))["trace_id"]
    assert not eventually(spans)["payments.whoami"].parent_span_id
