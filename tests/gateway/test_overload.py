"""Admission, the queue for workers, the counting of refusals, and slow clients."""

import asyncio
import math
import socket
import sys
import time
from collections import Counter
from contextlib import ExitStack, aclosing, suppress
from types import SimpleNamespace

import pytest
import uvicorn
from starlette.requests import Request
from starlette.responses import Response

from skillc.core.wire.problems import Problem
from skillc.gateway import refusals, slow_clients
from skillc.gateway.admission import Admission
from skillc.gateway.refusals import RefusalCountingLog
from skillc.gateway.sandbox.growth import Activity, GrowthPolicy
from skillc.gateway.sandbox.waiting import FairQueue
from skillc.gateway.slow_clients import LimitedConnection, close_slow_connections, holding_a_slot
from skillc.gateway.versions import VersionHost
from skillc.registry import verify
from skillc.registry.location import opened
from skillc.registry.log import open_log
from skillc.runtime.caller import Caller
from skillc.runtime.pipeline.service import refuse
from support.gateways import Site, bearer, write_skill
from support.projects import eventually
from support.registries import sql

pytestmark = pytest.mark.slow


NO_ROOM = "CREATE TRIGGER no_room BEFORE INSERT ON skillc_log BEGIN SELECT RAISE(ABORT, '!'); END"


def flood(admission, *owners):
    """The owners take slots in turn until none gets one. Returns how many each has."""
    taken = Counter()
    for _ in range(admission.size):
        for owner in owners:
            if admission.admits(*owner):
                admission.take(*owner)
                taken[owner] += 1
    return taken


@pytest.mark.parametrize("size", [4, 16, 256])
def test_a_flooding_caller_gets_most_slots_and_leaves_some(size):
    admission = Admission(size)
    assert admission.is_calm
    assert 0.7 * size < flood(admission, ("a", "ada")).total() < size
    assert admission.admits("b", "bob")
    assert admission.admits("a", "bob")
    assert not admission.is_calm


def test_neither_many_users_nor_many_skills_take_every_slot():
    by_users, by_skills = Admission(256), Admission(256)
    flood(by_users, *(("a", f"user{n}") for n in range(1000)))
    flood(by_skills, *((f"skill{n}", "ada") for n in range(1000)))
    assert flood(by_users, ("b", "bob")).total() > 16
    assert flood(by_skills, ("skill0", "bob")).total() > 16


def test_a_later_flood_gains_an_equal_share_as_calls_end():
    admission, first, second = Admission(256), ("a", "ada"), ("b", "bob")
    held = flood(admission, first)
    for _ in range(200):
        admission.release(*first)
        held += flood(admission, first, second)
        held[first] -= 1
    assert abs(held[first] - held[second]) <= 2


def join(queue, *owners, deadline=math.inf):
    return [queue.join(owner, deadline) for owner in owners]


async def test_a_full_queue_makes_room_for_a_quiet_user_who_then_goes_first():
    queue = FairQueue(2)
    join(queue, "ada", "ada")
    assert queue.hand_over("worker")
    assert queue.hand_over("worker")
    first, second, third = join(queue, "ada", "ada", "ada")
    assert third.exception().code == "unavailable"
    [quiet] = join(queue, "bob")
    assert second.exception().code == "unavailable"
    [nested] = join(queue, None)
    for ending, waiter in (("ada", nested), (None, quiet), ("bob", first)):
        assert not waiter.done()
        queue.end(ending)
        assert queue.hand_over("worker")
        assert waiter.result() == "worker"
    assert queue.waiting == 0


async def test_the_last_workers_are_for_users_who_have_none():
    queue = FairQueue(16)
    join(queue, *["ada"] * 20)
    assert sum(queue.hand_over("worker") for _ in range(16)) == 14
    [late] = join(queue, "eve", deadline=5)
    [quiet] = join(queue, "bob")
    queue.refuse_due(5)
    assert late.exception().code == "unavailable"
    assert queue.hand_over("worker")
    assert quiet.done()


@pytest.mark.parametrize(
    ("tick", "computing", "newcomers", "wanted"),
    [
        pytest.param(Activity(0.01, 0, 0), 0, 0, 200 * 8, id="all wait for an upstream"),
        pytest.param(Activity(0.01, 0.002, 5), 0, 0, 200, id="slow calls, an idle gateway"),
        pytest.param(Activity(0.01, 0.009, 1), 0, 0, 193, id="slow calls beside a flood"),
        pytest.param(Activity(0.01, 0.009, 10), 0, 0, 0, id="the gateway is the limit"),
        pytest.param(Activity(0.01, 0, 1), 10_000, 1, 0, id="the cores are the limit"),
        pytest.param(Activity(0.009, 0, 0), 10_000, 0, 1, id="all spin"),
        pytest.param(Activity(0.002, 0, 0), 10_000, 1, 75, id="all spin, and another user waits"),
    ],
)
def test_the_pool_grows_only_where_that_helps(tick, computing, newcomers, wanted):
    policy = GrowthPolicy(Activity(0, 0, 0))
    totals = (Activity(*(n * change for change in tick)) for n in range(1, 201))
    assert (
        sum(policy.workers_wanted(now, 8, newcomers, lambda: computing) for now in totals) == wanted
    )


@pytest.mark.parametrize(
    ("skill_id", "status", "expected"), [("busy", 200, 30), ("busy", None, 2), ("gone", 200, 0)]
)
def test_a_call_that_holds_a_worker_waits_only_for_calls_that_have_one(skill_id, status, expected):
    host = SimpleNamespace(
        serving={"busy": SimpleNamespace(calls=30)},
        fork_server=SimpleNamespace(options=SimpleNamespace(workers=2)),
    )
    record = SimpleNamespace(skill_id=skill_id, status=status)
    assert VersionHost.count_running(host, record) == expected


@pytest.fixture
async def logged(tmp_path):
    url = f"sqlite:///{tmp_path}/registry.db"
    async with (
        aclosing(open_log(url, seconds=60)) as log,
        aclosing(RefusalCountingLog(log)) as counting,
    ):
        yield counting, url


async def test_a_flood_of_refusals_shares_records_that_account_for_each(logged, monkeypatch):
    monkeypatch.setattr(refusals, "_MAX_HOLD_SECONDS", 0.01)
    log, url = logged
    sent = [("ada", "unavailable"), ("bob", "unavailable"), ("ada", "rate_limited")] * 1000
    sent += [("eve", "forbidden"), *[("ada", "validation_failed")] * 5]
    answers = await asyncio.gather(
        *(refuse(log, Problem(code), Caller(user, ())) for user, code in sent)
    )
    told = Counter(
        (answer.call_id, user, answer.problem.status)
        for answer, (user, _) in zip(answers, sent, strict=True)
    )
    rows = sql(url, "SELECT call_id, user_id, status, call_count FROM skillc_calls")
    assert {row[:3]: row[3] for row in rows} == told
    assert len(rows) < 500
    assert [row[3] for row in rows if row[2] == 422] == [1] * 5
    with opened(url) as db:
        assert not verify.verify(db, None, None).problems


async def test_a_failing_log_is_noticed_and_recovers_without_a_call(logged, monkeypatch):
    monkeypatch.setattr(refusals, "_RETRY_SECONDS", 0.01)
    log, url = logged
    await refuse(log, Problem("not_found"))
    sql(url, NO_ROOM)
    for _ in range(3):
        assert (await refuse(log, Problem("not_found"))).problem.status == 503
        assert log.is_failing
    sql(url, "DROP TRIGGER no_room")
    counts = "SELECT status, sum(call_count) FROM skillc_calls GROUP BY status"
    await until(lambda: not log.is_failing and sql(url, counts) == [(404, 1), (503, 3)])


async def until(check):
    async with asyncio.timeout(60):
        while not check():
            await asyncio.sleep(0.005)


@pytest.fixture
async def server():
    """`/read` reads its body, `/large` answers 16 MB, and `sweep` looks from a later time."""
    admission, writers = Admission(1), []

    async def app(scope, receive, send):
        content = b"x" * 2**24 if scope["path"] == "/large" else b"ok"
        try:
            if scope["path"] == "/read":
                await Request(scope, receive).body()
        except Problem as problem:
            content = problem.code.encode()
        await Response(content)(scope, receive, send)

    async def connect(data):
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        writers.append(writer)
        writer.write(data)
        await until(lambda: len(connections) == len(writers))
        return reader, writer

    async def sweep(seconds):
        """Returns how many connections stay open."""
        close_slow_connections(connections, time.monotonic() + seconds)
        await asyncio.sleep(0)
        return len(connections)

    held = holding_a_slot(app, admission, "skill", "ada")
    config = uvicorn.Config(
        held, http=LimitedConnection, lifespan="off", log_config=None, timeout_keep_alive=75
    )
    running = uvicorn.Server(config)
    connections = running.server_state.connections
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(running._serve([listener]))
        yield SimpleNamespace(
            connect=connect,
            sweep=sweep,
            connections=connections,
            is_full=lambda: not admission.admits("other", "bob"),
        )
        for writer in writers:
            writer.transport.abort()
        running.should_exit = True
        await serving


async def test_slow_headers_are_closed_and_an_idle_connection_is_kept(server):
    await server.connect(b"")
    _, trickling = await server.connect(b"GET / HTTP/1.1\r\nHost:")
    reader, _ = await server.connect(b"GET / HTTP/1.1\r\n\r\n")
    await reader.readuntil(b"ok")
    assert await server.sweep(0) == 3
    trickling.write(b" more")
    await until(lambda: max(connection.header_bytes for connection in server.connections) > 21)
    assert await server.sweep(9) == 3
    assert await server.sweep(11) == 1
    assert [await server.sweep(70), await server.sweep(76)] == [1, 0]


async def test_the_rest_of_an_answered_body_cannot_trickle_for_ever(server):
    reader, writer = await server.connect(b"POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\n")
    await reader.readuntil(b"ok")
    writer.write(b"1")
    await until(lambda: not any(one._idle_deadline for one in server.connections))
    assert [await server.sweep(0), await server.sweep(11)] == [1, 0]


async def test_unfinished_headers_share_one_allowance_of_memory(server, monkeypatch):
    monkeypatch.setattr(slow_clients, "_MAX_ALL_HEADER_BYTES", 2500)
    for size in (1000, 1000, 1000, 10):
        await server.connect(b"GET /".ljust(size, b"x"))
    await until(lambda: sum(connection.header_bytes for connection in server.connections) == 3010)
    assert await server.sweep(0) == 3


async def test_a_reply_holds_its_slot_until_it_is_read_or_timed_out(server):
    reader, writer = await server.connect(b"GET /large HTTP/1.1\r\n\r\n")
    await reader.readuntil(b"\r\n\r\n")
    assert server.is_full()
    assert await reader.readexactly(2**24) == b"x" * 2**24
    await until(lambda: not server.is_full())

    writer.write(b"GET /large HTTP/1.1\r\n\r\n")
    await until(server.is_full)
    assert await server.sweep(0) == 1
    for minutes in range(1, 1000):  # The kernel's buffers take some more at first.
        if not await server.sweep(60 * minutes):
            break
    assert not server.connections
    await until(lambda: not server.is_full())


async def test_a_stalled_body_holds_its_slot_until_it_is_timed_out(server, monkeypatch):
    head = b"POST /read HTTP/1.1\r\nContent-Length: 2\r\n\r\n1"
    reader, writer = await server.connect(head)
    await until(server.is_full)
    monkeypatch.setattr(slow_clients, "BODY_SECONDS", 0.01)
    writer.write(b"2" + head)
    assert b"ok" in await reader.readuntil(b"malformed_request")
    assert not server.is_full()


async def test_endless_pipelining_is_cut_off(server):
    reader, writer = await server.connect(b"")
    writer.write(b"GET / HTTP/1.1\r\n\r\n" * 1000)
    with suppress(ConnectionError):
        assert (await reader.read()).count(b"ok") < 1000


@pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux")
def test_a_gateway_serves_others_beside_slow_clients_and_reports_a_failing_log(workspace):
    site = Site(workspace)
    for skill in ("busy", "quiet"):
        write_skill(workspace, skill, "async def run(request, ctx): return 'x' * request.body")
        site.deploy(skill)
    flooding, other = site.key("busy", user="ada"), site.key("busy", "quiet", user="bob")
    head = (
        f"POST /skills/busy/run HTTP/1.1\r\nAuthorization: Bearer {flooding}\r\n"
        "Content-Type: application/json\r\nContent-Length: 8\r\nExpect: 100-continue\r\n\r\n"
    )
    with site.gateway(other, "--max-calls", "4") as client:

        def status(skill, key=other):
            return client.post(f"/skills/{skill}/run", json=1, headers=bearer(key)).status_code

        for body in ("1", "12000000"):  # The first never ends, and nobody reads the second's reply.
            with ExitStack() as stack:
                for _ in range(6):
                    slow = stack.enter_context(
                        socket.create_connection(("127.0.0.1", client.base_url.port), 60)
                    )
                    slow.sendall((head + body).encode())
                    slow.recv(1)  # Now it has a slot or a refusal.
                assert status("busy", flooding) == 503
                assert (status("quiet"), status("busy")) == (200, 200)
            eventually(lambda: 'running{skill="busy"} 0' in client.get("/metrics").text)
            eventually(lambda: status("busy", flooding) == 200)

        sql(site.url, NO_ROOM)
        assert (status("quiet"), client.get("/readyz").status_code) == (503, 503)
        sql(site.url, "DROP TRIGGER no_room")
        eventually(lambda: client.get("/readyz").status_code == 200)
