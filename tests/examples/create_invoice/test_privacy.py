"""Marker strings go into every part of requests, answers and exceptions. None may be kept."""

import json
from types import SimpleNamespace

import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.effects import scripted_upstream, write_skill
from support.gateways import Site
from support.invoices import INVOICES, TOKEN, invoice_project, new_invoice, records

pytestmark = pytest.mark.slow


MARK, NUMBER = "zqmarkzq", 987654321
TEXT, ANY = {"type": "string"}, {"content": {"application/json": {"schema": {}}}}
CHARGE = {"charge_id": "ch_" + "0" * 16, "invoice_number": "RE", "amount_cents": NUMBER}

# A careless skill: whatever it is given ends up in an exception, a query or its answer.
HANDLERS = """
import asyncio

from generated.notes import operations
from skillc.runtime import DatabaseError, UpstreamRefused


async def mishandle(request, ctx):
    value, text = request.body, request.query.text
    match request.path.how:
        case "raise":
            error = KeyError(value, text)
            error.add_note(text)
            raise ExceptionGroup(text, [error]) from ValueError(text)
        case "pose":
            raise DatabaseError(text) from UpstreamRefused(text, 400, value)
        case "stray":
            asyncio.ensure_future(asyncio.to_thread(int, text))
            await asyncio.sleep(0.01)
        case "invalid":
            return operations.Mishandle409({text: value})
        case "bind":
            await ctx.db.add(text={text: value})
        case "duplicate":
            async with ctx.db.transaction():
                await ctx.db.add(text=text)
                await ctx.db.add(text=text)
        case "row":
            await ctx.db.as_number(text=text)
        case "slow":
            async with ctx.db.transaction():
                await ctx.db.add(text=text)
                await ctx.db.slow()
    return {text: value, "row": await ctx.db.echo(text=text), "stored": await ctx.db.count()}
"""
WAYS = {"answer": 200, "stray": 200} | dict.fromkeys(
    ("raise", "pose", "invalid", "bind", "duplicate"), 500
)
ENDLESS = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c)"
QUERIES = {
    "add": {"sql": "INSERT INTO notes VALUES (:text)", "params": {"text": TEXT}},
    "count": {"sql": "SELECT text FROM notes"},
    "slow": {"sql": f"{ENDLESS} SELECT count(*) FROM c"},
    **{
        name: {"sql": sql, "params": {"text": TEXT}, "rows": "one", "columns": {"it": TEXT}}
        for name, sql in (
            ("echo", "SELECT :text AS it"),
            ("as_number", "SELECT CAST(:text AS INTEGER) AS it"),
        )
    },
}
QUERIES["as_number"]["x-lint-ignore"] = {"query-types": "Its row is meant to be refused."}
DDL = "CREATE TABLE notes (text TEXT UNIQUE)"
MISHANDLE = {
    "operationId": "mishandle",
    "x-timeout": 3,
    "parameters": [
        {"name": "how", "in": "path", "required": True, "schema": TEXT},
        {"name": "text", "in": "query", "required": True, "schema": TEXT},
    ],
    "requestBody": ANY,
    "responses": {
        "200": {"description": "Anything."} | ANY,
        "409": {"description": "Text.", "content": {"application/json": {"schema": TEXT}}},
    },
}

marked = st.builds(
    "{}{}{}".format, st.text("aü'\"%\\/ ", max_size=3), st.just(MARK), st.integers(0, 9)
)
values = st.recursive(
    marked | st.just(NUMBER),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(marked, inner, max_size=2),
    max_leaves=3,
)


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for inner in value.values() if isinstance(value, dict) else value:
            yield from containers(inner)


@st.composite
def damaged(draw, make):
    """With one marked value in place of a member, or beside the others."""
    value = make()
    target = draw(st.sampled_from([each for each in containers(value) if isinstance(each, dict)]))
    target[draw(st.sampled_from(sorted(target)) | marked)] = draw(values)
    return value


def marked_invoice():
    invoice = new_invoice(order_reference=MARK)
    invoice["customer"] |= {"name": MARK, "email": f"{MARK}@x.example", "vat_id": f"DE{NUMBER}"}
    invoice["customer"]["address"] |= {"street": MARK, "city": MARK}
    invoice["lines"][0]["description"] = MARK
    return invoice


# The billing spec makes its own ids public, so those are left alone.
billing_answers = st.one_of(
    st.builds(lambda key, value: (201, CHARGE | {key: value}), marked, values),
    st.builds(lambda value: (201, CHARGE | {"amount_cents": value}), values),
    st.tuples(st.sampled_from([402, 409, 418]), st.fixed_dictionaries({"error": values})),
    st.just((201, MARK.encode(), {"Content-Type": f"text/{MARK}", MARK: MARK})),
    st.just((302, MARK.encode(), {"Location": f"/{MARK}"})),
)


def behind_a_gateway(workspace):
    released = Site(workspace, workspace.env["SKILLC_DATABASE_URL"])
    for skill in ("create_invoice", "notes"):
        released.deploy(skill)
    return released.gateway(released.key("create_invoice", "notes"))


@pytest.fixture(scope="module", params=["serve on SQLite", "gateway on PostgreSQL"])
def site(request, tmp_path_factory):
    postgres = request.getfixturevalue("postgres") if "PostgreSQL" in request.param else None
    with scripted_upstream() as billing:
        workspace = invoice_project(tmp_path_factory.mktemp("privacy"), billing, postgres)
        skill = {"strict": False, "database": {"schema": "schema.sql", "queries": QUERIES}}
        write_skill(workspace, skill, {"schema.sql": DDL}, {"/{how}": {"post": MISHANDLE}})
        workspace.handlers("notes", HANDLERS)
        workspace.run("generate", "notes")
        if postgres:
            url = workspace.env["SKILL_NOTES__DATABASE_URL"] = postgres.create_database()
            with psycopg.connect(url) as database:
                database.execute(DDL)
        with behind_a_gateway(workspace) if postgres else workspace.serving() as client:
            yield SimpleNamespace(
                workspace=workspace, billing=billing, client=client, is_gateway=bool(postgres)
            )


def test_no_marker_reaches_the_log_or_the_console(site):
    client, statuses = site.client, []
    # PostgreSQL refuses the text as a number. SQLite makes it 0, which the column's type refuses.
    ways = WAYS | {"row": 422 if site.is_gateway else 500}

    def send(method, url, **request):
        headers = {MARK: MARK, "Cookie": f"{MARK}={MARK}", "Authorization": f"Bearer {MARK}"}
        headers |= request.pop("headers", {})
        if "Authorization" in client.headers and not url.startswith(f"/skills/{MARK}"):
            del headers["Authorization"]
        answer = client.request(method, url, headers=headers, **request)
        statuses.append(answer.status_code)
        return answer.status_code

    @settings(max_examples=20)
    @given(damaged(marked_invoice), billing_answers, marked, values)
    def plant(invoice, billing_answer, text, value):
        site.billing.script = [billing_answer]
        key = {"Idempotency-Key": f"{MARK}{len(statuses)}"}
        assert send("POST", INVOICES, json=marked_invoice(), headers=key) == 201
        send("POST", INVOICES, json=invoice, headers=key)
        send(
            "POST",
            INVOICES,
            json=invoice,
            params={text: text},
            headers={"Idempotency-Key": f"!{MARK}"},
        )
        for how, status in ways.items():
            assert send("POST", f"/skills/notes/{how}", json=value, params={"text": text}) == status

    plant()
    send("POST", INVOICES, json=new_invoice(), headers={"Idempotency-Key": f"{MARK}0"})
    for content in (f'{{"{MARK}": {MARK}', f'{{"{MARK}": 1, "{MARK}": 2}}', MARK * 200_000):
        send("POST", INVOICES, content=content, headers={"Content-Type": "application/json"})
    send("POST", INVOICES, content=MARK, headers={"Content-Type": f"text/{MARK}"})
    for url in (f"{INVOICES}/{MARK}", f"/skills/create_invoice/{MARK}", f"/skills/{MARK}/{MARK}"):
        send("GET", url, params={MARK: MARK})
    send("PUT", INVOICES, json=marked_invoice())

    logged = records(site.workspace)
    assert set(statuses) - {401} == {200, 201, 400, 404, 405, 409, 413, 415, 422, 500}
    assert [each["status"] for each in logged] == statuses
    kept = {"the log": json.dumps(logged)}
    if site.is_gateway:  # `serve` shows the developer each exception's message.
        kept["the console"] = site.client.console.read_text()
    for path in site.workspace.project.state.glob("registry.db*"):
        kept[path.name] = path.read_bytes().decode("latin-1")
    for place, text in kept.items():
        for marker in (MARK, str(NUMBER), TOKEN):
            at = text.lower().find(marker)
            assert at < 0, f"{place}: {text[max(at - 300, 0) : at + 50]}"
    assert "handlers.py" in kept["the log"]


def test_a_slow_call_ends_with_504_and_is_rolled_back(site):
    def call(how):
        return site.client.post(f"/skills/notes/{how}", json=1, params={"text": "a"})

    slow = call("slow")
    assert (slow.status_code, slow.json()["code"]) == (504, "timeout")
    assert call("answer").json()["stored"] == 0
    (record,) = records(site.workspace, "--call", slow.json()["call_id"])
    assert [(each["name"], each["outcome"]) for each in record["actions"]] == [
        ("begin", "ok"),
        ("add", "ok"),
        ("slow", "cancelled"),
        ("rollback", "ok"),
    ]
