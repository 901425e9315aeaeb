"""What changed between two versions of a contract, and whom it breaks.

A request must accept all that it did, and a response may hold only what it could before. A change
to a schema is safe only where that is proven.
"""

from skillc.contract.model import Contract
from skillc.rules.changes.catalogue import RULES
from skillc.rules.changes.change import Change, Impact, Witness, merged

__all__ = ["RULES", "Change", "Impact", "Witness", "compare"]


def compare(old: Contract | None, new: Contract) -> list[Change]:
    """The gravest first. Without `old`, what a first version may touch or log."""
    from skillc.rules.changes.exposure import exposure_changes
    from skillc.rules.changes.operations import operation_changes
    from skillc.rules.changes.reach import reach_changes

    for_callers = operation_changes(old, new) if old else ()
    return merged([*for_callers, *reach_changes(old, new), *exposure_changes(old, new)])
