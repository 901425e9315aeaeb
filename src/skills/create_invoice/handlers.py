"""Issues invoices and has them charged.

An invoice is committed as pending before billing hears of it, and its id is billing's
idempotency key. So a call may stop at any point, and repeating it finishes the work once.
"""

from __future__ import annotations

import hashlib
import json
from http import HTTPStatus

from generated.create_invoice import models, operations
from skillc.runtime import ConstraintViolation, DatabaseError, UpstreamError, UpstreamRefused

from .money import cents
from .storage import load, store


async def create_invoice(
    request: operations.CreateInvoiceRequest,
    ctx: operations.Context,
) -> operations.CreateInvoiceReply:
    key, digest = request.headers.idempotency_key, _digest(request.body)
    earlier = await _earlier(ctx, key)
    if earlier is None:
        try:
            invoice = await store(ctx, request.body, key, digest)
        except ConstraintViolation:
            # Another call with this key may have been quicker.
            earlier = await _earlier(ctx, key)
            if earlier is None:
                raise
        else:
            return await _billed(ctx, invoice)
    if earlier.request_digest != digest:
        message = "This Idempotency-Key belongs to a different invoice. Send a new key."
        return operations.CreateInvoice409(
            models.Failure(code="idempotency_key_reused", message=message)
        )
    stored = await load(ctx, earlier.invoice_id)
    if stored is None:
        raise LookupError("the invoice for this key has been deleted")
    return await _billed(ctx, stored)


async def get_invoice(
    request: operations.GetInvoiceRequest,
    ctx: operations.Context,
) -> operations.GetInvoiceReply:
    return await load(ctx, request.path.invoice_id) or operations.GetInvoice404(_not_found())


async def retry_billing(
    request: operations.RetryBillingRequest,
    ctx: operations.Context,
) -> operations.RetryBillingReply:
    invoice = await load(ctx, request.path.invoice_id)
    return await _billed(ctx, invoice) if invoice else operations.RetryBilling404(_not_found())


async def _earlier(ctx: operations.Context, key: str | None) -> models.FindByKeyRow | None:
    return await ctx.db.find_by_key(idempotency_key=key) if key else None


async def _billed(ctx: operations.Context, invoice: models.Invoice) -> models.Invoice:
    """A failure leaves the invoice pending, since the caller must still learn its id."""
    if invoice.api_status != "pending":
        return invoice
    try:
        charge_id = await _charge(ctx, invoice)
        status: models.ApiStatus = "accepted" if charge_id else "rejected"
        await ctx.db.settle_invoice(
            invoice_id=invoice.invoice_id, api_status=status, charge_id=charge_id
        )
    except (UpstreamError, DatabaseError):
        return invoice
    return invoice.model_copy(update={"api_status": status})


async def _charge(ctx: operations.Context, invoice: models.Invoice) -> str | None:
    """The charge's id, or None where billing declines it for good."""
    try:
        charge = await ctx.upstreams.billing.send_invoice(
            headers={"Idempotency-Key": str(invoice.invoice_id)},
            body=models.BillingNewCharge(
                invoice_number=invoice.invoice_number,
                customer_name=invoice.customer.name,
                customer_email=invoice.customer.email,
                amount_cents=cents(invoice.gross_total),
                currency=invoice.currency,
                due_date=invoice.due_date,
            ),
        )
    except UpstreamRefused as refusal:
        if refusal.status == HTTPStatus.PAYMENT_REQUIRED:
            return None
        raise
    return charge.charge_id


def _digest(new: models.NewInvoice) -> str:
    """The same for bodies that differ only in the order of keys or the spelling of numbers."""
    content = new.dump()
    for plain, line in zip(content["lines"], new.lines, strict=True):
        plain["unit_price"] = cents(line.unit_price)
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _not_found() -> models.Failure:
    return models.Failure(code="invoice_not_found", message="You have no invoice with this id.")
