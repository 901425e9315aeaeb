"""Lets an event loop try a validation, and give up once it turns out to be slow."""

import math
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)


class AllowanceExceededError(Exception):
    """There is no verdict yet. Validate again where it may take longer."""


def with_allowance(seconds: float, validate: Callable[[*Ts], T], *arguments: *Ts) -> T:
    """Raises AllowanceExceededError if patterns or explanations go on after `seconds`."""
    token = _deadline.set(time.monotonic() + seconds)
    try:
        return validate(*arguments)
    finally:
        _deadline.reset(token)


def time_left() -> float:
    """Infinite outside `with_allowance`."""
    if (left := _deadline.get() - time.monotonic()) <= 0:
        raise AllowanceExceededError
    return left
