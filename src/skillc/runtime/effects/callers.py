"""What the database is told about the caller: `x-from` parameters, and row security's claims."""

from collections.abc import Mapping
from typing import Protocol

from skillc.core.contract.model import Query
from skillc.core.jsonvalue import Json, dumps
from skillc.core.schema.validator import validator_for
from skillc.core.wire.problems import Problem
from skillc.runtime.effects.environment import parse_text


class Principal(Protocol):
    """The caller, as far as effects need one."""

    @property
    def user_id(self) -> str: ...

    @property
    def claims(self) -> Mapping[str, Json]: ...


def claim_at(node: Json, path: str) -> Json:
    """Follows a path with dots. A name may hold dots too, as a URL does."""
    if not isinstance(node, Mapping):
        return None
    if path in node:
        return node[path]
    name = max((name for name in node if path.startswith(f"{name}.")), key=len, default=None)
    return None if name is None else claim_at(node[name], path[len(name) + 1 :])


def caller_values(query: Query, caller: Principal | None) -> dict[str, Json]:
    """The values of the query's `x-from` parameters. Raises a Problem if the caller lacks one."""
    known = {"user_id": caller.user_id or None, "claims": caller.claims} if caller else {}
    values = {}
    for name, source in query.sources.items():
        value, schema = claim_at(known, str(source)), query.params[name]
        if isinstance(value, str):  # A key's claims are all text, numbers included.
            value = parse_text(schema, value)
        if value is None:
            raise Problem("forbidden", f"This operation needs a caller with {source}.")
        # OpenID Connect's `email_verified` and `phone_number_verified`. Cognito sends them as text.
        if claim_at(known, f"{source}_verified") in (False, "false"):
            raise Problem("forbidden", f"The caller's {source} is not verified.")
        if not validator_for(schema, "request").accepts(value):
            raise Problem("forbidden", f"The caller's {source} does not fit this operation.")
        values[name] = value
    return values


def row_security_settings(role: str | None, caller: Principal | None) -> dict[str, str]:
    """PostgreSQL's settings for one statement, named as PostgREST and Supabase name them."""
    if role is None:
        return {}
    claims: dict[str, Json] = {"role": role}
    if caller and caller.user_id:
        claims |= {"sub": caller.user_id, **caller.claims}
    return {"role": role, "request.jwt.claims": dumps(claims)}
