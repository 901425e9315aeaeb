"""An upstream that is reached over HTTP.

It uses httpx's transport without its client, which would log URLs, keep cookies between users'
calls and read proxies from the environment.
"""

from contextlib import aclosing
from functools import cached_property
from urllib.parse import urlsplit

import httpx

from skillc.contract.model import Api, Operation
from skillc.effects.credentials import Credential, credential_for
from skillc.effects.environment import Environment
from skillc.effects.exchange import Exchange, Unreachable
from skillc.effects.port import UpstreamError, UpstreamTimeout
from skillc.errors import SkillcError
from skillc.wire.client import EncodedRequest

_LIMITS = httpx.Limits(max_connections=100, max_keepalive_connections=20, keepalive_expiry=2)
# These say where a request goes and where it ends, so no parameter may set them.
_FRAMING = frozenset({"host", "content-length", "transfer-encoding", "connection", "upgrade"})


class Remote:
    def __init__(self, name: str, api: Api, environment: Environment) -> None:
        self._name, self._api, self._environment = name, api, environment
        self.secret = environment.filled(name, "secret")
        self._transport: httpx.AsyncHTTPTransport | None = None

    def problems(self) -> list[str]:
        found = []
        try:
            _ = self._base
        except SkillcError as error:
            found.append(str(error))
        for operation in self._api.operations.values():
            try:
                self._credential(operation)
            except SkillcError as error:
                found.append(str(error))
        return list(dict.fromkeys(found))

    async def send(self, operation: Operation, encoded: EncodedRequest) -> Exchange:
        title = f"{self._name}.{operation.name}"
        try:
            request = self._request(operation, encoded)
        except SkillcError as error:
            raise UpstreamError(f"{title}: {error}") from None
        except httpx.InvalidURL:
            raise UpstreamError(f"{title}: the URL is too long") from None
        if self._transport is None:
            is_tls = request.url.scheme == "https"  # Loading the trust store takes a while.
            self._transport = httpx.AsyncHTTPTransport(limits=_LIMITS, verify=is_tls)
        # The messages of httpx can quote the URL or a header, and so the secret.
        try:
            async with aclosing(await self._transport.handle_async_request(request)) as response:
                body = await self._read(title, response)
        except httpx.ConnectError as error:
            cause = (
                "its certificate is not trusted" if "CERTIFICATE" in str(error) else "no connection"
            )
            raise Unreachable(f"{title} failed: {cause}", was_sent=False) from None
        except httpx.TimeoutException:
            raise UpstreamTimeout(f"{title} did not answer in time") from None
        except httpx.HTTPError as error:
            raise Unreachable(f"{title} failed: {type(error).__name__}", was_sent=True) from None
        return Exchange(response.status_code, dict(response.headers), body)

    async def aclose(self) -> None:
        if self._transport is not None:
            await self._transport.aclose()

    async def _read(self, title: str, response: httpx.Response) -> bytes:
        most, body = self._api.limits.reply_bytes, bytearray()
        # Each further layer could expand one chunk a thousandfold before it is counted.
        if "," in response.headers.get("content-encoding", ""):
            raise UpstreamError(f"{title} compressed its answer twice", response.status_code)
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > most:
                message = f"{title} answered with more than {most} bytes"
                raise UpstreamError(message, response.status_code)
        return bytes(body)

    def _request(self, operation: Operation, encoded: EncodedRequest) -> httpx.Request:
        if credential := self._credential(operation):
            encoded = credential.added_to(encoded)
        accepted = (media.media_type for each in operation.responses for media in each.content)
        headers = {
            "accept": ", ".join(dict.fromkeys(accepted)) or "*/*",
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

    def _credential(self, operation: Operation) -> Credential | None:
        variable = self._environment.name(self._name, "secret")
        return credential_for(self._api, operation, self.secret, variable)

    @cached_property
    def _base(self) -> httpx.URL:
        variable = self._environment.name(self._name, "url")
        text = self._environment.filled(self._name, "url")
        if text is None:
            raise SkillcError(f"{variable} is not set")
        try:
            parts, url = urlsplit(text), httpx.URL(text)
            is_plain = parts.port != 0 and not (url.userinfo or "?" in text or "#" in text)
            if url.scheme in ("http", "https") and url.host and is_plain:
                return url
        except (ValueError, httpx.InvalidURL):
            pass
        raise SkillcError(
            f"{variable} must be an http or https URL without credentials, query or fragment"
        )
