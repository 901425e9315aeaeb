"""The interface between a handler's `ctx` and its effects, and the errors that effects raise."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

from skillc.core.jsonvalue import Json
from skillc.core.wire.messages import Arguments, Reply

Payload: TypeAlias = Json | Arguments | Reply
"""The values that can cross the sandbox's boundary."""

_Body_co = TypeVar("_Body_co", covariant=True)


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


class UnfitValue(DatabaseError):
    """The database cannot hold a parameter's value, such as text with NUL or too large a number."""

    code = "validation_failed"


class DatabaseUnavailable(DatabaseError):
    code = "unavailable"


class QueryTimeout(DatabaseError):
    """The statement ran too long. An open transaction is lost with it."""

    code = "timeout"


class ResponseHeaders(Mapping[str, Json]):
    """Looks up names in any letter case. Declared headers are typed, and others are text."""

    def __init__(self, values: Mapping[str, Json]) -> None:
        self._values = {name.lower(): value for name, value in values.items()}

    def __getitem__(self, name: str) -> Json:
        return self._values[name.lower()]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)


@dataclass(frozen=True)
class UpstreamResponse(Generic[_Body_co]):
    """An upstream's answer, which fits its spec."""

    status: int
    headers: ResponseHeaders
    body: _Body_co
    media_type: str | None = field(default=None, kw_only=True)


class UpstreamError(EffectError):
    """The upstream could not be reached, or answered with a failure."""

    code = "upstream_failed"

    def __init__(
        self,
        message: str,
        status: int | None = None,
        body: Json = None,
        headers: Mapping[str, Json] | None = None,
        media_type: str | None = None,
    ) -> None:
        super().__init__(message, status, body, headers, media_type)
        self.status = status
        self.response: UpstreamResponse[Any] | None = None
        """The answer, with a plain body, if it is an error that the upstream's spec declares."""
        if status is not None and headers is not None:
            self.response = UpstreamResponse(
                status, ResponseHeaders(headers), body, media_type=media_type
            )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.args[0]!r}, {self.status})"


class UpstreamRefused(UpstreamError):
    """The upstream answered with a status that its spec declares and that is not a success."""

    status: int

    def __init__(
        self,
        message: str,
        status: int,
        body: Json = None,
        headers: Mapping[str, Json] | None = None,
        media_type: str | None = None,
    ) -> None:
        super().__init__(message, status, body, headers, media_type)
        self.body = body


class UpstreamTimeout(UpstreamError):
    """The request may or may not have been carried out."""


class UpstreamContractViolation(UpstreamError):
    code = "upstream_contract_violation"


class SkillForbidden(UpstreamRefused):
    """The caller may not use the operation of another skill that the handler called."""

    code = "forbidden"


class SkillTimeout(UpstreamTimeout):
    """Another skill used up its own time, or the time that this call had left."""

    code = "timeout"
