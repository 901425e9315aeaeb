"""The effects that a skill declares, and which of them each operation may use."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from skillc.core.contract.model import READING_METHODS, Contract, Operation

_SAFE_METHODS = (*READING_METHODS, "OPTIONS", "TRACE")


@dataclass(frozen=True)
class Effect:
    kind: str
    name: str
    """With `kind`, what `invoke` is given."""
    title: str
    """As `x-effects` lists it."""
    writes: bool
    is_destructive: bool
    """Whether it can do more than add rows."""


_by_name: WeakKeyDictionary[Contract, Mapping[str, Effect]] = WeakKeyDictionary()


def declared_effects(contract: Contract) -> list[Effect]:
    return list(dict.fromkeys(effects_by_name(contract).values()))


def effects_by_name(contract: Contract) -> Mapping[str, Effect]:
    """The names that `x-effects` accepts: each effect's title, and its name in handlers."""
    if contract not in _by_name:
        effects = [*_queries(contract), *_calls(contract)]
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


def _queries(contract: Contract) -> Iterator[Effect]:
    if contract.database is None:
        return
    from skillc.core.sql import is_plain_insert  # It loads SQLite's driver.

    for name, query in contract.database.queries.items():
        is_destructive = query.writes and not is_plain_insert(query.sql)
        yield Effect("query", name, name, query.writes, is_destructive)


def _calls(contract: Contract) -> Iterator[Effect]:
    for kind, apis in (("upstream", contract.upstreams), ("skill", contract.skills)):
        for owner, api in apis.items():
            for call in api.operations.values():
                destroys = bool(call.destructive) if kind == "skill" else call.writes
                title = f"{owner}.{listed_name(call)}"
                yield Effect(kind, f"{owner}.{call.name}", title, call.writes, destroys)
