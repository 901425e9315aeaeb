"""What the generator and the run time must agree on about a skill's upstreams."""

import re

from skillc.contract.model import Contract, Operation, Parameter

IDEMPOTENCY_KEY = "Idempotency-Key"

_KEY_NAME = re.compile(r"idempotency[-_]?(key|token)$", re.IGNORECASE)


def idempotency_header(operation: Operation) -> Parameter | None:
    """Vendors also call it `X-Idempotency-Key` or `Idempotency-Token`."""
    found = [one for one in operation.parameters_in("headers") if _KEY_NAME.search(one.name)]
    return min(found, key=lambda one: one.name.lower() != IDEMPOTENCY_KEY.lower(), default=None)


def shares_models(contract: Contract, upstream: str) -> bool:
    return bool(contract.document["x-skill"]["upstreams"][upstream].get("share_models"))
