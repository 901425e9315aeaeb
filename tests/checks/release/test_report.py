import asyncio
import json
import time
from html.parser import HTMLParser

import pytest

from skillc.compiler.diff import compare
from skillc.compiler.diff.datamap import data_map
from skillc.compiler.spec.load import load_spec
from skillc.effects.database.compiler.tables import tables_of
from skillc.registry.log import open_log
from skillc.runtime.audit.records import Action, CallRecord
from support.changes import STRING, answer, array, closed, content, document, obj, ref
from support.gateways import Site
from support.registries import sql, tamper

MARKUP = "<script>alert(1)</script>"
EMAIL = STRING | {"x-subject": True}
DDL = "CREATE TABLE a (id INT, name TEXT);\nCREATE TABLE b (a_id INT, total INT);"


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT name, count(*) AS n FROM a GROUP BY name ORDER BY n", "a: name >"),
        ("SELECT x.*, total FROM a AS x JOIN b ON b.a_id = x.id", "a: * id >; b: a_id total >"),
        ("SELECT * FROM a WHERE EXISTS (SELECT 1 FROM b WHERE a_id = id)", "a: * id >; b: a_id >"),
        ("WITH w AS (SELECT name FROM a) SELECT name FROM w", "a: name >"),
        ("SELECT what FROM s.c JOIN d ON true", "d: what >; s.c: what >"),
        ("INSERT INTO a VALUES (1, :name) RETURNING id", "a: id > *"),
        ("INSERT INTO b (total) SELECT id FROM a", "a: id >; b: > total"),
        (
            "INSERT INTO a (id) VALUES (1) ON CONFLICT (id) DO UPDATE SET name = excluded.name",
            "a: id > id name",
        ),
        ("UPDATE b SET total = total + 1 WHERE a_id = :id", "b: a_id total > total"),
        ("UPDATE a SET name = 'x' FROM b WHERE id = a_id", "a: id > name; b: a_id >"),
        ("WITH g AS (DELETE FROM a WHERE id = 1 RETURNING name) SELECT * FROM g", "a: id name > *"),
        (
            (
                "MERGE INTO b USING a ON a_id = id WHEN MATCHED THEN UPDATE SET total = 0 "
                "WHEN NOT MATCHED THEN INSERT (a_id) VALUES (id)"
            ),
            "a: id >; b: a_id > a_id total",
        ),
        ("MERGE INTO b USING a ON true WHEN MATCHED THEN DELETE", "a: >; b: > *"),
        ("CALL tidy(1)", "(a procedure, or SQL that cannot be parsed): * > *"),
    ],
)
def test_the_columns_that_a_query_reads_and_writes(query, expected):
    uses = sorted(tables_of(query, DDL).items())
    texts = (" ".join([f"{n}:", *sorted(use.reads), ">", *sorted(use.writes)]) for n, use in uses)
    assert "; ".join(texts) == expected


def crm(workspace, version=1, effects=("add",), email=EMAIL):
    queries = {
        "add": {"sql": "INSERT INTO people (email) VALUES (:email)", "params": {"email": email}},
        "copy": {"sql": "INSERT INTO leads (text) VALUES (:text)", "params": {"text": STRING}},
        "count": {"sql": "SELECT n FROM totals", "rows": "one", "columns": {"n": STRING}},
    }
    mailer = document(
        operationId="send", requestBody=content(closed(to=STRING, urgent={"type": "boolean"}))
    )
    workspace.write("specs/crm/mailer.json", mailer)
    skill = {
        "version": version,
        "purpose": f"Keep in touch {MARKUP}",
        "database": {"queries": queries},
        "upstreams": {"mailer": {"spec": "mailer.json", "operations": ["send"]}},
    }
    person = closed(email=email, friends=array(ref("Person")), kind={"enum": ["a"]}, note=STRING)
    person["properties"] |= {
        "address": obj(city=STRING) | {"x-pii": True},
        "id": STRING | {"x-pii": True, "readOnly": True},
        "team": STRING | {"x-pii": False},
    }
    spec = document(
        top={"x-skill": skill, "components": {"schemas": {"Person": person}}},
        parameters=[{"name": "phone", "in": "query", "schema": STRING, "x-pii": True}],
        requestBody=content(ref("Person")),
        responses={"200": answer(closed(id=STRING | {"x-pii": True}))},
        **{"x-effects": list(effects)},
    )
    workspace.spec("crm", spec)
    workspace.handlers("crm", "async def add_note(request, ctx): ...\n")
    return load_spec(workspace.project, "crm", validate=False).contract


def test_the_data_map_has_only_what_an_operation_may_use(workspace):
    [found] = data_map(crm(workspace, effects=["add", "mailer.send"]))
    own = [path for path in found.takes.personal if "friends" not in path]
    assert own == ["body/address/city", "body/email", "query/phone"]
    assert ("body/note" in found.takes.unclassified, found.returns.personal) == (True, ["body/id"])
    assert "body/kind" in found.takes.unclassified
    assert "team" not in str(found.takes)
    assert [(t.name, t.writes, t.personal) for t in found.tables] == [
        ("people", ["email"], ["email"])
    ]
    assert [(r.name, r.fields.unclassified) for r in found.recipients] == [
        ("mailer", ["body/to", "body/urgent"])
    ]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"effects": ["add", "count"]}, []),
        ({"effects": ["add", "copy"]}, ["table leads: is a new table for personal data"]),
        ({"effects": ["add", "mailer.send"]}, ["upstream mailer, send: is a new recipient"]),
        ({"email": STRING | {"x-pii": True}}, ["addNote: no longer links its calls"]),
    ],
)
def test_diff_reports_a_new_place_for_personal_data(workspace, change, expected):
    changes = compare(crm(workspace), crm(workspace, **change))
    found = [one.message for one in changes if one.rule == "personal-data-changed"]
    assert len(found) == len(expected)
    assert all(
        text.startswith(f"review: {start}") for text, start in zip(found, expected, strict=True)
    )


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links |= {value for name, value in attrs if name in ("src", "href")}

    def handle_data(self, data):
        self.text += data


def test_the_report_of_a_period(workspace, skillc, configured):
    site = Site(workspace, configured)
    for version, effects in ((1, ["add"]), (2, ["add", "mailer.send"])):
        crm(workspace, version, effects)
        site.deploy("crm")
    skillc("keys", "revoke", site.key("crm", user="gone"))
    site.key("crm", user=MARKUP)
    write, read = Action("query", "add", True, outcome="ok"), Action("query", "count", False)
    unsent = Action("query", "add", True, outcome="not_sent")
    facts = {"user_id": "ana", "skill_id": "crm", "version": 2, "operation": "add_note"}
    time.sleep(0.01)
    with site.database() as db:
        start = db.now()
    log, now = open_log(configured, seconds=60), start.timestamp() + 0.001
    for record in (
        CallRecord("early", now - 60, status=200, actions=[write], **facts),
        CallRecord("done", now, status=200, actions=[write, read, write, unsent], **facts),
        CallRecord("running", now, actions=[write], **facts),
        CallRecord("refused", now, status=429, call_count=5, **facts),
        CallRecord("unserved", now, "ana", "crm", status=503, call_count=3),
        CallRecord("lost", now, skill_id=MARKUP, version=9, status=404),
    ):
        asyncio.run(log.write(record))
    asyncio.run(log.aclose())

    report = json.loads(skillc("report", "--since", start.isoformat(), "--format", "json").stdout)
    [version] = report["versions"]
    assert (version["version"], version["released"]["by"]) == (2, "tester")
    assert [(span["by"], span["until"]) for span in version["live"]] == [("operator", None)]
    assert [(one["by"], one["signed"]) for one in version["approvals"]] == [("reviewer", False)]
    assert version["operations"][0]["recipients"][0]["name"] == "mailer"
    figures = ("calls", "succeeded", "refused", "failed", "writes")
    counts = {(r["skill"], r["version"]): [r[k] for k in figures] for r in report["calls"]}
    assert counts == {
        ("crm", 2): [7, 1, 5, 1, 3],
        ("crm", None): [3, 0, 0, 3, 0],
        (None, None): [1, 0, 1, 0, 0],
    }
    assert [(r["skill"], r["calls"]) for r in report["calls_by_skill"]] == [("crm", 10), (None, 1)]
    assert [report["total"][k] for k in figures] == [11, 1, 6, 4, 3]
    assert (report["calls_without_caller"], report["calls_of_other_callers"]) == (1, 0)
    assert [key["user_id"] for key in report["keys"]] == [MARKUP]
    assert [(caller["user_id"], caller["calls"]) for caller in report["callers"]] == [("ana", 10)]
    assert (report["verification"]["ok"], report["history"]) == (True, [])

    sql(configured, "DELETE FROM skillc_keys WHERE user_id = 'gone'")
    tamper(configured, "UPDATE skillc_log SET actions = '7' WHERE call_id = 'done'")
    tamper(configured, "UPDATE skillc_bundles SET content = 'x' WHERE version = 1")
    assert "2 problems" in skillc("report", "--out", "out/report.html").stderr
    page = Page((workspace.root / "out/report.html").read_text(encoding="utf-8"))
    assert page.tags.isdisjoint({"script", "link", "img"})
    assert all(link.startswith("#") for link in page.links)
    for text in (
        f"Keep in touch {MARKUP}",
        "body/address/city",
        "gone",
        "call done",
        "was changed",
    ):
        assert text in page.text
    skillc("report", "--since", "1d", "--until", "2d", expect=2)
