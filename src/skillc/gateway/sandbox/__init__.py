"""Runs handlers in sandboxed processes.

    gateway ── fork server ─┬─ a version's zygote ─┬─ worker
                            └─ ...                 └─ ...

The fork server starts with an empty environment and imports the libraries that all skills share.
It forks one zygote for each version. The zygote applies the policy to itself, imports the handlers
and forks workers. A worker runs one call at a time. Once a process has begun to import handlers,
nothing that it sends is trusted.

In the gateway, `pool` takes a call through the queue (`waiting`) to a free `worker`. It asks
`growth` when to add one, and `zygote` to fork it. `temp` watches the workers' temporary folders.

In the sandbox, `inside` is the fork server and the zygotes, `runner` is a worker, and `policy` is
what they may do. Both sides use `frames`, `messages` and `reports`.
"""
