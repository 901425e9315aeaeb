from generated.seats import operations


async def book_seat(
    request: operations.BookSeatRequest,
    ctx: operations.Context,
) -> operations.BookSeatReply:
    seat = request.path.seat
    if await ctx.db.find_booking(seat=seat):
        return operations.BookSeat409()
    await ctx.db.add_booking(seat=seat)
    return operations.BookSeat201()
