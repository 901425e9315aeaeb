"""Projects schemas onto shapes and classes.

A shape allows everything that its schema does, and usually more: the schema itself judges.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from skillc.codegen.composition import (
    deciding_branches,
    having,
    is_closed,
    only_reference,
    properties,
    unions,
)
from skillc.codegen.nodes import Node, class_name, component, conjuncts, notes_on, preferred_name_at
from skillc.codegen.shapes import ANY, NULL, Definition, Member, Shape, union
from skillc.contract.model import Api
from skillc.jsonvalue import Json, descendants, json_type, split_pointer
from skillc.schema.model import ALL_TYPES
from skillc.wire.messages import ABSENT

_RICH_FORMATS = ("date", "date-time", "uuid")
_MIN_DATE_TIME_LENGTH = len("2026-01-31T09:30:00Z")


class Projection:
    """For one API. It adds to `definitions`, which a skill shares with its upstreams."""

    def __init__(
        self,
        api: Api,
        definitions: dict[str, Definition],
        *,
        rich: bool,
        pointer_prefix: str = "",
        name_prefix: str = "",
    ) -> None:
        self._api = api
        self._schemas = api.schemas
        self._definitions = definitions
        self._rich = rich
        self._pointer_prefix = pointer_prefix
        self._name_prefix = name_prefix
        self._roots: dict[str, str] = {}
        self._named: dict[str, Shape] = {}
        self._unfilled: list[Callable[[], None]] = []
        self._in_place: set[str] = set()
        self._in_progress: set[tuple[str, ...]] = set()

    def name_root(self, at: str, name: str) -> None:
        """Inline schemas at and below this pointer are named after `name`."""
        self._roots.setdefault(at, name)

    def named(self, name: str) -> Shape:
        node = component(self._schemas, name)
        if name in self._in_place:
            return ANY
        if name not in self._named:
            definition = self._define([node])
            self._named[name] = definition.reference
            self._in_place.add(name)
            shape = self._build([node], is_named=True)
            self._in_place.remove(name)
            if definition.members is None:
                definition.shape = shape
            if definition.members is not None or shape in (ANY, NULL):
                self._named[name] = shape
        return self._named[name]

    def shape(self, *nodes: Node) -> Shape:
        """For a value that must fit all these schemas."""
        key = tuple(node.pointer for node in nodes)
        if key in self._in_progress:
            return ANY
        self._in_progress.add(key)
        try:
            return self._build(nodes)
        finally:
            self._in_progress.remove(key)

    def member(self, name: str, nodes: Sequence[Node], required: bool, about: str = "") -> Member:
        parts = conjuncts(self._schemas, nodes)
        default = next(
            (p.schema["default"] for p in reversed(parts) if "default" in p.schema), ABSENT
        )
        if default is not ABSENT and (required or not self._is_usable(nodes, default)):
            default = ABSENT
        one_way = any(p.schema.get("readOnly") or p.schema.get("writeOnly") for p in parts)
        description, rules = notes_on(nodes)
        return Member(
            wire_name=name,
            shape=self.shape(*nodes),
            required=required and not one_way,
            nullable=self._allows_null(nodes),
            default=default,
            notes=(about or description, rules),
        )

    def group(self, key: str, name: str, members: list[Member], note: str) -> Shape:
        """A class that no single schema describes."""
        definition = self._add(self._pointer_prefix + key, name)
        definition.members, definition.notes = members, (note,)
        return definition.reference

    def finish(self) -> None:
        """Classes are filled last, so that deep and recursive schemas need no deep stack."""
        while self._unfilled:
            self._unfilled.pop(0)()

    def _build(self, nodes: Sequence[Node], is_named: bool = False) -> Shape:
        if (name := only_reference(nodes, is_named)) is not None:
            return self.named(name)
        types = ALL_TYPES.intersection(*(self._schemas.types(node.schema) for node in nodes))
        parts = conjuncts(self._schemas, nodes)
        if branches := deciding_branches(self._schemas, nodes, parts):
            return union(self.shape(branch) for branch in branches)
        if types == ALL_TYPES:
            # Authors often leave the type out. Any other value reaches the handler as it is.
            implied = {"object": "properties", "array": "items"}
            types = frozenset(kind for kind, keyword in implied.items() if having(parts, keyword))
        if "number" in types:
            types -= {"integer"}
        return union(self._of_type(kind, nodes, parts) for kind in sorted(types, reverse=True))

    def _of_type(self, kind: str, nodes: Sequence[Node], parts: list[Node]) -> Shape:
        match kind:
            case "string":
                return self._string(parts)
            case "number" if self._rich and any(
                json_type(step.schema) == "number" for step in having(parts, "multipleOf")
            ):
                return {"type": "number", "format": "decimal"}
            case "array":
                with self._descending():
                    return {"type": "array", "items": self._items(parts)}
            case "object":
                return self._object(nodes, parts)
        return {"type": kind}

    def _string(self, parts: list[Node]) -> Shape:
        listings = [each.schema for each in having(parts, "enum")]
        listings += ([each.schema] for each in having(parts, "const"))
        if listings:
            texts = (each for each in listings[0] if isinstance(each, str))
            common = [text for text in texts if all(text in other for other in listings[1:])]
            return {"type": "string", "enum": common} if common else ANY
        formats = [each.schema for each in having(parts, "format") if each.schema in _RICH_FORMATS]
        # A rich type respells its value, which these may then refuse.
        is_spelled = having(parts, "pattern") or (
            formats[:1] == ["date-time"]
            and any(each.schema > _MIN_DATE_TIME_LENGTH for each in having(parts, "minLength"))
        )
        if self._rich and formats and (formats[0] == "date" or not is_spelled):
            return {"type": "string", "format": formats[0]}
        return {"type": "string"}

    def _items(self, parts: list[Node]) -> Shape:
        for part in parts:
            if fixed := part.children("prefixItems"):
                is_full = part.schema.get("maxItems", len(fixed) + 1) <= len(fixed)
                rest = [] if is_full else having([part], "items") or [Node(True, "")]
                return self._any_of([*fixed, *rest])
        return self.shape(*having(parts, "items"))

    def _object(self, nodes: Sequence[Node], parts: list[Node]) -> Shape:
        is_open = not is_closed(self._schemas, parts)
        if is_open and not properties(parts):
            with self._descending():
                return {"type": "object", "additionalProperties": self._values(parts)}
        definition = self._define(nodes)
        if definition.members is None:
            members = definition.members = []
            definition.is_open = is_open
            definition.pointers = tuple(self._pointer_prefix + node.pointer for node in nodes)
            self._unfilled.append(lambda: members.extend(self._members(parts)))
        return definition.reference

    def _values(self, parts: list[Node]) -> Shape:
        for part in parts:
            if "additionalProperties" in part.schema:
                rest = part.child("additionalProperties")
                return self._any_of([*part.children("patternProperties"), rest])
        return ANY

    def _members(self, parts: list[Node]) -> Iterator[Member]:
        required = dict.fromkeys(name for each in having(parts, "required") for name in each.schema)
        declared = properties(parts)
        for name, nodes in declared.items():
            yield self.member(name, nodes, name in required)
        describers = (each for part in parts for each in self._schemas.describers(part.schema))
        conditional = dict.fromkeys(
            name for each in describers for name in each.get("properties", ())
        )
        for name in conditional | required:
            if name not in declared:
                yield Member(name, self._in_branches(name, parts), required=False, nullable=True)

    def _in_branches(self, name: str, parts: list[Node]) -> Shape:
        """A property of some branches has a type only if the others rule it out."""
        for _, branches in unions(parts):
            inner = [conjuncts(self._schemas, [branch]) for branch in branches]
            found = [properties(each).get(name) for each in inner]
            if all(
                nodes or is_closed(self._schemas, each)
                for nodes, each in zip(found, inner, strict=True)
            ):
                return union(self.shape(*nodes) for nodes in found if nodes)
        return ANY

    def _any_of(self, nodes: list[Node]) -> Shape:
        return union(self.shape(node) for node in nodes if node.schema is not False)

    def _allows_null(self, nodes: Sequence[Node]) -> bool:
        if any("null" not in self._schemas.types(node.schema) for node in nodes):
            return False
        describers = (each for node in nodes for each in self._schemas.describers(node.schema))
        is_plain = all(each.keys().isdisjoint(("not", "if", "oneOf")) for each in describers)
        return is_plain or self._accepts(nodes, None)

    def _is_usable(self, nodes: Sequence[Node], default: Json) -> bool:
        """An object as the default inside a recursive schema could bring defaults without end."""
        if any(isinstance(each, dict) for each in descendants(default)):
            for node in nodes:
                steps = split_pointer(node.pointer)
                is_named = steps[:2] == ["components", "schemas"]
                if is_named and steps[2] in self._schemas.reachable(node.schema):
                    return False
        return self._accepts(nodes, default)

    def _accepts(self, nodes: Sequence[Node], value: object) -> bool:
        return all(self._api.judge.validator(n.schema, "request").accepts(value) for n in nodes)

    def _define(self, nodes: Sequence[Node]) -> Definition:
        key = " ".join(self._pointer_prefix + node.pointer for node in nodes)
        if key not in self._definitions:
            self._add(key, preferred_name_at(nodes[-1].pointer, self._roots)).notes = notes_on(
                nodes
            )
        return self._definitions[key]

    def _add(self, key: str, name: str) -> Definition:
        preferred_name = class_name(self._name_prefix + name)
        self._definitions[key] = Definition(key, preferred_name, f"T{len(self._definitions)}")
        return self._definitions[key]

    @contextmanager
    def _descending(self) -> Iterator[None]:
        """Inside a list or a map, an alias may refer to itself."""
        outer, self._in_place = self._in_place, set()
        try:
            yield
        finally:
            self._in_place = outer
