"""Runs handlers in locked processes.

    gateway ── nursery ─┬─ a version's parent ─┬─ worker
                        └─ ...                 └─ ...

The nursery starts with an empty environment and imports the libraries that every skill shares. It
forks one parent for each version, which locks itself, imports the handlers and forks workers. A
worker runs one call at a time. From the lock on, nothing that a process says is trusted.

The gateway's side is `nursery`, `parent`, `supervisor`, `pool` and `worker`; the other side is in
`inside`; `frames` is what they have in common.
"""
