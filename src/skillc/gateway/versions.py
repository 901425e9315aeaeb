"""The versions that a gateway runs: starting, switching, staging and draining them."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from skillc.core.contract.model import Contract, Operation
from skillc.core.errors import RefusedError, SkillcError
from skillc.core.wire.messages import Arguments
from skillc.core.wire.problems import Problem
from skillc.gateway.admission import Admission, no_slot
from skillc.gateway.refusals import RefusalCountingLog
from skillc.gateway.sandbox.pool import WorkerPool
from skillc.gateway.sandbox.zygote import ForkServer
from skillc.gateway.slow_clients import BODY_SECONDS, body_too_slow
from skillc.registry.client import ActiveVersion, RegistryClient
from skillc.registry.gateways import SkillState
from skillc.registry.releases.bundle import Bundle
from skillc.runtime.audit.records import CallRecord, Log
from skillc.runtime.caller import Caller
from skillc.runtime.effects.resources import Resources
from skillc.runtime.http.endpoint import Endpoint
from skillc.runtime.pipeline.calls import Answer
from skillc.runtime.pipeline.deadline import DeadlineExceededError, within
from skillc.runtime.pipeline.guards import Guards
from skillc.runtime.pipeline.service import Service

_POLL_SECONDS = 0.25
_REPORT_SECONDS = 10
_MAX_RETRY_SECONDS = 15
_WARMING_AT_START = 4
_MAX_STAGED = 8
_STAGED_IDLE_SECONDS = 300

_console = logging.getLogger("skillc")


@dataclass
class VersionHost:
    """What all versions in one gateway share."""

    registry: RegistryClient
    fork_server: ForkServer
    log: Log
    guards: Guards
    environ: Mapping[str, str]
    state_dir: Path
    admission: Admission
    serving: dict[str, "RunningVersion"] = field(default_factory=dict)
    versions: set["RunningVersion"] = field(default_factory=set)
    """Every version that has not ended: warming, serving, staged or draining."""
    _retiring: set[asyncio.Task[None]] = field(default_factory=set)

    def has_spare_capacity(self) -> bool:
        """Whether optional work may run: no call was refused lately or waits for a worker."""
        return self.admission.is_calm and not any(
            version.pool.waiting for version in self.serving.values()
        )

    def served_contract(self, skill_id: str) -> Contract | None:
        return self.serving[skill_id].contract if skill_id in self.serving else None

    def count_running(self, record: CallRecord) -> int:
        """Counts the calls that could share a log commit with this record.

        A call that has not ended waits in its worker, so only calls with a worker can join it.
        """
        version = self.serving.get(record.skill_id or "")
        calls = version.calls if version else 0
        return calls if record.status else min(calls, self.fork_server.options.workers)

    async def start(self, skill_id: str, number: int, *, approved: bool) -> "RunningVersion | None":
        """Verifies and warms a version, or raises SkillcError. None if it does not exist."""
        bundle = await self.registry.bundle(skill_id, number, approved=approved)
        if bundle is None:
            return None
        version = RunningVersion(self, bundle, approved=approved)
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

    def retire(self, version: "RunningVersion") -> None:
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


class RunningVersion(Service):
    """Every call passes through `call`, by HTTP or by MCP, so load is counted and shed here."""

    def __init__(self, host: VersionHost, bundle: Bundle, *, approved: bool) -> None:
        contract = bundle.contract
        if approved:
            resources = Resources.configured(contract, host.environ, host.state_dir)
        else:
            served = partial(host.served_contract, contract.skill_id)
            resources = Resources.for_trial(contract, host.environ, host.state_dir, served)
        self.pool = WorkerPool(host.fork_server, bundle)
        super().__init__(
            contract,
            self.pool.run,
            resources=resources,
            log=host.log,
            code_hash=bundle.code_hash,
        )
        self.guards = host.guards
        self.find_skill = host.serving.get
        self.digest = bundle.digest
        self.other_libraries = bundle.other_libraries()
        self.endpoint = Endpoint(self)
        self.shadow: Callable[..., Awaitable[Answer]] | None = None
        """Answers the live calls during a shadow run."""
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
        admission, skill_id = self._host.admission, self.contract.skill_id
        # A skill's call runs in its caller's slot. Callers could otherwise take every slot.
        if not caller.parent:
            if not admission.admits(skill_id, caller.user_id):
                return await self.refuse(no_slot(), caller, operation, read_only)
            admission.take(skill_id, caller.user_id)
        if operation.body and not isinstance(arguments, Arguments):
            arguments = partial(_read_in_time, arguments)
        self.calls += 1
        try:
            if self.shadow and not read_only:
                return await self.shadow(operation, caller, arguments)
            return await super().call(operation, caller, arguments, read_only)
        finally:
            if not caller.parent:
                admission.release(skill_id, caller.user_id)
            self.calls -= 1
            if self.is_retired and not self.calls:
                self._drained.set()

    @property
    def database_warnings(self) -> list[str]:
        return self.resources.warnings

    async def drain(self) -> None:
        if self.calls:
            await self._drained.wait()
        self.pool.close()
        await self.resources.aclose()


def failure_reason(error: Exception) -> str:
    """Describes an error. Only skillc's own messages are known to hold no secret."""
    return str(error) if isinstance(error, SkillcError) else f"unexpected {type(error).__name__}"


async def _read_in_time(read: Callable[[], Awaitable[Arguments]]) -> Arguments:
    """Limits the time for reading a body, which holds a call slot and blocks draining."""
    try:
        return await within(BODY_SECONDS, read())
    except DeadlineExceededError:
        raise body_too_slow() from None


class VersionManager:
    """Polls the registry's active flags. It warms a new version, switches, and drains the old."""

    def __init__(self, host: VersionHost, name: str, log: RefusalCountingLog) -> None:
        self.serving = host.serving
        self.wanted: dict[str, ActiveVersion] = {}
        self.errors: dict[str, str] = {}
        """Why a wanted version does not start."""
        self.is_connected = False
        self._host, self._name, self._log = host, name, log
        self._warming: dict[str, asyncio.Task[None]] = {}
        self._untried: set[str] = set()
        """The skills that were active at start, until each has started or failed."""
        self._reported: tuple[list[SkillState], str | None] | None = None
        self._report_due = -math.inf
        self._polling: asyncio.Task[None] | None = None

    @property
    def is_ready(self) -> bool:
        """Ignores versions that fail to start, which would make all gateways unready at once."""
        return self.is_connected and not self._untried

    async def start(self, timeout: float) -> None:
        """Starts polling, and waits up to `timeout` seconds for the active versions to start."""
        active = await self._host.registry.active()
        self.is_connected, self._untried = True, set(active)
        self._reconcile(active, asyncio.Semaphore(_WARMING_AT_START))
        self._polling = asyncio.create_task(self._poll())
        deadline = time.monotonic() + timeout
        while self._untried and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        with suppress(SkillcError):
            await self._report()

    async def aclose(self) -> None:
        if self._polling is None:
            return
        tasks = [self._polling, *self._warming.values()]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        with suppress(SkillcError):
            await self._host.registry.forget(self._name)

    def states(self) -> list[SkillState]:
        return [
            SkillState(
                skill_id,
                wanted.version,
                self.serving[skill_id].contract.version if skill_id in self.serving else None,
                self.errors.get(skill_id),
                self.serving[skill_id].other_libraries if skill_id in self.serving else {},
                self.serving[skill_id].database_warnings if skill_id in self.serving else (),
            )
            for skill_id, wanted in sorted(self.wanted.items())
        ]

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                self._reconcile(await self._host.registry.active(), nullcontext())
                await self._stop_unapproved()
                await self._report()
            except Exception as error:  # noqa: BLE001 - polling must outlive any failure
                if self.is_connected:
                    _console.warning("the registry cannot be used: %s", failure_reason(error))
                self.is_connected = False
            else:
                if not self.is_connected:
                    _console.info("the registry is back")
                self.is_connected = True

    async def _stop_unapproved(self) -> None:
        """Stops an old version that still serves for its successor, if it lost its approvals."""
        for skill_id, current in list(self.serving.items()):
            number, digest = current.contract.version, current.digest
            if self.wanted.get(skill_id) != ActiveVersion(number, digest, True):
                reason = await self._host.registry.refusal(skill_id, number, digest)
                if reason and self.serving.get(skill_id) is current:
                    _console.error("%s v%d is no longer served: %s", skill_id, number, reason)
                    self._switch(skill_id, None)

    async def _report(self) -> None:
        report = self.states(), "it cannot write the log" if self._log.is_failing else None
        if report != self._reported or time.monotonic() > self._report_due:
            await self._host.registry.report(self._name, *report)
            self._reported, self._report_due = report, time.monotonic() + _REPORT_SECONDS

    def _reconcile(
        self, active: dict[str, ActiveVersion], limiter: AbstractAsyncContextManager[None]
    ) -> None:
        before, self.wanted = self.wanted, active
        for skill_id in before.keys() | active.keys():
            wanted = active.get(skill_id)
            if wanted == before.get(skill_id):
                continue
            if warming := self._warming.pop(skill_id, None):
                warming.cancel()
            self.errors.pop(skill_id, None)
            current = self.serving.get(skill_id)
            if wanted is None:
                self._untried.discard(skill_id)
                self._switch(skill_id, None)
            elif current is None or wanted != ActiveVersion(
                current.contract.version, current.digest, True
            ):
                self._warming[skill_id] = asyncio.create_task(self._warm(skill_id, wanted, limiter))

    async def _warm(
        self, skill_id: str, wanted: ActiveVersion, limiter: AbstractAsyncContextManager[None]
    ) -> None:
        """Retries until the version starts, since an operator may fix its database meanwhile."""
        delay = 0.5
        while True:
            try:
                async with limiter:
                    version = await self._host.start(skill_id, wanted.version, approved=True)
                if version is None:
                    raise RefusedError("it is no longer in the registry")
            except Exception as error:  # noqa: BLE001 - the old version serves on, whatever it is
                if self.errors.get(skill_id) != (reason := failure_reason(error)):
                    _console.error("%s v%d does not start: %s", skill_id, wanted.version, reason)
                self.errors[skill_id] = reason
                self._untried.discard(skill_id)
            else:
                self.errors.pop(skill_id, None)
                self._untried.discard(skill_id)
                return self._switch(skill_id, version)
            await asyncio.sleep(delay)
            delay = min(2 * delay, _MAX_RETRY_SECONDS)

    def _switch(self, skill_id: str, version: RunningVersion | None) -> None:
        if old := self.serving.pop(skill_id, None):
            self._host.retire(old)
        if version:
            self.serving[skill_id] = version
            _console.info("%s: serving v%d", skill_id, version.contract.version)
        else:
            _console.info("%s: disabled", skill_id)


@dataclass
class _StagedVersion:
    version: RunningVersion
    used: float


class Staging:
    """The versions that reviewers try out. They start on demand, apart from the serving ones."""

    def __init__(self, host: VersionHost) -> None:
        self._host = host
        self._staged: dict[tuple[str, int], _StagedVersion] = {}
        self._starting: dict[tuple[str, int], asyncio.Task[Problem | None]] = {}

    async def version(self, skill_id: str, number: int) -> RunningVersion:
        """Call the result without awaiting anything first, or it may have been retired."""
        key = skill_id, number
        while key not in self._staged:
            if key not in self._starting:
                if len(self._starting) >= _MAX_STAGED:
                    raise Problem("unavailable", "Too many staged versions are starting.")
                self._starting[key] = asyncio.create_task(self._start(key))
            if problem := await asyncio.shield(self._starting[key]):
                raise Problem(problem.code, problem.detail)
        self._staged[key].used = time.monotonic()
        return self._staged[key].version

    async def aclose(self) -> None:
        if tasks := list(self._starting.values()):
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _start(self, key: tuple[str, int]) -> Problem | None:
        try:
            version = await self._host.start(*key, approved=False)
        except Exception as error:  # noqa: BLE001 - it becomes the answer and is logged
            _console.error("%s v%d does not start on staging: %s", *key, failure_reason(error))
            return Problem("unavailable", f"The version does not start: {failure_reason(error)}")
        finally:
            del self._starting[key]
        if version is None:
            return Problem("not_found", "There is no such released version.")
        if len(self._staged) >= _MAX_STAGED:
            oldest = min(self._staged, key=lambda other: self._staged[other].used)
            self._host.retire(self._staged.pop(oldest).version)
        self._staged[key] = staged = _StagedVersion(version, time.monotonic())
        self._expire(key, staged)
        return None

    def _expire(self, key: tuple[str, int], staged: _StagedVersion) -> None:
        if self._staged.get(key) is not staged:
            return
        if (left := staged.used + _STAGED_IDLE_SECONDS - time.monotonic()) > 0:
            asyncio.get_running_loop().call_later(left + 1, self._expire, key, staged)
        else:
            self._host.retire(self._staged.pop(key).version)
