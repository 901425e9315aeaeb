"""Carries a tool call's arguments past the MCP SDK as the text that was sent.

The SDK would round numbers to floats, and accept NaN and repeated keys. A call over MCP must be
judged as the same call over HTTP is.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from skillc.contract.model import Limits
from skillc.jsonvalue import Json, MalformedJsonError, loads
from skillc.wire.problems import Problem

PARAMETER_BYTES = 64 * 1024
"""For a call's parameters together, much as an HTTP server limits a request's head."""

_KEY = "skillc/message"
_ENVELOPE_DEPTH = 3  # The message, its params, and the arguments around `body`.


class UnknownTool(Exception):
    """There is no such tool, or none that this caller may know of."""


@dataclass(frozen=True)
class Sent:
    message: str

    @classmethod
    def unwrap(cls, arguments: Mapping[str, Json] | None) -> "Sent":
        message = (arguments or {}).get(_KEY)
        return cls(message if isinstance(message, str) else "")

    def arguments(self, limits: Limits) -> dict[str, Json]:
        """Raises MalformedJson."""
        depth = limits.depth + _ENVELOPE_DEPTH
        match loads(self.message, depth=depth, digits=limits.number_digits):
            case {"params": {"arguments": dict(values)}}:
                return values
            case {"params": dict(params)} if params.get("arguments") is None:
                return {}
        raise MalformedJsonError("they must be an object")


def malformed(error: MalformedJsonError) -> Problem:
    return Problem("malformed_request", f"The arguments cannot be read: {error}.")


def max_message_bytes(limits: Iterable[Limits]) -> int:
    """Escapes and base64 make a message up to three times as long as the body that it holds."""
    return 3 * max((each.body_bytes for each in limits), default=0) + 2 * PARAMETER_BYTES


def wrap(data: bytes) -> bytes | None:
    """The message for the SDK to read, or None if it is not JSON at all."""
    try:
        text = data.decode()
        message = json.loads(text)
    except (ValueError, RecursionError):
        return None
    match message:
        case {"method": "tools/call", "params": dict(params)}:
            params["arguments"] = {_KEY: text}
            return json.dumps(message).encode()
    return data
