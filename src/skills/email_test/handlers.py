"""Observes a run's mailbox and reports facts. What to do about them is the caller's decision.

No text of a message goes into an answer or the database, except the link that `reveal_link` gives.
"""

from __future__ import annotations

import time
from datetime import timedelta

from generated.email_test import models, operations

from . import cleanup, runs
from .evidence import Watch, cut, matching_urls
from .mailbox import Mailbox

_READ_SECONDS = 5

_NO_RUN = models.Failure(code="run_not_found", message="You have no run with this id.")
_NO_EVIDENCE = models.Failure(
    code="no_evidence", message="No observation of this run has found the message."
)
_TOO_MANY = models.Failure(
    code="too_many_decisions", message="This run has all the receipts that it may have."
)
_REMOVED = models.Failure(
    code="mail_removed", message="The run is retired, or its message has been deleted."
)


async def create_run(
    request: operations.CreateRunRequest,
    ctx: operations.Context,
) -> operations.CreateRunReply:
    began = time.monotonic()
    await cleanup.sweep(ctx)
    # A slow sweep must not use up the run's time. In whole seconds, so that a shadow run agrees.
    delay = timedelta(seconds=int(time.monotonic() - began))
    return await runs.start(ctx, request.body, ctx.now + delay)


async def get_run(
    request: operations.GetRunRequest,
    ctx: operations.Context,
) -> operations.GetRunReply:
    run = await runs.load(ctx, request.path.run_id)
    return await runs.history(ctx, run) if run else operations.GetRun404(_NO_RUN)


async def retire_run(
    request: operations.RetireRunRequest,
    ctx: operations.Context,
) -> operations.RetireRunReply:
    run = await runs.load(ctx, request.path.run_id)
    if run is None:
        return operations.RetireRun404(_NO_RUN)
    outcome = await cleanup.retire(ctx, run.contract)
    # An observation may have ended the run first.
    run = await runs.load(ctx, request.path.run_id) or run
    retired = {"ended_by": run.ended_by or "retired", "cleanup": outcome}
    return await runs.history(ctx, run.model_copy(update=retired))


async def observe_run(
    request: operations.ObserveRunRequest,
    ctx: operations.Context,
) -> operations.ObserveRunReply:
    run = await runs.load(ctx, request.path.run_id)
    if run and run.ended_by is None:
        asked = request.body.wait_seconds if request.body else 0
        look = await Watch(ctx, run).wait(min(asked, ctx.settings.max_wait_seconds))
        if observation := await runs.record(ctx, run.contract, look):
            return observation
        run = await runs.load(ctx, request.path.run_id)
    return runs.standing(run, ctx.now) if run else operations.ObserveRun404(_NO_RUN)


async def record_decision(
    request: operations.RecordDecisionRequest,
    ctx: operations.Context,
) -> operations.RecordDecisionReply:
    run = await runs.load(ctx, request.path.run_id)
    if run is None:
        return operations.RecordDecision404(_NO_RUN)
    state = runs.standing(run, ctx.now)
    if request.body.decision == "continue" and state.status != "found":
        return operations.RecordDecision409(_NO_EVIDENCE)
    async with ctx.db.transaction():
        counted = await ctx.db.count_decision(run_id=state.run_id)
        if counted is None:
            return operations.RecordDecision409(_TOO_MANY)
        receipt = models.Receipt(
            run_id=state.run_id,
            number=counted.decisions,
            decision=request.body.decision,
            basis=request.body.basis,
            decided_at=cut(ctx.now),
            attempt=state.attempt,
            status=state.status,
            reason=state.reason,
            message_id=state.message_id,
        )
        await ctx.db.add_receipt(
            run_id=state.run_id, receipt_number=receipt.number, receipt=receipt
        )
    return receipt


async def reveal_link(
    request: operations.RevealLinkRequest,
    ctx: operations.Context,
) -> operations.RevealLinkReply:
    run = await runs.load(ctx, request.path.run_id)
    if run is None:
        return operations.RevealLink404(_NO_RUN)
    if run.cleanup != "not_requested":
        return operations.RevealLink410(_REMOVED)
    state = runs.standing(run, ctx.now)
    if state.status != "found" or state.message_id is None:
        return operations.RevealLink409(_NO_EVIDENCE)
    content = await Mailbox(ctx, run.contract.recipient, _READ_SECONDS).read(state.message_id)
    urls = matching_urls(run, content) if content else []
    if not urls:
        return operations.RevealLink410(_REMOVED)
    link = models.RealLink(url=urls[0], alternatives=urls[1:])
    return operations.RevealLink200(link, headers={"Cache-Control": "no-store"})
