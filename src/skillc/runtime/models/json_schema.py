"""Puts the spec's schemas into pydantic's JSON Schema, and so into FastAPI's OpenAPI page."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler, TypeAdapter
from pydantic_core import CoreSchema, core_schema

from skillc.core.schema.model import (
    JsonSchema,
    Schema,
    per_schema,
    referenced_name,
    with_subschemas,
)


@dataclass(frozen=True)
class SpecType:
    """A type that accepts anything, and that pydantic describes with a schema of the spec."""

    schema: Schema
    prefix: str = ""
    """The prefix of each definition's name. Without one, pydantic renames names that clash."""
    name: str = ""
    """If set, the schema becomes a definition of this name."""

    def __get_pydantic_core_schema__(self, _: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.any_schema(ref=self._ref(self.schema, self.name) if self.name else None)

    def __get_pydantic_json_schema__(self, _: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        def link(name: str) -> str:
            ref = self._ref(self.schema.schemas.named(name), name)
            return str(handler(core_schema.definition_reference_schema(ref))["$ref"])

        if not self.name:
            self._define(handler)
        described = relinked(self.schema.to_json(), link)
        # pydantic would write the keywords beside a reference into its target.
        if "$ref" in described:
            described["allOf"] = [{"$ref": described.pop("$ref")}, *described.get("allOf", ())]
        return described

    def _define(self, handler: GetJsonSchemaHandler) -> None:
        """Defines every referenced schema in one flat list, to avoid deep recursion."""
        targets = self.schema.reachable().items()
        definitions = [_definition(target, self.prefix, name) for name, target in targets]
        handler(core_schema.definitions_schema(core_schema.any_schema(), definitions))

    def _ref(self, schema: Schema, name: str) -> str:
        name = definition_name(self.prefix, name)
        return name if self.prefix else f"{name}:{id(schema)}"


def definition_name(prefix: str, name: str) -> str:
    """Replaces dots, since pydantic takes the text before one for a module and drops it."""
    return prefix + name.replace(".", "__")


def relinked(schema: JsonSchema, link: Callable[[str], str]) -> dict[str, Any]:
    """Returns a copy in which each reference to a component is replaced by `link(name)`."""
    if isinstance(schema, bool):
        return {} if schema else {"not": {}}
    copy = with_subschemas(
        schema, lambda _, child: child if isinstance(child, bool) else relinked(child, link)
    )
    if (name := referenced_name(schema)) is not None:
        copy["$ref"] = link(name)
    if mapping := schema.get("discriminator", {}).get("mapping"):
        # A target outside the union may have no definition, so only the union's are kept.
        union = {referenced_name(branch) for key in _UNIONS for branch in schema.get(key, ())}
        names = {tag: target.rpartition("/")[2] for tag, target in mapping.items()}
        kept = {tag: link(name) for tag, name in names.items() if name in union}
        copy["discriminator"] = schema["discriminator"] | {"mapping": kept}
    return copy


_UNIONS = ("oneOf", "anyOf")


@per_schema
def _definition(schema: Schema, prefix: str, name: str) -> CoreSchema:
    described: Any = SpecType(schema, prefix, name)
    return TypeAdapter[Any](described).core_schema
