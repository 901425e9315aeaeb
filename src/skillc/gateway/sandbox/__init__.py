"""Runs handlers in sandboxed processes.

    gateway ── fork server ─┬─ a version's zygote ─┬─ worker
                            └─ ...                 └─ ...

The fork server starts with an empty environment and imports the libraries that all skills share.
It forks one zygote for each version. The zygote applies the policy to itself, imports the handlers
and forks workers. A worker runs one call at a time. Once a process has begun to import handlers,
nothing that it sends is trusted.

`zygote`, `worker`, `pool` and `temp` run in the gateway. `inside` and `policy` run in the sandbox.
Both sides use `protocol`.
"""
