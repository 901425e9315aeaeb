"""What changed between two versions of a contract, and whom it breaks.

A request must accept all that it did, and a response may hold only what it could before. A change
to a schema is safe only where that is proven.
"""

from skillc.compiler.diff.change import Change, Impact, Witness, merged
from skillc.compiler.diff.rules import RULES
from skillc.core.contract.model import Contract

__all__ = ["RULES", "Change", "Impact", "Witness", "compare"]


def compare(old: Contract | None, new: Contract) -> list[Change]:
    """The changes, most severe first. Without `old`, they list what `new` may touch or log."""
    from skillc.compiler.diff.callbacks import callback_changes
    from skillc.compiler.diff.datamap import personal_data_changes
    from skillc.compiler.diff.effects import effect_changes
    from skillc.compiler.diff.operations import operation_changes
    from skillc.compiler.diff.permissions import permission_changes

    for_callers = [*operation_changes(old, new), *callback_changes(old, new)] if old else []
    return merged(
        [
            *for_callers,
            *effect_changes(old, new),
            *permission_changes(old, new),
            *personal_data_changes(old, new),
        ]
    )
