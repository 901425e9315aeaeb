"""What a simulation has done so far. States never change, so any of them can be continued."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from skillc.checks.fuzz.simulation.database import Row, Snapshot
from skillc.checks.fuzz.simulation.scheduling import Fault, Step, Turn
from skillc.core.contract.model import LOCATIONS, Operation
from skillc.core.jsonvalue import Json, descendants, dumps
from skillc.core.wire.messages import Arguments, Reply
from skillc.runtime.caller import Caller
from skillc.runtime.pipeline.memory_store import MemoryStore

_KEY_NAME = re.compile(r"idempoten|dedup|request[-_]?id|client[-_]?token", re.IGNORECASE)


def scalars(value: Json) -> Iterator[str | int | float]:
    """The strings and numbers in a value, at any depth."""
    return (inner for inner in descendants(value) if type(inner) in (str, int, float))


def idempotency_keys(arguments: Arguments) -> dict[str, Json]:
    """Some APIs take the key in the query or the body, and not in a header."""
    fields = arguments.form if isinstance(arguments.form, dict) else arguments.body
    parts = (arguments.headers, arguments.query, fields if isinstance(fields, dict) else {})
    return {k: v for part in parts for k, v in part.items() if v and _KEY_NAME.search(k)}


def upstream_key(arguments: Arguments) -> str:
    """What an upstream recognises a repeated write by. It is empty without an idempotency key."""
    keys = idempotency_keys(arguments)
    return dumps([arguments.path, keys]) if keys else ""


class Decline(NamedTuple):
    """An upstream's operation answers with this refusal throughout a call."""

    name: str
    reply: Reply


@dataclass(frozen=True)
class Request:
    operation: Operation
    user: Caller
    arguments: Arguments
    seed: str
    """Decides `ctx.new_uuid()` and the upstreams' answers."""
    now: float
    decline: Decline | None = None
    attempt: int = 0

    @cached_property
    def values(self) -> set[str | int | float]:
        return set(scalars([self.arguments.body, *map(self.arguments.at, LOCATIONS)]))

    @property
    def pinned(self) -> tuple[float, str]:
        return self.now + self.attempt, f"{self.seed}{'+' * self.attempt}"

    def retry(self) -> "Request":
        return replace(self, attempt=self.attempt + 1)


@dataclass(frozen=True)
class Exchange:
    request: Request
    fault: Fault | None
    status: int
    body: Json
    headers: Mapping[str, Json]
    code: str
    """Set if skillc answered in place of the handler."""
    error: Json
    """From the call's log record."""
    steps: list[Step]

    @property
    def operation(self) -> Operation:
        return self.request.operation

    @property
    def succeeded(self) -> bool:
        return self.status < 400

    @property
    def was_refused(self) -> bool:
        return 400 <= self.status < 500

    @property
    def behaviour(self) -> tuple[int, frozenset[str], bool]:
        """The same for calls that took the same way through a handler."""
        names = frozenset(step.point.name for step in self.steps)
        return self.status, names, self.request.decline is not None


class UpstreamWrite(NamedTuple):
    """A write that a mock carried out."""

    name: str
    method: str
    content: Json
    """The request without its headers and its idempotency key."""


@dataclass(frozen=True)
class State:
    data: Snapshot
    violations: Mapping[str, list[Json]]
    """The rows of each invariant that has any."""
    key_stores: tuple[MemoryStore, ...]
    """The `x-idempotent` keys of the skill and of those that it calls."""
    upstream_answers: Mapping[str, Reply] = field(default_factory=dict)
    """What the mocks answered to each idempotency key."""
    sent: tuple[UpstreamWrite, ...] = ()
    previous: "State | None" = None
    exchanges: tuple[Exchange, ...] = ()
    """The call that led here from `previous`, or the two that ran at once."""
    turns: tuple[Turn, ...] = ()

    @property
    def last(self) -> Exchange:
        return self.exchanges[-1]

    @property
    def before(self) -> "State":
        return self.previous or self

    @cached_property
    def changes(self) -> list[Row]:
        return self.data.changes_since(self.before.data)

    @cached_property
    def history(self) -> "list[State]":
        """The states after each call, oldest first."""
        return [*self.previous.history, self] if self.previous else []
