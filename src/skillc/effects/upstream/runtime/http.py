"""Sends requests to an upstream over HTTP.

It uses httpx's transport without its client, which would log URLs, keep cookies between users'
calls and read proxies from the environment.
"""

import asyncio
import ssl
from contextlib import aclosing
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import httpx

from skillc.core.contract.model import Api, Operation
from skillc.core.errors import SkillcError, require_extra
from skillc.core.wire.client import EncodedRequest
from skillc.core.wire.codecs import codec_for
from skillc.core.wire.decoding import header_text
from skillc.core.wire.tls import tls_context
from skillc.effects.upstream.runtime.credentials import Credentials
from skillc.effects.upstream.runtime.executor import ConnectionFailed, RawReply
from skillc.runtime.effects.environment import Environment
from skillc.runtime.effects.port import UpstreamError, UpstreamTimeout

if TYPE_CHECKING:
    from skillc.effects.upstream.runtime.oauth import ClientCredentials

_LIMITS = httpx.Limits(max_connections=100, max_keepalive_connections=20, keepalive_expiry=2)
# These headers route and frame a request, so no parameter may set them.
_FRAMING = frozenset({"host", "content-length", "transfer-encoding", "connection", "upgrade"})
_TOKEN_SECONDS = 10


class HttpUpstream:
    def __init__(self, name: str, api: Api, environment: Environment) -> None:
        self._name, self._api, self._environment = name, api, environment
        self._transports: dict[str, httpx.AsyncHTTPTransport] = {}

    def problems(self) -> list[str]:
        found = []
        try:
            _ = self._base
            if self._environment.filled(self._name, "ca_file"):
                _ = self._trust_store
        except SkillcError as error:
            found.append(str(error))
        try:
            return found + self._credentials.problems()
        except SkillcError as error:
            return [*found, str(error)]

    def notices(self) -> list[str]:
        found = self._credentials.notices()
        if self._tokens is None:
            found += (
                f"{self._environment.name(self._name, key)} is set, but no OAuth client is"
                for key in ("scope", "audience")
                if self._environment.filled(self._name, key)
            )
        return found

    async def send(self, operation: Operation, encoded: EncodedRequest) -> RawReply:
        title = f"{self._name}.{operation.name}"
        try:
            credentials = await self._credentials.for_operation(operation)
            for credential in credentials:
                encoded = credential.added_to(encoded)
            reply = await self._exchange(title, self._request(operation, encoded))
        except SkillcError as error:
            raise UpstreamError(f"{title}: {error}") from None
        except httpx.InvalidURL:
            raise UpstreamError(f"{title}: the URL is too long") from None
        is_refused = reply.status == 401
        return replace(
            reply,
            secrets=tuple(text for credential in credentials for text in credential.spellings),
            has_expired_token=is_refused
            and self._credentials.discard_tokens(operation, credentials),
        )

    async def aclose(self) -> None:
        if tokens := vars(self).get("_tokens"):
            tokens.close()
        for transport in self._transports.values():
            await transport.aclose()

    async def _exchange(self, title: str, request: httpx.Request) -> RawReply:
        scheme = request.url.scheme
        if scheme not in self._transports:
            verify = scheme == "https" and self._trust_store  # Loading it takes a while.
            self._transports[scheme] = httpx.AsyncHTTPTransport(limits=_LIMITS, verify=verify)
        try:
            response = await self._transports[scheme].handle_async_request(request)
            async with aclosing(response):
                body = await self._read(title, response)
        except httpx.TimeoutException:
            raise UpstreamTimeout(f"{title} did not answer in time") from None
        except (httpx.HTTPError, ssl.SSLError) as error:
            was_sent = not isinstance(error, httpx.ConnectError)
            raise ConnectionFailed(
                f"{title} failed: {failure_reason(error)}", was_sent=was_sent
            ) from None
        # httpx guesses one encoding for all headers, so one in Latin-1 would garble the others.
        response.headers.encoding = "latin-1"
        headers = {k: header_text(text.encode("latin-1")) for k, text in response.headers.items()}
        return RawReply(response.status_code, headers, body)

    async def _read(self, title: str, response: httpx.Response) -> bytes:
        limit, body = self._api.limits.reply_bytes, bytearray()
        # Each further encoding could expand a chunk a thousandfold before its size is checked.
        if "," in response.headers.get("content-encoding", ""):
            raise UpstreamError(f"{title} compressed its answer twice", response.status_code)
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > limit:
                message = f"{title} answered with more than {limit} bytes"
                raise UpstreamError(message, response.status_code)
        return bytes(body)

    def _request(self, operation: Operation, encoded: EncodedRequest) -> httpx.Request:
        headers = {
            "accept": _accept(operation),
            "accept-encoding": "identity",
            "user-agent": "skillc",
        } | {k.lower(): v for k, v in encoded.headers.items() if k.lower() not in _FRAMING}
        target = self._base.raw_path.rstrip(b"/") + encoded.target.encode()
        return httpx.Request(
            encoded.method,
            self._base.copy_with(raw_path=target),
            headers=[(k.encode(), v.encode("latin-1", "replace")) for k, v in headers.items()],
            content=encoded.body,
        )

    @cached_property
    def _base(self) -> httpx.URL:
        return self._url("url", "credentials, query or fragment", forbidden="?#")

    def _url(self, key: str, without: str, forbidden: str) -> httpx.URL:
        variable = self._environment.name(self._name, key)
        text = self._environment.filled(self._name, key)
        if text is None:
            raise SkillcError(f"{variable} is not set")
        try:
            parts, url = urlsplit(text), httpx.URL(text)
            is_plain = parts.port != 0 and not url.userinfo and set(forbidden).isdisjoint(text)
            if url.scheme in ("http", "https") and url.host and is_plain:
                return url
        except (ValueError, httpx.InvalidURL):
            pass
        raise SkillcError(f"{variable} must be an http or https URL without {without}")

    @cached_property
    def _trust_store(self) -> ssl.SSLContext:
        words = self._name, "ca_file"
        return trust_store(self._environment.filled(*words), self._environment.name(*words))

    @cached_property
    def _credentials(self) -> Credentials:
        return Credentials(self._name, self._api, self._environment, self._tokens)

    @cached_property
    def _tokens(self) -> "ClientCredentials | None":
        environment, name = self._environment, self._name
        client_id = environment.secret(name, "client_id")
        secret = environment.secret(name, "client_secret")
        url = environment.filled(name, "token_url")
        if not (client_id or secret or url):
            return None
        if not (client_id and secret and url):
            given = {"client_id": client_id, "client_secret": secret, "token_url": url}
            missing = [environment.name(name, key) for key, value in given.items() if not value]
            raise SkillcError(f"OAuth client credentials also need {' and '.join(missing)}")
        _ = client_id.read(), secret.read()
        require_extra("oauth", "authlib")
        from skillc.effects.upstream.runtime.oauth import ClientCredentials

        endpoint = self._url("token_url", "credentials or fragment", forbidden="#")
        return ClientCredentials(client_id, secret, endpoint, self._grant, self._ask_for_token)

    def _grant(self) -> dict[str, str | None]:
        scope = self._environment.filled(self._name, "scope")
        return {
            "scope": scope or " ".join(self._credentials.scopes()),
            "audience": self._environment.filled(self._name, "audience"),
        }

    async def _ask_for_token(self, request: httpx.Request) -> RawReply:
        title = f"the token request of {self._name}"
        request.headers["user-agent"] = "skillc"
        try:
            async with asyncio.timeout(_TOKEN_SECONDS):
                return await self._exchange(title, request)
        except TimeoutError:
            raise UpstreamTimeout(f"{title} got no answer in {_TOKEN_SECONDS} s") from None


def _accept(operation: Operation) -> str:
    """Builds the Accept header. It prefers a success's media types, and those it can validate."""
    preferred, others = [], []
    for response in sorted(operation.responses, key=lambda one: one is not operation.success):
        offered = [media.media_type for media in response.content]
        validated = [one.media_type for one in response.content if codec_for(one).is_structured]
        preferred += validated or offered
        others += offered
    fallbacks = (f"{name};q=0.5" for name in others if name not in preferred)
    return ", ".join(dict.fromkeys([*preferred, *fallbacks])) or "*/*"


def trust_store(ca_file: str | None, variable: str) -> ssl.SSLContext:
    """Trusts the public root certificates, and the authorities in `ca_file`."""
    context = tls_context()
    try:
        if ca_file:
            context.load_verify_locations(ca_file)
    except OSError as error:
        is_read = isinstance(error, ssl.SSLError)
        reason = "it holds no certificate in PEM format" if is_read else error.strerror
        raise SkillcError(f"{variable} cannot be used: {reason}") from None
    return context


def failure_reason(error: Exception) -> str:
    """Says why a request failed. It omits httpx's message, which can quote the URL or a header."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"its certificate is not trusted ({cause.verify_message})"
        if isinstance(cause, ssl.SSLError) and getattr(cause, "reason", None):
            return f"TLS failed ({cause.reason})"
        cause = cause.__cause__ or cause.__context__
    return "no connection" if isinstance(error, httpx.ConnectError) else type(error).__name__
