"""Writes a schema's constraints as sentences, for clients that cannot take them as keywords."""

from typing import Any

from skillc.core.jsonvalue import Json, dumps
from skillc.core.schema.issues import worded
from skillc.core.schema.model import Keyword, Schema
from skillc.core.tools.schemas import CONTAINS

_MAX_QUOTE_LENGTH = 1500
_PHRASES: dict[Keyword[Any], str] = {
    Schema.pattern: "must match the pattern {}",
    Schema.format: "must have the format {}",
    Schema.content_encoding: "must be encoded as {}",
    Schema.content_media_type: "holds {}",
}


def describe(schema: Schema) -> str:
    """The schema's description, followed by a sentence for each of its other keywords."""
    rules = schema.without(Schema.title, Schema.description, Schema.read_only, Schema.defs)
    phrases = {one: text for one in rules.present() if (text := _phrase(rules, one)) is not None}
    sentences = [f"{phrase[0].upper()}{phrase[1:]}." for phrase in phrases.values() if phrase]
    if (others := rules.without(*phrases)).keywords:
        sentences.append(f"Must fit the JSON Schema {quoted(others.to_json())}")
    return paragraphs(schema.description, " ".join(sentences))


def keeping(schema: Schema, *kept: Keyword[Any]) -> Schema:
    """Keeps these keywords, and moves all others into the description."""
    description = describe(schema.without(*kept) | schema.only(Schema.description))
    own = schema.only(*kept)
    return own.replace(description=description) if description else own


def with_introduction(schema: Schema, text: str) -> Schema:
    """Puts `text` before the schema's description."""
    description = paragraphs(text, schema.description)
    return schema.replace(description=description) if description else schema


def paragraphs(*texts: str) -> str:
    return "\n\n".join(dict.fromkeys(text.strip() for text in texts if text.strip()))


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def quoted(value: Json) -> str:
    return shortened(dumps(value), _MAX_QUOTE_LENGTH)


def _phrase(schema: Schema, keyword: Keyword[Any]) -> str | None:
    """Empty if the keyword requires nothing, and None if it has to be quoted as JSON Schema."""
    match keyword:
        case Schema.default:
            return f"default: {quoted(schema.default)}"
        case Schema.examples:
            return f"example: {quoted(schema.examples[0])}" if schema.examples else ""
        case Schema.deprecated:
            return "deprecated" if schema.deprecated else ""
        case Schema.enum:
            return f"must be one of {quoted(schema.enum)}"
        case Schema.dependent_required:
            needs = schema.dependent_required.items()
            return "; ".join(
                f"giving {one} needs {' and '.join(more)}" for one, more in needs if more
            )
        case Schema.unique_items if not schema.unique_items:
            return ""
    if keyword in _PHRASES:
        return _PHRASES[keyword].format(schema.get(keyword))
    if keyword in CONTAINS or not keyword.wording:
        return None
    return shortened(worded(keyword.name, schema.get(keyword)), _MAX_QUOTE_LENGTH)
