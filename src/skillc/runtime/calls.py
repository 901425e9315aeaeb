"""What the pipeline gives to whatever runs a handler, and what it answers."""

import os
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field

from skillc.audit.records import Action
from skillc.contract.model import Operation
from skillc.effects.port import EffectError, Effects
from skillc.jsonvalue import Json
from skillc.wire.messages import Arguments, Reply
from skillc.wire.problems import Problem


@dataclass(slots=True)
class Call:
    call_id: str
    user_id: str
    read_only: bool
    settings: Mapping[str, Json]
    effects: Effects
    scopes: Collection[str] | None = None
    """None stands for every scope of the skill."""
    claims: Mapping[str, Json] | None = None
    is_nested: bool = False
    """Whether another skill's handler made the call."""
    pinned: tuple[float, str] | None = None
    """For a shadow run and its live call: `ctx.now`, and the seed of `ctx.new_uuid`."""
    abandoned_tasks: list[str] = field(default_factory=list)
    """Filled when the handler ends: the file and line of each task that it left running."""


@dataclass(slots=True)
class Answer:
    """Holds either a reply or a problem."""

    call_id: str
    reply: Reply | None = None
    problem: Problem | None = None
    actions: Collection[Action] = ()
    may_have_written: bool = False


Run = Callable[[Operation, Call, Arguments], Awaitable[Reply]]


_IDS_A_READ = 64
_random_parts: list[str] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random_parts.clear)


def new_call_id() -> str:
    """A version 7 UUID. These sort by time, so that the log's index grows only at its end."""
    try:
        random = _random_parts.pop()
    except IndexError:
        # Each system call lets other threads take the interpreter, so one serves many ids.
        digits = os.urandom(9 * _IDS_A_READ).hex()
        random, *rest = [
            f"-7{digits[at : at + 3]}-8{digits[at + 3 : at + 6]}-{digits[at + 6 : at + 18]}"
            for at in range(0, len(digits), 18)
        ]
        _random_parts.extend(rest)
    return (time.time_ns() // 1_000_000).to_bytes(6).hex("-", -4) + random


def as_problem(error: BaseException) -> Problem:
    """What the caller gets for an exception that a handler let pass."""
    if isinstance(error, NotImplementedError):
        return Problem("not_implemented")
    problem = Problem(_code_for(error))
    problem.__cause__ = error
    return problem


def _code_for(error: BaseException) -> str:
    """A task group's failure counts as its first, unless one of them is the handler's own."""
    if isinstance(error, BaseExceptionGroup):
        codes = list(map(_code_for, error.exceptions))
        return "handler_failed" if "handler_failed" in codes else codes[0]
    return error.code if isinstance(error, EffectError) else "handler_failed"
