"""A schema as it applies in one direction, as plain JSON Schema that stands alone."""

from typing import Any, Literal

from skillc.schema.model import (
    IN_PLACE,
    JsonPath,
    Schema,
    Schemas,
    referenced_name,
    with_subschemas,
)

Direction = Literal["request", "response"]

INTEGER_FORMATS = {"int32": 2**31, "int64": 2**63}
HIDING_KEYWORD: dict[Direction, str] = {"request": "readOnly", "response": "writeOnly"}
_NOT_JUDGED = ("$defs", "definitions", "$id", "$schema", "$anchor", "$dynamicAnchor")


def view(schemas: Schemas, schema: Schema, direction: Direction) -> dict[str, Any]:
    """What OpenAPI adds to JSON Schema, said in JSON Schema.

    A readOnly property is neither required nor allowed in a request, nor a writeOnly one in a
    response. `int32` and `int64` become bounds. References point into the result's own `$defs`.
    """
    viewer = _Viewer(schemas, HIDING_KEYWORD[direction])
    root = viewer.view(schema, frozenset())
    definitions: dict[str, Schema] = {}
    for name in viewer.wanted:
        if name not in definitions:
            definitions[name] = viewer.view(schemas.named[name], frozenset())
    standalone = root if isinstance(root, dict) else {"allOf": [root]}
    return standalone | {"$defs": definitions} if definitions else standalone


class _Viewer:
    def __init__(self, schemas: Schemas, hiding_keyword: str) -> None:
        self.schemas = schemas
        self.hiding_keyword = hiding_keyword
        self.wanted: list[str] = []
        self._inlining: set[str] = set()

    def view(self, schema: Schema, hidden_above: frozenset[str]) -> Schema:
        if not isinstance(schema, dict):
            return schema
        hidden = hidden_above | self._hidden_names(schema)

        def inner_view(steps: JsonPath, inner: Schema) -> Schema:
            if steps[0] in ("not", "if"):
                return self.view(inner, frozenset())
            if steps[0] == "properties" and steps[1] in hidden:
                return {"not": {}, self.hiding_keyword: True}
            return self.view(inner, hidden if steps[0] in IN_PLACE else frozenset())

        judged = {key: value for key, value in schema.items() if key not in _NOT_JUDGED}
        result = with_subschemas(judged, inner_view)
        if hidden and "required" in result:
            result["required"] = [name for name in result["required"] if name not in hidden]
        if hidden and "dependentRequired" in result:
            result["dependentRequired"] = {
                cause: [name for name in names if name not in hidden]
                for cause, names in result["dependentRequired"].items()
            }
        if bound := INTEGER_FORMATS.get(result.get("format", "")):
            result["minimum"] = max(result.get("minimum", -bound), -bound)
            result["maximum"] = min(result.get("maximum", bound - 1), bound - 1)
        if (name := referenced_name(schema)) is not None:
            self._refer(result, name, hidden)
        return result

    def _refer(self, result: dict[str, Any], name: str, hidden: frozenset[str]) -> None:
        target = self.schemas.named[name]
        newly_hidden = hidden - self._hidden_names(target) if hidden else hidden
        if newly_hidden and name not in self._inlining and self._requires(target, newly_hidden):
            # The target is shared, but only here is its required property hidden.
            self._inlining.add(name)
            result["allOf"] = [*result.get("allOf", ()), self.view(target, hidden)]
            self._inlining.remove(name)
            del result["$ref"]
        else:
            result["$ref"] = "#/$defs/" + result["$ref"].rpartition("/")[2]
            self.wanted.append(name)

    def _requires(self, schema: Schema, names: frozenset[str]) -> bool:
        parts = self.schemas.describers(schema)
        return any(not names.isdisjoint(part.get("required", ())) for part in parts)

    def _hidden_names(self, schema: Schema) -> frozenset[str]:
        return frozenset(
            name
            for part in self.schemas.conjuncts(schema)
            for name, inner in part.get("properties", {}).items()
            if any(each.get(self.hiding_keyword) for each in self.schemas.conjuncts(inner))
        )
