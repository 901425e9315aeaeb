"""Sends an SDK's requests as those of an upstream named `llm`.

So they get the same checks of the URL, the key, TLS and the answer's size. Nothing that an SDK
reads from its own environment variables, such as another key or a proxy, has any effect.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import httpx2

from skillc.core.contract.reader import read_api
from skillc.core.jsonvalue import Json
from skillc.core.wire.client import EncodedRequest
from skillc.effects.llm.declaration import NAME, ModelCall
from skillc.effects.llm.runtime.messages import Completion, Correction, Media
from skillc.effects.upstream.runtime.executor import RawReply
from skillc.effects.upstream.runtime.http import HttpUpstream
from skillc.runtime.effects.provider import Setup

PLACEHOLDER_URL = "http://llm.invalid"
PLACEHOLDER_KEY = "unused"
"""An SDK insists on an address and a key. The transport replaces both."""

_SENT_HEADERS = ("accept", "content-type", "anthropic-version", "traceparent")


class FailedStatus(Exception):
    def __init__(self, reply: RawReply) -> None:
        self.reply = reply


class Sdk(ABC):
    """One provider's API."""

    security: ClassVar[Json]
    """The security scheme that says where the key goes."""

    def __init__(self, setup: Setup) -> None:
        self.transport = _Transport(setup, self.security)
        self._http = httpx2.AsyncClient(transport=self.transport, trust_env=False, timeout=None)

    @abstractmethod
    async def complete(
        self,
        call: ModelCall,
        schema: dict[str, Json],
        message: Sequence[str | Media],
        correction: Correction | None,
        headers: dict[str, str],
    ) -> Completion:
        """Sends one request. An answer of the wrong shape can raise any exception."""


class _Transport(httpx2.AsyncBaseTransport):
    def __init__(self, setup: Setup, security: Json) -> None:
        # The key is optional, since a server on the same machine seldom has one.
        operation: Json = {"operationId": "request", "security": [{"key": []}, {}]}
        document = {
            "paths": {"/": {"post": operation}},
            "components": {"securitySchemes": {"key": security}},
        }
        api = read_api(document, setup.contract.limits)
        self._operation = api.operations["request"]
        self.remote = HttpUpstream(NAME, api, setup.environment)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        headers = {name: request.headers[name] for name in _SENT_HEADERS if name in request.headers}
        # The configured URL ends with the API's version, for both providers.
        target = request.url.path.removeprefix("/v1")
        encoded = EncodedRequest(request.method, target, headers, await request.aread())
        reply = await self.remote.send(self._operation, encoded)
        if reply.status != 200:
            raise FailedStatus(reply)
        return httpx2.Response(
            200, headers={"content-type": "application/json"}, content=reply.body
        )
