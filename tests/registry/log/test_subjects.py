import asyncio
import json
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from skillc.core.errors import SkillcError
from skillc.core.schema.model import compile_schema
from skillc.registry.location import opened
from skillc.registry.log import calls, open_log, subjects
from skillc.runtime.audit.masking import mask
from skillc.runtime.audit.records import CallRecord
from skillc.runtime.audit.subjects import MAX_LINKS, Pseudonyms, Subjects, subjects_in
from skillc.runtime.db import is_postgres
from support.changes import STRING, answer, array, content, document, obj
from support.projects import eventually
from support.registries import sql
from support.skills import generated

pytestmark = pytest.mark.slow


KEY = "made-up-for-this-test-0123456789"
MARKED = {"x-subject": True}


@pytest.mark.parametrize(
    ("schema", "value", "found"),
    [
        (obj(a=MARKED, b=STRING), {"a": "kim", "b": "no", "c": "no"}, ["kim"]),
        (
            array(MARKED),
            [42, 42.0, Decimal("1E+2"), 0.5, True, None, " "],
            ["0.5", "100", "42", "42"],
        ),
        (array(STRING) | MARKED, ["kim", "lou"], ["kim", "lou"]),
        ({"prefixItems": [STRING, MARKED]}, ["no", "kim", "no"], ["kim"]),
        ({"oneOf": [obj(a=MARKED), obj(b=STRING)]}, {"a": "kim", "b": "no"}, ["kim"]),
        ({"patternProperties": {"^to": MARKED}}, {"to1": "kim", "cc": "no"}, ["kim"]),
        ({"propertyNames": MARKED}, {"kim": "no"}, ["kim"]),
        (obj(a=MARKED, next=obj(next=obj(a=MARKED))), {"next": {"next": {"a": "kim"}}}, ["kim"]),
        (obj(a={"x-subject": False}), {"a": "no"}, []),
        (obj(a=MARKED), "not an object", []),
        (array(obj(a=MARKED)), [{"a": "kim"}, "no", {"a": "lou", "b": "no"}], ["kim", "lou"]),
        (array({"prefixItems": [STRING], "items": MARKED}), [["no", "kim"], ["no"]], ["kim"]),
    ],
)
def test_marked_values_are_found_and_masked_whatever_else_the_schema_says(schema, value, found):
    assert sorted(subjects_in([compile_schema(schema)], value)) == found
    assert "kim" not in json.dumps(mask(compile_schema(schema | {"x-pii": False}), value))


class Handlers:
    async def add_note(self, request, ctx):
        await ctx.db.add(email="written@example.test")
        await ctx.db.owner()
        await ctx.db.mine()
        return {"to": "answered@example.test"}


def test_calls_are_found_by_person_and_unlinked_for_good(
    workspace, skillc, configured, monkeypatch
):
    email = STRING | MARKED | {"x-pii": False}
    queries = {
        "add": {"sql": "INSERT INTO people VALUES (:email)", "params": {"email": email}},
        "mine": {
            "sql": "DELETE FROM people WHERE email = :user",
            "params": {"user": email | {"x-from": "user_id"}},
        },
        "owner": {
            "sql": "SELECT email FROM people LIMIT 1",
            "rows": "one",
            "columns": {"email": email},
        },
    }
    spec = document(
        top={"x-skill": {"database": {"queries": queries}}},
        parameters=[{"name": "X-Customer", "in": "header", "schema": {"type": "integer"}} | MARKED],
        requestBody=content(obj(email=email, age={"type": "integer"})),
        responses={"200": answer(obj(to=email))},
    )
    with sqlite3.connect(workspace.root / "people.db") as people:
        people.executescript(
            "CREATE TABLE people (email); INSERT INTO people VALUES ('read@example.test')"
        )
    people.close()
    monkeypatch.setenv("SKILL_CRM__DATABASE_URL", f"sqlite:///{workspace.root}/people.db")
    assert "SKILLC_SUBJECT_KEY" in skillc("logs", "--subject", "kim", expect=2).stderr
    monkeypatch.setenv("SKILLC_SUBJECT_KEY", KEY)
    app, log = FastAPI(), open_log(configured, seconds=60)
    routes = generated(workspace, "crm", spec).routes
    app.include_router(routes.create_router(Handlers(), identify=lambda _: ("ana", None), log=log))
    with TestClient(app) as client:
        client.post("/notes", json={"email": "Kim@Example.test"}, headers={"x-customer": "4711007"})
        client.post("/notes", json={"email": "lou@example.test"})
        client.post("/notes", json={"email": "kim@example.test", "age": "invalid"})
        client.portal.call(log.aclose)

    def statuses(value):
        lines = skillc("logs", "--subject", value, "--format", "json").stdout.splitlines()
        return [json.loads(line)["status"] for line in lines]

    assert (statuses("kim@example.test"), statuses("4711007"), statuses("x")) == (
        [200, 422],
        [200],
        [],
    )
    for name in ("written", "read", "answered"):
        assert statuses(f"{name}@example.test") == [200, 200]
    assert statuses("ana") == [200, 200]

    erase = ("logs", "erase", "--subject", "kim@example.test")
    skillc(*erase, "--note", "KIM@example.test asked", expect=2)
    assert "unlinked 2 calls" in skillc(*erase, "--by", "ana", "--note", "ticket 7").stdout
    assert (statuses("kim@example.test"), statuses("lou@example.test")) == ([], [200])
    assert "erased: 2 links" in skillc("logs", "verify").stdout
    if is_postgres(configured):
        tables = ("log", "commits", "history")
        stored = str([sql(configured, f"SELECT * FROM skillc_{table}") for table in tables])
    else:
        stored = str([file.read_bytes() for file in workspace.root.glob("registry.db*")])
    kim, lou = (Pseudonyms(KEY).of(f"{name}@example.test") for name in ("kim", "lou"))
    assert [text in stored for text in (lou, kim, "xample.test", "4711007")] == [
        True,
        False,
        False,
        False,
    ]

    sql(configured, f"DELETE FROM skillc_log WHERE subject = '{lou}'")
    assert "1 link to people went missing" in skillc("logs", "verify", expect=1).stdout


class EmptyHandlers:
    async def add_note(self, request, ctx):
        return {}


def test_without_a_key_sqlite_gets_one_and_postgres_refuses_the_skill(
    workspace, skillc, configured
):
    spec = document(requestBody=content(STRING | MARKED), responses={"200": answer(obj())})
    routes, log = generated(workspace, "crm", spec).routes, open_log(configured, seconds=60)
    options = {"identify": lambda _: ("ana", None), "log": log}
    if is_postgres(configured):
        with pytest.raises(SkillcError, match="needs SKILLC_SUBJECT_KEY"):
            routes.create_router(EmptyHandlers(), **options)
        return
    for _ in ("first server", "second server"):
        app = FastAPI()
        app.include_router(routes.create_router(EmptyHandlers(), **options))
        with TestClient(app) as client:
            assert client.post("/notes", json="kim").status_code == 200
            client.portal.call(log.aclose)
    assert (workspace.root / "registry.subject-key").stat().st_mode & 0o077 == 0
    assert "unlinked 2 calls" in skillc("logs", "erase", "--subject", "kim").stdout


def about(call_id, people, key=KEY):
    record = CallRecord(call_id, time.time(), status=200, subject_key_id=Pseudonyms(key).id)
    record.subjects = Subjects(Pseudonyms(key))
    record.subjects.extend(people)
    return record


def store(url, *records):
    async def write():
        log = open_log(url, seconds=60)
        await asyncio.gather(*map(log.write, records))
        await log.aclose()

    asyncio.run(write())


def test_search_and_erasure_say_what_they_can_miss(skillc, configured, monkeypatch):
    monkeypatch.setenv("SKILLC_SUBJECT_KEY", KEY)
    commands = ("logs", "--subject", "kim"), ("logs", "erase", "--subject", "kim")
    store(configured, about("a", ["kim"], key="an earlier key, also made up"))
    for command in commands:
        assert "no link in the log was made with this key" in skillc(*command, expect=2).stderr

    store(configured, about("crowd", [*map(str, range(MAX_LINKS)), "kim"]))
    for command in commands:
        said = skillc(*command).stderr
        assert "another SKILLC_SUBJECT_KEY made 1 link" in said
        assert "first 10,000 people are linked in 1 call, such as crowd" in said


async def test_calls_about_many_people_hold_up_no_other_and_survive_cancellation(url):
    log, people = open_log(url, seconds=60), list(map(str, range(2500)))
    crowds = [asyncio.create_task(log.write(about(name, people))) for name in "abc"]
    await log.write(about("small", ["kim"]))
    assert not any(crowd.done() for crowd in crowds)
    crowds.pop(0).cancel()
    await asyncio.gather(*crowds)
    await log.aclose()
    counts = "SELECT call_id, count(*), count(DISTINCT subject) FROM skillc_log GROUP BY 1"
    assert sorted(sql(url, counts)) == [*((name, 2501, 2500) for name in "abc"), ("small", 2, 1)]


def erase_kim(url):
    with opened(url) as db:
        return subjects.erase(db, Pseudonyms(KEY).of("kim"), "ana")


def test_an_erasure_in_several_parts_still_verifies(skillc, configured, monkeypatch):
    monkeypatch.setattr(subjects, "_LINKS_PER_ERASURE", 2)
    store(configured, *(about(name, ["kim", "lou"]) for name in "abc"))
    assert erase_kim(configured) == 3
    assert "erased: 3 links" in skillc("logs", "verify").stdout


def test_calls_are_logged_while_an_erasure_waits_for_a_reader(tmp_path):
    url = f"sqlite:///{tmp_path}/registry.db"
    store(url, about("a", ["kim"]))
    with ThreadPoolExecutor() as pool, opened(url) as reader:
        with reader.snapshot():
            assert len(list(calls.read(reader, calls.Filter()))) == 1
            erasure = pool.submit(erase_kim, url)
            eventually(lambda: not sql(url, "SELECT 1 FROM skillc_log WHERE part = 'subject'"))
            for name in "bcd":
                store(url, about(name, ["lou"]))
            assert not erasure.done()
        assert erasure.result() == 1
        stored = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert Pseudonyms(KEY).of("kim").encode() not in stored
