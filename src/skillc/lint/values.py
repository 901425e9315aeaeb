"""The values that a skill exchanges, each with all the schemas that speak of it at once.

A bound may stand in an `allOf` sibling and a type behind a `$ref`, so no schema is judged alone.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

from skillc.contract.model import Contract, Media, Parameter
from skillc.jsonvalue import pointer
from skillc.schema.model import ALL_TYPES, Schema, own_types, referenced_name, subschemas
from skillc.schema.views import HIDING_KEYWORD, Direction

Parts = dict[str, Schema]
"""Schemas that hold together, by pointer."""

# Unions multiply. Past these counts, further combinations are not looked at.
_MAX_CASES = 500
_MAX_VALUES_PER_ROOT = 20_000
_INNER = ("properties", "patternProperties", "additionalProperties", "unevaluatedProperties")
_ITEMS = ("items", "prefixItems", "unevaluatedItems")


@dataclass(frozen=True)
class Value:
    """One case of a value: one branch of each of its unions has been chosen."""

    parts: dict[str, dict[str, Any]]

    @cached_property
    def types(self) -> frozenset[str]:
        return ALL_TYPES.intersection(*map(own_types, self.parts.values()))

    @property
    def is_typed(self) -> bool:
        return self.has("type", "enum", "const")

    @property
    def pointer(self) -> str:
        """The schema that gives the type, which is where a bound belongs."""
        typed = (at for at, part in self.parts.items() if "type" in part)
        return next(typed, next(reversed(self.parts)))

    def has(self, *keywords: str) -> bool:
        return bool(self.all(*keywords))

    def all(self, *keywords: str) -> list[Any]:
        return [part[key] for part in self.parts.values() for key in keywords if key in part]

    def is_any(self, kind: str) -> bool:
        """Whether it is declared to be of this type, and is not one of a list of values."""
        return self.has("type") and kind in self.types and not self.has("enum", "const")


_found: WeakKeyDictionary[Contract, dict[Direction, list[Value]]] = WeakKeyDictionary()


def values(contract: Contract, direction: Direction) -> list[Value]:
    known = _found.setdefault(contract, {})
    if direction not in known:
        known[direction] = list(_explore(contract, direction))
    return known[direction]


def conjuncts(contract: Contract, parts: Parts) -> Parts:
    """The parts with all that they bring along through `$ref` and `allOf`."""
    found: Parts = {}
    pending = list(parts.items())
    for at, schema in pending:
        if at not in found:
            found[at] = schema
            if (name := referenced_name(schema)) is not None:
                target = pointer("components", "schemas", name)
                pending.append((target, contract.schemas.named[name]))
            pending += _branches(at, schema, "allOf")
    return found


def _roots(contract: Contract, direction: Direction) -> Iterator[Parts]:
    for operation in contract.operations.values():
        named: Iterable[Parameter] = operation.parameters
        content: Iterable[Media] = operation.body.content if operation.body else ()
        if direction == "response":
            named = (each for response in operation.responses for each in response.headers)
            content = (each for response in operation.responses for each in response.content)
        yield from ({each.schema_pointer: each.schema} for each in named)
        yield from ({each.pointer: each.schema} for each in content if each.is_json)


def _explore(contract: Contract, direction: Direction) -> Iterator[Value]:
    seen: set[frozenset[str]] = set()
    for root in _roots(contract, direction):
        pending = [root]
        for parts in islice(pending, _MAX_VALUES_PER_ROOT):
            whole = conjuncts(contract, parts)
            telling = frozenset(at for at, each in whole.items() if not _only_refers(each))
            if telling in seen:
                continue
            seen.add(telling)
            for case in islice(_cases(contract, whole), _MAX_CASES):
                if all(each is not False for each in case.values()):
                    value = Value({at: s if isinstance(s, dict) else {} for at, s in case.items()})
                    if value.types and {} not in value.all("not"):
                        yield value
                        pending += _inner(contract, value, HIDING_KEYWORD[direction])


def _only_refers(schema: Schema) -> bool:
    return (
        isinstance(schema, dict) and "$ref" in schema and schema.keys() <= {"$ref", "description"}
    )


def _branches(at: str, schema: Schema, keyword: str) -> list[tuple[str, Schema]]:
    listed = schema.get(keyword, ()) if isinstance(schema, dict) else ()
    return [(f"{at}/{keyword}/{index}", each) for index, each in enumerate(listed)]


def _unions(parts: Parts) -> Iterator[tuple[str, list[tuple[str, Schema]]]]:
    for at, schema in parts.items():
        if isinstance(schema, dict):
            for keyword in ("oneOf", "anyOf"):
                if keyword in schema:
                    yield f"{at}/{keyword}", _branches(at, schema, keyword)
            if "if" in schema:
                sides = ("then", "else")
                yield (
                    f"{at}/if",
                    [(f"{at}/{k}", schema[k]) if k in schema else (at, schema) for k in sides],
                )


def _cases(contract: Contract, parts: Parts) -> Iterator[Parts]:
    pending: list[tuple[Parts, frozenset[str]]] = [(parts, frozenset())]
    while pending:
        parts, chosen = pending.pop()
        union = next((each for each in _unions(parts) if each[0] not in chosen), None)
        if union is None:
            yield parts
        else:
            pending += (
                (parts | conjuncts(contract, {at: branch}), chosen | {union[0]})
                for at, branch in reversed(union[1])
            )


def _inner(contract: Contract, value: Value, hiding_keyword: str) -> Iterator[Parts]:
    keywords = _INNER * ("object" in value.types) + _ITEMS * ("array" in value.types)
    groups: dict[tuple[str | int, ...], Parts] = defaultdict(dict)
    for at, part in value.parts.items():
        for steps, inner in subschemas(part):
            # `additionalProperties: true` leaves an object open, which has its own rule.
            if steps[0] in keywords and (inner is not True or steps[0] not in _INNER[2:]):
                groups[steps][at + pointer(*steps)] = inner
    for parts in groups.values():
        if not any(contract.schemas.annotation(each, hiding_keyword) for each in parts.values()):
            yield parts
