"""Tells OAuth clients where to get a token for this gateway (RFC 9728)."""

from collections.abc import Iterable, Mapping
from urllib.parse import urlsplit

from starlette.responses import JSONResponse, Response
from starlette.types import Message, Send

from skillc.contract.model import Contract
from skillc.errors import SkillcError
from skillc.gateway.tokens import TokenVerifier, is_secure, words

_PUBLIC_URL, _SCOPES = "SKILLC_PUBLIC_URL", "SKILLC_OAUTH_SCOPES"
_WELL_KNOWN = "/.well-known/oauth-protected-resource"
_MCP = "/mcp"
# Other claims hold what an administrator assigned, which a client cannot ask for.
_REQUESTED_CLAIMS = ("scope", "scp")


def public_url(environ: Mapping[str, str]) -> str | None:
    url = environ.get(_PUBLIC_URL, "").strip().rstrip("/").removesuffix(_MCP)
    is_plain = url.isascii() and url.isprintable() and not set(url) & set(' "\\?#@')
    if url and not (is_plain and is_secure(url)):
        raise SkillcError(
            f"{_PUBLIC_URL} must be an https:// URL without credentials, query or fragment, "
            "such as https://skills.example.com"
        )
    return url or None


def resource_urls(url: str | None) -> tuple[str, ...]:
    """The names under which a client asks for a token, and which come back as its audience."""
    return (url, f"{url}/", url + _MCP) if url else ()


class ResourceMetadata:
    def __init__(self, url: str, tokens: TokenVerifier | None, environ: Mapping[str, str]) -> None:
        if tokens is None:
            raise SkillcError(f"{_PUBLIC_URL} needs SKILLC_JWT_ISSUER, where clients sign in")
        self._url, self._issuer = url, tokens.issuer
        self._scopes = words(environ.get(_SCOPES, ""))
        self._lists_skills = any(name in _REQUESTED_CLAIMS for name in tokens.scopes_claims)
        # Below a prefix, challenges point inside it. The RFC's own place is at the host's root.
        self.resources = {
            _WELL_KNOWN + prefix + suffix: url + suffix
            for prefix in (urlsplit(url).path, "")
            for suffix in ("", _MCP)
        }
        """By the path of their metadata."""

    def page(self, path: str, contracts: Iterable[Contract]) -> Response:
        resource = self.resources[path]
        document = {
            "resource": resource,
            "authorization_servers": [self._issuer],
            "bearer_methods_supported": ["header"],
        }
        if scopes := self._scopes or self._skill_scopes(contracts, resource != self._url):
            document["scopes_supported"] = list(scopes)
        return JSONResponse(document, headers={"Access-Control-Allow-Origin": "*"})

    def pointing(self, send: Send, path: str) -> Send:
        """Wraps `send`, to add the metadata's URL to the challenge of a 401 or 403."""

        async def send_with_pointer(message: Message) -> None:
            if message.get("status") in (401, 403):
                url = self._url + _WELL_KNOWN + (_MCP if path == _MCP else "")
                message["headers"] = [
                    (name, _with_pointer(value, url) if name == b"www-authenticate" else value)
                    for name, value in message["headers"]
                ]
            await send(message)

        return send_with_pointer

    def _skill_scopes(self, contracts: Iterable[Contract], only_tools: bool) -> list[str]:
        needed = {
            scope
            for contract in (contracts if self._lists_skills else ())
            for operation in contract.operations.values()
            if operation.agent or not only_tools
            for alternative in operation.scopes
            for scope in alternative
        }
        return sorted(needed)


def _with_pointer(challenge: bytes, url: str) -> bytes:
    if challenge != b"Bearer" and not challenge.startswith(b'Bearer error="insufficient_scope"'):
        return challenge  # It is a handler's own.
    separator = b" " if challenge == b"Bearer" else b", "
    return b'%b%bresource_metadata="%b"' % (challenge, separator, url.encode())
