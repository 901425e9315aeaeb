"""Finds the operation for a method and a path."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.parse import unquote

from skillc.core.contract.model import Operation
from skillc.core.wire.problems import Problem

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_MAX_MIXED_SEGMENT_LENGTH = 2048

Found = tuple[Operation, dict[str, str]]
"""An operation and its path parameters, which are still percent-encoded."""


@dataclass
class PathItem:
    """The operations on paths that differ only in the names of their parameters."""

    segments: list[str | re.Pattern[str] | None]
    """Fixed text, a pattern where text and parameters mix, or None for one parameter."""
    operations: dict[str, tuple[Operation, list[str]]] = field(default_factory=dict)

    def values(self, segments: list[str]) -> list[str] | None:
        values: list[str] = []
        for own, given in zip(self.segments, segments, strict=True):
            if own == given:
                continue
            if own is None and given:
                values.append(given)
            elif isinstance(own, re.Pattern):
                found = own.fullmatch(given) if len(given) <= _MAX_MIXED_SEGMENT_LENGTH else None
                if not found:
                    return None
                values += found.groups()
            elif own != unquote(given):
                return None
        return values


class PathTable:
    """Works on percent-encoded paths, so that an escaped slash stays inside its parameter."""

    def __init__(self, operations: Iterable[Operation]) -> None:
        items: dict[str, PathItem] = {}
        for operation in operations:
            shape = PLACEHOLDER.sub("{}", operation.path)
            if shape not in items:
                items[shape] = PathItem([_segment(segment) for segment in shape.split("/")])
            names = PLACEHOLDER.findall(operation.path)
            items[shape].operations.setdefault(operation.method, (operation, names))
        self.items = sorted(items.values(), key=lambda item: list(map(_looseness, item.segments)))
        self._by_length: dict[int, list[PathItem]] = {}
        for item in self.items:
            self._by_length.setdefault(len(item.segments), []).append(item)

    def match(self, path: str) -> tuple[PathItem, list[str]] | None:
        segments = path.split("/")
        for item in self._by_length.get(len(segments), ()):
            if (values := item.values(segments)) is not None:
                return item, values
        return None

    def find(self, method: str, path: str) -> Found:
        found = self.match(path)
        if found is None:
            raise Problem("not_found")
        item, values = found
        if method not in item.operations:
            raise Problem("method_not_allowed", headers={"Allow": ", ".join(item.operations)})
        operation, names = item.operations[method]
        return operation, dict(zip(names, values, strict=True))


def _segment(shape: str) -> str | re.Pattern[str] | None:
    if shape == "{}":
        return None
    if "{}" not in shape:
        return unquote(shape)
    first, second, *rest = map(_plain_or_encoded, shape.split("{}"))
    # Atomic groups keep the match from backtracking over every split.
    middle = "".join(f"(?>(.+?){text})" for text in rest[:-1])
    return re.compile(f"{first}(.+){second}{middle}" + (f"(.+){rest[-1]}" if rest else ""))


def _plain_or_encoded(text: str) -> str:
    return "".join(
        f"(?:{re.escape(c)}|(?i:{''.join(f'%{byte:02x}' for byte in c.encode())}))"
        for c in unquote(text)
    )


def _looseness(segment: str | re.Pattern[str] | None) -> tuple[int, int]:
    if isinstance(segment, re.Pattern):
        return 1, -len(segment.pattern)
    return (2, 0) if segment is None else (0, 0)
