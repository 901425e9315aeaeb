"""A time limit for validation on the event loop, so that a slow one can move to a thread."""

import math
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)


class AllowanceExceededError(Exception):
    """The validation ran out of time. Run it again off the event loop."""


def with_allowance(seconds: float, validate: Callable[[*Ts], T], *arguments: *Ts) -> T:
    """Raises AllowanceExceededError if patterns or explanations go on after `seconds`."""
    token = _deadline.set(time.monotonic() + seconds)
    try:
        return validate(*arguments)
    finally:
        _deadline.reset(token)


def time_left() -> float:
    """The seconds until the time limit. Outside `with_allowance`, that is infinity."""
    if (left := _deadline.get() - time.monotonic()) <= 0:
        raise AllowanceExceededError
    return left
