"""The base class of each client in `ctx.upstreams`."""

from typing import Any, cast

from skillc.core.contract.model import LOCATIONS
from skillc.core.contract.upstreams import IDEMPOTENCY_KEY
from skillc.core.jsonvalue import ABSENT
from skillc.core.wire.messages import Arguments, Reply
from skillc.runtime.effects.port import (
    Effects,
    ResponseHeaders,
    UpstreamContractViolation,
    UpstreamRefused,
    UpstreamResponse,
)
from skillc.runtime.models.plain import to_plain, to_plain_form
from skillc.runtime.models.scalars import InvalidValue
from skillc.runtime.models.typed import read_as


class BaseUpstream:
    _kind = "upstream"

    def __init__(self, effects: Effects, name: str) -> None:
        self._effects = effects
        self._name = name

    async def _call(self, operation: str, result: Any, **arguments: Any) -> Any:
        return (await self._response(operation, result, **arguments)).body

    async def _response(
        self,
        operation: str,
        result: Any,
        body: object = ABSENT,
        media_type: str | None = None,
        accept: str | None = None,
        idempotency_key: str | None = None,
        **parameters: object,
    ) -> UpstreamResponse[Any]:
        is_raw = body is ABSENT or isinstance(body, bytes)
        arguments = Arguments(
            body if is_raw else to_plain_form(body), media_type=media_type, accept=accept or ""
        )
        for place in LOCATIONS:
            arguments.at(place).update(to_plain(parameters.get(place) or {}))
        if idempotency_key is not None:
            # If a header is given in two spellings, the last one wins, so this one goes last.
            arguments.headers.pop(IDEMPOTENCY_KEY, None)
            arguments.headers[IDEMPOTENCY_KEY] = to_plain(idempotency_key)
        title = f"{self._name}.{operation}"
        reply = cast(Reply, await self._effects.invoke(self._kind, title, arguments))
        status, headers = reply.status, reply.headers
        if not 200 <= status < 300:
            message = f"{title} answered {status}"
            raise UpstreamRefused(message, status, reply.body, headers, reply.media_type)
        try:
            typed = read_as(result, reply.body)
        except InvalidValue:
            message = f"{title} answered with a value that its rich type cannot hold"
            raise UpstreamContractViolation(message, status) from None
        return UpstreamResponse(
            status, ResponseHeaders(headers), typed, media_type=reply.media_type
        )
