"""The values that a skill exchanges, each with all the schemas that apply to it at once.

A bound may be in an `allOf` sibling and a type behind a `$ref`, so no schema is checked alone.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from weakref import WeakKeyDictionary

from skillc.contract.model import Contract, Media
from skillc.schema.model import JsonPath, Schema
from skillc.schema.sets import SchemaSet, conjuncts
from skillc.schema.views import Direction, is_hidden
from skillc.wire.codecs import codec_for

# Unions multiply. Past these counts, further combinations are not looked at.
_MAX_CASES = 500
_MAX_VALUES_PER_ROOT = 20_000
_OTHER_PROPERTIES = ("additionalProperties", "unevaluatedProperties")
_CHILDREN = {
    "object": ("properties", "patternProperties", *_OTHER_PROPERTIES),
    "array": ("items", "prefixItems", "unevaluatedItems"),
}
_found: WeakKeyDictionary[Contract, dict[Direction, list[SchemaSet]]] = WeakKeyDictionary()


def values(contract: Contract, direction: Direction) -> list[SchemaSet]:
    """One for each case of each value. In a case, one branch of every union has been chosen."""
    known = _found.setdefault(contract, {})
    if direction not in known:
        known[direction] = list(_explore(contract, direction))
    return known[direction]


def _explore(contract: Contract, direction: Direction) -> Iterator[SchemaSet]:
    seen: set[frozenset[Schema]] = set()
    for operation in contract.operations.values():
        for owner in operation.schema_owners(direction):
            if isinstance(owner, Media) and not codec_for(owner).is_structured:
                continue
            pending = [[owner.schema]]
            for schemas in islice(pending, _MAX_VALUES_PER_ROOT):
                whole = conjuncts(*schemas)
                if (key := frozenset(part for part in whole if not _only_refers(part))) in seen:
                    continue
                seen.add(key)
                for case in islice(_cases(whole), _MAX_CASES):
                    if case.types and all(other.source != {} for other in case.all(Schema.not_)):
                        yield case
                        pending += _children(case, direction)


def _only_refers(schema: Schema) -> bool:
    return schema.ref is not None and schema.keywords.keys() <= {"$ref", "description"}


def _choices(parts: SchemaSet) -> Iterator[tuple[str, Sequence[Schema]]]:
    yield from ((part.at(keyword), part.get(keyword)) for part, keyword in parts.unions())
    for part in parts.having(Schema.if_):
        yield part.at(Schema.if_), [part.then or part, part.else_ or part]


def _cases(whole: SchemaSet) -> Iterator[SchemaSet]:
    pending: list[tuple[SchemaSet, frozenset[str]]] = [(whole, frozenset())]
    while pending:
        parts, decided = pending.pop()
        at, branches = next((item for item in _choices(parts) if item[0] not in decided), ("", ()))
        if not branches:
            yield parts
        for branch in reversed(branches):
            pending.append((SchemaSet([*parts, *conjuncts(branch)]), decided | {at}))


def _children(value: SchemaSet, direction: Direction) -> list[list[Schema]]:
    keywords = [keyword for name in _CHILDREN if name in value.types for keyword in _CHILDREN[name]]
    groups: dict[JsonPath, list[Schema]] = defaultdict(list)
    for path, child in (item for part in value for item in part.children()):
        # `additionalProperties: true` leaves an object open, which has its own rule.
        if path[0] in keywords and not (child.is_true and path[0] in _OTHER_PROPERTIES):
            groups[path].append(child)
    return [
        group
        for group in groups.values()
        if not any(is_hidden(child, direction) for child in group)
    ]
