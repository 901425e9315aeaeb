"""Sends requests to an upstream over HTTP, with its secret where its security scheme puts it.

It uses httpx's transport without its client, which would log URLs, keep cookies between users'
calls and read proxies from the environment.
"""

import base64
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from functools import cached_property
from urllib.parse import quote, unquote_plus, urlsplit

import httpx

from skillc.contract.model import Api, Operation
from skillc.contract.reader import follow
from skillc.effects.environment import Environment
from skillc.effects.port import UpstreamError, UpstreamTimeout
from skillc.effects.upstream import ConnectionFailed, RawReply
from skillc.errors import SkillcError
from skillc.jsonvalue import Json
from skillc.wire.client import EncodedRequest

_LIMITS = httpx.Limits(max_connections=100, max_keepalive_connections=20, keepalive_expiry=2)
# These headers route and frame a request, so no parameter may set them.
_FRAMING = frozenset({"host", "content-length", "transfer-encoding", "connection", "upgrade"})


@dataclass(frozen=True)
class Credential:
    place: str
    """header, query or cookie."""
    name: str
    value: str = field(repr=False)

    def added_to(self, request: EncodedRequest) -> EncodedRequest:
        """The request with this credential, which replaces a parameter of the same name."""
        if self.place == "query":
            path, _, query = request.target.partition("?")
            pair = f"{quote(self.name, safe='')}={quote(self.value, safe='')}"
            return replace(request, target=f"{path}?{self._joined(query, '&', pair)}")
        name, value = self.name, self.value
        if self.place == "cookie":
            cookies = request.headers.get("Cookie", "")
            name, value = "Cookie", self._joined(cookies, "; ", f"{name}={value}")
        others = {k: v for k, v in request.headers.items() if k.lower() != name.lower()}
        return replace(request, headers=others | {name: value})

    def _joined(self, pairs: str, separator: str, pair: str) -> str:
        given = filter(None, pairs.split(separator))
        kept = (item for item in given if unquote_plus(item.partition("=")[0]) != self.name)
        return separator.join([*kept, pair])


class HttpUpstream:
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

    async def send(self, operation: Operation, encoded: EncodedRequest) -> RawReply:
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
            raise ConnectionFailed(f"{title} failed: {cause}", was_sent=False) from None
        except httpx.TimeoutException:
            raise UpstreamTimeout(f"{title} did not answer in time") from None
        except httpx.HTTPError as error:
            raise ConnectionFailed(
                f"{title} failed: {type(error).__name__}", was_sent=True
            ) from None
        return RawReply(response.status_code, dict(response.headers), body)

    async def aclose(self) -> None:
        if self._transport is not None:
            await self._transport.aclose()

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
        if credential := self._credential(operation):
            encoded = credential.added_to(encoded)
        accepted = (
            media.media_type for response in operation.responses for media in response.content
        )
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


def credential_for(
    api: Api, operation: Operation, secret: str | None, variable: str
) -> Credential | None:
    """The credential for the first alternative in `security` that one secret can satisfy."""
    is_optional = not operation.security or not all(operation.security)
    schemes = api.document.get("components", {}).get("securitySchemes", {})
    named = (name for option in operation.security if len(option) == 1 for name in option)
    declared = (follow(api.document, schemes[name], "")[0] for name in named if name in schemes)
    scheme = next(filter(_is_supported, declared), None)
    if scheme is not None and secret is not None:
        return _credential(scheme, secret, variable)
    if is_optional:
        return None
    if scheme is None:
        raise SkillcError(
            f"{operation.name} needs a kind of security that {variable} cannot give: "
            "one bearer, basic, apiKey, oauth2 or openIdConnect scheme"
        )
    raise SkillcError(f"{variable} is not set, and the upstream's spec asks for a secret")


def _is_supported(scheme: Json) -> bool:
    if scheme.get("type") == "http":
        return scheme.get("scheme", "").lower() in ("basic", "bearer")
    return scheme.get("type") in ("apiKey", "oauth2", "openIdConnect")


def _credential(scheme: Json, secret: str, variable: str) -> Credential:
    if not secret.isprintable():
        raise SkillcError(f"{variable} holds control characters")
    if scheme["type"] == "http" and scheme["scheme"].lower() == "basic":
        pair = secret if ":" in secret else f"{secret}:"
        token = base64.b64encode(pair.encode()).decode()
        return Credential("header", "Authorization", f"Basic {token}")
    place = scheme["in"] if scheme["type"] == "apiKey" else "header"
    if place != "query" and (not secret.isascii() or (place == "cookie" and ";" in secret)):
        raise SkillcError(f"{variable} holds characters that a {place} cannot carry")
    if scheme["type"] == "apiKey":
        return Credential(place, scheme["name"], secret)
    return Credential("header", "Authorization", f"Bearer {secret}")
