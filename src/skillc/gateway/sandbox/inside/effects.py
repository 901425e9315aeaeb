"""Effects."""

import asyncio
from collections.abc import Callable
from itertools import count

from skillc.effects.port import EffectRefused, Payload
from skillc.gateway.sandbox import failures, frames
from skillc.jsonvalue import Json

_effect_ids = count()


class _RemoteEffects:
    """Implements `Effects` for one call, by sending each effect to the gateway."""

    def __init__(self, send: Callable[[bytes], None]) -> None:
        self._send = send
        self._pending: dict[int, asyncio.Future[Payload]] = {}
        self._slots: asyncio.Semaphore | None = None
        self._is_closed = False

    async def invoke(self, kind: str, name: str, arguments: Payload = None) -> Payload:
        self._slots = self._slots or asyncio.Semaphore(frames.EFFECTS_IN_FLIGHT)
        async with self._slots:
            if self._is_closed:
                raise EffectRefused("the call has ended")
            effect_id = next(_effect_ids)
            packed, blob = frames.pack_payload(arguments)
            try:
                self._send(frames.encode(["effect", effect_id, kind, name, packed], blob))
            except (TypeError, ValueError, RecursionError):
                raise EffectRefused("a value is not JSON") from None
            self._pending[effect_id] = asyncio.get_running_loop().create_future()
            try:
                return await self._pending[effect_id]
            except asyncio.CancelledError:
                self._send(frames.encode(["cancel", effect_id]))
                raise
            finally:
                del self._pending[effect_id]

    def set_result(self, effect_id: int, packed: Json, blob: bytes) -> None:
        if (pending := self._pending.get(effect_id)) and not pending.done():
            pending.set_result(frames.unpack_payload(packed, blob))

    def set_error(self, effect_id: int, packed: Json, blob: bytes) -> None:
        if (pending := self._pending.get(effect_id)) and not pending.done():
            pending.set_exception(failures.unpack_effect_error(packed, blob))

    def close(self) -> None:
        self._is_closed = True
