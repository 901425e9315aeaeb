"""Every test that takes `resources` runs on SQLite and on PostgreSQL."""

import asyncio
import sqlite3
from contextlib import closing, suppress
from datetime import UTC, datetime

import psycopg
import pytest

from skillc.core.wire.messages import Arguments
from skillc.core.wire.problems import Problem
from skillc.effects.database.runtime.provider import database_of
from skillc.runtime.effects.port import (
    ConstraintViolation,
    DatabaseError,
    DatabaseUnavailable,
    EffectRefused,
    QueryTimeout,
)
from skillc.runtime.effects.resources import Resources
from skillc.runtime.handlers.transactions import TransactionLock
from support.effects import Journal, spec_of
from support.registries import plain_connection, relay, sql

pytestmark = pytest.mark.slow


TEXT, INTEGER = {"type": "string"}, {"type": "integer"}
DDL = """
CREATE TABLE notes (text TEXT NOT NULL UNIQUE CHECK (text <> 'bad'));
CREATE TABLE tags (note TEXT REFERENCES notes (text));
CREATE TABLE late (note TEXT REFERENCES notes (text) DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE things (flag BOOLEAN, big BIGINT, ratio DOUBLE PRECISION, price NUMERIC(8, 2),
    day DATE, moment TIMESTAMPTZ, naive TIMESTAMP, id UUID, doc JSONB, list TEXT);
CREATE TABLE tasks (done INTEGER, made TIMESTAMP DEFAULT CURRENT_TIMESTAMP);
"""
THING = {
    "flag": {"type": "boolean"},
    "big": INTEGER,
    "ratio": {"type": "number"},
    "price": {"type": "number"},
    "day": {"type": "string", "format": "date"},
    "moment": {"type": "string", "format": "date-time"},
    "naive": {"type": "string", "format": "date-time"},
    "id": {"type": "string", "format": "uuid"},
    "doc": {"type": "object"},
    "list": {"type": ["array", "null"]},
}
ENDLESS = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) "


def rows(how, statement, params=None, **columns):
    return {"sql": statement, "rows": how, "columns": columns, "params": params or {}}


QUERIES = {
    "add": {
        "sql": "INSERT INTO notes (text) VALUES (:text); -- :not_a_parameter",
        "params": {"text": {"type": ["string", "null"], "maxLength": 60}},
    },
    "tag": {"sql": "INSERT INTO tags VALUES (:text)", "params": {"text": TEXT}},
    "tag_late": {"sql": "INSERT INTO late VALUES (:text)", "params": {"text": TEXT}},
    "copy": {"sql": "WITH n AS (SELECT text FROM notes) INSERT INTO tags SELECT text FROM n"},
    "add_short": rows(
        "one",
        "INSERT INTO notes VALUES (:text) RETURNING text",
        {"text": TEXT},
        text=TEXT | {"maxLength": 5},
    ),
    "texts": rows("many", "SELECT text FROM notes ORDER BY text", text=TEXT),
    "only": rows("one", "SELECT text FROM notes", text=TEXT),
    "search": rows(
        "many",
        "SELECT substr(text, 1, :width) || ' :100%' AS shortText FROM notes "
        "WHERE :prefix IS NULL OR text LIKE :prefix || '%' ORDER BY text",
        {
            "prefix": {"type": ["string", "null"], "default": None},
            "width": INTEGER | {"default": 2},
        },
        shortText=TEXT,
    ),
    "add_thing": {
        "sql": f"INSERT INTO things VALUES ({', '.join(f':{name}' for name in THING)})",
        "params": THING,
    },
    "thing": rows("one", "SELECT * FROM things", **THING),
    "total": rows("one", "SELECT SUM(big) * :by AS n FROM things", {"by": INTEGER}, n=INTEGER),
    "add_task": {
        "sql": "INSERT INTO tasks (done) VALUES (:done)",
        "params": {"done": THING["flag"]},
    },
    "tasks_since": rows(
        "many",
        "SELECT done, made FROM tasks WHERE done = :done AND made > :since",
        {"done": THING["flag"], "since": THING["moment"]},
        done=THING["flag"],
        made=THING["moment"],
    ),
    "endless": rows("many", ENDLESS + "SELECT n FROM c", n=INTEGER),
    "slow": rows("one", ENDLESS + "SELECT count(*) AS n FROM c", n=INTEGER),
    "hurried": rows("one", "SELECT 1 AS n", n=INTEGER) | {"timeout": 0.1},
    "limited": rows("one", ENDLESS + "SELECT count(*) AS n FROM c", n=INTEGER) | {"timeout": 0.1},
}


@pytest.fixture(scope="module")
def contract(tmp_path_factory):
    skill = {"limits": {"rows": 100}, "database": {"schema": "schema.sql", "queries": QUERIES}}
    return spec_of(tmp_path_factory.mktemp("notes"), skill, {"schema.sql": DDL}).contract


@pytest.fixture(scope="module")
def shared_url(postgres):
    return postgres.create_database()


@pytest.fixture(params=["sqlite", "postgres"])
def environ(request):
    if request.param == "sqlite":
        return {}
    url = request.getfixturevalue("shared_url")
    with psycopg.connect(url) as database:
        database.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public;" + DDL)
    return {"SKILL_NOTES__DATABASE_URL": url}


@pytest.fixture
async def resources(contract, environ, tmp_path):
    resources = Resources.configured(contract, environ, tmp_path)
    yield resources
    await resources.aclose()


@pytest.fixture
def journal():
    return Journal()


@pytest.fixture
async def session(resources, journal):
    session = resources.session(journal)
    yield session
    await session.close()


async def stored(resources):
    return [row["text"] for row in await resources.session(Journal()).invoke("query", "texts", {})]


async def test_every_query_prepares_without_running(resources):
    await resources.prepare()
    assert await stored(resources) == []


async def test_values_are_bound_and_the_log_has_only_their_size(resources, session, journal):
    text = "'); DROP TABLE notes; -- %s $1 :text ü"
    assert await session.invoke("query", "add", {"text": text}) == 1
    assert await session.invoke("query", "only", {}) == {"text": text}
    assert await session.invoke("query", "copy", {}) == 1
    added, read, _ = journal.actions
    assert (added.writes, added.input, added.output) == (
        True,
        {"text": "<string:38>"},
        {"count": 1},
    )
    assert (read.writes, read.outcome, read.duration_ms > 0) == (False, "ok", True)
    assert "DROP" not in journal.text


async def test_optional_filters_defaults_and_like_mean_the_same(session):
    for text in ("apple", "Avocado", "berry"):
        await session.invoke("query", "add", {"text": text})
    assert len(await session.invoke("query", "search", {})) == 3
    assert await session.invoke("query", "search", {"prefix": "a"}) == [{"shortText": "ap :100%"}]


async def test_the_databases_own_time_and_integer_flags_compare_with_bound_values(session):
    since = datetime.now(UTC).isoformat()
    await session.invoke("transaction", "begin")
    for done in (True, False, True):
        await session.invoke("query", "add_task", {"done": done})
    await session.invoke("transaction", "commit")
    first, second = await session.invoke("query", "tasks_since", {"done": True, "since": since})
    assert first == second
    assert first["done"] is True
    assert (
        await session.invoke("query", "tasks_since", {"done": True, "since": first["made"]}) == []
    )


async def test_columns_give_the_same_python_values(session):
    thing = {
        "flag": True,
        "big": 2**61,
        "ratio": 0.1,
        "price": 10,
        "day": "2026-01-31",
        "moment": "2026-01-31T09:30:00+02:00",
        "naive": "2026-01-31T09:30:00.25-01:00",
        "id": "3fa85f64-5717-4562-b3fc-2c963f66afa6",
        "doc": {"a": [1, 2.5, None]},
        "list": ["x", 1],
    }
    await session.invoke("query", "add_thing", thing)
    in_utc = {"moment": "2026-01-31T07:30:00Z", "naive": "2026-01-31T10:30:00.250000Z"}
    assert repr(await session.invoke("query", "thing", {})) == repr(thing | in_utc)
    assert repr(await session.invoke("query", "total", {"by": 2.0})) == repr({"n": 2**62})
    with pytest.raises(DatabaseError, match="64 bits"):
        await session.invoke("query", "total", {"by": 2**63})


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("SECRET", {}),
        (["add"], {}),
        ("add", {}),
        ("add", ["SECRET"]),
        ("add", {"text": 7}),
        ("add", {"text": "SECRET" * 20}),
        ("add", {"text": "a", "SECRET": 1}),
        ("add", {"text": b"SECRET"}),
        ("add", Arguments("SECRET")),
    ],
)
async def test_what_is_not_declared_is_refused(contract, journal, name, params):
    with pytest.raises(EffectRefused) as caught:
        await Resources.scratch(contract).session(journal).invoke("query", name, params)
    assert [(action.outcome, action.writes) for action in journal.actions] == [("refused", False)]
    assert "SECRET" not in journal.text + str(caught.value)


@pytest.mark.parametrize(
    ("kind", "name"),
    [("SECRET", "add"), (["query"], "add"), ("transaction", "SECRET"), ("upstream", "SECRET.a")],
)
async def test_an_unknown_kind_or_step_is_refused(contract, journal, kind, name):
    with pytest.raises(EffectRefused) as caught:
        await Resources.scratch(contract).session(journal).invoke(kind, name, {"text": "a"})
    assert journal.steps == [("<undeclared>", "refused")]
    assert "SECRET" not in journal.text + str(caught.value)


async def test_a_caught_violation_leaves_the_transaction_usable(resources, session, journal):
    await session.invoke("transaction", "begin")
    await session.invoke("query", "add", {"text": "SECRET"})
    attempts = [
        ("add", "SECRET", "unique"),
        ("add", None, "not_null"),
        ("add", "bad", "check"),
        ("tag", "SECRET2", "foreign_key"),
    ]
    for name, text, kind in attempts:
        with pytest.raises(ConstraintViolation) as caught:
            await session.invoke("query", name, {"text": text})
        assert caught.value.kind == kind
    await session.invoke("query", "add", {"text": "b"})
    assert await stored(resources) == []
    await session.invoke("transaction", "commit")
    assert await stored(resources) == ["SECRET", "b"]
    assert "SECRET" not in journal.text
    assert (journal.actions[-1].name, journal.actions[-1].writes) == ("commit", True)


async def test_a_violation_at_commit_undoes_everything(resources, session):
    await session.invoke("transaction", "begin")
    await session.invoke("query", "add", {"text": "a"})
    await session.invoke("query", "tag_late", {"text": "missing"})
    with pytest.raises(ConstraintViolation):
        await session.invoke("transaction", "commit")
    await session.invoke("query", "add", {"text": "b"})
    assert await stored(resources) == ["b"]


async def test_rows_are_checked_and_a_write_with_bad_rows_is_undone(resources, session):
    assert await session.invoke("query", "only", {}) is None
    with pytest.raises(DatabaseError, match="at most 5 characters"):
        await session.invoke("query", "add_short", {"text": "too long"})
    assert await session.invoke("query", "add_short", {"text": "a"}) == {"text": "a"}
    await session.invoke("query", "add", {"text": "b"})
    with pytest.raises(DatabaseError, match="limit of 1"):
        await session.invoke("query", "only", {})
    await session.invoke("transaction", "begin")
    with pytest.raises(DatabaseError, match="limit of 100"):
        await session.invoke("query", "endless", {})
    await session.invoke("query", "add", {"text": "c"})
    await session.invoke("transaction", "commit")
    assert await stored(resources) == ["a", "b", "c"]


async def test_a_statement_timeout_loses_the_transaction(resources, session):
    await session.invoke("transaction", "begin")
    await session.invoke("query", "add", {"text": "a"})
    with pytest.raises(QueryTimeout):
        await session.invoke("query", "limited", {})
    with pytest.raises(DatabaseError, match="rolled back"):
        await session.invoke("query", "add", {"text": "b"})
    with pytest.raises(DatabaseError, match="rolled back"):
        await session.invoke("transaction", "commit")
    await session.invoke("query", "add", {"text": "c"})
    assert await stored(resources) == ["c"]


async def test_cancelling_in_the_middle_of_a_query_rolls_back(resources, session, journal):
    database = TransactionLock(session)
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as deadline, database.transaction():
            await database.query("add", {"text": "a"})
            deadline.reschedule(asyncio.get_running_loop().time() + 0.1)
            await database.query("slow", {})
    assert journal.steps[-2:] == [("slow", "cancelled"), ("rollback", "ok")]
    # This waits for the first transaction's lock on the same text.
    await resources.session(Journal()).invoke("query", "add", {"text": "a"})
    assert await stored(resources) == ["a"]


async def test_a_lone_write_that_is_cancelled_while_it_waits_is_never_committed(
    resources, environ, tmp_path
):
    await resources.prepare()
    url = environ.get("SKILL_NOTES__DATABASE_URL", f"sqlite:///{tmp_path}/data/notes.sqlite3")
    with plain_connection(url) as other:
        other.execute("BEGIN; LOCK notes" if environ else "BEGIN IMMEDIATE")
        write = resources.session(Journal()).invoke("query", "add", {"text": "late"})
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(write, 0.2)
    await resources.aclose()
    assert sql(url, "SELECT text FROM notes") == []


async def test_a_querys_timeout_holds_after_an_inner_transaction_is_undone(session):
    await session.invoke("transaction", "begin")
    await session.invoke("query", "add", {"text": "a"})
    await session.invoke("transaction", "begin")
    await session.invoke("query", "hurried", {})
    await session.invoke("transaction", "rollback")
    # The default of five seconds would outlast this wait.
    with pytest.raises(QueryTimeout):
        await asyncio.wait_for(session.invoke("query", "limited", {}), 4)


async def test_a_server_that_stops_answering_holds_up_no_call(contract, postgres_url, tmp_path):
    sql(postgres_url, DDL)
    async with relay(postgres_url) as link:
        resources = Resources.configured(
            contract, {"SKILL_NOTES__DATABASE_URL": link.url}, tmp_path
        )
        session = resources.session(journal := Journal())
        await session.invoke("transaction", "begin")
        await session.invoke("query", "add", {"text": "lost"})
        link.is_silent = True
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(session.invoke("query", "texts", {}), 0.1)
        await session.close()
        assert journal.steps[-2:] == [("texts", "cancelled"), ("rollback", "ok")]
        link.is_silent = False
        await resources.session(Journal()).invoke("query", "add", {"text": "lost"})
        assert await stored(resources) == ["lost"]
        await resources.aclose()


async def test_cancelling_at_any_moment_leaks_no_connection(resources):
    async def call(session, text):
        database = TransactionLock(session)
        try:
            async with database.transaction():
                await database.query("add", {"text": f"{text}a"})
                await database.query("add", {"text": f"{text}b"})
        finally:
            await session.close()

    await resources.prepare()
    for number in range(40):
        with suppress(TimeoutError):
            await asyncio.wait_for(call(resources.session(Journal()), number), number * 0.0003)
    await asyncio.gather(*(call(resources.session(Journal()), f"last{n}") for n in range(10)))
    texts = await stored(resources)
    assert {t[:-1] for t in texts if t[-1] == "a"} == {t[:-1] for t in texts if t[-1] == "b"}
    assert sum(text.startswith("last") for text in texts) == 20


async def test_closing_rolls_back_and_ends_access(resources, session, journal):
    await session.invoke("transaction", "begin")
    await session.invoke("query", "add", {"text": "a"})
    await session.close()
    assert journal.steps[-1] == ("rollback", "ok")
    with pytest.raises(EffectRefused, match="ended"):
        await session.invoke("query", "add", {"text": "b"})
    await resources.session(Journal()).invoke("query", "add", {"text": "c"})
    assert await stored(resources) == ["c"]


async def test_nested_and_concurrent_transactions_in_one_call(resources, session):
    database = TransactionLock(session)

    async def attempt(text, fails):
        with suppress(KeyError):
            async with database.transaction():
                await asyncio.gather(*(database.query("add", {"text": text + n}) for n in "12"))
                if fails:
                    raise KeyError

    await asyncio.gather(
        attempt("a", True), database.query("add", {"text": "b"}), attempt("c", False)
    )
    async with database.transaction():
        await asyncio.gather(attempt("d", False), attempt("e", True))
    assert await stored(resources) == ["b", "c1", "c2", "d1", "d2"]
    with pytest.raises(EffectRefused, match="no transaction"):
        await session.invoke("transaction", "commit")


async def test_nothing_is_written_without_its_record(resources, session, journal):
    await session.invoke("transaction", "begin")
    await session.invoke("query", "add", {"text": "a"})
    journal.is_broken = True
    with pytest.raises(Problem):
        await session.invoke("transaction", "commit")
    with pytest.raises(Problem):
        await session.invoke("query", "add", {"text": "b"})
    assert await stored(resources) == []


async def test_staging_reads_real_rows_and_simulates_writes(resources, session):
    await session.invoke("query", "add", {"text": "real"})
    staging = resources.session(journal := Journal(), read_only=True)
    await staging.invoke("transaction", "begin")
    assert await staging.invoke("query", "add", {"text": "a"}) == 1
    assert await staging.invoke("query", "add_short", {"text": "b"}) == {"text": "b"}
    assert await staging.invoke("query", "texts", {}) == [{"text": "real"}]
    with pytest.raises(EffectRefused):
        await staging.invoke("query", "add", {"text": 1})
    await staging.invoke("transaction", "commit")
    assert [action.name for action in journal.actions if action.simulated] == ["add", "add_short"]
    assert await stored(resources) == ["real"]


async def test_the_database_itself_refuses_a_write_that_passes_for_a_read(resources, session):
    database_of(resources).query("add").writes = False
    with pytest.raises(DatabaseError, match=r"(?i)readonly"):
        await session.invoke("query", "add", {"text": "a"})
    assert await stored(resources) == []


async def test_postgres_may_restart(contract, postgres, postgres_url, tmp_path):
    with psycopg.connect(postgres_url) as database:
        database.execute(DDL)
    resources = Resources.configured(
        contract, {"SKILL_NOTES__DATABASE_URL": postgres_url}, tmp_path
    )
    await asyncio.gather(*(stored(resources) for _ in range(5)))
    session = resources.session(Journal())
    await session.invoke("transaction", "begin")
    await session.invoke("query", "add", {"text": "lost"})
    postgres.stop()
    postgres.start()
    assert await stored(resources) == []
    with pytest.raises(DatabaseUnavailable):
        await session.invoke("transaction", "commit")
    postgres.stop()
    try:
        with pytest.raises(DatabaseUnavailable, match="Connection refused"):
            await stored(resources)
    finally:
        postgres.start()
    await session.invoke("query", "add", {"text": "kept"})
    assert await stored(resources) == ["kept"]
    await resources.aclose()


async def test_a_configured_sqlite_file_gets_no_schema(contract, tmp_path):
    path = tmp_path / "own.db"
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE notes (text TEXT)")
    resources = Resources.configured(
        contract, {"SKILL_NOTES__DATABASE_URL": f"sqlite:///{path}"}, tmp_path
    )
    assert await stored(resources) == []
    with pytest.raises(DatabaseError, match="no such table: tags"):
        await resources.session(Journal()).invoke("query", "tag", {"text": "a"})
    await resources.aclose()


async def test_the_postgres_dialect_runs_on_a_scratch_cluster(postgres, tmp_path):
    words = {"type": "array", "items": TEXT}
    queries = {
        "add": rows(
            "one",
            "INSERT INTO posts (tags, raw, price) VALUES (:tags, :raw, :price::numeric * 1.19) "
            "RETURNING id, tags, raw, price, make_interval(days => :days) AS span, $$:a;$$ AS said",
            {"tags": words, "raw": words, "price": {"type": "number"}, "days": INTEGER},
            id=INTEGER,
            tags=words,
            raw=words,
            price=TEXT,
            span={"type": "string", "format": "duration"},
            said=TEXT,
        ),
        "find": {
            "sql": "SELECT FROM posts WHERE id = ANY(:ids)",
            "params": {"ids": {"type": "array"}},
        },
    }
    ddl = "CREATE TABLE posts (id SERIAL, tags TEXT[], raw JSONB, price NUMERIC(8, 2))"
    database = {"dialect": "postgres", "schema": "schema.sql", "queries": queries}
    resources = Resources.scratch(
        spec_of(tmp_path, {"database": database}, {"schema.sql": ddl}).contract
    )
    try:
        session = resources.session(Journal())
        given = {"tags": ["a,b", '"'], "raw": ["c"]}
        row = await session.invoke("query", "add", given | {"price": 0.1, "days": 1})
        assert row == given | {"id": 1, "price": "0.12", "span": "P1D", "said": ":a;"}
        assert await session.invoke("query", "find", {"ids": [1, 2]}) == 1
        assert await session.invoke("query", "find", {"ids": []}) == 0
        assert await database_of(resources).sql(
            "SELECT id % 2 AS n FROM posts WHERE id = :id", id=1
        ) == [{"n": 1}]
    finally:
        await resources.aclose()
    with pytest.raises(psycopg.OperationalError):
        psycopg.connect(database_of(resources).url)
