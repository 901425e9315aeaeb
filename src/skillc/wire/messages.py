"""A call's arguments and its reply, as plain JSON values under their wire names."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Final

from skillc.contract.model import ParameterLocation
from skillc.jsonvalue import Json


class Absent(Enum):
    """No body at all, which differs from the JSON value null."""

    ABSENT = "absent"


ABSENT: Final = Absent.ABSENT
STATUSES_WITHOUT_BODY = (204, 205, 304)


class StyleError(ValueError):
    """Stands in for a parameter whose text breaks its style, until all faults are listed."""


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
    is_decoded: bool = False
    """Whether skillc itself read these values from text, and so knows them to be plain JSON."""

    def at(self, place: ParameterLocation) -> dict[str, Json]:
        values: dict[str, Json] = getattr(self, place)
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
