"""Follows the registry's active flags: warm the new version, switch, drain the old one."""

import asyncio
import logging
import math
import time
from contextlib import AbstractAsyncContextManager, nullcontext, suppress

from skillc.errors import RefusedError, SkillcError
from skillc.gateway.version import Host, Version, reason
from skillc.registry.client import Active
from skillc.registry.status import SkillState

_POLL_SECONDS = 0.25
_REPORT_SECONDS = 10
_MAX_RETRY_SECONDS = 15
_WARMING_AT_START = 4

_console = logging.getLogger("skillc")


class VersionManager:
    def __init__(self, host: Host, name: str) -> None:
        self.serving: dict[str, Version] = {}
        self.wanted: dict[str, Active] = {}
        self.errors: dict[str, str] = {}
        """Why a wanted version does not start."""
        self.is_connected = False
        self._host, self._name = host, name
        self._warming: dict[str, asyncio.Task[None]] = {}
        self._untried: set[str] = set()
        """The skills that were active at start, until each has started or failed."""
        self._reported: list[SkillState] | None = None
        self._report_due = -math.inf
        self._polling: asyncio.Task[None] | None = None

    @property
    def is_ready(self) -> bool:
        """A version that cannot start does not count: it would take every gateway out at once."""
        return self.is_connected and not self._untried

    async def start(self, timeout: float) -> None:
        """Waits up to `patience` seconds for the active versions."""
        active = await self._host.registry.active()
        self.is_connected, self._untried = True, set(active)
        self._follow(active, asyncio.Semaphore(_WARMING_AT_START))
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
            )
            for skill_id, wanted in sorted(self.wanted.items())
        ]

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                self._follow(await self._host.registry.active(), nullcontext())
                await self._report()
            except Exception as error:  # noqa: BLE001 - polling must outlive any failure
                if self.is_connected:
                    _console.warning("the registry cannot be used: %s", reason(error))
                self.is_connected = False
            else:
                if not self.is_connected:
                    _console.info("the registry is back")
                self.is_connected = True

    async def _report(self) -> None:
        states = self.states()
        if states != self._reported or time.monotonic() > self._report_due:
            await self._host.registry.report(self._name, states)
            self._reported, self._report_due = states, time.monotonic() + _REPORT_SECONDS

    def _follow(self, active: dict[str, Active], turn: AbstractAsyncContextManager[None]) -> None:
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
            elif current is None or wanted != Active(
                current.contract.version, current.digest, True
            ):
                self._warming[skill_id] = asyncio.create_task(self._warm(skill_id, wanted, turn))

    async def _warm(
        self, skill_id: str, wanted: Active, turn: AbstractAsyncContextManager[None]
    ) -> None:
        """Tries until it works, since a missing table or a stopped database may be mended."""
        pause = 0.5
        while True:
            try:
                async with turn:
                    version = await self._host.start(skill_id, wanted.version, approved=True)
                if version is None:
                    raise RefusedError("it is no longer in the registry")
            except Exception as error:  # noqa: BLE001 - the old version serves on, whatever it is
                if self.errors.get(skill_id) != (why := reason(error)):
                    _console.error("%s v%d does not start: %s", skill_id, wanted.version, why)
                self.errors[skill_id] = why
                self._untried.discard(skill_id)
            else:
                self.errors.pop(skill_id, None)
                self._untried.discard(skill_id)
                return self._switch(skill_id, version)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _MAX_RETRY_SECONDS)

    def _switch(self, skill_id: str, version: Version | None) -> None:
        if old := self.serving.pop(skill_id, None):
            self._host.retire(old)
        if version:
            self.serving[skill_id] = version
            _console.info("%s: serving v%d", skill_id, version.contract.version)
        else:
            _console.info("%s: disabled", skill_id)
