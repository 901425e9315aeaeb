from generated.teams import operations


async def claim(request, ctx):
    team, new = request.path.team, request.body
    if not await ctx.db.is_member(team=team, person=ctx.user_id):
        return operations.Claim404()
    await ctx.db.note(actor=ctx.user_id, action="claim")
    number = (await ctx.db.next_number()).latest
    await ctx.db.add_expense(
        number=number, team=team, claimant=ctx.user_id, purpose=new.purpose, payee=new.payee.lower()
    )
    return {"number": number}


async def list_expenses(request, ctx):
    if not await ctx.db.is_member(team=request.path.team, person=ctx.user_id):
        return operations.ListExpenses404()
    return [row.dump() for row in await ctx.db.list_expenses(team=request.path.team)]


async def withdraw(request, ctx):
    if await _expense(request, ctx) is None:
        return operations.Withdraw404()
    is_done = await ctx.db.decide(**request.path.dump(), status="withdrawn")
    return None if is_done else operations.Withdraw409()


async def reject(request, ctx):
    if await _expense(request, ctx) is None:
        return operations.Reject404()
    is_done = await ctx.db.decide(**request.path.dump(), status="rejected")
    return None if is_done else operations.Reject409()


async def approve(request, ctx):
    if (expense := await _expense(request, ctx)) is None:
        return operations.Approve404()
    if not await ctx.db.decide(**request.path.dump(), status="approved"):
        return operations.Approve409()
    if not expense.notified:
        await ctx.db.count_try(number=expense.number)
        mail = {"to": expense.payee, "request_id": f"approved-{expense.number}"}
        await ctx.upstreams.mail.send(body=mail)
        await ctx.db.note_mail(number=expense.number)
    return None


async def _expense(request, ctx):
    is_member = await ctx.db.is_member(team=request.path.team, person=ctx.user_id)
    return is_member and await ctx.db.find_expense(**request.path.dump())
