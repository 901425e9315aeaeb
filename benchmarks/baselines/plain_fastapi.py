"""The invoice POST by hand.

With LOG_URL set, it also inserts one log row for each request. With LEDGER, the path of an SQLite
file, it reads one row there and writes one.
"""

import asyncio
import os
import sqlite3
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from datetime import UTC, date, datetime
from typing import Annotated, Literal, Self
from uuid import UUID, uuid4

from fastapi import FastAPI, Header, Path
from psycopg_pool import AsyncConnectionPool
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, model_validator

Currency = Literal["EUR", "CHF", "USD"]
Name = Annotated[str, Field(min_length=1, max_length=120)]


class Closed(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Address(Closed):
    street: Name
    postal_code: str = Field(pattern=r"^[0-9]{4,5}$")
    country: Literal["DE", "AT", "CH"]


class Customer(Closed):
    id: UUID
    name: Name
    # EmailStr would be stricter, and would slow this baseline down.
    email: str = Field(pattern=r"^[^@\s]+@[^@\s]+$", max_length=254)
    address: Address


class Line(Closed):
    description: str = Field(min_length=1, max_length=200)
    quantity: int = Field(ge=1, le=10_000)
    unit_price: float = Field(ge=0, le=1_000_000, multiple_of=0.01)


class Sepa(Closed):
    method: Literal["sepa"]
    iban: str = Field(pattern=r"^[A-Z]{2}[0-9]{2}[A-Z0-9]{11,30}$")


class Card(Closed):
    method: Literal["card"]
    last4: str = Field(pattern=r"^[0-9]{4}$")


class NewInvoice(Closed):
    customer: Customer
    currency: Currency
    issue_date: date
    send_at: AwareDatetime | None = None
    lines: list[Line] = Field(min_length=1, max_length=1000)
    payment: Sepa | Card = Field(discriminator="method")
    tags: list[Annotated[str, Field(min_length=1, max_length=20)]] = Field([], max_length=10)
    note: str | None = Field(max_length=500)
    reverse_charge: bool | None = None
    vat_id: str | None = Field(None, pattern=r"^[A-Z]{2}[0-9A-Z]{8,12}$")

    @model_validator(mode="after")
    def reverse_charge_needs_a_vat_id(self) -> Self:
        if self.reverse_charge is not None and self.vat_id is None:
            raise ValueError("reverse_charge needs vat_id")
        return self


class Invoice(Closed):
    id: UUID
    status: Literal["draft", "sent", "paid"]
    currency: Currency
    total: float = Field(ge=0, multiple_of=0.01)
    created_at: AwareDatetime
    note: str | None = Field(max_length=500)


TABLE = """CREATE TABLE IF NOT EXISTS calls
(id UUID PRIMARY KEY, time TIMESTAMPTZ DEFAULT now(), tenant TEXT, input JSONB, output JSONB)"""
INSERT = "INSERT INTO calls (id, tenant, input, output) VALUES (%s, %s, %s, %s)"
url = os.environ.get("LOG_URL")
pool = url and AsyncConnectionPool(url, min_size=10, kwargs={"autocommit": True}, open=False)


ledger = "LEDGER" in os.environ and sqlite3.connect(
    os.environ["LEDGER"], isolation_level=None, check_same_thread=False
)
ledger_thread = ThreadPoolExecutor(1)


async def query(sql: str, *values: object) -> list[tuple[object, ...]]:
    return await asyncio.get_running_loop().run_in_executor(
        ledger_thread, lambda: ledger.execute(sql, values).fetchall()
    )


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    if not pool:
        yield
        return
    async with pool:
        async with pool.connection() as connection:
            await connection.execute(TABLE)
        yield


app = FastAPI(lifespan=lifespan)


@app.post("/tenants/{tenant_id}/invoices", status_code=201)
async def create_invoice(
    tenant_id: Annotated[str, Path(pattern=r"^[a-z][a-z0-9-]{2,30}$")],
    idempotency_key: Annotated[str, Header(pattern=r"^[A-Za-z0-9_-]{8,64}$")],
    new: NewInvoice,
    dry_run: bool = False,
) -> Invoice:
    invoice = Invoice(
        id=uuid4(),
        status="draft",
        currency=new.currency,
        total=sum(line.quantity * line.unit_price for line in new.lines),
        created_at=datetime.now(UTC),
        note=new.note,
    )
    if ledger:
        await query("SELECT percent FROM rates WHERE country = ?", new.customer.address.country)
        await query("INSERT INTO invoices (id, currency) VALUES (?, ?)", str(uuid4()), new.currency)
    if pool:
        row = (invoice.id, tenant_id, new.model_dump_json(), invoice.model_dump_json())
        async with pool.connection() as connection:
            await connection.execute(INSERT, row)
    return invoice
