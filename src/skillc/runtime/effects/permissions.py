"""What one operation's `x-effects` allows at run time."""

from skillc.core.contract.effects import declared_effects, effects_of
from skillc.core.contract.model import Contract, Operation
from skillc.runtime.caller import Caller
from skillc.runtime.effects.callers import caller_values


class Permissions:
    def __init__(self, contract: Contract, operation: Operation) -> None:
        effects = effects_of(contract, operation)
        self.allowed = {key for effect in effects for key in (effect.key, *effect.also_allows)}
        self.writing_kinds = {effect.kind for effect in effects if effect.writes}
        self.titles = {effect.key: effect.title for effect in declared_effects(contract)}
        """The name in `x-effects` of each of the skill's effects, also of those not allowed."""
        self._from_caller = [effect.from_caller for effect in effects if effect.from_caller]

    def check_caller(self, caller: Caller | None) -> None:
        """Raises a Problem if a listed effect needs a claim that the caller lacks."""
        for wanted in self._from_caller:
            caller_values(wanted, caller)
