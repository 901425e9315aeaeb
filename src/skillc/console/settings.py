"""The console's settings. Every mistake in them is reported before it starts to listen."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from skillc.core.errors import SkillcError
from skillc.gateway.access import REVIEW_SCOPE
from skillc.gateway.metadata import public_url, requested_scopes, resource_urls
from skillc.gateway.tokens import TokenVerifier, is_secure, words
from skillc.registry.location import database_url
from skillc.registry.releases.approvals import Policy
from skillc.registry.signing.signers import AllowedSigners
from skillc.registry.signing.ssh import SigningKey
from skillc.registry.verify import Checkpoint
from skillc.runtime.audit.subjects import Pseudonyms

VIEW_SCOPE, OPERATE_SCOPE = "skillc:view", "skillc:operate"

_PREFIX = "SKILLC_CONSOLE_"
_LOOPBACK_ADDRESSES = ("127.0.0.1", "localhost", "::1")
_OWN_SCOPES = (VIEW_SCOPE, REVIEW_SCOPE, OPERATE_SCOPE)


@dataclass(frozen=True)
class ConsoleOptions:
    host: str
    port: int
    local_user: str
    signers: AllowedSigners | None
    checkpoint: Checkpoint | None
    accepted_unsigned: Checkpoint | None = None


@dataclass(frozen=True)
class OAuthClient:
    """The console's registration with the provider."""

    issuer: str
    client_id: str
    secret: str
    scopes: tuple[str, ...]
    resource: str | None
    redirect_uri: str


class Settings:
    def __init__(self, options: ConsoleOptions, environ: Mapping[str, str]) -> None:
        def variable(name: str) -> str:
            return environ.get(name, "").strip()

        self.options = options
        self.database_url = database_url(environ)
        self.origin = _origin(variable(f"{_PREFIX}URL"))
        is_local = not self.origin and options.host in _LOOPBACK_ADDRESSES
        self.local_token = secrets.token_urlsafe(32) if is_local else None
        """On loopback, the only credential. It is part of the address that the console prints."""
        resource = public_url(environ)
        self.tokens = TokenVerifier.configured(environ, *resource_urls(resource))
        self.name_claim = variable(f"{_PREFIX}NAME_CLAIM") or "email"
        self.client = None
        if client_id := variable(f"{_PREFIX}CLIENT_ID"):
            if not (self.origin and self.tokens and is_secure(self.tokens.issuer)):
                raise SkillcError(
                    f"{_PREFIX}CLIENT_ID needs {_PREFIX}URL and an https:// SKILLC_JWT_ISSUER"
                )
            scopes = _OWN_SCOPES if self.tokens.uses_oauth_scopes else requested_scopes(environ)
            self.client = OAuthClient(
                self.tokens.issuer,
                client_id,
                variable(f"{_PREFIX}CLIENT_SECRET"),
                words(variable(f"{_PREFIX}SCOPES")) or ("openid", "email", *scopes),
                resource,
                f"{self.origin}/sign-in/callback",
            )
        key = variable(f"{_PREFIX}KEY")
        self.signing_key = SigningKey(key.encode(), f"{_PREFIX}KEY") if key else None
        self.pseudonyms = Pseudonyms.configured(environ)
        self.gateway_url = variable("SKILLC_URL").rstrip("/") or resource
        if self.gateway_url and not self.gateway_url.startswith(("http://", "https://")):
            raise SkillcError("SKILLC_URL must be a gateway's http:// or https:// address")
        self.gateway_token = variable("SKILLC_TOKEN")
        """Used only with the local token."""
        self._environ = environ
        self.policy()

    def policy(self) -> Policy | None:
        """Reads the approvers file again, since it can change while the console runs."""
        return Policy.configured(self._environ)


def _origin(url: str) -> str | None:
    """The URL as a browser writes it in an Origin header."""
    if not url:
        return None
    parts = urlsplit(url.lower()) if is_secure(url) else None
    if not parts or parts.path.strip("/") or set(url) & set("?#@ "):
        raise SkillcError(
            f"{_PREFIX}URL must be an https:// URL without a path, "
            "such as https://console.example.com"
        )
    default_port = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.removesuffix(default_port)}"
