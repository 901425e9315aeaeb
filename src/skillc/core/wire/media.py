"""Matches media types against those that the spec declares, and negotiates an Accept header."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from skillc.core.contract.model import LOCATIONS, Media, Operation, essence
from skillc.core.jsonvalue import Json
from skillc.core.wire.codecs import JSON, codec_for

_MAX_ACCEPT_LENGTH = 1000
_MEDIA_RANGE = re.compile(r"\*/\*|[a-z0-9!#$&^_.+-]+/(\*|[a-z0-9!#$&^_.+-]+)")
_WEIGHT = re.compile(r"q=([01](\.[0-9]*)?|\.[0-9]+)")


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
    """Chooses among entries that differ in parameters, such as `application/json; version=2`."""
    given = _parameters_of(media_type)

    def closeness(media: Media) -> tuple[int, int]:
        own = _parameters_of(media.media_type)
        return -len(own - given), len(own)

    return max(content, key=closeness)


def _parameters_of(media_type: str) -> set[str]:
    return set(re.sub(r'[\s"]', "", media_type.lower()).split(";")[1:])


def default_media_type(content: Sequence[Media], body: Json) -> str:
    """Returns the first declared type that suits the body. A range becomes a concrete type."""
    if len(content) == 1:
        return concrete(content[0].media_type)
    return concrete(max(content, key=lambda media: codec_for(media).preference(body)).media_type)


def accepted_media_type(operation: Operation, accept: str) -> str | None:
    """Returns the success media type that an Accept header prefers, or else the first one."""
    return _negotiate(operation.success_media_types, accept[:_MAX_ACCEPT_LENGTH].lower())


def offers_a_choice(operation: Operation) -> bool:
    """Whether an Accept header can make a difference."""
    offered = operation.success_media_types
    return len(offered) > 1 or "*" in "".join(offered)


def wrapper_arguments(operation: Operation) -> list[str]:
    """The fields of `Arguments` that can vary for an operation. Its wrapper takes only these."""
    content = operation.body_content
    varies: dict[str, object] = {
        "body": operation.body,
        **{location: operation.parameters_in(location) for location in LOCATIONS},
        "media_type": len(content) > 1 or not all(map(is_plain_json, content)),
        "accept": offers_a_choice(operation),
    }
    return [name for name, is_used in varies.items() if is_used]


def is_plain_json(media: Media) -> bool:
    """Whether the entry is for JSON, and names one media type that a header can hold as it is."""
    name = media.media_type
    return (
        codec_for(media) is JSON and "*" not in name and name.isprintable() and name == name.strip()
    )


@lru_cache(maxsize=1024)
def _negotiate(declared: tuple[str, ...], accept: str) -> str | None:
    """Follows RFC 9110, 12.5.1. At equal weight the more specific entry wins, then the earlier."""
    ranges = list(_ranges(accept))
    offers = [
        offer
        for name in declared
        for offer in [concrete(name)]
        + [wanted for wanted, _, _ in ranges if "*" in name and _is_within(wanted, name)]
    ]

    def rank(offer: str) -> tuple[float, tuple[int, int], int]:
        own = _parameters_of(offer)
        matching = [
            ((-wanted.count("*"), len(parameters & own)), -index, weight)
            for index, (wanted, parameters, weight) in enumerate(ranges)
            if fnmatchcase(essence(offer), wanted) and (not own or parameters <= own)
        ]
        if not matching:
            return 0, (0, 0), 0
        specificity, order, weight = max(matching)
        return (weight, specificity, order) if weight else (-1, (0, 0), 0)

    return max(offers, key=rank, default=None)


def _ranges(accept: str) -> Iterator[tuple[str, set[str], float]]:
    for entry in accept.split(","):
        if _MEDIA_RANGE.fullmatch(name := essence(entry)):
            parameters = _parameters_of(entry)
            weights = {text for text in parameters if text.startswith("q=")}
            numbers = (float(text[2:]) for text in weights if _WEIGHT.fullmatch(text))
            yield name, parameters - weights, min(numbers, default=1)


def _is_within(name: str, media_range: str) -> bool:
    return "*" not in name and fnmatchcase(name, essence(media_range))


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
