"""What a spec's author gets for leaving `params` and `columns` out, and what lint tells them."""

from pathlib import Path

import pytest

from skillc.checks.check.query_types import described_differently
from skillc.compiler.codegen.generate import generate
from skillc.compiler.lint import lint
from skillc.compiler.spec.load import load_spec
from skillc.core.contract.model import ADDED_MARK
from skillc.core.sql import statements
from skillc.testing import SkillClient
from support.fuzzing import carrying, document, operation

pytestmark = pytest.mark.slow


SHOPS = """
CREATE TABLE shops (
    id INTEGER NOT NULL PRIMARY KEY, owner TEXT NOT NULL, name VARCHAR(5) NOT NULL, address TEXT,
    state TEXT NOT NULL DEFAULT 'open' CHECK (state IN ('open', 'shut')), motto TEXT,
    cents BIGINT NOT NULL DEFAULT 0, extra JSONB, opened DATE
);
"""
TEXT, INT32 = {"type": "string"}, {"type": "integer", "format": "int32"}
STATE = {"type": "string", "enum": ["open", "shut"]}
ADDRESS = {"$ref": "#/components/schemas/Address"}
SHOP = {"$ref": "#/components/schemas/Shop"}
MODELS = {
    "Address": {"type": "object", "required": ["city"], "properties": {"city": TEXT}},
    "Shop": {
        "type": "object",
        "required": ["id", "name"],
        "properties": {"id": INT32, "name": TEXT, "address": ADDRESS, "motto": TEXT},
    },
}


def write(workspace, queries, ddl=SHOPS, **database):
    run = operation("run", {"200": carrying({})}, {"type": "object"}, **{"x-effects": [*queries]})
    database = {"schema": "schema.sql", "queries": queries} | database
    spec = document({"/run": {"post": run}}, types="rich", database=database)
    workspace.spec("shops", spec | {"components": {"schemas": MODELS}})
    workspace.write("specs/shops/schema.sql", ddl)
    return load_spec(workspace.project, "shops", validate=False)


def as_query(sql, **more):
    return (
        {"sql": sql}
        | ({"rows": "many"} if "SELECT" in sql[:7] or "RETURNING" in sql else {})
        | more
    )


def published(workspace, query, **database):
    """The schemas of the parameters and the columns in the contract."""
    spec = write(workspace, {"q": query}, **{"dialect": "postgres"} | database)
    own = spec.contract.database.queries["q"]
    return tuple(
        {
            name: {k: v for k, v in one.source.items() if k != ADDED_MARK}
            for name, one in part.items()
        }
        for part in (own.params, own.columns)
    )


def findings(workspace, query, **database):
    found = lint(workspace.project, write(workspace, {"q": query}, **database), quick=True)
    own = (one for one in found if one.rule.startswith(("query-", "database-", "from-")))
    return [
        f"{one.rule}: {one.message}; {one.hint}" for one in own if one.rule != "query-may-differ"
    ]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("UPDATE shops SET name = :x WHERE id = 1", TEXT | {"maxLength": 5}),
        ("DELETE FROM shops WHERE name = :x", TEXT),
        ("UPDATE shops SET motto = :x WHERE id = 1", {"type": ["string", "null"]}),
        ("UPDATE shops SET motto = :x WHERE motto <> :x", TEXT),
        ("DELETE FROM shops WHERE id = :x", INT32),
        ("DELETE FROM shops WHERE state = :x", STATE),
        ("DELETE FROM shops WHERE state > :x", TEXT),
        ("DELETE FROM shops WHERE state LIKE :x", TEXT),
        ("DELETE FROM shops WHERE :x = 'all' OR state = :x", TEXT),
        ("DELETE FROM shops WHERE state IN (:x)", {"type": "array", "items": STATE}),
        (
            "DELETE FROM shops WHERE :x IS NULL OR id IN (:x)",
            {"type": ["array", "null"], "items": INT32, "default": None},
        ),
        (
            "DELETE FROM shops WHERE :x::text IS NULL OR id = :x",
            INT32 | {"type": ["integer", "null"], "default": None},
        ),
        ("DELETE FROM shops WHERE id = coalesce(:x, id)", INT32 | {"type": ["integer", "null"]}),
        (
            "DELETE FROM shops WHERE :x > 0 AND cents / 2.0 > :x",
            {"type": "number", "format": "numeric"},
        ),
        ("SELECT id FROM shops LIMIT :x", {"type": "integer", "format": "int64", "minimum": 0}),
    ],
)
def test_the_schema_of_a_parameter(workspace, sql, expected):
    assert published(workspace, as_query(sql))[0] == {"x": expected}


def test_a_declared_schema_wins_and_what_else_a_star_selects_is_dropped(workspace):
    query = as_query(
        "SELECT *, cents * 2 AS double FROM shops WHERE id = :id AND name = :name LIMIT :size",
        params={"id": {"type": "integer"}, "size": {"default": 20}},
        columns={"name": TEXT},
    )
    params, columns = published(workspace, query)
    size = {"type": "integer", "format": "int64", "minimum": 0, "default": 20}
    assert params == {"id": {"type": "integer"}, "name": TEXT, "size": size}
    assert columns == {"name": TEXT, "double": {"type": "integer"}}


def test_what_is_said_about_a_column_reaches_every_query(workspace):
    said = {
        "shops.owner": {"x-from": "user_id"},
        "shops.address": ADDRESS,
        "public.shops.state": {"x-pii": True},
        "shops.id": {"x-pii": False},
    }
    query = as_query(
        "SELECT owner, address, coalesce(state, 'open') AS state, id, id + 1 AS next "
        "FROM (SELECT * FROM shops) s WHERE owner = :me AND owner = :declared",
        params={"declared": TEXT},
    )
    params, columns = published(workspace, query, columns=said)
    assert params == dict.fromkeys(("me", "declared"), TEXT | {"x-from": "user_id"})
    assert columns == {
        "owner": TEXT,
        "address": {"anyOf": [ADDRESS, {"type": "null"}]},
        "state": STATE | {"x-pii": True},
        "id": INT32 | {"x-pii": False},
        "next": {"type": "integer"},
    }
    assert findings(workspace, query, columns=said) == []


def test_a_column_of_using_stands_for_both_sides(workspace):
    ddl = SHOPS + "CREATE TABLE visits (owner TEXT NOT NULL);"
    query = as_query("SELECT id FROM visits JOIN shops USING (owner) WHERE owner = :me")
    params, _ = published(workspace, query, ddl=ddl, columns={"shops.owner": {"x-from": "user_id"}})
    assert params == {"me": TEXT | {"x-from": "user_id"}}


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (
            as_query("SELECT nmae AS n FROM shops", columns={"n": TEXT}),
            "no column nmae; did you mean 'name'",
        ),
        (as_query("DELETE FROM shop WHERE true"), "no table shop; did you mean 'shops'"),
        (as_query("DELETE FROM shops AS s WHERE t.id = 1"), "t is not one of its tables"),
        (as_query("UPDATE shops SET moto = 'a' WHERE id = 1"), "did you mean 'motto'"),
        (as_query("INSERT INTO shops (idd) VALUES (1)"), "did you mean 'id'"),
        (as_query("SELECT 1 AS n FROM shops a, shops b WHERE id = 1"), "write a.id or b.id"),
        (
            as_query("SELECT id FROM shops WHERE :a = :b", params={"b": {}}),
            "add `params: {a: {type: string}}`",
        ),
        (
            as_query("SELECT id FROM shops WHERE id = :a OR name = :a"),
            "as integer and as varchar(5)",
        ),
        (as_query("SELECT :a AS b", params={"a": {}}), "add `columns: {b: {type: string}}`"),
        (as_query("SELECT id + 1 FROM shops"), "gives its column 1 no name"),
        (as_query("SELECT a.id, b.id FROM shops a, shops b"), "several columns named id"),
        (as_query("SELECT * FROM shops", columns={"nmae": TEXT}), "did you mean 'name'"),
        (
            as_query("SELECT id FROM shops", columns={"id": TEXT}),
            "query-types: query q gives id, which is integer",
        ),
        (
            as_query("SELECT name FROM shops", columns={"name": TEXT | {"minLength": 6}}),
            "varchar(5)",
        ),
        (
            as_query("SELECT state FROM shops", columns={"state": {"enum": ["gone"]}}),
            "'open', 'shut'",
        ),
        (
            as_query("SELECT opened FROM shops", columns={"opened": TEXT | {"format": "uuid"}}),
            "is date",
        ),
        (as_query("DELETE FROM shops WHERE name = :a", params={"a": INT32}), "has :a for name"),
        (as_query("SELECT id FROM shops", row=SHOP), "gives no column name, which its row needs"),
        (
            as_query("SELECT id, name, cents FROM shops", row=SHOP),
            "gives cents, which its row does not have",
        ),
        (as_query("SELECT id, motto AS name FROM shops", row=SHOP), "can give null for name"),
        (
            as_query("SELECT name AS id, name FROM shops", row=SHOP),
            "query-row: query q gives id, which is varchar",
        ),
        (
            as_query("SELECT * FROM shops", row=SHOP, columns={"id": {"type": "number"}}),
            "can be number",
        ),
        (as_query("SELECT id FROM shops", row=TEXT), "not an object"),
        (as_query("DELETE FROM shops WHERE id = 1", row=SHOP), "has row but no rows"),
    ],
)
@pytest.mark.parametrize("dialect", ["portable", "postgres"])
def test_lint_says_what_to_change(workspace, dialect, query, expected):
    (found,) = findings(workspace, query, dialect=dialect)
    assert expected in found


@pytest.mark.parametrize(
    "query",
    [
        as_query("SELECT id, state FROM shops", columns={"id": {"type": "number"}, "state": TEXT}),
        as_query("SELECT motto FROM shops", columns={"motto": {"enum": ["a"]}}),
        as_query("SELECT address, NULL AS n FROM shops", columns={"address": ADDRESS, "n": INT32}),
        as_query("DELETE FROM shops WHERE id IN (:id)", params={"id": INT32}),
        as_query("SELECT * FROM shops", row=SHOP),
        as_query("SELECT relname, ctid FROM pg_class", columns={"relname": TEXT, "ctid": TEXT}),
        as_query("SELECT r.a FROM shops, report(id) r WHERE b > 1", columns={"a": TEXT}),
    ],
)
def test_lint_accepts_wider_and_narrower_schemas_and_what_it_cannot_know(workspace, query):
    assert findings(workspace, query, dialect="postgres") == []


@pytest.mark.parametrize(
    "selected",
    [
        "mystery(id)",
        "lower(mystery(id))",
        "coalesce(mystery(id), 1)",
        "opened - :n",
        "ROW(id)",
        "mode() WITHIN GROUP ()",
        "length(name)",
    ],
)
def test_nothing_is_guessed(workspace, selected):
    ddl = SHOPS + "CREATE FUNCTION length(varchar) RETURNS bool LANGUAGE sql AS 'SELECT true';"
    _, columns = published(workspace, as_query(f"SELECT {selected} AS n FROM shops"), ddl=ddl)
    assert columns == {}


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"shops.adress": ADDRESS}, "did you mean 'address'"),
        ({"shop.address": ADDRESS}, "did you mean 'shops'"),
        ({"shops.id": ADDRESS}, "shops.id is integer"),
    ],
)
def test_an_entry_of_columns_must_fit_the_schema(workspace, columns, expected):
    (found,) = findings(workspace, as_query("SELECT 1 AS n"), columns=columns)
    assert expected in found


QUERIES = {
    "add": as_query(
        "INSERT INTO shops (id, owner, name, address, motto, extra) "
        "VALUES (:id, 'me', :name, :address, :motto, :extra) RETURNING *",
        rows="one",
    ),
    "with_motto": as_query("SELECT s.* FROM shops s WHERE motto IS NOT NULL"),
    "find": as_query(
        "SELECT * FROM shops WHERE (:name IS NULL OR name = :name) AND id IN (:ids)", row=SHOP
    ),
    "among": as_query("SELECT id FROM shops WHERE :states IS NULL OR state IN (:states)"),
    "total": as_query("SELECT coalesce(sum(cents), 0) AS cents FROM shops", rows="one"),
}
HANDLERS = """
    from generated.shops import models

    async def run(request, ctx):
        given = {"id": 1, "name": "a", "address": None, "motto": None, "extra": None}
        added = await ctx.db.add(**given | request.body)
        assert type(added) is models.ShopsRow
        assert all(type(row) is models.ShopsRow for row in await ctx.db.with_motto())
        assert await ctx.db.find(ids=[added.id], name="other") == []
        assert await ctx.db.among() == await ctx.db.among(states=["open"]) != []
        assert await ctx.db.among(states=["shut"]) == []
        (shop,) = await ctx.db.find(ids=[added.id])
        assert type(shop) is models.Shop
        cents = type((await ctx.db.total()).cents).__name__
        return {"shop": shop, "extra": added.extra, "cents": cents}
"""


@pytest.mark.parametrize(("dialect", "cents"), [("portable", "int"), ("postgres", "Decimal")])
def test_inferred_queries_run(workspace, request, dialect, cents):
    if dialect == "postgres":
        request.getfixturevalue("postgres")
    write(workspace, QUERIES, dialect=dialect, columns={"shops.address": ADDRESS})
    workspace.handlers("shops", HANDLERS)
    assert generate(workspace.project).failed == []
    assert "name: str | None = None" in workspace.read("generated/shops/operations.py")
    with SkillClient("shops", root=workspace.root) as client:
        bare = {"shop": {"id": 1, "name": "a"}, "extra": None, "cents": cents}
        assert client.post("/run", json={}).json() == bare
        full = {"id": 2, "name": "b", "address": {"city": "Ulm"}, "motto": "Hi"}
        answer = client.post("/run", json=full | {"extra": {"a": ["42"]}}).json()
        assert answer == {"shop": full, "extra": {"a": ["42"]}, "cents": cents}
        for unfit in ({"id": 2**31}, {"id": 3, "name": "too long"}):
            assert client.post("/run", json=unfit).status_code == 422


def test_check_finds_nothing_in_queries_that_are_inferred_rightly(workspace, postgres):
    folder = Path(__file__).parent
    listed = statements((folder / "queries.sql").read_text())
    queries = {f"q{n}": as_query(one.text()) for n, one in enumerate(listed)}
    spec = write(workspace, queries, (folder / "library.sql").read_text(), dialect="postgres")
    assert [one.message for one in described_differently(spec)] == []


def test_check_fails_where_postgres_has_another_type(workspace, postgres):
    # No reader of the schema can follow a change to PostgreSQL's own catalog.
    change = "UPDATE pg_attribute SET atttypid = 2950, attcollation = 0 WHERE attname = 'motto'"
    queries = {
        "read": as_query("SELECT motto FROM shops"),
        "remove": as_query("DELETE FROM shops WHERE motto = :motto"),
        "invalid": as_query("SELECT name, count(*) AS n FROM shops"),
    }
    write(workspace, queries, SHOPS + change, dialect="postgres")
    workspace.run("generate")
    output = workspace.run("check", "--skip", "fuzz", "--skip", "scan", expect=1).stdout
    assert "query read gives motto as uuid on PostgreSQL, but text was inferred" in output
    assert "query remove takes :motto as uuid on PostgreSQL" in output
    assert "query invalid is refused by PostgreSQL" in output
