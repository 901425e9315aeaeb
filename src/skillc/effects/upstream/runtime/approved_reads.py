"""Decides which upstream requests of a staged or shadow version may really be sent."""

from dataclasses import replace
from urllib.parse import parse_qsl

from skillc.core.contract.model import READING_METHODS, Contract, Operation
from skillc.core.wire.paths import PLACEHOLDER, PathTable


def is_read(approved: Contract | None, upstream: str, operation: Operation, target: str) -> bool:
    """Whether a request only reads, by the approved spec of the upstream or else by its method.

    The version that asks has not been reviewed, so its own `x-writes: false` counts for nothing.
    """
    api = approved.upstreams.get(upstream) if approved else None
    known = (
        [one for one in api.operations.values() if one.method == operation.method] if api else []
    )
    # Another path template can lead to the same request.
    same = [one for one in known if one.path == operation.path] or [
        one for one in known if _covers(one, target)
    ]
    return not any(one.writes for one in same) if same else operation.method in READING_METHODS


def _covers(operation: Operation, target: str) -> bool:
    template, _, fixed = operation.path.partition("#")[0].partition("?")
    path, _, query = target.partition("?")
    needed = {pair for pair in parse_qsl(fixed) if not PLACEHOLDER.search(pair[1])}
    is_on_path = PathTable([replace(operation, path=template)]).match(path) is not None
    return is_on_path and needed.issubset(parse_qsl(query))
