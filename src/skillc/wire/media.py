"""Which declared media type a body falls under, and whether it fits."""

import re
from collections.abc import Sequence
from email.message import Message
from functools import lru_cache

from skillc.contract.model import Api, Media, essence
from skillc.jsonvalue import Json
from skillc.schema.issues import ValidationIssue
from skillc.schema.views import Direction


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
    name = content[0].media_type
    for media in content:
        if media.is_json != isinstance(body, bytes):
            name = media.media_type
            break
    if "*" not in name:
        return name
    if "*+" in name:
        return name.replace("*+", "")
    return "text/plain" if name.startswith("text/") else "application/octet-stream"


def body_issues(
    api: Api, media: Media, media_type: str, body: Json, direction: Direction
) -> list[ValidationIssue]:
    if media.is_json == isinstance(body, bytes):
        wanted = "a JSON value, not bytes" if media.is_json else "bytes"
        issues = [ValidationIssue((), "type", f"must be {wanted} for {media.media_type}")]
    elif media.is_json:
        issues = api.judge.validator(media.schema, direction).issues(body, api.limits.errors)
    elif api.schemas.types(media.schema) != {"string"}:
        issues = []
    elif essence(media_type).startswith("text/") and not _is_binary(api, media):
        issues = _text_issues(api, media, media_type, body, direction)
    else:
        issues = _size_issues(api, media, body)
    return issues and [issue.below("body") for issue in issues]


@lru_cache(maxsize=64)
def charset_of(media_type: str) -> str:
    message = Message()
    message["Content-Type"] = media_type
    return message.get_content_charset("utf-8")


def _is_binary(api: Api, media: Media) -> bool:
    return bool(api.schemas.annotation(media.schema, "format") == "binary")


def _text_issues(
    api: Api, media: Media, media_type: str, body: bytes, direction: Direction
) -> list[ValidationIssue]:
    try:
        charset = charset_of(media_type)
        if not charset.startswith(("utf", "iso", "latin", "windows", "us-ascii", "ascii", "cp")):
            raise LookupError(charset)  # Python has codecs that are no charsets, and slow.
        text = body.decode(charset)
        return api.judge.validator(media.schema, direction).issues(text, api.limits.errors)
    except (LookupError, ValueError):
        return [
            ValidationIssue((), "type", "must be text in UTF-8, or in the charset that is named")
        ]


def _size_issues(api: Api, media: Media, body: bytes) -> list[ValidationIssue]:
    issues = []
    for part in api.schemas.conjuncts(media.schema):
        if len(body) > part.get("maxLength", len(body)):
            issues.append(
                ValidationIssue((), "maxLength", f"must have at most {part['maxLength']} bytes")
            )
        if len(body) < part.get("minLength", 0):
            issues.append(
                ValidationIssue((), "minLength", f"must have at least {part['minLength']} bytes")
            )
    return issues
