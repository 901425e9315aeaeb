"""Access tokens from the OAuth 2 client credentials grant.

Authlib writes the token request. skillc's own transport sends it, with the limits and the trust
store of every other request to the upstream.
"""

import asyncio
import math
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

import httpx
from authlib.oauth2.auth import ClientAuth
from authlib.oauth2.rfc6749.parameters import prepare_token_request

from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import Json, MalformedJsonError, loads
from skillc.effects.upstream.runtime.executor import ConnectionFailed, RawReply
from skillc.runtime.effects.environment import Secret
from skillc.runtime.effects.port import UpstreamError

_HEADERS = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
_RENEWAL_SECONDS = 60
# The codes of RFC 6749 and its extensions. Free text from the server could quote the secret.
_ERROR_CODE = re.compile(r"(invalid|unauthorized|unsupported|access|server)_[a-z_]{1,30}")


class ClientCredentials:
    """Keeps one token, which concurrent calls share. Implements `TokenSource`."""

    def __init__(
        self,
        client_id: Secret,
        client_secret: Secret,
        url: httpx.URL,
        parameters: Callable[[], Mapping[str, str | None]],
        send: Callable[[httpx.Request], Awaitable[RawReply]],
    ) -> None:
        self.variable = client_secret.variable
        self._client_id, self._client_secret = client_id, client_secret
        self._url, self._parameters, self._send = url, parameters, send
        self._token = ""
        self._renew_at = self._expires_at = -math.inf
        self._fetching: asyncio.Task[str] | None = None

    async def token(self) -> str:
        if time.monotonic() < self._renew_at:
            return self._token
        if self._fetching is None or self._fetching.done():
            self._fetching = asyncio.create_task(self._fetch())
            # Every call that waited for it may have been cancelled by the time it fails.
            self._fetching.add_done_callback(lambda task: task.cancelled() or task.exception())
        try:
            return await asyncio.shield(self._fetching)
        except (ConnectionFailed, SkillcError):
            if time.monotonic() < self._expires_at:
                return self._token
            raise

    def discard(self, token: str) -> None:
        if token == self._token:
            self._renew_at = self._expires_at = -math.inf

    def close(self) -> None:
        if self._fetching:
            self._fetching.cancel()

    async def _fetch(self) -> str:
        started = time.monotonic()
        body = prepare_token_request("client_credentials", "", None, **self._parameters())
        client = ClientAuth(self._client_id.read(), self._client_secret.read())
        _, headers, body = client.prepare("POST", str(self._url), dict(_HEADERS), body)
        try:
            reply = await self._send(
                httpx.Request("POST", self._url, headers=headers, content=body)
            )
        except (ConnectionFailed, UpstreamError) as error:
            # The upstream itself has not been called, so any request may be tried again.
            raise ConnectionFailed(str(error), was_sent=False) from None
        self._token, lifetime = self._read(reply)
        self._expires_at = started + lifetime
        self._renew_at = self._expires_at - min(_RENEWAL_SECONDS, lifetime / 2)
        return self._token

    def _read(self, reply: RawReply) -> tuple[str, float]:
        """The token and its lifetime in seconds."""
        answer: Json = None
        with suppress(MalformedJsonError):
            answer = loads(reply.body)
        answer = answer if isinstance(answer, dict) else {}
        token, code = answer.get("access_token"), str(answer.get("error"))
        if reply.status == 200 and isinstance(token, str) and re.fullmatch("[ -~]+", token):
            if str(answer.get("token_type", "bearer")).lower() != "bearer":
                raise SkillcError("the token endpoint gave a token that is not a bearer token")
            # Some servers send the number as a string. Without one, a token lasts until a 401.
            with suppress(KeyError, TypeError, ValueError, OverflowError):
                if (lifetime := float(answer["expires_in"])) >= 0:
                    return token, lifetime
            return token, math.inf
        message = f"the token endpoint answered {reply.status}"
        if reply.status >= 500 or reply.status == 429:
            raise ConnectionFailed(message, was_sent=False)
        reason = f" ({code})" if _ERROR_CODE.fullmatch(code) else " without a token"
        raise SkillcError(
            f"{message}{reason}: check {self.variable} and the client's other settings"
        )
