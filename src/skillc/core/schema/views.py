"""A schema as it applies to requests or to responses."""

from typing import Any, Literal

from skillc.core.schema.model import (
    IN_PLACE,
    JsonPath,
    Schema,
    Schemas,
    per_schema,
    with_subschemas,
)
from skillc.core.schema.sets import INTEGER_FORMATS, SchemaSet, applicable, conjuncts

Direction = Literal["request", "response"]

HIDING_KEYWORD = {"request": Schema.read_only, "response": Schema.write_only}
_DROPPED = ("$defs", "definitions", "$id", "$schema", "$anchor", "$dynamicAnchor")


@per_schema
def view(schema: Schema, direction: Direction) -> Schema:
    """The schema with OpenAPI's additions written as plain JSON Schema.

    A readOnly property is neither required nor allowed in a request, nor a writeOnly one in a
    response. `int32` and `int64` become bounds. Each node keeps its `pointer` and its `source`.
    """
    return _View(schema.schemas, direction).of(schema, frozenset())


def standalone(schema: Schema) -> dict[str, Any]:
    """Converts a view to plain JSON, with the schemas that it refers to under `$defs`."""
    root = schema.to_json()
    root = root if isinstance(root, dict) else {"allOf": [root]}
    definitions = {name: target.to_json() for name, target in schema.reachable().items()}
    return root | {"$defs": definitions} if definitions else root


def is_hidden(schema: Schema, direction: Direction) -> bool:
    """Whether a property with this schema is left out in this direction."""
    return any(conjuncts(schema).all(HIDING_KEYWORD[direction]))


def hidden_names(parts: SchemaSet, direction: Direction) -> frozenset[str]:
    return frozenset(
        name
        for name, schemas in parts.properties.items()
        if any(is_hidden(schema, direction) for schema in schemas)
    )


class _View(Schemas):
    def __init__(self, original: Schemas, direction: Direction) -> None:
        super().__init__(original.definitions, original.pattern_timeout)
        self._original = original
        self._direction = direction
        self._inlining: set[Schema] = set()

    def named(self, name: str) -> Schema:
        return view(self._original.named(name), self._direction)

    def of(self, schema: Schema, hidden_above: frozenset[str]) -> Schema:
        if not schema.keywords:
            return schema
        hidden = hidden_above | hidden_names(conjuncts(schema), self._direction)

        def of_child(path: JsonPath, child: Schema) -> Schema:
            if path[0] == "properties" and path[1] in hidden:
                refusal = {"not": self.compile({}), HIDING_KEYWORD[self._direction].name: True}
                return Schema(refusal, child.source, child.pointer, self)
            is_same_value = path[0] in IN_PLACE and path[0] not in ("not", "if")
            return self.of(child, hidden if is_same_value else frozenset())

        kept = {key: value for key, value in schema.keywords.items() if key not in _DROPPED}
        keywords = with_subschemas(kept, of_child)
        if hidden and schema.required:
            keywords["required"] = [name for name in schema.required if name not in hidden]
        if hidden and schema.dependent_required:
            keywords["dependentRequired"] = {
                cause: [name for name in names if name not in hidden]
                for cause, names in schema.dependent_required.items()
            }
        if limit := INTEGER_FORMATS.get(schema.format):
            keywords["minimum"] = max(keywords.get("minimum", -limit), -limit)
            keywords["maximum"] = min(keywords.get("maximum", limit - 1), limit - 1)
        if schema.ref and self._needs_own_copy(schema.ref, hidden):
            self._inlining.add(schema.ref)
            keywords["allOf"] = [*keywords.get("allOf", ()), self.of(schema.ref, hidden)]
            self._inlining.remove(schema.ref)
            del keywords["$ref"]
        elif schema.reference:
            keywords["$ref"] = "#/$defs/" + schema.reference.rpartition("/")[2]
        return Schema(keywords, schema.source, schema.pointer, self)

    def _needs_own_copy(self, target: Schema, hidden: frozenset[str]) -> bool:
        """Whether a shared schema requires a property that is hidden only in this use of it."""
        if not hidden or target in self._inlining:
            return False
        newly_hidden = hidden - hidden_names(conjuncts(target), self._direction)
        return not newly_hidden.isdisjoint(applicable(target).required)
