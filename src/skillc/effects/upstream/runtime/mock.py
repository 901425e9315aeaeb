"""A mock upstream, which answers with samples of its spec or with a test's script."""

import inspect
from collections.abc import Awaitable, Callable
from random import Random
from typing import NamedTuple, TypeAlias

from skillc.core.contract.model import Api, Operation
from skillc.core.diagnostics import suggestion
from skillc.core.errors import SkillcError
from skillc.core.samples import NoSampleError, sample_reply
from skillc.core.wire.messages import Arguments, Reply
from skillc.runtime.effects.port import UpstreamError, UpstreamTimeout

Outcome: TypeAlias = Reply | UpstreamError | Callable[[Arguments], Reply | Awaitable[Reply]]

_CALLS_KEPT = 1000


class MockCall(NamedTuple):
    operation: str
    arguments: Arguments


class MockUpstream:
    def __init__(self, name: str, api: Api, seed: int = 0, failure_rate: float = 0) -> None:
        self._name, self._api, self._seed, self._failure_rate = name, api, seed, failure_rate
        self._scripts: dict[str, list[Outcome]] = {}
        self._rng = Random()
        self.calls: list[MockCall] = []
        """The latest requests, oldest first."""
        self.reset()

    def answer(self, operation: str, *outcomes: Outcome) -> None:
        """Outcomes are used in order, and the last repeats. With none, samples answer again."""
        if operation not in self._api.operations:
            hint = suggestion(operation, self._api.operations)
            raise SkillcError(f"the upstream {self._name} has no operation {operation!r}; {hint}")
        self._scripts[operation] = list(outcomes)

    def reset(self) -> None:
        self._scripts.clear()
        self.calls.clear()
        self._rng.seed(f"{self._seed} {self._name}")

    async def reply(self, operation: Operation, arguments: Arguments) -> Reply:
        self.calls.append(MockCall(operation.name, arguments))
        del self.calls[:-_CALLS_KEPT]
        script = self._scripts.get(operation.name)
        if not script:
            return self.sampled(operation, may_fail=True)
        outcome = script.pop(0) if len(script) > 1 else script[0]
        if isinstance(outcome, UpstreamError):
            raise outcome.with_traceback(None)
        answer = outcome if isinstance(outcome, Reply) else outcome(arguments)
        return await answer if inspect.isawaitable(answer) else answer

    def sampled(self, operation: Operation, *, may_fail: bool = False) -> Reply:
        title, response = f"{self._name}.{operation.name}", None
        if may_fail and self._rng.random() < self._failure_rate:
            declared = [other for other in operation.responses if other is not operation.success]
            failure = self._rng.randrange(len(declared) + 2)
            if failure == len(declared):
                raise UpstreamTimeout(f"{title} did not answer in time")
            if failure > len(declared):
                return Reply(503)
            response = declared[failure]
        try:
            return sample_reply(self._api, operation, self._rng, response)
        except NoSampleError as error:
            raise UpstreamError(f"{title} cannot be mocked: {error}") from None
