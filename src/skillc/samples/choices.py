"""The alternatives in a schema, and simple schemas whose values miss a given one."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

from skillc.samples.shapes import Options, Part, Shape
from skillc.schema.model import ALL_TYPES, Schema, Schemas, own_types, referenced_name

_OPPOSITE_BOUNDS = {
    "minimum": "exclusiveMaximum",
    "maximum": "exclusiveMinimum",
    "exclusiveMinimum": "maximum",
    "exclusiveMaximum": "minimum",
}
_SIZED = {"Length": "string", "Items": "array", "Properties": "object"}


class Choices:
    """Keeps what it derives, because the judge keeps a validator for each schema that it sees."""

    def __init__(self, named: Schemas) -> None:
        self._named = Schemas(named.named)
        self._decisions: dict[int, tuple[Part, list[Options]]] = {}
        self._opposites: dict[int, tuple[Schema, Options]] = {}
        self._weights: dict[int, int] = {}

    def decisions(self, part: Part) -> list[Options]:
        """In each option of a union, the branch comes first."""
        if id(part) not in self._decisions:
            self._decisions[id(part)] = part, list(self._find_decisions(part))
        return self._decisions[id(part)][1]

    def opposites(self, schema: Schema) -> Options:
        """Ways to miss the schema. The last asks for nothing and leaves it to chance."""
        if id(schema) not in self._opposites:
            found = [[each] for part in self._named.conjuncts(schema) for each in _opposites(part)]
            self._opposites[id(schema)] = schema, [*found, []]
        return self._opposites[id(schema)][1]

    def misses_beside(self, own: Schema, rival: Schema) -> list[Schema]:
        """The ways to miss `rival` that do not plainly contradict `own`."""
        shape = Shape(self._named, self._named.conjuncts(own), "request")

        def is_free(way: Schema) -> bool:
            part = way if isinstance(way, dict) else {}
            taken = shape.required + (shape.names if "required" in part else [])
            has_type = not shape.types.isdisjoint(own_types(part))
            return has_type and set(taken).isdisjoint(part.get("properties", ()))

        return [way for option in self.opposites(rival) for way in option if is_free(way)]

    def weight(self, option: list[Schema]) -> int:
        """Low for an option that leads to few other schemas, and so ends a recursion."""
        if id(option) not in self._weights:
            self._weights[id(option)] = sum(len(self._named.reachable(each)) for each in option)
        return self._weights[id(option)]

    def _find_decisions(self, part: Part) -> Iterator[Options]:
        for keyword in ("anyOf", "oneOf"):
            if keyword in part:
                yield [[branch, *_tag(part, branch)] for branch in part[keyword]]
        if "if" in part:
            otherwise = [[*each, part.get("else", True)] for each in self.opposites(part["if"])]
            yield [[part["if"], part.get("then", True)], *otherwise]
        if "not" in part:
            yield self.opposites(part["not"])
        for name, dependent in part.get("dependentSchemas", {}).items():
            yield [[{"required": [name]}, dependent], [{"properties": {name: False}}]]


_CHOICES: WeakKeyDictionary[Schemas, Choices] = WeakKeyDictionary()


def choices_of(schemas: Schemas) -> Choices:
    if schemas not in _CHOICES:
        _CHOICES[schemas] = Choices(schemas)
    return _CHOICES[schemas]


def _tag(union: Part, branch: Schema) -> list[Schema]:
    """Suggests the value that a discriminator expects for this branch."""
    name, discriminator = referenced_name(branch), union.get("discriminator")
    if name is None or not isinstance(discriminator, dict) or "propertyName" not in discriminator:
        return []
    mapping = discriminator.get("mapping", {})
    tags = [tag for tag, target in mapping.items() if target.rpartition("/")[2] == name]
    return [{"properties": {discriminator["propertyName"]: {"examples": tags or [name]}}}]


def _opposites(part: Part) -> Iterator[Schema]:
    for name in part.get("required", ()):
        yield {"type": "object", "properties": {name: False}}
    for name, inner in part.get("properties", {}).items():
        yield {"type": "object", "required": [name], "properties": {name: {"not": inner}}}
    for keyword, opposite in _OPPOSITE_BOUNDS.items():
        if keyword in part:
            yield {"type": "number", opposite: part[keyword]}
    for noun, kind in _SIZED.items():
        if part.get("min" + noun):
            yield {"type": kind, "max" + noun: part["min" + noun] - 1}
        if "max" + noun in part:
            yield {"type": kind, "min" + noun: part["max" + noun] + 1}
    if "items" in part:
        yield {"type": "array", "minItems": 1, "items": {"not": part["items"]}}
    if "not" in part:
        yield part["not"]
    if others := ALL_TYPES - own_types(part):
        yield {"type": sorted(others)}
