"""The effects that a skill declares, and which of them each operation may use."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from skillc.contract.model import Contract, Operation
from skillc.sql import is_plain_insert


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
        effects = [*_queries(contract), *_upstream_calls(contract)]
        aliases = {effect.name: effect for effect in effects}
        _by_name[contract] = aliases | {effect.title: effect for effect in effects}
    return _by_name[contract]


def effects_of(contract: Contract, operation: Operation) -> list[Effect]:
    """What the operation may use: the effects that it lists, or all if it has no `x-effects`."""
    if operation.effects is None:
        return declared_effects(contract)
    known = effects_by_name(contract)
    return list(dict.fromkeys(known[name] for name in operation.effects if name in known))


def _queries(contract: Contract) -> Iterator[Effect]:
    for name, query in contract.database.queries.items() if contract.database else ():
        is_destructive = query.writes and not is_plain_insert(query.sql)
        yield Effect("query", name, name, query.writes, is_destructive)


def _upstream_calls(contract: Contract) -> Iterator[Effect]:
    for upstream, api in contract.upstreams.items():
        for call in api.operations.values():
            title = call.operation_id or f"{call.method} {call.path}"
            name = f"{upstream}.{call.name}"
            yield Effect("upstream", name, f"{upstream}.{title}", call.writes, call.writes)
