"""Each allowed operation of an upstream as an effect."""

from collections.abc import Iterator

from skillc.core.contract.effects import ApiCall, Effect, listed_name
from skillc.core.contract.model import Contract
from skillc.core.jsonvalue import pointer


def effects(contract: Contract) -> Iterator[Effect]:
    for owner, api in contract.upstreams.items():
        for call in api.operations.values():
            name, title = f"{owner}.{call.name}", f"{owner}.{listed_name(call)}"
            yield ApiCall("upstream", name, title, call.writes, call.writes, api, call)


def document_pointer(upstream: str) -> str:
    """Where the contract holds its copy of the upstream's spec."""
    return pointer("x-skill", "upstreams", upstream, "document")
