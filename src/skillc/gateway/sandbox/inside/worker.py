"""A worker: runs the calls that the gateway sends, one at a time."""

import asyncio
import os
import socket
import sys
import threading
from typing import NoReturn

import uvloop

from skillc.gateway.sandbox import failures, frames
from skillc.gateway.sandbox.inside.effects import _RemoteEffects
from skillc.gateway.sandbox.inside.tripwire import Tripwire
from skillc.jsonvalue import Json
from skillc.runtime.binding import Skill
from skillc.runtime.calls import Call, as_problem
from skillc.schema.issues import ValidationIssue
from skillc.wire.messages import Arguments
from skillc.wire.problems import Problem

_OUT_OF_MEMORY = frames.encode(["violation", {"rule": "memory"}])


def main(channel: socket.socket, skill: Skill, handlers: object, tripwire: Tripwire) -> None:
    tripwire.descriptor = channel.fileno()
    channel.sendall(frames.encode(["started", os.getpid()]))
    loop = uvloop.new_event_loop()
    asyncio.set_event_loop(loop)
    worker = _Worker(skill, handlers, channel.fileno())
    loop.run_until_complete(loop.create_unix_connection(lambda: worker, sock=channel))
    loop.run_forever()


class _Worker(frames.Channel):
    def __init__(self, skill: Skill, handlers: object, descriptor: int) -> None:
        super().__init__(sys.maxsize)
        self._descriptor = descriptor
        self._skill = skill
        self._handlers = handlers
        self._effects: _RemoteEffects
        self._running: asyncio.Task[None]

    def received(self, message: list[Json], blob: bytes) -> None:
        match message:
            case ["call", name, [call_id, user_id, read_only, settings], packed]:
                self._effects = _RemoteEffects(self.send)
                call = Call(call_id, user_id, read_only, settings, self._effects)
                arguments = frames.unpack_arguments(packed, blob)
                self._running = asyncio.create_task(self._serve(name, call, arguments))
            case ["result", ticket, result]:
                self._effects.set_result(ticket, result, blob)
            case ["error", ticket, error]:
                self._effects.set_error(ticket, error, blob)

    def refused(self, error: frames.BadFrame) -> NoReturn:
        os._exit(1)

    def connection_lost(self, error: Exception | None) -> NoReturn:
        os._exit(0)

    async def _serve(self, name: str, call: Call, arguments: Arguments) -> None:
        try:
            self.send(await self._answer(name, call, arguments))
            self._effects.close()
        except MemoryError:
            os.write(self._descriptor, _OUT_OF_MEMORY)
        except BaseException:  # noqa: BLE001 - a crash is better than a call left waiting
            os._exit(1)

    async def _answer(self, name: str, call: Call, arguments: Arguments) -> bytes:
        operation = self._skill.contract.operations[name]
        try:
            reply = await self._skill.invoke(self._handlers, operation, call, arguments)
            packed, blob = frames.pack_reply(reply)
            try:
                return frames.encode(["reply", packed, _has_leftovers()], blob)
            except ValueError:
                issue = ValidationIssue(("body",), "json", "is not JSON: a value cannot be encoded")
                raise Problem("invalid_response", issues=[issue]) from None
        except BaseException as error:  # noqa: BLE001 - the gateway logs it
            problem = error if isinstance(error, Problem) else as_problem(error)
            if isinstance(problem.__cause__, MemoryError):
                raise problem.__cause__ from None
            return frames.encode(["failed", failures.pack_failure(problem), _has_leftovers()])


def _has_leftovers() -> bool:
    """Work that outlives its call would run inside somebody else's."""
    return threading.active_count() > 1 or len(asyncio.all_tasks()) > 1
