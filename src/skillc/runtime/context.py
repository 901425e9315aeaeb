"""The base classes of a handler's `ctx`, and of the typed doors on it."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

from skillc.contract.model import LOCATIONS
from skillc.effects.port import EffectRefused, Effects, UpstreamContractViolation, UpstreamRefused
from skillc.effects.turns import TransactionLock
from skillc.jsonvalue import ABSENT, Json
from skillc.runtime.calls import new_call_id
from skillc.runtime.models import Fields
from skillc.runtime.plain import to_plain
from skillc.runtime.scalars import InvalidValue
from skillc.runtime.typed import read_as
from skillc.wire.messages import Arguments

_Row = TypeVar("_Row", bound=Fields)

OMITTED: Any = ABSENT
"""The default of an argument that may be left out."""


class BaseContext:
    def __init__(
        self,
        *,
        user_id: str,
        call_id: str | None = None,
        read_only: bool = False,
        settings: Mapping[str, Json] | None = None,
        effects: Effects | None = None,
    ) -> None:
        self.user_id = user_id
        self.call_id = call_id or new_call_id()
        self.read_only = read_only
        self._settings = dict(settings or {})
        self._given_effects = effects

    @property
    def _effects(self) -> Effects:
        if self._given_effects is None:
            raise EffectRefused("this Context was made without `effects`")
        return self._given_effects


class BaseDatabase:
    def __init__(self, effects: Effects) -> None:
        self._turns = TransactionLock(effects)

    def transaction(self) -> AbstractAsyncContextManager[None]:
        """Commits when the block ends, and rolls back when it raises."""
        return self._turns.transaction()

    async def _count(self, name: str, params: Mapping[str, object]) -> int:
        return int(await self._query(name, params))

    async def _one(self, name: str, row: type[_Row], params: Mapping[str, object]) -> _Row | None:
        found: _Row | None = read_as(row, await self._query(name, params))
        return found

    async def _many(self, name: str, row: type[_Row], params: Mapping[str, object]) -> list[_Row]:
        return [read_as(row, values) for values in await self._query(name, params)]

    async def _query(self, name: str, params: Mapping[str, object]) -> Json:
        given = {key: to_plain(value) for key, value in params.items() if value is not ABSENT}
        return await self._turns.query(name, given)


class BaseUpstream:
    def __init__(self, effects: Effects, name: str) -> None:
        self._effects = effects
        self._name = name

    async def _call(
        self,
        operation: str,
        result: Any,
        body: object = ABSENT,
        media_type: str | None = None,
        **parameters: object,
    ) -> Any:
        is_raw = body is ABSENT or isinstance(body, bytes)
        arguments = Arguments(body if is_raw else to_plain(body), media_type=media_type)
        for place in LOCATIONS:
            arguments.at(place).update(to_plain(parameters.get(place) or {}))
        reply = await self._effects.upstream(self._name, operation, arguments)
        title = f"{self._name}.{operation}"
        if not 200 <= reply.status < 300:
            raise UpstreamRefused(f"{title} answered {reply.status}", reply.status, reply.body)
        try:
            return read_as(result, reply.body)
        except InvalidValue:
            message = f"{title} answered with a value that its rich type cannot hold"
            raise UpstreamContractViolation(message, reply.status) from None
