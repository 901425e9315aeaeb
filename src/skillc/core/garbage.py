"""Garbage collection for commands, which load many modules and make little cyclic garbage."""

import atexit
import gc


def collect_rarely() -> None:
    """Makes collections rare, and skips the one at exit. Call it before the large imports."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
