"""What `ctx.db` and `ctx.upstreams` ask for, in plain JSON values, and how that can fail."""

from typing import Protocol

from skillc.jsonvalue import Json
from skillc.wire.messages import Arguments, Reply


class Effects(Protocol):
    """One call's access. It checks every name and value itself: the caller is not trusted."""

    async def query(self, name: str, params: dict[str, Json]) -> Json:
        """A list of rows for `rows: many`, a row or None for `one`, and else the row count."""

    async def begin(self) -> None: ...

    async def commit(self) -> None: ...

    async def rollback(self) -> None: ...

    async def upstream(self, upstream: str, operation: str, arguments: Arguments) -> Reply:
        """The checked answer, for any status below 500 that the upstream's spec declares."""


class EffectError(Exception):
    """The message is free of personal data. `args` are JSON values that rebuild the error."""

    code = "handler_failed"
    """The problem that the caller gets if the handler lets this pass."""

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
