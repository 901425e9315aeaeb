"""Keeps slow parsing and validation off the event loop, where it would hold up every other call."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from weakref import WeakKeyDictionary

from skillc.core.contract.model import Api
from skillc.core.schema.allowance import AllowanceExceededError, with_allowance

T = TypeVar("T")

LARGE_BYTES = 256 * 1024
_INLINE_SECONDS = 0.003

# Each API has one thread for large values and one for other slow ones, so that one skill's slow
# validation does not delay another's.
_threads: WeakKeyDictionary[Api, dict[bool, ThreadPoolExecutor]] = WeakKeyDictionary()


async def offload_if_slow(api: Api, work: Callable[[], T], is_large: bool = False) -> T:
    """Runs `work` in a thread if its value is large, or if a short try here does not finish it.

    `work` may be started twice, so it must have no side effects.
    """
    if not is_large:
        try:
            return with_allowance(_INLINE_SECONDS, work)
        except AllowanceExceededError:
            pass
    threads = _threads.setdefault(api, {})
    if is_large not in threads:
        threads[is_large] = ThreadPoolExecutor(1, "skillc-validation")
    return await asyncio.wrap_future(threads[is_large].submit(work))
