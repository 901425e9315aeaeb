"""What the pipeline gives to whatever runs a handler, and what it answers."""

import os
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass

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


@dataclass(slots=True)
class Answer:
    """Holds either a reply or a problem."""

    call_id: str
    reply: Reply | None = None
    problem: Problem | None = None
    actions: Collection[Action] = ()


Run = Callable[[Operation, Call, Arguments], Awaitable[Reply]]


def new_call_id() -> str:
    """A random UUID, at a third of the cost of `str(uuid4())`."""
    digits = os.urandom(16).hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-8{digits[17:20]}-{digits[20:]}"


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
