"""The base class of `ctx.llm`."""

from collections.abc import Mapping
from typing import Any

from skillc.core.jsonvalue import ABSENT
from skillc.core.wire.messages import File
from skillc.effects.upstream.client import BaseUpstream
from skillc.runtime.effects.port import Effects


class BaseLlm(BaseUpstream):
    _kind = "llm"

    def __init__(self, effects: Effects) -> None:
        super().__init__(effects, "llm")

    async def _ask(self, name: str, result: Any, params: Mapping[str, object]) -> Any:
        given = {key: _as_files(value) for key, value in params.items() if value is not ABSENT}
        return await self._call(name, result, body=given)


def _as_files(value: object) -> object:
    """Bytes can leave the sandbox only as a File."""
    if isinstance(value, list | tuple):
        return list(map(_as_files, value))
    return File(value) if isinstance(value, bytes) else value
