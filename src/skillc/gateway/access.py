"""Authenticates callers by API key or by JWT, and checks their scopes."""

import asyncio
import time
from dataclasses import dataclass

from starlette.types import Scope

from skillc.core.contract.model import RateLimit
from skillc.core.wire.problems import Problem, missing_scopes
from skillc.gateway.tokens import TokenVerifier, invalid_token
from skillc.registry import keys
from skillc.registry.client import RegistryClient
from skillc.registry.connection import RegistryUnavailable
from skillc.runtime.caller import Caller

REVIEW_SCOPE = "skillc:review"
METRICS_SCOPE = "skillc:metrics"

_CACHE_SECONDS = 2.0
"""A revoked key keeps working for at most this long."""
_MAX_CACHED = 10_000
_MAX_PENDING_CHECKS = 256
_MAX_CREDENTIALS_LENGTH = 16 * 1024


@dataclass(slots=True)
class _CachedCaller:
    caller: Caller
    renew: float
    expires: float


class Authenticator:
    """Identifies callers by their Authorization header, and caches the result briefly."""

    def __init__(self, registry: RegistryClient, tokens: TokenVerifier | None) -> None:
        self._registry, self.tokens = registry, tokens
        self._cache: dict[bytes, _CachedCaller] = {}
        self._checking: dict[bytes, asyncio.Task[Caller | Problem]] = {}

    async def identify(self, scope: Scope) -> Caller:
        """Raises the Problem `unauthenticated`, or `unavailable` if the check itself fails."""
        headers = [value for name, value in scope["headers"] if name == b"authorization"]
        if len(headers) != 1:
            raise Problem("unauthenticated")
        if len(headers[0]) > _MAX_CREDENTIALS_LENGTH:
            raise invalid_token("it is too long")
        header, now = headers[0], time.monotonic()
        cached = self._cache.get(header)
        if cached and now < cached.expires:
            if now > cached.renew:  # Renewing early means that a busy key never waits.
                cached.renew = cached.expires
                self._check_once(header)
            return cached.caller
        if (
            not cached
            and header not in self._checking
            and len(self._checking) >= _MAX_PENDING_CHECKS
        ):
            raise Problem("unavailable", "Too many unknown credentials wait to be checked.")
        found = await asyncio.shield(self._check_once(header))
        if isinstance(found, Problem):
            raise Problem(found.code, found.detail, headers=found.headers, evidence=found.evidence)
        return found

    def _check_once(self, header: bytes) -> "asyncio.Task[Caller | Problem]":
        if header not in self._checking:
            self._checking[header] = task = asyncio.create_task(self._check(header))
            task.add_done_callback(lambda _: self._checking.pop(header))
        return self._checking[header]

    async def _check(self, header: bytes) -> Caller | Problem:
        started = time.monotonic()
        try:
            caller, seconds = await self._verify(header)
        except Problem as problem:
            if problem.code == "unauthenticated":
                self._cache.pop(header, None)
            return problem
        self._cache.pop(header, None)
        if len(self._cache) >= _MAX_CACHED:
            del self._cache[next(iter(self._cache))]
        self._cache[header] = _CachedCaller(caller, started + _CACHE_SECONDS / 2, started + seconds)
        return caller

    async def _verify(self, header: bytes) -> tuple[Caller, float]:
        """The caller, and for how many seconds the result may be cached."""
        scheme, _, rest = header.decode("latin-1").partition(" ")
        token = rest.strip(" ")
        if scheme.lower() != "bearer":
            raise Problem("unauthenticated")
        if token.startswith(keys.PREFIX):
            try:
                key = await self._registry.key(token)
            except Exception as error:
                shown = error if isinstance(error, RegistryUnavailable) else type(error).__name__
                raise Problem("unavailable", f"Keys cannot be checked: {shown}") from error
            if key:
                return _key_holder(key), _CACHE_SECONDS
        elif self.tokens:
            caller, expires = await self.tokens.verify(token)
            return caller, min(_CACHE_SECONDS, expires - time.time())
        raise invalid_token("the key is unknown, revoked or expired")


def _key_holder(key: keys.Key) -> Caller:
    limit = RateLimit.parse(key.rate_limit)
    return Caller(key.user_id, frozenset(key.scopes), key.claims, key.key_id, rate_limit=limit)


def has_scope(caller: Caller, scope: str) -> bool:
    return caller.scopes is None or scope in caller.scopes


def require_scopes(caller: Caller, *scopes: str) -> None:
    if not all(has_scope(caller, scope) for scope in scopes):
        raise missing_scopes(scopes, f"This needs the scopes {' and '.join(scopes)}.")
