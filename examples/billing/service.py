"""A small billing service for trying create_invoice: specs/create_invoice/billing.yaml, in memory.

BILLING_TOKEN=secret python examples/billing/service.py --port 8100
"""

import argparse
import os
import secrets
from datetime import date
from typing import Annotated, Literal

import uvicorn
from fastapi import Depends, FastAPI, Header, HTTPException, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field

CREDIT_LIMIT_CENTS = 100_000_000


class NewCharge(BaseModel):
    model_config = ConfigDict(extra="forbid")

    invoice_number: str
    customer_name: str
    customer_email: str
    amount_cents: int = Field(ge=0)
    currency: Literal["EUR"]
    due_date: date


class Charge(BaseModel):
    charge_id: str
    invoice_number: str
    amount_cents: int


def create_app(token: str) -> FastAPI:
    charges: dict[str, tuple[NewCharge, Charge]] = {}

    async def authenticate(authorization: Annotated[str, Header()] = "") -> None:
        if not secrets.compare_digest(authorization.encode(), f"Bearer {token}".encode()):
            raise HTTPException(401, "the token is missing or wrong")

    app = FastAPI(title="Billing", openapi_url=None)

    @app.exception_handler(HTTPException)
    async def explain(_: Request, error: HTTPException) -> JSONResponse:
        return JSONResponse({"error": error.detail}, error.status_code)

    @app.post("/charges", status_code=201, dependencies=[Depends(authenticate)])
    async def send_invoice(new: NewCharge, idempotency_key: Annotated[str, Header()]) -> Charge:
        if new.amount_cents > CREDIT_LIMIT_CENTS:
            raise HTTPException(402, "the amount is over the credit limit")
        fresh = Charge(
            charge_id=f"ch_{secrets.token_hex(8)}",
            invoice_number=new.invoice_number,
            amount_cents=new.amount_cents,
        )
        first, charge = charges.setdefault(idempotency_key, (new, fresh))
        if first != new:
            raise HTTPException(409, "the key was used for another charge")
        return charge

    @app.get("/charges", dependencies=[Depends(authenticate)])
    async def list_charges() -> list[Charge]:
        return [charge for _, charge in charges.values()]

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="A billing service that forgets all on exit.")
    parser.add_argument("--port", type=int, default=8100)
    port = parser.parse_args().port
    if not os.environ.get("BILLING_TOKEN"):
        parser.error("set BILLING_TOKEN to the token that callers must send")
    app = create_app(os.environ["BILLING_TOKEN"])
    uvicorn.run(app, host="127.0.0.1", port=port, log_level="warning")
