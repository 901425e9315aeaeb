"""What a schema allows the log to show of a value, worked out once for each schema."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import cached_property, lru_cache
from itertools import product
from math import prod
from typing import Any

from skillc.jsonvalue import Json
from skillc.schema.model import ALL_TYPES, Schema, Schemas, item_schema, own_types
from skillc.schema.patterns import Clock, compile_pattern
from skillc.schema.validator import Judge, Validator

SCALARS = frozenset({str, int, float, Decimal, bool, type(None)})

_MAX_ALTERNATIVES = 32
_MAX_CACHED = 10_000
_PATTERN_SECONDS = 0.002
_NOTHING: Schema = {"enum": []}

Part = dict[str, Any]


class RedactionPolicy:
    """The rules for the schemas of one document."""

    def __init__(self, schemas: Schemas) -> None:
        self.schemas = schemas
        self._rules: dict[tuple[frozenset[int], ...], Rule] = {}
        self._roots: dict[int, tuple[Schema, Rule]] = {}

    def root(self, schema: Schema) -> "Rule":
        if id(schema) not in self._roots:
            if len(self._roots) > _MAX_CACHED:
                self._roots.clear()
            self._roots[id(schema)] = schema, self.rule([schema])
        return self._roots[id(schema)][1]

    def rule(
        self,
        certain: Sequence[Schema],
        possible: Sequence[Schema] = (),
        decided: frozenset[int] = frozenset(),
    ) -> "Rule":
        certain = [_NOTHING if each is False else each for each in certain]
        parts = {id(p): p for each in certain for p in self.schemas.conjuncts(each)}
        maybe = {id(p): p for each in (*certain, *possible) for p in self.schemas.describers(each)}
        key = (frozenset(parts), frozenset(maybe), decided)
        if key not in self._rules:
            if len(self._rules) > _MAX_CACHED:
                self._rules.clear()
            self._rules[key] = Rule(self, list(parts.values()), list(maybe.values()), decided)
        return self._rules[key]


@lru_cache(maxsize=256)
def redaction_policy(schemas: Schemas) -> RedactionPolicy:
    return RedactionPolicy(schemas)


class Rule:
    """Only a schema that certainly applies can reveal a value. Any that may apply can hide it."""

    def __init__(
        self,
        book: RedactionPolicy,
        certain: list[Part],
        possible: list[Part],
        decided: frozenset[int],
    ) -> None:
        self._book, self._certain, self._possible, self._decided = book, certain, possible, decided
        self._below: dict[str | int | tuple[str, ...], Rule] = {}
        self._branches: dict[tuple[int, ...], Rule] = {}
        self.private = any(part.get("x-pii") is True for part in possible)
        self.public = any(part.get("x-pii") is False for part in certain)
        self.impossible = any(part is _NOTHING for part in certain)
        self.types = ALL_TYPES.intersection(*map(own_types, certain))
        self.names = _names(possible)
        self.unions: list[list[Schema]] = [
            part[keyword]
            for part in certain
            for keyword in ("anyOf", "oneOf")
            if keyword in part and id(part[keyword]) not in decided
        ]
        self.describes_members = any(not _MEMBER_KEYWORDS.isdisjoint(part) for part in possible)
        self._patterns = [text for part in possible for text in part.get("patternProperties", ())]
        self._prefix = max((len(part.get("prefixItems", ())) for part in possible), default=0)
        lists = [[p["const"]] if "const" in p else p["enum"] for p in certain if _lists_values(p)]
        self._listed = min(lists, key=len, default=None)
        self._scalars = {_key(each) for each in self._listed or () if type(each) in SCALARS}
        self._boolean = "boolean" in self.types and any("type" in part for part in certain)
        self.is_plain = not (self.private or self.public or self.unions or lists or self._boolean)

    def lists(self, value: Json) -> bool:
        """Whether the value is one of the few that the schema itself spells out."""
        if type(value) not in SCALARS:
            return self._listed is not None and value in self._listed
        return _key(value) in self._scalars or (self._boolean and type(value) is bool)

    def fits(self, scalar: Json) -> bool:
        try:
            return self._validator.accepts(scalar)
        except ValueError:  # Such as half of a surrogate pair.
            return False

    def alternatives(self, value: Json, kind: str) -> "list[Rule] | None":
        """A rule without unions for each way in which this one may apply; None if too many."""
        settled: list[Rule] = []
        pending = [self]
        for rule in pending:
            if not rule.unions:
                settled.append(rule)
                continue
            choices = [rule._candidates(union, value, kind) for union in rule.unions]
            if len(pending) + prod(map(len, choices)) > _MAX_ALTERNATIVES:
                return None
            pending += map(rule._branch, product(*choices))
        return settled

    def member(self, key: str) -> "Rule":
        if known := self._below.get(key):
            return known
        declared = key in self.names
        clock = Clock(_PATTERN_SECONDS)
        matched = tuple(p for p in self._patterns if compile_pattern(p).search(key, clock))
        if clock.left <= 0:
            return self._book.root(False)
        slot = key if declared else matched
        if slot not in self._below:
            self._below[slot] = self._book.rule(
                [each for part in self._certain for each in _of_member(part, key, matched)],
                [each for part in self._possible for each in _of_member(part, key, matched)]
                + ([] if declared else self._possibly("unevaluatedProperties")),
            )
            if not declared and not matched and self._closed_last:
                self._below[slot] = self._book.root(False)
        return self._below[slot]

    def item(self, index: int) -> "Rule":
        index = min(index, self._prefix)
        if index not in self._below:
            self._below[index] = self._book.rule(
                [item_schema(part, index) for part in self._certain],
                [item_schema(part, index) for part in self._possible]
                + self._possibly("contains", "unevaluatedItems"),
            )
        return self._below[index]

    @cached_property
    def keys(self) -> "Rule":
        certain = [part.get("propertyNames", True) for part in self._certain]
        return self._book.rule(certain, self._possibly("propertyNames"))

    @cached_property
    def _closed_last(self) -> bool:
        return any(part.get("unevaluatedProperties") is False for part in self._certain)

    @cached_property
    def _validator(self) -> Validator:
        judge = Judge(self._book.schemas, _PATTERN_SECONDS)
        return judge.validator({"allOf": self._certain or [True]}, "request")

    @cached_property
    def _tags(self) -> "dict[str, Rule]":
        members = {name: self.member(name) for name in self.names}
        return {name: rule for name, rule in members.items() if rule._listed}

    def _possibly(self, *keywords: str) -> list[Schema]:
        return [part[word] for part in self._possible for word in keywords if word in part]

    def _candidates(self, union: list[Schema], value: Json, kind: str) -> Sequence[int]:
        branches = enumerate(map(self._book.root, union))
        fitting = [index for index, branch in branches if branch._may_apply(value, kind)]
        return fitting or range(len(union))

    def _may_apply(self, value: Json, kind: str) -> bool:
        if kind not in self.types or (self._listed is not None and not self.lists(value)):
            return False
        tags = self._tags.items() if kind == "object" else ()
        return all(tag.lists(value[name]) for name, tag in tags if name in value)

    def _branch(self, choice: tuple[int, ...]) -> "Rule":
        if choice not in self._branches:
            chosen = [union[index] for union, index in zip(self.unions, choice, strict=True)]
            decided = self._decided.union(map(id, self.unions))
            rule = self._book.rule([*self._certain, *chosen], self._possible, decided)
            self._branches[choice] = rule
        return self._branches[choice]


_MEMBER_KEYWORDS = frozenset(
    {"properties", "patternProperties", "additionalProperties", "propertyNames", "required"}
    | {"items", "prefixItems"}
)


def _key(scalar: Json) -> tuple[bool, Json]:
    """Python holds 1 and True equal; JSON does not."""
    return type(scalar) is bool, scalar


def _lists_values(part: Part) -> bool:
    return "const" in part or "enum" in part


def _names(parts: Iterable[Part]) -> frozenset[str]:
    return frozenset(
        name for part in parts for name in (*part.get("properties", ()), *part.get("required", ()))
    )


def _of_member(part: Part, key: str, matched: tuple[str, ...]) -> Iterator[Schema]:
    found = [inner for text, inner in part.get("patternProperties", {}).items() if text in matched]
    if key in part.get("properties", ()):
        found.append(part["properties"][key])
    yield from found or [part.get("additionalProperties", True)]
