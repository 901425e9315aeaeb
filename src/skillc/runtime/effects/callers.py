"""Reads a caller's claims, and fills the parameters that have an `x-from`."""

from collections.abc import Mapping

from skillc.core.contract.effects import CallerValue
from skillc.core.jsonvalue import Json
from skillc.core.schema.validator import validator_for
from skillc.core.wire.problems import Problem
from skillc.runtime.caller import Caller
from skillc.runtime.effects.environment import parse_text


def claim_at(node: Json, path: str) -> Json:
    """Follows a path with dots. A name may hold dots too, as a URL does."""
    if not isinstance(node, Mapping):
        return None
    if path in node:
        return node[path]
    name = max((name for name in node if path.startswith(f"{name}.")), key=len, default=None)
    return None if name is None else claim_at(node[name], path[len(name) + 1 :])


def caller_values(wanted: Mapping[str, CallerValue], caller: Caller | None) -> dict[str, Json]:
    """The values of these `x-from` parameters. Raises a Problem if the caller lacks one."""
    known = {"user_id": caller.user_id or None, "claims": caller.claims} if caller else {}
    values = {}
    for name, (source, schema) in wanted.items():
        value = claim_at(known, source)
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
