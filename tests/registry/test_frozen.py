"""What an earlier skillc stored still runs. frozen/freeze.py wrote these files."""

import json
from pathlib import Path

import pytest

from skillc.registry.location import connect, opened
from skillc.registry.releases import versions
from skillc.registry.releases.approvals import Policy, refusal
from skillc.registry.signing.signers import AllowedSigners
from skillc.runtime.db import is_postgres
from support.gateways import Site
from support.projects import free_port
from support.registries import plain_connection, sql, tamper

pytestmark = pytest.mark.slow


FORMATS = sorted(Path(__file__).with_name("frozen").glob("format_*"))
KEY = f"skc_{'0' * 12}_{'0' * 64}"

OBJECTS = {
    False: "SELECT name, sql FROM sqlite_master",
    True: """
        SELECT proname, prosrc FROM pg_proc WHERE pronamespace = 'public'::regnamespace
        UNION SELECT tgname, pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal
        UNION SELECT indexname, indexdef FROM pg_indexes WHERE schemaname = 'public'
        UNION SELECT table_name, concat_ws(' ', column_name, data_type, is_nullable, column_default)
        FROM information_schema.columns WHERE table_schema = 'public'
    """,
}


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
def frozen(request, configured):
    dump = request.param / ("postgres.sql" if is_postgres(configured) else "sqlite.sql")
    bundle = (request.param / "bundle.zip").read_bytes()
    text = dump.read_text(encoding="utf-8").replace("<bundle>", bundle.hex())
    with plain_connection(configured) as plain:
        (plain.execute if is_postgres(configured) else plain.executescript)(text)
    return configured


def test_a_frozen_registry_upgrades_to_what_a_new_one_is(frozen, request, tmp_path):
    is_server = is_postgres(frozen)
    new = request.getfixturevalue("postgres_url") if is_server else f"sqlite:///{tmp_path}/new.db"
    for url in (frozen, new):
        connect(url).close()
    assert set(sql(frozen, OBJECTS[is_server])) == set(sql(new, OBJECTS[is_server]))


def test_the_upgrade_keeps_every_stored_value(frozen):
    tables = ("bundles", "approvals", "history", "keys", "calls")
    kept = {"history": "WHERE event <> 'sealed' ORDER BY id"}
    selects = [f"SELECT * FROM skillc_{table} {kept.get(table, '')}" for table in tables]
    before = {select: sql(frozen, select) for select in selects}
    connect(frozen).close()
    for select, rows in before.items():
        after = sql(frozen, select)
        assert [row[: len(rows[0])] for row in after] == rows


def test_a_frozen_bundle_is_reviewed_switched_and_served(frozen, skillc, workspace):
    assert json.loads(skillc("logs", "--format", "json").stdout)["call_id"] == "frozen-call"
    skillc("disable", "create_invoice")
    with opened(frozen) as db:
        version = db.value("SELECT version FROM skillc_bundles")
        contract = versions.require(db, "create_invoice", version).contract
    assert "add_invoice" in skillc("approve", "create_invoice", version, "--by", "ana").stdout
    skillc("rollback", "create_invoice")

    invoices = f"sqlite:///{workspace.root}/invoices.db"
    with plain_connection(invoices) as plain:
        plain.executescript(contract.database.ddl)
    content = contract.document["paths"]["/invoices"]["post"]["requestBody"]["content"]
    body = content["application/json"]["example"]

    site = Site(workspace, frozen)
    site.env = {
        "SKILL_CREATE_INVOICE__DATABASE_URL": invoices,
        "SKILL_CREATE_INVOICE__BILLING__URL": f"http://127.0.0.1:{free_port()}",
        "SKILL_CREATE_INVOICE__BILLING__SECRET": "unused",
        "SKILLC_SUBJECT_KEY": "a frozen subject key",
    }
    with site.gateway(KEY) as client:
        path, once = "/skills/create_invoice/invoices", {"Idempotency-Key": "order-0001"}
        made = client.post(path, json=body, headers=once)
        assert made.status_code == 201, made.text
        assert (made.json()["gross_total"], made.json()["api_status"]) == (472.88, "pending")
        assert client.get(f"{path}/{made.json()['invoice_id']}").json() == made.json()
        other = body | {"order_reference": "B-1"}
        assert client.post(path, json=other, headers=once).status_code == 409
        staged = client.post(f"/staging/create_invoice/{version}/invoices", json=body)
        assert (staged.status_code, staged.json()["api_status"]) == (201, "accepted")
        assert f"serves version {version}" in skillc("status").stdout
        review = skillc("approve", "create_invoice", version, "--by", "ana", "--dry-run").stdout
        assert "upstream billing.send_invoice: ok, writes, simulated" in review


@pytest.mark.parametrize("frozen", FORMATS[1:], ids=lambda folder: folder.name, indirect=True)
def test_frozen_hashes_signatures_and_pseudonyms_still_hold(frozen, request, skillc, monkeypatch):
    signers = request.node.callspec.params["frozen"] / "signers"
    assert "1 writer (1 signed)" in skillc("logs", "verify", "--signers", signers).stdout
    monkeypatch.setenv("SKILLC_SUBJECT_KEY", "a frozen subject key")
    assert "frozen-call" in skillc("logs", "--subject", "ada@example.com").stdout
    with opened(frozen) as db:
        [(version, digest)] = sql(frozen, "SELECT version, digest FROM skillc_bundles")
        policy = Policy(AllowedSigners(signers))
        assert refusal(db, "create_invoice", version, digest, policy) is None


def test_the_upgrade_seals_the_versions_and_approvals_that_it_finds(frozen, skillc):
    assert "not sealed" not in skillc("logs", "verify").stdout
    tamper(frozen, "UPDATE skillc_approvals SET approved_at = '2020-01-01T00:00:00.000Z'")
    assert "with another approved_at" in skillc("logs", "verify", expect=1).stdout


@pytest.mark.parametrize("frozen", FORMATS[2:], ids=lambda folder: folder.name, indirect=True)
def test_frozen_rejections_and_start_failures_still_hold(frozen, skillc):
    [skill] = json.loads(skillc("status", "--format", "json").stdout)["skills"]
    last = skill["versions"][-1]
    assert (last["rejected"]["note"], last["start_error"]) == ("unfinished", "no bundle")
