"""Changes to a body that its schema does not show: how a form is written, and events' data."""

from collections.abc import Iterator

from skillc.compiler.diff import rules
from skillc.compiler.diff.change import Change, Impact, breaking_if
from skillc.compiler.diff.schemas import SchemaComparer
from skillc.core.contract.model import Media
from skillc.core.jsonvalue import pointer
from skillc.core.schema.model import Schema
from skillc.core.schema.sets import applicable
from skillc.core.wire.codecs import codec_for
from skillc.core.wire.fields import FormField


def form_changes(old: Media, new: Media, place: str, is_request: bool) -> Iterator[Change]:
    affected = "callers that send it" if is_request else "callers that read it"
    for name, after in codec_for(new).fields.items():
        if (before := codec_for(old).fields.get(name)) is None:
            continue
        named = f"{place} at {pointer(name)}"
        at = new.pointer + pointer("encoding", name) if name in new.encoding else new.pointer
        sent, received = (before, after) if is_request else (after, before)
        is_same_way = (before.has_files, old.encoding.get(name)) == (
            after.has_files,
            new.encoding.get(name),
        )
        if is_same_way:
            continue
        if _written_as(before) != _written_as(after):
            what = f"went from {_written_as(before)} to {_written_as(after)}"
            # Text is a valid file, but a handler gets another type for it.
            is_kept = received.has_files and sent.schema.types == {"string"}
            impact = Impact.POSSIBLY_BREAKING if is_kept else Impact.BREAKING
            yield Change(rules.STYLE.id, impact, named, what, at, affected)
        elif after.has_files and set(before.content_types) != set(after.content_types):
            lost = not all(map(received.allows, sent.content_types or ["*/*"]))
            types = (" or ".join(field.content_types) or "any" for field in (before, after))
            what = "the file's media type went from {} to {}".format(*types)
            yield Change(rules.MEDIA_TYPE.id, breaking_if(lost), named, what, at, affected)


def event_changes(old: Media, new: Media, place: str, schemas: SchemaComparer) -> Iterator[Change]:
    """The changes to a stream's events. An event's alternatives are paired in order."""
    place += " (data)"
    for (_, before), (kind, after) in zip(old.event_kinds, new.event_kinds, strict=False):
        if before and after:
            yield from schemas.changes(before.schema, after.schema, place)
        elif before or after:
            impact = breaking_if(bool(after) == (schemas.direction == "request"))
            what = f"is {'now' if after else 'no longer'} JSON"
            affected = "callers that rely on the old schema"
            yield Change(rules.MEDIA_TYPE.id, impact, place, what, kind.pointer, affected)


def _written_as(field: FormField) -> str:
    if field.has_files:
        return "a file"
    parameter, parts = field.parameter, applicable(field.schema)
    types = field.schema.types
    has_objects = "object" in types or any(
        "object" in item.types for item in parts.all(Schema.items)
    )
    if not field.has_style and (field.is_json or has_objects):
        return "JSON"
    if types.isdisjoint(("array", "object")):
        return "text"
    if parameter.style == "deepObject":
        return "style deepObject"
    if parameter.explode:
        return "style form with explode"
    return f"style {parameter.style} without explode"
