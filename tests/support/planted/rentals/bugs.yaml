policy-lets-everyone-read:
  check: other_user
  schema.sql:
    "CREATE POLICY own": "CREATE POLICY browse ON rentals FOR SELECT USING (true);\nCREATE POLICY own"
decline-keeps-the-tool:
  check: invariant
  handlers.py:
    "await _cancel(ctx, rental.id)": "await ctx.db.cancel(id=rental.id)"
cancelled-twice:
  check: invariant
  openapi.yaml:
    "now() WHERE id = :id AND cancelled_at IS NULL": "now() WHERE id = :id"
deposit-without-a-key:
  check: sent_twice
  handlers.py:
    ", idempotency_key=str(rental.reference)": ""
revision-not-compared:
  check: race
  openapi.yaml:
    "revision = :revision AND": "revision >= :revision AND"
false-taken-for-left-out:
  check: read_back
  handlers.py:
    "| request.body.dump()": "| {k: v for k, v in request.body.dump().items() if v}"
patch-resets-delivery:
  check: read_back
  handlers.py:
    '"delivered": rental.delivered}': '"delivered": False}'
cancelled-rental-listed:
  check: read_back
  openapi.yaml:
    "WHERE cancelled_at IS NULL AND (site": "WHERE (site"
cursor-from-the-extra-row:
  check: paging
  handlers.py:
    "{rows[size - 1].id}-{rows[size - 1].site}": "{rows[size].id}-{rows[size].site}"
