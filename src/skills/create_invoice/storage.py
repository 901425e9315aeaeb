"""Invoices into the database and out of it."""

from datetime import date, timedelta
from uuid import UUID
from zoneinfo import ZoneInfo

from generated.create_invoice import models, operations

from .money import cents, euros, vat_shares

SELLER_ZONE = ZoneInfo("Europe/Berlin")


async def store(
    ctx: operations.Context, new: models.NewInvoice, key: str | None, digest: str
) -> models.Invoice:
    """Raises ConstraintViolation, and keeps nothing, if this user's key is taken."""
    today = ctx.now.astimezone(SELLER_ZONE).date()
    async with ctx.db.transaction():
        counter = await ctx.db.next_number(issue_year=today.year)
        if counter is None:
            raise LookupError("the database gave no invoice number")
        invoice = _with_totals(
            ctx.new_uuid(),
            f"{ctx.settings.number_prefix}-{today.year}-{counter.last_number:06}",
            new,
            issue_date=today,
            due_date=today + timedelta(days=ctx.settings.payment_term_days),
            api_status="pending",
        )
        await ctx.db.add_invoice(
            invoice_id=invoice.invoice_id,
            idempotency_key=key,
            request_digest=digest,
            invoice_number=invoice.invoice_number,
            customer=invoice.customer,
            order_reference=invoice.order_reference,
            issue_date=invoice.issue_date,
            service_date=invoice.service_date,
            due_date=invoice.due_date,
            gross_cents=cents(invoice.gross_total),
        )
        for number, line in enumerate(invoice.lines, 1):
            await ctx.db.add_line(
                invoice_id=invoice.invoice_id,
                line_number=number,
                description=line.description,
                quantity=line.quantity,
                unit_price_cents=cents(line.unit_price),
                vat_rate=line.vat_rate,
            )
    return invoice


async def load(ctx: operations.Context, invoice_id: UUID) -> models.Invoice | None:
    """None also for another user's invoice."""
    row = await ctx.db.find_invoice(invoice_id=invoice_id)
    if row is None:
        return None
    lines = [
        models.Line(
            description=line.description,
            quantity=line.quantity,
            unit_price=euros(line.unit_price_cents),
            vat_rate=line.vat_rate,
        )
        for line in await ctx.db.list_lines(invoice_id=invoice_id)
    ]
    ordered = models.NewInvoice(
        customer=row.customer,
        lines=lines,
        order_reference=row.order_reference,
        service_date=row.service_date,
    )
    return _with_totals(
        invoice_id,
        row.invoice_number,
        ordered,
        issue_date=row.issue_date,
        due_date=row.due_date,
        api_status=row.api_status,
    )


def _with_totals(
    invoice_id: UUID,
    number: str,
    ordered: models.NewInvoice,
    *,
    issue_date: date,
    due_date: date,
    api_status: models.ApiStatus,
) -> models.Invoice:
    shares = vat_shares(ordered.lines)
    net, vat = sum(cents(share.net) for share in shares), sum(cents(share.vat) for share in shares)
    return models.Invoice(
        invoice_id=invoice_id,
        invoice_number=number,
        api_status=api_status,
        customer=ordered.customer,
        lines=ordered.lines,
        order_reference=ordered.order_reference,
        issue_date=issue_date,
        service_date=ordered.service_date or issue_date,
        due_date=due_date,
        currency="EUR",
        net_total=euros(net),
        vat=shares,
        vat_total=euros(vat),
        gross_total=euros(net + vat),
    )
