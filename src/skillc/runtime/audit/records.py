"""What the log keeps of a call. Every value in a record is already masked."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from skillc.core.jsonvalue import Json


@dataclass(slots=True)
class Action:
    """One query, transaction step or upstream call of a handler."""

    kind: str
    name: str
    writes: bool
    input: Json = None
    outcome: str = "started"
    """Stays `started` in the log where the server died before the action ended."""
    output: Json = None
    duration_ms: float | None = None
    simulated: bool = False
    start_ms: float | None = None
    """When it began, counted from the start of the call."""


@dataclass(slots=True)
class CallRecord:
    call_id: str
    time: float
    """When the call arrived, in seconds since 1970."""
    user_id: str | None = None
    skill_id: str | None = None
    version: int | None = None
    code_hash: str | None = None
    operation: str | None = None
    input: Json = None
    output: Json = None
    status: int | None = None
    """None while the call runs."""
    duration_ms: float | None = None
    error: Json = None
    read_only: bool = False
    actions: list[Action] = field(default_factory=list)
    key_id: str | None = None
    """The API key that acted for the user."""
    client_id: str | None = None
    """The OAuth client that acted for the user."""
    trace_id: str | None = None
    traceparent: str | None = None
    """The `traceparent` header, as the caller sent it."""
    replay_of: str | None = None
    """The call whose stored answer this one got."""
    parent_call_id: str | None = None
    """The call of another skill that made this one."""
    call_count: int | None = None
    """The number of refused calls that share this record, if more than one."""
    subjects: Sequence[str] = ()
    """The pseudonyms of the people whom the call is about. New ones are added at the end."""
    subject_key_id: str | None = None
    """The id of the key that made the pseudonyms."""


class Log(Protocol):
    async def write(self, record: CallRecord) -> None:
        """Returns once the record is durable.

        A call is written before each of its writing actions, and once with its status.
        """


class Journal(Protocol):
    """Lets a running call add actions to its record."""

    async def starting(self, action: Action) -> str | None:
        """Adds the action, which the caller completes in place. Returns its `traceparent`.

        A writing action is durable on return. If it cannot be, this raises the Problem
        `unavailable`, and the action must not be sent.
        """
