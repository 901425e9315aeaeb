"""The Call that the pipeline passes to a handler's runner, and the Answer that it returns."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field

from uuid_utils import uuid7

from skillc.core.contract.model import Operation
from skillc.core.jsonvalue import Json
from skillc.core.wire.messages import Arguments, Reply
from skillc.core.wire.problems import Problem
from skillc.runtime.audit.records import Action
from skillc.runtime.effects.port import EffectError, Effects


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
    """Fixes `ctx.now` and the seed of `ctx.new_uuid`, so that a shadow run can repeat them."""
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


def new_call_id() -> str:
    """A version 7 UUID. These sort by time, so that the log's index grows only at its end."""
    return str(uuid7())


def as_problem(error: BaseException) -> Problem:
    """Returns the Problem for an exception that a handler did not catch."""
    if isinstance(error, NotImplementedError):
        return Problem("not_implemented")
    problem = Problem(_code_for(error))
    problem.__cause__ = error
    return problem


def _code_for(error: BaseException) -> str:
    """A group of errors has the code of its first one, or `handler_failed` if any has that."""
    if isinstance(error, BaseExceptionGroup):
        codes = list(map(_code_for, error.exceptions))
        return "handler_failed" if "handler_failed" in codes else codes[0]
    return error.code if isinstance(error, EffectError) else "handler_failed"
