"""Garbage collection for commands, which load many modules and make little cyclic garbage."""

import atexit
import gc


def collect_rarely() -> None:
    """Call it before the large imports. It also spares the collection when the process exits."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
