"""What the generator and the run time must agree on about a skill's upstreams."""

import re

from skillc.core.contract.model import Api, Contract, Operation, Parameter
from skillc.core.contract.reader import follow
from skillc.core.jsonvalue import Json

IDEMPOTENCY_KEY = "Idempotency-Key"
SHARED_SECRET_MARK = "x-skillc-shares-secret"
"""Marks security schemes that all take the upstream's one `SECRET`, unless they have their own."""

_KEY_NAME = re.compile(r"idempotency[-_]?(key|token)$", re.IGNORECASE)


def idempotency_header(operation: Operation) -> Parameter | None:
    """Vendors also call it `X-Idempotency-Key` or `Idempotency-Token`."""
    found = [one for one in operation.parameters_in("headers") if _KEY_NAME.search(one.name)]
    return min(found, key=lambda one: one.name.lower() != IDEMPOTENCY_KEY.lower(), default=None)


def shares_models(contract: Contract, upstream: str) -> bool:
    return bool(contract.document["x-skill"]["upstreams"][upstream].get("share_models"))


def security_schemes(api: Api) -> dict[str, Json]:
    listed = api.document.get("components", {}).get("securitySchemes", {})
    return {name: follow(api.document, scheme, "")[0] for name, scheme in listed.items()}


def is_credential(api: Api, operation: Operation, place: str, name: str) -> bool:
    """Whether an API key goes into this parameter. Some specs declare it in both ways."""
    schemes = security_schemes(api)
    return any(
        scheme.get("type") == "apiKey"
        and scheme["in"] == place.removesuffix("s")
        and scheme["name"].lower() == name.lower()
        for option in operation.security
        for scheme in (schemes.get(key, {}) for key in option)
    )
