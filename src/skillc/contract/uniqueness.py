"""`uniqueItems` in linear time.

jsonschema-rs hashes a number by its nearest float, so a list of long numbers that share one takes
quadratic time: minutes for a few kilobytes.
"""

from collections.abc import Hashable
from decimal import Decimal
from typing import Any

from skillc.jsonvalue import Json, as_decimal


class UniqueItems:
    def __init__(self, parent_schema: dict[str, Any], value: Any, schema_path: Any) -> None:
        pass

    def validate(self, instance: Json) -> None:
        if isinstance(instance, list) and len(set(map(_key, instance))) < len(instance):
            raise ValueError("not unique")


def _key(value: Json) -> Hashable:
    """Equal for equal JSON values. Numbers become bytes, whose hash a caller cannot choose."""
    kind = type(value)
    if kind is dict:
        return frozenset(zip(value, map(_key, value.values()), strict=True))
    if kind is list:
        return tuple(map(_key, value))
    if kind is int or kind is float or kind is Decimal:
        return b"%x/%x" % (value if kind is int else as_decimal(value)).as_integer_ratio()
    scalar: Hashable = value
    return scalar
