"""A call's arguments and its reply, as plain JSON values under their wire names."""

from dataclasses import dataclass, field

from skillc.contract.model import ParameterLocation
from skillc.jsonvalue import ABSENT, Json

STATUSES_WITHOUT_BODY = (204, 205, 304)


class StyleError(ValueError):
    """The value of a parameter whose text breaks its style, until validation reports it."""


@dataclass(slots=True)
class Arguments:
    body: Json = ABSENT
    """Bytes where the media type is not JSON."""
    path: dict[str, Json] = field(default_factory=dict)
    query: dict[str, Json] = field(default_factory=dict)
    headers: dict[str, Json] = field(default_factory=dict)
    cookies: dict[str, Json] = field(default_factory=dict)
    media_type: str | None = None
    """Left out, it is the operation's first one that suits the body."""

    def at(self, location: ParameterLocation) -> dict[str, Json]:
        values: dict[str, Json] = getattr(self, location)
        return values


@dataclass(slots=True)
class Reply:
    status: int
    body: Json = None
    """Bytes where the media type is not JSON."""
    headers: dict[str, Json] = field(default_factory=dict)
    media_type: str | None = None
    """Once checked, None means that there is no body."""
    content: bytes = field(default=b"", repr=False, compare=False)
    """Once checked, the body as it is sent."""
