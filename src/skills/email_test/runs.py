"""The life of a run: open, then ended once, by whatever comes first."""

from datetime import datetime, timedelta
from uuid import UUID

from generated.email_test import models, operations

from .evidence import Look, cut
from .expectations import fingerprints, plain_words


async def start(ctx: operations.Context, new: models.NewRun, moment: datetime) -> models.Contract:
    # Unrelated to the run's id, or any mail that repeats its own address would name the run.
    mailbox_id = ctx.new_uuid().hex
    started_at, path_prefix = cut(moment), new.link_path_prefix or "/"
    contract = models.Contract(
        run_id=ctx.new_uuid(),
        mailbox_id=mailbox_id,
        recipient=f"run-{mailbox_id}@{ctx.settings.mail_domain}",
        event=new.event,
        expected_subject=plain_words(new.expected_subject),
        link_host=new.link_host.lower(),
        link_path_prefix=plain_words(path_prefix),
        max_attempts=new.max_attempts,
        started_at=started_at,
        expires_at=started_at + timedelta(seconds=new.ttl_seconds),
    )
    keep_until = contract.expires_at + timedelta(seconds=ctx.settings.evidence_seconds)
    async with ctx.db.transaction():
        await ctx.db.add_run(
            run_id=contract.run_id,
            contract=contract,
            fingerprints=fingerprints(new.expected_subject, path_prefix, ctx.new_uuid().hex),
            keep_until=keep_until,
        )
        await ctx.db.add_mailbox(recipient=contract.recipient, sweep_at=keep_until)
    return contract


async def load(ctx: operations.Context, run_id: UUID) -> models.FindRunRow | None:
    """None also for another user's run, and for one that only waits to be swept."""
    return await ctx.db.find_run(run_id=run_id, now=ctx.now)


async def record(
    ctx: operations.Context, contract: models.Contract, look: Look
) -> models.Observation | None:
    """Counts the look as an attempt. None if another call has ended the run meanwhile."""
    async with ctx.db.transaction():
        counted = await ctx.db.count_attempt(run_id=contract.run_id)
        if counted is None:
            return None
        attempt = counted.attempts
        observation = _observation(contract, look, attempt, _ending(contract, look, attempt))
        await ctx.db.add_observation(
            run_id=contract.run_id, attempt=attempt, observation=observation
        )
        if observation.ended_by:
            await ctx.db.end_run(run_id=contract.run_id, ended_by=observation.ended_by)
    return observation


def standing(run: models.FindRunRow, now: datetime) -> models.Observation:
    """The latest observation, with what has ended the run since."""
    contract = run.contract
    latest = run.observation or _observation(contract, Look(contract.started_at, None), 0, None)
    if run.ended_by == "retired":
        ending = {"ended_by": "retired", "attempts_left": 0}
    elif run.ended_by is None and now >= contract.expires_at:
        ending = {"ended_by": "time_ran_out", "attempts_left": 1}
    else:
        return latest
    return latest.model_copy(update={"status": "expired", **ending})


async def history(ctx: operations.Context, run: models.FindRunRow) -> models.Run:
    run_id, state = run.contract.run_id, standing(run, ctx.now)
    observations = await ctx.db.list_observations(run_id=run_id, attempt=state.attempt)
    return models.Run(
        contract=run.contract,
        status=state.status,
        reason=state.reason,
        ended_by=state.ended_by,
        attempts_left=state.attempts_left,
        cleanup=run.cleanup,
        keep_until=run.keep_until,
        observations=[row.observation for row in observations],
        decisions=[row.receipt for row in await ctx.db.list_receipts(run_id=run_id)],
    )


def _ending(contract: models.Contract, look: Look, attempt: int) -> models.EndedBy:
    if look.reason is None:
        return "message_found"
    # A look that began earlier may have missed mail that came just in time.
    if look.began_at >= contract.expires_at:
        return "time_ran_out"
    return "attempts_ran_out" if attempt >= contract.max_attempts else None


def _observation(
    contract: models.Contract, look: Look, attempt: int, ended_by: models.EndedBy
) -> models.Observation:
    status: models.Status
    if ended_by:
        status = "found" if ended_by == "message_found" else "expired"
    else:
        status = "invalid" if look.reason == "invalid_message" else "pending"
    checks, message = look.closest, look.closest.message
    return models.Observation(
        run_id=contract.run_id,
        status=status,
        reason=look.reason,
        ended_by=ended_by,
        attempt=attempt,
        attempts_left=0 if ended_by else contract.max_attempts - attempt,
        observed_at=look.began_at,
        messages_seen=look.messages_seen,
        message_id=message.id if message else None,
        received_at=checks.received_at,
        recipient_matches=message is not None,  # A mailbox lists no other mail.
        correlation_matches=checks.correlation,
        received_in_time=checks.in_time,
        subject_matches=checks.subject,
        link_matches=checks.link,
        links=checks.links,
    )
