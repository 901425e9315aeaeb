"""Lets concurrent calls take each step of the pipeline one right after another.

The whole pipeline does not fit into a core's caches, and one step does. So under load, running a
step for many calls in a row takes less CPU.
"""

import types
from collections.abc import Generator


@types.coroutine
def next_step() -> Generator[None, None, None]:
    """Lets the other calls that are ready finish the current step, as `asyncio.sleep(0)` would."""
    yield
