"""Released versions that reviewers try out: started on demand, apart from the serving ones."""

import asyncio
import json
import logging
import time
from collections.abc import Collection
from dataclasses import dataclass

from skillc.audit.records import Action
from skillc.gateway.version import Host, Version, reason
from skillc.wire.problems import Problem

READ_ONLY_HEADER = (b"x-read-only", b"true")

_MAX_STAGED = 8
_IDLE_SECONDS = 300
_EFFECTS_HEADER_BYTES = 3000  # Proxies often allow 4 KB for all headers.

_console = logging.getLogger("skillc")


@dataclass
class _Staged:
    version: Version
    used: float


class Staging:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._staged: dict[tuple[str, int], _Staged] = {}
        self._starting: dict[tuple[str, int], asyncio.Task[Problem | None]] = {}

    async def version(self, skill_id: str, number: int) -> Version:
        """To be called at once, before it can be retired."""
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
            _console.error("%s v%d does not start on staging: %s", *key, reason(error))
            return Problem("unavailable", f"The version does not start: {reason(error)}")
        finally:
            del self._starting[key]
        if version is None:
            return Problem("not_found", "There is no such released version.")
        if len(self._staged) >= _MAX_STAGED:
            oldest = min(self._staged, key=lambda each: self._staged[each].used)
            self._host.retire(self._staged.pop(oldest).version)
        self._staged[key] = staged = _Staged(version, time.monotonic())
        self._expire(key, staged)
        return None

    def _expire(self, key: tuple[str, int], staged: _Staged) -> None:
        if self._staged.get(key) is not staged:
            return
        if (left := staged.used + _IDLE_SECONDS - time.monotonic()) > 0:
            asyncio.get_running_loop().call_later(left + 1, self._expire, key, staged)
        else:
            self._host.retire(self._staged.pop(key).version)


def effects_header(actions: Collection[Action]) -> tuple[bytes, bytes]:
    """What the call did and what it only tried, as far as it fits. The log has all of it."""
    listed: list[str] = []
    room = _EFFECTS_HEADER_BYTES
    for action in actions:
        facts = {name: getattr(action, name) for name in ("kind", "name", "outcome", "simulated")}
        text = json.dumps(facts, separators=(",", ":"))
        if (room := room - len(text) - 1) < 0:
            listed.append(f'{{"more":{len(actions) - len(listed)}}}')
            break
        listed.append(text)
    return b"x-effects", f"[{','.join(listed)}]".encode()
