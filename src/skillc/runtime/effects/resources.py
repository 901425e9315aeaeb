"""What all calls of one skill share: its settings, its database and its upstreams.

A driver is imported only for a skill that needs it.
"""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Self

from skillc.core.contract.model import Contract, Operation
from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import Json
from skillc.effects.upstream.runtime.approved_reads import is_read
from skillc.runtime.audit.records import Journal
from skillc.runtime.effects.callers import Principal
from skillc.runtime.effects.environment import Environment, is_required, read_settings
from skillc.runtime.effects.permissions import Permissions
from skillc.runtime.effects.session import ExecutorFactory, Session

if TYPE_CHECKING:
    from skillc.effects.database.runtime.provider import SkillDatabase
    from skillc.effects.upstream.runtime.executor import Upstream
    from skillc.effects.upstream.runtime.mock import MockUpstream


class Resources:
    """Make one with `configured`, `for_trial` or `scratch`, and use it within one event loop."""

    def __init__(
        self,
        contract: Contract,
        environ: Mapping[str, str],
        state_dir: Path | None,
        *,
        use_mocks: bool,
        seed: int = 0,
        failure_rate: float = 0,
        settings: Mapping[str, Json] | None = None,
        approved: Callable[[], Contract | None] | None = None,
    ) -> None:
        self.contract, self._approved = contract, approved
        self._environment = Environment(contract.skill_id, environ)
        self._state_dir, self._use_mocks = state_dir, use_mocks
        self._seed, self._failure_rate, self._given = seed, failure_rate, settings or {}
        self.notices = [
            f"{name} is set, but {contract.skill_id} has no use for it"
            for name in self._environment.unused(contract)
        ]
        """Warnings for the operator. The list is complete after `prepare`."""

    @classmethod
    def configured(
        cls,
        contract: Contract,
        environ: Mapping[str, str],
        state_dir: Path,
        *,
        use_mocks: bool = False,
    ) -> Self:
        """With `use_mocks`, a mock or a scratch PostgreSQL replaces a missing URL."""
        return cls(contract, environ, state_dir, use_mocks=use_mocks)

    @classmethod
    def for_trial(
        cls,
        contract: Contract,
        environ: Mapping[str, str],
        state_dir: Path,
        approved: Callable[[], Contract | None],
    ) -> Self:
        """For a staged or shadow version, which changes nothing, whatever its spec says.

        `approved` gives the contract of the version that is being served.
        """
        return cls(contract, environ, state_dir, use_mocks=False, approved=approved)

    @classmethod
    def scratch(
        cls,
        contract: Contract,
        *,
        seed: int = 0,
        failure_rate: float = 0,
        settings: Mapping[str, Json] | None = None,
    ) -> Self:
        """Reads no variable. `failure_rate` is the share of unscripted upstream calls that fail."""
        return cls(
            contract,
            {},
            None,
            use_mocks=True,
            seed=seed,
            failure_rate=failure_rate,
            settings=settings,
        )

    @cached_property
    def settings(self) -> dict[str, Json]:
        given = dict(self._given)
        for name, schema in self.contract.settings.items():
            if self._state_dir is None and name not in given and is_required(schema):
                from skillc.core.samples import sample

                given[name] = sample(schema, "request", Random(name), name=name)
        return read_settings(self.contract, self._environment, given)

    @cached_property
    def database(self) -> "SkillDatabase | None":
        if self.contract.database is None:
            return None
        from skillc.effects.database.runtime.provider import SkillDatabase

        return SkillDatabase(
            self.contract,
            self.contract.database,
            self._environment,
            self._state_dir,
            use_mocks=self._use_mocks,
            notices=self.notices,
            read_only=self._approved is not None,
        )

    @cached_property
    def upstreams(self) -> "dict[str, Upstream]":
        return {name: self._upstream(name) for name in self.contract.upstreams}

    @property
    def mocks(self) -> "dict[str, MockUpstream]":
        return {name: upstream.mock for name, upstream in self.upstreams.items() if upstream.mock}

    async def prepare(self) -> None:
        """Raises one SkillcError that lists every configuration problem. Calls no upstream."""
        problems = []
        try:
            _ = self.settings
        except SkillcError as error:
            problems.append(str(error))
        for upstream in self.upstreams.values():
            problems += upstream.remote.problems() if upstream.remote else []
        if self.database:
            problems += await self.database.problems()
        if problems:
            raise SkillcError(f"{self.contract.skill_id} cannot start: " + "; ".join(problems))
        for upstream in self.upstreams.values():
            self.notices += upstream.remote.notices() if upstream.remote else []

    def session(
        self,
        journal: Journal,
        read_only: bool = False,
        operation: Operation | None = None,
        caller: Principal | None = None,
    ) -> Session:
        """Raises a Problem if the operation lists a query for which the caller lacks a claim."""
        permissions = self._permissions.get(operation)
        if permissions:
            permissions.check_caller(caller)
        read_only |= self._approved is not None
        return Session(self._executor_factories, journal, read_only, caller, permissions)

    async def sql(self, sql: str, /, **params: object) -> list[dict[str, object]]:
        """Runs any one statement on a scratch database, so that tests can seed and inspect it."""
        if self._state_dir is not None or self.database is None:
            raise SkillcError("only a scratch database runs undeclared SQL")
        return await self.database.run_undeclared(sql, params)

    async def aclose(self) -> None:
        for upstream in vars(self).get("upstreams", {}).values():
            if upstream.remote:
                await upstream.remote.aclose()
        if database := vars(self).get("database"):
            await database.aclose()

    @cached_property
    def _permissions(self) -> dict[Operation | None, Permissions]:
        listing = (one for one in self.contract.operations.values() if one.effects is not None)
        return {operation: Permissions(self.contract, operation) for operation in listing}

    @cached_property
    def _executor_factories(self) -> dict[str, ExecutorFactory]:
        """Registers each kind of effect that the skill declares."""
        factories: dict[str, ExecutorFactory] = {}
        if self.database:
            from skillc.effects.database.runtime.executor import DatabaseExecutor

            factories["query"] = factories["transaction"] = partial(DatabaseExecutor, self.database)
        if self.upstreams:
            from skillc.effects.upstream.runtime.executor import UpstreamExecutor

            factories["upstream"] = partial(UpstreamExecutor, self.upstreams)
        return factories

    def _is_read(self, upstream: str, operation: Operation, target: str) -> bool:
        return self._approved is None or is_read(self._approved(), upstream, operation, target)

    def _upstream(self, name: str) -> "Upstream":
        from skillc.effects.upstream.runtime.executor import Upstream

        api = self.contract.upstreams[name]
        if self._environment.filled(name, "url") or not self._use_mocks:
            from skillc.effects.upstream.runtime.http import HttpUpstream

            remote = HttpUpstream(name, api, self._environment)
            return Upstream(self.contract, name, remote, None, partial(self._is_read, name))
        from skillc.effects.upstream.runtime.mock import MockUpstream

        if self._state_dir is not None:
            variable = self._environment.name(name, "url")
            self.notices.append(f"{variable} is not set: a mock answers for {name}")
        mock = MockUpstream(name, api, self._seed, self._failure_rate)
        return Upstream(self.contract, name, None, mock)
