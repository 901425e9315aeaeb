"""What the pipeline hands to the place where a handler runs."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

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


Run = Callable[[Operation, Call, Arguments], Awaitable[Reply]]


def as_problem(error: BaseException) -> Problem:
    """What the caller gets for an exception that a handler let pass."""
    if isinstance(error, NotImplementedError):
        return Problem("not_implemented")
    problem = Problem(error.code if isinstance(error, EffectError) else "handler_failed")
    problem.__cause__ = error
    return problem
