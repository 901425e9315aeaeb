"""The names and notes that schemas give their classes."""

from collections.abc import Iterator, Sequence

from skillc.jsonvalue import dumps, split_pointer
from skillc.names import pascal_case
from skillc.schema.issues import worded
from skillc.schema.model import KEYWORDS, Schema
from skillc.schema.sets import SchemaSet

_SEGMENT_WORDS = {"items": "Item", "additionalProperties": "Value", "content": "Body"}
_NAMED_BY_NEXT = ("properties", "headers")
_NUMBERED = {"oneOf": "Option", "anyOf": "Option", "prefixItems": "Item"}
_SKIPPING_NEXT = ("allOf", "content", "patternProperties", "components")


def preferred_name_at(at: str, roots: dict[str, str]) -> str:
    """A class name for the schema at a pointer: its nearest root's name, then the path from there."""
    root = at
    while root and root not in roots:
        root = root.rpartition("/")[0]
    words, segments = [roots.get(root, "")], split_pointer(at[len(root) :])
    while segments:
        segment = segments.pop(0)
        if segment in _NUMBERED and segments:
            words.append(f"{_NUMBERED[segment]}{int(segments.pop(0)) + 1}")
        elif segment in _NAMED_BY_NEXT and segments:
            words.append(pascal_case(segments.pop(0)))
        elif segment in _SKIPPING_NEXT and segments:
            segments.pop(0)
            words.append(
                pascal_case(segments.pop(0))
                if segment == "components"
                else _SEGMENT_WORDS.get(segment, "")
            )
        else:
            words.append(_SEGMENT_WORDS.get(segment, ""))
    return "".join(words)


def class_name(text: str) -> str:
    """Starts with a capital, so that it cannot be an attribute's name too."""
    name = pascal_case(text, "Model")
    return name if name[0].isupper() else f"Model{name}"


def notes_on(schemas: Sequence[Schema]) -> tuple[str, str]:
    """A description, and the constraints that a type cannot express."""
    sentence = "; ".join(dict.fromkeys(rule for schema in schemas for rule in _rules(schema)))
    return SchemaSet(reversed(schemas)).first(Schema.description), sentence and f"M{sentence[1:]}."


def _rules(schema: Schema) -> Iterator[str]:
    for name, keyword in KEYWORDS.items():
        if keyword.wording and schema.keywords.get(name, False) is not False:
            yield worded(name, schema.keywords[name])
    if schema.has(Schema.pattern):
        yield f"must match {schema.pattern}"
    if schema.format:
        yield f"must have the format {schema.format}"
    if not all(isinstance(value, str) for value in schema.enum):
        yield f"must be one of {dumps(schema.enum)}"
