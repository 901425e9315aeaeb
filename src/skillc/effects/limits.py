"""How long and how often a handler may use the world."""

from skillc.contract.model import Contract
from skillc.jsonvalue import lookup, steps_of

MOST_ACTIONS = 10_000
_LEAST_SECONDS = 5.0


def seconds_for(contract: Contract, declaration: str) -> float:
    """The `timeout` of the query or upstream at this pointer.

    The default leaves the slowest operation half of its time to deal with a failure.
    """
    longest = max((each.timeout for each in contract.operations.values()), default=0)
    declared = lookup(contract.document, steps_of(declaration))
    return float(declared.get("timeout", max(_LEAST_SECONDS, longest / 2)))
