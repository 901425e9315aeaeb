"""create_invoice through a gateway, on PostgreSQL and against the billing service."""

import json
from types import SimpleNamespace

import pytest

from support.gateways import supabase_site
from support.invoices import TOKEN, billing_service, new_invoice
from support.projects import Workspace
from support.registries import sql

pytestmark = pytest.mark.slow


LIVE, STAGING = "/skills/create_invoice", "/staging/create_invoice/2"


@pytest.fixture(scope="module")
def shop(tmp_path_factory, postgres):
    site = supabase_site(Workspace(tmp_path_factory.mktemp("project")), postgres)
    site.copy_example("create_invoice")
    site.deploy("create_invoice")
    data = postgres.create_database()
    sql(data, site.workspace.read("specs/create_invoice/schema.sql"))
    key = site.workspace.env["SKILLC_TOKEN"] = site.key("create_invoice", "skillc:review")
    with billing_service() as billing:
        site.env |= {
            "SKILL_CREATE_INVOICE__DATABASE_URL": data,
            "SKILL_CREATE_INVOICE__BILLING__URL": billing.url,
            "SKILL_CREATE_INVOICE__BILLING__SECRET": TOKEN,
        }

        def world():
            tables = ("invoices", "invoice_lines", "invoice_numbers")
            return [sql(data, f"TABLE {entry}") for entry in tables], list(billing.received_keys)

        with site.gateway(key) as client:
            yield SimpleNamespace(site=site, client=client, world=world)


def test_staging_reads_real_data_and_changes_nothing(shop):
    empty = shop.world()
    real = shop.client.post(f"{LIVE}/invoices", json=new_invoice())
    assert real.json()["api_status"] == "accepted"
    assert "x-read-only" not in real.headers
    before = shop.world()
    assert before[0] != empty[0]
    assert before[1] != empty[1]

    read = shop.client.get(f"{STAGING}/invoices/{real.json()['invoice_id']}")
    assert read.json() == real.json()
    assert {effect["simulated"] for effect in json.loads(read.headers["x-effects"])} == {False}

    tried = shop.client.post(f"{STAGING}/invoices", json=new_invoice())
    assert (tried.status_code, tried.headers["x-read-only"]) == (201, "true")
    assert shop.world() == before
    record = shop.site.record(tried)
    assert record["read_only"]
    for actions in (json.loads(tried.headers["x-effects"]), record["actions"]):
        simulated = {action["name"] for action in actions if action["simulated"]}
        assert {"next_number", "add_invoice", "billing.send_invoice"} <= simulated


def test_a_long_list_of_effects_stays_a_short_header(shop):
    invoice = new_invoice()
    tried = shop.client.post(
        f"{STAGING}/invoices", json=invoice | {"lines": invoice["lines"][:1] * 100}
    )
    *listed, rest = json.loads(tried.headers["x-effects"])
    assert len(tried.headers["x-effects"]) < 3100
    assert len(listed) + rest["more"] == len(shop.site.record(tried)["actions"])


def test_fuzzing_is_clean_and_on_staging_leaves_no_trace(shop):
    fuzz = ("fuzz", "create_invoice", "--seed", 1, "--examples", 3, "--url")
    before = shop.world()
    shop.site.workspace.run(
        *fuzz, shop.client.base_url.join(STAGING), "--operation", "createInvoice"
    )
    assert shop.world() == before
    shop.site.workspace.run(*fuzz, shop.client.base_url, "--allow-writes")
    assert shop.world() != before
