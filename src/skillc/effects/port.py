"""The interface between a handler's `ctx` and its effects, and the errors that effects raise.

The log records each error's type with this module's name, so the name must not change.
"""

from typing import Protocol, TypeAlias

from skillc.jsonvalue import Json
from skillc.wire.messages import Arguments, Reply

Payload: TypeAlias = Json | Arguments | Reply
"""The values that can cross the sandbox's boundary."""


class Effects(Protocol):
    """One call's access to its effects. It checks every name and value: handlers are untrusted."""

    async def invoke(self, kind: str, name: str, arguments: Payload = None) -> Payload:
        """Performs one effect. The executor of each kind documents its names and payloads."""


class EffectError(Exception):
    """The message holds no personal data. `args` are enough to rebuild the error in a worker."""

    code = "handler_failed"
    """The code of the problem that the caller gets if the handler does not catch this."""

    def __str__(self) -> str:
        return str(self.args[0]) if self.args else ""


class EffectRefused(EffectError):
    """The handler asked for something that the spec does not allow."""


class DatabaseError(EffectError):
    """A query failed, or its rows did not fit their declaration."""


class ConstraintViolation(DatabaseError):
    def __init__(self, message: str, kind: str = "other") -> None:
        super().__init__(message, kind)
        self.kind = kind
        """unique, foreign_key, not_null, check or other."""


class DatabaseUnavailable(DatabaseError):
    code = "unavailable"


class QueryTimeout(DatabaseError):
    """The statement ran too long. An open transaction is lost with it."""

    code = "timeout"


class UpstreamError(EffectError):
    """The upstream could not be reached, or answered with a failure."""

    code = "upstream_failed"

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message, status)
        self.status = status


class UpstreamRefused(UpstreamError):
    """The upstream answered with a status that its spec declares and that is not a success."""

    status: int

    def __init__(self, message: str, status: int, body: Json = None) -> None:
        super().__init__(message, status)
        self.args = (message, status, body)
        self.body = body

    def __repr__(self) -> str:
        return f"UpstreamRefused({self.args[0]!r}, {self.status})"


class UpstreamTimeout(UpstreamError):
    """The request may or may not have been carried out."""


class UpstreamContractViolation(UpstreamError):
    code = "upstream_contract_violation"
