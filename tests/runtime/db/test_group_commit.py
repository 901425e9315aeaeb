"""Concurrent writes on SQLite share a commit, and each still ends as it would alone."""

import asyncio
import sqlite3
from contextlib import asynccontextmanager, closing

import pytest

from skillc.effects.database.runtime.provider import database_of
from skillc.runtime.db import sqlite
from skillc.runtime.db.connection import SqlError
from skillc.runtime.effects.port import (
    ConstraintViolation,
    DatabaseError,
    DatabaseUnavailable,
    EffectRefused,
    QueryTimeout,
)
from skillc.runtime.effects.resources import Resources
from support.effects import Journal, spec_of

SCHEMA = """
CREATE TABLE notes (
  id BIGINT PRIMARY KEY,
  parent BIGINT REFERENCES notes (id) DEFERRABLE INITIALLY DEFERRED,
  added TEXT DEFAULT CURRENT_TIMESTAMP
);
"""
ID = {"id": {"type": "integer"}}
COUNTING = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < :id)"
QUERIES = {
    "add": {
        "sql": "INSERT INTO notes (id) VALUES (:id) RETURNING id",
        "params": ID,
        "rows": "one",
        "columns": {"id": {"type": "integer", "maximum": 999}},
    },
    "add_orphan": {"sql": "INSERT INTO notes (id, parent) VALUES (:id, -1)", "params": ID},
    "add_slowly": {
        "sql": f"{COUNTING} INSERT INTO notes (id) SELECT max(i) FROM n",
        "params": ID,
        "timeout": 0.3,
    },
}


class Notes:
    def __init__(self, resources):
        self.resources = resources
        self.commits = 0

    def session(self):
        return self.resources.session(Journal())

    def write(self, number, query="add", session=None):
        return asyncio.create_task(
            (session or self.session()).invoke("query", query, {"id": number})
        )

    @asynccontextmanager
    async def busy(self):
        """Holds the writer, so that the writes started in the block wait for it."""
        holder = self.session()
        await holder.invoke("transaction", "begin")
        yield
        await asyncio.sleep(0)
        await holder.invoke("transaction", "rollback")

    def stored(self, column="id"):
        path = database_of(self.resources).url.removeprefix("sqlite:///")
        with closing(sqlite3.connect(path)) as other:
            return [value for (value,) in other.execute(f"SELECT {column} FROM notes ORDER BY id")]


@pytest.fixture
async def notes(tmp_path, monkeypatch):
    database = {"schema": "schema.sql", "queries": QUERIES}
    contract = spec_of(tmp_path, {"database": database}, {"schema.sql": SCHEMA}).contract
    notes = Notes(Resources.scratch(contract))
    await notes.resources.prepare()
    commit = sqlite.SqliteConnection.commit

    def counted(connection, savepoint=None):
        commit(connection, savepoint)
        notes.commits += 1

    monkeypatch.setattr(sqlite.SqliteConnection, "commit", counted)
    monkeypatch.setattr(sqlite, "_GROUP_SECONDS", 600)
    yield notes
    await notes.resources.aclose()


async def test_waiting_writes_share_a_commit_and_keep_their_own_result_and_time(notes):
    async with notes.busy():
        writes = [notes.write(number) for number in range(20)]
    assert await asyncio.gather(*writes) == [{"id": number} for number in range(20)]
    assert notes.stored() == list(range(20))
    assert notes.commits == 1
    assert len(set(notes.stored("added"))) == 20


@pytest.mark.parametrize(
    ("query", "number", "error"),
    [
        ("add", 1, ConstraintViolation),
        ("add", 1000, DatabaseError),
        ("add_orphan", 5, ConstraintViolation),
        ("add_slowly", 10**15, QueryTimeout),
    ],
)
async def test_a_failing_write_fails_alone(notes, query, number, error):
    async with notes.busy():
        before, failing, after = notes.write(1), notes.write(number, query), notes.write(2)
    with pytest.raises(error):
        await failing
    assert [await before, await after] == [{"id": 1}, {"id": 2}]
    assert notes.stored() == [1, 2]


async def test_writes_that_find_no_room_in_the_group_run_by_themselves(notes, monkeypatch):
    monkeypatch.setattr(sqlite, "_GROUP_SECONDS", 0)
    async with notes.busy():
        writes = [notes.write(1), notes.write(2), notes.write(3)]
    assert await asyncio.gather(*writes) == [{"id": 1}, {"id": 2}, {"id": 3}]
    assert (notes.stored(), notes.commits) == ([1, 2, 3], 3)


async def test_a_slow_write_is_stopped_in_the_group_and_gets_its_whole_time_alone(
    notes, monkeypatch
):
    monkeypatch.setattr(sqlite, "_GROUP_SECONDS", 0)
    database_of(notes.resources).query("add_slowly").seconds = 600
    runs, run = [], sqlite.SqliteConnection.run
    monkeypatch.setattr(sqlite.SqliteConnection, "run", lambda *all: runs.append(1) or run(*all))
    async with notes.busy():
        slow = notes.write(50_000, "add_slowly")
    assert await slow == 1
    assert (notes.stored(), len(runs)) == ([50_000], 2)


@pytest.mark.parametrize("has_run", [False, True])
@pytest.mark.parametrize("ending", ["cancelled", "closed"])
async def test_the_write_of_an_ended_call_is_never_committed(notes, monkeypatch, ending, has_run):
    loop, session, run = asyncio.get_running_loop(), notes.session(), sqlite.SqliteConnection.run

    async def end():
        ended.cancel() if ending == "cancelled" else await session.close()

    def ending_meanwhile(connection, query, values):
        if has_run and values["id"] == 3:
            asyncio.run_coroutine_threadsafe(end(), loop).result()
        return run(connection, query, values)

    monkeypatch.setattr(sqlite.SqliteConnection, "run", ending_meanwhile)
    async with notes.busy():
        first, ended, last = notes.write(1), notes.write(2, session=session), notes.write(3)
        await asyncio.sleep(0)
        if not has_run:
            await end()
    with pytest.raises(asyncio.CancelledError if ending == "cancelled" else EffectRefused):
        await ended
    assert [await first, await last] == [{"id": 1}, {"id": 3}]
    assert notes.stored() == [1, 3]


async def test_a_commit_in_doubt_is_not_repeated(notes, monkeypatch):
    commit = sqlite.SqliteConnection.commit

    def failing_late(connection):
        commit(connection)
        raise SqlError("unavailable", "SQLITE_IOERR_FSYNC")

    with monkeypatch.context() as patch:
        patch.setattr(sqlite.SqliteConnection, "commit", failing_late)
        async with notes.busy():
            writes = [notes.write(1), notes.write(2)]
        for write in writes:
            with pytest.raises(DatabaseUnavailable):
                await write
    assert notes.commits == 1
    assert await notes.write(3) == {"id": 3}
