"""How long and how often a handler may use the world."""

from skillc.contract.model import Contract
from skillc.jsonvalue import lookup, split_pointer

MAX_ACTIONS = 10_000
_MIN_TIMEOUT = 5.0


def seconds_for(contract: Contract, declaration: str) -> float:
    """The `timeout` of the query or upstream at this pointer.

    The default leaves the slowest operation half of its time to deal with a failure.
    """
    longest = max((each.timeout for each in contract.operations.values()), default=0)
    declared = lookup(contract.document, split_pointer(declaration))
    return float(declared.get("timeout", max(_MIN_TIMEOUT, longest / 2)))
