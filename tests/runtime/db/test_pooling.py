"""Connections: behind a pooler, when idle, and when their server stops answering."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

import pytest

from skillc.compiler.spec.load import load_spec
from skillc.core.errors import SkillcError
from skillc.core.wire.messages import Arguments, Reply
from skillc.registry.log import open_log
from skillc.runtime.caller import Caller
from skillc.runtime.db import pool
from skillc.runtime.effects.resources import Resources
from skillc.runtime.pipeline.service import Service
from support.effects import write_skill
from support.pgbouncer import pgbouncer
from support.projects import Workspace, eventually
from support.registries import sql

SCHEMA = "CREATE TABLE counter (n BIGINT);"
SKILL_CONNECTIONS = (
    "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'skillc'"
)


@pytest.fixture(scope="module")
def contract(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("pooling"))
    queries = {"bump": {"sql": "UPDATE counter SET n = n + 1 WHERE n >= 0"}}
    done = {"204": {"description": "Done."}}
    post = {"operationId": "go", "x-idempotent": True, "x-timeout": 60, "responses": done}
    database = {"schema": "schema.sql", "queries": queries}
    write_skill(workspace, {"database": database}, {"schema.sql": SCHEMA}, {"/go": {"post": post}})
    return load_spec(workspace.project, "notes", validate=False).contract


@pytest.fixture
def url(postgres_url):
    sql(postgres_url, f"{SCHEMA} INSERT INTO counter VALUES (0)")
    return postgres_url


async def bump_twice(operation, call, arguments):
    await call.effects.invoke("transaction", "begin")
    for _ in range(2):
        await call.effects.invoke("query", "bump", {})
    await call.effects.invoke("transaction", "commit")
    return Reply(204)


@asynccontextmanager
async def service(contract, url, run=bump_twice, log=None, size=""):
    environ = {"SKILL_NOTES__DATABASE_URL": url, "SKILL_NOTES__DATABASE_POOL_SIZE": size}
    resources = Resources.configured(contract, environ, "unused")
    try:
        await resources.prepare()
        assert not resources.notices
        yield Service(contract, run, resources=resources, log=log)
    finally:
        await resources.aclose()
        if log:
            await log.aclose()


async def statuses(services, count):
    answers = await asyncio.gather(
        *(
            one.call(
                one.contract.operations["go"],
                Caller("ada", None),
                Arguments(headers={"Idempotency-Key": f"{id(one)}-{n}"} if n % 2 else {}),
            )
            for one in services
            for n in range(count)
        )
    )
    return [(answer.reply or answer.problem).status for answer in answers]


async def test_two_servers_and_their_logs_share_a_small_pooler(contract, url):
    with pgbouncer(url, pool_size=4) as pooled:
        async with AsyncExitStack() as stack:
            services = [
                await stack.enter_async_context(
                    service(contract, pooled, log=open_log(pooled, seconds=20))
                )
                for _ in range(2)
            ]
            assert await statuses(services, 12) == [204] * 24
            assert sql(url, f"SELECT state {SKILL_CONNECTIONS} AND state <> 'idle'") == []
    assert sql(url, "SELECT n FROM counter") == [(48,)]
    assert sql(url, "SELECT status, count(*) FROM skillc_calls GROUP BY 1") == [(204, 24)]


async def test_the_pool_has_the_set_size_and_closes_when_idle(contract, url, monkeypatch):
    monkeypatch.setattr(pool, "_POOL_IDLE_SECONDS", 0.5)
    counts = []

    async def run(*arguments):
        reply = await bump_twice(*arguments)
        counts.append(len(sql(url, f"SELECT 1 {SKILL_CONNECTIONS}")))
        return reply

    async with service(contract, url, run, size="3") as one:
        assert await statuses([one], 8) == [204] * 8
        assert max(counts) == 3
        await asyncio.to_thread(eventually, lambda: not sql(url, f"SELECT 1 {SKILL_CONNECTIONS}"))
        assert await statuses([one], 1) == [204]


@pytest.mark.parametrize("size", ["0", "-1", "ten", "1.5"])
async def test_a_bad_pool_size_keeps_the_skill_from_starting(contract, size):
    with pytest.raises(SkillcError, match="SKILL_NOTES__DATABASE_POOL_SIZE must be a whole number"):
        async with service(contract, "postgresql://127.0.0.1:1/none", size=size):
            pass


async def test_the_database_frees_the_locks_of_a_frozen_server(contract, url):
    updated = []

    async def freeze(operation, call, arguments):
        await call.effects.invoke("transaction", "begin")
        await call.effects.invoke("query", "bump", {})
        # This blocks the event loop until the row is free.
        sql(f"{url}?options=-c%20lock_timeout%3D30s", "UPDATE counter SET n = n + 10")
        updated.append(True)
        await call.effects.invoke("transaction", "commit")

    async with service(contract, url, freeze) as one:
        operation = replace(contract.operations["go"], timeout=1)
        answer = await one.call(operation, Caller("ada", None), Arguments())
    assert (answer.problem.status, updated) == (504, [True])
    assert sql(url, "SELECT n FROM counter") == [(10,)]
