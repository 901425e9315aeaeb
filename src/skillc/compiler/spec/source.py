"""Parses one YAML or JSON file into a plain value, and records the position of each part."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from pathlib import Path

from skillc.compiler.spec.events import Event, LineColumn, SpecSyntaxError, limit_error, read_events
from skillc.core.diagnostics import Diagnostic, Location, Severity
from skillc.core.jsonvalue import (
    DEFAULT_DIGITS,
    Json,
    MalformedJsonError,
    descendants,
    exact_number,
    loads,
)
from skillc.core.project import SpecLimits

MAX_DEPTH = 150
"""The upper bound for the `spec_depth` setting, since validators and generators recurse."""

_LARGE_JSON_CHARACTERS = 500_000
_INDEX = re.compile(r"0|[1-9][0-9]{0,17}")
_CONSTANTS = {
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
class SpecFile:
    path: Path
    name: str
    """The path as diagnostics show it."""
    text: str
    value: Json = None
    start: LineColumn = (1, 1)
    positions: dict[int, dict[str, LineColumn]] = field(default_factory=dict)
    """Maps the `id()` of each list and dict to the positions of its items or keys."""
    _skips_positions: bool = False

    def value_at(self, steps: Iterable[str]) -> Json:
        """Returns None if a step does not exist."""
        node = self.value
        for step in steps:
            if not has_member(node, step):
                return None
            node = node[int(step) if isinstance(node, list) else step]
        return node

    def find(self, steps: Iterable[str]) -> tuple[LineColumn, Json]:
        """Returns the position of the last step that exists, and the value if all of them do."""
        if self._skips_positions:
            steps = tuple(steps)
            return self._with_positions.find(steps)[0], self.value_at(steps)
        position, node = self.start, self.value
        for step in steps:
            members = self.positions.get(id(node), {}) if isinstance(node, dict | list) else {}
            if step not in members:
                return position, None
            position, node = members[step], node[int(step) if isinstance(node, list) else step]
        return position, node

    def diagnostic(
        self, rule: str, message: str, at: LineColumn, hint: str, severity: Severity = "error"
    ) -> Diagnostic:
        found = Diagnostic(rule, message, Location(self.name, *at), severity, hint)
        return found.with_line("".join(self._lines[at[0] - 1 : at[0]]))

    def parse(self, limits: SpecLimits) -> list[Diagnostic]:
        """Sets `value` and returns the recoverable errors. Other errors raise SpecSyntaxError."""
        if (value := _large_json(self.text, limits)) is not None:
            self.value, self._skips_positions = value, True
            return []
        return self._build(limits)

    def _build(self, limits: SpecLimits) -> list[Diagnostic]:
        builder = _ValueBuilder(self, limits)
        for event in read_events(self.text, json_only=self.path.suffix.lower() == ".json"):
            builder.feed(event)
        return builder.errors

    @cached_property
    def names_dialect(self) -> bool:
        return "json-schema.org" in self.text

    @cached_property
    def _with_positions(self) -> "SpecFile":
        """The file is read again, and is known to be within its limits."""
        copy = SpecFile(self.path, self.name, self.text)
        copy._build(SpecLimits(len(self.text), len(self.text), MAX_DEPTH))
        return copy

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")


def has_member(node: Json, step: str) -> bool:
    if isinstance(node, list):
        return bool(_INDEX.fullmatch(step)) and int(step) < len(node)
    return isinstance(node, dict) and step in node


def _large_json(text: str, limits: SpecLimits) -> Json:
    """The value of a large JSON object that has no error, or else None.

    Recording positions takes ten times as long, and most of a vendor's spec never needs one.
    """
    if len(text) < _LARGE_JSON_CHARACTERS or not text.startswith("{"):
        return None
    if sum(map(text.count, ",:[{")) >= limits.spec_nodes:
        return None
    try:
        value = loads(text, depth=min(limits.spec_depth, MAX_DEPTH))
    except MalformedJsonError:
        return None
    for node in descendants(value):
        if type(node) is dict or type(node) is list:
            members: Json = node.items() if type(node) is dict else enumerate(node)
            for key, member in members:
                if type(member) is float or type(member) is Decimal:
                    node[key] = _whole_as_int(member)
    return value


@dataclass
class _ParsedValue:
    value: Json
    event: Event
    values: int = 1
    characters: int = 0
    height: int = 0
    key: Event | None = None
    """While a map is being read, this is the key whose value comes next."""
    merged: set[str] = field(default_factory=set)


class _ValueBuilder:
    """Builds a file's value from its events, and enforces the limits on size and depth."""

    def __init__(self, source: SpecFile, limits: SpecLimits) -> None:
        self.errors: list[Diagnostic] = []
        self._source, self._limits = source, limits
        self._depth = min(limits.spec_depth, MAX_DEPTH)
        self._open: list[_ParsedValue] = []
        self._anchors: dict[str, _ParsedValue] = {}
        self._values = self._characters = 0

    def feed(self, event: Event) -> None:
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

    def _start(self, event: Event) -> _ParsedValue:
        if event.kind == "alias":
            if event.text not in self._anchors:
                message = f"the alias *{event.text} has no complete anchor before it"
                hint = "define the anchor first; for recursion use $ref, and quote other text"
                raise SpecSyntaxError(message, event.position, hint)
            node = self._anchors[event.text]
        elif event.kind in ("map", "list"):
            node = _ParsedValue({} if event.kind == "map" else [], event, height=1)
        else:
            node = _ParsedValue(event.text, event, characters=len(event.text))
        self._values += node.values
        self._characters += node.characters
        if len(self._open) + node.height > self._depth:
            message = f"values are nested more than {self._depth} levels deep"
            raise limit_error(message, event.position, "spec_depth")
        if self._values > self._limits.spec_nodes:
            message = f"the file holds more than {self._limits.spec_nodes:,} values, with aliases"
            raise limit_error(message, event.position, "spec_nodes")
        if self._characters > self._limits.spec_bytes:
            message = f"aliases expand the file to more than {self._limits.spec_bytes:,} bytes"
            raise limit_error(message, event.position, "spec_bytes")
        return node

    def _attach(self, parent: _ParsedValue, node: _ParsedValue, position: LineColumn) -> None:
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
                raise SpecSyntaxError("a key must be text, not a list or a map", position, hint)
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

    def _merge(self, parent: _ParsedValue, value: Json, position: LineColumn) -> None:
        positions = self._source.positions
        for mapping in value if isinstance(value, list) else [value]:
            if not isinstance(mapping, dict):
                hint = "name the anchor of a map, as in <<: *base"
                raise SpecSyntaxError("only maps can be merged with <<", position, hint)
            for key in [key for key in mapping if key not in parent.value]:
                parent.merged.add(key)
                parent.value[key] = mapping[key]
                positions[id(parent.value)][key] = positions[id(mapping)][key]


def _value_of(node: _ParsedValue) -> Json:
    kind, text, position, _ = node.event
    if kind != "plain":
        return node.value
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    number = _NUMBER.fullmatch(text)
    if number is None:
        return text
    try:
        return _number(text, number.lastgroup)
    except MalformedJsonError as error:
        hint = "write a shorter, finite number, or quote it if it is text"
        raise SpecSyntaxError(str(error), position, hint) from None


def _number(text: str, form: str | None) -> int | float | Decimal:
    if form == "infinite":
        raise MalformedJsonError(f"{text} is not a JSON number")
    if len(text) > DEFAULT_DIGITS:
        raise MalformedJsonError(f"a number has more than {DEFAULT_DIGITS} digits")
    if form != "fraction":
        return int(text, 10 if form == "integer" else 0)
    return _whole_as_int(exact_number(text))


def _whole_as_int(number: float | Decimal) -> int | float | Decimal:
    """2.0 is the integer 2, as tools that convert between YAML and JSON also see it."""
    return int(number) if -(2**64) < number < 2**64 and number == int(number) else number
