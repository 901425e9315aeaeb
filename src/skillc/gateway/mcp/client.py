"""A client for a gateway's /mcp endpoint.

The MCP SDK's client does not fit: it sends a Decimal as a string, and `Toolbox` must work without
the `mcp` extra.
"""

from urllib.parse import urlsplit

import httpx

from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import Json, MalformedJsonError, dumps, loads
from skillc.core.wire.tls import tls_context
from skillc.gateway.mcp.messages import UnknownTool, error_result

TOKEN_VARIABLE = "SKILLC_TOKEN"
_UNKNOWN_TOOL = -32602

_DEPTH = 500
# The gateway keeps no sessions, so a request of this revision needs no handshake.
_HEADERS = {
    "Accept": "application/json, text/event-stream",
    "Content-Type": "application/json",
    "MCP-Protocol-Version": "2025-11-25",
}
# Each operation has its own time limit, which the gateway enforces.
_TIMEOUT = httpx.Timeout(600, connect=10)


class GatewayError(SkillcError):
    """The gateway cannot be reached, or refuses the token. A model cannot fix that."""


def base_url(url: str) -> str:
    """Checks a gateway's URL and removes a final slash. Errors never repeat the URL."""
    try:
        parts, _ = urlsplit(url), httpx.URL(url)
    except (ValueError, httpx.InvalidURL):
        parts = urlsplit("")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise GatewayError("the gateway's URL must look like https://skills.example.com")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise GatewayError("the gateway's URL must hold no credentials, query or fragment")
    return url.rstrip("/").removesuffix("/mcp")


class GatewayClient:
    def __init__(self, url: str, token: str | None) -> None:
        self._url = base_url(url) + "/mcp"
        token = (token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise GatewayError("the token holds characters that no key has")
        credentials = {"Authorization": f"Bearer {token}"} if token else {}
        self._client = httpx.Client(
            headers=_HEADERS | credentials, timeout=_TIMEOUT, verify=tls_context()
        )

    def close(self) -> None:
        self._client.close()

    def tools(self) -> list[dict[str, Json]]:
        pages = [self._request("tools/list", {})]
        while cursor := pages[-1].get("nextCursor"):
            pages.append(self._request("tools/list", {"cursor": cursor}))
        return [tool for page in pages for tool in page["tools"]]

    def call(self, name: str, arguments: Json, traceparent: str | None = None) -> dict[str, Json]:
        """The call is never retried."""
        meta = {"_meta": {"traceparent": traceparent}} if traceparent else {}
        return self._request("tools/call", {"name": name, **meta, "arguments": arguments})

    def _request(self, method: str, params: Json) -> dict[str, Json]:
        message = dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        try:
            response = self._client.post(
                self._url, content=message.encode(errors="backslashreplace")
            )
            answer = loads(response.content, depth=_DEPTH)
        except httpx.HTTPError as error:
            raise GatewayError(
                f"no answer from {self._url}: {error or type(error).__name__}"
            ) from error
        except MalformedJsonError:
            answer = None
        match answer:
            case {"result": dict(result)}:
                return result
            case {"error": {"code": code}} if code == _UNKNOWN_TOOL and method == "tools/call":
                raise UnknownTool
            case {"code": "forbidden"} if method == "tools/call":
                raise UnknownTool
            case {"code": "too_large"}:
                return error_result(answer)
            case {"code": "unauthenticated"}:
                raise GatewayError(f"{self._url} needs a valid token: set {TOKEN_VARIABLE}")
            case {"error": {"message": text}} | {"detail": text}:
                raise GatewayError(f"{self._url} answered {response.status_code}: {text}")
        raise GatewayError(f"{self._url} answered {response.status_code}, and not as a gateway")
