"""Removes mail and old evidence. A failure here changes no run's result; the log has it."""

from contextlib import suppress
from datetime import timedelta

from generated.email_test import models, operations
from skillc.runtime import DatabaseError, UpstreamError

from .mailbox import Mailbox

_RETIRE_SECONDS = 15
_SWEEP_SECONDS = 3
_SWEEP_AGAIN_AFTER = timedelta(minutes=5)


async def retire(ctx: operations.Context, contract: models.Contract) -> models.Cleanup:
    """The mailbox stays due for a sweep, which also takes mail that comes later."""
    await ctx.db.retire_run(run_id=contract.run_id, cleanup="incomplete")
    with suppress(UpstreamError, DatabaseError):
        await Mailbox(ctx, contract.recipient, _RETIRE_SECONDS).empty()
        await ctx.db.retire_run(run_id=contract.run_id, cleanup="done")
        return "done"
    return "incomplete"


async def sweep(ctx: operations.Context) -> None:
    """Takes a few runs of any user whose evidence has reached the end of its life."""
    with suppress(UpstreamError, DatabaseError):
        await ctx.db.drop_old_runs(now=ctx.now)
        due = await ctx.db.claim_old_mailboxes(now=ctx.now, retry_at=ctx.now + _SWEEP_AGAIN_AFTER)
        # Made together, so that they share the time.
        mailboxes = {row.recipient: Mailbox(ctx, row.recipient, _SWEEP_SECONDS) for row in due}
        for recipient, mailbox in mailboxes.items():
            await mailbox.empty()
            await ctx.db.drop_mailbox(recipient=recipient)
