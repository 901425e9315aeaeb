"""A call's arguments and its reply, as plain JSON values under their wire names."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, cast

from typing_extensions import TypeVar

from skillc.core.contract.model import ParameterLocation
from skillc.core.jsonvalue import ABSENT, Json

STATUSES_WITHOUT_BODY = (204, 205, 304)
OCTET_STREAM = "application/octet-stream"

_Parsed_co = TypeVar("_Parsed_co", default=Any, covariant=True)


class StyleError(ValueError):
    """Stands in for a parameter's value if its text breaks its style. Validation reports it."""


@dataclass(frozen=True, slots=True)
class File:
    """One file of a form. Its `repr` shows neither the content nor the name."""

    content: bytes = field(repr=False)
    filename: str | None = field(default=None, repr=False)
    """The name that the sender gave. It is never safe to use as a path."""
    media_type: str = OCTET_STREAM
    """The type that the sender stated. The content is not inspected."""


@dataclass(slots=True)
class Arguments:
    body: Json = ABSENT
    """Bytes where the media type is not JSON. A form may be a dict too, until it is checked."""
    path: dict[str, Json] = field(default_factory=dict)
    query: dict[str, Json] = field(default_factory=dict)
    headers: dict[str, Json] = field(default_factory=dict)
    cookies: dict[str, Json] = field(default_factory=dict)
    media_type: str | None = None
    """The default is the operation's first media type that suits the body."""
    form: Json = field(default=ABSENT, compare=False)
    """The fields of a form's body, once they are decoded."""
    accept: str = field(default="", compare=False)
    """The caller's Accept header."""
    short_json: bytes | None = field(default=None, repr=False, compare=False)
    """The body as it was sent, if `quick_loads` found all its numbers short."""
    is_large: bool = field(default=False, repr=False, compare=False)
    """Whether validating it would hold up an event loop."""

    def at(self, location: ParameterLocation) -> dict[str, Json]:
        values: dict[str, Json] = getattr(self, location)
        return values


@dataclass(slots=True)
class Reply(Generic[_Parsed_co]):
    status: int
    body: Json = None
    """Bytes where the media type is not JSON."""
    headers: dict[str, Json] = field(default_factory=dict)
    media_type: str | None = None
    """After validation, None means that there is no body."""
    content: bytes = field(default=b"", repr=False, compare=False)
    """The encoded body, which validation fills in."""
    is_large: bool = field(default=False, repr=False, compare=False)
    """Whether validating it would hold up an event loop."""
    used_claims: bool = field(default=False, repr=False, compare=False)
    """Whether the call that made it could see all of the caller's claims or scopes."""
    parse: Callable[[Json], Any] | None = field(default=None, repr=False, compare=False)
    """Turns the body into its generated type. A wrapper sets it."""

    @property
    def parsed(self) -> _Parsed_co:
        """The body as the type that the spec gives this status, such as a model."""
        return cast(_Parsed_co, self.parse(self.body) if self.parse else self.body)
