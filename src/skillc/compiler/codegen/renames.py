"""Recognises an operation that has a new operationId on the same method and path."""

from collections.abc import Collection, Mapping
from pathlib import Path

from skillc.core.contract.model import Contract, Operation
from skillc.core.contract.reader import load_contract
from skillc.core.wire.paths import PLACEHOLDER


def route(operation: Operation) -> str:
    return f"{operation.method} {PLACEHOLDER.sub('{}', operation.path)}"


def renamed_handlers(
    contract: Contract,
    missing: Collection[str],
    defined: Collection[str],
    recorded: Mapping[str, str],
    last_contract: Path,
) -> dict[str, str]:
    """Maps the name of each missing handler to the name under which the module still defines it.

    The first run finds the old name in the contract that it replaces, and later ones in `recorded`.
    """
    unused = set(defined) - contract.operations.keys()
    if not missing or not unused:
        return {}
    renamed = {}
    for old_names in (recorded, _names_by_route(last_contract)):
        for name in missing:
            if (old := old_names.get(route(contract.operations[name]))) in unused:
                renamed[name] = old
    return renamed


def _names_by_route(path: Path) -> dict[str, str]:
    try:
        operations = load_contract(path).operations.values()
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}  # The skill is new, or the file has a merge conflict.
    return {route(operation): operation.name for operation in operations}
