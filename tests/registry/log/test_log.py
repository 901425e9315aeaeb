import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from decimal import Decimal

import pytest

from skillc.effects.database.runtime.scratch_postgres import ScratchPostgres
from skillc.registry.client import RegistryClient
from skillc.registry.connection import RegistryUnavailable
from skillc.registry.location import connect, opened
from skillc.registry.log import calls, open_log
from skillc.runtime.audit.records import Action, CallRecord
from skillc.runtime.db import is_postgres
from support.projects import eventually
from support.registries import plain_connection, relay, sql

pytestmark = pytest.mark.slow


def record(call_id, **facts):
    return CallRecord(call_id, time.time(), **facts)


def stored(url, **wanted):
    with opened(url) as db:
        return list(calls.read(db, calls.Filter(**wanted)))


async def test_a_record_is_there_when_write_returns_and_replaces_its_earlier_self(url):
    log = open_log(url)
    action = Action("query", "add_note", writes=True, input={"text": "<string:3>"})
    call = CallRecord("a", 1_800_000_000.25, "agent", "notes", 2, "hash", "add", actions=[action])
    await log.write(call)
    assert [(r["status"], r["actions"][0]["outcome"]) for r in stored(url)] == [(None, "started")]

    action.outcome, call.status, call.duration_ms = "ok", 201, 1.5
    call.output = {"total": Decimal("12345678901234567890.01"), "count": 10**30, "paid": True}
    await log.write(call)
    [found] = stored(url)
    assert found["time"] == "2027-01-15T08:00:00.250Z"
    assert (found["status"], found["duration_ms"], found["output"]) == (201, 1.5, call.output)
    assert (found["actions"][0]["outcome"], found["read_only"]) == ("ok", False)
    await log.aclose()


async def test_a_running_calls_actions_may_end_in_any_order(url):
    log = open_log(url)
    call = record("a", actions=[Action("query", name, writes=True) for name in "xyz"])
    for index in (2, 0, 1):
        call.actions[index].outcome, call.actions[index].duration_ms = "ok", 1.0
        await log.write(call)
        assert stored(url)[0]["actions"] == list(map(asdict, call.actions))
    await log.aclose()


async def test_odd_text_fails_neither_its_own_record_nor_its_neighbours(url):
    log = open_log(url)
    text = "nul\0 half\ud800 \\u0000 \\\0 '%s?"
    odd = record("odd", user_id=text, skill_id="x" * 9000, version=10**12, input={text: text})
    await asyncio.gather(*map(log.write, [record("a"), odd, record("b"), record("a", status=200)]))
    found = {row["call_id"]: row for row in stored(url)}
    kept = "nul\ufffd half\ufffd \\u0000 \\\ufffd '%s?"
    assert (found["odd"]["user_id"], found["odd"]["input"]) == (kept, {kept: kept})
    assert (found["a"]["status"], len(found)) == (200, 3)
    await log.aclose()


async def test_records_that_wait_together_share_a_commit_and_are_read_in_pages(url):
    log = open_log(url, seconds=60)
    await asyncio.gather(*(log.write(CallRecord(f"{n:04}", n // 700)) for n in range(2500)))
    assert [row["call_id"] for row in stored(url)] == [f"{n:04}" for n in range(2500)]
    assert sql(url, "SELECT count(DISTINCT logged_at) FROM skillc_calls")[0][0] < 250
    with opened(url) as db:
        assert [r["call_id"] for r in calls.read(db, calls.Filter(), 2)] == ["2498", "2499"]
        assert calls.prune(db, calls.Filter()) == 2500
    await log.aclose()


async def test_prunes_at_once_delete_all_and_count_each_call_once(url, monkeypatch):
    monkeypatch.setattr(calls, "_PAGE_ROWS", 7)
    log = open_log(url, seconds=60)
    records = [
        CallRecord(f"{n:02}", n // 4, skill_id="ab"[n % 2], subjects=["kim", "lou"])
        for n in range(40)
    ]
    await asyncio.gather(*map(log.write, records))
    for call in records[5:]:
        call.status = 200
    records[-1].call_count = 3
    await asyncio.gather(*map(log.write, records[5:]))
    await log.aclose()

    def prune(skill_id):
        with opened(url) as db:
            count = calls.prune(db, calls.Filter(skill_id=skill_id))
        assert stored(url, skill_id=skill_id) == []
        return count

    with ThreadPoolExecutor() as pool:
        assert sum(pool.map(prune, ["b", None, None])) == 42
    assert sql(url, "SELECT count(*) FROM skillc_log") == [(0,)]


@pytest.mark.parametrize(
    ("running", "facts", "waits"),
    [
        (9, {"status": 200}, True),
        (9, {"actions": [Action("query", "add", writes=True)]}, True),
        (1, {"status": 200}, False),
        (9, {"actions": [Action("transaction", "begin", writes=False)]}, False),
        (9, {"actions": [Action("query", "add", writes=True)] * 5}, False),
    ],
)
async def test_a_commit_waits_for_other_calls_only_if_many_run_and_no_lock_is_held(
    url, monkeypatch, running, facts, waits
):
    log = open_log(url, seconds=60)
    await log.write(record("earlier", status=200))
    monkeypatch.setattr("skillc.registry.log.writer._GATHER_SECONDS", 600)
    log.count_running = lambda _: running
    writing = asyncio.create_task(log.write(record("first", **facts)))
    await asyncio.wait([writing], timeout=0.2 if waits else 30)
    assert writing.done() is not waits
    await asyncio.gather(writing, *(log.write(record(str(n), status=200)) for n in range(7)))
    assert len(stored(url)) == 9
    await log.aclose()


def test_one_log_serves_event_loops_in_turn_and_side_by_side(url):
    log = open_log(url, seconds=60)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: asyncio.run(log.write(record(str(n)))), range(20)))
    asyncio.run(log.aclose())
    asyncio.run(log.write(record("after closing")))
    asyncio.run(log.aclose())
    assert len(stored(url)) == 21


async def test_a_cancelled_call_does_not_cancel_its_neighbours(url):
    log = open_log(url)
    tasks = [asyncio.create_task(log.write(record(name))) for name in "ab"]
    await asyncio.sleep(0)
    tasks[0].cancel()
    await tasks[1]
    assert len(stored(url)) == 2
    await log.aclose()


async def test_a_locked_log_fails_the_write_for_good_and_then_recovers(url):
    connect(url).close()
    log = open_log(url, seconds=1)
    with plain_connection(url) as other:
        other.execute("BEGIN; LOCK skillc_log" if is_postgres(url) else "BEGIN IMMEDIATE")
        with pytest.raises(RegistryUnavailable):
            await log.write(record("refused"))
        await log.aclose()
    await log.write(record("later"))
    assert [row["call_id"] for row in stored(url)] == ["later"]
    await log.aclose()


async def test_a_server_that_stops_answering_fails_every_caller(postgres_url):
    connect(postgres_url).close()
    async with relay(postgres_url) as link:
        log, client = open_log(link.url, seconds=2), RegistryClient(link.url, seconds=2)
        for number, is_silent in enumerate((False, True, False)):
            link.is_silent = is_silent
            work = log.write(record(str(number))), client.active()
            results = await asyncio.gather(*work, return_exceptions=True)
            assert [isinstance(result, RegistryUnavailable) for result in results] == [
                is_silent
            ] * 2
        await log.aclose()
        await client.aclose()


async def test_an_idle_log_disconnects_and_connects_again(postgres_url, monkeypatch):
    monkeypatch.setattr("skillc.runtime.db.pool._IDLE_SECONDS", 0.05)
    connections = (
        "SELECT count(*) FROM pg_stat_activity "
        "WHERE application_name = 'skillc' AND datname = current_database()"
    )
    log = open_log(postgres_url, seconds=60)
    for name in "ab":
        await log.write(record(name))
        assert eventually(lambda: sql(postgres_url, connections) == [(0,)])
    assert len(stored(postgres_url)) == 2


async def test_the_first_write_and_poll_after_a_restart_succeed(postgres):
    with ScratchPostgres() as cluster:
        log, client = open_log(cluster.url(), seconds=60), RegistryClient(cluster.url(), seconds=60)
        for name in ("before", "after"):
            await log.write(record(name))
            assert await client.active() == {}
            cluster.stop()
            cluster.start()
        cluster.stop()
        for work in (log.write(record("down")), client.active()):
            with pytest.raises(RegistryUnavailable, match="cannot reach the registry") as raised:
                await work
            assert cluster.url().split(":")[2].partition("@")[0] not in str(raised.value)
        cluster.start()
        await log.write(record("back"))
        assert [row["call_id"] for row in stored(cluster.url())] == ["before", "after", "back"]
        await log.aclose()
        await client.aclose()


def test_sqlite_commits_are_durable_and_do_not_block_readers(tmp_path):
    with opened(f"sqlite:///{tmp_path}/new/registry.db") as db:
        assert (db.value("PRAGMA journal_mode"), db.value("PRAGMA synchronous")) == ("wal", 2)
