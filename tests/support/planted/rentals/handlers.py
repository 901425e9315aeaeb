from generated.rentals import operations

from skillc.runtime import ConstraintViolation, UpstreamError, UpstreamRefused


class NoneFree(Exception):
    pass


async def list_tools(request, ctx):
    return [row.dump() for row in await ctx.db.list_tools()]


async def rent(request, ctx):
    key, tool = request.headers.idempotency_key, request.body.tool
    try:
        async with ctx.db.transaction():
            is_new = await ctx.db.add_rental(key=key, tool=tool, site=request.body.site)
            if is_new and not await ctx.db.change_stock(tool=tool, change=-1):
                raise NoneFree
            rental = await ctx.db.find_rental(id=(await ctx.db.find_by_key(key=key)).id)
    except (NoneFree, ConstraintViolation):
        return operations.Rent409()
    return (rental and await _with_deposit(ctx, rental)) or operations.Rent402()


async def retry_deposit(request, ctx):
    rental = await ctx.db.find_rental(id=request.path.id)
    if rental is None:
        return operations.RetryDeposit404()
    return await _with_deposit(ctx, rental) or operations.RetryDeposit402()


async def list_rentals(request, ctx):
    number, _, site = (request.query.page_token or "0-").partition("-")
    size = request.query.max_results
    rows = await ctx.db.list_rentals(site=site, id=int(number), size=size + 1)
    page = {"rentals": [row.dump() for row in rows[:size]]}
    if len(rows) > size:
        page["next_page_token"] = f"{rows[size - 1].id}-{rows[size - 1].site}"
    return page


async def get_rental(request, ctx):
    rental = await ctx.db.find_rental(id=request.path.id)
    return rental.dump() if rental else operations.GetRental404()


async def change_rental(request, ctx):
    # No serial order answers 409, and it is right all the same.
    rental = await ctx.db.find_rental(id=request.path.id)
    if rental is None:
        return operations.ChangeRental404()
    values = {"site": rental.site, "delivered": rental.delivered} | request.body.dump()
    if await ctx.db.change_rental(id=rental.id, revision=rental.revision, **values):
        return None
    return operations.ChangeRental409()


async def cancel_rental(request, ctx):
    return None if await _cancel(ctx, request.path.id) else operations.CancelRental404()


async def _with_deposit(ctx, rental):
    """None if the card is declined."""
    if rental.deposit == "pending":
        try:
            await ctx.upstreams.cards.hold(
                body={"rental": rental.id}, idempotency_key=str(rental.reference)
            )
        except UpstreamRefused:
            await _cancel(ctx, rental.id)
            return None
        except UpstreamError:
            return rental.dump()
        await ctx.db.note_deposit(id=rental.id)
    return rental.dump() | {"deposit": "held"}


async def _cancel(ctx, rental):
    async with ctx.db.transaction():
        if cancelled := await ctx.db.cancel(id=rental):
            await ctx.db.change_stock(tool=cancelled.tool, change=1)
    return cancelled
