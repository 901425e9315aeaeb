"""Sends the API page's request to the gateway, and reads the answer."""

import time
from contextlib import suppress
from dataclasses import dataclass

import httpx

from skillc.console.visit import Visit
from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import MalformedJsonError, dumps, loads
from skillc.core.wire.client import EncodedRequest
from skillc.core.wire.tls import tls_context

_SHOWN_BYTES = 100_000
_GRACE_SECONDS = 30
_BEFORE_SENDING = (
    *(httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError),
    *(httpx.InvalidURL, httpx.UnsupportedProtocol),
)


@dataclass(frozen=True)
class Answer:
    status: int
    duration_ms: float
    call_id: str | None
    headers: list[tuple[str, str]]
    body: str


@dataclass(frozen=True)
class CutOff:
    """The request was sent, but no whole answer came."""

    reason: str


def why_not_sendable(visit: Visit) -> str:
    if not visit.settings.gateway_url:
        return "To send requests from here, start the console with a gateway in `SKILLC_URL`."
    if not (visit.person and visit.person.credential):
        return "To send requests from here, start the console with a key in `SKILLC_TOKEN`."
    return ""


def send(visit: Visit, prefix: str, request: EncodedRequest, timeout: float) -> Answer | CutOff:
    """Raises SkillcError if nothing was sent. The call carries the person's own credential."""
    assert visit.person
    headers = request.headers | {"Authorization": f"Bearer {visit.person.credential}"}
    started, content = time.perf_counter(), b""
    try:
        with httpx.stream(
            request.method,
            f"{visit.settings.gateway_url}{prefix}{request.target}",
            headers={
                name.encode(): value.encode("latin-1", "replace") for name, value in headers.items()
            },
            content=request.body,
            verify=tls_context(),
            timeout=timeout + _GRACE_SECONDS,
        ) as response:
            for chunk in response.iter_bytes():
                if len(content := content + chunk) > _SHOWN_BYTES:
                    break
    except _BEFORE_SENDING as error:
        raise SkillcError(
            f"Nothing was sent: the gateway cannot be reached ({type(error).__name__}). "
            "Check that it runs, and check `SKILLC_URL`."
        ) from None
    except httpx.LocalProtocolError:
        raise SkillcError("Nothing was sent: HTTP cannot carry one of the headers.") from None
    except httpx.HTTPError as error:
        return CutOff(type(error).__name__)
    duration = (time.perf_counter() - started) * 1000
    call_id, lines = response.headers.get("x-call-id"), response.headers.multi_items()
    return Answer(response.status_code, duration, call_id, lines, _shown(content))


def _shown(content: bytes) -> str:
    with suppress(MalformedJsonError):
        return dumps(loads(content), indent=2)
    if b"\0" in content:
        return "(binary)"
    more = f"\n(only the first {_SHOWN_BYTES:,} bytes)" if len(content) > _SHOWN_BYTES else ""
    return content[:_SHOWN_BYTES].decode(errors="replace") + more
