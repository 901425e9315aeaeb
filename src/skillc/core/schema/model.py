"""JSON Schemas compiled into typed nodes, and the one table of their keywords."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, wraps
from graphlib import CycleError, TopologicalSorter
from types import MappingProxyType
from typing import Any, Concatenate, Generic, Literal, ParamSpec, Self, TypeAlias, TypeVar, overload

from skillc.core.jsonvalue import ABSENT, Json, json_type, pointer, split_pointer

T = TypeVar("T")
P = ParamSpec("P")

JsonSchema: TypeAlias = dict[str, Any] | bool
"""A schema as plain JSON."""
JsonPath: TypeAlias = tuple[str | int, ...]

Role: TypeAlias = Literal["assertion", "branch", "condition", "annotation", "metadata"]
"""A `branch` holds schemas that may apply to the same value, and a `condition` one that the value
is only tested against. An `annotation` is for readers, and `metadata` is for tools."""

Number: TypeAlias = int | float | Decimal

REFERENCE_PREFIX = "#/components/schemas/"
ALL_TYPES = frozenset({"null", "boolean", "integer", "number", "string", "array", "object"})
DEFAULT_PATTERN_TIMEOUT = 0.25
KEYWORDS: dict[str, "Keyword[Any]"] = {}


@dataclass(frozen=True, eq=False)
class Keyword(Generic[T]):
    """A descriptor: `schema.minimum` is the value, and `Schema.minimum` is the keyword."""

    name: str
    default: T
    applies_to: str = ""
    """The JSON type that it constrains, if it is only one."""
    wording: str = ""
    """The constraint in words, with `{}` for the keyword's value."""
    holds: Literal["", "schema", "list", "map"] = ""
    """Whether its value is a subschema, a list of them or a map of them."""
    role: Role = "assertion"

    def __set_name__(self, owner: type, attribute: str) -> None:
        KEYWORDS[self.name] = self

    @overload
    def __get__(self, schema: None, owner: type) -> Self: ...
    @overload
    def __get__(self, schema: "Schema", owner: type) -> T: ...
    def __get__(self, schema: "Schema | None", owner: type) -> Self | T:
        if schema is None:
            return self
        value: T = schema.keywords.get(self.name, self.default)
        return value


def _bound(name: str, wording: str) -> Keyword[Number | None]:
    return Keyword(name, None, "number", wording)


def _size(name: str, applies_to: str, noun: str) -> Keyword[int | None]:
    limit = "least" if name.startswith("min") else "most"
    return Keyword(name, None, applies_to, f"must have at {limit} {{}} {noun}")


def _one(
    name: str, applies_to: str = "", role: Role = "assertion", wording: str = ""
) -> "Keyword[Schema | None]":
    return Keyword(name, None, applies_to, wording, "schema", role)


def _list(name: str, applies_to: str = "", role: Role = "assertion") -> "Keyword[Sequence[Schema]]":
    return Keyword(name, (), applies_to, holds="list", role=role)


def _map(
    name: str, applies_to: str = "", role: Role = "assertion"
) -> "Keyword[Mapping[str, Schema]]":
    return Keyword(name, MappingProxyType({}), applies_to, holds="map", role=role)


class Schema:
    """One schema of a document. Nodes compare by identity and never change."""

    reference = Keyword[str | None]("$ref", None)
    type = Keyword[str | list[str] | None]("type", None)
    enum = Keyword[Sequence[Json]]("enum", ())

    minimum = _bound("minimum", "must be at least {}")
    maximum = _bound("maximum", "must be at most {}")
    exclusive_minimum = _bound("exclusiveMinimum", "must be greater than {}")
    exclusive_maximum = _bound("exclusiveMaximum", "must be less than {}")
    multiple_of = _bound("multipleOf", "must be a multiple of {}")

    min_length = _size("minLength", "string", "characters")
    max_length = _size("maxLength", "string", "characters")
    min_items = _size("minItems", "array", "items")
    max_items = _size("maxItems", "array", "items")
    min_properties = _size("minProperties", "object", "properties")
    max_properties = _size("maxProperties", "object", "properties")
    min_contains = _size("minContains", "array", "items of the kind that `contains` describes")
    max_contains = _size("maxContains", "array", "items of the kind that `contains` describes")
    contains = _one(
        "contains", "array", wording="must have an item of the kind that `contains` describes"
    )
    const = Keyword[Json]("const", ABSENT, wording="must be {}")
    unique_items = Keyword("uniqueItems", False, "array", "must not hold the same item twice")

    pattern = Keyword("pattern", "", "string")
    format = Keyword("format", "", "string")

    items = _one("items", "array")
    prefix_items = _list("prefixItems", "array")
    unevaluated_items = _one("unevaluatedItems", "array")

    properties = _map("properties", "object")
    pattern_properties = _map("patternProperties", "object")
    additional_properties = _one("additionalProperties", "object")
    unevaluated_properties = _one("unevaluatedProperties", "object")
    property_names = _one("propertyNames", "object")
    required = Keyword[Sequence[str]]("required", (), "object")
    dependent_required = Keyword[Mapping[str, Sequence[str]]]("dependentRequired", {}, "object")

    all_of = _list("allOf", role="branch")
    any_of = _list("anyOf", role="branch")
    one_of = _list("oneOf", role="branch")
    not_ = _one("not", role="condition")
    if_ = _one("if", role="condition")
    then = _one("then", role="branch")
    else_ = _one("else", role="branch")
    dependent_schemas = _map("dependentSchemas", "object", "branch")

    title = Keyword("title", "", role="annotation")
    description = Keyword("description", "", role="annotation")
    default = Keyword[Json]("default", ABSENT, role="annotation")
    examples = Keyword[Sequence[Json]]("examples", (), role="annotation")
    deprecated = Keyword("deprecated", False, role="annotation")
    read_only = Keyword("readOnly", False, role="annotation")
    write_only = Keyword("writeOnly", False, role="annotation")
    content_encoding = Keyword("contentEncoding", "", role="annotation")
    content_media_type = Keyword("contentMediaType", "", role="annotation")

    pii = Keyword[bool | None]("x-pii", None, role="metadata")
    subject = Keyword[bool | None]("x-subject", None, role="metadata")
    discriminator = Keyword[Mapping[str, Json]]("discriminator", {}, role="metadata")
    example = Keyword[Json]("example", ABSENT, role="metadata")
    content_schema = _one("contentSchema", role="metadata")
    defs = _map("$defs", role="metadata")
    definitions = _map("definitions", role="metadata")
    comment = Keyword("$comment", "", role="metadata")
    external_docs = Keyword[Json]("externalDocs", None, role="metadata")
    xml = Keyword[Json]("xml", None, role="metadata")

    def __init__(
        self, keywords: dict[str, Any], source: JsonSchema, at: str, schemas: "Schemas"
    ) -> None:
        self.keywords = keywords
        """The keywords by name, in the document's order. Subschemas are nodes."""
        self.source = source
        """The schema as the document has it."""
        self.pointer = at
        """Its JSON pointer in the document, or empty for a schema that was built in code."""
        self.schemas = schemas
        self.memo: dict[tuple[object, ...], Any] = {}
        self._types: frozenset[str] | None = None

    def __repr__(self) -> str:
        return f"Schema({self.pointer or self.source!r})"

    def has(self, *keywords: Keyword[Any]) -> bool:
        return any(keyword.name in self.keywords for keyword in keywords)

    def get(self, keyword: Keyword[T]) -> T:
        return keyword.__get__(self, Schema)

    def at(self, keyword: Keyword[Any], *path: str | int) -> str:
        """The pointer of a keyword, or of something inside it."""
        return self.pointer + pointer(keyword.name, *path)

    def children(self) -> Iterator[tuple[JsonPath, "Schema"]]:
        """The schemas directly inside this one, each with its path."""
        return subschemas(self.keywords)

    def present(self) -> list[Keyword[Any]]:
        """The known keywords that this schema has, in order."""
        return [KEYWORDS[name] for name in self.keywords if name in KEYWORDS]

    def only(self, *keywords: Keyword[Any]) -> "Schema":
        """A copy that has no other keywords than these."""
        return self._copy({k: v for k, v in self.keywords.items() if KEYWORDS.get(k) in keywords})

    def without(self, *keywords: Keyword[Any]) -> "Schema":
        names = {keyword.name for keyword in keywords}
        return self._copy({k: v for k, v in self.keywords.items() if k not in names})

    def replace(self, **values: Any) -> "Schema":
        """A copy with these keywords set. They are named like the attributes of this class."""
        return self | new_schema(**values)

    def map_children(self, change: Callable[["Schema"], "Schema"]) -> "Schema":
        return self._copy(with_subschemas(self.keywords, lambda _, child: change(child)))

    def __or__(self, other: "Schema") -> "Schema":
        """The keywords of both schemas. As with dictionaries, the right one wins."""
        # A reference is resolved in the document that it came from.
        return (other if other.reference else self)._copy(self.keywords | other.keywords)

    def _copy(self, keywords: dict[str, Any]) -> "Schema":
        is_unchanged = not keywords and not self.keywords  # `false` must not become `{}`.
        return self if is_unchanged else Schema(keywords, keywords, "", self.schemas)

    def to_json(self) -> JsonSchema:
        if self.is_boolean:
            return self.source
        return with_subschemas(self.keywords, lambda _, child: child.to_json())

    @property
    def is_boolean(self) -> bool:
        return isinstance(self.source, bool) and not self.keywords

    @property
    def is_true(self) -> bool:
        return self.source is True and not self.keywords

    @property
    def is_false(self) -> bool:
        return self.source is False

    @cached_property
    def ref_name(self) -> str | None:
        return referenced_name(self.keywords)

    @cached_property
    def ref(self) -> "Schema | None":
        """The schema that `$ref` names."""
        return None if self.ref_name is None else self.schemas.named(self.ref_name)

    @property
    def values(self) -> Sequence[Json] | None:
        """The values that `const` or `enum` allows, or None if it has neither."""
        if self.const is not ABSENT:
            return [self.const]
        return self.enum if self.has(Schema.enum) else None

    @property
    def declared_types(self) -> frozenset[str]:
        """The types that `type` allows. `number` includes `integer`."""
        if self.type is None:
            return frozenset() if self.is_false else ALL_TYPES
        types = frozenset([self.type] if isinstance(self.type, str) else self.type)
        return types | {"integer"} if "number" in types else types

    @cached_property
    def own_types(self) -> frozenset[str]:
        """The types that `type`, `enum` and `const` allow, ignoring `$ref` and subschemas."""
        types = self.declared_types
        if self.has(Schema.enum):
            types &= set(map(json_type, self.enum))
        return types if self.const is ABSENT else types & {json_type(self.const)}

    @cached_property
    def types(self) -> frozenset[str]:
        """Every type that a valid value can have. It may include types that are impossible."""
        return self._infer_types(frozenset(), [])

    def walk(self) -> Iterator["Schema"]:
        """Yields this schema and all nested in it. References are not followed."""
        pending = [self]
        while pending:
            yield (schema := pending.pop())
            pending += (child for _, child in schema.children())

    @cached_property
    def references(self) -> dict[str, "Schema"]:
        """The named schemas that this one refers to directly."""
        return {node.ref_name or "": node.ref for node in self.walk() if node.ref}

    def reachable(self) -> dict[str, "Schema"]:
        """The named schemas that this one refers to, directly or indirectly."""
        found: dict[str, Schema] = {}
        for schema in (pending := [self]):
            new = {name: target for name, target in schema.references.items() if name not in found}
            found |= new
            pending += new.values()
        return found

    def _infer_types(self, visiting: frozenset["Schema"], cycles: list["Schema"]) -> frozenset[str]:
        if self._types is not None:
            return self._types
        types, known_cycles = self.own_types, len(cycles)
        if self.ref in visiting:
            cycles.append(self)
        elif self.ref:
            types &= self.ref._infer_types(visiting | {self.ref}, cycles)
        for part in self.all_of:
            types &= part._infer_types(visiting, cycles)
        for union in filter(None, (self.any_of, self.one_of)):
            types &= {name for branch in union for name in branch._infer_types(visiting, cycles)}
        if len(cycles) == known_cycles:  # On a cycle, the answer depends on where it began.
            self._types = types
        return types


class Schemas:
    """Compiles the schemas of one document, each once and when it is first needed."""

    def __init__(
        self,
        definitions: Mapping[str, Any],
        pattern_timeout: float = DEFAULT_PATTERN_TIMEOUT,
    ) -> None:
        self.definitions = definitions
        """The schemas that references name, as JSON or as nodes."""
        self.document: Json = definitions
        """The whole spec. For an upstream or a called skill, it is the spec that includes it."""
        self.pattern_timeout = pattern_timeout
        self.validator_class: type[Any] | None = None
        """A class for `validator_for` to use instead of Validator. The fuzzer sets it."""
        self._nodes: dict[str, Schema] = {}

    def named(self, name: str) -> Schema:
        return self.compile(self.definitions[name], pointer("components", "schemas", name))

    def compile(self, source: JsonSchema | Schema, at: str = "") -> Schema:
        """`at` is the schema's pointer. Without one, `source` may contain compiled nodes."""
        if isinstance(source, Schema):
            return source
        if at in self._nodes:
            return self._nodes[at]
        keywords = with_subschemas(
            source if isinstance(source, dict) else {},
            lambda path, child: self.compile(child, at and at + pointer(*path)),
        )
        schema = Schema(keywords, source, at, self)
        return self._nodes.setdefault(at, schema) if at else schema


def compile_schema(source: JsonSchema) -> Schema:
    """Compiles a self-contained schema, whose references point into its own `$defs`."""
    return Schemas(source.get("$defs", {}) if isinstance(source, dict) else {}).compile(source)


def new_schema(**values: Any) -> Schema:
    """A schema with these keywords, which are named like the attributes of `Schema`."""
    return compile_schema({getattr(Schema, name).name: value for name, value in values.items()})


def per_schema(
    function: Callable[Concatenate[Schema, P], T],
) -> Callable[Concatenate[Schema, P], T]:
    """Caches a function's results on the schema, so that they are freed with it."""

    @wraps(function)
    def cached(schema: Schema, /, *args: P.args, **kwargs: P.kwargs) -> T:
        key = (function, *args)
        if key not in schema.memo:
            schema.memo.setdefault(key, function(schema, *args, **kwargs))
        result: T = schema.memo[key]
        return result

    return cached


def keyword_names(*roles: Role) -> frozenset[str]:
    return frozenset(name for name, keyword in KEYWORDS.items() if keyword.role in roles)


def keywords_of_type(type_name: str) -> frozenset[str]:
    """The names of the keywords that apply only to values of this type."""
    wanted = "number" if type_name == "integer" else type_name
    return frozenset(name for name, keyword in KEYWORDS.items() if keyword.applies_to == wanted)


IN_PLACE = keyword_names("branch", "condition")
"""Keywords whose subschemas are checked against the same value as their parent."""
SIZE_KEYWORDS = {
    "string": (Schema.min_length, Schema.max_length),
    "array": (Schema.min_items, Schema.max_items),
    "object": (Schema.min_properties, Schema.max_properties),
}
_HOLDERS = {name: keyword.holds for name, keyword in KEYWORDS.items() if keyword.holds}


def subschemas(schema: JsonSchema) -> Iterator[tuple[JsonPath, Any]]:
    """Yields the direct subschemas of plain JSON with their paths. The schema need not be valid."""
    for key, value in schema.items() if isinstance(schema, dict) else ():
        holds = _HOLDERS.get(key)
        if holds == "schema":
            yield (key,), value
        elif holds == "list" and isinstance(value, list):
            yield from (((key, index), child) for index, child in enumerate(value))
        elif holds == "map" and isinstance(value, dict):
            yield from (((key, name), child) for name, child in value.items())


def with_subschemas(
    schema: dict[str, Any], change: Callable[[JsonPath, Any], Any]
) -> dict[str, Any]:
    """Copies a schema, and replaces each direct subschema with what `change` returns."""
    copy = dict(schema)
    for path, child in subschemas(schema):
        key = str(path[0])
        if len(path) == 1:
            copy[key] = change(path, child)
        else:
            if copy[key] is schema[key]:
                copy[key] = schema[key].copy()
            copy[key][path[1]] = change(path, child)
    return copy


def referenced_name(schema: JsonSchema) -> str | None:
    if isinstance(schema, dict) and "$ref" in schema:
        return split_pointer(schema["$ref"])[-1]
    return None


def type_names(types: frozenset[str]) -> list[str]:
    """Sorts the types, and leaves out `integer` if `number` already covers it."""
    return sorted(types - {"integer"} if "number" in types else types)


def unrolled(
    uses: Mapping[str, list[str]], combine: Callable[[list[int]], int] = sum
) -> dict[str, int]:
    """Each definition's size with its references inlined. Those that reach a cycle are left out."""
    sorter, sizes = TopologicalSorter(uses), dict[str, int]()
    with suppress(CycleError):
        sorter.prepare()
    while ready := sorter.get_ready():
        for name in ready:
            sizes[name] = 1 + combine([0, *(sizes[used] for used in uses.get(name, ()))])
        sorter.done(*ready)
    return sizes
