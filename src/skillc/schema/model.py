"""Ways to look into JSON Schemas whose references all name a component."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeAlias

from skillc.jsonvalue import json_type, split_pointer

Schema: TypeAlias = dict[str, Any] | bool
JsonPath: TypeAlias = tuple[str | int, ...]

REFERENCE_PREFIX = "#/components/schemas/"
ALL_TYPES = frozenset({"null", "boolean", "integer", "number", "string", "array", "object"})

_ONE = frozenset(
    {"items", "contains", "additionalProperties", "propertyNames", "not", "if", "then", "else"}
    | {"unevaluatedItems", "unevaluatedProperties", "contentSchema"}
)
_LISTS = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
_MAPS = frozenset({"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"})
_DESCRIBING_IN_PLACE = frozenset({"allOf", "anyOf", "oneOf", "then", "else", "dependentSchemas"})
IN_PLACE = _DESCRIBING_IN_PLACE | {"not", "if"}
"""Keywords whose subschemas judge the same value as their parent."""


def subschemas(schema: Schema) -> Iterator[tuple[JsonPath, Schema]]:
    """The schemas directly inside this one, each with the steps that lead to it."""
    if not isinstance(schema, dict):
        return
    for key, value in schema.items():
        if key in _ONE:
            yield (key,), value
        elif key in _LISTS and isinstance(value, list):
            yield from (((key, index), each) for index, each in enumerate(value))
        elif key in _MAPS and isinstance(value, dict):
            yield from (((key, name), each) for name, each in value.items())


def with_subschemas(
    schema: dict[str, Any], change: Callable[[JsonPath, Schema], Schema]
) -> dict[str, Any]:
    """A copy in which `change` has replaced each schema directly inside."""
    copy = dict(schema)
    for steps, inner in subschemas(schema):
        key = str(steps[0])
        if len(steps) == 1:
            copy[key] = change(steps, inner)
        else:
            if copy[key] is schema[key]:
                copy[key] = schema[key].copy()
            copy[key][steps[1]] = change(steps, inner)
    return copy


def item_schema(part: Mapping[str, Any], index: int) -> Schema:
    prefix = part.get("prefixItems", ())
    schema: Schema = prefix[index] if index < len(prefix) else part.get("items", True)
    return schema


def referenced_name(schema: Schema) -> str | None:
    if isinstance(schema, dict) and "$ref" in schema:
        return split_pointer(schema["$ref"])[-1]
    return None


def unrolled(
    uses: Mapping[str, list[str]], combine: Callable[[list[int]], int] = sum
) -> dict[str, int]:
    """For each name that leads to no cycle, one more than what its uses combine to."""
    sorter, sizes = TopologicalSorter(uses), dict[str, int]()
    with suppress(CycleError):
        sorter.prepare()
    while ready := sorter.get_ready():
        for name in ready:
            sizes[name] = 1 + combine([0, *(sizes[used] for used in uses.get(name, ()))])
        sorter.done(*ready)
    return sizes


class Schemas:
    """A document's named schemas, and the questions that need them."""

    def __init__(self, named: Mapping[str, Schema]) -> None:
        self.named = named
        self._types: dict[str, frozenset[str]] = {}
        self._cycles_met = 0

    def conjuncts(self, schema: Schema) -> list[dict[str, Any]]:
        """The schema and all that must hold with it, through `$ref` and `allOf`."""
        return self._closure(schema, frozenset({"allOf"}))

    def describers(self, schema: Schema) -> list[dict[str, Any]]:
        """The conjuncts, and also every branch of a union or conditional that may apply."""
        return self._closure(schema, _DESCRIBING_IN_PLACE)

    def annotation(self, schema: Schema, keyword: str, default: Any = None) -> Any:
        """The nearest value of `keyword` among the conjuncts."""
        return next((each[keyword] for each in self.conjuncts(schema) if keyword in each), default)

    def reachable(self, schema: Schema) -> dict[str, Schema]:
        """The named schemas that this one refers to, at any distance."""
        found: dict[str, Schema] = {}
        pending = [schema]
        while pending:
            each = pending.pop()
            pending += (inner for _, inner in subschemas(each))
            name = referenced_name(each)
            if name is not None and name not in found:
                found[name] = self.named[name]
                pending.append(found[name])
        return found

    def types(self, schema: Schema, _open: frozenset[str] = frozenset()) -> frozenset[str]:
        """The types that a valid value may have, or more. `number` brings `integer` along."""
        if not isinstance(schema, dict):
            return ALL_TYPES if schema else frozenset()
        allowed = own_types(schema)
        name = referenced_name(schema)
        if name in _open:
            self._cycles_met += 1
        elif name is not None:
            allowed &= self._types_of_named(name, _open)
        for part in schema.get("allOf", ()):
            allowed &= self.types(part, _open)
        for keyword in ("anyOf", "oneOf"):
            if keyword in schema:
                allowed &= {kind for each in schema[keyword] for kind in self.types(each, _open)}
        return allowed

    def _types_of_named(self, name: str, open_names: frozenset[str]) -> frozenset[str]:
        if name in self._types:
            return self._types[name]
        cycles_met = self._cycles_met
        found = self.types(self.named[name], open_names | {name})
        if cycles_met == self._cycles_met:  # On a cycle, the answer depends on where it began.
            self._types[name] = found
        return found

    def _closure(self, schema: Schema, keywords: frozenset[str]) -> list[dict[str, Any]]:
        found: dict[int, dict[str, Any]] = {}
        pending = [schema]
        for each in pending:
            if isinstance(each, dict) and id(each) not in found:
                found[id(each)] = each
                if (name := referenced_name(each)) is not None:
                    pending.append(self.named[name])
                if not keywords.isdisjoint(each):
                    pending += (inner for steps, inner in subschemas(each) if steps[0] in keywords)
        return list(found.values())


def own_types(schema: Mapping[str, Any]) -> frozenset[str]:
    """What `type`, `enum` and `const` allow, without looking at other schemas."""
    declared = schema.get("type", ALL_TYPES)
    allowed = frozenset([declared] if isinstance(declared, str) else declared)
    if "number" in allowed:
        allowed |= {"integer"}
    if "enum" in schema:
        allowed &= set(map(json_type, schema["enum"]))
    if "const" in schema:
        allowed &= {json_type(schema["const"])}
    return allowed
