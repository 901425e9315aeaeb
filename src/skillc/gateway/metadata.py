"""Tells OAuth clients where to get a token for this gateway (RFC 9728)."""

import re
from collections.abc import Iterable, Mapping
from urllib.parse import urlsplit

from starlette.responses import JSONResponse, Response
from starlette.types import Message, Send

from skillc.core.contract.model import Contract
from skillc.core.errors import SkillcError
from skillc.gateway.tokens import TokenVerifier, is_secure, words

_PUBLIC_URL, _SCOPES = "SKILLC_PUBLIC_URL", "SKILLC_OAUTH_SCOPES"
_WELL_KNOWN = "/.well-known/oauth-protected-resource"
_MCP = "/mcp"
# A challenge of any other form is a handler's own.
_CHALLENGE = re.compile(
    rb'Bearer(?: (error="(?:invalid_token|insufficient_scope)")(?:, (scope="[^"]*"))?)?'
)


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
    """The resource URLs that a client may request a token for. One becomes its audience."""
    return (url, f"{url}/", url + _MCP) if url else ()


def requested_scopes(environ: Mapping[str, str]) -> tuple[str, ...]:
    """The OAuth scopes that the operator tells clients to ask for."""
    return words(environ.get(_SCOPES, ""))


class ResourceMetadata:
    def __init__(self, url: str, tokens: TokenVerifier | None, environ: Mapping[str, str]) -> None:
        if tokens is None:
            raise SkillcError(f"{_PUBLIC_URL} needs SKILLC_JWT_ISSUER, where clients sign in")
        self._url, self._issuer = url, tokens.issuer
        self._scopes = requested_scopes(environ)
        self._lists_skills = tokens.uses_oauth_scopes
        # The RFC puts the metadata at the host's root. It is also served below the URL's path.
        self.resources = {
            _WELL_KNOWN + prefix + suffix: url + suffix
            for prefix in (urlsplit(url).path, "")
            for suffix in ("", _MCP)
        }
        """Maps the path of each metadata document to the resource that it describes."""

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

    def url_for(self, path: str) -> str:
        """Where a client finds the metadata after a request to `path` was refused."""
        return self._url + _WELL_KNOWN + (_MCP if path == _MCP else "")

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


def with_oauth_challenges(
    send: Send, path: str, tokens: TokenVerifier, metadata: ResourceMetadata | None
) -> Send:
    """Wraps `send`, so that a 401 or 403 points to the metadata and asks for no role as a scope."""

    def rewrite(challenge: bytes) -> bytes:
        if not (found := _CHALLENGE.fullmatch(challenge)):
            return challenge
        error, scope = found.groups()
        pointer = b'resource_metadata="%b"' % metadata.url_for(path).encode() if metadata else None
        parameters = (error, scope if tokens.uses_oauth_scopes else None, pointer)
        return (b"Bearer " + b", ".join(filter(None, parameters))).rstrip()

    async def send_rewritten(message: Message) -> None:
        if message.get("status") in (401, 403):
            message["headers"] = [
                (name, rewrite(value) if name == b"www-authenticate" else value)
                for name, value in message["headers"]
            ]
        await send(message)

    return send_rewritten
