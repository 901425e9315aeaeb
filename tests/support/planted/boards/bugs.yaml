# Each bug names the check that must find it, and replaces the first use of a text in each file.
card-read-through-ones-own-board:
  check: other_user
  openapi.yaml:
    "JOIN boards b ON b.id = c.board\n          WHERE c.id": "CROSS JOIN boards b\n          WHERE c.id"
vote-on-any-board:
  check: other_user
  openapi.yaml:
    "votes + 1\n          WHERE id = :id AND board IN (SELECT id FROM boards WHERE id = :board AND account = :account)":
      "votes + 1 WHERE id = :id AND board = :board"
card-added-before-the-limit-is-checked:
  check: refused_but_written
  handlers.py:
    "        await ctx.db.add_card(board=board, **card)\n": ""
    "        if not await ctx.db.count_card": "        await ctx.db.add_card(board=board, **card)\n        if not await ctx.db.count_card"
card-removed-without-a-transaction:
  check: partial_write
  handlers.py:
    "async with ctx.db.transaction():\n        removed": "if True:\n        removed"
limit-read-before-the-transaction:
  check: race
  openapi.yaml:
    " AND card_total + :change <= 4": ""
  handlers.py:
    "    async with ctx.db.transaction():\n        if not": "    if (await ctx.db.find_board(id=board)).card_total >= 4:\n        return operations.AddCard409()\n    async with ctx.db.transaction():\n        if not"
votes-written-back-inside-a-transaction:
  check: race
  openapi.yaml:
    "votes = votes + 1": "votes = :votes"
  handlers.py:
    "    return None if await ctx.db.vote(**_address(request)) else": "    async with ctx.db.transaction():\n        card = await ctx.db.find_card(**_address(request))\n        counted = card and await ctx.db.vote(**_address(request), votes=card.votes + 1)\n    return None if counted else"
removal-counted-even-if-nothing-was-removed:
  check: race
  handlers.py:
    "change=-removed": "change=-1"
put-keeps-the-old-points:
  check: read_back
  openapi.yaml:
    "SET text = :text, points = :points": "SET text = :text"
  handlers.py:
    "**_address(request), **request.body.dump()": "**_address(request), text=request.body.text"
offset-taken-as-a-page-number:
  check: paging
  handlers.py:
    "skip=skip": "skip=skip * size"
