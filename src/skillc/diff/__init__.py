"""What changed between two versions of a contract, and whom it breaks.

A request must accept all that it did, and a response may hold only what it could before. A change
to a schema is safe only where that is proven.
"""

from skillc.contract.model import Contract
from skillc.diff.change import Change, Impact, Witness, merged
from skillc.diff.rules import RULES

__all__ = ["RULES", "Change", "Impact", "Witness", "compare"]


def compare(old: Contract | None, new: Contract) -> list[Change]:
    """The most severe first. Without `old`, what a first version may touch or log."""
    from skillc.diff.callbacks import callback_changes
    from skillc.diff.datamap import personal_data_changes
    from skillc.diff.effects import effect_changes
    from skillc.diff.exposure import exposure_changes
    from skillc.diff.operations import operation_changes
    from skillc.diff.permissions import permission_changes

    for_callers = [*operation_changes(old, new), *callback_changes(old, new)] if old else []
    return merged(
        [
            *for_callers,
            *permission_changes(old, new),
            *effect_changes(old, new),
            *exposure_changes(old, new),
            *personal_data_changes(old, new),
        ]
    )
