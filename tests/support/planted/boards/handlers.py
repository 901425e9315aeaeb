from secrets import token_hex

from generated.boards import operations


async def add_board(request, ctx):
    board = token_hex(5)
    await ctx.db.add_board(id=board, title=request.body.title)
    return {"id": board}


async def add_card(request, ctx):
    board, card = request.path.board_id, request.body.dump() | {"id": token_hex(5)}
    if await ctx.db.find_board(id=board) is None:
        return operations.AddCard404()
    async with ctx.db.transaction():
        if not await ctx.db.count_card(id=board, change=1):
            return operations.AddCard409()
        await ctx.db.add_card(board=board, **card)
    return card | {"votes": 0}


async def list_cards(request, ctx):
    size, skip = request.query.page_size, request.query.offset
    rows = await ctx.db.list_cards(board=request.path.board_id, size=size, skip=skip)
    return [row.dump() for row in rows]


async def get_card(request, ctx):
    card = await ctx.db.find_card(**_address(request))
    return card.dump() if card else operations.GetCard404()


async def replace_card(request, ctx):
    # The answer is read after the write, so it may show a later call's change.
    await ctx.db.replace_card(**_address(request), **request.body.dump())
    card = await ctx.db.find_card(**_address(request))
    return card.dump() if card else operations.ReplaceCard404()


async def remove_card(request, ctx):
    # Two calls at once may both answer 204.
    if await ctx.db.find_card(**_address(request)) is None:
        return operations.RemoveCard404()
    async with ctx.db.transaction():
        removed = await ctx.db.remove_card(**_address(request))
        await ctx.db.count_card(id=request.path.board_id, change=-removed)
    return None


async def vote(request, ctx):
    return None if await ctx.db.vote(**_address(request)) else operations.Vote404()


def _address(request):
    return {"board": request.path.board_id, "id": request.path.card_id}
