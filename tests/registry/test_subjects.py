import json
import sqlite3
from decimal import Decimal

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from skillc.audit.masking import mask
from skillc.audit.subjects import Pseudonyms, subjects_in
from skillc.db import is_postgres
from skillc.registry.log import open_log
from skillc.schema.model import compile_schema
from support.changes import STRING, answer, array, content, document, obj
from support.registries import sql
from support.skills import generated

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
    ],
)
def test_marked_values_are_found_and_masked_whatever_else_the_schema_says(schema, value, found):
    assert sorted(subjects_in([compile_schema(schema)], value)) == found
    assert "kim" not in json.dumps(mask(compile_schema(schema | {"x-pii": False}), value))


class Handlers:
    async def add_note(self, request, ctx):
        await ctx.db.add(email="written@example.test")
        await ctx.db.owner()
        return {"to": "answered@example.test"}


def test_calls_are_found_by_person_and_unlinked_for_good(
    workspace, skillc, configured, monkeypatch
):
    email = STRING | MARKED | {"x-pii": False}
    queries = {
        "add": {"sql": "INSERT INTO people VALUES (:email)", "params": {"email": email}},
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
