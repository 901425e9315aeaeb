"""Who makes a call."""

from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import NamedTuple

from skillc.core.contract.model import RateLimit
from skillc.core.jsonvalue import Json

NO_CLAIMS: Mapping[str, Json] = MappingProxyType({})


class ParentCall(NamedTuple):
    """The call whose handler calls another skill."""

    call_id: str
    deadline: float
    """When its time is up, on the clock of `time.monotonic`."""
    allows_writes: bool = True
    """False if its version was approved to only read with the called operation."""


class Caller(NamedTuple):
    user_id: str
    scopes: Collection[str] | None
    """None stands for every scope."""
    claims: Mapping[str, Json] = NO_CLAIMS
    key_id: str | None = None
    client_id: str | None = None
    rate_limit: RateLimit | None = None
    """The limit of the API key."""
    traceparent: str | None = None
    """Of this call. `tracing.traced` sets it."""
    parent: ParentCall | None = None


ANONYMOUS = Caller("", ())
"""Stands in the record of a request without valid credentials."""
