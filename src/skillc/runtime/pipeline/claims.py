"""Sorts a caller's claims by what they mean for an idempotency key."""

import re
from collections.abc import Iterator, Mapping

from skillc.core.contract.effects import effects_of
from skillc.core.contract.model import Contract, Operation
from skillc.core.jsonvalue import Json, dumps
from skillc.runtime.effects.callers import claim_at

# These differ between the tokens of one user, and say nothing about what the user may do.
_REFRESH_CLAIMS = frozenset(
    {"exp", "iat", "nbf", "jti", "auth_time", "nonce", "sid", "at_hash", "c_hash", "updated_at"}
    | {"session_id", "session_state", "user_metadata"}  # Supabase and Keycloak
    | {"aio", "rh", "uti", "xms_ftd"}  # Entra ID
    | {"event_id", "origin_jti"}  # Cognito
)
# A refresh can change these too, but they may decide what the user sees.
_PERSONAL_CLAIMS = frozenset(
    {"name", "given_name", "family_name", "nickname", "preferred_username", "upn", "picture"}
    | {"email", "email_verified", "phone", "phone_number", "locale", "zoneinfo"}
    | {"aal", "acr", "role", "user_role"}
)
# The usual names, also after a namespace as in `custom:tenant_id` or `https://example.com/org`.
_TENANT_CLAIM = re.compile(
    r"(.*[:/])?(tid|(tenant|org|organi[sz]ation|workspace|company)(_?id)?)", re.IGNORECASE
)


class CallClaims:
    def __init__(
        self, contract: Contract, operation: Operation, claims: Mapping[str, Json]
    ) -> None:
        self.lasting = _lasting(claims)
        """The claims, without those that change with every new token."""
        effects = effects_of(contract, operation)
        sources = {one.source for effect in effects for one in effect.from_caller.values()}
        self._filled = {source.removeprefix("claims.") for source in sources - {"user_id"}}
        self.deciding = sorted({*self._filled, *_usual_tenant_paths(self.lasting)})
        """The paths of the claims that must match for a stored answer to be returned."""
        self.tenant = [path for path in self.deciding if self._is_tenant(path)]
        """The deciding claims that name a tenant. Another value there makes a new call."""
        self.may_decide = bool(self.deciding) or any(one.sees_claims for one in effects)
        """Whether it is known before the call that its answer can depend on a claim."""

    def can_lack(self, path: str) -> bool:
        """Whether the claim is missing, and the operation would run without it."""
        return claim_at(self.lasting, path) is None and path not in self._filled

    def _is_tenant(self, path: str) -> bool:
        """Lists and objects name no tenant. They hold roles or memberships, which can change."""
        is_single = not isinstance(claim_at(self.lasting, path), list | dict)
        return is_single and path.removeprefix("app_metadata.") not in _PERSONAL_CLAIMS


def _usual_tenant_paths(claims: Mapping[str, Json]) -> Iterator[str]:
    for prefix, group in (("", claims), ("app_metadata.", claims.get("app_metadata"))):
        for name, value in group.items() if isinstance(group, dict) else ():
            if value and isinstance(value, str | int) and _TENANT_CLAIM.fullmatch(name):
                yield prefix + name


def _lasting(given: Mapping[str, Json]) -> dict[str, Json]:
    claims = {name: value for name, value in given.items() if name not in _REFRESH_CLAIMS}
    if isinstance(methods := claims.get("amr"), list):  # Supabase adds the time of each sign-in.
        claims["amr"] = [one.get("method") if isinstance(one, dict) else one for one in methods]
    for name in ("scope", "scp"):
        if isinstance(claims.get(name), str):
            claims[name] = claims[name].split()
    return {name: _unordered(value) for name, value in claims.items()}


def _unordered(value: Json) -> Json:
    """Issuers list roles and scopes in no fixed order."""
    if isinstance(value, dict):
        return {name: _unordered(member) for name, member in value.items()}
    return sorted(map(_unordered, value), key=dumps) if isinstance(value, list) else value
