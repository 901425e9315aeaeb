"""Sets up a skill's model calls: with the provider's SDK if they are configured, or with a mock."""

import asyncio
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from skillc.core.contract.kinds import KINDS
from skillc.core.contract.model import Contract
from skillc.core.errors import SkillcError, require_extra
from skillc.effects.llm.declaration import NAME, model_calls
from skillc.effects.llm.runtime.executor import LlmExecutor, MockedModel, Model
from skillc.effects.llm.runtime.mock import MockModel
from skillc.runtime.effects.provider import ApiProvider, Setup
from skillc.runtime.effects.resources import Resources
from skillc.runtime.effects.session import Executor, Session

if TYPE_CHECKING:
    from skillc.effects.llm.runtime.transport import Sdk

_URLS = {"anthropic": "https://api.anthropic.com/v1", "openai": "https://api.openai.com/v1"}
"""Only suggested. As a default, one would let an unreviewed version choose who gets the key."""


class LlmProvider(ApiProvider):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._calls = list(model_calls(setup.contract).values())
        self._sdks: dict[str, Sdk] = {}
        self.mock: MockModel | None = None
        environment = setup.environment
        is_configured = environment.filled(NAME, "url") or environment.secret(NAME, "secret")
        if setup.use_mocks and not is_configured:
            self.mock = MockModel(self._calls[0].api, setup.seed, setup.failure_rate)
            if setup.state_dir is not None:
                variable = environment.name(NAME, "url")
                setup.notices.append(f"{variable} is not set: a mock answers for the model")

    @staticmethod
    def variables(contract: Contract) -> Iterable[str]:
        return (f"{NAME}__{key}" for key in ("url", "secret", "secret_file", "ca_file"))

    def executor(self, session: Session) -> Executor:
        return LlmExecutor(self._models, session)

    async def problems(self) -> list[str]:
        environment = self.setup.environment
        if not (self.mock or environment.filled(NAME, "url")):
            provider = self._calls[0].provider
            usual = f"{provider}'s own is {_URLS[provider]}"
            return [f"{environment.name(NAME, 'url')} is not set ({usual})"]
        try:
            await asyncio.to_thread(lambda: self._models)  # Importing an SDK takes a second or two.
        except SkillcError as error:
            return [str(error)]
        found = (
            problem for sdk in self._sdks.values() for problem in sdk.transport.remote.problems()
        )
        return list(dict.fromkeys(found))

    def edge_count(self, name: str) -> int:
        operations = [call.operation for call in self._calls if call.name == name]
        return len(self.mock.edges(operations[0])) if self.mock and operations else 0

    async def aclose(self) -> None:
        for sdk in self._sdks.values():
            await sdk.transport.remote.aclose()

    @cached_property
    def _models(self) -> dict[str, Model]:
        contract = self.setup.contract
        if mock := self.mock:
            return {call.name: MockedModel(contract, call, mock) for call in self._calls}
        for provider in {call.provider for call in self._calls}:
            require_extra("llm", provider)
            self._sdks[provider] = KINDS[NAME].load(f"runtime.{provider}", "SDK")(self.setup)
        from skillc.effects.llm.runtime.remote import RemoteModel

        return {
            call.name: RemoteModel(contract, call, self._sdks[call.provider])
            for call in self._calls
        }


PROVIDER = LlmProvider


def mock_model(resources: Resources) -> MockModel:
    provider = resources.providers.get(NAME)
    if not (isinstance(provider, LlmProvider) and provider.mock):
        raise SkillcError(f"{resources.contract.skill_id} declares no model calls in x-skill.llm")
    return provider.mock
