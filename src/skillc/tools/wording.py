"""Constraints in words, for readers that cannot be given them as keywords."""

from collections.abc import Collection

from skillc.jsonvalue import Json, dumps
from skillc.schema.issues import worded
from skillc.tools.schemas import ToolSchema

_MAX_QUOTE_LENGTH = 1500
_SILENT = frozenset({"title", "description", "readOnly", "$defs"})
_PHRASES = {
    "pattern": "must match the pattern {}",
    "format": "must have the format {}",
    "contentEncoding": "must be encoded as {}",
    "contentMediaType": "holds {}",
}


def paragraphs(*texts: str) -> str:
    return "\n\n".join(dict.fromkeys(text.strip() for text in texts if text.strip()))


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def describe(schema: ToolSchema, unsaid: Collection[str]) -> str:
    """The schema's description, followed by what its `unsaid` keywords ask."""
    sentences: list[str] = []
    others: ToolSchema = {}
    for key, value in schema.items():
        if key in unsaid and key not in _SILENT:
            if (phrase := _phrase(key, value)) is None:
                others[key] = value
            elif phrase:
                sentences.append(f"{phrase[0].upper()}{phrase[1:]}.")
    if others:
        sentences.append(f"Must fit the JSON Schema {quoted(others)}")
    return paragraphs(schema.get("description", ""), " ".join(sentences))


def keeping(schema: ToolSchema, kept: Collection[str]) -> ToolSchema:
    """The schema with only the `kept` keywords, and the others in its description."""
    result = {key: value for key, value in schema.items() if key in kept}
    description = describe(schema, schema.keys() - result.keys())
    return result | {"description": description} if description else result


def _phrase(key: str, value: Json) -> str | None:
    match key:
        case "default":
            return f"default: {quoted(value)}"
        case "examples":
            return f"example: {quoted(value[0])}" if value else ""
        case "deprecated":
            return "deprecated" if value else ""
        case "enum":
            return f"must be one of {quoted(value)}"
        case "dependentRequired":
            rules = (f"{name} needs {' and '.join(more)}" for name, more in value.items() if more)
            return "; ".join(f"giving {rule}" for rule in rules)
        case "uniqueItems" if not value:
            return ""
    if key in _PHRASES:
        return _PHRASES[key].format(value)
    sentence = "" if "contains" in key.lower() else worded(key, value)
    return shortened(sentence, _MAX_QUOTE_LENGTH) or None


def quoted(value: Json) -> str:
    return shortened(dumps(value), _MAX_QUOTE_LENGTH)
