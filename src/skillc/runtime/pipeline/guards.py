"""Applies rate limits and idempotency keys to the calls that have them."""

import hashlib
import logging
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count
from typing import TYPE_CHECKING, Protocol, TypeVar

from skillc.core.contract.model import Contract, Operation, RateLimit
from skillc.core.errors import SkillcError
from skillc.core.wire.messages import Arguments, Reply
from skillc.core.wire.offload import offload_if_slow
from skillc.core.wire.problems import Problem
from skillc.core.wire.validation import check_arguments
from skillc.runtime.audit.records import CallRecord, Log
from skillc.runtime.audit.store import CallStore, KeyUse
from skillc.runtime.caller import Caller
from skillc.runtime.pipeline.memory_store import MemoryStore

if TYPE_CHECKING:
    from skillc.runtime.pipeline.idempotency import KeyedRequest

T = TypeVar("T")

_GRACE_SECONDS = 2
"""After its timeout, a call has this long to store its outcome before it counts as dead."""

_console = logging.getLogger("skillc")


class GuardedCall(Protocol):
    record: CallRecord
    before_write: Callable[[], Awaitable[None]] | None
    """Awaited before each write that can last. It raises a Problem to keep it from being sent."""
    may_have_written: bool
    """Once the call has run, false if every write is known to have left no change."""


class Guards:
    def __init__(self, store: CallStore, *, sees_all_writes: bool = True) -> None:
        """`sees_all_writes` is false where handlers may write without `ctx`."""
        self._store, self._sees_all_writes = store, sees_all_writes

    @classmethod
    def for_log(cls, log: Log | None) -> "Guards":
        """Returns the guards of a mounted router, which keep their state in the log if it can."""
        return cls(getattr(log, "store", None) or MemoryStore(), sees_all_writes=False)

    async def admit(self, operation: Operation, caller: Caller, record: CallRecord) -> None:
        """Counts the call against its rate limits before it is read. Raises `rate_limited`."""
        if caller.rate_limit:
            await self._take(caller.rate_limit, "This key", caller.key_id)
        if not operation.idempotency_key:
            await self._limit_operation(operation, record)

    async def run_once(
        self,
        contract: Contract,
        operation: Operation,
        caller: Caller,
        arguments: Arguments,
        call: GuardedCall,
        run: Callable[[], Awaitable[Reply]],
    ) -> Reply:
        """Runs the call, or returns the stored answer of the first call with its key."""
        record = call.record
        try:
            request = (
                None if record.read_only else await _keyed(contract, operation, caller, arguments)
            )
        except Problem:
            await self._limit_operation(operation, record)
            raise
        if request is None:
            await self._limit_operation(operation, record)
            return await run()
        use = await self._claim(request, record.call_id, operation.timeout + _GRACE_SECONDS)
        if use.call_id != record.call_id:
            reply = _first_answer(request, use)
            record.replay_of = use.call_id
            return reply
        is_marked = has_unseen_writes = False

        async def before_write() -> None:
            nonlocal is_marked
            if not is_marked and not await _stored(self._store.mark_written(use)):
                raise Problem("unavailable", "A later call has taken over the idempotency key.")
            is_marked = True

        call.before_write = before_write
        # A cancelled call keeps its key until the claim expires, as after a crash.
        try:
            await self._limit_operation(operation, record)
            if operation.writes and not self._sees_all_writes:
                await before_write()
                has_unseen_writes = True
            reply = await run()
        except Exception:
            await self._end(use, None, has_unseen_writes or call.may_have_written)
            raise
        wrote = has_unseen_writes or call.may_have_written
        is_final = wrote or not (reply.status in (408, 429) or reply.status >= 500)
        await self._end(use, request.encrypt(reply) if is_final else None, wrote)
        return reply

    async def _claim(self, request: "KeyedRequest", call_id: str, seconds: float) -> KeyUse:
        """Returns this caller's first call with the key, which is `call_id` if there is no other.

        A user can use one key for several tenants, and each use is stored under a numbered name. A
        lower number can become free, so the other names are checked even after a successful claim.
        """
        name = request.key_hash
        while True:
            use = KeyUse(name, request.description, call_id)
            holder = await _stored(self._store.claim(use, seconds))
            if holder.call_id != call_id and request.has_caller_of(holder):
                return holder
            holders = await _stored(self._store.holders(request.key_hash))
            for other in holders:
                if other.call_id != call_id and request.has_caller_of(other):
                    await self._end(use, None, wrote=False)
                    return other
            if holder.call_id == call_id:
                return use
            taken = {other.key_hash for other in holders}
            names = (f"{request.key_hash}{number}" for number in count(1))
            name = next(name for name in names if name not in taken)

    async def _end(self, use: KeyUse, answer: bytes | None, wrote: bool) -> None:
        """Stores the outcome. If that fails, a retry treats the call as one that crashed."""
        with suppress(Problem):
            store = self._store
            await _stored(store.finish(use, answer) if answer or wrote else store.release(use))

    async def _limit_operation(self, operation: Operation, record: CallRecord) -> None:
        if operation.rate_limit:
            owner = (record.skill_id, operation.name, record.user_id, record.read_only)
            await self._take(operation.rate_limit, "This operation", *owner)

    async def _take(self, limit: RateLimit, subject: str, *owner: object) -> None:
        bucket = hashlib.sha256(ascii((limit.period, *owner)).encode()).hexdigest()[:32]
        if seconds := math.ceil(await _stored(self._store.take(bucket, limit))):
            detail = f"{subject} has a limit of {limit}. Try again in {seconds} s."
            raise Problem("rate_limited", detail, headers={"Retry-After": str(seconds)})


async def _keyed(
    contract: Contract, operation: Operation, caller: Caller, arguments: Arguments
) -> "KeyedRequest | None":
    """Returns None if the request has no key. Raises Problem if the request is invalid."""
    from skillc.runtime.pipeline.idempotency import KeyedRequest  # cryptography is slow to import.

    assert operation.idempotency_key
    name = operation.idempotency_key.name
    if (key := arguments.headers.get(name)) in (None, ""):
        return None

    def checked_request() -> KeyedRequest:
        checked = check_arguments(contract, operation, arguments)
        return KeyedRequest(contract, caller, key, operation, checked)

    return await offload_if_slow(contract, checked_request, arguments.is_large)


def _first_answer(request: "KeyedRequest", first: KeyUse) -> Reply:
    evidence = {"first_call_id": first.call_id}
    if not request.repeats(first):
        detail = (
            f"The call {first.call_id} used this idempotency key for another request. If you meant "
            "to retry it, check what it changed. Use a new key only for a new request."
        )
        raise Problem("idempotency_key_reused", detail, evidence=evidence)
    if first.answer:
        if reply := request.answer_of(first):
            return reply
        detail = (
            f"The call {first.call_id} with this idempotency key has finished, but its answer may "
            "depend on claims or scopes that you do not have. It is not run again. Check what it "
            "changed before you use a new key."
        )
        raise Problem("outcome_unknown", detail, evidence=evidence)
    if first.is_running:
        detail = f"The call {first.call_id} with this idempotency key is still running. Try again."
        raise Problem("call_in_progress", detail, evidence=evidence)
    detail = (
        f"The outcome is unknown: the call {first.call_id} with this idempotency key began a write "
        "and did not finish. It is not run again. Check what it changed before you use a new key."
    )
    raise Problem("outcome_unknown", detail, evidence=evidence)


async def _stored(step: Awaitable[T]) -> T:
    try:
        return await step
    except SkillcError as error:
        _console.error("rate limits and idempotency keys cannot be stored: %s", error)
        raise Problem("unavailable", f"The registry cannot be used: {error}") from None
