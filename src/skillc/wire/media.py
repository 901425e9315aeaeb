"""Which declared media type a body falls under."""

import re
from collections.abc import Sequence

from skillc.contract.model import Media, essence
from skillc.jsonvalue import Json
from skillc.wire.codecs import codec_for


def find_media(content: Sequence[Media], media_type: str) -> Media | None:
    """The most specific entry that covers `media_type`."""
    for media in content:
        if media.media_type == media_type:
            return media
    name = essence(media_type)
    kind = name.partition("/")[0]
    suffix = name.rpartition("/")[2].rpartition("+")[2]
    for wanted in (name, f"{kind}/*+{suffix}", f"{kind}/*", "*/*"):
        if found := [media for media in content if essence(media.media_type) == wanted]:
            return found[0] if len(found) == 1 else _by_parameters(found, media_type)
    return None


def _by_parameters(content: Sequence[Media], media_type: str) -> Media:
    """Among entries such as `application/json; version=2`."""
    given = _parameters_of(media_type)

    def closeness(media: Media) -> tuple[int, int]:
        own = _parameters_of(media.media_type)
        return -len(own - given), len(own)

    return max(content, key=closeness)


def _parameters_of(media_type: str) -> set[str]:
    return set(re.sub(r'[\s"]', "", media_type.lower()).split(";")[1:])


def default_media_type(content: Sequence[Media], body: Json) -> str:
    """The first entry that suits the body, with a range made concrete."""
    suitable = (
        media for media in content if codec_for(media).is_structured != isinstance(body, bytes)
    )
    return concrete(next(suitable, content[0]).media_type)


def preferred_media(content: Sequence[Media]) -> Media:
    """The entry that tools and samples use: the first whose schema describes the whole body."""
    return next((media for media in content if codec_for(media).is_structured), content[0])


def concrete(name: str) -> str:
    """A media type within a range such as `text/*`."""
    if "*" not in name:
        return name
    if "*+" in name:
        return name.replace("*+", "")
    ranges = {"*/*": "application/octet-stream", "text/*": "text/plain"}
    return ranges.get(essence(name), name.replace("/*", "/octet-stream"))
