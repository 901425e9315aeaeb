"""Schemas without the formats of strings, which other services often get wrong."""

from skillc.core.schema.model import JsonSchema, Schema, Schemas
from skillc.core.schema.sets import INTEGER_FORMATS, applicable

_RICH_FORMATS = ("date", "date-time", "uuid")


class WithoutFormats(Schemas):
    """The same schemas without the formats of strings, except those that a rich type needs."""

    def __init__(self, original: Schemas, *, rich: bool) -> None:
        super().__init__(original.definitions, original.pattern_timeout)
        self._original = original
        self._kept = {"binary", *INTEGER_FORMATS, *(_RICH_FORMATS if rich else ())}

    def copy(self, schema: Schema) -> Schema:
        return self.compile(schema.source, schema.pointer)

    def compile(self, source: JsonSchema | Schema, at: str = "") -> Schema:
        if isinstance(source, dict):
            original = self._original.compile(source, at)
            source = dict(source)
            if self._loses_format(original):
                del source["format"]
            # Branches that differed only by their formats now overlap.
            if not original.any_of and any(map(self._loses_format, applicable(*original.one_of))):
                source["anyOf"] = source.pop("oneOf")
        return super().compile(source, at)

    def _loses_format(self, schema: Schema) -> bool:
        # A date-time or a UUID that also has a pattern stays a string, even with rich types.
        is_text = schema.has(Schema.pattern) and schema.format in ("date-time", "uuid")
        return schema.has(Schema.format) and (schema.format not in self._kept or is_text)
