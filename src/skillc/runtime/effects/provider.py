"""The run-time half of a kind of effect. Each kind's `runtime.provider.PROVIDER` implements it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

from skillc.core.contract.effects import ApiCall, Effect
from skillc.core.contract.kinds import KINDS
from skillc.core.contract.model import Contract
from skillc.core.jsonvalue import Json
from skillc.core.wire.messages import Arguments, Reply
from skillc.runtime.audit.masking import mask_arguments
from skillc.runtime.audit.subjects import arguments_subjects, reply_subjects
from skillc.runtime.effects.environment import Environment
from skillc.runtime.effects.port import Payload
from skillc.runtime.effects.session import Executor, Session


@dataclass(frozen=True)
class Setup:
    """How one skill is run."""

    contract: Contract
    environment: Environment
    state_dir: Path | None
    """None for a scratch run, which keeps nothing."""
    use_mocks: bool
    """Whether a mock stands in for a service that is not configured."""
    seed: int
    failure_rate: float
    """The share of a mock's unscripted answers that are failures."""
    approved: Callable[[], Contract | None] | None
    """Set for a staged or shadow version. It gives the contract that is being served."""
    notices: list[str]
    """Warnings for the operator, which a provider may add to."""


class Provider(ABC):
    """Holds what all calls of one skill share for one kind, such as connections."""

    also_performs: ClassVar[tuple[str, ...]] = ()
    """Other kinds that `invoke` passes to the same executor."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.mocks: Mapping[str, Any] = {}
        """The mock of each upstream that is not configured, by its name."""
        self.warnings: list[str] = []
        """What `problems` found that does not keep the skill from starting."""

    @staticmethod
    def variables(contract: Contract) -> Iterable[str]:
        """The environment variables that it reads, without the skill's prefix."""
        return ()

    @abstractmethod
    def executor(self, session: Session) -> Executor:
        """Called when a call first uses an effect of this kind."""

    async def problems(self) -> list[str]:
        """What keeps the skill from starting."""
        return []

    def edge_count(self, name: str) -> int:
        """How many unusual answers to this effect its mock gives in turn, for the fuzzer."""
        return 0

    async def aclose(self) -> None:  # noqa: B027 - not every kind holds a connection
        """Closes its connections."""

    @staticmethod
    @abstractmethod
    def masked(effect: Effect, arguments: Payload) -> Json:
        """A handler's unchecked arguments, as the log may keep them."""

    @staticmethod
    @abstractmethod
    def subjects(effect: Effect, payload: Payload, *, is_answer: bool) -> Iterable[str]:
        """The values marked `x-subject` in a handler's unchecked arguments, or in the answer."""


class ApiProvider(Provider):
    """For a kind whose effects are `ApiCall`s."""

    @staticmethod
    def masked(effect: Effect, arguments: Payload) -> Json:
        assert isinstance(effect, ApiCall)
        if not isinstance(arguments, Arguments):
            return None
        return mask_arguments(effect.operation, arguments)

    @staticmethod
    def subjects(effect: Effect, payload: Payload, *, is_answer: bool) -> Iterator[str]:
        assert isinstance(effect, ApiCall)
        if isinstance(payload, Arguments):
            yield from arguments_subjects(effect.operation, payload)
        elif isinstance(payload, Reply) and is_answer:
            yield from reply_subjects(effect.operation, payload)


@cache
def provider_class(kind: str) -> type[Provider]:
    found: type[Provider] = KINDS[kind].load("runtime.provider", "PROVIDER")
    return found
