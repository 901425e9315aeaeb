"""Who is calling: an API key or a token, remembered for a moment."""

import asyncio
import time
from dataclasses import dataclass

from starlette.types import Scope

from skillc.gateway.tokens import Tokens
from skillc.registry import keys
from skillc.registry.client import RegistryClient
from skillc.registry.connection import RegistryUnavailable
from skillc.runtime.service import Caller
from skillc.wire.problems import Problem

REVIEW_SCOPE = "skillc:review"
METRICS_SCOPE = "skillc:metrics"

_TRUSTED_SECONDS = 2.0
"""The longest that a revoked key goes on working."""
_MAX_CACHED = 10_000
_MAX_PENDING_CHECKS = 256
_MAX_CREDENTIALS_LENGTH = 16 * 1024


@dataclass(slots=True)
class _Known:
    caller: Caller
    renew: float
    expires: float


class Access:
    def __init__(self, registry: RegistryClient, tokens: Tokens | None) -> None:
        self._registry, self._tokens = registry, tokens
        self._known: dict[bytes, _Known] = {}
        self._checking: dict[bytes, asyncio.Task[Caller | Problem]] = {}

    async def identify(self, scope: Scope) -> Caller:
        """Raises the Problem `unauthenticated`, or `unavailable` where it cannot tell."""
        lines = [value for name, value in scope["headers"] if name == b"authorization"]
        if len(lines) != 1 or len(lines[0]) > _MAX_CREDENTIALS_LENGTH:
            raise Problem("unauthenticated")
        line, now = lines[0], time.monotonic()
        known = self._known.get(line)
        if known and now < known.expires:
            if now > known.renew:  # In the background, so that a busy key never waits.
                known.renew = known.expires
                self._check_once(line)
            return known.caller
        if not known and line not in self._checking and len(self._checking) >= _MAX_PENDING_CHECKS:
            raise Problem("unavailable", "Too many unknown credentials wait to be checked.")
        found = await asyncio.shield(self._check_once(line))
        if isinstance(found, Problem):
            raise Problem(found.code, found.detail)
        return found

    def _check_once(self, line: bytes) -> "asyncio.Task[Caller | Problem]":
        if line not in self._checking:
            self._checking[line] = task = asyncio.create_task(self._check(line))
            task.add_done_callback(lambda _: self._checking.pop(line))
        return self._checking[line]

    async def _check(self, line: bytes) -> Caller | Problem:
        asked = time.monotonic()
        try:
            found = await self._verify(line)
        except Problem as problem:
            return problem
        self._known.pop(line, None)
        if found is None:
            return Problem("unauthenticated")
        caller, seconds = found
        if len(self._known) >= _MAX_CACHED:
            del self._known[next(iter(self._known))]
        self._known[line] = _Known(caller, asked + _TRUSTED_SECONDS / 2, asked + seconds)
        return caller

    async def _verify(self, line: bytes) -> tuple[Caller, float] | None:
        """The caller, and for how many seconds that may be believed."""
        scheme, _, rest = line.decode("latin-1").partition(" ")
        token = rest.strip(" ")
        if scheme.lower() != "bearer":
            return None
        if token.startswith(keys.PREFIX):
            try:
                key = await self._registry.key(token)
            except Exception as error:
                shown = error if isinstance(error, RegistryUnavailable) else type(error).__name__
                raise Problem("unavailable", f"Keys cannot be checked: {shown}") from error
            return (Caller(key.user_id, frozenset(key.scopes)), _TRUSTED_SECONDS) if key else None
        if self._tokens and (verified := await self._tokens.verify(token)):
            caller, expires = verified
            return caller, min(_TRUSTED_SECONDS, expires - time.time())
        return None


def holds(caller: Caller, scope: str) -> bool:
    return caller.scopes is None or scope in caller.scopes


def require(caller: Caller, *scopes: str) -> None:
    if not all(holds(caller, scope) for scope in scopes):
        raise Problem("forbidden", f"This needs the scopes {' and '.join(scopes)}.")
