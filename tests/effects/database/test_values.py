"""Values reach the database and come back unchanged. The database's own SQL is the judge."""

import base64
import struct
from contextlib import asynccontextmanager
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from math import isfinite
from random import Random
from uuid import UUID

import psycopg
import pytest

from skillc.core.jsonvalue import as_decimal, dumps
from skillc.effects.database.runtime.provider import database_of
from skillc.runtime.effects.port import DatabaseError, EffectRefused, UnfitValue
from skillc.runtime.effects.resources import Resources
from support.effects import Journal, spec_of
from support.registries import sql

TEXT, INTEGER, NUMBER = {"type": "string"}, {"type": "integer"}, {"type": "number"}
INSTANT, BYTE = TEXT | {"format": "date-time"}, TEXT | {"format": "byte"}
AWKWARD = ["", "NULL", "42", "true", "null", '{"a":1}', "a,b", '"', "\\", "\\x41", " {} ", "ü😀\n"]


def list_of(item):
    return {"type": "array", "items": item}


def query(text, params=None, **columns):
    return {"sql": text, "params": params or {}} | (
        {"rows": "many", "columns": columns} if columns else {}
    )


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    (tmp_path / "own.db").touch()
    return f"sqlite:///{tmp_path}/own.db"


@pytest.fixture
def database(tmp_path):
    @asynccontextmanager
    async def database(url, ddl, dialect="postgres", **queries):
        for statement in ddl:
            sql(url, statement)
        declared = {"database": {"dialect": dialect, "queries": queries}}
        contract = spec_of(tmp_path, declared).contract
        resources = Resources.configured(contract, {"SKILL_NOTES__DATABASE_URL": url}, tmp_path)

        async def run(name, /, **params):
            return await resources.session(Journal()).invoke("query", name, params)

        run.resources = resources
        try:
            yield run
        finally:
            await resources.aclose()

    return database


def same(value):
    return value, str(value), value


def whole(bits):
    limit = 2 ** (bits - 1)
    return lambda rng: same(rng.choice([-limit, limit - 1, rng.randrange(-limit, limit)]))


def double(rng):
    [number] = struct.unpack("d", rng.randbytes(8))
    number = rng.choice([number, rng.random()]) if isfinite(number) else 0.5
    exact = Decimal(repr(number))
    return exact, repr(number), exact


def instant(rng):
    moment = datetime(1900, 1, 1, tzinfo=UTC) + timedelta(microseconds=rng.randrange(2**52))
    zone = timezone(timedelta(minutes=rng.randrange(-48, 48) * 15))
    plain = moment.replace(tzinfo=None).isoformat()
    return moment.astimezone(zone).isoformat(), plain + "+00", plain + "Z"


def interval(rng):
    months, days, seconds = (rng.choice([-1, 1]) * rng.randrange(1, 10**n) for n in (2, 3, 6))
    text = f"P{months}M{days}DT{seconds}.25S"
    return text, f"{months:+} months {days:+} days {seconds:+}.25 seconds", text


def binary(rng):
    data = rng.randbytes(rng.randrange(20))
    text = base64.b64encode(data).decode()
    return text, "\\x" + data.hex(), text


def document(rng):
    value = rng.choice([*AWKWARD, 42, 0.1, True, [], [[1], "2"], {"a": [None, 10**30]}])
    return value, dumps(value), value


def one_of(*values):
    return lambda rng: same(rng.choice(values))


# Each function gives a value to bind, the same value as PostgreSQL's text, and what must be read.
TYPES = {
    "smallint": (INTEGER, whole(16)),
    "integer": (INTEGER, whole(32)),
    "bigint": (INTEGER, whole(64)),
    "amount": (INTEGER, whole(32)),
    "numeric": (NUMBER, lambda rng: same(Decimal(f"{rng.randrange(-(10**30), 10**30)}.125"))),
    "numeric(12, 2)": (TEXT, lambda rng: same(f"{rng.randrange(10**9)}.50")),
    "double precision": (NUMBER, double),
    "real": (NUMBER, one_of(0.1, -2.5, 3)),
    "boolean": ({"type": "boolean"}, one_of(True, False)),
    "text": (TEXT, one_of(*AWKWARD)),
    "varchar(10)": (TEXT, one_of(*AWKWARD)),
    "mood": (TEXT, one_of("NULL", "so so", 'a"b')),
    "bytea": (BYTE, binary),
    "uuid": (TEXT, lambda rng: same(str(UUID(int=rng.getrandbits(128))))),
    "date": (TEXT, lambda rng: same(date.fromordinal(rng.randrange(1, 10**6)).isoformat())),
    "time": (TEXT, one_of("00:00:00", "09:30:00.250000", "24:00:00")),
    "timetz": (TEXT, one_of("09:30:00+02:00", "23:59:59-03:30")),
    "timestamp": (INSTANT, instant),
    "timestamptz": (INSTANT, instant),
    "timestamptz(3)": (TEXT, one_of("infinity", "-infinity", "2031-05-01T00:00:00Z")),
    "interval": (TEXT, interval),
    "interval(0)": (TEXT, one_of("PT0S", "P1M", "P30D", "PT86400S", "PT-1S")),
    "jsonb": ({}, document),
    "settings": ({}, document),
    "json": (TEXT, lambda rng: (text := rng.choice(AWKWARD), dumps(text), text)),
    "inet": (TEXT, one_of("192.0.2.1", "2001:db8::/32")),
    "int4range": (TEXT, one_of("[1,5)", "empty")),
}
CUSTOM = (
    """CREATE TYPE mood AS ENUM ('NULL', 'so so', 'a"b')""",
    "CREATE DOMAIN amount AS integer",
    "CREATE DOMAIN settings AS jsonb",
)


def exactly(value):
    if isinstance(value, list):
        return list(map(exactly, value))
    is_number = type(value) in (int, float, Decimal)
    return ("number", as_decimal(value)) if is_number else value


async def test_postgres_types_and_their_arrays_survive_a_round_trip(database, postgres_url):
    name = postgres_url.rpartition("/")[2]
    settings = ("timezone = 'Asia/Tokyo'", "datestyle = German", "intervalstyle = sql_standard")
    ddl, queries = [*CUSTOM, *(f"ALTER DATABASE {name} SET {one}" for one in settings)], {}
    for n, (kind, (schema, _)) in enumerate(TYPES.items()):
        ddl.append(f"CREATE TABLE t{n} (one {kind}, many {kind}[])")
        item = {"anyOf": [schema, {"type": "null"}]} if schema else {}
        values = {"one": schema, "many": list_of(item)}
        text = f"INSERT INTO t{n} VALUES (:one, :many) RETURNING one, many"
        queries[f"put{n}"] = query(text, values, **values)
    rng = Random(25)
    async with database(postgres_url, ddl, **queries) as run:
        with psycopg.connect(postgres_url, autocommit=True) as judge:
            for n, (kind, (_, make)) in enumerate(TYPES.items()):
                for size in (0, 1, 3, 8):
                    made = [make(rng), *(make(rng) for _ in range(size)), *[(None,) * 3][:size]]
                    given, texts, expected = map(list, zip(*made, strict=True))
                    [row] = await run(f"put{n}", one=given[0], many=given[1:])
                    assert exactly([row["one"], *row["many"]]) == exactly(expected), kind
                    both = f"one::text, %s::{kind}::text, many::text, %s::text[]::{kind}[]::text"
                    check = f"DELETE FROM t{n} RETURNING {both}"
                    [stored] = judge.execute(check, [texts[0], texts[1:]]).fetchall()
                    assert stored[::2] == stored[1::2], kind


async def test_the_databases_own_time_is_the_right_instant_in_any_zone(database, postgres_url):
    ddl = [
        f"ALTER DATABASE {postgres_url.rpartition('/')[2]} SET timezone = 'Asia/Tokyo'",
        "CREATE TABLE t (made timestamp DEFAULT now())",
    ]
    add = query("INSERT INTO t DEFAULT VALUES RETURNING made", made=INSTANT)
    async with database(postgres_url, ddl, add=add) as run:
        [row] = await run("add")
    assert abs(datetime.fromisoformat(row["made"]) - datetime.now(UTC)) < timedelta(hours=1)


async def test_each_parameter_gets_its_own_type(database, postgres_url):
    ddl = [
        "CREATE TABLE t (big bigint, flag integer, doc jsonb, code uuid)",
        """CREATE PROCEDURE keep(n integer, doc jsonb)
        BEGIN ATOMIC INSERT INTO t (flag, doc) VALUES (n, doc); END""",
    ]
    queries = {
        "mixed": query(
            "SELECT :big + 1 AS big, date '2031-05-03' - :days AS day, 10 * :rate AS price",
            {"big": INTEGER, "days": INTEGER, "rate": NUMBER},
            big=INTEGER,
            day=TEXT,
            price=NUMBER,
        ),
        "add": query(
            "INSERT INTO t VALUES (:big, :flag, :doc)",
            {"big": INTEGER, "flag": {"type": "boolean"}, "doc": INTEGER},
        ),
        "call": query("CALL keep(:n, :doc)", {"n": INTEGER, "doc": TEXT}),
        "parse": query("SELECT :text::jsonb AS doc", {"text": TEXT}, doc={}),
        "wrong": query("DELETE FROM t WHERE code = :n", {"n": INTEGER}),
    }
    async with database(postgres_url, ddl, **queries) as run:
        assert await run("mixed", big=2**40, days=2, rate=0.25) == [
            {"big": 2**40 + 1, "day": "2031-05-01", "price": 2.5}
        ]
        await run("add", big=2**40, flag=True, doc=7)
        await run("call", n=2, doc="7")
        assert await run("parse", text='{"a": 1}') == [{"doc": {"a": 1}}]
        with pytest.raises(DatabaseError, match="uuid = bigint"):
            await run("wrong", n=1)
    stored = sql(postgres_url, "SELECT big, flag, doc::text FROM t ORDER BY flag")
    assert stored == [(2**40, 1, "7"), (None, 2, '"7"')]


async def test_bytes_and_json_follow_the_columns_type(database, url):
    values = {"a": BYTE, "b": TEXT | {"format": "binary", "maxLength": 4}, "c": BYTE, "d": {}}
    queries = {
        "add": query("INSERT INTO t (raw, file, encoded, doc) VALUES (:a, :b, :c, :d)", values),
        "get": query(
            "SELECT raw AS a, file AS b, encoded AS c, doc AS d FROM t "
            "WHERE raw = :a AND :b = t.file AND encoded IN (:c) AND doc = :d",
            values,
            **values,
        ),
    }
    ddl = ["CREATE TABLE t (doc JSONB, encoded TEXT, raw BYTEA, file BYTEA)"]
    async with database(url, ddl, "portable", **queries) as run:
        for doc in ("42", 42, "true", True, {"a": "1"}, "[]", []):
            given = dict.fromkeys("abc", "JVBERg==") | {"d": doc}
            await run("add", **given)
            assert repr(await run("get", **given)) == repr([given])
        with pytest.raises(EffectRefused, match="at most 4"):
            await run("add", **given | {"b": "JVBERi0="})
    assert sql(url, "SELECT DISTINCT raw, file, encoded FROM t") == [(b"%PDF", b"%PDF", "JVBERg==")]


async def test_columns_of_one_name_keep_their_own_tables_type(database, url):
    ddl = ["CREATE TABLE docs (data JSONB)", "CREATE TABLE texts (data TEXT)"]
    data = {"data": TEXT}
    queries = {
        "doc": query("INSERT INTO docs SELECT :data FROM texts", data),
        "text": query("INSERT INTO texts VALUES (:data)", data),
        "both": query(
            "SELECT t.data, d.data AS doc FROM docs d, texts AS t "
            "WHERE t.data = :data AND length(:data) = 4",
            data,
            data=TEXT,
            doc=TEXT,
        ),
    }
    async with database(url, ddl, "portable", **queries) as run:
        for name in ("text", "doc"):
            await run(name, data='"42"')
        assert await run("both", data='"42"') == [{"data": '"42"', "doc": '"42"'}]


async def test_a_simulated_write_gives_binary_columns_as_base64(database, tmp_path):
    made = query("INSERT INTO t DEFAULT VALUES RETURNING v", v=TEXT | {"format": "binary"})
    url = f"sqlite:///{tmp_path}/own.db"
    async with database(url, ["CREATE TABLE t (v BLOB)"], "portable", made=made) as run:
        [row] = await run.resources.session(Journal(), read_only=True).invoke("query", "made", {})
    assert base64.b64decode(row["v"], validate=True)


@pytest.mark.parametrize(
    ("kind", "schema", "stored"),
    [
        ("INTEGER", INTEGER, [1, 2, 3]),
        ("TEXT", TEXT, ["a,b", "NULL", "'"]),
        ("BYTEA", BYTE, ["AA==", "AQ==", "Ag=="]),
        ("TIMESTAMP", INSTANT, [f"2031-05-0{day}T09:00:00+09:00" for day in (1, 2, 3)]),
    ],
)
async def test_a_list_after_in_matches_its_items(database, url, kind, schema, stored):
    some = {"some": list_of(schema) | {"type": ["array", "null"]}}
    queries = {
        "add": query("INSERT INTO t VALUES (:n, :v)", {"n": INTEGER, "v": schema}),
        "within": query("SELECT n FROM t WHERE :some IS NULL OR v IN (:some)", some, n=INTEGER),
        "prune": query("DELETE FROM t WHERE v not /* keep */ in( :some )", some),
        "among": query("DELETE FROM t WHERE v NOT IN (:some, NULL)", some),
    }
    async with database(
        url, [f"CREATE TABLE t (n INTEGER, v {kind})"], "portable", **queries
    ) as run:
        for n, value in enumerate(stored):
            await run("add", n=n, v=value)
        assert await run("within", some=stored[1:]) == [{"n": 1}, {"n": 2}]
        assert await run("within", some=[]) == []
        assert len(await run("within", some=None)) == 3
        with pytest.raises(EffectRefused, match="stand alone"):
            await run("among", some=stored)
        assert await run("prune", some=None) == 0
        assert await run("prune", some=stored[:2]) == 1
        assert await run("prune", some=[]) == 2


async def test_two_columns_of_one_name_are_reported_and_never_guessed(database, url):
    ddl = ["CREATE TABLE t (id INTEGER)", "INSERT INTO t VALUES (1), (2)"]
    queries = {
        "differ": query("SELECT * FROM t a JOIN t b ON a.id < b.id", id=INTEGER),
        "agree": query("SELECT * FROM t a JOIN t b ON a.id = b.id", id=INTEGER),
    }
    async with database(url, ddl, "portable", **queries) as run:
        findings = await database_of(run.resources).findings()
        assert findings[0].message == "query differ gives 2 columns named id"
        with pytest.raises(DatabaseError, match="different columns named id"):
            await run("differ")
        assert len(await run("agree")) == 2


async def test_block_comments_nest(database, url):
    text = "SELECT 1 AS n /* a /* '; :b */ WHERE 1 = 0 -- */\n UNION SELECT length('/* */')"
    async with database(url, [], "portable", both=query(text + " ORDER BY 1", n=INTEGER)) as run:
        assert await run("both") == [{"n": 1}, {"n": 5}]


async def test_nul_and_65_bits_fit_neither_database(database, url):
    add = query("INSERT INTO t VALUES (:value)", {"value": {}})
    count = query("INSERT INTO t VALUES (:value)", {"value": INTEGER})
    async with database(url, ["CREATE TABLE t (v TEXT)"], "portable", add=add, count=count) as run:
        for value in ("a\0", ["\0"], {"\0": 1}):
            with pytest.raises(UnfitValue, match="parameter value has a NUL"):
                await run("add", value=value)
        with pytest.raises(UnfitValue, match="64 bits"):
            await run("count", value=2**63)
    assert sql(url, "SELECT * FROM t") == []


async def test_what_a_column_cannot_hold_is_unfit_and_is_not_quoted(database, postgres_url):
    unfit = {
        "integer": (INTEGER, 2**31),
        "varchar(3)": (TEXT, "SECRET"),
        "numeric(4, 2)": (NUMBER, 100),
        "uuid": (TEXT, "SECRET"),
        "mood": (TEXT, "SECRET"),
        "smallint[]": (list_of(INTEGER), [2**15]),
        "text UNIQUE": (TEXT, Random(0).randbytes(4000).hex()),
    }
    ddl = [*CUSTOM, *(f"CREATE TABLE t{n} (v {kind})" for n, kind in enumerate(unfit))]
    queries = {
        f"add{n}": query(f"INSERT INTO t{n} VALUES (:v)", {"v": schema})
        for n, (schema, _) in enumerate(unfit.values())
    }
    divide = query("SELECT :n / 0 AS n", {"n": INTEGER}, n=INTEGER)
    async with database(postgres_url, ddl, divide=divide, **queries) as run:
        for n, (_, value) in enumerate(unfit.values()):
            with pytest.raises(UnfitValue) as caught:
                await run(f"add{n}", v=value)
            assert "SECRET" not in str(caught.value)
        with pytest.raises(DatabaseError) as caught:
            await run("divide", n=1)
        assert not isinstance(caught.value, UnfitValue)
