"""Tracks which transaction each task of a handler belongs to."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field

from skillc.core.jsonvalue import Json
from skillc.runtime.effects.port import EffectError, EffectRefused, Effects


@dataclass(eq=False)
class _Block:
    """One `async with ctx.db.transaction()` block, or the code outside all of them."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    is_open: bool = True

    async def __aenter__(self) -> None:
        await self.lock.acquire()
        if not self.is_open:
            self.lock.release()
            raise EffectRefused("this task's transaction has already ended")

    async def __aexit__(self, *_: object) -> None:
        self.lock.release()


_entered: ContextVar[tuple[tuple["TransactionLock", _Block], ...]] = ContextVar(
    "entered", default=()
)


def is_in_transaction() -> bool:
    """Whether the current task is inside an `async with ctx.db.transaction()` block."""
    return any(block.is_open for _, block in _entered.get())


class TransactionLock:
    """Keeps the tasks of one call out of each other's transactions.

    A task belongs to the transaction in which it was started. Other tasks wait until that ends.
    """

    def __init__(self, effects: Effects) -> None:
        self._effects = effects
        self._outside = _Block()

    async def query(self, name: str, params: dict[str, Json]) -> Json:
        async with self._current_block():
            return await self._effects.invoke("query", name, params)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        async with self._current_block():
            await self._effects.invoke("transaction", "begin")
            block = _Block()
            token = _entered.set((*_entered.get(), (self, block)))
            try:
                yield
                # Tasks that were started in the block and are already waiting go first.
                async with block.lock:
                    block.is_open = False
            except BaseException:
                await self._roll_back(block)
                raise
            finally:
                _entered.reset(token)
            await self._effects.invoke("transaction", "commit")

    async def _roll_back(self, block: _Block) -> None:
        try:
            async with block.lock:
                block.is_open = False
        finally:
            block.is_open = False
            # A failed rollback must not hide the exception that caused it.
            with suppress(EffectError):
                await self._effects.invoke("transaction", "rollback")

    def _current_block(self) -> _Block:
        blocks = [block for owner, block in _entered.get() if owner is self]
        return blocks[-1] if blocks else self._outside
