"""The effects that a skill declares, and which of them each operation may use."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import NamedTuple
from weakref import WeakKeyDictionary

from skillc.core.contract.kinds import KINDS, kinds_in
from skillc.core.contract.model import READING_METHODS, Api, Contract, Operation
from skillc.core.jsonvalue import Json
from skillc.core.schema.model import Schema
from skillc.core.schema.views import Direction

_SAFE_METHODS = (*READING_METHODS, "OPTIONS", "TRACE")


EffectKey = tuple[str, str]
"""The kind and the name that `invoke` is given."""


class CallerValue(NamedTuple):
    source: str
    """`user_id`, or `claims.<name>`."""
    schema: Schema


@dataclass(frozen=True, eq=False)
class Effect(ABC):
    """One thing that a handler can do. Each kind's `declaration.effects(contract)` lists them."""

    kind: str
    name: str
    title: str
    """As `x-effects` lists it."""
    writes: bool
    is_destructive: bool
    """Whether it can do more than add rows."""
    api: Api
    """Holds the schemas of its values."""
    _: KW_ONLY
    from_caller: Mapping[str, CallerValue] = field(default_factory=dict)
    """The parameters that skillc fills from the caller."""
    sees_claims: bool = False
    """Whether it is given all of the caller's claims."""
    also_allows: tuple[EffectKey, ...] = ()
    """What an operation that lists this effect may invoke without listing it."""

    @property
    def key(self) -> EffectKey:
        return self.kind, self.name

    @property
    def is_external(self) -> bool:
        return KINDS[self.kind].is_external

    @property
    @abstractmethod
    def definition(self) -> object:
        """Equal in two versions if both do the same with the same arguments."""

    @abstractmethod
    def signature(self, describe: Callable[[Schema, Direction], Json]) -> object:
        """Equal in two versions if the same values go in and come out."""


@dataclass(frozen=True, eq=False)
class ApiCall(Effect):
    """An effect that takes `Arguments` and gives a `Reply`, as its operation describes them."""

    operation: Operation

    @property
    def definition(self) -> object:
        return self.writes, self.operation.method, self.operation.path

    def signature(self, describe: Callable[[Schema, Direction], Json]) -> object:
        operation = self.operation
        return (
            [(one.location, one.name, one.required) for one in operation.parameters],
            [response.status for response in operation.responses],
            [describe(one.schema, "request") for one in operation.schema_owners("request")],
            [describe(one.schema, "response") for one in operation.schema_owners("response")],
        )


_by_name: WeakKeyDictionary[Contract, Mapping[str, Effect]] = WeakKeyDictionary()


def declared_effects(contract: Contract) -> list[Effect]:
    return list(dict.fromkeys(effects_by_name(contract).values()))


def effects_by_name(contract: Contract) -> Mapping[str, Effect]:
    """The names that `x-effects` accepts: each effect's title, and its name in handlers."""
    if contract not in _by_name:
        effects: list[Effect] = []
        for kind in kinds_in(contract.document).values():
            effects += kind.load("declaration", "effects")(contract)
        aliases = {effect.name: effect for effect in effects}
        _by_name[contract] = aliases | {effect.title: effect for effect in effects}
    return _by_name[contract]


def effects_of(contract: Contract, operation: Operation) -> list[Effect]:
    """What the operation may use: the effects that it lists, or all if it has no `x-effects`."""
    if operation.effects is None:
        return declared_effects(contract)
    known = effects_by_name(contract)
    return list(dict.fromkeys(known[name] for name in operation.effects if name in known))


def writes_and_destroys(contract: Contract, operation: Operation) -> tuple[bool, bool]:
    """Whether the operation can change anything, and whether it can do more than add."""
    effects = effects_of(contract, operation)
    if any(effect.writes for effect in effects):
        writes, destroys = True, any(effect.is_destructive for effect in effects)
    elif effects or operation.effects is not None:
        writes = destroys = operation.declares_writes
    else:
        # The spec says nothing about effects, so the handler may well use its own libraries.
        writes = operation.method not in _SAFE_METHODS or operation.declares_writes
        destroys = writes and operation.method != "POST"
    return writes, destroys if operation.destructive is None else operation.destructive


def listed_name(operation: Operation) -> str:
    """How a spec names an operation of an upstream or of another skill."""
    return operation.operation_id or f"{operation.method} {operation.path}"
