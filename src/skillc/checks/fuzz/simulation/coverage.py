"""Counts what a fuzz run reached, so that the report can say what it did not."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from skillc.checks.fuzz.results import Tried
from skillc.core.contract.effects import declared_effects, effects_of
from skillc.core.contract.model import Contract, Operation

CHECKS = (
    "invariant",
    "other_user",
    "refused_but_written",
    "partial_write",
    "sent_twice",
    "race",
    "read_back",
    "paging",
)


class Coverage:
    def __init__(self, contract: Contract) -> None:
        self._contract = contract
        self._statuses: dict[Operation, set[int]] = defaultdict(set)
        self._effects: dict[Operation, set[str]] = defaultdict(set)
        self._checks: dict[Operation, set[str]] = defaultdict(set)
        self._simulated = Counter[Operation]()
        self.sees_effects = False

    def note_answer(self, operation: Operation, status: int, effects: Iterable[str]) -> None:
        self._statuses[operation].add(status)
        self._effects[operation].update(effects)

    def note_simulated_call(self, operation: Operation) -> None:
        self._simulated[operation] += 1

    def note_check(self, operation: Operation, check: str) -> None:
        """The check had something to judge."""
        self._checks[operation].add(check)

    def unused_effects(self) -> list[str]:
        used = set[str]().union(*self._effects.values())
        return [one.title for one in declared_effects(self._contract) if one.name not in used]

    def of(self, operation: Operation) -> Tried:
        statuses, checks = self._statuses[operation], self._checks[operation]
        reached = set(map(operation.response_for, statuses))
        is_listed = self.sees_effects and operation.effects is not None
        effects = effects_of(self._contract, operation) if is_listed else []
        return Tried(
            succeeded=any(status < 400 for status in statuses),
            simulated_calls=self._simulated[operation],
            answers_not_reached=[one.status for one in operation.responses if one not in reached],
            effects_not_reached=[
                e.title for e in effects if e.name not in self._effects[operation]
            ],
            checks_applied=[check for check in CHECKS if check in checks],
            checks_not_applied=[check for check in CHECKS if check not in checks],
        )
