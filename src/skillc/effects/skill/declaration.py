"""Each allowed operation of another skill as an effect."""

from collections.abc import Iterator

from skillc.core.contract.effects import ApiCall, Effect, listed_name
from skillc.core.contract.model import Contract


def effects(contract: Contract) -> Iterator[Effect]:
    for owner, api in contract.skills.items():
        for call in api.operations.values():
            name, title = f"{owner}.{call.name}", f"{owner}.{listed_name(call)}"
            destroys = bool(call.destructive)
            yield ApiCall("skill", name, title, call.writes, destroys, api, call, sees_claims=True)
