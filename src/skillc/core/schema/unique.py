"""`uniqueItems` in about linear time, also where unique lists are nested in each other.

jsonschema-rs hashes a number by its nearest float, so a list of long numbers that share one takes
quadratic time: minutes for a few kilobytes. And hashing whole items reads a value once for each
list around it. Here an item is read only as far as it is equal to another.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from decimal import Decimal
from itertools import islice
from typing import Any

from skillc.core.jsonvalue import Json, as_decimal

_FIRST_TOKENS = 4


class UniqueItems:
    """A custom keyword for jsonschema-rs."""

    def __init__(self, parent_schema: dict[str, Any], value: Any, schema_path: Any) -> None:
        pass

    def validate(self, instance: Json) -> None:
        if isinstance(instance, list) and len(instance) > 1 and _has_duplicates(instance):
            raise ValueError("not unique")


def _has_duplicates(items: list[Json]) -> bool:
    if set(map(type, items)) == {str}:
        return len(set(items)) < len(items)
    scalars = [_scalar(item) for item in items if type(item) not in (dict, list)]
    if len(set(scalars)) < len(scalars):
        return True
    # Each group holds items that are equal so far, and is split by their next tokens.
    groups = [([_tokens(item) for item in items if type(item) in (dict, list)], _FIRST_TOKENS)]
    while groups:
        group, count = groups.pop()
        by_tokens = defaultdict(list)
        for tokens in group:
            by_tokens[tuple(islice(tokens, count))].append(tokens)
        for read, alike in by_tokens.items():
            if len(alike) > 1:
                if len(read) < count:
                    return True
                groups.append((alike, 2 * count))
    return False


def _tokens(value: Json) -> Iterator[Hashable]:
    """Flattens a value. Two values give the same tokens if and only if they are equal as JSON."""
    pending = [value]
    while pending:
        item = pending.pop()
        if type(item) is list:
            yield list, len(item)
            pending += item
        elif type(item) is dict:
            yield (keys := tuple(sorted(item)))
            pending += map(item.__getitem__, keys)
        else:
            yield _scalar(item)


def _scalar(value: Json) -> Hashable:
    """Numbers become bytes, whose hash is randomised, so that a caller cannot force collisions."""
    kind = type(value)
    if kind is int or kind is float or kind is Decimal:
        return b"%x/%x" % (value if kind is int else as_decimal(value)).as_integer_ratio()
    scalar: Hashable = value
    return scalar
