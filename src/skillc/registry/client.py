"""The gateway's async client for the registry. It fails quickly and reconnects by itself."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from skillc.core.errors import RefusedError
from skillc.registry import gateways, keys, shadows
from skillc.registry.connection import Registry, RegistryUnavailable
from skillc.registry.location import connection_thread
from skillc.registry.releases import approvals, versions
from skillc.registry.releases.approvals import Policy
from skillc.registry.releases.bundle import Bundle

T = TypeVar("T")

_BUNDLE_SECONDS = 60


@dataclass(frozen=True)
class ActiveVersion:
    version: int
    digest: str | None
    approved: bool


class RegistryClient:
    """Every method raises RegistryUnavailable if the database fails or takes over `seconds`.

    Polls, keys and bundles each have a connection, so that none of them waits for another.
    """

    def __init__(self, url: str, *, seconds: float = 5, policy: Policy | None = None) -> None:
        self._policy = policy
        self._polls, self._keys = _TimedConnection(url, seconds), _TimedConnection(url, seconds)
        self._bundles = _TimedConnection(url, _BUNDLE_SECONDS)
        self._tokens: set[str] = set()
        self._next_lookup: asyncio.Task[dict[str, keys.Key]] | None = None
        self._lookup_lock = asyncio.Lock()

    async def active(self) -> dict[str, ActiveVersion]:
        """The active version of each skill, by skill id."""
        return await self._polls.run(self._active)

    async def refusal(self, skill_id: str, version: int, digest: str) -> str | None:
        """Why this bundle must not be served, or None."""
        return await self._polls.run(
            lambda db: approvals.refusal(db, skill_id, version, digest, self._policy)
        )

    async def bundle(self, skill_id: str, version: int, *, approved: bool) -> Bundle | None:
        """Returns None for an unknown version. Raises RefusedError if it must not run."""

        def load(db: Registry) -> Bundle | None:
            bundle = versions.load(db, skill_id, version, approved=approved)
            if bundle and self._policy:
                signed = approvals.signatures(db, skill_id, version, bundle.digest)
                if reason := self._policy.refusal(signed, staging=not approved):
                    raise RefusedError(reason)
            return bundle

        return await self._bundles.run(load)

    async def key(self, token: str) -> keys.Key | None:
        """Looks up an API key. Returns None if it is unknown, revoked or expired."""
        if not keys.is_key(token):
            return None
        if self._next_lookup is None:
            self._next_lookup = asyncio.create_task(self._look_up())
        self._tokens.add(token)
        return (await asyncio.shield(self._next_lookup)).get(token)

    async def report(
        self, name: str, states: Sequence[gateways.SkillState], error: str | None = None
    ) -> None:
        required = self._policy.required if self._policy else None
        await self._polls.run(lambda db: gateways.report(db, name, states, required, error))

    async def forget(self, name: str) -> None:
        await self._polls.run(lambda db: gateways.forget(db, name))

    async def shadow_runs(self) -> list[shadows.ShadowRun]:
        return await self._polls.run(shadows.unfinished)

    async def report_shadow(self, run_id: int, reporter: str, results: str) -> None:
        await self._polls.run(lambda db: shadows.report(db, run_id, reporter, results))

    async def aclose(self) -> None:
        await asyncio.gather(self._polls.aclose(), self._keys.aclose(), self._bundles.aclose())

    def _active(self, db: Registry) -> dict[str, ActiveVersion]:
        active = {}
        for row in db.rows(_ACTIVE):
            skill_id, version, digest, approved = row.values()
            if approved and self._policy:
                signed = approvals.signatures(db, skill_id, version, digest)
                approved = self._policy.refusal(signed) is None
            active[skill_id] = ActiveVersion(version, digest, bool(approved))
        return active

    async def _look_up(self) -> dict[str, keys.Key]:
        """Looks up all waiting tokens at once, so that many bad ones cannot delay a good one."""
        async with self._lookup_lock:
            tokens, self._tokens, self._next_lookup = self._tokens, set(), None
            return await self._keys.run(lambda db: keys.find(db, tokens))


class _TimedConnection:
    def __init__(self, url: str, seconds: float) -> None:
        self._seconds = seconds
        # The database's timeout is the shorter one, because its error is more informative.
        self._thread = connection_thread(url, timeout=seconds * 0.8)

    async def run(self, work: Callable[[Registry], T]) -> T:
        try:
            async with asyncio.timeout(self._seconds):
                return await self._thread.run(lambda connection: work(Registry(connection)))
        except TimeoutError:
            raise RegistryUnavailable(
                f"the registry did not answer within {self._seconds:g} s"
            ) from None

    async def aclose(self) -> None:
        self._thread.abort()
        await self._thread.aclose()


_ACTIVE = """
SELECT skill_id, version, digest, EXISTS (
    SELECT 1 FROM skillc_approvals AS a
    WHERE (a.skill_id, a.version, a.digest) = (b.skill_id, b.version, b.digest)
) AS approved
FROM skills LEFT JOIN skillc_bundles AS b USING (skill_id, version) WHERE active_flag
"""
