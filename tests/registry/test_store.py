"""Each store of rate limits and idempotency keys behaves the same."""

import asyncio
from contextlib import aclosing

import pytest

from skillc.core.contract.model import RateLimit
from skillc.registry.store import DatabaseStore
from skillc.runtime.audit.store import KeyUse
from skillc.runtime.pipeline.memory_store import MemoryStore
from support.projects import eventually
from support.registries import sql


@pytest.fixture(params=["memory", "sqlite", "postgres"])
async def stores(request, tmp_path):
    """Two servers' views of one store."""
    if request.param == "memory":
        yield [MemoryStore()] * 2
        return
    is_server = request.param == "postgres"
    url = request.getfixturevalue("empty_supabase") if is_server else f"sqlite:///{tmp_path}/r.db"
    async with aclosing(DatabaseStore(url, 30)) as one, aclosing(DatabaseStore(url, 30)) as two:
        yield one, two


class ShortLimit(RateLimit):
    seconds = 0.1


@pytest.mark.parametrize("calls", [1, 250])
async def test_racing_servers_admit_exactly_the_limit(stores, calls):
    limit = RateLimit(calls, "hour")
    waits = await asyncio.gather(*(stores[n % 2].take("a", limit) for n in range(400)))
    assert waits.count(0) == calls
    assert all(3500 < wait <= 3600.001 for wait in waits if wait)
    assert await stores[0].take("b", limit) == 0
    assert await stores[0].take("a", RateLimit(calls + 1, "hour")) == 0


async def test_each_call_counts_for_one_period_from_its_own_time(stores):
    (one, two), limit = stores, RateLimit(2, "hour")
    assert await one.take("a", ShortLimit(2, "hour")) == 0
    assert await two.take("a", limit) == 0
    await asyncio.sleep(ShortLimit.seconds + 0.01)
    assert await two.take("a", limit) == 0
    assert await one.take("a", limit) > 3500


async def test_a_key_is_taken_over_only_from_a_call_that_did_not_write(stores):
    one, two = stores
    frozen, second, third = (KeyUse("key", "request", name) for name in ("1", "2", "3"))
    assert await one.claim(frozen, -1) == frozen
    assert await two.claim(second, -1) == second
    assert not await one.mark_written(frozen)
    await one.finish(frozen, b"stale")
    await one.release(frozen)
    assert await two.mark_written(second)
    assert await one.claim(third, 60) == KeyUse("key", "request", "2", is_running=False)
    await two.finish(second, b"late")
    assert (await one.claim(third, 60)).answer == b"late"


async def test_the_holders_of_a_key_include_its_numbered_ones(stores):
    key = "ab" * 32
    for name, seconds in ((key, 60), (f"{key}10", 60), (f"{key}2", -1), (f"{key[:-1]}c", 60)):
        await stores[0].claim(KeyUse(name, "request", name), seconds)
    assert {use.call_id for use in await stores[1].holders(key)} == {key, f"{key}10"}


async def test_a_running_call_holds_its_key_until_it_releases_it(stores):
    uses = [KeyUse("key", "request", str(n)) for n in range(10)]
    holders = await asyncio.gather(*(stores[n % 2].claim(use, 60) for n, use in enumerate(uses)))
    assert holders == [holders[0]] * 10
    await stores[0].release(holders[0])
    assert (await stores[1].claim(KeyUse("key", "other", "next"), 60)).call_id == "next"


async def test_expired_rows_are_ignored_and_deleted(url):
    def left():
        tables = "skillc_idempotency UNION ALL SELECT bucket FROM skillc_rate_limits"
        return sql(url, f"SELECT key_hash FROM {tables}")

    async with aclosing(DatabaseStore(url, 30)) as store:
        for name in ("old", "reused", "fresh"):
            await store.finish(await store.claim(KeyUse(name, "request", "1"), 60), b"answer")
            await store.take(name, RateLimit(1, "day"))
        expire = "SET expires_at = '2020-01-01T00:00:00.000Z' WHERE"
        sql(url, f"UPDATE skillc_idempotency {expire} key_hash <> 'fresh'")
        sql(url, f"UPDATE skillc_rate_limits {expire} bucket <> 'fresh'")
        assert (await store.claim(KeyUse("reused", "other", "2"), 60)).call_id == "2"
    async with aclosing(DatabaseStore(url, 30)) as restarted, restarted.sweeping():
        await asyncio.sleep(0)
        eventually(lambda: sorted(left()) == [("fresh",), ("fresh",), ("reused",)], 20)
