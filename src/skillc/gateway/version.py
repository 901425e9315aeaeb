"""One released version, from warming to draining."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from skillc.audit.records import Log
from skillc.contract.model import Operation
from skillc.effects.resources import Resources
from skillc.errors import SkillcError
from skillc.gateway.sandbox.nursery import ForkServer
from skillc.gateway.sandbox.pool import Pool
from skillc.registry.bundle import Bundle
from skillc.registry.client import RegistryClient
from skillc.runtime.deadline import Deadline, DeadlineExceededError
from skillc.runtime.http import Endpoint
from skillc.runtime.service import Answer, Caller, Service
from skillc.wire.messages import Arguments
from skillc.wire.problems import Problem

_BODY_SECONDS = 30

_console = logging.getLogger("skillc")


@dataclass
class Host:
    """What all versions in one gateway share."""

    registry: RegistryClient
    nursery: ForkServer
    log: Log
    environ: Mapping[str, str]
    state_dir: Path
    max_calls: int
    calls: int = 0
    versions: set["Version"] = field(default_factory=set)
    """Every one that has not ended: warming, serving, staged or draining."""
    _retiring: set[asyncio.Task[None]] = field(default_factory=set)

    async def start(self, skill_id: str, number: int, *, approved: bool) -> "Version | None":
        """Verifies and warms a version. None if there is none; SkillcError if it cannot start."""
        bundle = await self.registry.bundle(skill_id, number, approved=approved)
        if bundle is None:
            return None
        version = Version(self, bundle)
        self.versions.add(version)
        try:
            await version.pool.start()
            await version.resources.prepare()
        except BaseException:
            self.retire(version)
            raise
        for notice in version.resources.notices:
            _console.warning("%s", notice)
        return version

    def retire(self, version: "Version") -> None:
        """Lets the running calls finish, and then ends the version's processes."""
        if version in self.versions and not version.is_retired:
            version.is_retired = True
            task = asyncio.create_task(version.drain())
            self._retiring.add(task)
            task.add_done_callback(self._retiring.discard)
            task.add_done_callback(lambda _: self.versions.discard(version))

    def interrupt(self) -> None:
        """Ends the calls that are still running, each with an answer and a record."""
        for version in self.versions:
            version.pool.close()

    async def aclose(self) -> None:
        self.interrupt()
        for version in self.versions:
            self.retire(version)
        if self._retiring:
            await asyncio.wait(self._retiring, timeout=10)


class Version(Service):
    """Every call passes through `call`, by HTTP or by MCP, so load is counted and shed here."""

    def __init__(self, host: Host, bundle: Bundle) -> None:
        contract = bundle.contract
        self.pool = Pool(host.nursery, bundle)
        super().__init__(
            contract,
            self.pool.run,
            resources=Resources.configured(contract, host.environ, host.state_dir),
            log=host.log,
            code_hash=bundle.code_hash,
        )
        self.digest = bundle.digest
        self.endpoint = Endpoint(self)
        self.is_retired = False
        self.calls = 0
        self._host = host
        self._drained = asyncio.Event()

    async def call(
        self,
        operation: Operation,
        caller: Caller,
        arguments: Arguments | Callable[[], Awaitable[Arguments]],
        read_only: bool = False,
    ) -> Answer:
        host = self._host
        if host.calls >= host.max_calls:
            problem = Problem("unavailable", "The gateway is running as many calls as it may.")
            return await self.refuse(problem, caller, operation, read_only)
        if operation.body and not isinstance(arguments, Arguments):
            arguments = _in_time(arguments)
        host.calls += 1
        self.calls += 1
        try:
            return await super().call(operation, caller, arguments, read_only)
        finally:
            host.calls -= 1
            self.calls -= 1
            if self.is_retired and not self.calls:
                self._drained.set()

    async def drain(self) -> None:
        if self.calls:
            await self._drained.wait()
        self.pool.close()
        await self.resources.aclose()


def reason(error: Exception) -> str:
    """Why a version does not start. Only skillc's own messages are known to hold no secret."""
    return str(error) if isinstance(error, SkillcError) else f"unexpected {type(error).__name__}"


def _in_time(read: Callable[[], Awaitable[Arguments]]) -> Callable[[], Awaitable[Arguments]]:
    """A body that never ends would hold its place, and its version, for ever."""

    async def read_in_time() -> Arguments:
        try:
            with Deadline(_BODY_SECONDS):
                return await read()
        except DeadlineExceededError:
            detail = f"The body took more than {_BODY_SECONDS} s to arrive."
            raise Problem("malformed_request", detail) from None

    return read_in_time
