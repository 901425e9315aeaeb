"""Verifies the access tokens of an OpenID Connect provider."""

import asyncio
import json
import logging
import math
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import httpx
import jwt
from jwt.jwk_set_cache import JWKSetCache

from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import Json, loads
from skillc.core.wire.problems import Problem
from skillc.core.wire.tls import tls_context
from skillc.runtime.caller import Caller
from skillc.runtime.effects.callers import claim_at

_PREFIX = "SKILLC_JWT_"
_SETTINGS = ("ISSUER", "AUDIENCE", "SECRET", "JWKS_URL", "SCOPES_CLAIM", "CLIENTS")
_DEFAULT_SCOPES_CLAIM = "app_metadata.scopes"
# In order: RFC 9068 and Supabase, Keycloak and Entra ID, Entra ID's version 1, Okta.
_CLIENT_CLAIMS = ("client_id", "azp", "appid", "cid")
# Other claims hold what an administrator assigned, which a client cannot ask for.
_OAUTH_SCOPES_CLAIMS = ("scope", "scp")
_OTHER_TOKEN_TYPES = {
    "id",
    "id_token",
    "id_token+jwt",
    "logout",
    "logout+jwt",
    "refresh",
    "offline",
}
_PUBLIC_ALGORITHMS = (
    *(f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)),
    "EdDSA",
)
_REASONS: Mapping[type[Exception], str] = {
    jwt.InvalidSignatureError: "its signature is wrong",
    jwt.ExpiredSignatureError: "it has expired",
    jwt.ImmatureSignatureError: "it is not valid yet",
    jwt.InvalidIssuerError: f"its iss is not {_PREFIX}ISSUER",
    jwt.InvalidAudienceError: f"its aud is neither {_PREFIX}AUDIENCE nor the public URL",
    jwt.MissingRequiredClaimError: "it lacks iss, aud, exp or sub",
}
_CLOCK_LEEWAY_SECONDS = 60
_MIN_SECRET_LENGTH = 32
_MAX_NAME_LENGTH = 200
_MAX_CLIENT_LENGTH = 2000  # A client's id can be a URL.
_KEYS_FRESH_SECONDS = 600
_KEYS_USABLE_SECONDS = 3600
_FETCH_PAUSE_SECONDS = 5
_FETCH_SECONDS = 5

_console = logging.getLogger("skillc")


@dataclass(frozen=True)
class TokenVerifier:
    """Verifies JWTs that are signed with a published key or a shared secret."""

    issuer: str
    audiences: tuple[str, ...]
    secret: str
    keys: "_PublishedKeys | None"
    scopes_claims: tuple[str, ...]
    """Empty for the default."""
    clients: tuple[str, ...]

    @classmethod
    def configured(cls, environ: Mapping[str, str], *own_urls: str) -> "TokenVerifier | None":
        """Returns None if the environment names no issuer. Then no token is accepted."""
        given = [environ.get(_PREFIX + name, "").strip() for name in _SETTINGS]
        issuer, audience, secret, jwks_url, scopes_claims, clients = given
        if not issuer:
            if any(given):
                raise SkillcError(
                    f"{_PREFIX}ISSUER is not set, and tokens cannot be checked without it"
                )
            return None
        if secret and len(secret) < _MIN_SECRET_LENGTH:
            raise SkillcError(f"{_PREFIX}SECRET must have at least {_MIN_SECRET_LENGTH} characters")
        keys = _PublishedKeys(issuer, jwks_url) if jwks_url or not secret else None
        if keys and not is_secure(jwks_url or issuer):
            source = _PREFIX + ("JWKS_URL" if jwks_url else "ISSUER")
            raise SkillcError(f"{source} must be an https:// URL, since keys are fetched from it")
        if _is_below("user_metadata", words(scopes_claims)):
            raise SkillcError(f"{_PREFIX}SCOPES_CLAIM names user_metadata, which users can edit")
        if not audience and issuer.rstrip("/").endswith("/auth/v1"):  # Supabase, on any domain.
            audience = "authenticated"
        if not (audiences := tuple(filter(None, (audience, *own_urls)))):
            raise SkillcError(
                f"set {_PREFIX}AUDIENCE or SKILLC_PUBLIC_URL to the aud of this gateway's tokens"
            )
        return cls(issuer, audiences, secret, keys, words(scopes_claims), words(clients))

    @property
    def uses_oauth_scopes(self) -> bool:
        """Whether a client can ask the provider for skillc's scopes. It cannot ask for roles."""
        return bool(self.scopes_claims) and set(self.scopes_claims) <= set(_OAUTH_SCOPES_CLAIMS)

    async def verify(self, token: str) -> tuple[Caller, float]:
        """The caller, and when the token expires, in seconds since 1970. Raises Problem."""
        try:
            header = jwt.get_unverified_header(token)
            key = await self._key_for(header.get("alg"), header.get("kid"))
            if not key:
                raise invalid_token("no configured key fits its alg and kid")
            decoded = jwt.decode(
                token,
                key,
                algorithms=[header["alg"]],
                issuer=self.issuer,
                audience=self.audiences,
                # The issuer's clock may be ahead, and `iat` protects nothing.
                leeway=_CLOCK_LEEWAY_SECONDS,
                options={"require": ["exp", "iss", "aud", "sub"], "verify_iat": False},
            )
            claims = loads(json.dumps(decoded))  # Handlers get only what is valid JSON.
            if (expires := float(claims["exp"])) <= time.time():  # The leeway is only for `nbf`.
                raise jwt.ExpiredSignatureError
        except (jwt.PyJWTError, ValueError, TypeError, OverflowError, RecursionError) as error:
            # The error's message could quote the token.
            raise invalid_token(_REASONS.get(type(error), "it is not a valid JWT")) from None
        client = next((claims[name] for name in _CLIENT_CLAIMS if claims.get(name)), None)
        if not _is_access_token(header, claims, client):
            raise invalid_token("it is an ID token, or of another type than an access token")
        if "cnf" in claims:
            raise invalid_token("it is bound to a key, and only bearer tokens are accepted")
        if claims.get("is_anonymous") or not _is_name(claims["sub"], _MAX_NAME_LENGTH):
            raise invalid_token("it is anonymous, or its sub is no name")
        if client and not (_is_name(client, _MAX_CLIENT_LENGTH) and self._trusts(client, claims)):
            raise invalid_token(f"its client is not in {_PREFIX}CLIENTS")
        return Caller(claims["sub"], self._scopes(claims), claims, client_id=client), expires

    def _trusts(self, client: str, claims: Mapping[str, Json]) -> bool:
        if self.clients:
            return client in self.clients or "*" in self.clients
        # Supabase copies app_metadata into the tokens of every app that the user signs in to.
        names = self.scopes_claims or (_DEFAULT_SCOPES_CLAIM,)
        return not (claims.get("client_id") and _is_below("app_metadata", names))

    def _scopes(self, claims: Mapping[str, Json]) -> frozenset[str]:
        scopes: list[Json] = []
        for name in self.scopes_claims or (_DEFAULT_SCOPES_CLAIM,):
            match claim_at(claims, name):
                case list(listed):
                    scopes += listed
                case str(text) if self.scopes_claims:
                    scopes += text.split()
        return frozenset(scope for scope in scopes if isinstance(scope, str))

    async def _key_for(self, algorithm: object, key_id: str | None) -> Any:
        if algorithm == "HS256":
            return self.secret
        if algorithm in _PUBLIC_ALGORITHMS and self.keys:
            found = await self.keys.find(key_id)
            # PyJWT reports RS256 for an RSA key that names no algorithm.
            if found and found.algorithm_name in (algorithm, "RS256"):
                return found.key
        return None


def words(text: str) -> tuple[str, ...]:
    """The items of a list in a variable, between commas or spaces."""
    return tuple(text.replace(",", " ").split())


def is_secure(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    is_local = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
    return is_local or (parts.scheme == "https" and bool(parts.hostname))


def invalid_token(reason: str) -> Problem:
    """The caller learns only that the token was refused (RFC 6750). The log tells why."""
    challenge = {"WWW-Authenticate": 'Bearer error="invalid_token"'}
    return Problem("unauthenticated", headers=challenge, evidence={"token": reason})


def _is_access_token(header: Mapping[str, Json], claims: Mapping[str, Json], client: Json) -> bool:
    """An issuer signs its ID tokens with the same keys, and no one claim tells them apart."""
    # The type is in the header by RFC 9068, in `typ` at Keycloak and in `token_use` at Cognito.
    stated = (header.get("typ"), claims.get("typ"), claims.get("token_use"))
    types = {str(name).lower().removeprefix("application/") for name in stated if name}
    if types & _OTHER_TOKEN_TYPES or claims.keys() & {"at_hash", "c_hash", "s_hash"}:
        return False
    # Access tokens of Azure AD B2C, and of older Keycloak versions, have a nonce too.
    if types & {"at+jwt", "bearer", "access"} or "scp" in claims:
        return True
    # An ID token from Entra ID has roles and need not have a nonce, but it names no client.
    is_from_entra = {"tid", "ver"} <= claims.keys()
    return "nonce" not in claims and not (is_from_entra and not client)


def _is_name(value: Json, max_length: int) -> bool:
    return isinstance(value, str) and 0 < len(value) <= max_length and value.isprintable()


def _is_below(claim: str, paths: tuple[str, ...]) -> bool:
    return any(path.partition(".")[0] == claim for path in paths)


class _PublishedKeys:
    """Keeps PyJWT's key cache filled in the background.

    PyJWKClient would block, and would ask an issuer that is down again for every token.
    """

    def __init__(self, issuer: str, url: str) -> None:
        """Without `url`, the issuer's discovery document gives it."""
        self._issuer, self._url = issuer, url
        self._cache = JWKSetCache(_KEYS_USABLE_SECONDS)
        self._tried = -math.inf
        self._fetching: asyncio.Task[None] | None = None

    async def find(self, key_id: str | None) -> jwt.PyJWK | None:
        key = self._cached(key_id)
        # The pause keeps made-up key ids from hammering the issuer.
        pause = _KEYS_FRESH_SECONDS if key else _FETCH_PAUSE_SECONDS
        if not self._fetching and time.monotonic() - self._tried > pause:
            self._fetching = asyncio.create_task(self._fetch())
        if self._fetching and not key:
            await asyncio.shield(self._fetching)
        if not self._cache.get():
            raise Problem("unavailable", "The keys that sign tokens cannot be fetched.")
        return key or self._cached(key_id)

    def _cached(self, key_id: str | None) -> jwt.PyJWK | None:
        keys = [key for key in self._cache.get() or () if key.public_key_use in ("sig", None)]
        if key_id is None:  # A token need not name the only key.
            return keys[0] if len(keys) == 1 else None
        return jwt.PyJWKClient.match_kid(keys, key_id)

    async def _fetch(self) -> None:
        try:
            self._cache.put(await _get(self._url or await self._discover()))
        except Exception as error:  # noqa: BLE001 - whatever is wrong, the old keys stay for now
            _console.warning("the keys for tokens cannot be fetched (%s)", type(error).__name__)
        finally:
            self._tried, self._fetching = time.monotonic(), None

    async def _discover(self) -> str:
        """The URL of the keys. An issuer without a usable document has them in the usual place."""
        base = f"{self._issuer.rstrip('/')}/.well-known"
        with suppress(httpx.HTTPError, TimeoutError, ValueError):
            match await _get(f"{base}/openid-configuration"):
                case {"issuer": self._issuer, "jwks_uri": str(url)} if is_secure(url):
                    return url
                case {"issuer": named}:
                    _console.warning(
                        "the discovery document is ignored: it needs an https jwks_uri, and "
                        "exactly the issuer in %sISSUER. It names %r",
                        *(_PREFIX, named),
                    )
        return f"{base}/jwks.json"


async def _get(url: str) -> Json:
    async with asyncio.timeout(_FETCH_SECONDS), httpx.AsyncClient(verify=tls_context()) as client:
        return (await client.get(url)).raise_for_status().json()
