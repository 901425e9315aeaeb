"""Keeps the tasks of one call out of each other's transactions."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field

from skillc.effects.port import EffectError, EffectRefused, Effects
from skillc.jsonvalue import Json


@dataclass(eq=False)
class _Scope:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    is_open: bool = True


_entered: ContextVar[tuple[tuple["TransactionLock", _Scope], ...]] = ContextVar(
    "entered", default=()
)


class TransactionLock:
    """A task belongs to the transaction in which it was started. Others wait for its end."""

    def __init__(self, effects: Effects) -> None:
        self._effects = effects
        self._outside = _Scope()

    async def query(self, name: str, params: dict[str, Json]) -> Json:
        async with self._turn():
            return await self._effects.query(name, params)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        async with self._turn():
            await self._effects.begin()
            scope = _Scope()
            token = _entered.set((*_entered.get(), (self, scope)))
            try:
                yield
                # Tasks that were started inside and are in line finish their turn first.
                async with scope.lock:
                    scope.is_open = False
            except BaseException:
                await self._abandon(scope)
                raise
            finally:
                _entered.reset(token)
            await self._effects.commit()

    async def _abandon(self, scope: _Scope) -> None:
        try:
            async with scope.lock:
                scope.is_open = False
        finally:
            scope.is_open = False
            # The exception on its way out says more than a failed rollback would.
            with suppress(EffectError):
                await self._effects.rollback()

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        scopes = [scope for owner, scope in _entered.get() if owner is self]
        scope = scopes[-1] if scopes else self._outside
        async with scope.lock:
            if not scope.is_open:
                raise EffectRefused("this task's transaction has already ended")
            yield
