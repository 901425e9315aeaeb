"""What all calls of one skill share: its settings, and a provider for each kind of effect."""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from random import Random
from typing import Any, Self

from skillc.core.contract.kinds import kinds_in
from skillc.core.contract.model import Contract, Operation
from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import Json
from skillc.runtime.audit.records import Journal
from skillc.runtime.caller import Caller
from skillc.runtime.effects.environment import Environment, is_required, read_settings
from skillc.runtime.effects.permissions import Permissions
from skillc.runtime.effects.provider import Provider, Setup, provider_class
from skillc.runtime.effects.session import ExecutorFactory, Session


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
        self.contract, self._given = contract, settings or {}
        self._classes = {kind: provider_class(kind) for kind in kinds_in(contract.document)}
        environment = Environment(contract.skill_id, environ)
        used = [name for one in self._classes.values() for name in one.variables(contract)]
        self.notices = [
            f"{name} is set, but {contract.skill_id} has no use for it"
            for name in environment.unused([*contract.settings, *used])
        ]
        """Warnings for the operator. The list is complete after `prepare`."""
        self._setup = Setup(
            contract, environment, state_dir, use_mocks, seed, failure_rate, approved, self.notices
        )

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
            if self._setup.state_dir is None and name not in given and is_required(schema):
                from skillc.core.samples import sample

                given[name] = sample(schema, "request", Random(name), name=name)
        return read_settings(self.contract, self._setup.environment, given)

    @cached_property
    def providers(self) -> dict[str, Provider]:
        """By kind, for the kinds that the skill declares."""
        return {kind: make(self._setup) for kind, make in self._classes.items()}

    @property
    def mocks(self) -> dict[str, Any]:
        return {name: mock for one in self.providers.values() for name, mock in one.mocks.items()}

    @property
    def warnings(self) -> list[str]:
        """What `prepare` found that does not keep the skill from starting."""
        return [warning for one in self.providers.values() for warning in one.warnings]

    async def prepare(self) -> None:
        """Raises one SkillcError that lists every configuration problem. Calls no upstream."""
        problems = []
        try:
            _ = self.settings
        except SkillcError as error:
            problems.append(str(error))
        for provider in self.providers.values():
            problems += await provider.problems()
        if problems:
            raise SkillcError(f"{self.contract.skill_id} cannot start: " + "; ".join(problems))

    async def aclose(self) -> None:
        for provider in vars(self).get("providers", {}).values():
            await provider.aclose()

    def session(
        self,
        journal: Journal,
        read_only: bool = False,
        operation: Operation | None = None,
        caller: Caller | None = None,
    ) -> Session:
        """Raises a Problem if the operation lists an effect for which the caller lacks a claim."""
        permissions = self._permissions.get(operation)
        if permissions:
            permissions.check_caller(caller)
        read_only |= self._setup.approved is not None
        return Session(self._executor_factories, journal, read_only, caller, permissions)

    @cached_property
    def _permissions(self) -> dict[Operation | None, Permissions]:
        listing = (one for one in self.contract.operations.values() if one.effects is not None)
        return {operation: Permissions(self.contract, operation) for operation in listing}

    @cached_property
    def _executor_factories(self) -> dict[str, ExecutorFactory]:
        return {
            name: provider.executor
            for kind, provider in self.providers.items()
            for name in (kind, *provider.also_performs)
        }
