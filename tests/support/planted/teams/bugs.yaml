list-without-asking-for-membership:
  check: other_user
  handlers.py:
    "    if not await ctx.db.is_member(team=request.path.team, person=ctx.user_id):\n        return operations.ListExpenses404()\n": ""
status-checked-before-the-decision:
  check: race
  openapi.yaml:
    " AND status IN ('open', :status)": ""
  handlers.py:
    "    is_done = await ctx.db.decide(**request.path.dump(), status=\"rejected\")": "    is_open = (await _expense(request, ctx)).status in ('open', 'rejected')\n    is_done = is_open and await ctx.db.decide(**request.path.dump(), status='rejected')"
    "    if not await ctx.db.decide(": "    if expense.status not in ('open', 'approved') or not await ctx.db.decide("
marked-as-notified-before-the-mail:
  check: partial_write
  handlers.py:
    "        await ctx.db.note_mail(number=expense.number)\n": ""
    "        await ctx.upstreams": "        await ctx.db.note_mail(number=expense.number)\n        await ctx.upstreams"
request-id-from-the-call:
  check: sent_twice
  handlers.py:
    'f"approved-{expense.number}"': ctx.call_id
purpose-and-payee-swapped:
  check: read_back
  openapi.yaml:
    ":purpose, :payee)": ":payee, :purpose)"
