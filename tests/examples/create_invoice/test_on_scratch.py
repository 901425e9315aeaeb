"""The handlers on a scratch database with billing mocked, as their author would test them."""

from contextlib import aclosing

import pytest

from skillc.core.project import Project
from skillc.core.wire.messages import Arguments
from skillc.devserver.working_tree import generated_contract, load_skill
from skillc.effects.database.runtime.provider import database_of
from skillc.runtime.effects.resources import Resources
from skillc.runtime.pipeline.service import Caller
from skillc.testing import Reply, SkillClient, UpstreamTimeout
from support.invoices import new_invoice
from support.projects import REPOSITORY


@pytest.fixture(scope="module")
def client():
    with SkillClient("create_invoice", settings={"number_prefix": "AR"}) as client:
        yield client


@pytest.mark.parametrize(
    ("outcome", "api_status"),
    [
        (Reply(402, {"error": "declined"}), "rejected"),
        (Reply(401, {"error": "wrong token"}), "pending"),
        (Reply(201, {"id": "a renamed field"}), "pending"),
        (UpstreamTimeout("slow"), "pending"),
    ],
)
def test_only_a_declined_charge_is_final(client, outcome, api_status):
    billing = client.upstreams["billing"]
    billing.answer("send_invoice", outcome)
    invoice = client.post("/invoices", json=new_invoice()).json()
    assert (invoice["api_status"], invoice["invoice_number"][:3]) == (api_status, "AR-")
    billing.reset()
    retried = client.post(f"/invoices/{invoice['invoice_id']}/billing").json()
    expected = ("accepted", 1) if api_status == "pending" else ("rejected", 0)
    assert (retried["api_status"], len(billing.calls)) == expected


async def test_staging_computes_the_invoice_and_touches_nothing():
    project = Project.find(REPOSITORY)
    contract = generated_contract(project, "create_invoice")
    async with aclosing(Resources.scratch(contract)) as world:
        service = load_skill(project, "create_invoice", resources=world).service
        arguments = Arguments(new_invoice(), headers={"Idempotency-Key": "k"})
        operation, reviewer = contract.operations["create_invoice"], Caller("reviewer", None)
        answer = await service.call(operation, reviewer, arguments, read_only=True)
        for table in ("invoices", "invoice_lines", "invoice_numbers"):
            assert await database_of(world).sql(f"SELECT * FROM {table}") == []
    assert (answer.reply.status, answer.reply.body["gross_total"]) == (201, 472.88)
    assert world.mocks["billing"].calls == []
    assert [each.name for each in answer.actions if each.simulated] == [
        *("next_number", "add_invoice", "add_line", "add_line"),
        *("billing.send_invoice", "settle_invoice"),
    ]
