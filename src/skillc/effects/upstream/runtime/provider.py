"""Sets up each of a skill's upstreams: the real one if it has a URL, and otherwise a mock."""

from collections.abc import Iterator
from functools import partial

from skillc.core.contract.model import Contract, Operation
from skillc.core.contract.upstreams import security_schemes
from skillc.effects.upstream.runtime.approved_reads import is_read
from skillc.effects.upstream.runtime.credentials import scheme_words
from skillc.effects.upstream.runtime.executor import Upstream, UpstreamExecutor
from skillc.runtime.effects.provider import ApiProvider, Setup
from skillc.runtime.effects.session import Executor, Session

_VARIABLES = ("url", "token_url", "scope", "audience", "ca_file", "spec_url")
_SECRETS = ("secret", "client_id", "client_secret")


class UpstreamProvider(ApiProvider):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.upstreams = {name: self._upstream(name) for name in setup.contract.upstreams}
        self.mocks = {name: one.mock for name, one in self.upstreams.items() if one.mock}
        self._remotes = [one.remote for one in self.upstreams.values() if one.remote]

    @staticmethod
    def variables(contract: Contract) -> Iterator[str]:
        for name, api in contract.upstreams.items():
            words = (word for scheme in security_schemes(api) for word in scheme_words(scheme))
            secrets = [*_SECRETS, *(f"{word}__secret" for word in words)]
            for key in (*_VARIABLES, *secrets, *(f"{secret}_file" for secret in secrets)):
                yield f"{name}__{key}"

    def executor(self, session: Session) -> Executor:
        return UpstreamExecutor(self.upstreams, session)

    async def problems(self) -> list[str]:
        problems = [problem for remote in self._remotes for problem in remote.problems()]
        if not problems:
            self.setup.notices.extend(one for remote in self._remotes for one in remote.notices())
        return problems

    async def aclose(self) -> None:
        for remote in self._remotes:
            await remote.aclose()

    def _is_read(self, upstream: str, operation: Operation, target: str) -> bool:
        approved = self.setup.approved
        return approved is None or is_read(approved(), upstream, operation, target)

    def _upstream(self, name: str) -> Upstream:
        """Imports only what it needs, since httpx and the sampler are both slow to import."""
        setup = self.setup
        api = setup.contract.upstreams[name]
        if setup.environment.filled(name, "url") or not setup.use_mocks:
            from skillc.effects.upstream.runtime.http import HttpUpstream

            remote = HttpUpstream(name, api, setup.environment)
            return Upstream(setup.contract, name, remote, None, partial(self._is_read, name))
        from skillc.effects.upstream.runtime.mock import MockUpstream

        if setup.state_dir is not None:
            variable = setup.environment.name(name, "url")
            setup.notices.append(f"{variable} is not set: a mock answers for {name}")
        mock = MockUpstream(name, api, setup.seed, setup.failure_rate)
        return Upstream(setup.contract, name, None, mock)


PROVIDER = UpstreamProvider
