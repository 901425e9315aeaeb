"""The skill over HTTP, on SQLite and on PostgreSQL, with the example billing service."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date, timedelta
from decimal import Decimal
from types import SimpleNamespace
from uuid import uuid4

import httpx
import psycopg
import pytest

from support.invoices import INVOICES, billing_service, invoice_project, new_invoice, records
from support.projects import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def site(request, tmp_path_factory):
    postgres = request.getfixturevalue("postgres") if request.param == "postgres" else None
    with billing_service() as billing:
        workspace = invoice_project(tmp_path_factory.mktemp("invoices"), billing, postgres)
        with workspace.serving() as client:
            yield SimpleNamespace(workspace=workspace, billing=billing, client=client)


@pytest.fixture(autouse=True)
def billing(site):
    site.billing.mode = "up"
    return site.billing


def create(client, key=None, **changes):
    headers = {"Idempotency-Key": str(key)} if key else {}
    return client.post(INVOICES, json=new_invoice(**changes), headers=headers)


def line(unit_price, quantity=1, vat_rate=19):
    return {
        "description": "A",
        "quantity": quantity,
        "unit_price": unit_price,
        "vat_rate": vat_rate,
    }


def sql(site, statement, variable="SKILL_CREATE_INVOICE__DATABASE_URL", file="data/*.sqlite3"):
    url = site.workspace.env.get(variable)
    database = (
        psycopg.connect(url, autocommit=True)
        if url
        else sqlite3.connect(next(site.workspace.project.state.glob(file)), isolation_level=None)
    )
    with closing(database):
        cursor = database.execute(statement)
        return cursor.fetchall() if cursor.description else None


def count(site, table="invoices"):
    return sql(site, f"SELECT count(*) FROM {table}")[0][0]


def test_an_invoice_is_stored_charged_and_read_back(site, billing):
    answer = create(site.client)
    invoice = answer.json()
    assert (answer.status_code, invoice["api_status"]) == (201, "accepted")
    assert invoice | new_invoice() == invoice
    assert invoice["vat"] == [
        {"vat_rate": 19, "net": 361.5, "vat": 68.69},
        {"vat_rate": 7, "net": 39.9, "vat": 2.79},
    ]
    assert [invoice[f"{kind}_total"] for kind in ("net", "vat", "gross")] == [401.4, 71.48, 472.88]
    issued, due = (date.fromisoformat(invoice[name]) for name in ("issue_date", "due_date"))
    assert due - issued == timedelta(days=14)
    assert billing.charges(invoice) == [47288]
    assert site.client.get(f"{INVOICES}/{invoice['invoice_id']}").json() == invoice


@pytest.mark.parametrize(
    ("lines", "gross", "status"),
    [
        ([line(0.1, 3, 0)], "0.30", "accepted"),
        ([line(0.02)] * 3, "0.07", "accepted"),
        ([line(1.5, vat_rate=7)], "1.61", "accepted"),
        ([line(999999.99, 9999)] * 100, "1189880988101.19", "rejected"),
    ],
)
def test_money_is_exact(site, lines, gross, status):
    created = create(site.client, lines=lines).json()
    read = site.client.get(f"{INVOICES}/{created['invoice_id']}")
    assert json.loads(read.text, parse_float=Decimal)["gross_total"] == Decimal(gross)
    assert (read.json(), created["api_status"]) == (created, status)


def test_a_key_stands_for_one_body(site, billing):
    key = uuid4()
    first = create(site.client, key, lines=[line(5)]).json()
    sent, stored = len(billing.received_keys), count(site)
    assert create(site.client, key, lines=[dict(reversed(line(5.0, 1.0).items()))]).json() == first
    other = create(site.client, key, lines=[line(5.01)])
    assert (other.status_code, other.json()["code"]) == (409, "idempotency_key_reused")
    assert (len(billing.received_keys), count(site)) == (sent, stored)


def test_fifty_concurrent_calls_on_one_key_make_one_invoice_and_one_charge(site, billing):
    key, invoices, lines = uuid4(), count(site), count(site, "invoice_lines")
    with ThreadPoolExecutor(50) as pool:
        answers = list(pool.map(lambda _: create(site.client, key), range(50)))
    invoice = answers[0].json()
    assert [(each.status_code, each.json()) for each in answers] == [(201, invoice)] * 50
    assert (count(site), count(site, "invoice_lines")) == (invoices + 1, lines + 2)
    assert billing.charges(invoice) == [47288]
    following = create(site.client).json()
    assert int(following["invoice_number"][-6:]) == int(invoice["invoice_number"][-6:]) + 1


@pytest.mark.parametrize(("mode", "charged_at_first"), [("down", []), ("mute", [47288])])
@pytest.mark.parametrize("by_key", [True, False])
def test_a_retry_completes_a_pending_invoice(site, billing, mode, charged_at_first, by_key):
    billing.mode, key = mode, uuid4() if by_key else None
    pending = create(site.client, key).json()
    url = f"{INVOICES}/{pending['invoice_id']}"
    assert (pending["api_status"], billing.charges(pending)) == ("pending", charged_at_first)
    assert site.client.get(url).json() == pending
    billing.mode = "up"
    again = create(site.client, key) if by_key else site.client.post(f"{url}/billing")
    assert again.json() == site.client.get(url).json() == pending | {"api_status": "accepted"}
    assert billing.charges(pending) == [47288]


def test_nothing_is_written_while_the_log_fails(site, billing):
    def rename(old, new):
        sql(site, f"ALTER TABLE {old} RENAME TO {new}", "SKILLC_DATABASE_URL", "registry.db")

    before = count(site), len(billing.received_keys)
    rename("skillc_log", "elsewhere")
    try:
        answer = create(site.client)
    finally:
        rename("elsewhere", "skillc_log")
    assert (answer.status_code, answer.json()["code"]) == (503, "unavailable")
    assert (count(site), len(billing.received_keys)) == before
    assert create(site.client).status_code == 201


def test_users_are_apart_and_a_killed_server_loses_no_record(site, billing):
    key = uuid4()
    theirs = create(site.client, key).json()
    with site.workspace.serving("serve", "--user", "other") as other:
        url = f"{INVOICES}/{theirs['invoice_id']}"
        assert other.get(url).status_code == other.post(f"{url}/billing").status_code == 404
        assert create(other, key).json()["invoice_id"] != theirs["invoice_id"]

        billing.received_keys.clear()
        answered = []

        def keep_calling(_):
            for _ in range(200):
                try:
                    answered.append(create(other, uuid4()).json()["invoice_id"])
                except httpx.TransportError:
                    return

        with ThreadPoolExecutor(16) as pool:
            callers = pool.map(keep_calling, range(16))
            eventually(lambda: len(answered) >= 40)
            other.process.kill()
            list(callers)

    logged = records(site.workspace, "--user", "other", "--operation", "create_invoice")
    finished = {each["output"]["body"]["invoice_id"] for each in logged if each["status"] == 201}
    announced = {
        action["input"]["headers"]["Idempotency-Key"]
        for each in logged
        for action in each["actions"]
        if action["kind"] == "upstream"
    }
    assert set(answered) <= finished
    assert set(answered) <= set(billing.received_keys) <= announced
    without_lines = "invoices WHERE invoice_id NOT IN (SELECT invoice_id FROM invoice_lines)"
    assert count(site, without_lines) == 0
