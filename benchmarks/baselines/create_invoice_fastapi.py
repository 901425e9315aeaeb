"""create_invoice's POST by hand, without its effects. The answer repeats every line."""

from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Annotated, Literal
from uuid import UUID, uuid4

from fastapi import FastAPI, Header
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer

Text = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")]
# The spec has numbers where pydantic would write strings.
Amount = Annotated[Decimal, Field(ge=0, decimal_places=2), PlainSerializer(float)]
VatRate = Literal[19, 7, 0]


class Closed(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Address(Closed):
    street: Text
    postal_code: str = Field(pattern=r"^[0-9]{4,5}$")
    city: Text
    country: Literal["DE", "AT", "CH"]


class Customer(Closed):
    name: Text
    email: str = Field(pattern=r"^[^@\s]+@[^@\s]+$", max_length=254)
    vat_id: str | None = Field(None, pattern=r"^(DE[0-9]{9}|ATU[0-9]{8}|CHE[0-9]{9})$")
    address: Address


class Line(Closed):
    description: Text
    quantity: int = Field(ge=1, le=10_000)
    unit_price: Amount = Field(le=1_000_000)
    vat_rate: VatRate


class NewInvoice(Closed):
    customer: Customer
    lines: list[Line] = Field(min_length=1, max_length=1000)
    order_reference: Text | None = None
    service_date: date | None = None


class VatShare(Closed):
    vat_rate: VatRate
    net: Amount
    vat: Amount


class Invoice(NewInvoice):
    invoice_id: UUID
    invoice_number: str = Field(pattern=r"^[A-Z]{1,8}-[0-9]{4}-[0-9]{6,10}$")
    api_status: Literal["accepted", "pending", "rejected"]
    issue_date: date
    due_date: date
    currency: Literal["EUR"]
    net_total: Amount
    vat: list[VatShare] = Field(min_length=1, max_length=3)
    vat_total: Amount
    gross_total: Amount


app = FastAPI()


@app.post("/invoices", status_code=201)
async def create_invoice(
    new: NewInvoice,
    idempotency_key: Annotated[str | None, Header(pattern=r"^[A-Za-z0-9._:-]{1,128}$")] = None,
) -> Invoice:
    total = sum(line.quantity * line.unit_price for line in new.lines)
    today = datetime.now(UTC).date()
    return Invoice(
        invoice_id=uuid4(),
        invoice_number="RE-2026-000001",
        api_status="accepted",
        customer=new.customer,
        lines=new.lines,
        order_reference=new.order_reference,
        issue_date=today,
        service_date=new.service_date or today,
        due_date=today,
        currency="EUR",
        net_total=total,
        vat=[VatShare(vat_rate=0, net=total, vat=Decimal(0))],
        vat_total=Decimal(0),
        gross_total=total,
    )
