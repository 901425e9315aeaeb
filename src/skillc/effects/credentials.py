"""An upstream's secret, placed as its security scheme says."""

import base64
from dataclasses import dataclass, field, replace
from urllib.parse import quote, unquote_plus

from skillc.contract.model import Api, Operation
from skillc.contract.reader import follow
from skillc.errors import SkillcError
from skillc.jsonvalue import Json
from skillc.wire.client import EncodedRequest


@dataclass(frozen=True)
class Credential:
    place: str
    """header, query or cookie."""
    name: str
    value: str = field(repr=False)

    def added_to(self, request: EncodedRequest) -> EncodedRequest:
        """In place of a parameter of the same name."""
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
        kept = (each for each in given if unquote_plus(each.partition("=")[0]) != self.name)
        return separator.join([*kept, pair])


def credential_for(
    api: Api, operation: Operation, secret: str | None, variable: str
) -> Credential | None:
    """By the first alternative in `security` that one secret can satisfy."""
    is_optional = not operation.security or not all(operation.security)
    schemes = api.document.get("components", {}).get("securitySchemes", {})
    named = (name for each in operation.security if len(each) == 1 for name in each)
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
