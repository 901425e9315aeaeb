"""What one operation's `x-effects` allows at run time."""

from skillc.core.contract.effects import declared_effects, effects_of
from skillc.core.contract.model import Contract, Operation
from skillc.runtime.effects.callers import Principal, caller_values

_TRANSACTION_STEPS = ("begin", "commit", "rollback")


class Permissions:
    def __init__(self, contract: Contract, operation: Operation) -> None:
        effects = effects_of(contract, operation)
        declared = contract.database.queries if contract.database else {}
        queries = [declared[effect.name] for effect in effects if effect.kind == "query"]
        self.writes_rows = any(query.writes for query in queries)
        self.allowed = {(effect.kind, effect.name) for effect in effects}
        if queries:
            self.allowed.update(("transaction", step) for step in _TRANSACTION_STEPS)
        self.titles = {(e.kind, e.name): e.title for e in declared_effects(contract)}
        """Of every effect of the skill, by kind and name."""
        self._filled_queries = [query for query in queries if query.sources]

    def check_caller(self, caller: Principal | None) -> None:
        """Raises a Problem if a listed query needs a claim that the caller lacks."""
        for query in self._filled_queries:
            caller_values(query, caller)
