"""A handler's way out of the sandbox: each effect is a question to the gateway."""

import asyncio
from collections.abc import Callable
from itertools import count

from skillc.effects.port import EffectRefused
from skillc.gateway.sandbox import failures, frames
from skillc.jsonvalue import Json
from skillc.wire.messages import Arguments, Reply

_tickets = count()


class RemoteEffects:
    """Implements `Effects` for one call."""

    def __init__(self, send: Callable[[bytes], None]) -> None:
        self._send = send
        self._answers: dict[int, asyncio.Future[tuple[Json, bytes]]] = {}
        self._slots: asyncio.Semaphore | None = None
        self._closed = False

    async def query(self, name: str, params: dict[str, Json]) -> Json:
        return (await self._ask(["query", name, params]))[0]

    async def begin(self) -> None:
        await self._ask(["begin"])

    async def commit(self) -> None:
        await self._ask(["commit"])

    async def rollback(self) -> None:
        await self._ask(["rollback"])

    async def upstream(self, upstream: str, operation: str, arguments: Arguments) -> Reply:
        packed, blob = frames.pack_arguments(arguments)
        return frames.unpack_reply(
            *await self._ask(["upstream", upstream, operation, packed], blob)
        )

    def answered(self, ticket: int, result: Json, blob: bytes) -> None:
        if (answer := self._answers.get(ticket)) and not answer.done():
            answer.set_result((result, blob))

    def failed(self, ticket: int, error: Json, blob: bytes) -> None:
        if (answer := self._answers.get(ticket)) and not answer.done():
            answer.set_exception(failures.unpack_effect_error(error, blob))

    def close(self) -> None:
        self._closed = True

    async def _ask(self, question: list[Json], blob: bytes = b"") -> tuple[Json, bytes]:
        self._slots = self._slots or asyncio.Semaphore(frames.EFFECTS_IN_FLIGHT)
        async with self._slots:
            if self._closed:
                raise EffectRefused("the call has ended")
            ticket = next(_tickets)
            try:
                self._send(frames.encode(["effect", ticket, question], blob))
            except (TypeError, ValueError, RecursionError):
                raise EffectRefused("a value is not JSON") from None
            self._answers[ticket] = asyncio.get_running_loop().create_future()
            try:
                return await self._answers[ticket]
            except asyncio.CancelledError:
                self._send(frames.encode(["cancel", ticket]))
                raise
            finally:
                del self._answers[ticket]
