"""Chooses the credentials for each operation of an upstream, and puts them into its requests."""

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol
from urllib.parse import quote, unquote_plus

from skillc.core.contract.model import Api, Operation
from skillc.core.contract.upstreams import SHARED_SECRET_MARK, security_schemes
from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import Json
from skillc.core.names import snake_case
from skillc.core.wire.client import EncodedRequest
from skillc.runtime.effects.environment import Environment, Secret

_OAUTH_TYPES = ("oauth2", "openIdConnect")


@dataclass(frozen=True)
class Credential:
    place: str
    """header, query or cookie."""
    name: str
    value: str = field(repr=False)
    secret: str = field(repr=False)
    """The secret or token that `value` was made from."""

    @property
    def spellings(self) -> tuple[str, ...]:
        """The forms in which an upstream's answer could repeat this credential."""
        sent = self.value.rpartition(" ")[2] if self.name == "Authorization" else self.value
        password = self.secret.partition(":")[2] if self.value.startswith("Basic ") else ""
        forms = (sent, self.secret, quote(self.secret, safe=""), password)
        return tuple(dict.fromkeys(filter(None, forms)))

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


class TokenSource(Protocol):
    """Fetches access tokens. It is a protocol so that other upstreams need not import Authlib."""

    variable: str

    async def token(self) -> str: ...

    def discard(self, token: str) -> None:
        """Forgets a token that the upstream has refused."""


Sources = Mapping[str, Secret | TokenSource]
"""Where each security scheme gets its secret or token, by the scheme's name."""


class Credentials:
    def __init__(
        self, name: str, api: Api, environment: Environment, tokens: TokenSource | None
    ) -> None:
        self._name, self._api, self._environment, self._tokens = name, api, environment, tokens
        self._schemes = security_schemes(api)
        self._general = environment.secret(name, "secret")
        self._by_scheme = {
            scheme: secret
            for scheme in self._schemes
            for word in scheme_words(scheme)
            if (secret := environment.secret(name, word, "secret"))
        }
        self._chosen = {key: self._choose(operation) for key, operation in api.operations.items()}

    def problems(self) -> list[str]:
        found = []
        for operation in self._api.operations.values():
            try:
                for scheme, source in self._sources(operation).items():
                    if isinstance(source, Secret):
                        _credential(self._schemes[scheme], source.read(), source.variable)
            except SkillcError as error:
                found.append(str(error))
        return list(dict.fromkeys(found))

    def notices(self) -> list[str]:
        used = [source for sources in self._chosen.values() for source in (sources or {}).values()]
        why = (
            "no operation that the skill calls would use it"
            if any(any(operation.security) for operation in self._api.operations.values())
            else f"the spec of {self._name} gives the skill's operations no `security`"
        )
        return [
            f"{source.variable} is set, but is never sent: {why}"
            for source in (self._general, *self._by_scheme.values(), self._tokens)
            if source and source not in used
        ]

    def scopes(self) -> list[str]:
        """The OAuth scopes of all the skill's operations, so that one token serves them all."""
        return sorted(
            {
                scope
                for name, operation in self._api.operations.items()
                for option in operation.security
                if option.keys() == (sources := self._chosen[name] or {}).keys()
                for scheme, scopes in option.items()
                if sources[scheme] is self._tokens
                for scope in scopes
            }
        )

    async def for_operation(self, operation: Operation) -> list[Credential]:
        """Raises SkillcError, and what the token source raises."""
        found = []
        for scheme, source in self._sources(operation).items():
            secret = source.read() if isinstance(source, Secret) else await source.token()
            found.append(_credential(self._schemes[scheme], secret, source.variable))
        return found

    def discard_tokens(self, operation: Operation, refused: list[Credential]) -> bool:
        """Returns whether another attempt would carry a new token."""
        if self._tokens is None or self._tokens not in self._sources(operation).values():
            return False
        for credential in refused:
            self._tokens.discard(credential.secret)
        return True

    def _choose(self, operation: Operation) -> Sources | None:
        """Picks a security alternative. A scheme's own variable wins over the general secret."""
        options = [option for option in operation.security if self._is_supported(option)]
        specific: dict[str, Secret | TokenSource] = {
            name: self._general
            for name, scheme in self._schemes.items()
            if self._general and scheme.get(SHARED_SECRET_MARK)
        }
        for takes_token in (_is_oauth, _is_bearer):
            if self._tokens:
                specific |= {n: self._tokens for n, s in self._schemes.items() if takes_token(s)}
            specific |= self._by_scheme
            for option in options:
                if option.keys() <= specific.keys():
                    return {scheme: specific[scheme] for scheme in option}
        for option in options:
            if self._general and len(option.keys() - specific.keys()) == 1:
                return {scheme: specific.get(scheme, self._general) for scheme in option}
        return {} if not operation.security or not all(operation.security) else None

    def _is_supported(self, option: Mapping[str, object]) -> bool:
        schemes = [self._schemes.get(name, {}) for name in option]
        return bool(schemes) and all(
            _is_bearer(one) or _http_scheme(one) == "basic" or one.get("type") == "apiKey"
            for one in schemes
        )

    def _sources(self, operation: Operation) -> Sources:
        if (sources := self._chosen[operation.name]) is not None:
            return sources
        name, general = self._environment.name, self._environment.name(self._name, "secret")
        options = [option for option in operation.security if self._is_supported(option)]
        if not options:
            raise SkillcError(
                f"{operation.name} needs a kind of security that {general} cannot give: "
                "skillc supports bearer, basic, apiKey, oauth2 and openIdConnect schemes"
            )
        if all(len(option) > 1 for option in options):
            missing = min(([s for s in o if s not in self._by_scheme] for o in options), key=len)
            names = [name(self._name, scheme_words(scheme)[0], "secret") for scheme in missing]
            raise SkillcError(f"{operation.name} needs several secrets: set {' and '.join(names)}")
        message = f"{general} is not set, and the upstream's spec asks for a secret"
        if any(_is_oauth(self._schemes[scheme]) for option in options for scheme in option):
            message += f" or for {name(self._name, 'client_id')}, __CLIENT_SECRET and __TOKEN_URL"
        raise SkillcError(message)


def _http_scheme(scheme: Json) -> str:
    return str(scheme.get("scheme", "")).lower() if scheme.get("type") == "http" else ""


def _is_oauth(scheme: Json) -> bool:
    return scheme.get("type") in _OAUTH_TYPES


def _is_bearer(scheme: Json) -> bool:
    return _is_oauth(scheme) or _http_scheme(scheme) == "bearer"


def _credential(scheme: Json, secret: str, variable: str) -> Credential:
    if not secret.isprintable():
        raise SkillcError(f"{variable} holds control characters")
    if scheme.get(SHARED_SECRET_MARK):
        secret = secret.removeprefix("Bearer ")  # PostgREST's document asks for this prefix.
    if _http_scheme(scheme) == "basic":
        pair = secret if ":" in secret else f"{secret}:"
        token = base64.b64encode(pair.encode()).decode()
        return Credential("header", "Authorization", f"Basic {token}", secret)
    place = scheme["in"] if scheme["type"] == "apiKey" else "header"
    if place != "query" and (not secret.isascii() or (place == "cookie" and ";" in secret)):
        raise SkillcError(f"{variable} holds characters that a {place} cannot carry")
    if scheme["type"] == "apiKey":
        return Credential(place, scheme["name"], secret, secret)
    return Credential("header", "Authorization", f"Bearer {secret}", secret)


def scheme_words(scheme: str) -> tuple[str, str]:
    """How a variable may spell a scheme's name: `apiKey` as APIKEY or as API_KEY."""
    return re.sub(r"[^A-Za-z0-9]", "_", scheme), snake_case(scheme, "scheme")
