"""Projects schemas onto shapes and classes.

A shape allows everything that its schema does, and usually more: validation uses the schema itself.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from skillc.compiler.codegen.shapes import (
    ANY,
    NULL,
    Bounded,
    Definition,
    ListOf,
    Literals,
    MapOf,
    Member,
    Shape,
    Simple,
    class_name,
    constraints_of,
    notes_on,
    options,
    preferred_name_at,
    union,
    without_bounds,
)
from skillc.compiler.spec.nullable import WRAPPED_MARK
from skillc.core.jsonvalue import ABSENT, Json, descendants, json_type, split_pointer
from skillc.core.schema.model import ALL_TYPES, Keyword, Schema, compile_schema, type_names
from skillc.core.schema.sets import SchemaSet, applicable, bases_first
from skillc.core.schema.validator import all_accept

_RICH_FORMATS = ("date", "date-time", "uuid")
_MIN_DATE_TIME_LENGTH = len("2026-01-31T09:30:00Z")
# pydantic holds lengths in 64 bits, and a longer number would only clutter a field.
_MAX_BOUND = 2**63
_INTEGER_BOUNDS = {"minimum": max, "exclusiveMinimum": max, "maximum": min, "exclusiveMaximum": min}
_STRING_BOUNDS = {"minLength": max, "maxLength": min}
_LIST_BOUNDS = {"minItems": max, "maxItems": min}
_SHAPING: tuple[Keyword[Any], ...] = (
    *(Schema.properties, Schema.pattern_properties, Schema.items, Schema.prefix_items),
    *(Schema.any_of, Schema.one_of, Schema.enum, Schema.const),
)
_TYPING = (*_SHAPING, Schema.type, Schema.reference, Schema.all_of)
_NOT_CONSTRAINING = frozenset({"$ref", "allOf", "description", "title", "examples", "deprecated"})
_ANYTHING = compile_schema(True)


class Projection:
    """Projects the schemas of one API. A skill and its upstreams add to the same `definitions`."""

    def __init__(
        self,
        definitions: dict[str, Definition],
        *,
        rich: bool,
        pointer_prefix: str = "",
        name_prefix: str = "",
    ) -> None:
        self._definitions = definitions
        self._rich = rich
        self._pointer_prefix = pointer_prefix
        self._name_prefix = name_prefix
        self._roots: dict[str, str] = {}
        self._named: dict[Schema, Shape] = {}
        self._variants: dict[str, Shape] = {}
        self._owner: Projection | None = None
        self._shared: dict[Schema, Schema] = {}
        self._pending_members: list[Callable[[], None]] = []
        self._open_aliases: set[Schema] = set()
        self._in_progress: set[tuple[Schema, ...]] = set()

    def share(self, owner: "Projection", pairs: Iterable[tuple[Schema, Schema]]) -> None:
        """Makes the second schema of each pair reuse the classes that `owner` has for the first."""
        self._owner, self._shared = owner, {schema: original for original, schema in pairs}

    def name_root(self, at: str, name: str) -> None:
        """Inline schemas at and below this pointer are named after `name`."""
        self._roots.setdefault(at, name)

    def named(self, schema: Schema) -> Shape:
        """The shape of a schema under `components`."""
        if self._owner and schema in self._shared:
            return self._owner.named(self._shared[schema])
        if schema in self._open_aliases:
            return ANY
        if schema not in self._named and schema.keywords.get(WRAPPED_MARK):
            self._named[schema] = union([self.named(self._unwrapped(schema)), NULL])
        if schema not in self._named:
            definition = self._define([schema])
            self._named[schema] = definition.reference
            self._open_aliases.add(schema)
            shape = self._build([schema], is_named=True)
            self._open_aliases.remove(schema)
            if definition.members is None:
                definition.shape, definition.notes = shape, notes_on([schema], shape)
            if definition.members is not None or shape in (ANY, NULL):
                self._named[schema] = shape
        return self._named[schema]

    def shape(self, *schemas: Schema) -> Shape:
        """The shape of a value that must fit all these schemas."""
        if self._owner and len(schemas) == 1 and schemas[0] in self._shared:
            return self._owner.shape(self._shared[schemas[0]])
        if schemas in self._in_progress:
            return ANY
        self._in_progress.add(schemas)
        try:
            return self._build(schemas)
        finally:
            self._in_progress.remove(schemas)

    def member(
        self, name: str, schemas: Sequence[Schema], required: bool, about: str = ""
    ) -> Member:
        parts = bases_first(*schemas)
        default = [ABSENT, *parts.all(Schema.default)][-1]
        if default is not ABSENT and (required or not _is_usable_default(schemas, default)):
            default = ABSENT
        shape = self.shape(*schemas)
        description, rules = notes_on(schemas, shape)
        return Member(
            wire_name=name,
            shape=shape,
            required=required and not any(parts.all(Schema.read_only, Schema.write_only)),
            nullable=_allows_null(schemas),
            default=default,
            notes=(about or description, rules),
            constraints=constraints_of(parts),
        )

    def group(
        self, key: str, name: str, members: list[Member], note: str, is_open: bool = False
    ) -> Shape:
        """Defines a class that has no schema of its own, such as an operation's parameters."""
        shared = self._definitions.get(key) if self._owner else None
        if shared and _types_only(shared.members or ()) == _types_only(members):
            return shared.reference
        definition = self._add(self._pointer_prefix + key, name)
        definition.members, definition.notes, definition.is_open = members, (note,), is_open
        return definition.reference

    def variant(self, schema: Schema, name: str, note: str, shapes: Mapping[str, Shape]) -> Shape:
        """Defines a class like the schema's, in which `shapes` replaces some members' shapes."""
        if self._owner and schema in self._shared:
            return self._owner.variant(self._shared[schema], name, note, shapes)
        parts, members = bases_first(schema), []
        if (key := f"{schema.pointer} variant") in self._variants:
            return self._variants[key]
        for member in self._members(parts):
            if member.wire_name in shapes:
                has_null = NULL in options(member.shape)
                member.shape = union([shapes[member.wire_name], *[NULL] * has_null])
                member.default, member.notes = ABSENT, member.notes[:1]
            members.append(member)
        self._variants[key] = self.group(key, name, members, note, not _is_closed(parts))
        return self._variants[key]

    def finish(self) -> None:
        """Adds the classes' members. Doing this last avoids deep recursion on nested schemas."""
        while self._pending_members:
            self._pending_members.pop(0)()
        if self._owner:
            self._owner.finish()

    def _build(self, schemas: Sequence[Schema], is_named: bool = False) -> Shape:
        if target := _only_reference(schemas, is_named):
            return self.named(target)
        if len(schemas) == 1 and schemas[0].keywords.get(WRAPPED_MARK):
            return union([self.shape(self._unwrapped(schemas[0])), NULL])
        types = ALL_TYPES.intersection(*(schema.types for schema in schemas))
        parts = bases_first(*schemas)
        if branches := _union_branches(schemas, parts):
            return union(map(self.shape, branches))
        if types == ALL_TYPES:
            # Authors often leave the type out. Any other value reaches the handler as it is.
            implied = {"object": parts.has(Schema.properties), "array": parts.has(Schema.items)}
            types = frozenset(name for name, is_implied in implied.items() if is_implied)
        return union(self._of_type(name, schemas, parts) for name in reversed(type_names(types)))

    def _unwrapped(self, nullable: Schema) -> Schema:
        """The schema inside the `anyOf` added for null. Class names ignore that wrapper."""
        inner = nullable.any_of[0]
        self.name_root(inner.pointer, preferred_name_at(nullable.pointer, self._roots))
        return inner

    def _of_type(self, type_name: str, schemas: Sequence[Schema], parts: SchemaSet) -> Shape:
        match type_name:
            case "string":
                return self._string(parts)
            case "integer":
                return _listed(parts, "integer") or _bounded(Simple.INTEGER, parts, _INTEGER_BOUNDS)
            case "number" if self._rich and _is_decimal(parts):
                return Simple.DECIMAL
            case "array":
                with self._inside_container():
                    return _bounded(ListOf(self._items(parts)), parts, _LIST_BOUNDS)
            case "object":
                return self._object(schemas, parts)
        return Simple(type_name)

    def _string(self, parts: SchemaSet) -> Shape:
        if listed := _listed(parts, "string"):
            return listed
        rich_format = next((name for name in parts.all(Schema.format) if name in _RICH_FORMATS), "")
        # A datetime or UUID is serialised in a fixed form, which these keywords might reject.
        constrains_text = parts.has(Schema.pattern) or (
            rich_format == "date-time" and parts.sizes("string")[0] > _MIN_DATE_TIME_LENGTH
        )
        if self._rich and rich_format and (rich_format == "date" or not constrains_text):
            return Simple(rich_format)
        is_bytes = "binary" in parts.all(Schema.format)  # A query or a form counts its bytes.
        return Simple.STRING if is_bytes else _bounded(Simple.STRING, parts, _STRING_BOUNDS)

    def _items(self, parts: SchemaSet) -> Shape:
        for part in parts:
            if fixed := part.prefix_items:
                is_full = part.max_items is not None and part.max_items <= len(fixed)
                return self._any_of(fixed if is_full else [*fixed, part.items or _ANYTHING])
        return self.shape(*parts.all(Schema.items))

    def _object(self, schemas: Sequence[Schema], parts: SchemaSet) -> Shape:
        is_open = not _is_closed(parts)
        if is_open and not parts.properties:
            with self._inside_container():
                return MapOf(self._values(parts))
        definition = self._define(schemas)
        if definition.members is None:
            members = definition.members = []
            definition.is_open = is_open
            definition.pointers = tuple(self._pointer_prefix + schema.pointer for schema in schemas)
            self._pending_members.append(lambda: members.extend(self._members(parts)))
        return definition.reference

    def _values(self, parts: SchemaSet) -> Shape:
        for part in parts:
            if part.additional_properties:
                return self._any_of([*part.pattern_properties.values(), part.additional_properties])
        return ANY

    def _members(self, parts: SchemaSet) -> Iterator[Member]:
        required = set(parts.required)
        for name, schemas in parts.properties.items():
            yield self.member(name, schemas, name in required)
        for name in dict.fromkeys([*applicable(*parts).properties, *parts.required]):
            if name not in parts.properties:
                yield Member(name, self._in_branches(name, parts), required=False, nullable=True)

    def _in_branches(self, name: str, parts: SchemaSet) -> Shape:
        """A property that only some branches declare has a type only if the others forbid it."""
        for part, keyword in parts.unions():
            branches = list(map(bases_first, part.get(keyword)))
            if all(name in branch.properties or _is_closed(branch) for branch in branches):
                declaring = (branch for branch in branches if name in branch.properties)
                return union(self.shape(*branch.properties[name]) for branch in declaring)
        return ANY

    def _any_of(self, schemas: Sequence[Schema]) -> Shape:
        return union(self.shape(schema) for schema in schemas if not schema.is_false)

    def _define(self, schemas: Sequence[Schema]) -> Definition:
        key = " ".join(self._pointer_prefix + schema.pointer for schema in schemas)
        if key not in self._definitions:
            name = preferred_name_at(schemas[-1].pointer, self._roots)
            self._add(key, name).notes = notes_on(schemas)
        return self._definitions[key]

    def _add(self, key: str, name: str) -> Definition:
        preferred_name = class_name(self._name_prefix + name)
        self._definitions[key] = Definition(key, preferred_name, f"T{len(self._definitions)}")
        return self._definitions[key]

    @contextmanager
    def _inside_container(self) -> Iterator[None]:
        """Inside a list or a map, an alias may refer to itself."""
        outer, self._open_aliases = self._open_aliases, set()
        try:
            yield
        finally:
            self._open_aliases = outer


def _is_decimal(parts: SchemaSet) -> bool:
    has_scale = "number" in map(json_type, parts.all(Schema.multiple_of))
    return has_scale or "numeric" in parts.all(Schema.format)


def _listed(parts: SchemaSet, type_name: str) -> Shape | None:
    """The values of this type that every `enum` and `const` allows, if there is such a keyword."""
    listings = [*parts.all(Schema.enum), *([value] for value in parts.all(Schema.const))]
    if not listings:
        return None
    values = (value for value in listings[0] if json_type(value) == type_name)
    common = [value for value in values if all(value in other for other in listings[1:])]
    return Literals(tuple(map(str if type_name == "string" else int, common))) if common else ANY


def _bounded(
    shape: Shape, parts: SchemaSet, tightest: Mapping[str, Callable[[list[Json]], Json]]
) -> Shape:
    """`tightest` picks one value for each keyword that several parts have."""
    bounds = []
    for keyword, pick in tightest.items():
        if values := [part.keywords[keyword] for part in parts if keyword in part.keywords]:
            value = pick(values)
            if json_type(value) == "integer" and abs(value) < _MAX_BOUND:
                bounds.append((keyword, int(value)))
    return Bounded(shape, tuple(bounds)) if bounds else shape


def _types_only(members: Iterable[Member]) -> list[Member]:
    return [replace(one, shape=without_bounds(one.shape), notes=()) for one in members]


def _only_reference(schemas: Sequence[Schema], is_named: bool) -> Schema | None:
    """The component that these schemas refer to, if they add nothing to its shape."""
    targets = set()
    for schema in (pending := list(schemas)):
        # A named schema with rules of its own needs its own class, to parse exactly.
        if schema.has(*_SHAPING) or (is_named and schema.keywords.keys() - _NOT_CONSTRAINING):
            return None
        targets |= {schema.ref} if schema.ref else set()
        pending += schema.all_of
    return targets.pop() if len(targets) == 1 else None


def _union_branches(schemas: Sequence[Schema], parts: SchemaSet) -> list[Schema]:
    """The branches whose union is the shape. Empty if the enclosing schemas add structure."""
    names = parts.properties.keys()
    for part, keyword in () if parts.has(Schema.items, Schema.enum) else parts.unions():
        branches = [branch for branch in part.get(keyword) if not branch.is_false]
        if all(branch.has(*_TYPING) for branch in branches):
            covers_names = (names <= bases_first(branch).properties.keys() for branch in branches)
            if not names or (part in schemas and all(covers_names)):
                return branches
    return []


def _is_closed(parts: SchemaSet) -> bool:
    """Whether a valid object can have only properties that are declared by name."""
    for part in parts:
        others, rest = part.additional_properties, part.unevaluated_properties
        if others and others.is_false and not part.pattern_properties:
            return True
        if rest and rest.is_false:
            evaluating = applicable(part)
            openings = evaluating.all(
                Schema.additional_properties, Schema.unevaluated_properties, Schema.if_
            )
            if not evaluating.has(Schema.pattern_properties) and all(
                schema.is_false for schema in openings
            ):
                return True
    return False


def _allows_null(schemas: Sequence[Schema]) -> bool:
    if any("null" not in schema.types for schema in schemas):
        return False
    is_plain = not applicable(*schemas).has(Schema.not_, Schema.if_, Schema.one_of)
    return is_plain or all_accept(schemas, "request", None)


def _is_usable_default(schemas: Sequence[Schema], default: Json) -> bool:
    """A default must be valid. In a recursive schema it may not hold objects, which could loop."""
    if any(isinstance(value, dict) for value in descendants(default)):
        for schema in schemas:
            path = split_pointer(schema.pointer)
            if path[:2] == ["components", "schemas"] and path[2] in schema.reachable():
                return False
    return all_accept(schemas, "request", default)
