"""One file of a spec: its plain JSON value, and where each part of it was written."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from pathlib import Path

from skillc.diagnostics import Diagnostic, Location, Severity
from skillc.jsonvalue import DEFAULT_DIGITS, Json, MalformedJsonError, exact_number
from skillc.project import SpecLimits
from skillc.spec.events import Event, Position, Unreadable, events, past_limit

MAX_DEPTH = 150
"""No setting lifts `spec_depth` above this: validators and generators recurse."""

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"(?P<integer>[-+]?[0-9]+)|(?P<prefixed>0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|(?P<fraction>[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<infinite>[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))"
)


@dataclass(eq=False)
class Source:
    path: Path
    name: str
    """As diagnostics show it."""
    text: str
    value: Json = None
    start: Position = (1, 1)
    positions: dict[int, dict[str, Position]] = field(default_factory=dict)
    """By the identity of a container: where each of its keys or items is."""

    def find(self, steps: Iterable[str]) -> tuple[Position, Json]:
        """The position of the last step that exists, and the value if all of them do."""
        position, node = self.start, self.value
        for step in steps:
            members = self.positions.get(id(node), {}) if isinstance(node, dict | list) else {}
            if step not in members:
                return position, None
            position, node = members[step], node[int(step) if isinstance(node, list) else step]
        return position, node

    def diagnostic(
        self, rule: str, message: str, at: Position, hint: str, severity: Severity = "error"
    ) -> Diagnostic:
        excerpt = "".join(self._lines[at[0] - 1 : at[0]])
        return Diagnostic(rule, message, Location(self.name, *at), severity, hint, excerpt=excerpt)

    def parse(self, limits: SpecLimits) -> list[Diagnostic]:
        """Sets the value. Returns the faults that reading can go on from, and raises any other."""
        builder = _Builder(self, limits)
        for event in events(self.text, json_only=self.path.suffix.lower() == ".json"):
            builder.take(event)
        return builder.errors

    @cached_property
    def names_dialect(self) -> bool:
        return "json-schema.org" in self.text

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")


@dataclass
class _Node:
    value: Json
    event: Event
    values: int = 1
    characters: int = 0
    height: int = 0
    key: Event | None = None
    """In an open map: the key whose value comes next."""
    merged: set[str] = field(default_factory=set)


class _Builder:
    def __init__(self, source: Source, limits: SpecLimits) -> None:
        self.errors: list[Diagnostic] = []
        self._source, self._limits = source, limits
        self._depth = min(limits.spec_depth, MAX_DEPTH)
        self._open: list[_Node] = []
        self._anchors: dict[str, _Node] = {}
        self._values = self._characters = 0

    def take(self, event: Event) -> None:
        if event.kind == "end":
            node = self._open.pop()
            event = node.event
        else:
            node = self._start(event)
            if event.kind in ("map", "list"):
                self._source.positions[id(node.value)] = {}
                self._open.append(node)
                return
        if event.anchor:
            self._anchors[event.anchor] = node
        if self._open:
            self._attach(self._open[-1], node, event.position)
        else:
            self._source.value, self._source.start = _value_of(node), event.position

    def _start(self, event: Event) -> _Node:
        if event.kind == "alias":
            if event.text not in self._anchors:
                message = f"the alias *{event.text} has no complete anchor before it"
                hint = "define the anchor first; for recursion use $ref, and quote other text"
                raise Unreadable(message, event.position, hint)
            node = self._anchors[event.text]
        elif event.kind in ("map", "list"):
            node = _Node({} if event.kind == "map" else [], event, height=1)
        else:
            node = _Node(event.text, event, characters=len(event.text))
        self._values += node.values
        self._characters += node.characters
        if len(self._open) + node.height > self._depth:
            message = f"values are nested more than {self._depth} levels deep"
            raise past_limit(message, event.position, "spec_depth")
        if self._values > self._limits.spec_nodes:
            message = f"the file holds more than {self._limits.spec_nodes:,} values, with aliases"
            raise past_limit(message, event.position, "spec_nodes")
        if self._characters > self._limits.spec_bytes:
            message = f"aliases expand the file to more than {self._limits.spec_bytes:,} bytes"
            raise past_limit(message, event.position, "spec_bytes")
        return node

    def _attach(self, parent: _Node, node: _Node, position: Position) -> None:
        parent.values += node.values
        parent.characters += node.characters
        parent.height = max(parent.height, node.height + 1)
        positions = self._source.positions[id(parent.value)]
        if isinstance(parent.value, list):
            positions[str(len(parent.value))] = position
            parent.value.append(_value_of(node))
        elif parent.key is None:
            if node.height:
                hint = "quote a value that starts with { or ["
                raise Unreadable("a key must be text, not a list or a map", position, hint)
            parent.key = node.event._replace(position=position)
        else:
            key, parent.key = parent.key, None
            if key[:2] == ("plain", "<<"):
                self._merge(parent, node.value, key.position)
            elif key.text in parent.value and key.text not in parent.merged:
                message = f"the key {key.text!r} is already on line {positions[key.text][0]}"
                hint = "merge the two, or rename one"
                self.errors.append(
                    self._source.diagnostic("duplicate-key", message, key.position, hint)
                )
            else:
                parent.merged.discard(key.text)
                parent.value[key.text], positions[key.text] = _value_of(node), key.position

    def _merge(self, parent: _Node, value: Json, position: Position) -> None:
        positions = self._source.positions
        for each in value if isinstance(value, list) else [value]:
            if not isinstance(each, dict):
                hint = "name the anchor of a map, as in <<: *base"
                raise Unreadable("only maps can be merged with <<", position, hint)
            for key in [key for key in each if key not in parent.value]:
                parent.merged.add(key)
                parent.value[key] = each[key]
                positions[id(parent.value)][key] = positions[id(each)][key]


def _value_of(node: _Node) -> Json:
    kind, text, position, _ = node.event
    if kind != "plain":
        return node.value
    if text in _WORDS:
        return _WORDS[text]
    number = _NUMBER.fullmatch(text)
    if number is None:
        return text
    try:
        return _number(text, number.lastgroup)
    except MalformedJsonError as error:
        hint = "write a shorter, finite number, or quote it if it is text"
        raise Unreadable(str(error), position, hint) from None


def _number(text: str, form: str | None) -> int | float | Decimal:
    if form == "infinite":
        raise MalformedJsonError(f"{text} is not a JSON number")
    if len(text) > DEFAULT_DIGITS:
        raise MalformedJsonError(f"a number has more than {DEFAULT_DIGITS} digits")
    if form != "fraction":
        return int(text, 10 if form == "integer" else 0)
    number = exact_number(text)
    # 2.0 is the integer 2, as tools that convert between YAML and JSON also see it.
    return int(number) if -(2**64) < number < 2**64 and number == int(number) else number
