"""A mock model, which answers with values of `returns` or with a test's script."""

import inspect
from collections import Counter
from copy import deepcopy
from itertools import islice
from random import Random
from typing import Any

from skillc.core.contract.model import Api, Operation
from skillc.core.jsonvalue import Json
from skillc.core.samples import boundaries
from skillc.core.wire.messages import Arguments, Reply
from skillc.effects.llm.declaration import NAME
from skillc.effects.upstream.runtime.mock import MockUpstream, Outcome
from skillc.runtime.effects.port import UpstreamError
from skillc.runtime.models.plain import to_plain

_MAX_BOUNDARIES = 1000


class MockModel(MockUpstream):
    """With a `failure_rate`, as under the fuzzer, its answers cover the edges of the schema.

    Without one, equal parameters get equal answers, so that a call can be repeated.
    """

    def __init__(self, api: Api, seed: int, failure_rate: float) -> None:
        self._edges: dict[str, list[Json]] = {}
        self._turns = Counter[str]()
        super().__init__(NAME, api, seed, failure_rate)

    def answer(self, operation: str, *outcomes: Any) -> None:
        """Each outcome is a value, an UpstreamError, or a function of the parameters."""
        super().answer(operation, *map(_as_outcome, outcomes))

    def reset(self) -> None:
        super().reset()
        self._turns.clear()

    async def reply(self, operation: Operation, arguments: Arguments) -> Reply:
        if not self._failure_rate:
            self._rng.seed(f"{self._seed} {operation.name} {arguments.body!r}")
        return await super().reply(operation, arguments)

    def sampled(self, operation: Operation, *, may_fail: bool = False) -> Reply:
        reply = super().sampled(operation, may_fail=may_fail)
        if reply.status != 200 or not self._failure_rate:
            return reply
        # A round is one plain sample, and then every edge.
        edges = self.edges(operation)
        turn = self._turns[operation.name] % (len(edges) + 1)
        self._turns[operation.name] += 1
        return Reply(200, deepcopy(edges[turn - 1])) if turn else reply

    def edges(self, operation: Operation) -> list[Json]:
        """The valid values at the edges of `returns`."""
        if operation.name not in self._edges:
            schema = operation.responses[0].content[0].schema
            found = boundaries(schema, "response", Random(operation.name))
            self._edges[operation.name] = [
                one.value for one in islice(found, _MAX_BOUNDARIES) if one.valid
            ]
        return self._edges[operation.name]


def _as_outcome(outcome: Any) -> Outcome:
    async def reply(arguments: Arguments) -> Reply:
        value = outcome(arguments.body) if callable(outcome) else outcome
        value = await value if inspect.isawaitable(value) else value
        return value if isinstance(value, Reply) else Reply(200, to_plain(value))

    return outcome if isinstance(outcome, UpstreamError) else reply
