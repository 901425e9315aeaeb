"""Authenticates callers by API key or by JWT, and checks their scopes."""

import asyncio
import logging
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

import httpx
import jwt
from starlette.types import Scope

from skillc.errors import SkillcError
from skillc.registry import keys
from skillc.registry.client import RegistryClient
from skillc.registry.connection import RegistryUnavailable
from skillc.runtime.service import Caller
from skillc.wire.problems import Problem

REVIEW_SCOPE = "skillc:review"
METRICS_SCOPE = "skillc:metrics"

_ISSUER, _AUDIENCE = "SKILLC_JWT_ISSUER", "SKILLC_JWT_AUDIENCE"
_SECRET, _JWKS_URL = "SKILLC_JWT_SECRET", "SKILLC_JWT_JWKS_URL"
_PUBLIC_ALGORITHMS = ("ES256", "RS256", "EdDSA")
_MIN_SECRET_LENGTH = 32
_MAX_USER_ID_LENGTH = 200
_KEYS_FRESH_SECONDS = 600
_KEYS_USABLE_SECONDS = 3600
_FETCH_PAUSE_SECONDS = 5

_CACHE_SECONDS = 2.0
"""A revoked key keeps working for at most this long."""
_MAX_CACHED = 10_000
_MAX_PENDING_CHECKS = 256
_MAX_CREDENTIALS_LENGTH = 16 * 1024

_console = logging.getLogger("skillc")


class TokenVerifier:
    """Verifies Supabase's access tokens: JWTs signed with a published key or a shared secret."""

    def __init__(self, issuer: str, audience: str, secret: str, jwks_url: str) -> None:
        self._issuer, self._audience, self._secret = issuer, audience, secret
        self._keys = _JwksCache(jwks_url) if jwks_url else None

    @classmethod
    def configured(cls, environ: Mapping[str, str]) -> "TokenVerifier | None":
        """Returns None if the environment names no issuer. Then no token is accepted."""
        issuer, audience, secret, jwks_url = (
            environ.get(name, "").strip() for name in (_ISSUER, _AUDIENCE, _SECRET, _JWKS_URL)
        )
        if not issuer:
            if audience or secret or jwks_url:
                raise SkillcError(f"{_ISSUER} is not set, and tokens cannot be checked without it")
            return None
        if secret and len(secret) < _MIN_SECRET_LENGTH:
            raise SkillcError(f"{_SECRET} must have at least {_MIN_SECRET_LENGTH} characters")
        source = _JWKS_URL if jwks_url else _ISSUER
        if not secret and not jwks_url:
            jwks_url = f"{issuer.rstrip('/')}/.well-known/jwks.json"
        if jwks_url and not _is_secure(jwks_url):
            raise SkillcError(f"{source} must be an https:// URL, since keys are fetched from it")
        return cls(issuer, audience or "authenticated", secret, jwks_url)

    async def verify(self, token: str) -> tuple[Caller, float] | None:
        """The caller, and when the token expires, in seconds since 1970."""
        try:
            header = jwt.get_unverified_header(token)
            key = await self._key_for(header.get("alg"), header.get("kid"))
            if not key:
                return None
            claims = jwt.decode(
                token,
                key,
                algorithms=[header["alg"]],
                issuer=self._issuer,
                audience=self._audience,
                # The issuer's clock may be ahead, and `iat` protects nothing.
                options={"require": ["exp", "iss", "aud", "sub"], "verify_iat": False},
            )
            expires = float(claims["exp"])
        except (jwt.PyJWTError, ValueError, TypeError, OverflowError, RecursionError):
            return None
        user_id = claims["sub"]
        is_named = 0 < len(user_id) <= _MAX_USER_ID_LENGTH and user_id.isprintable()
        if claims.get("is_anonymous") or not is_named:
            return None
        # Users can edit their own user_metadata. Only an administrator can edit this.
        match claims.get("app_metadata"):
            case {"scopes": list(listed)}:
                scopes = frozenset(scope for scope in listed if isinstance(scope, str))
            case _:
                scopes = frozenset()
        return Caller(user_id, scopes), expires

    async def _key_for(self, algorithm: object, key_id: str | None) -> str | jwt.PyJWK | None:
        if algorithm == "HS256":
            return self._secret
        if algorithm in _PUBLIC_ALGORITHMS and self._keys:
            key = await self._keys.find(key_id)
            return key if key and key.algorithm_name == algorithm else None
        return None


class _JwksCache:
    def __init__(self, url: str) -> None:
        self._url = url
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._fetched = self._tried = -math.inf
        self._fetching: asyncio.Task[None] | None = None

    async def find(self, key_id: str | None) -> jwt.PyJWK | None:
        now = time.monotonic()
        is_usable = key_id in self._keys and now - self._fetched <= _KEYS_USABLE_SECONDS
        is_due = not is_usable or now - self._fetched > _KEYS_FRESH_SECONDS
        # The pause keeps made-up key ids from hammering the issuer.
        if is_due and not self._fetching and now - self._tried > _FETCH_PAUSE_SECONDS:
            self._fetching = asyncio.create_task(self._fetch())
        if self._fetching and not is_usable:
            await asyncio.shield(self._fetching)
        if time.monotonic() - self._fetched > _KEYS_USABLE_SECONDS:
            raise Problem("unavailable", "The keys that sign tokens cannot be fetched.")
        return self._keys.get(key_id)

    async def _fetch(self) -> None:
        try:
            async with asyncio.timeout(5), httpx.AsyncClient() as client:
                listed = (await client.get(self._url)).raise_for_status().json()["keys"]
            # An empty list withdraws every key, but PyJWT would call it an error.
            keys = jwt.PyJWKSet(listed).keys if listed != [] else []
            self._keys = {key.key_id: key for key in keys if key.public_key_use in (None, "sig")}
            self._fetched = time.monotonic()
        except Exception as error:  # noqa: BLE001 - whatever is wrong, the old keys stay for now
            _console.warning("the keys for tokens cannot be fetched (%s)", type(error).__name__)
        finally:
            self._tried, self._fetching = time.monotonic(), None


def _is_secure(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    is_local = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
    return is_local or (parts.scheme == "https" and bool(parts.hostname))


@dataclass(slots=True)
class _CachedCaller:
    caller: Caller
    renew: float
    expires: float


class Authenticator:
    """Identifies callers by their Authorization header, and caches the result briefly."""

    def __init__(self, registry: RegistryClient, tokens: TokenVerifier | None) -> None:
        self._registry, self._tokens = registry, tokens
        self._cache: dict[bytes, _CachedCaller] = {}
        self._checking: dict[bytes, asyncio.Task[Caller | Problem]] = {}

    async def identify(self, scope: Scope) -> Caller:
        """Raises the Problem `unauthenticated`, or `unavailable` if the check itself fails."""
        headers = [value for name, value in scope["headers"] if name == b"authorization"]
        if len(headers) != 1 or len(headers[0]) > _MAX_CREDENTIALS_LENGTH:
            raise Problem("unauthenticated")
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
            raise Problem(found.code, found.detail)
        return found

    def _check_once(self, header: bytes) -> "asyncio.Task[Caller | Problem]":
        if header not in self._checking:
            self._checking[header] = task = asyncio.create_task(self._check(header))
            task.add_done_callback(lambda _: self._checking.pop(header))
        return self._checking[header]

    async def _check(self, header: bytes) -> Caller | Problem:
        started = time.monotonic()
        try:
            found = await self._verify(header)
        except Problem as problem:
            return problem
        self._cache.pop(header, None)
        if found is None:
            return Problem("unauthenticated")
        caller, seconds = found
        if len(self._cache) >= _MAX_CACHED:
            del self._cache[next(iter(self._cache))]
        self._cache[header] = _CachedCaller(caller, started + _CACHE_SECONDS / 2, started + seconds)
        return caller

    async def _verify(self, header: bytes) -> tuple[Caller, float] | None:
        """The caller, and for how many seconds the result may be cached."""
        scheme, _, rest = header.decode("latin-1").partition(" ")
        token = rest.strip(" ")
        if scheme.lower() != "bearer":
            return None
        if token.startswith(keys.PREFIX):
            try:
                key = await self._registry.key(token)
            except Exception as error:
                shown = error if isinstance(error, RegistryUnavailable) else type(error).__name__
                raise Problem("unavailable", f"Keys cannot be checked: {shown}") from error
            return (Caller(key.user_id, frozenset(key.scopes)), _CACHE_SECONDS) if key else None
        if self._tokens and (verified := await self._tokens.verify(token)):
            caller, expires = verified
            return caller, min(_CACHE_SECONDS, expires - time.time())
        return None


def has_scope(caller: Caller, scope: str) -> bool:
    return caller.scopes is None or scope in caller.scopes


def require_scopes(caller: Caller, *scopes: str) -> None:
    if not all(has_scope(caller, scope) for scope in scopes):
        raise Problem("forbidden", f"This needs the scopes {' and '.join(scopes)}.")
