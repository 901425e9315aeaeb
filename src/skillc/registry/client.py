"""The registry as a gateway uses it: asynchronous, quick to fail, and back after a restart."""

import asyncio
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from skillc.registry import gateways, keys, versions
from skillc.registry.bundle import Bundle
from skillc.registry.connection import Connection, RegistryUnavailable
from skillc.registry.line import ReconnectingConnection

T = TypeVar("T")

_BUNDLE_SECONDS = 60


@dataclass(frozen=True)
class Active:
    version: int
    digest: str | None
    approved: bool


class RegistryClient:
    """Every method raises RegistryUnavailable where the database fails or takes over `seconds`.

    Polls, keys and bundles each have a connection, so that none of them waits for another.
    """

    def __init__(self, url: str, *, seconds: float = 5) -> None:
        self._polls, self._keys = _Lane(url, seconds), _Lane(url, seconds)
        self._bundles = _Lane(url, _BUNDLE_SECONDS)
        self._tokens: set[str] = set()
        self._next_lookup: asyncio.Task[dict[str, keys.Key]] | None = None
        self._lookup_turn = asyncio.Lock()

    async def active(self) -> dict[str, Active]:
        """By skill id. One cheap query."""
        rows = await self._polls.run(lambda db: db.rows(_ACTIVE))
        return {r["skill_id"]: Active(r["version"], r["digest"], bool(r["approved"])) for r in rows}

    async def bundle(self, skill_id: str, version: int, *, approved: bool) -> Bundle | None:
        """None if there is no such version. Raises Refusal with the reason why it must not run."""
        return await self._bundles.run(
            lambda db: versions.load(db, skill_id, version, approved=approved)
        )

    async def key(self, token: str) -> keys.Key | None:
        """None for a key that is unknown, revoked or expired."""
        if not keys.is_key(token):
            return None
        if self._next_lookup is None:
            self._next_lookup = asyncio.create_task(self._look_up())
        self._tokens.add(token)
        return (await asyncio.shield(self._next_lookup)).get(token)

    async def report(self, gateway_id: str, states: Iterable[gateways.SkillState]) -> None:
        listed = list(states)
        await self._polls.run(lambda db: gateways.report(db, gateway_id, listed))

    async def forget(self, gateway_id: str) -> None:
        await self._polls.run(lambda db: gateways.forget(db, gateway_id))

    async def aclose(self) -> None:
        await asyncio.gather(*(lane.aclose() for lane in (self._polls, self._keys, self._bundles)))

    async def _look_up(self) -> dict[str, keys.Key]:
        """Tokens that wait together share a query, so a flood of bad ones delays no good one."""
        async with self._lookup_turn:
            tokens, self._tokens, self._next_lookup = self._tokens, set(), None
            return await self._keys.run(lambda db: keys.find(db, tokens))


class _Lane:
    def __init__(self, url: str, seconds: float) -> None:
        self._seconds = seconds
        self._line = ReconnectingConnection(url, timeout=seconds * 0.8)
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="skillc-registry")

    async def run(self, work: Callable[[Connection], T]) -> T:
        job = self._thread.submit(self._line.run, work)
        try:
            return await asyncio.wait_for(asyncio.wrap_future(job), self._seconds)
        except TimeoutError:
            if job.running():
                self._line.abort()
            raise RegistryUnavailable(
                f"the registry did not answer within {self._seconds:g} s"
            ) from None

    async def aclose(self) -> None:
        self._line.abort()
        await asyncio.to_thread(self._thread.shutdown, cancel_futures=True)
        self._line.close()


_ACTIVE = """
SELECT skill_id, version, digest, EXISTS (
    SELECT 1 FROM skillc_approvals AS a
    WHERE (a.skill_id, a.version, a.digest) = (b.skill_id, b.version, b.digest)
) AS approved
FROM skills LEFT JOIN skillc_bundles AS b USING (skill_id, version) WHERE active_flag
"""
